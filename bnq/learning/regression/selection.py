"""Choosing a curve's terms: forward selection of bends and products, as in MARS (Friedman, 1991).

A term is added only if it stands out both by the usual test and by one that allows for unequal
spreads and for leverage. The bar rises with the number of candidates, so a linear truth stays
linear about 99 times in 100.

For an effect, every parent keeps its plain terms, and they are all but unshrunk. For prediction,
like terms share a prior whose width maximises the marginal likelihood (MacKay, 1992).
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import log, sqrt
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bnq.learning.regression.candidates import bends, plain_terms, products
from bnq.learning.regression.curves import IDENTITY, Curve, Link, inverted
from bnq.learning.regression.terms import CompleteCases, Term, is_plain
from bnq.runtime.budget import current_deadline

_WIDE = 25.0  # a prior variance that shrinks nothing, in variances of the child
_NEW = 0.1  # the same for a new term in prediction, until it is tuned
_ROUNDS, _MOST_IN_A_ROUND, _MOST_ADDED = 4, 10, 24
_MOST_BENT, _MOST_PAIRED = 30, 24  # the parents and the terms that matter most
_BENT_CELLS = 300_000  # In a short table, more parents are tried with bends.
_STRICT = 6.5  # added to 2 ln(candidates), as a bar for a squared t statistic
_LENIENT = 7.0  # the least bar in prediction, once the cases have shown some bend
_STRONG = 50.0  # a squared t statistic
_LEAST_GAIN = 2e-3  # of the squared errors, so that a long table's formula stays short
_LEAST_NOVELTY = 0.01  # the share of a product that the other terms must leave unexplained
_FEWEST_BEARING = 10  # the effective number of cases that a product must rest on
_COST_OF_CHOICE = 2.0  # degrees of freedom that a chosen term costs, beyond its own


class Aim(NamedTuple):
    """What a regression is for, and which terms it may have."""

    is_prediction: bool = False
    may_bend: bool = True
    skipped: Collection[int] = ()  # parents that get no terms


def selected(rows: CompleteCases, link: Link, aim: Aim) -> Curve:
    """The fitted curve with the plain terms, and with the bends and products that stand out."""
    curve = Curve.flat(link, rows)
    unit = curve.dispersion if link == IDENTITY else 1.0
    plain = plain_terms(rows, aim.skipped, aim.is_prediction)
    prior = unit / max(len(plain), 1) if aim.is_prediction else _WIDE * unit
    curve = _refitted(curve.with_terms(plain, prior, rows), rows, aim, unit)
    tried: set[Term] = set()
    for _ in range(_ROUNDS if aim.may_bend and plain else 0):
        pool = [term for term in _candidates(curve, rows) if term not in curve.terms]
        if tried.issuperset(pool) or current_deadline().remaining() <= 0:
            break
        tried.update(pool)
        bar = 2 * log(len(pool)) + _STRICT
        later_bar = min(max(_LENIENT, bar - _STRICT - 1), bar) if aim.is_prediction else bar
        first_bar = bar if all(map(is_plain, curve.terms)) else later_bar
        prior = unit * (_NEW if aim.is_prediction else _WIDE)
        room = _MOST_ADDED - sum(not is_plain(term) for term in curve.terms)
        if not (added := forward(curve, rows, pool, prior, first_bar, later_bar)[:room]):
            break
        curve = _refitted(curve.with_terms(added, prior, rows), rows, aim, unit)
        curve = pruned(curve, rows, 0, 0.6 * later_bar)
    return curve.keeping(
        sorted(range(len(curve.terms)), key=lambda n: _writing_order(curve.terms[n]))
    )


def _writing_order(term: Term) -> tuple[int, list[tuple[int, bool, float]]]:
    """A parent's slope, its logarithm and its bends stand together, and products come last."""
    return len(term), [(f.parent, f.is_bend, f.state or f.origin) for f in term]


