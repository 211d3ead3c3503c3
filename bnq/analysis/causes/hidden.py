"""What a fitted network's hidden variables leave unsettled, and what would settle it."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from math import prod

import numpy as np

from bnq.analysis.causes.effects import CausalEffect
from bnq.analysis.causes.identification import hidden_obstacles
from bnq.model.graph import Parents, ancestors, children_of
from bnq.model.network import Network

_MOST_ENTRIES = 1 << 18  # of the matrix whose rank is taken


class HiddenVariables:
    """`kept` are the nodes whose numbers the user wrote, and fitting left alone."""

    def __init__(
        self, network: Network, parents: Parents, hidden: Set[int], kept: Set[int]
    ) -> None:
        self._network, self._parents, self._children = network, parents, children_of(parents)
        self._hidden, self._kept = hidden, kept

    def at_issue(self, effect: CausalEffect) -> set[int]:
        """The hidden nodes on which the effect rests with numbers that the cases could not pin."""
        relevant = effect.relevant(self._parents)
        used = relevant - effect.treatments

        def is_known(node: int) -> bool:
            if node not in relevant:
                return self._kept >= {node, *self._children[node]}
            if not self._kept >= used.intersection(self._children[node]):
                return False
            return node not in used or node in self._kept or self._is_revealed(node)

        return {node for node in self._hidden if not is_known(node)}

    def obstacles(self, effect: CausalEffect, measured: Set[int] = frozenset()) -> set[int]:
        """The hidden nodes that would leave it unidentified, even if some were `measured`."""
        return hidden_obstacles(self._parents, self.at_issue(effect) - measured, effect)

    def counterfactual_obstacles(
        self,
        effect: CausalEffect,
        supposed: Set[int],
        seen: Set[int],
        measured: Set[int] = frozenset(),
    ) -> set[int]:
        """The same for what would have been, given what was `seen` in the actual world.

        That needs the joint of the two worlds. It is settled if all that changes follows from
        measured parents. It is also no more than an effect if, of all that could change, only the
        supposed variables were seen, and they have no hidden cause. The rest is refused.
        """
        parents, forced = self._parents, effect.treatments - supposed
        changed = ancestors(self._children, supposed, forced) - forced
        if not seen & changed:
            return self.obstacles(effect._replace(outcomes=effect.outcomes | seen), measured)
        actual = CausalEffect(frozenset((effect.outcomes | seen) - forced), frozenset(forced))
        hidden = (self.at_issue(effect) | self.at_issue(actual)) - measured
        if seen & changed <= supposed:
            causes = {parent for node in seen & supposed for parent in parents[node]}
            if not (causes & (hidden | changed) or seen & hidden):
                outcomes = (effect.outcomes | seen | causes) - effect.treatments
                return self.obstacles(CausalEffect(outcomes, effect.treatments), measured)
        mechanisms = (changed & effect.relevant(parents)) - supposed
        involved = {*mechanisms, *[parent for node in mechanisms for parent in parents[node]]}
        if obstacles := hidden & (involved | seen | effect.outcomes):
            return obstacles
        return self.obstacles(CausalEffect(actual.outcomes | involved - forced, forced), measured)

    def _is_revealed(self, node: int) -> bool:
        """Whether its children's written tables let the cases tell its own.

        They do if no two distributions over its states give the same one over the children. That
        is so if a matrix with a row for each state has full rank.
        """
        children, variables = self._children[node], self._network.variables
        families = [[*self._parents[child], child] for child in children]
        others = sorted({member for family in families for member in family} - {node})
        if (
            not children
            or not self._kept >= set(children)
            or any(variables[member].gives_number for member in (node, *others))
            or not self._hidden.isdisjoint([*others, *self._parents[node]])
            or any(variables[child].is_decision for child in children)
        ):
            return False
        # Its table has separate rows for each state of a parent, so each needs full rank.
        shared = [other for other in others if other in self._parents[node]]
        axes = [*shared, node, *[other for other in others if other not in shared]]
        sizes = [len(variables[axis].states) for axis in axes]
        if prod(sizes) > _MOST_ENTRIES:
            return False
        joint = np.ones(sizes)
        for child, family in zip(children, families):
            shape = [size if axis in family else 1 for axis, size in zip(axes, sizes)]
            order = np.argsort([axes.index(member) for member in family])
            distribution = variables[child].distribution
            assert distribution is not None
            table = distribution.as_table([len(variables[n].states) for n in family[:-1]])
            joint = joint * np.transpose(table, order).reshape(shape)
        states = sizes[len(shared)]
        matrices = joint.reshape(prod(sizes[: len(shared)]), states, -1)
        return bool((np.linalg.matrix_rank(matrices) == states).all())


def fewest_to_measure(
    names: Sequence[str], hidden: Set[int], obstacles: Callable[[Set[int]], set[int]]
) -> list[str]:
    """Hidden variables whose measurement leaves no obstacle, and of which none could be spared."""

    def nodes_of(chosen: Sequence[str]) -> set[int]:
        return {node for node in hidden if names[node] in chosen}

    chosen: list[str] = []
    while blocking := obstacles(nodes_of(chosen)):
        chosen += sorted({names[node] for node in blocking})
    for name in chosen[::-1]:
        if not obstacles(nodes_of(fewer := [other for other in chosen if other != name])):
            chosen = fewer
    return chosen
