"""The part of `fit` that learns regressions. It wraps the ordinary fit of the tables."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from bnq.analysis.uncertainty.numbers import checksum, fitted_numbers
from bnq.api import time
from bnq.data.dataset import Dataset
from bnq.errors import note
from bnq.learning.counting import Statistics, Tallies
from bnq.learning.estimation import TableEstimator
from bnq.learning.joint.fitting import FitSettings, JointFit
from bnq.learning.parameters import Parameters
from bnq.learning.tables.priors import Prior
from bnq.learning.tables.statistics import with_replicates
from bnq.learning.variables.columns import CaseColumn
from bnq.learning.variables.cutting import cut
from bnq.model.distributions.regressions import is_regression, unfitted
from bnq.model.factors import Floats
from bnq.model.network import Network, with_parts
from bnq.model.scales import Scale
from bnq.model.variables import Domain, Variable
from bnq.runtime.budget import Budget
from bnq.temporal.network import template_of

_TRACE = 1e-6  # of a case, where a table has a 0, is only rounding


class Regressions:
    """Learns a network's regressions when it is made.

    The ordinary fit then learns the `remainder`, a network with stand-ins for them, and must leave
    the `settled` variables as they are. `joined` puts the two parts together.
    """

    def __init__(
        self,
        network: Network,
        names: Sequence[str],
        data: Dataset,
        kept: Sequence[int],
        log_options: dict[str, Any],
        unknown: str,
        prior: Prior | None,
        iterations: int,
        seed: int,
        budget: Budget,
    ) -> None:
        self._settings = FitSettings(prior, iterations, seed, budget)
        network = without_old_formulas(network, names)
        self.network, cases = time.lines_for(network, data, names, unknown, budget, **log_options)
        self._template = template = template_of(self.network)
        learnt = [
            name
            for name in cases.served
            if cases.line_of(name).variable.name in names and is_regression(template[name])
        ]
        fixed = time.tables_of(self.network, kept)
        self._fit = JointFit(template, cases, learnt, fixed, self._settings)
        self._stand_ins = self._fit.stand_ins()
        self.remainder = self._checked(self._stand_ins)
        self.settled = [network.variables[node].name for node in kept]
        self.settled += [name for name in network if name in self._stand_ins]

    def joined(self, remainder: Network, columns: Sequence[CaseColumn]) -> Network:
        """The template of the whole network, from that of the `remainder` once it is fitted."""
        variables = {v.name: v for v in remainder.variables if v.name not in self._stand_ins}
        variables |= self._tables() | self._fit.regressions
        for column in columns:
            if column.name in self._fit.masses:
                variable = variables.get(column.name, self._template[column.name])
                variables[column.name] = variable._replace(
                    domain=Domain(column.states, column.scale)
                )
        return template_of(self._checked(variables))

    def log_likelihood(self, of_remainder: float | None) -> float | None:
        """That of the whole network, or None if a part has none."""
        if of_remainder is None or self._fit.log_likelihood is None:
            return None
        total = of_remainder - self._fit.stand_in_log_likelihood() + self._fit.log_likelihood
        return round(total, 4) + 0.0 if isfinite(total) else None

    def with_gaps_filled(self, columns: Sequence[CaseColumn]) -> list[CaseColumn]:
        """The columns, with the means and shares of their ranges counting the drawn values too."""
        filled = []
        for column in columns:
            if column.name in self._fit.masses and column.scale:
                values, masses = self._fit.masses[column.name]
                measured = CaseColumn(column.name, numbers=values, has_dates=column.scale.has_dates)
                recut = cut(measured, 1, masses, column.scale.ranges[1:-1])
                if recut.states == column.states:
                    column = recut
            filled.append(column)
        return filled

    def _checked(self, changed: dict[str, Variable]) -> Network:
        """The network with these variables replaced, after the usual checks."""
        variables = [changed.get(variable.name, variable) for variable in self._template.variables]
        template = with_parts(self._template, variables, self._template.utilities)
        return time.with_fitted(self.network, template).replace()

    def _tables(self) -> dict[str, Variable]:
        """The tables that were tied to a regression, from the counts that the joint fit expects."""
        template, tables = self._template, {}
        parameters = Parameters(template)
        expected, by_row = np.zeros(len(parameters.written)), list[str]()
        for name, counts in self._fit.counts.items():
            rule = template[name].distribution
            if rule and rule.table is None and not rule.is_by_name:
                tables[name] = self._from_family_counts(template[name], counts)
            else:
                first = parameters.first_instances[template.nodes.number(name)]
                expected[parameters.spans[first][1]] += counts.ravel()
                by_row.append(name)
        if not expected.any():
            return tables
        expected[(parameters.written == 0) & (expected < _TRACE)] = 0
        fitted = self._estimated(Tallies(parameters, (), expected, expected, None, {}, str), by_row)
        for name in by_row:
            tables[name] = variable = fitted[name]
            if name in self._fit.replicates and (statistics := variable.notes.learnt.statistics):
                rows = fitted_numbers(variable).reshape(-1, len(variable.states))
                shared = with_replicates(statistics, rows, self._fit.replicates[name])
                tables[name] = variable.with_statistics(shared)
        return tables

    def _from_family_counts(self, variable: Variable, counts: Floats) -> Variable:
        """For a distribution whose rows are not those of its family's table. It needs EM."""
        causes = [
            Variable(name, self._template[name].states, (), np.full(size, 1 / size))
            for name, size in zip(variable.parents, counts.shape)
        ]
        family = with_parts(self._template, [*causes, variable], ())
        cases = Statistics(family, list(range(counts.ndim)), None, self._settings.budget)
        cells = np.argwhere(counts >= _TRACE).T.astype(np.min_scalar_type(max(counts.shape)), "C")
        cases.summarise((cells, counts[counts >= _TRACE]), {})(lambda: None)
        tallies = cases.finish("the cases", lambda *_: "one of the cases")
        return self._estimated(tallies, [variable.name])[variable.name]

    def _estimated(self, tallies: Tallies, names: Sequence[str]) -> Network:
        prior, iterations, seed, budget = self._settings
        others = [node for node, name in enumerate(tallies.parameters.network) if name not in names]
        return (
            TableEstimator(tallies, prior, others).fitted(iterations, seed, budget, False).network
        )


def without_old_formulas(network: Network, names: Sequence[str]) -> Network:
    """The network with nothing left of an earlier fit of these regressions."""
    if not names:
        return network
    variables = []
    for variable in network.variables:
        if variable.name in names:
            statistics = variable.notes.learnt.statistics
            if (
                statistics
                and statistics.checksum.size
                and not np.allclose(checksum(variable), statistics.checksum, 0, 1e-6)
            ):
                note(
                    f"The formula of {variable.name} was edited, and is now learnt afresh.",
                    "To let it stay, remove its `fitted`, or name it with {keep}.",
                )
            if variable.distribution and variable.distribution.lists_values and variable.scale:
                variable = variable._replace(domain=Domain((), Scale(unit=variable.scale.unit)))
            variable = unfitted(variable)
        variables.append(variable)
    return network.replace(variables=variables)
