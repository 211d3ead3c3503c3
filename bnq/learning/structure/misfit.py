"""Whether the hidden variables have enough states to reproduce the cases.

An identified effect is a function of the measured variables' joint distribution, so a network has
it right only if it has that joint right. With a confounder of two states, a treatment of four
cannot be linked to an outcome in every way, and the front-door effect comes out biased.

Each variable that a hidden cause touches is compared with the cases, given the earlier ones of its
district and their parents (Tian and Pearl, 2002), by Pearson's chi-squared.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod, sqrt

import numpy as np

from bnq.analysis.causes.identification import LatentProjection
from bnq.exact import Solver
from bnq.learning.em import EStep
from bnq.model.factors import Floats
from bnq.model.graph import topological_order
from bnq.model.network import Network
from bnq.query.evidence import NO_EVIDENCE
from bnq.runtime.budget import Budget

_MOST_CELLS = 4096
_FEWEST_EXPECTED = 5  # cases in a cell, for the chi-squared distribution to hold
_LEAST_WHOLE = 0.95  # the share of the cases without gaps; fewer need not be typical
_DEVIATIONS = 5  # of the statistic above its mean, which chance does not reach


def with_too_few_states(
    network: Network, hidden: Collection[str], cases: EStep, budget: Budget
) -> tuple[str, ...]:
    """The names of the hidden variables below which the network does not reproduce the cases."""
    if network.decisions or any(variable.gives_number for variable in network.variables):
        return ()
    parents = list(map(network.nodes.parents_of, range(len(network))))
    hidden_nodes, order = set(map(network.nodes.number, hidden)), topological_order(parents)
    projection, solver = LatentProjection(parents, hidden_nodes), Solver(network, budget)
    lacking = set[int]()
    for district in projection.districts(set(order) - hidden_nodes):
        statistic = freedom = 0.0
        causes = projection.hidden_causes(district)
        for child in district if len(district) > 1 else ():
            earlier = set(order[: order.index(child) + 1]) - hidden_nodes
            linked = next(part for part in projection.districts(earlier) if child in part)
            above = {p for node in linked | projection.hidden_causes(linked) for p in parents[node]}
            scope = (*sorted((linked | above) - hidden_nodes - {child}), child)
            if (counts := _counts(network, scope, cases)) is not None:
                scaled = solver.joint(scope, NO_EVIDENCE)
                shares = scaled._replace(values=scaled.values.ravel()).shares()
                joint = np.array(shares).reshape(counts.shape)
                chances = joint / np.maximum(joint.sum(1, keepdims=True), 1e-300)
                expected = chances * counts.sum(1, keepdims=True)
                is_judged = np.maximum(expected, counts) >= _FEWEST_EXPECTED
                squares = (counts - expected) ** 2 / np.maximum(expected, _FEWEST_EXPECTED)
                statistic += squares[is_judged].sum()
                freedom += np.minimum(is_judged.sum(1), counts.shape[1] - 1).sum()
        if statistic > freedom + _DEVIATIONS * sqrt(2 * freedom):
            lacking |= causes
    return tuple([network.variables[node].name for node in sorted(lacking)])


def _counts(network: Network, scope: Sequence[int], cases: EStep) -> Floats | None:
    """With a column for each state of the last node. None if these cases cannot judge it."""
    sizes = [network.graph.sizes[node] for node in scope]
    if prod(sizes) > _MOST_CELLS:
        return None
    cells = cases.states_of(scope)
    is_whole = (cells < np.array(sizes)[:, None]).all(0)
    if cases.weights @ is_whole < _LEAST_WHOLE * cases.weights.sum():
        return None
    places = np.ravel_multi_index(tuple(cells[:, is_whole]), sizes)
    counts = np.bincount(places, cases.weights[is_whole], prod(sizes))
    return counts.astype(float).reshape(-1, sizes[-1])
