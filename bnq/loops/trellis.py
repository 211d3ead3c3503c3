# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""The recursions of a hidden Markov model: forward-backward, and Viterbi's.

Sequences lie end to end, and `bounds` has the step at which each starts, and then the total. A
step's *kind* picks its emission, and its number in the sequence picks the *phase* of the
transition. A sequence's *opening* is the belief before its first step.

A transition is held in two forms, both without its zeros. Its *arcs* list the ways into each state.
Its *blocks* list the ways into four states at a time, whose sums the processor does side by side.

A belief can sink far below the smallest float and still come back, as one about a static variable
does. Such a number is *deep*: a mantissa between `UNIT` and 1, times `UNIT` to the power of a whole
depth. So no belief is rounded to zero, and zero means "impossible".

Most steps are *plain*. They leave each state's depth as it is, and take the mantissas through a
transition that has been rescaled for those depths. When a mantissa drifts out of range, a slower
*deep* step gives each state a new depth.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, uchar
from cython.cimports.libc.math import log

UNIT = cython.declare(double, 2.0**-250)
LOG_UNIT = cython.declare(double, log(UNIT))
INFINITY = cython.declare(double, float("inf"))
# Plain steps let a mantissa drift half a depth out of its range, so that deep steps are rare.
_LOWEST_MANTISSA = cython.declare(double, 2.0**-375)
_HIGHEST_MANTISSA = cython.declare(double, 2.0**125)
_STEEPEST_ARC = cython.declare(double, 2.0)  # in depths; a steeper one could overflow when rescaled
_DEEPEST_FLOAT = cython.declare(double, 5.0)  # a depth below which no float is left
_AS_GIVEN = cython.declare(Py_ssize_t, 0)  # the two versions of a matrix's entries
_RESCALED = cython.declare(Py_ssize_t, 1)
_NEGLIGIBLE = cython.declare(double, 1e-300)  # a posterior; smaller floats are slow on some chips
_LOWEST_SCORE = cython.declare(double, -1000.0)  # a logarithm; lower ones have fewer decimals


class Sequences:
    """What is observed, checked so that no index can lie outside its array.

    `log_emissions` is by kind and state, with no entry above 0, and `log_units` has what was taken
    from each kind to make it so. `log_openings` is by sequence and state, or has one row for all.
    """

    def __init__(
        self,
        *,
        log_emissions: Any,
        log_units: Any,
        kinds: Any,
        numbers: Any,
        phase_starts: Any,
        firsts: Any,
        log_openings: Any,
    ) -> None:
        self.log_emissions = np.require(log_emissions, float, ("C", "W"))
        self.log_units = np.require(log_units, float, ("C", "W"))
        self.log_openings = np.require(log_openings, float, ("C", "W"))
        self.kinds = np.require(kinds, np.intc, ("C", "W"))
        self.numbers = np.require(numbers, np.intp, ("C", "W"))
        self.phase_starts = np.array(phase_starts, np.intp)
        self.bounds = np.append(firsts, len(kinds)).astype(np.intp)
        kind_count, self.size = self.log_emissions.shape
        if not (
            self.bounds[0] == 0
            and np.diff(self.bounds).min() > 0
            and kinds.min() >= 0
            and kinds.max() < kind_count == len(log_units)
            and len(numbers) == len(kinds)
            and self.log_openings.shape in ((1, self.size), (len(firsts), self.size))
        ):
            raise ValueError("The arrays of these sequences do not fit together.")


def _mantissas_and_depths(logs: Any) -> tuple[Any, Any]:
    """The deep form of the numbers that have these logarithms."""
    if logs.min(initial=0) > LOG_UNIT:
        return np.exp(logs), np.zeros(logs.shape)
    is_possible = logs > -INFINITY
    depths = np.where(is_possible, np.floor(np.minimum(logs, 0) / LOG_UNIT), 0)
    # The clipping matters only for a logarithm that is too large to have any decimals.
    return np.exp(np.clip(logs - depths * LOG_UNIT, LOG_UNIT, 0)) * is_possible, depths


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _plain(mantissa: double, depth: double) -> double:
    """The number as one float. Its depth may be a little below zero."""
    if depth > _DEEPEST_FLOAT:
        return 0.0
    while depth > 0:
        mantissa *= UNIT
        depth -= 1
    while depth < 0:
        mantissa /= UNIT
        depth += 1
    return mantissa


