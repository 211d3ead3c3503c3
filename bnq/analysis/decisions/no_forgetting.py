"""What each decision may know, in a diagram whose decisions are ordered only by its arrows.

Such a diagram is solved as if nothing were forgotten, in some order that the arrows allow. That
can only overstate its value. So if no policy then uses anything that its decision does not know,
the solution is exact for the diagram as drawn.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from bnq.analysis.decisions.influence_diagram import Stage
from bnq.model.factors import Scope
from bnq.model.graph import ancestors
from bnq.model.network import Network

_MOST_ORDERS = 120


class NoForgetting:
    """A decision knows its parents, and remembers each decision with a directed path to it."""

    def __init__(self, network: Network) -> None:
        self._network = network
        count = len(network.variables) if network.ordered_by_arrows else 0
        self._parents = list(map(network.nodes.parents_of, range(count)))
        self._earlier = {
            node: ancestors(self._parents, self._parents[node]).intersection(network.decisions)
            for node in (network.decisions if network.ordered_by_arrows else ())
        }

    def orders(self) -> Iterator[Sequence[int]]:
        """The orders to try. They go by names, so the order of declaration changes nothing."""
        if not self._earlier:
            return iter([self._network.decisions])
        return islice(self._topological_orders(), _MOST_ORDERS)

    def missing_arrows(
        self, stages: list[Stage], seen_by_all: Scope = (), remembering: bool = True
    ) -> list[str]:
        """The arrows that these policies need, and that the diagram lacks."""
        names, arrows = [variable.name for variable in self._network.variables], []
        for position, stage in enumerate(stages if self._earlier else ()):
            known = {*self._parents[stage.decision], *seen_by_all}
            for earlier in self._earlier[stage.decision] if remembering else ():
                known.update([earlier, *self._parents[earlier]])
            for earlier_stage in stages[:position]:
                # An earlier choice can be worked out by whoever knows all that it depended on.
                if known.issuperset(earlier_stage.past):
                    known.add(earlier_stage.decision)
            unknown = sorted(names[node] for node in stage.past if node not in known)
            arrows += [f"{name} -> {names[stage.decision]}" for name in unknown]
        return arrows

    def _topological_orders(self) -> Iterator[list[int]]:
        def least_informed(node: int) -> tuple[int, str]:
            return len(self._parents[node]), self._network.variables[node].name

        decisions = sorted(self._earlier, key=least_informed, reverse=True)
        unfinished: list[list[int]] = [[]]
        while unfinished:
            order = unfinished.pop()
            done = set(order)
            if len(order) == len(decisions):
                yield order
            ready = [n for n in decisions if n not in done and self._earlier[n] <= done]
            unfinished += [[*order, node] for node in ready]
