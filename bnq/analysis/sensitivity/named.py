"""How an answer depends on each of a file's named parameters.

A parameter can stand anywhere: in many tables, in a formula, in a threshold or in the query. So the
network is built again for each value that is tried, and asked like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.sensitivity.differences import Slope, exact_slope, simulated_slope
from bnq.analysis.sensitivity.turns import Rules, Turn, TurnSearch
from bnq.errors import note
from bnq.model.provenance.document import Parameter
from bnq.query.answers import Sampling

_VALUES_TO_A_SIDE = 4  # at which a diagram is solved before any bisection
_NUDGE = 1e-4  # of a whole parameter's size, to see whether a fraction is valid there
_ERROR_WORTH_SHOWING = 1e-6  # of a derivative


class StudiedValue(NamedTuple):
    """The number that is being studied, at one value of the parameters."""

    value: float
    stderr: float | None = None
    sampling: Sampling | None = None


class Named(NamedTuple):
    """What one parameter does. A field is None where it does not apply, or has no answer."""

    value: float
    derivative: float | None = None
    stderr: float | None = None  # of a simulated derivative
    error: float | None = None  # what rounding may leave, where that is over a millionth of it
    range: tuple[float, float] | None = None  # the parameter's own low and high
    low: float | None = None  # the answer at the low end of the range
    high: float | None = None
    low_stderr: float | None = None
    high_stderr: float | None = None
    one_less: float | None = None  # the change in the answer, if the parameter is whole
    one_more: float | None = None
    one_less_stderr: float | None = None
    one_more_stderr: float | None = None
    searched: tuple[float, float] | None = None  # for turns
    turns: list[Turn] | None = None

    def to_dict(self) -> dict[str, Any]:
        always = ("derivative", "low", "high") if self.range else ("derivative",)
        fields = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self._asdict().items()
            if value is not None or name in always
        }
        if self.turns:
            fields["turns"] = [turn.to_dict() for turn in self.turns]
        return fields


class Study(NamedTuple):
    """The answer, and ways to get it with a parameter at another value. Those may give None."""

    outcome: StudiedValue
    is_chance: bool
    outcome_at: Callable[[str, float], StudiedValue | None]
    replicate_at: Callable[[str, float, int], StudiedValue | None]  # a small run, with its own seed
    rules_at: Callable[[str, float], Rules | None] | None  # None if there is nothing to decide
    report: Callable[[int], None]  # takes the number of parameters that are done


class _SimulatedError(Exception):
    """An answer that is exact at a parameter's own value has to be simulated beside it."""


def vary(
    study: Study, parameters: Mapping[str, Parameter], factor: float | None, top: int | None
) -> dict[str, Named]:
    """What each parameter does to the answer, for the `top` ones that do most.

    Those with a range come first, by how far the answer swings over it. The rest follow by value
    times derivative. A `factor` gives a range to each parameter that has none.
    """
    varied = {
        name: _ParameterStudy(study, name, parameter) for name, parameter in parameters.items()
    }
    results = {name: parameter.at_ends(factor) for name, parameter in varied.items()}

    def importance(name: str) -> tuple[float, float]:
        named, answer = results[name], study.outcome.value
        answers = [answer, *[end for end in (named.low, named.high) if end is not None]]
        slope = named.derivative or named.one_more or named.one_less or 0
        return max(answers) - min(answers), abs(slope * (named.value or 1))

    # A range settles a parameter's place, so one that falls below the top needs no more work.
    swinging = sorted(
        [name for name in results if importance(name)[0]], key=importance, reverse=True
    )
    wanted = swinging[:top]
    if len(wanted) != top:
        wanted += [name for name in results if name not in swinging]
    for done, name in enumerate(wanted):
        study.report(done)
        results[name] = varied[name].with_slope(results[name])
    chosen = sorted(wanted, key=importance, reverse=True)[:top]
    return {name: varied[name].with_turns(results[name]) for name in chosen}


