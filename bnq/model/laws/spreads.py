"""How a table's variable is spread within one of its ranges.

It is the spread of greatest entropy: even, or with a given mean, one whose density falls away from
an end at a constant `rate`. A negative rate falls from the upper end. On a range without an end
and without a mean there is no such spread, and the rate is NaN.
"""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from bnq.model.factors import Floats
from bnq.model.laws.law import Law

_FLAT = 1e-3  # below this rate times width, series replace differences that would cancel
_BISECTIONS = 60


class Spread(Law):
    """A truncated exponential distribution. Its arguments are the two ends and the rate."""

    def is_valid(self, *arguments: Any) -> Any:
        return True

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], arguments[1]

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        low, high, rate = arguments
        below, above, steepness = x - low, high - x, abs(rate)
        inside, outside = (above, below) if upper else (below, above)
        tail_holds_peak = (rate < 0) == upper
        tilted = np.expm1(-steepness * inside) / np.expm1(-steepness * (high - low))
        tilted = tilted * np.where(tail_holds_peak, 1, np.exp(-steepness * outside))
        share = np.where(rate == 0, np.divide(inside, high - low), tilted)
        return np.where(x <= low, upper, np.where(x >= high, not upper, share))

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        low, high, rate = arguments
        steepness, width = abs(rate), high - low
        mass = -np.expm1(-steepness * width)
        from_peak = np.where(
            (rate < 0) == upper,
            -np.log1p(-share * mass),
            -np.log(np.exp(-steepness * width) + share * mass),
        )
        tilted = np.where(rate < 0, high - from_peak / steepness, low + from_peak / steepness)
        even = high - share * width if upper else low + share * width
        return np.clip(np.where(rate == 0, even, tilted), low, high)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        low, high, rate = arguments
        steepness, from_peak = abs(rate), np.where(rate < 0, high - x, x - low)
        tilted = np.log(steepness / -np.expm1(-steepness * (high - low))) - steepness * from_peak
        inside = np.where(rate == 0, -np.log(high - low), tilted)
        return np.where((x >= low) & (x <= high), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        low, high, rate = arguments
        depth, variance = _depth_and_variance(high - low, abs(rate))
        return np.where(rate < 0, high - depth, low + depth), variance

    def moments_between(self, low: Any, high: Any, *arguments: Any) -> tuple[Any, Any]:
        least, most, rate = arguments
        return self.moments(np.maximum(low, least), np.minimum(high, most), rate)


def _depth_and_variance(width: Any, steepness: Any) -> tuple[Any, Any]:
    """The mean distance from the end with the peak, and the variance."""
    fall = steepness * width
    is_open, is_flat = np.isinf(fall), fall < _FLAT
    depth = 1 / steepness - np.where(is_open, 0, width / np.expm1(fall))
    variance = 1 / steepness**2 - np.where(is_open, 0, (width / (2 * np.sinh(fall / 2))) ** 2)
    return (
        np.where(is_flat, width * (0.5 - fall / 12 + fall**3 / 720), depth),
        np.where(is_flat, width**2 * (1 / 12 - fall**2 / 240), variance),
    )


SPREAD = Spread()


class WholeSpread(Law):
    """A spread rounded down. Its upper end is one more than its greatest value."""

    is_count = True

    def is_valid(self, *arguments: Any) -> Any:
        return True

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], arguments[1] - 1

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        return SPREAD.tail(np.ceil(x), upper, *arguments)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        return np.minimum(np.floor(SPREAD.quantile(share, upper, *arguments)), arguments[1] - 1)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        # The density is integrated over the unit, since a difference of tails underflows far out.
        low, high, rate = arguments
        steepness = np.maximum(abs(rate), 1e-300)
        log_mass = SPREAD.log_density(x + (rate < 0), *arguments)
        log_mass = log_mass + np.log(-np.expm1(-steepness) / steepness)
        return np.where((x == np.floor(x)) & (x >= low) & (x < high), log_mass, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        # The whole part and the fraction of such a spread are independent.
        mean, variance = SPREAD.moments(*arguments)
        fraction, fraction_variance = SPREAD.moments(0.0, 1.0, arguments[2])
        return mean - fraction, np.maximum(variance - fraction_variance, 0)


WHOLE_SPREAD = WholeSpread()


def spread_arguments(
    low: Floats, high: Floats, means: tuple[float, ...], is_whole: bool
) -> tuple[Law, Floats, Floats, Floats]:
    """The family, and its three arguments for each range."""
    law = WHOLE_SPREAD if is_whole else SPREAD
    with np.errstate(all="ignore"):
        if not means:
            return law, low, high, np.where(np.isfinite(high - low), 0.0, np.nan)
        mean = np.array(means, float)
        least, most = law.support(low, high)
        is_point = (mean <= least) | (mean >= most) | (np.isinf(low) & np.isinf(high))
        point_end = mean + 1 if is_whole else mean
        low, high = np.where(is_point, mean, low), np.where(is_point, point_end, high)
        rates = _rates(law, low, high, mean)
        return law, low, high, np.where(is_point | (2 * mean == least + most), 0.0, rates)


def _rates(law: Law, low: Floats, high: Floats, mean: Floats) -> Floats:
    """The rate that gives each range its mean, by bisection on the logarithm of the steepness.

    A steeper spread has its mean nearer to the end with the peak.
    """
    least, most = law.support(low, high)
    sign = np.where(mean - least <= most - mean, 1.0, -1.0)
    depth = np.minimum(mean - least, most - mean)
    # The search starts between a spread that is even to rounding, and one that is surely too steep.
    gentle = np.log(1e-16 / np.maximum(depth, 1e-300))
    if law.is_count:
        gentle, steep = np.minimum(gentle, np.log(1e-16)), np.log(2 / depth + 40)
    else:
        steep = np.log(2 / depth)
    for _ in range(_BISECTIONS):
        middle = (gentle + steep) / 2
        is_too_gentle = sign * (law.moments(low, high, sign * np.exp(middle))[0] - mean) > 0
        gentle = np.where(is_too_gentle, middle, gentle)
        steep = np.where(is_too_gentle, steep, middle)
    rates: Floats = sign * np.exp(steep)
    return rates
