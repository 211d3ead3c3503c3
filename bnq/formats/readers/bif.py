"""BIF, as written by JavaBayes, bnlearn, pgmpy and pyAgrum."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from operator import attrgetter

from bnq.formats.draft import (
    BadLabel,
    Draft,
    DraftTable,
    Labelling,
    Node,
    Selector,
    flat_table,
    point_in,
)
from bnq.formats.labelled_rows import state_number
from bnq.formats.readers.scanner import C_COMMENT, PLAIN_STRING, Scanner, Syntax

# The // of an address in an unquoted property opens no comment.
_SYNTAX = Syntax(PLAIN_STRING, f"(?<!:){C_COMMENT}", "/")
_HEAD = re.compile(r"(network|variable|probability)\b\s*+(.*)", re.S | re.I)
_TYPE = re.compile(r"type\s++discrete\s*+(?:\[\s*+([0-9]{1,9})\s*+\]\s*+)?", re.I)
_ENTRY = re.compile(r"(table|default|property)\b(.*)|\((.*)\)(.*)", re.S | re.I)
_PROPERTY = re.compile(r'property\s++"?(label|description)\s*+=(.*)', re.S | re.I)
_NAME = re.compile(r'"([^"]*+)"|([^\s,"|]++)')
# pgmpy leaves an interval such as (0.5, 1.5] unquoted.
_ENTRY_OF_LIST = r"(\s*+[(\[][-+.0-9einf]++, ?[-+.0-9einf]++[)\]]\s*+|[^,]*+),"
# Nearly every block is written in one of these ways, and then one match replaces many statements.
_PLAIN_VARIABLE = re.compile(
    r'\s*+(variable)\s++([^\s"{};]++)\s*+\{\s*+(type)\s++discrete\s*+\[\s*+([0-9]{1,9})\s*+\]\s*+'
    r'\{\s*+([^"{};]*+)\}\s*+;\s*+\}'
)
_PLAIN_HEADER = re.compile(r'\s*+(probability)\s*+\(([^"{};()]*+)\)\s*+\{')
_PLAIN_TABLE = re.compile(r'\s*+(table)\b([^"{};]*+);\s*+\}')

_ProbabilityBlock = tuple[
    str, int, DraftTable | None
]  # a probability block's header, place and table


def read(text: str, draft: Draft) -> None:
    scanner = Scanner(text, draft, _SYNTAX)
    probability_blocks = _plain_blocks(scanner)
    for statement, mark in scanner.top_level():
        head = _HEAD.match(statement)
        if not head or mark != "{":
            scanner.unexpected(statement or mark, "a network, variable or probability block")
        keyword, rest, place = head[1].lower(), head[2].strip(), scanner.start
        if keyword == "variable":
            _read_variable(scanner, draft.add(rest.strip('"'), place))
        elif keyword == "network":
            draft.name = rest.strip('"')
            for entry, mark in scanner.block():
                _read_property(scanner, entry, mark, draft)
        elif rest.startswith("(") and rest.endswith(")"):
            probability_blocks.append((rest[1:-1], place, _read_table(scanner, place)))
        else:
            scanner.unexpected(rest, "( child | parents )")
        probability_blocks += _plain_blocks(scanner)
    for header, place, table in probability_blocks:
        draft.attach(_child_and_parents(header, draft), place, table)


def _plain_blocks(scanner: Scanner) -> list[_ProbabilityBlock]:
    """Read on as far as the blocks are written in the usual way, and return those with tables."""
    draft, probability_blocks = scanner.draft, []
    while block := scanner.match(_PLAIN_VARIABLE):
        node = draft.add(block[2], block.start(1))
        node.states_place = block.start(3)
        _set_states(draft, node, block[5], block[4])
    while block := scanner.match(_PLAIN_HEADER):
        probability_blocks.append((block[2], block.start(1), _read_table(scanner, block.start(1))))
    return probability_blocks


def _split_names(text: str) -> list[str]:
    """The names in a list. If it has commas, only those divide it, since names may hold spaces."""
    if '"' in text:
        return [quoted or bare for quoted, bare in _NAME.findall(text)]
    if "," not in text:
        return text.split()
    has_intervals = "(" in text or "[" in text
    return list(
        map(str.strip, re.findall(_ENTRY_OF_LIST, text + ",") if has_intervals else text.split(","))
    )


def _child_and_parents(text: str, draft: Draft) -> list[str]:
    """The names in the header of a probability block. An unquoted name may hold spaces."""
    if '"' in text:
        return _split_names(text)
    child, bar, parents = text.partition("|")
    child, parents = child.strip(), parents.strip()
    if not bar:
        return [child] if child in draft.nodes else _split_names(child)
    return [child, parents] if parents in draft.nodes else [child, *_split_names(parents)]


def _set_states(draft: Draft, node: Node, text: str, count: str | None) -> None:
    """The states in `text`. If the declared `count` is 1, spaces do not divide it."""
    node.states = tuple(_split_names(text))
    if not count or int(count) == len(node.states):
        return
    if count == "1" and node.states and not any(mark in text for mark in ',"'):
        node.states = (text.strip(),)
    else:
        draft.compare_count(node, int(count))


def _read_variable(scanner: Scanner, node: Node) -> None:
    for entry, mark in scanner.block():
        kind = _TYPE.fullmatch(entry)
        if kind and mark == "{" and not node.states:
            node.states_place = scanner.start
            states, mark = scanner.statement()
            if mark != "}":
                scanner.unexpected(states + mark, "a list of states that ends in }")
            _set_states(scanner.draft, node, states, kind[1])
        elif entry.lower().split()[:2] == ["type", "continuous"]:
            scanner.draft.refuse(node, "is continuous", "Discretise it.")
            if mark == "{":
                scanner.skip_block()
        else:
            _read_property(scanner, entry, mark, node)


def _read_property(scanner: Scanner, entry: str, mark: str, owner: Node | Draft | None) -> None:
    start = scanner.start
    if entry[:8].lower() != "property":
        wanted = "a property or one type" if isinstance(owner, Node) else "a property"
        scanner.unexpected(entry or mark, wanted)
    while mark == "{":  # braces are plain text in a property
        scanner.skip_block()
        _, mark = scanner.statement()
    if owner and (text_property := _PROPERTY.match(entry)):
        setattr(owner, text_property[1].lower(), text_property[2].strip().strip('"').strip())
    elif isinstance(owner, Node) and re.match(r'property\s+"?position\b', entry):
        owner.position = point_in(entry)
    elif isinstance(owner, Node) and re.match(r'property\s+"?observed\b', entry):
        scanner.draft.findings.append((start, owner.name))


def _read_table(scanner: Scanner, place: int) -> DraftTable | None:
    """The rest of a probability block.

    A block of nothing but rows is split at its parentheses, into labels and numbers by turns.
    """
    if whole := scanner.match(_PLAIN_TABLE):
        return flat_table(whole[2], whole.start(1), "child slowest")
    start = scanner.position
    end = scanner.text.find("}", start)
    body = scanner.text[start:end]
    parts = body.replace(")", "(").split("(")
    only_rows = not (parts[0].strip() or '"' in body or "property" in body or "default" in body)
    if end < 0 or not only_rows or not 1 < len(parts) == 2 * body.count(";") + 1:
        return _read_table_by_statement(scanner, place)
    scanner.position = end + 1
    table = DraftTable(parts[2::2], place, partial(_row_place, start, parts))
    table.labels, table.labelling = parts[1::2], _LABELLING
    return table


def _row_place(start: int, parts: list[str], row: int) -> int:
    """The offset of a row's label. Splitting removed two parentheses for each row above it."""
    return start + sum(map(len, parts[: 2 * row + 1])) + 2 * row


