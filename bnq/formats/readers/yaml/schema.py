"""bnq's own YAML format: what each key means."""

from contextlib import suppress
from itertools import accumulate
from math import isfinite
from typing import TypeGuard

from bnq.formats.draft import (
    CHANCE,
    DECISION,
    UTILITY,
    BadLabel,
    Draft,
    Node,
)
from bnq.formats.readers.yaml import plain
from bnq.formats.readers.yaml.fields import (
    flag_in,
    known_keys,
    mapping_in,
    names_in,
    number_of,
    numbers_in,
    text_in,
)
from bnq.formats.readers.yaml.fitted import read_provenance, read_statistics
from bnq.formats.readers.yaml.labels import LabelReader, findings, read_formula, read_labels
from bnq.formats.readers.yaml.rows import read_table, table_of
from bnq.formats.readers.yaml.scopes import Scope
from bnq.formats.readers.yaml.tree import SECTIONS, Definition, Item
from bnq.model.dates import DATE_UNIT, Date
from bnq.model.distributions.regressions import UNFITTED_FORMULA, UNFITTED_STATISTICS
from bnq.model.provenance.document import Document, Expected, Parameter
from bnq.model.scales import Scale
from bnq.temporal.template import start_name

_SCALE, _LOOKS = (
    ("ranges", "values", "unit", "whole"),
    ("label", "description", "source", "position", "static", "terminal"),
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
_TOP_KEYS = ("format", "name", "description", "order", "steps", "fitted", "expect", *SECTIONS)
_TOP_KEYS += ("parameters", "templates", "instances")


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
    fields = known_keys(draft, root.value, _TOP_KEYS)
    parameters: dict[str, Parameter] = {}
    if "parameters" in fields or draft.settings:
        from bnq.formats.readers.yaml.parameters import read_parameters

        parameters = read_parameters(draft, fields.get("parameters"))
    scope = Scope({name: parameter.value for name, parameter in parameters.items()})
    _describe(draft, fields, scope)
    expectations = _expectations(draft, fields["expect"]) if "expect" in fields else ()
    draft.document = Document(
        content, draft.source, draft.settings, parameters, expectations, draft.structure_only
    )
    defined = []
    for section, name, entry, meanings in definitions(draft, fields, scope):
        node = draft.add(name, entry.line)
        node.kind, node.scope = SECTIONS[section], meanings
        if meanings.template:
            node.template = f"{meanings.template}.{name[len(meanings.prefix) :] or 'self'}"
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
            text, bounds = (
                text_in(draft, "formula", item),
                _bounds(draft, node, fields.get("bounds")),
            )
            read_formula(draft, node, text, item.line, outside == "dropped", bounds)
        elif "noisy_max" in fields:
            _noisy_max(draft, node, fields)
        elif node.table:
            read_labels(draft, node, node.table)


def _describe(draft: Draft, fields: dict[str, Item], scope: Scope) -> None:
    """The keys that are about the network as a whole."""
    for key, item in fields.items():
        if key in ("name", "description"):
            setattr(draft, key, text_in(draft, key, item))
        elif key == "order":
            draft.ordered_by_arrows = item.value == "arrows"
            if item.value not in ("arrows", "written"):
                draft.error(item.line, "The `order` of decisions is `written` or `arrows`.")
        elif key == "steps":
            steps = 0.0
            with suppress(BadLabel):
                steps = number_of(item.value, scope.numbers)
            if not 1 <= steps < 1e9 or steps % 1:
                draft.fail(item.line, "`steps` must be a whole number, 1 or more.")
            draft.is_temporal, draft.steps = True, int(steps)
        elif key == "fitted":
            draft.fitted = read_provenance(draft, item)


def definitions(draft: Draft, fields: dict[str, Item], scope: Scope) -> list[Definition]:
    if scope.numbers or "templates" in fields or "instances" in fields:
        from bnq.formats.readers.yaml.templates import expanded

        return expanded(draft, fields, scope)
    return [
        Definition(section, name, entry, scope)
        for section, item in fields.items()
        if section in SECTIONS
        for name, entry in mapping_in(draft, section, item, "each name to its definition").items()
    ]


def _expectations(draft: Draft, item: Item) -> tuple[Expected, ...]:
    """They are kept as text, since only `check` and `report` read them."""
    texts = [item.value] if isinstance(item.value, str) else item.value
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        draft.error(
            item.line,
            "`expect` lists conditions, each on a line such as `- P(Wet=yes) > 0.5`. Quote one "
            "that holds a colon.",
        )
        return ()
    lines = getattr(texts, "lines", [item.line] * len(texts))
    return tuple([Expected(str(text), line) for text, line in zip(texts, lines) if text])


def _bounds(draft: Draft, node: Node, item: Item | None) -> tuple[float, float] | None:
    if item is None:
        return None
    if (
        len(ends := numbers_in(draft, "bounds", item, node.scope.numbers)) == 2
        and ends[0] <= ends[1]
    ):
        return ends[0], ends[1]
    draft.error(item.line, "`bounds` are a lowest and a highest number, as in [0, 1].")
    return None


def _define(draft: Draft, node: Node, entry: Item) -> dict[str, Item]:
    keys = _KEYS[node.kind]
    errors_before = draft.error_count
    fields = known_keys(
        draft, mapping_in(draft, node.name, entry, f"keys such as `{keys[0]}`"), keys
    )
    for key, item in fields.items():
        if key == "states":
            node.states, node.states_place = names_in(draft, key, item), item.line
        elif key in ("parents", "knows"):
            node.parents, node.parents_place = names_in(draft, key, item), item.line
            if node.scope.prefix:  # Two inputs may be the same variable.
                node.parents = tuple(dict.fromkeys(map(node.scope.full_name, node.parents)))
        elif key in ("label", "description", "source"):
            setattr(node, key, text_in(draft, key, item))
        elif key == "fitted":
            node.statistics = read_statistics(draft, item)
        elif key in ("static", "terminal"):
            setattr(node, key, flag_in(draft, key, item))
            draft.is_temporal |= getattr(node, key)
        elif (
            key == "position"
            and len(place := numbers_in(draft, key, item, node.scope.numbers)) == 2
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
        node.worth = numbers_in(draft, "worth", fields["worth"])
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
    if draft.error_count > errors_before and not node.table:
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
        if not is_definition(its, node.states):
            its = {"values" if node.kind == UTILITY else "p": Item(its, line)}
        start = draft.copy_of(node, start_name(node.name, step), line)
        inherited = (
            {"absent": fields["absent"]} if "noisy_max" in its and "absent" in fields else {}
        )
        found.append((start, _define(draft, start, Item(inherited | its, line))))
    return found


def is_definition(start: object, states: tuple[str, ...]) -> TypeGuard[dict[str, Item]]:
    """Whether a `start` has keys such as `p`, and is not just rows."""
    return isinstance(start, dict) and start.keys() <= _OF_A_START - {*states}


def _found_again(draft: Draft, node: Node, item: Item) -> None:
    listed = mapping_in(draft, "found_again", item, "each parent to two shares")
    shares = [numbers_in(draft, parent, listed.get(parent)) for parent in node.parents]
    # An arrow that was added by hand has no shares.
    node.found_again = tuple([(its[0], its[1]) if len(its) == 2 else (-1, -1) for its in shares])
    if any(its and not (len(its) == 2 and 0 <= min(its) <= max(its) <= 1) for its in shares):
        draft.error(item.line, "`found_again` has two shares for a parent, as in `A: [0.9, 0.5]`.")


def _scale(draft: Draft, node: Node, fields: dict[str, Item]) -> None:
    ranges, values, means = (
        numbers_in(draft, k, fields.get(k), node.scope.numbers)
        for k in ("ranges", "values", "means")
    )
    unit = text_in(draft, "unit", fields["unit"]) if "unit" in fields else ""
    if any(isinstance(number, Date) for number in (*ranges, *values, *means)):
        if unit not in ("", DATE_UNIT):
            draft.error(fields["unit"].line, f"Dates count in {DATE_UNIT}. Remove this `unit`.")
        unit = DATE_UNIT
    is_whole = "whole" in fields and flag_in(draft, "whole", fields["whole"])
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
    rows = mapping_in(draft, "noisy_max", fields["noisy_max"], "each cause to its effect")
    no_effect = Item(node.states[node.absent], line)
    node.table = table_of(draft, node, [*rows.values(), no_effect], fields["noisy_max"].line)
    reader = LabelReader(draft, node)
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
