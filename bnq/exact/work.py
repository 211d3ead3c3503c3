"""A plan with its numbers, and the three ways to run it. All of it can be sent to a worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from bnq.exact.arithmetic import LOG_MAX, Arithmetic, Scaled, shares
from bnq.exact.passes import Run, without_underflow
from bnq.exact.plan import Plan, Step
from bnq.exact.traceback import States, best_assignments
from bnq.model.parts import Floats
from bnq.runtime.budget import Deadline

Posteriors = dict[int, list[float]]


class Work(NamedTuple):
    plan: Plan
    tables: list[Floats]
    spans: list[float] | None
    threads: int | None
    after_large_step: Callable[[Step], None] | None = None

    def start(self, arithmetic: Arithmetic) -> Run:
        plan, tables, spans, threads, after_large_step = self
        return Run(plan, tables, spans, arithmetic, threads, after_large_step)

    def total(self) -> Scaled:
        return without_underflow(lambda arithmetic: self.start(arithmetic).up())

    def marginals(self) -> tuple[Posteriors, Scaled]:
        return without_underflow(self._marginals)

    def best(self, top: int, seconds: float) -> list[tuple[float, States]]:
        return best_assignments(self.start(LOG_MAX), top, Deadline(seconds))

    def _marginals(self, arithmetic: Arithmetic) -> tuple[Posteriors, Scaled]:
        run = self.start(arithmetic)
        total = run.up(keep_results=True)
        if total.is_zero():
            return {}, total
        found = run.marginals().items()
        return {node: shares(weights, total.logarithmic) for node, weights in found}, total
