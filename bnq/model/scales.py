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

_BELOW, _ABOVE = -1, 1  # the sides of an edge
_VALUE_SLACK = 1000  # a result counts as one of the `values` within this many steps of `beside`
_SMALLEST_FLOAT = 5e-324


class Scale(NamedTuple):
    """The numbers that a variable's states stand for.

    Give either `ranges`, which are the n + 1 edges of n states, or n `values`. A scale with neither
    belongs to a formula that has no states. `unit` is shown beside the numbers, and `is_whole` says
    that the ranges hold only whole numbers.

    A range holds its lower edge, and the highest holds its upper edge too. Two equal edges make a
    range of one point. Within a range, a table's value is spread evenly or, if `means` gives the
    mean within each range, as evenly as that allows.
    """

    ranges: tuple[float, ...] = ()
    values: tuple[float, ...] = ()
    means: tuple[float, ...] = ()
    unit: str = ""
    is_whole: bool = False  # its ranges hold only whole numbers

    @property
    def size(self) -> int:
        """The number of states that it describes."""
        return len(self.ranges) - 1 if self.ranges else len(self.values)

    @property
    def has_dates(self) -> bool:
        """Whether its numbers are dates, counted in days since 1970-01-01."""
        return self.unit == DATE_UNIT

    @property
    def is_learnt(self) -> bool:
        """Whether its ranges were cut from cases. Those have means, and are open at both ends."""
        return bool(self.means) and (self.ranges[0], self.ranges[-1]) == (-inf, inf)

    def spelt(self, number: float) -> str:
        """A number as the shortest text that reads back as it, or as a date on a scale of dates."""
        return spelt_date(number) if self.has_dates else spelt(number)

    def ends(self) -> tuple[Floats, Floats]:
        """The lowest and the highest number of each state."""
        if not self.ranges:
            return np.array(self.values, float), np.array(self.values, float)
        edges = np.array(self.ranges, float)
        return np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])

    @property
    def nature(self) -> Nature:
        """The kind of value that a table gives on this scale. See `Variable.nature`."""
        if not self.ranges or self.is_whole:
            return "discrete"
        _, low, high, _ = self.spread()
        return "mixed" if (low == high).any() else "smooth"

    @lru_cache(1024)  # noqa: B019
    def spread(self) -> tuple[Law, Floats, Floats, Floats]:
        """The family of the spread within a range, and each range's low end, high end and rate."""
        from bnq.model.laws.spreads import spread_arguments

        ends = whole_ends(*self.ends()) if self.is_whole else self.ends()
        return spread_arguments(*ends, self.means, self.is_whole)

    @property
    def lacks_spread(self) -> bool:
        """Whether some range ends in inf and has no mean, so that no number can be drawn in it."""
        if not self.ranges:
            return False
        *_, rates = self.spread()
        return bool(np.isnan(rates).any())

    def has_density(self) -> Any:
        """For each range, whether it has a spread and is more than a point."""
        law, low, high, rates = self.spread()
        least, most = law.support(low, high, rates)
        return np.isfinite(rates) & (least < most)

    def log_density(self, states: Any, numbers: Any) -> Any:
        """The log density of each number within its range, or 0 where that range has no density."""
        law, *columns = self.spread()
        with np.errstate(all="ignore"):
            log_density = law.log_density(numbers, *[column[states] for column in columns])
        return np.where(self.has_density()[states], log_density, 0.0)

    def moments(self, chances: Floats) -> tuple[float, float] | None:
        """The mean and the standard deviation, for these probabilities of the states.

        It is None if a possible range has no spread.
        """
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
        """Divide the number line into cells, so that any number can be given a state.

        Returns the rising cuts between the cells, each cell's nearest state, and whether that state
        really holds the cell. With `with_outside`, the numbers that no state holds get cells of
        their own. A cut lies a hair beside its edge, so that rounding does not move a value across.
        """
        states, low, high = self._rising_states()
        all_inside = np.ones(len(states), bool)
        if not self.ranges:
            middles = (low[:-1] + low[1:]) / 2
            if not with_outside:
                return middles, states, all_inside
            # Each value has three cells: one below it, its own, and one above it.
            around = [beside(low, side * _VALUE_SLACK) for side in (_BELOW, _ABOVE)]
            cuts = np.sort(np.concatenate([*around, middles]))
            return cuts, states.repeat(3), np.tile([False, True, False], len(states))
        sides = np.where(low == high, _ABOVE, _BELOW)  # Only a point holds its upper edge.
        cuts = np.maximum.accumulate(beside(high[:-1], sides[:-1]))
        if not with_outside:
            return cuts, states, all_inside
        cuts = np.concatenate([beside(low[:1], _BELOW), cuts, beside(high[-1:], _ABOVE)])
        return cuts, np.array([states[0], *states, states[-1]]), np.pad(all_inside, 1)

    def _rising_states(self) -> tuple[Integers, Floats, Floats]:
        """The states in the order of their numbers, and their two ends in that order."""
        low, high = self.ends()
        order = np.lexsort((high, low))
        return order, low[order], high[order]

    def states_of(self, numbers: Floats) -> Integers:
        """The state that holds each number, or -1 if none does, or if several do."""
        order, low, high = self._rising_states()
        last_below = low.searchsorted(numbers, "right") - 1
        # A point comes before the range above it, which starts at the same number.
        is_on_point = (last_below > 0) & (low[last_below - 1] == numbers)
        places = last_below - is_on_point
        is_inside = (places >= 0) & (numbers <= high[places]) & np.isfinite(numbers)
        if len(set(self.values)) < len(self.values):
            states_per_value = np.bincount(low.searchsorted(low, "right") - 1)
            is_inside &= states_per_value[last_below] == 1
        for edge, edge_after_next in zip(self.ranges, self.ranges[2:]):
            if edge == edge_after_next:  # Two states are the same point.
                is_inside &= numbers != edge
        states: Integers = np.where(is_inside, order[places], -1)
        return states

    def reordered(self, order: Sequence[int]) -> Scale:
        """The scale for its states in another order. Ranges can only be reversed."""
        step = 1 if order[0] < order[-1] else -1
        values = tuple([self.values[state] for state in order]) if self.values else ()
        return self._replace(ranges=self.ranges[::step], values=values, means=self.means[::step])

    def names(self) -> tuple[str, ...]:
        """A name for each state, such as `0 to 10`."""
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
        """What is wrong with it for so many states, as words that follow the variable's name."""
        if self.ranges and self.values:
            return "has both `ranges` and `values`. Keep one."
        if len(self.ranges) == 1 or self.size not in (0, states):
            wanted = f"{states + 1} edges" if self.ranges else f"{states} values"
            return f"has {counted(states, 'state')}. Give {wanted if states else 'two edges'}."
        is_falling = self.ranges and self.ranges[0] > self.ranges[-1]
        edges = self.ranges[::-1] if is_falling else self.ranges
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
        likeliest_mean = np.take_along_axis(means, chances.argmax(0)[None], 0)[0]
        mean = likeliest_mean + np.where(is_possible, chances * (means - likeliest_mean), 0).sum(0)
        spreads = np.where(is_possible, chances * (variances + (means - mean) ** 2), 0)
    return mean, np.sqrt(spreads.sum(0))


