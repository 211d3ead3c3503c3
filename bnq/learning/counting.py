"""Reducing cases to what fitting needs: counts, and the distinct cases that need inference."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from itertools import compress
from math import exp, inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnq.data.cells import distinct_rows
from bnq.data.weights import Weights
from bnq.errors import FileError
from bnq.learning.contradictions import first_contradictions, places_by_entry
from bnq.learning.em import EStep, Expects
from bnq.learning.parameters import Parameters
from bnq.model.factor_graph import FactorGraph
from bnq.model.factors import Floats, Integers, row_numbers, table_of_counts
from bnq.model.network import Network
from bnq.model.state_sets import SetRows, StateSet, widened, with_witness_lines
from bnq.runtime.budget import Budget

if TYPE_CHECKING:
    from bnq.learning.provenance import Survey
    from bnq.learning.readings import NumberLines

Block = tuple[Integers, Floats | None]  # cells with a line for each column, and each row's weight
Lines = Callable[[], Integers | None]  # the line of a file on which each row of a block starts
Place = Callable[[int, int | None], str]  # from a row's number and line, to words for a message


class Tallies(NamedTuple):
    """What the cases say of a network's numbers. The vectors are laid out as the parameters."""

    parameters: Parameters
    seen: Collection[int]  # the variables that some case has a value for
    sure: Floats  # the counts from the cases that need no inference
    direct: Floats  # from all cases, in the families that they give in full
    expect: Expects | None  # for the others, if there are any
    contradictions: dict[int, str]  # for an entry of each table: a case that `direct` has at a 0
    place: Callable[[int], str]  # where to find one of the cases of `expect`
    survey: Survey | None = None
    clock: tuple[str, str] = ("", "")  # of a log with times: their column, and a step's length


