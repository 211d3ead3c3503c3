"""The network that a question with do(X ~ {...}) or had(X=x) is really about."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from bnq.errors import QueryError
from bnq.model.factors import Floats
from bnq.model.interventions import Twin, twin, with_tables
from bnq.model.network import Network, require_direction
from bnq.query.evidence import resolve
from bnq.query.notation import Term

# How far from 1 the chances may sum. If some states are left out, a shortfall may be an omission.
_SLACK_FOR_ALL_STATES, _SLACK_FOR_SOME_STATES = 1e-3, 1e-9


def randomised(network: Network, terms: Sequence[Term]) -> Network:
    """The network with each variable of a do(X ~ {...}) cut off from its parents."""
    tables: dict[int, tuple[tuple[str, ...], Floats]] = {}
    set_nodes = [
        network.nodes.number(term.variable) for term in terms if term.operator in ("do", "do~")
    ]
    for term in [term for term in terms if term.operator == "do~"]:
        require_direction(network, "do()")
        node = network.nodes.number(term.variable)
        if set_nodes.count(node) > 1:
            raise QueryError(f"{term.variable} is set twice. Keep one do().")
        states = [network.nodes.state(node, state) for state in term.states]
        row = np.bincount(states, term.weights, len(network.variables[node].states))
        slack = _SLACK_FOR_ALL_STATES if len(states) == len(row) else _SLACK_FOR_SOME_STATES
        if abs(row.sum() - 1) > slack:
            raise QueryError(f"The chances in {term} sum to {row.sum():g}. Make them sum to 1.")
        tables[node] = (), row / row.sum()
    return with_tables(network, tables) if tables else network


def counterfactual(network: Network, left: Sequence[Term], right: Sequence[Term]) -> Twin:
    """The twin network for a query with these terms on the two sides of its bar."""
    supposed = resolve(network, [term for term in right if term.operator == "had"]).forced
    actual = [term for term in right if term.operator != "had"]
    forced = [network.nodes.number(term.variable) for term in actual if term.operator == "do"]
    return twin(network, supposed, forced, nodes_in(network, actual), nodes_in(network, left))


def in_actual_world(twins: Twin, term: Term) -> Term:
    """The finding about the copies. It is still written as it was."""
    if term.condition:
        return term._replace(
            about=f"{term} (as seen)", condition=term.condition.renamed(twins.as_seen)
        )
    if term.operator == "had":
        return term
    name = twins.network[term.variable].name
    return term._replace(variable=name, about=twins.as_seen.get(name, ""))


def require_whole_ranges(as_seen: Mapping[str, str], spread: Collection[str]) -> None:
    """Refuse a counterfactual that needs a variable's place within a range in both worlds."""
    for name in spread:
        if as_seen.get(name) in spread:
            raise QueryError(
                f"The network does not say where within its range {name} would have been. Compare "
                "it only with the edges of its ranges."
            )


def nodes_in(network: Network, terms: Iterable[Term]) -> list[int]:
    """The nodes that the terms name. A utility stands for its parents."""
    utilities, names = {utility.name: utility for utility in network.utilities}, list[str]()
    for term in terms:
        if term.operator == "*":
            return list(range(len(network.variables)))
        for name in term.condition.names() if term.condition else [term.variable]:
            names += utilities[name].parents if name in utilities else [name]
    return list(map(network.nodes.number, names))
