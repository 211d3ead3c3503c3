"""From the texts of the tables to each node's array of numbers, in row order."""

from itertools import islice

import numpy as np

from bnq.errors import counted, listing
from bnq.formats.builder.sizing import SizedTable
from bnq.formats.draft import CHANCE, Draft, Node
from bnq.formats.labelled_rows import arrange
from bnq.formats.numbers import convert, word_faults
from bnq.model.factors import Floats
from bnq.model.normalising import RESIDUE, TOLERATED

_MOST_BAD_WORDS = 5  # that are reported in one text
_ROUNDING = 1e-15  # A last probability that is left out is 0 if the others leave less than this.


def fill_tables(draft: Draft, sized_tables: list[SizedTable]) -> None:
    """Give each node its `values`. Faults are reported, and uniform rows take their place."""
    for node, table, parents, _, rows, width in sized_tables:
        if table.labelling:
            arrange(draft, node, table, table.labelling, parents, rows)
        elif table.index is not None and len(table.index) != rows:
            count = f"{len(table.index):,} states. Give {rows:,}, one for each case of its parents."
            draft.error(table.place, f"The table of {node.name} names {count}")
            table.index = np.broadcast_to(0, rows)
        if table.named:
            for row, cells in table.named.items():
                table.texts[row] = _full_row(cells, width)
    if sized_tables:
        _distribute(draft, sized_tables, _all_numbers(draft, sized_tables))
    if draft.structure_only:
        _drop_placeholders(draft, sized_tables)


def _full_row(cells: dict[int, str], width: int) -> str:
    """The text of a row that names only some states. The others get 0."""
    numbers = ["0"] * width
    for state, number in cells.items():
        numbers[state] = number
    return " ".join(numbers)


def _all_numbers(draft: Draft, sized_tables: list[SizedTable]) -> Floats:
    """The numbers of all tables, end to end. One call converts them all, unless one is faulty."""
    texts: list[str] = []
    wanted_counts: list[int] = []
    for _, table, _, _, rows, width in sized_tables:
        texts += table.texts
        wanted_counts += [rows * width] if table.layout else [width] * len(table.texts)
    converted = convert(texts)
    if converted and converted.counts == wanted_counts:
        return converted.values
    return np.concatenate([_numbers_of_table(draft, sized) for sized in sized_tables])


def _numbers_of_table(draft: Draft, sized: SizedTable) -> Floats:
    """One table's numbers. Each faulty text is reported, and replaced by uniform rows."""
    node, table, _, _, rows, width = sized
    wanted = rows * width if table.layout else width
    converted = convert(table.texts)
    if converted and converted.counts == [wanted] * len(table.texts):
        return converted.values
    if converted and table.may_omit_last and converted.counts == [wanted - rows]:
        all_but_last = converted.values.reshape(rows, width - 1)
        last = 1 - all_but_last.sum(axis=1, keepdims=True)
        return np.hstack([all_but_last, np.where(last < _ROUNDING, 0, last)]).ravel()
    values = np.full((len(table.texts), wanted), 1 / width)
    for number, text in enumerate(table.texts):
        converted = convert([text])
        if converted and converted.counts == [wanted]:
            values[number] = converted.values
        elif draft.structure_only and node.kind == CHANCE:
            values[number] = np.nan  # a placeholder
        elif not converted:
            for offset, fault in islice(word_faults(text), _MOST_BAD_WORDS):
                lines_below = text.count("\n", 0, offset)
                draft.error(table.place_of(number), f"In {node.name}, {fault}", lines_below)
        else:
            draft.error(table.place_of(number), _wrong_count(sized, converted.counts[0]))
    return values.ravel()


def _wrong_count(sized: SizedTable, count: int) -> str:
    node, table, _, _, rows, width = sized
    each = "one for each state" if node.kind == CHANCE else "a single value"
    if table.layout and rows > 1:
        return (
            f"The table of {node.name} has {counted(count, 'number')}. "
            f"Give {rows * width:,}: {rows:,} rows of {width}, {each}."
        )
    return f"This row of {node.name} has {counted(count, 'number')}. Give {width}, {each}."


def _distribute(draft: Draft, sized_tables: list[SizedTable], numbers: Floats) -> None:
    """Cut the numbers into tables, and turn each from its format's layout into bnq's."""
    end = 0
    for node, table, _, shape, rows, width in sized_tables:
        written_rows = rows if table.layout else len(table.texts)
        start, end = end, end + written_rows * width
        values = numbers[start:end]
        if table.index is not None:
            values = values.reshape(-1, width).take(table.index, axis=0)
        elif table.layout == "child slowest" and rows > 1:
            values = values.reshape(width, rows).T
        elif table.layout == "unstated":
            values = _order_that_sums_to_one(draft, node, values.reshape(rows, width))
        elif table.layout == "first parent fastest":
            values = np.moveaxis(values.reshape(*shape[::-1], width).T, 0, -1)
        if node.absent is not None:
            node.values = values.reshape(rows, width)
        elif node.kind == CHANCE:
            node.values = values.reshape([*shape, width])
        else:
            with np.errstate(over="ignore"):  # validation refuses what overflows
                node.values = values.reshape(shape) * node.weight


def _order_that_sums_to_one(draft: Draft, node: Node, as_rows: Floats) -> Floats:
    """XMLBIF 0.2 and 0.3 order a table differently, and a file may not say which it is."""
    transposed = as_rows.reshape(as_rows.shape[::-1]).T
    fitting = [rows for rows in (as_rows, transposed) if (abs(rows.sum(1) - 1) <= TOLERATED).all()]
    if len(fitting) == 2 and (as_rows != transposed).any():
        draft.error(
            node.parents_place,
            f"The table of {node.name} means one thing in XMLBIF 0.2 and another in 0.3. "
            'Say which this is, as in <BIF VERSION="0.3">.',
        )
    return fitting[0] if fitting else as_rows


def _drop_placeholders(draft: Draft, sized_tables: list[SizedTable]) -> None:
    """A structure's rows that are no probabilities, such as -1 or all zeros, become uniform."""
    names = []
    for node, *_ in sized_tables:
        if node.kind == CHANCE and (rows := node.values) is not None:
            with np.errstate(all="ignore"):
                sums = rows.sum(-1, keepdims=True)
            has_right_sum = sums > 0 if draft.rows_are_weights else abs(sums - 1) <= TOLERATED
            is_sound = has_right_sum & (rows.min(-1, keepdims=True) >= -RESIDUE)
            if not is_sound.all():
                node.values = np.where(is_sound, rows, 1 / rows.shape[-1])
                names.append(node.name)
    if names:
        draft.warn(None, f"Rows of {listing(names)} hold no probabilities, so they are ignored.")
