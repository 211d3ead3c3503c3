# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""From an elimination order or a tree to steps, each of which joins two arrays into one.

Arrays are numbered: first the tables; then a vector of ones for each node that only one scope
holds, because a step sums only what both its operands hold; then the result of each step. A node
is summed out by the step that joins its last two holders.

A small step is run by `passes`, on arrays that all lie in one *arena*. A large one is left to
`matmul`, which costs some microseconds to call but far less for each multiplication.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cython
import numpy as np
from cython import Py_ssize_t, bint, double

from bnq.loops.ordering import HOPELESS_WIDTH

_WIDEST = cython.declare(Py_ssize_t, HOPELESS_WIDTH)
_MOST_SMALL_ENTRIES = cython.declare(double, 200000.0)  # that a small step reads and writes
_PRODUCTS_PER_CALL = cython.declare(double, 16000.0)  # the loop does these while NumPy gets ready
_PRODUCTS_PER_ENTRY = cython.declare(double, 2.0)  # and these while NumPy moves an entry
_COUNTLESS = cython.declare(double, 1e250)  # keeps the cost of a hopeless plan within a float


class Steps(NamedTuple):
    """If `is_hopeless`, only the totals mean anything, and they are lower bounds."""

    # For each array:
    starts: Any  # where its scope lies among the nodes
    nodes: Any
    counts: Any  # its entries
    places: Any  # where it lies in the arena, or -1
    # For each step:
    tree: Any  # its two operands
    terms: Any  # the products that it adds up for each entry of its result
    is_large: Any
    # In all:
    leaf_count: int
    large_steps: int
    products: float
    entries: float  # that are read or written
    arena: int  # its entries
    largest_in_arena: int
    is_hopeless: bool


def steps_for(
    scopes: Any, order: Any, tree: Any, room: double, most_entries: double, growth: Py_ssize_t = 4
) -> Any:
    """The `Steps` of a `tree` or, if that is None, of bucket elimination in this `order`.

    The arena holds at most `room` entries. A step of more than `most_entries` is hopeless.
    """
    joiner: _Joiner = _Joiner(scopes, growth * (len(scopes.nodes) + _WIDEST), room, most_entries)
    if tree is None:
        joiner.follow_order(order)
    else:
        joiner.follow_tree(np.ascontiguousarray(tree, np.intp).reshape(-1, 2))
    if joiner.is_full:  # The results have more axes in all than was guessed.
        return steps_for(scopes, order, tree, room, most_entries, 4 * growth)
    return joiner.steps()


