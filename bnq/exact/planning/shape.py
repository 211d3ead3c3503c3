"""The scopes of a product: all that its plan depends on."""

from collections.abc import Sequence
from functools import cached_property
from math import inf
from string import ascii_letters
from typing import Any, NamedTuple

from bnq.exact.planning.orders import smallest_first, tree_from_order
from bnq.exact.planning.plan import Plan
from bnq.model.factors import Scope

TINY_WORK = 6000  # entries of the joint table, times the tables
_MOST_TINY_TABLES = 24
_HOPELESS_STEP = 1e18  # entries; the rest of such a plan is not worth working out


class Labels(NamedTuple):
    """Subscripts for `einsum`."""

    letters: dict[int, str]
    inputs: str
    kept: str


class Shape:
    """`keep` are the nodes that are not summed out. An `order` is followed in place of a search."""

    def __init__(
        self,
        scopes: Sequence[Scope],
        sizes: Sequence[int],
        keep: Scope = (),
        order: Sequence[int] | None = None,
    ) -> None:
        self.scopes, self.sizes, self.keep, self.order = scopes, sizes, keep, order
        self.labels = self._labels() if order is None else None
        self.found: dict[Any, Any] = {}  # plans and simplified shapes

    @cached_property
    def leaves(self) -> list[Scope]:
        """The scopes, and a vector of ones for each variable that stands in one of them alone.

        A step sums only the variables that both its operands hold.
        """
        seen: set[int] = set()
        repeated = set(self.keep)
        for scope in self.scopes:
            repeated.update(seen.intersection(scope))
            seen.update(scope)
        return [*self.scopes, *[(node,) for node in seen ^ repeated]] or [()]

    @cached_property
    def quick_plan(self) -> Plan:
        if self.order is None:
            return self.plan_for(smallest_first(self.scopes, self.sizes, self.keep), _HOPELESS_STEP)
        return self.plan_for([node for node in self.order if node not in self.keep])

    def plan_for(self, order: Sequence[int], most_entries: float = inf) -> Plan:
        tree = tree_from_order(self.leaves, order)
        return Plan(self.leaves, self.sizes, self.keep, tree, most_entries)

    def _labels(self) -> Labels | None:
        """None unless the product is so tiny that one `einsum` is quicker than making a plan."""
        if len(self.scopes) > _MOST_TINY_TABLES:
            return None
        letters: dict[int, str] = {}
        work, inputs = len(self.scopes), ""
        for scope in self.scopes:
            inputs += ","
            for node in scope:
                if node not in letters:
                    work *= max(2, self.sizes[node])
                    if work > TINY_WORK:
                        return None
                    letters[node] = ascii_letters[len(letters)]
                inputs += letters[node]
        kept = "".join([letters.get(node, "") for node in self.keep])
        return Labels(letters, inputs[1:], kept) if len(kept) == len(self.keep) else None
