"""An effect as a question about a graph alone."""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

from bnq.model.graph import Parents, ancestors, connected


class CausalEffect(NamedTuple):
    """P(outcomes | do(treatments), given)"""

    outcomes: frozenset[int]
    treatments: frozenset[int]
    given: frozenset[int] = frozenset()

    def relevant(self, parents: Parents) -> set[int]:
        """The nodes that bear on it, once the arrows into the treatments are cut."""
        return ancestors(parents, self.outcomes | self.given, self.treatments)

    def without_idle_treatments(self, parents: Parents) -> CausalEffect:
        """Setting a variable changes only what lies below it."""
        return self._replace(treatments=self.treatments & self.relevant(parents))


def seeing_is_doing(parents: Parents, node: int, effect: CausalEffect) -> bool:
    """Whether the outcomes cannot tell if a treatment or a given `node` was set or only seen.

    This is the second rule of Pearl's do-calculus: with the arrows out of it cut, the other
    treatments and findings d-separate it from the outcomes.
    """
    others = effect.treatments - {node}
    cut = [
        [] if child in others else [parent for parent in above if parent != node]
        for child, above in enumerate(parents)
    ]
    return are_separated(cut, node, effect.outcomes, others | effect.given - {node})


def are_separated(parents: Parents, node: int, others: Set[int], given: Set[int]) -> bool:
    """Whether the `given` nodes d-separate this one from all the others."""
    families = [(n, *parents[n]) for n in ancestors(parents, {node, *others, *given})]
    return all(others.isdisjoint(families[n]) for n in connected(families, [node], given))
