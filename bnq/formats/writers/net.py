"""Hugin's NET language."""

from collections.abc import Iterator, Mapping
from itertools import product

from bnq.errors import listing, note
from bnq.formats.writers.common import (
    ascii_identifier,
    bracketed,
    c_string,
    in_order,
    nested_rows,
    note_lost_numbers,
    renamed,
    require_direction,
    trimmed,
    unreserved,
    with_memory,
)
from bnq.formats.writers.tabulating import as_tables
from bnq.model.network import Network
from bnq.model.scales import spelt
from bnq.model.variables import Domain, Utility, Variable
from bnq.text import printable

_KEYWORDS = {
    *("net", "class", "node", "decision", "utility", "function", "instance", "potential"),
    *("discrete", "continuous", "temporal", "data", "states", "experience", "infinity"),
}


def write(network: Network) -> Iterator[str]:
    require_direction(network, "NET")
    note_lost_numbers(network, "NET", held=("ranges", "values"))
    continuous = _continuous_nodes(network)
    variables, utilities = as_tables(network, "NET", lambda variable: variable.name in continuous)
    if ranged := [v.name for v in variables if v.name in continuous and v.states]:
        note(f"NET cannot hold the ranges of a continuous node: {printable(listing(ranged))}.")
    variables = [
        v._replace(domain=Domain(())) if v.name in continuous else v
        for v in with_memory(variables, network)
    ]
    variables, utilities = in_order(variables, utilities, "NET")
    unrenamed = {variable.name: variable for variable in variables}
    variables, utilities = renamed(variables, utilities, "NET", _respell_name, trimmed)
    new_names = {old: new.name for old, new in zip(unrenamed, variables)}
    normals = {
        new_names[name]: _normals(network, name, unrenamed, new_names) for name in continuous
    }
    parts: list[Variable | Utility] = [*variables, *utilities]
    yield "net {"
    yield from _attributes(name=network.name, HR_Desc=network.description)
    yield "}"
    for part in parts:
        if isinstance(part, Utility):
            yield f"utility {part.name} {{"
        elif part.name in normals:
            yield f"continuous node {part.name} {{"
        else:
            yield f"{'decision' if part.is_decision else 'node'} {part.name} {{"
            yield f"  states = ({' '.join(map(c_string, part.states))});"
            if (scale := part.scale) and scale.size:
                numbers = " ".join(map(spelt, scale.ranges or scale.values))
                yield f"  subtype = {'interval' if scale.ranges else 'number'};"
                yield f"  state_values = ({numbers.replace('inf', 'infinity')});"
        if part.notes.position:  # Hugin's y grows upward.
            x, y = part.notes.position
            yield f"  position = ({round(x)} {round(-y)});"
        yield from _attributes(label=part.label, HR_Desc=part.description)
        yield "}"
    for part in parts:
        bar_and_parents = f" | {' '.join(part.parents)}" if part.parents else ""
        yield f"potential ({part.name}{bar_and_parents}) {{"
        table = part.values if isinstance(part, Utility) else part.table
        if part.name in normals:
            yield "  data = " + "\n    ".join(normals[part.name]) + ";"
        elif table is not None:
            yield "  data = " + "\n    ".join(nested_rows(table)) + ";"
        yield "}"


def _continuous_nodes(network: Network) -> set[str]:
    """The variables to write as Hugin's continuous nodes.

    Numbers that are joined by arrows form a group. A group is written so if no table holds one of
    its members, if each is normal and linear in the others, and if they have no other child.
    """
    if all(v.distribution is None or v.distribution.has_links for v in network.variables):
        return set()
    from bnq.model.programs.linear_normals import linear_normals

    numbers = {v.name for v in network.variables if v.gives_number and not v.state_gives_value}
    group_of: dict[str, set[str]] = {name: {name} for name in numbers}
    parts: list[Variable | Utility] = [*network.variables, *network.utilities]
    for part in parts:
        if parents := numbers.intersection(part.parents):
            group = group_of.get(part.name, {part.name}).union(*map(group_of.__getitem__, parents))
            group_of |= dict.fromkeys(group, group)
    continuous: set[str] = set()
    for group in {id(group): group for group in group_of.values()}.values():
        rules = [network[name].distribution for name in group & numbers]
        needs_numbers = any(rule and not rule.has_links for rule in rules)
        if not (group <= numbers and needs_numbers):
            continue
        if all(linear_normals(network, network[name], group) for name in group):
            continuous |= group
    return continuous


def _normals(
    network: Network, name: str, written: Mapping[str, Variable], new_names: Mapping[str, str]
) -> list[str]:
    """The rows of a continuous node, in the order in which its parents' states are `written`."""
    from bnq.model.programs.linear_normals import linear_normals

    parents = network[name].parents
    continuous = {parent for parent in parents if not written[parent].states}
    discrete = [parent for parent in parents if parent not in continuous]
    normals = linear_normals(network, network[name], continuous)
    assert normals is not None
    orders = [list(map(network[p].states.index, written[p].states)) for p in discrete]
    rows = []
    for case in product(*orders):
        intercept, slopes, variance = normals[case]
        terms = [
            f"{'-' if slope < 0 else '+'} {spelt(abs(slope))} * {new_names[parent]}"
            for parent, slope in slopes.items()
        ]
        # Squaring a root leaves an error in the last digit, which 15 digits hide.
        rows.append(f"normal ({' '.join([spelt(intercept), *terms])}, {variance:.15g})")
    return list(bracketed(rows, list(map(len, orders))))


def _attributes(**texts: str) -> list[str]:
    # pyAgrum cannot read an escaped quote, which display text can do without.
    plain = {key: text.replace('"', "'") for key, text in texts.items() if text}
    return [f"  {key} = {c_string(text)};" for key, text in plain.items()]


def _respell_name(name: str) -> str:
    """Hugin's names are those of C."""
    return unreserved(ascii_identifier(name), _KEYWORDS)
