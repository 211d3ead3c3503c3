# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Runs of small steps: up a tree, down it for derivatives, and down it for the best states.

The arrays of all small steps lie in one arena, as `joining` placed them. For a pass down, the arena
goes on with each array's derivative, laid out alike, and then with the marginals. Each method runs
steps until it meets a large one or has done a piece of work, and returns how far it got.

Plain numbers are guarded by their *spans*, as `exact/kernel/semirings.py` explains.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import exp, floor, ldexp, log, log2

MAX_SPAN = 1000.0
OUT_OF_RANGE = -1  # what a pass returns if plain floats cannot hold one array's entries

_MAX_SPAN = cython.declare(double, MAX_SPAN)
_LOG_ZERO = cython.declare(double, -np.inf)
_PRODUCTS_PER_CALL = cython.declare(double, 4e6)  # then the caller can look at the clock
_PRODUCTS_PER_SET_UP = cython.declare(double, 50.0)  # starting a step takes as long as these
_NEGLIGIBLE_LOG = cython.declare(double, 50.0)  # a term this far below the largest changes no digit
_LANES = cython.declare(Py_ssize_t, 512)  # entries of a result that are worked on side by side


@cython.final
@cython.cclass
class Passes:
    """Sum-product or max-sum on one tree, with reverse-mode derivatives and a traceback.

    `spans` has room for each array's span, and then for that of each derivative.
    """

    power = cython.declare(Py_ssize_t, visibility="readonly")  # of two, taken out by rescaling
    is_logarithmic: bint
    is_max: bint
    sizes: Py_ssize_t[::1]
    starts: Py_ssize_t[::1]
    nodes: Py_ssize_t[::1]
    counts: double[::1]
    places: Py_ssize_t[::1]
    tree: Py_ssize_t[:, ::1]
    terms: double[::1]
    is_large: cython.uchar[::1]
    leaf_count: Py_ssize_t
    arena: double[::1]
    spans: double[::1]
    derivatives: Py_ssize_t  # how far after each array its derivative lies
    marginals_end: Py_ssize_t
    # For each node: its strides in the two operands at hand, and where its marginal lies.
    x_strides: Py_ssize_t[::1]
    y_strides: Py_ssize_t[::1]
    marginal_places: Py_ssize_t[::1]
    # Lists of where the joint states of some nodes lie in the two operands.
    x_offsets: cython.int[::1]
    y_offsets: cython.int[::1]

    def __init__(
        self, steps: Any, sizes: Any, arena: Any, spans: Any, is_logarithmic: bint, is_max: bint
    ) -> None:
        self.starts, self.nodes, self.counts, self.places = steps[:4]
        self.tree, self.terms, self.is_large, self.leaf_count = steps[4:8]
        self.sizes, self.arena, self.spans, self.derivatives = sizes, arena, spans, steps.arena
        if steps.is_hopeless or len(arena) < self.derivatives or len(spans) < 2 * len(self.counts):
            raise ValueError("These steps cannot be run in this arena.")
        self.is_logarithmic, self.is_max, self.power = is_logarithmic, is_max, 0
        self.marginals_end = 2 * self.derivatives
        work: Py_ssize_t[:, ::1] = np.zeros((3, len(self.sizes) + 1), np.intp)
        self.x_strides, self.y_strides, self.marginal_places = work[0], work[1], work[2]
        offsets: cython.int[:, ::1] = np.empty((2, 2 * steps.largest_in_arena + 2), np.intc)
        self.x_offsets, self.y_offsets = offsets[0], offsets[1]

    def load(self, entries: double[::1], tables: Py_ssize_t, one: double) -> int:
        """Copy the leaves that belong in the arena, and give the place where they end there.

        The first leaves are the `tables`, whose `entries` follow each other. The others hold `one`.
        """
        self._require_tables(len(entries), tables)
        source: Py_ssize_t = 0
        end: Py_ssize_t = 0
        with cython.nogil:
            for leaf in range(self.leaf_count):
                place, count = self.places[leaf], self._count(leaf)
                if place >= 0:
                    for entry in range(count):
                        value = entries[source + entry] if leaf < tables else one
                        self.arena[place + entry] = value
                    end = place + count
                source += count
        return end

    def copy_derivatives(self, entries: double[::1], tables: Py_ssize_t) -> None:
        """After `down`: those of the first tables' derivatives that lie in the arena."""
        self._require_tables(len(entries), tables)
        self._require_derivatives()
        target: Py_ssize_t = 0
        with cython.nogil:
            for leaf in range(tables):
                place, count = self.places[leaf], self._count(leaf)
                if place >= 0:
                    for entry in range(count):
                        entries[target + entry] = self.arena[self.derivatives + place + entry]
                target += count

    def up(self, step: Py_ssize_t, stop: Py_ssize_t) -> int:
        """Run the steps from `step` on. Gives the first that is still to do, or OUT_OF_RANGE."""
        self._require_steps(step, stop)
        work: double = 0.0
        with cython.nogil:
            while step < stop and not self.is_large[step] and work < _PRODUCTS_PER_CALL:
                if not self._step_up(step):
                    step = -1
                    break
                work += self._work(step)
                step += 1
        return step

    def down(self, start: Py_ssize_t, stop: Py_ssize_t, tables: Py_ssize_t, marginals: bint) -> int:
        """Find derivatives from the step before `stop` down. Gives the new stop, or OUT_OF_RANGE.

        Of the leaves, only the first `tables` get a derivative. Each is known only up to a positive
        factor.
        """
        self._require_steps(start, stop)
        self._require_derivatives()
        work: double = 0.0
        with cython.nogil:
            while stop > start and not self.is_large[stop - 1] and work < _PRODUCTS_PER_CALL:
                stop -= 1
                if not self._step_down(stop, tables, marginals):
                    stop = -1
                    break
                work += 3 * self._work(stop)
        return stop

    def trace(self, stop: Py_ssize_t, states: Py_ssize_t[::1]) -> int:
        """Choose the best states from the step before `stop` down, and give the new stop."""
        self._require_steps(0, stop)
        if len(states) != len(self.sizes):
            raise ValueError("Each node needs a state.")
        with cython.nogil:
            while stop > 0 and not self.is_large[stop - 1]:
                stop -= 1
                if self.terms[stop] > 1:
                    self._choose_states(stop, states)
        return stop

    def marginals(self, labels: Py_ssize_t[::1]) -> Any:
        """After `down`: the posterior of each node that a small step summed out, by its label."""
        count: Py_ssize_t = min(len(self.sizes), len(labels))
        with cython.nogil:
            for node in range(count):
                place = self.marginal_places[node]
                if place:
                    self._normalise(place, place + self.sizes[node])
        return {
            int(labels[node]): self._arena_list(self.marginal_places[node], self.sizes[node])
            for node in range(count)
            if self.marginal_places[node]
        }

    def _arena_list(self, first: Py_ssize_t, count: Py_ssize_t) -> Any:
        return [float(self.arena[entry]) for entry in range(first, first + count)]

    def _require_steps(self, start: Py_ssize_t, stop: Py_ssize_t) -> None:
        if not 0 <= start <= stop <= len(self.terms):
            raise ValueError("There are no such steps.")

    def _require_tables(self, entries: Py_ssize_t, tables: Py_ssize_t) -> None:
        count: double = 0.0
        for leaf in range(min(tables, self.leaf_count)):
            count += self.counts[leaf]
        if not 0 <= tables <= self.leaf_count or count != entries:
            raise ValueError("The tables do not match their scopes.")

    def _require_derivatives(self) -> None:
        if len(self.arena) < 2 * self.derivatives:
            raise ValueError("The arena has no room for derivatives.")

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count(self, array: Py_ssize_t) -> Py_ssize_t:
        return cython.cast(Py_ssize_t, self.counts[array])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _work(self, step: Py_ssize_t) -> double:
        return _PRODUCTS_PER_SET_UP + self.terms[step] * self.counts[self.leaf_count + step]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _step_up(self, step: Py_ssize_t) -> bint:
        """Work out a step's result. Gives False if plain floats cannot hold it."""
        left, right, result = self.tree[step, 0], self.tree[step, 1], self.leaf_count + step
        if not self.is_logarithmic:
            growth = log2(self.terms[step])
            if self.spans[left] + self.spans[right] + growth > _MAX_SPAN:
                self.power += self._rescale(left, 0, left) + self._rescale(right, 0, right)
            self.spans[result] = self.spans[left] + self.spans[right] + growth
            if self.spans[result] > _MAX_SPAN:
                return False
        first, end = self.starts[result], self.starts[result + 1]
        self._contract(self.places[result], first, end, left, 0, right)
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _step_down(self, step: Py_ssize_t, tables: Py_ssize_t, marginals: bint) -> bint:
        """Work out the derivatives by a step's operands. Gives False if they are out of range."""
        left, right, result = self.tree[step, 0], self.tree[step, 1], self.leaf_count + step
        arrays = self.counts.shape[0]
        # Every product below has one factor from each of the three arrays at most.
        result_span, growth = arrays + result, log2(self.terms[step] * self.counts[result])
        if not self.is_logarithmic:
            if self.spans[result_span] + self.spans[left] + self.spans[right] + growth > _MAX_SPAN:
                self._rescale(result, self.derivatives, result_span)
                self._rescale(left, 0, left)
                self._rescale(right, 0, right)
            if self.spans[result_span] + self.spans[left] + self.spans[right] + growth > _MAX_SPAN:
                return False
        # The marginals of the nodes that the step sums out are read off its smaller operand.
        smaller: Py_ssize_t = -1
        shared_axes = self._width(left) + self._width(right) - self._width(result)
        if marginals and shared_axes:
            smaller = left if self.counts[left] < self.counts[right] else right
        for side in range(2):
            operand, other = self.tree[step, side], self.tree[step, 1 - side]
            if operand >= self.leaf_count or operand < tables or operand == smaller:
                first, end = self.starts[operand], self.starts[operand + 1]
                place = self.derivatives + self.places[operand]
                self._contract(place, first, end, result, self.derivatives, other)
                self.spans[arrays + operand] = self.spans[result_span] + self.spans[other] + growth
        if smaller >= 0:
            self._read_marginals(smaller, result)
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _width(self, array: Py_ssize_t) -> Py_ssize_t:
        return self.starts[array + 1] - self.starts[array]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_marginals(self, operand: Py_ssize_t, result: Py_ssize_t) -> cython.void:
        """An operand times its derivative is a joint posterior. Sum it to each node that goes."""
        for axis in range(self.starts[operand], self.starts[operand + 1]):
            node = self.nodes[axis]
            is_summed: bint = True
            for other in range(self.starts[result], self.starts[result + 1]):
                is_summed = is_summed and self.nodes[other] != node
            if is_summed and self.marginals_end + self.sizes[node] <= self.arena.shape[0]:
                self.marginal_places[node] = self.marginals_end
                self._contract(
                    self.marginals_end, axis, axis + 1, operand, self.derivatives, operand
                )
                self.marginals_end += self.sizes[node]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _normalise(self, first: Py_ssize_t, end: Py_ssize_t) -> cython.void:
        if self.is_logarithmic:
            top: double = _LOG_ZERO
            for entry in range(first, end):
                top = max(top, self.arena[entry])
            for entry in range(first, end):
                self.arena[entry] = exp(self.arena[entry] - top)
        total: double = 0.0
        for entry in range(first, end):
            total += self.arena[entry]
        for entry in range(first, end):
            self.arena[entry] /= total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rescale(self, array: Py_ssize_t, shift: Py_ssize_t, span_index: Py_ssize_t) -> Py_ssize_t:
        """Centre an array, or its derivative, on 1. Gives the power of two that was taken out."""
        first = self.places[array] + shift
        low: double = -_LOG_ZERO
        high: double = 0.0
        for entry in range(first, first + self._count(array)):
            value = self.arena[entry]
            high = max(high, value)
            low = min(low, value if value > 0 else low)
        if high == 0:
            self.spans[span_index] = 0.0
            return 0
        self.spans[span_index] = (log2(high) - log2(low)) / 2 + 1
        if self.spans[span_index] > _MAX_SPAN:
            return 0
        power = cython.cast(cython.int, floor((log2(high) + log2(low)) / 2 + 0.5))
        # One factor alone could lie outside the range of a float.
        half, rest = ldexp(1.0, -(power >> 1)), ldexp(1.0, (power >> 1) - power)
        for entry in range(first, first + self._count(array)):
            self.arena[entry] = self.arena[entry] * half * rest
        return power

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _set_strides(self, x: Py_ssize_t, y: Py_ssize_t) -> cython.void:
        """Record each node's stride in both arrays. All other strides are 0 between steps."""
        stride: Py_ssize_t = 1
        for axis in range(self.starts[x + 1] - 1, self.starts[x] - 1, -1):
            self.x_strides[self.nodes[axis]] = stride
            stride *= self.sizes[self.nodes[axis]]
        stride = 1
        for axis in range(self.starts[y + 1] - 1, self.starts[y] - 1, -1):
            self.y_strides[self.nodes[axis]] = stride
            stride *= self.sizes[self.nodes[axis]]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _extend(self, first: Py_ssize_t, end: Py_ssize_t, node: Py_ssize_t) -> Py_ssize_t:
        """Repeat a list of offsets for each state of a node, which uses up the node's strides."""
        x_stride, y_stride, length = self.x_strides[node], self.y_strides[node], end - first
        self.x_strides[node] = self.y_strides[node] = 0
        new_end = first + length * self.sizes[node]
        for entry in range(end, new_end):
            self.x_offsets[entry] = self.x_offsets[entry - length] + x_stride
            self.y_offsets[entry] = self.y_offsets[entry - length] + y_stride
        return new_end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _list_terms(self, first: Py_ssize_t, x: Py_ssize_t) -> Py_ssize_t:
        """List the offsets of the nodes whose strides are not used up, which are summed."""
        self.x_offsets[first] = self.y_offsets[first] = 0
        end = first + 1
        for axis in range(self.starts[x + 1] - 1, self.starts[x] - 1, -1):
            if self.x_strides[self.nodes[axis]]:
                end = self._extend(first, end, self.nodes[axis])
        return end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _contract(
        self,
        place: Py_ssize_t,
        first: Py_ssize_t,
        end: Py_ssize_t,
        x: Py_ssize_t,
        x_shift: Py_ssize_t,
        y: Py_ssize_t,
    ) -> cython.void:
        """Write at `place` the product of two arrays, summed over all but `nodes[first:end]`.

        Three lists of offsets follow each other: the *lanes*, for the result's last axes; the
        *blocks*, for its other axes; and the *terms*, for the nodes that are summed.
        """
        self._set_strides(x, y)
        self.x_offsets[0] = self.y_offsets[0] = 0
        lanes: Py_ssize_t = 1
        while end > first and (lanes == 1 or lanes * self.sizes[self.nodes[end - 1]] <= _LANES):
            end -= 1
            lanes = self._extend(0, lanes, self.nodes[end])
        self.x_offsets[lanes] = self.y_offsets[lanes] = 0
        terms = lanes + 1
        for axis in range(end - 1, first - 1, -1):
            terms = self._extend(lanes, terms, self.nodes[axis])
        terms_end = self._list_terms(terms, x)
        for block in range(lanes, terms):
            x_place = self.places[x] + x_shift + self.x_offsets[block]
            y_place = self.places[y] + self.y_offsets[block]
            if not self.is_logarithmic:
                self._add_products(place, lanes, terms, terms_end, x_place, y_place)
            else:
                self._maximise_sums(place, lanes, terms, terms_end, x_place, y_place)
                if not self.is_max and terms_end > terms + 1:
                    self._add_exponentials(place, lanes, terms, terms_end, x_place, y_place)
            place += lanes

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_products(
        self,
        place: Py_ssize_t,
        lanes: Py_ssize_t,
        term: Py_ssize_t,
        end: Py_ssize_t,
        x_place: Py_ssize_t,
        y_place: Py_ssize_t,
    ) -> cython.void:
        """Terms are taken two at a time, which halves the look-ups of each lane."""
        if (end - term) & 1:
            x, y = x_place + self.x_offsets[term], y_place + self.y_offsets[term]
            for lane in range(lanes):
                i, j = self.x_offsets[lane], self.y_offsets[lane]
                self.arena[place + lane] = self.arena[x + i] * self.arena[y + j]
            term += 1
        else:
            for lane in range(lanes):
                self.arena[place + lane] = 0.0
        while term < end:
            x, y = x_place + self.x_offsets[term], y_place + self.y_offsets[term]
            x2, y2 = x_place + self.x_offsets[term + 1], y_place + self.y_offsets[term + 1]
            for lane in range(lanes):
                i, j = self.x_offsets[lane], self.y_offsets[lane]
                self.arena[place + lane] += (
                    self.arena[x + i] * self.arena[y + j] + self.arena[x2 + i] * self.arena[y2 + j]
                )
            term += 2

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _maximise_sums(
        self,
        place: Py_ssize_t,
        lanes: Py_ssize_t,
        first: Py_ssize_t,
        end: Py_ssize_t,
        x_place: Py_ssize_t,
        y_place: Py_ssize_t,
    ) -> cython.void:
        for lane in range(lanes):
            self.arena[place + lane] = _LOG_ZERO
        for term in range(first, end):
            x, y = x_place + self.x_offsets[term], y_place + self.y_offsets[term]
            for lane in range(lanes):
                value = self.arena[x + self.x_offsets[lane]] + self.arena[y + self.y_offsets[lane]]
                self.arena[place + lane] = max(self.arena[place + lane], value)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_exponentials(
        self,
        place: Py_ssize_t,
        lanes: Py_ssize_t,
        first: Py_ssize_t,
        end: Py_ssize_t,
        x_place: Py_ssize_t,
        y_place: Py_ssize_t,
    ) -> cython.void:
        """Turn each lane's largest term into the logarithm of the sum of all its terms."""
        for lane in range(lanes):
            top = self.arena[place + lane]
            if top == _LOG_ZERO:
                continue
            x, y = x_place + self.x_offsets[lane], y_place + self.y_offsets[lane]
            total: double = 0.0
            for term in range(first, end):
                value = self.arena[x + self.x_offsets[term]] + self.arena[y + self.y_offsets[term]]
                if value > top - _NEGLIGIBLE_LOG:
                    total += exp(value - top)
            self.arena[place + lane] = top + log(total)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _choose_states(self, step: Py_ssize_t, states: Py_ssize_t[::1]) -> cython.void:
        """Give the nodes that a step removed their best states, given those of its result."""
        left, right, result = self.tree[step, 0], self.tree[step, 1], self.leaf_count + step
        x, y = self.places[left], self.places[right]
        self._set_strides(left, right)
        for axis in range(self.starts[result], self.starts[result + 1]):
            node = self.nodes[axis]
            state = min(max(states[node], 0), self.sizes[node] - 1)
            x, y = x + state * self.x_strides[node], y + state * self.y_strides[node]
            self.x_strides[node] = self.y_strides[node] = 0
        best: double = _LOG_ZERO
        chosen = x
        for term in range(self._list_terms(0, left)):
            value = self.arena[x + self.x_offsets[term]] + self.arena[y + self.y_offsets[term]]
            if value > best:
                best, chosen = value, x + self.x_offsets[term]
        # The place of the best entry in the left operand spells the states of all its nodes.
        chosen -= self.places[left]
        for axis in range(self.starts[left + 1] - 1, self.starts[left] - 1, -1):
            size = self.sizes[self.nodes[axis]]
            states[self.nodes[axis]] = chosen % size
            chosen //= size


