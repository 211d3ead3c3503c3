"""The shape of each table. What is too large is refused here, before anything is allocated."""

from math import prod
from typing import NamedTuple

import numpy as np

from bnq.errors import listing
from bnq.formats.draft import CHANCE, DECISION, Draft, DraftTable, Node
from bnq.formats.labelled_rows import uniform_row
from bnq.formats.limits import MAX_ENTRIES, MAX_PARENTS


class SizedTable(NamedTuple):
    """A node's table while it is still text, and the shape that its numbers are to have."""

    node: Node
    table: DraftTable
    parents: list[Node]
    shape: list[int]  # how many states each parent has
    rows: int
    width: int  # how many numbers a row has


def size_tables(draft: Draft) -> list[SizedTable]:
    """Each table that is still to be converted to numbers."""
    if draft.factors is not None:  # The reader of a Markov network has converted them.
        return []
    sized_tables, total_entries, nodes = list[SizedTable](), 0, draft.nodes
    for node in nodes.values():
        if node.kind == DECISION or node.values is not None or node.is_faulty:
            continue
        if node.rule:
            if node.table:  # A gate has a row for each label, whatever its parents.
                rows, width = len(node.table.texts), len(node.states) or 1
                sized_tables.append(SizedTable(node, node.table, [], [rows], rows, width))
            continue
        if node.table is None and not (draft.structure_only or node.is_uniform):
            message = f"{node.name} has no table. Give it one, or learn it with `bnq fit`."
            draft.reject(node, node.place, message)
            continue
        parents, shape = [], []
        for name in node.parents:
            if parent := nodes.get(name):
                parents.append(parent)
                shape.append(len(parent.states))
        width = len(node.states) if node.kind == CHANCE else 1
        if len(parents) < len(node.parents) or not width or 0 in shape:
            _mark_as_shapeless(draft, node, parents)
            continue
        if node.absent is None:
            if len(shape) > MAX_PARENTS:
                draft.fail(node.place, _too_large(node, f"has more than {MAX_PARENTS} parents"))
            rows = prod(shape)
        else:
            # A noisy-MAX has a row for each state of each parent, and one for the leak. The
            # engines turn each row into a matrix.
            rows = sum(shape) + 1
            total_entries += max(rows, width) * width * width
        total_entries += max(rows, len(node.table.texts) if node.table else 0) * width
        if total_entries > MAX_ENTRIES:
            cause = f"takes the network past the limit of {MAX_ENTRIES:,} numbers"
            draft.fail(node.place, _too_large(node, f"has {rows:,} rows of {width:,} and {cause}"))
        if node.table is None:
            node.table = DraftTable([uniform_row(node) if node.kind == CHANCE else "0"], node.place)
            node.table.index = np.broadcast_to(0, rows)
        sized_tables.append(SizedTable(node, node.table, parents, shape, rows, width))
    return sized_tables


def _mark_as_shapeless(draft: Draft, node: Node, parents: list[Node]) -> None:
    """A parent is unknown, or states are missing. Validation says so, unless a formula is why."""
    node.is_faulty = True
    if numbers := [parent.name for parent in parents if parent.rule and not parent.states]:
        remedy = f"Give {listing(numbers)} `ranges`, or label the rows as in `{numbers[0]}>5`."
        draft.reject(node, node.place, f"{node.name} needs its parents' states. {remedy}")


def _too_large(node: Node, cause: str) -> str:
    remedy = "Use fewer parents or states"
    if node.kind == CHANCE and node.absent is None:
        remedy += ", or noisy-MAX"
    return f"The table of {node.name} {cause}. {remedy}."
