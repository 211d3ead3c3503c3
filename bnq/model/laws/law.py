"""What every family of distributions can do, and the normal one.

Every function takes arrays, with the family's arguments last. Each tail is worked out from its own
end, so that a probability of 1e-200 keeps its digits. Callers silence NumPy's warnings, and use
`is_valid` to tell which results mean anything. SciPy is imported only where it is needed, since it
takes longer to load than most queries take to answer.
"""

from __future__ import annotations

from math import inf, log, pi
from typing import Any

import numpy as np

_LOG_ROOT_TWO_PI = log(2 * pi) / 2
# The points and weights of tanh-sinh quadrature (Takahasi and Mori, 1974), for one half of the
# interval from 0 to 1. The other half mirrors them.
_STEPS = np.arange(0, 97) / 16
_SHARES = 1 / (1 + np.exp(pi * np.sinh(_STEPS)))
_WEIGHTS = pi / 16 * np.cosh(_STEPS) * _SHARES * (1 - _SHARES) * np.where(_STEPS > 0, 1, 0.5)
_NEGLIGIBLE_WEIGHT = 1e-30  # a quantile that overflows at such a point is left out


class Law:
    """A family of distributions. The `arguments` of each method pick one member, or many."""

    is_count = False

    def is_valid(self, *arguments: Any) -> Any:
        """Whether the arguments are ones that the family can have."""
        raise NotImplementedError

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        """The least and the greatest value. They are equal where the term is certain."""
        return 0.0, inf

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        """P(X >= x) if `upper`, and otherwise P(X < x)."""
        raise NotImplementedError

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        """The value that has this share of the distribution above it if `upper`, or below it."""
        raise NotImplementedError

    def log_density(self, x: Any, *arguments: Any) -> Any:
        """The logarithm of the density at x or, for a count, of its probability."""
        raise NotImplementedError

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        """The mean and the variance, which are infinite or NaN where they do not exist."""
        raise NotImplementedError

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        """The value with the same quantile as `z` has in the standard normal distribution.

        This is inverse transform sampling. Each half is taken from its own tail.
        """
        from scipy.special import ndtr

        z, *arrays = np.broadcast_arrays(z, *arguments)
        values = np.empty(z.shape)
        for upper, chosen in ((False, z <= 0), (True, ~(z <= 0))):
            share = ndtr(-abs(z[chosen]))
            values[chosen] = self.quantile(share, upper, *[array[chosen] for array in arrays])
        return values

    def log_mass(self, low: Any, high: Any, *arguments: Any) -> Any:
        """ln P(low <= X < high), as a difference within the tail that loses fewer digits."""
        below, above = self.tail(low, False, *arguments), self.tail(high, True, *arguments)
        from_below = self.tail(high, False, *arguments) - below
        from_above = self.tail(low, True, *arguments) - above
        mass = np.maximum(np.where(below < above, from_below, from_above), 0)
        mass = np.where((below == 0) & (above == 0), 1, mass)
        return np.where(low < high, np.log(mass), -inf)

    def moments_between(self, low: Any, high: Any, *arguments: Any) -> tuple[Any, Any]:
        """The mean and the variance of a continuous term, given that it lies between two values."""
        mean, variance = integrated_moments(Truncated(self), *arguments, low, high)
        is_bounded, (whole_mean, whole_variance) = np.isfinite(high - low), self.moments(*arguments)
        return (
            np.where(is_bounded | np.isfinite(whole_mean), mean, inf),
            np.where(is_bounded | np.isfinite(whole_variance), variance, inf),
        )


def integrated_moments(law: Law, *arguments: Any) -> tuple[Any, Any]:
    """The mean and the variance, as integrals of the quantile function.

    They are right to rounding where that function is smooth.
    """
    arrays = [array[..., None] for array in np.broadcast_arrays(*arguments)]
    values = np.concatenate([law.quantile(_SHARES, upper, *arrays) for upper in (False, True)], -1)
    weights, median = np.tile(_WEIGHTS, 2), values[..., :1]
    values = np.where(np.isfinite(values) | (weights > _NEGLIGIBLE_WEIGHT), values, median)
    mean = median + ((values - median) @ weights)[..., None]
    return mean[..., 0], ((values - mean) * np.sqrt(weights)) ** 2 @ np.ones(len(weights))