@cython.final
@cython.cclass
class IncrementalPass:
    """Runs a tree of small steps again for each set of findings, but only where they reach.

    It takes over loaded `Passes` of plain numbers, whose products must all lie within range. The
    first half of the arena keeps the run without findings. An array that the findings change is
    given a place in the second half.
    """

    passes: Passes
    parents: Py_ssize_t[::1]  # the result of the step that uses each array
    holders: Py_ssize_t[::1]  # for each node, the smallest leaf that holds it
    states: Py_ssize_t[::1]

    def __init__(self, passes: Passes) -> None:
        passes._require_derivatives()
        arrays: Py_ssize_t = len(passes.counts)
        if passes.is_logarithmic or arrays == 1 or passes.up(0, len(passes.terms)) != arrays // 2:
            raise ValueError("Only a short run of small steps can be run again.")
        work: Py_ssize_t[:, ::1] = np.zeros((4, max(arrays, len(passes.sizes))), np.intp)
        self.passes, self.parents, self.holders, self.states = passes, work[0], work[1], work[2]
        work[3, :arrays] = passes.places
        passes.places = work[3]
        for step in range(passes.terms.shape[0]):
            for side in range(2):
                self.parents[passes.tree[step, side]] = passes.leaf_count + step
        self.holders[:] = -1
        for leaf in range(passes.leaf_count):
            for axis in range(passes.starts[leaf], passes.starts[leaf + 1]):
                holder = self.holders[passes.nodes[axis]]
                if holder < 0 or passes.counts[leaf] < passes.counts[holder]:
                    self.holders[passes.nodes[axis]] = leaf

    def shares(self, observed: Any) -> Any:
        """The root's entries over their sum, given a state for some nodes; None if that is 0."""
        passes: Passes = self.passes
        count: Py_ssize_t = len(observed)
        findings: Py_ssize_t[::1] = np.array([*observed, *observed.values()], np.intp)
        self.states[:] = -1
        for position in range(count):
            node, state = findings[position], findings[count + position]
            if not (0 <= node < passes.sizes.shape[0] and 0 <= state < passes.sizes[node]):
                raise ValueError("There is no such node, or no such state.")
            self.states[node] = state
        root: Py_ssize_t = len(passes.counts) - 1
        total: double = 0.0
        with cython.nogil:
            self._rerun_changed_steps()
            first, end = passes.places[root], passes.places[root] + passes._count(root)
            for entry in range(first, end):
                total += passes.arena[entry]
        if total == 0:
            return None
        return [float(passes.arena[entry] / total) for entry in range(first, end)]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rerun_changed_steps(self) -> cython.void:
        """Forget the last findings, enter the new ones, and rerun the steps that they reach."""
        half, root = self.passes.derivatives, self.passes.counts.shape[0] - 1
        for array in range(root + 1):
            if self.passes.places[array] >= half:
                self.passes.places[array] -= half
        for node in range(self.passes.sizes.shape[0]):
            if self.states[node] >= 0:
                self._observe(node, self.holders[node])
        for array in range(root + 1):
            place = self.passes.places[array]
            if place >= half and array >= self.passes.leaf_count:
                step = array - self.passes.leaf_count
                left, right = self.passes.tree[step, 0], self.passes.tree[step, 1]
                first, end = self.passes.starts[array], self.passes.starts[array + 1]
                self.passes._contract(place, first, end, left, 0, right)
            if place >= half and array < root and self.passes.places[self.parents[array]] < half:
                self.passes.places[self.parents[array]] += half

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _observe(self, node: Py_ssize_t, leaf: Py_ssize_t) -> cython.void:
        """Move the leaf to the second half, with 0 wherever the node has another state."""
        source = self.passes.places[leaf]
        if source < self.passes.derivatives:
            self.passes.places[leaf] += self.passes.derivatives
        target, size = self.passes.places[leaf], self.passes.sizes[node]
        stride: Py_ssize_t = 1
        axis = self.passes.starts[leaf + 1] - 1
        while self.passes.nodes[axis] != node:
            stride *= self.passes.sizes[self.passes.nodes[axis]]
            axis -= 1
        entry: Py_ssize_t = 0
        while entry < self.passes._count(leaf):
            for state in range(size):
                for _ in range(stride):
                    value = self.passes.arena[source + entry]
                    self.passes.arena[target + entry] = value if state == self.states[node] else 0
                    entry += 1
