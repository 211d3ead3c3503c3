"""XMLBIF 0.2 and 0.3, as written by JavaBayes, Weka, AIspace, BNJ, pgmpy and pyAgrum."""

from __future__ import annotations

from functools import lru_cache
from xml.etree.ElementTree import Element

from bnq.formats.draft import CHANCE, DECISION, UTILITY, Draft, Node, flat_table, shown
from bnq.formats.xml_tree import content, parse

_KINDS = {"nature": CHANCE, "chance": CHANCE, "decision": DECISION, "utility": UTILITY}


@lru_cache(100)
def _plain(tag: str) -> str:
    """A tag without its namespace, in capitals."""
    return tag.rpartition("}")[2].upper()


def read(text: str, draft: Draft) -> None:
    root = parse(text, draft)
    networks = [element for element in (root, *root) if _plain(element.tag) == "NETWORK"]
    if not networks:
        message = f"This XML is neither XMLBIF nor XDSL: {shown(root.tag)} holds no NETWORK."
        draft.fail(root, f"{message} Export the network in one of those formats.")
    if len(networks) > 1:
        draft.fail(networks[1], "A second network starts here. Keep one in a file.")
    is_new = root.get("VERSION", "").strip() == "0.3"
    definitions = []
    for element in networks[0]:
        tag = _plain(element.tag)
        if tag == "VARIABLE":
            _variable(draft, element)
        elif tag in ("DEFINITION", "PROBABILITY"):
            definitions.append((element, is_new or tag == "DEFINITION"))
        elif tag == "NAME":
            draft.name = content(element)
        elif tag == "PROPERTY":
            _property(draft, draft, element)
    for element, in_row_order in definitions:
        _definition(draft, element, "rows" if in_row_order else "child slowest")


def _variable(draft: Draft, element: Element) -> None:
    name, kind, states, properties = "", element.get("TYPE") or element.get("type"), [], []
    for child in element:
        tag = _plain(child.tag)
        if tag in ("OUTCOME", "VALUE"):
            states.append((child.text or "").strip())
        elif tag == "NAME":
            name = content(child)
        elif tag == "PROPERTY":
            properties.append(child)
        elif tag == "TYPE" and content(child).lower() != "discrete":
            kind = content(child)
    node = draft.add(name, element)
    node.states = tuple(states)
    for child in properties:
        _property(draft, node, child)
    kind = (kind or "nature").strip().lower()
    if kind == "utility":
        node.states = ()  # aGrUM gives it a dummy
    if kind in _KINDS:
        node.kind = _KINDS[kind]
    elif kind != "discrete":
        draft.refuse(node, f"is of type {shown(kind)}", "Make it discrete.")


def _property(draft: Draft, owner: Node | Draft, element: Element) -> None:
    text = content(element)
    key, equals, value = text.partition("=")
    key = key.strip()
    if key == "description" and value.strip() != owner.name:
        owner.description = value.strip()
    elif isinstance(owner, Node):
        if key.split()[:1] == ["observed"]:
            draft.findings.append((element, owner.name))
        elif key == "label" or (text and not equals and not owner.label):  # older aGrUM's way
            owner.label = value.strip() if equals else text


def _definition(draft: Draft, element: Element, layout: str) -> None:
    names, parents, tables, by_entry = [], [], [], False
    for child in element:
        tag = _plain(child.tag)
        if tag == "GIVEN":
            parents.append(content(child))
        elif tag == "FOR":
            names.append(content(child))
        elif tag == "TABLE" and content(child):
            tables.append(flat_table(child.text or "", child, layout))
        elif tag in ("ENTRY", "DEFAULT"):
            by_entry = True
    if len(names) != 1 or len(tables) > 1:
        draft.error(element, "A definition has one FOR and one TABLE. Correct this one.")
        return
    node = draft.attach(names + parents, element, tables[0] if tables else None)
    if node and by_entry:
        message = f"bnq does not read the ENTRY and DEFAULT elements of {node.name}."
        draft.reject(node, element, f"{message} Give one TABLE.")
