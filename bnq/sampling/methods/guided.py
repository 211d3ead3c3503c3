"""Proposals from elimination: exact where that fits in memory, and otherwise from mini-buckets."""

from collections.abc import Iterator
from functools import cached_property, partial
from math import inf
from typing import NamedTuple

import numpy as np

from bnq.exact import FactorProduct, Solver, elimination_order
from bnq.model.factors import Factor, Floats, Samples
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget, check_time
from bnq.sampling.draws import ProductDraw, draw_in_turn
from bnq.sampling.log_factors import log_factors
from bnq.sampling.methods.importance import Proposal, effective_size, log_weights, unless_impossible
from bnq.sampling.methods.mini_buckets import LARGEST_TABLE_DRAW, Bucket, BucketPlan, eliminate

_SECONDS_PER_ENTRY = 8e-9
_WORTH_A_SEARCH = 0.05  # seconds
_QUICK_WORK = 1 << 21  # entries
_FIRST_LIMIT = 1 << 12  # entries of a mini-bucket
_GROWTH = 8  # of that limit, from one proposal to the next
_PILOT_SAMPLES = 1000
_GOOD_SHARE = 0.5  # of effective samples; a larger proposal could at best halve the work
_ROUGH_SHARE = 0.05  # which is enough for a look around


class _Shortfall(NamedTuple):
    """A split bucket's true sum over the bound that its messages claimed."""

    bucket: ProductDraw
    messages: list[Factor]

    def at(self, samples: Samples) -> Floats:
        totals = self.bucket.log_totals(samples)
        claimed = log_weights(self.messages, samples, len(totals))
        return np.subtract(totals, claimed, totals, where=totals > -np.inf)

    def highest(self) -> float:
        return 0.0


class Guide:
    """Makes proposals for the product of a problem's tables, within a budget."""

    def __init__(self, problem: FactorProduct, budget: Budget) -> None:
        self.factors = log_factors(problem)
        self._shape = problem.shape
        self._budget = budget
        self._cached_plan: tuple[list[int], float, BucketPlan] | None = None
        self._scopes = [factor.scope for factor in self.factors]

    def tabulated(self) -> Proposal | None:
        """The exact proposal, if that is quick to make."""
        is_quick = self._work(self._quick_order) <= _QUICK_WORK
        return self._build(self._exact_plan) if is_quick and self._exact_plan else None

    def best(self) -> Proposal:
        """The exact proposal if it fits; otherwise as large a one as helps and fits."""
        if self._exact_plan is None or not self._is_affordable(self._exact_plan):
            return self._smallest_good_proposal(self._order, _GOOD_SHARE, self._budget.memory)
        return self._build(self._exact_plan)

    def rough(self, largest: float) -> Proposal:
        """A quick one, for looking around. No table grows past `largest` entries."""
        return self._smallest_good_proposal(self._quick_order, _ROUGH_SHARE, largest)

    @cached_property
    def _exact_plan(self) -> BucketPlan | None:
        """The plan that splits no bucket, if that fits in memory."""
        plan = self._bucket_plan(self._order, self._budget.memory)
        return plan if plan.is_exact and plan.memory(0) <= self._budget.memory else None

    @cached_property
    def _quick_order(self) -> list[int]:
        return elimination_order(self._scopes, self._shape.sizes)

    @cached_property
    def _order(self) -> list[int]:
        """Found with effort in proportion to the work that it could save."""
        if self._work(self._quick_order) <= _QUICK_WORK:
            return self._quick_order
        search = partial(elimination_order, self._shape.scopes, self._shape.sizes, ())
        order = search(0)
        seconds = min(self._work(order), self._budget.memory / 8) * _SECONDS_PER_ENTRY / 4
        return order if seconds < _WORTH_A_SEARCH else search(seconds)

    def _work(self, order: list[int]) -> float:
        """The entries of an exact elimination in this order, or infinity if it does not fit."""
        plan = self._bucket_plan(order, self._budget.memory)
        return plan.work if plan.is_exact else inf

    def _is_affordable(self, plan: BucketPlan) -> bool:
        is_quick = plan.work <= max(_QUICK_WORK, self._budget.seconds / 4 / _SECONDS_PER_ENTRY)
        return is_quick and plan.memory(0) <= self._budget.memory

    def _bucket_plan(self, order: list[int], limit: float) -> BucketPlan:
        if self._cached_plan is None or self._cached_plan[:2] != (order, limit):
            self._cached_plan = (
                order,
                limit,
                BucketPlan(self._scopes, self._shape.sizes, order, limit),
            )
        return self._cached_plan[2]

    def _smallest_good_proposal(
        self, order: list[int], wanted_share: float, largest: float
    ) -> Proposal:
        """The first of ever larger proposals whose pilot run is good enough, or else the last."""
        proposal = None
        for plan in self._affordable_plans(order, largest):
            proposal = None  # two need not fit in memory together
            proposal = self._build(plan)
            if plan.is_exact or _effective_share(proposal) >= wanted_share:
                break
        # The smallest proposal is about as large as the network, which is in memory already.
        return proposal or self._build(self._bucket_plan(order, 1))

    def _affordable_plans(self, order: list[int], largest: float) -> Iterator[BucketPlan]:
        """Plans with ever larger mini-buckets, for as long as the budget allows."""

        def fitting(limit: int, above: int) -> tuple[int, BucketPlan | None]:
            while limit > above:
                plan = self._bucket_plan(order, limit)
                if self._is_affordable(plan):
                    return limit, plan
                limit //= 2
            return limit, None

        limit, plan = fitting(_FIRST_LIMIT, 0)
        while plan is not None:
            yield plan
            limit, plan = fitting(int(min(limit * _GROWTH, largest)), limit)

    def _build(self, plan: BucketPlan) -> Proposal:
        """Runs the elimination, and tabulates as many of its draws as memory allows."""
        budget = self._budget
        tabulated = LARGEST_TABLE_DRAW
        while tabulated and plan.memory(tabulated) > budget.memory:
            tabulated //= 8
        done = 0

        def on_bucket(bucket: Bucket) -> None:
            nonlocal done
            done += sum(part.entries for part in bucket.parts)
            budget.report("Eliminating", done, plan.work)
            check_time()

        draws, splits, leftovers = eliminate(self.factors, plan, tabulated, on_bucket)
        bound = Factor((), np.array(sum(factor.highest() for factor in leftovers)))
        return Proposal(draws, [bound, *[_Shortfall(*split) for split in splits]])


def make_core(solver: Solver, evidence: Evidence) -> Proposal:
    return unless_impossible(
        solver, evidence, Guide(solver.problem((), evidence), solver.budget).best()
    )


def _effective_share(proposal: Proposal) -> float:
    """From a pilot run with a seed of its own, so that every seed gets the same proposal."""
    samples = draw_in_turn(proposal.draws, {}, _PILOT_SAMPLES, np.random.default_rng(0))
    return effective_size(log_weights(proposal.weights, samples, _PILOT_SAMPLES)) / _PILOT_SAMPLES
