"""The scopes of a product: all that its plan depends on."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import inf

from bnq.exact.planning.orders import greedy_order
from bnq.exact.planning.plan import Plan
from bnq.loops.selecting import Scopes, flat_nodes, flat_scopes, listed_scopes
from bnq.model.factors import Scope

HOPELESS_STEP = 1e18  # entries; the rest of such a plan is not worth working out


class Shape:
    """`keep` are the nodes that are not summed out. An `order` is followed in place of a search."""

    flat: Scopes
    _quick_plan: Plan | None = None

    def __init__(
        self,
        scopes: Scopes | Sequence[Scope],
        sizes: Sequence[int],
        keep: Scope = (),
        order: Sequence[int] | None = None,
    ) -> None:
        self.sizes, self.keep, self.order = sizes, keep, order
        self.searched_plans: dict[Hashable, Plan] = {}
        if isinstance(scopes, Scopes):
            self.flat = scopes
        else:
            self.flat, self.scopes = flat_scopes(scopes, sizes, keep), scopes

    @cached_property
    def scopes(self) -> Sequence[Scope]:
        scopes: list[Scope] = listed_scopes(self.flat.starts, self.flat.nodes, self.flat.labels)
        return scopes[:-1]

    @property
    def quick_plan(self) -> Plan:
        """The plan that follows the shape's order, or else min-fill's."""
        if self._quick_plan is None and self.order is None:
            order = greedy_order(self.flat, by_fill=True).nodes
            self._quick_plan = Plan(self.flat, self.sizes, self.keep, None, order, HOPELESS_STEP)
        elif self._quick_plan is None:
            self._quick_plan = self.plan_for([n for n in self.order or () if n not in self.keep])
        return self._quick_plan

    def plan_for(self, order: Sequence[int], most_entries: float = inf) -> Plan:
        nodes = flat_nodes(self.flat, order)
        return Plan(self.flat, self.sizes, self.keep, None, nodes, most_entries)

    def key(self) -> tuple[bytes, ...]:
        """A value that is equal for shapes that have the same plans."""
        return tuple([part.tobytes() for part in self.flat])
