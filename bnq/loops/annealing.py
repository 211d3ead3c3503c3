# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Simulated annealing on a tree of pairwise contractions.

A move turns ((x, y), z) into ((x, z), y). That changes one array and the cost of two steps, and
it is judged by those alone. Each array's nodes are a row of one table.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double, longlong
from cython.cimports.libc.math import exp, log

SECONDS_PER_MOVE = 45e-9 if cython.compiled else 15e-6
_SPARE_WIDTH = 6  # how many more nodes than the widest one at the start an array may come to hold


@cython.final
@cython.cclass
class Annealer:
    """A step costs `per_entry` for each entry of its result, and `per_product` for each product."""

    per_entry: double
    per_product: double
    random: longlong
    leaf_count: Py_ssize_t
    sizes: double[::1]
    # For each array:
    children: Py_ssize_t[:, ::1]
    scopes: cython.int[:, ::1]
    widths: Py_ssize_t[::1]
    counts: double[::1]
    products: double[::1]
    # For each node, the number of the latest move in which these arrays held it:
    in_x: Py_ssize_t[::1]
    in_y: Py_ssize_t[::1]
    in_top: Py_ssize_t[::1]
    move: Py_ssize_t
    costly: Py_ssize_t[::1]

    def __init__(
        self, steps: Any, sizes: Any, per_entry: double = 0, per_product: double = 0, seed: int = 0
    ) -> None:
        if steps.is_hopeless:
            raise ValueError("A tree that was left unfinished cannot be annealed.")
        self.per_entry, self.per_product, self.random = per_entry, per_product, seed & 0x7FFFFFFF
        self.leaf_count, self.sizes, self.move = steps.leaf_count, sizes.astype(float), 0
        widths = np.diff(steps.starts)
        is_used = np.arange(widths.max() + _SPARE_WIDTH) < widths[:, None]
        scopes = np.zeros(is_used.shape, np.intc)
        scopes[is_used] = steps.nodes
        self.scopes, self.widths, self.counts = scopes, widths, steps.counts.copy()
        self.children = np.vstack([np.full((self.leaf_count, 2), -1, np.intp), steps.tree])
        self.products = steps.counts * np.append(np.zeros(self.leaf_count), steps.terms)
        self.in_x, self.in_y, self.in_top = np.zeros((3, len(sizes)), np.intp)
        self.costly = np.empty(len(widths), np.intp)

    def cost(self) -> float:
        """The cost of all the steps of the present tree."""
        total: double = 0.0
        with cython.nogil:
            for array in range(self.leaf_count, self.counts.shape[0]):
                total += self._cost(array)
        return float(total)

    def tree(self) -> Any:
        """The steps, depth first, so that few results wait for their step at a time."""
        steps: Py_ssize_t = self.leaf_count - 1
        tree: Py_ssize_t[:, ::1] = np.empty((steps, 2), np.intp)
        stack: Py_ssize_t[:, ::1] = np.empty((steps + 1, 3), np.intp)
        # Steps are numbered from the root down. The stack holds a result, and the step and the
        # side that take it.
        stack[0, 0], stack[0, 1], stack[0, 2] = 2 * steps, -1, 0
        depth: Py_ssize_t = 1
        with cython.nogil:
            for step in range(steps - 1, -1, -1):
                depth -= 1
                array, user = stack[depth, 0], stack[depth, 1]
                if user >= 0:
                    tree[user, stack[depth, 2]] = self.leaf_count + step
                for side in range(2):
                    tree[step, side] = child = self.children[array, side]
                    if child >= self.leaf_count:
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = child, step, side
                        depth += 1
        return np.asarray(tree)

    def try_moves(self, temperature: double, moves: Py_ssize_t, negligible: double) -> None:
        """Try about this many moves, on the steps whose cost is not negligible."""
        count: Py_ssize_t = 0
        with cython.nogil:
            for array in range(self.leaf_count, self.counts.shape[0]):
                if self._cost(array) > negligible:
                    self.costly[count] = array
                    count += 1
            for _ in range(1 + moves // (1 + count)):
                for position in range(count):
                    self._try_move(self.costly[position], temperature, negligible)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _cost(self, array: Py_ssize_t) -> double:
        return self.per_product * self.products[array] + self.per_entry * self.counts[array]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _try_move(self, top: Py_ssize_t, temperature: double, negligible: double) -> cython.void:
        """Rearrange the two steps under `top` at random, if the Metropolis rule accepts that."""
        # Of 31 random bits, the two highest choose the move, and the rest accept or reject it.
        self.random = (self.random * 1103515245 + 12345) & 0x7FFFFFFF
        side, inner_side = self.random >> 30, (self.random >> 29) & 1
        middle, z = self.children[top, side], self.children[top, 1 - side]
        if middle < self.leaf_count:
            return
        x, y = self.children[middle, inner_side], self.children[middle, 1 - inner_side]
        self.move += 1
        move = self.move
        for axis in range(self.widths[y]):
            self.in_y[self.scopes[y, axis]] = move
        for axis in range(self.widths[top]):
            self.in_top[self.scopes[top, axis]] = move
        # The new array (x, z) keeps the nodes that y or the top holds. A node of x alone or of z
        # alone is always among them, so it loses only those that x and z both hold.
        for axis in range(self.widths[x]):
            self.in_x[self.scopes[x, axis]] = move
        shared: double = 1.0
        summed: double = 1.0
        width: Py_ssize_t = self.widths[x] + self.widths[z]
        for axis in range(self.widths[z]):
            node = self.scopes[z, axis]
            if self.in_x[node] == move:
                shared *= self.sizes[node]
                width -= 1
                if self.in_y[node] != move and self.in_top[node] != move:
                    summed *= self.sizes[node]
                    width -= 1
        lower_products = self.counts[x] / shared * self.counts[z]
        count = lower_products / summed
        # Both trees sum the same nodes in their two steps together.
        terms = self.products[middle] / self.counts[middle] * self.products[top] / self.counts[top]
        upper_products = self.counts[top] * (terms / summed)
        before = self._cost(middle) + self.per_product * self.products[top]
        after = self.per_product * (lower_products + upper_products) + self.per_entry * count
        if after > before:
            chance = ((self.random & 0x1FFFFFFF) + 1) / 536870912.0
            if (after + negligible) * exp(temperature * log(chance)) >= before + negligible:
                return
        if width > self.scopes.shape[1]:
            return
        self._write_scope(middle, x, z)
        self.counts[middle], self.products[middle] = count, lower_products
        self.products[top] = upper_products
        self.children[middle, 0], self.children[middle, 1] = x, z
        self.children[top, 0], self.children[top, 1] = middle, y

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _write_scope(self, array: Py_ssize_t, x: Py_ssize_t, z: Py_ssize_t) -> cython.void:
        """Give `array` the nodes of x and z that the latest move leaves it."""
        width: Py_ssize_t = 0
        for axis in range(self.widths[x]):
            node = self.scopes[x, axis]
            if self.in_y[node] == self.move or self.in_top[node] == self.move:
                self.scopes[array, width] = node
                width += 1
        for axis in range(self.widths[z]):
            node = self.scopes[z, axis]
            if self.in_x[node] != self.move:
                self.scopes[array, width] = node
                width += 1
        self.widths[array] = width
