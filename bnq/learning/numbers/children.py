"""Turning a learnt table over a number's ranges into a regression, where that is as good.

A table can follow any shape, such as a heap of zeros or a few common values, and a formula cannot.
So a formula must match the column's thresholds, and give its cases as high a likelihood.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import sqrt

import numpy as np

from bnq.learning.numbers.filling import Fillings, fitted_with_gaps, variable_of
from bnq.learning.regression import Regression
from bnq.learning.regression.terms import is_moderate
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats, Integers
from bnq.model.variables import Variable
from bnq.runtime.budget import current_deadline

_MISFIT, _CHANCE_MISFIT = 0.0125, 0.9  # of a threshold's share; the latter is over √cases
_HEAP = 0.05  # of the cases, at one value of a measurement
_BELOW_ZERO = 0.002  # the share of an amount that a formula may put there
_THRESHOLDS, _JUDGED_ROWS = 40, 5000
_FINE = 50  # a deviation, from which whole numbers may be taken as continuous
_TIGHTEST = 0.003  # noise over the column's deviation, below which no sample would meet a finding


def is_measurement(column: CaseColumn) -> bool:
    """Whether it could be a regression's child."""
    return column.numbers is not None and not column.has_dates and is_moderate(column.numbers)


def with_regressions(
    variables: Sequence[Variable],
    columns: Sequence[CaseColumn],
    weights: Floats | None,
    seed: int,
    candidates: Collection[int] | None = None,
) -> list[Variable]:
    """The variables, with a formula in place of each table that one can match.

    The `columns` are as they were read, and in the order of the `variables`. Only the `candidates`
    may change, if they are given.
    """
    nodes = [
        node
        for node in (range(len(columns)) if candidates is None else candidates)
        if variables[node].parents and is_measurement(columns[node])
    ]
    changed = list(variables)
    if nodes:
        fillings = Fillings(columns, variables, weights, seed)
    for node in nodes:
        if current_deadline().remaining() > 0:
            changed[node] = _as_regression(node, variables, fillings) or variables[node]
    return changed


def _as_regression(node: int, variables: Sequence[Variable], fillings: Fillings) -> Variable | None:
    """The variable with a formula, or None if its table describes the cases better."""
    variable, node_of = variables[node], {v.name: n for n, v in enumerate(variables)}
    scale, table = variable.scale, variable.table
    assert scale is not None and table is not None
    filled = fillings.filled(node, [node_of[name] for name in variable.parents])
    shares = filled.row_weights(np.zeros(len(filled.child)))
    values, picks = np.unique(filled.child, return_inverse=True)
    masses = np.bincount(picks, shares) / shares.sum()
    if masses.max() >= _HEAP + 3 / shares.sum() and not scale.is_whole:
        return None
    states = [p.scale.states_of(p.cells) if p.scale else p.cells for p in filled.parents]
    child_states = scale.states_of(filled.child)
    log_chances = np.log(np.maximum(table[(*states, child_states)], 1e-300))
    model = fitted_with_gaps(filled, log_priors=-log_chances)
    deviation = model.rows.deviation(filled.child)
    if scale.is_whole and not model.is_count and deviation < _FINE:
        return None
    if model.rows.mean(model.moments()[1]) < _TIGHTEST * deviation:
        return None
    if not _matches_thresholds(model, values, masses):
        return None
    by_table = log_chances + scale.log_density(child_states, filled.child)
    # A point of a measurement has a probability, which no density can be set beside.
    is_judged = (scale.is_whole | scale.has_density()[child_states]) & model.is_usual
    gain = model.weights[is_judged] @ (model.log_densities() - by_table)[is_judged]
    # Each was fitted to these very cases, which flatters it by about 1 for each number.
    if gain + _table_freedom(variable, states) < len(model.parameters):
        return None
    regressed = variable_of(model, filled, variable.name, scale)
    statistics = regressed.notes.learnt.statistics
    return variable._replace(
        domain=regressed.domain, distribution=regressed.distribution
    ).with_statistics(statistics)


def _matches_thresholds(model: Regression, values: Floats, masses: Floats) -> bool:
    """Whether both P(X<x) and P(X<=x) are near their shares in the table."""
    below = np.append(0, masses.cumsum())
    levels = np.linspace(0, 1, _THRESHOLDS)
    probes = np.unique([*below[1:-1].searchsorted(levels), masses.argmax()])
    thresholds = np.concatenate([[0], values[probes], np.nextafter(values[probes], np.inf)])
    count = min(len(model.child), _JUDGED_ROWS)
    some = model.rows.take(np.random.default_rng(0).permutation(len(model.child))[:count])
    negative, *shares = model._replace(rows=some).shares_below(thresholds)
    misfit = abs(shares - np.append(below[probes], below[probes + 1])).max()
    is_close = misfit <= max(_MISFIT, _CHANCE_MISFIT / sqrt(model.weights.sum()))
    return bool(is_close and (values[0] < 0 or negative <= _BELOW_ZERO))


def _table_freedom(variable: Variable, states: list[Integers]) -> float:
    """About how many free numbers the table has: its distinct rows with cases, times their rank."""
    assert variable.table is not None
    rows = np.ravel_multi_index(states, variable.table.shape[:-1])
    used = np.unique(variable.table.reshape(-1, len(variable.states))[np.unique(rows)], axis=0)
    return float(len(used) * max(np.linalg.matrix_rank(used) - 1, 1) + len(variable.states))
