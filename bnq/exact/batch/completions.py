"""Rows, each repeated for the joint states of its empty cells among some variables.

A variable that is seldom empty would waste an axis, since all but one entry along it is zero. Such
a *sparse* variable takes no axis. Instead a row stands once for each state that the variable could
have there, and each such copy is a *completion*. With a fifth of their cells empty, ten variables
of three states make about 29 completions for a row, where their axes would make 59,049 entries.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bnq.model.factors import Integers, Scope

_MOST_KINDS = 7000


class _Kinds:
    """The completions of one row, for every pattern of empty cells among a few variables.

    Bit j of a pattern says whether variable j is empty. A *kind* is a pattern with one of its
    completions, and the kinds are numbered pattern after pattern.
    """

    def __init__(self, sizes: Scope) -> None:
        is_empty = (np.arange(1 << len(sizes)) >> np.arange(len(sizes))[:, None]) & 1
        self._radices = 1 + is_empty * (np.array(sizes)[:, None] - 1)
        self.counts = self._radices.prod(0)
        self.starts = self.counts.cumsum() - self.counts
        self._patterns = np.arange(len(self.counts)).repeat(self.counts)
        rest = np.arange(len(self._patterns)) - self.starts[self._patterns]
        self.states = np.empty((len(sizes), len(rest)), np.intp)  # 0 where a cell is observed
        for position in reversed(range(len(sizes))):
            rest, self.states[position] = np.divmod(rest, self._radices[position, self._patterns])

    def projected(self, positions: Scope) -> tuple[Integers, Integers]:
        """Over just some variables: each completion's place, and each pattern's number of them."""
        places = np.zeros(len(self._patterns), np.intp)
        for position in positions:
            places = places * self._radices[position].take(self._patterns) + self.states[position]
        return places, self._radices[list(positions)].prod(0)


_kinds = lru_cache(256)(_Kinds)
_projected = lru_cache(2048)(_Kinds.projected)


class _Level(NamedTuple):
    """The rows, or the completions so far, each repeated for a few more variables."""

    variables: Scope
    kinds: _Kinds
    pattern: Integers  # of each earlier completion
    earlier_rows: Integers | None  # None at the first level, whose earlier completions are the rows
    parent: Integers  # for each new completion, the earlier one
    kind: Integers  # of each new completion


class Completions:
    """The completions of `variables`, row after row, with the last variable changing fastest."""

    def __init__(self, variables: Scope, sizes: Scope, is_empty: Callable[[int], Integers]) -> None:
        self.variables = variables
        self._groups = []
        for group in _groups(sizes):
            pattern = is_empty(variables[group][-1]).astype(np.uint16)
            for node in variables[group][-2::-1]:
                pattern += pattern  # This shifts the bits up by one.
                pattern |= is_empty(node)
            self._groups.append((variables[group], _kinds(sizes[group]), pattern.astype(np.intp)))
        self._counts, *more = (_pick(kinds.counts, pattern) for _, kinds, pattern in self._groups)
        for counts in more:
            self._counts = self._counts * counts.astype(float)  # floats cannot overflow
        self.count = float(self._counts.sum())

    @cached_property
    def starts(self) -> Integers:
        """Each row's first completion."""
        starts: Integers = self._counts.cumsum(dtype=np.intp)
        return starts - self._counts.astype(np.intp, copy=False)

    @property
    def rows(self) -> Integers:
        """Each completion's row."""
        return _rows(self._levels[-1])

    def positions_in(self, subset: Completions) -> Integers:
        """Each completion's position among those of a subset of the variables."""
        index: Any = None
        for level in self._levels:
            positions = [i for i, node in enumerate(level.variables) if node in subset.variables]
            places, counts = _projected(level.kinds, tuple(positions))
            if index is not None:
                index *= _pick(counts, level.pattern)
            if level is self._levels[-1]:
                rows = level.earlier_rows
                index = subset.starts if rows is None else index + _pick(subset.starts, rows)
            within_level = _pick(places, level.kind)
            if index is not None:
                within_level += _pick(index, level.parent)
            index = within_level
        return index  # type: ignore[no-any-return]

    def in_table(self, firsts: Integers, strides: Mapping[int, int]) -> Integers:
        """Each completion's entry in a table, from that of each row's first, and the strides."""
        index = firsts
        for level in self._levels:
            index = _pick(index, level.parent)
            states = zip(level.variables, level.kinds.states)
            steps = [strides[node] * node_states for node, node_states in states if node in strides]
            if steps:
                index += _pick(sum(steps[1:], steps[0]), level.kind)
        return index

    @cached_property
    def _levels(self) -> list[_Level]:
        levels: list[_Level] = []
        for variables, kinds, pattern in self._groups:
            rows = _rows(levels[-1]) if levels else None
            pattern = pattern if rows is None else _pick(pattern, rows)
            counts = _pick(kinds.counts, pattern)
            ends = counts.cumsum()
            parent = np.zeros(ends[-1], np.intp)
            parent[ends[:-1]] = 1
            parent.cumsum(out=parent)  # several times faster than `repeat`
            kind = _pick(_pick(kinds.starts + kinds.counts, pattern) - ends, parent)
            kind += np.arange(len(kind))
            levels.append(_Level(variables, kinds, pattern, rows, parent, kind))
        return levels


def _rows(level: _Level) -> Integers:
    return level.parent if level.earlier_rows is None else _pick(level.earlier_rows, level.parent)


def _pick(values: Integers, index: Integers) -> Integers:
    return values.take(index, mode="wrap")  # the fastest mode, though nothing wraps


def _groups(sizes: Scope) -> list[slice]:
    """Runs of variables whose kinds can all be listed. The last run, the costliest, is fullest."""
    bounds, kinds = [len(sizes)], 1
    for position in reversed(range(len(sizes))):
        kinds *= sizes[position] + 1
        if kinds > _MOST_KINDS and position + 1 < bounds[0]:
            bounds.insert(0, position + 1)
            kinds = sizes[position] + 1
    return list(map(slice, [0, *bounds], bounds))
