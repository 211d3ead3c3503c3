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

_ROUNDED_SUM = 1e-3


def randomised(network: Network, terms: Sequence[Term]) -> Network:
    """With each variable of a do(X ~ {...}) cut off from its parents."""
    tables: dict[int, tuple[tuple[str, ...], Floats]] = {}
    is_set = [term.operator in ("do", "do~") for term in terms]
    nodes = [
        network.nodes.number(term.variable) for term, is_forced in zip(terms, is_set) if is_forced
    ]
    for term in [term for term in terms if term.operator == "do~"]:
        require_direction(network, "do()")
        node = network.nodes.number(term.variable)
        if nodes.count(node) > 1:
            raise QueryError(f"{term.variable} is set twice. Keep one do().")
        states = [network.nodes.state(node, state) for state in term.states]
        row = np.bincount(states, term.weights, len(network.variables[node].states))
        if abs(row.sum() - 1) > (_ROUNDED_SUM if len(states) == len(row) else 1e-9):
            raise QueryError(f"The chances in {term} sum to {row.sum():g}. Make them sum to 1.")
        tables[node] = (), row / row.sum()
    return with_tables(network, tables) if tables else network


def counterfactual(network: Network, left: Sequence[Term], right: Sequence[Term]) -> Twin:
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
    name = twins.network[term.variable].name
    return (
        term
        if term.operator == "had"
        else term._replace(variable=name, about=twins.as_seen.get(name, ""))
    )


def require_whole_ranges(as_seen: Mapping[str, str], spread: Collection[str]) -> None:
    for name in [name for name in spread if as_seen.get(name) in spread]:
        raise QueryError(
            f"The network does not say where within its range {name} would have been. Compare it "
            "only with the edges of its ranges."
        )


def nodes_in(network: Network, terms: Iterable[Term]) -> list[int]:
    utilities, names = {utility.name: utility for utility in network.utilities}, list[str]()
    for term in terms:
        if term.operator == "*":
            return list(range(len(network.variables)))
        for name in term.condition.names() if term.condition else [term.variable]:
            names += utilities[name].parents if name in utilities else [name]
    return list(map(network.nodes.number, names))
