"""Problems so small that one `einsum` over all the tables is quicker than making a plan."""

from __future__ import annotations

from collections.abc import Sequence
from math import log
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from bnq.exact.arithmetic import MAX_SPAN, Scaled, shares
from bnq.model.parts import Floats, Scope

MOST_WORK = 6000  # entries of the joint table, times the tables
MOST_SPAN = MAX_SPAN - 16
_MOST_TABLES = 24


class Labels(NamedTuple):
    letters: dict[int, str]
    inputs: str
    kept: str


def labels_for(scopes: Sequence[Scope], sizes: Sequence[int], keep: Scope) -> Labels | None:
    """The `einsum` subscripts, or None if the problem is not tiny."""
    if len(scopes) > _MOST_TABLES:
        return None
    letters: dict[int, str] = {}
    work, inputs = len(scopes), ""
    for scope in scopes:
        inputs += ","
        for node in scope:
            if node not in letters:
                work *= max(2, sizes[node])
                if work > MOST_WORK:
                    return None
                letters[node] = ascii_letters[len(letters)]
            inputs += letters[node]
    kept = "".join([letters.get(node, "") for node in keep])
    return Labels(letters, inputs[1:], kept) if len(kept) == len(keep) else None


def total(labels: Labels, tables: list[Floats]) -> Floats:
    if labels.inputs == labels.kept:
        return tables[0] if tables else np.ones(())
    result: Floats = np.einsum(f"{labels.inputs}->{labels.kept}", *tables)
    return result


def marginals(labels: Labels, tables: list[Floats]) -> tuple[dict[int, list[float]], Scaled]:
    joint = _joint(labels, tables)
    found = {}
    for node, size in zip(labels.letters, joint.shape):
        rows = joint.reshape(size, -1)
        found[node] = shares(np.add.reduce(rows, 1), False)
        joint = np.add.reduce(rows)
    return found, Scaled(joint.reshape(()))


def best(labels: Labels, tables: list[Floats], top: int) -> list[tuple[float, dict[int, int]]]:
    """The `top` largest non-zero entries of the product, as logarithms with their states."""
    joint = _joint(labels, tables)
    places = [int(joint.argmax())] if top == 1 else (-joint).argsort(None, "stable")[:top].tolist()
    found = []
    for place in places:
        if value := joint.item(place):
            states = {}
            for node, size in zip(reversed(labels.letters), reversed(joint.shape)):
                place, states[node] = divmod(place, size)
            found.append((log(value), states))
    return found


def _joint(labels: Labels, tables: list[Floats]) -> Floats:
    return total(Labels(labels.letters, labels.inputs, "".join(labels.letters.values())), tables)
