"""Choosing the form of a random term: its link, its noise, and what its spread depends on.

A linear mean with normal noise of one spread keeps queries exact, so every other form must beat it
by more than chance, and by enough to matter.
"""

from __future__ import annotations

from collections.abc import Collection
from math import ceil, log, sqrt
from typing import NamedTuple

import numpy as np

from bnq.learning.regression.candidates import bends, plain_terms, spread_with_limits, with_limits
from bnq.learning.regression.curves import EXP, IDENTITY, LOGISTIC, Curve, Link
from bnq.learning.regression.noises import (
    NORMAL,
    WHOLE_NORMAL,
    Noise,
    constant_spread,
    fitted_spread,
)
from bnq.learning.regression.parts import FittedPart
from bnq.learning.regression.predicting import Contender, contenders
from bnq.learning.regression.selection import Aim, forward, freedom_of, selected
from bnq.learning.regression.terms import CompleteCases
from bnq.model.factors import Floats
from bnq.model.scales import roundest

_CHOOSING_ROWS, _CHOOSING_CELLS = 20_000, 4_000_000  # The final fit has all the rows.
_FREEDOMS = (10.0, 6.0, 4.0, 3.0)  # of Student's t; with 2 it would have no variance
_WORTHWHILE = 0.01  # log likelihood for each case
_FEWEST_CASES = 20  # to tell one noise from another
_LARGEST_COUNT = 500  # a mean, above which whole numbers are taken as measurements
_BINOMIAL_SIZES = (1, 1.5, 3)  # the n that are tried, as multiples of the largest count
_FAR_COUNT = 20  # whole numbers that are all so large are as likely a measurement as a count
_ROUNDED_SPREADS = (0.6, 50)  # the deviations of a noise between which its rounding is modelled
_MOST_SPREAD_TERMS = 6
_STRAYING = 0.01  # the share of an amount that its noise may put below 0


def is_count(rows: CompleteCases) -> bool:
    child = rows.child
    if child.min() < 0 or (child % 1).any() or not child.any():
        return False
    return bool(rows.mean(child) <= _LARGEST_COUNT * rows.mean(child > 0))


class _Trial(NamedTuple):
    """A form that was tried, with its penalised log-likelihood."""

    part: FittedPart
    merit: float  # the log likelihood, less what the form costs


def chosen_part(
    rows: CompleteCases,
    aim: Aim,
    is_normal: bool,
    with_outliers: Collection[int],
    is_amount: bool = False,
) -> FittedPart:
    """The random term whose link, noise and spread suit the rows best.

    The parents `with_outliers` are clipped to their usual values. The noise of an amount must keep
    it above 0.
    """
    subsample, links = _subsample(rows), [IDENTITY]
    has_enough = subsample.weights.sum() >= _FEWEST_CASES
    is_positive = rows.child.min() >= 0 and rows.child.any()
    if is_positive and not is_normal and (has_enough or is_count(rows)):
        links.append(EXP)
    candidates = _candidate_curves(subsample, links, aim)
    if is_normal:
        mean = candidates[0].curve
        part = FittedPart(mean, NORMAL, constant_spread(NORMAL, subsample, mean.means(subsample)))
        return _part_with_limits(part, rows, aim, with_outliers).fitted(rows)
    trials = [
        _with_noise(candidate.curve, subsample, rows, aim, is_amount) for candidate in candidates
    ]
    best = max(
        range(len(trials)), key=lambda n: trials[n].merit - _handicap(trials[n].part, subsample)
    )
    part, widening = trials[best].part, candidates[best].widening
    if widening is None or subsample is not rows:
        widening = _widening(part, subsample, rows, aim)
    return _part_with_limits(part._replace(widening=widening), rows, aim, with_outliers).fitted(
        rows
    )


def chosen_chance(rows: CompleteCases, aim: Aim, with_outliers: Collection[int]) -> FittedPart:
    """For a child of zeros and ones."""
    mean = min(
        [c for c, _ in _candidate_curves(_subsample(rows), [LOGISTIC], aim)],
        key=lambda c: len(c.terms),
    )
    return _part_with_limits(
        FittedPart(mean, Noise("bernoulli"), None), rows, aim, with_outliers
    ).fitted(rows)


def _candidate_curves(rows: CompleteCases, links: list[Link], aim: Aim) -> list[Contender]:
    if aim.is_prediction:
        return contenders(rows, links, aim)
    return [Contender(selected(rows, link, aim), None) for link in links]


def _handicap(part: FittedPart, rows: CompleteCases) -> float:
    """What a link must gain over the identity.

    A count needs a positive mean, which the exponential gives without a floor, so there it is
    preferred.
    """
    if part.mean.link == IDENTITY:
        return 0.0
    return -2.0 if part.noise.is_count and not part.noise.is_additive else _required_gain(rows)


def _widening(part: FittedPart, subsample: CompleteCases, rows: CompleteCases, aim: Aim) -> float:
    """The factor on the spread that allows for the curve's own error, by its degrees of freedom."""
    cases, freedom = rows.weights.sum(), freedom_of(part.mean, subsample)
    if cases - freedom < 1 and part.noise.is_additive and part.spread:
        return max(sqrt(part.mean.dispersion) / float(part.spread.means(subsample).mean()), 1)
    # A new case errs by the noise and by the curve's error. An effect needs only the former.
    inflated = cases + freedom if aim.is_prediction else cases
    return sqrt(max(inflated / max(cases - freedom, 1), 1))