class _ParameterStudy:
    """Fills in what one parameter does, in three stages. It remembers each answer that it gets."""

    def __init__(self, study: Study, name: str, parameter: Parameter) -> None:
        self._study, self._name, self._parameter = study, name, parameter
        self._value = parameter.value
        self._outcome_at = cache(self._outcome)

    def _outcome(self, value: float) -> StudiedValue | None:
        study = self._study
        return study.outcome if value == self._value else study.outcome_at(self._name, value)

    def _must_be_whole(self) -> bool:
        """Whether the model has no answer just beside a whole value, as for a number of trials."""
        if self._value % 1:
            return False
        nudge = min(abs(self._value or 1) * _NUDGE, 0.25)
        return not (self._outcome_at(self._value + nudge) or self._outcome_at(self._value - nudge))

    def at_ends(self, factor: float | None) -> Named:
        """The answer at each end of the parameter's range, or of the one that `factor` gives."""
        value, low, high = self._value, self._parameter.low, self._parameter.high
        if low is None or high is None:
            if not (factor and value):
                return Named(value)
            low, high = sorted([value / factor, value * factor])
            if self._must_be_whole():
                low, high = float(np.ceil(low)), float(np.floor(high))
            elif value <= 1 < high and not self._outcome_at(high):
                high = 1.0  # It is a probability.
        named = Named(value, range=(low, high))
        if at_low := self._outcome_at(low):
            named = named._replace(low=at_low.value, low_stderr=at_low.stderr)
        if at_high := self._outcome_at(high):
            named = named._replace(high=at_high.value, high_stderr=at_high.stderr)
        for end in [end for end in (low, high) if not self._outcome_at(end)]:
            note(
                f"There is no answer with {self._name} at {end:g}.",
                "To see why, ask with that value.",
            )
        return named

    def with_slope(self, named: Named) -> Named:
        """Add the derivative or, if a whole value has none, the change for a step of 1."""
        if not self._must_be_whole():
            try:
                slope = exact_slope(self._exact_answer, self._value)
                if slope:
                    is_rough = slope.value and slope.relative_error > _ERROR_WORTH_SHOWING
                    error = slope.error if is_rough else None
                    return named._replace(derivative=slope.value, error=error)
            except _SimulatedError:
                if slope := self._simulated_slope():
                    return named._replace(derivative=slope.value, stderr=slope.error)
        if self._value % 1:
            return named
        less, less_stderr = self._difference(-1)
        more, more_stderr = self._difference(1)
        return named._replace(
            one_less=less, one_more=more, one_less_stderr=less_stderr, one_more_stderr=more_stderr
        )

    def _exact_answer(self, value: float) -> float | None:
        outcome = self._outcome_at(value)
        if outcome and outcome.sampling:
            raise _SimulatedError
        return outcome.value if outcome else None

    def _simulated_slope(self) -> Slope | None:
        def estimate(value: float, replicate: int) -> tuple[float, float] | None:
            outcome = self._study.replicate_at(self._name, value, replicate)
            return (outcome.value, outcome.stderr or 0.0) if outcome else None

        outcome, grain = self._study.outcome, 0.0
        if self._study.is_chance and outcome.sampling:
            grain = min(1 / outcome.sampling.samples, outcome.stderr or 0)
        return simulated_slope(estimate, self._value, grain)

    def _difference(self, step: int) -> tuple[float | None, float | None]:
        """The change in the answer for this step of the parameter, and a bound on its error."""
        here, there = self._study.outcome, self._outcome_at(self._value + step)
        if there is None:
            return None, None
        # The two runs share their seed, and a sum bounds the error however they err together.
        error = (there.stderr or 0) + (here.stderr or 0)
        return there.value - here.value, error or None

    def with_turns(self, named: Named) -> Named:
        """Add the values at which the best strategy changes.

        The search covers the parameter's range. Without one it runs from 0 to ten times the value.
        """
        if self._study.rules_at is None:
            return named
        value, is_whole = self._value, self._must_be_whole()
        search = TurnSearch(cache(partial(self._study.rules_at, self._name)), is_whole)
        sides: list[Any]
        if named.range:
            ends = min(named.range[0], value), max(named.range[1], value)
            sides = [np.linspace(value, end, _VALUES_TO_A_SIDE + 1) for end in ends]
        elif value:
            powers = np.linspace(0, 1, _VALUES_TO_A_SIDE + 1)
            sides = [np.linspace(value, 0, _VALUES_TO_A_SIDE + 1), value * 10**powers]
        else:
            sides = [np.linspace(0, end, _VALUES_TO_A_SIDE + 1) for end in (-1, 1)]
        turns, reached = [], []
        for values in sides:
            side_turns, end = search.outward((values.round() if is_whole else values).tolist())
            turns += side_turns
            reached.append(end)
        turns.sort(key=lambda turn: turn.at)
        return named._replace(turns=turns, searched=(min(reached), max(reached)))
