"""How many steps a question needs, from the variables that its parsed terms name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from bnq.errors import QueryError
from bnq.query.evidence import Given
from bnq.query.name_lists import terms_in
from bnq.query.notation import Term
from bnq.query.reading import parse_query
from bnq.temporal.network import TemporalNetwork


def steps_for_question(
    network: TemporalNetwork,
    query: str | None,
    evidence: Given,
    names: Iterable[str],
    needs_end: bool,
) -> int:
    """How many steps to unroll.

    A question about all variables `needs_end`, and so does a query such as P(*).
    """
    names = [*names, *names_in(network, evidence)]
    if query is not None:
        head, left, right, _ = parse_query(network, query)
        names += names_in(network, left + right)
        needs_end |= head == "MPE" or any(term.operator == "*" for term in left)
    named = network.steps_named(names)
    if any(part.timing.terminal for part in network.parts):
        if network.steps is not None and named > network.steps:
            raise QueryError(
                f"Step {named - 1} lies beyond this network's {network.steps} steps, and more "
                "steps would change its terminal variables.",
                "Say where it ends with {steps}.",
            )
        named, needs_end = 0, True  # a later step would move the end, and so change every answer
    if needs_end and not named and network.steps is None:
        raise QueryError(*network.ENDLESS)
    return max(named, network.steps or 1)


def names_in(network: TemporalNetwork, findings: Given | Term) -> Iterator[str]:
    """The variables that findings, or lists of names, speak of."""
    if isinstance(findings, Term):
        yield from findings.condition.names() if findings.condition else [findings.variable]
    elif isinstance(findings, str):
        yield from names_in(network, terms_in(network, findings))
    elif isinstance(findings, Mapping):
        yield from map(str, findings)
    elif isinstance(findings, list | tuple | set | frozenset):
        for part in findings:
            yield from names_in(network, part)
