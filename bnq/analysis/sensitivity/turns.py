"""The values of a parameter at which the best strategy changes.

The diagram is solved at a few values to each side, and bisection narrows each gap across which
some choice differs. Only rules that are reached count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise, zip_longest
from math import hypot
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from bnq.analysis.decisions.strategy import Strategy

MOST_TURNS = 5  # to each side, nearest first
_TIE = 1e-12  # options whose ratio is this near to 1 are equally good
_LEAST_GAIN = 1e-300  # It keeps a standard error finite, as JSON needs.
_EXACT_WIDTH, _ROUGH_WIDTH = 1e-8, 1e-3  # of a gap that is narrow enough, as shares of the first


class Turn(NamedTuple):
    """A value of a parameter at which one rule's choice changes from `below` to `above`.

    A whole parameter has the choice `above` from `at` on.
    """

    at: float
    decision: str
    given: dict[str, str]
    below: str
    above: str
    stderr: float | None = None  # of `at`, if the strategy was simulated

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


class _BestChoice(NamedTuple):
    """One rule's choice, with each option's expected utility and its standard error."""

    choice: str
    options: dict[str, float]
    errors: dict[str, float]


_Situation = tuple[str, tuple[tuple[str, str], ...]]  # a decision, and what it knows
Rules = dict[_Situation, _BestChoice]


def reached_rules(strategy: Strategy) -> Rules:
    """The best choice in each situation that the strategy reaches."""
    return {
        (decision, tuple(rule.given.items())): _BestChoice(
            rule.choice, rule.options, errors.options if errors else {}
        )
        for decision, policy in strategy.policies.items()
        for rule, errors in zip_longest(policy.rules, strategy.errors.get(decision, ()))
        if rule.p > 0
    }


class TurnSearch:
    """Finds the turns of one parameter by bisection.

    `rules_at` gives None for a value that is not valid, and should remember its results.
    """

    def __init__(self, rules_at: Callable[[float], Rules | None], is_whole: bool) -> None:
        self._rules_at, self._is_whole = rules_at, is_whole

    def outward(self, values: Sequence[float]) -> tuple[list[Turn], float]:
        """The turns along values that lead away from the first, and how far the search got."""
        turns, count, reached = list[Turn](), 0, values[0]
        for near, far in pairwise(values):
            reached = self._last_valid(near, far)
            for start, end in islice(self._gaps(near, reached, abs(far - near)), MOST_TURNS):
                turns += self._turns(min(start, end), max(start, end), abs(far - near))
                count += 1
                if count == MOST_TURNS:
                    return turns, end
            if reached != far:
                break
        return turns, reached

    def _last_valid(self, near: float, far: float) -> float:
        """`far` if the model is valid there, and otherwise the nearest value to it that is."""
        if self._rules_at(far) is not None:
            return far
        width = abs(far - near)
        while (middle := self._middle(near, far, _ROUGH_WIDTH * width)) is not None:
            near, far = (near, middle) if self._rules_at(middle) is None else (middle, far)
        return near

    def _middle(self, near: float, far: float, narrowest: float) -> float | None:
        """The value halfway between, or None if the gap is narrow enough already."""
        middle = (near + far) // 2 if self._is_whole else (near + far) / 2
        return None if middle in (near, far) or abs(far - near) <= narrowest else middle

    def _gaps(self, near: float, far: float, width: float) -> Iterator[tuple[float, float]]:
        """The narrow gaps across which some choice changes, from `near` to `far`."""
        if not (changed := self._changed_rules(near, far)):
            return
        is_simulated = any(any(rule.errors.values()) for _, rule, _ in changed)
        narrowest = _ROUGH_WIDTH * width
        if not is_simulated:
            narrowest = _EXACT_WIDTH * max(min(abs(near), abs(far), width), _EXACT_WIDTH * width)
        middle = self._middle(near, far, 0 if self._is_whole else narrowest)
        if middle is None or self._rules_at(middle) is None:
            yield near, far
            return
        is_parted = False
        for start, end in ((near, middle), (middle, far)):
            for gap in self._gaps(start, end, width):
                is_parted = True
                yield gap
        if not is_parted:  # The options have come too near a tie to be told apart.
            yield near, far

    def _changed_rules(
        self, first: float, second: float
    ) -> list[tuple[_Situation, _BestChoice, _BestChoice]]:
        """Each situation whose choice differs between two values, with its rule at both."""
        before, after = self._rules_at(first) or {}, self._rules_at(second) or {}
        return [
            (situation, rule, after[situation])
            for situation, rule in before.items()
            if situation in after
            and (_prefers(rule, after[situation]) or _prefers(after[situation], rule))
        ]

    def _turns(self, low: float, high: float, width: float) -> Iterator[Turn]:
        for situation, below, above in self._changed_rules(low, high):
            at = high if self._is_whole else float(f"{(low + high) / 2:.8g}")
            choices, stderr = (below.choice, above.choice), None
            if error := hypot(*[below.errors.get(choice, 0) for choice in choices]):
                gain = self._gain_per_unit(situation, choices, at, width)
                stderr = hypot(error / gain, (high - low) / 2)
            decision, known = situation
            yield Turn(at, decision, dict(known), *choices, stderr)

    def _gain_per_unit(
        self, situation: _Situation, choices: tuple[str, str], at: float, width: float
    ) -> float:
        """How fast one option gains on the other, which turns their error into that of `at`."""
        step = 1 if self._is_whole else width / 2
        leads = {}  # At each value, this is how far the first option is ahead of the second.
        for value in (at - step, at, at + step):
            if rule := (self._rules_at(value) or {}).get(situation):
                leads[value] = rule.options[choices[0]] - rule.options[choices[1]]
        ends = min(leads, default=at), max(leads, default=at)
        gain = abs(leads[ends[1]] - leads[ends[0]]) if leads else 0
        return gain / (ends[1] - ends[0]) if gain else _LEAST_GAIN


def _prefers(rule: _BestChoice, other: _BestChoice) -> bool:
    """Whether the rule's choice beats the other's choice by more than rounding."""
    best, rival = rule.options[rule.choice], rule.options.get(other.choice, float("-inf"))
    return best - rival > _TIE * max(map(abs, rule.options.values()))
