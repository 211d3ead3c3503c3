"""Trading time for memory on the way down: keep few results, and work the others out again.

The steps are cut into stretches. Only what passes from one stretch to a later one is kept, so a
long tree needs the memory of one stretch, for the price of a second pass up.
"""

from copy import copy
from itertools import accumulate, pairwise

from bnq.exact.planning.plan import UP_AND_DOWN, Plan
from bnq.loops.annealing import Annealer

_STRETCH_COUNTS = (2, 4, 8, 16, 64, 256)


def with_checkpoints(plan: Plan) -> Plan:
    """The same tree in the stretches that need least memory."""
    # The annealer makes no move here, and only lists the steps depth first.
    ordered = plan.rebuilt(tree=Annealer(plan.layout, plan.flat.sizes).tree())
    candidates = [_in_stretches(ordered, count) for count in _STRETCH_COUNTS]
    return min(plan, *candidates, key=lambda candidate: candidate.memory(UP_AND_DOWN))


def _in_stretches(plan: Plan, count: int) -> Plan:
    """Stretches of about equal memory, each ending where little is waiting to be used."""
    size = plan.result_sizes
    result_sizes = size[plan.leaf_count :]
    # These are the entries that are still to be used after each step, which a cut there keeps.
    waiting = list(
        accumulate(new - size[a] - size[b] for new, (a, b) in zip(result_sizes, plan.tree))
    )
    running_totals, aim = list(accumulate(result_sizes)), sum(result_sizes) / count
    cuts, before_stretch, best_cut = [0], 0, None
    for step, so_far in enumerate(running_totals[:-1]):
        if so_far - before_stretch >= aim / 2 and (
            best_cut is None or waiting[step] <= waiting[best_cut]
        ):
            best_cut = step
        if best_cut is not None and so_far - before_stretch >= aim:
            cuts.append(best_cut + 1)
            before_stretch, best_cut = running_totals[best_cut], None
    result = copy(plan)
    result.stretches = [range(*ends) for ends in pairwise([*cuts, len(result_sizes)])]
    return result