class Truncated(Law):
    """Another family, cut to what lies between its last two arguments, unless nothing does."""

    def __init__(self, family: Law) -> None:
        self._family, self.is_count = family, family.is_count

    def _unpacked(self, arguments: tuple[Any, ...]) -> tuple[list[Any], Any, Any, Any]:
        """The family's own arguments, the ends of the half-open interval, and ln of its mass."""
        *parameters, low, high = arguments
        high = np.floor(high) + 1 if self.is_count else high
        log_mass = self._family.log_mass(low, high, *parameters)
        is_empty = log_mass == -inf
        low, high = np.where(is_empty, -inf, low), np.where(is_empty, inf, high)
        return parameters, low, high, np.where(is_empty, 0, log_mass)

    def is_valid(self, *arguments: Any) -> Any:
        return self._family.is_valid(*arguments[:-2])

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        parameters, low, high, _ = self._unpacked(arguments)
        least, most = self._family.support(*parameters)
        if self.is_count:
            low, high = np.ceil(low), high - 1
        return np.maximum(least, low), np.minimum(most, high)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        parameters, low, high, log_mass = self._unpacked(arguments)
        x = np.clip(x, low, high)
        part = self._family.log_mass(*((x, high) if upper else (low, x)), *parameters)
        return np.exp(np.minimum(part - log_mass, 0))

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        parameters, low, high, log_mass = self._unpacked(arguments)
        near, far = share * np.exp(log_mass), (1 - share) * np.exp(log_mass)
        below = self._family.tail(low, False, *parameters) + (far if upper else near)
        above = self._family.tail(high, True, *parameters) + (near if upper else far)
        values = np.where(
            below < above,
            self._family.quantile(np.minimum(below, 0.5), False, *parameters),
            self._family.quantile(np.minimum(above, 0.5), True, *parameters),
        )
        return np.clip(values, *self.support(*arguments))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        parameters, _, _, log_mass = self._unpacked(arguments)
        least, most = self.support(*arguments)
        inside = self._family.log_density(x, *parameters) - log_mass
        return np.where((x >= least) & (x <= most), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        return self.moments_between(-inf, inf, *arguments)

    def moments_between(self, low: Any, high: Any, *arguments: Any) -> tuple[Any, Any]:
        least, most = self.support(*arguments)
        ends = np.maximum(low, least), np.minimum(high, most)
        return self._family.moments_between(*ends, *arguments[:-2])


class Normal(Law):
    """normal(mean, sd). With an sd of 0 it is certain."""

    def is_valid(self, *arguments: Any) -> Any:
        return arguments[1] >= 0

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        mean, sd = arguments
        return np.where(sd > 0, -inf, mean), np.where(sd > 0, inf, mean)

    def _standardised(self, x: Any, mean: Any, sd: Any) -> Any:
        return np.where(sd > 0, np.divide(x - mean, sd), np.where(x > mean, inf, -inf))

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        from scipy.special import ndtr

        z = self._standardised(x, *arguments)
        return ndtr(-z if upper else z)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        from scipy.special import ndtri

        mean, sd = arguments
        return mean + np.where(sd > 0, (-sd if upper else sd) * ndtri(share), 0)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        mean, sd = arguments
        return -(np.divide(x - mean, sd) ** 2) / 2 - (np.log(sd) + _LOG_ROOT_TWO_PI)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], np.square(arguments[1])

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return arguments[0] + arguments[1] * z

    def log_mass(self, low: Any, high: Any, *arguments: Any) -> Any:
        """It is worked out in logarithms, so it is right however far out the interval lies."""
        from scipy.special import log_ndtr

        low, high = self._standardised(low, *arguments), self._standardised(high, *arguments)
        is_mirrored = low > -high
        low, high = np.where(is_mirrored, -high, low), np.where(is_mirrored, -low, high)
        below_high = log_ndtr(high)
        log_mass = below_high + np.log(-np.expm1(np.minimum(log_ndtr(low) - below_high, 0)))
        # Beyond about 1e154 standard deviations, even the logarithm of a tail is too large.
        return np.where((low < high) & (below_high > -inf), log_mass, -inf)

    def moments_between(self, low: Any, high: Any, *arguments: Any) -> tuple[Any, Any]:
        # The textbook's formulas cancel away every digit far out in a tail.
        return integrated_moments(TRUNCATED_NORMAL, *arguments, low, high)


class TruncatedNormal(Truncated):
    """Its quantiles come from logarithms, since the bounds may lie far out in the normal's tail."""

    def is_valid(self, *arguments: Any) -> Any:
        _, sd, low, high = arguments
        return (sd > 0) & (low < high)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        from scipy.special import log_ndtr, ndtri_exp

        mean, sd, low, high = arguments
        log_mass, near, far = NORMAL.log_mass(low, high, mean, sd), np.log(share), np.log1p(-share)
        below = np.logaddexp(log_ndtr((low - mean) / sd), log_mass + (far if upper else near))
        above = np.logaddexp(log_ndtr((mean - high) / sd), log_mass + (near if upper else far))
        z = np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
        return np.clip(mean + sd * z, low, high)


NORMAL = Normal()
TRUNCATED_NORMAL = TruncatedNormal(NORMAL)
