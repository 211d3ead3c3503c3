"""Trading time for memory by cutset conditioning: fix a few variables, and run each joint state."""

from collections import defaultdict
from math import log, prod
from typing import NamedTuple

from bnq.exact.planning.annealing import annealed
from bnq.exact.planning.checkpoints import with_checkpoints
from bnq.exact.planning.plan import UP_AND_DOWN, CostModel, Plan
from bnq.exact.planning.planner import too_costly
from bnq.runtime.budget import Budget, check_time

_HEADROOM = 0.92  # of the memory budget; the rest is for tiles and the interpreter
_LEAST_SAVING = 0.02  # the share of the memory that fixing a variable must save
_AMPLE_MEMORY = 400 << 20  # bytes
_WORTH_REPEATING = 1.3  # times the work, to stay within ample memory
_BYTES_PER_ARENA_ENTRY = 256  # of a tight budget, which leaves the arena a sixteenth of it


class Slices(NamedTuple):
    """A plan in which each of the `fixed` variables has one state, and how many each really has."""

    plan: Plan
    fixed: dict[int, int]

    @property
    def slice_count(self) -> int:
        return prod(self.fixed.values())

    def seconds(self, costs: CostModel) -> float:
        return self.slice_count * self.plan.seconds(costs)


def sliced_to_fit(whole: Plan, costs: CostModel, budget: Budget) -> Slices:
    """Slices that each fit in memory, or the refusal if they would take too long."""
    if whole.is_hopeless:
        raise too_costly(whole, costs, budget)
    room = int(_HEADROOM * budget.memory)
    if whole.room > room // _BYTES_PER_ARENA_ENTRY and not whole.fits(costs, room):
        whole = whole.rebuilt(room=room // _BYTES_PER_ARENA_ENTRY)
    slices = Slices(whole, {})
    while slices.seconds(costs) <= budget.seconds:
        check_time()
        plan = slices.plan
        if plan.fits(costs, room):
            return _thinner_if_cheap(slices, costs, budget) if costs is UP_AND_DOWN else slices
        if costs is UP_AND_DOWN and (thrifty := with_checkpoints(plan)).fits(costs, room):
            return slices._replace(plan=thrifty)
        if (thinner := _thinner(slices, costs)) is None:
            break
        slices = thinner
    if whole.fits(costs, budget.memory) and whole.seconds(costs) <= budget.seconds:
        return Slices(whole, {})
    raise too_costly(whole, costs, budget)


def _thinner_if_cheap(slices: Slices, costs: CostModel, budget: Budget) -> Slices:
    """Slice further than the budget needs, since slices reuse memory that is slow to get fresh."""
    most_seconds = min(_WORTH_REPEATING * slices.seconds(costs), budget.seconds)
    while not slices.plan.fits(costs, _AMPLE_MEMORY):
        thinner = _thinner(slices, costs)
        if thinner is None or thinner.seconds(costs) > most_seconds:
            break
        slices = thinner
    return slices


def _thinner(slices: Slices, costs: CostModel) -> Slices | None:
    """The slices with one more variable fixed, or None if no variable is worth fixing."""
    if (node := _best_to_fix(slices.plan, costs)) is None:
        return None
    sizes = list(slices.plan.sizes)
    fixed = slices.fixed | {node: sizes[node]}
    sizes[node] = 1
    # The tree was made for the old sizes, so a short search often improves it.
    effort = min(slices.seconds(costs) / 40, 0.2)
    return Slices(annealed(slices.plan.rebuilt(sizes=sizes), costs, len(fixed), effort), fixed)


def _best_to_fix(plan: Plan, costs: CostModel) -> int | None:
    """The variable that saves the most memory for the work that it repeats."""
    memory_share: defaultdict[int, float] = defaultdict(float)
    time_share: defaultdict[int, float] = defaultdict(float)
    # If a run frees its results as it goes, the largest ones matter most, so sizes are squared.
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
