"""A network made ready for rows: which plan each row gets, and how many rows run at once."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import starmap
from math import ceil, inf, log
from threading import Lock
from typing import TypeVar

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
Bound = tuple[RowPlan, list[int]]  # a plan, and the factor behind each of its first leaves
# It answers the rows that it is sure of, and says which those are.
CircuitTask = Callable[[Circuit, list[int], dict[int, Integers], Integers], tuple[Integers, Result]]

_SCARCE = 0.75  # the share of empty cells above which a variable is never sparse
_MANY_STATES = 16
_STEP_SECONDS = 300e-6  # long enough to hide Python's share, short enough to stay in the cache
_BLOCK_SECONDS = 0.3
_WORTH_SORTING = 0.05
_QUERY, _QUERY_FACTOR = 0.02, 100e-6  # roughly the seconds that a single query spends planning
_RUN_BYTES = 1 << 27
_MOST_PRODUCTS, _PRODUCT_BYTES = 1 << 21, 400  # in a circuit, and while it is made and run
_BUILDING_STEP, _BUILDING_PRODUCT = 100e-6, 20e-9  # the seconds that making a circuit takes
_CIRCUIT_SECONDS, _CIRCUIT_ROWS = 0.05, 8192  # at most, for one run
_CIRCUIT_ODDS = 2  # a plan's steps take about so many times as long as their estimate
_MOST_KEPT = 16  # plans and their tables
_PLANNING = Lock()  # two threads that need the same plan look for it once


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
        self._memory, self._scale = budget.memory, 4 ** round(log(max(scale, 1), 4))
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
        groups = (cells.take(group, 1) for group in self._alike(cells, ()))
        self._is_all_heavy = self._is_heavy(self._plan(cells)) and all(
            self._is_heavy(self._plan(group)) for group in groups
        )

    def seconds_per_row(self, cells: Integers) -> float:
        if self._is_all_heavy:
            return _QUERY
        bound = self._plan(cells)
        return max(bound[0].seconds_per_row, _QUERY * self._is_heavy(bound))

    def _is_heavy(self, bound: Bound) -> bool:
        """Whether each row had better be a query of its own."""
        plan, factors = bound
        is_slow = plan.seconds_per_row > _QUERY + _QUERY_FACTOR * len(factors)
        return is_slow or plan.table_bytes > self._memory

    @staticmethod
    def blocks(rows: int, seconds_per_row: float, most: float = inf) -> list[slice]:
        """The rows in equal shares of a fraction of a second's work, and of at most `most`."""
        seconds = min(seconds_per_row, _BLOCK_SECONDS) * rows
        parts = 2 * ceil(seconds / _BLOCK_SECONDS / 2) if seconds > _BLOCK_SECONDS / 4 else 1
        return _shares(rows, max(parts, rows / max(most, 256)))

    def each(
        self,
        cells: Integers,
        task: Callable[[RowRun, list[int], Rows], Result],
        alone: Callable[[Solver, Evidence, int], Result],
        goes_down: bool,
        hidden: Sequence[int] = (),
        by_circuit: CircuitTask[Result] | None = None,
    ) -> Iterator[tuple[Rows, Result]]:
        """Run `task` on all the rows, a few thousand at a time. `hidden` lines are summed out.

        `alone` takes each row that is too costly for that, or does not fit, as a query. Where a
        circuit is quicker, `by_circuit` gets the rows first.
        """
        if self._is_all_heavy:
            yield from self._one_by_one(alone, cells, range(cells.shape[1]))
            return
        room = min(_RUN_BYTES, self._memory / 4)
        for group in self._alike(cells, hidden):
            plan, _ = bound = self._plan(
                cells if len(group) == cells.shape[1] else cells.take(group, 1), hidden
            )
            if self._is_heavy(bound):
                yield from self._one_by_one(alone, cells, group)
                continue
            if by_circuit and (circuit := self._circuit(bound)):
                group = yield from self._through(circuit, by_circuit, bound[1], cells, group)
                if not len(group):
                    continue
            row_bytes = plan.whole_row + plan.widest_row if goes_down else 2 * plan.widest_row
            speedy = _STEP_SECONDS * len(plan.completion_bytes) / plan.seconds_per_row
            most = max(1, min(speedy * (4 if plan.sparse else 1), room / 2 / row_bytes))
            pending = [group[part] for part in _shares(len(group), len(group) / most)]
            while pending:
                check_time()
                rows = pending.pop()
                try:
                    if row_bytes + plan.table_bytes > self._memory:
                        raise TooManyCompletionsError
                    yield self._run(cells, rows, bound, task, room)
                except TooManyCompletionsError:
                    if len(rows) > 1:
                        pending += np.array_split(rows, 2)
                    else:
                        yield from self._one_by_one(alone, cells, rows)

    def _circuit(self, bound: Bound) -> Circuit | None:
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
        if any(
            factor.table.max() > 1 for factor in self._factors[len(self.network.graph.scopes) :]
        ):
            return None  # A likelihood above 1 could magnify what underflow has lost.
        key = plan, tuple(factors), Circuit
        circuit: Circuit = self._recent.get(key, lambda: Circuit(self._leaves(bound, SUM)))
        return circuit if circuit.seconds_per_row < _CIRCUIT_ODDS * plan.seconds_per_row else None

    def _through(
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
        for part in _shares(len(group), parts):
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
        self, alone: Callable[[Solver, Evidence, int], Result], cells: Integers, rows: Iterable[int]
    ) -> Iterator[tuple[Rows, Result]]:
        for row in rows:
            check_time()
            is_known = cells[:, row] < self.empty[:, 0]
            own = dict(zip(self.columns[is_known].tolist(), cells[is_known, row].tolist()))
            evidence = self._evidence._replace(observed=self._evidence.observed | own)
            try:
                yield slice(row, row + 1), alone(Solver(self.network, self._budget), evidence, row)
            except BudgetError as error:
                check_time()
                raise BudgetError(
                    f"One case is too costly. {error.cause}",
                    "Raise {memory} or {timeout}, or give more of its variables.",
                ) from None

    def _run(
        self,
        cells: Integers,
        index: Integers,
        bound: Bound,
        task: Callable[[RowRun, list[int], Rows], Result],
        room: float,
    ) -> tuple[Rows, Result]:
        is_run = index[-1] - index[0] + 1 == len(index)
        rows: Rows = slice(index[0], index[-1] + 1) if is_run else index
        lines = dict(zip(self.columns.tolist(), cells[:, rows] if is_run else cells.take(index, 1)))

        def work(semiring: Semiring) -> Result:
            run = RowRun(self._leaves(bound, semiring), lines, len(index), room)
            return task(run, bound[1], rows)

        return rows, work(LOG_SUM) if self._maximise else without_underflow(work)

    def _alike(self, cells: Integers, hidden: Sequence[int]) -> list[Integers]:
        """The rows in a few groups, where it pays for each to have a plan of its own."""
        rows = np.arange(cells.shape[1])
        plan = self._plan(cells, hidden)[0]
        if not plan.outline.partly_observed or plan.seconds_per_row * len(rows) < _WORTH_SORTING:
            return [rows]
        is_empty = cells == self.empty
        lines = np.flatnonzero(np.isin(self.columns, list(plan.outline.partly_observed)))
        label = 2 * (is_empty[lines].sum(0, dtype=np.int32) > _SCARCE * len(lines))
        largest = lines[self.empty[lines].argmax()]
        if self.empty[largest] >= _MANY_STATES:
            label += is_empty[largest]
        return [rows[label == value] for value in np.flatnonzero(np.bincount(label))]

    def _plan(self, cells: Integers, hidden: Sequence[int] = ()) -> Bound:
        shares = np.array([np.count_nonzero(line) for line in cells == self.empty]) / cells.shape[1]
        kinds = np.select([shares == 0, shares <= _SCARCE, shares < 1], [0, 1, 2], 3)
        if self._maximise:
            kinds = np.minimum(kinds, 2)
            kinds[list(hidden)] = 3
        share = max(0.02, round(shares[kinds == 1].mean(), 1)) if 1 in kinds else 0.0
        return self._recent.get((kinds.tobytes(), share), lambda: self._new_plan(kinds, share))

    def _new_plan(self, kinds: Integers, share: float) -> Bound:
        graph, evidence = self.network.graph, self._evidence
        factors = list(range(len(graph.scopes)))
        if self.network.is_directed:
            nodes = [*self.columns[kinds < 3].tolist(), *self.targets, *evidence.nodes()]
            factors = sorted(ancestors(graph.parents, nodes, evidence.forced) - evidence.forced)
        factors += range(len(graph.scopes), len(self._factors))
        complete, partly_observed, rarely_observed = (
            frozenset(self.columns[(kinds == kind) & (self.empty[:, 0] > 1)].tolist())
            for kind in range(3)
        )
        outline = Outline(
            tuple([self._factors[factor].scope for factor in factors]),
            tuple(graph.sizes),
            complete,
            partly_observed,
            rarely_observed,
            float(share),
            self.targets,
            partly_observed | rarely_observed if self._maximise else frozenset(),
            self._scale,
            self._memory,
        )
        with _PLANNING:
            return plan_rows(outline), factors

    def _leaves(self, bound: Bound, semiring: Semiring) -> SharedTables:
        plan, factors = bound

        return self._recent.get(
            (plan, tuple(factors), semiring.logarithmic),
            lambda: SharedTables(plan, [self._factors[factor] for factor in factors], semiring),
        )


def _shares(rows: int, parts: float) -> list[slice]:
    parts = max(1, min(rows, ceil(parts)))
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]
