"""The families of distributions that a formula's random terms can have."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from scipy import special

from bnq.model.laws.interpolation import FEWEST_DRAWS, interpolated
from bnq.model.laws.law import NORMAL, TRUNCATED_NORMAL, Law

_LARGEST_COUNT = 2.0**51  # beyond it, bisection could not hold every whole number in a float
_FEW_EVENTS = 40  # up to this mean, a count is drawn by adding up its probabilities
_MOST_COUNTS = 4096  # in a table of a count's distribution function


def _drawn(curve: Callable[..., Any], z: Any, *shapes: Any) -> Any:
    has_one_shape = np.size(z) >= FEWEST_DRAWS and not any(map(np.ndim, shapes))
    return interpolated(curve, z, *shapes) if has_one_shape else curve(z, *shapes)


def _cumulative_hazard(share: Any, upper: bool) -> Any:
    return -np.log(share) if upper else -np.log1p(-share)


def _tail_of_hazard(hazard: Any, upper: bool) -> Any:
    return np.exp(-hazard) if upper else -np.expm1(-hazard)


class Lognormal(Law):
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
    def is_valid(self, *arguments: Any) -> Any:
        low, mode, high = arguments
        return (low <= mode) & (mode <= high) & np.isfinite(high - low)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], arguments[2]

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        low, mode, high = arguments
        if_certain = (x > low) != upper
        if upper:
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
        return scale * np.exp(_drawn(self._logarithm, z, shape))

    def _logarithm(self, z: Any, shape: Any) -> Any:
        return np.log(Law.from_normal(self, z, shape, 1.0))


class Beta(Law):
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
        if np.size(z) < FEWEST_DRAWS or any(map(np.ndim, arguments)):
            return Law.from_normal(self, z, *arguments)
        return 1 / (1 + np.exp(-interpolated(self._log_odds, z, *arguments)))

    def _log_odds(self, z: Any, a: Any, b: Any) -> Any:
        """The distance from each end is a quantile of its own, so that both keep their digits."""
        return np.log(Law.from_normal(self, z, a, b)) - np.log(Law.from_normal(self, -z, b, a))


_BETA = Beta()


class Pert(Triangular):
    """A beta distribution between two ends, whose mean is (low + 4 mode + high) / 6."""

    def _shapes(self, low: Any, mode: Any, high: Any) -> tuple[Any, Any]:
        place = np.where(high > low, np.divide(mode - low, high - low), 0.5)
        return 1 + 4 * place, 5 - 4 * place

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        low, _, high = arguments
        share = _BETA.tail(np.divide(x - low, high - low), upper, *self._shapes(*arguments))
        return np.where(high > low, share, (x > low) != upper)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        low, _, high = arguments
        return low + (high - low) * _BETA.quantile(share, upper, *self._shapes(*arguments))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        low, _, high = arguments
        place = np.divide(x - low, high - low)
        return _BETA.log_density(place, *self._shapes(*arguments)) - np.log(high - low)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        low, _, high = arguments
        mean, variance = _BETA.moments(*self._shapes(*arguments))
        return low + (high - low) * mean, (high - low) ** 2 * variance

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        low, _, high = arguments
        return low + (high - low) * _BETA.from_normal(z, *self._shapes(*arguments))

    moments_between = Law.moments_between


class Student(Law):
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
        return centre + scale * np.sinh(_drawn(self._flattened, z, freedom))

    def _flattened(self, z: Any, freedom: Any) -> Any:
        return np.arcsinh(Law.from_normal(self, z, freedom, 0.0, 1.0))


class _WholeLaw(Law):
    is_count = True

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        """By bisection, between counts that Bernstein's inequality shows to enclose it."""
        mean, variance = self.moments(*arguments)
        depth = -np.log(np.maximum(np.minimum(share, 1 - share), 1e-310))
        dispersion = np.fmax(np.divide(variance, mean), 1)
        reach = np.sqrt(2 * variance * depth) + depth * dispersion
        least, most = self.support(*arguments)
        is_usable = self.is_valid(*arguments) & (share >= 0)
        low = np.where(is_usable, np.maximum(np.floor(mean - reach), least), 0)
        high = np.where(is_usable, np.minimum(np.ceil(mean + reach), most), 0)
        while (high > low).any():
            middle = np.floor((low + high) / 2)
            tail = self.tail(middle + 1, upper, *arguments)
            is_enough = tail <= share if upper else tail >= np.maximum(share, 1e-310)
            low = np.where(is_enough, low, np.minimum(middle + 1, high))
            high = np.where(is_enough, middle, high)
        return np.where(share == (0 if upper else 1), most, high)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        """Bisection is slow, so it is left for the draws that a quicker way cannot settle."""
        mean, variance = self.moments(*arguments)
        if np.ndim(variance) == 0 and self.is_valid(*arguments):
            reach = 10 * np.sqrt(variance) + 50
            if 2 * reach < _MOST_COUNTS:
                counts = np.arange(max(np.floor(mean - reach), 0), mean + reach)
                below, above = (self.tail(counts[1:], upper, *arguments) for upper in (False, True))
                edges = np.where(below < above, special.ndtri(below), -special.ndtri(above))
                is_beyond = (abs(z) > 9) | (z > edges[-1])
                return self._mended(counts[edges.searchsorted(z)], is_beyond, z, arguments)
        guess, is_wrong = self._guess(z, *arguments)
        return self._mended(guess, is_wrong, z, arguments)

    def _guess(self, z: Any, *arguments: Any) -> tuple[Any, Any]:
        """A count from the first terms of the Cornish-Fisher expansion, and whether it is wrong."""
        mean, variance = self.moments(*arguments)
        skew = (2 * np.nan_to_num(np.divide(variance, mean), nan=1) - 1) * (z * z - 1) / 6
        guess = np.clip(np.round(mean + np.sqrt(variance) * z + skew), *self.support(*arguments))
        share = special.ndtr(z)
        is_right = self.tail(guess, False, *arguments) < share
        is_right &= share <= self.tail(guess + 1, False, *arguments)
        return guess, ~is_right | (z > 5)

    def _mended(self, counts: Any, is_wrong: Any, z: Any, arguments: tuple[Any, ...]) -> Any:
        if is_wrong.any():
            rows = [np.broadcast_to(array, z.shape)[is_wrong] for array in (z, *arguments)]
            counts[is_wrong] = Law.from_normal(self, *rows)
        return counts


