"""Ruling out table entries that no good assignment can use, by max-sum diffusion (Werner, 2007).

Moving a logarithm from one table to another that shares its variable changes no assignment's value.
The tables' maxima add up to an upper bound, which falls as the tables come to agree. An assignment
with an entry that lies some way below its table's maximum lies that far below the bound.
"""

from __future__ import annotations

import numpy as np

from bnq.exact.problem import Problem
from bnq.model.normalising import joined, parted

SECONDS_PER_ENTRY, SECONDS_PER_TABLE = 0.6e-6, 40e-6
_ROUNDS, _STEP, _MOMENTUM = 40, 0.4, 0.6
_LONGEST_MOVE = 30.0


class Diffused:
    """For a problem of plain numbers, in which no table is all zeros."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._entries = problem, joined(problem.tables)
        self._places = np.flatnonzero(self._entries)
        sizes, firsts = problem.shape.sizes, np.cumsum([0, *problem.shape.sizes]).tolist()
        # A slot is one state of one axis of one table. Each non-zero entry has one for each axis.
        slots, holders, owners, starts = [], [], list[int](), [0]
        for scope, table in zip(problem.shape.scopes, problem.tables):
            index = np.atleast_1d(table).nonzero()
            own = np.arange(starts[-1], starts[-1] + len(index[0]))
            for node, states in zip(scope, index):
                slots.append(states + len(owners))
                holders.append(own)
                owners += range(firsts[node], firsts[node] + sizes[node])
            starts.append(starts[-1] + len(own))
        slot, holder, owner = np.concatenate(slots), np.concatenate(holders), np.array(owners)
        order = slot.argsort(kind="stable")
        used, slot_starts = np.unique(slot[order], return_index=True)
        by_slot, sharing, counts = holder[order], np.bincount(owner)[owner], np.diff(starts)
        logs, moves = np.log(self._entries[self._places]), np.zeros(len(owner))
        for _ in range(_ROUNDS):
            below = logs - np.maximum.reduceat(logs, starts[:-1]).repeat(counts)
            best = np.full(len(owner), -_LONGEST_MOVE)
            best[used] = np.maximum(
                np.maximum.reduceat(below[by_slot], slot_starts), -_LONGEST_MOVE
            )
            moves = _MOMENTUM * moves + _STEP * (np.bincount(owner, best)[owner] / sharing - best)
            logs += np.bincount(holder, moves[slot], len(logs))
        tops = np.maximum.reduceat(logs, starts[:-1])
        self._shortfalls = tops.repeat(counts) - logs
        self._rounding = 1e-10 * float(1 + abs(tops).sum())
        self.bound = float(tops.sum()) + problem.log_constant()

    def within(self, gap: float) -> Problem:
        """Without some entries, whose assignments all lie more than `gap` below the bound."""
        entries = self._entries.copy()
        entries[self._places[self._shortfalls > gap + self._rounding]] = 0
        return self._problem._replace(tables=parted(entries, self._problem.tables))
