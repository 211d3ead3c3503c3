"""What the writers share: numbers as text, and fitting a network to a poorer format."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Any
from unicodedata import combining, normalize

import numpy as np

from bnq.errors import FileError, listing, note
from bnq.model.distributions.noisy_max import NoisyMax
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.scales import spelt
from bnq.model.variables import Domain, Utility, Variable
from bnq.temporal.template import lag_of, lagged
from bnq.text import printable

Respell = Callable[[str], str]


def row_texts(table: Floats, separator: str = " ") -> list[str]:
    """Each row's numbers, in the fewest digits that read back exactly."""
    rows = table.reshape(-1, table.shape[-1] if table.ndim else 1).tolist()
    return [separator.join(map(repr, row)) for row in rows]


def require_direction(network: Network, format: str) -> None:
    if not network.is_directed:
        raise FileError(f"{format} cannot hold plain factors. Write this network as uai.")


def require_only_chance(network: Network, format: str) -> None:
    if network.decisions or network.utilities:
        raise FileError(
            f"{format} cannot hold decisions or utilities. Write yaml, xmlbif, net, xdsl or dne."
        )


def without_authors_keys(network: Network, format: str) -> Network:
    """The network for a format without parameters, expectations or sources.

    A note tells of the first two, and a part's source joins its description.
    """
    if network.parameters:
        note(
            f"{format} cannot hold parameters, so their present values are written in their place."
        )
    if network.expectations:
        note(f"{format} cannot hold the conditions under `expect`, so they are left out.")
    if not (names := printable(listing(part.name for part in network.parts if part.notes.source))):
        return network
    if format == "UAI":
        note(f"UAI cannot hold the `source` of {names}.")
        return network
    note(f"{format} has no `source`, so that of {names} is written as part of the description.")

    def described(part: Any) -> Any:
        lines = part.description, part.notes.source and f"Source: {part.notes.source}"
        return part._replace(notes=part.notes._replace(description="\n".join(filter(None, lines))))

    return network.replace(
        variables=map(described, network.variables), utilities=map(described, network.utilities)
    )


def note_lost_numbers(network: Network, format: str, held: Container[str] = ()) -> None:
    """Tell of what the scales say that the format cannot. It can hold the fields in `held`."""
    for field in ("ranges", "values", "means", "unit"):
        names = [v.name for v in network.variables if v.scale and getattr(v.scale, field)]
        if names and field not in held:
            note(f"{format} cannot hold the {field} of {printable(listing(names))}.")
    if whole := [v.name for v in network.variables if v.scale and v.scale.is_whole]:
        note(f"{format} cannot say that {printable(listing(whole))} must be whole.")


def in_order(
    variables: Sequence[Variable], utilities: Sequence[Utility], format: str
) -> tuple[list[Variable], list[Utility]]:
    """The parts with their states in the order that GeNIe and Hugin want.

    Numbers rise, and a noisy-MAX has its absent state last.
    """
    orders: dict[str, list[int]] = {}
    for variable in variables:
        unchanged = order = list(range(len(variable.states)))
        if isinstance(variable.distribution, NoisyMax):
            order = unchanged if variable.distribution.absent else unchanged[::-1]
        elif variable.scale and variable.scale.size:
            order = np.lexsort(variable.scale.ends()).tolist()
        if order != unchanged:
            orders[variable.name] = order
    if not orders:
        return list(variables), list(utilities)
    note(f"{format} needs it, so {printable(listing(orders))} had the states reversed or sorted.")

    def reordered_axes(array: Any, *names: str) -> Any:
        for axis, name in enumerate(names):
            if array is not None and name in orders:
                array = array.take(orders[name], axis)
        return array

    def reordered(variable: Variable) -> Variable:
        name, states, parents = variable.name, variable.states, variable.parents
        noisy = variable.distribution
        if isinstance(noisy, NoisyMax):
            effects = [
                reordered_axes(effect, cause, name) for cause, effect in zip(parents, noisy.effects)
            ]
            noisy = NoisyMax(len(states) - 1, effects, reordered_axes(noisy.leak, name))
            variable = variable._replace(distribution=noisy)
        elif variable.table is not None:
            variable = variable.with_table(reordered_axes(variable.table, *parents, name))
        if order := orders.get(name):
            scale = variable.scale and variable.scale.reordered(order)
            variable = variable._replace(
                domain=Domain(tuple([states[state] for state in order]), scale)
            )
        return variable

    return list(map(reordered, variables)), [
        utility._replace(values=reordered_axes(utility.values, *utility.parents))
        for utility in utilities
    ]


def nested_rows(table: Floats, separator: str = " ") -> Iterator[str]:
    """The rows, inside one level of parentheses for each axis."""
    return bracketed([f"({row})" for row in row_texts(table, separator)], table.shape[:-1])


