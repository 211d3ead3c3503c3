"""A network made ready for rows: which plan each row gets, and how many rows run at once."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import starmap
from math import ceil, inf, log
from threading import Lock
from typing import NamedTuple, TypeVar

import numpy as np

from bnq.errors import BudgetError
from bnq.exact.batch.circuit import Circuit
from bnq.exact.batch.row_passes import RowRun, SharedTables, TooManyCompletionsError
from bnq.exact.batch.row_plan import Outline, RowPlan, plan_rows
from bnq.exact.kernel.semirings import LOG_SUM, SUM, Semiring, without_underflow
from bnq.exact.problem import with_likelihoods
from bnq.exact.solver import Solver
from bnq.loops.circuits import IS_COMPILED
from bnq.model.factors import Factor, Integers, Scope
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.query.evidence import NO_EVIDENCE, Evidence
from bnq.runtime.budget import Budget, check_time
from bnq.runtime.native import keep_freed_memory
from bnq.runtime.recent import Recent

Result = TypeVar("Result")
Rows = slice | Integers
# A circuit's task answers the rows that it is sure of, and says which those are.
CircuitTask = Callable[[Circuit, list[int], dict[int, Integers], Integers], tuple[Integers, Result]]

_SCARCE = 0.75  # the share of empty cells above which a variable is never sparse
_MANY_STATES = 16  # rows are grouped by whether they observe a variable with so many
_STEP_SECONDS = 300e-6  # long enough to hide Python's share, short enough to stay in the cache
_BLOCK_SECONDS = 0.3
_WORTH_SORTING = 0.05  # seconds; less work is not divided into groups of rows
_QUERY_SECONDS, _QUERY_SECONDS_PER_FACTOR = 0.02, 100e-6  # roughly, for a row on its own
_RUN_BYTES = 1 << 27
_MOST_PRODUCTS, _PRODUCT_BYTES = 1 << 21, 400  # in a circuit, and while it is made and run
_BUILDING_STEP, _BUILDING_PRODUCT = 100e-6, 20e-9  # the seconds that making a circuit takes
_CIRCUIT_SECONDS, _CIRCUIT_ROWS = 0.05, 8192  # at most, for one run
_CIRCUIT_ODDS = 2  # a plan's steps take about so many times as long as their estimate
_MOST_KEPT = 16  # plans and their tables
_PLANNING = Lock()  # two threads that need the same plan look for it once

# The kinds of column, by the share of their cells that are empty.
_COMPLETE, _PARTLY_OBSERVED, _RARELY_OBSERVED, _UNOBSERVED = range(4)


class _BoundPlan(NamedTuple):
    plan: RowPlan
    factors: list[int]  # the factor behind each of the plan's first leaves


class RowScheduler:
    """A network with evidence that holds for all rows, ready for the cells of `columns`.

    `cells` has a line for each column: a state for each row, or the number of states if empty.
    Nothing here depends on the number of workers, so the results do not either.
    """

    def __init__(
        self,
        network: Network,
        columns: Sequence[int],
        budget: Budget,
        scale: int,
        *,
        evidence: Evidence = NO_EVIDENCE,
        targets: Scope = (),
        maximise: bool = False,
    ) -> None:
        """`scale` is roughly the number of rows to come. It sets the effort spent on planning."""
        keep_freed_memory()
        self.network, graph = network, network.graph
        self.columns, self.targets, self._maximise = np.array(columns, int), targets, maximise
        self._budget = Budget(budget.memory, budget.timeout, jobs=1)
        self._memory = budget.memory
        # Rounding to a power of 4 lets tables of about the same length share their plans.
        self._scale = 4 ** round(log(max(scale, 1), 4))
        # Each column's number of states is its code for an empty cell.
        self.empty = np.array([graph.sizes[node] for node in columns], int)
        self.empty = self.empty.astype(np.min_scalar_type(self.empty.max(initial=0)))[:, None]
        certain = {n: 0 for n, size in enumerate(graph.sizes) if size == 1 and n not in targets}
        self._evidence = evidence = evidence.with_axes([*columns, *targets], graph.sizes)
        fixed = certain | evidence.observed
        factors = starmap(Factor, zip(*with_likelihoods(graph, evidence)))
        self._factors = [factor.given(fixed) for factor in factors] if fixed else list(factors)
        self._recent = Recent(_MOST_KEPT)
        self._is_all_heavy = False

    def probe(self, cells: Integers) -> None:
        """If all of these first rows are heavy, look for no plan for each later block."""
        groups = (cells.take(group, 1) for group in self._groups_of_rows(cells, ()))
        self._is_all_heavy = self._is_heavy(self._plan_for(cells)) and all(
            self._is_heavy(self._plan_for(group)) for group in groups
        )

    def seconds_per_row(self, cells: Integers) -> float:
        if self._is_all_heavy:
            return _QUERY_SECONDS
        bound = self._plan_for(cells)
        if self._is_heavy(bound):
            return max(bound.plan.seconds_per_row, _QUERY_SECONDS)
        return bound.plan.seconds_per_row

    def _is_heavy(self, bound: _BoundPlan) -> bool:
        """Whether each row had better be a query of its own."""
        plan, factors = bound
        is_slow = plan.seconds_per_row > _QUERY_SECONDS + _QUERY_SECONDS_PER_FACTOR * len(factors)
        return is_slow or plan.table_bytes > self._memory

    @staticmethod
    def blocks(rows: int, seconds_per_row: float, most: float = inf) -> list[slice]:
        """The rows in equal shares of a fraction of a second's work, and of at most `most`."""
        seconds = min(seconds_per_row, _BLOCK_SECONDS) * rows
        parts = 2 * ceil(seconds / _BLOCK_SECONDS / 2) if seconds > _BLOCK_SECONDS / 4 else 1
        return _equal_parts(rows, max(parts, rows / max(most, 256)))

    def run_rows(
        self,
        cells: Integers,
        task: Callable[[RowRun, list[int], Rows], Result],
        as_query: Callable[[Solver, Evidence, int], Result],
        goes_down: bool,
        summed_lines: Sequence[int] = (),
        by_circuit: CircuitTask[Result] | None = None,
    ) -> Iterator[tuple[Rows, Result]]:
        """Run `task` on all the rows, a few thousand at a time, with the `summed_lines` summed out.

        A row that is too costly for that, or does not fit, goes to `as_query`. Where a circuit is
        quicker, `by_circuit` gets the rows first.
        """
        if self._is_all_heavy:
            yield from self._one_by_one(as_query, cells, range(cells.shape[1]))
            return
        room = min(_RUN_BYTES, self._memory / 4)
        for group in self._groups_of_rows(cells, summed_lines):
            group_cells = cells if len(group) == cells.shape[1] else cells.take(group, 1)
            bound = self._plan_for(group_cells, summed_lines)
            plan = bound.plan
            if self._is_heavy(bound):
                yield from self._one_by_one(as_query, cells, group)
                continue
            if by_circuit and (circuit := self._circuit(bound)):
                group = yield from self._run_circuit(
                    circuit, by_circuit, bound.factors, cells, group
                )
                if not len(group):
                    continue
            row_bytes = plan.whole_row + plan.widest_row if goes_down else 2 * plan.widest_row
            quickest_rows = _STEP_SECONDS * len(plan.completion_bytes) / plan.seconds_per_row
            if plan.sparse:  # Its steps take four times as long to set up.
                quickest_rows *= 4
            most_rows = max(1, min(quickest_rows, room / 2 / row_bytes))
            pending = [group[part] for part in _equal_parts(len(group), len(group) / most_rows)]
            while pending:
                check_time()
                rows = pending.pop()
                try:
                    if row_bytes + plan.table_bytes > self._memory:
                        raise TooManyCompletionsError
                    yield self._run_block(cells, rows, bound, task, room)
                except TooManyCompletionsError:
                    if len(rows) > 1:
                        pending += np.array_split(rows, 2)
                    else:
                        yield from self._one_by_one(as_query, cells, rows)

    def _circuit(self, bound: _BoundPlan) -> Circuit | None:
        """The plan's circuit, if it may have one and that repays the making."""
        if not IS_COMPILED:  # Whole-array steps are then far quicker.
            return None
        plan, factors = bound
        most = min(_MOST_PRODUCTS, (self._memory - 3 * plan.table_bytes) / _PRODUCT_BYTES)
        if plan.sparse or plan.products > most or not self.network.is_directed:
            return None
        building = _BUILDING_STEP * len(plan.completion_bytes) + _BUILDING_PRODUCT * plan.products
        if plan.seconds_per_row * self._scale < building:
            return None
        likelihoods = self._factors[len(self.network.graph.scopes) :]
        if any(factor.table.max() > 1 for factor in likelihoods):
            return None  # A likelihood above 1 could magnify what underflow has lost.
        key = plan, tuple(factors), Circuit
        circuit: Circuit = self._recent.get(key, lambda: Circuit(self._shared_tables(bound, SUM)))
        return circuit if circuit.seconds_per_row < _CIRCUIT_ODDS * plan.seconds_per_row else None

    def _run_circuit(
        self,
        circuit: Circuit,
        task: CircuitTask[Result],
        factors: list[int],
        cells: Integers,
        group: Integers,
    ) -> Generator[tuple[Rows, Result], None, Integers]:
        """Yields the rows that the circuit is sure of, and returns the others."""
        parts = len(group) * max(circuit.seconds_per_row / _CIRCUIT_SECONDS, 1 / _CIRCUIT_ROWS)
        unsure = []
        for part in _equal_parts(len(group), parts):
            check_time()
            rows = group[part]
            lines = dict(zip(self.columns.tolist(), cells.take(rows, 1)))
            is_sure, result = task(circuit, factors, lines, rows)
            if not is_sure.any():  # The later rows are likely to be as improbable.
                unsure.append(group[part.start :])
                break
            yield rows[is_sure], result
            unsure.append(rows[~is_sure])
        return np.concatenate(unsure)

    def _one_by_one(
        self,
        as_query: Callable[[Solver, Evidence, int], Result],
        cells: Integers,
        rows: Iterable[int],
    ) -> Iterator[tuple[Rows, Result]]:
        for row in rows:
            check_time()
            is_known = cells[:, row] < self.empty[:, 0]
            observed = dict(zip(self.columns[is_known].tolist(), cells[is_known, row].tolist()))
            evidence = self._evidence._replace(observed=self._evidence.observed | observed)
            try:
                yield (
                    slice(row, row + 1),
                    as_query(Solver(self.network, self._budget), evidence, row),
                )
            except BudgetError as error:
                check_time()
                raise BudgetError(
                    f"One case is too costly. {error.cause}",
                    "Raise {memory} or {timeout}, or give more of its variables.",
                ) from None

    def _run_block(
        self,
        cells: Integers,
        index: Integers,
        bound: _BoundPlan,
        task: Callable[[RowRun, list[int], Rows], Result],
        room: float,
    ) -> tuple[Rows, Result]:
        is_contiguous = index[-1] - index[0] + 1 == len(index)
        rows: Rows = slice(index[0], index[-1] + 1) if is_contiguous else index
        lines = dict(
            zip(self.columns.tolist(), cells[:, rows] if is_contiguous else cells.take(index, 1))
        )

        def work(semiring: Semiring) -> Result:
            run = RowRun(self._shared_tables(bound, semiring), lines, len(index), room)
            return task(run, bound.factors, rows)

        return rows, work(LOG_SUM) if self._maximise else without_underflow(work)

    def _groups_of_rows(self, cells: Integers, summed_lines: Sequence[int]) -> list[Integers]:
        """The rows in a few groups, where it pays for each to have a plan of its own."""
        rows = np.arange(cells.shape[1])
        plan = self._plan_for(cells, summed_lines)[0]
        if not plan.outline.partly_observed or plan.seconds_per_row * len(rows) < _WORTH_SORTING:
            return [rows]
        is_empty = cells == self.empty
        lines = np.flatnonzero(np.isin(self.columns, list(plan.outline.partly_observed)))
        # One bit marks the rows that are mostly empty, and one those that lack the widest column.
        is_mostly_empty = is_empty[lines].sum(0, dtype=np.int32) > _SCARCE * len(lines)
        label = np.where(is_mostly_empty, 2, 0)
        largest = lines[self.empty[lines].argmax()]
        if self.empty[largest] >= _MANY_STATES:
            label += is_empty[largest]
        return [rows[label == value] for value in np.flatnonzero(np.bincount(label))]

    def _plan_for(self, cells: Integers, summed_lines: Sequence[int] = ()) -> _BoundPlan:
        """The plan for rows with these shares of empty cells, rounded so that it is often kept."""
        shares = np.array([np.count_nonzero(line) for line in cells == self.empty]) / cells.shape[1]
        kinds = np.select(
            [shares == 0, shares <= _SCARCE, shares < 1],
            [_COMPLETE, _PARTLY_OBSERVED, _RARELY_OBSERVED],
            _UNOBSERVED,
        )
        if self._maximise:  # A column that is to be filled in must stay, even if it is all empty.
            kinds[kinds == _UNOBSERVED] = _RARELY_OBSERVED
            kinds[list(summed_lines)] = _UNOBSERVED
        share = 0.0
        if _PARTLY_OBSERVED in kinds:
            share = max(0.02, round(shares[kinds == _PARTLY_OBSERVED].mean(), 1))
        return self._recent.get((kinds.tobytes(), share), lambda: self._new_plan(kinds, share))

    def _new_plan(self, kinds: Integers, share: float) -> _BoundPlan:
        graph, evidence = self.network.graph, self._evidence
        factors = list(range(len(graph.scopes)))
        if self.network.is_directed:
            nodes = [*self.columns[kinds != _UNOBSERVED].tolist(), *self.targets, *evidence.nodes()]
            factors = sorted(ancestors(graph.parents, nodes, evidence.forced) - evidence.forced)
        factors += range(len(graph.scopes), len(self._factors))
        complete, partly_observed, rarely_observed = (
            frozenset(self.columns[(kinds == kind) & (self.empty[:, 0] > 1)].tolist())
            for kind in (_COMPLETE, _PARTLY_OBSERVED, _RARELY_OBSERVED)
        )
        outline = Outline(
            scopes=tuple([self._factors[factor].scope for factor in factors]),
            sizes=tuple(graph.sizes),
            complete=complete,
            partly_observed=partly_observed,
            rarely_observed=rarely_observed,
            empty_share=float(share),
            targets=self.targets,
            maximised=partly_observed | rarely_observed if self._maximise else frozenset(),
            rows=self._scale,
            memory=self._memory,
        )
        with _PLANNING:
            return _BoundPlan(plan_rows(outline), factors)

    def _shared_tables(self, bound: _BoundPlan, semiring: Semiring) -> SharedTables:
        plan, factors = bound
        return self._recent.get(
            (plan, tuple(factors), semiring.logarithmic),
            lambda: SharedTables(plan, [self._factors[factor] for factor in factors], semiring),
        )


def _equal_parts(rows: int, parts: float) -> list[slice]:
    parts = max(1, min(rows, ceil(parts)))
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]
