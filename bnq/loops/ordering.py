# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Greedy elimination orders: by the smallest table, or by randomised min-fill.

Two nodes are linked if a table holds both. Eliminating a node links its neighbours. A node's
*weight* is the logarithm of its number of states, and its *fill* adds up, over each pair of its
neighbours that is not yet linked, the product of their weights. Both scores are kept up to date
link by link, so a node with thousands of neighbours costs no more than its links.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, longlong
from cython.cimports.libc.math import exp2, log2

# No table over more nodes than this can be held, so planning stops where one appears.
HOPELESS_WIDTH = 100
SECONDS_PER_LOOK_UP = 12e-9 if cython.compiled else 3e-6

_WIDEST = cython.declare(Py_ssize_t, HOPELESS_WIDTH)
_WEIGHT_PER_BIT = cython.declare(double, 1024.0)  # whole weights add up without rounding
_LOOK_UPS_PER_CALL = cython.declare(Py_ssize_t, 1 << 21)  # then the caller can look at the clock
_NEVER = cython.declare(double, 1e300)  # the score of a node that is kept, or eliminated
_MOST_BITS = cython.declare(double, 800.0)  # keeps the size of a hopeless table within a float
_FILL_EMPHASIS = cython.declare(double, 20.0)  # how much more the fill counts than the table's size


class Order(NamedTuple):
    nodes: Any
    entries: float  # of the tables that it makes; infinite if the order was given up
    look_ups: int  # the work of finding it


