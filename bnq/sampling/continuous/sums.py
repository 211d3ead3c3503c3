"""The terms of a sum(n, ...), which are too many and too varied in number to have a z each.

A sum grows large by one huge term, or by all its terms at once. So that a proposal can bring about
either, it supplies the z of the first term, and the mean and the scatter of the others' z.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import log, pi
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import chdtri, gammaln

from bnq.model.factors import Floats, Integers
from bnq.sampling.continuous.proposals import squares

_TERMS_AT_ONCE = 1 << 16
_EXTREME = 2e-3  # the share of the terms that are extreme
_FARTHEST = 1200  # a squared distance beyond the edge; more would overflow


class TermStatistics(NamedTuple):
    """The mean and scatter of each sample's terms' z, with a row for each number in a term."""

    means: Floats
    scatters: Floats  # the sums of squares around those, or NaN if they are left to chance
    log_weights: Floats


def term_statistics(counts: Integers, z: Floats) -> TermStatistics:
    """From standard normal numbers: half of the rows for the means, and half for the scatters.

    A scatter has a chi-squared distribution. Marsaglia and Tsang's (2000) cube of a normal number
    nearly has it, and the weights make up the difference.
    """
    for_means, for_scatters = np.split(z, 2)
    shapes = np.maximum(counts - 1, 2) / 2
    centres = shapes - 1 / 3
    cubes = np.maximum(1 + for_scatters / np.sqrt(9 * centres), 1e-9) ** 3
    log_weights = for_scatters**2 / 2 + centres * (np.log(cubes) - cubes)
    log_weights += (shapes - 0.5) * np.log(centres) - gammaln(shapes) + log(2 * pi) / 2
    return TermStatistics(
        for_means / np.sqrt(np.maximum(counts, 1)),
        np.where(counts > 2, 2 * centres * cubes, np.nan),
        np.where(counts > 2, log_weights.sum(0), 0),
    )


class Terms(NamedTuple):
    """Some consecutive terms, of the sums of some consecutive samples."""

    samples: slice
    rows: Integers  # for each term, its sample's place among those
    z: Floats


def terms_in_turn(
    counts: Integers, dimensions: int, rng: Generator, statistics: TermStatistics | None
) -> Iterator[Terms]:
    """Draws z for all the terms, a piece at a time, shifted and scaled to have the `statistics`."""
    ends = counts.cumsum()
    for start in range(0, ends[-1], _TERMS_AT_ONCE):
        stop = min(start + _TERMS_AT_ONCE, ends[-1])
        first, last = ends.searchsorted([start, stop - 1], "right")
        samples = slice(first, last + 1)
        lengths = np.diff(ends[samples].clip(max=stop), prepend=start)
        rows = np.arange(len(lengths)).repeat(lengths)
        z = rng.standard_normal((dimensions, len(rows)))
        if statistics is not None:
            # A sum that is split between two turns is left to chance.
            is_whole, sizes = lengths == counts[samples], np.maximum(lengths, 1)
            for row, means, scatters in zip(z, statistics.means, statistics.scatters):
                drawn = np.bincount(rows, row) / sizes
                scatter = np.bincount(rows, row * row) - sizes * drawn**2
                scales = np.sqrt(scatters[samples] / scatter)
                scales = np.where(is_whole & np.isfinite(scales), scales, 1)
                row *= scales.take(rows)
                row += np.where(is_whole, means[samples] - scales * drawn, 0).take(rows)
        yield Terms(samples, rows, z)


def extremeness(z: Floats) -> tuple[Integers, Floats]:
    """The terms that lie far out, and by how much their density is below that of the others."""
    radii, edge = squares(z), chdtri(len(z), _EXTREME)
    far = np.flatnonzero(radii > edge)
    return far, np.expm1(np.minimum(radii[far] - edge, _FARTHEST) / 2)


def log_weights_of_order(counts: Integers, first: Floats, extremeness_of_rest: Floats) -> Any:
    """Weights that give a sum with one extreme term to the samples in which it comes first.

    They average 1 over the orders of any terms, and order does not change a sum, so nothing is
    biased. What a chance term would have brought far too seldom, a proposal can then bring.
    """
    far, amounts = extremeness(first)
    of_first = np.zeros(len(counts))
    of_first[far] = np.where(counts[far] > 0, amounts, 0)
    return np.log1p(of_first) - np.log1p((of_first + extremeness_of_rest) / np.maximum(counts, 1))