@cython.final
@cython.cclass
class _Joiner:
    """Builds the `Steps` one join at a time. It `is_full` if their scopes outgrow `axes`."""

    arrays: Any  # the outputs, as NumPy holds them
    sizes: Py_ssize_t[::1]
    starts: Py_ssize_t[::1]
    nodes: Py_ssize_t[::1]
    counts: double[::1]
    places: Py_ssize_t[::1]
    tree: Py_ssize_t[:, ::1]
    terms: double[::1]
    is_large: cython.uchar[::1]
    # For each node:
    holders: Py_ssize_t[::1]  # how many scopes that are not yet joined hold it
    in_left: Py_ssize_t[::1]  # the latest result whose left operand held it
    in_right: Py_ssize_t[::1]
    ranks: Py_ssize_t[::1]  # its place in the order
    # A bucket is a linked list of the arrays whose earliest node has the same rank.
    bucket_firsts: Py_ssize_t[::1]
    bucket_lasts: Py_ssize_t[::1]
    next_in_bucket: Py_ssize_t[::1]
    leaf_count: Py_ssize_t
    count: Py_ssize_t
    large_steps: Py_ssize_t
    products: double
    entries: double
    room: double
    reserved: double
    most_entries: double
    is_hopeless: bint
    is_full: bint

    def __init__(self, scopes: Any, axes: Py_ssize_t, room: double, most_entries: double) -> None:
        starts: Py_ssize_t[::1] = scopes.starts
        nodes: Py_ssize_t[::1] = scopes.nodes
        self.sizes, self.room, self.most_entries = scopes.sizes, room, most_entries
        tables: Py_ssize_t = len(starts) - 2
        work: Py_ssize_t[:, ::1] = np.zeros((7, 2 * (tables + len(self.sizes) + 1)), np.intp)
        self.holders, self.in_left, self.in_right, self.ranks = work[0], work[1], work[2], work[3]
        self.bucket_firsts, self.bucket_lasts, self.next_in_bucket = work[4], work[5], work[6]
        for axis in range(nodes.shape[0]):
            self.holders[nodes[axis]] += 1
        leaves: Py_ssize_t = tables
        for node in range(self.sizes.shape[0]):
            if self.holders[node] == 1:
                leaves += 1
        self.leaf_count = leaves = max(leaves, 1)
        self.arrays = arrays = (
            np.zeros(2 * leaves, np.intp),
            np.empty(axes, np.intp),
            np.empty(2 * leaves - 1),
            np.zeros(2 * leaves - 1, np.intp),
            np.empty((leaves - 1, 2), np.intp),
            np.empty(leaves - 1),
            np.empty(leaves - 1, np.uint8),
        )
        self.starts, self.nodes, self.counts, self.places = arrays[:4]
        self.tree, self.terms, self.is_large = arrays[4:]
        self.count = self.large_steps = 0
        self.products = self.entries = self.reserved = 0.0
        self.is_hopeless = self.is_full = False
        with cython.nogil:
            self._add_leaves(starts, nodes)

    def steps(self) -> Any:
        """Lay out the arrays that were reserved in the arena, and give the result."""
        arena: Py_ssize_t = 0
        largest: Py_ssize_t = 0
        for array in range(self.count):
            if self.places[array]:
                count = cython.cast(Py_ssize_t, self.counts[array])
                self.places[array] = arena
                arena, largest = arena + count, max(largest, count)
            else:
                self.places[array] = -1
        starts, nodes, counts, places, tree, terms, is_large = self.arrays
        return Steps(
            starts,
            nodes[: self.starts[self.count]],
            counts,
            places,
            tree,
            terms,
            is_large,
            int(self.leaf_count),
            int(self.large_steps),
            float(min(self.products, _COUNTLESS)),
            float(min(self.entries, _COUNTLESS)),
            int(arena),
            int(largest),
            bool(self.is_hopeless),
        )

    def follow_tree(self, tree: Py_ssize_t[:, ::1]) -> None:
        if tree.shape[0] != self.leaf_count - 1 or tree.shape[1] != 2:
            raise ValueError("The tree does not have a step for each leaf but one.")
        is_used: Py_ssize_t[::1] = self.next_in_bucket  # A tree needs no buckets.
        for step in range(tree.shape[0]):
            for side in range(2):
                array = tree[step, side]
                if not 0 <= array < self.leaf_count + step or is_used[array]:
                    raise ValueError("The tree uses an array twice, or before it is made.")
                is_used[array] = True
        with cython.nogil:
            for step in range(tree.shape[0]):
                if not self._join(tree[step, 0], tree[step, 1]):
                    break

    def follow_order(self, order: Py_ssize_t[::1]) -> None:
        """Bucket elimination (Dechter, 1999). One last bucket joins all that is left."""
        last: Py_ssize_t = len(order)
        if last > len(self.sizes):
            raise ValueError("The order holds too many nodes.")
        self.ranks[:] = last
        self.bucket_firsts[:] = -1
        for rank in range(last):
            if not 0 <= order[rank] < self.sizes.shape[0]:
                raise ValueError("The order holds a node that no scope does.")
            self.ranks[order[rank]] = rank
        with cython.nogil:
            for leaf in range(self.leaf_count):
                self._put_in_bucket(leaf, -1, last)
            for rank in range(last + 1):
                if self.bucket_firsts[rank] >= 0:
                    joined = self._join_bucket(rank)
                    if joined < 0:
                        break
                    if rank < last:
                        self._put_in_bucket(joined, rank, last)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_leaves(self, starts: Py_ssize_t[::1], nodes: Py_ssize_t[::1]) -> cython.void:
        for table in range(starts.shape[0] - 2):
            for axis in range(starts[table], starts[table + 1]):
                self.nodes[axis] = nodes[axis]
            self._add_array(starts[table + 1])
        for node in range(self.sizes.shape[0]):
            if self.holders[node] == 1:
                self.holders[node] = 2
                self.nodes[self.starts[self.count]] = node
                self._add_array(self.starts[self.count] + 1)
        if not self.count:
            self._add_array(0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_array(self, end: Py_ssize_t) -> cython.void:
        """Add an array whose scope has been written into `nodes`, up to `end`."""
        entries: double = 1.0
        for axis in range(self.starts[self.count], end):
            entries = min(entries * self.sizes[self.nodes[axis]], _COUNTLESS)
        self.counts[self.count] = entries
        self.count += 1
        self.starts[self.count] = end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _put_in_bucket(self, array: Py_ssize_t, after: Py_ssize_t, last: Py_ssize_t) -> cython.void:
        """Append an array to the bucket of its earliest node whose rank is above `after`."""
        rank = last
        for axis in range(self.starts[array], self.starts[array + 1]):
            if after < self.ranks[self.nodes[axis]] < rank:
                rank = self.ranks[self.nodes[axis]]
        self.next_in_bucket[array] = -1
        if self.bucket_firsts[rank] < 0:
            self.bucket_firsts[rank] = array
        else:
            self.next_in_bucket[self.bucket_lasts[rank]] = array
        self.bucket_lasts[rank] = array

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _join_bucket(self, rank: Py_ssize_t) -> Py_ssize_t:
        """Join its arrays, the narrowest first. Gives the result, or -1 if there can be none."""
        joined: Py_ssize_t = -1
        width: Py_ssize_t = 0
        while width >= 0:
            wider: Py_ssize_t = -1
            array = self.bucket_firsts[rank]
            while array >= 0:
                axes = self.starts[array + 1] - self.starts[array]
                if axes == width and joined < 0:
                    joined = array
                elif axes == width:
                    if not self._join(joined, array):
                        return -1
                    joined = self.count - 1
                elif axes > width and (wider < 0 or axes < wider):
                    wider = axes
                array = self.next_in_bucket[array]
            width = wider
        return joined

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _join(self, left: Py_ssize_t, right: Py_ssize_t) -> bint:
        """Add a step, and say whether to go on. Its result has the shared nodes first."""
        result, end = self.count, self.starts[self.count]
        left_start, left_end = self.starts[left], self.starts[left + 1]
        right_start, right_end = self.starts[right], self.starts[right + 1]
        if end + left_end - left_start + right_end - right_start > self.nodes.shape[0]:
            self.is_full = True
            return False
        for axis in range(right_start, right_end):
            self.in_right[self.nodes[axis]] = result
        terms: double = 1.0
        for axis in range(left_start, left_end):
            node = self.nodes[axis]
            self.in_left[node] = result
            if self.in_right[node] == result and self.holders[node] > 2:
                self.holders[node] -= 1
                self.nodes[end] = node
                end += 1
            elif self.in_right[node] == result:
                terms = min(terms * self.sizes[node], _COUNTLESS)
        for axis in range(left_start, left_end):
            if self.in_right[self.nodes[axis]] != result:
                self.nodes[end] = self.nodes[axis]
                end += 1
        for axis in range(right_start, right_end):
            if self.in_left[self.nodes[axis]] != result:
                self.nodes[end] = self.nodes[axis]
                end += 1
        self._add_array(end)
        step = result - self.leaf_count
        self.tree[step, 0], self.tree[step, 1], self.terms[step] = left, right, terms
        self._count_step(step, left, right, result)
        return not self.is_hopeless

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_step(
        self, step: Py_ssize_t, left: Py_ssize_t, right: Py_ssize_t, result: Py_ssize_t
    ) -> cython.void:
        """Count the step's work, and mark its arrays for the arena if it is small."""
        entries = self.counts[left] + self.counts[right] + self.counts[result]
        products = self.counts[result] * min(self.terms[step], _COUNTLESS / self.counts[result])
        self.entries += entries
        self.products += products
        width = self.starts[result + 1] - self.starts[result]
        self.is_hopeless = width > _WIDEST or entries > self.most_entries
        # The last of the room is saved for the smallest steps, which gain most from the loop.
        self.is_large[step] = (
            entries > min(_MOST_SMALL_ENTRIES, (self.room - self.reserved) / 16)
            or products > _PRODUCTS_PER_CALL + _PRODUCTS_PER_ENTRY * entries
        )
        if self.is_large[step]:
            self.large_steps += 1
            return
        self._reserve(left)
        self._reserve(right)
        self._reserve(result)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _reserve(self, array: Py_ssize_t) -> cython.void:
        if not self.places[array]:
            self.places[array] = 1
            self.reserved += self.counts[array]
