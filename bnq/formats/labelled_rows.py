"""Putting labelled rows in order, and finding those that overlap or are missing."""

from collections.abc import Callable, Sequence
from itertools import repeat
from math import prod
from typing import Any

import numpy as np

from bnq.formats.draft import (
    BadLabel,
    Draft,
    DraftTable,
    Labelling,
    Node,
    Place,
    RowOrder,
    Selector,
)
from bnq.model.factors import Integers
from bnq.model.normalising import FAULTS_PER_TABLE
from bnq.model.scales import find_state, no_such_state
from bnq.model.validation import hint, row_label

_MOST_CASES_PER_LABEL = 30  # Beyond this, parsing the labels is quicker than spelling every case.


def state_number(node: Node, state: str) -> int:
    """The position of a state that is given by its name, or by a number that it holds."""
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
    """Read each label, and report the cases that have two rows or none."""
    index = np.full([len(parent.states) for parent in parents], -1, np.int32)
    are_labels_sound = _mark_covered_cases(draft, node, table, labelling, parents, index)
    table.index = index = index.ravel()
    missing = np.flatnonzero(index < 0)
    if table.default is not None:
        index[missing] = table.default
    elif len(missing):
        if are_labels_sound:
            draft.error(
                table.place, _missing_rows_message(node, parents, missing, labelling.default)
            )
        index[missing] = len(table.texts)
        table.texts.append(uniform_row(node))


def arrange_by_spelling(
    draft: Draft, table: DraftTable, labelling: Labelling, parents: Sequence[Node], rows: int
) -> bool:
    """Find each row by spelling the labels that a full table would have. False if that fails.

    Nearly every table names each case in full, in one style. Then no label needs parsing.
    """
    labels = table.labels
    # Large networks repeat a few shapes of table many times.
    kinds_of_parents = tuple(map(labelling.key, parents))
    latest = draft.latest_order.get(kinds_of_parents)
    if latest and latest.labels == labels and latest.default == table.default:
        table.index = latest.row_index
        return True
    if not 0 < rows <= _MOST_CASES_PER_LABEL * len(labels):
        return False
    row_of_label = dict(zip(labels, range(len(labels))))
    if len(row_of_label) < len(labels):
        return False
    if table.default is not None:
        del row_of_label[labels[table.default]]
    order: list[Any] = list(
        map(row_of_label.pop, labelling.spell(parents, labels[-1]), repeat(table.default))
    )
    if row_of_label or None in order:
        return False
    if order != list(range(len(labels))):
        table.index = np.array(order)
    draft.latest_order[kinds_of_parents] = RowOrder(labels, table.default, table.index)
    return True


def outcome_table(
    draft: Draft,
    node: Node,
    names: list[str],
    place: Place,
    find_state_number: Callable[[Node, str], int],
) -> None:
    """Make `node` deterministic. `names` has its state in each row."""
    rows = {name: row for row, name in enumerate(dict.fromkeys(names))}
    try:
        named = {row: {find_state_number(node, name): "1"} for name, row in rows.items()}
    except BadLabel as fault:
        draft.reject(node, place, str(fault))
        return
    if names:
        node.table = table = DraftTable([""] * len(rows), place)
        table.named, table.index = named, list(map(rows.get, names))


def uniform_row(node: Node) -> str:
    """Numbers that stand in for missing or faulty ones, so that the rest is still checked."""
    width = len(node.states) or 1
    return f"{1 / width!r} " * width


def _mark_covered_cases(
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
            other_row = int(covered.max(initial=-1) if covered.ndim else covered)
            if other_row >= 0:
                covered = covered.copy()  # It may be a view of what the next line overwrites.
            index[cells] = row
            if other_row >= 0:
                line = draft.line_of(table.place_of(other_row))
                cases = np.ravel(np.arange(index.size).reshape(index.shape)[cells])
                first = int(cases[covered.argmax()])
                raise BadLabel(
                    f"This row of {node.name} covers a case that the row on line {line} also "
                    f"covers: {_case_label(parents, first)}. Give each case once."
                )
        except BadLabel as fault:
            draft.error(table.place_of(row), str(fault))
            faults += 1
            if faults == FAULTS_PER_TABLE:
                break
    return not faults


def cells_of(selector: Selector, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The NumPy index of the cases that a label selects, with an axis for each parent."""
    if list not in map(type, selector):
        return tuple([slice(None) if state is None else state for state in selector])
    axes = [range(size) if state is None else state for state, size in zip(selector, shape)]
    return np.ix_(*[np.array(axis, int, ndmin=1) for axis in axes])


def _case_label(parents: Sequence[Node], row: int) -> str:
    return row_label(
        [parent.name for parent in parents], [parent.states for parent in parents], row
    )


def _missing_rows_message(node: Node, parents: Sequence[Node], rows: Integers, default: str) -> str:
    if not parents:
        return f"The table of {node.name} is empty. Give its numbers."
    cases = "; ".join(_case_label(parents, int(row)) for row in rows[:3])
    total = prod(len(parent.states) for parent in parents)
    more = f" and {len(rows) - 3:,} more of its {total:,} cases" if len(rows) > 3 else ""
    remedy = f"Add {'it' if len(rows) == 1 else 'them'}, or a row labelled `{default}`."
    return f"{node.name} has no row for {cases}{more}. {remedy}"
