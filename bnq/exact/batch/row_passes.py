"""The exact engine's passes, run on a block of rows at once."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnq.exact.batch.completions import Completions
from bnq.exact.batch.row_plan import ROWS, RowPlan
from bnq.exact.kernel.passes import NumpyRun
from bnq.exact.kernel.semirings import LOG_MAX, SUM, Scaled, Semiring
from bnq.exact.kernel.tiles import contract
from bnq.exact.planning.plan import PlanStep
from bnq.exact.problem import spans_of
from bnq.model.factors import Factor, Floats, Integers, Scope, log
from bnq.runtime.recent import Recent

Axes = Sequence[int]

_COMPLETIONS_KEPT = 8
_SMALL_STEP, _SMALL_LOG_STEP = 8192, 2048  # multiplications, which are too few for tiles
_PLAIN_PRODUCT = 512  # multiplications for each completion, above which BLAS wins


class TooManyCompletionsError(Exception):
    """These rows have more empty cells than their plan has room for."""


class SharedTables:
    """A plan's leaves, and the results that do not depend on the rows, shared by all its runs."""

    def __init__(self, plan: RowPlan, factors: list[Factor], semiring: Semiring) -> None:
        self.plan, self.semiring, spans = plan, semiring, spans_of(factors)
        self.leaves = [
            np.array(table.transpose(list(map(scope.index, axes))), order="C")
            for (scope, table, _), axes in zip(factors, plan.scopes)
        ]
        # A cell allows its own state or, with its last value, all states.
        for size in map(plan.sizes.__getitem__, plan.coded):
            self.leaves.append(np.hstack([np.eye(size), np.ones((size, 1))]))
        for axes in plan.scopes[len(self.leaves) : plan.leaf_count]:
            self.leaves.append(np.ones([plan.sizes[axis] if axis >= 0 else 1 for axis in axes]))
        self.spans: list[float] | None = spans + [0.0] * (plan.leaf_count - len(spans))
        if semiring.logarithmic:
            self.leaves, self.spans = list(map(log, self.leaves)), None
        self.results: dict[int, Floats] = {}


class RowRun(NumpyRun):
    """Each step brings its operands to the same completions, multiplies them, and sums some out.

    `cells` has each column's state in each row, or the number of states where it is empty.
    `room` is the bytes that one step may take, or all of them if their results are kept.
    """

    plan: RowPlan

    def __init__(
        self, tables: SharedTables, cells: Mapping[int, Integers], rows: int, room: float
    ) -> None:
        plan, leaves = tables.plan, tables.leaves.copy()
        for leaf in (*plan.witnesses, -1):
            leaves[leaf] = leaves[leaf].repeat(rows, -1)
        super().__init__(plan, leaves, tables.spans, tables.semiring)
        self._shared = tables.results
        self._cells, self._rows = cells, rows
        self._room, self._keeps_results, self._is_upward = room, False, True
        self._recent = Recent(_COMPLETIONS_KEPT)
        self._empty: dict[int, Integers] = {}

    def up(self, keep_results: bool = False) -> Scaled:
        self._keeps_results = keep_results
        result = super().up(keep_results)
        self._is_upward = False
        return result

    def best_states(self) -> dict[int, Integers]:
        """After `up`: each row's jointly best states for the maximised variables."""
        plan = self.plan
        states = {node: self._cells[node].copy() for node in plan.outline.maximised}
        for step in filter(self._maximises, reversed(plan.steps)):
            (node,) = step.summed
            rows = np.flatnonzero(self._is_empty(node))
            trial = np.arange(plan.sizes[node])[:, None]
            scores: Any = 0
            for side in (step.left, step.right):
                index = [
                    trial if axis == node else self._position(axis, rows, states, node, trial)
                    for axis in plan.scopes[side]
                ]
                scores = scores + self.values[side][tuple(index)]
            states[node][rows] = scores.argmax(0)
        return states

    def _position(
        self, axis: int, rows: Integers, states: Mapping[int, Integers], node: int, trial: Integers
    ) -> Any:
        """Where these rows lie along an axis, with `states` settled and `node` on trial."""
        if axis >= 0:
            return (states[axis] if axis in states else self._cell(axis))[rows]
        if axis == ROWS:
            return rows
        place: Any = 0
        for member in self.plan.members[axis]:
            state = trial if member == node else states[member][rows].astype(np.intp)
            is_empty = self._is_empty(member)[rows]
            place = np.where(is_empty, place * self.plan.sizes[member] + state, place)
        return self._completions(self.plan.members[axis]).starts[rows] + place

    def _maximises(self, step: PlanStep) -> bool:
        return not self.plan.outline.maximised.isdisjoint(step.summed)

    def _contract(
        self,
        a: Floats,
        a_scope: Axes,
        b: Floats,
        b_scope: Axes,
        scope: Axes,
    ) -> Floats:
        is_upward, result = self._is_upward, self.current_result
        if is_upward and result in self._shared:
            return self._shared[result]
        plan, semiring = self.plan, self.semiring
        if is_upward and self._maximises(plan.steps[result - plan.leaf_count]):
            semiring = LOG_MAX
        scopes = (a_scope, b_scope, scope)
        if all(not axes or axes[-1] >= 0 for axes in scopes):  # No array depends on the rows.
            table = np.array(product(a, a_scope, b, b_scope, scope, semiring), order="C")
            table.flags.writeable = not is_upward  # so that no run rescales it in place
            return self._shared.setdefault(result, table) if is_upward else table
        (a_dense, a_rest), (b_dense, b_rest), (dense, rest) = map(plan.split_axes, scopes)
        sparse = plan.sparse_nodes_of(a_rest + b_rest + rest)
        completions = self._completions(sparse) if sparse else None
        if completions is not None and is_upward:
            self._reserve(completions.count * plan.completion_bytes[result])
        a, a_axes = self._by_completion(a, a_dense, a_rest, completions)
        b, b_axes = self._by_completion(b, b_dense, b_rest, completions)
        sums = product(a, a_axes, b, b_axes, (*dense, ROWS) if rest else dense, semiring)
        index = self._completion_index(rest, completions)
        return sums if index is None else _add_up(sums, index, self._sparse_shape(rest), semiring)

    def _reserve(self, size: float) -> None:
        """Check that a step's bytes fit. About half are its result, which may have to stay."""
        if size > self._room:
            raise TooManyCompletionsError
        if self._keeps_results:
            self._room -= size / 2

    def _by_completion(
        self, values: Floats, dense: Scope, rest: Scope, completions: Completions | None
    ) -> tuple[Floats, Scope]:
        """An array with the step's completions along its last axis, unless all share it."""
        index = self._completion_index(rest, completions)
        if index is not None:
            values = values.reshape(*values.shape[: len(dense)], -1).take(index, -1, mode="wrap")
        return values, (*dense, ROWS) if rest else dense

    def _completion_index(self, rest: Scope, completions: Completions | None) -> Integers | None:
        """Where each completion lies in these axes, flattened; None if that takes no moving."""
        if not rest:
            return None
        if rest[0] >= 0:
            return self._table_index(rest, completions)
        members = self.plan.members[rest[0]]
        if completions is None or members == completions.variables:
            return None
        return completions.positions_in(self._completions(members)) if members else completions.rows

    def _table_index(self, axes: Scope, completions: Completions | None) -> Integers:
        """Where each completion, or each row if there are none, lies in these axes of a table."""
        sizes, sparse = self.plan.axis_sizes, self.plan.sparse
        size = stride = prod([sizes[axis] for axis in axes])
        firsts = np.zeros(self._rows, np.min_scalar_type(size))
        strides = {}
        for axis in axes:
            firsts *= sizes[axis]
            if axis in sparse:  # An empty cell's first completion has state 0.
                firsts += self._cell(axis) * ~self._is_empty(axis)
            else:
                firsts += self._cell(axis)
            stride = strides[axis] = stride // sizes[axis]
        if completions is None:
            return firsts.astype(np.intp)
        return completions.in_table(firsts.astype(np.intp), strides)

    def _sparse_shape(self, rest: Scope) -> list[int]:
        if rest[0] >= 0:
            return [self.plan.axis_sizes[axis] for axis in rest]
        members = self.plan.members[rest[0]]
        return [int(self._completions(members).count) if members else self._rows]

    def _cell(self, axis: int) -> Integers:
        """Each row's cell for a variable's axis, or for the axis of that variable's cell."""
        return self._cells[axis % len(self.plan.sizes)]

    def _is_empty(self, node: int) -> Integers:
        if node not in self._empty:
            self._empty[node] = self._cells[node] == self.plan.sizes[node]
        return self._empty[node]

    def _completions(self, variables: Scope) -> Completions:
        def completions() -> Completions:
            sizes = tuple([self.plan.sizes[node] for node in variables])
            return Completions(variables, sizes, self._is_empty)

        return self._recent.get(variables, completions)


