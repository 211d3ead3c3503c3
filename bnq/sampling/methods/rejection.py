"""Prior sampling, and rejection sampling, which keeps the samples that agree with the evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.exact import Solver
from bnq.model.factors import Factor, Integers, Samples, States
from bnq.model.graph import ancestors
from bnq.query.evidence import Evidence
from bnq.sampling.batches import SampleBlock
from bnq.sampling.draws import Draw, draw_in_turn
from bnq.sampling.methods import likelihood_weighting
from bnq.sampling.methods.likelihood_weighting import forward_draws, likelihoods_by_node


class Agreement(NamedTuple):
    """Whether a sample agrees with some findings. A likelihood is the chance that it does."""

    observed: States
    likelihoods: list[Factor]

    def holds(self, samples: Samples, count: int, rng: Generator) -> Integers:
        agrees = np.ones(count, bool)
        for node, state in self.observed.items():
            agrees &= samples[node] == state
        for chances in self.likelihoods:
            agrees &= rng.random(count) < chances.at(samples)
        return agrees.view(np.int8)


class Rejection(NamedTuple):
    """Draws forward, and keeps the samples that pass the `test`."""

    draws: Sequence[Draw]
    test: Agreement

    @property
    def nodes(self) -> list[int]:
        return [draw.node for draw in self.draws]

    def batch(self, count: int, rng: Generator) -> SampleBlock:
        """Those of `count` samples that agree with the evidence."""
        samples = draw_in_turn(self.draws, {}, count, rng)
        kept = self.test.holds(samples, count, rng).nonzero()[0]
        samples = {node: states.take(kept) for node, states in samples.items()}
        return SampleBlock(samples, len(kept), tries=kept + 1)


def make_core(solver: Solver, evidence: Evidence) -> Rejection:
    """Observed nodes are drawn like the rest. Only those set by do() are not."""
    likelihood_weighting.make_core(solver, evidence)  # refuses what is plainly impossible
    forced = {node: evidence.observed[node] for node in evidence.forced}
    seen = {node: state for node, state in evidence.observed.items() if node not in forced}
    nodes = ancestors(solver.network.graph.parents, evidence.nodes(), forced)
    weights = likelihoods_by_node(evidence).items()
    chances = [Factor((n,), np.exp(logs - logs.max())) for n, logs in weights if n not in forced]
    return Rejection(forward_draws(solver, nodes, forced), Agreement(seen, chances))