class Statistics:
    """Adds up blocks of cases. `columns` are the variables on the lines of their cells.

    A case that gives every variable with a child needs no inference, and goes into `counts`. The
    others are kept for EM, and equal ones are merged.
    """

    def __init__(
        self, network: Network, columns: list[int], weights: Weights | None, budget: Budget
    ) -> None:
        self.network, self.columns = network, columns
        self.counts: dict[int, Floats] = {}
        self.known = np.zeros(len(columns), int)  # how many cases have each column's value
        self.rows = 0
        self._budget, self._log_weights = budget, bool(weights and weights.is_logarithm)
        sizes = [network.graph.sizes[node] for node in columns]
        self._empty = np.array(sizes, np.min_scalar_type(max(sizes)))[:, None]
        parents = set().union(*network.graph.parents)
        self._may_count = parents.issubset(columns)
        self._parent_lines = [line for line, node in enumerate(columns) if node in parents]
        self._incomplete: list[tuple[Integers, Floats, float]] = []
        self._origins: list[Integers] = []  # the first row and line of each incomplete case
        self._contradictions: dict[int, tuple[tuple[int, ...], Integers]] = {}  # cell and origin
        self._sets: list[list[StateSet]] = []  # whose witnesses end each incomplete block
        self._log_unit = -inf  # the logarithm of the unit of the weights so far
        self._weight = self._squares = self._bytes = 0.0

    def summarise(
        self, block: Block, sets: SetRows, number_lines: Integers | None = None
    ) -> Callable[[Lines], None]:
        """Do a block's work, on any thread. Call the results in order to add them.

        A row that has anything but 0 in the `number_lines` stays a case, and keeps those lines.
        """
        cells, weights, log_unit = *block, 0.0
        if self._log_weights and weights is not None:
            log_unit = max(float(weights.max()), -1e300)
            weights = np.exp(weights - log_unit)
        is_known = cells < self._empty
        known = [np.count_nonzero(line) for line in is_known]
        gapped = [line for line in self._parent_lines if known[line] < cells.shape[1]]
        is_countable = np.asarray(is_known[gapped].all(0) & self._may_count)
        exceeds_states = np.any(list(sets.values()), 0)
        kept_lines = cells
        if number_lines is not None:
            exceeds_states = exceeds_states | number_lines.any(0)
            kept_lines = np.vstack([cells, number_lines])
        is_countable = is_countable & ~exceeds_states
        for (node, _), rows in sets.items():
            known[self.columns.index(node)] += np.count_nonzero(rows)
        counts = family_counts(
            self.network.graph, self.columns, *_chosen_rows(cells, weights, is_countable)
        )
        is_incomplete = ~is_countable & is_known.any(0) | exceeds_states
        if weights is not None:
            is_incomplete &= weights > 0
        incomplete, incomplete_weights = _chosen_rows(
            with_witness_lines(kept_lines, sets), weights, is_incomplete
        )
        firsts = np.empty(0, int)
        if incomplete.size:
            incomplete, picks = distinct_rows(incomplete)
            incomplete_weights = np.bincount(picks, incomplete_weights).astype(float)
            firsts = np.flatnonzero(is_incomplete)[_first_places(picks)]
        graph, contradictions = self.network.graph, {}
        # The counts tell cheaply whether a search through the rows could find anything.
        if incomplete.size or any(table[graph.tables[n] == 0].any() for n, table in counts.items()):
            contradictions = first_contradictions(graph, self.columns, cells, weights)

        def add(read_lines: Lines) -> None:
            if contradictions or incomplete.size:
                numbers, lines = self.rows + np.arange(cells.shape[1]), read_lines()
                origins = np.stack([numbers, np.zeros_like(numbers) if lines is None else lines])
                self._origins.append(origins[:, firsts])
                for node, (row, cell) in contradictions.items():
                    self._contradictions.setdefault(node, (cell, origins[:, row].copy()))
            self._rescale(max(self._log_unit, log_unit))
            unit = exp(log_unit - self._log_unit)
            for node, table in counts.items():
                self.counts[node] = self.counts.get(node, 0) + unit * table
            self.known += known
            self.rows += cells.shape[1]
            self._weight += cells.shape[1] if weights is None else unit * float(weights.sum())
            if self._log_weights and weights is not None:
                self._squares += unit**2 * float(weights @ weights)
            if incomplete.size and incomplete_weights is not None:
                self._keep_incomplete(incomplete, incomplete_weights, log_unit)
                self._sets.append(list(sets))

        return add

    def finish(self, source: str, place: Place, number_lines: NumberLines | None = None) -> Tallies:
        """The tallies of all the blocks. `source` and `place` name the table and a row in
        messages.
        """
        network, parameters = self.network, Parameters(self.network)
        sets = sorted(set().union(*self._sets))
        cells, weights, origins = self._distinct(source, sets)
        sure = parameters.observed_counts(self.counts)
        partial = parameters.observed_counts(
            family_counts(network.graph, self.columns, cells, weights)
        )

        def where(origin: Integers) -> str:
            row, line = origin.tolist()
            return place(row, line or None)

        def place_of_case(case: int) -> str:
            return where(origins[:, case])

        expect: Expects | None = None
        if len(weights) and number_lines:
            expect = number_lines.expectation(parameters, cells, weights, sets, place_of_case)
        elif len(weights):
            expect = EStep(parameters, self.columns, cells, weights, self._budget, sets)
        places = {n: (cell, where(origin)) for n, (cell, origin) in self._contradictions.items()}
        return Tallies(
            parameters,
            list(compress(self.columns, self.known)),
            sure,
            sure + partial,
            expect,
            places_by_entry(parameters, places),
            place_of_case,
        )

    def _distinct(self, source: str, sets: list[StateSet]) -> tuple[Integers, Floats, Integers]:
        """The distinct incomplete cases, the weight of each one's copies, and where it first is."""
        if not self.rows:
            raise FileError(f"{source} has no cases to learn from. Add rows below the header.")
        if not 0 < self._weight < 1e300:
            raise FileError(f"The weights in {source} sum to 0 or to no finite number. Check them.")
        if self._log_weights:
            # A sampler's weights sum to the effective sample size, which the prior is set against.
            self._rescale(self._log_unit + math.log(self._squares / self._weight))
        if not self._incomplete:
            return self._empty[:, :0], np.empty(0), np.empty((2, 0), int)
        blocks = [widened(b[0], keys, sets) for b, keys in zip(self._incomplete, self._sets)]
        cells, picks = distinct_rows(np.concatenate(blocks, 1))
        parts = [
            weights * exp(log_unit - self._log_unit) for _, weights, log_unit in self._incomplete
        ]
        self._incomplete.clear()
        weights = np.bincount(picks, np.concatenate(parts)).astype(float)
        origins = np.concatenate(self._origins, 1)[:, _first_places(picks)]
        return cells.compress(weights > 0, 1), weights[weights > 0], origins[:, weights > 0]

    def _rescale(self, log_unit: float) -> None:
        """Change the unit of the weights. Log weights need a unit near the largest so far."""
        if log_unit != self._log_unit:
            unit, self._log_unit = exp(self._log_unit - log_unit), log_unit
            self.counts = {node: unit * table for node, table in self.counts.items()}
            self._weight, self._squares = self._weight * unit, self._squares * unit**2

    def _keep_incomplete(self, cells: Integers, weights: Floats, log_unit: float) -> None:
        self._incomplete.append((cells, weights, log_unit))
        self._bytes += cells.nbytes + weights.nbytes + self._origins[-1].nbytes
        self._budget.require_memory(
            2 * self._bytes,
            f"EM keeps the cases with empty cells. After {self.rows:,} rows, that",
            "Raise {memory}, or use fewer cases.",
        )


def _first_places(picks: Integers) -> Integers:
    """Where each of the numbers 0, 1, 2 and so on first occurs."""
    firsts = np.full(picks.max() + 1, len(picks))
    np.minimum.at(firsts, picks, np.arange(len(picks)))
    return firsts


def _chosen_rows(cells: Integers, weights: Floats | None, chosen: Integers) -> Block:
    """The cells and the weights of the rows that are `chosen`."""
    if chosen.all():
        return cells, weights
    return cells.compress(chosen, 1), None if weights is None else weights[chosen]


def family_counts(
    graph: FactorGraph, columns: Sequence[int], cells: Integers, weights: Floats | None
) -> dict[int, Floats]:
    """For each table with a column for all its variables, the counts over rows that have them."""
    lines, counts = dict(zip(columns, cells)), {}
    gaps = {
        n: line == graph.sizes[n]
        for n, line in lines.items()
        if graph.sizes[n] == line.max(initial=0)
    }
    for node, scope in enumerate(graph.scopes if cells.size else ()):
        if all(member in lines for member in scope):
            table = graph.tables[node]
            rows = row_numbers(lines, scope, table.shape)
            # A lone variable's empty cells are past the table's end already.
            for member in gaps.keys() & scope if len(scope) > 1 else ():
                rows[gaps[member]] = table.size
            counts[node] = table_of_counts(rows, weights, table.shape)
    return counts
