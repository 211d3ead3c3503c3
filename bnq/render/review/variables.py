"""Every variable of a network with its table or formula, in a form that fits on paper."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from math import prod

from bnq.api import time
from bnq.errors import counted, listing
from bnq.model.network import Network
from bnq.model.scales import Scale
from bnq.model.variables import Utility, Variable
from bnq.render.blocks import GAP, Blocks, Heading, Labelled, Note, Subheading, TableBlock, heading
from bnq.render.results.prose import one_line
from bnq.render.results.structure import distribution_blocks, utility_blocks, value_blocks
from bnq.render.review.written import written_definitions
from bnq.temporal.network import template_of

Part = Variable | Utility
_MOST_ROWS, _MOST_ENTRIES = 128, 300  # of a table that is shown whole
_FIRST_ROWS = 10  # of any other
_STATES_ACROSS = 6
_MOST_VARIANTS = 4  # of a template's variable, whose instances give it different numbers
_MOST_NAMES = 24
_LONGEST_SUBHEADING = 80  # A longer formula is set as a paragraph.


def part_blocks(network: Network) -> Blocks:
    """An entry for each variable and utility. All instances of a template's variable share one."""
    definitions = written_definitions(network)
    groups: dict[tuple[str, str], list[Part]] = {}
    for part in network.parts:
        key = ("template", part.notes.template) if part.notes.template else ("part", part.name)
        groups.setdefault(key, []).append(part)
    tables, starts = template_of(network), time.starts_of(network)
    for (_, title), parts in groups.items():
        yield GAP
        yield heading(title, parts[0].label, one_line(parts[0].description))
        yield Labelled(_facts(network, parts, definitions.get(title, "")))
        yield from _variant_blocks(tables, parts, starts)
    for number, (names, values) in enumerate(network.potentials or ()):
        yield from _for_paper(value_blocks(network, f"Factor {number}", names, values), None)


def _variant_blocks(
    tables: Network, parts: Sequence[Part], starts: Mapping[str, Sequence[Part]]
) -> Blocks:
    """The numbers of some instances. Those with the same numbers are one variant, shown once."""
    by_numbers: dict[Hashable, list[Part]] = {}
    for part in parts:
        versions = (*starts[part.name], part) if len(parts) > 1 else ()
        by_numbers.setdefault(tuple(map(_numbers_of, versions)), []).append(part)
    variants = list(by_numbers.values())
    for shown, *alike in variants[:_MOST_VARIANTS]:
        for step, start in enumerate(starts[shown.name]):
            yield Subheading(f"At step {step}:")
            yield from _number_blocks(tables, start)
        if starts[shown.name]:
            yield Subheading("At later steps:")
        yield from _number_blocks(tables, shown)
        if alike and (isinstance(shown, Utility) or shown.distribution):
            others = listing([part.name for part in alike], _MOST_NAMES)
            yield Note(f"The same holds for {others}.", "faint")
    if rest := [part.name for variant in variants[_MOST_VARIANTS:] for part in variant]:
        yield Note(f"Not shown, with other numbers: {listing(rest, _MOST_NAMES)}.", "faint")


def _facts(network: Network, parts: Sequence[Part], definition: str) -> list[tuple[str, str]]:
    """The labelled lines above an entry's numbers."""
    first, facts = parts[0], {}
    if first.notes.template:
        facts["Instances"] = listing([part.name for part in parts], _MOST_NAMES)
    if isinstance(first, Variable):
        scale = first.scale or Scale()
        if first.is_decision:
            facts["Decides between"] = listing(first.states, _MOST_NAMES)
            facts["Knows"] = listing(first.parents, _MOST_NAMES)
        elif first.table is None or len(first.states) > _STATES_ACROSS:
            facts["States"] = listing(first.states, _MOST_NAMES)
        if scale.size and scale.names() != first.states:
            facts["Ranges" if scale.ranges else "Values"] = listing(scale.names(), _MOST_NAMES)
        facts["Unit"] = scale.unit
        if first.distribution and (bounds := first.distribution.bounds):
            facts["Bounds"] = " to ".join(map(scale.spelt, bounds))
    if not time.is_plain(network):
        facts["Comes"] = time.occurrence(first)
    facts["Written as"] = definition
    facts["Source"] = one_line(first.notes.source)
    return [(label, text) for label, text in facts.items() if text]


def _numbers_of(part: Part) -> Hashable:
    """What two instances have in common if they differ only in their parents' names."""
    rule = part.rule if isinstance(part, Utility) else part.distribution
    if rule is None:
        values = part.values if isinstance(part, Utility) else None
        return None if values is None else (values.shape, values.tobytes())
    places = {parent: f"parent{place}" for place, parent in enumerate(part.parents)}
    rule = rule.renamed(places)
    groups = rule.written_rows(tuple(places.values()))
    return rule.text, *[(group.label, group.rows.shape, group.rows.tobytes()) for group in groups]


def _number_blocks(tables: Network, part: Part) -> Blocks:
    if isinstance(part, Utility):
        yield from _for_paper(utility_blocks(tables, part), None)
        return
    rows = None if part.table is None else prod(part.table.shape[:-1])
    yield from _for_paper(distribution_blocks(tables, part, _MOST_ROWS), rows)


def _for_paper(blocks: Blocks, all_rows: int | None) -> Blocks:
    """The blocks of `show`, fitted to a page. `all_rows` counts a table that was cut already."""
    for block in blocks:
        if isinstance(block, Heading) and len(block.title) > _LONGEST_SUBHEADING:
            yield Note(block.title)
        elif isinstance(block, Heading):
            yield Subheading(*block)
        elif isinstance(block, TableBlock):
            yield from _table_blocks(block, all_rows or len(block.rows))


def _table_blocks(table: TableBlock, all_rows: int) -> Blocks:
    """A wide table goes on below itself, with its labels repeated. A huge one is cut."""
    labels = [place for place, column in enumerate(table.columns) if column.kind != "number"]
    numbers = list(range(len(labels), len(table.columns)))
    entries = all_rows * len(numbers)
    is_whole = all_rows <= _MOST_ROWS and entries <= _MOST_ENTRIES
    rows = table.rows if is_whole else table.rows[:_FIRST_ROWS]
    numbers = numbers if is_whole else numbers[:_STATES_ACROSS]
    for first in range(0, len(numbers), _STATES_ACROSS):
        kept = labels + numbers[first : first + _STATES_ACROSS]
        yield TableBlock([table.columns[k] for k in kept], [[row[k] for k in kept] for row in rows])
    if not is_whole:
        yield Note(
            f"These are {len(rows) * len(numbers):,} of its {entries:,} numbers, which fill "
            f"{counted(all_rows, 'row')}. `bnq show` has them all.",
            "faint",
        )
