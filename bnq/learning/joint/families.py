"""A variable with its parents: a regression, a table or a formula, behind one interface.

Each gives the chance of any values of its members, and can be estimated from weighted ones. That
is all that EM and Gibbs sampling need.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.analysis.uncertainty.roots import Matrix, Root
from bnq.analysis.uncertainty.tables import covariance_of_rows
from bnq.analysis.uncertainty.tables.smoothing import SmoothModel, smooth_model
from bnq.learning.joint.lines import VariableValues
from bnq.learning.readings import applied_rule
from bnq.learning.regression import Parent, Regression, regression
from bnq.learning.regression.curves import inverted, root_of
from bnq.learning.regression.outliers import within
from bnq.learning.tables.priors import Prior, has_order
from bnq.learning.tables.statistics import statistics_of
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget
from bnq.temporal.template import base_of, lag_of

_LEAST_CHANCE = 1e-30  # stands for a 0, so that a case which contradicts one can still be counted
_NEGLIGIBLE = 1e-9
_FEWEST_IN_A_STATE = 5  # cases

Values = Sequence[Floats]  # a line for each member of a family


class Member(NamedTuple):
    """A parent or the child in a family, with its values and how many steps earlier they are."""

    name: str  # in the template, as `X@t-1` is
    line: VariableValues
    lag: int


class FamilyModel(ABC):
    """The `members` are the parents and then the child. It counts at the `positions`."""

    parameters: Floats = np.empty(0)

    def __init__(
        self, variable: Variable, lines: dict[str, VariableValues], positions: Integers
    ) -> None:
        self.variable, self.positions = variable, positions
        self.members = [
            Member(name, lines[name], 0)
            if name in lines
            else Member(name, lines[base_of(name)], lag_of(name)[1])
            for name in (*variable.parents, variable.name)
        ]

    @property
    def child(self) -> VariableValues:
        return self.members[-1].line

    def slots(self, positions: Integers) -> list[Integers]:
        """For each member, its slots at these positions."""
        return [member.line.slots[positions - member.lag] for member in self.members]

    def values(self, positions: Integers) -> list[Floats]:
        return [m.line.values[slots] for m, slots in zip(self.members, self.slots(positions))]

    @abstractmethod
    def log_chances(self, values: Values) -> Floats:
        """Of the child given its parents. For a continuous number that is a density."""

    def estimate(self, values: Values, weights: Floats) -> None:
        """Set the `parameters` to those that fit these rows, if it has any to learn."""
        return

    def adapt(self, values: Values, weights: Floats, is_rough: bool = False) -> None:
        """As `estimate`, and first choose a regression's terms or a table's prior.

        Rows that are only a first guess are `rough`, and get the plainest choice.
        """
        self.estimate(values, weights)

    def set_parameters(self, parameters: Floats) -> None:
        self.parameters = parameters

    def drawn_parameters(self, rng: Generator) -> Floats:
        """A draw of the `parameters` from their posterior, given the rows of the last estimate."""
        return self.parameters

    def root(self) -> Root:
        """Of the covariance of the `parameters`, if those rows had all been seen."""
        return Matrix(np.empty((0, 0)))

    def score(self, values: Values) -> Callable[[Floats], Floats]:
        """From weights for these rows to the log-likelihood's slope at the present `parameters`."""
        return lambda _: np.empty(0)

    def summary(self) -> Floats:
        """What the last estimate took from its rows, laid out as the `parameters`."""
        return self.parameters

    def set_summary(self, summary: Floats) -> None:
        self.set_parameters(summary)

    def response(self, shifts: Floats) -> Floats:
        """How the `parameters` move for each row of small shifts in the `summary`."""
        return shifts


