"""The three things to do with a problem: sum it, find every marginal, or find the best states.

A tiny problem needs no plan, and a light one runs on the first plan found. A heavy one is
simplified, then planned with care, and then cut into slices if it does not fit in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial, reduce
from heapq import nlargest
from math import inf, prod
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from bnq.exact import tiny
from bnq.exact.arithmetic import Scaled
from bnq.exact.plan import UP, UP_AND_DOWN, UP_AND_TRACEBACK, Pace, Plan, Step
from bnq.exact.planner import best_plan, is_light, require_affordable
from bnq.exact.problem import Problem, Shape
from bnq.exact.traceback import States
from bnq.exact.work import Posteriors, Work
from bnq.runtime.budget import Budget, Deadline

if TYPE_CHECKING:
    from bnq.exact.simplify import Origins

Result = TypeVar("Result")
Parts = Iterable[tuple[States, Result]]  # each slice's fixed states, and its result


def total(problem: Problem, budget: Budget) -> Scaled:
    """The product summed over all variables but the shape's `keep`."""
    if labels := problem.tiny_labels():
        return problem.scaled(Scaled(tiny.total(labels, problem.tables)))
    problem, origins, parts = _run(Work.total, problem, UP, budget)
    result = problem.scaled(reduce(Scaled.plus, (part for _, part in parts)))
    return result if origins is None else origins.table(result)


def marginals(problem: Problem, budget: Budget) -> tuple[Posteriors, Scaled]:
    """Every variable's marginal, and the total. If that is zero they mean nothing."""
    if labels := problem.tiny_labels():
        found, whole = tiny.marginals(labels, problem.tables)
        return found, problem.scaled(whole)
    problem, origins, parts = _run(Work.marginals, problem, UP_AND_DOWN, budget)
    found, whole = reduce(_mixed, (_placed(*part, problem) for part in parts))
    whole = problem.scaled(whole)
    return (found if origins is None or whole.is_zero() else origins.marginals(found)), whole


def best(problem: Problem, top: int, budget: Budget) -> list[tuple[float, States]]:
    """The `top` largest non-zero entries of the product, as logarithms with their states."""
    if labels := problem.tiny_labels():
        found, origins = tiny.best(labels, problem.tables, top), None
    else:
        job = partial(Work.best, top=top, seconds=budget.seconds)
        problem, origins, parts = _run(job, problem, UP_AND_TRACEBACK, budget)
        every = ((value, states | fixed) for fixed, part in parts for value, states in part)
        found = nlargest(top, every, key=lambda pair: pair[0])
    constant = problem.scaled(Scaled(np.ones(()))).log_number()
    if constant == -inf:
        return []
    return [
        (value + constant, states if origins is None else origins.assignment(states))
        for value, states in found
    ]


def predicted_seconds(problem: Problem, pace: Pace, budget: Budget) -> float:
    """What the task would take if memory were ample. The search for its plan is not wasted."""
    if not is_light(problem.shape, pace, budget):
        from bnq.exact.simplify import simplified

        problem, _ = simplified(problem)
    return best_plan(problem.shape, pace, budget).seconds(pace)


def require_feasible(shape: Shape, pace: Pace, budget: Budget) -> None:
    """Refuse a shape now, before any work goes into making its tables."""
    if not is_light(shape, pace, budget):
        from bnq.exact.slicing import sliced_to_fit

        sliced_to_fit(best_plan(shape, pace, budget), pace, budget)


def _run(
    job: Callable[[Work], Result], problem: Problem, pace: Pace, budget: Budget
) -> tuple[Problem, Origins | None, Parts[Result]]:
    """The problem that was run in the end, the way back from it, and the results."""
    if is_light(problem.shape, pace, budget):
        plan = problem.shape.quick_plan
        if budget.timeout is not None:
            require_affordable(plan, pace, budget)
        return problem, None, [({}, job(_work(problem, plan, budget)))]

    from bnq.exact.simplify import simplified
    from bnq.exact.slicing import run_slices, sliced_to_fit

    problem, origins = simplified(problem)
    slices = sliced_to_fit(best_plan(problem.shape, pace, budget), pace, budget)
    work = _work(problem, slices.plan, budget)
    if slices.fixed:
        return problem, origins, run_slices(job, work, slices, pace, budget)
    try:
        watched = work._replace(after_large_step=_watcher(slices.plan, pace, budget))
        return problem, origins, [({}, job(watched))]
    finally:
        budget.report("Eliminating", 1, 1)


def _work(problem: Problem, plan: Plan, budget: Budget) -> Work:
    return Work(plan, *problem.shape.padded(problem.tables, problem.spans), budget.jobs)


def _watcher(plan: Plan, pace: Pace, budget: Budget) -> Callable[[Step], None]:
    """Reports progress after each large step, and stops a run that outlasts its prediction."""
    deadline, done = Deadline(budget.seconds), 0
    again = plan.steps[: plan.stretches[-1].start]
    steps = plan.steps * (2 if pace is UP_AND_DOWN else 1) + again
    whole = sum(_entries(step) for step in steps if step.is_large)

    def after(step: Step) -> None:
        nonlocal done
        done += _entries(step)
        budget.report("Eliminating", done, whole)
        deadline.check()

    return after


def _entries(step: Step) -> int:
    return prod(step.left_shape) + prod(step.right_shape) + prod(step.shape)


def _placed(
    fixed: States, part: tuple[Posteriors, Scaled], problem: Problem
) -> tuple[Posteriors, Scaled]:
    """A slice's marginals, with those of its fixed variables at full length."""
    for node, state in fixed.items():
        part[0][node] = [float(other == state) for other in range(problem.shape.sizes[node])]
    return part


def _mixed(
    first: tuple[Posteriors, Scaled], second: tuple[Posteriors, Scaled]
) -> tuple[Posteriors, Scaled]:
    if first[1].is_zero() or second[1].is_zero():
        return second if first[1].is_zero() else first
    whole = first[1].plus(second[1])
    a, b = (float(part.over(whole)) for _, part in (first, second))
    return {
        node: [(a * p + b * q) / (a + b) for p, q in zip(posterior, second[0][node])]
        for node, posterior in first[0].items()
    }, whole
