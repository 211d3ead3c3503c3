"""From a query to its sampled answer."""

import time
from functools import partial
from math import ceil

from numpy.random import Generator

from bnq.errors import BudgetError, QueryError, UnreliableError
from bnq.exact import Solver
from bnq.methods import DEFAULT_SAMPLES
from bnq.query.answers import Answer
from bnq.query.reading import Query
from bnq.runtime.budget import current_deadline, format_seconds
from bnq.sampling.batches import SampleBlock, TracedSample, first_sample
from bnq.sampling.diagnostics.error_bars import Estimates
from bnq.sampling.diagnostics.estimand import Estimand
from bnq.sampling.diagnostics.tally import Tally
from bnq.sampling.diagnostics.trust import trusted_estimates
from bnq.sampling.run import SamplerRun
from bnq.sampling.sampler import make_sampler

_MARGIN = 1.1  # on the samples that a precision seems to need, so that one more round will do
_MOST_GROWTH = 30  # of the samples in one round
_RETRY_GROWTH = 4  # of the samples, after an estimate was refused
_RETRY_SHARE = 0.02  # of the time budget, for trying to outgrow a refusal
_FAIR_TRIAL_SECONDS = 0.3  # before the pace so far is taken to predict the rest


def estimate(
    solver: Solver,
    query: Query,
    method: str,
    n: int | None,
    seed: int | None,
    precision: float | None,
    explain: bool,
) -> Answer:
    """Answer from `n` samples, and then from as many more as `precision` needs."""
    if query.kind == "assignments":
        raise QueryError(
            f"A sampler cannot prove an assignment the best, so {method} does not answer MPE or "
            "MAP.",
            "Use {method:exact}, or ask for a table such as P(A, B | ...).",
        )
    estimator = _Estimator(solver, query, method, seed, explain)
    estimator.draw(n or DEFAULT_SAMPLES)
    estimates = estimator.judge() if precision is None else estimator.refine(precision)
    answer = estimator.estimand.answer(estimator.run, estimator.tally, estimates)
    if estimator.traced is not None:
        from bnq.sampling.trace import trace_of

        answer.explanation = trace_of(estimator.run, estimator.traced)
    return answer


def _digest(
    estimand: Estimand, explain: bool, batch: SampleBlock, rng: Generator
) -> tuple[Tally, TracedSample | None]:
    """What a worker hands back for a block: its tally, and a sample to explain if one is wanted."""
    traced = first_sample(batch) if explain else None
    return estimand.tally(batch, rng), traced


class _Estimator:
    """The samples drawn for one query so far."""

    def __init__(
        self, solver: Solver, query: Query, method: str, seed: int | None, explain: bool
    ) -> None:
        self._deadline = current_deadline()
        self._explain = explain
        self._seconds = 0.0
        self.estimand = Estimand(solver, query)
        self.tally = self.estimand.cells.empty_tally()
        self.traced: TracedSample | None = None
        sampler = make_sampler(solver, method, query.evidence, self.estimand.nodes)
        self.run = SamplerRun(solver, query.evidence, sampler, seed)

    def draw(self, n: int) -> None:
        began, before = time.monotonic(), self.tally.samples
        digest = partial(_digest, self.estimand, self._explain)
        for tally, traced in self.run.digests(n, digest):
            self.tally = self.tally.plus(tally)
            self.traced = self.traced or traced
            self.run.solver.budget.report("Sampling", self.tally.samples - before, n)
        self._seconds += time.monotonic() - began

    def judge(self) -> Estimates:
        return trusted_estimates(self.run, self.estimand, self.tally)

    def refine(self, precision: float) -> Estimates:
        """Draw more until no standard error is above `precision`."""
        while True:
            try:
                estimates = self.judge()
            except UnreliableError:
                if self._seconds * _RETRY_GROWTH > _RETRY_SHARE * self._deadline.seconds:
                    raise
                self.draw(self.tally.samples * (_RETRY_GROWTH - 1))
                continue
            worst = float(self.estimand.standard_errors(estimates).max(initial=0))
            if worst <= precision:
                return estimates
            # The variance falls as 1 / n. So does the doubt, although it is not a square.
            share = precision / self.estimand.unit
            variance = float(estimates.variance[self.estimand.reported].max())
            growth = _MARGIN * max(worst / precision, variance / share / share)
            self._require_time(growth, worst, precision)
            self.draw(ceil(self.tally.samples * (min(growth, _MOST_GROWTH) - 1)))

    def _require_time(self, growth: float, worst: float, precision: float) -> None:
        needed, remaining = self._seconds * (growth - 1), self._deadline.remaining()
        if needed > remaining and self._seconds > min(_FAIR_TRIAL_SECONDS, remaining):
            raise BudgetError(
                f"After {self.tally.samples:,} samples the largest standard error is {worst:.2g}. "
                f"Reaching {precision:g} would take about {format_seconds(needed)}, and the budget "
                f"is {format_seconds(self._deadline.seconds)}.",
                "Ask for less precision, raise {timeout}, or use {method:exact}.",
            )
