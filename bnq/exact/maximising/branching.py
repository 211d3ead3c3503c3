"""Marginal MAP by branch and bound, for sums that tie too many maximised nodes into one table.

That is so for a long chain. The maximised nodes are taken in turn, and each partial assignment
carries its weights over the few summed nodes that are still open. Eliminating backward, with sums
and maxima out of order, bounds what it can still reach (Park and Darwiche, 2003).
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from operator import itemgetter
from typing import Any

import numpy as np

from bnq.exact.planning.orders import smallest_first
from bnq.model.factors import Factor, Floats, Integers, States, added
from bnq.model.graph import holders_of
from bnq.runtime.budget import check_time

_CHEAP_ENTRIES = 1 << 10  # a node whose bucket is this small is eliminated before the search
_MOST_ENTRIES = 1 << 22  # of any table
_BEAM = 32  # branches for each assignment that is wanted, in the first run
_MOST_BRANCHES = 4000
_MOST_COMPARISONS = 1 << 28  # of weights, in the search for dominated branches
_ROUNDING = 1e-11  # logarithms that are closer than this count as equal


class TooWideError(Exception):
    """This search would not help."""


def best_branches(
    logs: list[Factor], sizes: Sequence[int], maximised: set[int], top: int
) -> list[States]:
    """States for the maximised nodes that are hard. The `top` assignments each extend one."""
    search = _BranchAndBound(logs, sizes, maximised)
    # A beam search finds good assignments, and the full search keeps only what could beat them.
    ranked = search.run(top, -inf, _BEAM * top)
    to_beat = ranked[-1][0] + _ROUNDING if len(ranked) == top else -inf
    ranked += search.run(top, to_beat, None)
    ranked.sort(key=itemgetter(0), reverse=True)
    unique = {tuple(states.values()): states for _, states in ranked}
    return list(unique.values())[:top]


class _BranchAndBound:
    """A breadth-first search, in which a *branch* is a partial assignment of the maximised nodes.

    A node's *rank* is its place in the order of the search. A summed node is *open* from its own
    rank to that of its last table.
    """

    def __init__(self, logs: list[Factor], sizes: Sequence[int], maximised: set[int]) -> None:
        self._sizes, self._maximised = sizes, maximised
        order = smallest_first([factor.scope for factor in logs], sizes, ())
        logs = self._eliminate_cheap_nodes(logs, [node for node in order if node not in maximised])
        # A maximum may be taken early only for a node that shares no table with a summed one.
        tied = {node for f in logs if not maximised.issuperset(f.scope) for node in f.scope}
        untied = [node for node in order if node in maximised and node not in tied]
        logs = self._eliminate_cheap_nodes(logs, untied)
        remaining = {node for factor in logs for node in factor.scope}
        self._order = [node for node in reversed(untied) if node in remaining]
        self._order += self._in_chain_order(logs, tied & maximised)
        if maximised.isdisjoint(self._order):
            raise TooWideError
        self._rank = {node: rank for rank, node in enumerate(self._order)}
        self._buckets: list[list[Factor]] = [[] for _ in self._order]  # by each table's last rank
        for factor in logs:
            if factor.scope:
                self._buckets[self._last_rank(factor)].append(factor)
        self._needed_until: dict[int, int] = {}
        for rank, bucket in enumerate(self._buckets):
            self._needed_until |= {node: rank for factor in bucket for node in factor.scope}
        self._bounds = self._backward_bounds()

    def _in_chain_order(self, logs: list[Factor], tied: set[int]) -> list[int]:
        """The `tied` nodes by their numbers, with each summed node after its first table's inputs.

        A chain of hidden nodes reads its inputs in that order, so few of them are open at a time.
        """
        place = {node: (node, 0) for node in tied}
        for node, holders in holders_of(factor.scope for factor in logs).items():
            if node not in self._maximised:
                inputs = [self._maximised.intersection(logs[f].scope) for f in holders]
                last_inputs = [max(nodes) for nodes in inputs if nodes]
                place[node] = min(last_inputs, default=len(self._sizes)), node + 1
        return sorted(place, key=place.__getitem__)

    def _backward_bounds(self) -> list[list[Factor]]:
        """For each rank, tables whose sum is an upper bound on what all later ranks can add."""
        bounds: list[list[Factor]] = [[] for _ in self._order]
        incoming = [list(bucket) for bucket in self._buckets]
        for rank, node in reversed(list(enumerate(self._order))):
            message = self._message(node, incoming[rank], _MOST_ENTRIES)
            if message is None:
                raise TooWideError
            receiver = 0
            if message.scope:
                receiver = self._last_rank(message)
                incoming[receiver].append(message)
            for earlier in range(receiver, rank):
                bounds[earlier].append(message)
        return bounds

    def run(self, top: int, least: float, beam: int | None) -> list[tuple[float, States]]:
        """The best assignments above `least`; with a `beam`, only good ones."""
        weights = np.zeros(1)  # logarithms, by the branch and by each open node
        states: dict[int, Integers] = {}  # by the branch, for the nodes that later tables hold
        open_nodes: list[int] = []
        history = []
        for rank, node in enumerate(self._order):
            check_time()
            count, size = len(weights), self._sizes[node]
            if weights.size * size > _MOST_ENTRIES:
                raise TooWideError
            if node in self._maximised:
                parents = np.arange(count).repeat(size)
                weights, states = weights[parents], _of_branches(states, parents)
                states[node] = np.resize(range(size), count * size)
            else:
                weights, open_nodes = weights[..., None].repeat(size, -1), [*open_nodes, node]
            weights = weights + self._sum_at(self._buckets[rank], states, open_nodes)
            for axis in range(len(open_nodes), 0, -1):
                if self._needed_until[open_nodes[axis - 1]] <= rank:
                    weights = np.logaddexp.reduce(weights, axis)
                    del open_nodes[axis - 1]
            if node not in self._maximised:
                continue
            optimistic = weights + self._sum_at(self._bounds[rank], states, open_nodes)
            bounds = np.logaddexp.reduce(optimistic.reshape(len(optimistic), -1), 1)
            kept = np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > least)]
            chosen = states[node]
            states = {n: column for n, column in states.items() if self._needed_until[n] > rank}
            kept = _undominated(kept, optimistic, states, top)[:beam]
            if not len(kept):
                return []
            history.append((node, chosen[kept], parents[kept]))
            weights, states = weights[kept], _of_branches(states, kept)
        best = np.argsort(-weights, kind="stable")[:top]
        return list(zip(weights[best].tolist(), _traced_back(history, best)))

    def _last_rank(self, factor: Factor) -> int:
        return max(map(self._rank.__getitem__, factor.scope))

    def _sum_at(
        self, factors: list[Factor], states: dict[int, Integers], open_nodes: list[int]
    ) -> Any:
        """The sum of the factors, with an axis for the branches and one for each open node."""
        index: dict[int, Any] = dict(
            zip(open_nodes, np.indices([self._sizes[n] for n in open_nodes], sparse=True))
        )
        index |= {
            node: column.reshape(-1, *[1] * len(open_nodes)) for node, column in states.items()
        }
        return sum(table[tuple([index[node] for node in scope])] for scope, table, _ in factors)

    def _eliminate_cheap_nodes(self, logs: list[Factor], nodes: list[int]) -> list[Factor]:
        """The factors that remain once each of `nodes` with a small bucket is eliminated."""
        remaining, holders = dict(enumerate(logs)), holders_of(factor.scope for factor in logs)
        for number, node in enumerate(nodes, len(logs)):
            bucket = [factor for factor in holders[node] if factor in remaining]
            message = self._message(node, [remaining[factor] for factor in bucket], _CHEAP_ENTRIES)
            # A sum must not tie two maximised nodes, or few branches could dominate another.
            if message and (node in self._maximised or len(self._maximised & {*message.scope}) < 2):
                remaining[number] = message
                for factor in bucket:
                    del remaining[factor]
                for other in message.scope:
                    holders[other].append(number)
        return list(remaining.values())

    def _message(self, node: int, bucket: list[Factor], most_entries: int) -> Factor | None:
        """The bucket with its node summed or maximised out, or None if it is too large."""
        scope = (node, *{other for factor in bucket for other in factor.scope} - {node})
        if prod(self._sizes[other] for other in scope) > most_entries:
            return None
        operation = np.maximum if node in self._maximised else np.logaddexp
        return Factor(scope[1:], np.asarray(operation.reduce(added(bucket, scope, self._sizes))))


def _of_branches(states: dict[int, Integers], branches: Integers) -> dict[int, Integers]:
    return {node: column[branches] for node, column in states.items()}


def _traced_back(history: list[tuple[int, Integers, Integers]], branches: Integers) -> list[States]:
    """The assignments of final branches, from each node's states and parents by the branch."""
    assignments: list[States] = [{} for _ in branches]
    for node, chosen, parents in reversed(history):
        for assignment, state in zip(assignments, chosen[branches].tolist()):
            assignment[node] = state
        branches = parents[branches]
    return assignments


def _undominated(
    kept: Integers, weights: Floats, states: dict[int, Integers], top: int
) -> Integers:
    """The `kept` branches, without those that `top` earlier ones dominate.

    One dominates another if it has the same `states`, and at least its weight for every state of
    the open nodes.
    """
    if len(kept) > _MOST_BRANCHES or len(kept) ** 2 * weights[0].size > _MOST_COMPARISONS:
        raise TooWideError
    if len(kept) <= _BEAM:
        return kept
    beats = np.tri(len(kept), k=-1, dtype=bool)
    for column in weights[kept].reshape(len(kept), -1).T:
        beats &= column + _ROUNDING >= column[:, None]
    for column in states.values():
        beats &= column[kept] == column[kept, None]
    return kept.compress(beats.sum(1) < top)
