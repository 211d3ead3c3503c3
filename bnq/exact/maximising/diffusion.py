"""Ruling out table entries that no good assignment can use.

Max-sum diffusion, in `loops/diffusing.py`, makes the tables' maxima add up to a tight upper bound.
An assignment with an entry that lies some way below its table's maximum lies at least that far
below the bound.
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
_SHARE_BEHIND = 0.01  # for a table that a sweep will not come to again
_EVEN_ROUNDS = 4  # at the end, so that each table shows what its poor entries lose
_FIRST_GAP = 0.05  # the natural logarithms below the bound that the first try lets in
_GAP_GROWTH, _MOST_GAPS = 6, 4
_LEAST_PROGRESS = 1e-3  # by which the bound must fall for more rounds to be tried
_BYTES_PER_ENTRY = 100
_WORTH_TRYING = 10  # times the cost of finding the bound


def best_within_bounds(
    problem: FactorProduct, budget: Budget, top: int, best: Callable[[FactorProduct], Ranked]
) -> Ranked:
    """The `top` assignments, if ruling out poor entries leaves a cheap problem; or else none."""
    entries = entries_of(problem.tables)
    seconds_per_round = np.count_nonzero(entries) * _SECONDS_PER_ENTRY
    plan_seconds = problem.shape.quick_plan.arithmetic_seconds(UP_AND_TRACEBACK)
    allowed, rounds = _SHARE_OF_PLAN * min(plan_seconds, budget.seconds), _FIRST_ROUNDS
    if 2 * rounds * seconds_per_round > allowed or _BYTES_PER_ENTRY * len(entries) > budget.memory:
        return []
    if not seconds_per_round or problem.mantissa == 0:
        return []
    diffusion = DiffusionBound(problem)
    if not diffusion.is_possible:
        return []
    while rounds <= _MOST_ROUNDS and rounds * seconds_per_round <= allowed:
        progress = diffusion.tighten(rounds)
        seconds = min(plan_seconds / 20, _WORTH_TRYING * rounds * seconds_per_round)
        ranked = _best_by_widening(diffusion, budget, top, best, seconds)
        if ranked or progress < _LEAST_PROGRESS:
            return ranked
        rounds *= 2
    return []


def _best_by_widening(
    diffusion: DiffusionBound,
    budget: Budget,
    top: int,
    best: Callable[[FactorProduct], Ranked],
    seconds: float,
) -> Ranked:
    """Let in more entries until the best assignments are proved, or would cost over `seconds`."""
    gap = _FIRST_GAP
    for _ in range(_MOST_GAPS):
        smaller, origins = simplified(diffusion.pruned(gap))
        plan, costs = smaller.shape.quick_plan, UP_AND_TRACEBACK
        if plan.arithmetic_seconds(costs) >= seconds or not plan.fits(costs, budget.memory):
            break
        ranked = best(smaller)
        if len(ranked) == top and diffusion.bound - ranked[-1][0] <= gap:
            return [(v, origins.assignment(states) if origins else states) for v, states in ranked]
        if len(ranked) == top:  # A gap that just holds these assignments holds any better ones.
            gap = diffusion.bound - ranked[-1][0] + 1e-6
        else:
            gap *= _GAP_GROWTH
    return []


class DiffusionBound:
    """An upper bound on a product of plain numbers. It `is_possible` unless a table is all 0."""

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
        """Run some more sweeps, and give how far the bound fell."""
        for number in range(rounds):
            check_time()
            share_behind = _SHARE_BEHIND if number < rounds - _EVEN_ROUNDS else 1
            self._diffusion.sweep(is_backward=number % 2 == 1, share_behind=share_behind)
        tops = np.maximum.reduceat(self._logs, self._firsts[:-1])
        self._shortfalls = tops.repeat(np.diff(self._firsts)) - self._logs
        self._rounding = 1e-9 * float(1 + abs(tops).sum())
        before, self.bound = self.bound, float(tops.sum()) + self._problem.log_constant()
        return before - self.bound

    def pruned(self, gap: float) -> FactorProduct:
        """The problem with 0 for entries whose assignments all lie over `gap` below the bound."""
        entries = self._entries.copy()
        entries[self._places[self._shortfalls > gap + self._rounding]] = 0
        return self._problem._replace(tables=JoinedTables(entries, self._problem.shape))
