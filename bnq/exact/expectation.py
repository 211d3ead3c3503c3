"""The mean and the standard deviation of a sum, however many terms it has."""

from __future__ import annotations

from math import fsum, prod, sqrt

import numpy as np

from bnq.exact.inference import gradients, total
from bnq.exact.problem import product_of
from bnq.exact.solver import ExactMethod, Solver
from bnq.model.factors import Factor, Floats, added
from bnq.model.programs.tabulating import Summand
from bnq.query.reading import Query

_MOST_CELLS = 1 << 16  # of a joint table over all the terms
_BYTES_PER_CELL = 40
_MOST_COUNTED = 200  # variables; so many need more than any memory, and more could overflow a float

# Tables hold no negative numbers, so the chain keeps each sign apart. Its states carry the plain
# weight, the sums of the deviations above and below 0, and the sums of their products in pairs.
_CHAIN_STATES = 5
_WEIGHT, _ABOVE, _BELOW, _SAME_SIGNS, _OPPOSITE_SIGNS = range(_CHAIN_STATES)


def mean_and_sd(method: ExactMethod, query: Query) -> tuple[float, float] | None:
    """The moments of the query's sum, or None if the evidence is impossible."""
    solver = method if isinstance(method, Solver) else Solver(method.network, method.budget)
    parts, sizes = list(query.summands), method.network.graph.sizes
    if method is solver and len(parts) > 1 and prod(sizes[n] for n in query.targets) > _MOST_CELLS:
        return _by_two_passes(solver, query, parts)
    cells = prod(sizes[node] for node in query.targets[:_MOST_COUNTED])
    method.budget.require_memory(_BYTES_PER_CELL * cells, "This sum", "Use plain {method:exact}.")
    joint = method.joint(query.targets, query.evidence)
    if joint.is_zero():
        return None
    probabilities = joint.over(joint.total(tuple(range(len(query.targets)))))
    means = added([Factor(part.scope, part.means) for part in parts], query.targets, sizes)
    variances = added([Factor(part.scope, part.variances) for part in parts], query.targets, sizes)
    mode = means.flat[probabilities.argmax()]  # Working from it keeps a certain value exact.
    mean = float(mode + np.vdot(probabilities, means - mode))
    return mean, sqrt(np.vdot(probabilities, (means - mean) ** 2 + variances))


def _by_two_passes(
    solver: Solver, query: Query, parts: list[Summand]
) -> tuple[float, float] | None:
    """One pass gives each term's mean, and a second the expected square of their deviations' sum.

    The second is a second-order expectation semiring (Li and Eisner, 2009), written as a chain of
    extra nodes with one link for each term.
    """
    evidence, sizes = solver.settled(query.evidence), solver.network.graph.sizes
    factors = solver.factors(solver.relevant(query.targets, evidence), evidence)
    means = [Factor(part.scope, part.means).given(evidence.observed) for part in parts]
    # The derivative by a table of ones is the posterior of its scope.
    ones = [Factor(scope, np.ones(table.shape), 0.0) for scope, table, _ in means]
    log_posteriors, whole = gradients(product_of(ones + factors, sizes), solver.budget, len(ones))
    if whole.is_zero():
        return None
    term_means, variance_within = [], 0.0
    node = len(sizes)
    chain = [Factor((node,), np.eye(_CHAIN_STATES)[_WEIGHT])]
    for part, (scope, values, _), log_posterior in zip(parts, means, log_posteriors):
        posterior = np.exp(log_posterior)
        variances = Factor(part.scope, part.variances).given(evidence.observed).table
        term_means.append(float(np.vdot(posterior, values)))
        variance_within += np.vdot(posterior, variances)
        chain.append(Factor((node, node + 1, *scope), _chain_link(values - term_means[-1])))
        node += 1
    problem = product_of(factors + chain, sizes + [_CHAIN_STATES] * len(chain), (node,))
    sums = total(problem, solver.budget).logs()
    positive, negative = np.exp(sums[[_SAME_SIGNS, _OPPOSITE_SIGNS]] - sums[_WEIGHT])
    return fsum(term_means), sqrt(variance_within + max(positive - negative, 0))


def _chain_link(deviations: Floats) -> Floats:
    """The table that adds one term's deviations, by the chain's state before it and after it."""
    above, below = np.maximum(deviations, 0), np.maximum(-deviations, 0)
    link: Floats = np.multiply.outer(np.eye(_CHAIN_STATES), np.ones(np.shape(deviations)))
    link[_WEIGHT, _ABOVE], link[_WEIGHT, _BELOW] = above, below
    link[_WEIGHT, _SAME_SIGNS] = deviations**2
    link[_ABOVE, _SAME_SIGNS] = link[_BELOW, _OPPOSITE_SIGNS] = 2 * above
    link[_BELOW, _SAME_SIGNS] = link[_ABOVE, _OPPOSITE_SIGNS] = 2 * below
    return link
