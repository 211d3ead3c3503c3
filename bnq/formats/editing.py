"""A network as plain data, and edits in the YAML format's own keys."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from bnq.errors import FileError, QueryError, listing
from bnq.formats.draft import Draft
from bnq.formats.readers.yaml.schema import document
from bnq.formats.readers.yaml.tree import Item, Rows, Value, tree_of
from bnq.formats.reading import accept, read
from bnq.formats.writers.yaml import write
from bnq.model.network import Network, is_as_written, with_provenance
from bnq.model.variables import Utility, Variable
from bnq.temporal.network import template_of
from bnq.temporal.template import base_of

_WAYS = {
    "p": (),
    "noisy_max": ("absent",),
    "formula": ("outside", "bounds"),
}  # with their further keys


def to_dict(network: Network) -> Any:
    import yaml

    return yaml.load(_text(network), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def from_dict(data: Mapping[str, Any]) -> Network:
    """A network from plain data with the keys of the YAML format."""
    if not isinstance(data, Mapping):
        raise FileError(
            f"from_dict takes a mapping, not {type(data).__name__}. For text, use loads."
        )
    return accept(*read(Item(tree_of(data), 0), "<dict>"))


def with_parameters(network: Network, values: Mapping[str, float]) -> Network:
    document = network.document
    if document is None or not is_as_written(network):
        return accept(*read(_text(network), "The network", settings=values))
    settings = {**document.settings, **values}
    edited, problems = read(document.content, document.name, settings=settings)
    # Its notes were given when it was first read.
    return accept(edited, [problem for problem in problems if not problem.is_warning])


def with_variable(network: Network, name: str, keys: dict[str, Any]) -> Network:
    root, section, name = _opened(network, name, is_new="states" in keys)
    if section is None:
        is_utility = isinstance(keys.get("values"), Mapping)
        section = "decisions" if "knows" in keys else "utilities" if is_utility else "variables"
    parts = root.setdefault(section, Item({}, 0)).value
    fields = parts[name].value if name in parts else {}
    if keys.get("states") is not None and name in network:
        _follow_states(fields, network[name], tree_of(keys["states"]), keys)
    ways = {"values": (), "formula": ()} if section == "utilities" else _WAYS
    for way in [way for way in ways if way not in keys and ways.keys() & keys.keys()]:
        for key in (way, *ways[way]):
            fields.pop(key, None)
    if not keys.keys() <= {"label", "description", "position", "unit"}:
        fields.pop("fitted", None)
    if "parents" in keys:
        fields.pop("found_again", None)
    fields |= {key: Item(tree_of(value), 0) for key, value in keys.items()}
    parts[name] = Item({key: its for key, its in fields.items() if keys.get(key, 0) is not None}, 0)
    edited = _closed(network, root, name)
    if edited.fitted and edited.fitted.hidden and any(keys.get(way) is not None for way in _WAYS):
        kept = tuple(dict.fromkeys([*edited.fitted.kept, name]))
        edited = with_provenance(edited, edited.fitted._replace(kept=kept))
    new = set(edited[name].states) - set(network[name].states) if name in network else set()
    if new and (below := _dependants(network, name, with_rows=True)):
        raise QueryError(
            f"{listing(below)} would need rows for {name}={min(new)}. Change them together, in "
            "to_dict(), and call bnq.from_dict."
        )
    return edited


def _follow_states(
    fields: dict[str, Item], variable: Variable, new_states: Value, changed: Container[str]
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
        if key in fields:
            fields[key] = Item(_with_named_rows(fields[key].value, old_states), 0)
    scale = variable.scale
    if not (scale and scale.size) or "ranges" in changed or "values" in changed:
        return
    order = [old_states.index(state) for state in new_states if state in old_states]
    is_reversed = order == list(range(len(old_states)))[::-1]
    if len(order) < len(new_states) or (scale.ranges and not is_reversed):
        key = "ranges" if scale.ranges else "values"
        raise QueryError(f"These states do not fit the {key} of {variable.name}. Give new `{key}`.")
    scale = scale.reordered(order)
    for key, numbers in (
        ("ranges", scale.ranges),
        ("values", scale.values),
        ("means", scale.means),
    ):
        if numbers:
            fields[key] = Item(tree_of(numbers), 0)


def _with_named_rows(rows: Value, states: Sequence[str]) -> Value:
    """With `{state: probability}` in place of each list of probabilities."""
    if isinstance(rows, Rows):
        rows = rows.mapping()
    if isinstance(rows, dict):
        return {
            key: item if key == "parents" else Item(_with_named_rows(item.value, states), 0)
            for key, item in rows.items()
        }
    if isinstance(rows, str):
        return rows
    if isinstance(rows[0], str):
        return {state: Item(cell, 0) for state, cell in zip(states, rows) if cell != "0"}
    return [_with_named_rows(start, states) for start in rows]


def without_variable(network: Network, name: str) -> Network:
    root, section, name = _opened(network, name, is_new=False)
    if section is None:
        raise QueryError(network.nodes.no_such_variable(name))
    if below := [other for other in _dependants(network, name) if other != name]:
        raise QueryError(f"{name} is a parent of {listing(below)}. Change or remove those first.")
    del root[section].value[name]
    return _closed(network, root, name)


def _dependants(network: Network, name: str, with_rows: bool = False) -> list[str]:
    """Those `with_rows` have numbers for each of its states, where a rule speaks for any."""
    names = [
        base_of(part.name)
        for part in template_of(network).parts
        if name in map(base_of, part.parents)
        and not (with_rows and (_speaks_by_name(part) or base_of(part.name) == name))
    ]
    return list(dict.fromkeys(names))


def _speaks_by_name(part: Variable | Utility) -> bool:
    if isinstance(part, Utility):
        return part.rule is not None
    return part.distribution is None or part.distribution.is_by_name


def _text(network: Network) -> str:
    return "\n".join([*write(network), ""])


def _opened(network: Network, name: str, is_new: bool) -> tuple[Any, str | None, str]:
    """The network's tree, and the section and the spelling that the name has there."""
    if not is_new and (node := network.nodes.find(str(name))) is not None:
        name = network.variables[node].name
    root: Any = document(_text(network), Draft("", False)).value
    sections = [key for key in ("variables", "decisions", "utilities") if key in root]
    return root, next((key for key in sections if name in root[key].value), None), name


def _closed(network: Network, root: Any, name: str) -> Network:
    edited, problems = read(Item(root, 0), f"Editing {name}")
    edited = accept(edited, [problem._replace(line=None) for problem in problems])
    return edited.replace(left_out=network.left_out) if network.left_out else edited
