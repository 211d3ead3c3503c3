"""Where samples are drawn: a mixture of distributions over the standard normal numbers z.

Every mixture keeps a share for the prior and for its far tails, so no weight is ever large, and a
rare cause is seen and weighed in place of being missed. Each component turns the points of a
randomly shifted lattice into samples. The shifts differ between `REPLICATES`, whose spread is the
error.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import inf, lgamma, log, pi, sqrt
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from bnq.model.factors import Floats
from bnq.sampling.diagnostics.error_bars import REPLICATES

POINTS = 256  # of one replicate in one block, apart from those in the tails
_TAIL_POINTS = 16
_NEAR, _FAR = 3.3, 8.3  # the stretch of each tail that gets samples of its own
# Of a Korobov lattice. It is the evenest in up to 16 dimensions, with 2^8 to 2^18 points.
_MULTIPLIER = 116339
_BITS = 32
_MOST_WIDENED = 100  # dimensions; with more, `Wide` samples would carry no weight


class Component(Protocol):
    """One distribution of a mixture."""

    def transformed(self, z: Floats, rng: Generator) -> Floats:
        """Samples, from standard normal ones that it may overwrite."""

    def log_ratio(self, z: Floats, radii: Floats) -> Any:
        """ln of its density over the prior's. `radii` are the samples' squared lengths."""


class PriorComponent:
    """The standard normal distribution itself."""

    def transformed(self, z: Floats, rng: Generator) -> Floats:
        return z

    def log_ratio(self, z: Floats, radii: Floats) -> Any:
        return 0.0


class OneTail:
    """One number lies far out in a tail, evenly between `_NEAR` and `_FAR`."""

    def transformed(self, z: Floats, rng: Generator) -> Floats:
        rows, columns = rng.integers(len(z), size=z.shape[1]), np.arange(z.shape[1])
        depths = rng.uniform(_NEAR, _FAR, z.shape[1])
        z[rows, columns] = np.copysign(depths, z[rows, columns])
        return z

    def log_ratio(self, z: Floats, radii: Floats) -> Any:
        deep = np.flatnonzero(abs(z) > _NEAR)
        depths = abs(z.take(deep))
        ratios = np.exp(np.where(depths <= _FAR, depths**2 / 2, -inf))
        sums = np.bincount(deep % z.shape[1], ratios, z.shape[1])
        return np.log(sums * (sqrt(2 * pi) / (2 * (_FAR - _NEAR) * len(z))))


class Wide:
    """All the numbers are spread more widely, for what takes several of them to bring about."""

    def transformed(self, z: Floats, rng: Generator) -> Floats:
        return z * self._sd(z)

    def log_ratio(self, z: Floats, radii: Floats) -> Any:
        return radii * ((1 - self._sd(z) ** -2) / 2) - len(z) * log(self._sd(z))

    def _sd(self, z: Floats) -> float:
        return 1 + 3 / sqrt(len(z))


class StudentComponent(NamedTuple):
    """Student's t along some orthogonal `axes`, and a round normal distribution across them."""

    centre: Floats
    axes: Floats  # a column for each
    scales: Floats
    width: float = 1.0  # the standard deviation across the axes

    @property
    def freedom(self) -> float:
        return 5.0 + len(self.scales)

    def stretched(self, z: Floats, factors: Any = 1.0) -> Floats:
        """Standard normal numbers with this one's covariance, times `factors` along the axes."""
        along = self.axes.T @ z
        along *= self.scales[:, None] * factors - self.width
        return np.asarray(self.width * z + self.axes @ along)

    def distances(self, z: Floats) -> tuple[Floats, Any]:
        """The squared distances from the centre along the axes and across them, in their scales."""
        offsets = z - self.centre[:, None]
        along = self.axes.T @ offsets
        across = 0.0 if len(along) == len(z) else squares(offsets) - squares(along)
        return squares(along / self.scales[:, None]), across / self.width**2

    def transformed(self, z: Floats, rng: Generator) -> Floats:
        factors = np.sqrt(self.freedom / rng.chisquare(self.freedom, z.shape[1]))
        return self.stretched(z, factors) + self.centre[:, None]

    def log_ratio(self, z: Floats, radii: Floats) -> Any:
        (along, across), freedom, count = self.distances(z), self.freedom, len(self.scales)
        peak = lgamma((freedom + count) / 2) - lgamma(freedom / 2) - count / 2 * log(freedom / 2)
        peak -= np.log(self.scales).sum() + (len(z) - count) * log(self.width)
        return peak - (freedom + count) / 2 * np.log1p(along / freedom) + (radii - across) / 2


