"""Putting a method together for some evidence."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from numpy.random import Generator

from bnq.errors import QueryError
from bnq.exact.conflict import impossible
from bnq.exact.solver import Solver
from bnq.model.evidence import Evidence
from bnq.model.graph import ancestors
from bnq.runtime.budget import Deadline
from bnq.sampling.batches import Batch, Core
from bnq.sampling.draws import Draw, ProductDraw, constant, draw_in_turn
from bnq.sampling.forward import forward_draws, likelihood_weighting, rejection


class Sampler(NamedTuple):
    """A method's core draws what lies above the evidence. The rest follows from its parents."""

    method: str
    core: Core
    rest: list[Draw]
    fixed: dict[int, tuple[int, int]]  # the state and size of each wanted node that cannot vary

    def batch(self, count: int, rng: Generator) -> Batch:
        return self.completed(self.core.batch(count, rng), rng)

    def completed(self, batch: Batch, rng: Generator) -> Batch:
        samples = batch.samples
        samples.update({n: constant(*fixed, batch.size) for n, fixed in self.fixed.items()})
        draw_in_turn(
            [draw for draw in self.rest if draw.node not in samples], samples, batch.size, rng
        )
        return batch

    def bytes_per_sample(self) -> int:
        draws = [*self.core.draws, *self.rest]
        widest = max([draw.size for draw in draws if isinstance(draw, ProductDraw)], default=0)
        return 64 + sum(1 + (draw.size > 128) for draw in draws) + 24 * widest


def make_sampler(solver: Solver, method: str, evidence: Evidence, wanted: Iterable[int]) -> Sampler:
    """A sampler for the `wanted` nodes, which draws no node that they do not need."""
    graph, wanted = solver.network.graph, list(wanted)
    core = _core(solver, method, evidence)
    known = {node: 0 for node, size in enumerate(graph.sizes) if size == 1} | evidence.observed
    done = known.keys() | {draw.node for draw in core.draws}
    rest = forward_draws(solver, ancestors(graph.parents, wanted, done) - done, known)
    fixed = {node: (known[node], graph.sizes[node]) for node in wanted if node in known}
    return Sampler(method, core, list(rest), fixed)


def _core(solver: Solver, method: str, evidence: Evidence) -> Core:
    network = solver.network
    if method in ("prior", "rejection", "lw"):
        if not network.is_directed:
            raise QueryError(
                f"The {method} method needs a directed network, and this one holds plain factors. "
                "Use --method gibbs, guided or exact."
            )
        if method == "prior" and not only_intervenes(evidence):
            raise QueryError(
                "Prior sampling takes no evidence but do(). Use --method rejection, which keeps "
                "the prior samples that agree with the evidence, or lw."
            )
        proposal = likelihood_weighting(solver, evidence)
        if proposal.ceiling() == -inf:
            raise impossible(solver, evidence)
        return proposal if method == "lw" else rejection(solver, evidence)

    from bnq.sampling.guided import Guide

    deadline = Deadline(solver.budget.seconds)
    guide = Guide(solver.problem((), evidence), solver.budget)
    if method == "gibbs":
        proposal = guide.rough(inf)
    else:
        proposal = guide.best() if method == "guided" else guide.exact()
    if proposal.ceiling() == -inf:
        raise impossible(solver, evidence)
    if method != "gibbs":
        return proposal

    from bnq.sampling.gibbs import Gibbs

    return Gibbs(network, guide.factors, proposal, solver.budget, deadline)


def only_intervenes(evidence: Evidence) -> bool:
    return not evidence.likelihoods and evidence.forced.issuperset(evidence.observed)


def better_methods(method: str) -> str:
    if method == "guided":
        return "Raise --memory for a closer proposal, raise -n, or try --method gibbs."
    return "Use --method guided, or exact."
