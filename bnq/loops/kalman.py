# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""Kalman's filter and smoother, in square-root form.

The state is a mean plus a root of its covariance times standard normal numbers u. A step adds fresh
ones, and Householder reflections turn all of them into three sets: those that the readings *fix*,
the next u, and a rest on which nothing later depends. The smoother walks back through those
reflections. No covariance is inverted or subtracted, so vague priors and terms without noise keep
their digits.

The reflections work on `rows`, which has a column for each normal number. It has a row for each
*error* (a formula less the reading of it, which is known to be 0), then for each member of the
state, and then, for the smoother, for each u before. This *update* does not depend on the readings'
values, so once the root stops changing it serves until the steps' matrix changes.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import fabs, log, sqrt

INFINITY = cython.declare(double, float("inf"))
_LOG_ROOT_TAU = cython.declare(double, log(2 * np.pi) / 2)
_NEGLIGIBLE = cython.declare(double, 1e-13)  # of a spread before conditioning; less is rounding
_SAME_READING = cython.declare(double, 1e-9)  # relative, for a reading that earlier ones settle
_SAME_ROW = cython.declare(double, 1e-14)  # relative, for a root or covariance that has settled
_LEAST_LENGTH = cython.declare(double, 1e-150)  # relative; the square of less would underflow
_LEAST_TERMS = cython.declare(double, 1e-3)  # so that a reading of 0 may have some rounding too
_TINY = cython.declare(double, 1e-300)


