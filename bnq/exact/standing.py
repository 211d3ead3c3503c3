"""One posterior of a small network, from a tree that stands ready for findings on any variables.

Choosing the tables and planning take several times as long as the arithmetic on a small network.
So its whole tree is run once without findings. A question then sets to 0 the entries that its
findings rule out, and runs again only the steps above those tables.

The first question takes this way too, so its digits never depend on what was asked before.
"""

from __future__ import annotations

from math import log2
from threading import Lock

import numpy as np

from bnq.exact.kernel.semirings import MAX_SPAN
from bnq.exact.planning.orders import greedy_order
from bnq.exact.planning.plan import UP, UP_AND_DOWN, Plan
from bnq.loops.passes import IncrementalPass, Passes
from bnq.model.factor_graph import FactorGraph
from bnq.model.factors import Floats, States
from bnq.runtime.budget import Budget

_MOST_NODES = 120
_MOST_ENTRIES = 40_000  # that the whole tree reads and writes


class StandingTree:
    """The tree for one target. Its arena serves one question at a time."""

    def __init__(self, plan: Plan, entries: Floats) -> None:
        arena, spans = np.empty(2 * plan.layout.arena), np.zeros(4 * plan.leaf_count)
        passes = Passes(
            plan.layout, plan.flat.sizes, arena, spans, is_logarithmic=False, is_max=False
        )
        passes.load(entries, len(plan.flat.starts) - 2, 1.0)
        self._pass, self._lock = IncrementalPass(passes), Lock()

    def posterior(self, observed: States) -> list[float] | None:
        """The target's posterior, or None if the findings are impossible."""
        with self._lock:
            posterior: list[float] | None = self._pass.shares(observed)
        return posterior


def is_small(graph: FactorGraph) -> bool:
    """Whether a standing tree is worth planning, and no product of the tables could underflow."""
    return (
        len(graph.sizes) <= _MOST_NODES
        and 4 * graph.flat.entry_count <= _MOST_ENTRIES
        and sum(graph.spans) + len(graph.sizes) * log2(max(graph.sizes, default=1)) < MAX_SPAN
    )


def standing_tree(graph: FactorGraph, target: int, budget: Budget) -> StandingTree | None:
    """The tree of a graph that `is_small`, or None if it proves too costly."""
    scopes, entries, *_ = graph.flat.select(range(len(graph.sizes)), {}, (), (target,))
    order = greedy_order(scopes, by_fill=True, most_entries=_MOST_ENTRIES)
    has_constants = len(scopes.starts) - 2 < len(graph.scopes)  # The tree would not hold them.
    if order.entries > _MOST_ENTRIES or has_constants:
        return None
    plan = Plan(scopes, graph.sizes, (target,), None, order.nodes)
    is_cheap = plan.entries <= _MOST_ENTRIES and not plan.layout.large_steps
    is_in_budget = plan.fits(UP_AND_DOWN, budget.memory) and plan.seconds(UP) <= budget.seconds
    if plan.leaf_count > 1 and is_cheap and is_in_budget:
        return StandingTree(plan, entries)
    return None
