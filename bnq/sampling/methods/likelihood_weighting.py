"""Likelihood weighting, and the draws from each node's own table that every method uses."""

from collections.abc import Collection

import numpy as np

from bnq.exact import Solver
from bnq.model.factors import Factor, Floats, States, Weight, log
from bnq.model.graph import ancestors, topological_order
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.sampling.draws import TableDraw
from bnq.sampling.log_factors import exponentiate, merged
from bnq.sampling.methods.importance import Proposal, unless_impossible


def forward_draws(solver: Solver, nodes: Collection[int], known: dict[int, int]) -> list[TableDraw]:
    """A draw from its table for each of the nodes whose state is not known, parents first."""
    graph = solver.network.graph
    order = solver.kept("parents first", lambda: topological_order(graph.parents))
    kept_draws: dict[int, TableDraw] = solver.kept("table draws", dict)
    draws = []
    for node in [node for node in order if node in nodes and node not in known]:
        parents, table = graph.parents[node], graph.tables[node]
        if known.keys().isdisjoint(parents):
            if node not in kept_draws:
                kept_draws[node] = TableDraw(node, parents, table)
            draws.append(kept_draws[node])
        else:
            scope, rows, _ = graph.factor(node).given(known)
            draws.append(TableDraw(node, scope[:-1], rows))
    return draws


def likelihoods_by_node(evidence: Evidence) -> dict[int, Floats]:
    """The product of each node's likelihoods, as logarithms."""
    factors = merged(Factor(scope, log(weights)) for scope, weights, _ in evidence.likelihoods)
    return {scope[0]: logs for scope, logs, _ in factors}


def direct_weight(network: Network, node: int, known: States) -> Weight | None:
    """P(the node's known state | its parents), if its distribution can skip its hidden nodes."""
    if node not in network.graph.hidden:
        return None
    distribution = network.variables[node].distribution
    if distribution is None:
        return None
    return distribution.likelihood(network.nodes.parents_of(node), known[node], known)


def make_core(solver: Solver, evidence: Evidence) -> Proposal:
    """Observed nodes weigh the sample. One with a likelihood is drawn in proportion to it."""
    network, graph, observed = solver.network, solver.network.graph, evidence.observed
    seen = [node for node in observed if node not in evidence.forced]
    direct = {node: weight for node in seen if (weight := direct_weight(network, node, observed))}
    causes = [parent for node in direct for parent in network.nodes.parents_of(node)]
    nodes = ancestors(graph.parents, evidence.nodes() + causes, evidence.forced.union(direct))
    plain = solver.factors([node for node in seen if node not in direct], evidence)
    factors = [Factor(scope, np.asarray(log(table))) for scope, table, _ in plain]
    likelihoods = likelihoods_by_node(evidence)
    factors += [Factor((), logs[observed[n]]) for n, logs in likelihoods.items() if n in observed]
    draws = forward_draws(solver, nodes, observed)
    for position, draw in enumerate(draws):
        if draw.node in likelihoods:
            draws[position], factor = _tilted(draw, likelihoods[draw.node])
            factors.append(factor)
    return unless_impossible(
        solver, evidence, Proposal(draws, [*merged(factors), *direct.values()])
    )


def _tilted(draw: TableDraw, likelihood: Floats) -> tuple[TableDraw, Factor]:
    """The draw with its table times the likelihood, and each row's sum as the weight."""
    logs = (log(draw.weights) + likelihood).reshape(*draw.shape, draw.size)
    scale = exponentiate(logs, -1)[..., 0]
    return TableDraw(draw.node, draw.context, logs), Factor(draw.context, scale + log(logs.sum(-1)))
