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
_MOST_STEPS = 2000  # places at which an edge is tried, so that a long table stays quick
_MOST_TELLING_EDGES = 15
_LARGEST_WHOLE = 1e14  # beyond it, a float has too few digits left for a range's mean


def usual_bins(rows: float) -> int:
    """Few enough for BIC to afford a variable two parents."""
    return int(np.clip(round(rows**0.22), 2, 8))


def cut(
    column: CaseColumn,
    bins: int,
    weights: Floats | None,
    extra_edges: Sequence[float] = (),
    tails: float = 1,
    is_capped: bool = False,
) -> CaseColumn:
    """The measurement in `bins` ranges of about equal weight, and cut at any `extra_edges`.

    With `tails` above 1 the outer ranges hold less, which keeps more of an extreme value.
    If the user has capped the number of ranges, only a common value adds `finer` ones.
    """
    if (numbers := column.numbers) is None:
        return column
    known = ~np.isnan(numbers)
    values, picks = np.unique(numbers[known], return_inverse=True)
    masses = np.bincount(picks, None if weights is None else weights[known]).astype(float)
    firsts = set(values.searchsorted(extra_edges).tolist())
    firsts |= set(_quantile_starts(masses, bins, tails) if bins > 1 else ())
    starts = sorted(firsts - {0, len(values)})
    step = np.diff(values).min(initial=inf)
    gaps = [(values[first - 1], values[first]) for first in starts]
    edges = [
        _date_edge_between(*gap) if column.has_dates else _edge_between(*gap, step) for gap in gaps
    ]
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


def _quantile_starts(masses: Floats, bins: int, tails: float) -> list[int]:
    """Where each range starts. A very common value counts as just one range's worth."""
    most = masses.sum() / bins
    for _ in range(20):
        most = max(np.minimum(masses, most).sum(), masses.sum() / 5) / bins
    below, normal = np.append(0, np.minimum(masses, most).cumsum()), NormalDist()
    count = min(bins, max(round(below[-1] / (most or 1)), 2))
    levels = [normal.cdf(tails * normal.inv_cdf(n / count)) * below[-1] for n in range(1, count)]
    starts = np.searchsorted((below[:-1] + below[1:]) / 2, levels).clip(1, len(masses) - 1)
    return list(starts.tolist())


def _edge_between(low: float, high: float, step: float) -> float:
    """The roundest number near the middle; or `high`, if no value can lie between them."""
    middle = low / 2 + high / 2
    is_narrow = high - low < 1e-3 * abs(middle)
    if high - low > 1.5 * step or (is_narrow and high % step > 1e-9 * step):
        for digits in range(17):
            edge = float(f"{middle:.{digits}e}")
            if abs(edge - middle) <= (high - low) / 4 and edge > low:
                return edge
    return float(high)


def _date_edge_between(low: float, high: float) -> float:
    """The roundest time near the middle that is above `low`, and not above `high`."""
    for seconds in (86_400, 3600, 60, 1):
        if low < (edge := rounded(low / 2 + high / 2, seconds)) <= high:
            return edge
    return float(high)


def telling_edges(column: CaseColumn, target: CaseColumn, weights: Floats | None) -> list[float]:
    """The edges at which the target's states change by more than chance.

    This is recursive splitting by entropy, with the stopping rule of minimum description length
    (Fayyad and Irani, 1993).
    """
    if (numbers := column.numbers) is None:
        return []
    known = ~np.isnan(numbers) & (target.codes < target.size)
    values, picks = np.unique(numbers[known], return_inverse=True)
    values_per_step = math.ceil(len(values) / _MOST_STEPS) or 1
    counts = np.zeros((math.ceil(len(values) / values_per_step) + 1, target.size))
    np.add.at(
        counts,
        (picks // values_per_step + 1, target.codes[known]),
        1 if weights is None else weights[known],
    )
    below, spans, edges = counts.cumsum(0), [(0, len(counts) - 1)], list[float]()
    for start, end in spans:
        if end - start > 1 and len(edges) < _MOST_TELLING_EDGES:
            left, whole = below[start + 1 : end] - below[start], below[end] - below[start]
            best = int((_total_entropy(left) + _total_entropy(whole - left)).argmin())
            parts = np.array([whole, left[best], whole - left[best]])
            entropies, sizes = _total_entropy(parts), parts.sum(1)
            classes = np.count_nonzero(parts > 1e-9, 1)
            cost = (
                math.log(max(sizes[0] - 1, 1))
                + classes[0] * math.log(3)
                - classes * entropies / np.maximum(sizes, 1e-9) @ [1, -1, -1]
            )
            if entropies @ [1, -1, -1] > cost:
                edges.append(float(values[(start + best + 1) * values_per_step]))
                spans += [(start, start + best + 1), (start + best + 1, end)]
    return edges


def _total_entropy(counts: Floats) -> Floats:
    """Each row's entropy, times its number of cases."""
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    entropies: Floats = -(counts * np.log(np.maximum(shares, 1e-300))).sum(1)
    return entropies


def groups_of(column: CaseColumn, weights: Floats | None, most: int = _MOST_GROUPS) -> Integers:
    """Each state's group. Rare values share one, and so may neighbouring numbers."""
    if column.size <= min(most, 3):
        return np.arange(column.size)
    counts = column.counts(weights)
    if scale_of(column):
        firsts = (
            sorted(set(_quantile_starts(counts, most, 1)))
            if column.size > most
            else range(1, column.size)
        )
        return np.searchsorted(firsts, np.arange(column.size), "right")
    is_rare = counts < _RARE
    is_rare[np.argsort(-counts, kind="stable")[most - 1 :]] = True
    representatives = np.where(is_rare, is_rare.argmax(), np.arange(column.size))
    return np.unique(representatives, return_inverse=True)[1]


def grouped(
    columns: Sequence[CaseColumn], groups: Sequence[Integers], weights: Floats | None
) -> Sample:
    """The cases coded by their groups. An empty cell's code is the number of groups."""
    sizes = [int(group_of.max()) + 1 for group_of in groups]
    codes = np.empty((len(columns), len(columns[0].codes)), index_type(max(sizes) + 1))
    for line, column, group_of, size in zip(codes, columns, groups, sizes):
        line[:] = (
            column.codes
            if size == column.size
            else np.append(group_of, size).astype(line.dtype)[column.codes]
        )
    return Sample(codes, sizes, weights)


def spelt_out(table: Floats, groups: Sequence[Integers], counts: Floats) -> Floats:
    """From a table over groups to one over states. A group's states share by their counts."""
    shares: Floats = counts / np.bincount(groups[-1], counts)[groups[-1]]
    return table[np.ix_(*groups)] * shares
