"""XMLBIF 0.2 and 0.3, as written by JavaBayes, Weka, AIspace, BNJ, pgmpy and pyAgrum."""

import re
from xml.etree.ElementTree import Element

from bnq.formats.draft import DECISION, UTILITY, Draft, Node, flat_table, point_in, shown
from bnq.formats.readers.xml_tree import content, parse


def read(text: str, draft: Draft) -> None:
    root = parse(text, draft)
    tags = {element.tag for element in root.iter()}
    if (
        not (all_tags := "".join(tags)).isupper() or "}" in all_tags
    ):  # small letters, or a namespace
        plain = {tag: tag.rpartition("}")[2].upper() for tag in tags}
        for element in root.iter():
            element.tag = plain[element.tag]
    networks = [root] if root.tag == "NETWORK" else root.findall("NETWORK")
    if not networks:
        message = f"This XML is neither XMLBIF nor XDSL: {shown(root.tag)} holds no NETWORK."
        draft.fail(root, f"{message} Export the network in one of those formats.")
    if len(networks) > 1:
        draft.fail(networks[1], "A second network starts here. Keep one in a file.")
    network = networks[0]
    draft.name = content(network.find("NAME"))
    for element in network.findall("PROPERTY"):
        _read_property(draft, draft, element)
    for element in network.findall("VARIABLE"):
        _read_variable(draft, element)
    for element in network.findall("DEFINITION"):
        _read_definition(draft, element, "rows")
    for element in network.findall("PROBABILITY"):
        _read_definition(draft, element, _layout(root))


def _layout(root: Element) -> str:
    """The order of the numbers in a PROBABILITY element, which changed with version 0.3."""
    stated = "".join([text for key, text in root.items() if key.upper() == "VERSION"])
    if version := re.search(r"[0-9]*\.[0-9]+|[0-9]+", stated):
        return "rows" if float(version[0]) >= 0.3 else "child slowest"
    return "unstated" if root.find(".//VALUE") is None else "child slowest"  # VALUE is 0.2's


def _read_variable(draft: Draft, element: Element) -> None:
    node = draft.add(element.findtext("NAME", "").strip(), element)
    states, kind = [], element.get("TYPE") or element.get("type") or "nature"
    for child in element:
        tag = child.tag
        if tag in ("OUTCOME", "VALUE"):
            states.append((child.text or "").strip())
        elif tag == "PROPERTY":
            _read_property(draft, node, child)
        elif tag == "TYPE" and kind == "nature":
            kind = child.text or kind
    node.states = tuple(states)
    if kind != "nature":
        _set_kind(draft, node, kind.strip().lower())


def _set_kind(draft: Draft, node: Node, kind: str) -> None:
    if kind == "utility":
        node.kind, node.states = UTILITY, ()  # aGrUM gives it a dummy state
    elif kind == "decision":
        node.kind = DECISION
    elif kind not in ("nature", "chance", "discrete"):
        draft.refuse(node, f"is of type {shown(kind)}", "Make it discrete.")


def _read_property(draft: Draft, owner: Node | Draft, element: Element) -> None:
    text = content(element)
    key, equals, value = text.partition("=")
    key = key.strip()
    if key == "description" and value.strip() != owner.name:
        owner.description = value.strip()
    elif isinstance(owner, Node):
        if key == "position":
            owner.position = point_in(value)
        elif key.split()[:1] == ["observed"]:
            draft.findings.append((element, owner.name))
        elif key == "label" or (text and not equals and not owner.label):  # older aGrUM's way
            owner.label = value.strip() if equals else text


def _read_definition(draft: Draft, element: Element, layout: str) -> None:
    names, parents, tables, has_rows = [], [], [], False
    for child in element:
        tag = child.tag
        if tag == "GIVEN":
            parents.append((child.text or "").strip())
        elif tag == "FOR":
            names.append((child.text or "").strip())
        elif tag == "TABLE":
            tables.append(child)
        elif tag in ("ENTRY", "DEFAULT"):
            has_rows = True
    if len(names) != 1 or len(tables) > 1:
        draft.error(element, "A definition has one FOR and one TABLE. Correct this one.")
        return
    text = tables[0].text if tables else None
    table = flat_table(text, tables[0], layout) if text and not text.isspace() else None
    node = draft.attach(names + parents, element, table)
    if node and has_rows:
        message = f"bnq does not read the ENTRY and DEFAULT elements of {node.name}."
        draft.reject(node, element, f"{message} Give one TABLE.")