@cython.final
@cython.cclass
class Kalman:
    """Call `filter` until it is done, and then `smooth` likewise if that is wanted.

    A step's matrix has a row for each error and then for each member. Its columns are for the
    state before and then for fresh normal numbers. The constants are by step. Sequences lie end to
    end, and each starts from its entry of `ends` and `end_roots`, where it also leaves its last.
    """

    size: Py_ssize_t
    entries: double[::1]  # of all the matrices
    entry_starts: Py_ssize_t[::1]
    shapes: Py_ssize_t[:, ::1]
    choices: Py_ssize_t[::1]  # the matrix of each step
    error_constants: double[:, ::1]
    state_constants: double[:, ::1]
    bounds: Py_ssize_t[::1]  # the first step of each sequence, and then the total
    sequence: Py_ssize_t
    filtered: Py_ssize_t  # steps so far
    unsmoothed: Py_ssize_t
    will_smooth: bint
    mean: double[::1]
    root: double[:, ::1]
    # The current update.
    rows: double[:, ::1]
    columns: Py_ssize_t
    errors: Py_ssize_t
    fixed_count: Py_ssize_t
    is_noisy: cython.uchar[::1]  # for each error: whether the ones before leave it some spread
    log_constant: double  # of the readings' density
    is_steady: bint  # whether it left the root, or on the way back the covariance, as it was
    spreads: double[::1]  # of each row before the reflections
    row_sizes: double[::1]  # the sum of the magnitudes in each row of the root
    reflector: double[::1]  # Householder's vector
    fixed: double[::1]  # the values of the normal numbers that the readings fix
    fixed_sizes: double[::1]  # of the terms behind each, which bound its rounding
    moved: double[::1]  # the next mean or shift, while the last is still needed
    variance: double[::1]  # of each member
    # What the smoother needs of each distinct update, and of each step.
    update_count: Py_ssize_t
    update_at: Py_ssize_t[::1]  # by step
    roots: double[:, :, ::1]
    back_next: double[:, :, ::1]  # the u before, by the next u
    back_rest: double[:, :, ::1]  # the covariance of what is left of it
    back_fixed: double[:, ::1]  # by step: what the fixed numbers add to it
    shift: double[::1]  # the smoothed mean of u
    covariance: double[:, ::1]  # of u
    product: double[:, ::1]
    means = cython.declare(double[:, ::1], visibility="readonly")  # by member and step
    variances = cython.declare(double[:, ::1], visibility="readonly")
    log_evidence = cython.declare(double[::1], visibility="readonly")
    ends = cython.declare(double[:, ::1], visibility="readonly")
    end_roots = cython.declare(double[:, :, ::1], visibility="readonly")

    def __init__(
        self,
        *,
        matrices: Any,
        choices: Any,
        error_constants: Any,
        state_constants: Any,
        firsts: Any,
        means: Any,
        roots: Any,
        smooth: bool,
    ) -> None:
        steps, size = state_constants.shape
        shapes = np.array([matrix.shape for matrix in matrices], np.intp)
        bounds = np.append(firsts, steps).astype(np.intp)
        if not (
            bounds[0] == 0
            and np.diff(bounds).min() > 0
            and len(choices) == len(error_constants) == steps
            and 0 <= choices.min() <= choices.max() < len(matrices)
            and shapes.min() >= size > 0
            and shapes[:, 0].max() <= size + error_constants.shape[1]
            and means.shape == (len(firsts), size)
            and roots.shape == (len(firsts), size, size)
        ):
            raise ValueError("The arrays of these steps do not fit together.")
        self.size, self.shapes, self.bounds, self.will_smooth = size, shapes, bounds, smooth
        self.entries = np.concatenate(matrices, axis=None, dtype=float)
        self.entry_starts = shapes.prod(1).cumsum() - shapes.prod(1)
        self.choices = np.array(choices, np.intp)
        self.error_constants = np.ascontiguousarray(error_constants, float)
        self.state_constants = np.ascontiguousarray(state_constants, float)
        self.ends, self.end_roots = np.array(means, float), np.array(roots, float)
        self.sequence = self.filtered = self.update_count = 0
        self.unsmoothed = kept = steps if smooth else 0
        most = shapes.max() + size
        self.rows, self.is_noisy = np.zeros((most, most)), np.zeros(most, np.uint8)
        self.spreads, self.reflector, self.fixed, self.fixed_sizes = np.zeros((4, most))
        self.mean, self.moved, self.variance, self.shift, self.row_sizes = np.zeros((5, size))
        self.root, self.covariance, self.product = np.zeros((3, size, size))
        self.roots, self.back_next, self.back_rest = np.empty((3, kept, size, size))
        self.update_at, self.back_fixed = np.empty(kept, np.intp), np.empty((kept, size))
        self.means, self.variances = np.empty((2, size, steps))
        self.log_evidence = np.empty(steps)

    def filter(self, most_steps: Py_ssize_t) -> bool:
        """Goes forward, and says whether any steps are left."""
        step: Py_ssize_t
        stop = self.filtered + min(max(most_steps, 1), self.choices.shape[0] - self.filtered)
        with cython.nogil:
            for step in range(self.filtered, stop):
                if step == self.bounds[self.sequence]:
                    self._open()
                choice = self.choices[step]
                if not self.is_steady or choice != self.choices[step - 1]:
                    self._fill_rows(choice)
                    self._triangulate()
                    self._take_root()
                    if self.will_smooth:
                        self._keep_update()
                self._move_mean(step, choice)
                if step + 1 == self.bounds[self.sequence + 1]:
                    self._close()
        self.filtered = stop
        return stop < self.choices.shape[0]

    def smooth(self, most_steps: Py_ssize_t) -> bool:
        """Goes backward, and says whether any steps are left."""
        step: Py_ssize_t
        if self.filtered < self.choices.shape[0]:
            raise ValueError("Smoothing must wait until every step is filtered.")
        stop = max(self.unsmoothed - max(most_steps, 1), 0)
        with cython.nogil:
            for step in range(self.unsmoothed - 1, stop - 1, -1):
                update = self.update_at[step]
                if step + 1 == self.bounds[self.sequence]:
                    self.sequence -= 1
                    self._forget_later_steps()
                    continue
                self._shift_back(step + 1)
                following = self.update_at[step + 1]
                if not self.is_steady or update != following:
                    self._covariance_back(following)
                    self._smoothed_variance(update)
                    if update != following:
                        self.is_steady = False
                for i in range(self.size):
                    correction: double = 0.0
                    for k in range(i + 1):
                        correction += self.roots[update, i, k] * self.shift[k]
                    self.means[i, step] += correction
                    self.variances[i, step] = self.variance[i]
        self.unsmoothed = stop
        return stop > 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _open(self) -> cython.void:
        """Starts a sequence from its own mean and root."""
        self.is_steady = False
        for i in range(self.size):
            self.mean[i] = self.ends[self.sequence, i]
            for k in range(self.size):
                self.root[i, k] = self.end_roots[self.sequence, i, k]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _close(self) -> cython.void:
        """Notes the mean and the root with which the sequence ends."""
        for i in range(self.size):
            self.ends[self.sequence, i] = self.mean[i]
            for k in range(self.size):
                self.end_roots[self.sequence, i, k] = self.root[i, k]
        self.sequence += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _fill_rows(self, choice: Py_ssize_t) -> cython.void:
        """Writes the step's matrix times the root, which is lower triangular, into `rows`.

        Columns of zeros are added if need be, so that each row has a pivot.
        """
        size, height, width = self.size, self.shapes[choice, 0], self.shapes[choice, 1]
        self.errors, self.columns = height - size, max(width, height)
        for i in range(size):
            self.row_sizes[i] = 0.0
            for k in range(i + 1):
                self.row_sizes[i] += fabs(self.root[i, k])
        for row in range(height):
            start = self.entry_starts[choice] + row * width
            spread: double = 0.0
            for column in range(size):
                total: double = 0.0
                for i in range(column, size):
                    total += self.entries[start + i] * self.root[i, column]
                self.rows[row, column] = total
                spread += fabs(self.entries[start + column]) * self.row_sizes[column]
            for column in range(size, self.columns):
                self.rows[row, column] = self.entries[start + column] if column < width else 0.0
                spread += fabs(self.rows[row, column])
            self.spreads[row] = spread
        for i in range(size if self.will_smooth else 0):
            for column in range(self.columns):
                self.rows[height + i, column] = 1.0 if column == i else 0.0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _triangulate(self) -> cython.void:
        """An LQ factorisation of `rows`.

        An error that has no spread left fixes no number, and is only checked.
        """
        self.fixed_count, self.log_constant = 0, 0.0
        for error in range(self.errors):
            self.is_noisy[error] = self._reflect(error, self.fixed_count, _NEGLIGIBLE)
            if self.is_noisy[error]:
                self.log_constant -= log(self.rows[error, self.fixed_count]) + _LOG_ROOT_TAU
                self.fixed_count += 1
        for i in range(self.size):
            self._reflect(self.errors + i, self.fixed_count + i, _LEAST_LENGTH)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _reflect(self, row: Py_ssize_t, pivot: Py_ssize_t, least: double) -> bint:
        """Gathers the row's later entries into a positive one at `pivot`; the rows below follow.

        If they come to less than `least` of the row's spread, it sets them to zero and says no.
        """
        other: Py_ssize_t
        end: Py_ssize_t = self.columns
        while end > pivot + 1 and self.rows[row, end - 1] == 0:
            end -= 1
        spread: double = max(self.spreads[row], _TINY)
        scale: double = 1 / spread  # The squares of scaled entries cannot overflow.
        squares: double = 0.0
        for column in range(pivot, end):
            entry = self.rows[row, column] * scale
            self.reflector[column], self.rows[row, column] = entry, 0.0
            squares += entry * entry
        length: double = sqrt(squares)
        if length <= least:
            return False
        self.rows[row, pivot] = length * spread
        sign: double = 1.0 if self.reflector[pivot] > 0 else -1.0
        self.reflector[pivot] += sign * length
        factor: double = 1 / (length * fabs(self.reflector[pivot]))
        for other in range(row + 1, self.errors + self.size * (2 if self.will_smooth else 1)):
            along: double = 0.0
            for column in range(pivot, end):
                along += self.rows[other, column] * self.reflector[column]
            along *= factor
            for column in range(pivot + 1, end):
                self.rows[other, column] -= along * self.reflector[column]
            self.rows[other, pivot] = sign * (
                along * self.reflector[pivot] - self.rows[other, pivot]
            )
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _take_root(self) -> cython.void:
        """Reads the new root off the reflected rows, and notes whether it has changed."""
        self.is_steady = True
        for i in range(self.size):
            row = self.errors + i
            row_size: double = 0.0
            for k in range(i + 1):
                row_size += fabs(self.rows[row, self.fixed_count + k])
            is_rounding: bint = row_size <= _NEGLIGIBLE / 100 * self.spreads[row]
            change: double = 0.0
            variance: double = 0.0
            for k in range(i + 1):
                entry: double = 0.0 if is_rounding else self.rows[row, self.fixed_count + k]
                change += fabs(entry - self.root[i, k])
                variance += entry * entry
                self.root[i, k] = entry
            self.variance[i] = variance
            if change > _SAME_ROW * row_size:
                self.is_steady = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _keep_update(self) -> cython.void:
        """Stores what the smoother will need of the current update."""
        update, top, rest = self.update_count, self.errors + self.size, self.fixed_count + self.size
        for i in range(self.size):
            for k in range(self.size):
                self.roots[update, i, k] = self.root[i, k]
                self.back_next[update, i, k] = self.rows[top + i, self.fixed_count + k]
            for k in range(i + 1):
                total: double = 0.0
                for column in range(rest, self.columns):
                    total += self.rows[top + i, column] * self.rows[top + k, column]
                self.back_rest[update, i, k] = total
        self.update_count += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _move_mean(self, step: Py_ssize_t, choice: Py_ssize_t) -> cython.void:
        """Predicts the mean, corrects it by the readings, and writes the step's answers."""
        size, width, start = self.size, self.shapes[choice, 1], self.entry_starts[choice]
        self.log_evidence[step] = self._fix_numbers(step, start, width)
        for i in range(size):
            row = self.errors + i
            total: double = self.state_constants[step, i]
            for k in range(size):
                total += self.entries[start + row * width + k] * self.mean[k]
            self.moved[i] = total + self._fixed_part(row, self.fixed_count)
        for i in range(size):
            self.mean[i] = self.moved[i]
            self.means[i, step], self.variances[i, step] = self.mean[i], self.variance[i]
        if self.will_smooth:
            self.update_at[step] = self.update_count - 1
            for i in range(size):
                self.back_fixed[step, i] = self._fixed_part(
                    self.errors + size + i, self.fixed_count
                )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _fix_numbers(self, step: Py_ssize_t, start: Py_ssize_t, width: Py_ssize_t) -> double:
        """Solves for the numbers that bring the errors to 0, and returns their log density."""
        count: Py_ssize_t = 0
        log_density: double = self.log_constant
        for error in range(self.errors):
            miss: double = self.error_constants[step, error]
            terms_size: double = fabs(miss) + _LEAST_TERMS  # Rounding is in proportion to this.
            for k in range(self.size):
                term = self.entries[start + error * width + k] * self.mean[k]
                miss += term
                terms_size += fabs(term)
            miss += self._fixed_part(error, count)
            for k in range(count):
                terms_size += fabs(self.rows[error, k]) * self.fixed_sizes[k]
            if self.is_noisy[error]:
                self.fixed[count] = -miss / self.rows[error, count]
                self.fixed_sizes[count] = terms_size / self.rows[error, count]
                log_density -= self.fixed[count] * self.fixed[count] / 2
                count += 1
            elif fabs(miss) > _SAME_READING * terms_size:
                log_density = -INFINITY
        return log_density

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _fixed_part(self, row: Py_ssize_t, count: Py_ssize_t) -> double:
        total: double = 0.0
        for k in range(count):
            total += self.rows[row, k] * self.fixed[k]
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _forget_later_steps(self) -> cython.void:
        """At a sequence's last step, u is still standard normal."""
        self.is_steady = False
        for i in range(self.size):
            self.shift[i] = 0.0
            for k in range(self.size):
                self.covariance[i, k] = 1.0 if i == k else 0.0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _shift_back(self, step: Py_ssize_t) -> cython.void:
        """Takes the smoothed mean of u from this step to the one before it."""
        update = self.update_at[step]
        for i in range(self.size):
            total: double = self.back_fixed[step, i]
            for k in range(self.size):
                total += self.back_next[update, i, k] * self.shift[k]
            self.moved[i] = total
        for i in range(self.size):
            self.shift[i] = self.moved[i]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _covariance_back(self, update: Py_ssize_t) -> cython.void:
        """Takes the smoothed covariance of u back a step, and notes whether it has changed."""
        total: double
        for i in range(self.size):
            for j in range(self.size):
                total = 0.0
                for k in range(self.size):
                    total += self.back_next[update, i, k] * self.covariance[j, k]
                self.product[i, j] = total
        self.is_steady = True
        for i in range(self.size):
            change: double = 0.0
            row_size: double = 0.0
            for j in range(i + 1):
                total = self.back_rest[update, i, j]
                for k in range(self.size):
                    total += self.product[i, k] * self.back_next[update, j, k]
                change += fabs(total - self.covariance[i, j])
                row_size += fabs(total)
                self.covariance[i, j], self.covariance[j, i] = total, total
            if change > _SAME_ROW * row_size:
                self.is_steady = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _smoothed_variance(self, update: Py_ssize_t) -> cython.void:
        """The diagonal of the root times the covariance of u times the root's transpose."""
        for i in range(self.size):
            variance: double = 0.0
            for j in range(i + 1):
                total: double = 0.0
                for k in range(i + 1):
                    total += self.covariance[j, k] * self.roots[update, i, k]
                variance += total * self.roots[update, i, j]
            self.variance[i] = max(variance, 0.0)