def _refitted(curve: Curve, rows: CompleteCases, aim: Aim, unit: float) -> Curve:
    """For prediction, fitting the coefficients alternates with tuning their priors."""
    curve = curve.fitted(rows)
    for _ in range(2 if aim.is_prediction and curve.terms[1:] else 0):
        curve = _tuned(curve, rows, unit).fitted(rows)
    return curve


def _tuned(curve: Curve, rows: CompleteCases, unit: float) -> Curve:
    """With a prior variance for the slopes, for the added terms, and for each parent's states."""
    kinds = [_prior_group(term, rows) for term in curve.terms[1:]]
    groups = np.unique(kinds, return_inverse=True)[1]
    gram = curve.gram(curve.blocks(curve.designs(rows)))
    pull = curve.precision(gram) @ curve.coefficients
    for _ in range(8):
        inverse = inverted(curve.precision(gram))
        coefficients = inverse @ pull
        used = 1 - curve.dispersion * inverse.diagonal()[1:] / curve.prior_variances[1:]
        # A fraction of a small coefficient keeps a group that shows nothing from vanishing.
        squares = np.bincount(groups, coefficients[1:] ** 2) + 0.1 * unit / rows.weights.sum()
        variances = squares / (np.bincount(groups, used.clip(0)) + 0.1)
        # One strong term among many weak ones must not be shrunk as they are.
        is_strong = coefficients**2 > _STRONG * curve.dispersion * inverse.diagonal()
        priors = np.maximum(
            np.append(np.inf, variances[groups]), np.where(is_strong, coefficients**2, 0)
        )
        curve = curve._replace(coefficients=coefficients, prior_variances=priors)
    return curve


def _prior_group(term: Term, rows: CompleteCases) -> int:
    """Terms with the same number share a prior variance."""
    if not is_plain(term):
        return -2
    place = term[0].parent
    return place if len(rows.parents[place].states) > 2 else -1