class RegressionFamily(FamilyModel):
    """A number whose formula is learnt. Each state of a hidden parent gets a branch of its own."""

    model: Regression
    is_straight = False  # whether it must have no bends, and normal noise
    _values: Values | None = None

    def parents(self, values: Values) -> list[Parent]:
        return [
            Parent(name, cells, (), line.variable.scale)
            if line.is_numeric
            else Parent(name, cells.astype(int), line.variable.states, line.variable.scale)
            for (name, line, _), cells in zip(self.members[:-1], values)
        ]

    def log_chances(self, values: Values) -> Floats:
        # A candidate for a gap may lie where the formula gives no number.
        with np.errstate(all="ignore"):
            logs = self._model_for(values).log_densities()
        return np.where(np.isnan(logs), -inf, logs)

    def estimate(self, values: Values, weights: Floats) -> None:
        self.model, self._values = self._model_for(values).refitted(weights), values
        self.parameters = self.model.parameters

    def adapt(self, values: Values, weights: Floats, is_rough: bool = False) -> None:
        hidden = [member.name for member in self.members[:-1] if member.line.is_hidden]
        is_linear = self.is_straight or is_rough or bool(hidden)
        self.model = regression(
            values[-1], self.parents(values), weights, separate_by=hidden, linear=is_linear
        )
        if hidden and weights @ self.is_outlier() >= _FEWEST_IN_A_STATE:
            # So many cases that stand apart may be what a hidden state is there to find.
            self.model = self.model._replace(limits={}).refitted(weights)
        self.parameters, self._values = self.model.parameters, values

    def is_outlier(self) -> Any:
        """For each row of the last estimate, whether it was left out."""
        return ~within(self.model.rows, self.model.limits)

    def set_parameters(self, parameters: Floats) -> None:
        self.parameters, self.model = parameters, self.model.with_parameters(parameters)

    def root(self) -> Root:
        return Matrix(root_of(inverted(self.model.information())))

    def drawn_parameters(self, rng: Generator) -> Floats:
        root = self.root()
        return self.parameters + root.shifts(rng.standard_normal(root.size))

    def score(self, values: Values) -> Callable[[Floats], Floats]:
        scores = self._model_for(values).scores()
        return lambda weights: weights @ scores

    def _model_for(self, values: Values) -> Regression:
        if values is self._values:  # EM comes back with the same rows each time.
            return self.model
        return self.model.with_rows(values[-1], self.parents(values))


class Learning(NamedTuple):
    """Says that a table is learnt. With no `prior`, it is drawn toward a smooth model."""

    prior: Prior | None


class TableFamily(FamilyModel):
    """Its `parameters` are the `rows`, one after another. Unless it is `learnt`, it has none."""

    def __init__(
        self,
        variable: Variable,
        lines: dict[str, VariableValues],
        positions: Integers,
        rows: Floats,
        learnt: Learning | None,
    ) -> None:
        super().__init__(variable, lines, positions)
        self.written, self._learnt = rows, learnt
        self.counts, self._pseudo_counts = np.zeros(rows.shape), np.zeros(rows.shape)
        self._logs = np.log(np.maximum(rows, _LEAST_CHANCE)).ravel()
        self._smooth: SmoothModel | None = None
        if learnt:
            self.parameters = rows.ravel()

    def entries(self, values: Values) -> Integers:
        """Where in the `parameters` each of these rows falls."""
        states = [member.line.states_of(cells) for member, cells in zip(self.members, values)]
        return np.asarray(np.ravel_multi_index(states, self.written.shape))

    def log_chances(self, values: Values) -> Floats:
        return self._logs[self.entries(values)]

    def estimate(self, values: Values, weights: Floats) -> None:
        if self._learnt:
            counts = np.bincount(self.entries(values), weights, self.written.size)
            self.set_summary(counts.astype(float))

    def adapt(self, values: Values, weights: Floats, is_rough: bool = False) -> None:
        if not self._learnt:
            return
        self.estimate(values, weights)
        is_allowed = self.written > 0
        if prior := self._learnt.prior:
            self._pseudo_counts = np.where(is_allowed, prior.pseudo_count, 0.0)
            self._pseudo_counts += prior.weight * self.written
        elif is_rough:
            self._pseudo_counts = is_allowed / is_allowed.sum(-1, keepdims=True)
        else:
            is_ordered = [has_order(member.line.variable) for member in self.members]
            is_plain = self.variable.table is not None
            self._smooth = smooth_model(self.counts, is_ordered if is_plain else (), is_allowed)
            means = self._smooth.means.reshape(self.counts.shape)
            self._pseudo_counts = self._smooth.strength * means
        self.set_summary(self.counts)

    def set_parameters(self, parameters: Floats) -> None:
        if self._learnt:
            rows = np.maximum(parameters.reshape(self.written.shape), _LEAST_CHANCE)
            self.parameters = (rows / rows.sum(-1, keepdims=True)).ravel()
            self._logs = np.log(self.parameters)

    def log_prior(self) -> float:
        return float(self._pseudo_counts.ravel() @ self._logs)

    def drawn_parameters(self, rng: Generator) -> Floats:
        return np.ravel(rng.gamma(self._cases())) if self._learnt else self.parameters

    def root(self) -> Root:
        rows = np.where(self.parameters > _NEGLIGIBLE, self.parameters, 0)
        table = Variable("", self.variable.states, (), rows.reshape(self.written.shape))
        statistics = FitStatistics(counts=self._cases().ravel())
        if self._smooth:
            statistics = statistics_of(self.counts.ravel(), self._smooth)
        root = covariance_of_rows(table, statistics).separate
        assert root is not None
        return root

    def score(self, values: Values) -> Callable[[Floats], Floats]:
        entries, inverses = self.entries(values), self._inverses()
        return lambda weights: np.bincount(entries, weights, len(inverses)) * inverses

    def summary(self) -> Floats:
        return self.counts.ravel() if self._learnt else self.parameters

    def set_summary(self, summary: Floats) -> None:
        if self._learnt:
            self.counts = summary.reshape(self.written.shape)
            self.set_parameters(self._cases())

    def response(self, shifts: Floats) -> Floats:
        """A posterior's mean moves by its covariance times the change in the score."""
        root = self.root()
        return root.shifts(root.influences(shifts * self._inverses()))

    def _inverses(self) -> Floats:
        """One over each probability, or 0 for one that is negligible."""
        return np.where(self.parameters > _NEGLIGIBLE, 1 / self.parameters, 0)

    def _cases(self) -> Floats:
        """The counts with the prior's. A row that has neither keeps what was written."""
        return np.asarray(self.counts + self._pseudo_counts + _NEGLIGIBLE * self.written)


