"""A finding on a feature says that its cell is not empty, where a network learnt that gaps tell.

So `P(Late | Pay=30)` is what the cases with a Pay of 30 show, and what `score` gives for that row.
A feature that a question does not mention is merely unknown, and may or may not be empty.
"""

from __future__ import annotations

from collections.abc import Sequence

from bnq.model.network import Network
from bnq.model.provenance.fitted import GAP_STATES
from bnq.query.notation import Term


def companions_of(network: Network) -> dict[str, str]:
    """For each feature whose gaps tell, the variable that says whether its cell is empty."""
    return {
        feature: companion
        for feature, companion in (network.fitted.gaps if network.fitted else ())
        if feature in network and companion in network and network[companion].states == GAP_STATES
    }


def implied_findings(network: Network, given: Sequence[Term], asked: Sequence[Term]) -> list[Term]:
    """A finding of no gap for each feature that is `given`, unless a term speaks of the gap."""
    if not (companions := companions_of(network)):
        return []
    mentioned = {name for term in (*given, *asked) for name in _names(network, term)}
    seen = {name for term in given if _needs_values(term) for name in _names(network, term)}
    return [
        Term(companion, "=", GAP_STATES[:1])
        for feature, companion in companions.items()
        if feature in seen and companion not in mentioned
    ]


def _names(network: Network, term: Term) -> list[str]:
    typed = term.condition.names() if term.condition else [term.variable]
    return [variable.name for variable in map(network.nodes.meant_by, typed) if variable]


def _needs_values(term: Term) -> bool:
    """Whether the term could be known only by seeing each of its variables.

    An intervention sees nothing, and `Pay>30 or Z=yes` can be known without Pay.
    """
    if term.condition and len(term.condition.names()) > 1:
        return not any(part.operation in ("or", "not", "atleast") for part in term.condition.walk())
    return term.operator in ("", "=", "!=", "in", "holds")
