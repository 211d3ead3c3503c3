"""Netica's DNET text format."""

from __future__ import annotations

from collections.abc import Iterator

from bnq.formats.writers.common import (
    ascii_identifier,
    c_string,
    nested_rows,
    note_lost_numbers,
    renamed,
    require_direction,
    with_memory,
)
from bnq.formats.writers.tabulating import as_tables
from bnq.model.network import Network
from bnq.model.scales import Scale, spelt
from bnq.model.variables import Utility, Variable

_LONGEST_NAME = 30  # that Netica takes
_ROOM_FOR_NUMBER = 5


def write(network: Network) -> Iterator[str]:
    require_direction(network, "DNE")
    note_lost_numbers(network, "DNE", held=("ranges", "values"))
    variables, utilities = as_tables(network, "DNE")
    variables = with_memory(variables, network)
    # A state that is only its range or its value needs no name.
    nameless = [bool(v.scale and v.states == v.scale.names()) for v in variables]
    variables = [v.with_states(()) if bare else v for v, bare in zip(variables, nameless)]
    variables, utilities = renamed(variables, utilities, "DNE", _respell, _respell)
    yield "// ~->[DNET-1]->~"
    yield f"bnet {_respell(network.name or 'unknown')} {{"
    if network.description:
        yield f"  comment = {c_string(network.description)};"
    yield "  visual V1 { };"
    parts: list[Variable | Utility] = [*variables, *utilities]
    for part in parts:
        yield f"  node {part.name} {{"
        yield from (f"    {key} = {value};" for key, value in _attributes(part) if value)
        if part.notes.position:
            x, y = map(round, part.notes.position)
            yield f"    visual V1 {{ center = ({x}, {y}); }};"
        yield "  };"
    yield "};"


def _attributes(part: Variable | Utility) -> Iterator[tuple[str, str]]:
    """A node's keys and values. One whose value is empty is not to be written."""
    if isinstance(part, Utility):
        yield from (("kind", "UTILITY"), ("discrete", "FALSE"))
    else:
        scale = part.scale or Scale()
        levels = ", ".join(map(spelt, scale.ranges or scale.values)).replace("inf", "INFINITY")
        yield "kind", "DECISION" if part.is_decision else "NATURE"
        yield "discrete", "FALSE" if scale.ranges else "TRUE"
        yield "states", f"({', '.join(part.states)})" if part.states else ""
        yield "levels", levels and f"({levels})"
    yield "parents", f"({', '.join(part.parents)})"
    key, table = ("functable", part.values) if isinstance(part, Utility) else ("probs", part.table)
    if table is not None:
        yield key, ",\n      ".join(nested_rows(table, ", "))
    yield "title", part.label and c_string(part.label)
    yield "comment", part.description and c_string(part.description)


def _respell(name: str) -> str:
    """A long name is cut short enough to take the number that tells it from another."""
    spelling = ascii_identifier(name)
    return (
        spelling if len(spelling) <= _LONGEST_NAME else spelling[: _LONGEST_NAME - _ROOM_FOR_NUMBER]
    )