@cython.final
@cython.cclass
class GreedyOrdering:
    """Orders all nodes but the result's. Scores by fill are off by a random share up to `noise`.

    Past `most_entries` or a hopeless width, the remaining nodes follow as they are numbered.
    """

    starts: Py_ssize_t[::1]
    nodes: Py_ssize_t[::1]
    count: Py_ssize_t
    by_fill: bint
    noise: double
    random: longlong
    most_entries: double
    # For each node:
    weights: Py_ssize_t[::1]
    neighbour_weights: Py_ssize_t[::1]  # the sum of its neighbours' weights
    degrees: Py_ssize_t[::1]
    fills: Py_ssize_t[::1]
    is_kept: Py_ssize_t[::1]
    is_eliminated: Py_ssize_t[::1]
    first_links: Py_ssize_t[::1]  # its first link, or 0
    scores: double[::1]
    # Each link is in the linked lists of both its ends, and in the hash table `pairs`.
    link_ends: Py_ssize_t[::1]
    next_links: Py_ssize_t[::1]
    pairs: Py_ssize_t[::1]
    link_count: Py_ssize_t
    # A knock-out tournament: node n starts at place `count + n`, and the lowest score wins at 1.
    winners: Py_ssize_t[::1]
    neighbours: Py_ssize_t[::1]
    order: Py_ssize_t[::1]
    tables_linked: Py_ssize_t
    eliminated: Py_ssize_t
    look_ups: Py_ssize_t
    entries: double
    has_tournament: bint
    is_full: bint

    def __init__(
        self,
        scopes: Any,
        room: Py_ssize_t,
        by_fill: bint,
        noise: double,
        seed: Py_ssize_t,
        most_entries: double,
    ) -> None:
        self.starts, self.nodes = scopes.starts, scopes.nodes
        sizes: Py_ssize_t[::1] = scopes.sizes
        self.count, self.by_fill, self.noise = len(sizes), by_fill, noise
        self.random, self.most_entries = seed & 0x7FFFFFFF, most_entries
        work: Py_ssize_t[:, ::1] = np.zeros((10, 2 * self.count + 2), np.intp)
        self.weights, self.neighbour_weights, self.degrees, self.fills = (
            work[0],
            work[1],
            work[2],
            work[3],
        )
        self.is_kept, self.is_eliminated, self.first_links = work[4], work[5], work[6]
        self.winners, self.neighbours, self.order = work[7], work[8], work[9]
        slots: Py_ssize_t = 16
        while slots < 2 * room:
            slots *= 2
        links: Py_ssize_t[:, ::1] = np.zeros((3, slots), np.intp)
        self.link_ends, self.next_links, self.pairs = links[0], links[1], links[2]
        self.scores = np.empty(self.count)
        self.link_count, self.entries, self.has_tournament, self.is_full = 1, 0.0, False, False
        self.tables_linked = self.eliminated = self.look_ups = 0
        for node in range(self.count):
            self.weights[node] = cython.cast(Py_ssize_t, _WEIGHT_PER_BIT * log2(sizes[node]))
        for axis in range(self.starts[self.starts.shape[0] - 2], self.nodes.shape[0]):
            self.is_kept[self.nodes[axis]] = True

    def advance(self) -> bool:
        """Do a piece of the work, and say whether any is left."""
        with cython.nogil:
            is_finished: bint = self._advance()
        return not is_finished

    def result(self) -> Any:
        """The `Order`, or None if there were more links than the `room`."""
        if self.is_full:
            return None
        length: Py_ssize_t = self.eliminated
        for node in range(self.count):
            if not (self.is_eliminated[node] or self.is_kept[node]):
                self.order[length] = node
                length += 1
        nodes = np.empty(length, np.intp)
        view: Py_ssize_t[::1] = nodes
        view[:] = self.order[:length]
        entries = float(self.entries) if length == self.eliminated else np.inf
        return Order(nodes, entries, int(self.look_ups))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _advance(self) -> bint:
        """Link the nodes of each table, and then eliminate. Gives True once it has finished."""
        end = self.look_ups + _LOOK_UPS_PER_CALL
        while self.tables_linked < self.starts.shape[0] - 2:
            first, last = self.starts[self.tables_linked], self.starts[self.tables_linked + 1]
            if last - first > 2 * _WIDEST:
                return True
            for axis in range(first, last):
                for other in range(first, axis):
                    self._link(self.nodes[axis], self.nodes[other])
            self.tables_linked += 1
            if self.is_full or self.look_ups > end:
                return self.is_full
        if not self.has_tournament:
            self._start_tournament()
        while self.count and not self.is_full:
            node = self.winners[1]
            if self.scores[node] == _NEVER or self.degrees[node] > _WIDEST:
                break
            bits = (self.neighbour_weights[node] + self.weights[node]) / _WEIGHT_PER_BIT
            self.entries += exp2(min(bits, _MOST_BITS))
            if self.entries > self.most_entries:
                break
            self._eliminate(node)
            if self.look_ups > end:
                return False
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _eliminate(self, node: Py_ssize_t) -> cython.void:
        """Put the node next in the order, and link its neighbours to each other."""
        degree: Py_ssize_t = 0
        link = self.first_links[node]
        while link:
            if not self.is_eliminated[self.link_ends[link]]:
                self.neighbours[degree] = self.link_ends[link]
                degree += 1
            link = self.next_links[link]
        self.is_eliminated[node] = True
        self.order[self.eliminated] = node
        self.eliminated += 1
        self._rescore(node)
        for first in range(degree):
            neighbour = self.neighbours[first]
            self.neighbour_weights[neighbour] -= self.weights[node]
            self.degrees[neighbour] -= 1
            if self.by_fill:
                unlinked = self.neighbour_weights[neighbour]
                for second in range(degree):
                    if (
                        second != first
                        and self.pairs[self._slot(neighbour, self.neighbours[second])]
                    ):
                        unlinked -= self.weights[self.neighbours[second]]
                self.fills[neighbour] -= self.weights[node] * unlinked
        for first in range(degree):
            for second in range(first):
                self._link(self.neighbours[first], self.neighbours[second])
        for first in range(degree):
            self._rescore(self.neighbours[first])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _link(self, a: Py_ssize_t, b: Py_ssize_t) -> cython.void:
        """Link two nodes unless they are linked already, and update the fills that this changes."""
        slot = self._slot(a, b)
        if self.pairs[slot]:
            return
        if self.link_count + 2 > self.link_ends.shape[0]:
            self.is_full = True
            return
        if self.by_fill:
            common = self._close_triangles(a, b)
            self.fills[a] += self.weights[b] * (self.neighbour_weights[a] - common)
            self.fills[b] += self.weights[a] * (self.neighbour_weights[b] - common)
        self.pairs[slot] = self._key(a, b)
        self._add_neighbour(a, b)
        self._add_neighbour(b, a)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_neighbour(self, node: Py_ssize_t, neighbour: Py_ssize_t) -> cython.void:
        self.link_ends[self.link_count] = neighbour
        self.next_links[self.link_count] = self.first_links[node]
        self.first_links[node] = self.link_count
        self.link_count += 1
        self.neighbour_weights[node] += self.weights[neighbour]
        self.degrees[node] += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _close_triangles(self, a: Py_ssize_t, b: Py_ssize_t) -> Py_ssize_t:
        """Lower the fill of each neighbour that `a` and `b` share, and give their weight."""
        if self.degrees[a] > self.degrees[b]:
            a, b = b, a
        common: Py_ssize_t = 0
        previous: Py_ssize_t = 0
        link = self.first_links[a]
        while link:
            neighbour = self.link_ends[link]
            if not self.is_eliminated[neighbour]:
                previous = link
                if self.pairs[self._slot(neighbour, b)]:
                    common += self.weights[neighbour]
                    self.fills[neighbour] -= self.weights[a] * self.weights[b]
                    if self.has_tournament:
                        self._rescore(neighbour)
            elif previous:  # A link to an eliminated node is dropped when it is next met.
                self.next_links[previous] = self.next_links[link]
            else:
                self.first_links[a] = self.next_links[link]
            link = self.next_links[link]
        return common

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _key(self, a: Py_ssize_t, b: Py_ssize_t) -> Py_ssize_t:
        return max(a, b) * self.count + min(a, b)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _slot(self, a: Py_ssize_t, b: Py_ssize_t) -> Py_ssize_t:
        """Where the hash table holds this pair, or else the empty slot that would take it."""
        self.look_ups += 1
        key, mask = self._key(a, b), self.pairs.shape[0] - 1
        slot = ((max(a, b) * 1640531527 + min(a, b) * 1013904223) >> 8) & mask
        while self.pairs[slot] and self.pairs[slot] != key:
            slot = (slot + 1) & mask
        return slot

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _score(self, node: Py_ssize_t) -> double:
        if self.is_eliminated[node] or self.is_kept[node]:
            return _NEVER
        score: double = self.neighbour_weights[node]
        if self.by_fill:
            weight = self.weights[node]
            score += weight + _FILL_EMPHASIS * self.fills[node] / (weight + 1)
            # This is the linear congruential generator of the C standard.
            self.random = (self.random * 1103515245 + 12345) & 0x7FFFFFFF
            score *= 1 + self.noise * self.random / 2147483648.0
        return score

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _start_tournament(self) -> cython.void:
        self.has_tournament = True
        for node in range(self.count):
            self.scores[node] = self._score(node)
            self.winners[self.count + node] = node
        for place in range(self.count - 1, 0, -1):
            self._play_match(place)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rescore(self, node: Py_ssize_t) -> cython.void:
        """Update a node's score, and replay its matches for as long as their winners can change."""
        self.scores[node] = self._score(node)
        place = (self.count + node) >> 1
        while place:
            before = self.winners[place]
            self._play_match(place)
            if self.winners[place] == before and before != node:
                break
            place >>= 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _play_match(self, place: Py_ssize_t) -> cython.void:
        """Of two equal scores, the lower node wins."""
        a, b = self.winners[2 * place], self.winners[2 * place + 1]
        low, high = min(a, b), max(a, b)
        self.winners[place] = high if self.scores[high] < self.scores[low] else low
