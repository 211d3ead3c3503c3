"""Cells that say "one of these states", such as `{a,b}` in Netica's case files.

Such a cell counts as empty. Its set gets a *witness*: a further child of the variable, which is
true for just those states and is observed in just those rows (Pearl's virtual evidence).
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Integers
from bnq.model.network import Network, with_extension

_TRUE, UNOBSERVED = 1, 2  # in a witness's line of cells
_SET = re.compile(r"(~?)\{(.*)\}")
_INTERVAL = re.compile(r"\[([^,]+),([^,]+)\]")
_UNREAD = {
    r"~?\{.*\S\s+[-+]?[0-9.]+\s*[,}].*": "a likelihood",
    r"[-+.0-9e]+\+-[-+.0-9e]+": "a Gaussian finding",
    r"\[[-+.0-9e ]+,[-+.0-9e ]+\]|[<>]=?\s*\S+": "an interval",
}


class StateSet(NamedTuple):
    """Some states of one variable, of which a cell says that one holds."""

    node: int
    states: tuple[int, ...]


SetRows = Mapping[StateSet, Integers]  # for each set, whether each row has it


def members(text: str) -> list[str]:
    """What stands between the braces of a set, or nothing if the text is no set."""
    match = _SET.fullmatch(text.strip())
    return [member.strip() for member in match[2].split(",")] if match else []


def states_in(text: str, size: int, find: Callable[[str], int | None]) -> tuple[int, ...]:
    """The states that `{a,b}`, `~{a,b}` or `[a,c]` allows, or none if the text is not like that."""
    text = text.strip()
    interval = _INTERVAL.fullmatch(text)
    names = [end.strip() for end in interval.groups()] if interval else members(text)
    states = [state for state in map(find, names) if state is not None and state < size]
    if not names or len(states) < len(names):
        return ()
    if interval:
        return tuple(range(states[0], states[1] + 1))
    if text.startswith("~"):
        return tuple([state for state in range(size) if state not in states])
    return tuple(sorted(set(states)))


def unread_finding(text: str) -> str | None:
    """What a cell is, if it is one of the uncertain findings of Netica that bnq does not read."""
    return next((kind for form, kind in _UNREAD.items() if re.fullmatch(form, text.strip())), None)


def with_witnesses(network: Network, sets: Iterable[StateSet]) -> tuple[Network, list[int]]:
    """The network with a witness for each set, and the witnesses' nodes."""
    sizes = network.graph.sizes
    links = [
        ((node,), np.eye(2)[np.isin(np.arange(sizes[node]), states).astype(int)])
        for node, states in sets
    ]
    if not links:
        return network, []
    witnesses = list(range(len(sizes), len(sizes) + len(links)))
    return with_extension(network, links, network.nodes.extension), witnesses


def with_witness_lines(cells: Integers, sets: SetRows) -> Integers:
    """The cells, and below them a line for each set's witness."""
    lines = [np.where(rows, _TRUE, UNOBSERVED).astype(cells.dtype) for rows in sets.values()]
    return np.vstack([cells, *lines]) if lines else cells


def widened(cells: Integers, sets: Sequence[StateSet], all_sets: Sequence[StateSet]) -> Integers:
    """Turn cells that end in the witnesses of `sets` into cells that end in those of `all_sets`."""
    first = len(cells) - len(sets)
    has_set = dict(zip(sets, cells[first:] == _TRUE))
    nowhere = np.zeros(cells.shape[1], bool)
    return with_witness_lines(cells[:first], {key: has_set.get(key, nowhere) for key in all_sets})
