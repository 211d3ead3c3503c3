"""The derivative of P(event | evidence) by every entry of the tables that bear on it.

The probability is a ratio of two sums of the same product, one with the event and one without.
A downward pass gives each sum's derivatives by all entries at once (Darwiche, 2003).
"""

from collections.abc import Iterable
from math import exp, prod
from typing import NamedTuple

import numpy as np

from bnq.exact import Solver, gradients, product_of
from bnq.model.factors import Factor, Floats, index_of
from bnq.model.graph import connected
from bnq.model.network import Network
from bnq.model.normalising import joined, parted
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.query.reading import Query

ROUNDING = 1e-12  # numbers whose ratio is this near to 1 are the same
_LARGEST_LOG = 700.0


class Derivatives(NamedTuple):
    """Each entry's derivative with all others held still. Tables not listed have none."""

    p: float
    by_node: dict[int, Floats]
    of_evidence: dict[int, Floats]  # those of ln P(evidence), if they were wanted


def derivatives(solver: Solver, query: Query, of_evidence: bool = False) -> Derivatives:
    event = event_factors(solver.network, query.event)
    return event_derivatives(solver, query.evidence, event, of_evidence)


def event_factors(network: Network, event: list[Term]) -> list[Factor]:
    asked = resolve(network, event)
    return asked.with_axes(asked.observed, network.graph.sizes).likelihoods


def event_derivatives(
    solver: Solver,
    findings: Evidence,
    event: list[Factor],
    of_evidence: bool = False,
    is_possible: bool = False,
) -> Derivatives:
    """The `event` has weights from 0 to 1. Findings are checked unless known to be possible."""
    evidence, graph = solver.settled(findings), solver.network.graph
    event = [factor.given(evidence.observed) for factor in event]
    settled = prod(float(factor.table) for factor in event if not factor.scope)
    event = [factor for factor in event if factor.scope]
    targets = [node for factor in event for node in factor.scope]
    relevant = solver.relevant(targets, findings)
    factors = solver.factors(relevant, evidence)
    reached = sorted(connected([factor.scope for factor in factors], targets))
    if len(reached) < len(relevant) and not is_possible:
        solver.require_possible(findings)
    if not event:
        return Derivatives(settled, {}, {})
    nodes = [relevant[place] for place in reached if relevant[place] < len(graph.scopes)]
    factors = [factors[place] for place in reached]
    ones = [Factor(scope, np.ones(weights.shape), 0.0) for scope, weights, _ in event]
    problem = product_of(factors + ones, graph.sizes)
    fall, whole = gradients(problem, solver.budget, len(problem.tables))
    if whole.is_zero():
        raise solver.impossible(findings)
    # Near 1 the derivatives are small differences of large terms, unlike those of the opposite.
    opposite = len(event) == 1 and np.vdot(np.exp(fall[-1]), event[0].table) > 0.5
    if opposite:
        event = [Factor(event[0].scope, 1 - event[0].table)]
    problem = problem.with_factors(factors + event)
    rise, part = gradients(problem, solver.budget, len(nodes))
    log_p = part.log_number() - whole.log_number()
    slopes = _difference(
        joined(rise) + (part.log_unit() - whole.log_number()), joined(fall[: len(nodes)]) + log_p
    )

    def placed(parts: Iterable[Floats]) -> dict[int, Floats]:
        by_node = {node: np.zeros(graph.tables[node].shape) for node in nodes}
        for node, its in zip(nodes, parts):
            by_node[node][index_of(graph.scopes[node], evidence.observed)] = its
        return by_node

    p = exp(min(log_p, 0))
    return Derivatives(
        settled * (1 - p if opposite else p),
        placed(parted(slopes * (-settled if opposite else settled), rise)),
        placed(np.exp(np.minimum(its, _LARGEST_LOG)) for its in fall) if of_evidence else {},
    )


def _difference(rise: Floats, fall: Floats) -> Floats:
    """e**rise - e**fall, which is 0 where they differ only by rounding."""
    scale = np.maximum(np.maximum(rise, fall), -2 * _LARGEST_LOG)
    difference = np.exp(rise - scale) - np.exp(fall - scale)
    difference[abs(difference) < ROUNDING] = 0
    slopes: Floats = difference * np.exp(np.minimum(scale, _LARGEST_LOG))
    return slopes
