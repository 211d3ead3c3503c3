"""The numbers that a variable's states stand for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from bnq.errors import counted, listing, nearest
from bnq.model.dates import DATE_UNIT, WRITE_ISO, days_of, read_date, spelt_date
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import ROUNDING, Nature
from bnq.model.names import Names, readings

if TYPE_CHECKING:
    from bnq.model.laws.law import Law


class Scale(NamedTuple):
    """Either `ranges`, which are n + 1 edges, or n `values`. With neither, it is for any number.

    A range holds its lower edge, the highest its upper edge too, and two equal edges are a point.
    Within a range a table's value is spread as evenly as the `means` allow.
    """

    ranges: tuple[float, ...] = ()
    values: tuple[float, ...] = ()
    means: tuple[float, ...] = ()
    unit: str = ""
    is_whole: bool = False  # its ranges hold only whole numbers

    @property
    def size(self) -> int:
        return len(self.ranges) - 1 if self.ranges else len(self.values)

    @property
    def has_dates(self) -> bool:
        return self.unit == DATE_UNIT

    @property
    def is_learnt(self) -> bool:
        """Ranges that were cut from cases are open at both ends, and hold those cases' means."""
        return bool(self.means) and (self.ranges[0], self.ranges[-1]) == (-inf, inf)

    def spelt(self, number: float) -> str:
        return spelt_date(number) if self.has_dates else spelt(number)

    def ends(self) -> tuple[Floats, Floats]:
        """The lowest and the highest number of each state."""
        if not self.ranges:
            return np.array(self.values, float), np.array(self.values, float)
        edges = np.array(self.ranges, float)
        return np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])

    @property
    def nature(self) -> Nature:
        """Of a table's value."""
        if not self.ranges or self.is_whole:
            return "discrete"
        _, low, high, _ = self.spread()
        return "mixed" if (low == high).any() else "smooth"

    @lru_cache(1024)  # noqa: B019
    def spread(self) -> tuple[Law, Floats, Floats, Floats]:
        """The family of the spread within a range, and its three arguments for each range."""
        from bnq.model.laws.spreads import spread_arguments

        ends = whole_ends(*self.ends()) if self.is_whole else self.ends()
        return spread_arguments(*ends, self.means, self.is_whole)

    @property
    def lacks_spread(self) -> bool:
        """Whether some range ends in inf and has no mean, so that no number can be drawn in it."""
        return bool(self.ranges) and bool(np.isnan(self.spread()[3]).any())

    def has_density(self) -> Any:
        """For each range, whether it has a spread and is more than a point."""
        law, *arguments = self.spread()
        least, most = law.support(*arguments)
        return np.isfinite(arguments[2]) & (least < most)

    def log_density(self, states: Any, numbers: Any) -> Any:
        """Of each number within its range. It is 0 where a range is a point, or has no spread."""
        law, *columns = self.spread()
        with np.errstate(all="ignore"):
            log_density = law.log_density(numbers, *[column[states] for column in columns])
        return np.where(self.has_density()[states], log_density, 0.0)

    def moments(self, chances: Floats) -> tuple[float, float] | None:
        """The mean and the standard deviation; None if a possible range has no spread."""
        means, variances = self._state_moments()
        chances, means, variances = (array[chances > 0] for array in (chances, means, variances))
        if not np.isfinite(means + variances).all():
            return None
        mean = float(chances @ means)
        return mean, sqrt(chances @ ((means - mean) ** 2 + variances))

    def column_moments(self, chances: Floats) -> tuple[Floats, Floats]:
        """As `moments`, for a distribution in each column, with NaN in place of None."""
        means, variances = self._state_moments()
        return mixture_moments(chances, means[:, None], variances[:, None])

    def _state_moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance within each state."""
        if not self.ranges:
            return np.array(self.values, float), np.zeros(self.size)
        law, *arguments = self.spread()
        with np.errstate(all="ignore"):
            return law.moments(*arguments)

    def cells(self, with_outside: bool = False) -> tuple[Floats, Integers, Any]:
        """Rising cuts, the nearest state in each stretch around them, and whether it holds that.

        A cut lies a hair beside its edge, so that rounding does not move a value across.
        """
        low, high = self.ends()
        order = np.lexsort((high, low))
        low, high = low[order], high[order]
        if not self.ranges:
            middles = np.append((low[:-1] + low[1:]) / 2, inf)
            if not with_outside:
                return middles[:-1], order, np.ones(len(order), bool)
            cuts = np.c_[_beside(low, -1000), _beside(low, 1000), middles].ravel()[:-1]
            return np.sort(cuts), order.repeat(3), np.tile([False, True, False], len(order))
        cuts = np.maximum.accumulate(_beside(high[:-1], np.where(low == high, 1, -1)[:-1]))
        if not with_outside:
            return cuts, order, np.ones(len(order), bool)
        cuts = np.concatenate([_beside(low[:1], -1), cuts, _beside(high[-1:], 1)])
        return cuts, np.array([order[0], *order, order[-1]]), np.pad(np.ones(len(order), bool), 1)

    def states_of(self, numbers: Floats) -> Integers:
        """The state that holds each number, or -1."""
        low, high = self.ends()
        order = np.lexsort((high, low))
        low, high = low[order], high[order]
        found = low.searchsorted(numbers, "right") - 1
        found -= (found > 0) & (low[found - 1] == numbers)  # a point comes before the range above
        is_inside = (found >= 0) & (numbers <= high[found]) & np.isfinite(numbers)
        if len(set(self.values)) < len(self.values):  # a value that two states share tells neither
            is_inside &= (
                np.bincount(low.searchsorted(low, "right") - 1)[
                    low.searchsorted(numbers, "right") - 1
                ]
                == 1
            )
        for edge, later_edge in zip(self.ranges, self.ranges[2:]):
            if edge == later_edge:  # a point that two states share tells neither
                is_inside &= numbers != edge
        states: Integers = np.where(is_inside, order[found], -1)
        return states

    def reordered(self, order: Sequence[int]) -> Scale:
        """For its states in another order. Ranges can only be reversed."""
        step = 1 if order[0] < order[-1] else -1
        values = tuple([self.values[state] for state in order]) if self.values else ()
        return self._replace(ranges=self.ranges[::step], values=values, means=self.means[::step])

    def names(self) -> tuple[str, ...]:
        spans = pairwise(self.ranges) if self.ranges else zip(self.values, self.values)
        text = spelt_date if self.has_dates else spelt
        return tuple([text(a) if a == b else f"{text(a)} to {text(b)}" for a, b in spans])

    def extent(self) -> str:
        """Which numbers there are, as a sentence."""
        if self.ranges:
            low, high = map(self.spelt, (min(self.ranges), max(self.ranges)))
            return f"Its ranges go from {low} to {high}."
        return f"Its values are {listing(map(self.spelt, self.values))}."

    def fault(self, states: int) -> str | None:
        """What is wrong, after the variable's name."""
        if self.ranges and self.values:
            return "has both `ranges` and `values`. Keep one."
        if len(self.ranges) == 1 or self.size not in (0, states):
            wanted = f"{states + 1} edges" if self.ranges else f"{states} values"
            return f"has {counted(states, 'state')}. Give {wanted if states else 'two edges'}."
        edges = self.ranges[:: -1 if self.ranges and self.ranges[0] > self.ranges[-1] else 1]
        are_in_order = all(a <= b and a < inf and b > -inf for a, b in pairwise(edges))
        if not are_in_order:
            return "has `ranges` that are not in order. Sort the edges."
        if not np.isfinite([*self.values, *self.means]).all():
            return "has a value or a mean that is not finite. Correct it."
        if self.is_whole and not (
            self.ranges and (np.diff(whole_ends(*self.ends()), axis=0) > 0).all()
        ):
            return "is `whole`, so it needs `ranges` that each hold a whole number. Correct them."
        if self.means:
            low, high = self.ends()
            fits = self.ranges and len(self.means) == len(low)
            if not (fits and ((low <= self.means) & (high >= self.means)).all()):
                return "needs `ranges`, and one of its `means` inside each. Correct them."
        return None


