"""Reading a network whose tables, and perhaps whose states, are still to be learnt from cases."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from bnq.formats.draft import Draft, StatesFor
from bnq.formats.readers.yaml.schema import parse_tree
from bnq.formats.readers.yaml.tree import Item
from bnq.formats.reading import Reading, accept, read
from bnq.model.network import Network, Unfinished, assembled, details_of, trusted
from bnq.model.variables import Domain, Variable

_KEYS_THAT_NAME_STATES = ("p", "noisy_max", "absent", "formula", "outside", "bounds", "start")


def read_structure(
    text: str, name: str, states_for: StatesFor | None, settings: Mapping[str, float]
) -> Reading:
    """With no `states_for`, a variable without states is left so, and the text is kept for `fit`.

    Such a file is checked with placeholders for the states. Its tables may name the real ones, so
    their faults are reported only once cases have given those.
    """
    if states_for:
        return read(text, name, True, states_for, settings)
    stateless: set[str] = set()

    def placeholder(variable: str) -> Variable:
        stateless.add(variable)
        return Variable(variable, ("0", "1"))

    network, problems = read(text, name, True, placeholder, settings)
    if not stateless:
        return network, problems
    if network is None:
        network, problems = read(_without_tables(text), name, True, placeholder, settings)
    if network is None:
        return None, problems
    variables = [_without_placeholders(variable, stateless) for variable in network.variables]
    parts = trusted(variables, network.utilities)
    with_states = partial(_read_with_states, text, name, settings)
    return assembled(Unfinished, parts, details_of(network), with_states=with_states), []


def _read_with_states(
    text: str, name: str, settings: Mapping[str, float], states_for: StatesFor
) -> Network:
    return accept(*read(text, name, True, states_for, settings))


def _without_tables(text: str) -> Item:
    """The file's tree without the keys that name states. Only YAML gets here, as only it may lack
    them.
    """
    root = parse_tree(text, Draft(""))
    sections = {
        "variables": _KEYS_THAT_NAME_STATES,
        "utilities": ("values", *_KEYS_THAT_NAME_STATES),
    }
    for body in (root, *_entries(_entries(root).get("templates")).values()):
        for section, keys in sections.items():
            for definition in _entries(_entries(body).get(section)).values():
                for key in keys:
                    _entries(definition).pop(key, None)
    return root


def _entries(item: Item | None) -> dict[str, Item]:
    return item.value if item and isinstance(item.value, dict) else {}


def _without_placeholders(variable: Variable, stateless: set[str]) -> Variable:
    if variable.name in stateless:
        variable = variable._replace(domain=Domain(()))
    if variable.name in stateless or not stateless.isdisjoint(variable.parents):
        variable = variable._replace(distribution=None)
    return variable
