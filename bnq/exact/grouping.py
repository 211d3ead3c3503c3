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
_SAMPLE = 200  # sinks, of which the costliest stand for all in a trial
_SIDE_BY_SIDE = 127  # sinks in one pass
_LEAST_REMAINDER = 1e-4  # the other state's chance is a difference, and a smaller one lacks digits


def side_by_side(
    network: Network,
    targets: Scope,
    evidence: Evidence,
    factors_for: Callable[[Iterable[int]], list[Factor]],
    budget: Budget,
) -> Posteriors:
    """The posteriors of two-state sinks of which one state settles all their hidden nodes.

    The probability of that state is a product with one factor for each cause, which ties no causes
    together. So one more axis carries many sinks through the tree of the evidence. The first place
    along that axis carries none, and gives P(evidence).
    """
    graph, posteriors = network.graph, Posteriors()
    sinks: list[tuple[int, int]] = []
    for node in _sinks(graph, targets, evidence):
        if node in graph.hidden and graph.sizes[node] == 2:
            distribution = network.variables[node].distribution
            sinks += [(node, s) for s in (0, 1) if distribution and distribution.implied(s) == s]
    axis = len(graph.sizes)
    for start in range(0, len(sinks), _SIDE_BY_SIDE):
        check_time()
        group = sinks[start : start + _SIDE_BY_SIDE]
        tables, logs = _stacked_links(graph, group, evidence)
        factors = factors_for(node for scope in tables for node in scope)
        factors += [Factor((*scope, axis), table) for scope, table in tables.items()]
        logs += total(product_of(factors, [*graph.sizes, len(logs)], (axis,)), budget).logs()
        if logs[0] == -inf:
            continue
        for (node, state), log_p in zip(group, logs[1:] - logs[0]):
            if log_p < -_LEAST_REMAINDER:
                p, remainder = exp(log_p), -expm1(log_p)
                posteriors[node] = [remainder, p] if state else [p, remainder]
    return posteriors


def _stacked_links(
    graph: FactorGraph, sinks: list[tuple[int, int]], evidence: Evidence
) -> tuple[dict[Scope, Floats], Floats]:
    """The sinks' links at their states, by scope, and the logarithms of those that are constant.

    Both have a last axis with one place for no sink, and then one for each sink.
    """
    tables, log_constants = dict[Scope, Floats](), np.zeros(len(sinks) + 1)
    for place, (node, state) in enumerate(sinks, 1):
        known = ChainMap[int, int](dict.fromkeys(graph.links(node), state), evidence.observed)
        for link in graph.links(node):
            scope, table, _ = graph.factor(link).given(known)
            if not scope:
                log_constants[place] += log(table)
                continue
            if scope not in tables:
                tables[scope] = np.ones((*table.shape, len(log_constants)))
            tables[scope][..., place] = table
    return tables, log_constants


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
    """Groups of sinks that cost less apart than one problem for all the targets; or no groups.

    Every other target lies above a sink or a finding, so the groups' problems give its marginal
    too.
    """
    sinks = _sinks(graph, targets, evidence)
    above_evidence = ancestors(graph.parents, evidence.nodes(), evidence.forced) | evidence.forced
    sample = sinks[:: 1 + len(sinks) // _SAMPLE]
    costliest = sorted(
        sample, key=lambda sink: -len(ancestors(graph.parents, [sink], above_evidence))
    )

    def seconds(group: Scope, timeout: float) -> float:
        problem, trial = problem_for(group), budget._replace(timeout=timeout)
        is_simple = is_light(problem.shape, UP_AND_DOWN, trial)
        shape = problem.shape if is_simple else simplified(problem)[0].shape
        run_seconds = best_plan(shape, UP_AND_DOWN, trial).seconds(UP_AND_DOWN)
        return run_seconds + _SETUP_SECONDS_PER_TABLE * len(problem.tables)

    # The groups are doubled for as long as that lowers the time for all of them.
    group_size, seconds_apart = 0, inf
    while (larger := max(1, 2 * group_size)) < len(sample):
        estimate = ceil(len(sinks) / larger) * seconds(tuple(costliest[:larger]), _TRIAL_SECONDS)
        if estimate >= seconds_apart:
            break
        group_size, seconds_apart = larger, estimate
    if not group_size:
        return []
    seconds_together = seconds(targets, max(_TRIAL_SECONDS, min(seconds_apart, budget.seconds)))
    if 2 * seconds_apart > seconds_together:
        return []
    if seconds_apart > budget.seconds:
        raise BudgetError(
            "The best exact plan found for every marginal needs about "
            f"{format_seconds(seconds_apart)}, and the budget is {format_seconds(budget.seconds)}.",
            "Ask about single variables, raise {timeout}, or estimate with {method:guided}.",
        )
    return [sinks[start : start + group_size] for start in range(0, len(sinks), group_size)]
