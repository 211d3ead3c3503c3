"""Expanding the `instances` of `templates` into ordinary variables, decisions and utilities."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Container, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from bnq.errors import listing
from bnq.formats.draft import BadLabel, Draft, LineInInstance
from bnq.formats.limits import (
    CHARACTERS_PER_VALUE,
    MAX_DEPTH,
    MAX_INSTANTIATED,
    MAX_INSTANTIATED_VALUES,
)
from bnq.formats.readers.yaml.fields import known_keys, mapping_in, names_in, number_of, text_in
from bnq.formats.readers.yaml.parameters import require_plain_name
from bnq.formats.readers.yaml.scopes import Scope
from bnq.formats.readers.yaml.tree import SECTIONS, BulkRows, Definition, Item, Value
from bnq.model.validation import hint

_BEYOND_ANY_LIMIT = 1 << 60  # Sizes stop growing here, since they may double at every level.


class _Instance(NamedTuple):
    """An entry under `instances`: its template's name, and what it gives under `with`."""

    template: str
    arguments: dict[str, Item]


class _Body(NamedTuple):
    """What a template holds, or the top of the file."""

    inputs: tuple[str, ...]
    parts: list[tuple[str, str, Item]]  # in the order written: the section, the name and its entry
    instances: dict[str, _Instance]
    names: frozenset[str]  # of its parts
    by_folded_name: dict[str, str]  # its parts and inputs, by `str.casefold`


def expanded(draft: Draft, top: dict[str, Item], scope: Scope) -> list[Definition]:
    """Every part of the network, with the parts of each instance in the place of that instance."""
    written = mapping_in(draft, "templates", top.get("templates", Item("", 0)), "each name to one")
    templates = {}
    for name, entry in written.items():
        keys = ("inputs", "description", *SECTIONS, "instances")
        fields = known_keys(draft, mapping_in(draft, name, entry, "keys such as `variables`"), keys)
        templates[name] = _read_body(draft, fields, written, scope.numbers)
    body = _read_body(draft, top, written, scope.numbers)
    _require_within_limits(draft, templates, written, body, top.get("instances"))
    names = set(_full_names(templates, body, ""))
    return list(_Expander(draft, templates, names, scope).definitions(body, scope, ""))


def _read_body(
    draft: Draft, fields: dict[str, Item], templates: dict[str, Item], parameters: Container[str]
) -> _Body:
    inputs = names_in(draft, "inputs", fields["inputs"]) if "inputs" in fields else ()
    parts = [
        (section, name, entry)
        for section, item in fields.items()
        if section in (*SECTIONS, "instances")
        for name, entry in mapping_in(draft, section, item, "each name to its definition").items()
    ]
    instances = {
        name: _read_instance(draft, name, entry, templates)
        for section, name, entry in parts
        if section == "instances"
    }
    names = frozenset(name for _, name, _ in parts)
    for name in inputs:
        require_plain_name(draft, name, fields["inputs"].line, "An input's")
        if name in names or inputs.count(name) > 1:
            draft.fail(fields["inputs"].line, f"This template has {name} twice. Rename one.")
    for section, name, entry in parts:
        if name in parameters or (section != "instances" and name in instances):
            other = "a parameter" if name in parameters else "an instance"
            draft.fail(entry.line, f"{name} is the name of {other} too. Rename one.")
    local_names = [*inputs, *names]
    uses = Counter(map(str.casefold, local_names))
    by_folded_name = {name.casefold(): name for name in local_names if uses[name.casefold()] == 1}
    return _Body(inputs, parts, instances, names, by_folded_name)


def _read_instance(draft: Draft, name: str, entry: Item, templates: dict[str, Item]) -> _Instance:
    fields = mapping_in(draft, name, entry, "`template` and `with` to their values")
    fields = known_keys(draft, fields, ("template", "with"))
    if "template" not in fields:
        draft.fail(entry.line, f"The instance {name} needs a `template`.")
    if "@" in name or "." in name or name == "self":
        draft.fail(
            entry.line, f"An instance's name has no dot or @, and is not `self`. Rename {name}."
        )
    template = text_in(draft, "template", fields["template"])
    if template not in templates:
        advice = hint(template, templates) if templates else "Define it under `templates`."
        draft.fail(fields["template"].line, f"There is no template {template!r}. {advice}")
    arguments = mapping_in(draft, "with", fields.get("with", Item("", 0)), "each input to a value")
    return _Instance(template, arguments)