def _subsample(rows: CompleteCases) -> CompleteCases:
    """A random part of a long table, on which the form is chosen."""
    width = sum(len(parent.states) or 1 for parent in rows.parents) + 1
    most = min(_CHOOSING_ROWS, max(_CHOOSING_CELLS // width, _CHOOSING_ROWS // 4))
    if len(rows.child) <= most:
        return rows
    # A row that is a small part of a case is seldom taken, and then stands for those that are not.
    sizes = np.minimum(rows.weights, 1)
    rate = most / sizes.sum()
    chances = np.minimum(rate * sizes, 1)
    taken = np.flatnonzero(np.random.default_rng(0).random(len(sizes)) < chances)
    return rows.take(taken)._replace(weights=rows.weights[taken] / chances[taken] * min(rate, 1))


def _required_gain(rows: CompleteCases) -> float:
    """The log-likelihood by which a less plain form must win."""
    cases = rows.weights.sum()
    return max(log(cases + 1) / 2 + 2, _WORTHWHILE * cases)


def _with_noise(
    mean: Curve, rows: CompleteCases, every_row: CompleteCases, aim: Aim, is_amount: bool
) -> _Trial:
    """The mean with the family of noise that fits best. Plainer families get a head start."""
    means, child, required_gain = mean.means(rows), every_row.child, _required_gain(rows)
    cost_of_term = log(rows.weights.sum() + 1) / 2 + 1

    def tried(noise: Noise, spread: Curve | None = None) -> _Trial:
        if noise.has_spread:
            spread = fitted_spread(
                spread or constant_spread(noise, rows, means), noise, rows, means
            )
        part = FittedPart(mean, noise, spread)
        terms = sum(len(curve.terms) for curve in part.curves)
        log_densities = noise.log_densities(rows.child, means, spread.means(rows) if spread else 1)
        merit = float(rows.weights @ log_densities) - cost_of_term * terms
        return _Trial(part, merit if np.isfinite(merit) else -np.inf)

    def best(trials: list[_Trial]) -> _Trial:
        return max(trials, key=lambda trial: trial.merit)

    def unless_beaten(usual: _Trial, other: _Trial, margin: float = required_gain) -> _Trial:
        return other if other.merit > usual.merit + margin else usual

    additive = tried(NORMAL)
    if rows.weights.sum() >= _FEWEST_CASES:
        if spread := _uneven_spread(additive.part, rows, means, aim):
            additive = unless_beaten(additive, tried(NORMAL, spread))
        heavy = [tried(Noise("student", freedom), additive.part.spread) for freedom in _FREEDOMS]
        additive = unless_beaten(additive, best(heavy))
    if additive.part.noise == NORMAL and _is_rounded(additive.part, rows, child):
        rounded = tried(WHOLE_NORMAL, additive.part.spread)
        additive = rounded if np.isfinite(rounded.merit) else additive
    if child.min() < 0 or not child.any():
        return additive
    strays = rows.mean(additive.part.chances_below(np.zeros(1), rows)[0]) > _STRAYING
    floor = 0.0
    if mean.link == IDENTITY:
        least = min(child[child > 0].min(), rows.mean(rows.child) / 10)
        floor = roundest(least / 2, least)
    if is_amount or (child.min() > 0 and rows.weights.sum() >= _FEWEST_CASES):
        positive = best([tried(Noise(name, floor=floor)) for name in ("gamma", "lognormal")])
        if is_amount:
            return positive
        additive = unless_beaten(
            additive, positive, -3 * required_gain if strays else required_gain
        )
    if not is_count(every_row):
        return additive
    most = float(child.max() + 1)
    counts = [tried(Noise(name, floor=floor)) for name in ("poisson", "negbinomial")]
    sizes = [float(ceil(factor * most)) for factor in _BINOMIAL_SIZES]
    narrow = best([tried(Noise("binomial", n, floor)) for n in sizes])
    count = unless_beaten(best(counts), narrow, cost_of_term)
    # A density stands for the chance of a whole number only where the numbers are not small.
    if rows.mean(rows.child <= 1) > 0.05:
        return count
    if additive.part.noise != WHOLE_NORMAL:
        return unless_beaten(count, additive, 3 * required_gain)
    # A count's spread follows from its mean, so a measurement that is taken for one gets a wrong
    # spread with no error bar. Far from 0, it is therefore the count that must fit better.
    margin = -cost_of_term - 2 if child.min() >= _FAR_COUNT else 0
    return unless_beaten(count, additive, 3 * required_gain if strays else margin)


def _is_rounded(part: FittedPart, rows: CompleteCases, child: Floats) -> bool:
    """Whether the child is whole, with a noise so narrow that this changes its probabilities."""
    assert part.spread is not None
    least, most = _ROUNDED_SPREADS
    return not (child % 1).any() and least <= rows.mean(part.spread.means(rows)) < most


def _uneven_spread(part: FittedPart, rows: CompleteCases, means: Floats, aim: Aim) -> Curve | None:
    """With the terms that tell the size of the errors, if any do (Glejser, 1969)."""
    assert part.spread is not None
    if not (pool := plain_terms(rows, aim.skipped, False)):
        return None
    numeric = [factor.parent for (factor,) in pool if factor.state is None]
    pool += [term for place in numeric if len(numeric) <= 10 for term in bends(rows, place)]
    sizes = rows._replace(child=np.sqrt(abs(rows.child - means)))
    bar, flat = 2 * log(len(pool)) + 6.5, Curve.flat(IDENTITY, sizes)
    terms = forward(flat, sizes, pool, np.inf, bar, bar + 4)[:_MOST_SPREAD_TERMS]
    return part.spread.with_terms(terms, 1.0, rows) if terms else None


def _part_with_limits(
    part: FittedPart, rows: CompleteCases, aim: Aim, with_outliers: Collection[int]
) -> FittedPart:
    spread = part.spread and spread_with_limits(part.spread, rows)
    return part._replace(
        mean=with_limits(part.mean, rows, aim.is_prediction, with_outliers), spread=spread
    )
