"""Running a plan's steps on NumPy arrays: the pass up the tree, and the pass back down."""

from collections.abc import Callable, Container, Iterable, Sequence
from math import inf, log2, prod
from typing import Any

import numpy as np

from bnq.exact.kernel.semirings import (
    MAX_SPAN,
    TINY_MATRICES,
    OutOfRangeError,
    Scaled,
    Semiring,
    rescaled,
)
from bnq.exact.planning.plan import Plan
from bnq.model.factors import Floats, log

# A step is cut into tiles when it moves more entries than this, or holds many tiny matrices.
LARGEST_UNTILED = 100_000
LARGE_BATCH = 2000


class Traversal:
    """One evaluation of a plan. `values` has the leaves, and then each step's result.

    `spans` bounds each of those as `factors.measure` does, and then each one's derivative.
    Logarithms cannot leave the range, which a span of minus infinity expresses.
    """

    derivatives: Any  # by array, during a pass down
    _spare: Floats | None = None  # an array that the next product may overwrite

    def __init__(
        self,
        plan: Plan,
        values: Any,
        spans: Any,
        semiring: Semiring,
        threads: int | None = 1,
        after_large_step: Callable[[int], None] | None = None,
    ) -> None:
        self.plan, self.values, self.spans, self.semiring = plan, values, spans, semiring
        self.threads = threads
        self.after_large_step = after_large_step
        self.power = 0  # of two, taken out by rescaling
        self.current_result = 0  # the array that the latest step up was for
        self.root = 2 * plan.leaf_count - 2

    def up(self, keep_results: bool = False) -> Scaled:
        """The product of all tables, summed over every variable but the plan's `keep`."""
        plan = self.plan
        for stretch in plan.stretches:
            self.run_steps(stretch, plan.kept_below(stretch, keep_results))
        if self.spans[self.root] > MAX_SPAN:
            self._rescale(self.root)
        table = self.values[self.root]
        if len(plan.keep) > 1:
            table = table.transpose(list(map(plan.scopes[-1].index, plan.keep)))
        return Scaled(table, self.power, self.semiring.logarithmic)

    def run_steps(self, steps: range, kept_below: int) -> None:
        for number in steps:
            self._step_up(number, kept_below)

    def _step_up(self, number: int, kept_below: int) -> None:
        """Work out a step's result, and free those of its operands that are not `kept_below`."""
        plan, values, spans, scopes = self.plan, self.values, self.spans, self.plan.scopes
        left, right = plan.tree[number]
        self.current_result = result = plan.leaf_count + number
        growth = log2(plan.layout.terms[number])
        span = spans[left] + spans[right] + growth
        if span > MAX_SPAN:
            span = self._rescale(left) + self._rescale(right) + growth
            if span > MAX_SPAN:
                raise OutOfRangeError
        values[result] = self._contract(
            values[left], scopes[left], values[right], scopes[right], scopes[result]
        )
        spans[result] = span
        for operand in (left, right):
            if operand >= kept_below:
                values[operand] = None
        self._report_step(number)

    def _start_down(self, seed: Floats | None) -> None:
        """Set the derivative by the root to `seed`, or else to ones."""
        plan, semiring = self.plan, self.semiring
        span = -inf if semiring.logarithmic else 0.0
        if seed is None:
            seed = np.full(self.values[self.root].shape, float(semiring.times.identity))
        else:
            seed = seed.transpose(list(map(plan.keep.index, plan.scopes[-1])))
            if not semiring.logarithmic:
                seed, _, span = rescaled(seed)
        self.derivatives[self.root], self.spans[2 * self.root + 1] = seed, span

    def _step_down(self, number: int, leaves: Container[int]) -> None:
        """Reverse-mode derivatives, for the operands that are results or are among `leaves`."""
        plan, values, spans, scopes = self.plan, self.values, self.spans, self.plan.scopes
        (left, right), result = plan.tree[number], plan.leaf_count + number
        derivative, span = self.derivatives[result], spans[self.root + 1 + result]
        values[result] = self.derivatives[result] = None
        # Every product below has one factor from each of the three arrays at most.
        growth = log2(plan.layout.terms[number] * plan.layout.counts[result])
        if span + spans[left] + spans[right] + growth > MAX_SPAN:
            derivative, _, span = rescaled(derivative)
            if span + self._rescale(left) + self._rescale(right) + growth > MAX_SPAN:
                raise OutOfRangeError
        smaller, larger = sorted((left, right), key=plan.layout.counts.__getitem__)
        for side, other in ((smaller, larger), (larger, smaller)):
            if side >= plan.leaf_count or side in leaves:
                # By then the larger operand has been used for the last time.
                is_spent = side == larger and side >= plan.leaf_count
                self._spare = values[side] if is_spent else None
                self.derivatives[side] = self._contract(
                    derivative, scopes[result], values[other], scopes[other], scopes[side]
                )
                spans[self.root + 1 + side] = span + spans[other] + growth
        self._spare = None
        self._report_step(number)

    def _rescale(self, array: int) -> float:
        """Centre an array on 1 if that is worth doing, and give its span."""
        # Measuring a large array is slow, and a narrow span has little to give.
        if self.spans[array] > MAX_SPAN / 16:
            may_overwrite = array >= self.plan.leaf_count and self.values[array].flags.writeable
            self.values[array], power, self.spans[array] = rescaled(
                self.values[array], may_overwrite
            )
            self.power += power
        return float(self.spans[array])

    def _contract(
        self,
        a: Floats,
        a_scope: Sequence[int],
        b: Floats,
        b_scope: Sequence[int],
        scope: Sequence[int],
    ) -> Floats:
        """One batched matrix product: (batch, rows, summed) times (batch, summed, columns)."""
        size = dict(zip((*a_scope, *b_scope), a.shape + b.shape))
        batch = [node for node in scope if node in a_scope and node in b_scope]
        rows = [node for node in scope if node not in b_scope]
        columns = [node for node in scope if node not in a_scope]
        summed = [node for node in a_scope if node not in scope]
        count, height, width = (prod([size[n] for n in part]) for part in (batch, rows, columns))
        is_huge = a.size + b.size + count * height * width > LARGEST_UNTILED
        has_many_tiny_matrices = count > LARGE_BATCH and a.size * width < TINY_MATRICES * count
        if is_huge or has_many_tiny_matrices:
            from bnq.exact.kernel.tiles import contract

            return contract(a, a_scope, b, b_scope, scope, self.semiring, self.threads, self._spare)
        product = self.semiring.matmul(
            _transposed(a, a_scope, batch + rows + summed).reshape(count, height, -1),
            _transposed(b, b_scope, batch + summed + columns).reshape(count, -1, width),
        )
        axes = batch + rows + columns
        return _transposed(product.reshape([size[node] for node in axes]), axes, scope)

    def _report_step(self, number: int) -> None:
        if self.after_large_step is not None:
            self.after_large_step(number)


