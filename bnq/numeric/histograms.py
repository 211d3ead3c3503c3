"""About a dozen rows with round edges, which follow a distribution."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import ceil, floor, inf, log10
from typing import Any

import numpy as np

from bnq.model.factors import Floats
from bnq.model.scales import Scale, beside

_ROWS = 12
_MOST_VALUES = 20  # a discrete number with no more likely values than this gets a row for each
_TAIL = 0.005  # what the first and the last row may hold, beyond the even ones
_TAIL_DEPTH = 2.576  # standard deviations, beyond which a normal distribution has that much
_LARGEST_EVEN_ROW = 0.3  # a distribution that puts more into one even row gets uneven ones
# The edges of uneven rows lie near the quantiles of these levels.
_UNEVEN_LEVELS = (0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995)
_FAR_TAIL = _TAIL / 10  # values out in this much of a tail play no part in choosing the rows
_BELOW, _ABOVE = -1, 1  # the sides of an edge
_ATOM = 0.04  # a single value that is this likely gets a row of its own


def histogram_rows(
    values: Floats, weights: Floats, scale: Scale, is_discrete: bool
) -> tuple[Floats, list[str]]:
    """Rising cuts for a distribution of weighted values, and a name for each row around them."""
    is_kept = np.isfinite(values) & (weights > 0)
    distinct, picks = np.unique(values[is_kept], return_inverse=True)
    chances, counts = np.bincount(picks, weights[is_kept]), np.bincount(picks)
    is_whole = is_discrete and not (distinct % 1).any()
    is_likely = (chances.cumsum() > _FAR_TAIL) & (chances[::-1].cumsum()[::-1] > _FAR_TAIL)
    is_atom = (chances > _ATOM) & ((counts > 1) | is_discrete)
    if is_discrete and np.count_nonzero(is_likely) <= _MOST_VALUES:
        is_atom = is_likely
    elif is_whole and np.count_nonzero(is_atom) > 2:
        is_atom[:] = False
    atoms, rest = distinct[is_atom].tolist(), np.where(is_atom, 0.0, chances)
    edges = _edges(distinct, rest, is_whole) if rest[is_likely].any() else []
    if is_whole:
        starts = sorted({*edges, *atoms, *[atom + 1 for atom in atoms]})
        names = [_whole_name(low, high, scale) for low, high in pairwise([-inf, *starts, inf])]
        return np.array(starts) - 0.5, names
    return _rows(edges, atoms, scale)


def normal_rows(mean: float, sd: float, scale: Scale) -> tuple[Floats, list[str]]:
    """The same for a normal distribution, whose rows are always even."""
    return _rows(_even_edges(mean - _TAIL_DEPTH * sd, mean + _TAIL_DEPTH * sd, False), [], scale)


def _rows(edges: list[float], atoms: list[float], scale: Scale) -> tuple[Floats, list[str]]:
    """Each cut lies just to one side of an edge. An atom has a cut on each of its sides."""
    below = {(edge, _BELOW) for edge in [*edges, *atoms]}
    sides = sorted(below | {(atom, _ABOVE) for atom in atoms})
    cuts = beside(np.array([edge for edge, _ in sides]), np.array([side for _, side in sides]))
    spelt = {edge: _spelt(edge, scale) for edge, _ in sides}
    rows = pairwise([(-inf, _ABOVE), *sides, (inf, _BELOW)])
    return cuts, [_name(low, side, high, spelt.__getitem__) for (low, side), (high, _) in rows]


def scale_for(samples: Floats, scale: Scale, is_discrete: bool, may_list: bool) -> Scale:
    """A scale with states like a histogram's rows, but with ends that few samples pass.

    If it `may_list`, a number with only a few values gets those as its states.
    """
    values, counts = np.unique(samples, return_counts=True)
    if may_list and is_discrete and len(values) <= 2 * _MOST_VALUES:
        return scale._replace(values=tuple(values.tolist()))
    is_whole = is_discrete and not (values % 1).any()
    is_atom = (counts > _ATOM * len(samples)) & (not is_whole)
    low, high = np.quantile(samples, [_FAR_TAIL, 1 - _FAR_TAIL]).tolist()
    step = _round_step((high - low) / 1000 or max(abs(high), 1) / 1000, is_whole)
    first, last = (float(f"{n * step:.14g}") for n in (floor(low / step), floor(high / step) + 1))
    inner = _edges(values, np.where(is_atom, 0.0, counts), is_whole) if not is_atom.all() else []
    atoms = values[is_atom].tolist()
    edges = {first, last, *atoms, *[edge for edge in inner if first < edge < last]}
    # An edge that stands twice is a range of one point.
    return scale._replace(ranges=tuple(sorted([*edges, *atoms])), is_whole=is_whole)


def _edges(values: Floats, chances: Floats, is_whole: bool) -> list[float]:
    """Evenly spaced edges if those share the chances out well, and otherwise round quantiles."""
    below = chances.cumsum() / chances.sum()

    def quantiles_at(shares: tuple[float, ...]) -> Any:
        return values[below.searchsorted(shares).clip(max=len(values) - 1)]

    low, high = quantiles_at((_TAIL, 1 - _TAIL))
    even = _even_edges(low, high, is_whole)
    shares = np.bincount(np.searchsorted(even, values, "right"), chances) / chances.sum()
    if not even or shares.max() <= _LARGEST_EVEN_ROW:
        return even
    points = np.unique(quantiles_at(_UNEVEN_LEVELS))
    gaps = np.minimum(np.diff(points, prepend=-inf), np.diff(points, append=inf))
    steps = [_round_step(min(gap, high - low) / 4, is_whole) for gap in gaps]
    return sorted({float(f"{round(x / step) * step:.14g}") + 0.0 for x, step in zip(points, steps)})


def _even_edges(low: float, high: float, is_whole: bool) -> list[float]:
    if not high - low > 1e-12 * abs(high):
        return []
    step = _round_step((high - low) / _ROWS, is_whole)
    digits = -floor(log10(step))
    return [round(n * step, digits) for n in range(ceil(low / step), floor(high / step) + 1)]


def _round_step(rough: float, is_whole: bool) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    power = 10.0 ** floor(log10(max(rough, 1e-300)))
    step = power * min(
        (1, 2, 5, 10), key=lambda digit: abs(log10(digit * power / max(rough, 1e-300)))
    )
    return max(step, 1.0) if is_whole else step


def _whole_name(first: float, after: float, scale: Scale) -> str:
    """The name of the row of whole numbers from `first` up to, but without, `after`."""
    if after == first + 1:
        return scale.spelt(first)
    return _name(first, _BELOW, after if first == -inf else after - 1, partial(_spelt, scale=scale))


def _spelt(edge: float, scale: Scale) -> str:
    return scale.spelt(float(f"{edge:.14g}"))


def _name(low: float, side: int, high: float, spelt: Callable[[float], str]) -> str:
    """The name of a row that starts on this `side` of `low`."""
    if low == high:
        return spelt(low)
    if low == -inf:
        return "any" if high == inf else f"under {spelt(high)}"
    if high == inf:
        return f"over {spelt(low)}" if side == _ABOVE else f"{spelt(low)} or more"
    return f"{spelt(low)} to {spelt(high)}"
