"""Trading time for memory: fix a few variables, and run the plan once for each of their states."""

from collections import defaultdict
from math import log, prod
from typing import NamedTuple

from bnq.exact.planning.annealing import annealed
from bnq.exact.planning.checkpoints import with_checkpoints
from bnq.exact.planning.plan import UP_AND_DOWN, CostModel, Plan
from bnq.exact.planning.planner import too_costly
from bnq.runtime.budget import Budget, check_time

_HEADROOM = 0.92  # of the memory budget; the rest is for tiles and the interpreter
_LEAST_SAVING = 0.02
_BYTES_PER_ARENA_ENTRY = 256  # of a tight budget, so that the arena takes a sixteenth of it at most


class Slices(NamedTuple):
    """A plan in which each of the `fixed` variables has one state, and how many each really has."""

    plan: Plan
    fixed: dict[int, int]

    @property
    def number(self) -> int:
        return prod(self.fixed.values())


def sliced_to_fit(whole: Plan, costs: CostModel, budget: Budget) -> Slices:
    """Slices that each fit in memory, or the refusal if they would take too long."""
    room = int(_HEADROOM * budget.memory)
    if not whole.is_hopeless and whole.room > room // _BYTES_PER_ARENA_ENTRY and not whole.fits(costs, room):
        whole = whole.rebuilt(room=room // _BYTES_PER_ARENA_ENTRY)
    slices = Slices(whole, {})
    while (seconds := slices.number * slices.plan.seconds(costs)) <= budget.seconds:
        check_time()
        plan = slices.plan
        if plan.fits(costs, room):
            return slices
        if costs is UP_AND_DOWN and (thrifty := with_checkpoints(plan)).fits(costs, room):
            return slices._replace(plan=thrifty)
        node = _best_to_fix(plan, costs)
        if node is None:
            break
        sizes = list(plan.sizes)
        fixed, sizes[node] = slices.fixed | {node: sizes[node]}, 1
        effort = min(seconds / 40, 0.2)
        slices = Slices(annealed(plan.rebuilt(sizes=sizes), costs, len(fixed), effort), fixed)
    if whole.fits(costs, budget.memory) and whole.seconds(costs) <= budget.seconds:
        return Slices(whole, {})
    raise too_costly(whole, costs, budget)


def _best_to_fix(plan: Plan, costs: CostModel) -> int | None:
    """The variable that saves the most memory for the work that it repeats."""
    memory_share: defaultdict[int, float] = defaultdict(float)
    time_share: defaultdict[int, float] = defaultdict(float)
    # Where results are freed as it goes, only the largest ones count.
    weights = [float(size) ** (1 if costs.keeps_results else 2) for size in plan.result_sizes]
    all_weight, all_seconds = sum(weights), plan.seconds(costs)
    for result, step in enumerate(plan.steps, plan.leaf_count):
        terms = prod([plan.sizes[node] for node in step.summed])
        products = terms * plan.result_sizes[result] * costs.product / all_seconds
        entries = 2 * plan.result_sizes[result] * costs.entry / all_seconds
        for node in plan.scopes[result]:
            memory_share[node] += weights[result] / all_weight
            time_share[node] += products + entries
        for node in step.summed:
            time_share[node] += products
    prices = []
    for node, share in memory_share.items():
        size = plan.sizes[node]
        saving = share * (1 - 1 / size)
        if saving > _LEAST_SAVING and node not in plan.keep:
            slowdown = max(1.01, size - time_share[node] * (size - 1))
            prices.append((log(slowdown) / -log(1 - saving), node))
    return min(prices)[1] if prices else None
