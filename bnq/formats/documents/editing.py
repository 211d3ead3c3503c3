"""Editing a network in the YAML format's own keys."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bnq.errors import BnqError, FileError, QueryError, listing
from bnq.formats.documents.keeping import Editable, NotKept, current_text, states_in
from bnq.formats.documents.revising import Part, plain_entry, section_of, value_at
from bnq.formats.documents.trees import OneLine, Tree, as_data, from_data, without_lines
from bnq.formats.readers.yaml.scopes import rejoined
from bnq.formats.readers.yaml.tree import Item, tree_of
from bnq.formats.reading import Reading, accept, read
from bnq.formats.writers.common import require_direction
from bnq.model.network import Network, is_as_written, with_document, with_provenance
from bnq.model.variables import NO_NOTES, Timing, Utility, Variable
from bnq.temporal.network import template_of
from bnq.temporal.template import base_of

# Each key that gives a distribution, with the further keys that go only with it.
_DISTRIBUTION_KEYS = {"p": (), "noisy_max": ("absent",), "formula": ("outside", "bounds")}
_NOTE_KEYS = {"label", "description", "source", "position"}
_KEYS_WITH_NUMBERS = {
    *_DISTRIBUTION_KEYS,
    "values",
    "ranges",
    "means",
    "bounds",
    "start",
    "position",
}


def from_dict(data: Mapping[str, Any]) -> Network:
    """A network from plain data with the keys of the YAML format."""
    if not isinstance(data, Mapping):
        raise FileError(
            f"from_dict takes a mapping, not {type(data).__name__}. For text, use loads."
        )
    return accept(*read(Item(tree_of(data), 0), "<dict>"))


def with_parameters(network: Network, values: Mapping[str, float]) -> Network:
    """The network read again from its document, with these values for its parameters."""
    document = network.document
    if document and not document.is_structure and is_as_written(network):
        content = document.content
    else:
        try:
            content = current_text(network)
        except NotKept as reason:
            raise QueryError(
                f"This network no longer follows its parameters, since {reason}. Set them first."
            ) from None
    name, settings = (document.name, document.settings) if document else ("The network", {})
    edited, problems = read(content, name, settings={**settings, **values})
    # Its notes were given when it was first read.
    return accept(edited, [problem for problem in problems if not problem.is_warning])


def with_variable(network: Network, name: str, keys: dict[str, Any]) -> Network:
    """The network with a part added, or with some of its keys changed. None removes a key."""
    require_direction(network, "YAML")
    old = part_named(network, name, is_exact="states" in keys)
    new_values = {key: None if value is None else _tree(value) for key, value in keys.items()}
    if old is None and (instances := instances_of(network, name)):
        return _with_template_variable(network, instances[0], new_values)
    if old and old.notes.template:
        raise QueryError(
            f"{old.name} comes from a template. Change that for all its instances, as in "
            f"with_variable({old.notes.template!r}, ...), or call expanded() first to get a "
            "network without templates."
        )
    if old is None:
        is_utility = isinstance(keys.get("values"), Mapping)
        section = "decisions" if "knows" in keys else "utilities" if is_utility else "variables"
        entry = _with_keys({}, None, new_values)
    else:
        name, section = old.name, section_of(old)
        entry = _with_keys(plain_entry(network, old), old, new_values)
    edited = _with_definition(network, section, name, entry, new_values)
    _require_rows_for_new_states(network, edited, name)
    # Numbers that the user gives are no guesses about a hidden variable, so do() may rest on them.
    if (
        edited.fitted
        and edited.fitted.hidden
        and any(new_values.get(way) for way in _DISTRIBUTION_KEYS)
    ):
        kept = tuple(dict.fromkeys([*edited.fitted.kept, name]))
        edited = with_provenance(edited, edited.fitted._replace(kept=kept))
    return _with_spelling(edited, name, new_values)


def without_variable(network: Network, name: str) -> Network:
    """The network without a part, on which no other may depend."""
    require_direction(network, "YAML")
    if (removed := part_named(network, name)) is None:
        raise QueryError(network.nodes.no_such_variable(name))
    name = removed.name
    if below := [other for other in _dependants(network, name) if other != name]:
        raise QueryError(f"{name} is a parent of {listing(below)}. Change or remove those first.")
    return _with_parts(network, [part for part in network.parts if part is not removed], name)


def expanded(network: Network) -> Network:
    """The same network without its document, and so without parameters and templates."""
    if any(part.notes.template or part.notes.has_parameters for part in network.parts):
        network = network.replace(
            variables=map(_detached, network.variables),
            utilities=map(_detached, network.utilities),
        )
    return with_document(network, None)


def _detached(part: Any) -> Any:
    """A variable or a utility that no longer follows a template or parameters."""
    notes, timing = part.notes._replace(template="", has_parameters=False), part.timing
    starts = tuple(map(_detached, timing.start))
    return part._replace(notes=notes, timing=timing._replace(start=starts))


def part_named(network: Network, name: str, is_exact: bool = False) -> Part | None:
    """The part with this name, or None.

    Letter case does not matter, unless `is_exact` or a template has that very name for a part.
    """
    exact = next((part for part in network.parts if part.name == name), None)
    if exact or is_exact or instances_of(network, name):
        return exact
    return None if (node := network.nodes.find(str(name))) is None else network.variables[node]


def instances_of(network: Network, template_part: str) -> list[Part]:
    """The parts that one part of a template gave, as `pump.Motor` gives `A.Motor` and `B.Motor`."""
    return [
        part for part in network.parts if template_part and part.notes.template == template_part
    ]


def _tree(value: Any) -> Tree:
    return without_lines(tree_of(value))


def _with_keys(entry: Tree, old: Part | None, keys: dict[str, Tree]) -> Tree:
    """The entry with the new keys, and without the old ones that these make obsolete."""
    entry = dict(entry)
    if keys.get("states") is not None and isinstance(old, Variable):
        _follow_states(entry, old, keys["states"], keys)
    ways = {"values": (), "formula": ()} if isinstance(old, Utility) else _DISTRIBUTION_KEYS
    for way in [way for way in ways if way not in keys and ways.keys() & keys.keys()]:
        for key in (way, *ways[way]):
            entry.pop(key, None)
    if not keys.keys() <= {*_NOTE_KEYS, "unit"}:
        entry.pop("fitted", None)
    if "parents" in keys:
        entry.pop("found_again", None)
    return {key: value for key, value in (entry | keys).items() if value is not None}


def _with_definition(
    network: Network, section: str, name: str, entry: Tree, keys: dict[str, Tree]
) -> Network:
    """The network with `entry` as the definition of `name`.

    Only this part is read again, with the parts that its change affects.
    """
    parts = {part.name: part for part in network.parts}
    keeps_states = name not in network or keys.keys() <= _NOTE_KEYS
    keeps_states |= name in network and keys.keys() == {"p"} and not network[name].gives_number
    affected = [] if keeps_states else _affected_by(network, name)
    text = str(entry).casefold()
    mentioned = [other for other in network if other.casefold() in text]
    excerpt, problems = _read_excerpt(network, mentioned, affected, section, name, entry)
    if excerpt is None:  # With all names at hand, the message can suggest one.
        excerpt, problems = _read_excerpt(network, network, affected, section, name, entry)
    excerpt = accept(excerpt, [problem._replace(line=None) for problem in problems])
    for part in excerpt.parts:
        if part.name in affected:
            parts[part.name] = part._replace(notes=parts[part.name].notes)
        elif part.name == name and name in parts:
            parts[name] = _in_place_of(parts[name], part, keys)
        elif part.name == name:
            return _with_parts(network, _with_added(network.parts, part), name)
    return _with_parts(network, parts.values(), name)


def _in_place_of(old: Part, new: Part, keys: Collection[str]) -> Part:
    """The new part, which still counts as written with parameters if its rows were and stay."""
    keeps_rows = {"values", *_DISTRIBUTION_KEYS}.isdisjoint(keys)
    has_parameters = old.notes.has_parameters if keeps_rows else new.notes.has_parameters
    return new._replace(notes=new.notes._replace(has_parameters=has_parameters))


def _with_added(parts: list[Part], new: Part) -> list[Part]:
    """The parts, with the new one where the file will have it: at the end of its section."""
    alike = [
        position + 1
        for position, part in enumerate(parts)
        if section_of(part) == section_of(new) and not part.notes.template
    ]
    position = max(alike, default=len(parts))
    return [*parts[:position], new, *parts[position:]]


def _with_parts(network: Network, parts: Collection[Part], edited: str) -> Network:
    try:
        return network.replace(
            variables=[part for part in parts if isinstance(part, Variable)],
            utilities=[part for part in parts if isinstance(part, Utility)],
        )
    except BnqError as error:
        raise FileError(f"Editing {edited}: {error}") from None


def _affected_by(network: Network, name: str) -> list[str]:
    """The children of `name`, and those of each formula among them, whose states may follow."""
    affected = dict.fromkeys(waiting := _dependants(network, name))
    while waiting:
        if (child := waiting.pop()) in network and network[child].gives_number:
            below = [other for other in _dependants(network, child) if other not in affected]
            affected |= dict.fromkeys(below)
            waiting += below
    return [other for other in affected if other != name]


def _read_excerpt(
    network: Network,
    mentioned: Iterable[str],
    affected: Collection[str],
    section: str,
    name: str,
    entry: Tree,
) -> Reading:
    """A small network of the new definition, the parts that it reaches, and what those name."""
    parts = {part.name: part for part in network.parts}
    entries, waiting = {name: entry}, [*mentioned, *affected]
    while waiting:
        if (other := waiting.pop()) in entries:
            continue
        part = parts[other]
        if isinstance(part, Variable) and other not in affected and not part.gives_number:
            part = _parentless_copy(part)
        entries[other] = plain_entry(network, part)
        waiting += [
            parent if parent in parts else base_of(parent)
            for version in (part, *part.timing.start)
            for parent in version.parents
        ]
    tree: Tree = {
        "parameters": {key: parameter.value for key, parameter in network.parameters.items()}
    }
    if network.ordered_by_arrows:
        tree["order"] = "arrows"
    for other in [other for other in dict.fromkeys([*parts, name]) if other in entries]:
        place = section if other == name else section_of(parts[other])
        tree.setdefault(place, {})[other] = entries[other]
    return read(Item(tree_of(tree), 0), f"Editing {name}")


def _parentless_copy(variable: Variable) -> Variable:
    """A variable that stands in for a parent in an excerpt, where only its states matter."""
    timing = Timing((), variable.timing.static, variable.timing.terminal)
    bare = variable._replace(parents=(), notes=NO_NOTES, timing=timing)
    size = len(variable.states)
    return bare if variable.is_decision else bare.with_table(np.full(size, 1 / size))


def _with_spelling(edited: Network, name: str, keys: dict[str, Tree]) -> Network:
    """A network holds only numbers, so `1/3`, `rest` and parameters go into its document."""
    spelt = {
        key: value
        for key, value in keys.items()
        if key in _KEYS_WITH_NUMBERS
        and not {"rest", "/", *edited.parameters}.isdisjoint(re.findall(r"\w+|/", str(value)))
    }
    if not (spelt and edited.document):
        return edited
    try:
        document = Editable(edited)
    except NotKept:
        return edited
    path = document.path_of(name)
    spelt = from_data(as_data(spelt, states_in(edited)))
    return document.read_with({(*path, key): value for key, value in spelt.items()}, name)


def _with_template_variable(network: Network, instance: Part, keys: dict[str, Tree]) -> Network:
    """The network with the template's part changed that gave `instance`.

    The keys use the names that the template uses.
    """
    name = instance.notes.template
    try:
        document = Editable(network)
    except NotKept as reason:
        raise QueryError(f"{name} cannot be changed as a template, since {reason}.") from None
    path = document.path_of(instance.name)
    spelt = {
        key: None if value is None else from_data(as_data(value, states_in(network), key))
        for key, value in keys.items()
    }
    entry = _with_keys(value_at(document.tree, path), instance, spelt)
    edited = document.read_with({path: entry}, name)
    for part in instances_of(network, name):
        _require_rows_for_new_states(network, edited, part.name)
    return edited


def _require_rows_for_new_states(network: Network, edited: Network, name: str) -> None:
    """Refuse a new state of `name` if a child's table would then lack rows."""
    new = set(edited[name].states) - set(network[name].states) if name in network else set()
    if new and (below := _dependants(network, name, with_rows=True)):
        raise QueryError(
            f"{listing(below)} would need rows for {name}={min(new)}. Change them together, in "
            "to_dict(), and call bnq.from_dict. To rename a state, use with_state_renamed."
        )


