"""Another name for a variable or a state, in every place of the document that uses it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from bnq.errors import QueryError, listing, note
from bnq.formats.documents.editing import instances_of, part_named
from bnq.formats.documents.keeping import Editable, NotKept
from bnq.formats.documents.mentions import Respelling, rule_of
from bnq.formats.documents.revising import Part, Path, value_at
from bnq.formats.documents.trees import NewKey, Tree
from bnq.formats.readers.yaml.scopes import TOP, Scope
from bnq.formats.readers.yaml.tree import SECTIONS
from bnq.model.distributions import are_equal
from bnq.model.distributions.gate import Gate
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.model.scales import no_such_state
from bnq.model.variables import Variable
from bnq.temporal.template import base_of, step_of

# The keys of the top `fitted` whose values name no variable.
_NAMELESS = {"command", "version", "rows", "digest", "log_likelihood"}
_NAMELESS |= {"kind", "purpose", "arrows", "step", "every"}


def with_variable_renamed(network: Network, old: str, new: str) -> Network:
    """`old` may be a template's part, such as `pump.Motor`, which is renamed in every instance."""
    if (part := part_named(network, old)) and part.notes.template.endswith(".self"):
        raise QueryError(
            f"{part.name} is an instance, and only variables and states can be renamed. Change "
            "its name in the file: `bnq check` then lists each line that still has the old one."
        )
    parts, document = _parts_meant(network, old, new), _editable(network)
    path = document.path_of(parts[0].name)
    old_key = path[-1]
    if parts[0].notes.template:
        if old_key == "self":
            raise QueryError(f"{old} has the name of its instance. Rename that in the file.")
        new = new.removeprefix(f"{path[1]}.")
    names = {part.name: part.name.removesuffix(old_key) + new for part in parts}
    taken = {part.name for part in network.parts} - names.keys()
    if clash := taken.intersection(names.values()):
        raise QueryError(f"The network already has {min(clash)}. Choose another name.")

    def respelt(full_name: str, typed: str) -> str:
        """The name may be followed by a lag or a step, and in a template follow an instance's."""
        name = full_name if full_name in network else step_of(base_of(full_name))[0]
        suffix = full_name[len(name) :]
        head, tail = typed[: -len(old_key + suffix)], typed[-len(old_key + suffix) :]
        is_named = name in names and Names([old_key + suffix]).find(tail) is not None
        return head + new + suffix if is_named and head[-1:] in ("", ".") else typed

    respelling = Respelling(respelt, lambda _, state: state)
    changes = _respelt_definitions(document, network, respelling)
    changes |= _respelt_arguments(document, respelling)
    section = value_at(document.tree, path[:-1])
    changes[path[:-1]] = {
        NewKey(new, key) if key == old_key else key: changes.pop((*path[:-1], key), entry)
        for key, entry in section.items()
    }
    for key, value in document.tree.get("fitted", {}).items():
        if key not in _NAMELESS:
            changes["fitted", key] = _respelt_provenance(value, names, is_options=key == "options")
    renamed = _checked_for_same_meaning(network, document.read_with(changes, old), names, {})
    _note_unused_templates(document, old_key)
    return renamed


def with_state_renamed(network: Network, variable: str, old: str, new: str) -> Network:
    parts, document = _parts_meant(network, variable, new), _editable(network)
    first = parts[0]
    if not isinstance(first, Variable) or not first.states:
        raise QueryError(f"{variable} has no states.")
    if (number := Names(first.states).find(str(old))) is None:
        raise QueryError(no_such_state(first, str(old)))
    old, names = first.states[number], {part.name for part in parts}
    if new != old and new in first.states:
        raise QueryError(f"{variable} already has the state {new}. Choose another name.")

    def respelt(name: str, state: str) -> str:
        is_meant = name in names or (name not in network and step_of(base_of(name))[0] in names)
        return new if is_meant and state == old else state

    changes = _respelt_definitions(document, network, Respelling(lambda _, typed: typed, respelt))
    path = document.path_of(first.name)
    states = [respelt(first.name, state) for state in first.states]
    if "states" not in changes[path]:  # Its numbers gave it their names.
        if not changes[path].keys() & {"ranges", "values"}:
            raise QueryError(f"The states of {variable} are its numbers. Give it `values` first.")
        changes[path] = {"states": states} | changes[path]
    renamed = document.read_with(changes, variable)
    renamed = _checked_for_same_meaning(network, renamed, {}, dict.fromkeys(names, tuple(states)))
    _note_unused_templates(document, old)
    return renamed


def _note_unused_templates(document: Editable, old_name: str) -> None:
    """Only an instance says what a template's names mean, so one without any is not changed."""
    used = {scope.template for parts in document.places.values() for _, scope in parts}
    mention = re.compile(rf"(?<!\w){re.escape(old_name)}(?!\w)")
    if unchanged := listing(
        name
        for name, body in (document.tree.get("templates") or {}).items()
        if name not in used and mention.search(str([body.get(key) for key in SECTIONS if body]))
    ):
        note(f"The template {unchanged} has no instance, so {old_name} was not renamed in it.")


