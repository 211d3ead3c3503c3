# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Shrinking a product by what its zeros say, without changing any answer.

States that no non-zero entry supports are removed (generalised arc consistency), nodes that
determine each other become one, and a table loses each axis along which it is constant.

No entry is moved until the end. Each node has a *stand-in*, at first itself, and a list of its own
states: one for each state that the stand-in has left. A table's *view* lists where the entries lie
that those states leave, with an axis for each stand-in that still has a choice.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cython
import numpy as np
from cython import Py_ssize_t, bint, double

_ENTRIES_PER_CALL = cython.declare(Py_ssize_t, 1 << 21)  # then the caller can look at the clock


class Simplified(NamedTuple):
    """The tables that are left, in the nodes' old numbers. Some may have no axis."""

    starts: Any
    nodes: Any
    offsets: Any  # where each starts among the places
    places: Any  # where each of their entries lay before
    # For each node:
    stand_ins: Any
    sizes: Any  # how many states it has left
    state_starts: Any  # where the list of those states starts
    states: Any


@cython.final
@cython.cclass
class Simplifier:
    """The zeros of the tables count from table `first_with_zeros` on."""

    starts: Py_ssize_t[::1]
    nodes: Py_ssize_t[::1]
    old_sizes: Py_ssize_t[::1]
    entries: double[::1]
    first_with_zeros: Py_ssize_t
    # For each node:
    stand_ins: Py_ssize_t[::1]
    next_members: Py_ssize_t[::1]  # the next node with the same stand-in, or -1
    member_counts: Py_ssize_t[::1]  # how many other nodes it stands in for
    sizes: Py_ssize_t[::1]
    state_starts: Py_ssize_t[::1]
    is_kept: Py_ssize_t[::1]
    first_axes: Py_ssize_t[::1]  # the first of its places in `nodes`, or -1
    holders: Py_ssize_t[::1]  # how many tables have an axis for it in the end
    states: Py_ssize_t[::1]
    # For each place in `nodes`:
    next_axes: Py_ssize_t[::1]
    tables: Py_ssize_t[::1]
    strides: Py_ssize_t[::1]
    # For each table:
    offsets: Py_ssize_t[::1]
    is_waiting: Py_ssize_t[::1]
    queue: Py_ssize_t[::1]  # a ring of the tables whose zeros are to be looked at
    head: Py_ssize_t
    waiting: Py_ssize_t
    # The view, which is written from `view_start` on:
    view: Py_ssize_t[::1]
    view_start: Py_ssize_t
    view_size: Py_ssize_t
    axes: Py_ssize_t[::1]
    width: Py_ssize_t
    chosen: Py_ssize_t[::1]  # states of one node
    spare: Py_ssize_t[::1]
    is_zero: bint

    def __init__(self, scopes: Any, entries: Any, first_with_zeros: Py_ssize_t) -> None:
        self.starts, self.nodes, self.old_sizes = scopes.starts, scopes.nodes, scopes.sizes
        self.entries, self.first_with_zeros = entries, first_with_zeros
        count, tables = len(self.old_sizes), len(self.starts) - 2
        self.stand_ins, self.sizes = np.arange(count, dtype=np.intp), scopes.sizes.copy()
        self.state_starts = np.cumsum(scopes.sizes) - scopes.sizes
        self.next_members, self.first_axes = np.full((2, count), -1, np.intp)
        self.is_kept, self.holders, self.axes, self.member_counts = np.zeros((4, count), np.intp)
        self.states, self.chosen, self.spare = np.empty((3, scopes.sizes.sum()), np.intp)
        self.next_axes, self.tables, self.strides = np.empty((3, len(self.nodes)), np.intp)
        self.offsets, self.is_waiting, self.queue = np.zeros((3, tables + 1), np.intp)
        self.view = np.empty(len(entries), np.intp)
        self.head = self.waiting = self.view_start = self.view_size = self.width = 0
        self.is_zero = False
        if not self._index_tables():
            raise ValueError("The tables do not match their scopes.")

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _index_tables(self) -> bint:
        """Fill in the lists and the queue, and say whether the entries match the scopes."""
        tables = self.starts.shape[0] - 2
        for node in range(self.sizes.shape[0]):
            for state in range(self.sizes[node]):
                self.states[self.state_starts[node] + state] = state
        for axis in range(self.starts[tables], self.starts[tables + 1]):
            self.is_kept[self.nodes[axis]] = True
        for table in range(tables):
            stride: Py_ssize_t = 1
            for axis in range(self.starts[table + 1] - 1, self.starts[table] - 1, -1):
                node = self.nodes[axis]
                self.tables[axis], self.strides[axis] = table, stride
                self.next_axes[axis], self.first_axes[node] = self.first_axes[node], axis
                if self.sizes[node] > self.entries.shape[0] // stride:
                    return False
                stride *= self.sizes[node]
            self.offsets[table + 1] = self.offsets[table] + stride
            self._enqueue(table)
        return self.offsets[tables] == self.entries.shape[0]

    def advance(self) -> bool:
        """Do a piece of the work, and say whether any is left."""
        with cython.nogil:
            self._propagate_zeros()
        return bool(self.waiting and not self.is_zero)

    def result(self, varied: Py_ssize_t) -> Any:
        """At the end, once: `Simplified`, or None for a product that is zero throughout.

        The first `varied` tables keep their constant axes.
        """
        if self.is_zero:
            return None
        tables: Py_ssize_t = len(self.starts) - 2
        starts: Py_ssize_t[::1] = np.zeros(tables + 1, np.intp)
        offsets: Py_ssize_t[::1] = np.zeros(tables + 1, np.intp)
        nodes: Py_ssize_t[::1] = np.empty(len(self.nodes), np.intp)
        with cython.nogil:
            for table in range(tables):
                self._find_axes(table)
                for axis in range(self.width):
                    self.holders[self.axes[axis]] += 1
            for table in range(tables):
                self._write_view(table)
                if table >= varied:
                    self._drop_constant_axes()
                for axis in range(self.width):
                    nodes[starts[table] + axis] = self.axes[axis]
                starts[table + 1] = starts[table] + self.width
                self.view_start += self.view_size
                offsets[table + 1] = self.view_start
            for node in range(self.sizes.shape[0]):
                self.sizes[node] = self.sizes[self.stand_ins[node]]
        return Simplified(
            np.asarray(starts),
            np.asarray(nodes)[: starts[tables]],
            np.asarray(offsets),
            np.asarray(self.view)[: self.view_start],
            np.asarray(self.stand_ins),
            np.asarray(self.sizes),
            np.asarray(self.state_starts),
            np.asarray(self.states),
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _propagate_zeros(self) -> cython.void:
        """Take tables from the queue, and remove the states or merge the nodes that they allow."""
        work: Py_ssize_t = 0
        while self.waiting and work < _ENTRIES_PER_CALL:
            table = self.queue[self.head]
            self.head = (self.head + 1) % self.queue.shape[0]
            self.waiting -= 1
            self.is_waiting[table] = False
            self._write_view(table)
            work += 20 + self.view_size
            non_zeros: Py_ssize_t = 0
            for entry in range(self.view_size):
                non_zeros += 1 if self.entries[self.view[entry]] != 0 else 0
            if not non_zeros:
                self.is_zero = True
                return
            # A change puts the table back in the queue, with all others that it bears on.
            if non_zeros < self.view_size and not self._remove_states():
                self._merge_a_pair(non_zeros)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _enqueue(self, table: Py_ssize_t) -> cython.void:
        if table >= self.first_with_zeros and not self.is_waiting[table]:
            self.is_waiting[table] = True
            self.queue[(self.head + self.waiting) % self.queue.shape[0]] = table
            self.waiting += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_axes(self, table: Py_ssize_t) -> cython.void:
        """List in `axes` the stand-ins of the table's nodes that have more than one state."""
        self.width = 0
        for axis in range(self.starts[table], self.starts[table + 1]):
            stand_in = self.stand_ins[self.nodes[axis]]
            is_new: bint = self.sizes[stand_in] > 1
            for earlier in range(self.width):
                is_new = is_new and self.axes[earlier] != stand_in
            if is_new:
                self.axes[self.width] = stand_in
                self.width += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _write_view(self, table: Py_ssize_t) -> cython.void:
        """Write the table's view: its first entry, and then copies that move along each axis."""
        self._find_axes(table)
        first, end, start = self.starts[table], self.starts[table + 1], self.view_start
        self.view[start] = self.offsets[table]
        for axis in range(first, end):
            self.view[start] += (
                self.strides[axis] * self.states[self.state_starts[self.nodes[axis]]]
            )
        size: Py_ssize_t = 1
        for position in range(self.width - 1, -1, -1):
            stand_in = self.axes[position]
            for state in range(1, self.sizes[stand_in]):
                shift: Py_ssize_t = 0
                for axis in range(first, end):
                    if self.stand_ins[self.nodes[axis]] == stand_in:
                        first_state = self.state_starts[self.nodes[axis]]
                        shift += self.strides[axis] * (
                            self.states[first_state + state] - self.states[first_state]
                        )
                for entry in range(start, start + size):
                    self.view[entry + state * size] = self.view[entry] + shift
            size *= self.sizes[stand_in]
        self.view_size = size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _remove_states(self) -> bint:
        """Remove the states that have only zeros in the view, and say whether there were any."""
        has_changed = False
        stride = self.view_size
        for position in range(self.width):
            node = self.axes[position]
            size = self.sizes[node]
            stride //= size
            supported: Py_ssize_t = 0
            for state in range(size):
                if self._is_supported(state * stride, stride, size * stride):
                    self.chosen[supported] = state
                    supported += 1
            if supported < size:
                self._restrict(node, supported)
                has_changed = True
        return has_changed

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_supported(self, first: Py_ssize_t, run: Py_ssize_t, period: Py_ssize_t) -> bint:
        """Whether the view has a non-zero entry in these runs, which lie a period apart."""
        while first < self.view_size:
            for entry in range(first, first + run):
                if self.entries[self.view[entry]] != 0:
                    return True
            first += period
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _restrict(self, stand_in: Py_ssize_t, size: Py_ssize_t) -> cython.void:
        """Leave a stand-in the first `size` of the `chosen` states, in that order."""
        self.sizes[stand_in] = size
        member = stand_in
        while member >= 0:
            first = self.state_starts[member]
            for state in range(size):
                self.spare[state] = self.states[first + self.chosen[state]]
            for state in range(size):
                self.states[first + state] = self.spare[state]
            axis = self.first_axes[member]
            while axis >= 0:
                self._enqueue(self.tables[axis])
                axis = self.next_axes[axis]
            member = self.next_members[member]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _merge_a_pair(self, non_zeros: Py_ssize_t) -> cython.void:
        """Merge the first two axes of the view whose states determine each other, if any do."""
        stride = self.view_size
        for position in range(self.width):
            node = self.axes[position]
            size = self.sizes[node]
            stride //= size
            other_stride = stride
            for later in range(position + 1, self.width):
                other = self.axes[later]
                other_stride //= self.sizes[other]
                if self.sizes[other] != size or non_zeros * size > self.view_size:
                    continue
                if self._should_stand_in(node, other):
                    if self._find_matching(size, stride, other_stride):
                        self._merge(other, node)
                        return
                elif not self.is_kept[node] and self._find_matching(size, other_stride, stride):
                    self._merge(node, other)
                    return

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _should_stand_in(self, node: Py_ssize_t, other: Py_ssize_t) -> bint:
        """A kept node must stay. Otherwise the larger group does, so that few nodes move."""
        if self.is_kept[other]:
            return False
        return self.is_kept[node] or self.member_counts[node] >= self.member_counts[other]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_matching(
        self, size: Py_ssize_t, stride: Py_ssize_t, other_stride: Py_ssize_t
    ) -> bint:
        """Whether each state of one axis allows just one of another, which is then `chosen`."""
        for state in range(size):
            self.chosen[state] = -1
        for entry in range(self.view_size):
            if self.entries[self.view[entry]] != 0:
                state, partner = entry // stride % size, entry // other_stride % size
                if self.chosen[state] >= 0 and self.chosen[state] != partner:
                    return False
                self.chosen[state] = partner
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _merge(self, node: Py_ssize_t, into: Py_ssize_t) -> cython.void:
        """Let `into` stand in for a node, whose matching states have been `chosen`."""
        self._restrict(node, self.sizes[node])
        self.member_counts[into] += self.member_counts[node] + 1
        last = member = node
        while member >= 0:
            self.stand_ins[member] = into
            last, member = member, self.next_members[member]
        self.next_members[last], self.next_members[into] = self.next_members[into], node

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _drop_constant_axes(self) -> cython.void:
        """Drop the view's constant axes. A node stays in one table, so it is still summed over."""
        stride, width = self.view_size, self.width
        self.width = 0
        for position in range(width):
            node = self.axes[position]
            size = self.sizes[node]
            stride //= size
            if self.holders[node] > 1 and self._is_constant(size, stride):
                self.holders[node] -= 1
                self.view_size //= size
                for entry in range(self.view_size):
                    source = entry // stride * stride * size + entry % stride
                    self.view[self.view_start + entry] = self.view[self.view_start + source]
            else:
                self.axes[self.width] = node
                self.width += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_constant(self, size: Py_ssize_t, stride: Py_ssize_t) -> bint:
        """Whether the view's entries stay the same along the axis of this size and stride."""
        first = self.view_start
        while first < self.view_start + self.view_size:
            for entry in range(first + stride, first + size * stride):
                if self.entries[self.view[entry]] != self.entries[self.view[entry - stride]]:
                    return False
            first += size * stride
        return True