def _follow_states(
    entry: Tree, variable: Variable, new_states: Tree, changed: Container[str]
) -> None:
    """Keep each number with its state's name. A state that is renamed in place keeps its own."""
    old_states = variable.states
    if not isinstance(new_states, list):
        return
    pairs = list(zip(old_states, new_states))
    if len(old_states) == len(new_states) and all(
        old == new or (new not in old_states and old not in new_states) for old, new in pairs
    ):
        return
    for key in ("p", "noisy_max", "start"):
        if key in entry:
            entry[key] = _with_named_rows(entry[key], old_states)
    scale = variable.scale
    if not (scale and scale.size) or "ranges" in changed or "values" in changed:
        return
    order = [old_states.index(state) for state in new_states if state in old_states]
    is_reversed = order == list(range(len(old_states)))[::-1]
    if len(order) < len(new_states) or (scale.ranges and not is_reversed):
        key = "ranges" if scale.ranges else "values"
        raise QueryError(f"These states do not fit the {key} of {variable.name}. Give new `{key}`.")
    scale = scale.reordered(order)
    for key, numbers in zip(("ranges", "values", "means"), scale[:3]):
        if numbers:
            entry[key] = from_data([float(number) for number in numbers])


def _with_named_rows(rows: Tree, states: Sequence[str]) -> Tree:
    """With `{state: probability}` in place of each list of probabilities."""
    if isinstance(rows, dict):
        return {
            key: row if key in ("parents", "bounds", "fitted") else _with_named_rows(row, states)
            for key, row in rows.items()
        }
    if isinstance(rows, str):
        return rows
    if isinstance(rows[0], str):
        return OneLine({state: cell for state, cell in zip(states, rejoined(rows)) if cell != "0"})
    return [_with_named_rows(start, states) for start in rows]


def _dependants(network: Network, name: str, with_rows: bool = False) -> list[str]:
    """The children of `name` in any step.

    `with_rows` keeps only those whose table has rows for each of its states.
    """
    names = [
        base_of(part.name)
        for part in template_of(network).parts
        if name in map(base_of, part.parents)
        and not (with_rows and (_has_rule_for_any_state(part) or base_of(part.name) == name))
    ]
    return list(dict.fromkeys(names))


def _has_rule_for_any_state(part: Variable | Utility) -> bool:
    if isinstance(part, Utility):
        return part.rule is not None
    return part.distribution is None or part.distribution.is_by_name
