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
from bnq.render.results.prose import amount, given_text, large_count, one_line

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Junction, Separation
    from bnq.analysis.structure import Relatives, Structure
    from bnq.model.factors import Floats
    from bnq.model.network import Network
    from bnq.model.variables import Utility, Variable

_FEW_VARIABLES = 12
_MANY_VARIABLES = 100
_FEW_ENTRIES = 400
_FEW_PAYOFFS = 50  # A utility with a formula or conditions is also shown as a table up to this.
_MOST_NAMES = 8
_NO_STATES = "(a number)"


def overview_blocks(structure: Structure, source: str = "", blankets: bool = False) -> Blocks:
    """A line for each variable, and the tables too if they are few."""
    network = structure.network
    yield heading(network.name or "Network", part_counts(structure), source)
    if network.description:
        yield Note(one_line(network.description))
    yield GAP
    is_long = len(network.variables) > _MANY_VARIABLES and network.is_directed
    if is_long and not blankets:
        yield from _parent_blocks(structure)
    else:
        yield from _family_blocks(structure, blankets)
    yield GAP
    yield Note(_parameter_sentence(structure))
    if not _has_few_numbers(structure.tables):
        yield Note("Name a variable after the network to see all about it.", "faint")
        return
    for variable in network.variables:
        yield from _number_blocks(structure, variable.name)
    for utility in structure.tables.utilities:
        yield from utility_blocks(structure.tables, utility)


def _parameter_sentence(structure: Structure) -> str:
    """The number of free parameters, beside that of the full joint table if there is one."""
    free = counted(structure.parameters, "free parameter")
    if structure.duration:
        free += " for all steps"
    if not all(variable.states for variable in structure.network.variables):
        return f"{free}, beside the formulas."  # No joint table can hold a number without states.
    if structure.duration:
        return f"{free}."
    if structure.joint_parameters is None:
        joint = large_count(structure.log10_joint_entries)
    else:
        joint = f"{structure.joint_parameters:,}"
    return f"{free}, where the full joint table has {joint}."


def _has_few_numbers(network: Network) -> bool:
    if len(network.variables) > _FEW_VARIABLES or network.potentials:
        return False
    entries = sum(table.size for table in network.graph.tables)
    for utility in network.utilities:
        entries += sum(payoffs.size for _, payoffs in utility.payoffs())
    return entries <= _FEW_ENTRIES


def detail_blocks(structure: Structure, source: str = "") -> Blocks:
    """All about each of some variables, with the factors and the utilities that it is in."""
    network = structure.tables
    named_utilities = {utility.name for utility in structure.utilities}
    for position, (name, family) in enumerate(structure.variables.items()):
        variable = structure.network[name]
        if position:
            yield GAP
        description = one_line(variable.description)
        yield heading(name, variable.label, description, "" if position else source)
        yield GAP
        facts = _variable_facts(variable, family, network.is_directed)
        yield Labelled([(label, ", ".join(texts) or "none") for label, texts in facts.items()])
        yield from _number_blocks(structure, name)
        for number, (names, values) in enumerate(network.potentials or ()):
            if name in names:
                yield from value_blocks(network, f"Factor {number}", names, values)
        for utility in network.utilities:
            if name in utility.parents and utility.name not in named_utilities:
                yield from utility_blocks(network, utility)
    for utility in structure.utilities:
        yield from utility_blocks(network, utility)


def _variable_facts(
    variable: Variable, family: Relatives, is_directed: bool
) -> dict[str, Sequence[str]]:
    """The labelled lists that stand above a variable's table."""
    scale = variable.scale or Scale()
    facts: dict[str, Sequence[str]] = {"States": family.states or ["none, since it is a number"]}
    if variable.distribution and (bounds := variable.distribution.bounds):
        facts["Bounds"] = [" to ".join(map(scale.spelt, bounds))]
    if scale.is_whole:
        facts["Numbers"] = ["whole"]
    if scale.means:
        facts["Means"] = list(map(scale.spelt, scale.means))
    if scale.unit:
        facts["Unit"] = [scale.unit]
    if variable.states and scale.size and scale.names() != variable.states:
        facts["Ranges" if scale.ranges else "Values"] = scale.names()
    if is_directed:
        facts["Knows" if variable.is_decision else "Parents"] = family.parents
        facts["Children"] = family.children
    facts["Markov blanket"] = family.markov_blanket
    if is_directed:
        facts["Free parameters"] = [f"{family.parameters:,}"]
    if variable.notes.source:
        facts["Source"] = [one_line(variable.notes.source)]
    return facts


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
        [("Open path", _path_text(result.path, symbols))],
        ascii_lines=[("Open path", _path_text(result.path, result.arrows))],
    )
    if result.junctions:
        yield GAP
        rows = [
            [junction.variable, junction.role, _why_open(junction)] for junction in result.junctions
        ]
        yield TableBlock(
            [Column("Variable", "name"), Column("Role"), Column("Open since")],
            rows,
        )