def bracketed(entries: Sequence[str], shape: Sequence[int]) -> Iterator[str]:
    """The entries of an array of this shape, inside one level of parentheses for each axis."""
    spans = list(accumulate(reversed(shape), mul))
    for number, entry in enumerate(entries):
        opening = sum(not number % span for span in spans)
        closing = sum(not (number + 1) % span for span in spans)
        yield "(" * opening + entry + ")" * closing


def c_string(text: str) -> str:
    """The text in double quotes, with C's backslash escapes."""
    return '"' + tidy(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def ascii_identifier(name: str) -> str:
    letters = "".join([char for char in normalize("NFKD", name) if not combining(char)])
    return identifier(letters.encode("ascii", "replace").decode())


def point_text(position: tuple[float, float]) -> str:
    return f"({spelt(position[0])}, {spelt(position[1])})"


def with_memory(variables: Iterable[Variable], network: Network) -> list[Variable]:
    """Give each decision arrows from all that was known or decided before.

    bnq takes the order of decisions and their memory for granted; other tools need the arrows.
    """
    if network.ordered_by_arrows:
        return list(variables)
    past: dict[str, None] = {}
    result = []
    for variable in variables:
        if variable.is_decision:
            past |= dict.fromkeys(variable.parents)
            result.append(variable._replace(parents=tuple(past)))
            past[variable.name] = None
        else:
            result.append(variable)
    return result


def unreserved(name: str, keywords: Container[str]) -> str:
    """Other tools' readers stop at a name that is one of the format's own words."""
    return f"{name}_" if name.lower() in keywords else name


def identifier(name: str) -> str:
    """The nearest name of letters, digits and underscores that starts with a letter."""
    if name.isidentifier() and name[0] != "_":
        return name
    for sign, word in (("<=", "le_"), (">=", "ge_"), ("<", "lt_"), (">", "gt_"), ("+", "_plus")):
        name = name.replace(sign, word)
    name = re.sub(r"\W+", "_", name).strip("_")
    return name if name[:1].isalpha() else f"x{name}"


def renamed(
    variables: Sequence[Variable],
    utilities: Sequence[Utility],
    format: str,
    respell_name: Respell,
    respell_state: Respell,
) -> tuple[list[Variable], list[Utility]]:
    """The parts under names that `format` can hold. A renamed part keeps its name as a label."""
    names = _unique_spellings(
        [v.name for v in variables] + [u.name for u in utilities], respell_name
    )
    changes = [f"{old} -> {new}" for old, new in names.items() if old != new]
    new_variables = []
    for variable in variables:
        states = _unique_spellings(variable.states, respell_state)
        changes += [f"{variable.name}={old} -> {new}" for old, new in states.items() if old != new]
        new_variables.append(variable.with_states(tuple(states.values())))
    if not changes:
        return new_variables, list(utilities)
    changed = printable(listing(changes, 30))
    note(f"{format} cannot hold some names, so they were changed: {changed}.")

    def new_parent_name(parent: str) -> str:
        name, lag = lag_of(parent)
        return names.get(parent) or lagged(names[name], lag)

    def fields(part: Variable | Utility) -> dict[str, Any]:
        name = names[part.name]
        parents = tuple(map(new_parent_name, part.parents))
        start = tuple([version._replace(**fields(version)) for version in part.timing.start])
        label = part.label or (part.name if name != part.name else "")
        notes, timing = part.notes._replace(label=label), part.timing._replace(start=start)
        return {"name": name, "parents": parents, "notes": notes, "timing": timing}

    return (
        [variable._replace(**fields(variable)) for variable in new_variables],
        [utility._replace(**fields(utility)) for utility in utilities],
    )


def _unique_spellings(names: Sequence[str], respell: Respell) -> dict[str, str]:
    """Each name's new spelling. One that would clash gets its position added."""
    wanted = {name: respell(name) for name in names}
    taken = {name for name, new in wanted.items() if name == new}
    for position, (name, stem) in enumerate(wanted.items()):
        if stem != name:
            new = stem
            while new in taken:
                new += f"_{position + 1}"
            wanted[name] = new
            taken.add(new)
    return wanted


def tidy(text: str) -> str:
    """Display text without the characters that a terminal or an XML parser would choke on."""
    if text.isprintable():
        return text
    return "".join([char if char.isprintable() or char == "\n" else " " for char in text])


def trimmed(name: str) -> str:
    """The nearest name on one line, with no control character and no space at either end."""
    return tidy(name).replace("\n", " ").strip() or "_"


def xml_text(text: str) -> str:
    text = tidy(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace('"', "&quot;")
