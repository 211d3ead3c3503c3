"""BIF with one labelled row for each case, the dialect that most tools read."""

import re
from collections.abc import Iterator
from itertools import product

from bnq.formats.writers.common import (
    identifier,
    note_lost_numbers,
    point_text,
    renamed,
    require_direction,
    require_only_chance,
    row_texts,
    tidy,
    unreserved,
)
from bnq.formats.writers.tabulating import as_tables
from bnq.model.network import Network

# Other tools' readers go wrong on these even inside quotes.
_BREAKS_READERS = re.compile(r'[",;|(){}]|^ | $|//|/\*')
_NEEDS_QUOTES = re.compile(r"[\s,;|(){}]|//|/\*|^:")
_KEYWORDS = {
    "network",
    "variable",
    "probability",
    "property",
    "type",
    "discrete",
    "default",
    "table",
}


def write(network: Network) -> Iterator[str]:
    require_direction(network, "BIF")
    require_only_chance(network, "BIF")
    note_lost_numbers(network, "BIF")
    variables, _ = renamed(as_tables(network, "BIF")[0], (), "BIF", _respell_name, _respell_state)
    states = {v.name: [_quoted_if_needed(state) for state in v.states] for v in variables}
    title = unreserved(_property_text(network.name), _KEYWORDS) or "unknown"
    yield f"network {_quoted_if_needed(title)} {{"
    yield from _properties("", network.description)
    yield "}"
    for variable in variables:
        yield f"variable {variable.name} {{"
        state_names = states[variable.name]
        yield f"  type discrete [ {len(state_names)} ] {{ {', '.join(state_names)} }};"
        yield from _properties(variable.label, variable.description)
        if variable.notes.position:
            yield f'  property "position = {point_text(variable.notes.position)}";'
        yield "}"
    for variable in variables:
        name, parents, table = variable.name, variable.parents, variable.table
        assert table is not None
        bar_and_parents = f" | {', '.join(parents)}" if parents else ""
        yield f"probability ( {name}{bar_and_parents} ) {{"
        for case, row in zip(
            product(*[states[parent] for parent in parents]), row_texts(table, ", ")
        ):
            yield f"  ({', '.join(case)}) {row};" if parents else f"  table {row};"
        yield "}"


def _respell_name(name: str) -> str:
    return identifier(name) if " " in name else _respell_state(name)


def _respell_state(name: str) -> str:
    is_unfit = _BREAKS_READERS.search(name) or not name.isprintable()
    return unreserved(identifier(name) if is_unfit else name, _KEYWORDS)


def _quoted_if_needed(name: str) -> str:
    return f'"{name}"' if _NEEDS_QUOTES.search(name) else name


def _property_text(text: str) -> str:
    """The text without semicolons, at which other readers end a property even inside quotes."""
    return " ".join(tidy(text).replace('"', "'").replace(";", ",").split())


def _properties(label: str, description: str) -> list[str]:
    pairs = (("label", label), ("description", description))
    return [f'  property {key} = "{_property_text(text)}";' for key, text in pairs if text]
