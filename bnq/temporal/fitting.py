"""Fitting a network over time: every step of every sequence counts toward the same tables.

Where every parent is seen the steps are only counted. Otherwise the tallies carry the E-step of
Baum-Welch, which is EM by the forward-backward algorithm.
"""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnq.data.dataset import Dataset
from bnq.data.weights import Weights
from bnq.errors import BudgetError, FileError, listing, note
from bnq.learning.contradictions import Contradiction, first_contradictions, places_by_entry
from bnq.learning.counting import Tallies, family_counts
from bnq.learning.parameters import Parameters
from bnq.learning.provenance import Survey
from bnq.learning.variables.columns import weights_of
from bnq.model.factors import Floats, Integers, Scope
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks
from bnq.temporal.log import Log, LogRows
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.passes import Stretch, expected_counts, summed
from bnq.temporal.step import Counts, TimeSlice
from bnq.temporal.template import base_of, lag_of, steps_served

_ENTRIES = 1 << 20  # steps times states, in one piece of work
_BYTES_PER_STATE = 64  # at each step, for all the arrays of an E-step
_WIDEST_LEARNT = 256  # joint states that link two steps, for EM to be quick


class WholeLog(NamedTuple):
    """All the rows of a log, and the steps into which they were arranged."""

    rows: LogRows
    stretch: Stretch
    step_of_row: Integers | slice
    first_rows: Integers  # of each sequence
    weights: Floats  # of each sequence, which is that of its first row


def whole_log(network: TemporalNetwork, log: Log) -> WholeLog:
    if not (parts := list(log)):
        raise FileError(f"{log.source.name} has no cases to learn from. Add rows below the header.")
    rows = log.whole(parts)
    stretch, step_of_row, _ = log.arranged(rows, 16 * len(network.template.variables))
    first_rows = np.unique(rows.sequences, return_index=True)[1]
    weights, titles = np.ones(len(stretch.firsts)), log.source.schema.names
    if column := Weights.in_columns([title if title in log.others else "" for title in titles]):
        cells = pa.Table.from_batches([piece.batch for piece in parts]).select([column.position])
        if (row_weights := weights_of(Dataset(cells))) is not None:
            weights = row_weights[first_rows]
    return WholeLog(rows, stretch, step_of_row, first_rows, weights)


def tallied(network: TemporalNetwork, log: Log, budget: Budget) -> Tallies:
    """What the log says of the tables of the network's template."""
    rows, stretch, step_of_row, first_rows, weights = whole_log(network, log)
    log.note_ignored_variables()
    if log.unused:
        note(f"Not used, since no variable of a step has the name: {listing(log.unused)}.")
    template, survey = network.template, Survey()
    survey.add_findings(network, log.columns, rows.cells, dict(zip(log.numbered, rows.numbers)))
    has_numbers = any(variable.scale for variable in network.variables)
    readings = _readings(network, log, stretch) if has_numbers else None
    parameters = Parameters(template)
    is_lag = [bool(lag_of(variable.name)[1]) for variable in template.variables]
    parameters.is_structural |= np.take(is_lag, parameters.owners)
    counts, contradictions = _direct_counts(network, log.columns, stretch, weights)
    direct = parameters.observed_counts(counts)

    def place_of_sequence(sequence: int) -> str:
        return f"the sequence that starts at {log.place(rows, first_rows[sequence])}"

    def place_of_step(step: int) -> str:
        # A static variable counts at its sequence's first step, which may have no row.
        sequence = int(stretch.firsts.searchsorted(step, "right")) - 1
        matches = np.flatnonzero(np.arange(len(stretch.steps))[step_of_row] == step)
        return log.place(rows, matches[0]) if len(matches) else place_of_sequence(sequence)

    places = places_by_entry(
        parameters,
        {node: (cell, place_of_step(step)) for node, (step, cell) in contradictions.items()},
    )
    columns = list(zip(log.columns, stretch.cells, log.empty))
    seen = [node for node, line, empty in columns if line.min() < empty]
    always_seen = {node for node, line, empty in columns if line.max() < empty}
    parents = {
        network.nodes.number(base_of(p))
        for v in template.variables
        if not v.timing.terminal
        for p in v.parents
    }
    log.require_decisions(parents, stretch)
    is_counted = parents <= always_seen or (parents <= set(seen) and _is_learnt_and_wide(network))
    if is_counted and not template.graph.hidden:
        return Tallies(parameters, seen, direct, direct, None, places, place_of_sequence, survey)
    emissions = readings or _Emissions(log.columns, stretch)
    e_step = _TemporalEStep(network, parameters, *emissions, weights, budget)
    return Tallies(parameters, seen, 0 * direct, direct, e_step, places, place_of_sequence, survey)


def _is_learnt_and_wide(network: TemporalNetwork) -> bool:
    """The user did not choose a learnt network's width, so it must not put fitting out of reach.

    Its tables are then counted on the steps that have a whole family.
    """
    earlier = [v for v in network.template.variables if lag_of(v.name)[1] or v.timing.static]
    width = prod(len(variable.states) or 1 for variable in earlier)
    return bool(network.fitted and network.fitted.arrows == "learnt" and width > _WIDEST_LEARNT)


