# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Counting the cases in a family's table, with each of many candidates as one more parent.

Most variables are mostly in one state, so a pass over every row would be mostly wasted. Each
variable's states are therefore numbered so that the commonest is 0, and only the rows of the
others are listed. The counts of state 0 are what the other states leave.

    first_list[v]                    the list for state 1 of variable v; its other states follow
    rows[starts[n] : starts[n + 1]]  the rows in list n

A table's *fit* is a sum over its cells: of n log n for BIC, and of a log gamma for BDeu.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.math import lgamma, log

_MOST_CELLS = 2**27  # a cell's eight counters must be numbered within a C int


@cython.final
@cython.cclass
class FamilyFits:
    """`prior` is BDeu's number of equivalent cases, or 0 for BIC. It serves a single thread."""

    first_list: cython.int[::1]
    starts: cython.longlong[::1]
    rows: cython.int[::1]
    weights: double[::1]  # empty if each row is one case
    case_count: double
    prior: double
    # The rest describes the latest family. The child's state varies fastest among its cells.
    child_size: Py_ssize_t
    cell_count: Py_ssize_t
    cell_of_row: cython.int[::1]
    # Neighbouring rows often fall in one cell, and each addition would wait for the one before.
    # So a cell has eight counters, which the rows use in turn. All are zero between counts.
    counters: double[::1]
    totals: double[::1]  # the cases in each cell
    counts: double[::1]  # those of them in one state of a candidate
    remainders: double[::1]  # those of them in the candidate's states that are not yet counted

    def __init__(
        self,
        first_list: cython.int[::1],
        starts: cython.longlong[::1],
        rows: cython.int[::1],
        row_count: int,
        weights: double[::1],
        prior: float,
    ) -> None:
        if not (_divides(first_list, len(starts) - 1) and _divides(starts, len(rows))):
            raise ValueError("The lists of rows overlap, or pass the end.")
        if len(weights) not in (0, row_count) or not _are_below(rows, row_count):
            raise ValueError("A row is out of range.")
        if _repeats_a_row(first_list, starts, rows, np.full(row_count, -1, np.intc)):
            raise ValueError("A row has two states of one variable.")
        self.first_list, self.starts, self.rows = first_list, starts, rows
        self.weights, self.prior = weights, prior
        self.case_count = np.sum(weights) if len(weights) else row_count
        self.cell_of_row = np.zeros(row_count, np.intc)
        self._reserve(1)

    def _reserve(self, cell_count: int) -> None:
        self.counters = np.zeros(8 * cell_count)
        self.totals, self.counts, self.remainders = np.zeros((3, cell_count))

    def fits(self, family: cython.int[::1], candidates: cython.int[::1]) -> list[list[float]]:
        """The fits of the family's table and of its parents'. The child comes last in `family`.

        The first pair is for the family as it is. Each further pair has one candidate as one more
        parent.
        """
        variable_count: Py_ssize_t = len(self.first_list) - 1
        if not (_are_below(family, variable_count) and _are_below(candidates, variable_count)):
            raise ValueError("A variable is out of range.")
        cell_count: double = 1.0
        n: Py_ssize_t
        for n in range(family.shape[0]):
            cell_count *= self._size(family[n])
        if not len(family) or cell_count >= _MOST_CELLS:
            raise ValueError("The family is empty, or its table is too large.")
        if cell_count > len(self.totals):
            self._reserve(int(cell_count))
        results = np.zeros((len(candidates) + 1, 2))
        fits: double[:, ::1] = results
        with cython.nogil:
            self._place_rows(family)
            self._add_fits(self.totals, 1, fits, 0)
            for n in range(candidates.shape[0]):
                self._try_candidate(candidates[n], fits, n + 1)
        return results.tolist()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _size(self, variable: Py_ssize_t) -> cython.int:
        return self.first_list[variable + 1] - self.first_list[variable] + 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _place_rows(self, family: cython.int[::1]) -> cython.void:
        """Find each row's cell and each cell's total.

        All rows start in cell 0. Each member of the family in turn moves those that are not in its
        commonest state.
        """
        row: Py_ssize_t
        member: Py_ssize_t
        state: Py_ssize_t
        for row in range(self.cell_of_row.shape[0]):
            self.cell_of_row[row] = 0
        self.cell_count, self.totals[0] = 1, self.case_count
        for member in range(family.shape[0] - 1, -1, -1):
            for state in range(1, self._size(family[member])):
                list_number: Py_ssize_t = self.first_list[family[member]] + state - 1
                self._move_rows(list_number, cython.cast(cython.int, state * self.cell_count))
            self.cell_count *= self._size(family[member])
        self.child_size = self._size(family[family.shape[0] - 1])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _move_rows(self, list_number: Py_ssize_t, distance: cython.int) -> cython.void:
        """Move the rows of one list, and their counts, this many cells on."""
        entry: Py_ssize_t
        cell: Py_ssize_t
        for entry in range(self.starts[list_number], self.starts[list_number + 1]):
            row: Py_ssize_t = self.rows[entry]
            self._count_row(row, entry)
            self.cell_of_row[row] += distance
        self._empty_counters()
        for cell in range(self.cell_count):
            self.totals[cell] -= self.counts[cell]
            self.totals[cell + distance] = self.counts[cell]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _try_candidate(
        self, candidate: Py_ssize_t, fits: double[:, ::1], result: Py_ssize_t
    ) -> cython.void:
        """Count the family's cells for each state of a candidate, and add up their fits."""
        cell: Py_ssize_t
        list_number: Py_ssize_t
        entry: Py_ssize_t
        for cell in range(self.cell_count):
            self.remainders[cell] = self.totals[cell]
        for list_number in range(self.first_list[candidate], self.first_list[candidate + 1]):
            for entry in range(self.starts[list_number], self.starts[list_number + 1]):
                self._count_row(self.rows[entry], entry)
            self._empty_counters()
            self._add_fits(self.counts, self._size(candidate), fits, result)
            for cell in range(self.cell_count):
                self.remainders[cell] -= self.counts[cell]
        self._add_fits(self.remainders, self._size(candidate), fits, result)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_row(self, row: Py_ssize_t, turn: Py_ssize_t) -> cython.void:
        cell: Py_ssize_t = self.cell_of_row[row]
        self.counters[8 * cell + (turn & 7)] += self.weights[row] if self.weights.shape[0] else 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _empty_counters(self) -> cython.void:
        """Add up each cell's counters into `counts`, and set them to zero again."""
        cell: Py_ssize_t
        counter: Py_ssize_t
        for cell in range(self.cell_count):
            total: double = 0
            for counter in range(8 * cell, 8 * cell + 8):
                total += self.counters[counter]
                self.counters[counter] = 0
            self.counts[cell] = total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_fits(
        self, counts: double[::1], slices: double, fits: double[:, ::1], result: Py_ssize_t
    ) -> cython.void:
        """Adds the terms of one of a table's `slices`, and of that slice summed over the child."""
        configuration: Py_ssize_t
        cell: Py_ssize_t
        cell_prior: double = self.prior / (slices * self.cell_count)
        for configuration in range(self.cell_count // self.child_size):
            first: Py_ssize_t = configuration * self.child_size
            total: double = 0
            for cell in range(first, first + self.child_size):
                total += counts[cell]
                fits[result, 0] += _term(counts[cell], cell_prior)
            fits[result, 1] += _term(total, cell_prior * self.child_size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _term(count: double, prior: double) -> double:
    if count <= 0:  # A remainder of weights may be rounded to just under zero.
        return 0
    if prior == 0:
        return count * log(count)
    return lgamma(count + prior) - lgamma(prior)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _are_below(indices: cython.int[::1], end: Py_ssize_t) -> cython.bint:
    n: Py_ssize_t
    for n in range(indices.shape[0]):  # noqa: SIM110
        if not 0 <= indices[n] < end:
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _repeats_a_row(
    first_list: cython.int[::1],
    starts: cython.longlong[::1],
    rows: cython.int[::1],
    last_listed_by: cython.int[::1],
) -> cython.bint:
    """A row that one variable moved twice would land past the end of the table."""
    variable: cython.int
    entry: Py_ssize_t
    for variable in range(first_list.shape[0] - 1):
        for entry in range(starts[first_list[variable]], starts[first_list[variable + 1]]):
            if last_listed_by[rows[entry]] == variable:
                return True
            last_listed_by[rows[entry]] = variable
    return False


def _divides(bounds: Any, end: int) -> bool:
    """Whether the bounds cut the numbers below `end` into consecutive runs."""
    return bool(
        len(bounds) and np.min(bounds) == 0 and np.max(bounds) == end and all(np.diff(bounds) >= 0)
    )
