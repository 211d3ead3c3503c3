"""The distribution of one output of an exact run, which is a mixture over the run's cases."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from bnq.model.factors import Floats
from bnq.model.laws.law import NORMAL, Truncated
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import LinearForm, NotExactError, RandomTerm

_POINTS = 1 << 15
_SLACK = 4e-15
_LARGEST = int(np.float64(1e300).view(np.int64))


def means_and_variances(cases: BranchCases, form: LinearForm) -> tuple[Floats, Floats]:
    """For each group. They are infinite or NaN where they do not exist."""
    with np.errstate(all="ignore"):
        means = np.broadcast_to(form.constant, cases.groups.shape)
        variances = form.normal_variance()
        for number, multiple in form.terms.items():
            mean, variance = cases.sources[number].moments()
            means = means + np.where(multiple != 0, multiple * mean, 0)
            variances = variances + np.where(multiple != 0, multiple**2 * variance, 0)
        usual = np.zeros(cases.group_count)  # taken out first, so that a certain value stays exact
        order = cases.weights.argsort()
        usual[cases.groups[order]] = np.nan_to_num(means[order], posinf=0, neginf=0)
        mean = usual + cases.totals(means - usual[cases.groups])
        return mean, cases.totals(variances + (means - mean[cases.groups]) ** 2)


def chances(cases: BranchCases, form: LinearForm, cuts: Floats) -> Floats:
    """For each group: below the first cut, between each two, and from the last one up."""
    edges, width = np.concatenate([[-inf], cuts, [inf]]), len(cuts) + 1
    constant = np.broadcast_to(form.constant, cases.groups.shape)
    is_known = np.broadcast_to(form.random_parts() == 0, cases.groups.shape)
    cells = cases.groups * width + cuts.searchsorted(constant, "right")
    table: Any = np.bincount(cells, cases.weights * is_known, cases.group_count * width).reshape(
        -1, width
    )
    with np.errstate(all="ignore"):
        for multiple, source in _sources(cases, form):
            ends = (edges[:, None] - constant) / multiple
            log_shares = source.log_share(
                np.minimum(ends[:-1], ends[1:]), np.maximum(ends[:-1], ends[1:])
            )
            shares = np.where(multiple != 0, np.exp(log_shares), 0)
            if cases.group_count == 1:
                table += shares @ cases.weights
            else:
                table += np.array([cases.totals(share) for share in shares]).T
    return np.asarray(table)


def quantiles(cases: BranchCases, form: LinearForm, levels: Floats) -> Floats:
    """The least values at or below which these shares lie, for a run with one group."""
    values = np.broadcast_to(form.constant, cases.groups.shape)
    if not np.any(form.random_parts()):
        order = values.argsort()
        places = cases.weights[order].cumsum().searchsorted(levels * (1 - 1e-13))
        return np.asarray(values[order][places.clip(max=len(order) - 1)])
    if len(values) == 1 and not form.terms:
        return np.asarray(NORMAL.quantile(levels, False, values, np.sqrt(form.normal_variance())))
    # Floats are in the order of these integers, so each round settles five bits of each answer.
    low, high = [-_LARGEST] * len(levels), [_LARGEST] * len(levels)
    while any(b - a > 1 for a, b in zip(low, high)):
        trials = [[a + (b - a) * n // 32 for n in range(33)] for a, b in zip(low, high)]
        cuts, places = np.unique(_floats(np.array(trials) + 1), return_inverse=True)
        shares = chances(cases, form, cuts)[0]
        if np.isnan(shares).any():
            return np.full(len(levels), np.nan)
        below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1]
        for n, (level, row) in enumerate(zip(levels, places.reshape(len(levels), -1))):
            # Where the level is met along a gap, rounding must not choose the place within it.
            is_enough = (
                below[row] >= level * (1 - _SLACK)
                if level < 0.5
                else above[row] <= (1 - level) * (1 + _SLACK)
            )
            first = int(np.append(is_enough[1:-1], True).argmax()) + 1
            low[n], high[n] = trials[n][first - 1], trials[n][first]
    return _floats(np.array(high))


def weighted_values(cases: BranchCases, form: LinearForm) -> tuple[Floats, Floats]:
    """Evenly spread quantiles of each case, with their weights, as a rough picture of the whole."""
    count = min(max(_POINTS // len(cases.groups), 1), 512)
    shares = ((np.arange(count) + 0.5) / count)[:, None]
    values = np.broadcast_to(form.constant, (count, len(cases.groups)))
    with np.errstate(all="ignore"):
        for multiple, (law, arguments, low, high) in _sources(cases, form):
            points = Truncated(law).quantile(shares, False, *arguments, low, high)
            values = values + np.where(multiple != 0, multiple * points, 0)
    return values.ravel(), np.tile(cases.weights / count, count)


def _floats(ranks: Any) -> Floats:
    return np.asarray(np.sign(ranks) * abs(ranks).view(np.float64))


def _sources(cases: BranchCases, form: LinearForm) -> list[tuple[Any, RandomTerm]]:
    """Each with its multiple. No case may have more than one."""
    if np.any(form.random_parts() > 1):
        raise NotExactError("")
    sources = [(multiple, cases.sources[number]) for number, multiple in form.terms.items()]
    if form.normals is not None:
        standard = RandomTerm(NORMAL, (np.float64(0), np.float64(1)), -inf, inf)
        sources.append((np.sqrt(form.normal_variance()), standard))
    return sources
