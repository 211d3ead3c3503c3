"""Netica's DNET text format."""

import re
from itertools import pairwise

from bnq.errors import listing
from bnq.formats.draft import (
    CHANCE,
    DECISION,
    UTILITY,
    Draft,
    Node,
    flat_table,
    point_in,
    told_apart,
)
from bnq.formats.labelled_rows import outcome_table, state_number
from bnq.formats.limits import MAX_ENTRIES
from bnq.formats.readers.scanner import (
    C_COMMENT,
    ESCAPED_STRING,
    Attributes,
    Scanner,
    Syntax,
    attribute_text,
    unquote,
)

_SYNTAX = Syntax(ESCAPED_STRING, C_COMMENT, "/")
_NODE = re.compile(r"(?:node|param)\s++(\S++)\s*+")
_ENTRY = re.compile(rf'((?:{ESCAPED_STRING}|[^,"]++)*+),', re.S)
_WORD = r"[^\s(),]+"
_INDEX = r"#([0-9]{1,9})\b"
_KINDS = {"": CHANCE, "NATURE": CHANCE, "DECISION": DECISION, "UTILITY": UTILITY}
_CONSTANTS = ("CONSTANT", "ASSUME")
_LEFT_OUT = {
    "equation": "equations",
    "numcases": "case counts",
    "fading": "fading rates",
    "measure": "kinds of measure",
}


def read(text: str, draft: Draft) -> None:
    scanner = Scanner(text, draft, _SYNTAX)
    for number, (statement, mark) in enumerate(scanner.top_level()):
        if mark != "{" or statement.split()[:1] != ["bnet"]:
            scanner.unexpected(statement or mark, "a bnet block")
        if number:
            draft.fail(scanner.start, "A second network starts here. Keep one in a file.")
        draft.name = statement[4:].strip()
        for statement, mark in scanner.block():
            _read_member(scanner, statement, mark)
    _uniform_where_missing(draft)


def _uniform_where_missing(draft: Draft) -> None:
    """Netica takes a missing table to be uniform. A file with no table at all is only a
    structure.
    """
    nodes = [
        node
        for node in draft.nodes.values()
        if node.kind == CHANCE and node.states and not node.is_faulty
    ]
    without_table = [node for node in nodes if node.table is None]
    if 0 < len(without_table) < len(nodes) and not draft.structure_only:
        for node in without_table:
            node.is_uniform = True
        names = listing(node.name for node in without_table)
        draft.warn(
            without_table[0].place, f"There is no table for {names}. As in Netica, it is uniform."
        )


def _read_member(scanner: Scanner, statement: str, mark: str) -> None:
    """One statement of the bnet block."""
    draft, place = scanner.draft, scanner.start
    if mark != "{":
        key, _, value = statement.partition("=")
        if key.strip() == "comment":
            draft.description = unquote(value).strip()
    elif head := _NODE.fullmatch(statement):
        attributes = scanner.attributes("visual")
        if attribute_text(attributes, "kind").upper() not in _CONSTANTS:
            _read_node(draft, draft.add(head[1], place), attributes)
    elif statement.startswith("define"):
        draft.fail(place, "bnq does not read node classes. Open and save the file in Netica.")
    elif re.search(r"\bnode\s", statement):  # skipping this block would drop a node
        scanner.unexpected(statement, "`node NAME {`")
    else:
        scanner.skip_block()


def _entries(text: str) -> list[str]:
    """The entries of a list. An empty one keeps its place."""
    text = text.strip().removeprefix("(").removesuffix(")").strip()
    entries = _ENTRY.findall(text + ",") if '"' in text else text.split(",")
    return [unquote(entry).strip() for entry in entries] if text else []


def _list_attribute(attributes: Attributes, key: str) -> list[str]:
    return _entries(attributes[key][0]) if key in attributes else []


