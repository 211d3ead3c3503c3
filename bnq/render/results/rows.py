"""The first rows of a table, for people."""

import pyarrow as pa

from bnq.data.writing import as_text
from bnq.render.blocks import Blocks, Column, Note, Screen, TableBlock
from bnq.render.numbers import probability

_LONGEST_CELL = 30
_COLUMN_GAP = 2


def first_rows_blocks(screen: Screen, head: pa.Table, count: int, pinned: int = 0) -> Blocks:
    """The first of `count` rows, with the columns that fit the screen.

    The last `pinned` columns get their room before any other does.
    """
    indices = list(range(head.num_columns))
    first_pinned = max(0, len(indices) - pinned)
    cells_by_index: dict[int, list[str]] = {}
    room = screen.width + _COLUMN_GAP
    for index in indices[first_pinned:] + indices[:first_pinned]:
        cells = _column_cells(head.column(index).combine_chunks())
        room -= _COLUMN_GAP + max(map(screen.width_of, [head.field(index).name, *cells]))
        if room < 0 and cells_by_index:
            break
        cells_by_index[index] = cells
    shown = sorted(cells_by_index)
    columns = [
        Column(field.name, "number" if pa.types.is_floating(field.type) else "text")
        for field in map(head.field, shown)
    ]
    yield TableBlock(columns, list(zip(*[cells_by_index[index] for index in shown])))
    shares = []
    if head.num_rows < count:
        shares.append(f"{head.num_rows:,} of {count:,} rows")
    if len(shown) < head.num_columns:
        shares.append(f"{len(shown):,} of {head.num_columns:,} columns")
    if shares:
        yield Note(f"{' and '.join(shares)}. For all of them add -o FILE.csv.", "faint")


def _column_cells(column: pa.Array) -> list[str]:
    """A column of floats that are all whole is shown without decimals."""
    is_number = pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)
    values = (column if is_number else as_text(column)).to_pylist()
    if all(value is None or _is_count(value) for value in values):
        values = [value if value is None else int(value) for value in values]
    return list(map(_short_text, values))


def _is_count(value: object) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 1e9


def _short_text(value: object) -> str:
    if isinstance(value, float):
        if 0 <= value <= 1:
            return probability(value)
        return f"{value:.4f}" if 0.001 <= abs(value) < 1e9 else f"{value:.2e}"
    text = "" if value is None else str(value)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."
