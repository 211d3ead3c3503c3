"""A fitted network's graph, with what its record says of the nodes and the arrows."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from bnq.analysis.causes.directions import PartlyDirected
from bnq.analysis.causes.equivalence import Arrow, settled_arrows
from bnq.model.graph import ancestors, children_of, topological_order
from bnq.model.network import Network
from bnq.model.provenance.fitted import Provenance
from bnq.model.variables import Variable
from bnq.temporal.template import step_of


class FittedGraph:
    """The network is plain or unrolled, and may have been edited since it was fitted."""

    def __init__(self, network: Network) -> None:
        self._network, self.fitted = network, network.fitted or Provenance()
        self.parents = list(map(network.nodes.parents_of, range(len(network.variables))))
        fitted = self.fitted
        recorded = {*fitted.hidden, *fitted.kept, *[n for pair in fitted.open_arrows for n in pair]}
        # The record names a variable once for all steps.
        places = [(name, None) if name in recorded else step_of(name) for name in network]
        self.names, self._steps = [name for name, _ in places], [step for _, step in places]
        self.kept = self.named(fitted.kept)
        self.hidden = self._unmeasured()
        self._restore_hidden_arrows()

    def named(self, names: Collection[str]) -> set[int]:
        return {node for node, name in enumerate(self.names) if name in names}

    def below(self, nodes: Iterable[int]) -> set[int]:
        """These nodes and their descendants."""
        return ancestors(children_of(self.parents), nodes)

    @cached_property
    def partly_directed(self) -> PartlyDirected:
        """An arrow that was added or turned since is the user's word, and may settle others."""
        recorded = set(self.fitted.open_arrows)

        def is_fixed(parent: int, child: int) -> bool:
            return (
                (self.names[parent], self.names[child]) not in recorded
                or self._steps[parent] != self._steps[child]
                or self._network.variables[parent].is_decision
            )

        arrows = {(parent, child) for child, above in enumerate(self.parents) for parent in above}
        return PartlyDirected(self.parents, arrows - settled_arrows(self.parents, is_fixed))

    @cached_property
    def omitted_arrows(self) -> list[Arrow]:
        """Those that the cases support, unless an edit has linked their ends since."""
        node_of = self._network.nodes.index
        return [
            (parent, child)
            for cause, effect in self.fitted.omitted_arrows
            if cause in self._network and effect in self._network
            for parent, child in [(node_of[cause], node_of[effect])]
            if parent not in self.parents[child] and child not in self.parents[parent]
        ]

    @property
    def is_over_time(self) -> bool:
        return any(step is not None for step in self._steps)

    def _unmeasured(self) -> set[int]:
        """A variable without a column is as good as measured if measured ones define it."""
        hidden = self.named(self.fitted.hidden) - set(self._network.decisions)
        written = hidden & self.kept
        for node in filter(written.__contains__, topological_order(self.parents)):
            if hidden.isdisjoint(self.parents[node]) and _is_certain(self._network.variables[node]):
                hidden.remove(node)
        return hidden

    def _restore_hidden_arrows(self) -> None:
        """Cutting an arrow after the fit, as in making a variable a decision, undoes no bias."""
        find = self._network.nodes.index.get
        for cause, effect in self.fitted.hidden_arrows:
            for child in self.named([effect]):
                parent = find(cause, find(f"{cause}@{self._steps[child]}"))
                if parent is None or parent in self.parents[child] or parent in self.below([child]):
                    continue
                self.parents[child] += (parent,)
                self.kept.discard(child)


def _is_certain(variable: Variable) -> bool:
    if variable.distribution and variable.distribution.formula:
        return not variable.distribution.formula.is_random
    return all(np.isin(group.rows, (0, 1)).all() for group in variable.row_groups())
