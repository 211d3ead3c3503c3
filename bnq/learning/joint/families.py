"""A variable with its parents: a regression, a table or a formula, behind one interface.

Each gives the chance of any values of its members, and can be estimated from weighted ones. That
is all that EM and Gibbs sampling need.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.learning.joint.lines import Line
from bnq.learning.readings import applied_rule
from bnq.learning.regression import Parent, Regression, regression
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget
from bnq.temporal.template import base_of, lag_of

_LEAST_CHANCE = 1e-30  # stands for a 0, so that a case which contradicts one can still be counted

Values = Sequence[Floats]  # a line for each member of a family
PseudoCounts = Callable[[Variable, Floats], Floats]  # the prior for a table that has these counts


class Member(NamedTuple):
    name: str  # in the template, as `X@t-1` is
    line: Line
    lag: int


class Family(ABC):
    """The `members` are the parents and then the child. It counts at the `positions`."""

    parameters: Floats = np.empty(0)

    def __init__(self, variable: Variable, lines: dict[str, Line], positions: Integers) -> None:
        self.variable, self.positions = variable, positions
        self.members = [
            Member(name, lines[name], 0)
            if name in lines
            else Member(name, lines[base_of(name)], lag_of(name)[1])
            for name in (*variable.parents, variable.name)
        ]

    @property
    def child(self) -> Line:
        return self.members[-1].line

    def slots(self, positions: Integers) -> list[Integers]:
        return [member.line.slots[positions - member.lag] for member in self.members]

    def values(self, positions: Integers) -> list[Floats]:
        return [m.line.values[slots] for m, slots in zip(self.members, self.slots(positions))]

    @abstractmethod
    def log_chances(self, values: Values) -> Floats:
        """Of the child given its parents. For a continuous number that is a density."""

    def estimate(self, values: Values, weights: Floats) -> None:
        """Set the `parameters` to those that fit these rows, if it has any to learn."""
        return

    def adapt(self, values: Values, weights: Floats) -> None:
        """As `estimate`, and first make the slower choices, such as a regression's terms."""
        self.estimate(values, weights)

    def set_parameters(self, parameters: Floats) -> None:
        self.parameters = parameters

    def shaken(self, rng: Generator) -> Floats:
        """A draw of the `parameters` from their posterior, given the rows of the last estimate."""
        return self.parameters


class RegressionFamily(Family):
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
            logs = self._on(values).log_densities()
        return np.where(np.isnan(logs), -inf, logs)

    def estimate(self, values: Values, weights: Floats) -> None:
        self.model, self._values = self._on(values).refitted(weights), values
        self.parameters = self.model.parameters

    def adapt(self, values: Values, weights: Floats) -> None:
        hidden = [member.name for member in self.members[:-1] if member.line.is_hidden]
        self.model = regression(
            values[-1],
            self.parents(values),
            weights,
            separate_by=hidden,
            linear=self.is_straight or bool(hidden),
        )
        self.parameters, self._values = self.model.parameters, values

    def set_parameters(self, parameters: Floats) -> None:
        self.parameters, self.model = parameters, self.model.with_parameters(parameters)

    def root(self) -> Floats:
        """A matrix R such that R'R is the covariance of the `parameters`, with no gaps."""
        information = self.model.information()
        units = np.sqrt(np.maximum(information.diagonal(), 1e-300))
        sizes, directions = np.linalg.eigh(information / units / units[:, None])
        is_informed = sizes > 1e-12
        root: Floats = (directions[:, is_informed] / np.sqrt(sizes[is_informed])).T / units
        return root

    def shaken(self, rng: Generator) -> Floats:
        root = self.root()
        return self.parameters + rng.standard_normal(len(root)) @ root

    def _on(self, values: Values) -> Regression:
        if values is self._values:  # EM comes back with the same rows each time.
            return self.model
        return self.model.with_rows(values[-1], self.parents(values))