def squares(z: Floats) -> Floats:
    """Each column's squared length."""
    return np.asarray(np.einsum("ij,ij->j", z, z))


class MixtureProposal(NamedTuple):
    """A defensive mixture, whose samples are weighed by the density of the whole mixture."""

    components: Sequence[Component]
    counts: Sequence[int]  # of each one's points in a replicate

    @staticmethod
    def prior(dimensions: int) -> MixtureProposal:
        """The prior, with a few points in its tails."""
        tails: list[Component] = [OneTail()] if dimensions else []
        if 1 < dimensions <= _MOST_WIDENED:
            tails.append(Wide())
        return MixtureProposal([PriorComponent(), *tails], [POINTS, *[_TAIL_POINTS] * len(tails)])

    @property
    def size(self) -> int:
        """The samples in a block."""
        return REPLICATES * sum(self.counts)

    def joined(
        self, mixture: Sequence[tuple[StudentComponent, float]], share: float
    ) -> MixtureProposal:
        """This proposal with a further mixture, which gets this share of the points."""
        kept = [max(round(count * (1 - share)), min(count, 4)) for count in self.counts]
        counts = [max(round(POINTS * share * weight), 1) for _, weight in mixture]
        return MixtureProposal([*self.components, *[part for part, _ in mixture]], kept + counts)

    def block(self, number: int, shifts: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """Its samples, and ln of their weights. Sample i is in replicate i % REPLICATES."""
        parts = [
            component.transformed(_normal_points(number * count, count, shifts), rng)
            for component, count in zip(self.components, self.counts)
        ]
        z = np.concatenate(parts, 1)
        radii, total = squares(z), sum(self.counts)
        with np.errstate(divide="ignore", under="ignore"):
            ratios = [
                component.log_ratio(z, radii) + log(count / total)
                for component, count in zip(self.components, self.counts)
            ]
            highest = ratios[0] + np.zeros(z.shape[1])
            for ratio in ratios[1:]:
                np.maximum(highest, ratio, out=highest)
            return z, -highest - np.log(sum(np.exp(ratio - highest) for ratio in ratios))


def _normal_points(start: int, count: int, shifts: Floats) -> Floats:
    """Normal numbers from an extensible lattice, shifted and folded by the baker's transform."""
    points = _lattice(start, count, len(shifts))[:, :, None] + shifts[:, None, :]
    points -= np.rint(points)
    np.abs(points, out=points)
    points *= 2 - 2e-15  # This keeps them off 0 and 1, where the quantile is infinite.
    points += 1e-15
    return np.asarray(ndtri(points, out=points).reshape(len(shifts), count * REPLICATES))


def _lattice(start: int, count: int, dimensions: int) -> Floats:
    """The first 2^k points are a whole lattice, since their numbers' bits are mirrored."""
    mirrored: Any = np.arange(start, start + count, dtype=np.uint32)
    for width, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF)):
        mirrored = (mirrored >> width) & mask | (mirrored & mask) << width
    mirrored = mirrored >> 16 | mirrored << 16
    return np.asarray(np.multiply.outer(_generator(dimensions), mirrored) / 2.0**_BITS)


@lru_cache(16)
def _generator(dimensions: int) -> Any:
    return np.array([pow(_MULTIPLIER, power, 1 << _BITS) for power in range(dimensions)], np.uint32)