def is_whole(x: Any) -> Any:
    return (x >= 0) & (x == np.floor(x))


class Binomial(_WholeLaw):
    def is_valid(self, *arguments: Any) -> Any:
        n, p = arguments
        return is_whole(n) & (n < _LARGEST_COUNT) & (p >= 0) & (p <= 1)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        n, p = arguments
        return np.where(p >= 1, n, 0.0), np.where(p > 0, n, 0.0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        n, p = arguments
        k = np.ceil(x)
        inner = _BETA.tail(p, not upper, np.maximum(k, 1), np.maximum(n - k + 1, 1))
        return np.where(k <= 0, upper, np.where(k > n, not upper, inner))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        n, p = arguments
        ways = -np.log1p(n) - special.betaln(x + 1, n - x + 1)
        inside = ways + special.xlogy(x, p) + special.xlog1py(n - x, -p)
        return np.where(is_whole(x) & (x <= n), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        n, p = arguments
        return n * p, n * p * (1 - p)


class Bernoulli(_WholeLaw):
    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] >= 0) & (arguments[0] <= 1)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return np.where(arguments[0] >= 1, 1.0, 0.0), np.where(arguments[0] > 0, 1.0, 0.0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        (p,) = arguments
        return np.where(x <= 0, upper, np.where(x > 1, not upper, p if upper else 1 - p))

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        (p,) = arguments
        return 1.0 * ((share < p if upper else share > 1 - p) | (p >= 1))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        (p,) = arguments
        return np.where(x == 1, np.log(p), np.where(x == 0, np.log1p(-p), -inf))

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        (p,) = arguments
        return p, p * (1 - p)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return 1.0 * (z > -special.ndtri(arguments[0]))


class Poisson(_WholeLaw):
    def is_valid(self, *arguments: Any) -> Any:
        return (arguments[0] >= 0) & (arguments[0] < _LARGEST_COUNT)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return 0.0, np.where(arguments[0] > 0, inf, 0.0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        k = np.minimum(np.ceil(x), 1e300)
        inner = (special.gammainc if upper else special.gammaincc)(np.maximum(k, 1), arguments[0])
        return np.where(k <= 0, upper, inner)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        (mean,) = arguments
        inside = special.xlogy(x, mean) - mean - special.gammaln(x + 1)
        return np.where(is_whole(x), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        return arguments[0], arguments[0]

    def _guess(self, z: Any, *arguments: Any) -> tuple[Any, Any]:
        mean = np.broadcast_to(arguments[0], z.shape)
        is_left = (z > 5) | ~((mean >= 0) & (mean <= _FEW_EVENTS))
        if is_left.mean() > 0.05:
            return super()._guess(z, *arguments)
        counts, chance = np.zeros(z.shape), np.exp(-mean)
        rest = np.where(is_left, 0, special.ndtr(z) - chance)
        rows, count = np.arange(len(z)), 0
        while len(going_on := np.flatnonzero(rest > 0)):
            rows, mean, count = rows[going_on], mean[going_on], count + 1
            chance = chance[going_on] * mean / count
            rest, counts[rows] = rest[going_on] - chance, count
        return counts, is_left


class NegativeBinomial(_WholeLaw):
    """A Poisson count whose mean is itself a gamma number with this mean and shape."""

    def is_valid(self, *arguments: Any) -> Any:
        mean, shape = arguments
        return (mean >= 0) & (shape > 0) & (mean + np.divide(mean, shape) < _LARGEST_COUNT / 1000)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return 0.0, np.where(arguments[0] > 0, inf, 0.0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        mean, shape = arguments
        k = np.minimum(np.ceil(x), 1e300)
        if upper:
            inner = special.betainc(np.maximum(k, 1), shape, np.divide(mean, mean + shape))
        else:
            inner = special.betainc(shape, np.maximum(k, 1), np.divide(shape, mean + shape))
        return np.where(k <= 0, upper, np.where(x == inf, not upper, inner))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        mean, shape = arguments
        odds = np.divide(mean, shape)
        ways = -special.betaln(shape, x + 1) - np.log(shape + x)
        inside = ways + special.xlogy(x, odds) - (shape + x) * np.log1p(odds)
        return np.where(is_whole(x), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        mean, shape = arguments
        return mean, mean + np.divide(np.square(mean), shape)

    def _guess(self, z: Any, *arguments: Any) -> tuple[Any, Any]:
        """Small counts are found by adding up their probabilities."""
        mean, shape = (np.broadcast_to(argument, z.shape) for argument in arguments)
        is_left = (z > 5) | ~(self.is_valid(mean, shape) & (mean <= 5 * _FEW_EVENTS))
        counts, ratio = np.zeros(z.shape), mean / (mean + shape)
        chance = np.exp(-shape * np.log1p(mean / shape))
        rest = np.where(is_left, 0, special.ndtr(z) - chance)
        rows, count = np.arange(len(z)), 0
        while len(going_on := np.flatnonzero(rest > 0)) and count < _MOST_COUNTS:
            rows, shape, ratio = rows[going_on], shape[going_on], ratio[going_on]
            chance = chance[going_on] * ratio * (shape + count) / (count + 1)
            count += 1
            rest, counts[rows] = rest[going_on] - chance, count
        is_left[rows[going_on]] = True
        return counts, is_left


LAWS: dict[str, Law] = {
    "normal": NORMAL,
    "lognormal": Lognormal(),
    "uniform": Uniform(),
    "triangular": Triangular(),
    "pert": Pert(),
    "exponential": Exponential(),
    "gamma": Gamma(),
    "weibull": Weibull(),
    "pareto": Pareto(),
    "beta": _BETA,
    "student": Student(),
    "truncnormal": TRUNCATED_NORMAL,
    "bernoulli": Bernoulli(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "negbinomial": NegativeBinomial(),
}
