"""The three things to do with a problem: sum it, find every marginal, or find the best states."""

from __future__ import annotations

from bnq.exact.arithmetic import LOG_MAX, Arithmetic, Scaled, LN2
from bnq.exact.passes import Run, without_underflow
from bnq.exact.plan import UP, UP_AND_DOWN, UP_AND_TRACEBACK
from bnq.exact.problem import Problem
from bnq.exact.traceback import States, best_assignments
from bnq.runtime.budget import Budget
import numpy as np

Posteriors = dict[int, list[float]]


def total(problem: Problem, budget: Budget) -> Scaled:
    """The product summed over all variables but the shape's `keep`."""
    tables, spans = problem.shape.padded(problem.tables, problem.spans)
    plan = problem.shape.quick_plan
    budget.require_memory(plan.memory(UP), "Exact elimination", "")
    return problem.scaled(
        without_underflow(
            lambda arithmetic: Run(plan, tables, spans, arithmetic, budget.threads).up()
        )
    )


def marginals(problem: Problem, budget: Budget) -> tuple[Posteriors, Scaled]:
    """Every variable's marginal, and the total. If that is zero there are no marginals."""
    tables, spans = problem.shape.padded(problem.tables, problem.spans)
    plan = problem.shape.quick_plan
    budget.require_memory(plan.memory(UP_AND_DOWN), "Exact elimination", "")

    def job(arithmetic: Arithmetic) -> tuple[Posteriors, Scaled]:
        run = Run(plan, tables, spans, arithmetic, budget.threads)
        result = problem.scaled(run.up(keep_results=True))
        if result.is_zero():
            return {}, result
        return {
            node: Scaled(v, 0, arithmetic.logarithmic).shares() or []
            for node, v in run.marginals().items()
        }, result

    return without_underflow(job)


def best(problem: Problem, top: int, budget: Budget) -> list[tuple[float, States]]:
    """The `top` largest non-zero entries of the product, as logarithms with their states."""
    tables, spans = problem.shape.padded(problem.tables, problem.spans)
    plan = problem.shape.quick_plan
    budget.require_memory(plan.memory(UP_AND_TRACEBACK), "Exact elimination", "")
    offset = float(problem.scaled(Scaled(np.ones(()))).logs())
    found = best_assignments(Run(plan, tables, spans, LOG_MAX, budget.threads), top)
    return [(value + offset, states) for value, states in found if offset > -np.inf]
