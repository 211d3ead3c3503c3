"""Learning a network's regressions, and the tables that are tied to them.

A regression whose cases are whole is fitted alone. Below hidden states it is fitted by EM, and with
gaps by drawing them. The tables that share those unknown values are learnt along with it. All the
others owe it nothing, so they are left to be learnt as in any network.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from bnq.analysis.fit_guard import LostNumberError, numeric_rules
from bnq.errors import FileError, QueryError, counted, listing
from bnq.learning.joint.families import (
    FamilyModel,
    FormulaFamily,
    GateFamily,
    Learning,
    RegressionFamily,
    TableFamily,
)
from bnq.learning.joint.gaps import GapImputer
from bnq.learning.joint.information import hidden_replicates, sampled_replicates
from bnq.learning.joint.lines import JointCases, VariableValues
from bnq.learning.joint.mixtures import Mixture
from bnq.learning.joint.ties import (
    compute_definitions,
    is_definition,
    keep_needed_rows,
    tied_to_regressions,
)
from bnq.learning.tables.priors import Prior
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.scales import Scale
from bnq.model.variables import Domain, Variable
from bnq.runtime.budget import Budget

_FEWEST_ROWS = 3
_MANY_SEQUENCES = 50  # are enough to learn a start from their first steps alone
_LARGEST_TABLE = 1 << 16  # entries
_ANY_NUMBER = Scale((-inf, 0.0, inf), means=(-1.0, 1.0))


class FitSettings(NamedTuple):
    prior: Prior | None
    iterations: int
    seed: int
    budget: Budget


class _Untied(FamilyModel):
    """A table or a formula, until it is known whether a regression needs it."""

    def log_chances(self, values: Sequence[Floats]) -> Floats:
        raise NotImplementedError


class JointFit:
    """Does the whole fit when it is made, and leaves the results in its attributes.

    The `template` is a plain network, or one step of a network over time.
    """

    def __init__(
        self,
        template: Network,
        cases: JointCases,
        regressions: Collection[str],
        kept: Collection[int],
        settings: FitSettings,
    ) -> None:
        self._template, self._cases, self._settings = template, cases, settings
        self._kept, self._rng = kept, np.random.default_rng(settings.seed)
        self.regressions: dict[str, Variable] = {}
        self.counts: dict[str, Floats] = {}  # of the families that were learnt with them
        self.replicates: dict[str, Floats] = {}  # of those tables' rows
        self.masses: dict[str, tuple[Floats, Floats]] = {}  # as for `Sweeps`
        self.log_likelihood: float | None = 0.0  # None if it has no closed form
        families = [
            (RegressionFamily if name in regressions else _Untied)(
                template[name], cases.lines, positions
            )
            for name, positions in cases.served.items()
            if not template[name].is_decision
        ]
        numbers = {family.child for family in families if isinstance(family, RegressionFamily)}
        # The first value of a number has too few cases to be learnt with the rest.
        starts = [f for f in families if f.child in numbers and f.variable.name not in cases.lines]
        families = [family for family in families if family not in starts]
        compute_definitions(families, template)
        unknown = keep_needed_rows(families)
        tied = [self._family_model(family) for family in tied_to_regressions(families)]
        alone: list[FamilyModel] = [
            f for f in families if isinstance(f, RegressionFamily) and f not in tied
        ]
        alone += map(self._family_model, self._rules_on(numbers, families, tied))
        self._settled_lines = {family.child for family in (*alone, *tied)}
        for family in (*alone, *tied):
            if isinstance(family, RegressionFamily):
                family.is_straight = cases.steps is not None
                _require_rows(family)
        if any((line.is_seen & line.is_lost).any() for line in self._settled_lines):
            self.log_likelihood = None
        for instances in _instances_together([*alone, *tied]):
            if len(instances) > 1:
                self._fit_instances(instances, tied)
            elif instances[0] not in tied:
                self._fit_alone(instances[0])
                self._record(instances[0], None)
        if tied:
            members = {member.line for family in tied for member in family.members}
            self._fit_together(tied, {n: slots for n, slots in unknown.items() if n in members})
        for start in starts:
            self._fit_start(start)

    def stand_ins(self) -> dict[str, Variable]:
        """For each variable that is settled here: a root with equal chances for its states.

        With those in their places, the ordinary fit learns the remaining tables.
        """
        roots = {}
        for name in self._cases.served:
            variable = self._template[name]
            if not variable.is_decision and self._cases.line_of(name) in self._settled_lines:
                if not variable.state_gives_value and variable.gives_number:
                    variable = variable._replace(domain=_table_domain(variable))
                even = np.full(len(variable.states), 1 / len(variable.states))
                roots[name] = variable._replace(parents=()).with_table(even).with_statistics(None)
        return roots

    def stand_in_log_likelihood(self) -> float:
        """What the `stand_ins` add to the log-likelihood of that ordinary fit."""
        total = 0.0
        for name, root in self.stand_ins().items():
            line, positions = self._cases.line_of(name), self._cases.served[name]
            seen = self._cases.weights[positions] @ line.is_seen[line.slots[positions]]
            total -= float(seen) * log(len(root.states))
        return total

    def _fit_alone(self, family: FamilyModel) -> None:
        values, weights = family.values(family.positions), self._cases.weights[family.positions]
        if len(weights):
            family.adapt(values, weights)
        self._add_to_likelihood(family)

    def _fit_instances(self, instances: list[FamilyModel], tied: Collection[FamilyModel]) -> None:
        """Fit one regression to the rows of all the instances of a template."""
        families = [family for family in instances if isinstance(family, RegressionFamily)]
        first, shared_name = families[0], families[0].variable.notes.template
        if incomplete := listing(family.variable.name for family in families if family in tied):
            raise FileError(
                f"The instances of {shared_name} share one regression, which can be learnt only "
                f"from whole cases. Some values are missing or hidden for {incomplete}.",
                f"Give those in every case, or give {shared_name} `ranges`, or write the instances "
                "out as separate variables.",
            )
        by_member = zip(*[family.values(family.positions) for family in families])
        values = [np.concatenate(lines) for lines in by_member]
        positions = np.concatenate([family.positions for family in families])
        first.adapt(values, self._cases.weights[positions])
        first.model.note_outliers(shared_name)
        for family in families:
            rows = first.model.rows._replace(parents=family.parents(values))
            family.model = first.model._replace(rows=rows)
            self._add_to_likelihood(family)
            self.regressions[family.variable.name] = _variable_of(family)

    def _add_to_likelihood(self, family: FamilyModel) -> None:
        values = family.values(family.positions)
        if self.log_likelihood is None or np.isnan(values).any():
            self.log_likelihood = None
        elif len(family.positions):
            weights = self._cases.weights[family.positions]
            self.log_likelihood += float(weights @ family.log_chances(values))

    def _fit_together(
        self, families: list[FamilyModel], unknown: dict[VariableValues, Integers]
    ) -> None:
        """By EM if only hidden states are unknown, and otherwise by Gibbs sampling from there."""
        _, iterations, _, budget = self._settings
        for line in unknown:
            self._require_drawable(line)
        has_gaps = not all(line.is_hidden for line in unknown)
        mixture = Mixture(families, self._cases, self._rng)
        if mixture.has_regressions:
            mixture.fit(iterations, budget)
            mixture.fill()
        if has_gaps:
            sampler = GapImputer(families, unknown, self._cases.weights, self._rng)
            sampler.settle(budget)
            sweeps = sampler.run(iterations, budget)
            shared = sampled_replicates(families, sweeps.deviations, self._rng)
            self.masses, self.log_likelihood = sweeps.masses, None
        else:
            for family in families:
                if family not in mixture.families:
                    self._fit_alone(family)
            shared = hidden_replicates(mixture, float(self._cases.weights.sum()), self._rng)
            if self.log_likelihood is not None:
                self.log_likelihood += mixture.log_likelihood
        for family in families:
            self._record(family, shared.get(family))

    def _record(self, family: FamilyModel, shared: Floats | None) -> None:
        """Keep a family's result. `shared` are the replicates that unknown values add."""
        name = family.variable.name
        if isinstance(family, RegressionFamily):
            family.model.note_outliers(name)
            self.regressions[name] = _variable_of(family, shared)
        elif isinstance(family, TableFamily) and len(family.parameters):
            self.counts[name] = family.counts
            if shared is not None:
                self.replicates[name] = shared

    def _rules_on(
        self,
        numbers: Collection[VariableValues],
        families: Sequence[FamilyModel],
        tied: Sequence[FamilyModel],
    ) -> list[FamilyModel]:
        """The gates and formulas in a log that use these numbers, and whose rows are all whole.

        The ordinary fit over time has only the ranges of those numbers, and would refuse them.
        """
        if self._cases.steps is None:
            return []
        rules = {self._template.variables[node].name for node in numeric_rules(self._template)}
        children = {
            family.child
            for family in families
            if family.variable.name in rules and not is_definition(family.variable)
            if any(member.line in numbers for member in family.members)
        }
        children -= {*numbers, *[family.child for family in tied]}
        children -= {f.child for f in families if np.isnan(f.values(f.positions)).any()}
        return [family for family in families if family.child in children]

    def _fit_start(self, start: FamilyModel) -> None:
        """Fit a number's first step. With few sequences, it is taken to be like any other step."""
        steps, weights = self._cases.steps, self._cases.weights
        assert steps is not None
        start.positions = start.positions[start.child.is_known[start.positions]]
        if not isinstance(start, RegressionFamily):
            self._add_to_likelihood(self._family_model(start, is_learnt=False))
            return
        rows = start.positions[~np.isnan(start.values(start.positions)).any(0)]
        is_pooled = len(rows) < _MANY_SEQUENCES
        if is_pooled:
            rows = np.flatnonzero(steps >= max(member.lag for member in start.members))
            rows = rows[~np.isnan(start.values(rows)).any(0)]
        start.is_straight = True
        start.adapt(values := start.values(rows), weights[rows])
        self._add_to_likelihood(start)
        if not is_pooled:  # Pooled rows are those of the later steps, which have their own note.
            start.model.note_outliers(start.variable.name)
        variable = _variable_of(start)
        if is_pooled:  # Neighbouring steps say much the same, so they are worth fewer cases.
            residuals = values[-1] - start.model.moments()[0]
            products = float(residuals[1:] @ residuals[:-1])
            autocorrelation = max(products / (float(residuals @ residuals) + 1e-300), 0)
            statistics = variable.notes.learnt.statistics
            assert statistics is not None
            root = statistics.covariance_root * float(
                np.sqrt((1 + autocorrelation) / (1 - autocorrelation))
            )
            variable = variable.with_statistics(statistics._replace(covariance_root=root))
        self.regressions[variable.name] = variable

    def _family_model(self, family: FamilyModel, is_learnt: bool = True) -> FamilyModel:
        """The family as the kind of model that its distribution needs."""
        if isinstance(family, RegressionFamily):
            return family
        template, (prior, _, _, budget) = self._template, self._settings
        variable, node = family.variable, template.nodes.number(family.variable.name)
        rule, place = variable.distribution, (variable, self._cases.lines, family.positions)
        assert rule is not None
        is_learnt = is_learnt and node not in self._kept and bool(variable.row_groups())
        learning = Learning(prior) if is_learnt else None
        if rule.is_by_name and variable.row_groups():
            return GateFamily(*place, learning, template, budget)
        if is_definition(variable):
            raise LostNumberError(
                f"A regression needs {variable.name} or its parents, and some cases lack them. A "
                "formula with no random term cannot have its gaps filled.",
                f"Give {listing(variable.parents)} in every case, or give {variable.name} a column "
                "in place of its formula.",
            )
        if node in numeric_rules(template):
            return FormulaFamily(*place, template, budget)
        sizes = [member.line.size for member in family.members]
        if rule.table is None and np.prod(sizes, dtype=float) > _LARGEST_TABLE:
            raise LostNumberError(
                f"Empty cells or hidden states tie the {rule.title} of {variable.name} to a "
                "regression. That needs it as one table, which would be too large.",
                f"Give {variable.name} fewer parents, or give the regression's variable `ranges`.",
            )
        return TableFamily(*place, rule.as_table(sizes[:-1]), learning)

    def _require_drawable(self, line: VariableValues) -> None:
        """Refuse a variable whose unknown values the Gibbs sampler cannot draw."""
        variable, name = line.variable, line.variable.name
        if variable.is_decision:
            raise QueryError(
                f"A regression depends on the decision {name}, and some cases lack it. Give it in "
                f"every case, in a column {name}."
            )
        is_drawn = line.is_numeric and line.is_known.any()
        if not (is_drawn or variable.state_gives_value or not variable.gives_number):
            raise LostNumberError(
                f"A regression depends on the number of {name}, which some cases do not give.",
                f"Give {name} as a number in every case, or give the regression's variable "
                "`ranges`.",
            )