class HasStates(Protocol):
    """A variable, or a reader's draft of one."""

    @property
    def name(self) -> str: ...
    @property
    def states(self) -> tuple[str, ...]: ...
    @property
    def scale(self) -> Scale | None: ...


def mixture_moments(chances: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each column, which mixes the parts in its rows."""
    is_possible = chances != 0
    with np.errstate(invalid="ignore"):
        # The likeliest part's mean is taken out first, so that a certain value stays exact.
        means = np.broadcast_to(means, chances.shape)
        usual = np.take_along_axis(means, chances.argmax(0)[None], 0)[0]
        mean = usual + np.where(is_possible, chances * (means - usual), 0).sum(0)
        spreads = np.where(is_possible, chances * (variances + (means - mean) ** 2), 0)
    return mean, np.sqrt(spreads.sum(0))


def _beside(edges: Floats, side: Any) -> Floats:
    with np.errstate(invalid="ignore"):
        moved = edges + side * np.maximum(0.4 * ROUNDING * abs(edges), 5e-324)
    return np.where(np.isfinite(edges), moved, edges)


def whole_ends(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The first whole number of each range, and the first one after it."""
    is_closed = (high == high.max()) | (low == high)
    follows_point = np.isin(low, low[low == high]) & (low < high)
    first = np.where(follows_point, np.floor(low) + 1, np.ceil(low))
    return first, np.where(is_closed, np.floor(high) + 1, np.ceil(high))


def spelt(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits between two others."""
    if low <= 0 <= high:
        return 0.0
    middle = low / 2 + high / 2
    numbers = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next((number for number in numbers if low <= number <= high), float(low))


def scale_of(variable: HasStates) -> Scale | None:
    """The variable's numbers. States that are all named by different numbers stand for those.

    Where two spell the same number, as the versions 1.1 and 1.10 do, the states are only labels.
    """
    if (scale := variable.scale) and (scale.size or not variable.states):
        return scale
    numbers = [readings(state) if "," not in state else [] for state in variable.states]
    if not numbers or not all(numbers):
        return None
    values = tuple([spelt_numbers[0] for spelt_numbers in numbers])
    if len(set(values)) < len(values):
        return None
    return Scale(values=values, unit=scale.unit if scale else "")


def find_state(variable: HasStates, typed: str) -> int | None:
    """The state of that name, or else the one that holds that number or is that range."""
    states, scale = variable.states, variable.scale
    state = states.index(typed) if typed in states else Names(states).find(typed)
    if state is not None or not (scale and scale.size):
        return state
    if len(numbers := _numbers(scale, typed)) == 1:
        state = int(scale.states_of(np.array(numbers))[0])
        return None if state < 0 else state
    return Names(scale.names()).find(typed) if scale.ranges and " to " in typed else None


def number_in(variable: HasStates, typed: str) -> float | None:
    """The number that was typed for a numeric variable, unless the text names one of its states."""
    scale = variable.scale
    if scale is None or typed in variable.states or len(numbers := _numbers(scale, typed)) != 1:
        return None
    is_numeric = scale.size or not variable.states
    return numbers[0] if is_numeric and Names(variable.states).find(typed) is None else None


def named_points(variable: HasStates) -> dict[str, float]:
    """The ranges that are one number and are named by it. To name one is to give that number."""
    scale = variable.scale or Scale()
    spans = zip(variable.states, pairwise(scale.ranges))
    return {name: low for name, (low, high) in spans if low == high and name == scale.spelt(low)}


def _numbers(scale: Scale, typed: str) -> list[float]:
    """A bare number is no date: it could as well be a year, or a spreadsheet's count of days."""
    if not scale.has_dates:
        return readings(typed)
    return [] if (days := days_of(typed)) is None else [days]


def no_such_state(variable: HasStates, typed: str) -> str:
    name, states, scale = variable.name, variable.states, variable.scale
    if scale and scale.has_dates and days_of(typed) is None:
        date = read_date(typed)
        cause = date.doubt(typed) if date else f"{name} holds dates, and {typed[:60]!r} is none."
        return f"{cause} {WRITE_ISO}"
    if scale and not states and len(_numbers(scale, typed)) < 2:
        return (
            f"{name} is a number and has no states. Give one number, or compare it, as in {name}>5."
        )
    if scale and (scale.size or not states) and (numbers := _numbers(scale, typed)):
        if len(numbers) > 1:
            return f"{typed.strip()} could be {listing(map(spelt, numbers))}. Write the one meant."
        return f"{name} has no one state for {typed.strip()}. {scale.extent()}"
    guess = f" Did you mean {near}?" if (near := nearest(typed, states)) else ""
    return f"{name} has no state {typed[:60]!r}.{guess} Its states are {listing(states)}."
