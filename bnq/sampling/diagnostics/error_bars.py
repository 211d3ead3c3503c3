"""From a tally to estimates with standard errors."""

from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats
from bnq.sampling.diagnostics.tally import Tally, TallyCells

# What was never seen in n samples may still have a share of 3 / n (the rule of three). So every
# standard error includes this many samples' worth, and two of them reach that far.
UNSEEN_SAMPLES = 1.5
_LARGEST_ERROR = 0.5
REPLICATES = 32
# A variance from so few replicates is itself rough. Student's t with 31 degrees of freedom is 1.04
# times as wide as the normal at its 95% points.
_WIDENING = 1.04 * (REPLICATES / (REPLICATES - 1)) ** 0.5


def replicate_error(terms: Floats) -> Floats:
    """The standard error of a sum over the last axis, whose independent terms each have mean 0."""
    return np.asarray(_WIDENING * np.sqrt((terms**2).sum(-1)))


class Estimates(NamedTuple):
    p: Floats  # for each cell
    variance: Floats  # for each cell, as far as the samples themselves show it
    doubt: Floats  # for each cell: the error that could come from what was never drawn
    weights: Floats  # for each distribution: its total weight
    sizes: Floats  # for each distribution: its effective sample size
    ess: float

    @property
    def stderr(self) -> Floats:
        return np.minimum(np.sqrt(self.variance + self.doubt**2), _LARGEST_ERROR)


def estimates(cells: TallyCells, tally: Tally, are_disjoint: bool) -> Estimates:
    """Each cell's share of its distribution's weight, with the variance of such a ratio.

    The distributions `are_disjoint` if each sample falls in just one of them.
    """
    b, bb = cells.totals(tally.a), cells.totals(tally.ab)
    total, squares = (b.sum(), bb.sum()) if are_disjoint else (b[0], bb[0])
    is_seen = bb > 0
    divisor = cells.spread(np.where(is_seen, b, 1))
    p = tally.a / divisor
    spread = tally.aa - 2 * p * tally.ab + p**2 * cells.spread(bb)
    variance = np.maximum(spread, 0) / divisor / divisor
    if tally.chains:
        ess = _chain_ess(cells.totals(p * (1 - p)), cells.totals(variance) * b, tally)
        sizes = b * ess / tally.samples
    else:
        ess = float(total**2 / squares) if squares else 0.0
        sizes = b**2 / np.where(is_seen, bb, np.inf)
    doubt = cells.spread(UNSEEN_SAMPLES / np.maximum(sizes, 1))
    return Estimates(p, variance, doubt, b, sizes, min(ess, tally.samples))


def _chain_ess(independent: Floats, found: Floats, tally: Tally) -> float:
    """By how much the chains' variance exceeds that of independent samples, at its worst."""
    varies = independent > 0
    if not varies.any():
        return tally.chains  # nothing shows how fast they move, but each is worth one sample
    slowest = max(1.0, float((found[varies] / independent[varies]).max()))
    return max(tally.samples / slowest, 1.0)