def _read_node(draft: Draft, node: Node, attributes: Attributes) -> None:
    kind = attribute_text(attributes, "kind").upper()
    node.kind = _KINDS.get(kind, CHANCE)
    node.label = attribute_text(attributes, "title")
    node.description = attribute_text(attributes, "comment")
    node.parents = tuple(_list_attribute(attributes, "parents"))
    node.parents_place = attributes.get("parents", ("", None))[1]
    if node.kind != UTILITY:
        node.states = tuple(_states(draft, node, attributes))
        if levels := _list_attribute(attributes, "levels"):
            draft.give_scale(node, levels, _is_continuous(attributes))
    node.position = point_in(attribute_text(attributes, "visual center"))
    if "resultingstates" in attributes:
        attributes.setdefault("functable", attributes["resultingstates"])
    for key in _LEFT_OUT.keys() & attributes.keys():
        draft.leave_out(_LEFT_OUT[key], node)
    if (
        (titles := _list_attribute(attributes, "statetitles"))
        and any(titles)
        and titles != [*node.states]
    ):
        draft.leave_out("state titles", node)
    if kind == "DISCONNECTED":
        draft.reject(
            node,
            node.place,
            f"{node.name} is a disconnected link, so this file is a fragment of a larger network. "
            "Connect it in Netica, and save the whole network.",
        )
    elif kind not in _KINDS:
        draft.refuse(node, f"is of kind {kind}", "Connect or remove it in Netica.")
    elif re.search(r'[^\s(),0."]', attribute_text(attributes, "delays")):
        draft.refuse(node, "has a time-delay link", "Expand the network over time in Netica.")
    elif node.kind != UTILITY and not node.states and _is_continuous(attributes):
        draft.refuse(node, "is continuous", "Discretise it in Netica.")
    elif node.kind != DECISION and (node.states or node.kind == UTILITY):
        _read_table(draft, node, attributes)
    _record_saved_finding(draft, node, attributes)


def _record_saved_finding(draft: Draft, node: Node, attributes: Attributes) -> None:
    for key in ("evidence", "likelihood", "value"):
        if key in attributes:
            state = attribute_text(attributes, key)
            if (index := re.fullmatch(_INDEX, state)) and int(index[1]) < len(node.states):
                state = node.states[int(index[1])]
            draft.findings.append((attributes[key][1], f"{node.name}={state}"))
            return


def _is_continuous(attributes: Attributes) -> bool:
    return attribute_text(attributes, "discrete").upper() == "FALSE"


def _states(draft: Draft, node: Node, attributes: Attributes) -> list[str]:
    """The states' names, or else their titles, their levels or their numbers."""
    if states := _list_attribute(attributes, "states"):
        return states
    names, titles = (
        _list_attribute(attributes, "levels"),
        _list_attribute(attributes, "statetitles"),
    )
    if _is_continuous(attributes):
        names = [f"{low} to {high}" for low, high in pairwise(names)]
    if not names:
        declared = attribute_text(attributes, "numstates")
        count = len(titles) or (int(declared[:9]) if declared.isdecimal() else 0)
        draft.reserve_states(node.place, count)
        names = [f"state{number}" for number in range(count)]
    names = list(told_apart(names))
    titled = [" ".join(title.split()) or name for title, name in zip(titles, names)]
    return titled if len(set(titled)) == len(names) else names


def _read_table(draft: Draft, node: Node, attributes: Attributes) -> None:
    is_deterministic = attribute_text(attributes, "chance").upper() == "DETERMIN"
    if "functable" in attributes and (is_deterministic or "probs" not in attributes):
        text, place = attributes["functable"]
        if node.kind == UTILITY:
            node.table = flat_table(_as_values(text, attributes), place)
        else:
            outcome_table(draft, node, re.findall(_WORD, text), place, _outcome)
    elif "probs" in attributes and node.kind == CHANCE:
        text, place = attributes["probs"]
        if text.count("#") * len(node.states) > MAX_ENTRIES:
            draft.fail(place, f"The table of {node.name} has more than {MAX_ENTRIES:,} numbers.")
        text = re.sub(_INDEX, lambda index: _certain_row(index, len(node.states)), text)
        node.table = flat_table(text.replace("@imposs", "0"), place)
        node.table.may_omit_last = True
    elif "equation" in attributes and not draft.structure_only:
        draft.refuse(node, "has only an equation", "Use Equation to Table in Netica.")


def _as_values(text: str, attributes: Attributes) -> str:
    """A discrete utility's table may name its states, each of which is worth its level."""
    levels = [] if _is_continuous(attributes) else _list_attribute(attributes, "levels")
    values = {f"#{state}": level for state, level in enumerate(levels)}
    values |= zip(_list_attribute(attributes, "states"), levels)
    return re.sub(_WORD, lambda word: values.get(word[0], word[0]), text) if values else text


def _certain_row(index: re.Match[str], width: int) -> str:
    """The row that `#2` stands for among probabilities, in which that state is certain."""
    state = int(index[1])
    return "0 " * state + "1" + " 0" * (width - state - 1) if state < width else index[0]


def _outcome(node: Node, name: str) -> int:
    """The state that a functable gives by name, as #index, or by its level."""
    if re.fullmatch(_INDEX, name) and int(name[1:]) < len(node.states):
        return int(name[1:])
    return state_number(node, name)