def _candidates(curve: Curve, rows: CompleteCases) -> list[Term]:
    """The bends and the products of the terms that matter most so far."""
    singles = [place for place, term in enumerate(curve.terms) if len(term) == 1]
    spreads = np.sqrt(rows.mean(rows.design([curve.terms[n] for n in singles]) ** 2))
    spreads = np.sqrt(np.maximum(spreads**2 - curve.centres[singles] ** 2, 0))
    sizes = abs(curve.coefficients[singles]) * spreads / curve.scales[singles]
    ranked = [curve.terms[singles[n]] for n in np.argsort(-sizes, kind="stable")]
    numeric = list(dict.fromkeys(factor.parent for (factor,) in ranked if factor.state is None))
    most = max(_MOST_BENT, _BENT_CELLS // len(rows.child))
    pool = [term for place in numeric[:most] for term in bends(rows, place)]
    return pool + products(rows, ranked[:_MOST_PAIRED])


def forward(
    curve: Curve,
    rows: CompleteCases,
    pool: Sequence[Term],
    prior: float,
    bar: float,
    later_bar: float,
) -> list[Term]:
    """The terms worth adding to a fitted curve, best first. The first must pass `bar`.

    The curve is taken as linear about its fit, and its design is orthogonalised term by term.
    """
    blocks = list(curve.blocks(curve.designs(rows)))
    means = np.concatenate([block.means for block in blocks])
    roots = np.sqrt(rows.weights * curve.link.slope(means))
    errors = rows.weights * (rows.child - means) / np.maximum(roots, 1e-150)
    candidates = rows.design(pool)
    candidates -= rows.mean(candidates)
    candidates /= np.sqrt(rows.mean(candidates**2)) + 1e-150
    candidates *= roots[:, None]
    lower = linalg.cholesky(curve.precision(curve.gram(blocks)), lower=True)
    design = np.concatenate([block.design for block in blocks]) * roots[:, None]
    basis = linalg.solve_triangular(lower, design.T, lower=True)
    overlaps, gradients = basis @ candidates, errors @ candidates
    lengths = np.einsum("ij,ij->j", candidates, candidates)
    remainders = lengths + curve.dispersion / prior - np.einsum("ij,ij->j", overlaps, overlaps)
    case_weights = np.maximum(rows.weights, 1e-150)
    leverages = np.einsum("ij,ij->j", basis, basis) / case_weights
    # Products that nearly cancel each other would run wild where their parents part ways.
    least_remainders = lengths * [_LEAST_NOVELTY if term[1:] else 1e-6 for term in pool]
    is_open, added = np.ones(len(pool), bool), list[Term]()
    # The curve's dispersion has a floor, and errors below that are only rounding.
    dispersion, cases = curve.dispersion, rows.weights.sum()
    for _ in range(4 * _MOST_IN_A_ROUND):
        is_open &= remainders > least_remainders + 1e-100
        gains = np.where(is_open, gradients**2 / np.maximum(remainders, 1e-100), 0)
        best = int(gains.argmax())
        new_dispersion = dispersion * max(1 - gains[best] / (errors @ errors + 1e-300), 0.1)
        if (
            gains[best] <= new_dispersion * max(bar, _LEAST_GAIN * cases)
            or len(added) == _MOST_IN_A_ROUND
        ):
            break
        is_open[best], length = False, sqrt(remainders[best])
        direction = (candidates[:, best] - overlaps[:, best] @ basis) / length
        squares = direction**2
        is_product = len(pool[best]) > 1
        if is_product and squares.sum() ** 2 < _FEWEST_BEARING * (squares**2 / case_weights).sum():
            continue  # The product would rest on too few cases.
        size = gradients[best] / length
        new_errors = errors - size * direction
        new_leverages = leverages + direction**2 / case_weights
        left_out_errors = new_errors / np.maximum(1 - new_leverages, 0.02)
        # This is the robust test, whose variance comes from the leave-one-out errors (HC3).
        if size**2 < bar * ((direction * left_out_errors) ** 2 / case_weights).sum():
            continue
        overlap = direction @ candidates
        basis, overlaps = np.vstack([basis, direction]), np.vstack([overlaps, overlap])
        gradients, remainders = gradients - size * overlap, remainders - overlap**2
        errors, leverages, dispersion, bar = new_errors, new_leverages, new_dispersion, later_bar
        added.append(pool[best])
    return added


def pruned(curve: Curve, rows: CompleteCases, plain_bar: float, added_bar: float) -> Curve:
    """Without the terms whose squared t statistic is below its bar, weakest first."""
    gram = curve.gram(curve.blocks(curve.designs(rows)))
    covariance = curve.dispersion * inverted(curve.precision(gram))
    coefficients = curve.coefficients.copy()
    bars = np.array([plain_bar if is_plain(term) else added_bar for term in curve.terms], float)
    bars[0], is_kept = 0, np.ones(len(bars), bool)
    while len(judged := np.flatnonzero(is_kept & (bars > 0))):
        merits = coefficients[judged] ** 2 / covariance.diagonal()[judged] / bars[judged]
        if merits.min() >= 1:
            break
        weakest = judged[merits.argmin()]
        shifts = covariance[weakest] / covariance[weakest, weakest]
        coefficients -= coefficients[weakest] * shifts
        covariance -= np.outer(shifts, covariance[weakest])
        is_kept[weakest] = False
    if is_kept.all():
        return curve
    kept = np.flatnonzero(is_kept).tolist()
    return curve._replace(coefficients=coefficients).keeping(kept).fitted(rows)


def freedom_of(curve: Curve, rows: CompleteCases) -> float:
    """The degrees of freedom that the fit and the choice of its terms have used up."""
    gram = curve.gram(curve.blocks(curve.designs(rows)))
    chosen = sum(not is_plain(term) for term in curve.terms)
    return float((inverted(curve.precision(gram)) * gram).sum() + _COST_OF_CHOICE * chosen)