def _parts_meant(network: Network, name: str, new_name: object) -> list[Part]:
    """One part, or all the instances of a template's."""
    if not isinstance(new_name, str) or not new_name.strip():
        raise QueryError(f"A name is some text, not {new_name!r}.")
    if (part := part_named(network, name)) is None:
        if instances := instances_of(network, name):
            return instances
        raise QueryError(network.nodes.no_such_variable(name))
    if part.notes.template:
        raise QueryError(
            f"{part.name} comes from a template. Give {part.notes.template} in its place, which "
            "changes every instance."
        )
    return [part]


def _editable(network: Network) -> Editable:
    try:
        return Editable(network)
    except NotKept as reason:
        raise QueryError(
            f"This no longer fits its file, since {reason}. Rename first, or call expanded()."
        ) from None


def _respelt_definitions(
    document: Editable, network: Network, respelling: Respelling
) -> dict[Path, Tree]:
    """Each definition and each expectation, respelt."""
    parts = {part.name: part for part in network.parts}
    changes: dict[Path, Tree] = {}
    for path, instances in document.places.items():
        entry = value_at(document.tree, path)
        first, *others = [
            _in_scope(respelling, scope).of_definition(entry, parts[name], network, scope)
            for name, scope in instances
        ]
        if any(other != first for other in others):
            raise QueryError(
                f"{path[1]}.{path[-1]} names this for only some of its instances, and they share "
                "one definition. Change the file by hand, or call expanded() first."
            )
        changes[path] = first
    if expected := document.tree.get("expect"):
        is_one = isinstance(expected, str)
        texts = [
            respelling.of_expectation(text, network)
            for text in ([expected] if is_one else expected)
        ]
        changes["expect",] = texts[0] if is_one else texts
    return changes


def _in_scope(respelling: Respelling, scope: Scope) -> Respelling:
    """The respelling within a template, where an input always keeps its name."""

    def respelt(full_name: str, typed: str) -> str:
        is_input = base_of(typed) in scope.inputs
        return typed if is_input else respelling.variable(full_name, typed)

    return respelling._replace(variable=respelt)


def _respelt_arguments(document: Editable, respelling: Respelling) -> dict[Path, Tree]:
    """What each instance gives under `with`, with the new names."""
    scopes = {scope.template: scope for parts in document.places.values() for _, scope in parts}
    bodies: dict[Path, Scope] = {(): TOP}
    for name, body in (document.tree.get("templates") or {}).items():
        keys = body or {}
        inputs = keys.get("inputs", ())
        local = {*([inputs] if isinstance(inputs, str) else inputs), *keys.get("instances", ())}
        # A template that holds only instances gave no part, and so no scope.
        bodies["templates", name] = scopes.get(name, Scope(prefix=f"{name}.", parts=local))
    changes: dict[Path, Tree] = {}
    for path, scope in bodies.items():
        respelt = _in_scope(respelling, scope).variable
        instances = (value_at(document.tree, path) or {}).get("instances") or {}
        for name, instance in instances.items():
            for key, typed in (instance.get("with") or {}).items():
                changes[*path, "instances", name, "with", key] = respelt(
                    scope.full_name(typed), typed
                )
    return changes


def _respelt_provenance(value: Tree, names: Mapping[str, str], is_options: bool) -> Tree:
    """A value under the top `fitted`, with the new names."""
    if isinstance(value, dict):
        return {
            key if is_options else NewKey(names.get(key, key), key): _respelt_provenance(
                inner, names, is_options
            )
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_respelt_provenance(inner, names, is_options) for inner in value]
    if not is_options:
        return names.get(value, value)
    # An option lists names and arrows in one text.
    pieces = re.split(r"(\s*(?:[,;]|->)\s*)", value)
    return "".join([names.get(piece, piece) for piece in pieces])


def _operations(part: Part) -> list[object]:
    """The operations of its formula or its conditions, which no new name may change."""
    rule = rule_of(part)
    if isinstance(rule, Gate):
        expressions = [condition for _, condition in rule.labels if condition]
    else:
        expressions = [rule.formula] if rule and rule.formula else []
    return [step.operation for expression in expressions for step in expression.walk()]


def _checked_for_same_meaning(
    old: Network, new: Network, names: Mapping[str, str], states: Mapping[str, tuple[str, ...]]
) -> Network:
    """The `new` network, if it is the `old` one but for these names and states.

    A new name could come to mean something else, such as an input of a template.
    """

    def renamed(name: str) -> str:
        base = name if name in names else base_of(name)
        return names.get(base, base) + name[len(base) :]

    twins = {part.name: part for part in new.parts}
    for part in old.parts:
        twin = twins.get(renamed(part.name))
        is_same = twin is not None and twin.parents == tuple(map(renamed, part.parents))
        is_same = is_same and twin is not None and _operations(part) == _operations(twin)
        if is_same and isinstance(part, Variable) and isinstance(twin, Variable):
            rows, twin_rows = ([group.rows for group in v.row_groups()] for v in (part, twin))
            is_same = twin.states == states.get(part.name, part.states)
            is_same = is_same and are_equal(rows, twin_rows)
        if not is_same:
            raise QueryError(f"The new name would change what {part.name} means. Choose another.")
    return new
