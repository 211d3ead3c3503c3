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
from bnq.sampling.diagnostics.error_bars import UNSEEN_SAMPLES, Estimates, estimates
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
_MOST_SCOUTS = 64
_SCOUT_SAMPLES = 4096
_SCOUT_TABLE = 1 << 18
_ROUNDING = 1e-9


def trusted_estimates(run: SamplerRun, estimand: Estimand, tally: Tally) -> Estimates:
    """Raises `UnreliableError`, with the cause, if the standard errors would mislead."""
    if tally.scale == -inf:
        raise run.nothing_fits()
    found = estimates(estimand.cells, tally, estimand.is_joint)
    _require_each_condition(run, estimand, found)
    core = run.sampler.core
    if not isinstance(core, Proposal):
        return found
    if found.ess < min(FEWEST_EFFECTIVE, _SMALL_RUN_SHARE * tally.samples):
        raise UnreliableError(
            f"A few samples hold nearly all the weight: {tally.samples:,} samples are worth only "
            f"{found.ess:.1f}, because the evidence is so unlikely.",
            run.sampler.method.remedy,
        )
    return _widened(run, core, estimand, tally, found)


def _require_each_condition(run: SamplerRun, estimand: Estimand, found: Estimates) -> None:
    """A condition that was never drawn must be one that cannot occur."""
    network = run.solver.network
    for number in (found.sizes == 0).nonzero()[0].tolist():
        if not run.solver.is_ruled_out(estimand.evidence_under(network, number)):
            condition = listing(map(str, estimand.condition(network, number)))
            raise UnreliableError(
                f"No sample had {condition}, so that part of the table is unknown.",
                "Raise {n}, give it as evidence with {method:guided}, or use exact.",
            )


def _widened(
    run: SamplerRun, core: Proposal, estimand: Estimand, tally: Tally, found: Estimates
) -> Estimates:
    """With the error that heavy samples could bring, had more of them been drawn."""
    cells, is_seen = estimand.cells, found.sizes > 0
    ceiling = exp(min(core.ceiling() - tally.scale, 300))
    shares = np.minimum(ceiling, found.weights) / np.where(is_seen, found.weights, 1)
    bound = cells.spread(UNSEEN_SAMPLES * shares * is_seen)
    matters = bound > np.maximum(2 * found.doubt, _NEGLIGIBLE * found.stderr)
    variance, doubt = found.variance.copy(), np.maximum(found.doubt, bound)
    numbers = cells.totals(matters).nonzero()[0].tolist()
    for number in numbers[: _MOST_SCOUTS if estimand.is_joint else 1]:
        scout = _Scout(run, core, estimand, tally, found, number)
        variance[scout.own] = np.maximum(variance[scout.own], scout.variance())
        doubt[scout.own] = np.hypot(found.doubt[scout.own], scout.shifts())
    return found._replace(variance=variance, doubt=doubt)


class _Scout:
    """A look at one distribution of a table, or at all the marginals, from near the posterior."""

    def __init__(
        self,
        run: SamplerRun,
        core: Proposal,
        estimand: Estimand,
        tally: Tally,
        found: Estimates,
        number: int,
    ) -> None:
        self._run, self._estimand, self._found, self._number = run, estimand, found, number
        start, width = estimand.cells.starts[number], estimand.cells.widths[number]
        self.own = slice(start, start + width) if estimand.is_joint else slice(None)
        self._batch = _explored(run, core, estimand, number)
        assert self._batch.log_weights is not None
        # All as logarithms: the share of the samples' total weight that each of the scout's would
        # have had, the largest share seen, and the share of the posterior that each stands for.
        total = tally.scale + log(found.weights[number])
        self._shares = log_weights(core.weights, self._batch.samples, self._batch.size) - total
        self._heaviest = log(tally.heaviest[number] / found.weights[number]) + _ROUNDING
        self._masses = self._batch.log_weights - total + log(tally.samples / self._batch.size)

    def variance(self) -> Floats:
        """The variance from samples no heavier than those seen, in their true proportions."""
        p = self._found.p[self.own]
        scale, shares = self._sum(self._shares, self._shares <= self._heaviest)
        spread: Floats = np.maximum(shares * (1 - p) ** 2 + (1 - shares) * p**2, 0)
        return exp(min(scale, 0)) * spread

    def shifts(self) -> Floats:
        """How far the heavier ones would move each cell. Raises if that is too far."""
        found = self._found
        scale, shares = self._sum(0.0, self._shares > self._heaviest)
        missed = exp(scale - np.logaddexp(scale, 0))
        shifts: Floats = missed * np.abs(shares - found.p[self.own])
        allowed = min(_MOST_MISSED + 2 * UNSEEN_SAMPLES / found.sizes[self._number], 0.9)
        if missed > allowed or (shifts > _LARGEST_SHIFT + 3 * found.stderr[self.own]).any():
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
            return -inf, tally.a[self.own]
        total = self._estimand.cells.totals(tally.a)[self._number]
        return tally.scale + log(total), tally.a[self.own] / total


def _explored(run: SamplerRun, core: Proposal, estimand: Estimand, number: int) -> SampleBlock:
    """The scout's samples, under the condition of distribution `number` if it has one."""

    solver, rng = run.solver, run.side_stream(1)
    evidence = estimand.evidence_under(solver.network, number)
    guide = Guide(solver.problem((), evidence), solver.budget)
    is_own = not run.sampler.method.is_forward and not estimand.query.conditions
    proposal = core if is_own else guide.rough(_SCOUT_TABLE)
    batch = proposal.explore(guide.factors, min(_SCOUT_SAMPLES, run.block), rng)
    for node, size in enumerate(solver.network.graph.sizes):
        if size == 1 or node in evidence.observed:
            batch.samples[node] = constant(evidence.observed.get(node, 0), size, batch.size)
    return run.sampler.completed(batch, rng)
