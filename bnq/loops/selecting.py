# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Products of tables as flat arrays, and the choice of those that bear on a question.

The loops of exact inference see a product as its `Scopes` and one array of entries, in which the
tables follow each other, each with its last axis fastest. Scopes enter through `flat_scopes`,
which checks them, so the other loops can trust the indices that they hold.

Choosing prunes the barren nodes, which lie above no target and no finding. For one posterior it
also prunes what the findings d-separate from the target, once those findings are known to be
possible. A local search, in the manner of WalkSAT, nearly always shows that without any sums.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, longlong
from cython.cimports.libc.math import floor, ldexp, log2


class Scopes(NamedTuple):
    """Scope i is `nodes[starts[i] : starts[i + 1]]`. The last is that of the product's result.

    Nodes are numbered from 0 without gaps, in the order of their `labels`: the caller's numbers.
    """

    starts: Any
    nodes: Any
    sizes: Any
    labels: Any


class Selection(NamedTuple):
    """Some tables with the findings filled in, times `mantissa * 2**power`."""

    scopes: Scopes
    entries: Any
    spans: Any
    mantissa: float
    power: int


def flat_scopes(scopes: Sequence[Sequence[int]], sizes: Sequence[int], keep: Sequence[int]) -> Any:
    """The `Scopes` of a product that is summed over all nodes but `keep`."""
    labels = sorted(set(keep).union(*scopes))
    if labels and not 0 <= labels[0] <= labels[len(labels) - 1] < len(sizes):
        raise ValueError("A scope holds a node that has no size.")
    node_sizes = [sizes[label] for label in labels]
    if labels and min(node_sizes) < 1:
        raise ValueError("A node has no states.")
    numbers = {label: number for number, label in enumerate(labels)}
    every_scope = [*scopes, keep]
    nodes = [numbers[label] for scope in every_scope for label in scope]
    if sum(map(len, map(set, every_scope))) < len(nodes):
        raise ValueError("A scope holds a node twice.")
    starts = [0, *accumulate(map(len, every_scope))]
    return Scopes(*[np.array(part, np.intp) for part in (starts, nodes, node_sizes, labels)])


def flat_nodes(scopes: Any, labels: Sequence[int]) -> Any:
    """The numbers of those of the labels that the scopes hold."""
    numbers = {label: number for number, label in enumerate(scopes.labels.tolist())}
    return np.array(
        [numbers[label] for label in dict.fromkeys(labels) if label in numbers], np.intp
    )


def listed_scopes(starts: Py_ssize_t[::1], nodes: Any, labels: Any) -> Any:
    """Flat scopes as a list of tuples of labels."""
    named = tuple(labels[nodes].tolist())
    return [named[starts[scope] : starts[scope + 1]] for scope in range(len(starts) - 1)]