def _require_within_limits(
    draft: Draft,
    templates: dict[str, _Body],
    written: dict[str, Item],
    top: _Body,
    instances: Item | None,
) -> None:
    """Refuse a template that holds itself, and instances that would expand into too much.

    The sizes are multiplied out from the innermost templates, before anything is expanded.
    """
    uses = {
        name: {instance.template for instance in body.instances.values()}
        for name, body in templates.items()
    }
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        first, *others = reversed(error.args[1])
        cause = f"The template {first} holds itself: {' holds '.join([first, *others])}."
        draft.fail(written[first].line, f"{cause} Remove one of those instances.")
    sizes: dict[str, tuple[int, int, int]] = {}

    def size_of_instances(body: _Body) -> tuple[int, int, int]:
        """How many parts they make, how many values those hold, and how deep they are nested."""
        each = [sizes[instance.template] for instance in body.instances.values()]
        parts, values, depths = zip((0, 0, 0), *each)
        return (
            min(sum(parts), _BEYOND_ANY_LIMIT),
            min(sum(values), _BEYOND_ANY_LIMIT),
            max(depths) + 1,
        )

    for name in order:
        parts, values, depth = size_of_instances(body := templates[name])
        sizes[name] = parts + len(body.parts) + 1, values + _value_count(written[name].value), depth
    limits = MAX_INSTANTIATED, MAX_INSTANTIATED_VALUES, MAX_DEPTH
    units = "variables and instances", "values", "levels of templates"
    for size, limit, unit in zip(size_of_instances(top), limits, units):
        if size > limit:
            cause = f"These instances expand past the limit of {limit:,} {unit}."
            draft.fail(instances and instances.line, f"{cause} Use fewer, or smaller templates.")


def _value_count(value: Value) -> int:
    """How many values the tree holds. A long text counts as several, as it does for aliases."""
    if isinstance(value, str):
        return 1 + len(value) // CHARACTERS_PER_VALUE
    if isinstance(value, list):
        return 1 + sum(map(_value_count, value))
    pairs = value.mapping() if isinstance(value, BulkRows) else value
    return 1 + sum(_value_count(key) + _value_count(item.value) for key, item in pairs.items())


def _full_names(templates: dict[str, _Body], body: _Body, prefix: str) -> Iterator[str]:
    for section, name, _ in body.parts:
        yield prefix + name
        if section == "instances":
            inner = templates[body.instances[name].template]
            yield from _full_names(templates, inner, f"{prefix}{name}.")


class _Expander:
    """Walks from the top of the file into each instance, and gives each its scope."""

    def __init__(
        self, draft: Draft, templates: dict[str, _Body], names: set[str], top: Scope
    ) -> None:
        """The `names` are those of all parts and instances, in full."""
        self._draft, self._templates, self._names, self._top = draft, templates, names, top

    def definitions(self, body: _Body, scope: Scope, where: str) -> Iterator[Definition]:
        """`where` names the instance, for the messages about its template's lines."""
        for section, name, entry in body.parts:
            if section == "instances":
                instance = body.instances[name]
                line = LineInInstance(entry.line, where) if where else entry.line
                inner = self._scope_of(instance, scope.prefix + name, scope, line)
                place = f"the instance {scope.prefix}{name}"
                if line:  # Plain data has no lines.
                    place += f", of line {line}"
                yield from self.definitions(self._templates[instance.template], inner, place)
            else:
                yield Definition(
                    section, scope.name_of_part(name), _marked_with_instance(entry, where), scope
                )

    def _scope_of(self, instance: _Instance, name: str, outer: Scope, line: int) -> Scope:
        """The scope inside the instance `name`, whose arguments are read in the `outer` scope."""
        draft, template = self._draft, self._templates[instance.template]
        for key in [key for key in instance.arguments if key not in template.inputs]:
            advice = hint(key, template.inputs) if template.inputs else "List it under `inputs`."
            draft.fail(line, f"The template {instance.template} has no input {key}. {advice}")
        if missing := listing(key for key in template.inputs if key not in instance.arguments):
            draft.fail(line, f"The instance {name} needs {missing}. Give it under `with`.")
        variables, numbers = {}, {}
        for key, (value, _) in instance.arguments.items():
            full_name = outer.full_name(value) if isinstance(value, str) else ""
            if full_name.partition("@")[0] in self._names and value not in outer.numbers:
                variables[key] = full_name
                continue
            try:
                numbers[key] = number_of(value, outer.numbers)
            except BadLabel as fault:
                is_name = full_name.replace(".", "").isidentifier()
                advice = hint(full_name, [*self._names, *outer.numbers]) if is_name else str(fault)
                draft.fail(line, f"The input {key} of {name} is no variable or number. {advice}")
        parameters = self._top.numbers
        if not variables.keys().isdisjoint(parameters):
            parameters = {key: value for key, value in parameters.items() if key not in variables}
        named = ChainMap(numbers, parameters) if numbers else parameters  # type: ignore[arg-type]
        return Scope(
            numbers=named,
            prefix=f"{name}.",
            parts=template.names,
            inputs=variables,
            template=instance.template,
            by_folded_name=template.by_folded_name,
            all_names=self._names,
        )


def _marked_with_instance(item: Item, where: str) -> Item:
    """A copy whose lines remember the instance that they are read for."""
    if not where:
        return item
    return Item(_marked_value(item.value, where), LineInInstance(item.line, where))


def _marked_value(value: Value, where: str) -> Value:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        is_flat = not value or isinstance(value[0], str)
        return value if is_flat else [_marked_value(inner, where) for inner in value]
    pairs = value.mapping() if isinstance(value, BulkRows) else value
    return {key: _marked_with_instance(item, where) for key, item in pairs.items()}
