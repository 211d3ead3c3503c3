"""Cutting measurements into ranges, and pooling rare values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from math import inf
from statistics import NormalDist

import numpy as np

from bnq.learning.structure.scores import Sample
from bnq.learning.variables.columns import CaseColumn
from bnq.learning.variables.refining import ValueCounts, refinement
from bnq.model.dates import DATE_UNIT, rounded
from bnq.model.factors import Floats, Integers, index_type
from bnq.model.scales import Scale, scale_of

_RARE, _MOST_GROUPS = 5, 60  # cases of a value; values that are not pooled
_LARGEST_WHOLE = 1e14  # beyond it, a float has too few digits left for a range's mean


def usual_bins(rows: float) -> int:
    """Few enough for BIC to afford a variable two parents."""
    return int(np.clip(round(rows**0.22), 2, 8))


def cut(
    column: CaseColumn,
    bins: int,
    weights: Floats | None,
    also: Sequence[float] = (),
    tails: float = 1,
    is_capped: bool = False,
) -> CaseColumn:
    """Into ranges of about equal weight with open ends, and `also` at these edges.

    With `tails` above 1 the outer ranges hold less, which keeps more of an extreme value.
    If the user has capped the number of ranges, only a common value adds `finer` ones.
    """
    if (numbers := column.numbers) is None:
        return column
    known = ~np.isnan(numbers)
    values, picks = np.unique(numbers[known], return_inverse=True)
    masses = np.bincount(picks, None if weights is None else weights[known]).astype(float)
    firsts = set(values.searchsorted(also).tolist())
    firsts |= set(_even_firsts(masses, bins, tails) if bins > 1 else ())
    starts = sorted(firsts - {0, len(values)})
    step = np.diff(values).min(initial=inf)
    gaps = [(values[first - 1], values[first]) for first in starts]
    edges = [_date_between(*gap) if column.has_dates else _between(*gap, step) for gap in gaps]
    is_whole = bool(abs(values).max() < _LARGEST_WHOLE and not (values % 1).any())
    if is_whole:
        edges = [float(math.ceil(edge)) for edge in edges]
    states = np.searchsorted(starts, np.arange(len(values)), "right")
    tally = ValueCounts(values, masses + 1e-300)
    scale = Scale(
        (-inf, *edges, inf),
        means=tuple(tally.means(np.array([0, *starts]), column.has_dates).tolist()),
        unit=DATE_UNIT if column.has_dates else "",
        is_whole=is_whole,
    )
    codes = np.full(len(numbers), scale.size, index_type(scale.size + 1))
    codes[known] = states[picks]
    return CaseColumn(
        column.name, scale.names(), codes, scale=scale, finer=refinement(scale, tally, is_capped)
    )


def _even_firsts(masses: Floats, bins: int, tails: float) -> list[int]:
    """Where each range starts. A very common value counts as just one range's worth."""
    most = masses.sum() / bins
    for _ in range(20):
        most = max(np.minimum(masses, most).sum(), masses.sum() / 5) / bins
    below, normal = np.append(0, np.minimum(masses, most).cumsum()), NormalDist()
    count = min(bins, max(round(below[-1] / (most or 1)), 2))
    levels = [normal.cdf(tails * normal.inv_cdf(n / count)) * below[-1] for n in range(1, count)]
    found = np.searchsorted((below[:-1] + below[1:]) / 2, levels).clip(1, len(masses) - 1)
    return list(found.tolist())


def _between(low: float, high: float, step: float) -> float:
    """The roundest number near the middle; or `high`, if no value can lie between them."""
    middle = low / 2 + high / 2
    if high - low > 1.5 * step or high - low < 1e-3 * abs(middle) * (high % step > 1e-9 * step):
        for digits in range(17):
            if (
                abs((edge := float(f"{middle:.{digits}e}")) - middle) <= (high - low) / 4
                and edge > low
            ):
                return edge
    return float(high)


def _date_between(low: float, high: float) -> float:
    """The roundest time near the middle that is above `low`, and not above `high`."""
    for seconds in (86_400, 3600, 60, 1):
        if low < (edge := rounded(low / 2 + high / 2, seconds)) <= high:
            return edge
    return float(high)


def telling_edges(column: CaseColumn, target: CaseColumn, weights: Floats | None) -> list[float]:
    """Where the target's states change by more than chance (Fayyad and Irani, 1993)."""
    if (numbers := column.numbers) is None:
        return []
    known = ~np.isnan(numbers) & (target.codes < target.size)
    values, picks = np.unique(numbers[known], return_inverse=True)
    share = -(-len(values) // 2000) or 1  # of the values, so that a long table stays quick
    counts = np.zeros((-(-len(values) // share) + 1, target.size))
    np.add.at(
        counts, (picks // share + 1, target.codes[known]), 1 if weights is None else weights[known]
    )
    below, spans, found = counts.cumsum(0), [(0, len(counts) - 1)], list[float]()
    for start, end in spans:
        if end - start > 1 and len(found) < 15:
            left, whole = below[start + 1 : end] - below[start], below[end] - below[start]
            best = int((_information(left) + _information(whole - left)).argmin())
            parts = np.array([whole, left[best], whole - left[best]])
            bits, sizes, kinds = (
                _information(parts),
                parts.sum(1),
                np.count_nonzero(parts > 1e-9, 1),
            )
            cost = (
                math.log(max(sizes[0] - 1, 1))
                + kinds[0] * math.log(3)
                - kinds * bits / np.maximum(sizes, 1e-9) @ [1, -1, -1]
            )
            if bits @ [1, -1, -1] > cost:
                found.append(float(values[(start + best + 1) * share]))
                spans += [(start, start + best + 1), (start + best + 1, end)]
    return found


def _information(counts: Floats) -> Floats:
    """Each row's entropy, times its number of cases."""
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    found: Floats = -(counts * np.log(np.maximum(shares, 1e-300))).sum(1)
    return found


def groups_of(column: CaseColumn, weights: Floats | None, most: int = _MOST_GROUPS) -> Integers:
    """Each state's group. Rare values share one, and so may neighbouring numbers."""
    if column.size <= min(most, 3):
        return np.arange(column.size)
    counts = column.counts(weights)
    if scale_of(column):
        firsts = (
            sorted(set(_even_firsts(counts, most, 1)))
            if column.size > most
            else range(1, column.size)
        )
        return np.searchsorted(firsts, np.arange(column.size), "right")
    is_rare = counts < _RARE
    is_rare[np.argsort(-counts, kind="stable")[most - 1 :]] = True
    return np.unique(
        np.where(is_rare, is_rare.argmax(), np.arange(column.size)), return_inverse=True
    )[1]


def grouped(
    columns: Sequence[CaseColumn], groups: Sequence[Integers], weights: Floats | None
) -> Sample:
    """An empty cell has the number of groups."""
    sizes = [int(its.max()) + 1 for its in groups]
    codes = np.empty((len(columns), len(columns[0].codes)), index_type(max(sizes) + 1))
    for line, column, its, size in zip(codes, columns, groups, sizes):
        line[:] = (
            column.codes
            if size == column.size
            else np.append(its, size).astype(line.dtype)[column.codes]
        )
    return Sample(codes, sizes, weights)


def spelt_out(table: Floats, groups: Sequence[Integers], counts: Floats) -> Floats:
    """From a table over groups to one over states. A group's states share by their counts."""
    shares: Floats = counts / np.bincount(groups[-1], counts)[groups[-1]]
    return table[np.ix_(*groups)] * shares
