"""The methods that draw each node from its own table: prior, rejection and likelihood weighting."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.exact.arithmetic import log
from bnq.exact.problem import Binding
from bnq.exact.solver import Solver
from bnq.model.evidence import Evidence
from bnq.model.graph import ancestors, topological_order
from bnq.model.network import Network
from bnq.model.parts import Floats, Scope
from bnq.sampling.batches import Batch
from bnq.sampling.draws import Draw, TableDraw, draw_in_turn
from bnq.sampling.factors import Factor, Integers, Samples, exponentiate, log_factors, merged
from bnq.sampling.importance import Proposal


def forward_draws(solver: Solver, nodes: Collection[int], known: dict[int, int]) -> list[TableDraw]:
    """A draw from its table for each of the nodes whose state is not known, parents first."""
    graph = solver.network.graph
    order = solver.kept("parents first", lambda: topological_order(graph.parents))
    whole: dict[int, TableDraw] = solver.kept("table draws", dict)
    draws = []
    for node in [node for node in order if node in nodes and node not in known]:
        parents, table = graph.parents[node], graph.tables[node]
        if known.keys().isdisjoint(parents):
            draws.append(whole.get(node) or whole.setdefault(node, TableDraw(node, parents, table)))
        else:
            rows = table[tuple([known.get(parent, slice(None)) for parent in parents])]
            draws.append(TableDraw(node, tuple([p for p in parents if p not in known]), rows))
    return draws


def likelihoods_by_node(evidence: Evidence) -> dict[int, Floats]:
    """The product of each node's likelihoods, as logarithms."""
    factors = merged(Factor((node,), log(weights)) for node, weights in evidence.likelihoods)
    return {scope[0]: logs for scope, logs in factors}


class Agreement(NamedTuple):
    """Whether a sample agrees with some findings. A likelihood is the chance that it does."""

    observed: dict[int, int]
    likelihoods: list[tuple[int, Floats]]

    def holds(self, samples: Samples, count: int, rng: Generator) -> Integers:
        agrees = np.ones(count, bool)
        for node, state in self.observed.items():
            agrees &= samples[node] == state
        for node, chances in self.likelihoods:
            agrees &= rng.random(count) < chances.take(samples[node])
        return agrees.view(np.int8)


class Rejection(NamedTuple):
    draws: Sequence[Draw]
    test: Agreement

    def batch(self, count: int, rng: Generator) -> Batch:
        """Those of `count` samples that agree with the evidence."""
        samples = draw_in_turn(self.draws, {}, count, rng)
        kept = self.test.holds(samples, count, rng).nonzero()[0]
        samples = {node: states.take(kept) for node, states in samples.items()}
        return Batch(samples, len(kept), tries=kept + 1)


def rejection(solver: Solver, evidence: Evidence) -> Rejection:
    """Observed nodes are drawn like the rest. Only those set by do() are not."""
    forced = {node: evidence.observed[node] for node in evidence.forced}
    seen = {node: state for node, state in evidence.observed.items() if node not in forced}
    nodes = ancestors(solver.network.graph.parents, evidence.nodes(), forced)
    chances = {n: logs for n, logs in likelihoods_by_node(evidence).items() if n not in forced}
    for logs in chances.values():
        exponentiate(logs)
    return Rejection(forward_draws(solver, nodes, forced), Agreement(seen, list(chances.items())))


class NoisyWeight(NamedTuple):
    """P(a noisy-MAX variable's state | its causes), in time linear in the causes.

    Drawing its hidden links instead would waste every sample in which they overshoot the state.
    Each factor's first axis holds ln P(effect up to the state) and ln P(effect below it | that).
    """

    factors: list[Factor]

    def at(self, samples: Samples) -> Floats:
        up_to, below = sum((f.columns_at(samples) for f in self.factors), np.zeros((2, 1)))
        weights: Floats = up_to + log(-np.expm1(below))
        return weights

    def highest(self) -> float:
        up_to = sum(factor.logs[0].max() for factor in self.factors)
        below = sum(factor.logs[1].min() for factor in self.factors)
        return float(up_to + log(-np.expm1(below)))


def noisy_weight(network: Network, node: int, known: dict[int, int]) -> NoisyWeight:
    """For the state of `node` in `known`, which may hold some of its causes too."""
    variable = network.variables[node]
    assert variable.noisy_max is not None
    absent, effects, leak = variable.noisy_max
    strength = abs(known[node] - absent)
    parts: list[tuple[Scope, Floats]] = [((), leak)]
    for cause, effect in zip(map(network.node, variable.parents), effects):
        parts.append(((), effect[known[cause]]) if cause in known else ((cause,), effect))
    factors = []
    for scope, effect in parts:
        rising = effect[..., ::-1] if absent else effect
        up_to = rising[..., : strength + 1].sum(-1)
        share = rising[..., strength] / np.where(up_to > 0, up_to, 1)
        with np.errstate(divide="ignore"):
            factors.append(Factor((node, *scope), np.array([log(up_to), np.log1p(-share)])))
    return NoisyWeight(factors)


def likelihood_weighting(solver: Solver, evidence: Evidence) -> Proposal:
    """Observed nodes weigh the sample. One with a likelihood is drawn in proportion to it."""
    network, graph, observed = solver.network, solver.network.graph, evidence.observed
    seen = [node for node in observed if node not in evidence.forced]
    noisy = {node for node in seen if network.variables[node].noisy_max is not None}
    causes = [network.node(name) for node in noisy for name in network.variables[node].parents]
    nodes = ancestors(graph.parents, evidence.nodes() + causes, evidence.forced | noisy)
    plain = [node for node in seen if node not in noisy]
    factors = log_factors(Binding(graph, plain, evidence).problem(evidence))
    likelihoods = likelihoods_by_node(evidence)
    factors += [Factor((), logs[observed[n]]) for n, logs in likelihoods.items() if n in observed]
    draws = forward_draws(solver, nodes, observed)
    for position, draw in enumerate(draws):
        if draw.node in likelihoods:
            draws[position], factor = _leaning(draw, likelihoods[draw.node])
            factors.append(factor)
    return Proposal(draws, [*merged(factors), *[noisy_weight(network, n, observed) for n in noisy]])


def _leaning(draw: TableDraw, likelihood: Floats) -> tuple[TableDraw, Factor]:
    """The draw with its table times the likelihood, and each row's sum as the weight."""
    logs = (log(draw.weights) + likelihood).reshape(*draw.shape, draw.size)
    scale = exponentiate(logs, -1)[..., 0]
    return TableDraw(draw.node, draw.context, logs), Factor(draw.context, scale + log(logs.sum(-1)))
