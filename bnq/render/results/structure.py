"""A network's structure and tables, and the paths through it, for people."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.model.scales import Scale
from bnq.render.blocks import GAP, Blocks, Column, Labelled, Note, TableBlock, heading
from bnq.render.numbers import probability
from bnq.render.results.prose import amount, given_text, large_count

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Junction, Separation
    from bnq.analysis.structure import Relatives, Structure
    from bnq.model.factors import Floats
    from bnq.model.network import Network
    from bnq.model.variables import Utility, Variable

_FEW_VARIABLES = 12
_MANY_VARIABLES = 100
_FEW_ENTRIES = 400
_MOST_NAMES = 8
_NO_STATES = "(a number)"


def overview_blocks(structure: Structure, source: str = "", blankets: bool = False) -> Blocks:
    """A line for each variable, and the tables too if they are few."""
    network = structure.network
    yield heading(network.name or "Network", part_counts(structure), source)
    if network.description:
        yield Note(" ".join(network.description.split()))
    yield GAP
    is_long = len(network.variables) > _MANY_VARIABLES and network.is_directed
    if is_long and not blankets:
        yield from _parent_blocks(structure)
    else:
        yield from _family_blocks(structure, blankets)
    joint = large_count(structure.log10_joint_entries)
    if structure.joint_parameters is not None:
        joint = f"{structure.joint_parameters:,}"
    free = counted(structure.parameters, "free parameter")
    rest = " for all steps" if structure.duration else f", where the full joint table has {joint}"
    if not structure.duration and not all(variable.states for variable in network.variables):
        rest = ", beside the formulas"  # No joint table can hold a number without states.
    yield GAP
    yield Note(f"{free}{rest}.")
    network = structure.tables
    entries = sum(table.size for table in network.graph.tables)
    entries += sum(
        payoffs.size for utility in network.utilities for _, payoffs in utility.payoffs()
    )
    if len(network.variables) > _FEW_VARIABLES or entries > _FEW_ENTRIES or network.potentials:
        yield Note("Name a variable after the network to see all about it.", "faint")
        return
    for variable in structure.network.variables:
        yield from _number_blocks(structure, variable.name)
    for utility in network.utilities:
        yield from utility_blocks(network, utility)


def detail_blocks(structure: Structure, source: str = "") -> Blocks:
    """All about each of some variables."""
    network = structure.tables
    for position, (name, family) in enumerate(structure.variables.items()):
        variable = structure.network[name]
        if position:
            yield GAP
        about = " ".join(variable.description.split())
        yield heading(name, variable.label, about, "" if position else source)
        yield GAP
        lines = [("States", family.states), ("Markov blanket", family.markov_blanket)]
        if network.is_directed:
            above = "Knows" if variable.is_decision else "Parents"
            lines[1:1] = [(above, family.parents), ("Children", family.children)]
            lines.append(("Free parameters", [f"{family.parameters:,}"]))
        scale = variable.scale or Scale()
        if not variable.states:
            lines[0] = "States", ["none, since it is a number"]
        elif scale.size and scale.names() != variable.states:
            lines.insert(1, ("Ranges" if scale.ranges else "Values", list(scale.names())))
        lines[1:1] = [
            column
            for column in (("Means", [*map(scale.spelt, scale.means)]), ("Unit", [scale.unit]))
            if any(column[1])
        ]
        if scale.is_whole:
            lines.insert(1, ("Numbers", ["whole"]))
        if variable.distribution and (bounds := variable.distribution.bounds):
            lines.insert(1, ("Bounds", [" to ".join(map(scale.spelt, bounds))]))
        yield Labelled([(label, ", ".join(names) or "none") for label, names in lines])
        yield from _number_blocks(structure, variable.name)
        for number, (names, values) in enumerate(network.potentials or ()):
            if name in names:
                yield from value_blocks(network, f"Factor {number}", names, values)
        for utility in network.utilities:
            if name in utility.parents and utility.name not in [
                u.name for u in structure.utilities
            ]:
                yield from utility_blocks(network, utility)
    for utility in structure.utilities:
        yield from utility_blocks(network, utility)


def separation_blocks(result: Separation, source: str = "") -> Blocks:
    x, y = (f"{{{listing(side)}}}" if len(side) > 1 else side[0] for side in (result.x, result.y))
    verdict = "are independent" if result.independent else "can depend on each other"
    yield heading(f"{x} and {y} {verdict}{given_text(result.given)}", source)
    yield GAP
    if result.path is None:
        yield Note("No path between them is open, so this holds whatever the tables say.")
        return
    symbols = [{"->": "→", "<-": "←", "--": "—"}[arrow] for arrow in result.arrows]
    yield Labelled(
        [("Open path", _path(result.path, symbols))],
        ascii_lines=[("Open path", _path(result.path, result.arrows))],
    )
    if result.junctions:
        yield GAP
        rows = [[j.variable, j.role, _why_open(j)] for j in result.junctions]
        yield TableBlock(
            [Column("Variable", "name"), Column("Role"), Column("Open since")],
            rows,
        )


def _path(names: Sequence[str], arrows: Sequence[str]) -> str:
    return " ".join([part for pair in zip(names, [*arrows, ""]) for part in pair])


def _why_open(junction: Junction) -> str:
    if junction.opened_by is None:
        return "it is not observed"
    if junction.opened_by == junction.variable:
        return "it is given"
    return f"its descendant {junction.opened_by} is given"


def part_counts(structure: Structure) -> str:
    network = structure.network
    decisions, utilities = len(network.decisions), len(network.utilities)
    counts = [counted(len(network.variables) - decisions, "variable")]
    counts += [counted(decisions, "decision")] * bool(decisions)
    counts += [f"{utilities:,} utilit{'y' if utilities == 1 else 'ies'}"] * bool(utilities)
    if network.potentials is not None:
        return ", ".join([*counts, counted(len(network.potentials), "factor")])
    arrows = sum(len(variable.parents) for variable in network.variables)
    arrows += sum(len(utility.parents) for utility in network.utilities)
    return ", ".join(filter(None, [*counts, counted(arrows, "arrow"), structure.duration]))


def _family_blocks(structure: Structure, blankets: bool) -> Blocks:
    def row(name: str, family: Relatives) -> list[str]:
        lists = (family.states or [_NO_STATES], family.parents, family.markov_blanket)
        free = "decision" if family.kind == "decision" else f"{family.parameters:,}"
        name += " (static)" if name in structure.static else ""
        return [name, *[listing(names, _MOST_NAMES) for names in lists], free]

    columns = [
        Column("Variable", "name"),
        *map(Column, ("States", "Parents", "Markov blanket")),
    ]
    columns.append(Column("Parameters", "number"))
    rows = [row(name, family) for name, family in structure.variables.items()]
    kept = [0, 1, 2, 3, 4] if blankets else [0, 1, 2, 4]
    if not structure.network.is_directed:
        kept = [0, 1, 3]  # With no arrows, the blankets are all the structure that there is.
    yield TableBlock([columns[k] for k in kept], [[cells[k] for k in kept] for cells in rows])


def _parent_blocks(structure: Structure) -> Blocks:
    """A line for each arrow, which stays narrow however long the lists are."""
    rows = []
    for name, family in structure.variables.items():
        first, *others = family.parents or [""]
        states = f"{len(family.states):,}" if family.states else _NO_STATES
        rows.append([name, states, f"{family.parameters:,}", first])
        rows += [["", "", "", parent] for parent in others]
    numbers = [Column("States", "number"), Column("Parameters", "number")]
    yield TableBlock([Column("Variable", "name"), *numbers, Column("Parents")], rows)


def _number_blocks(structure: Structure, name: str) -> Blocks:
    for version in (*structure.starts.get(name, ()), name):
        yield from distribution_blocks(structure.tables, structure.tables[version])


def distribution_blocks(
    network: Network, variable: Variable, most_rows: int | None = None
) -> Blocks:
    """`most_rows` cuts a plain table short."""
    name, states, parents = variable.name, variable.states, variable.parents
    if (distribution := variable.distribution) is None:
        return
    cases: Iterable[Sequence[str]] = product(*[network[parent].states for parent in parents])
    if (table := distribution.table) is not None:
        title = f"P({name} | {', '.join(parents)})" if parents else f"P({name})"
        yield from _row_blocks(
            title, parents, cases, states, table.reshape(-1, len(states))[:most_rows].tolist()
        )
    elif groups := distribution.written_rows(parents):
        cases = [
            [", ".join(map("=".join, zip(group.parents, case))) or group.label]
            for group in groups
            for case in product(*[network[parent].states for parent in group.parents])
        ]
        rows = [row for group in groups for row in group.rows.reshape(-1, len(states)).tolist()]
        title, head = f"{name}, a {distribution.title}", "When"
        if not distribution.is_by_name:
            title, head = f"{title}: each row alone", "Row"
        yield from _row_blocks(title, [head], cases, states, rows)
    else:
        yield GAP
        yield heading(f"{name} = {distribution.text or distribution.title}")
        sizes = [len(network[parent].states) for parent in parents]
        is_small = 0 < prod(sizes) * len(states) <= _FEW_ENTRIES
        if distribution.has_links and is_small and len(states) <= _MOST_NAMES:
            rows = distribution.as_table(sizes).reshape(-1, len(states)).tolist()
            yield from _row_blocks("Its table", parents, cases, states, rows)


def _row_blocks(
    title: str,
    heads: Sequence[str],
    labels: Iterable[Sequence[str]],
    states: Sequence[str],
    rows: list[list[float]],
) -> Blocks:
    yield GAP
    yield heading(title)
    columns = [*map(Column, heads), *[Column(state, "number") for state in states]]
    cells = [[*label, *map(probability, row)] for label, row in zip(labels, rows)]
    yield TableBlock(columns, cells)


def utility_blocks(network: Network, utility: Utility) -> Blocks:
    title, rule = f"Utility {utility.name}", utility.rule
    if rule and rule.text:
        title += f" = {rule.text}"
    if utility.values is not None and (not rule or utility.values.size <= _FEW_ENTRIES // 8):
        yield from value_blocks(network, title, utility.parents, utility.values)
        return
    yield GAP
    yield heading(title)
    if rule and (groups := rule.written_rows(utility.parents)):
        rows = [[group.label, amount(group.rows[0], 6)] for group in groups]
        yield TableBlock([Column("When"), Column("Value", "number")], rows)


def value_blocks(network: Network, title: str, names: Sequence[str], values: Floats) -> Blocks:
    yield GAP
    yield heading(title)
    labels = product(*[network[name].states for name in names])
    rows = [[*label, amount(value, 6)] for label, value in zip(labels, values.ravel().tolist())]
    yield TableBlock([*map(Column, names), Column("Value", "number")], rows)
