"""Scoring one block of rows, which is the work that a thread or a Dask worker is given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.scoring.numbers import NumberScorer, RowScores
from bnq.analysis.uncertainty.replicates import Replicates
from bnq.analysis.uncertainty.row_intervals import interval_ends
from bnq.data.cells import distinct_rows
from bnq.errors import BnqError
from bnq.exact import Batch
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.state_sets import SetRows
from bnq.query.assumptions import spread_needed

_WORTH_COMPARING = 1e-6  # seconds for a row, above which repeated rows are looked for


class TableScorer(NamedTuple):
    """The planned passes over a network's tables.

    A block's cells have one line for each column that holds a variable. The lists say which of
    those lines are evidence and which are targets.
    """

    model: Batch
    evidence_lines: list[int]
    target_lines: list[int]
    filler: Batch | None  # finds the most probable states of the empty cells


class ScoringJob(NamedTuple):
    """All that a worker needs to score any block of one table."""

    tables: TableScorer | None
    scorer: NumberScorer
    by_number: list[int]  # A row with a number for one of these nodes is beyond the tables.
    at_edges: list[int]  # So is a row with a number right on an edge of one of these.
    fills: bool
    replicates: Replicates | None = None  # for intervals from the data
    by_replicate: Sequence[Any] = ()  # a job for each of them but the network itself


class BlockCells(NamedTuple):
    """The findings in a block's rows. The last lines of `states` are the virtual evidence for cells
    that hold sets of states.
    """

    states: Integers
    numbers: dict[int, Floats]
    sets: SetRows
    log_correction: Floats
    pauses: bool = False

    def take(self, rows: slice, pauses: bool) -> "BlockCells":
        numbers = {node: line[rows] for node, line in self.numbers.items()}
        sets = {key: line[rows] for key, line in self.sets.items()}
        return BlockCells(self.states[:, rows], numbers, sets, self.log_correction[rows], pauses)


class Refusal(NamedTuple):
    """The first row of a block that could not be answered."""

    row: int  # within its block
    error: BnqError


def score_block(job: ScoringJob, cells: BlockCells) -> RowScores | Refusal:
    """Scores a block, and repeats that on each replicate network if intervals are wanted."""
    results = [_score_on_one_network(each, cells) for each in (job, *job.by_replicate)]
    if refusals := [result for result in results if isinstance(result, Refusal)]:
        return refusals[0]
    scores, *others = [result for result in results if isinstance(result, RowScores)]
    if job.replicates:
        scores.interval_ends = interval_ends(scores, others, job.replicates)
    return scores


def _score_on_one_network(job: ScoringJob, cells: BlockCells) -> RowScores | Refusal:
    """The tables answer the rows that they can, and the continuous model answers the rest."""
    network, evidence, _, targets, columns, _ = job.scorer
    count, variables = cells.states.shape[1], [network.variables[node] for node in targets]
    if job.tables is None:
        posteriors = [np.empty((len(variable.states), count)) for variable in variables]
        scores = RowScores(posteriors, np.empty(count), cells.states.copy() if job.fills else None)
        scores.moments = {
            position: np.empty((2, count))
            for position, variable in enumerate(variables)
            if job.scorer.gives_moments(variable)
        }
        rows = np.arange(count)
    else:
        scores = _scores_from_tables(job.tables, cells.states)
        scores.logs = scores.logs + cells.log_correction
        if network.nodes.has_numbers:
            _add_densities_and_moments(job.scorer, cells, scores)
        needs_numbers = [
            _says_more_than_its_state(network, node, cells.numbers[node]) for node in job.by_number
        ]
        needs_numbers += [_is_on_edge(network, node, cells.numbers[node]) for node in job.at_edges]
        rows = np.flatnonzero(np.any(needs_numbers, 0))
    if job.tables is not None and len(rows) < count and network.nodes.has_numbers:
        scores.spread.update(spread_needed(network, [*targets, *columns], evidence))
    if not len(rows):
        return scores
    from bnq.numeric.rows import Findings, RowError

    findings = Findings(count, dict(zip(columns, cells.states)), cells.numbers, cells.sets)
    try:
        job.scorer.score(findings, rows, scores)
    except RowError as refusal:
        return Refusal(refusal.row, refusal.error)
    return scores


def _says_more_than_its_state(network: Network, node: int, numbers: Floats) -> Integers:
    """Whether each cell says more than its state does."""
    variable = network.variables[node]
    if variable.scale and variable.state_gives_value:
        return ~np.isnan(numbers) & ~np.isin(numbers, variable.scale.values)
    return ~np.isnan(numbers)


def _is_on_edge(network: Network, node: int, numbers: Floats) -> Integers:
    scale = network.variables[node].scale
    return np.isin(numbers, scale.ranges if scale else ())


def _add_densities_and_moments(scorer: NumberScorer, cells: BlockCells, scores: RowScores) -> None:
    """Completes scores from tables with the density of each number, and the targets' moments."""
    network, evidence, _, targets, columns, _ = scorer
    scores.logs += evidence.log_density(network)
    for node, numbers in cells.numbers.items():
        scale, rows = network.variables[node].scale, np.flatnonzero(~np.isnan(numbers))
        if scale and scale.ranges and node not in targets and node not in network.decisions:
            states = cells.states[columns.index(node), rows]
            scores.logs[rows] += scale.log_density(states, numbers[rows])
    for position, node in enumerate(targets):
        variable = network.variables[node]
        if (scale := variable.scale) and scorer.gives_moments(variable):
            scores.moments[position] = np.stack(scale.column_moments(scores.posteriors[position]))
            if scale.ranges:
                scores.spread.add(variable.name)


def _scores_from_tables(tables: TableScorer, cells: Integers) -> RowScores:
    """Rows that are costly to answer are compared first, so that equal ones are answered once."""
    evidence, picks = cells[tables.evidence_lines], None
    if len(evidence) and tables.model.seconds_per_row(evidence) > _WORTH_COMPARING:
        evidence, picks = distinct_rows(evidence)
    posteriors, logs = tables.model.posteriors(evidence)
    if picks is not None and len(logs) < len(picks):
        posteriors, logs = [posterior.take(picks, 1) for posterior in posteriors], logs.take(picks)
    if tables.filler is None:
        return RowScores(posteriors, logs, None)
    kept, picks = distinct_rows(cells)
    filled = tables.filler.completed(kept, tables.target_lines)
    return RowScores(posteriors, logs, filled.take(picks, 1))
