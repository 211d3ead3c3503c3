"""The derivative of P(event | evidence) by every entry of the tables that bear on it.

The probability is a ratio of two sums of the same product, one with the event and one without.
A downward pass gives each sum's derivatives by all entries at once (Darwiche, 2003).
"""

from __future__ import annotations

from itertools import accumulate
from math import exp, prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.factors import ROUNDING, Factor, Gradients, gradients, index_of, product_of
from bnq.exact.arithmetic import log
from bnq.exact.problem import Problem, with_likelihoods
from bnq.exact.solver import Solver
from bnq.model.evidence import Evidence, resolve
from bnq.model.factors import measure
from bnq.model.graph import connected
from bnq.model.parts import Floats
from bnq.model.query import Query

_LARGEST_LOG = 700.0


class Derivatives(NamedTuple):
    """Each entry's derivative with all others held still. Tables not listed have none."""

    p: float
    by_node: dict[int, Floats]


def derivatives(solver: Solver, query: Query) -> Derivatives:
    evidence, graph = solver.settled(query.evidence), solver.network.graph
    event = _event_weights(solver, query)
    settled = prod(
        float(event.pop(node)[evidence.observed[node]])
        for node in event.keys() & evidence.observed.keys()
    )
    nodes, factors, is_all = _bearing_on(solver, list(event), query.evidence)
    if not is_all and not solver.is_possible(evidence):
        raise _impossible(solver, query)
    if not event:
        return Derivatives(settled, {})

    ones = [Factor((node,), np.ones(len(weights))) for node, weights in event.items()]
    problem = product_of(factors + ones, graph.sizes)
    whole = gradients(problem, range(len(problem.tables)), solver.budget, runs=2)
    if whole.total.is_zero():
        raise _impossible(solver, query)
    weights = list(event.values())
    # Near 1 the derivatives are small differences of large terms, unlike those of the opposite.
    opposite = len(event) == 1 and _share(whole, len(factors), weights[0]) > 0.5
    if opposite:
        weights = [1 - weights[0]]
    spans = [factor.span for factor in factors] + measure(weights)[0]
    problem = Problem(problem.shape, problem.tables[: len(factors)] + weights, spans)
    part = gradients(problem, range(len(nodes)), solver.budget)

    p = exp(min(part.total.log_number() - whole.total.log_number(), 0))
    slopes = _quotient_rule(part, whole, problem.tables[: len(nodes)]) * settled
    by_node = _as_tables(solver, nodes, evidence, -slopes if opposite else slopes)
    return Derivatives(settled * (1 - p if opposite else p), by_node)


def _event_weights(solver: Solver, query: Query) -> dict[int, Floats]:
    """The event as a weight for each state of its variables."""
    event, sizes = resolve(solver.network, query.event), solver.network.graph.sizes
    found = {node: 1.0 * (np.arange(sizes[node]) == s) for node, s in event.observed.items()}
    for node, weights in event.likelihoods:
        found[node] = found.get(node, 1) * weights
    return found


def _bearing_on(
    solver: Solver, targets: list[int], evidence: Evidence
) -> tuple[list[int], list[Factor], bool]:
    """The nodes whose tables reach the targets; their factors, and then those of soft findings;
    and whether these hold all the evidence."""
    graph, observed = solver.network.graph, solver.settled(evidence).observed
    relevant = solver.relevant(targets, evidence)
    scopes, tables, spans = with_likelihoods(graph, evidence)
    reached = connected([scopes[factor] for factor in relevant], targets, observed)
    near = [relevant[position] for position in sorted(reached)]
    factors = [Factor(scopes[f], tables[f], spans[f]).given(observed) for f in near]
    return [f for f in near if f < len(graph.scopes)], factors, len(near) == len(relevant)


def _share(whole: Gradients, leaf: int, weights: Floats) -> float:
    """The mean of `weights` under the posterior of the variable whose ones stand at `leaf`."""
    posterior = whole.total._replace(values=whole.by_leaf[leaf]).shares()
    return float(weights @ np.array(posterior))


def _quotient_rule(part: Gradients, whole: Gradients, tables: list[Floats]) -> Floats:
    """The derivatives of part / whole by the entries of all tables, end to end."""
    log_whole = whole.total.log_number()
    log_p = part.total.log_number() - log_whole
    entries = np.concatenate(tables, axis=None)
    counts = [table.size for table in tables]
    starts = [0, *accumulate(counts[:-1])]

    def logs_over_whole(found: Gradients, log_share: float) -> Floats:
        flat = np.concatenate([found.by_leaf[leaf] for leaf in range(len(tables))], axis=None)
        if found.total.logarithmic:
            return flat - log_whole
        logs, log_sums = log(flat), log(np.add.reduceat(flat * entries, starts))
        if log_sums.min() < -_LARGEST_LOG / 2:  # the products may have underflowed
            log_sums = np.logaddexp.reduceat(logs + log(entries), starts)
        return logs - (log_sums - log_share).repeat(counts)

    rise, fall = logs_over_whole(part, log_p), logs_over_whole(whole, 0) + log_p
    scale = np.maximum(np.maximum(rise, fall), -2 * _LARGEST_LOG)
    difference = np.exp(rise - scale) - np.exp(fall - scale)
    difference[abs(difference) < ROUNDING] = 0
    slopes: Floats = difference * np.exp(np.minimum(scale, _LARGEST_LOG))
    return slopes


def _as_tables(
    solver: Solver, nodes: list[int], evidence: Evidence, slopes: Floats
) -> dict[int, Floats]:
    """Back in the shapes of the whole tables, with zeros where the evidence excludes an entry."""
    graph, observed, found, end = solver.network.graph, evidence.observed, {}, 0
    for node in nodes:
        scope, table = graph.scopes[node], graph.tables[node]
        if observed.keys().isdisjoint(scope):
            found[node] = slopes[end : (end := end + table.size)].reshape(table.shape)
        else:
            found[node] = np.zeros(table.shape)
            seen = found[node][index_of(scope, observed)]
            seen[...] = slopes[end : (end := end + seen.size)].reshape(seen.shape)
    return found


def _impossible(solver: Solver, query: Query) -> Exception:
    from bnq.exact.conflict import impossible

    return impossible(solver, query.evidence)
