"""Choosing among curves for prediction, by cross-validating the whole way in which each is made.

A curve's own errors flatter it, and the more so the more of its terms were chosen. The errors of
left-out cases do not, so they also tell how much wider a prediction's spread must be.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from bnq.learning.regression.candidates import with_limits
from bnq.learning.regression.curves import Curve, Link
from bnq.learning.regression.selection import Aim, pruned, selected
from bnq.learning.regression.terms import CompleteCases, is_plain
from bnq.model.factors import Floats, Integers
from bnq.runtime.budget import current_deadline

# A plain term is dropped if its squared t statistic is below the first bar. Among many parents,
# only a few may matter, so the second is tried too.
_BARS, _MANY_PARENTS = (0.4, 4.0), 20
_FEWEST_CASES, _FEW_CASES = 10, 200
_LEFT_OUT = 1500  # cases, after which no further fold is tried
_CAUTION = 1.5  # standard errors, by which a curve must beat the plain line
_CLOSE = 0.02  # of the least squared error; within that, only a clear difference decides


class Contender(NamedTuple):
    curve: Curve
    widening: float | None  # errors of left-out cases over the curve's own; None if not measured


def contenders(rows: CompleteCases, links: Sequence[Link], aim: Aim) -> list[Contender]:
    """The curves that predict about as well as the best one."""
    curves: list[Curve] = []
    settings = []
    for link in links:
        bent = selected(rows, link, aim)
        curves += _prunings(bent, rows)
        settings.append((link, aim))
        if all(map(is_plain, bent.terms)):
            settings[-1] = link, aim._replace(may_bend=False)
        else:
            settings.append((link, aim._replace(may_bend=False)))
            curves += _prunings(selected(rows, *settings[-1]), rows)
    means = np.full((len(curves), len(rows.child)), np.nan)
    for is_left_out in _folds(rows):
        training, left_out = rows.take(~is_left_out), rows.take(is_left_out)
        trials = [
            c for setting in settings for c in _prunings(selected(training, *setting), training)
        ]
        means[:, is_left_out] = [
            with_limits(curve, training, is_prediction=True).means(left_out) for curve in trials
        ]
    if not (is_judged := ~np.isnan(means[0])).any():
        return [Contender(curves[0], None)]
    judged, errors = rows.take(is_judged), (rows.child - means)[:, is_judged]
    losses = judged.mean(errors.T**2)

    def standard_errors(reference: int) -> Floats:
        """Of the difference between each curve's loss and that of the reference."""
        differences = errors**2 - errors[reference] ** 2
        return np.array([judged.deviation(d) / sqrt(judged.weights.sum()) for d in differences])

    # The best of many is partly lucky, so each must beat the plain line by some standard errors.
    plain_line = (
        settings.index((links[0], aim._replace(may_bend=False))) * len(curves) // len(settings)
    )
    losses += _CAUTION * standard_errors(plain_line)
    best = int(losses.argmin())
    is_close = losses - losses[best] <= np.minimum(standard_errors(best), _CLOSE * losses[best])
    return [
        Contender(curves[n], _widening(curves[n], judged, errors[n]))
        for n in np.flatnonzero(is_close)
    ]


def _prunings(curve: Curve, rows: CompleteCases) -> list[Curve]:
    """The curve without its idle terms, for each strictness that is tried."""
    bars = _BARS if len(rows.parents) > _MANY_PARENTS else _BARS[:1]
    return [pruned(curve, rows, bar, 0) for bar in bars]


def _folds(rows: CompleteCases) -> Iterator[Integers]:
    """For each fold, which rows it leaves out. The rows that fill one case stay together."""
    sizes = np.minimum(rows.weights, 1)
    cases = (sizes.cumsum() - sizes / 2).astype(int)
    count = 10 if cases[-1] < _FEW_CASES else 5
    folds = np.random.default_rng(0).permutation(cases[-1] + 1)[cases] % count
    for fold in range(count if cases[-1] >= _FEWEST_CASES else 0):
        if fold * cases[-1] / count < _LEFT_OUT and current_deadline().remaining() > 0:
            yield folds == fold


def _widening(curve: Curve, rows: CompleteCases, left_out_errors: Floats) -> float:
    """The ratio of the errors of left-out cases to those of the cases that were fitted."""
    means = curve.means(rows)
    scales = np.sqrt(curve.link.slope(means)) + 1e-150
    in_sample, left_out = (
        rows.mean(abs(e) / scales) for e in (rows.child - means, left_out_errors)
    )
    return max(float(left_out / in_sample), 1.0) if in_sample else 1.0
