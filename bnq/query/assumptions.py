"""Whether a network's tables can answer a question, and what an answer then takes for granted.

A table knows only which range a number lies in. A rule that cuts through a range is tabulated with
the *spread* within that range. That is exact as long as nothing else, neither another rule nor a
finding, depends on where in the range the number lies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from bnq.errors import BeyondTablesError, listing
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.model.variables import Utility
from bnq.query.evidence import Evidence


def beyond_tables(
    network: Network, asked: Iterable[int], evidence: Evidence, utilities: Sequence[Utility] = ()
) -> str | None:
    """The name of something whose number the answer needs and no table holds, if there is any."""
    if not network.nodes.extension.is_tabulated:
        return "the question"
    if not network.nodes.has_numbers and not utilities:
        return None
    if network.nodes.bounded:
        return network.nodes.bounded[0].name
    if equalities := evidence.continuous_equalities(network):
        return str(equalities[0])
    for utility in utilities:
        if not utility.payoffs():
            return utility.name
    relevant = _relevant_nodes(network, asked, evidence)
    if untabulated := relevant & network.graph.untabulated:
        return network.variables[min(untabulated)].name
    spread_uses = Counter(_spread_uses(network, relevant, utilities))
    for node, number in evidence.numbers.items():
        variable = network.variables[node]
        is_listed_value = variable.scale is not None and number in variable.scale.values
        is_by_state = is_listed_value and variable.state_gives_value
        if variable.name in spread_uses or (variable.gives_number and not is_by_state):
            return variable.name
        is_on_edge = variable.scale is not None and number in variable.scale.ranges
        if is_on_edge and variable.name in _edge_sensitive(network, relevant, utilities):
            return variable.name
    # Each table that cuts a range draws its own place within it, but there is only one.
    return next((name for name, count in spread_uses.items() if count > 1), None)


def read_at_edges(network: Network, asked: Iterable[int], evidence: Evidence) -> set[str]:
    """The variables for which the tables of an answer are wrong at a number right on an edge."""
    return _edge_sensitive(network, _relevant_nodes(network, asked, evidence), ())


def assumed(
    network: Network, asked: Iterable[int], evidence: Evidence, utilities: Sequence[Utility] = ()
) -> list[str]:
    """Clauses that can follow "assumes", for an answer from tables. It refuses one beyond them."""
    if not network.nodes.has_numbers and network.nodes.extension.is_tabulated and not utilities:
        return []
    asked = list(asked)
    if name := beyond_tables(network, asked, evidence, utilities):
        raise BeyondTablesError(name)
    return spread_clauses(network, spread_needed(network, asked, evidence, utilities))


def spread_needed(
    network: Network, asked: Iterable[int], evidence: Evidence, utilities: Sequence[Utility] = ()
) -> list[str]:
    """The variables whose place within a range matters to an answer from tables."""
    return _spread_uses(network, _relevant_nodes(network, asked, evidence), utilities)


def spread_clauses(network: Network, names: Iterable[str]) -> list[str]:
    """Clauses that can follow "assumes", for variables whose place within a range matters."""
    scales = {name: network[name].scale for name in sorted(names)}
    even = [name for name, scale in scales.items() if scale and not scale.means]
    tilted = [name for name, scale in scales.items() if scale and scale.means]
    return [
        f"{clause} {listing(names)}"
        for clause, names in (
            ("an even spread within each range of", even),
            ("the most even spread that has its mean within each range of", tilted),
        )
        if names
    ]


def _relevant_nodes(network: Network, asked: Iterable[int], evidence: Evidence) -> set[int]:
    """The nodes whose distributions bear on the answer."""
    nodes = [*asked, *evidence.nodes()]
    return ancestors(network.graph.parents, nodes, evidence.forced) - evidence.forced


def _spread_uses(network: Network, relevant: set[int], utilities: Sequence[Utility]) -> list[str]:
    """A variable once for each rule that depends on its place within a range.

    Utilities only add up, so together they count once.
    """
    rules = [network.variables[node].distribution for node in relevant if node < len(network)]
    of_utilities = {name for utility in utilities if utility.rule for name in utility.rule.spread}
    of_rules = [name for rule in rules if rule for name in rule.spread]
    return [*of_rules, *of_utilities, *network.nodes.extension.spread]


def _edge_sensitive(network: Network, relevant: set[int], utilities: Sequence[Utility]) -> set[str]:
    """The variables that some rule compares with an edge of their ranges."""
    rules = [network.variables[node].distribution for node in relevant if node < len(network)]
    rules += [utility.rule for utility in utilities]
    of_rules = [name for rule in rules if rule for name in rule.edges]
    return {*of_rules, *network.nodes.extension.edges}


def with_assumptions(record: dict[str, Any]) -> dict[str, Any]:
    """The JSON record without `assumes` if nothing is assumed."""
    return {key: value for key, value in record.items() if key != "assumes" or value}
