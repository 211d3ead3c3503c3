# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""An arithmetic circuit, worked out for eight rows at a time (Darwiche, 2003).

The circuit is a list of *terms*. Each names three *nodes*, and adds the product of the second and
the third to the first. The lowest nodes are inputs, which each row copies from tables: a *look-up*
fills a run of nodes from a run of `entries`, which starts where the row's cells say.

`values` has eight numbers side by side for each node, so that reading a term is shared by eight
rows. On the way down, the derivative by node n stands in the place of node `nodes + n`.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double

IS_COMPILED = cython.compiled


@cython.final
@cython.cclass
class Evaluation:
    """Look-up k fills the nodes from `input_bounds[k]` to the next bound.

    The `roots` add up to a row's likelihood. A row whose likelihood is below `least` is given no
    derivatives. `slopes` gathers the derivatives of the weighted log-likelihood by the entries.
    """

    terms: cython.int[:, ::1]
    entries: double[::1]
    input_bounds: Py_ssize_t[::1]
    roots: Py_ssize_t[::1]
    nodes: Py_ssize_t
    least: double
    values: double[:, ::1]
    slopes = cython.declare(double[::1], visibility="readonly")

    def __init__(
        self, terms: Any, entries: Any, input_bounds: Any, roots: Any, nodes: int, least: float
    ) -> None:
        if terms.shape[1] != 3 or input_bounds[0] or (np.diff(input_bounds) < 0).any():
            raise ValueError("This is no circuit.")
        _require_within(terms, nodes)
        _require_within(roots, nodes)
        _require_within(input_bounds, nodes + 1)
        self.terms, self.entries, self.input_bounds = terms, entries, input_bounds
        self.roots, self.nodes, self.least = roots, nodes, least
        # Eight values fill a cache line if they start at one.
        room = np.empty(16 * nodes + 8)
        first_aligned = -room.ctypes.data % 64 // 8
        self.values = room[first_aligned : first_aligned + 16 * nodes].reshape(-1, 8)
        self.slopes = np.zeros(len(entries))

    def run(self, starts: Any, wanted: Any, weights: Any = None) -> Any:
        """The `wanted` nodes' values, by node and row. `starts` is by look-up and row.

        It goes down as well if a derivative is wanted, or if the rows have `weights`. Only those
        are added to `slopes`.
        """
        first: Py_ssize_t
        count: Py_ssize_t = starts.shape[1]
        has_weights: cython.bint = weights is not None
        goes_down: cython.bint = has_weights or wanted.max(initial=-1) >= self.nodes
        _require_within(wanted, 2 * self.nodes)
        _require_within(starts, len(self.entries) + 1)
        lengths = np.diff(self.input_bounds)
        if len(starts) != len(lengths) or (has_weights and len(weights) != count):
            raise ValueError("These rows do not fit the circuit.")
        _require_within(starts.max(1, initial=0) + lengths, len(self.entries) + 1)
        # Rows of no weight fill up the last group of eight.
        padding = -starts.shape[1] % 8
        row_starts: Py_ssize_t[:, ::1] = np.pad(starts, [(0, 0), (0, padding)])
        seeds: double[::1] = np.pad(weights if has_weights else np.ones(count), (0, padding))
        outputs: Py_ssize_t[::1] = wanted.astype(np.intp)
        results: double[:, ::1] = np.empty((len(wanted), count + padding))
        with cython.nogil:
            for first in range(0, count, 8):
                self._look_up(row_starts, first)
                self._up()
                if goes_down:
                    self._down(seeds, first)
                if has_weights:
                    self._gather_slopes(row_starts, first)
                for output in range(outputs.shape[0]):
                    for row in range(8):
                        results[output, first + row] = self.values[outputs[output], row]
        return np.asarray(results)[:, :count]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _look_up(self, starts: Py_ssize_t[:, ::1], first: Py_ssize_t) -> cython.void:
        """Copy the inputs of the eight rows from `first` on."""
        row: Py_ssize_t
        for table in range(starts.shape[0]):
            low, high = self.input_bounds[table], self.input_bounds[table + 1]
            for row in range(0, 8, 4):
                a, b = starts[table, first + row] - low, starts[table, first + row + 1] - low
                c, d = starts[table, first + row + 2] - low, starts[table, first + row + 3] - low
                for node in range(low, high):
                    self.values[node, row] = self.entries[a + node]
                    self.values[node, row + 1] = self.entries[b + node]
                    self.values[node, row + 2] = self.entries[c + node]
                    self.values[node, row + 3] = self.entries[d + node]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _up(self) -> cython.void:
        self._clear(self.input_bounds[self.input_bounds.shape[0] - 1], self.nodes)
        for term in range(self.terms.shape[0]):
            self._add_product(self.terms[term, 0], self.terms[term, 1], self.terms[term, 2])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _down(self, weights: double[::1], first: Py_ssize_t) -> cython.void:
        """Reverse-mode derivatives of the weighted log-likelihoods of these eight rows."""
        term: Py_ssize_t
        nodes = self.nodes
        self._clear(nodes, 2 * nodes)
        for row in range(8):
            likelihood: double = 0.0
            for root in range(self.roots.shape[0]):
                likelihood += self.values[self.roots[root], row]
            if likelihood >= self.least:
                for root in range(self.roots.shape[0]):
                    self.values[nodes + self.roots[root], row] = weights[first + row] / likelihood
        for term in range(self.terms.shape[0] - 1, -1, -1):
            total, left, right = self.terms[term, 0], self.terms[term, 1], self.terms[term, 2]
            self._add_product(nodes + left, nodes + total, right)
            self._add_product(nodes + right, nodes + total, left)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather_slopes(self, starts: Py_ssize_t[:, ::1], first: Py_ssize_t) -> cython.void:
        """Add the derivatives by the inputs to those by the entries that they were copied from."""
        for table in range(starts.shape[0]):
            low, high = self.input_bounds[table], self.input_bounds[table + 1]
            for row in range(8):
                start = starts[table, first + row] - low
                for node in range(low, high):
                    self.slopes[start + node] += self.values[self.nodes + node, row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_product(self, total: Py_ssize_t, left: Py_ssize_t, right: Py_ssize_t) -> cython.void:
        """All is read before anything is written, so the compiler can use vector instructions."""
        a = self.values[total, 0] + self.values[left, 0] * self.values[right, 0]
        b = self.values[total, 1] + self.values[left, 1] * self.values[right, 1]
        c = self.values[total, 2] + self.values[left, 2] * self.values[right, 2]
        d = self.values[total, 3] + self.values[left, 3] * self.values[right, 3]
        e = self.values[total, 4] + self.values[left, 4] * self.values[right, 4]
        f = self.values[total, 5] + self.values[left, 5] * self.values[right, 5]
        g = self.values[total, 6] + self.values[left, 6] * self.values[right, 6]
        h = self.values[total, 7] + self.values[left, 7] * self.values[right, 7]
        self.values[total, 0], self.values[total, 1] = a, b
        self.values[total, 2], self.values[total, 3] = c, d
        self.values[total, 4], self.values[total, 5] = e, f
        self.values[total, 6], self.values[total, 7] = g, h

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _clear(self, first: Py_ssize_t, end: Py_ssize_t) -> cython.void:
        for node in range(first, end):
            for row in range(8):
                self.values[node, row] = 0.0


def _require_within(indices: Any, end: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < end:
        raise ValueError("An index lies outside the circuit.")
