"""Deciding whether an estimate can be trusted, and widening its errors for what was never drawn.

Weighted samples that never met the explanation that matters look healthy: their weights are
even, and their effective size is large. Only a look from outside can tell. So unless a bound on
the weights rules that out, a second sampler, the scout, finds what the heavy samples hold.
"""

from math import exp, inf, log

import numpy as np
from numpy.typing import NDArray

from bnq.errors import UnreliableError, listing
from bnq.model.factors import Floats
from bnq.sampling.batches import SampleBlock
from bnq.sampling.diagnostics.error_bars import UNSEEN_SAMPLES, Estimates, ratio_estimates
from bnq.sampling.diagnostics.estimand import Estimand
from bnq.sampling.diagnostics.tally import Tally
from bnq.sampling.draws import constant
from bnq.sampling.methods.guided import Guide
from bnq.sampling.methods.importance import Proposal, log_weights
from bnq.sampling.run import SamplerRun

FEWEST_EFFECTIVE = 50
_SMALL_RUN_SHARE = 0.2  # a run too small to reach that is accepted if this share is effective
_MOST_MISSED = 0.1  # of the posterior
_LARGEST_SHIFT = 0.02  # of one probability, beyond three standard errors
_NEGLIGIBLE = 0.3  # of a standard error
_MOST_MISSED_OF_FEW = 0.9  # of the posterior, however few the effective samples are
_LARGEST_EXPONENT = 300  # A ratio of weights is cut off here, so that it cannot overflow.
_MOST_SCOUTS = 64
_SCOUT_SAMPLES = 4096
_SCOUT_TABLE = 1 << 18
_ROUNDING = 1e-9


def trusted_estimates(run: SamplerRun, estimand: Estimand, tally: Tally) -> Estimates:
    """Raises `UnreliableError`, with the cause, if the standard errors would mislead."""
    if tally.scale == -inf:
        raise run.nothing_fits()
    estimates = ratio_estimates(estimand.cells, tally, estimand.is_joint)
    _require_each_condition(run, estimand, estimates)
    core = run.sampler.core
    if not isinstance(core, Proposal):
        return estimates
    if estimates.ess < min(FEWEST_EFFECTIVE, _SMALL_RUN_SHARE * tally.samples):
        raise UnreliableError(
            f"A few samples hold nearly all the weight: {tally.samples:,} samples are worth only "
            f"{estimates.ess:.1f}, because the evidence is so unlikely.",
            run.sampler.method.remedy,
        )
    return _widened(run, core, estimand, tally, estimates)


def _require_each_condition(run: SamplerRun, estimand: Estimand, estimates: Estimates) -> None:
    """A condition that was never drawn must be one that cannot occur."""
    network = run.solver.network
    for number in (estimates.sizes == 0).nonzero()[0].tolist():
        if not run.solver.is_ruled_out(estimand.evidence_under(network, number)):
            condition = listing(map(str, estimand.condition(network, number)))
            raise UnreliableError(
                f"No sample had {condition}, so that part of the table is unknown.",
                "Raise {n}, give it as evidence with {method:guided}, or use exact.",
            )


def _widened(
    run: SamplerRun, core: Proposal, estimand: Estimand, tally: Tally, estimates: Estimates
) -> Estimates:
    """The estimates, with the error that heavy samples could bring had more been drawn."""
    cells, is_seen = estimand.cells, estimates.sizes > 0
    ceiling = exp(min(core.ceiling() - tally.scale, _LARGEST_EXPONENT))
    shares = np.minimum(ceiling, estimates.weights) / np.where(is_seen, estimates.weights, 1)
    bound = cells.spread(UNSEEN_SAMPLES * shares * is_seen)
    matters = bound > np.maximum(2 * estimates.doubt, _NEGLIGIBLE * estimates.stderr)
    variance, doubt = estimates.variance.copy(), np.maximum(estimates.doubt, bound)
    numbers = cells.totals(matters).nonzero()[0].tolist()
    for number in numbers[: _MOST_SCOUTS if estimand.is_joint else 1]:
        scout = _Scout(run, core, estimand, tally, estimates, number)
        variance[scout.cell_range] = np.maximum(variance[scout.cell_range], scout.variance())
        doubt[scout.cell_range] = np.hypot(estimates.doubt[scout.cell_range], scout.shifts())
    return estimates._replace(variance=variance, doubt=doubt)


