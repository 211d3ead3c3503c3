"""Marginal MAP by branch and bound, for sums that tie too many maximised nodes into one table.

That is so for a long chain. The maximised nodes are taken in turn, and each partial assignment
carries its weights over the few summed nodes that are still open. Eliminating backward, with sums
and maxima out of order, bounds what it can still reach (Park and Darwiche, 2003).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf, prod
from typing import Any

import numpy as np

from bnq.exact.planning.orders import smallest_first
from bnq.model.factors import Factor, Floats, Integers, States, added
from bnq.model.graph import holders_of
from bnq.runtime.budget import check_time

_CHEAP, _MOST_ENTRIES = 1 << 10, 1 << 22  # of a table
_BEAM, _MOST_BRANCHES = 32, 4000
_ROUNDING = 1e-11


class TooWideError(Exception):
    """This search would not help."""


def best_branches(
    logs: list[Factor], sizes: Sequence[int], maximised: set[int], top: int
) -> list[States]:
    """States for the maximised nodes that are hard. The `top` assignments each extend one."""
    search = _BranchAndBound(logs, sizes, maximised)
    found = search.run(top, -inf, _BEAM * top)
    found += search.run(top, found[-1][0] + _ROUNDING if len(found) == top else -inf, None)
    unique = {tuple(states.values()): states for _, states in sorted(found, key=lambda f: -f[0])}
    return list(unique.values())[:top]


class _BranchAndBound:
    def __init__(self, logs: list[Factor], sizes: Sequence[int], maximised: set[int]) -> None:
        self._sizes, self._maximised = sizes, maximised
        order = smallest_first([factor.scope for factor in logs], sizes, ())
        logs = self._without_cheap(logs, [node for node in order if node not in maximised])
        tied = {node for f in logs if not maximised.issuperset(f.scope) for node in f.scope}
        free = [node for node in order if node in maximised and node not in tied]
        logs = self._without_cheap(logs, free)
        # Chains read their inputs in the order of their numbers.
        place = {node: (node, 0) for node in tied & maximised}
        for node, holders in holders_of(factor.scope for factor in logs).items():
            if node not in maximised:
                inputs = [maximised.intersection(logs[f].scope) for f in holders]
                place[node] = min(map(max, filter(None, inputs)), default=len(sizes)), node + 1
        left = {node for factor in logs for node in factor.scope}
        self._order = [n for n in reversed(free) if n in left] + sorted(
            place, key=place.__getitem__
        )
        if maximised.isdisjoint(self._order):
            raise TooWideError
        self._rank = {node: rank for rank, node in enumerate(self._order)}
        self._own: list[list[Factor]] = [[] for _ in self._order]
        for factor in logs:
            if factor.scope:
                self._own[self._last(factor)].append(factor)
        self._until = {n: rank for rank, own in enumerate(self._own) for f in own for n in f.scope}
        self._bounds: list[list[Factor]] = [[] for _ in self._order]  # on what follows each node
        incoming = [list(own) for own in self._own]
        for rank, node in reversed(list(enumerate(self._order))):
            message = self._eliminated(node, incoming[rank], _MOST_ENTRIES)
            if message is None:
                raise TooWideError
            if message.scope:
                incoming[self._last(message)].append(message)
            for earlier in range(self._last(message) if message.scope else 0, rank):
                self._bounds[earlier].append(message)

    def run(self, top: int, least: float, beam: int | None) -> list[tuple[float, States]]:
        """The best assignments above `least`; with a `beam`, only good ones."""
        weights, states, summed, history = np.zeros(1), dict[int, Integers](), list[int](), []
        for rank, node in enumerate(self._order):
            check_time()
            count, size = len(weights), self._sizes[node]
            if weights.size * size > _MOST_ENTRIES:
                raise TooWideError
            if node in self._maximised:
                origins = np.arange(count).repeat(size)
                states = {n: its[origins] for n, its in states.items()} | {
                    node: np.resize(range(size), count * size)
                }
                weights = weights[origins]
            else:
                weights, summed = weights[..., None].repeat(size, -1), [*summed, node]
            weights = weights + self._at(self._own[rank], states, summed)
            closed = tuple([axis for axis, n in enumerate(summed, 1) if self._until[n] <= rank])
            weights = reduce(np.logaddexp.reduce, reversed(closed), weights)
            summed = [n for n in summed if self._until[n] > rank]
            if node in self._maximised:
                hopes = weights + self._at(self._bounds[rank], states, summed)
                bounds = np.logaddexp.reduce(hopes.reshape(len(hopes), -1), 1)
                kept = np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > least)]
                chosen, states = (
                    states[node],
                    {n: s for n, s in states.items() if self._until[n] > rank},
                )
                kept = _undominated(kept, hopes, states, top)[:beam]
                if not len(kept):
                    return []
                history.append((node, chosen[kept], origins[kept]))
                weights, states = weights[kept], {n: its[kept] for n, its in states.items()}
        rows = ends = np.argsort(-weights, kind="stable")[:top]
        found: list[States] = [{} for _ in rows]
        for node, chosen, origins in reversed(history):
            for assignment, state in zip(found, chosen[rows].tolist()):
                assignment[node] = state
            rows = origins[rows]
        return list(zip(weights[ends].tolist(), found))

    def _last(self, factor: Factor) -> int:
        return max(map(self._rank.__getitem__, factor.scope))

    def _at(self, factors: list[Factor], states: dict[int, Integers], summed: list[int]) -> Any:
        """Their sum, with an axis for the partial assignments and one for each open node."""
        index: dict[int, Any] = dict(
            zip(summed, np.indices([self._sizes[n] for n in summed], sparse=True))
        )
        index |= {node: its.reshape(-1, *[1] * len(summed)) for node, its in states.items()}
        return sum(table[tuple([index[node] for node in scope])] for scope, table, _ in factors)

    def _without_cheap(self, logs: list[Factor], nodes: list[int]) -> list[Factor]:
        left, holders = dict(enumerate(logs)), holders_of(factor.scope for factor in logs)
        for number, node in enumerate(nodes, len(logs)):
            bucket = [factor for factor in holders[node] if factor in left]
            message = self._eliminated(node, [left[factor] for factor in bucket], _CHEAP)
            # Branches can be compared only where no table ties the last choice to the next.
            if message and (node in self._maximised or len(self._maximised & {*message.scope}) < 2):
                left[number] = message
                for factor in bucket:
                    del left[factor]
                for other in message.scope:
                    holders[other].append(number)
        return list(left.values())

    def _eliminated(self, node: int, bucket: list[Factor], most: int) -> Factor | None:
        scope = (node, *{other for factor in bucket for other in factor.scope} - {node})
        if prod(self._sizes[other] for other in scope) > most:
            return None
        operation = np.maximum if node in self._maximised else np.logaddexp
        return Factor(scope[1:], np.asarray(operation.reduce(added(bucket, scope, self._sizes))))


def _undominated(
    kept: Integers, weights: Floats, states: dict[int, Integers], top: int
) -> Integers:
    """Without those that `top` earlier ones equal or beat in every case, with the same future."""
    if len(kept) > _MOST_BRANCHES or len(kept) ** 2 * weights[0].size > 1 << 28:
        raise TooWideError
    if len(kept) <= _BEAM:
        return kept
    beats = np.tri(len(kept), k=-1, dtype=bool)
    for column in weights[kept].reshape(len(kept), -1).T:
        beats &= column + _ROUNDING >= column[:, None]
    for its in states.values():
        beats &= its[kept] == its[kept, None]
    return kept.compress(beats.sum(1) < top)
