"""From a tally to estimates with standard errors."""

from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats
from bnq.sampling.diagnostics.tally import Tally, TallyCells

# What was never seen in n samples may still have a share of 3 / n (the rule of three). So every
# standard error includes this many samples' worth, and two of them reach that far.
UNSEEN_SAMPLES = 1.5
_LARGEST_ERROR = 0.5
REPLICATES = 32  # independent copies of a simulation, whose spread gives its error
# A variance from so few replicates is itself rough. Student's t with 31 degrees of freedom is 1.04
# times as wide as the normal at its 95% points.
_WIDENING = 1.04 * (REPLICATES / (REPLICATES - 1)) ** 0.5


def replicate_error(terms: Floats) -> Floats:
    """The standard error of a sum over the last axis, whose independent terms each have mean 0."""
    return np.asarray(_WIDENING * np.sqrt((terms**2).sum(-1)))


class Estimates(NamedTuple):
    """The estimated probabilities, and what their standard errors are made of."""

    p: Floats  # for each cell
    variance: Floats  # for each cell, as far as the samples themselves show it
    doubt: Floats  # for each cell: the error that could come from what was never drawn
    weights: Floats  # for each distribution: its total weight
    sizes: Floats  # for each distribution: its effective sample size
    ess: float  # the effective size of the whole sample

    @property
    def stderr(self) -> Floats:
        return np.minimum(np.sqrt(self.variance + self.doubt**2), _LARGEST_ERROR)


def ratio_estimates(cells: TallyCells, tally: Tally, are_disjoint: bool) -> Estimates:
    """Each cell's share of its distribution's weight, with its variance by the delta method.

    The distributions `are_disjoint` if each sample falls in just one of them.
    """
    weights, squares = cells.totals(tally.weights), cells.totals(tally.products)
    is_seen = squares > 0
    divisor = cells.spread(np.where(is_seen, weights, 1))
    p = tally.weights / divisor
    # The sum over the units of (weight in the cell - p * weight in its distribution) squared.
    residuals = tally.squares - 2 * p * tally.products + p**2 * cells.spread(squares)
    variance = np.maximum(residuals, 0) / divisor / divisor
    if tally.chains:
        ess = _chain_ess(cells.totals(p * (1 - p)), cells.totals(variance) * weights, tally)
        sizes = weights * ess / tally.samples
    else:
        every_unit = slice(None) if are_disjoint else slice(1)
        total, total_squares = weights[every_unit].sum(), squares[every_unit].sum()
        ess = float(total**2 / total_squares) if total_squares else 0.0
        sizes = weights**2 / np.where(is_seen, squares, np.inf)
    doubt = cells.spread(UNSEEN_SAMPLES / np.maximum(sizes, 1))
    return Estimates(p, variance, doubt, weights, sizes, min(ess, tally.samples))


def _chain_ess(independent: Floats, of_chains: Floats, tally: Tally) -> float:
    """The samples, divided by the most that the chains' variance exceeds the independent one."""
    varies = independent > 0
    if not varies.any():
        return tally.chains  # nothing shows how fast they move, but each is worth one sample
    slowest = max(1.0, float((of_chains[varies] / independent[varies]).max()))
    return max(tally.samples / slowest, 1.0)
