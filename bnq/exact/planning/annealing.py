"""The cooling schedule for simulated annealing on a contraction tree."""

from bnq.exact.planning.plan import CostModel, Plan
from bnq.loops.annealing import SECONDS_PER_MOVE, Annealer
from bnq.runtime.budget import check_time

_STAGES = 40
_HOT, _WARM, _COLDEST = 0.75, 0.3, 0.15  # temperatures, on the logarithm of a step's cost
# Steps that cost less than this share of the whole, or than these seconds, are left alone.
_NEGLIGIBLE_SHARE = 4e-8
_NEGLIGIBLE_SECONDS = 0.1e-6


def annealed(plan: Plan, model: CostModel, seed: int, seconds: float) -> Plan:
    """The cheapest tree met in about `seconds` of search, which may be the plan's own."""
    if plan.is_hopeless or plan.leaf_count <= 2:
        return plan
    # Each entry of a result is written, and then read.
    annealer = Annealer(plan.layout, plan.flat.sizes, 2 * model.entry, model.product, seed)
    moves = int(seconds / SECONDS_PER_MOVE)
    least = cost = annealer.cost()
    best = None
    # A short search has no time to recover from much heat.
    hottest = _HOT if moves > 8 * _STAGES * plan.leaf_count else _WARM
    stages = min(_STAGES, 2 + moves // (2 * plan.leaf_count))
    for stage in range(stages):
        check_time()
        temperature = hottest * (_COLDEST / hottest) ** ((stage + 1) / stages)
        annealer.try_moves(
            temperature, moves // stages, max(cost * _NEGLIGIBLE_SHARE, _NEGLIGIBLE_SECONDS)
        )
        if (cost := annealer.cost()) < least:
            least, best = cost, annealer.tree()
    return plan if best is None else plan.rebuilt(tree=best)
