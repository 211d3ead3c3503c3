"""The first rows of a table, for people."""

import pyarrow as pa

from bnq.data.writing import as_text
from bnq.render.blocks import Blocks, Column, Note, Screen, TableBlock
from bnq.render.numbers import probability

_LONGEST_GLIMPSE = 30


def first_rows_blocks(screen: Screen, head: pa.Table, count: int, pinned: int = 0) -> Blocks:
    """The first of `count` rows, with the columns that fit. The last `pinned` are dropped last."""
    order = list(range(head.num_columns))
    free = max(0, len(order) - pinned)
    shown: dict[int, list[str]] = {}
    room = screen.width + 2
    for index in order[free:] + order[:free]:
        column = head.column(index).combine_chunks()
        is_number = pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)
        values = (column if is_number else as_text(column)).to_pylist()
        if all(value is None or _is_count(value) for value in values):
            values = [value if value is None else int(value) for value in values]
        cells = list(map(_glimpse, values))
        room -= 2 + max(map(screen.width_of, [head.field(index).name, *cells]))
        if room < 0 and shown:
            break
        shown[index] = cells
    fields = [head.field(index) for index in sorted(shown)]
    columns = [Column(f.name, "number" if pa.types.is_floating(f.type) else "text") for f in fields]
    yield TableBlock(columns, list(zip(*[shown[index] for index in sorted(shown)])))
    sizes = (("rows", head.num_rows, count), ("columns", len(shown), head.num_columns))
    parts = [f"{seen:,} of {whole:,} {what}" for what, seen, whole in sizes if seen < whole]
    if parts:
        yield Note(f"{' and '.join(parts)}. For all of them add -o FILE.csv.", "faint")


def _is_count(value: object) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 1e9


def _glimpse(value: object) -> str:
    if isinstance(value, float):
        if 0 <= value <= 1:
            return probability(value)
        return f"{value:.4f}" if 0.001 <= abs(value) < 1e9 else f"{value:.2e}"
    text = "" if value is None else str(value)
    return text if len(text) <= _LONGEST_GLIMPSE else text[: _LONGEST_GLIMPSE - 3] + "..."