def _path_text(names: Sequence[str], arrows: Sequence[str]) -> str:
    return " ".join([part for pair in zip(names, [*arrows, ""]) for part in pair])


def _why_open(junction: Junction) -> str:
    if junction.opened_by is None:
        return "it is not observed"
    if junction.opened_by == junction.variable:
        return "it is given"
    return f"its descendant {junction.opened_by} is given"


def part_counts(structure: Structure) -> str:
    """A network's size in words, such as "4 variables, 1 decision, 5 arrows"."""
    network = structure.network
    decisions, utilities = len(network.decisions), len(network.utilities)
    counts = [counted(len(network.variables) - decisions, "variable")]
    if decisions:
        counts.append(counted(decisions, "decision"))
    if utilities:
        counts.append("1 utility" if utilities == 1 else f"{utilities:,} utilities")
    if network.potentials is not None:
        return ", ".join([*counts, counted(len(network.potentials), "factor")])
    counts.append(counted(sum(len(part.parents) for part in network.parts), "arrow"))
    if structure.duration:
        counts.append(structure.duration)
    return ", ".join(counts)


def _family_blocks(structure: Structure, blankets: bool) -> Blocks:
    """A line for each variable, with its states and its relatives."""
    columns = [Column("Variable", "name"), Column("States")]
    if structure.network.is_directed:
        columns.append(Column("Parents"))
        if blankets:
            columns.append(Column("Markov blanket"))
        columns.append(Column("Parameters", "number"))
    else:  # With no arrows, the blankets are all the structure that there is.
        columns.append(Column("Markov blanket"))
    rows = []
    for name, family in structure.variables.items():
        cells = {
            "Variable": f"{name} (static)" if name in structure.static else name,
            "States": listing(family.states or [_NO_STATES], _MOST_NAMES),
            "Parents": listing(family.parents, _MOST_NAMES),
            "Markov blanket": listing(family.markov_blanket, _MOST_NAMES),
            "Parameters": "decision" if family.kind == "decision" else f"{family.parameters:,}",
        }
        rows.append([cells[column.title] for column in columns])
    yield TableBlock(columns, rows)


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
    """A variable's distribution, after those that it has in the first steps over time."""
    for version in (*structure.starts.get(name, ()), name):
        yield from distribution_blocks(structure.tables, structure.tables[version])


def distribution_blocks(
    network: Network, variable: Variable, most_rows: int | None = None
) -> Blocks:
    """A variable's table, its written rows, or its formula. `most_rows` cuts a table short."""
    name, states, parents = variable.name, variable.states, variable.parents
    if (distribution := variable.distribution) is None:
        return
    cases: Iterable[Sequence[str]] = product(*[network[parent].states for parent in parents])
    if (table := distribution.table) is not None:
        title = f"P({name} | {', '.join(parents)})" if parents else f"P({name})"
        rows = table.reshape(-1, len(states))[:most_rows].tolist()
        yield from _row_blocks(title, parents, cases, states, rows)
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
    """A utility's formula, and its payoffs as a table or by their conditions."""
    title, rule = f"Utility {utility.name}", utility.rule
    if rule and rule.text:
        title += f" = {rule.text}"
    if utility.values is not None and (not rule or utility.values.size <= _FEW_PAYOFFS):
        yield from value_blocks(network, title, utility.parents, utility.values)
        return
    yield GAP
    yield heading(title)
    if rule and (groups := rule.written_rows(utility.parents)):
        rows = [[group.label, amount(group.rows[0], 6)] for group in groups]
        yield TableBlock([Column("When"), Column("Value", "number")], rows)


def value_blocks(network: Network, title: str, names: Sequence[str], values: Floats) -> Blocks:
    """A table of payoffs or a factor, with a row for each case of the named variables."""
    yield GAP
    yield heading(title)
    labels = product(*[network[name].states for name in names])
    rows = [[*label, amount(value, 6)] for label, value in zip(labels, values.ravel().tolist())]
    yield TableBlock([*map(Column, names), Column("Value", "number")], rows)