def _read_table_by_statement(scanner: Scanner, place: int) -> DraftTable | None:
    labels: list[str] = []
    places: list[int] = []
    table, single_run = DraftTable([], place, places.__getitem__), None
    for entry, mark in scanner.block():
        parts = _ENTRY.match(entry)
        keyword = (parts[1] or "row").lower() if parts else ""
        if keyword == "property":
            _read_property(scanner, entry, mark, None)
        elif not parts or mark == "{":
            scanner.unexpected(entry or mark, "a row, `table` or `default`")
        elif single_run or (labels and keyword == "table"):
            scanner.draft.error(scanner.start, "Give either one `table` or rows, not both.")
        elif keyword == "table":
            single_run = flat_table(parts[2], scanner.start, "child slowest")
        elif keyword == "default" and table.default is not None:
            scanner.draft.error(scanner.start, "This is a second `default` row. Remove one.")
        else:
            if keyword == "default":
                table.default = len(labels)
            labels.append(parts[3] or "")
            table.texts.append(parts[2] or parts[4] or "")
            places.append(scanner.start)
    table.labels, table.labelling = labels, _LABELLING
    return single_run or (table if labels else None)


def _spell(parents: Sequence[Node], sample: str) -> Iterable[str]:
    cases = product(*[parent.states for parent in parents])
    labels = map((", " if ", " in sample else ",").join, cases)
    return map(" {} ".format, labels) if sample.startswith(" ") else labels


def _parse(parents: Sequence[Node], label: str) -> Selector:
    is_one_state = len(parents) == 1 and label.strip() in parents[0].states
    names = [label.strip()] if is_one_state else _split_names(label)
    if len(names) != len(parents):
        raise BadLabel(
            f"This row names {len(names)} states. Name one for each of the {len(parents)} parents."
        )
    return [
        None if name == "*" and name not in parent.states else state_number(parent, name)
        for parent, name in zip(parents, names)
    ]


_LABELLING = Labelling(_spell, _parse, attrgetter("states"), "default")
