"""The counts that each row of a network starts with, before those of the cases."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.uncertainty.tables.smoothing import SmoothModel, smooth_model
from bnq.learning.parameters import Parameters
from bnq.learning.tables.statistics import rounded_counts, statistics_of
from bnq.model.factors import Floats
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.scales import HasStates, scale_of
from bnq.runtime.budget import check_time

_CHANCE_OF_EFFECT = 0.1  # of a cause on its own, in a prior that is worth one case


class Prior(NamedTuple):
    """One that the user asks for."""

    pseudo_count: float  # for each entry
    weight: float  # of each row of the network's own numbers, in cases


def has_order(variable: HasStates) -> bool:
    """Whether it has more than two states, which stand for numbers that rise or fall."""
    if len(variable.states) < 3 or not (scale := scale_of(variable)):
        return False
    values = list(scale.values)
    return sorted(values) in (values, values[::-1])


class TablePriors:
    """`counts` are laid out as the parameters. They follow the cases, unless a `prior` is given."""

    def __init__(self, parameters: Parameters, prior: Prior | None) -> None:
        self._parameters, self._prior, self.is_smooth = parameters, prior, prior is None
        self.counts = np.zeros(len(parameters.written))
        is_learnt = parameters.per_variable(~parameters.is_structural) > 0
        self._nodes: list[int] = np.flatnonzero(is_learnt).tolist()
        self._ordered = {v.name for v in parameters.network.variables if has_order(v)}
        self._models: dict[int, SmoothModel] = {}
        self._strength_limits: dict[int, float] = {}
        # The rows that take their prior's mean if no case supports them.
        self.fills_empty_rows: Any = self.is_smooth & ~parameters.is_written[parameters.owners]

    def fit(self, counts: Floats, is_zero: Any) -> None:
        """Fit the priors to the counts of families that were seen whole.

        An entry that `is_zero` gets no prior count.
        """
        self._strength_limits = {}
        self.refit(counts, is_zero)
        self._strength_limits = {node: model.strength for node, model in self._models.items()}

    def refit(self, expected: Floats, is_zero: Any) -> None:
        """Fit the priors to the counts that EM expects.

        Those were filled in from the last smooth model, and agree with it better than real cases
        would. So they may not raise its strength.
        """
        parameters = self._parameters
        if self._prior:
            counts = self._prior.pseudo_count + self._prior.weight * parameters.written
            self.counts = np.where(is_zero, 0.0, counts)
            return
        self.counts, has_zeros = np.zeros(len(expected)), is_zero.any()
        for node in self._nodes:
            check_time()
            entries = parameters.spans[node][1]
            allowed = ~is_zero[entries] if has_zeros else None
            self._models[node] = model = self._model(node, expected[entries], allowed)
            self.counts[entries] = model.strength * model.means.ravel()

    def statistics(self, counts: Floats, is_open: Any, is_learnt: Any) -> dict[int, FitStatistics]:
        """The record for each variable that is learnt. An open row that `is_learnt` lacks is
        unsupported.
        """
        parameters, statistics = self._parameters, {}
        counts, is_unsupported = rounded_counts(counts), is_open & ~is_learnt
        has_unsupported = is_unsupported.any()
        for node in self._nodes:
            rows, entries = parameters.spans[node]
            if self._prior:
                width = parameters.widths[rows.start]
                strength = np.array([self._prior.pseudo_count * width + self._prior.weight], float)
                statistics[node] = FitStatistics(counts=counts[entries], smoothing=strength)
                continue
            statistics[node] = statistics_of(counts[entries], self._models[node])
            if has_unsupported:
                written = np.flatnonzero(is_unsupported[rows]).astype(float)
                statistics[node] = statistics[node]._replace(unsupported_rows=written)
        return statistics

    def _model(self, node: int, counts: Floats, allowed: Any) -> SmoothModel:
        """The smooth model for one variable's counts, which depends on how its rows are
        laid out.
        """
        variable, strongest = (
            self._parameters.network.variables[node],
            self._strength_limits.get(node),
        )
        width, is_ordered = len(variable.states), list[bool]()
        if variable.table is not None:
            counts = counts.reshape(variable.table.shape)
            is_ordered = [name in self._ordered for name in (*variable.parents, variable.name)]
        elif (no_effect := variable.row_groups()[0].no_effect) is None:
            counts = counts.reshape(-1, width)  # A gate's rows are like those of one parent.
        else:
            # Causes that act on their own add up, so equal chances would invent an effect for each.
            means = np.full((len(counts) // width, width), _CHANCE_OF_EFFECT / max(width - 1, 1))
            means[:, no_effect] = 1 - _CHANCE_OF_EFFECT
            if allowed is not None:
                means[~allowed.reshape(means.shape)] = 0
            return SmoothModel(means / means.sum(1, keepdims=True), 1.0)
        if allowed is not None:
            allowed = allowed.reshape(counts.shape)
        return smooth_model(counts, is_ordered, allowed, strongest or inf)
