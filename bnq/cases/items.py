"""Rows, each repeated for the joint states of its empty cells among some variables.

A variable that is seldom empty would waste an axis, since all but one entry along it is zero. Such
a *sparse* variable takes no axis. Instead a row stands once for each state that the variable could
have there, and each such copy is an *item*. With a fifth of their cells empty, ten variables of
three states make about 29 items for a row, where their axes would make 59,049 entries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np

from bnq.model.parts import Scope

Integers = np.ndarray[tuple[int, ...], np.dtype[Any]]

_MOST_KINDS = 5000


class Kinds:
    """The items of one row for each pattern of empty cells. Bit j of a pattern is variable j."""

    def __init__(self, sizes: Scope, patterns: Integers) -> None:
        is_empty = (patterns >> np.arange(len(sizes))[:, None]) & 1
        self._radices = 1 + is_empty * (np.array(sizes)[:, None] - 1)
        self.counts = self._radices.prod(0, dtype=float)  # floats cannot overflow
        self._places: dict[Scope, Integers] = {}

    @cached_property
    def whole_counts(self) -> Integers:
        return self.counts.astype(np.intp)

    @cached_property
    def starts(self) -> Integers:
        return self.whole_counts.cumsum() - self.whole_counts  # type: ignore[no-any-return]

    @cached_property
    def states(self) -> tuple[Integers, Integers]:
        """For each variable and kind: the state, or 0 if observed, and how many there could be."""
        radices = self._radices.astype(np.int32).repeat(self.whole_counts, 1)
        rest = (np.arange(radices.shape[1]) - self.starts.repeat(self.whole_counts)).astype("i4")
        states = np.empty_like(radices)
        for position in reversed(range(len(radices))):
            np.divmod(rest, radices[position], out=(rest, states[position]))
        return states, radices

    def places(self, positions: Scope) -> Integers:
        """Where each kind lies among a row's items for just the variables at these positions."""
        if positions not in self._places:
            states, radices = self.states
            place = states[positions[0]]
            for position in positions[1:]:
                place = place * radices[position] + states[position]
            self._places[positions] = place.astype(np.intp)
        return self._places[positions]


@lru_cache(512)
def _every_kind(sizes: Scope) -> Kinds:
    return Kinds(sizes, np.arange(1 << len(sizes)))


class Items:
    """The items of `variables`, row after row, with the last variable changing fastest."""

    def __init__(self, variables: Scope, sizes: Scope, is_empty: Callable[[int], Integers]) -> None:
        self.variables = variables
        pattern = is_empty(variables[-1]).astype(np.min_scalar_type((1 << len(sizes)) - 1))
        for node in variables[-2::-1]:
            pattern += pattern
            pattern |= is_empty(node)
        if prod([size + 1 for size in sizes]) <= _MOST_KINDS:
            self._kinds, self._pattern = _every_kind(sizes), pattern.astype(np.intp)
        else:
            present, self._pattern = _distinct(pattern, 1 << len(sizes))
            self._kinds = Kinds(sizes, present.astype(np.int64))
        self.count = float(self._kinds.counts.take(self._pattern, mode="clip").sum())

    @cached_property
    def starts(self) -> Integers:
        """Each row's first item."""
        counts = self._kinds.whole_counts.take(self._pattern, mode="clip")
        return counts.cumsum() - counts  # type: ignore[no-any-return]

    @cached_property
    def rows(self) -> Integers:
        """Each item's row."""
        steps = np.zeros(int(self.count), np.intp)
        steps[self.starts[1:]] = 1
        return steps.cumsum(out=steps)  # several times faster than `repeat`

    @cached_property
    def _kind(self) -> Integers:
        shifts = self._kinds.starts.take(self._pattern, mode="clip") - self.starts
        kind: Integers = shifts.take(self.rows, mode="clip")
        kind += np.arange(len(kind))
        return kind

    def among(self, fewer: Items) -> Integers:
        """Each item's position among those of a subset of the variables."""
        positions = tuple(map(self.variables.index, fewer.variables))
        return self._index(fewer.starts, self._kinds.places(positions))

    def in_table(self, firsts: Integers, strides: Sequence[int]) -> Integers:
        """Each item's entry, given that of each row's first item and each variable's stride."""
        if not any(strides):
            return firsts.take(self.rows, mode="clip")
        return self._index(firsts, np.array(strides) @ self._kinds.states[0])

    def _index(self, by_row: Integers, by_kind: Integers) -> Integers:
        index: Integers = by_row.take(self.rows, mode="clip")
        index += by_kind.take(self._kind, mode="clip")
        return index


def _distinct(values: Integers, bound: int) -> tuple[Integers, Integers]:
    """The distinct values, and where each value stands among them."""
    if bound > 16 * len(values):
        return np.unique(values, return_inverse=True)
    seen = np.zeros(bound, bool)
    seen[values] = True
    return np.flatnonzero(seen), (seen.cumsum() - 1).take(values)
