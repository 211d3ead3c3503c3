"""What likelihood weighting and guided sampling share: draws, and a weight that corrects them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.exact import Solver
from bnq.model.factors import Factor, Floats, Samples, Weight, log
from bnq.query.evidence import Evidence
from bnq.sampling.batches import SampleBlock
from bnq.sampling.draws import Draw, blank_samples, draw_in_turn


class Proposal(NamedTuple):
    """An importance sampler. A sample's weight is P(sample, evidence) over its chance here."""

    draws: Sequence[Draw]
    weights: Sequence[Weight]

    @property
    def nodes(self) -> list[int]:
        return [draw.node for draw in self.draws]

    def batch(self, count: int, rng: Generator) -> SampleBlock:
        samples = draw_in_turn(self.draws, {}, count, rng)
        return SampleBlock(samples, count, log_weights(self.weights, samples, count))

    def ceiling(self) -> float:
        """No log weight is above this."""
        return sum(weight.highest() for weight in self.weights)

    def explore(self, target: Sequence[Factor], count: int, rng: Generator) -> SampleBlock:
        """Like `batch`, but about one node of each sample takes any of its states at random.

        So states that the proposal would hardly ever try are visited, and weighted correctly.
        `target` is P(x, evidence).
        """
        exploration = 1 / (len(self.draws) + 1)
        samples: Samples = {}
        logs = np.zeros(count)
        for draw, states in zip(self.draws, blank_samples(self.draws, count)):
            draw.draw(samples, rng, states)
            wild = (rng.random(count) < exploration).nonzero()[0]
            states[wild] = rng.integers(draw.size, size=len(wild))
            samples[draw.node] = states
            logs -= log((1 - exploration) * draw.chances(samples) + exploration / draw.size)
        return SampleBlock(samples, count, logs + log_weights(target, samples, count))


def unless_impossible(solver: Solver, evidence: Evidence, proposal: Proposal) -> Proposal:
    """The proposal, unless its weights show that the evidence is impossible."""
    if proposal.ceiling() == -np.inf:
        raise solver.impossible(evidence)
    return proposal


def log_weights(weights: Sequence[Weight], samples: Samples, count: int) -> Floats:
    total = np.zeros(count)
    for weight in weights:
        total += weight.at(samples)
    return total


def effective_size(logs: Floats) -> float:
    """Kish's effective sample size, from log weights."""
    top = logs.max()
    if top == -np.inf:
        return 0.0
    weights = np.exp(logs - top)
    return float(weights.sum() ** 2 / np.square(weights).sum())
