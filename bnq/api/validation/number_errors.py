"""The measures of how well a number was predicted: by its mean, and by its 95% interval."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnq.analysis.scoring.accuracy import as_count
from bnq.analysis.scoring.stream import about_row
from bnq.api.validation.refitting import codes_of
from bnq.data.cells import ColumnMap, UnknownCells
from bnq.data.dataset import Dataset
from bnq.data.features import require_features
from bnq.data.number_cells import NumberCoder
from bnq.data.results import has_moments
from bnq.errors import listing, note
from bnq.exact import Solver
from bnq.learning.variables.columns import column_named
from bnq.methods import Settings
from bnq.model.factors import Floats
from bnq.model.formulas.expression import Expression
from bnq.model.scales import Scale, scale_of
from bnq.model.variables import Variable
from bnq.query.evidence import NO_EVIDENCE

NUMBER_MEASURES = ("rmse", "mae", "coverage")
_TAIL = 0.025
_MARGIN = 1e-10  # of the largest number, so that a whole number lies between two cuts
_ROWS_AT_ONCE = 1 << 14


class Forecasts(NamedTuple):
    """For each case. The two lines of the first two are the network's and the baseline's."""

    errors: Floats
    is_covered: Floats
    weights: Floats


class Measures(NamedTuple):
    rows: float
    network: Sequence[float]  # in the order of NUMBER_MEASURES
    baseline: Sequence[float]


def measured(parts: Sequence[Forecasts]) -> Measures | None:
    """None if no case can be judged."""
    errors, is_covered, weights = (np.concatenate(lines, -1) for lines in zip(*parts))
    if not weights.sum():
        return None
    shares = weights / weights.sum()
    coverage = is_covered @ weights / weights.sum()
    table = np.array([np.sqrt(errors**2 @ shares), abs(errors) @ shares, coverage])
    return Measures(as_count(weights.sum()), *table.T.tolist())


def is_number(variable: Variable) -> bool:
    """Classes such as 1 to 5 stars are numbers too, but not 0 and 1 alone."""
    if variable.scale:
        return has_moments(variable)
    return len(variable.states) > 2 and scale_of(variable) is not None


def numbers_of(cases: Dataset, variable: Variable) -> Floats:
    """NaN where a cell is empty, or names only a range."""
    scale, position = scale_of(variable) or Scale(), column_named(cases, variable.name)
    # A number that is none of the listed ones is still what should have been predicted.
    reader = variable if scale.ranges else Variable(variable.name, (), scale=Scale())
    column, codes = cases.table[position].combine_chunks(), np.empty(len(cases), int)
    coder = NumberCoder(reader, cases.table.field(position))
    numbers = coder.code_and_numbers(column, variable.name, codes)[1]
    if not scale.values or variable.gives_number:
        return numbers
    listed = np.append(scale.values, [np.nan, np.nan])[codes_of(cases, variable)]
    return np.where(np.isnan(listed), numbers, listed)


def forecasts_of(
    solver: Solver,
    node: int,
    cases: Dataset,
    weights: Floats,
    unknown: str,
    usual: Floats | None,
    usual_weights: Floats | None,
    chances: Floats | None = None,
    allow_absent: bool = True,
) -> Forecasts:
    """The baseline knows only the `usual` numbers, or else these cases' own.

    `chances` are those of the target's states in each row, if it has any. Where
    the target has no mean, no case is judged.
    """
    variable = solver.network.variables[node]
    truth, scale = numbers_of(cases, variable), scale_of(variable) or Scale()
    if np.isnan(truth).all() or (scale.lacks_spread and not variable.gives_number):
        return Forecasts(np.empty((2, 0)), np.empty((2, 0)), np.empty(0))
    margin = _MARGIN * np.nanmax(abs(truth)) + 1e-300
    rules = [v for v in solver.network.variables if v.table is None and variable.name in v.parents]
    if chances is None or variable.gives_number or rules:
        means, below, above = _from_numbers(
            solver, node, cases, truth, margin, unknown, allow_absent
        )
    else:
        means, below, above = _from_chances(scale, chances.T, truth, margin)
    if usual is None:
        usual, usual_weights = truth, weights
    is_known = ~np.isnan(usual)
    usual_weights = None if usual_weights is None else usual_weights[is_known]
    mean = np.average(usual[is_known], weights=usual_weights)
    low, high = np.quantile(
        usual[is_known], [_TAIL, 1 - _TAIL], weights=usual_weights, method="inverted_cdf"
    )
    errors = np.array([truth - means, truth - mean])
    is_covered = np.array([np.maximum(below, above) <= 1 - _TAIL, (low <= truth) & (truth <= high)])
    kept = np.isfinite(errors[0]) & (weights > 0)
    return Forecasts(errors[:, kept], is_covered[:, kept], weights[kept])


def _from_chances(scale: Scale, chances: Floats, truth: Floats, margin: float) -> list[Floats]:
    """Each row's mean, and the chances of a number below its true one and above it."""
    if scale.ranges:
        law, *arguments = scale.spread()
        columns = [argument[:, None] for argument in arguments]
        with np.errstate(all="ignore"):
            sides = [
                law.tail(truth - margin, False, *columns),
                law.tail(truth + margin, True, *columns),
            ]
    else:
        values = np.array(scale.values)[:, None]
        sides = [values < truth - margin, values > truth + margin]
    return [scale.column_moments(chances)[0], *[(chances * side).sum(0) for side in sides]]


def _from_numbers(
    solver: Solver,
    node: int,
    cases: Dataset,
    truth: Floats,
    margin: float,
    unknown: str,
    allow_absent: bool,
) -> list[Floats]:
    """As `_from_chances`, where a formula gives the target or depends on it."""
    from bnq.numeric.rows import Findings, RowAnswers, RowError, RowGoal

    network, source, tally = solver.network, cases.as_source(), UnknownCells(unknown)
    columns = ColumnMap(network, source, tally, keeps_numbers=True)
    if not allow_absent:
        way_out = "take the absent ones as unknown with {allow_absent}"
        require_features(network, columns.nodes, columns.unused, source.name, way_out)
    name = network.variables[node].name
    value, results = Expression("variable", (), name), np.full((3, len(truth)), np.nan)
    start, is_exact = 0, True
    for (cells, sets, numbers), _ in source.batches(columns.findings, solver.budget):
        findings = Findings(
            cells.shape[1],
            {other: line for other, line in zip(columns.nodes, cells) if other != node},
            {other: line for other, line in numbers.items() if other != node},
            {key: rows for key, rows in sets.items() if key.node != node},
        )
        judged = np.flatnonzero(~np.isnan(truth[start : start + findings.size]))
        for first in range(0, len(judged), _ROWS_AT_ONCE):
            rows = judged[first : first + _ROWS_AT_ONCE]
            goals = [RowGoal(value), RowGoal(value, np.array([-margin, margin]))]
            part, origins = findings.take(rows), truth[start + rows]
            answers = RowAnswers(solver, NO_EVIDENCE, part, goals, name, origins)
            try:
                (means, _), (below, _, above) = answers.solved(Settings()).values
            except RowError as refusal:
                raise about_row(cases.place(start + rows[refusal.row]), refusal.error) from None
            results[:, start + rows] = means, below, above
            is_exact = is_exact and not answers.is_simulated.any()
        start += findings.size
    tally.report()
    if columns.unused:
        note(f"Not used as evidence, since no variable has the name: {listing(columns.unused)}.")
    if not is_exact:
        note("Predictions that have no exact answer are simulated, as `bnq score` does.")
    return list(results)
