"""A block of samples, and the protocol of what makes one."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple, Protocol

from numpy.random import Generator

from bnq.model.factors import Floats, Integers, Samples
from bnq.sampling.draws import Draw


class NoStartError(Exception):
    """Gibbs found no state that fits the evidence."""


class Chains(NamedTuple):
    """How a Gibbs batch was made. Its sample i comes from chain i modulo `number`."""

    number: int
    r_hat: float
    burn_in: int  # sweeps
    start: dict[int, int]  # the first chain, before the sweep that made the first sample
    moves: list[dict[int, int]]  # the new states of each block in that sweep


class SampleBlock(NamedTuple):
    """Some samples, with what their method knows of them."""

    samples: Samples
    size: int
    log_weights: Floats | None = None
    tries: Integers | None = None  # rejection: the samples drawn up to and with each one kept
    chains: Chains | None = None
    numbers: Mapping[int, Floats] = {}  # the values of nodes, if they were drawn as numbers


class Core(Protocol):
    """The part in which methods differ: drawing the nodes that lie above the evidence."""

    @property
    def draws(self) -> Sequence[Draw]: ...

    @property
    def nodes(self) -> list[int]: ...
    def batch(self, count: int, rng: Generator) -> SampleBlock: ...


class TracedSample(NamedTuple):
    """One sample, kept to be explained."""

    number: int  # among those drawn, from 1
    states: dict[int, int]
    log_weight: float | None
    chains: Chains | None


def first_sample(batch: SampleBlock) -> TracedSample | None:
    """The first sample that counts for anything."""
    logs = batch.log_weights
    first = 0 if logs is None else int((logs > -inf).argmax())
    if logs is not None and logs[first] == -inf:
        return None
    return TracedSample(
        first + 1 if batch.tries is None else int(batch.tries[0]),
        {node: states.item(first) for node, states in batch.samples.items()},
        None if logs is None else float(logs[first]),
        batch.chains,
    )
