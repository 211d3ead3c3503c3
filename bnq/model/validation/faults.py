"""A fault in a network, and the words that say where it is."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bnq.errors import suggestion

_MOST_SEARCHED_NAMES = 1000


class Fault(NamedTuple):
    """Something wrong, with enough about its place for a reader to find its line in a file.

    An *owner* is a part of the network by number. The count goes through the variables, then the
    utilities, and then the potentials.
    """

    message: str
    owner: int | None = None
    part: str = ""  # "states", "parents", "table", "rule", or "" for the whole
    row: int = 0  # -1 for a rule as a whole
    is_warning: bool = False


def hint(typed: str, names: Collection[str]) -> str:
    """`suggestion`, unless there are too many names to search for each of many faults."""
    if 0 < len(names) <= _MOST_SEARCHED_NAMES:
        return suggestion(typed, names)
    return "Check its spelling."


def row_states(parents: Sequence[str], states: Sequence[Sequence[str]], row: int) -> dict[str, str]:
    """Each parent's state in a table's row. The last parent changes fastest."""
    last_first = []
    for names in reversed(states):
        row, state = divmod(row, len(names))
        last_first.append(names[state])
    return dict(zip(parents, reversed(last_first)))


def row_label(parents: Sequence[str], states: Sequence[Sequence[str]], row: int) -> str:
    """The same as text, such as `A=a, B=b`."""
    return ", ".join(map("=".join, row_states(parents, states, row).items()))
