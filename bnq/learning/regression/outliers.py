"""Finding the few values that stand far apart from a column's others, as a faulty reading does.

A long tail is no fault, and leaving it out would bias a mean. So a value counts only if an empty
stretch parts it from the rest, and if the other columns do not account for it.
"""

from __future__ import annotations

from math import inf

import numpy as np

from bnq.learning.regression.candidates import plain_terms
from bnq.learning.regression.curves import IDENTITY, Curve
from bnq.learning.regression.terms import CompleteCases, is_moderate
from bnq.model.factors import Floats, Integers

_MOST = 0.02  # the share of the cases that may be outliers
_GAP, _FAR = 3.0, 10.0  # times the next distance from the median, and the others' usual distance
_FAR_IN_LOGARITHMS, _FAR_FROM_THE_FIT = 5.0, 6.0  # standard deviations
_FEWEST_CASES = 20

Limits = dict[int, tuple[float, float]]  # by a parent's place, or by CHILD
CHILD = -1


def usual_limits(rows: CompleteCases) -> Limits:
    """For each column that has outliers, the least and the greatest of its other values."""
    if rows.weights.sum() < _FEWEST_CASES:
        return {}
    limits = {
        place: ends
        for place in (CHILD, *range(len(rows.parents)))
        if place == CHILD or not rows.parents[place].states
        if is_moderate(cells_of(rows, place))
        if (ends := _usual_ends(cells_of(rows, place), rows.weights))
    }
    if not limits or not (is_usual := within(rows, limits)).any():
        return {}
    usual = rows.take(is_usual)
    flat = Curve.flat(IDENTITY, usual)
    line = flat.with_terms(plain_terms(usual, (), False), flat.dispersion, usual).fitted(usual)
    is_missed = abs(rows.child - line.means(rows)) > _FAR_FROM_THE_FIT * np.sqrt(line.dispersion)
    return {p: ends for p, ends in limits.items() if (is_missed & ~within(rows, {p: ends})).any()}


def cells_of(rows: CompleteCases, place: int) -> Floats:
    return rows.child if place == CHILD else rows.parents[place].cells


def within(rows: CompleteCases, limits: Limits) -> Integers:
    """For each row, whether all its values are within the limits."""
    is_within: Integers = np.ones(len(rows.child), bool)
    for place, (low, high) in limits.items():
        is_within &= (low <= cells_of(rows, place)) & (cells_of(rows, place) <= high)
    return is_within


def _usual_ends(cells: Floats, weights: Floats) -> tuple[float, float] | None:
    """The limits of a column's usual values, or None if no value stands far apart from them."""
    median = np.median(cells)
    distances = abs(cells - median)
    if distances.max() <= _FAR * np.median(distances):
        return None
    order = distances.argsort()
    distances, cases = distances[order], weights[order].cumsum()
    usual_distances = np.sqrt((weights[order] * distances**2).cumsum() / cases)
    is_last_usual = (
        (distances[1:] > _GAP * distances[:-1])
        & (distances[1:] > _FAR * usual_distances[:-1])
        & (distances[:-1] > 0)
        & (cases[-1] - cases[:-1] <= max(_MOST * cases[-1], 1.001))
    )
    if not is_last_usual.any():
        return None
    last = int(is_last_usual.argmax())
    reach, nearest = 2 * distances[last], cells[order[last + 1]]
    usual = cells[order[: last + 1]]
    # An amount that is far out only before taking logarithms belongs to a long tail.
    if usual.min() >= 0 and nearest > median:
        logarithms = np.log(usual[usual > 0])
        if np.log(nearest) - logarithms.mean() < _FAR_IN_LOGARITHMS * logarithms.std():
            return (median - reach, inf) if cells.min() < median - reach else None
    return median - reach, median + reach
