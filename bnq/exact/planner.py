"""Choosing a plan, with effort in proportion to the work that it could save."""

from __future__ import annotations

from bnq.errors import BudgetError
from bnq.exact.ordering import as_numbered, smallest_first, sweep
from bnq.exact.plan import UP, UP_AND_TRACEBACK, Pace, Plan
from bnq.exact.problem import Shape
from bnq.runtime.budget import Budget, format_bytes, format_seconds

# Simplifying and planning again take about this long per table, so less arithmetic repays neither.
_LIGHT_SECONDS_PER_LEAF = 26e-6


def is_light(shape: Shape, pace: Pace, budget: Budget, runs: float = 1) -> bool:
    """Whether the first greedy plan is as good as any for this many runs."""
    plan = shape.quick_plan
    worth = plan.arithmetic_seconds(pace) * runs
    if pace is UP_AND_TRACEBACK:
        worth /= 2  # on the standard networks, a second plan repays later for a maximum
    return worth < _LIGHT_SECONDS_PER_LEAF * plan.leaf_count and plan.fits(pace, budget.memory)


def best_plan(shape: Shape, pace: Pace, budget: Budget, runs: float = 1) -> Plan:
    """A plan worth running `runs` times. It need not fit the budget."""
    if is_light(shape, pace, budget, runs):
        return shape.quick_plan
    from bnq.exact.search import Search

    if pace not in shape.found:
        shape.found[pace] = Search(shape, pace)
    search: Search = shape.found[pace]
    return search.improve(budget, runs)


def best_order(shape: Shape, effort_seconds: float) -> list[int]:
    """The cheapest elimination order found in about that time."""
    from bnq.exact.search import Search

    scopes, keep = shape.scopes, shape.keep
    greedy = smallest_first(scopes, shape.sizes, keep)
    if is_light(shape, UP, Budget(), runs=4):
        return greedy
    drawn = Search(shape, UP).fresh_order(effort_seconds)[1] or greedy
    orders = greedy, drawn, as_numbered(scopes, keep), sweep(scopes, keep)
    return min(orders, key=lambda order: shape.plan_for(order).seconds(UP))


def require_affordable(plan: Plan, pace: Pace, budget: Budget) -> None:
    if not plan.fits(pace, budget.memory) or plan.seconds(pace) > budget.seconds:
        raise too_costly(plan, pace, budget)


def too_costly(plan: Plan, pace: Pace, budget: Budget) -> BudgetError:
    seconds, memory = plan.seconds(pace), plan.memory(pace)
    over = [("--memory", memory > budget.memory), ("--timeout", seconds > budget.seconds)]
    remedies = ["Observe more variables or ask about fewer"]
    if seconds < 1e6:
        remedies.append(f"raise {' and '.join(option for option, is_over in over if is_over)}")
    sliced = "Slices that fit would take too long. " if seconds <= budget.seconds else ""
    return BudgetError(
        f"The best exact plan found needs {'over' if plan.is_hopeless else 'about'} "
        f"{format_seconds(seconds)} and {format_bytes(memory)}, and the budget is "
        f"{format_seconds(budget.seconds)} and {format_bytes(budget.memory)}. "
        f"{sliced}{', or '.join(remedies)}. "
        "For an estimate, try --method guided."
    )
