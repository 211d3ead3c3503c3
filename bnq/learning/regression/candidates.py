"""The terms that a regression starts with, and those that it may add."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations
from math import ceil, inf, log

import numpy as np

from bnq.learning.regression.curves import EXP, Curve
from bnq.learning.regression.terms import CompleteCases, ParentFeature, Term, is_moderate, is_plain
from bnq.model.factors import Floats
from bnq.model.scales import roundest

_MOST_STATES = 400  # of one parent that get a term; rarer ones share the rest's mean
_FEWEST_BEYOND = 8  # cases on either side of a bend
_FAR_FROM_ZERO = 50  # standard deviations, beyond which a number is written as a difference
_REACH, _PRODUCT_REACH = 0.6, 0.1  # of a parent's span: the most that a term goes on beyond it
_HEADROOM, _DEPTH = 0.4, 5  # how far the logarithm of a mean may go above and below the cases
_SPREAD_ROOM = 0.7  # how far the logarithm of a spread may go beyond the cases, on either side


def plain_terms(rows: CompleteCases, skipped: Collection[int], is_shrunk: bool) -> list[Term]:
    """A slope for each number, and a term for each state but the commonest.

    Where the terms are shrunk, that state gets one too, so that all are drawn to their mean.
    """
    terms: list[Term] = []
    for place, parent in enumerate(rows.parents):
        if place in skipped:
            continue
        if parent.states:
            counts = np.bincount(parent.cells, rows.weights, len(parent.states))
            first = 0 if is_shrunk and len(counts) > 2 else 1
            states = np.argsort(-counts, kind="stable")[first:_MOST_STATES]
            terms += [(ParentFeature(place, int(state)),) for state in sorted(states)]
        elif len(parent.cells) and is_moderate(parent.cells) and np.ptp(parent.cells) > 0:
            mean, deviation = rows.mean(parent.cells), rows.deviation(parent.cells)
            is_far = abs(mean) > _FAR_FROM_ZERO * deviation
            origin = roundest(mean - deviation, mean + deviation) if is_far else 0.0
            terms.append((ParentFeature(place, origin=origin),))
    return terms


def bends(rows: CompleteCases, place: int) -> list[Term]:
    """Hinge terms at round numbers near a parent's quantiles, and its logarithm if that differs."""
    cells = rows.parents[place].cells
    order = cells.argsort()
    values, below = cells[order], rows.weights[order].cumsum()
    cases = below[-1]
    levels = np.arange(0.05, 0.96, 0.05) if cases >= 2000 else np.arange(0.1, 0.91, 0.1)
    levels = np.concatenate([[0.025], levels, [0.975, 0.99]])
    reach = np.minimum(np.minimum(levels, 1 - levels) / 3, 0.03)
    lows, highs = (values[below[:-1].searchsorted((levels + s * reach) * cases)] for s in (-1, 1))
    terms: list[Term] = []
    for knot in sorted(set(map(roundest, lows.tolist(), highs.tolist()))):
        under, over = rows.weights @ (cells < knot), rows.weights @ (cells > knot)
        if min(under, over) < _FEWEST_BEYOND:
            continue
        # A bend near the lower end changes the few cases below it, and not the many above.
        if under < 0.3 * cases:
            terms.append((ParentFeature(place, origin=knot, high=knot),))
        else:
            terms.append((ParentFeature(place, origin=knot, low=knot),))
    if terms and 0 < 4 * values[0] < values[-1]:
        low = roundest(values[0] / 2, values[0])
        terms.append((ParentFeature(place, origin=1.0, low=low, is_logarithm=True),))
    return terms


def products(rows: CompleteCases, terms: Sequence[Term]) -> list[Term]:
    """The product of each two of these single factors.

    Numbers are centred first, so that the plain slopes keep their meaning.
    """
    factors = [_centred(factor, rows) for (factor,) in terms]
    factors.sort(key=lambda factor: (factor.state is not None, factor.parent))
    return [(a, b) for a, b in combinations(factors, 2) if a.parent != b.parent]


def _centred(factor: ParentFeature, rows: CompleteCases) -> ParentFeature:
    if factor.state is not None or factor.is_bend:
        return factor
    cells = rows.parents[factor.parent].cells
    values = np.log(cells) if factor.is_logarithm else cells
    ends: Floats = rows.mean(values) + rows.deviation(values) * np.array([-0.25, 0.25])
    return factor._replace(origin=roundest(*(np.exp(ends) if factor.is_logarithm else ends)))


def with_limits(
    curve: Curve, rows: CompleteCases, is_prediction: bool, with_outliers: Collection[int] = ()
) -> Curve:
    """The curve with limits, so that only a straight line goes on far beyond the cases.

    For the parents `with_outliers`, even straight lines are limited. An exponential mean
    that is made for prediction stops at the largest case, since one row with large parents would
    otherwise err by more than all the others together.
    """
    bent = {f.parent for term in curve.terms if not is_plain(term) for f in term if f.state is None}
    curve = curve._replace(terms=_with_parents_limited(curve.terms, {*bent, *with_outliers}, rows))
    if curve.link != EXP or not _has_numeric_parent(curve):
        return curve
    means = curve.means(rows).clip(1e-200)
    top = log(max(rows.child.max(), means.max()))
    ceiling = ceil(100 * top) / 100 if is_prediction else round(top + _HEADROOM, 1)
    return curve._replace(limits=(float(ceil(log(means.min()) - _DEPTH)), ceiling))


def spread_with_limits(spread: Curve, rows: CompleteCases) -> Curve:
    """The spread, held near the least and the greatest that it is among the cases.

    It is an exponential, so a parent a little beyond the cases could otherwise make it vast.
    """
    if not _has_numeric_parent(spread):
        return spread
    logs = np.log(spread.means(rows)[rows.weights > 0].clip(1e-200))
    low, high = float(logs.min()) - _SPREAD_ROOM, float(logs.max()) + _SPREAD_ROOM
    return spread._replace(limits=(round(low, 1), round(high, 1)))


def _has_numeric_parent(curve: Curve) -> bool:
    return any(factor.state is None for term in curve.terms for factor in term)


def _with_parents_limited(
    terms: Sequence[Term], places: Collection[int], rows: CompleteCases
) -> tuple[Term, ...]:
    """The terms with these parents clipped a little way beyond the cases."""
    cells = {place: rows.parents[place].cells[rows.weights > 0] for place in places}
    ends = {place: (line.min(), line.max()) for place, line in cells.items()}

    def limited(factor: ParentFeature, reach: float) -> ParentFeature:
        if factor.parent not in ends:
            return factor
        least, most = ends[factor.parent]
        near, far = reach * (most - least) / 2, reach * (most - least)
        # An amount that comes near 0 has little room on that side, so it needs no limit there.
        low = -inf if 0 <= least <= far else roundest(least - far, least - near)
        high = roundest(most + near, most + far)
        return factor._replace(low=max(factor.low, low), high=min(factor.high, high))

    limited_terms = []
    for term in terms:
        reach = _PRODUCT_REACH if len(term) > 1 else _REACH
        limited_terms.append(tuple([limited(factor, reach) for factor in term]))
    return tuple(limited_terms)