def beside(edges: Any, steps: Any) -> Floats:
    """The edges, moved up by so many steps. A step is so small that a comparison ignores it."""
    with np.errstate(invalid="ignore"):
        moved: Floats = edges + steps * np.maximum(0.4 * ROUNDING * abs(edges), _SMALLEST_FLOAT)
    return np.where(np.isfinite(edges), moved, edges)


def whole_ends(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The first whole number of each range, and the first one after it."""
    is_closed = (high == high.max()) | (low == high)
    follows_point = np.isin(low, low[low == high]) & (low < high)
    first = np.where(follows_point, np.floor(low) + 1, np.ceil(low))
    return first, np.where(is_closed, np.floor(high) + 1, np.ceil(high))


def spelt(number: float) -> str:
    """The shortest text that reads back as this number, with no `.0` and no `-0`."""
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
    if len(numbers := _readings_on(scale, typed)) == 1:
        state = int(scale.states_of(np.array(numbers))[0])
        return None if state < 0 else state
    return Names(scale.names()).find(typed) if scale.ranges and " to " in typed else None


def number_in(variable: HasStates, typed: str) -> float | None:
    """The number that was typed for a numeric variable, unless the text names one of its states."""
    scale = variable.scale
    if scale is None or typed in variable.states or len(numbers := _readings_on(scale, typed)) != 1:
        return None
    is_numeric = scale.size or not variable.states
    return numbers[0] if is_numeric and Names(variable.states).find(typed) is None else None


def named_points(variable: HasStates) -> dict[str, float]:
    """The ranges that are one number and are named by it. To name one is to give that number."""
    scale = variable.scale or Scale()
    spans = zip(variable.states, pairwise(scale.ranges))
    return {name: low for name, (low, high) in spans if low == high and name == scale.spelt(low)}


def _readings_on(scale: Scale, typed: str) -> list[float]:
    """The numbers that a text could mean on this scale.

    A bare number is no date: it could as well be a year, or a spreadsheet's count of days.
    """
    if not scale.has_dates:
        return readings(typed)
    return [] if (days := days_of(typed)) is None else [days]


def no_such_state(variable: HasStates, typed: str) -> str:
    """The message for a text that is no state of the variable."""
    name, states, scale = variable.name, variable.states, variable.scale
    if scale and scale.has_dates and days_of(typed) is None:
        date = read_date(typed)
        cause = date.doubt(typed) if date else f"{name} holds dates, and {typed[:60]!r} is none."
        return f"{cause} {WRITE_ISO}"
    if scale and not states and len(_readings_on(scale, typed)) < 2:
        return (
            f"{name} is a number and has no states. Give one number, or compare it, as in {name}>5."
        )
    if scale and (scale.size or not states) and (numbers := _readings_on(scale, typed)):
        if len(numbers) > 1:
            return f"{typed.strip()} could be {listing(map(spelt, numbers))}. Write the one meant."
        return f"{name} has no one state for {typed.strip()}. {scale.extent()}"
    guess = f" Did you mean {near}?" if (near := nearest(typed, states)) else ""
    return f"{name} has no state {typed[:60]!r}.{guess} Its states are {listing(states)}."
