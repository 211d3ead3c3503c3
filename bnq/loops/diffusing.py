# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Max-sum diffusion (Werner, 2007), on the non-zero entries of a product's tables.

Moving a logarithm from one table to another that shares its node changes no assignment's value.
The tables' maxima add up to an upper bound, which falls as the tables come to agree. Node by node,
its tables pool their best entries for each state, and share the sum out again.

Even shares carry news along a chain only slowly. So a sweep can favour the tables that it will come
to again, as tree-reweighted message passing does (Kolmogorov, 2006).
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double

_LOG_ZERO = cython.declare(double, -np.inf)
_LONGEST_MOVE = cython.declare(double, 30.0)  # a state without an entry counts as this far down


@cython.final
@cython.cclass
class Diffusion:
    """`logs` are those of the non-zero entries, which lie at `places`. It changes them in place."""

    starts: Py_ssize_t[::1]
    nodes: Py_ssize_t[::1]
    sizes: Py_ssize_t[::1]
    logs: double[::1]
    firsts: Py_ssize_t[::1]  # where each table starts among the logs
    # For each axis, which is a place in `nodes`:
    tables: Py_ssize_t[::1]
    next_axes: Py_ssize_t[::1]  # the next one of the same node, or -1
    state_starts: Py_ssize_t[::1]  # where `states` has its state in each of the table's logs
    marginal_starts: Py_ssize_t[::1]  # where `max_marginals` has its best log for each state
    first_axes: Py_ssize_t[::1]  # for each node
    states: cython.int[::1]
    max_marginals: double[::1]
    pooled: double[::1]

    def __init__(self, scopes: Any, places: Any, firsts: Any, logs: Any) -> None:
        self.starts, self.nodes, self.sizes = scopes.starts, scopes.nodes, scopes.sizes
        self.logs, self.firsts = logs, firsts
        counts, widths = np.diff(firsts), np.diff(scopes.starts[: len(scopes.starts) - 1])
        if (
            len(counts) != len(widths)
            or (firsts[0], firsts[len(counts)], len(places)) != (0, len(logs), len(logs))
            or (counts < 1).any()
            or (places < 0).any()
        ):
            raise ValueError("The entries do not match the tables.")
        self.tables = np.arange(len(widths), dtype=np.intp).repeat(widths)
        self.state_starts = np.append(0, counts.repeat(widths).cumsum())
        self.marginal_starts = np.append(0, scopes.sizes[scopes.nodes].cumsum())
        self.next_axes = np.empty(len(self.nodes), np.intp)
        self.first_axes = np.full(len(self.sizes), -1, np.intp)
        self.states = np.empty(self.state_starts[len(self.tables)], np.intc)
        self.max_marginals, self.pooled = np.empty((2, self.marginal_starts[len(self.nodes)]))
        self._index_states(places)

    def sweep(self, is_backward: bint, share_behind: double) -> None:
        """Visit each node once, and even out its tables' max-marginals.

        A table gets a share of 1 if the sweep will come to it again, and otherwise `share_behind`.
        """
        count: Py_ssize_t = len(self.sizes)
        with cython.nogil:
            for position in range(count):
                self._equalise(
                    count - 1 - position if is_backward else position, is_backward, share_behind
                )

    def _index_states(self, places: Py_ssize_t[::1]) -> None:
        """Link the axes of each node, and record each entry's state along each axis."""
        offset: Py_ssize_t = 0
        with cython.nogil:
            for table in range(self.firsts.shape[0] - 1):
                first, stride = self.firsts[table], cython.cast(Py_ssize_t, 1)
                for axis in range(self.starts[table + 1] - 1, self.starts[table] - 1, -1):
                    node, state_shift = self.nodes[axis], self.state_starts[axis] - first
                    self.next_axes[axis], self.first_axes[node] = self.first_axes[node], axis
                    for entry in range(first, self.firsts[table + 1]):
                        place = max(places[entry] - offset, 0)
                        self.states[state_shift + entry] = place // stride % self.sizes[node]
                    stride *= self.sizes[node]
                offset += stride

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _equalise(self, node: Py_ssize_t, is_backward: bint, share_behind: double) -> cython.void:
        """Pool the max-marginals of a node's tables, and give each table its share of the sum."""
        size, axis = self.sizes[node], self.first_axes[node]
        if axis < 0 or self.next_axes[axis] < 0:
            return
        for state in range(size):
            self.pooled[state] = 0.0
        shares: double = 0.0
        while axis >= 0:
            self._find_max_marginals(axis, size)
            for state in range(size):
                self.pooled[state] += self.max_marginals[self.marginal_starts[axis] + state]
            shares += 1.0 if self._leads_on(axis, is_backward) else share_behind
            axis = self.next_axes[axis]
        axis = self.first_axes[node]
        while axis >= 0:
            marginal, table = self.marginal_starts[axis], self.tables[axis]
            share = (1.0 if self._leads_on(axis, is_backward) else share_behind) / shares
            for state in range(size):
                self.max_marginals[marginal + state] = (
                    share * self.pooled[state] - self.max_marginals[marginal + state]
                )
            state_shift = self.state_starts[axis] - self.firsts[table]
            for entry in range(self.firsts[table], self.firsts[table + 1]):
                self.logs[entry] += self.max_marginals[marginal + self.states[state_shift + entry]]
            axis = self.next_axes[axis]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _leads_on(self, axis: Py_ssize_t, is_backward: bint) -> bint:
        """Whether the table of this axis has a node that is still ahead."""
        node, table = self.nodes[axis], self.tables[axis]
        other = self.starts[table]
        while other < self.starts[table + 1]:
            if self.nodes[other] < node if is_backward else self.nodes[other] > node:
                return True
            other += 1
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_max_marginals(self, axis: Py_ssize_t, size: Py_ssize_t) -> cython.void:
        """For each state, how far its best entry lies below the table's best."""
        marginal, table = self.marginal_starts[axis], self.tables[axis]
        for state in range(size):
            self.max_marginals[marginal + state] = _LOG_ZERO
        state_shift = self.state_starts[axis] - self.firsts[table]
        for entry in range(self.firsts[table], self.firsts[table + 1]):
            slot = marginal + self.states[state_shift + entry]
            self.max_marginals[slot] = max(self.max_marginals[slot], self.logs[entry])
        top: double = _LOG_ZERO
        for state in range(size):
            top = max(top, self.max_marginals[marginal + state])
        for state in range(size):
            self.max_marginals[marginal + state] = max(
                self.max_marginals[marginal + state] - top, -_LONGEST_MOVE
            )
