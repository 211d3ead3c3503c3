"""Looking for a cheaper plan, for as long as that is likely to pay."""

from math import inf
from random import Random

from bnq.exact.planning.annealing import annealed
from bnq.exact.planning.orders import as_numbered, greedy_order, sweep
from bnq.exact.planning.plan import CostModel, Plan
from bnq.exact.planning.shape import Shape
from bnq.loops.ordering import SECONDS_PER_LOOK_UP, Order
from bnq.runtime.budget import Budget, check_time

_SHARE_OF_RUN = 0.4  # searching may take this share of the best plan's time
_SHARE_ONCE_STALLED = 0.15  # after a short round that did not repay its time
_SHARE_OF_TIMEOUT = 0.3
_USUAL_ROUND = 0.2  # seconds; several such rounds beat one long one, until much has been spent
_SHORTEST_FRESH_START = 0.03  # seconds; a shorter round only refines the best plan
_SECONDS_PER_ROUND, _SECONDS_PER_LEAF = 30e-6, 0.3e-6  # to turn an order or a tree into a plan
_SWEEP_SECONDS_PER_LEAF = 8e-6
_NOISES = (0.05, 0.3, 0.6)  # by which min-fill's scores may be off
_SHARE_FOR_ORDERS = 0.1  # of a round, which leaves the rest for annealing
_CHANCE_OF_REFINING = 0.3  # that a round anneals the best plan and not its fresh one
# After so many seconds of search, a plan this many times over the time budget is given up.
_GIVE_UP = ((0.0, 1e9), (0.2, 1e4), (0.8, 100), (2.0, 8), (8.0, 1))


class PlanSearch:
    """Rounds of growing length, each drawing fresh orders and annealing the best of them.

    All effort is counted, not timed, so the same problem always gets the same plan.
    """

    def __init__(self, shape: Shape, costs: CostModel) -> None:
        self.shape = shape
        self.costs = costs
        self.best = shape.quick_plan
        self._random = Random(0)
        self._overhead = _SECONDS_PER_ROUND + _SECONDS_PER_LEAF * self.best.leaf_count
        self.spent = 2 * self._overhead  # on the quick plan
        self._has_swept = self._has_stalled = False

    def improve(self, budget: Budget, runs: float) -> Plan:
        """The best plan found before more searching would cost more than it is likely to save."""
        sweep_seconds = _SWEEP_SECONDS_PER_LEAF * self.best.leaf_count
        while (allowed := self._seconds_left(budget, runs)) > 2 * self._overhead:
            check_time()
            budget.report("Planning", self.spent, self.spent + allowed)
            if not self._has_swept and allowed > 10 * sweep_seconds:
                self._has_swept = True
                for find_order in (as_numbered, sweep):
                    order = find_order(self.shape.scopes, self.shape.keep)
                    self._keep_if_cheaper(self.shape.plan_for(order, 2 * self.best.entries))
                self.spent += sweep_seconds
            else:
                before = self.best
                effort = min(allowed, 2 * self.spent, max(_USUAL_ROUND, self.spent / 4))
                self._anneal(effort)
                saved = before.seconds(self.costs) - self.best.seconds(self.costs)
                self._has_stalled = saved * runs < effort < _SHORTEST_FRESH_START
            self.spent += self._overhead
        budget.report("Planning", 1, 1)
        return self.best

    def fresh_order(self, seconds: float) -> Order:
        """The best of the randomised min-fill orders drawn in `seconds`."""
        end, best = self.spent + seconds, None
        while best is None or self.spent < end:
            check_time()
            noise = self._random.choice(_NOISES)
            most_entries = inf if best is None else best.entries
            order = greedy_order(self.shape.flat, True, noise, self._seed(), most_entries)
            self.spent += self._overhead / 2 + SECONDS_PER_LOOK_UP * order.look_ups
            if best is None or order.entries < best.entries:
                best = order
        return best

    def _plan_by_min_fill(self, seconds: float) -> Plan:
        shape = self.shape
        return Plan(shape.flat, shape.sizes, shape.keep, order=self.fresh_order(seconds).nodes)

    def _anneal(self, seconds: float) -> None:
        """One round: anneal a fresh min-fill plan, or the best plan so far."""
        start = self.best
        if seconds > _SHORTEST_FRESH_START:
            fresh = self._plan_by_min_fill(seconds * _SHARE_FOR_ORDERS)
            self._keep_if_cheaper(fresh)
            start = self.best if self._random.random() < _CHANCE_OF_REFINING else fresh
        annealing_seconds = seconds * (1 - _SHARE_FOR_ORDERS)
        self._keep_if_cheaper(annealed(start, self.costs, self._seed(), annealing_seconds))
        self.spent += annealing_seconds

    def _seed(self) -> int:
        return self._random.getrandbits(31)

    def _seconds_left(self, budget: Budget, runs: float) -> float:
        """How much longer the search may take, given the time that the best plan needs."""
        seconds = self.best.arithmetic_seconds(self.costs)
        if not self.best.fits(self.costs, budget.memory):
            seconds *= 2  # slices repeat some of the work
        times_over_budget = seconds / budget.seconds if self._has_swept else 0
        if any(self.spent > after and times_over_budget > limit for after, limit in _GIVE_UP):
            return 0.0
        share = _SHARE_ONCE_STALLED if self._has_stalled else _SHARE_OF_RUN
        return min(share * seconds * runs, _SHARE_OF_TIMEOUT * budget.seconds) - self.spent

    def _keep_if_cheaper(self, plan: Plan) -> None:
        if plan.is_hopeless:
            return
        if self.best.is_hopeless or plan.seconds(self.costs) < self.best.seconds(self.costs):
            self.best = plan
