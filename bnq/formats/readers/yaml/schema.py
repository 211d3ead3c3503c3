"""bnq's own YAML format: what each key means."""

import re
from collections.abc import Collection
from itertools import accumulate
from math import isfinite

from bnq.formats.draft import (
    CHANCE,
    DECISION,
    UTILITY,
    BadLabel,
    Draft,
    Node,
    shown,
)
from bnq.formats.numbers import number_fault
from bnq.formats.readers.yaml import plain
from bnq.formats.readers.yaml.fitted import read_provenance, read_statistics
from bnq.formats.readers.yaml.labels import Reader, findings, read_formula, read_labels
from bnq.formats.readers.yaml.rows import decimal, read_table, table_of
from bnq.formats.readers.yaml.tree import Item, Rows, Value
from bnq.model.dates import DATE_UNIT, ISO_DATE, Date, days_of
from bnq.model.distributions.regressions import UNFITTED_FORMULA, UNFITTED_STATISTICS
from bnq.model.scales import Scale
from bnq.model.validation import hint
from bnq.temporal.template import start_name

_SECTIONS = {"variables": CHANCE, "decisions": DECISION, "utilities": UTILITY}
_SCALE, _LOOKS = (
    ("ranges", "values", "unit", "whole"),
    ("label", "description", "position", "static", "terminal"),
)
_KEYS = {
    CHANCE: (
        "states",
        "parents",
        "p",
        "noisy_max",
        "absent",
        "formula",
        "outside",
        "bounds",
        "found_again",
        "worth",
        "fitted",
        "start",
        *_SCALE,
        "means",
        *_LOOKS,
    ),
    DECISION: ("states", "knows", *_SCALE, *_LOOKS),
    UTILITY: ("parents", "values", "formula", "start", *_LOOKS),
}


_OF_A_START = {"parents", "p", "values", "noisy_max", "absent", "formula", "outside", "bounds"}
_OF_A_START |= {"fitted"}
_NUMERIC = {*_SCALE, "means", "formula"}


def document(text: str, draft: Draft) -> Item:
    if root := plain.parse(text):
        return root
    from bnq.formats.readers.yaml import events

    return events.parse(text, draft)


def read(content: str | Item, draft: Draft) -> None:
    root = document(content, draft) if isinstance(content, str) else content
    if not isinstance(root.value, dict):
        draft.fail(
            root.line,
            "This is no network that bnq knows. It reads YAML with a `variables:` key, BIF, "
            "XMLBIF, Hugin NET, GeNIe XDSL, Netica DNE, DSC and UAI.",
        )
    if "format" in root.value and root.value["format"].value != "1":
        draft.fail(root.value["format"].line, "This bnq reads only `format: 1`. Try a newer one.")
    draft.ordered_by_arrows = False
    defined = []
    keys = ("format", "name", "description", "order", "steps", "fitted", *_SECTIONS)
    for key, item in _known(draft, root.value, keys).items():
        if key in ("name", "description"):
            setattr(draft, key, _text(draft, key, item))
        elif key == "order":
            draft.ordered_by_arrows = item.value == "arrows"
            if item.value not in ("arrows", "written"):
                draft.error(item.line, "The `order` of decisions is `written` or `arrows`.")
        elif key == "steps":
            if not re.fullmatch(r"[1-9][0-9]{0,8}", str(item.value)):
                draft.fail(item.line, "`steps` must be a whole number, 1 or more.")
            draft.is_temporal, draft.steps = True, int(str(item.value))
        elif key == "fitted":
            draft.fitted = read_provenance(draft, item)
        elif key in _SECTIONS:
            for name, entry in _mapping(draft, key, item, "each name to its definition").items():
                node = draft.add(name, entry.line)
                node.kind = _SECTIONS[key]
                defined.append((node, fields := _define(draft, node, entry)))
                defined += _starts(draft, node, fields) if "start" in fields else ()
    # A label or a formula may name a variable that is defined further down.
    for node, fields in defined:
        parents = [draft.nodes.get(name) or draft.earlier(name) for name in node.parents]
        if not all(parent and parent.kind != UTILITY for parent in parents):
            node.is_faulty = True  # validation says why
        if node.is_faulty:
            continue
        if "formula" in fields:
            item = fields["formula"]
            outside, line = fields.get("outside", Item("nearest", 0))
            if outside not in ("nearest", "dropped") or (line and not node.states):
                draft.error(line, "What is `outside` given ranges is `nearest` or `dropped`.")
            text, bounds = _text(draft, "formula", item), _bounds(draft, fields.get("bounds"))
            read_formula(draft, node, text, item.line, outside == "dropped", bounds)
        elif "noisy_max" in fields:
            _noisy_max(draft, node, fields)
        elif node.table:
            read_labels(draft, node, node.table)