class _Scout:
    """A look at one distribution of a table, or at all the marginals, from near the posterior."""

    def __init__(
        self,
        run: SamplerRun,
        core: Proposal,
        estimand: Estimand,
        tally: Tally,
        estimates: Estimates,
        number: int,
    ) -> None:
        self._run, self._estimand, self._estimates, self._number = run, estimand, estimates, number
        start, width = estimand.cells.starts[number], estimand.cells.widths[number]
        self.cell_range = slice(start, start + width) if estimand.is_joint else slice(None)
        self._batch = _explored(run, core, estimand, number)
        assert self._batch.log_weights is not None
        # All as logarithms: the share of the samples' total weight that each of the scout's would
        # have had, the largest share seen, and the share of the posterior that each stands for.
        total = tally.scale + log(estimates.weights[number])
        self._shares = log_weights(core.weights, self._batch.samples, self._batch.size) - total
        self._heaviest = log(tally.heaviest[number] / estimates.weights[number]) + _ROUNDING
        self._masses = self._batch.log_weights - total + log(tally.samples / self._batch.size)

    def variance(self) -> Floats:
        """The variance from samples no heavier than those seen, in their true proportions."""
        p = self._estimates.p[self.cell_range]
        scale, shares = self._sum(self._shares, self._shares <= self._heaviest)
        spread: Floats = np.maximum(shares * (1 - p) ** 2 + (1 - shares) * p**2, 0)
        return exp(min(scale, 0)) * spread

    def shifts(self) -> Floats:
        """How far the heavier ones would move each cell. Raises if that is too far."""
        estimates = self._estimates
        scale, shares = self._sum(0.0, self._shares > self._heaviest)
        missed = exp(scale - np.logaddexp(scale, 0))
        shifts: Floats = missed * np.abs(shares - estimates.p[self.cell_range])
        by_chance = 2 * UNSEEN_SAMPLES / estimates.sizes[self._number]
        allowed = min(_MOST_MISSED + by_chance, _MOST_MISSED_OF_FEW)
        if (
            missed > allowed
            or (shifts > _LARGEST_SHIFT + 3 * estimates.stderr[self.cell_range]).any()
        ):
            raise UnreliableError(
                f"The samples missed about {min(missed, 0.99):.0%} of the posterior: some "
                "explanations fit the evidence far better than any that was drawn, but are too "
                "rare to come up.",
                self._run.sampler.method.remedy,
            )
        return shifts

    def _sum(self, logs: Floats | float, chosen: NDArray[np.bool_]) -> tuple[float, Floats]:
        """The log of the chosen samples' total of mass times e ** `logs`, and each cell's share."""
        weighted = self._batch._replace(log_weights=np.where(chosen, self._masses + logs, -inf))
        tally = self._estimand.tally(weighted, self._run.side_stream(2))
        if tally.scale == -inf:
            return -inf, tally.weights[self.cell_range]
        total = self._estimand.cells.totals(tally.weights)[self._number]
        return tally.scale + log(total), tally.weights[self.cell_range] / total


def _explored(run: SamplerRun, core: Proposal, estimand: Estimand, number: int) -> SampleBlock:
    """The scout's samples, under the condition of distribution `number` if it has one."""
    solver, rng = run.solver, run.side_stream(1)
    evidence = estimand.evidence_under(solver.network, number)
    guide = Guide(solver.problem((), evidence), solver.budget)
    can_reuse_core = not run.sampler.method.is_forward and not estimand.query.conditions
    proposal = core if can_reuse_core else guide.rough(_SCOUT_TABLE)
    batch = proposal.explore(guide.factors, min(_SCOUT_SAMPLES, run.block), rng)
    for node, size in enumerate(solver.network.graph.sizes):
        if size == 1 or node in evidence.observed:
            batch.samples[node] = constant(evidence.observed.get(node, 0), size, batch.size)
    return run.sampler.completed(batch, rng)
