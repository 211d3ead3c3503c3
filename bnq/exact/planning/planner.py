"""Choosing a plan, with effort in proportion to the work that it could save."""

from collections.abc import Sequence
from operator import attrgetter

from bnq.errors import BudgetError
from bnq.exact.planning.orders import as_numbered, greedy_order, smallest_first, sweep
from bnq.exact.planning.plan import UP, CostModel, Plan
from bnq.exact.planning.shape import HOPELESS_STEP, Shape
from bnq.model.factors import Scope
from bnq.runtime.budget import Budget, format_bytes, format_seconds

# Simplifying and planning again take about this long, so less arithmetic repays neither.
_LIGHT_SECONDS, _LIGHT_SECONDS_PER_LEAF, _LIGHT_SECONDS_PER_ENTRY = 100e-6, 1.5e-6, 6e-9
_LONGEST_WAIT = 1e6  # seconds; nobody is advised to raise a budget for a slower plan


def is_light(shape: Shape, costs: CostModel, budget: Budget, runs: float = 1) -> bool:
    """Whether the first greedy plan is as good as any for this many runs."""
    return _is_light_plan(shape.quick_plan, costs, budget, runs)


def _is_light_plan(plan: Plan, costs: CostModel, budget: Budget, runs: float) -> bool:
    overhead = _LIGHT_SECONDS + _LIGHT_SECONDS_PER_LEAF * plan.leaf_count
    seconds = plan.arithmetic_seconds(costs) * runs
    if seconds >= overhead:  # Counting the entries takes a moment, so a tiny problem is spared it.
        overhead += _LIGHT_SECONDS_PER_ENTRY * plan.layout.counts[: plan.leaf_count].sum()
    return seconds < overhead and plan.fits(costs, budget.memory)


def best_plan(shape: Shape, costs: CostModel, budget: Budget, runs: float = 1) -> Plan:
    """A plan worth running `runs` times. It need not fit the budget."""
    if shape.order is not None or is_light(shape, costs, budget, runs):
        return shape.quick_plan
    from bnq.exact.planning.search import PlanSearch

    # A search always starts afresh, so that a plan does not depend on what was asked before.
    key = costs, runs, budget.memory, budget.seconds
    if key not in shape.searched_plans:
        shape.searched_plans[key] = PlanSearch(shape, costs).improve(budget, runs)
    return shape.searched_plans[key]


def best_order(
    scopes: Sequence[Scope], sizes: Sequence[int], keep: Scope = (), effort_seconds: float = 0
) -> list[int]:
    """The cheapest elimination order found in about that time."""
    from bnq.exact.planning.search import PlanSearch

    shape, greedy = Shape(scopes, sizes, keep), smallest_first(scopes, sizes, keep)
    if _is_light_plan(shape.plan_for(greedy, HOPELESS_STEP), UP, Budget(), runs=4):
        return greedy
    min_fill = greedy_order(shape.flat, by_fill=True)
    if effort_seconds:
        randomised = PlanSearch(shape, UP).fresh_order(effort_seconds)
        min_fill = min(min_fill, randomised, key=attrgetter("entries"))
    by_fill = shape.flat.labels[min_fill.nodes].tolist()
    orders = greedy, by_fill, as_numbered(scopes, keep), sweep(scopes, keep)
    return min(orders, key=lambda order: shape.plan_for(order).seconds(UP))


def too_costly(plan: Plan, costs: CostModel, budget: Budget) -> BudgetError:
    """The refusal of a plan, which names the budgets that would have to be raised."""
    seconds, memory = plan.seconds(costs), plan.memory(costs)
    over = [("{memory}", memory > budget.memory), ("{timeout}", seconds > budget.seconds)]
    remedies = ["Observe more variables or ask about fewer"]
    if seconds < _LONGEST_WAIT:
        remedies.append(f"raise {' and '.join(option for option, is_over in over if is_over)}")
    sliced = "Slices that fit would take too long. " if seconds <= budget.seconds else ""
    return BudgetError(
        f"The best exact plan found needs {'over' if plan.is_hopeless else 'about'} "
        f"{format_seconds(seconds)} and {format_bytes(memory)}, and the budget is "
        f"{format_seconds(budget.seconds)} and {format_bytes(budget.memory)}.",
        f"{sliced}{', or '.join(remedies)}. For an estimate, try {{method:guided}}.",
    )
