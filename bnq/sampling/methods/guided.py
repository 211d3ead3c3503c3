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
from bnq.sampling.methods.importance import Proposal, effective_size, log_weights, possible
from bnq.sampling.methods.mini_buckets import LARGEST_TABLE_DRAW, Bucket, BucketPlan, eliminate

_SECONDS_PER_ENTRY = 8e-9
_WORTH_A_SEARCH = 0.05  # seconds
_QUICK_WORK = 1 << 21
_FIRST_LIMIT = 1 << 12
_GROWTH = 8
_PILOT_SAMPLES = 1000
_GOOD_SHARE = 0.5  # of effective samples; a larger proposal could at best halve the work
_ROUGH_SHARE = 0.05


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
        self._latest: tuple[list[int], float, BucketPlan] | None = None
        self._scopes = [factor.scope for factor in self.factors]

    def tabulated(self) -> Proposal | None:
        """The exact proposal, if that is quick to make."""
        is_quick = self._work(self._quick_order) <= _QUICK_WORK
        return self._build(self._whole) if is_quick and self._whole else None

    def best(self) -> Proposal:
        """The exact proposal if it fits; otherwise as large a one as helps and fits."""
        if self._whole is None or not self._is_affordable(self._whole):
            return self._grown(self._order, _GOOD_SHARE, self._budget.memory)
        return self._build(self._whole)

    def rough(self, largest: float) -> Proposal:
        """A quick one, for looking around. No table grows past `largest` entries."""
        return self._grown(self._quick_order, _ROUGH_SHARE, largest)

    @cached_property
    def _whole(self) -> BucketPlan | None:
        """The layout that splits no bucket, if that fits in memory."""
        layout = self._layout(self._order, self._budget.memory)
        return layout if layout.is_exact and layout.memory(0) <= self._budget.memory else None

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
        layout = self._layout(order, self._budget.memory)
        return layout.work if layout.is_exact else inf

    def _is_affordable(self, layout: BucketPlan) -> bool:
        is_quick = layout.work <= max(_QUICK_WORK, self._budget.seconds / 4 / _SECONDS_PER_ENTRY)
        return is_quick and layout.memory(0) <= self._budget.memory

    def _layout(self, order: list[int], limit: float) -> BucketPlan:
        if self._latest is None or self._latest[:2] != (order, limit):
            self._latest = order, limit, BucketPlan(self._scopes, self._shape.sizes, order, limit)
        return self._latest[2]

    def _grown(self, order: list[int], wanted_share: float, largest: float) -> Proposal:
        """The first of ever larger proposals whose pilot run is good enough, or else the last."""
        proposal = None
        for layout in self._affordable_layouts(order, largest):
            proposal = None  # two need not fit in memory together
            proposal = self._build(layout)
            if layout.is_exact or _effective_share(proposal) >= wanted_share:
                break
        # The smallest proposal is about as large as the network, which is in memory already.
        return proposal or self._build(self._layout(order, 1))

    def _affordable_layouts(self, order: list[int], largest: float) -> Iterator[BucketPlan]:
        def fitting(limit: int, above: int) -> tuple[int, BucketPlan | None]:
            while limit > above:
                layout = self._layout(order, limit)
                if self._is_affordable(layout):
                    return limit, layout
                limit //= 2
            return limit, None

        limit, layout = fitting(_FIRST_LIMIT, 0)
        while layout is not None:
            yield layout
            limit, layout = fitting(int(min(limit * _GROWTH, largest)), limit)

    def _build(self, layout: BucketPlan) -> Proposal:
        budget = self._budget
        tabulated = LARGEST_TABLE_DRAW
        while tabulated and layout.memory(tabulated) > budget.memory:
            tabulated //= 8
        done = 0

        def on_bucket(bucket: Bucket) -> None:
            nonlocal done
            done += sum(part.entries for part in bucket.parts)
            budget.report("Eliminating", done, layout.work)
            check_time()

        draws, splits, leftovers = eliminate(self.factors, layout, tabulated, on_bucket)
        bound = Factor((), np.array(sum(factor.highest() for factor in leftovers)))
        return Proposal(draws, [bound, *[_Shortfall(*split) for split in splits]])


def make_core(solver: Solver, evidence: Evidence) -> Proposal:
    return possible(solver, evidence, Guide(solver.problem((), evidence), solver.budget).best())


def _effective_share(proposal: Proposal) -> float:
    """From a pilot run with a seed of its own, so that every seed gets the same proposal."""
    samples = draw_in_turn(proposal.draws, {}, _PILOT_SAMPLES, np.random.default_rng(0))
    return effective_size(log_weights(proposal.weights, samples, _PILOT_SAMPLES)) / _PILOT_SAMPLES
