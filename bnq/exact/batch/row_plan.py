"""The contraction tree for a block of rows, and the axes that each of its arrays has.

An array is one of two kinds. A *table* does not depend on the rows: a row looks its entries up by
its cells. The bottom of the tree stays in this form while it is small, and is computed only once.
Every other array has a last axis of `completions`, in place of the rows and its sparse variables.

Axes are numbered. With n nodes, v < n is a variable, n + v is the cell of v, whose extra last
value means "empty", and ~g is the completions of the sparse variables `groups[g]`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from math import prod
from operator import attrgetter
from typing import NamedTuple

from bnq.exact.planning.plan import HOPELESS_WIDTH, Plan, Tree
from bnq.exact.planning.planner import best_order
from bnq.model.factors import Scope
from bnq.model.graph import components, eliminate_buckets

ROWS = ~0

_STEP_SECONDS, _SPARSE_STEP_SECONDS = 10e-6, 40e-6
_ENTRY_SECONDS, _SPARSE_ENTRY_SECONDS = 0.4e-9, 1.2e-9  # for each that is read or written
_COMPLETION_SECONDS = 10e-9  # for each that is indexed
_CACHED_ENTRIES = 1 << 18
_UNCACHED_SLOWDOWN = 4  # of a step with more entries than that
_PLANNING_SHARE = 0.02  # of the time that the rows will take
_SHORTEST_SEARCH, _LONGEST_SEARCH = 0.003, 1.0  # seconds
_SLOWEST_ROW = 0.5  # seconds; a slower one gets a plan of its own anyway
_LARGEST_TABLE = 1 << 16
_COUNTLESS = 10**200
_NO_AXES = frozenset[int]()


class Outline(NamedTuple):
    """All that a plan depends on."""

    scopes: tuple[Scope, ...]
    sizes: Scope
    complete: frozenset[int]  # observed in every row
    partly_observed: frozenset[int]  # observed in many rows
    rarely_observed: frozenset[int]  # observed in few rows
    empty_share: float  # of the partly_observed variables' cells
    targets: Scope
    maximised: frozenset[int]
    rows: int  # roughly how many will use the plan
    memory: int


class _Array(NamedTuple):
    """A leaf or a result, while the plan is made. Its `free` nodes are not observed in all rows."""

    number: int
    free: frozenset[int]
    looked_up: frozenset[int] | None  # a table's cells and complete variables; None for completions


@lru_cache(32)
def plan_rows(outline: Outline) -> RowPlan:
    """The cheapest plan found, with effort in proportion to the work."""
    plan = _dense_or_sparse(outline, _order(outline, 0))
    seconds = min(plan.seconds_per_row, _SLOWEST_ROW) * outline.rows
    effort = min(_PLANNING_SHARE * seconds, _LONGEST_SEARCH)
    if effort < _SHORTEST_SEARCH:
        return plan
    return min(plan, _dense_or_sparse(outline, _order(outline, effort)), key=RowPlan.cost)


def _dense_or_sparse(outline: Outline, order: list[int]) -> RowPlan:
    """The cheaper of two plans: with an axis for each partly observed variable, or with none."""
    dense = RowPlan(outline, order, frozenset())
    sparse = outline.partly_observed - dense.folded
    if not sparse or dense.cost() < len(outline.scopes) * _SPARSE_STEP_SECONDS:
        return dense
    return min(dense, RowPlan(outline, order, sparse), key=RowPlan.cost)


def _order(outline: Outline, effort: float) -> list[int]:
    """An elimination order in which every sum comes before any maximum."""
    sizes, maximised = outline.sizes, outline.maximised
    scopes = [tuple([n for n in scope if n not in outline.complete]) for scope in outline.scopes]
    if not maximised:
        return best_order(scopes, sizes, _kept(outline), effort)
    summed = sorted(set().union(*scopes) - maximised)
    after_sums = [scope for scope in scopes if maximised.issuperset(scope)]
    for part in components(scopes, summed, maximised):
        after_sums.append(
            tuple(sorted(maximised & set().union(*[scopes[factor] for factor in part])))
        )
    if max(map(len, after_sums)) > HOPELESS_WIDTH:
        return summed + sorted(maximised)
    order = best_order(scopes, sizes, tuple(sorted(maximised)), effort) if summed else []
    return order + best_order(after_sums, sizes, (), effort)


def _kept(outline: Outline) -> Scope:
    """The nodes that the root keeps: a lone target. Several are found on the way down."""
    return outline.targets if len(outline.targets) == 1 else ()


class RowPlan(Plan):
    """The leaves are the outline's factors, a table for each variable in `coded`, and then ones.

    The table of a coded variable says which states each value of its cell allows. With several
    targets, each has a *witness*: a leaf of ones, whose derivative gives the target's posterior.
    """

    def __init__(self, outline: Outline, order: Sequence[int], sparse: frozenset[int]) -> None:
        self.outline, self.sparse = outline, sparse
        self.axis_sizes = [*outline.sizes, *[size + 1 for size in outline.sizes]]
        self.groups: dict[Scope, int] = {(): ROWS}
        self.folded: set[int] = set()  # variables that were summed out within a table
        self.seconds_per_row = self.seconds_per_run = 0.0
        # For each result that depends on the rows, the bytes that its step takes for a completion.
        self.completion_bytes: dict[int, int] = {}
        self.widest_row = self.whole_row = 0.0  # a row's bytes in the largest step, and in all
        self.table_bytes = 0
        self.products = 0  # for each completion, in all the steps that depend on the rows
        # A sparse variable needs no such table, since its completions already agree with its cell.
        # A maximised one gets it anyway, so that its maximum is taken in a step of its own bucket.
        self.coded = sorted(
            (outline.partly_observed - sparse) | outline.rarely_observed | outline.maximised
        )
        self._uncoded = sparse - outline.maximised
        self._most_table_entries = outline.memory // 64 // (1 + len(outline.scopes))
        self._usual_table_entries = min(4 * outline.rows, _LARGEST_TABLE)
        self._largest_factor = max([self._size(scope) for scope in outline.scopes], default=1)
        self._arrays: list[_Array] = []
        self._tree: Tree = []
        leaves = self._leaves()
        try:
            self._join(self._eliminate(leaves[:-1], order), leaves[-1], into_table=False)
        except OverflowError:
            self.seconds_per_row = self.widest_row = float(_COUNTLESS)
            return
        free = [tuple(leaf.free) for leaf in leaves]
        super().__init__(free, outline.sizes, _kept(outline), self._tree)
        # The steps are worked out from the free variables, before `scopes` is given the axes.
        self.steps = [self.step(number) for number in range(self.leaf_count - 1)]
        self.scopes = [self._axes(array) for array in self._arrays]
        self.keep = tuple(self.scopes[-1])
        self.members = {axis: group for group, axis in self.groups.items()}

    def cost(self) -> float:
        return self.seconds_per_run + self.seconds_per_row * self.outline.rows

    def split_axes(self, axes: Sequence[int]) -> tuple[Scope, Scope]:
        """An array's dense axes, and the rest."""
        count = sum(map(self._is_dense, axes))
        return tuple(axes[:count]), tuple(axes[count:])

    def sparse_nodes_of(self, axes: Scope) -> Scope:
        if not self.sparse:
            return ()
        nodes = {node for axis in axes for node in self.members.get(axis, (axis,))}
        return tuple(sorted(nodes & self.sparse))

    def _is_dense(self, axis: int) -> bool:
        """Whether an array of completions has this axis, too."""
        outline = self.outline
        return 0 <= axis < len(outline.sizes) and not (
            axis in self.sparse or axis in outline.complete
        )

    def _leaves(self) -> list[_Array]:
        outline = self.outline
        for scope in map(frozenset, outline.scopes):
            self._add(scope - outline.complete, scope & outline.complete)
        for node in self.coded:
            self._add(frozenset([node]), frozenset([len(outline.sizes) + node]))
        self.witnesses: list[int] = []
        if not _kept(outline):
            self.witnesses = [self._add(frozenset([n]), None).number for n in outline.targets]
        # A step sums only what both its operands hold, so a node with one holder gets ones too.
        self._holders = Counter([*_kept(outline), *[n for a in self._arrays for n in a.free]])
        for node in [node for node, count in self._holders.items() if count == 1]:
            self._add(frozenset([node]), _NO_AXES)
            self._holders[node] += 1
        self._add(_NO_AXES, _NO_AXES)  # The last bucket must not be empty.
        self._add(_NO_AXES, None)  # This gives the root an axis for the rows.
        return self._arrays.copy()

    def _eliminate(self, leaves: list[_Array], order: Sequence[int]) -> _Array:
        """Bucket elimination, with neighbouring tables fused so that a row has fewer look-ups."""

        def join(node: int, bucket: list[_Array]) -> list[_Array]:
            bucket.sort(key=lambda a: (len(a.free), a.looked_up is None, sorted(a.free)))
            parts = bucket[:1]
            for array in bucket[1:]:
                is_near = len(parts) == 1 or parts[-1].free <= array.free
                if is_near and self._fits_table(parts[-1], array):
                    parts[-1] = self._join(parts[-1], array, into_table=True)
                else:
                    parts.append(array)
            return [reduce(lambda a, b: self._join(a, b, self._fits_table(a, b)), parts)]

        return join(-1, eliminate_buckets(leaves, order, attrgetter("free"), join))[0]

    def _summed(self, a: _Array, b: _Array) -> set[int]:
        return {node for node in a.free & b.free if self._holders[node] == 2}

    def _fits_table(self, a: _Array, b: _Array) -> bool:
        """Whether the product of two arrays can be a table too, and is small enough for that."""
        if a.looked_up is None or b.looked_up is None:
            return False
        summed = self._summed(a, b)
        axes = (a.free | b.free | a.looked_up | b.looked_up) - summed
        if not self._uncoded.isdisjoint(summed):
            return False
        if all(map(self._is_dense, axes)):
            return True
        operand = max(self._size(a.free | a.looked_up), self._size(b.free | b.looked_up))
        # Each cell's axis is longer than its variable's, which must not compound without limit.
        grown = 2 * min(operand, self._largest_factor) if summed else 0
        return self._size(axes) <= min(
            max(self._usual_table_entries, grown), self._most_table_entries
        )

    def _join(self, a: _Array, b: _Array, into_table: bool) -> _Array:
        """Add the step that multiplies two arrays, and count its time and memory."""
        summed, both = self._summed(a, b), a.free | b.free
        if len(both) > HOPELESS_WIDTH:
            raise OverflowError
        for node in a.free & b.free:
            self._holders[node] -= 1
        self._tree.append((a.number, b.number))
        if into_table:
            self.folded |= summed
            self.seconds_per_run += _STEP_SECONDS + _ENTRY_SECONDS * self._size(both)
            looked_up = (a.looked_up or _NO_AXES) | (b.looked_up or _NO_AXES)
            self.table_bytes += 8 * self._size(both - summed | looked_up)
            return self._add(both - summed, looked_up)
        sparse, completions = both & self.sparse, self._completions(both)
        entries = sum(self._size(free - sparse) for free in (a.free, b.free, both - summed))
        if sparse:
            self.seconds_per_run += _SPARSE_STEP_SECONDS
            seconds = _COMPLETION_SECONDS + entries * _SPARSE_ENTRY_SECONDS
            size = 8 * (entries + 4)  # A completion also takes four indices.
        else:
            self.seconds_per_run += _STEP_SECONDS
            seconds, size = entries * _ENTRY_SECONDS, 8 * entries
        if entries > _CACHED_ENTRIES:
            seconds *= _UNCACHED_SLOWDOWN
        self.seconds_per_row += completions * seconds
        self.products += self._size(both - sparse)
        result = self._add(both - summed, None)
        self.completion_bytes[result.number] = size
        self.widest_row = max(self.widest_row, completions * size)
        self.whole_row += completions * size / 2
        return result

    def _add(self, free: frozenset[int], looked_up: frozenset[int] | None) -> _Array:
        self._arrays.append(_Array(len(self._arrays), free, looked_up))
        return self._arrays[-1]

    def _completions(self, variables: frozenset[int]) -> float:
        """How many completions a row is expected to have."""
        sparse, share = variables & self.sparse, self.outline.empty_share
        return prod([1 + share * (self.axis_sizes[node] - 1) for node in sorted(sparse)])

    def _size(self, axes: Iterable[int]) -> int:
        return min(prod(map(self.axis_sizes.__getitem__, axes)), _COUNTLESS)

    def _axes(self, array: _Array) -> Scope:
        """An array's axes: the dense ones first, and both parts sorted, to spare transposing."""
        dense, sparse = sorted(array.free - self.sparse), array.free & self.sparse
        if array.looked_up is not None:
            return (*dense, *sorted(sparse | array.looked_up))
        return (*dense, self.groups.setdefault(tuple(sorted(sparse)), ~len(self.groups)))
