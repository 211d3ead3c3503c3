"""Ruling out table entries that no good assignment can use.

Max-sum diffusion, in `loops/diffusing.py`, makes the tables' maxima add up to a tight upper bound.
An assignment with an entry that lies some way below its table's maximum lies that far below it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bnq.exact.planning.plan import UP_AND_TRACEBACK
from bnq.exact.problem import FactorProduct, JoinedTables, entries_of
from bnq.exact.simplify import simplified
from bnq.loops.diffusing import Diffusion
from bnq.model.factors import States
from bnq.runtime.budget import Budget, check_time

Ranked = list[tuple[float, States]]

_SECONDS_PER_ENTRY = 6e-9  # of a round, for each entry that is not 0
_SHARE_OF_PLAN = 0.05  # of the first plan's time, which a search would cut several times over
_FIRST_ROUNDS, _MOST_ROUNDS = 15, 2000
_SHARE_BEHIND = 0.01
_EVEN_ROUNDS = 4  # at the end, so that each table shows what its poor entries lose
_FIRST_GAP, _MOST_GAPS = 0.05, 4
_LEAST_PROGRESS = 1e-3  # of the bound
_WORTH_TRYING = 10  # times the cost of finding the bound


def best_within_bounds(
    problem: FactorProduct, budget: Budget, top: int, best: Callable[[FactorProduct], Ranked]
) -> Ranked:
    """The `top` assignments, if ruling out poor entries leaves a cheap problem; or else none."""
    entries = entries_of(problem.tables)
    per_round = np.count_nonzero(entries) * _SECONDS_PER_ENTRY
    whole = problem.shape.quick_plan.arithmetic_seconds(UP_AND_TRACEBACK)
    allowed, rounds = _SHARE_OF_PLAN * min(whole, budget.seconds), _FIRST_ROUNDS
    if 2 * rounds * per_round > allowed or 100 * len(entries) > budget.memory:
        return []
    if not (per_round and problem.mantissa and (diffused := Diffused(problem)).is_possible):
        return []
    while rounds <= _MOST_ROUNDS and rounds * per_round <= allowed:
        progress = diffused.tighten(rounds)
        seconds = min(whole / 20, _WORTH_TRYING * rounds * per_round)
        if (
            ranked := _widening(diffused, budget, top, best, seconds)
        ) or progress < _LEAST_PROGRESS:
            return ranked
        rounds *= 2
    return []


def _widening(
    diffused: Diffused,
    budget: Budget,
    top: int,
    best: Callable[[FactorProduct], Ranked],
    seconds: float,
) -> Ranked:
    """Let in more entries until the best assignments are proved, or would cost over `seconds`."""
    gap = _FIRST_GAP
    for _ in range(_MOST_GAPS):
        left, origins = simplified(diffused.within(gap))
        plan, costs = left.shape.quick_plan, UP_AND_TRACEBACK
        if plan.arithmetic_seconds(costs) >= seconds or not plan.fits(costs, budget.memory):
            break
        ranked = best(left)
        if len(ranked) == top and diffused.bound - ranked[-1][0] <= gap:
            return [(v, origins.assignment(states) if origins else states) for v, states in ranked]
        gap = diffused.bound - ranked[-1][0] + 1e-6 if len(ranked) == top else 6 * gap
    return []


class Diffused:
    """For a problem of plain numbers. It `is_possible` unless a table is all zeros."""

    def __init__(self, problem: FactorProduct) -> None:
        self._problem, self._entries = problem, entries_of(problem.tables)
        self._places = np.flatnonzero(self._entries)
        sizes = problem.shape.quick_plan.layout.counts[: len(problem.tables)].astype(np.intp)
        self._firsts = self._places.searchsorted(np.append(0, sizes.cumsum()))
        self._logs = np.log(self._entries[self._places])
        self.is_possible, self.bound = np.diff(self._firsts).all(), np.inf
        if self.is_possible:
            self._diffusion = Diffusion(problem.shape.flat, self._places, self._firsts, self._logs)

    def tighten(self, rounds: int) -> float:
        """Gives how far the bound fell."""
        for number in range(rounds):
            check_time()
            self._diffusion.sweep(
                number % 2, _SHARE_BEHIND if number < rounds - _EVEN_ROUNDS else 1
            )
        tops = np.maximum.reduceat(self._logs, self._firsts[:-1])
        self._shortfalls = tops.repeat(np.diff(self._firsts)) - self._logs
        self._rounding = 1e-9 * float(1 + abs(tops).sum())
        before, self.bound = self.bound, float(tops.sum()) + self._problem.log_constant()
        return before - self.bound

    def within(self, gap: float) -> FactorProduct:
        """Without some entries, whose assignments all lie more than `gap` below the bound."""
        entries = self._entries.copy()
        entries[self._places[self._shortfalls > gap + self._rounding]] = 0
        return self._problem._replace(tables=JoinedTables(entries, self._problem.shape))
