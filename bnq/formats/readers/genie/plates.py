"""GeNIe's plates: a node's own table serves step 0, and that of order k the steps from k."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from xml.etree.ElementTree import Element, SubElement

from bnq.formats.draft import Draft
from bnq.formats.readers.xml_tree import content
from bnq.temporal.template import base_of, lagged, start_name

_TOTALS = ("mau", "maux")


def as_template(draft: Draft, root: Element, elements: list[Element]) -> list[Element]:
    """Elements for the starts and the later steps, with parents such as `Rain@t-1`."""
    draft.is_temporal = True
    later_tables = defaultdict[str, dict[int, Element]](dict)  # by node, and then by order
    for plate in root.findall("dynamic"):
        draft.steps = _count(draft, plate, "numslices")
        for element in plate:
            later_tables[element.get("id", "")][_count(draft, element, "order")] = element
    kinds = {element.get("id", ""): element.get("dynamic") for element in elements}
    is_from_bnq = any(genie.get("app") == "bnq" for genie in root.iter("genie"))
    template = []
    for element in elements:
        name, parents = element.get("id", ""), _parents(element)
        orders = later_tables.pop(name, {})
        if element.tag in _TOTALS:
            _require_plain_sum(draft, element, orders, kinds)
        same_step = [parent for parent in parents if kinds.get(parent) != "anchor"]
        has_anchor_parent = kinds[name] == "plate" and same_step != parents
        if element.tag in _TOTALS or not (orders or has_anchor_parent):
            template.append(element)
            continue
        if not orders or element.tag == "equation":
            what = (
                "an equation over time" if orders else "an anchor as a parent, and no later table"
            )
            draft.fail(
                element, f"{name} has {what}, which bnq cannot represent. Unroll it in GeNIe."
            )
        if len(orders) > 1 and not is_from_bnq and element.tag != "decision":
            draft.fail(
                element,
                f"{name} has arcs of several orders, and the file does not say how their table is "
                "laid out. Unroll it in GeNIe.",
            )
        versions, earlier = [element], list[str]()
        for step in range(1, max(orders) + 1):
            if step in orders:
                earlier += [lagged(parent, step) for parent in _parents(orders[step])]
                _complete(orders[step], element, same_step + earlier)
            versions.append(orders.get(step, versions[-1]))
        *starts, last = versions
        while starts[1:] and starts[-1] is starts[-2]:
            starts.pop()
        template.append(last)
        for step, start in enumerate([] if element.tag == "decision" else starts):
            template.append(copy(start) if start in template else start)
            template[-1].attrib = start.attrib | {"id": start_name(name, step)}
    for name, orders in later_tables.items():
        draft.error(next(iter(orders.values())), f"There is no node {name} for this table.")
    return template


def mark_timing(draft: Draft, elements: list[Element]) -> None:
    """Mark the static and the terminal nodes, and add each earlier step that is a parent."""
    for element in elements:
        if node := draft.nodes.get(element.get("id", "")):
            node.static = (
                element.get("dynamic") in (None, "anchor") and base_of(node.name) == node.name
            )
            node.terminal = element.get("dynamic") == "terminal"
            for parent in node.parents:
                draft.earlier(parent)


def _parents(element: Element) -> list[str]:
    return content(element.find("parents")).split()


def _count(draft: Draft, element: Element, key: str) -> int:
    pattern = r"[1-9][0-9]{0,3}" if key == "order" else r"[1-9][0-9]{0,8}"
    if not re.fullmatch(pattern, element.get(key, "")):
        draft.fail(element, f"`{key}` must be a whole number, 1 or more.")
    return int(element.attrib[key])


def _complete(element: Element, node: Element, parents: list[str]) -> None:
    """Give the element of one order its node's states and all its parents, as a node's has them."""
    for old in element.findall("parents"):
        element.remove(old)
    element.extend([child for child in node if child.tag in ("state", "intervals", "pointvalues")])
    SubElement(element, "parents").text = " ".join(parents)
    element.set("dynamic", "plate")


def _require_plain_sum(
    draft: Draft, total: Element, orders: dict[int, Element], kinds: Mapping[str, str | None]
) -> None:
    """A running total, or one after the last step, changes nothing if all its weights are 1."""
    name = total.get("id", "")
    if orders or any(kinds.get(parent) != kinds[name] for parent in _parents(total)):
        is_unweighted = all(
            set(content(version.find("weights")).split()) == {"1"}
            for version in (total, *orders.values())
        )
        is_running = all(
            order == 1 and _parents(later) == [name] for order, later in orders.items()
        )
        if not (is_running and is_unweighted):
            draft.fail(
                total,
                f"{name} weighs the steps unequally, which bnq cannot represent. Unroll it in "
                "GeNIe.",
            )
