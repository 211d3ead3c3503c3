"""The families of counts that a random term can have. `Law` describes their methods."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
from scipy import special

from bnq.model.laws.continuous import BETA
from bnq.model.laws.law import NORMAL, Law

_LARGEST_COUNT = 2.0**51  # beyond it, bisection could not hold every whole number in a float
_FEW_EVENTS = 40  # up to this mean, a count is drawn by adding up its probabilities
_MOST_COUNTS = 4096  # in a table of a count's distribution function
_DEEP_TAIL = 5  # above this z, a share is too near to 1 to be compared, so bisection is used
_TABLE_DEPTH = 9  # beyond this z, a draw may lie outside such a table
_MOST_UNSETTLED = 0.05  # the share of draws that adding up may leave to bisection
_TINY_SHARE = 1e-310
_WIDE_SD, _NEAR_COUNTS = 1.5, 14  # a narrower normal number is rounded to at most so far away


class _CountLaw(Law):
    """A family of counts, whose quantiles have no closed form."""

    is_count = True

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        """It is found by bisection, between two counts that Bernstein's inequality gives."""
        mean, variance = self.moments(*arguments)
        depth = -np.log(np.maximum(np.minimum(share, 1 - share), _TINY_SHARE))
        dispersion = np.fmax(np.divide(variance, mean), 1)
        reach = np.sqrt(2 * variance * depth) + depth * dispersion
        least, most = self.support(*arguments)
        is_usable = self.is_valid(*arguments) & (share >= 0)
        low = np.where(is_usable, np.maximum(np.floor(mean - reach), least), 0)
        high = np.where(is_usable, np.minimum(np.ceil(mean + reach), most), 0)
        while (high > low).any():
            middle = np.floor((low + high) / 2)
            tail = self.tail(middle + 1, upper, *arguments)
            is_enough = tail <= share if upper else tail >= np.maximum(share, _TINY_SHARE)
            low = np.where(is_enough, low, np.minimum(middle + 1, high))
            high = np.where(is_enough, middle, high)
        return np.where(share == (0 if upper else 1), most, high)

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        """Bisection is slow, so it is left for the draws that a quicker way cannot settle."""
        mean, variance = self.moments(*arguments)
        if np.ndim(variance) == 0 and self.is_valid(*arguments):
            reach = 10 * np.sqrt(variance) + 50
            if 2 * reach < _MOST_COUNTS:  # All draws can look up their z in one table.
                counts = np.arange(max(np.floor(mean - reach), 0), mean + reach)
                below, above = (self.tail(counts[1:], upper, *arguments) for upper in (False, True))
                edges = np.where(below < above, special.ndtri(below), -special.ndtri(above))
                is_beyond = (abs(z) > _TABLE_DEPTH) | (z > edges[-1])
                return self._corrected(counts[edges.searchsorted(z)], is_beyond, z, arguments)
        guess, is_wrong = self._guess(z, *arguments)
        return self._corrected(guess, is_wrong, z, arguments)

    def _guess(self, z: Any, *arguments: Any) -> tuple[Any, Any]:
        """A count from the first terms of the Cornish-Fisher expansion, and whether it is wrong."""
        mean, variance = self.moments(*arguments)
        skew = (2 * np.nan_to_num(np.divide(variance, mean), nan=1) - 1) * (z * z - 1) / 6
        guess = np.clip(np.round(mean + np.sqrt(variance) * z + skew), *self.support(*arguments))
        share = special.ndtr(z)
        is_right = self.tail(guess, False, *arguments) < share
        is_right &= share <= self.tail(guess + 1, False, *arguments)
        return guess, ~is_right | (z > _DEEP_TAIL)

    def _corrected(self, counts: Any, is_wrong: Any, z: Any, arguments: tuple[Any, ...]) -> Any:
        """The counts, with each wrong one worked out again by bisection."""
        if is_wrong.any():
            rows = [np.broadcast_to(array, z.shape)[is_wrong] for array in (z, *arguments)]
            counts[is_wrong] = Law.from_normal(self, *rows)
        return counts


def is_whole(x: Any) -> Any:
    return (x >= 0) & (x == np.floor(x))


