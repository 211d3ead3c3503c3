"""Independent draws from the posterior."""

from collections.abc import Sequence
from typing import NamedTuple

from numpy.random import Generator

from bnq.exact import FactorProduct, Solver, draw, total
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget
from bnq.sampling.batches import Core, SampleBlock
from bnq.sampling.draws import Draw
from bnq.sampling.log_factors import state_type
from bnq.sampling.methods.guided import Guide
from bnq.sampling.methods.importance import unless_impossible


class ExactDraws(NamedTuple):
    """Draws by the exact engine, which simplifies and slices, and so does all that a query can."""

    problem: FactorProduct
    budget: Budget
    nodes: list[int]
    draws: Sequence[Draw] = ()

    def batch(self, count: int, rng: Generator) -> SampleBlock:
        samples, sizes = draw(self.problem, self.budget, count, rng), self.problem.shape.sizes
        return SampleBlock(
            {n: states.astype(state_type(sizes[n])) for n, states in samples.items()}, count
        )


def make_core(solver: Solver, evidence: Evidence) -> Core:
    """A small problem becomes a table for each draw, which is several times as fast."""
    problem, budget = solver.problem((), evidence), solver.budget
    if proposal := Guide(problem, budget).tabulated():
        return unless_impossible(solver, evidence, proposal)
    if total(problem, budget).is_zero():
        raise solver.impossible(evidence)
    nodes = sorted(set().union(*problem.shape.scopes))
    return ExactDraws(problem, Budget(budget.memory, budget.timeout, budget.jobs), nodes)