def _known(draft: Draft, pairs: dict[str, Item], keys: Collection[str]) -> dict[str, Item]:
    for key in [key for key in pairs if key not in keys]:
        draft.error(pairs[key].line, f"The key {shown(key)} means nothing here. {hint(key, keys)}")
    return {key: item for key, item in pairs.items() if key in keys}


def _mapping(draft: Draft, key: str, item: Item, of_what: str) -> dict[str, Item]:
    if isinstance(item.value, dict):
        return item.value
    if isinstance(item.value, Rows):
        return item.value.mapping()
    if item.value:
        draft.error(item.line, f"{key} must map {of_what}, as indented `key: value` lines.")
    return {}


def _text(draft: Draft, key: str, item: Item) -> str:
    if isinstance(item.value, str):
        return item.value
    draft.error(item.line, f"The {key} must be text. Put it in quotes.")
    return ""


def _bounds(draft: Draft, item: Item | None) -> tuple[float, float] | None:
    if item is None:
        return None
    if len(ends := _numbers(draft, "bounds", item)) == 2 and ends[0] <= ends[1]:
        return ends[0], ends[1]
    draft.error(item.line, "`bounds` are a lowest and a highest number, as in [0, 1].")
    return None


def _flag(draft: Draft, key: str, item: Item) -> bool:
    if (said := str(item.value).lower()) not in ("true", "yes", "false", "no"):
        draft.error(item.line, f"`{key}` is `true` or `false`.")
    return said in ("true", "yes")


def _names(draft: Draft, key: str, item: Item) -> tuple[str, ...]:
    if isinstance(item.value, list):
        names = [name for name in item.value if isinstance(name, str)]
        if len(names) == len(item.value):
            return tuple(names)
    elif isinstance(item.value, str) and key != "states":
        return (item.value,) if item.value else ()
    message = f"`{key}` must be a list of names, such as [a, b]."
    draft.error(item.line, f"{message} Quote a name that holds a bracket or a colon.")
    return ()


def _define(draft: Draft, node: Node, entry: Item) -> dict[str, Item]:
    keys = _KEYS[node.kind]
    problems = len(draft.problems)
    fields = _known(draft, _mapping(draft, node.name, entry, f"keys such as `{keys[0]}`"), keys)
    for key, item in fields.items():
        if key == "states":
            node.states, node.states_place = _names(draft, key, item), item.line
        elif key in ("parents", "knows"):
            node.parents, node.parents_place = _names(draft, key, item), item.line
        elif key in ("label", "description"):
            setattr(node, key, _text(draft, key, item))
        elif key == "fitted":
            node.statistics = read_statistics(draft, item)
        elif key in ("static", "terminal"):
            setattr(node, key, _flag(draft, key, item))
            draft.is_temporal |= getattr(node, key)
        elif (
            key == "position"
            and len(place := _numbers(draft, key, item)) == 2
            and isfinite(sum(place))
        ):
            node.position = place[0], place[1]
        elif key == "position":
            draft.error(item.line, "A `position` is two numbers, as in [120, 40].")
    if node.kind != UTILITY and not _NUMERIC.isdisjoint(fields) and not node.scale:
        _scale(draft, node, fields)
    if draft.states_for and node.kind != UTILITY and not (node.states or "formula" in fields):
        found = draft.states_for(node.name)
        node.states, node.scale = found.states, found.scale
        is_child = node.kind == CHANCE and node.parents and not node.terminal
        if is_child and node.scale and fields.keys().isdisjoint(("p", "noisy_max")):
            # Its ranges are only for the rows of its children.
            node.scale, node.statistics = node.scale._replace(means=()), UNFITTED_STATISTICS
            fields["formula"] = Item(UNFITTED_FORMULA, entry.line)
    if item := fields.get("found_again"):  # type: ignore[assignment]
        _found_again(draft, node, item)
    if "worth" in fields:
        node.worth = _numbers(draft, "worth", fields["worth"])
        if len(node.worth) != 2:
            draft.error(fields["worth"].line, "`worth` is two numbers, as in [0.05, 0.01].")
    ways = [
        key
        for key in ("values" if node.kind == UTILITY else "p", "noisy_max", "formula")
        if key in fields
    ]
    numbers = fields.get("values" if node.kind == UTILITY else "p")
    if ways[1:]:
        message = f"{node.name} has both `{ways[0]}` and `{ways[1]}`. Keep one."
        draft.reject(node, fields[ways[0]].line, message)
    for key, owner in (("absent", "noisy_max"), ("outside", "formula"), ("bounds", "formula")):
        if key in fields and owner not in fields:
            draft.error(fields[key].line, f"`{key}` goes only with `{owner}`. Remove it.")
    if numbers and not node.is_faulty and (node.states or node.kind == UTILITY):
        read_table(draft, node, numbers)
    if len(draft.problems) > problems and not node.table:
        node.is_faulty = True  # a misspelt key is why the table is missing
    return fields


