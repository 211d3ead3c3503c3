"""Microsoft's DSC format, as written by MSBN, MSBNx, SMILE and bnlearn."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from operator import attrgetter

from bnq.formats.draft import BadLabel, Draft, DraftTable, Labelling, Node, Selector, shown
from bnq.formats.readers.scanner import C_COMMENT, ESCAPED_STRING, Scanner, Syntax, unquote

_SYNTAX = Syntax(ESCAPED_STRING, C_COMMENT, "/")
_OPENING = re.compile(rf"\s*+(?:\w++\s++)?network\b\s*+({ESCAPED_STRING}|(?!node\b)\w++)?", re.I)
_HEAD = re.compile(r"(node|probability)\b\s*+(.*)", re.S | re.I)
_ATTRIBUTE = re.compile(r"(\w++)\s*+(?:[:=]|is\b)?\s*+(.*)", re.S)
_TYPE = re.compile(r"discrete\s*+\[\s*+([0-9]{1,9})\s*+\]\s*+=?\s*+", re.I)
_STATE = re.compile(rf'{ESCAPED_STRING}|[^\s,"]++', re.S)
_ROW = re.compile(r"(?:(?:\(([^()]*+)\)|(default))\s*+[:=]?)?(.*)", re.S)


def read(text: str, draft: Draft) -> None:
    scanner = Scanner(text, draft, _SYNTAX)
    if opening := scanner.match(_OPENING):
        draft.name = unquote(opening[1] or "")
    tables = []
    for statement, mark in scanner.top_level():
        head, place = _HEAD.match(statement), scanner.start
        if head and head[1].lower() == "probability":
            names = [unquote(name) for name in re.findall(r"[^\s(),|]+", head[2])]
            table, function = _read_table(scanner, place) if mark == "{" else (None, "")
            tables.append((names, place, table, function))
        elif mark != "{" or (not head and re.search(r"\b(node|probability)\b", statement)):
            scanner.unexpected(statement, "a node or probability block")
        elif head:
            _read_node(scanner, draft.add(unquote(head[2]), place))
        else:
            scanner.skip_block()
    for names, place, table, function in tables:
        node = draft.attach(names, place, table)
        if node and function:
            _refuse_function(draft, node, function, place)


def _refuse_function(draft: Draft, node: Node, function: str, place: int) -> None:
    draft.reject(
        node,
        place,
        f"{node.name} has `function: {function}`, a noisy-MAX table whose leak DSC leaves unclear. "
        "Save it with every row, or as XDSL.",
    )


def _read_node(scanner: Scanner, node: Node) -> None:
    draft = scanner.draft
    for statement, mark in scanner.block():
        attribute = _ATTRIBUTE.match(statement)
        key, value = (attribute[1].lower(), attribute[2]) if attribute else ("", "")
        if key == "type" and (kind := _TYPE.fullmatch(value)):
            _read_states(scanner, node, int(kind[1]), are_listed=mark == "{")
            continue
        if key == "type":
            draft.refuse(node, f"is of type {shown(value)}", "Make it discrete.")
        elif key == "name":
            node.label = unquote(value)
        elif key == "function":
            _refuse_function(draft, node, value.strip(), scanner.start)
        if mark == "{":
            scanner.skip_block()


def _read_states(scanner: Scanner, node: Node, count: int, are_listed: bool) -> None:
    node.states_place = scanner.start
    if not are_listed:
        scanner.draft.reserve_states(scanner.start, count)
        node.states = tuple(map(str, range(count)))
        return
    text, mark = scanner.statement()
    if mark != "}":
        scanner.unexpected(text + mark, "a list of states that ends in }")
    node.states = tuple([unquote(state).strip() for state in _STATE.findall(text)])
    scanner.draft.compare_count(node, count)


def _read_table(scanner: Scanner, place: int) -> tuple[DraftTable | None, str]:
    """The rows, and the name of the function that combines them if there is one."""
    labels: list[str] = []
    places: list[int] = []
    table, function = DraftTable([], place, places.__getitem__), ""
    for statement, mark in scanner.block():
        row = _ROW.match(statement)
        if not row or mark == "{":
            scanner.unexpected(statement + mark, "a row such as `(0, 1): 0.2, 0.8;`")
        if statement.startswith("function"):
            function = statement.removeprefix("function").strip(" :=\t\n") or "?"
            continue
        indices, default, numbers = row.groups()
        if default and table.default is None:
            table.default = len(labels)
        labels.append(default or indices or "")
        table.texts.append(numbers)
        places.append(scanner.start)
    table.labels, table.labelling = labels, _LABELLING
    return table if labels else None, function


def _spell(parents: Sequence[Node], sample: str) -> Iterable[str]:
    cases = product(*[map(str, range(len(parent.states))) for parent in parents])
    return map((", " if ", " in sample else ",").join, cases)


def _parse(parents: Sequence[Node], label: str) -> Selector:
    indices = label.replace(",", " ").split()
    if len(indices) != len(parents):
        wanted = f"Give one for each of the {len(parents)} parents."
        raise BadLabel(f"This row has {len(indices)} state indices. {wanted}")
    for parent, index in zip(parents, indices):
        if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(parent.states):
            limit = len(parent.states) - 1
            raise BadLabel(f"{shown(index)} is no index of {parent.name}. Use 0 to {limit}.")
    return list(map(int, indices))


_LABELLING = Labelling(_spell, _parse, attrgetter("states"), "default")