class _WrittenFamily(NamedTuple):
    """A gate or a formula that the user wrote, which is run as a program."""

    network: Network
    budget: Budget

    def applied(self, family: FamilyModel, values: Values) -> tuple[Integers, Floats]:
        node = self.network.nodes.number(family.variable.name)
        return applied_rule(self.network, node, *by_node(self.network, family, values), self.budget)


def by_node(
    network: Network, family: FamilyModel, values: Values
) -> tuple[dict[int, Integers], dict[int, Floats]]:
    """The states and the numbers of as many of the family's members as there are `values`."""
    states, numbers = {}, {}
    for (name, line, _), cells in zip(family.members, values):
        states[node := network.nodes.number(name)] = line.states_of(cells)
        if line.is_numeric:
            numbers[node] = cells
    return states, numbers


class GateFamily(TableFamily):
    """A table with a row for each label."""

    def __init__(
        self,
        variable: Variable,
        lines: dict[str, VariableValues],
        positions: Integers,
        learnt: Learning | None,
        network: Network,
        budget: Budget,
    ) -> None:
        rows = np.vstack([group.rows for group in variable.row_groups()])
        super().__init__(variable, lines, positions, rows, learnt)
        self._rule = _WrittenFamily(network, budget)

    def entries(self, values: Values) -> Integers:
        labels, _ = self._rule.applied(self, values)
        return np.asarray(labels * self.child.size + self.child.states_of(values[-1]))


class FormulaFamily(FamilyModel):
    """A formula that the user wrote. It is not learnt, but it tells about its parents' gaps."""

    def __init__(
        self,
        variable: Variable,
        lines: dict[str, VariableValues],
        positions: Integers,
        network: Network,
        budget: Budget,
    ) -> None:
        super().__init__(variable, lines, positions)
        self._rule = _WrittenFamily(network, budget)
        self._latest: tuple[Values, Floats] | None = None

    def log_chances(self, values: Values) -> Floats:
        if self._latest is None or self._latest[0] is not values:
            self._latest = values, self._rule.applied(self, values)[1]
        return self._latest[1]


def parameters_of(families: Sequence[FamilyModel]) -> Floats:
    return np.concatenate([family.parameters for family in families])


def by_family(families: Sequence[FamilyModel], joined: Floats) -> list[Floats]:
    """The last axis of `joined` is laid out as `parameters_of` these families."""
    return np.split(joined, np.cumsum([len(family.parameters) for family in families])[:-1], -1)


def set_parameters(families: Sequence[FamilyModel], parameters: Floats) -> None:
    for family, part in zip(families, by_family(families, parameters)):
        family.set_parameters(part)
