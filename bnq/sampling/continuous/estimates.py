"""Estimates from weighted samples, with the standard errors that their replicates show."""

from __future__ import annotations

from functools import cached_property
from math import hypot, inf, sqrt

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.sampling.diagnostics.error_bars import REPLICATES, UNSEEN_SAMPLES, replicate_error

_INTERPOLATION = 1e-6  # of the mean deviation: the error that quantile tables may bring
_FEWEST_HITS = 4  # effective samples of an event, below which they may be far from typical of it
_ABSURD = 1e30  # a value so far out, with a weight as small, comes from a tail without a mean
_ABSURD_SHARE = 0.01  # of the mean deviation, which such values may bring
# A tail that falls as a power has a mean if that is above 1, and a variance if it is above 2.
# Hill's estimate of the power is rough, so these leave a margin.
_LEAST_POWER_FOR_MEAN, _SAFE_POWER_FOR_MEAN, _SAFE_POWER_FOR_SD = 1.1, 1.6, 2.2
# With a lower power, the largest values may bring only these shares of the error and the variance.
_TAIL_SHARE_OF_ERROR, _TAIL_SHARE_OF_VARIANCE = 0.2, 0.02
_NEGLIGIBLE = 1e-4  # of the mean deviation
_TAIL_SIZES = (25, 100, 400)  # of the largest values, from which a tail's power is judged


class Sampled:
    """One output's samples. The `weights` sum to 1, and sample i is in replicate i % REPLICATES."""

    def __init__(self, values: Floats, weights: Floats, ess: float) -> None:
        self.values, self.weights, self._ess = values, weights, ess

    @cached_property
    def mean(self) -> float:
        usual = self.values[self.weights.argmax()]  # so that a certain value comes out exactly
        return float(usual + self.weights @ (self.values - usual))

    def rough_moments(self) -> tuple[float, float, float]:
        """As `moments`, where the first two are known to exist."""
        offsets = self.values - self.mean
        contributions = self.weights * offsets
        stderr = replicate_error(contributions.reshape(-1, REPLICATES).sum(0))
        return self.mean, sqrt(contributions @ offsets), float(stderr)

    def moments(self) -> tuple[float, float, float]:
        """The mean, the standard deviation and the standard error of the mean.

        The first two are infinite if the largest values show no sign of settling them.
        """
        with np.errstate(all="ignore"):
            offsets = self.values - self.mean
            contributions = self.weights * offsets
            sd, deviation = sqrt(contributions @ offsets), float(abs(contributions).sum())
            # A search follows a tail that has no mean until the numbers overflow.
            is_absurd = (self.weights < 1 / _ABSURD) & (abs(offsets) > _ABSURD)
            if (
                not 0 < deviation < inf
                or abs(contributions[is_absurd]).sum() > _ABSURD_SHARE * deviation
            ):
                return (self.mean, 0.0, 0.0) if deviation == 0 else (inf, inf, inf)
            stderr = hypot(
                replicate_error(contributions.reshape(-1, REPLICATES).sum(0)),
                _INTERPOLATION * deviation,
            )
            if not stderr < inf:  # The squares of the largest values have overflowed.
                return inf, inf, inf
            power, largest = self._tail(abs(offsets))
            # With a power of 1, each further factor e in size adds this much to the mean.
            reach = abs(offsets[largest[-1]]) * self.weights[largest].sum()
            tail_mean = abs(contributions[largest]).sum()
            tail_variance = contributions[largest] @ offsets[largest]
            is_finite = power > _LEAST_POWER_FOR_MEAN or reach < _NEGLIGIBLE * deviation
            is_settled = power > _SAFE_POWER_FOR_MEAN or tail_mean < _TAIL_SHARE_OF_ERROR * stderr
            has_sd = power > _SAFE_POWER_FOR_SD or tail_variance < _TAIL_SHARE_OF_VARIANCE * sd**2
        if not (is_finite and is_settled):
            return inf, inf, stderr
        return self.mean, sd if has_sd else inf, stderr

    def _tail(self, distances: Floats) -> tuple[float, Integers]:
        """Hill's estimate of the power by which the tail falls, and the very largest samples."""
        distances = np.where(self.weights > 0, distances, 0)
        count = min(_TAIL_SIZES[-1] + 1, len(distances))
        largest = distances.argpartition(-count)[-count:]
        largest = largest[(-distances[largest]).argsort()]
        logs, weights = np.log(distances[largest]), self.weights[largest]
        powers = [
            weights[:size].sum() / (weights[:size] @ (logs[:size] - logs[size]))
            for size in _TAIL_SIZES
            if size < count
        ]
        return float(np.median(np.nan_to_num(powers, nan=inf))), largest[: _TAIL_SIZES[0]]

    def probability(self) -> tuple[float, float]:
        """For values from 0 to 1: their mean, and its standard error."""
        p, contributions = min(max(self.mean, 0.0), 1.0), self.weights * (self.values - self.mean)
        rarer = self.weights * (self.values if p < 0.5 else 1 - self.values)
        doubt = self._doubt(rarer.sum(keepdims=True), (rarer @ rarer)[None])
        return p, float(
            np.hypot(replicate_error(contributions.reshape(-1, REPLICATES).sum(0)), doubt[0])
        )

    def chances(self, cuts: Floats) -> tuple[Floats, Floats]:
        """The chances below the first cut, between each two and from the last up, with errors."""
        cells, count = cuts.searchsorted(self.values, "right"), len(cuts) + 1
        by_replicate = (cells.reshape(-1, REPLICATES) * REPLICATES + np.arange(REPLICATES)).ravel()
        sums = np.bincount(by_replicate, self.weights, count * REPLICATES).reshape(
            count, REPLICATES
        )
        p, squares = sums.sum(1), np.bincount(cells, self.weights**2, count)
        errors = replicate_error(sums - p[:, None] * sums.sum(0))
        is_common = p > 0.5
        rest = [np.where(is_common, part[~is_common].sum(), part) for part in (p, squares)]
        return p.clip(max=1), np.hypot(errors, self._doubt(*rest))

    def _doubt(self, shares: Floats, squares: Floats) -> Floats:
        """The error that the replicates cannot show.

        They may all miss half a sample's weight, and more if the event was seldom seen.
        """
        half_sample = squares / np.maximum(2 * shares, 1e-300)
        is_seen = shares**2 > _FEWEST_HITS * squares
        return np.maximum(half_sample, np.where(is_seen, 0, UNSEEN_SAMPLES / self._ess))

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        """The quantiles, with Woodruff's standard errors, from those of the shares below them."""
        values = self._quantiles_at(levels)
        cuts, places = np.unique(np.nextafter(values, inf), return_inverse=True)
        errors = np.array([self.chances(cuts[place : place + 1])[1][0] for place in places])
        return values, (
            self._quantiles_at(levels + 2 * errors) - self._quantiles_at(levels - 2 * errors)
        ) / 4

    def weighted_values(self) -> tuple[Floats, Floats]:
        return self.values, self.weights

    @cached_property
    def _sorted(self) -> tuple[Floats, Floats]:
        """The values that have weight in rising order, and their running total of weight."""
        order = self.values.argsort()
        order = order[self.weights[order] > 0]
        return self.values[order], self.weights[order].cumsum()

    def _quantiles_at(self, levels: Floats) -> Floats:
        values, below = self._sorted
        return np.asarray(values[below[:-1].searchsorted(levels * below[-1])])
