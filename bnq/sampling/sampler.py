"""Putting a method together for some evidence."""

from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

from numpy.random import Generator

from bnq.errors import QueryError
from bnq.exact import Solver
from bnq.methods import METHODS, Method
from bnq.model.graph import ancestors
from bnq.query.evidence import Evidence
from bnq.sampling.batches import Core, SampleBlock
from bnq.sampling.draws import Draw, ProductDraw, constant, draw_in_turn
from bnq.sampling.methods.likelihood_weighting import forward_draws

_BYTES_PER_SAMPLE = 64  # for its weight and the passing arrays of a draw
_BYTES_PER_STATE = 24  # of a `ProductDraw`, which holds every state's weight for each sample
_MOST_IN_A_BYTE = 128  # states


class Sampler(NamedTuple):
    """A method's core draws what lies above the evidence. The rest follows from its parents."""

    method: Method
    core: Core
    rest: list[Draw]
    fixed: dict[int, tuple[int, int]]  # the state and size of each wanted node that cannot vary

    def batch(self, count: int, rng: Generator) -> SampleBlock:
        return self.completed(self.core.batch(count, rng), rng)

    def completed(self, batch: SampleBlock, rng: Generator) -> SampleBlock:
        """Adds the nodes that the core did not draw to its samples."""
        samples = batch.samples
        samples.update({n: constant(*fixed, batch.size) for n, fixed in self.fixed.items()})
        draw_in_turn(
            [draw for draw in self.rest if draw.node not in samples], samples, batch.size, rng
        )
        return batch

    def bytes_per_sample(self) -> int:
        draws = [*self.core.draws, *self.rest]
        widest = max([draw.size for draw in draws if isinstance(draw, ProductDraw)], default=0)
        two_byte_nodes = [draw.node for draw in draws if draw.size > _MOST_IN_A_BYTE]
        state_bytes = len(self.core.nodes) + len(self.rest) + len(two_byte_nodes)
        return _BYTES_PER_SAMPLE + state_bytes + _BYTES_PER_STATE * widest


def make_sampler(solver: Solver, name: str, evidence: Evidence, wanted: Iterable[int]) -> Sampler:
    """A sampler for the `wanted` nodes, which draws no node that they do not need."""
    graph, wanted, method = solver.network.graph, list(wanted), METHODS[name]
    if method.is_forward and not solver.network.is_directed:
        raise QueryError(
            f"The {name} method needs a directed network, and this one holds plain factors.",
            "Use {method:gibbs}, guided or exact.",
        )
    if not method.takes_findings and not only_intervenes(evidence):
        raise QueryError(
            f"{method.title.capitalize()} takes no evidence but do().",
            "Use {method:rejection}, which keeps the prior samples that agree with it, or lw.",
        )
    core = import_module(f"bnq.sampling.methods.{method.sampler}").make_core(solver, evidence)
    known = {node: 0 for node, size in enumerate(graph.sizes) if size == 1} | evidence.observed
    done = known.keys() | core.nodes
    rest = forward_draws(solver, ancestors(graph.parents, wanted, done) - done, known)
    fixed = {node: (known[node], graph.sizes[node]) for node in wanted if node in known}
    return Sampler(method, core, list(rest), fixed)


def only_intervenes(evidence: Evidence) -> bool:
    """Whether the evidence only sets variables, so that nothing has to be conditioned on."""
    return not evidence.likelihoods and evidence.forced.issuperset(evidence.observed)
