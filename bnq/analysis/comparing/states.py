"""Matching the states of a variable in two networks: by their names, or else by their numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.model.scales import Scale, scale_of, whole_ends
from bnq.model.variables import Variable


class StatePairs(NamedTuple):
    """The old and the new states that can hold at once, with a name for each pair."""

    old: Integers
    new: Integers
    names: list[str]


def is_recut(old: Variable, new: Variable) -> bool:
    """Whether both have ranges, and they were cut anew so that their names do not match."""
    has_ranges = all(variable.scale and variable.scale.ranges for variable in (old, new))
    return has_ranges and set(old.states) != set(new.states)


def paired_states(old: Variable, new: Variable) -> StatePairs:
    """The ranges that overlap, if they were cut anew, and otherwise the states that match."""
    if is_recut(old, new):
        assert old.scale and new.scale
        return _overlapping_ranges(old.scale, new.scale)
    pairs = np.array(_matching_states(old, new), int).reshape(-1, 2)
    return StatePairs(pairs[:, 0], pairs[:, 1], [old.states[state] for state in pairs[:, 0]])


def _matching_states(old: Variable, new: Variable) -> list[tuple[int, int]]:
    """The places of the states with the same name or, failing that, value: 1 matches 1.0."""
    old_scale, new_scale = scale_of(old), scale_of(new)
    keys: tuple[tuple[object, ...], ...] = old.states, new.states
    if set(old.states) != set(new.states) and old_scale and new_scale:
        values = old_scale.values, new_scale.values
        if all(0 < len(numbers) == len(set(numbers)) for numbers in values):
            keys = values
    places = {key: place for place, key in enumerate(keys[1])}
    return [(place, places[key]) for place, key in enumerate(keys[0]) if key in places]


def _half_open_ends(scale: Scale) -> tuple[Floats, Floats]:
    """The first number of each range, and the first one after it.

    A point and the last range hold their upper edge, so they end at the next float.
    """
    low, high = scale.ends()
    if scale.is_whole:
        return whole_ends(low, high)
    follows_point = np.isin(low, low[low == high]) & (low < high)
    is_closed = (low == high) | (high == high.max())
    return (
        np.where(follows_point, np.nextafter(low, np.inf), low),
        np.where(is_closed, np.nextafter(high, np.inf), high),
    )


def _overlapping_ranges(old: Scale, new: Scale) -> StatePairs:
    (old_low, old_high), (new_low, new_high) = _half_open_ends(old), _half_open_ends(new)
    first, second = np.nonzero(
        np.maximum.outer(old_low, new_low) < np.minimum.outer(old_high, new_high)
    )
    lows = np.maximum(old.ends()[0][first], new.ends()[0][second])
    highs = np.minimum(old.ends()[1][first], new.ends()[1][second])
    names = [old._replace(ranges=ends).names()[0] for ends in zip(lows.tolist(), highs.tolist())]
    return StatePairs(first, second, names)


def on_common_states(
    old: Variable, new: Variable, old_rows: Floats, new_rows: Floats
) -> tuple[Floats, Floats, list[str]]:
    """Rows over each one's own states become rows over the same events, which are named.

    A state that one of them lacks has probability 0 there. Where the ranges were cut anew, the
    events are the old ranges, without any whose new probability the rows do not settle.
    """
    if is_recut(old, new):
        shares = _old_given_new(old, new)
        kept = np.flatnonzero(np.isfinite(shares).all(0))
        return old_rows[..., kept], new_rows @ shares[:, kept], [old.states[s] for s in kept]
    old_places, new_places, _ = paired_states(old, new)
    added = sorted(set(range(len(new.states))).difference(new_places.tolist()))
    names = [*old.states, *[new.states[state] for state in added]]
    old_common, new_common = (np.zeros((*r.shape[:-1], len(names))) for r in (old_rows, new_rows))
    old_common[..., : len(old.states)] = old_rows
    new_common[..., old_places] = new_rows[..., new_places]
    new_common[..., len(old.states) :] = new_rows[..., added]
    return old_common, new_common, names


def _old_given_new(old: Variable, new: Variable) -> Floats:
    """P(old range | new range). It is NaN where that rests on a spread that is not known."""
    assert old.scale and new.scale
    (low, high), (new_low, new_high) = _half_open_ends(old.scale), _half_open_ends(new.scale)
    new_low, new_high = new_low[:, None], new_high[:, None]
    shares = np.full((len(new_low), len(low)), np.nan)
    if not new.gives_number:  # A formula's value is not spread as a table's is.
        law, *columns = new.scale.spread()
        arguments = [column[:, None] for column in columns]
        with np.errstate(all="ignore"):
            shares = law.tail(high, False, *arguments) - law.tail(low, False, *arguments)
    shares = np.where((low <= new_low) & (new_high <= high), 1, shares)
    return np.where((high <= new_low) | (new_high <= low), 0, shares)