def _starts(
    draft: Draft, node: Node, fields: dict[str, Item]
) -> list[tuple[Node, dict[str, Item]]]:
    """`start` has rows, a definition such as `{formula: ...}`, or a list of those, by step."""
    value, line = fields["start"]
    each = value if isinstance(value, list) and value and isinstance(value[0], dict) else [value]
    found = []
    for step, its in enumerate(each):
        if not (isinstance(its, dict) and its.keys() <= _OF_A_START - {*node.states}):
            its = {"values" if node.kind == UTILITY else "p": Item(its, line)}
        start = draft.copy_of(node, start_name(node.name, step), line)
        inherited = (
            {"absent": fields["absent"]} if "noisy_max" in its and "absent" in fields else {}
        )
        found.append((start, _define(draft, start, Item(inherited | its, line))))
    return found


def _found_again(draft: Draft, node: Node, item: Item) -> None:
    listed = _mapping(draft, "found_again", item, "each parent to two shares")
    shares = [_numbers(draft, parent, listed.get(parent)) for parent in node.parents]
    # An arrow that was added by hand has no shares.
    node.found_again = tuple([(its[0], its[1]) if len(its) == 2 else (-1, -1) for its in shares])
    if any(its and not (len(its) == 2 and 0 <= min(its) <= max(its) <= 1) for its in shares):
        draft.error(item.line, "`found_again` has two shares for a parent, as in `A: [0.9, 0.5]`.")


def _numbers(draft: Draft, key: str, item: Item | None) -> tuple[float, ...]:
    if item is None:
        return ()
    try:
        if not isinstance(item.value, list):
            raise BadLabel(f"`{key}` must be a list of numbers, such as [0, 10, 50].")
        return tuple(map(_number, item.value))
    except BadLabel as fault:
        draft.error(item.line, str(fault))
        return ()


def _number(value: Value) -> float:
    if isinstance(value, str) and (endless := re.fullmatch(r"(?i)([-+]?)\.?inf(inity)?", value)):
        return float(f"{endless[1]}inf")
    if isinstance(value, str) and re.fullmatch(ISO_DATE, value):
        if (days := days_of(value)) is None:
            raise BadLabel(f"The calendar has no {value}. Correct it.")
        return Date(days)
    if fault := number_fault(text := decimal(value)):
        raise BadLabel(fault)
    return float(text)


def _scale(draft: Draft, node: Node, fields: dict[str, Item]) -> None:
    ranges, values, means = (
        _numbers(draft, k, fields.get(k)) for k in ("ranges", "values", "means")
    )
    unit = _text(draft, "unit", fields["unit"]) if "unit" in fields else ""
    if any(isinstance(number, Date) for number in (*ranges, *values, *means)):
        if unit not in ("", DATE_UNIT):
            draft.error(fields["unit"].line, f"Dates count in {DATE_UNIT}. Remove this `unit`.")
        unit = DATE_UNIT
    is_whole = "whole" in fields and _flag(draft, "whole", fields["whole"])
    scale = Scale(ranges, values, means, " ".join(unit.split()), is_whole)
    takes_any_number = "formula" in fields and not node.states
    node.scale = scale if any(scale) or takes_any_number else None
    node.states = node.states or scale.names()
    if place := fields.get("ranges") or fields.get("values"):
        node.states_place = place.line


def _noisy_max(draft: Draft, node: Node, fields: dict[str, Item]) -> None:
    if not node.states:
        node.is_faulty = True  # validation says why
        return
    absent, line = fields.get("absent", Item("", node.place))
    if absent not in (node.states[0], node.states[-1]):
        choices = f"`absent: {node.states[0]}` or `absent: {node.states[-1]}`"
        draft.reject(node, line, f"{node.name} needs {choices}: its state when nothing causes it.")
        return
    node.absent = 0 if absent == node.states[0] else len(node.states) - 1
    rows = _mapping(draft, "noisy_max", fields["noisy_max"], "each cause to its effect")
    no_effect = Item(node.states[node.absent], line)
    node.table = table_of(draft, node, [*rows.values(), no_effect], fields["noisy_max"].line)
    reader = Reader(draft, node)
    causes = [
        None if label == "leak" else reader.read(label, row.line) for label, row in rows.items()
    ]
    found = reader.finish()
    parents = {parent.name: parent for parent in found}
    starts = dict(zip(parents, accumulate([len(parent.states) for parent in found], initial=0)))
    node.table.index = index = [len(rows)] * (sum(len(parent.states) for parent in found) + 1)
    for number, ((label, row), cause) in enumerate(zip(rows.items(), causes)):
        slots = [-1] * (label == "leak")
        if cause and len(states := findings(cause, parents) or {}) == 1:
            slots = [starts[name] + state for name, its in states.items() for state in its]
        elif cause:
            message = "Each cause of a noisy-MAX acts alone. Name one parent's states in each row."
            draft.error(row.line, message)
        if any(index[slot] < len(rows) for slot in slots):
            draft.error(row.line, f"The effect of {label} is given twice. Remove one.")
        for slot in slots:
            index[slot] = number