class NumpyRun(Traversal):
    """A traversal with every step in NumPy, so that a subclass can give its arrays further axes.

    Without `spans`, the tables are logarithms already.
    """

    def __init__(
        self,
        plan: Plan,
        tables: Sequence[Floats],
        spans: Sequence[float] | None,
        semiring: Semiring,
    ) -> None:
        if semiring.logarithmic and spans is not None:
            tables, spans = list(map(log, tables)), None
        all_spans = [-inf] * (4 * len(tables))
        if spans is not None:
            all_spans[: len(spans)] = spans
        super().__init__(plan, [*tables, *[None] * (len(tables) - 1)], all_spans, semiring)

    def gradients(self, leaves: Container[int], seed: Floats | None = None) -> dict[int, Floats]:
        """After `up`: the derivative of sum(seed * result) by each of `leaves`.

        Each is known only up to a positive factor of its own, and `seed` and the derivatives are
        logarithms if the run is. Multiplied by its table, each sums to that same sum.
        """
        self.derivatives = {}
        self._start_down(seed)
        for number in reversed(range(self.plan.leaf_count - 1)):
            self._step_down(number, leaves)
            for operand in self.plan.tree[number]:
                self.values[operand] = None
        return {leaf: slopes for leaf, slopes in self.derivatives.items() if slopes is not None}


def _transposed(values: Floats, axes: Sequence[int], order: Iterable[int]) -> Floats:
    return values.transpose(list(map(axes.index, order)))