class Binomial(_CountLaw):
    """binomial(n, p). Its tails are those of a beta distribution."""

    def is_valid(self, *arguments: Any) -> Any:
        n, p = arguments
        return is_whole(n) & (n < _LARGEST_COUNT) & (p >= 0) & (p <= 1)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        n, p = arguments
        return np.where(p >= 1, n, 0.0), np.where(p > 0, n, 0.0)

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        n, p = arguments
        k = np.ceil(x)
        inner = BETA.tail(p, not upper, np.maximum(k, 1), np.maximum(n - k + 1, 1))
        return np.where(k <= 0, upper, np.where(k > n, not upper, inner))

    def log_density(self, x: Any, *arguments: Any) -> Any:
        n, p = arguments
        ways = -np.log1p(n) - special.betaln(x + 1, n - x + 1)
        inside = ways + special.xlogy(x, p) + special.xlog1py(n - x, -p)
        return np.where(is_whole(x) & (x <= n), inside, -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        n, p = arguments
        return n * p, n * p * (1 - p)


class Bernoulli(_CountLaw):
    """bernoulli(p)."""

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


class Poisson(_CountLaw):
    """poisson(mean). Its tails are incomplete gamma functions."""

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
        """Small counts are found by adding up their probabilities."""
        mean = np.broadcast_to(arguments[0], z.shape)
        is_unsettled = (z > _DEEP_TAIL) | ~((mean >= 0) & (mean <= _FEW_EVENTS))
        if is_unsettled.mean() > _MOST_UNSETTLED:
            return super()._guess(z, *arguments)
        counts, chance = np.zeros(z.shape), np.exp(-mean)
        share_left = np.where(is_unsettled, 0, special.ndtr(z) - chance)
        rows, count = np.arange(len(z)), 0
        while len(unfinished := np.flatnonzero(share_left > 0)):
            rows, mean, count = rows[unfinished], mean[unfinished], count + 1
            chance = chance[unfinished] * mean / count
            share_left, counts[rows] = share_left[unfinished] - chance, count
        return counts, is_unsettled


class NegativeBinomial(_CountLaw):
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
        is_unsettled = (z > _DEEP_TAIL) | ~(self.is_valid(mean, shape) & (mean <= 5 * _FEW_EVENTS))
        counts, ratio = np.zeros(z.shape), mean / (mean + shape)
        chance = np.exp(-shape * np.log1p(mean / shape))
        share_left = np.where(is_unsettled, 0, special.ndtr(z) - chance)
        rows, count = np.arange(len(z)), 0
        while len(unfinished := np.flatnonzero(share_left > 0)) and count < _MOST_COUNTS:
            rows, shape, ratio = rows[unfinished], shape[unfinished], ratio[unfinished]
            chance = chance[unfinished] * ratio * (shape + count) / (count + 1)
            count += 1
            share_left, counts[rows] = share_left[unfinished] - chance, count
        is_unsettled[rows[unfinished]] = True
        return counts, is_unsettled


class WholeNormal(Law):
    """wholenormal(mean, sd): a normal number that is rounded to the nearest whole one."""

    is_count = True

    def is_valid(self, *arguments: Any) -> Any:
        mean, sd = arguments
        return (sd > 0) & (abs(mean) + sd < _LARGEST_COUNT / 1000)

    def support(self, *arguments: Any) -> tuple[Any, Any]:
        return -inf, inf

    def tail(self, x: Any, upper: bool, *arguments: Any) -> Any:
        return NORMAL.tail(np.ceil(x) - 0.5, upper, *arguments)

    def quantile(self, share: Any, upper: bool, *arguments: Any) -> Any:
        return np.ceil(NORMAL.quantile(share, upper, *arguments) - 0.5) + 0.0

    def log_density(self, x: Any, *arguments: Any) -> Any:
        return np.where(x == np.floor(x), NORMAL.log_mass(x - 0.5, x + 0.5, *arguments), -inf)

    def moments(self, *arguments: Any) -> tuple[Any, Any]:
        """Rounding adds a variance of 1/12 (Sheppard). A narrow term is summed count by count."""
        mean, sd = np.broadcast_arrays(*arguments)
        means, variances = np.array(mean, float), np.array(sd**2 + 1 / 12)
        if (is_narrow := sd < _WIDE_SD).any():
            centres, steps = np.round(mean[is_narrow]), np.arange(-_NEAR_COUNTS, _NEAR_COUNTS + 1)
            logs = self.log_density(centres + steps[:, None], mean[is_narrow], sd[is_narrow])
            shifts = steps @ np.exp(logs)
            means[is_narrow] = centres + shifts
            variances[is_narrow] = ((steps[:, None] - shifts) ** 2 * np.exp(logs)).sum(0)
        return means, variances

    def from_normal(self, z: Any, *arguments: Any) -> Any:
        return np.ceil(NORMAL.from_normal(z, *arguments) - 0.5) + 0.0
