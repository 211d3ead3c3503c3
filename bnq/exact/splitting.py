"""Every marginal, where the variables below the evidence make one tree too wide.

Two unobserved effects tie their causes together only if both are in the same problem. Asked
about one at a time, each costs little more than the evidence alone.
"""

from __future__ import annotations

from collections.abc import Callable

from bnq.exact import tasks
from bnq.exact.plan import UP_AND_DOWN
from bnq.exact.problem import Problem
from bnq.model.evidence import Evidence
from bnq.model.factors import FactorGraph
from bnq.model.graph import ancestors
from bnq.model.parts import Scope
from bnq.runtime.budget import Budget

_SETUP_SECONDS_PER_TABLE = 15e-6


def cheaper_apart(
    graph: FactorGraph,
    targets: Scope,
    evidence: Evidence,
    problem_for: Callable[[Scope], Problem],
    budget: Budget,
) -> list[int]:
    """Targets whose problems cover all the others and cost less than one for all; or none."""
    free = [node for node in targets if node not in evidence.observed]
    above = [parent for node in free for parent in graph.parents[node]]
    covered = ancestors(graph.parents, above + evidence.nodes(), evidence.forced)
    sinks = [node for node in free if node not in covered]
    if len(sinks) < 2:
        return []
    core = ancestors(graph.parents, evidence.nodes(), evidence.forced)
    cut = core | evidence.forced
    sample = sinks[:: 1 + len(sinks) // 200]
    largest = problem_for(
        (max(sample, key=lambda sink: len(ancestors(graph.parents, [sink], cut))),)
    )
    each = tasks.predicted_seconds(largest, UP_AND_DOWN, budget._replace(timeout=1.0))
    apart = len(sinks) * (each + _SETUP_SECONDS_PER_TABLE * len(largest.tables))
    if apart > budget.seconds:
        return []
    together = tasks.predicted_seconds(
        problem_for(targets), UP_AND_DOWN, budget._replace(timeout=apart)
    )
    return sinks if 2 * apart < together else []