@cython.final
@cython.cclass
class FlatTables:
    """All of a network's tables. For each i below `conditionals`, table i is that of node i.

    A conditional table sums to 1 over its node, and so can be left out. Any others always count.
    """

    entry_count = cython.declare(Py_ssize_t, visibility="readonly")
    count: Py_ssize_t
    conditionals: Py_ssize_t
    starts: Py_ssize_t[::1]
    nodes: Py_ssize_t[::1]
    sizes: Py_ssize_t[::1]
    strides: Py_ssize_t[::1]  # one for each of `nodes`
    offsets: Py_ssize_t[::1]  # where each table starts among the entries
    has_zero: Py_ssize_t[::1]
    upward: Py_ssize_t[::1]  # the tables, each before those of its parents
    entries: double[::1]
    spans: double[::1]

    def __init__(
        self, scopes: Any, entries: Any, spans: Any, has_zero: Any, conditionals: Py_ssize_t
    ) -> None:
        self.starts, self.nodes, self.sizes = scopes.starts, scopes.nodes, scopes.sizes
        self.count, self.conditionals = len(scopes.starts) - 2, conditionals
        self.entries, self.entry_count, self.spans = entries, len(entries), np.array(spans, float)
        self.has_zero = np.array(has_zero, np.intp)
        self.strides = np.empty(len(scopes.nodes), np.intp)
        self.offsets = np.zeros(self.count + 1, np.intp)
        self.upward = np.empty(self.count, np.intp)
        if not (
            self.count == len(spans) == len(has_zero)
            and (conditionals == 0 or conditionals == len(self.sizes) <= self.count)
            and self._find_strides()
            and self._sort_upward(np.zeros(len(self.sizes), np.intp))
        ):
            raise ValueError("The tables do not match their scopes.")

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_strides(self) -> bint:
        """Fill in `strides` and `offsets`, and say whether the entries are as many as they need."""
        for table in range(self.count):
            stride: Py_ssize_t = 1
            for axis in range(self.starts[table + 1] - 1, self.starts[table] - 1, -1):
                self.strides[axis] = stride
                if self.sizes[self.nodes[axis]] > self.entries.shape[0] // stride:
                    return False
                stride *= self.sizes[self.nodes[axis]]
            self.offsets[table + 1] = self.offsets[table] + stride
        return self.offsets[self.count] == self.entries.shape[0]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _sort_upward(self, children: Py_ssize_t[::1]) -> bint:
        """Kahn's topological sort. It fails on a cycle, or if a node does not end its own table."""
        for table in range(self.conditionals):
            last_axis = self.starts[table + 1] - 1
            if last_axis < self.starts[table] or self.nodes[last_axis] != table:
                return False
        for table in range(self.count):
            for axis in range(self.starts[table], self.parents_end(table)):
                children[self.nodes[axis]] += 1
        length: Py_ssize_t = 0
        for table in range(self.count):
            if table >= self.conditionals or children[table] == 0:
                self.upward[length] = table
                length += 1
        position: Py_ssize_t = 0
        while position < length:
            table = self.upward[position]
            position += 1
            for axis in range(self.starts[table], self.parents_end(table)):
                parent = self.nodes[axis]
                children[parent] -= 1
                if children[parent] == 0 and parent < self.conditionals:
                    self.upward[length] = parent
                    length += 1
        return length == self.count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def parents_end(self, table: Py_ssize_t) -> Py_ssize_t:
        """Where a table's parents end among `nodes`. Only a conditional table has a child too."""
        return self.starts[table + 1] - 1 if table < self.conditionals else self.starts[table + 1]

    def select(
        self,
        targets: Collection[int],
        observed: Any,
        forced: Collection[int],
        keep: Sequence[int],
        is_proportional: bint = False,
    ) -> Any:
        """The `Selection` whose sum over all nodes but `keep` is P(keep, findings).

        It holds the targets too. The tables of `forced` nodes do not count. If the sum need only
        be in proportion, what the findings cut off from `keep` is left out, except for any zeros
        that might make the findings impossible.
        """
        selector: _Selector = _Selector(self)
        # Making an array costs more than filling it, so one holds all the arguments.
        numbers: Py_ssize_t[::1] = np.array(
            [*observed, *forced, *targets, *keep, *observed.values()], np.intp
        )
        first_forced: Py_ssize_t = len(observed)
        first_target: Py_ssize_t = first_forced + len(forced)
        first_kept: Py_ssize_t = first_target + len(targets)
        end: Py_ssize_t = first_kept + len(keep)
        for position in range(end):
            if not 0 <= numbers[position] < self.sizes.shape[0]:
                raise ValueError("There is no such node.")
        for position in range(first_forced):
            if not 0 <= numbers[end + position] < self.sizes[numbers[position]]:
                raise ValueError("A finding names a state that its node does not have.")
            selector.states[numbers[position]] = numbers[end + position]
        for position in range(first_kept, end):
            if selector.states[numbers[position]] >= 0 or selector.is_kept[numbers[position]]:
                raise ValueError("A node that is kept is observed, or is kept twice.")
            selector.is_kept[numbers[position]] = True
        with cython.nogil:
            for position in range(first_forced, first_target):
                if numbers[position] < self.conditionals:
                    selector.marks[numbers[position]] = _FORCED
            for position in range(first_target, end):
                selector.reach(numbers[position])
            selector.mark_ancestors()
            if is_proportional:
                selector.drop_what_is_cut_off()
            selector.measure_selection()
        kept_count: Py_ssize_t = end - first_kept
        scopes = Scopes(
            np.empty(selector.table_count + 2, np.intp),
            np.empty(selector.axis_count + kept_count, np.intp),
            np.empty(selector.node_count, np.intp),
            np.empty(selector.node_count, np.intp),
        )
        entries, spans = np.empty(selector.entry_count), np.empty(selector.table_count)
        starts: Py_ssize_t[::1] = scopes.starts
        nodes: Py_ssize_t[::1] = scopes.nodes
        selector.sizes, selector.labels = scopes.sizes, scopes.labels
        selector.entries, selector.spans = entries, spans
        with cython.nogil:
            selector.fill(starts, nodes)
            for position in range(kept_count):
                label = numbers[first_kept + position]
                nodes[selector.axis_count + position] = selector.numbers[label]
            starts[selector.table_count + 1] = selector.axis_count + kept_count
        return Selection(scopes, entries, spans, float(selector.mantissa), int(selector.power))