class TableFamily(Family):
    """Its `parameters` are the `rows`, one after another. With no `prior` they stay as they are."""

    def __init__(
        self,
        variable: Variable,
        lines: dict[str, Line],
        positions: Integers,
        rows: Floats,
        prior: PseudoCounts | None,
    ) -> None:
        super().__init__(variable, lines, positions)
        self.written, self._prior = rows, prior
        self.counts, self._pseudo_counts = np.zeros((2, *rows.shape))
        self._logs = np.log(np.maximum(rows, _LEAST_CHANCE)).ravel()
        if prior:
            self.parameters = rows.ravel()

    def entries(self, values: Values) -> Integers:
        """Where in the `parameters` each of these rows falls."""
        states = [member.line.states_of(cells) for member, cells in zip(self.members, values)]
        return np.asarray(np.ravel_multi_index(states, self.written.shape))

    def log_chances(self, values: Values) -> Floats:
        return self._logs[self.entries(values)]

    def estimate(self, values: Values, weights: Floats) -> None:
        if self._prior:
            self.counts = self._counted(values, weights)
            self.set_parameters(self.cases.ravel())

    def adapt(self, values: Values, weights: Floats) -> None:
        if self._prior:
            self._pseudo_counts = self._prior(self.variable, self._counted(values, weights))
        self.estimate(values, weights)

    @property
    def cases(self) -> Floats:
        """The counts with the prior's. A row that has neither keeps what was written."""
        return (
            self.counts + np.where(self.written > 0, self._pseudo_counts, 0) + 1e-9 * self.written
        )

    def set_parameters(self, parameters: Floats) -> None:
        if self._prior:
            rows = np.maximum(parameters.reshape(self.written.shape), _LEAST_CHANCE)
            self.parameters = (rows / rows.sum(-1, keepdims=True)).ravel()
            self._logs = np.log(self.parameters)

    def log_prior(self) -> float:
        return float((self._pseudo_counts * (self.written > 0)).ravel() @ self._logs)

    def deviations(self) -> Floats:
        """But for each row's sum of 1, the `parameters` err independently, by this much."""
        totals = np.broadcast_to(self.cases.sum(-1, keepdims=True), self.written.shape)
        return np.sqrt(self.parameters / totals.ravel())

    def shaken(self, rng: Generator) -> Floats:
        return rng.gamma(self.cases).ravel() if self._prior else self.parameters

    def _counted(self, values: Values, weights: Floats) -> Floats:
        counts = np.bincount(self.entries(values), weights, prod(self.written.shape))
        return counts.astype(float).reshape(self.written.shape)


class _Rule(NamedTuple):
    """A gate or a formula that the user wrote, which is run as a program."""

    network: Network
    budget: Budget

    def applied(self, family: Family, values: Values) -> tuple[Integers, Floats]:
        names = (*family.variable.parents, family.variable.name)
        nodes = list(map(self.network.nodes.number, names))
        states, numbers = {}, {}
        for node, (_, line, _), cells in zip(nodes, family.members, values):
            states[node] = line.states_of(cells)
            if line.is_numeric:
                numbers[node] = cells
        return applied_rule(self.network, nodes[-1], states, numbers, self.budget)


class GateFamily(TableFamily):
    """A table with a row for each label."""

    def __init__(
        self,
        variable: Variable,
        lines: dict[str, Line],
        positions: Integers,
        prior: PseudoCounts | None,
        network: Network,
        budget: Budget,
    ) -> None:
        rows = np.vstack([group.rows for group in variable.row_groups()])
        super().__init__(variable, lines, positions, rows, prior)
        self._rule = _Rule(network, budget)

    def entries(self, values: Values) -> Integers:
        labels, _ = self._rule.applied(self, values)
        return labels * self.child.size + self.child.states_of(values[-1])


class FormulaFamily(Family):
    def __init__(
        self,
        variable: Variable,
        lines: dict[str, Line],
        positions: Integers,
        network: Network,
        budget: Budget,
    ) -> None:
        super().__init__(variable, lines, positions)
        self._rule = _Rule(network, budget)
        self._latest: tuple[Values, Floats] | None = None

    def log_chances(self, values: Values) -> Floats:
        if self._latest is None or self._latest[0] is not values:
            self._latest = values, self._rule.applied(self, values)[1]
        return self._latest[1]


def parameters_of(families: Sequence[Family]) -> Floats:
    return np.concatenate([family.parameters for family in families])


def by_family(families: Sequence[Family], joined: Floats) -> list[Floats]:
    """The last axis of `joined` is laid out as `parameters_of` these families."""
    return np.split(joined, np.cumsum([len(family.parameters) for family in families])[:-1], -1)


def set_parameters(families: Sequence[Family], parameters: Floats) -> None:
    for family, part in zip(families, by_family(families, parameters)):
        family.set_parameters(part)
