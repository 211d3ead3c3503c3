"""The continuous families that a random term can have, apart from the normal ones in `law`.

`Law` describes the methods, and `RANDOM_TERMS` names each family's arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from scipy import special

from bnq.model.laws.interpolation import FEWEST_DRAWS, interpolated
from bnq.model.laws.law import NORMAL, Law


def _evaluated(curve: Callable[..., Any], z: Any, *shapes: Any) -> Any:
    """`curve(z, *shapes)`, by interpolation where that is quicker."""
    return interpolated(curve, z, *shapes) if _share_one_shape(z, shapes) else curve(z, *shapes)


def _share_one_shape(z: Any, shapes: tuple[Any, ...]) -> bool:
    """Whether there are many draws, and all are from the same distribution."""
    return np.size(z) >= FEWEST_DRAWS and not any(map(np.ndim, shapes))


def _cumulative_hazard(share: Any, upper: bool) -> Any:
    return -np.log(share) if upper else -np.log1p(-share)


def _tail_of_hazard(hazard: Any, upper: bool) -> Any:
    return np.exp(-hazard) if upper else -np.expm1(-hazard)


class Lognormal(Law):
    """lognormal(mu, sigma), whose logarithm is normal(mu, sigma)."""

    def is_valid(self, *arguments: Any) -> Any:
        return arguments[1] >= 0

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        low, high = NORMAL.support(*arguments)
        return np.exp(low), np.exp(high)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        return NORMAL.tail(np.log(np.maximum(x, 0)), upper, *arguments)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        return np.exp(NORMAL.quantile(share, upper, *arguments))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        logarithm = np.log(x)
        return np.where(x > 0, NORMAL.log_density(logarithm, *arguments) - logarithm, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        mu, sigma = arguments
        mean = np.exp(mu + sigma**2 / 2)
        return mean, mean**2 * np.expm1(sigma**2)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return np.exp(arguments[0] + arguments[1] * z)


class Uniform(Law):
    """uniform(low, high)."""

    def is_valid(self, *arguments: Any) -> Any:
        low, high = arguments
        return (low <= high) & np.isfinite(high - low)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], arguments[1]

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        low, high = arguments
        share = np.divide(high - x if upper else x - low, high - low)
        return np.where(high > low, np.clip(share, 0, 1), (x > low) != upper)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        low, high = arguments
        return high - share * (high - low) if upper else low + share * (high - low)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        low, high = arguments
        return np.where((x >= low) & (x <= high), -np.log(high - low), -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        low, high = arguments
        return (low + high) / 2, (high - low) ** 2 / 12

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return self.quantile(special.ndtr(z), False, *arguments)


class Triangular(Law):
    """triangular(low, mode, high)."""

    def is_valid(self, *arguments: Any) -> Any:
        low, mode, high = arguments
        return (low <= mode) & (mode <= high) & np.isfinite(high - low)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], arguments[2]

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        low, mode, high = arguments
        if_certain = (x > low) != upper
        if upper:  # The upper tail is the lower tail of the mirror image.
            x, low, mode, high = -x, -high, -mode, -low
        x = np.clip(x, low, high)
        rising = np.divide((x - low) ** 2, (high - low) * (mode - low))
        # This is the area up to the mode and that beyond it, so nothing is subtracted from 1.
        beyond = np.divide((x - mode) * (2 * high - x - mode), high - mode)
        falling = np.divide(mode - low + beyond, high - low)
        share = np.where(x <= low, 0, np.where(x <= mode, rising, falling))
        return np.where(high > low, share, if_certain)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        low, mode, high = arguments
        if upper:
            return -self.quantile(share, False, -high, -mode, -low)
        width = high - low
        rising = low + np.sqrt(share * width * (mode - low))
        falling = high - np.sqrt((1 - share) * width * (high - mode))
        return np.where(share * width <= mode - low, rising, np.maximum(falling, mode))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        low, mode, high = arguments
        falling = np.where(x > mode, np.divide(high - x, high - mode), 1)
        height = np.where(x < mode, np.divide(x - low, mode - low), falling)
        return np.where((x >= low) & (x <= high), np.log(2 * height / (high - low)), -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        low, mode, high = arguments
        left, right = mode - low, high - mode
        return (low + mode + high) / 3, (left**2 + left * right + right**2) / 18

    def moments_between(self, low: Any, high: Any, *arguments: Any) -> tuple[Any, Any]:
        """Each side of the mode is integrated apart, since the quantile function bends there."""
        middle = np.clip(arguments[1], low, high)
        masses, means, variances = [], [], []
        for ends in ((low, middle), (middle, high)):
            masses.append(np.exp(self.log_mass(*ends, *arguments)))
            mean, variance = Law.moments_between(self, *ends, *arguments)
            means.append(mean)
            variances.append(variance)
        shares = np.array(masses) / sum(masses)
        mean = (shares * means).sum(0)
        return mean, (shares * (np.array(variances) + (means - mean) ** 2)).sum(0)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return self.quantile(special.ndtr(z), False, *arguments)


class Weibull(Law):
    """weibull(shape, scale)."""

    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] > 0) & (arguments[1] > 0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        shape, scale = arguments
        return _tail_of_hazard((np.maximum(x, 0) / scale) ** shape, upper)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        shape, scale = arguments
        return scale * _cumulative_hazard(share, upper) ** np.divide(1, shape)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        shape, scale = arguments
        ratio = np.divide(x, scale)
        inside = np.log(np.divide(shape, scale)) + special.xlogy(shape - 1, ratio) - ratio**shape
        return np.where(x >= 0, inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        shape, scale = arguments
        first, second = (special.gammaln(1 + np.divide(power, shape)) for power in (1, 2))
        mean = scale * np.exp(first)
        return mean, mean**2 * np.expm1(second - 2 * first)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        shape, scale = arguments
        return scale * (-special.log_ndtr(-z)) ** np.divide(1, shape)


class Exponential(Law):
    """exponential(rate), whose mean is 1 / rate."""

    def is_valid(self, *arguments: Any) -> Any:
        return arguments[0] > 0

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        return _tail_of_hazard(np.maximum(x, 0) * arguments[0], upper)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        return _cumulative_hazard(share, upper) / arguments[0]

    def log_density(self, x: Any, *arguments: Any) -> Any:
        return np.where(x >= 0, np.log(arguments[0]) - x * arguments[0], -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        mean = np.divide(1, arguments[0])
        return mean, mean**2

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return -special.log_ndtr(-z) / arguments[0]


class Pareto(Law):
    """pareto(shape, scale), whose least value is the scale."""

    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] > 0) & (arguments[1] > 0)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[1], inf

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        shape, scale = arguments
        return _tail_of_hazard(shape * np.log1p(np.maximum(x - scale, 0) / scale), upper)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        shape, scale = arguments
        return scale * np.exp(_cumulative_hazard(share, upper) / shape)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        shape, scale = arguments
        inside = np.log(np.divide(shape, scale)) - (shape + 1) * np.log(np.divide(x, scale))
        return np.where(x >= scale, inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        shape, scale = arguments
        mean = np.where(shape > 1, np.divide(shape * scale, shape - 1), inf)
        return mean, np.where(shape > 2, np.divide(mean**2, shape * (shape - 2)), inf)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        shape, scale = arguments
        return scale * np.exp(-special.log_ndtr(-z) / shape)


class Gamma(Law):
    """gamma(shape, scale), whose mean is shape * scale."""

    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] > 0) & (arguments[1] > 0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        shape, scale = arguments
        return (special.gammaincc if upper else special.gammainc)(shape, np.maximum(x, 0) / scale)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        shape, scale = arguments
        return scale * (special.gammainccinv if upper else special.gammaincinv)(shape, share)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        shape, scale = arguments
        ratio = np.divide(x, scale)
        inside = special.xlogy(shape - 1, ratio) - ratio - special.gammaln(shape) - np.log(scale)
        return np.where(x >= 0, inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        shape, scale = arguments
        return shape * scale, shape * np.square(scale)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        shape, scale = arguments
        return scale * np.exp(_evaluated(self._log_from_normal, z, shape))

    def _log_from_normal(self, z: Any, shape: Any) -> Any:
        """The logarithm is smooth enough to interpolate, even near 0."""
        return np.log(Law.from_normal(self, z, shape, 1.0))


class Beta(Law):
    """beta(a, b)."""

    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] > 0) & (arguments[1] > 0)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return 0.0, 1.0

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        return (special.betaincc if upper else special.betainc)(*arguments, np.clip(x, 0, 1))

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        return (special.betainccinv if upper else special.betaincinv)(*arguments, share)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        a, b = arguments
        inside = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        return np.where((x >= 0) & (x <= 1), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        a, b = arguments
        return np.divide(a, a + b), np.divide(a * b, (a + b) ** 2 * (a + b + 1))

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        if not _share_one_shape(z, arguments):
            return Law.from_normal(self, z, *arguments)
        return 1 / (1 + np.exp(-interpolated(self._log_odds, z, *arguments)))

    def _log_odds(self, z: Any, a: Any, b: Any) -> Any:
        """The distance from each end is a quantile of its own, so that both keep their digits."""
        return np.log(Law.from_normal(self, z, a, b)) - np.log(Law.from_normal(self, -z, b, a))


BETA = Beta()


class Pert(Triangular):
    """A beta distribution between two ends, whose mean is (low + 4 mode + high) / 6."""

    def _shapes(self, low: Any, mode: Any, high: Any) -> tuple[Any, Any]:
        place = np.where(high > low, np.divide(mode - low, high - low), 0.5)
        return 1 + 4 * place, 5 - 4 * place

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        low, _, high = arguments
        share = BETA.tail(np.divide(x - low, high - low), upper, *self._shapes(*arguments))
        return np.where(high > low, share, (x > low) != upper)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        low, _, high = arguments
        return low + (high - low) * BETA.quantile(share, upper, *self._shapes(*arguments))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        low, _, high = arguments
        place = np.divide(x - low, high - low)
        return BETA.log_density(place, *self._shapes(*arguments)) - np.log(high - low)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        low, _, high = arguments
        mean, variance = BETA.moments(*self._shapes(*arguments))
        return low + (high - low) * mean, (high - low) ** 2 * variance

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        low, _, high = arguments
        return low + (high - low) * BETA.from_normal(z, *self._shapes(*arguments))

    moments_between = Law.moments_between


class Student(Law):
    """student(df, centre, scale): Student's t distribution, shifted and scaled."""

    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] > 0) & (arguments[2] > 0)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return -inf, inf

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        freedom, centre, scale = arguments
        return special.stdtr(freedom, np.divide(centre - x if upper else x - centre, scale))

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        freedom, centre, scale = arguments
        t = np.where(share > 0, np.where(share < 1, special.stdtrit(freedom, share), inf), -inf)
        return centre - scale * t if upper else centre + scale * t

    def log_density(self, x: Any, *arguments: Any) -> Any:
        freedom, centre, scale = arguments
        peak = -special.betaln(freedom / 2, 0.5) - np.log(scale * np.sqrt(freedom))
        return peak - (freedom + 1) / 2 * np.log1p(np.divide(x - centre, scale) ** 2 / freedom)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        freedom, centre, scale = arguments
        variance = np.where(freedom > 2, np.divide(scale**2 * freedom, freedom - 2), inf)
        return np.where(freedom > 1, centre, np.nan), variance

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        freedom, centre, scale = arguments
        return centre + scale * np.sinh(_evaluated(self._arcsinh_from_normal, z, freedom))

    def _arcsinh_from_normal(self, z: Any, freedom: Any) -> Any:
        """The arcsinh flattens the heavy tails, so that they can be interpolated."""
        return np.arcsinh(Law.from_normal(self, z, freedom, 0.0, 1.0))
