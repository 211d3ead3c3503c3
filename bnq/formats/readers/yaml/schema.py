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
from bnq.model.scales import HasStates, Scale
from bnq.temporal.template import start_name

_SCALE_KEYS = ("ranges", "values", "unit", "whole")
_COMMON_KEYS = ("label", "description", "source", "position", "static", "terminal")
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
        *_SCALE_KEYS,
        "means",
        *_COMMON_KEYS,
    ),
    DECISION: ("states", "knows", *_SCALE_KEYS, *_COMMON_KEYS),
    UTILITY: ("parents", "values", "formula", "start", *_COMMON_KEYS),
}


_START_KEYS = {"parents", "p", "values", "noisy_max", "absent", "formula", "outside", "bounds"}
_START_KEYS |= {"fitted"}
_NUMERIC_KEYS = {*_SCALE_KEYS, "means", "formula"}
_TOP_KEYS = ("format", "name", "description", "order", "steps", "fitted", "expect", *SECTIONS)
_TOP_KEYS += ("parameters", "templates", "instances")
_TOO_MANY_STEPS = 1e9


def parse_tree(text: str, draft: Draft) -> Item:
    """The tree of a YAML text, by the fast parser if that is sure of it."""
    if root := plain.parse(text):
        return root
    from bnq.formats.readers.yaml import events

    return events.parse(text, draft)


def read(content: str | Item, draft: Draft) -> None:
    """Fill the draft from a YAML text, or from a tree that was made of plain data."""
    root = parse_tree(content, draft) if isinstance(content, str) else content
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
    _read_details(draft, fields, scope)
    expectations = _read_expectations(draft, fields["expect"]) if "expect" in fields else ()
    draft.document = Document(
        content, draft.source, draft.settings, parameters, expectations, draft.structure_only
    )
    # A label or a formula may name a variable that is defined further down, so all come first.
    _read_distributions(draft, _add_nodes(draft, definitions(draft, fields, scope)))


def _add_nodes(draft: Draft, parts: list[Definition]) -> list[tuple[Node, dict[str, Item]]]:
    """A node for each part and for each of its starts, with the keys that define it."""
    defined = []
    for section, name, entry, scope in parts:
        node = draft.add(name, entry.line)
        node.kind, node.scope = SECTIONS[section], scope
        if scope.template:
            node.template = f"{scope.template}.{name[len(scope.prefix) :] or 'self'}"
        fields = _read_definition(draft, node, entry)
        defined.append((node, fields))
        if "start" in fields:
            defined += _read_starts(draft, node, fields)
    return defined


def _read_distributions(draft: Draft, defined: list[tuple[Node, dict[str, Item]]]) -> None:
    """Read what names other variables: formulas, causes and the labels of rows."""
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
            text = text_in(draft, "formula", item)
            bounds = _read_bounds(draft, node, fields.get("bounds"))
            read_formula(draft, node, text, item.line, outside == "dropped", bounds)
        elif "noisy_max" in fields:
            _read_noisy_max(draft, node, fields)
        elif node.table:
            read_labels(draft, node, node.table)


def _read_details(draft: Draft, fields: dict[str, Item], scope: Scope) -> None:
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
            if not 1 <= steps < _TOO_MANY_STEPS or steps % 1:
                draft.fail(item.line, "`steps` must be a whole number, 1 or more.")
            draft.is_temporal, draft.steps = True, int(steps)
        elif key == "fitted":
            draft.fitted = read_provenance(draft, item)


def definitions(draft: Draft, fields: dict[str, Item], scope: Scope) -> list[Definition]:
    """Every variable, decision and utility of the file, with its templates expanded."""
    if scope.numbers or "templates" in fields or "instances" in fields:
        from bnq.formats.readers.yaml.templates import expanded

        return expanded(draft, fields, scope)
    return [
        Definition(section, name, entry, scope)
        for section, item in fields.items()
        if section in SECTIONS
        for name, entry in mapping_in(draft, section, item, "each name to its definition").items()
    ]


def _read_expectations(draft: Draft, item: Item) -> tuple[Expected, ...]:
    """The conditions under `expect`. They stay text, since only `check` and `report` read them."""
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


def _read_bounds(draft: Draft, node: Node, item: Item | None) -> tuple[float, float] | None:
    if item is None:
        return None
    ends = numbers_in(draft, "bounds", item, node.scope.numbers)
    if len(ends) == 2 and ends[0] <= ends[1]:
        return ends[0], ends[1]
    draft.error(item.line, "`bounds` are a lowest and a highest number, as in [0, 1].")
    return None


