"""Whether an effect is the same in all the graphs that fit the cases equally well.

Those graphs differ only in their open arrows. An effect is the same in all of them exactly if no
path that could lead from a treatment to an outcome starts with an open arrow (Perković, 2020).
With findings, such a treatment is harmless if setting it is the same as seeing it (LaPlante and
Perković, 2025).
"""

from __future__ import annotations

from collections.abc import Set

from bnq.analysis.causes.effects import CausalEffect, seeing_is_doing
from bnq.analysis.causes.equivalence import Arrow
from bnq.model.graph import Parents, children_of, connected

_MOST_GRAPHS = 2000  # With more to compare, the effect counts as unsettled.


class PartlyDirected:
    """A graph in which the `open_arrows` may be turned round. Meek's rules settle none of them."""

    def __init__(self, parents: Parents, open_arrows: Set[Arrow]) -> None:
        self._parents, self._open, self._children = parents, open_arrows, children_of(parents)
        self._neighbours = [{*above, *below} for above, below in zip(parents, self._children)]

    def deciding_arrows(self, effect: CausalEffect) -> list[Arrow]:
        """The open arrows on whose direction the effect hangs, as the graph has them."""
        while True:
            arrows = {node: self._possible_starts(node, effect) for node in effect.treatments}
            if not (doubtful := [node for node in sorted(arrows) if arrows[node]]):
                return []
            for node in doubtful if effect.given else ():
                if self._is_as_if_seen(node, effect):
                    break
            else:
                return arrows[doubtful[0]]
            effect = CausalEffect(
                effect.outcomes, effect.treatments - {node}, effect.given | {node}
            )

    def _is_as_if_seen(self, treatment: int, effect: CausalEffect) -> bool:
        """Whether seeing is doing in each graph that differs in the open arrows near treatments.

        Turning one covered arrow at a time reaches all of them (Chickering, 1995).
        """
        arrows = sorted(self._open)
        near = [arrows[position] for position in connected(arrows, effect.treatments)]
        queue = [frozenset[Arrow]()]  # Each graph is known by the arrows that are turned in it.
        visited = set(queue)
        for turned in queue:
            parents = list(self._parents)
            for parent, child in turned:
                parents[child] = [other for other in parents[child] if other != parent]
                parents[parent] = [*parents[parent], child]
            if len(queue) > _MOST_GRAPHS or not seeing_is_doing(parents, treatment, effect):
                return False
            for a, b in near:
                is_covered = {a, b, *parents[a]} == {a, b, *parents[b]}
                if is_covered and (other := turned ^ {(a, b)}) not in visited:
                    visited.add(other)
                    queue.append(other)
        return True

    def _possible_starts(self, treatment: int, effect: CausalEffect) -> list[Arrow]:
        """The treatment's open arrows that could begin a path to an outcome or a finding."""
        causes = {p for p in self._parents[treatment] if (p, treatment) not in self._open}
        barred, ends = effect.treatments | causes, effect.outcomes | effect.given
        return [
            arrow
            for other in sorted(self._neighbours[treatment] - barred)
            for arrow in [(treatment, other), (other, treatment)]
            if arrow in self._open and self._may_lead(other, ends, barred)
        ]

    def _may_lead(self, start: int, ends: Set[int], barred: Set[int]) -> bool:
        """A shortest path has no shortcut, and only then can each arrow be judged alone."""
        queue = [(start, start)]
        visited = set(queue)
        for before, node in queue:
            if node in ends:
                return True
            turned = [parent for parent in self._parents[node] if (parent, node) in self._open]
            for after in [*self._children[node], *turned]:
                has_shortcut = before != node and (
                    after == before or after in self._neighbours[before]
                )
                if not (has_shortcut or after in barred or (node, after) in visited):
                    visited.add((node, after))
                    queue.append((node, after))
        return False