def _instances_together(families: Sequence[FamilyModel]) -> list[list[FamilyModel]]:
    """The families in groups. Only regressions from the same template share a group."""
    groups: dict[Hashable, list[FamilyModel]] = {}
    for family in families:
        key: Hashable = family
        if isinstance(family, RegressionFamily) and family.variable.notes.template:
            # An input can give one instance other kinds of parent than the next.
            kinds = [
                (lag, () if line.is_numeric else line.variable.states)
                for _, line, lag in family.members
            ]
            key = (family.variable.notes.template, *kinds)
        groups.setdefault(key, []).append(family)
    return list(groups.values())


def _require_rows(family: RegressionFamily) -> None:
    if (rows := len(family.positions)) < _FEWEST_ROWS:
        has_lags = any(member.lag for member in family.members)
        raise FileError(
            f"{family.variable.name} is a regression, and only {counted(rows, 'row')} can teach it."
            + (" It needs values a few steps apart, in one sequence." if has_lags else "")
        )


def _variable_of(family: RegressionFamily, shared: Floats | None = None) -> Variable:
    """The variable as it was written, with the formula and the statistics that were learnt."""
    learnt = family.model.variable(family.variable.name, family.variable.scale)
    statistics = learnt.notes.learnt.statistics
    assert statistics is not None
    if shared is not None:
        shifts = family.model.number_shifts(shared)
        statistics = statistics._replace(replicates=shifts.astype(np.float32))
    variable = family.variable._replace(domain=learnt.domain, distribution=learnt.distribution)
    return variable.with_statistics(statistics)


def _table_domain(variable: Variable) -> Domain:
    """States that a table can give, and that take every number which the formula's would."""
    scale = variable.scale or Scale()
    if not scale.ranges:
        scale = _ANY_NUMBER._replace(unit=scale.unit)
        return Domain(scale.names(), scale)
    edges = np.array(scale.ranges, float)
    edges[[edges.argmin(), edges.argmax()]] = -inf, inf
    return Domain(variable.states, Scale(tuple(edges.tolist()), unit=scale.unit))
