"""Putting labelled rows in order, and finding those that overlap or are missing."""

from collections.abc import Callable, Sequence
from itertools import repeat
from math import prod
from typing import Any

import numpy as np

from bnq.formats.draft import BadLabel, Draft, DraftTable, Labelling, Node, Place, Selector
from bnq.model.factors import Integers
from bnq.model.normalising import FAULTS_PER_TABLE
from bnq.model.scales import find_state, no_such_state
from bnq.model.validation import hint, row_label


def state_number(node: Node, state: str) -> int:
    number = node.state_names.find(state)
    if number is None and node.scale and (number := find_state(node, state)) is None:
        raise BadLabel(no_such_state(node, state))
    if number is None:
        raise BadLabel(f"{node.name} has no state {state!r}. {hint(state, node.states)}")
    return number


def arrange(
    draft: Draft,
    node: Node,
    table: DraftTable,
    labelling: Labelling,
    parents: Sequence[Node],
    rows: int,
) -> None:
    """Give the table the index that puts its texts in row order."""
    if not arrange_by_spelling(draft, table, labelling, parents, rows):
        _arrange_by_parsing(draft, node, table, labelling, parents)


def _arrange_by_parsing(
    draft: Draft, node: Node, table: DraftTable, labelling: Labelling, parents: Sequence[Node]
) -> None:
    index = np.full([len(parent.states) for parent in parents], -1, np.int32)
    understood = _cover(draft, node, table, labelling, parents, index)
    table.index = index = index.ravel()
    missing = np.flatnonzero(index < 0)
    if table.default is not None:
        index[missing] = table.default
    elif len(missing):
        if understood:
            draft.error(table.place, _missing(node, parents, missing, labelling.default))
        index[missing] = len(table.texts)
        table.texts.append(filler(node))


def arrange_by_spelling(
    draft: Draft, table: DraftTable, labelling: Labelling, parents: Sequence[Node], rows: int
) -> bool:
    """Nearly every table names each case in full, in one style. Then no label needs parsing."""
    labels = table.labels
    # Large networks repeat a few shapes of table many times.
    cases = tuple(map(labelling.key, parents))
    known = draft.latest_order.get(cases)
    if known and known[0] == labels and known[1] == table.default:
        table.index = known[2]
        return True
    if not 0 < rows <= 30 * len(labels):
        return False
    position = dict(zip(labels, range(len(labels))))
    if len(position) < len(labels):
        return False
    if table.default is not None:
        del position[labels[table.default]]
    order: list[Any] = list(
        map(position.pop, labelling.spell(parents, labels[-1]), repeat(table.default))
    )
    if position or None in order:
        return False
    if order != list(range(len(labels))):
        table.index = np.array(order)
    draft.latest_order[cases] = labels, table.default, table.index
    return True


def outcome_table(
    draft: Draft, node: Node, names: list[str], place: Place, number: Callable[[Node, str], int]
) -> None:
    """Make `node` deterministic: `names` has its state in each row, and `number` finds it."""
    rows = {name: row for row, name in enumerate(dict.fromkeys(names))}
    try:
        named = {row: {number(node, name): "1"} for name, row in rows.items()}
    except BadLabel as fault:
        draft.reject(node, place, str(fault))
        return
    if names:
        node.table = table = DraftTable([""] * len(rows), place)
        table.named, table.index = named, list(map(rows.get, names))


def filler(node: Node) -> str:
    """Numbers that stand in for faulty ones, so that the rest of the table is still checked."""
    width = len(node.states) or 1
    return f"{1 / width!r} " * width


def _cover(
    draft: Draft,
    node: Node,
    table: DraftTable,
    labelling: Labelling,
    parents: Sequence[Node],
    index: np.ndarray[tuple[Any, ...], np.dtype[np.int32]],
) -> bool:
    """Write each row's number into the cells that it covers. False if a label was at fault."""
    faults = 0
    for row, label in enumerate(table.labels):
        if row == table.default:
            continue
        try:
            cells = cells_of(labelling.parse(parents, label), index.shape)
            covered = index[cells]
            other = int(covered.max(initial=-1) if covered.ndim else covered)
            covered = covered.copy() if other >= 0 else covered
            index[cells] = row
            if other >= 0:
                line = draft.line_of(table.place_of(other))
                first = int(
                    np.ravel(np.arange(index.size).reshape(index.shape)[cells])[covered.argmax()]
                )
                raise BadLabel(
                    f"This row of {node.name} covers a case that the row on line {line} also "
                    f"covers: {_case(parents, first)}. Give each case once."
                )
        except BadLabel as fault:
            draft.error(table.place_of(row), str(fault))
            faults += 1
            if faults == FAULTS_PER_TABLE:
                break
    return not faults


def cells_of(selector: Selector, shape: tuple[int, ...]) -> tuple[Any, ...]:
    if list not in map(type, selector):
        return tuple([slice(None) if state is None else state for state in selector])
    axes = [range(size) if state is None else state for state, size in zip(selector, shape)]
    return np.ix_(*[np.array(axis, int, ndmin=1) for axis in axes])


def _case(parents: Sequence[Node], row: int) -> str:
    return row_label(
        [parent.name for parent in parents], [parent.states for parent in parents], row
    )


def _missing(node: Node, parents: Sequence[Node], rows: Integers, default: str) -> str:
    if not parents:
        return f"The table of {node.name} is empty. Give its numbers."
    cases = "; ".join(_case(parents, int(row)) for row in rows[:3])
    total = prod(len(parent.states) for parent in parents)
    more = f" and {len(rows) - 3:,} more of its {total:,} cases" if len(rows) > 3 else ""
    remedy = f"Add {'it' if len(rows) == 1 else 'them'}, or a row labelled `{default}`."
    return f"{node.name} has no row for {cases}{more}. {remedy}"
