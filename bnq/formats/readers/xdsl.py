"""GeNIe's XDSL."""

import re
from xml.etree.ElementTree import Element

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
from bnq.formats.numbers import convert
from bnq.formats.readers.xml_tree import content, parse
from bnq.model.scales import Scale

_KINDS = dict.fromkeys(("cpt", "deterministic", "truthtable", "noisymax", "equation"), CHANCE)
_KINDS |= {"decision": DECISION, "utility": UTILITY}
_LEFT_OUT = {"property": "user properties", "obscost": "costs of observing"}
_NUMBER = r"[0-9]++\.?[0-9]*+(?:[eE][-+]?[0-9]++)?"
_TERM = rf"([-+])(?:({_NUMBER})\*)?([^\W\d]\w*+)(?:\*({_NUMBER}))?"


def read(text: str, draft: Draft) -> None:
    root = parse(text, draft)
    elements = [element for nodes in root.findall("nodes") for element in nodes]
    if root.findall("dynamic") or any(element.get("dynamic") for element in elements):
        from bnq.formats.readers.genie import plates

        elements = plates.as_template(draft, root, elements)
    genie = next(root.iter("genie"), None)
    by_agrum = genie is not None and "agrum" in genie.get("app", "").lower()
    layout = "first parent fastest" if by_agrum else "rows"
    totals, noisy_nodes, equations = [], [], []
    for element in elements:
        if element.tag in ("mau", "maux"):
            totals.append(element)
            continue
        node = _read_node(draft, element, layout)
        if element.tag == "noisymax":
            noisy_nodes.append((node, element))
        elif element.tag == "equation":
            node.scale = Scale()
            equations.append((node, element))
    if draft.is_temporal:
        plates.mark_timing(draft, elements)
    if equations:
        from bnq.formats.readers.genie.equations import read_equations

        read_equations(draft, equations, root.get("rejectoutliers") == "true")
    for node, element in noisy_nodes:
        _read_noisy_max(draft, node, element)
    if totals:
        _weigh_utilities(draft, totals)
    draft.name = root.get("id", "")
    if genie is not None:
        _read_display(draft, genie)
    for case in root.iterfind("cases/case[evidence]") if root.findall("cases") else ():
        draft.findings.append((case, f"case {case.get('name', '')}"))


def _read_node(draft: Draft, element: Element, layout: str) -> Node:
    node = draft.add(element.get("id", "").strip(), element)
    states = [state.get("id", "").strip() for state in element.findall("state")]
    if "" in states:  # intervals need no names
        states = [state or f"State{number}" for number, state in enumerate(states)]
    node.states = tuple(states)
    if (parents := element.find("parents")) is not None:
        node.parents, node.parents_place = tuple((parents.text or "").split()), parents
    if any(state.get("label") for state in element.findall("state")):
        draft.leave_out("state titles", node)
    for child in element:
        if child.tag in _LEFT_OUT:
            draft.leave_out(_LEFT_OUT[child.tag], node)
        elif child.tag in ("intervals", "pointvalues"):
            draft.give_scale(node, content(child).split(), child.tag == "intervals")
    is_nameless = not any(state.get("id", "").strip() for state in element.findall("state"))
    if is_nameless and node.scale and node.scale.ranges:
        node.states = told_apart(node.scale.names())
    tag = element.tag
    if tag not in _KINDS:
        draft.refuse(node, f"is of type <{tag}>", "Change it to a chance node in GeNIe.")
        return node
    node.kind = _KINDS[tag]
    if tag in ("cpt", "utility"):
        numbers = element.findall("probabilities" if tag == "cpt" else "utilities")
        if len(numbers) > 1:
            draft.reject(node, numbers[1], f"{node.name} has a second table. Remove one.")
        elif numbers:
            node.table = flat_table(numbers[0].text or "", numbers[0], layout)
    elif (outcomes := element.find("resultingstates")) is not None and node.kind == CHANCE:
        outcome_table(draft, node, content(outcomes).split(), outcomes, state_number)
    return node


def _read_noisy_max(draft: Draft, node: Node, element: Element) -> None:
    """Row j of a parent's block is for the state `strengths[j]`; the last row is the leak."""
    parameters = element.find("parameters")
    if parameters is None or not node.states:
        return
    node.absent = len(node.states) - 1
    node.table = flat_table(parameters.text or "", parameters)
    strengths = content(element.find("strengths")).split()
    if not strengths or not all(name in draft.nodes for name in node.parents):
        return
    index: list[int] = []
    for name in node.parents:
        start, size = len(index), len(draft.nodes[name].states)
        rows = {state: row for row, state in enumerate(strengths[start : start + size], start)}
        index += [rows.get(str(state), -1) for state in range(size)]
        if -1 in index[start:]:
            break
    if -1 in index or len(index) != len(strengths):
        remedy = "List each parent's state indices once, from 0."
        draft.reject(node, element, f"The strengths of {node.name} do not fit. {remedy}")
    else:
        node.table.index = [*index, len(index)]


def _weigh_utilities(draft: Draft, totals: list[Element]) -> None:
    """Fold weighted sums of utilities into the utilities, since bnq adds them all up."""
    summable = {name for name, node in draft.nodes.items() if node.kind == UTILITY}
    sums = []
    for element in totals:
        name, terms = element.get("id", ""), _linear_terms(element)
        if terms is None or not all(parent in summable for parent, _ in terms):
            from bnq.formats.readers.genie.totals import combine_utilities

            return combine_utilities(draft, totals)
        summable.add(name)
        sums.append((name, terms))
    weights: dict[str, float] = {}
    for name, terms in reversed(sums):
        for parent, weight in terms:
            weights[parent] = weights.get(parent, 0) + weights.get(name, 1) * weight
    for name in weights.keys() & draft.nodes.keys():
        draft.nodes[name].weight = weights[name]
    return None


def _linear_terms(element: Element) -> list[tuple[str, float]] | None:
    """Each parent of a multi-attribute utility with its weight; None if it is not linear."""
    parents = content(element.find("parents")).split()
    expression = element.find("expression")
    if expression is None:
        numbers = convert([content(element.find("weights"))])
        if numbers is None or len(numbers.values) != len(parents):
            return None
        return list(zip(parents, numbers.values.tolist()))
    formula = "".join(content(expression).split()).removeprefix(f"{element.get('id')}=")
    formula = formula if formula.startswith("-") else "+" + formula
    if not re.fullmatch(f"(?:{_TERM})+", formula):
        return None
    return [(parent, 0.0) for parent in parents] + [
        (name, float(sign + (before or "1")) * float(after or 1))
        for sign, before, name, after in re.findall(_TERM, formula)
    ]


def _read_display(draft: Draft, genie: Element) -> None:
    """The names, comments and positions that GeNIe keeps apart from the nodes."""
    draft.name = genie.get("name") or draft.name
    draft.description = content(genie.find("comment"))
    for element in genie.iter("node"):
        if node := draft.nodes.get(element.get("id", "")):
            node.label = element.findtext("name", "").strip()
            node.description = element.findtext("comment", "").strip()
            node.position = point_in(element.findtext("position", ""))
