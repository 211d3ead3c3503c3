"""Running a plan with its small steps in a compiled loop, and its large ones in NumPy.

The loop keeps its arrays in one arena. A large step reads and writes there through views, so
neither side needs to know which of them made an operand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf

import numpy as np

from bnq.exact.kernel.passes import Traversal
from bnq.exact.kernel.semirings import LOG_MAX, OutOfRangeError, Semiring, shares
from bnq.exact.planning.plan import Plan
from bnq.loops.passes import OUT_OF_RANGE, Passes
from bnq.model.factors import Floats, log
from bnq.runtime.budget import check_time

Posteriors = dict[int, list[float]]


class ArenaRun(Traversal):
    """`entries` are those of all the tables. Without `spans`, they are logarithms already."""

    def __init__(
        self,
        plan: Plan,
        entries: Floats,
        spans: Floats | None,
        semiring: Semiring,
        goes_down: bool = False,
        threads: int | None = 1,
        after_large_step: Callable[[int], None] | None = None,
    ) -> None:
        layout, sizes, is_logarithmic = plan.layout, plan.flat.sizes, semiring.logarithmic
        # A pass down needs room for each array's derivative, and for the marginals.
        arena = np.empty(2 * layout.arena + sizes.sum() if goes_down else layout.arena)
        all_spans = np.zeros(4 * plan.leaf_count)
        if is_logarithmic:
            all_spans.fill(-inf)
        elif spans is not None:
            all_spans[: len(spans)] = spans
        self.loop = Passes(layout, sizes, arena, all_spans, is_logarithmic, semiring is LOG_MAX)
        table_count, one = len(plan.flat.starts) - 2, 0.0 if spans is None else 1.0
        loaded = self.loop.load(entries, table_count, one)
        takes_logs = is_logarithmic and spans is not None
        if takes_logs:
            arena[:loaded] = log(arena[:loaded])
        values = _ArenaArrays(plan, arena)
        if layout.large_steps or plan.leaf_count == 1:
            for leaf, place in _leaves_outside(plan, plan.leaf_count):
                shape = values.shape(leaf)
                table = entries[place].reshape(shape) if leaf < table_count else np.full(shape, one)
                values[leaf] = log(table) if takes_logs else table
        self._arena = arena
        super().__init__(plan, values, all_spans, semiring, threads, after_large_step)

    def run_steps(self, steps: range, kept_below: int) -> None:
        """Let the loop run the small steps, and do each large one that it stops at."""
        number, stop, loop = steps.start, steps.stop, self.loop
        loop_power_before = loop.power
        while (number := loop.up(number, stop)) < stop:
            if number == OUT_OF_RANGE:
                raise OutOfRangeError
            check_time()
            if self.plan.layout.is_large[number]:
                self._step_up(number, kept_below)
                number += 1
        self.power += loop.power - loop_power_before

    def marginals(self) -> Posteriors:
        """After `up`: the posterior of each node that is summed out."""
        posteriors = self._down(0, for_marginals=True)
        posteriors.update(self.loop.marginals(self.plan.flat.labels))
        return posteriors

    def gradients(self, tables: int, entry_count: int) -> Floats:
        """After `up`: the derivatives by the entries of the first tables.

        Those of each table are known only up to a positive factor, and are logarithms if the run
        is. Multiplied by its table, each sums to the total.
        """
        self._down(tables, for_marginals=False)
        slopes = np.empty(entry_count)
        self.loop.copy_derivatives(slopes, tables)
        if self.derivatives:
            for leaf, place in _leaves_outside(self.plan, tables):
                slopes[place] = self.derivatives.pop(leaf).ravel()
        return slopes

    def _down(self, tables: int, for_marginals: bool) -> Posteriors:
        """Find the derivatives, stretch by stretch. Gives the posteriors that large steps find."""
        plan, posteriors = self.plan, Posteriors()
        is_large = plan.layout.is_large
        self.derivatives = _ArenaArrays(plan, self._arena[plan.layout.arena :])
        self._start_down(None)
        for stretch in reversed(plan.stretches):
            if stretch is not plan.stretches[-1]:  # Its large results were not kept.
                for number in filter(is_large.__getitem__, stretch):
                    self._step_up(number, self.root + 1)
            start, stop = stretch.start, stretch.stop
            while (stop := self.loop.down(start, stop, tables, for_marginals)) != start:
                if stop == OUT_OF_RANGE:
                    raise OutOfRangeError
                check_time()
                if not is_large[stop - 1]:
                    continue
                stop -= 1
                if for_marginals:
                    posteriors |= self._step_down_to_marginals(stop)
                else:
                    self._step_down(stop, range(tables))
                for operand in plan.tree[stop]:
                    self.values[operand] = None
        return posteriors

    def _step_down_to_marginals(self, number: int) -> Posteriors:
        """Go down a large step, and read its summed nodes' posteriors off its smaller operand."""
        plan, posteriors = self.plan, Posteriors()
        left, right, summed = plan.step(number)
        smaller = min(left, right, key=plan.layout.counts.__getitem__)
        self._step_down(number, (smaller,) if summed else ())
        if not summed:
            return posteriors
        scope, plus = plan.scopes[smaller], self.semiring.plus
        joint = self._contract(
            self.values[smaller], scope, self.derivatives[smaller], scope, summed
        )
        if smaller < plan.leaf_count:
            self.derivatives[smaller] = None
        for node in summed:
            weights = plus.reduce(joint.reshape(len(joint), -1), 1)
            posteriors[node] = shares(weights, self.semiring.logarithmic)
            joint = plus.reduce(joint, 0)
        return posteriors


class _ArenaArrays(dict[int, Floats]):
    """Arrays by their numbers. One that has a place in the arena is kept there."""

    __slots__ = "_arena", "_plan"

    def __init__(self, plan: Plan, arena: Floats) -> None:
        self._plan, self._arena = plan, arena

    def __missing__(self, array: int) -> Floats:
        layout = self._plan.layout
        place, count = layout.places.item(array), int(layout.counts.item(array))
        if place < 0:
            raise KeyError(array)
        return self._arena[place : place + count].reshape(self.shape(array))

    def __setitem__(self, array: int, values: Floats | None) -> None:
        """None frees an array."""
        if values is None:
            self.pop(array, None)
        elif self._plan.layout.places.item(array) < 0:
            super().__setitem__(array, values)
        else:
            self[array][...] = values

    def shape(self, array: int) -> list[int]:
        plan, starts = self._plan, self._plan.layout.starts
        nodes = plan.layout.nodes[starts.item(array) : starts.item(array + 1)]
        shape: list[int] = plan.flat.sizes[nodes].tolist()
        return shape


def _leaves_outside(plan: Plan, count: int) -> Iterator[tuple[int, slice]]:
    """Each of the first leaves that is not in the arena, with its place among all entries."""
    counts = plan.layout.counts[:count]
    ends = counts.cumsum()
    for leaf in (plan.layout.places[:count] < 0).nonzero()[0].tolist():
        yield leaf, slice(int(ends[leaf] - counts[leaf]), int(ends[leaf]))
