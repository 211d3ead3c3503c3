"""Every marginal, where the variables below the evidence make one tree too wide.

Two unobserved effects tie their causes together only if both are in the same problem. Asked
about a few at a time, each group costs little more than the evidence alone.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable
from math import ceil, exp, expm1, inf

import numpy as np

from bnq.errors import BudgetError
from bnq.exact.inference import total
from bnq.exact.kernel.contraction import Posteriors
from bnq.exact.planning.plan import UP_AND_DOWN
from bnq.exact.planning.planner import best_plan, is_light
from bnq.exact.problem import FactorProduct, product_of
from bnq.exact.simplify import simplified
from bnq.model.factor_graph import FactorGraph
from bnq.model.factors import Factor, Floats, Scope, log
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget, check_time, format_seconds

_SETUP_SECONDS_PER_TABLE = 30e-6
_TRIAL_SECONDS = 0.5
_SAMPLE, _SIDE_BY_SIDE = 200, 127
_LEAST_REMAINDER = 1e-4  # the other state's chance is a difference, and a smaller one lacks digits


def side_by_side(
    network: Network,
    targets: Scope,
    evidence: Evidence,
    factors_for: Callable[[Iterable[int]], list[Factor]],
    budget: Budget,
) -> Posteriors:
    """The posteriors of two-state sinks of which one state settles all their hidden nodes.

    The links of such a state tie no causes together. So one more axis carries many sinks through
    the evidence's own tree, and its first place carries none.
    """
    graph, found = network.graph, Posteriors()
    sinks = [
        (node, state)
        for node in _sinks(graph, targets, evidence)
        if node in graph.hidden and graph.sizes[node] == 2
        for state in (0, 1)
        if (own := network.variables[node].distribution) and own.implied(state) == state
    ]
    for start in range(0, len(sinks), _SIDE_BY_SIDE):
        check_time()
        part, axis = sinks[start : start + _SIDE_BY_SIDE], len(graph.sizes)
        columns, logs = dict[Scope, Floats](), np.zeros(len(part) + 1)
        for place, (node, state) in enumerate(part, 1):
            known = ChainMap[int, int](dict.fromkeys(graph.links(node), state), evidence.observed)
            for scope, table, _ in [graph.factor(link).given(known) for link in graph.links(node)]:
                if not scope:
                    logs[place] += log(table)
                    continue
                if scope not in columns:
                    columns[scope] = np.ones((*table.shape, len(logs)))
                columns[scope][..., place] = table
        factors = factors_for(node for scope in columns for node in scope)
        factors += [Factor((*scope, axis), table) for scope, table in columns.items()]
        logs += total(product_of(factors, [*graph.sizes, len(logs)], (axis,)), budget).logs()
        for (node, state), share in zip(part, logs[1:] - logs[0] if logs[0] > -inf else ()):
            if share < -_LEAST_REMAINDER:
                found[node] = [exp(share), -expm1(share)][:: -1 if state else 1]
    return found


def _sinks(graph: FactorGraph, targets: Scope, evidence: Evidence) -> Scope:
    """The free targets that lie above no other, and above no finding."""
    free = [node for node in targets if node not in evidence.observed]
    above = [parent for node in free for parent in graph.parents[node]]
    covered = ancestors(graph.parents, above + evidence.nodes(), evidence.forced)
    return tuple([node for node in free if node not in covered])


def cheaper_apart(
    graph: FactorGraph,
    targets: Scope,
    evidence: Evidence,
    problem_for: Callable[[Scope], FactorProduct],
    budget: Budget,
) -> list[Scope]:
    """Groups of targets whose problems cover the others and cost less than one for all; or none."""
    sinks = _sinks(graph, targets, evidence)
    cut = ancestors(graph.parents, evidence.nodes(), evidence.forced) | evidence.forced
    sample = sinks[:: 1 + len(sinks) // _SAMPLE]
    costliest = sorted(sample, key=lambda sink: -len(ancestors(graph.parents, [sink], cut)))

    def seconds(group: Scope, most: float) -> float:
        problem, trial = problem_for(group), budget._replace(timeout=most)
        is_simple = is_light(problem.shape, UP_AND_DOWN, trial)
        shape = problem.shape if is_simple else simplified(problem)[0].shape
        run = best_plan(shape, UP_AND_DOWN, trial).seconds(UP_AND_DOWN)
        return run + _SETUP_SECONDS_PER_TABLE * len(problem.tables)

    size, apart = 0, inf
    while (larger := max(1, 2 * size)) < len(sample):
        total = ceil(len(sinks) / larger) * seconds(tuple(costliest[:larger]), _TRIAL_SECONDS)
        if total >= apart:
            break
        size, apart = larger, total
    if not size or 2 * apart > seconds(targets, max(_TRIAL_SECONDS, min(apart, budget.seconds))):
        return []
    if apart > budget.seconds:
        raise BudgetError(
            f"The best exact plan found for every marginal needs about {format_seconds(apart)}, "
            f"and the budget is {format_seconds(budget.seconds)}.",
            "Ask about single variables, raise {timeout}, or estimate with {method:guided}.",
        )
    return [sinks[start : start + size] for start in range(0, len(sinks), size)]
