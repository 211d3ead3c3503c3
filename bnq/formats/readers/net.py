"""Hugin's NET language, as written by Hugin, GeNIe, SamIam, bnlearn, pgmpy and pyAgrum."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from bnq.formats.draft import (
    CHANCE,
    DECISION,
    UTILITY,
    Draft,
    Node,
    flat_table,
    point_in,
    shown,
    told_apart,
)
from bnq.formats.readers.scanner import (
    ESCAPED_STRING,
    Attributes,
    Scanner,
    Syntax,
    attribute_text,
    unquote,
)
from bnq.model.scales import Scale
from bnq.temporal.template import lagged, start_name

_SYNTAX = Syntax(ESCAPED_STRING, r"%[^\n]*+", "%")
_HEAD = re.compile(
    r"(?:(discrete|continuous|temporal)\s++)?"
    r"(net|class|node|decision|utility|function|instance|potential|temporal)\b\s*+(.*)",
    re.S | re.I,
)
_BARE_ITEM = re.compile(r'[^\s(),"]++')
_ITEM = re.compile(f"{ESCAPED_STRING}|{_BARE_ITEM.pattern}", re.S)
_KINDS = {"node": CHANCE, "decision": DECISION, "utility": UTILITY}

_LEFT_OUT = {"model_data": "equations", "experience": "case counts", "fading": "fading rates"}
_Potential = tuple[str, int, Attributes]


def read(text: str, draft: Draft) -> None:
    if 'software = "aGrUM' in text[:1000]:  # it leaves intervals such as [0;5[ unquoted
        text = re.sub(r"(?<=[( ])[\[(][-+.\w]++;[-+.\w]++[\][)](?= )", r'"\g<0>"', text)
    scanner = Scanner(text, draft, _SYNTAX)
    draft.rows_are_weights = True
    potentials: list[_Potential] = []
    clones: dict[str, str] = {}  # each temporal clone, and the node that it is one step before
    _read_blocks(scanner, scanner.top_level(), potentials, clones, in_class=False)
    lags = {name: _master_and_lag(draft, name, clones) for name in clones}
    for header, place, attributes in potentials:
        _read_potential(draft, header, place, attributes)
    _check_continuous(draft)
    if clones:
        _make_temporal(draft, lags)


def _check_continuous(draft: Draft) -> None:
    """A continuous node needs a distribution, and cannot be the parent of a table."""
    continuous = {name for name, node in draft.nodes.items() if node.scale and not node.states}
    for node in draft.nodes.values() if continuous else ():
        if node.name in continuous and not node.rule:
            if not node.is_faulty:
                remedy = "Give it a potential with `data = normal (mean, variance);`."
                draft.reject(node, node.place, f"{node.name} has no distribution. {remedy}")
            node.states, node.scale = ("?",), None  # so that nothing else is blamed on it
        elif node.table and (numbers := [p for p in node.parents if p in continuous]):
            message = f"{node.name} has a table, so its parent {numbers[0]} cannot be continuous."
            draft.reject(node, node.parents_place, f"{message} Give that parent states.")


def _master_and_lag(draft: Draft, name: str, clones: dict[str, str]) -> tuple[str, int]:
    """The node that a temporal clone is the past of, and by how many steps.

    The clone gets that node's states.
    """
    node, lag = draft.nodes[name], 0
    while name in clones and lag <= len(clones):
        name, lag = clones[name], lag + 1
    if name in clones or name not in draft.nodes:
        draft.fail(node.place, f"{node.name} needs a node to be the past of: `temporal T_A : A`.")
    master = draft.nodes[name]
    node.states, node.scale, node.static = master.states, master.scale, True
    return name, lag


def _make_temporal(draft: Draft, lags: dict[str, tuple[str, int]]) -> None:
    """Turn each parent that is a temporal clone into a lag such as `A@t-1`.

    The clone itself stays as the value before step 0, for the steps that reach back so far.
    """
    draft.is_temporal = True
    clone_of = {master_and_lag: clone for clone, master_and_lag in lags.items()}

    def parents_at(parents: tuple[str, ...], step: int) -> tuple[str, ...]:
        masters = [lags.get(parent, (parent, 0)) for parent in parents]
        return tuple(
            [
                lagged(name, lag) if lag <= step else clone_of[name, lag - step]
                for name, lag in masters
            ]
        )

    def rule_at(node: Node, step: int) -> Any:
        names = dict(zip(node.parents, parents_at(node.parents, step)))
        return node.rule and node.rule.renamed(names)

    for node in [node for node in draft.nodes.values() if node.name not in lags]:
        deepest = max([lags[parent][1] for parent in node.parents if parent in lags], default=0)
        start_count = 0 if node.kind == DECISION else deepest
        for step in range(start_count):
            start = draft.copy_of(node, start_name(node.name, step), node.place)
            start.parents, start.table = parents_at(node.parents, step), node.table
            start.rule, start.rule_place = rule_at(node, step), node.rule_place
        node.rule, node.parents = rule_at(node, deepest), parents_at(node.parents, deepest)
        for parent in node.parents:
            draft.earlier(parent)


def _read_blocks(
    scanner: Scanner,
    statements: Iterator[tuple[str, str]],
    potentials: list[_Potential],
    clones: dict[str, str],
    in_class: bool,
) -> None:
    draft = scanner.draft
    for statement, mark in statements:
        head, place = _HEAD.match(statement), scanner.start
        keyword = head[2].lower() if head else ""
        if keyword == "instance" or (keyword == "class" and (in_class or draft.nodes)):
            message = f"{shown(statement)} makes this an object-oriented network, which bnq cannot"
            draft.fail(place, f"{message} represent. Save it from Hugin as a flat .net file.")
        if in_class and mark != "{" and "=" in statement:
            key, _, value = statement.partition("=")
            if key.strip() == "HR_Desc":
                draft.description = unquote(value).strip()
        elif not head or mark != "{":
            scanner.unexpected(statement or mark, "a net, node or potential block")
        elif keyword == "potential":
            potentials.append((head[3], place, scanner.attributes()))
        elif keyword == "class":
            draft.name = unquote(head[3])
            _read_blocks(scanner, scanner.block(), potentials, clones, in_class=True)
        elif "temporal" in ((head[1] or "").lower(), keyword):
            name, _, master = map(str.strip, head[3].partition(":"))
            clones[draft.add(name, place).name] = master
            scanner.attributes()
        elif keyword == "net":
            attributes = scanner.attributes()
            draft.name = attribute_text(attributes, "name")
            draft.description = attribute_text(attributes, "hr_desc")
        else:
            node = draft.add(unquote(head[3]), place)
            attributes = scanner.attributes()
            _read_node(draft, node, (head[1] or "").lower(), keyword, attributes)
            if "position" in attributes:
                # Hugin's y grows upward in a plain network, but downward in a class.
                node.position = point_in(attributes["position"][0], y_sign=1 if in_class else -1)


def _items(text: str) -> list[str]:
    """The names or numbers in a list. Lists that are all quoted or all bare are just split."""
    parts = text.split('"')
    if len(parts) > 1 and "\\" not in text and not "".join(parts[::2]).strip("() \t\n"):
        return [part.strip() for part in parts[1::2]]
    if len(parts) == 1:
        return _BARE_ITEM.findall(text)
    return [unquote(item).strip() for item in _ITEM.findall(text)]


def _read_node(
    draft: Draft, node: Node, category: str, keyword: str, attributes: Attributes
) -> None:
    node.kind = _KINDS.get(keyword, CHANCE)
    node.label = attribute_text(attributes, "label")
    node.description = attribute_text(attributes, "hr_desc")
    if node.kind != UTILITY and "states" in attributes:
        text, node.states_place = attributes["states"]
        states = _items(text)
        node.states = tuple(states if all(states) else _with_missing_names(states, attributes))
        if values := _items(attributes.get("state_values", ("", 0))[0]):
            draft.give_scale(node, values, are_edges=len(values) > len(states))
    if any(key.startswith("hr_state_") and attribute_text(attributes, key) for key in attributes):
        draft.leave_out("state descriptions", node)
    if category == "continuous":
        if "states" in attributes:
            remedy = "Remove the word `continuous`, or the states."
            draft.reject(node, node.place, f"{node.name} is continuous, but has states. {remedy}")
        elif keyword == "node":
            node.states, node.scale = (), Scale()
        else:
            draft.refuse(node, f"is a continuous {keyword}", "Give it states.")
    elif keyword == "function":
        draft.refuse(node, "is a function node", "Remove it or give it a table.")


def _with_missing_names(states: list[str], attributes: Attributes) -> list[str]:
    """Hugin leaves a state's name empty where its value or its interval says it all."""
    values = _items(attributes.get("state_values", ("", 0))[0])
    if len(values) == len(states) + 1:
        values = [f"{low} to {high}" for low, high in pairwise(values)]
    elif attribute_text(attributes, "subtype") == "boolean" and len(states) == 2:
        values = ["false", "true"]
    elif len(values) != len(states):
        values = [f"state{number}" for number in range(len(states))]
    return [state or value for state, value in zip(states, told_apart(values))]


def _read_potential(draft: Draft, header: str, place: int, attributes: Attributes) -> None:
    children, _, parents = header.partition("|")
    names = _items(children)
    if len(names) != 1:
        draft.error(place, "A potential is for one node, as in `potential (C | A B)`.")
        return
    table = flat_table(*attributes["data"]) if "data" in attributes else None
    node = draft.attach(names + _items(parents), place, table)
    for key, what in _LEFT_OUT.items():
        if node and key in attributes:
            draft.leave_out(what, node)
    if node and table and node.scale and not node.states and not node.is_faulty:
        from bnq.formats.readers.hugin_normals import read_normals

        read_normals(draft, node, *attributes["data"])
    if not node or node.is_faulty or node.kind == DECISION or draft.structure_only:
        return
    if not table and "model_data" in attributes:
        draft.refuse(node, "is given by expressions", "Have Hugin generate its table.")