@cython.final
@cython.cclass
class _SparseMatrices:
    """Matrices by phase, row and column. A block has one column's entries in four rows."""

    starts: Py_ssize_t[:, ::1]  # by phase and four rows, with one more for the end
    columns: cython.int[::1]
    entries: double[:, :, ::1]  # by version, block and row

    def __init__(self, matrices: Any, zero: float, versions: int) -> None:
        phases, size, _ = matrices.shape
        padded = np.full((phases, (size + 3) // 4 * 4, size), zero)
        padded[:, :size] = matrices
        in_fours = padded.reshape(phases, -1, 4, size)
        is_block = in_fours.max(2) > zero
        self.starts, self.columns = _starts_and_sources(is_block)
        self.entries = in_fours.swapaxes(2, 3)[is_block][None].repeat(versions, 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def multiply(
        self, version: Py_ssize_t, phase: Py_ssize_t, vector: double[::1], sums: double[:, ::1]
    ) -> cython.void:
        for four in range(self.starts.shape[1] - 1):
            a: double = 0.0
            b: double = 0.0
            c: double = 0.0
            d: double = 0.0
            for block in range(self.starts[phase, four], self.starts[phase, four + 1]):
                factor = vector[self.columns[block]]
                a += factor * self.entries[version, block, 0]
                b += factor * self.entries[version, block, 1]
                c += factor * self.entries[version, block, 2]
                d += factor * self.entries[version, block, 3]
            sums[four, 0], sums[four, 1], sums[four, 2], sums[four, 3] = a, b, c, d

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def rescale(self, phase: Py_ssize_t, depths: double[::1], sign: double) -> cython.void:
        """Sinks each entry by its column's depth less its row's. A transpose has the `sign` -1."""
        for four in range(self.starts.shape[1] - 1):
            for block in range(self.starts[phase, four], self.starts[phase, four + 1]):
                for row in range(4):
                    entry = self.entries[_AS_GIVEN, block, row]
                    if entry > 0:
                        depth = sign * (depths[self.columns[block]] - depths[4 * four + row])
                        entry = _plain(entry, depth)
                    self.entries[_RESCALED, block, row] = entry


@cython.cclass
class _Trellis:
    """What both recursions share.

    `log_matrices` is by phase, state and the state before. Vectors are padded to `width`.
    """

    size: Py_ssize_t
    width: Py_ssize_t
    kinds: cython.int[::1]
    numbers: Py_ssize_t[::1]
    phase_starts: Py_ssize_t[::1]
    bounds: Py_ssize_t[::1]
    sequence: Py_ssize_t  # the one that the next step belongs to
    arc_starts: Py_ssize_t[:, ::1]  # by phase and state, with one more for the end
    arc_sources: cython.int[::1]
    arc_logs: double[::1]

    def __init__(self, log_matrices: Any, sequences: Any) -> None:
        phases, size = len(sequences.phase_starts), sequences.size
        if log_matrices.shape != (phases, size, size) or not log_matrices.size:
            raise ValueError("The transitions do not fit these sequences.")
        self.size, self.width = size, (size + 3) // 4 * 4
        self.kinds, self.numbers = sequences.kinds, sequences.numbers
        self.phase_starts, self.bounds = sequences.phase_starts, sequences.bounds
        self.sequence = 0
        is_arc = log_matrices > -INFINITY
        self.arc_starts, self.arc_sources = _starts_and_sources(is_arc)
        self.arc_logs = log_matrices[is_arc]

    @cython.final
    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _phase_at(self, step: Py_ssize_t) -> Py_ssize_t:
        phase = self.phase_starts.shape[0] - 1
        while phase > 0 and self.numbers[step] < self.phase_starts[phase]:
            phase -= 1
        return phase


def _starts_and_sources(is_present: Any) -> tuple[Any, Any]:
    """Compressed rows, for a matrix in each phase."""
    counts = is_present.sum(2, dtype=np.intp)
    ends = counts.cumsum().reshape(counts.shape)
    starts = np.ascontiguousarray(np.hstack([ends - counts, ends[:, -1:]]))
    sources = np.broadcast_to(np.arange(is_present.shape[2], dtype=np.intc), is_present.shape)
    return starts, sources[is_present]


@cython.final
@cython.cclass
class ForwardBackward(_Trellis):
    """The forward-backward algorithm. Call `filter` until it is done, and then `smooth` likewise.

    `posteriors`, by state and step, is filled only if it is `kept`. With a weight for each
    sequence, smoothing also adds up the expected transitions.
    """

    filtered: Py_ssize_t  # steps so far
    unsmoothed: Py_ssize_t
    will_smooth: bint
    is_kept: bint
    is_counting: bint
    forward: _SparseMatrices
    backward: _SparseMatrices
    arc_mantissas: double[::1]
    arc_depths: double[::1]
    emissions: double[:, ::1]  # mantissas
    emission_depths: double[:, ::1]
    log_units: double[::1]
    openings: double[:, ::1]  # mantissas
    opening_depths: double[:, ::1]
    weights: double[::1]
    # The current filtered belief. During plain steps, its mantissas are `running` over `total`.
    mantissas: double[::1]
    depths: double[::1]
    belief: double[::1]  # the same in plain floats, for a deep step
    running: double[::1]
    total: double
    is_settled: bint  # whether the last step suggests that the next one can be plain
    depth_factors: double[::1]  # `UNIT` to the power of each state's depth
    rescaled_for: double[:, ::1]  # by phase and state: the depths that the matrices now suit
    sums: double[::1]  # of a product with the transition
    sums_in_fours: double[:, ::1]  # the same memory, so that the compiler sees four neighbours
    sum_depths: double[::1]
    # Each step's chance is its entry here times a factor. `log_evidence` starts as that factor's.
    chances: double[::1]
    # These serve the way back. Until then, `posteriors` holds the filtered mantissas.
    was_deep: uchar[::1]
    depth_rows: Py_ssize_t  # how many rows of `past_depths` are in use
    past_depths: double[:, ::1]  # a row for each deep step, which holds until the next one
    smoothed: double[::1]
    has_gains: bint  # whether `sums` stands for `smoothed`, as its ratio to the filtered mantissas
    ratios: double[::1]  # the smoothed belief over the predicted one
    deep_shares: double[::1]
    block_counts: double[:, ::1]
    deep_counts: double[:, :, ::1]  # by phase, state and the state before
    posteriors = cython.declare(double[:, ::1], visibility="readonly")
    log_evidence = cython.declare(double[::1], visibility="readonly")  # of each step
    log_ends = cython.declare(double[:, ::1], visibility="readonly")  # each sequence's last belief

    def __init__(
        self, log_matrices: Any, sequences: Any, kept: bool, smooth: bool, weights: Any = None
    ) -> None:
        _Trellis.__init__(self, log_matrices, sequences)
        steps, count, size = len(sequences.kinds), len(sequences.bounds) - 1, self.size
        self.is_kept, self.will_smooth = kept or smooth, smooth
        self.is_counting = weights is not None
        self.filtered, self.unsmoothed = 0, steps if smooth else 0
        self.weights = np.ones(count) * (1.0 if weights is None else weights)
        if len(self.weights) != count:
            raise ValueError("Each sequence needs one weight.")
        matrices = np.exp(log_matrices)
        self.forward = _SparseMatrices(matrices, zero=0.0, versions=2)
        self.backward = _SparseMatrices(matrices.mT, zero=0.0, versions=2)
        self.rescaled_for = np.zeros((len(matrices), size))
        self.arc_mantissas, self.arc_depths = _mantissas_and_depths(np.asarray(self.arc_logs))
        self.emissions, self.emission_depths = _mantissas_and_depths(sequences.log_emissions)
        self.openings, self.opening_depths = _mantissas_and_depths(sequences.log_openings)
        self.log_units = sequences.log_units
        self.belief, self.mantissas, self.depths = np.zeros((3, self.width))
        self.sums, self.sum_depths, self.smoothed = np.zeros((3, self.width))
        self.ratios, self.deep_shares, self.running, self.depth_factors = np.zeros((4, self.width))
        self.sums_in_fours = np.reshape(self.sums, (-1, 4))
        self.chances, self.depth_rows = np.empty(steps), 0
        self.was_deep = np.zeros(self.unsmoothed, np.uint8)
        self.past_depths = np.empty((self.unsmoothed, size))
        self.posteriors = np.empty((size, steps if self.is_kept else 0))
        self.log_evidence, self.log_ends = np.empty(steps), np.empty((count, size))
        self.block_counts = np.zeros((len(self.forward.columns), 4))
        self.deep_counts = np.zeros(log_matrices.shape)

    def filter(self, most_steps: Py_ssize_t) -> bool:
        """Goes forward, and says whether any steps are left."""
        start: Py_ssize_t = self.filtered
        stop: Py_ssize_t = start + min(max(most_steps, 1), self.kinds.shape[0] - start)
        step: Py_ssize_t = start
        with cython.nogil:
            while step < stop:
                if step == self.bounds[self.sequence]:
                    self._open()
                end = self.bounds[self.sequence + 1]
                if self.is_settled:
                    step = self._filter_plainly(step, min(stop, end))
                else:
                    self._filter_deeply(step)
                    step += 1
                if step == end:
                    self._close()
                    self.sequence += 1
        # NumPy takes many logarithms at once in a fraction of the time.
        np.asarray(self.log_evidence)[start:stop] += np.log(np.asarray(self.chances)[start:stop])
        self.filtered = stop
        return stop < self.kinds.shape[0]

    def smooth(self, most_steps: Py_ssize_t) -> bool:
        """Goes backward, and says whether any steps are left."""
        if self.filtered < self.kinds.shape[0]:
            raise ValueError("Smoothing must wait until every step is filtered.")
        stop: Py_ssize_t = max(self.unsmoothed - max(most_steps, 1), 0)
        step: Py_ssize_t = self.unsmoothed - 1
        with cython.nogil:
            while step >= stop:
                if step + 1 == self.bounds[self.sequence]:
                    self.sequence -= 1
                    self._recall(step)
                    self.has_gains = False
                    for state in range(self.size):
                        self.smoothed[state] = self.belief[state]
                if self.was_deep[step]:
                    self._smooth_deeply(step)
                    step -= 1
                else:
                    step = self._smooth_plainly(step, stop)
        self.unsmoothed = stop
        return stop > 0

    def transitions(self) -> Any:
        """After smoothing: the expected counts, by phase, state and the state before."""
        counts: double[:, :, ::1] = np.array(self.deep_counts)
        blocks: _SparseMatrices = self.forward
        for phase in range(counts.shape[0]):
            for state in range(self.size):
                four, row = state // 4, state % 4
                for block in range(blocks.starts[phase, four], blocks.starts[phase, four + 1]):
                    counts[phase, state, blocks.columns[block]] += self.block_counts[block, row]
        return np.asarray(counts)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _open(self) -> cython.void:
        """Makes the sequence's opening the current belief. Its first step is always deep."""
        row = min(self.sequence, self.openings.shape[0] - 1)
        for state in range(self.size):
            self._set_belief(state, self.openings[row, state], self.opening_depths[row, state])
        self.is_settled = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _close(self) -> cython.void:
        """Notes the belief with which the sequence ends."""
        for state in range(self.size):
            mantissa = self.running[state] / self.total
            self.log_ends[self.sequence, state] = (
                log(mantissa) + self.depths[state] * LOG_UNIT if mantissa > 0 else -INFINITY
            )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _set_belief(self, state: Py_ssize_t, mantissa: double, depth: double) -> cython.void:
        """Brings a mantissa that has drifted back between `UNIT` and 1."""
        if 0 < mantissa < UNIT:
            mantissa, depth = mantissa / UNIT, depth + 1
        elif mantissa > 1 and depth > 0:
            mantissa, depth = mantissa * UNIT, depth - 1
        self.mantissas[state], self.depths[state] = mantissa, depth
        self.belief[state] = _plain(mantissa, depth)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rescale(self, phase: Py_ssize_t) -> bint:
        """Fits the phase's matrices to the current depths, and says whether that was possible."""
        is_same: bint = True
        for state in range(self.size):
            if self.depths[state] != self.rescaled_for[phase, state]:
                is_same = False
        if is_same:
            return True
        for state in range(self.size):
            for arc in range(self.arc_starts[phase, state], self.arc_starts[phase, state + 1]):
                if not self.depths[state] - self.depths[self.arc_sources[arc]] <= _STEEPEST_ARC:
                    return False
        self.forward.rescale(phase, self.depths, 1.0)
        self.backward.rescale(phase, self.depths, -1.0)
        for state in range(self.size):
            self.rescaled_for[phase, state] = self.depths[state]
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _predict_deeply(self, phase: Py_ssize_t, state: Py_ssize_t) -> tuple[double, double]:
        """One state's sum, as a mantissa and a depth."""
        total: double = 0.0
        least_depth: double = INFINITY
        for arc in range(self.arc_starts[phase, state], self.arc_starts[phase, state + 1]):
            source = self.arc_sources[arc]
            term = self.mantissas[source] * self.arc_mantissas[arc]
            depth = self.depths[source] + self.arc_depths[arc]
            if term < UNIT:
                if term == 0:
                    continue
                term, depth = term / UNIT, depth + 1
            if depth == least_depth:
                total += term
            elif depth < least_depth:
                total = term + total * UNIT if depth + 1 == least_depth else term
                least_depth = depth
            elif depth == least_depth + 1:
                total += term * UNIT
        return total, least_depth

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _filter_plainly(self, step: Py_ssize_t, stop: Py_ssize_t) -> Py_ssize_t:
        """Does plain steps of one phase for as long as it can, and returns the next step."""
        phase = self._phase_at(step)
        if not self._rescale(phase):
            self._unsettle(self.running, self.total)
            return step
        for state in range(self.size):
            self.depth_factors[state] = _plain(1.0, self.depths[state])
        total: double = self.total
        while step < stop and self._phase_at(step) == phase:
            self.forward.multiply(_RESCALED, phase, self.running, self.sums_in_fours)
            kind, scale, total_before = self.kinds[step], 1 / total, total
            total = 0.0
            largest: double = 0.0
            is_in_range: bint = True
            for state in range(self.size):
                emission = self.emissions[kind, state]
                mantissa = self.sums[state] * emission * scale
                if mantissa < _LOWEST_MANTISSA and emission > 0:
                    is_in_range = False
                if self.emission_depths[kind, state] > 0:
                    is_in_range = False
                self.mantissas[state] = self.running[state]  # in case this step must be undone
                self.running[state] = mantissa
                total += mantissa * self.depth_factors[state]
                largest = max(mantissa, largest)
            if not (is_in_range and total >= UNIT and largest <= total * _HIGHEST_MANTISSA):
                self._unsettle(self.mantissas, total_before)
                return step
            self.chances[step], self.log_evidence[step] = total, self.log_units[kind]
            if self.will_smooth:
                scale = 1 / total
                for state in range(self.size):
                    self.posteriors[state, step] = self.running[state] * scale
            elif self.is_kept:  # Dividing is slower, but gives a certain state exactly 1.
                for state in range(self.size):
                    share = self.running[state] / total
                    self.posteriors[state, step] = share * self.depth_factors[state]
            step += 1
        self.total = total
        return step

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _unsettle(self, mantissas: double[::1], total: double) -> cython.void:
        """Ends a run of plain steps, and readies its last belief for a deep step."""
        for state in range(self.size):
            self._set_belief(state, mantissas[state] / total, self.depths[state])
        self.is_settled = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _filter_deeply(self, step: Py_ssize_t) -> cython.void:
        """One step with depths. Only a sum that is too small for plain floats is done by arcs."""
        mantissa: double
        depth: double
        least_depth: double = INFINITY
        phase, kind = self._phase_at(step), self.kinds[step]
        is_settled: bint = True
        self.forward.multiply(_AS_GIVEN, phase, self.belief, self.sums_in_fours)
        for state in range(self.size):
            mantissa, depth = self.sums[state], 0.0
            if mantissa < UNIT and self.emissions[kind, state] > 0:
                mantissa, depth = self._predict_deeply(phase, state)
                if mantissa == 0:  # A plain step could not tell this zero from an underflow.
                    is_settled = False
            if self.emission_depths[kind, state] > 0:
                is_settled = False
            mantissa *= self.emissions[kind, state]
            depth += self.emission_depths[kind, state]
            if mantissa == 0:
                depth = INFINITY
            elif mantissa < UNIT:
                mantissa, depth = mantissa / UNIT, depth + 1
            self.sums[state], self.sum_depths[state] = mantissa, depth
            least_depth = min(least_depth, depth)
        total = 0.0
        for state in range(self.size):
            if self.sum_depths[state] < INFINITY:
                total += _plain(self.sums[state], self.sum_depths[state] - least_depth)
        if total > 0:
            self.chances[step] = total
            self.log_evidence[step] = least_depth * LOG_UNIT + self.log_units[kind]
        else:
            self.chances[step], self.log_evidence[step] = 1.0, -INFINITY
        for state in range(self.size):
            mantissa, depth = 0.0, 0.0
            if self.sum_depths[state] < INFINITY:
                mantissa, depth = self.sums[state] / total, self.sum_depths[state] - least_depth
            self._set_belief(state, mantissa, depth)
            self.running[state] = self.mantissas[state]
        self.total, self.is_settled = 1.0, is_settled
        if self.will_smooth:
            self.was_deep[step] = True
            for state in range(self.size):
                self.posteriors[state, step] = self.mantissas[state]
                self.past_depths[self.depth_rows, state] = self.depths[state]
            self.depth_rows += 1
        elif self.is_kept:
            for state in range(self.size):
                self.posteriors[state, step] = self.belief[state]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _recall(self, step: Py_ssize_t) -> cython.void:
        """Makes the step's filtered belief the current one."""
        for state in range(self.size):
            depth = self.past_depths[self.depth_rows - 1, state]
            self._set_belief(state, self.posteriors[state, step], depth)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _smooth_plainly(self, step: Py_ssize_t, stop: Py_ssize_t) -> Py_ssize_t:
        """Goes back through plain steps of one phase, and returns the next step to smooth."""
        phase = self._phase_at(step)
        for state in range(self.size):
            self.depths[state] = self.past_depths[self.depth_rows - 1, state]
            if not self.has_gains:
                mantissa = self.posteriors[state, step]
                self.sums[state] = self.smoothed[state] / mantissa if mantissa > 0 else 0.0
        self.has_gains = True
        self._rescale(phase)
        while step >= stop and not self.was_deep[step] and self._phase_at(step) == phase:
            kind, scale = self.kinds[step], 1 / self.chances[step]
            total: double = 0.0
            for state in range(self.size):
                gain = self.sums[state]
                share = self.posteriors[state, step] * gain
                if share <= _NEGLIGIBLE:
                    share, gain = 0.0, 0.0
                self.smoothed[state] = share
                self.ratios[state] = gain * (self.emissions[kind, state] * scale)
                total += share
            self._write_smoothed(step, total)
            self.backward.multiply(_RESCALED, phase, self.ratios, self.sums_in_fours)
            step -= 1
            if self.is_counting:
                for state in range(self.size):
                    self.belief[state] = self.posteriors[state, step]
                self._count(_RESCALED, phase)
        return step

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _write_smoothed(self, step: Py_ssize_t, total: double) -> cython.void:
        total = max(total, _NEGLIGIBLE)
        for state in range(self.size):
            self.posteriors[state, step] = self.smoothed[state] / total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _smooth_deeply(self, step: Py_ssize_t) -> cython.void:
        """Shares each state's posterior among the states before, as they added to its prediction.

        Those shares are probabilities, so they need no depths, however deep the beliefs were.
        """
        total: double = 0.0
        for state in range(self.size):
            if self.has_gains:
                self.smoothed[state] = self.posteriors[state, step] * self.sums[state]
            total += self.smoothed[state]
            self.deep_shares[state], self.ratios[state] = 0.0, 0.0
        self._write_smoothed(step, total)
        self.has_gains = False
        self.depth_rows -= 1
        if step == self.bounds[self.sequence]:
            self._open()
        else:
            self._recall(step - 1)
        phase = self._phase_at(step)
        self.forward.multiply(_AS_GIVEN, phase, self.belief, self.sums_in_fours)
        for state in range(self.size):
            if self.sums[state] >= UNIT:
                self.ratios[state] = self.smoothed[state] / self.sums[state]
            elif self.smoothed[state] > 0:
                self._share_deeply(phase, state)
        self.backward.multiply(_AS_GIVEN, phase, self.ratios, self.sums_in_fours)
        if self.is_counting:
            self._count(_AS_GIVEN, phase)
        for state in range(self.size):
            share = _plain(self.mantissas[state] * self.sums[state], self.depths[state])
            share += self.deep_shares[state]
            self.smoothed[state] = share if share > _NEGLIGIBLE else 0.0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _share_deeply(self, phase: Py_ssize_t, state: Py_ssize_t) -> cython.void:
        """Shares out, arc by arc, the posterior of a state whose prediction is deep."""
        predicted, predicted_depth = self._predict_deeply(phase, state)
        for arc in range(self.arc_starts[phase, state], self.arc_starts[phase, state + 1]):
            source = self.arc_sources[arc]
            term = self.mantissas[source] * self.arc_mantissas[arc]
            if term > 0:
                depth = self.depths[source] + self.arc_depths[arc] - predicted_depth
                share = self.smoothed[state] * _plain(term / predicted, depth)
                self.deep_shares[source] += share
                if self.is_counting:
                    self.deep_counts[phase, state, source] += self.weights[self.sequence] * share

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count(self, version: Py_ssize_t, phase: Py_ssize_t) -> cython.void:
        """Adds one step's expected transitions: the belief before, times entry, times ratio."""
        weight = self.weights[self.sequence]
        for four in range(self.forward.starts.shape[1] - 1):
            a, b = self.ratios[4 * four], self.ratios[4 * four + 1]
            c, d = self.ratios[4 * four + 2], self.ratios[4 * four + 3]
            first, end = self.forward.starts[phase, four], self.forward.starts[phase, four + 1]
            for block in range(first, end):
                chance = weight * self.belief[self.forward.columns[block]]
                count_a = chance * (a * self.forward.entries[version, block, 0])
                count_b = chance * (b * self.forward.entries[version, block, 1])
                count_c = chance * (c * self.forward.entries[version, block, 2])
                count_d = chance * (d * self.forward.entries[version, block, 3])
                self.block_counts[block, 0] += count_a
                self.block_counts[block, 1] += count_b
                self.block_counts[block, 2] += count_c
                self.block_counts[block, 3] += count_d


@cython.final
@cython.cclass
class Viterbi(_Trellis):
    """Call `advance` until it is done, and then `path`. Ties go to the first state.

    Noting the best way into every state would double the work. So a piece of steps gets only its
    scores, and then the best paths to its last step are followed back. These *survivors* soon
    merge into one, which settles the path. Only the steps after that need a traceback.
    """

    done: Py_ssize_t  # steps
    blocks: _SparseMatrices
    log_emissions: double[:, ::1]
    log_openings: double[:, ::1]
    scores: double[:, ::1]  # row r is for the step before the piece's step r
    ways: double[:, ::1]  # by the piece's step: the score of the best way into each state
    leader: Py_ssize_t  # the best state when the scores were last shifted up to 0
    survivors: cython.int[:, ::1]  # two lists, for a step and for the one before it
    listed_at: Py_ssize_t[::1]  # the last step at which each state was listed as a survivor
    traceback: uchar[:, :, ::1]  # by step and state: the bytes of the best state before
    states: cython.int[::1]  # the path, with -1 where it is not settled

    def __init__(self, log_matrices: Any, sequences: Any, piece: Py_ssize_t) -> None:
        _Trellis.__init__(self, log_matrices, sequences)
        if self.size > 1 << 16:
            raise ValueError("A state must fit in two bytes.")
        steps = len(sequences.kinds)
        self.done, self.blocks = 0, _SparseMatrices(log_matrices, zero=-INFINITY, versions=1)
        self.log_emissions = np.pad(sequences.log_emissions, [(0, 0), (0, self.width - self.size)])
        self.log_openings = sequences.log_openings
        self.scores = np.zeros((max(min(piece, steps), 1) + 1, self.width))
        self.ways = np.zeros((self.scores.shape[0] - 1, self.width))
        self.survivors = np.zeros((2, self.size), np.intc)
        self.listed_at = np.full(self.size, -1, np.intp)
        self.traceback = np.zeros((steps, self.size, 1 if self.size <= 256 else 2), np.uint8)
        self.states = np.full(steps, -1, np.intc)

    def advance(self) -> bool:
        """Does one piece, and says whether any steps are left."""
        start = self.done
        stop = min(start + self.scores.shape[0] - 1, self.kinds.shape[0])
        with cython.nogil:
            for step in range(start, stop):
                row = step - start
                if step == self.bounds[self.sequence]:
                    self.leader = 0
                    opening = min(self.sequence, self.log_openings.shape[0] - 1)
                    for state in range(self.size):
                        self.scores[row, state] = self.log_openings[opening, state]
                self._score(step, row)
                if step + 1 == self.bounds[self.sequence + 1]:
                    self.states[step] = self._best_state(row + 1)
                    self.sequence += 1
            self._follow_survivors(start, stop)
            for state in range(self.size):
                self.scores[0, state] = self.scores[stop - start, state]
        self.done = stop
        return stop < self.kinds.shape[0]

    def path(self) -> Any:
        """The state at each step, with the unsettled ones filled in from the traceback."""
        step: Py_ssize_t
        if self.done < self.kinds.shape[0]:
            raise ValueError("The path must wait for the last step.")
        with cython.nogil:
            for step in range(self.done - 1, 0, -1):
                if self.states[step - 1] < 0:
                    state = self.states[step]
                    self.states[step - 1] = self.traceback[step, state, 0]
                    if self.size > 256:
                        self.states[step - 1] += 256 * cython.cast(
                            cython.int, self.traceback[step, state, 1]
                        )
        return np.asarray(self.states)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _score(self, step: Py_ssize_t, row: Py_ssize_t) -> cython.void:
        phase, kind = self._phase_at(step), self.kinds[step]
        for four in range(self.blocks.starts.shape[1] - 1):
            a: double = -INFINITY
            b: double = -INFINITY
            c: double = -INFINITY
            d: double = -INFINITY
            first, end = self.blocks.starts[phase, four], self.blocks.starts[phase, four + 1]
            for block in range(first, end):
                score = self.scores[row, self.blocks.columns[block]]
                a = max(score + self.blocks.entries[0, block, 0], a)
                b = max(score + self.blocks.entries[0, block, 1], b)
                c = max(score + self.blocks.entries[0, block, 2], c)
                d = max(score + self.blocks.entries[0, block, 3], d)
            self._arrive(row, kind, 4 * four, a)
            self._arrive(row, kind, 4 * four + 1, b)
            self._arrive(row, kind, 4 * four + 2, c)
            self._arrive(row, kind, 4 * four + 3, d)
        # The best score is at least the leader's, so watching that one keeps their decimals.
        if self.scores[row + 1, self.leader] < _LOWEST_SCORE:
            self.leader = self._best_state(row + 1)
            best = self.scores[row + 1, self.leader]
            if best > -INFINITY:
                for state in range(self.size):
                    self.scores[row + 1, state] -= best

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _arrive(
        self, row: Py_ssize_t, kind: Py_ssize_t, state: Py_ssize_t, way: double
    ) -> cython.void:
        self.ways[row, state] = way
        self.scores[row + 1, state] = way + self.log_emissions[kind, state]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _best_state(self, row: Py_ssize_t) -> cython.int:
        best: cython.int = 0
        for state in range(self.size):
            if self.scores[row, state] > self.scores[row, best]:
                best = state
        return best

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _best_source(self, step: Py_ssize_t, row: Py_ssize_t, state: Py_ssize_t) -> cython.int:
        """The first state before from which the best way into this `state` comes."""
        phase, way = self._phase_at(step), self.ways[row, state]
        for arc in range(self.arc_starts[phase, state], self.arc_starts[phase, state + 1]):
            source = self.arc_sources[arc]
            if self.scores[row, source] + self.arc_logs[arc] >= way:
                return source
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _follow_survivors(self, start: Py_ssize_t, stop: Py_ssize_t) -> cython.void:
        """Walks back through a piece, and settles the path from where its survivors merge."""
        step: Py_ssize_t = stop - 1
        state: Py_ssize_t
        count: Py_ssize_t = self.size
        for state in range(self.size):
            self.survivors[step & 1, state] = state
        while step >= start and self.states[step] < 0:
            count = self._step_survivors_back(step, step - start, count)
            step -= 1
            if count == 1 and step >= 0 and self.states[step] < 0:
                self.states[step] = self.survivors[step & 1, 0]
        # From here back the path is settled. The last step of each sequence already has its state.
        state = self.states[step] if step >= start else 0
        while step >= max(start, 1):
            source = self._best_source(step, step - start, state)
            step -= 1
            state = source if self.states[step] < 0 else self.states[step]
            self.states[step] = state

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _step_survivors_back(
        self, step: Py_ssize_t, row: Py_ssize_t, count: Py_ssize_t
    ) -> Py_ssize_t:
        """Notes where each of `count` survivors came from, and returns how many sources differ."""
        earlier_count: Py_ssize_t = 0
        for position in range(count):
            state = self.survivors[step & 1, position]
            source = self._best_source(step, row, state)
            self.traceback[step, state, 0] = source & 255
            if self.size > 256:
                self.traceback[step, state, 1] = source >> 8
            if self.listed_at[source] != step:
                self.listed_at[source] = step
                self.survivors[1 - (step & 1), earlier_count] = source
                earlier_count += 1
        return earlier_count
