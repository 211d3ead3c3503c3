"""Whether the measured variables determine an effect, whatever the hidden ones are like.

This is the ID algorithm (Tian and Pearl, 2002), and IDC for an effect with findings (Shpitser and
Pearl, 2006). Both are complete. Only the verdict is needed: any network that reproduces the
measured variables has the right value of an identified effect. The latent projection is never
built, since over a long hidden chain it would have an edge for each pair of steps. Each search
passes through the hidden nodes instead.
"""

from __future__ import annotations

from collections.abc import Iterator, Set

from bnq.analysis.causes.effects import CausalEffect, seeing_is_doing
from bnq.model.graph import Parents, ancestors, components


def hidden_obstacles(parents: Parents, hidden: Set[int], effect: CausalEffect) -> set[int]:
    """The hidden nodes that leave the effect unidentified. It is empty if there are none."""
    effect = effect.without_idle_treatments(parents)
    if not effect.treatments:
        return set()
    if named := hidden & (effect.outcomes | effect.treatments | effect.given):
        return set(named)
    for node in sorted(effect.given):
        if seeing_is_doing(parents, node, effect):
            effect = CausalEffect(
                effect.outcomes, effect.treatments | {node}, effect.given - {node}
            )
    graph = LatentProjection(parents, hidden)
    measured = ancestors(parents, effect.outcomes | effect.given) - hidden
    affected = effect.relevant(parents) - effect.treatments - hidden
    district_of = {node: district for district in graph.districts(measured) for node in district}
    for wanted in graph.districts(affected):
        district = district_of[min(wanted)]
        while (above := graph.ancestors_within(district, wanted)) != wanted:
            if above == district:  # This is Shpitser and Pearl's hedge.
                return graph.hidden_causes(district)
            district = next(part for part in graph.districts(above) if wanted <= part)
    return set()


class LatentProjection:
    """The graph among the measured nodes, with a link between any that share a hidden cause."""

    def __init__(self, parents: Parents, hidden: Set[int]) -> None:
        self._parents, self._hidden = parents, hidden

    def hidden_causes(self, nodes: set[int]) -> set[int]:
        """The hidden nodes from which a path of hidden nodes leads to one of these."""
        return self._above(nodes, frozenset()) - nodes

    def ancestors_within(self, within: set[int], nodes: set[int]) -> set[int]:
        return self._above(nodes, within) & within

    def districts(self, nodes: set[int]) -> Iterator[set[int]]:
        """The groups of these nodes that hidden common causes link, also called c-components."""
        members = [*nodes, *self.hidden_causes(nodes)]
        links = [(n, *[p for p in self._parents[n] if p in self._hidden]) for n in members]
        for positions in components(links, sorted(nodes)):
            yield {members[position] for position in positions} & nodes

    def _above(self, nodes: set[int], within: Set[int]) -> set[int]:
        """The nodes, and those with a path to them through hidden nodes or nodes `within`."""
        reached, queue = set(nodes), list(nodes)
        for node in queue:
            for parent in self._parents[node]:
                if parent not in reached and (parent in self._hidden or parent in within):
                    reached.add(parent)
                    queue.append(parent)
        return reached