class _Emissions(NamedTuple):
    """The log as EM takes it, with the variables that are `apart` as readings of the `touched`."""

    columns: list[int]
    stretch: Stretch
    apart: Scope = ()
    touched: Scope = ()


def _readings(network: TemporalNetwork, log: Log, stretch: Stretch) -> _Emissions:
    """A formula is not learnt, so the likelihoods of its readings are worked out only once."""
    from bnq.model.programs.forms import NotExactError
    from bnq.temporal.filters.known import RecentFindings
    from bnq.temporal.filters.readings import Readings
    from bnq.temporal.filters.slices import Slice

    time_slice = Slice(network, log.columns)
    log.require_decisions(time_slice.nodes, stretch)
    memory = RecentFindings(time_slice, log)
    # Cells that name only ranges say no more than the tables can hold.
    numbered = [
        name for name, line in zip(memory.numbered, stretch.numbers) if not np.isnan(line).all()
    ]
    try:
        readings = Readings(time_slice, numbered, ())
        for name in time_slice.names:
            is_formula = all(version.gives_number for version in time_slice.versions(name))
            if name in readings.apart and not (is_formula or network[name].is_decision):
                raise NotExactError(name)
        likelihoods = readings.likelihoods(memory.known(stretch, np.arange(len(stretch.firsts))))
    except NotExactError as error:
        raise BudgetError(
            f"Tables over time are fitted only to states and to readings of them, and here "
            f"the number of {error.args[0]} bears on more than that.",
            "Leave the columns that depend on it out of the log, or write its ranges by name.",
        ) from None
    apart = tuple(map(network.nodes.number, readings.apart))
    lines = [line for line, node in enumerate(log.columns) if node not in apart]
    stretch = stretch._replace(
        cells=stretch.cells[lines],
        readings=[(part.group.scope, part.log_likelihoods) for part in likelihoods],
    )
    return _Emissions([log.columns[line] for line in lines], stretch, apart, tuple(readings.scope))


def _direct_counts(
    network: TemporalNetwork, columns: list[int], stretch: Stretch, weights: Floats
) -> tuple[Counts, dict[int, Contradiction]]:
    """Counts the steps that have a whole family. Also finds the first to contradict each table."""
    template, lengths = network.template, stretch.lengths
    cells, lines, step_weights = dict(zip(columns, stretch.cells)), {}, weights.repeat(lengths)
    for node, variable in enumerate(template.variables):
        base, lag = network.nodes.number(base_of(variable.name)), lag_of(variable.name)[1]
        if base in cells:
            line = cells[base]
            if variable.timing.static:  # An empty cell has the highest code, so a state beats it.
                line = np.minimum.reduceat(line, stretch.firsts).repeat(lengths)
            lines[node] = np.roll(line, lag)
    if not lines:
        return {}, {}
    serving: defaultdict[tuple[int, float], list[int]] = defaultdict(list)  # by the steps served
    for variable in network.variables:
        for name, start, stop in steps_served(variable):
            serving[start, stop].append(template.nodes.number(name))
    counts: Counts = {}
    contradictions = {}
    for (start, stop), nodes in serving.items():
        rows = np.flatnonzero((stretch.steps >= start) & (stretch.steps < stop))
        cases = list(lines), np.array([line[rows] for line in lines.values()]), step_weights[rows]
        tables = family_counts(template.graph, *cases)
        counts |= {node: tables[node] for node in nodes if node in tables}
        for node, (row, cell) in first_contradictions(template.graph, *cases).items():
            if node in nodes:
                contradictions[node] = Contradiction(int(rows[row]), cell)
    return counts, contradictions


class _TemporalEStep(NamedTuple):
    """Maps the parameters to their expected counts and to each sequence's log-likelihood."""

    network: TemporalNetwork
    parameters: Parameters
    columns: list[int]
    stretch: Stretch
    apart: Scope
    touched: Scope
    weights: Floats
    budget: Budget

    def __call__(self, numbers: Floats) -> tuple[Floats, Floats]:
        template = self.parameters.network_with(numbers)
        step = TimeSlice(
            self.network.with_template(template),
            self.columns,
            (),
            self.budget,
            self.apart,
            self.touched,
        )
        longest = self.stretch.lengths.max()
        self.budget.require_memory(
            _BYTES_PER_STATE * step.size * float(longest),
            f"EM on a sequence of {longest:,} steps",
            "Raise {memory}.",
        )
        pieces = self.stretch.pieces(max(_ENTRIES // (step.size + 4), 1))
        blocks = (
            (self.stretch.part(piece.start, piece.stop), self.weights[piece.start : piece.stop])
            for piece in pieces
        )
        counts, logs = zip(*map_blocks(_expected_counts_of, step, blocks, self.budget))
        # A sequence without weight contradicts nothing, even if it cannot happen.
        weighted_logs = np.where(self.weights > 0, np.concatenate(logs), 0)
        return self.parameters.counts_in(template, summed(counts)), weighted_logs

    def for_cases(self, rows: Integers) -> _TemporalEStep:
        return self._replace(weights=np.isin(np.arange(len(self.weights)), rows).astype(float))


def _expected_counts_of(step: TimeSlice, block: tuple[Stretch, Floats]) -> tuple[Counts, Floats]:
    return expected_counts(step, *block)
