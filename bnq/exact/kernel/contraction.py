"""A plan with its numbers, and the ways to run it. All of it can be sent to a worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bnq.exact.kernel.arena import ArenaRun, Posteriors
from bnq.exact.kernel.semirings import (
    LOG_MAX,
    LOG_SUM,
    OutOfRangeError,
    Scaled,
    Semiring,
    without_underflow,
)
from bnq.exact.kernel.traceback import best_assignments, drawn_assignments
from bnq.exact.planning.plan import Plan
from bnq.model.factors import Floats, Samples, States, log

__all__ = ["Contraction", "Posteriors"]

Result = TypeVar("Result")

_SMALLEST_SAFE_LOG = -350.0  # a smaller sum of plain products may have lost terms to underflow


class Contraction(NamedTuple):
    """One slice of a problem, or all of it. `inference` describes each way to run it."""

    plan: Plan
    entries: Floats  # of all the tables, one after the other
    spans: Floats | None  # None if the entries are logarithms
    threads: int | None
    after_large_step: Callable[[int], None] | None = None
    slice_number: int = 0

    def total(self) -> Scaled:
        values, power, logarithmic = self._guarded(ArenaRun.up)
        # A view would keep the whole arena alive.
        is_in_arena = self.plan.layout.places.item(-1) >= 0
        return Scaled(values.copy() if is_in_arena else values, power, logarithmic)

    def marginals(self) -> tuple[Posteriors, Scaled]:
        def job(run: ArenaRun) -> tuple[Posteriors, Scaled]:
            total = _total_before_descent(run)
            return {} if total.is_zero() else run.marginals(), total

        return self._guarded(job, goes_down=True)

    def best(self, top: int) -> list[tuple[float, States]]:
        return best_assignments(self._start(LOG_MAX), top)

    def maxima(self) -> Floats:
        return self._start(LOG_MAX).up().logs()

    def gradients(self, count: int) -> tuple[Floats, Scaled]:
        """The logarithms of the derivatives by the first tables' entries, and the total.

        The derivatives are divided by the total, unless that is 0.
        """
        sizes = self.plan.layout.counts[:count].astype(np.intp)
        ends = sizes.cumsum()
        starts, entries = ends - sizes, self.entries[: ends[-1]]

        def job(run: ArenaRun) -> tuple[Floats, Scaled]:
            total = _total_before_descent(run)
            if total.is_zero() and not total.logarithmic:
                # Plain derivatives take their scale from the total, so these need logarithms.
                raise OutOfRangeError
            slopes = run.gradients(count, len(entries))
            if total.logarithmic:
                return slopes - total.log_unit(), total
            # Each table times its derivative must sum to 1, which settles the unknown factor.
            logs, sums = log(slopes), log(np.add.reduceat(slopes * entries, starts))
            if sums.min() < _SMALLEST_SAFE_LOG:
                sums = np.logaddexp.reduceat(logs + log(entries), starts)
            return logs - sums.repeat(sizes), total

        return self._guarded(job, goes_down=True)

    def draw(self, counts: Sequence[int], seed: int) -> Samples:
        """This slice's count of independent samples, in proportion to the product."""
        if not (count := counts[self.slice_number]):
            return {}
        rng = np.random.default_rng([seed, self.slice_number])
        return self._guarded(lambda run: drawn_assignments(run, count, rng))

    def _start(self, semiring: Semiring, goes_down: bool = False) -> ArenaRun:
        plan, entries, spans, threads, after_large_step, _ = self
        return ArenaRun(plan, entries, spans, semiring, goes_down, threads, after_large_step)

    def _guarded(self, job: Callable[[ArenaRun], Result], goes_down: bool = False) -> Result:
        """Run the job in plain floats if they can hold its numbers, and otherwise in logarithms."""
        if self.spans is None:
            return job(self._start(LOG_SUM, goes_down))
        return without_underflow(lambda semiring: job(self._start(semiring, goes_down)))


def _total_before_descent(run: ArenaRun) -> Scaled:
    """Go up, keeping every result. The total is copied, since the way down reuses arrays."""
    values, power, logarithmic = run.up(keep_results=True)
    return Scaled(values.copy(), power, logarithmic)
