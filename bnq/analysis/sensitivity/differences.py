"""The derivative of an answer that can only be asked for again, at other values of a parameter.

No one step suits every case. A rate of 1e-9 may decide a posterior by itself, or move the twelfth
digit of a sum. So difference quotients are taken at growing steps and extrapolated to a step of 0
(Richardson extrapolation), and the run of steps that agrees best is kept. A step that makes the
model invalid closes that side, which leaves a one-sided derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import hypot, inf, sqrt
from typing import Any, NamedTuple

import numpy as np

_ROUNDING = 4e-16  # of an exact answer
_GOAL = 1e-7  # the relative error at which the search stops
_FIRST_STEP = 1e-4  # of the parameter's size
_GROWTH = 1.9319  # It is no simple fraction, so that the rounding of two steps does not agree.
_QUICK_STEPS = 4  # These are tried first, and are enough for most answers.
_LONGEST_RUN, _MOST_STEPS = 8, 60
_PATIENCE = 6  # The search ends after this many steps that bring no better estimate.
_SUSPECT_ERROR = 1e-3  # A larger relative error may come from a corner or a jump.
_USELESS_ERROR = 0.1  # With a larger one, the derivative cannot be told from 0.
_REPLICATES = 12
_SIMULATED_FIRST_STEP = 0.05  # of the parameter's size
_MOST_RESIZINGS = 16  # of a simulated step


class Slope(NamedTuple):
    """An estimate of a derivative, with its error."""

    value: float
    error: float  # a standard error if it was simulated, and otherwise what rounding may leave

    @property
    def relative_error(self) -> float:
        return self.error / abs(self.value) if self.value else inf


def exact_slope(answer_at: Callable[[float], float | None], value: float) -> Slope | None:
    """The derivative of an exact answer. `answer_at` gives None for a value that is not valid.

    The result is None at a corner or a jump, or if no nearby value is valid.
    """
    return _ExactSearch(answer_at, value).slope()


def _extrapolated(steps: Sequence[float], quotients: Any) -> Any:
    """The polynomial through the quotients, at a step of 0."""
    return _lagrange_weights(steps) @ np.asarray(quotients)


def _lagrange_weights(steps: Sequence[float]) -> Any:
    """The weight of each step's quotient in the interpolating polynomial's value at 0."""
    return np.array([np.prod([b / (b - a) for b in steps if b != a]) for a in steps])


class _ExactSearch:
    """The search for the run of steps that gives the best derivative at one value."""

    def __init__(self, answer_at: Callable[[float], float | None], value: float) -> None:
        self._answer_at, self._value = answer_at, value
        self._answer = answer_at(value) or 0.0
        self._scatter = 0.0
        self._first_step = _FIRST_STEP * (abs(value) or 1)
        self._sides = [
            side for side in (1, -1) if self._change(side * self._first_step) is not None
        ]
        # A table takes an entry just below 0 for 0, so an edge at 0 can look like a flat stretch.
        if value == 0 and len(self._sides) == 2 and self._is_flat(-self._first_step):
            self._sides = [1]

    def slope(self) -> Slope | None:
        if not self._sides:
            return None
        shortest = self._shortest_step()
        best, tightest = self._best_runs(islice(self._growing_steps(shortest), _QUICK_STEPS))
        if best.relative_error > _GOAL:
            self._scatter = self._measured_scatter(self._sides[0] * shortest)
            best, tightest = self._best_runs(self._growing_steps(shortest))
        if best.relative_error > _SUSPECT_ERROR and any(map(self._is_steep, self._sides)):
            return None
        if best.relative_error < _USELESS_ERROR:
            return best
        return Slope(0.0, tightest.error if tightest.error < inf else 0.0)

    def _measured_scatter(self, step: float) -> float:
        """How far the answers within one step lie off a cubic through them, with a margin.

        It can be far more than a float's rounding, since 1 - exp(-1e-9) has only seven digits.
        """
        if self._is_flat(step):
            return 0.0
        # Irrational shares of the step are rounded independently of each other.
        shares = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]) % 1
        steps = np.array([(self._value + share * step) - self._value for share in shares])
        changes = [self._change(part) or 0.0 for part in steps.tolist()]
        powers = np.vander(steps / step, 4)
        return 3 * float(abs(powers @ np.linalg.lstsq(powers, changes, None)[0] - changes).max())

    def _best_runs(self, growing_steps: Iterator[float]) -> tuple[Slope, Slope]:
        """The estimates with the least relative error and with the least absolute error."""
        best, tightest = Slope(0.0, inf), Slope(0.0, inf)
        steps, allowance, idle = list[float](), 0.0, 0
        for step in growing_steps:
            steps.append(step)
            runs = [steps[-length:] for length in range(3, min(len(steps), _LONGEST_RUN) + 1)]
            idle += 1
            for run in runs:
                estimate = self._estimate(run)
                # Long steps can agree with each other, and yet miss what the short ones showed.
                if abs(estimate.value - tightest.value) > 10 * tightest.error + allowance:
                    continue
                if estimate.error < tightest.error:
                    tightest, idle = estimate, 0
                    # An entry such as 1 - exp(-x) is rounded like a number near 1.
                    allowance = 10 * _ROUNDING / abs(run[0])
                if estimate.relative_error < best.relative_error:
                    best, idle = estimate, 0
            if best.relative_error < _GOAL or idle > _PATIENCE:
                break
        return best, tightest

    def _growing_steps(self, size: float) -> Iterator[float]:
        """Growing steps, on each open side in turn. They grow fast while rounding hides them."""
        sides, longest = list(self._sides), max(abs(self._value), 1) / 2
        for count in range(_MOST_STEPS):
            if size > abs(self._value) > 0 and len(sides) == 2:
                sides = [1 if self._value > 0 else -1]  # A rate ends at 0.
            side = sides[count % len(sides)]
            step = (self._value + side * size) - self._value
            if (change := self._change(step)) is None:
                sides.remove(side)
                if not sides:
                    return
                continue
            yield step
            if size == longest:
                return
            hidden_share = self._noise(step) / abs(change) if change else inf
            if hidden_share > 0.1:
                growth = 50
            elif hidden_share > 1e-5:
                growth = 4
            else:
                growth = 1
            size = min(size * growth * _GROWTH, longest)

    def _shortest_step(self) -> float:
        """A step over which the answer is nearly straight.

        The usual first step is too long for a parameter such as the mean of normal(1e6, 1).
        """
        size = self._first_step
        while size > 1e-13 * (abs(self._value) or 1e-10):
            steps = [side * size for side in self._sides]
            if len(steps) == 1:
                steps.append(steps[0] / _GROWTH)
            near, far = (self._quotient(step) for step in steps)
            is_clear = max(abs(near), abs(far)) * size > 1e8 * self._noise(steps[0])
            if not is_clear or abs(near - far) < 0.01 * abs(near):
                break
            size /= 30
        return size

    def _estimate(self, steps: list[float]) -> Slope:
        """The derivative from one run of steps.

        Its error is how far it moves without the first step or the last, or else its rounding.
        """
        quotients = list(map(self._quotient, steps))
        value = float(_extrapolated(steps, quotients))
        shorter = [_extrapolated(steps[part], quotients[part]) for part in np.s_[1:, :-1]]
        rounding = abs(_lagrange_weights(steps)) @ [self._noise(step) / abs(step) for step in steps]
        error = float(max(rounding, *[abs(value - other) for other in shorter]))
        # A tiny change may be a few roundings of an entry, and so a short run can agree by chance.
        if len(steps) < 5 and abs(quotients[0] * steps[0]) < 1e-9:
            error *= 30 ** (5 - len(steps))
        return Slope(value, error)

    def _is_steep(self, side: int) -> bool:
        """Whether the quotients on this side stay clear of 0 as the step shrinks."""
        far, near = side * self._first_step, side * self._first_step / 16
        is_clear = abs(self._change(near) or 0) > 1e6 * self._noise(near)
        return is_clear and abs(self._quotient(near)) > abs(self._quotient(far)) / 4

    def _is_flat(self, step: float) -> bool:
        return abs(self._change(step) or 0) <= self._noise(step)

    def _change(self, step: float) -> float | None:
        answer = self._answer_at(self._value + step)
        return None if answer is None else answer - self._answer

    def _quotient(self, step: float) -> float:
        return (self._change(step) or 0.0) / step

    def _noise(self, step: float) -> float:
        """How much of the change over this step may be due to rounding."""
        return self._scatter + _ROUNDING * (abs(self._answer) + abs(self._change(step) or 0))


def simulated_slope(
    answer_at: Callable[[float, int], tuple[float, float] | None], value: float, grain: float
) -> Slope | None:
    """The derivative of a simulated answer, by common random numbers.

    `answer_at` takes a value and a replicate's number, and gives an answer and its error. A
    replicate uses the same random numbers at every value, so most of its error cancels in a
    difference. The standard error is the spread between independent replicates, with what the
    length of the steps may add. `grain` is how far one sample can move a probability.
    """
    if not (steps := _simulated_steps(answer_at, value)):
        return None
    quotients = np.empty((len(steps), _REPLICATES))
    for replicate in range(_REPLICATES):
        # Replicate 0 chose the steps, so it is no fair sample.
        estimates = [answer_at(value + step, replicate + 1) for step in (0, *steps)]
        answers = np.array([estimate[0] for estimate in estimates if estimate])
        if len(answers) < len(estimates):
            return None
        quotients[:, replicate] = (answers[1:] - answers[0]) / steps
    slopes = _extrapolated(steps, quotients)
    bias = np.mean(slopes - _extrapolated(steps[:-1], quotients[:-1]))
    spread = np.std(slopes, ddof=1) / sqrt(_REPLICATES - 2)  # the deviation of Student's t
    return Slope(float(slopes.mean()), hypot(spread, bias, grain / _REPLICATES / abs(steps[0])))


def _simulated_steps(
    answer_at: Callable[[float, int], tuple[float, float] | None], value: float
) -> list[float]:
    """Steps that move the answer by many standard errors, and over which it is nearly straight."""
    if (centre := answer_at(value, 0)) is None:
        return []
    size, chosen, has_shrunk = _SIMULATED_FIRST_STEP * (abs(value) or 1), list[float](), False
    for _ in range(_MOST_RESIZINGS):
        changes, stderr = dict[float, float](), centre[1]
        for step in (size, -size, 2 * size, -2 * size):
            crosses_zero = value * (value + step) < 0
            if not crosses_zero and (estimate := answer_at(value + step, 0)):
                changes[step], stderr = estimate[0] - centre[0], max(stderr, estimate[1])
        quotients = [change / step for step, change in changes.items()]
        moved = size * max(map(abs, quotients), default=0)
        # The step is too long if it leaves the valid values, or if the quotients clearly disagree.
        if len(changes) < 2 or size * np.ptp(quotients) > max(0.3 * moved, 6 * stderr):
            if chosen:
                break
            size, has_shrunk = size / 4, True
            continue
        chosen = list(changes)
        if has_shrunk or moved > 10 * stderr or size > max(abs(value), 1) / 8:
            break
        size = min(size * (4 if moved else 64), max(abs(value), 1) / 4)
    return chosen
