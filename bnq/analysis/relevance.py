"""Which variables bear on a question, in a network that has numbers.

The engines' graph cannot say, because a formula that no table holds has no parents there. So this
searches the moral graph of the ancestors, as they were written (Lauritzen and others, 1990).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from bnq.errors import listing
from bnq.model.factors import Scope
from bnq.model.graph import ancestors, connected
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.query.notation import Term


class Relevance:
    """Tests of conditional independence under one set of findings."""

    def __init__(self, network: Network, evidence: Evidence) -> None:
        self._network, self._evidence = network, evidence
        set_from_outside = {*evidence.forced, *network.decisions}
        self.parents = [
            () if node in set_from_outside else network.nodes.parents_of(node)
            for node in range(len(network))
        ]
        # Bounds rule out whole cases, so they act as findings do.
        self.findings = [self.nodes_of(term) for term in evidence.terms if term.operator != "do~"]
        self.findings += [(network.nodes.number(v.name),) for v in network.nodes.bounded]
        self._read_as_numbers = _read_as_numbers(network, evidence)

    def nodes_of(self, term: Term) -> Scope:
        names = term.condition.names() if term.condition else [term.about or term.variable]
        return tuple(map(self._network.nodes.number, names))

    def hides_number(self, node: int) -> bool:
        """Whether its number could tell more than its state does."""
        variable = self._network.variables[node]
        return not variable.state_gives_value and (
            variable.gives_number or variable.name in self._read_as_numbers
        )

    def reached(self, nodes: Iterable[int], given: Collection[int] = ()) -> set[int]:
        """The `nodes` and all that they depend on, given the evidence and the states of `given`.

        The search includes the known variables that it meets, and goes no further through them.
        """
        nodes = list(nodes)
        return {*nodes, *[node for scope in self._connected_scopes(nodes, given) for node in scope]}

    def rests_on(self, nodes: Iterable[int]) -> list[int]:
        """The variables whose own distributions count in the posterior of `nodes`."""
        families = set(self._connected_scopes(list(nodes), ()))
        return [
            node
            for node, parents in enumerate(self.parents)
            if (*parents, node) in families and node not in self._evidence.forced
        ]

    def are_related(self, nodes: Iterable[int], other: int, also_seen: Iterable[int] = ()) -> bool:
        """Whether `other` can tell of `nodes`, with or without any of `also_seen`."""
        return any(
            other in scope for scope in self._connected_scopes(list(nodes), (), [other, *also_seen])
        )

    def range_clauses(self, nodes: Iterable[int]) -> list[str]:
        """The clause for `assumes` if these variables are observed only by their ranges."""
        names = [self._network.variables[n].name for n in sorted(nodes) if self.hides_number(n)]
        return [f"that only the range of {listing(names)} is seen"] if names else []

    def _connected_scopes(
        self, nodes: list[int], given: Collection[int], others: Iterable[int] = ()
    ) -> list[Scope]:
        """The families and findings that the moral graph connects to `nodes`."""
        nodes_with_findings = [node for scope in self.findings for node in scope]
        ancestral_set = ancestors(self.parents, [*nodes, *given, *others, *nodes_with_findings])
        scopes = [(*self.parents[node], node) for node in sorted(ancestral_set)]
        scopes += [scope for scope in self.findings if scope[1:]]
        known = {
            node
            for node in (*given, *self._evidence.observed)
            if node in self._evidence.numbers or not self.hides_number(node)
        }
        known.update(self._network.decisions)  # Whoever makes a decision knows it.
        return [scopes[place] for place in connected(scopes, set(nodes) - known, known)]


def _read_as_numbers(network: Network, evidence: Evidence) -> set[str]:
    """The variables that stand in some formula, gate or condition."""
    names = {name for utility in network.utilities if utility.rule for name in utility.parents}
    for variable in network.variables:
        if variable.distribution and variable.distribution.is_by_name:
            names.update(variable.parents)
    return names.union(*[term.condition.names() for term in evidence.terms if term.condition])
