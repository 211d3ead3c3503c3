"""The distribution of one output of an exact run, which is a mixture over the run's cases."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from bnq.model.factors import Floats
from bnq.model.laws.law import NORMAL, Truncated
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import STANDARD_NORMAL, LinearForm, NotExactError, RandomTerm

_POINTS, _MOST_POINTS_PER_CASE = 1 << 15, 512  # in a rough picture of a distribution
_SLACK = 4e-15  # the share by which rounding may leave a tail's probability short of a level
_SLACK_OF_SUMS = 1e-13  # the same for a running total of many weights
_HIGHEST_RANK = int(np.float64(1e300).view(np.int64))  # see `_float_at`
_SECTIONS = 32  # that each round of the search for a quantile cuts its interval into


def means_and_variances(cases: BranchCases, form: LinearForm) -> tuple[Floats, Floats]:
    """The form's mean and variance in each group. They are not finite if there are none."""
    with np.errstate(all="ignore"):
        means = np.broadcast_to(form.constant, cases.groups.shape)
        variances = form.normal_variance()
        for number, multiple in form.terms.items():
            mean, variance = cases.sources[number].moments()
            means = means + np.where(multiple != 0, multiple * mean, 0)
            variances = variances + np.where(multiple != 0, multiple**2 * variance, 0)
        # The likeliest case's mean is taken out first, so that a certain value stays exact.
        likeliest_mean = np.zeros(cases.group_count)
        order = cases.weights.argsort()
        likeliest_mean[cases.groups[order]] = np.nan_to_num(means[order], posinf=0, neginf=0)
        mean = likeliest_mean + cases.totals(means - likeliest_mean[cases.groups])
        return mean, cases.totals(variances + (means - mean[cases.groups]) ** 2)


def chances(cases: BranchCases, form: LinearForm, cuts: Floats) -> Floats:
    """For each group, the chance below the first cut, between each two, and from the last
    one up.
    """
    edges, width = np.concatenate([[-inf], cuts, [inf]]), len(cuts) + 1
    constant = np.broadcast_to(form.constant, cases.groups.shape)
    is_known = np.broadcast_to(form.random_parts() == 0, cases.groups.shape)
    cells = cases.groups * width + cuts.searchsorted(constant, "right")
    totals = np.bincount(cells, cases.weights * is_known, cases.group_count * width)
    table: Any = totals.reshape(-1, width)
    with np.errstate(all="ignore"):
        for multiple, source in _single_sources(cases, form):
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
        places = cases.weights[order].cumsum().searchsorted(levels * (1 - _SLACK_OF_SUMS))
        return np.asarray(values[order][places.clip(max=len(order) - 1)])
    if len(values) == 1 and not form.terms:
        return np.asarray(NORMAL.quantile(levels, False, values, np.sqrt(form.normal_variance())))
    return _searched_quantiles(cases, form, levels)


def _searched_quantiles(cases: BranchCases, form: LinearForm, levels: Floats) -> Floats:
    """A search like bisection, over the ranks of all floats. It ends at neighbouring floats."""
    low, high = [-_HIGHEST_RANK] * len(levels), [_HIGHEST_RANK] * len(levels)
    while any(end - start > 1 for start, end in zip(low, high)):
        trials = [
            [start + (end - start) * section // _SECTIONS for section in range(_SECTIONS + 1)]
            for start, end in zip(low, high)
        ]
        cuts, places = np.unique(_float_at(np.array(trials) + 1), return_inverse=True)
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
    return _float_at(np.array(high))


def weighted_values(cases: BranchCases, form: LinearForm) -> tuple[Floats, Floats]:
    """Evenly spread quantiles of each case, with their weights, as a rough picture of the whole."""
    count = min(max(_POINTS // len(cases.groups), 1), _MOST_POINTS_PER_CASE)
    shares = ((np.arange(count) + 0.5) / count)[:, None]
    values = np.broadcast_to(form.constant, (count, len(cases.groups)))
    with np.errstate(all="ignore"):
        for multiple, (law, arguments, low, high) in _single_sources(cases, form):
            points = Truncated(law).quantile(shares, False, *arguments, low, high)
            values = values + np.where(multiple != 0, multiple * points, 0)
    return values.ravel(), np.tile(cases.weights / count, count)


def _float_at(ranks: Any) -> Floats:
    """The floats with these ranks. The bits of a positive float, read as an integer, are
    its rank.
    """
    return np.asarray(np.sign(ranks) * abs(ranks).view(np.float64))


def _single_sources(cases: BranchCases, form: LinearForm) -> list[tuple[Any, RandomTerm]]:
    """The form's sources, each with its multiple. No case may rest on more than one."""
    if np.any(form.random_parts() > 1):
        raise NotExactError("")
    sources = [(multiple, cases.sources[number]) for number, multiple in form.terms.items()]
    if form.normals is not None:
        sources.append((np.sqrt(form.normal_variance()), STANDARD_NORMAL))
    return sources