def _read_definition(draft: Draft, node: Node, entry: Item) -> dict[str, Item]:
    """Read the keys that need no other variable, and return all the keys that are known."""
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
        elif key == "position":
            point = numbers_in(draft, key, item, node.scope.numbers)
            if len(point) == 2 and isfinite(sum(point)):
                node.position = point[0], point[1]
            else:
                draft.error(item.line, "A `position` is two numbers, as in [120, 40].")
    if node.kind != UTILITY and not _NUMERIC_KEYS.isdisjoint(fields) and not node.scale:
        _read_scale(draft, node, fields)
    if draft.states_for and node.kind != UTILITY and not (node.states or "formula" in fields):
        _take_states_from_cases(node, draft.states_for(node.name), fields)
    if "found_again" in fields:
        _read_found_again(draft, node, fields["found_again"])
    if "worth" in fields:
        node.worth = numbers_in(draft, "worth", fields["worth"])
        if len(node.worth) != 2:
            draft.error(fields["worth"].line, "`worth` is two numbers, as in [0.05, 0.01].")
    rows_key = "values" if node.kind == UTILITY else "p"
    ways = [key for key in (rows_key, "noisy_max", "formula") if key in fields]
    if len(ways) > 1:
        message = f"{node.name} has both `{ways[0]}` and `{ways[1]}`. Keep one."
        draft.reject(node, fields[ways[0]].line, message)
    for key, owner in (("absent", "noisy_max"), ("outside", "formula"), ("bounds", "formula")):
        if key in fields and owner not in fields:
            draft.error(fields[key].line, f"`{key}` goes only with `{owner}`. Remove it.")
    if rows_key in fields and not node.is_faulty and (node.states or node.kind == UTILITY):
        read_table(draft, node, fields[rows_key])
    if draft.error_count > errors_before and not node.table:
        node.is_faulty = True  # a misspelt key is why the table is missing
    return fields


def _take_states_from_cases(node: Node, column: HasStates, fields: dict[str, Item]) -> None:
    """A measured number that has parents, and no table in the file, is fitted by a regression."""
    node.states, node.scale = column.states, column.scale
    is_child = node.kind == CHANCE and node.parents and not node.terminal
    if is_child and node.scale and fields.keys().isdisjoint(("p", "noisy_max")):
        # Its ranges are only for the rows of its children.
        node.scale, node.statistics = node.scale._replace(means=()), UNFITTED_STATISTICS
        fields["formula"] = Item(UNFITTED_FORMULA, node.place)


def _read_starts(
    draft: Draft, node: Node, fields: dict[str, Item]
) -> list[tuple[Node, dict[str, Item]]]:
    """`start` has rows, a definition such as `{formula: ...}`, or a list of those, by step."""
    value, line = fields["start"]
    by_step = value if isinstance(value, list) and value and isinstance(value[0], dict) else [value]
    starts = []
    for step, keys in enumerate(by_step):
        if not is_definition(keys, node.states):
            keys = {"values" if node.kind == UTILITY else "p": Item(keys, line)}
        if "noisy_max" in keys and "absent" in fields:
            keys = {"absent": fields["absent"]} | keys
        start = draft.copy_of(node, start_name(node.name, step), line)
        starts.append((start, _read_definition(draft, start, Item(keys, line))))
    return starts


def is_definition(start: object, states: tuple[str, ...]) -> TypeGuard[dict[str, Item]]:
    """Whether a `start` has keys such as `p`, and is not just rows."""
    return isinstance(start, dict) and start.keys() <= _START_KEYS - {*states}


def _read_found_again(draft: Draft, node: Node, item: Item) -> None:
    listed = mapping_in(draft, "found_again", item, "each parent to two shares")
    shares = [numbers_in(draft, parent, listed.get(parent)) for parent in node.parents]
    # An arrow that was added by hand has no shares, and -1 marks that.
    node.found_again = tuple(
        [(pair[0], pair[1]) if len(pair) == 2 else (-1, -1) for pair in shares]
    )
    if any(pair and not (len(pair) == 2 and 0 <= min(pair) <= max(pair) <= 1) for pair in shares):
        draft.error(item.line, "`found_again` has two shares for a parent, as in `A: [0.9, 0.5]`.")


def _read_scale(draft: Draft, node: Node, fields: dict[str, Item]) -> None:
    """The keys that give a variable's states numbers, or that make it a number."""
    ranges, values, means = (
        numbers_in(draft, key, fields.get(key), node.scope.numbers)
        for key in ("ranges", "values", "means")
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


def _read_noisy_max(draft: Draft, node: Node, fields: dict[str, Item]) -> None:
    """Make a table with a row for each label, and a last row for a cause without effect.

    Its index gives the row of each slot. There is a slot for each state of each parent, in order,
    and a last one for the leak.
    """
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
    parent_nodes = reader.finish()
    parents = {parent.name: parent for parent in parent_nodes}
    sizes = [len(parent.states) for parent in parent_nodes]
    first_slot = dict(zip(parents, accumulate(sizes, initial=0)))
    node.table.index = index = [len(rows)] * (sum(sizes) + 1)
    for number, ((label, row), cause) in enumerate(zip(rows.items(), causes)):
        slots = [-1] if label == "leak" else []
        if cause and len(covered := findings(cause, parents) or {}) == 1:
            [(parent, states)] = covered.items()
            slots = [first_slot[parent] + state for state in states]
        elif cause:
            message = "Each cause of a noisy-MAX acts alone. Name one parent's states in each row."
            draft.error(row.line, message)
        if any(index[slot] < len(rows) for slot in slots):
            draft.error(row.line, f"The effect of {label} is given twice. Remove one.")
        for slot in slots:
            index[slot] = number
