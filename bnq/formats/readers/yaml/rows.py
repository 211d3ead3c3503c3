"""The rows of a YAML table: lists, named probabilities, certain states and `rest`."""

import re
from collections.abc import Sequence

from bnq.errors import listing
from bnq.formats.draft import CHANCE, UTILITY, BadLabel, Draft, DraftTable, Node, shown
from bnq.formats.labelled_rows import state_number
from bnq.formats.numbers import number_fault
from bnq.formats.readers.yaml.scopes import decimal, rejoined
from bnq.formats.readers.yaml.tree import BulkRows, Item, Value

_SLACK = 1e-9  # how far a row that leaves states out, or has a `rest`, may be from 1


def read_table(draft: Draft, node: Node, item: Item) -> None:
    """Give the node the rows under its `p` or `values`. Their labels are read later."""
    rows = item.value
    if (
        isinstance(rows, BulkRows)
        and node.parents
        and node.kind == CHANCE
        and not node.scope.numbers
    ):
        _attach_with_labels(node, _bulk_rows(draft, node, rows, item.line), rows.keys)
        return
    if isinstance(rows, BulkRows):
        rows = rows.mapping()
    if not node.parents:
        if not (isinstance(rows, dict) and any(_is_label(node, key) for key in rows)):
            rows = {"else": Item(rows, item.line)}
    elif not isinstance(rows, dict):
        message = f"{node.name} has parents, so each row needs a label."
        draft.reject(
            node, item.line, f"{message} Start one with `{node.parents[0]}=...:` or `else:`."
        )
        return
    _attach_with_labels(node, table_of(draft, node, list(rows.values()), item.line), list(rows))


def _is_label(node: Node, key: str) -> bool:
    """Without listed parents, a key is either a row's label or a state in the only row."""
    return node.state_names.find(key) is None and bool(re.search(r"^else$|[=<>{≤≥]", key))


def _attach_with_labels(node: Node, table: DraftTable, labels: Sequence[str]) -> None:
    node.table, table.labels = table, labels
    if "else" in labels:
        table.default = labels.index("else")


def _bulk_rows(draft: Draft, node: Node, rows: BulkRows, line: int) -> DraftTable:
    """The table of rows that are still in bulk. Only those that name a state are looked at."""
    table = DraftTable(list(rows.numbers), line, rows.first_line.__add__)
    if any(rows.names):
        table.named = {}
        certain_rows = {name: {state: "1"} for state, name in enumerate(node.states)}
        for number, name in enumerate(rows.names):
            if name in certain_rows:
                table.named[number] = certain_rows[name]
            elif name:
                _read_row(draft, node, table, number, name)
    return table


def table_of(draft: Draft, node: Node, rows: list[Item], line: int) -> DraftTable:
    table = DraftTable([""] * len(rows), line, [row.line for row in rows].__getitem__)
    table.named = {}
    for number, row in enumerate(rows):
        _read_row(draft, node, table, number, row.value)
    return table


def _read_row(draft: Draft, node: Node, table: DraftTable, number: int, value: Value) -> None:
    """Put one row into the table. A faulty one is reported, and a sound one takes its place."""
    assert table.named is not None
    try:
        if value == "":
            raise BadLabel(
                f"This row of {node.name} is empty. Inside braces, quote a label that holds a "
                "comma and put a space after each colon; quote a state that starts with >."
            )
        if node.kind == UTILITY:
            table.texts[number] = _number_text(node, value)
        elif isinstance(value, list):
            table.texts[number] = " ".join(_probabilities(node, rejoined(value)))
        elif isinstance(value, str):
            table.named[number] = {_certain_state(node, value): "1"}
        else:
            pairs = value.mapping() if isinstance(value, BulkRows) else value
            table.named[number] = _named_cells(node, pairs)
    except BadLabel as fault:
        draft.error(table.place_of(number), str(fault))
        table.named[number] = {0: "1"}


def _named_cells(node: Node, pairs: dict[str, Item]) -> dict[int, str]:
    """A row that is written as `{state: probability}`, by the position of each state."""
    numbers = _probabilities(node, [cell.value for cell in pairs.values()])
    cells = {state_number(node, state): number for state, number in zip(pairs, numbers)}
    if len(cells) < len(pairs):
        raise BadLabel("This row names a state twice. Remove one.")
    left_out = [name for state, name in enumerate(node.states) if state not in cells]
    if left_out and (short := _remainder(numbers)) > _SLACK:
        raise BadLabel(
            f"This row of {node.name} leaves out {listing(left_out, 3)} and is {float(short):.3g} "
            f"short of 1. Add `{left_out[0]}: rest`, or `{left_out[0]}: 0` if it cannot happen."
        )
    return cells


def _number_text(node: Node, value: Value) -> str:
    """The number as a decimal. If parameters give it, the node is marked so that `fit` keeps it."""
    numbers = node.scope.numbers
    text = decimal(value, numbers)
    if text is not value and numbers:
        node.has_parameters |= any(word in numbers for word in re.findall(r"\w+", str(value)))
    return text


def _probabilities(node: Node, row: Sequence[Value]) -> list[str]:
    """The text of each number, with `rest` worked out."""
    numbers = [_number_text(node, cell) for cell in row if cell != "rest"]
    if len(numbers) < len(row) - 1:
        raise BadLabel("Only one state of a row can take the `rest`. Give the others numbers.")
    if len(numbers) < len(row):
        rest = _remainder(numbers)
        if rest < -_SLACK:
            raise BadLabel(f"The others sum to {float(1 - rest):.10g} and leave no `rest`.")
        numbers.insert(row.index("rest"), repr(max(rest, 0.0)))
    return numbers


def _remainder(numbers: list[str]) -> float:
    """What the numbers leave of 1, in decimal so that 1 - 0.9995 is just 0.0005."""
    from decimal import Decimal

    if fault := next(filter(None, map(number_fault, numbers)), None):
        raise BadLabel(fault)
    return float(1 - sum(Decimal(number) for number in numbers if float(number)))


def _certain_state(node: Node, state: str) -> int:
    if state not in node.states and not number_fault(state.split(",")[0]):
        raise BadLabel(
            f"{shown(state)} is not a state of {node.name}. "
            "Give every state's probability in brackets, as in [0.2, 0.8]."
        )
    return state_number(node, state)
