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
    """A query's probability and its derivatives, and with `of_evidence` those of ln P(evidence)."""
    event = event_factors(solver.network, query.event)
    return event_derivatives(solver, query.evidence, event, of_evidence)


def event_factors(network: Network, event: list[Term]) -> list[Factor]:
    """The event as factors, which are 1 where it holds and 0 where it does not."""
    asked = resolve(network, event)
    return asked.with_axes(asked.observed, network.graph.sizes).likelihoods


def event_derivatives(
    solver: Solver,
    findings: Evidence,
    event: list[Factor],
    of_evidence: bool = False,
    is_possible: bool = False,
) -> Derivatives:
    """The derivatives for an `event` whose factors have weights from 0 to 1.

    Impossible findings are an error. `is_possible` says that they have been checked already.
    """
    evidence, graph = solver.settled(findings), solver.network.graph
    event = [factor.given(evidence.observed) for factor in event]
    # A part of the event whose variables are all observed is a constant factor of the answer.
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
    # Factors of ones stand in for the event, so that both sums have the same shape and plan.
    ones = [Factor(scope, np.ones(weights.shape), 0.0) for scope, weights, _ in event]
    problem = product_of(factors + ones, graph.sizes)
    by_denominator, denominator = gradients(problem, solver.budget, len(problem.tables))
    if denominator.is_zero():
        raise solver.impossible(findings)
    # Near 1 the derivatives are small differences of large terms, so the complement's are taken.
    uses_complement = len(event) == 1 and np.vdot(np.exp(by_denominator[-1]), event[0].table) > 0.5
    if uses_complement:
        event = [Factor(event[0].scope, 1 - event[0].table)]
    problem = problem.with_factors(factors + event)
    by_numerator, numerator = gradients(problem, solver.budget, len(nodes))
    log_p = numerator.log_number() - denominator.log_number()
    # By the quotient rule, d(N / D) = dN / D - p * dD / D. Both terms are held as logarithms.
    slopes = _difference_of_exponentials(
        joined(by_numerator) + (numerator.log_unit() - denominator.log_number()),
        joined(by_denominator[: len(nodes)]) + log_p,
    )

    def in_whole_tables(slices: Iterable[Floats]) -> dict[int, Floats]:
        """Each table's derivatives, with 0 for the entries that the evidence rules out."""
        by_node = {node: np.zeros(graph.tables[node].shape) for node in nodes}
        for node, table_slice in zip(nodes, slices):
            by_node[node][index_of(graph.scopes[node], evidence.observed)] = table_slice
        return by_node

    p = exp(min(log_p, 0))
    if uses_complement:
        p, slopes = 1 - p, -slopes
    evidence_slopes = {}
    if of_evidence:
        evidence_slopes = in_whole_tables(
            np.exp(np.minimum(logs, _LARGEST_LOG)) for logs in by_denominator
        )
    event_slopes = in_whole_tables(parted(slopes * settled, by_numerator))
    return Derivatives(settled * p, event_slopes, evidence_slopes)


def _difference_of_exponentials(first: Floats, second: Floats) -> Floats:
    """e**first - e**second, which is 0 where they differ only by rounding."""
    scale = np.maximum(np.maximum(first, second), -2 * _LARGEST_LOG)
    difference = np.exp(first - scale) - np.exp(second - scale)
    difference[abs(difference) < ROUNDING] = 0
    slopes: Floats = difference * np.exp(np.minimum(scale, _LARGEST_LOG))
    return slopes