def product(
    a: Floats, a_axes: Axes, b: Floats, b_axes: Axes, axes: Axes, semiring: Semiring
) -> Floats:
    """Like `contract`, which is left for the steps that are large enough to repay its set-up."""
    sizes = dict(zip((*a_axes, *b_axes), a.shape + b.shape))
    work = prod(sizes.values())
    is_small = work <= _SMALL_STEP
    if len(sizes) == len(axes) and (is_small or ROWS in sizes):
        a = a.reshape([sizes[axis] if axis in a_axes else 1 for axis in axes])
        b = b.reshape([sizes[axis] if axis in b_axes else 1 for axis in axes])
        return semiring.times(a, b)  # type: ignore[no-any-return]
    if semiring is SUM and (is_small or work <= _PLAIN_PRODUCT * sizes.get(ROWS, 0)):
        label = list(sizes).index
        a_labels, b_labels, labels = (
            list(map(label, array_axes)) for array_axes in (a_axes, b_axes, axes)
        )
        operands: list[Any] = [a, a_labels, b, b_labels, labels]
        return np.einsum(*operands)  # type: ignore[no-any-return]
    if work <= _SMALL_LOG_STEP:
        order = [*axes, *[axis for axis in sizes if axis not in axes]]
        terms = semiring.times(aligned(a, a_axes, order), aligned(b, b_axes, order))
        return semiring.plus.reduce(terms, tuple(range(len(axes), len(order))))  # type: ignore[no-any-return]
    return contract(a, a_axes, b, b_axes, axes, semiring, 1)


def aligned(values: NDArray[Any], axes: Axes, order: Axes) -> NDArray[Any]:
    """A view with the axes in this order, and length 1 along those that it lacks."""
    moved = values.transpose([axes.index(axis) for axis in order if axis in axes])
    return moved[tuple([slice(None) if axis in axes else None for axis in order])]


def _add_up(values: Floats, index: Integers, shape: list[int], semiring: Semiring) -> Floats:
    """Each entry along the last axis, added into its place in an array of `shape`."""
    lines = values.reshape(-1, len(index))
    total = np.full((len(lines), prod(shape)), -np.inf if semiring.logarithmic else 0.0)
    if len(lines) > len(index):
        semiring.plus.at(total.T, index, lines.T)
    else:
        for sums, line in zip(total, lines):  # `at` is fast only on vectors
            semiring.plus.at(sums, index, line)
    return total.reshape(*values.shape[:-1], *shape)