# The marks of a table. One that is cut off becomes chosen again if its zeros matter.
_UNSEEN = cython.declare(Py_ssize_t, 0)
_CHOSEN = cython.declare(Py_ssize_t, 1)
_FORCED = cython.declare(Py_ssize_t, 2)
_CUT_OFF = cython.declare(Py_ssize_t, 3)

_MOST_REPAIRS = cython.declare(Py_ssize_t, 16)  # rounds of the search for a possible assignment


@cython.final
@cython.cclass
class _Selector:
    """The state of one call, so that threads can share the tables."""

    tables: FlatTables
    states: Py_ssize_t[::1]  # -1 for a node that is not observed
    is_kept: Py_ssize_t[::1]
    leaders: Py_ssize_t[::1]  # a union-find forest of the nodes
    numbers: Py_ssize_t[::1]  # each node's number in the selection, or -1
    marks: Py_ssize_t[::1]
    stack: Py_ssize_t[::1]  # the tables whose nodes are still to be visited
    depth: Py_ssize_t
    # The search for a possible assignment:
    guesses: Py_ssize_t[::1]  # a state for each node
    random: longlong
    best_place: Py_ssize_t  # the entry that a repair favours so far
    best_score: double
    table_count: Py_ssize_t
    axis_count: Py_ssize_t
    node_count: Py_ssize_t
    entry_count: Py_ssize_t
    # The selection:
    sizes: Py_ssize_t[::1]
    labels: Py_ssize_t[::1]
    spans: double[::1]
    entries: double[::1]
    filled: Py_ssize_t
    mantissa: double
    power: Py_ssize_t

    def __init__(self, tables: FlatTables) -> None:
        work: Py_ssize_t[:, ::1] = np.zeros((7, max(tables.count, len(tables.sizes), 1)), np.intp)
        self.states, self.is_kept, self.leaders = work[0], work[1], work[2]
        self.numbers, self.marks, self.stack = work[3], work[4], work[5]
        self.guesses, self.random = work[6], 0
        self.tables, self.depth, self.filled, self.mantissa, self.power = tables, 0, 0, 1.0, 0
        self.table_count = self.axis_count = self.node_count = self.entry_count = 0
        for node in range(tables.sizes.shape[0]):
            self.states[node] = self.numbers[node] = -1
            self.leaders[node] = node

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def reach(self, node: Py_ssize_t) -> cython.void:
        """Choose a node's conditional table, unless it has been met or its node is forced."""
        if node < self.tables.conditionals and self.marks[node] == _UNSEEN:
            self._choose(node)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _choose(self, table: Py_ssize_t) -> cython.void:
        self.marks[table] = _CHOSEN
        self.stack[self.depth] = table
        self.depth += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def mark_ancestors(self) -> cython.void:
        """Choose all that lies above a target, a finding or a table that always counts."""
        for node in range(self.tables.conditionals):
            if self.states[node] >= 0:
                self.reach(node)
        for table in range(self.tables.conditionals, self.tables.count):
            self._choose(table)
        while self.depth:
            self.depth -= 1
            table = self.stack[self.depth]
            for axis in range(self.tables.starts[table], self.tables.starts[table + 1]):
                self.reach(self.tables.nodes[axis])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def drop_what_is_cut_off(self) -> cython.void:
        """Leave the tables linked to a kept node, and those whose zeros could rule findings out."""
        kept_leader: Py_ssize_t = -1
        for node in range(self.tables.sizes.shape[0]):
            if self.is_kept[node]:
                kept_leader = self._unite(kept_leader, node)
        for table in range(self.tables.count):
            if self.marks[table] == _CHOSEN:
                self._link(table)
        for table in range(self.tables.count):
            if self.marks[table] == _CHOSEN and (
                kept_leader < 0 or self._link(table) != self._leader(kept_leader)
            ):
                self.marks[table] = _CUT_OFF
        if self._finds_possible_assignment():
            return
        for table in range(self.tables.count):
            if table >= self.tables.conditionals or self.states[table] >= 0:
                self._choose_for_its_zeros(table)
        # A table without zeros allows any states of its parents, so the walk ends there.
        while self.depth:
            self.depth -= 1
            table = self.stack[self.depth]
            for axis in range(self.tables.starts[table], self.tables.starts[table + 1]):
                if self.tables.nodes[axis] < self.tables.conditionals:
                    self._choose_for_its_zeros(self.tables.nodes[axis])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _finds_possible_assignment(self) -> bint:
        """Whether it finds states, agreeing with the findings, at which no cut-off table is 0.

        A sweep down gives each free node a state that its parents allow. Where a finding then has
        probability 0, a sweep up changes its parents, and theirs in turn. Failing proves nothing.
        """
        for node in range(self.tables.sizes.shape[0]):
            self.guesses[node] = max(self.states[node], 0)
        is_possible: bint = self._sweep_down(True)
        repairs: Py_ssize_t = 0
        while not is_possible and repairs < _MOST_REPAIRS:
            for position in range(self.tables.count):
                table = self.tables.upward[position]
                if self.marks[table] == _CUT_OFF:
                    self._repair_parents(table)
            is_possible = self._sweep_down(False)
            repairs += 1
        return is_possible

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _sweep_down(self, is_first: bint) -> bint:
        """Give each new or impossible guess its likeliest state, and say whether no 0 is left."""
        is_possible: bint = True
        for position in range(self.tables.count - 1, -1, -1):
            table = self.tables.upward[position]
            if self.marks[table] != _CUT_OFF:
                continue
            place = self._guessed_place(table)
            is_free: bint = table < self.tables.conditionals and self.states[table] < 0
            if is_free and (is_first or self.tables.entries[place] == 0):
                row = place - self.guesses[table]
                for entry in range(row, row + self.tables.sizes[table]):
                    if self.tables.entries[entry] > self.tables.entries[place]:
                        place = entry
                self.guesses[table] = place - row
            if self.tables.entries[place] == 0:
                is_possible = False
        return is_possible

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _guessed_place(self, table: Py_ssize_t) -> Py_ssize_t:
        place = self.tables.offsets[table]
        for axis in range(self.tables.starts[table], self.tables.starts[table + 1]):
            place += self.guesses[self.tables.nodes[axis]] * self.tables.strides[axis]
        return place

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _repair_parents(self, table: Py_ssize_t) -> cython.void:
        """If the table is 0 at the guesses, move its free parents to an entry that is not."""
        place = self._guessed_place(table)
        if self.tables.entries[place] > 0:
            return
        first, end = self.tables.starts[table], self.tables.parents_end(table)
        self.best_place, self.best_score = place, 0.0
        self._score_repairs(first, end, place, 1.0)
        entry = self.best_place - self.tables.offsets[table]
        for axis in range(first, end):
            node = self.tables.nodes[axis]
            self.guesses[node] = entry // self.tables.strides[axis] % self.tables.sizes[node]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _score_repairs(
        self, axis: Py_ssize_t, end: Py_ssize_t, place: Py_ssize_t, weight: double
    ) -> cython.void:
        """Give each non-zero entry along the free axes a random score, halved for each change."""
        axis = self._free_axis(axis, end)
        if axis < end:
            node, stride = self.tables.nodes[axis], self.tables.strides[axis]
            for state in range(self.tables.sizes[node]):
                shift = (state - self.guesses[node]) * stride
                self._score_repairs(axis + 1, end, place + shift, weight / 2 if shift else weight)
        elif self.tables.entries[place] > 0:
            self.random = (self.random * 1103515245 + 12345) & 0x7FFFFFFF
            if weight * self.random > self.best_score:
                self.best_place, self.best_score = place, weight * self.random

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _link(self, table: Py_ssize_t) -> Py_ssize_t:
        """Unite the table's unobserved nodes, and give their leader, or -1 if there are none."""
        leader: Py_ssize_t = -1
        for axis in range(self.tables.starts[table], self.tables.starts[table + 1]):
            if self.states[self.tables.nodes[axis]] < 0:
                leader = self._unite(leader, self.tables.nodes[axis])
        return leader

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _unite(self, leader: Py_ssize_t, node: Py_ssize_t) -> Py_ssize_t:
        """Put a node in the group of `leader`, which is -1 for a new group, and give the leader."""
        if leader < 0:
            return self._leader(node)
        self.leaders[self._leader(node)] = leader
        return leader

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _leader(self, node: Py_ssize_t) -> Py_ssize_t:
        while self.leaders[node] != node:
            self.leaders[node] = self.leaders[self.leaders[node]]
            node = self.leaders[node]
        return node

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _choose_for_its_zeros(self, table: Py_ssize_t) -> cython.void:
        if self.marks[table] != _CUT_OFF or not self.tables.has_zero[table]:
            return
        first, end = self.tables.starts[table], self.tables.starts[table + 1]
        if self._finds_zero(first, end, self.tables.offsets[table]):
            self._choose(table)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _finds_zero(self, axis: Py_ssize_t, end: Py_ssize_t, place: Py_ssize_t) -> bint:
        """Whether an entry that agrees with the findings is 0, along the axes up to `end`."""
        if axis == end:
            return self.tables.entries[place] == 0
        node, stride = self.tables.nodes[axis], self.tables.strides[axis]
        if self.states[node] >= 0:
            return self._finds_zero(axis + 1, end, place + self.states[node] * stride)
        state: Py_ssize_t = 0
        while state < self.tables.sizes[node]:
            if self._finds_zero(axis + 1, end, place + state * stride):
                return True
            state += 1
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def measure_selection(self) -> cython.void:
        """Find how much room the selection needs, and number its nodes."""
        for table in range(self.tables.count):
            if self.marks[table] != _CHOSEN:
                continue
            entries: Py_ssize_t = 1
            axes_before = self.axis_count
            for axis in range(self.tables.starts[table], self.tables.starts[table + 1]):
                node = self.tables.nodes[axis]
                if self.states[node] < 0:
                    self.numbers[node] = 0
                    self.axis_count += 1
                    entries *= self.tables.sizes[node]
            if self.axis_count > axes_before:
                self.table_count += 1
                self.entry_count += entries
        for node in range(self.tables.sizes.shape[0]):
            if self.numbers[node] == 0 or self.is_kept[node]:
                self.numbers[node] = self.node_count
                self.node_count += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def fill(self, starts: Py_ssize_t[::1], nodes: Py_ssize_t[::1]) -> cython.void:
        """Write the chosen tables at the observed states. One with no free node is a constant."""
        for node in range(self.tables.sizes.shape[0]):
            if self.numbers[node] >= 0:
                self.sizes[self.numbers[node]] = self.tables.sizes[node]
                self.labels[self.numbers[node]] = node
        count: Py_ssize_t = 0
        starts[0] = 0
        for table in range(self.tables.count):
            if self.marks[table] != _CHOSEN:
                continue
            first, place = self.tables.starts[table], self.tables.offsets[table]
            # The entries after the last observed axis lie side by side, in runs of this length.
            end, run, filled = first, self.tables.offsets[table + 1] - place, starts[count]
            for axis in range(first, self.tables.starts[table + 1]):
                node = self.tables.nodes[axis]
                if self.states[node] < 0:
                    nodes[filled] = self.numbers[node]
                    filled += 1
                else:
                    end, run = axis + 1, self.tables.strides[axis]
                    place += self.states[node] * run
            if filled == starts[count]:
                self._multiply_constant(self.tables.entries[place])
            else:
                self._copy(first, end, place, run)
                self.spans[count] = self.tables.spans[table]
                count += 1
                starts[count] = filled

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _copy(
        self, axis: Py_ssize_t, end: Py_ssize_t, place: Py_ssize_t, run: Py_ssize_t
    ) -> cython.void:
        """Copy a run from `place` for each joint state of the free axes before `end`."""
        axis = self._free_axis(axis, end)
        size = self.tables.sizes[self.tables.nodes[axis]] if axis < end else 1
        stride = self.tables.strides[axis] if axis < end else 0
        if axis < end and self._free_axis(axis + 1, end) < end:
            for state in range(size):
                self._copy(axis + 1, end, place + state * stride, run)
            return
        filled = self.filled
        if run == 1:
            for state in range(size):
                self.entries[filled + state] = self.tables.entries[place + state * stride]
        else:
            for state in range(size):
                target, source = filled + state * run, place + state * stride
                for entry in range(run):
                    self.entries[target + entry] = self.tables.entries[source + entry]
        self.filled += size * run

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _free_axis(self, axis: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
        """The first axis from this one on whose node is not observed, or else `end`."""
        while axis < end and self.states[self.tables.nodes[axis]] >= 0:
            axis += 1
        return axis

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _multiply_constant(self, factor: double) -> cython.void:
        """The powers of two are counted apart, so that the product cannot underflow."""
        if factor == 0 or self.mantissa == 0:
            self.mantissa = 0.0
            return
        power = cython.cast(cython.int, floor(log2(factor) + log2(self.mantissa))) + 1
        self.mantissa *= ldexp(factor, -power)
        self.power += power
