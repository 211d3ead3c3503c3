"""CSV and its relatives, as people save them. Every cell is read as text.

The file is cut into parts of whole rows, which are parsed side by side: as `words` if they are
that simple, and otherwise by pyarrow. A part that it rejects is read row by row, which forgives
what is harmless and names the line of what is not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, starmap
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bnq.cases.dialect import Record, find_header, unguarded
from bnq.cases.items import Integers
from bnq.cases.source import Part, Source, decoded, one_batch
from bnq.cases.words import split_words
from bnq.errors import FileError

if TYPE_CHECKING:
    from bnq.cases.opening import Text

_PART_BYTES, _PART_BYTES_PER_COLUMN, _MOST_PART_BYTES = 1 << 22, 1 << 15, 1 << 24
_CODED = pa.dictionary(pa.int32(), pa.string())


class Delimited(Source):
    def __init__(self, text: Text, is_known: Callable[[str], bool]) -> None:
        header, start = find_header(text.start, is_known)
        decoded(Part(text.start[:start], 1, 0), text.name)
        self._dialect, self._width = header.dialect, len(header.names)
        body = text.start[start:]
        names = self._without_trailing_blanks(header.names, body)
        self._is_coded = list(map(is_known, names))
        fields = zip(names, [_CODED if is_coded else pa.string() for is_coded in self._is_coded])
        size = min(max(_PART_BYTES, _PART_BYTES_PER_COLUMN * len(names)), _MOST_PART_BYTES)
        pieces = text.pieces(body, header.next_line, size, self._dialect.rows_end)
        super().__init__(text.name, pa.schema(fields), starmap(Part, pieces), text.size)

    def parse(self, part: Part) -> pa.RecordBatch:
        columns = self._parse_quickly(part.data) or self._parse_forgivingly(part)
        if b"'" in part.data:
            columns = list(map(_unguarded_column, columns))
        batch = pa.RecordBatch.from_arrays(columns, schema=self.schema)
        blank = _blank_rows(columns)
        if len(blank):
            self.blank_rows.append(len(blank))
            batch = batch.take(np.delete(np.arange(batch.num_rows), blank))
        return batch

    def line_of(self, part: Part, row: int) -> int:
        lines = (record.line for record in self._records(part) if not record.is_blank)
        return next(islice(lines, row, None), part.line)

    def _parse_quickly(self, data: bytes) -> list[pa.Array] | None:
        count, separator = len(self.schema), self._dialect.separator
        if count == self._width and (words := split_words(data, separator, self._is_coded)):
            return words
        is_quoted = b'"' in data
        if is_quoted and self._dialect.has_stray_quotes(data):
            return None
        labels = list(map(str, range(self._width)))
        types = [*self.schema.types, *[pa.null()] * (self._width - count)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=labels
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=is_quoted),
                pyarrow.csv.ConvertOptions(column_types=dict(zip(labels, types)), null_values=[""]),
            )
        except pa.ArrowInvalid:
            return None
        columns: list[pa.Array] = one_batch(table).columns
        return columns[:count]

    def _parse_forgivingly(self, part: Part) -> list[pa.Array]:
        count, separator, rows = len(self.schema), self._dialect.separator, []
        for record in self._records(part):
            cells = record.cells
            if record.has_open_quote:
                raise FileError(
                    f"{self.name}, line {record.line}: A quote is never closed, or not at the end "
                    "of its cell. Close it there, and write any quote within the cell twice."
                )
            if record.is_blank:
                if len(cells) > 1:
                    self.blank_rows.append(1)
            elif len(cells) < count or "".join(cells[count:]).strip():
                remedy = "Quote any cell that holds" if len(cells) > count else "Add each missing"
                raise FileError(
                    f"{self.name}, line {record.line}: This row has {len(cells)} "
                    f"cell{'s' * (len(cells) > 1)} and the header has {count}: "
                    f"{separator.join(cells)[:60]!r}. {remedy} {separator!r}, or remove the row."
                )
            else:
                rows.append(cells)
        columns = zip(*rows) if rows else [()] * count
        return [pa.array(cells, kind) for cells, kind in zip(columns, self.schema.types)]

    def _records(self, part: Part) -> Iterator[Record]:
        return self._dialect.records(decoded(part, self.name), part.line)

    def _without_trailing_blanks(self, names: list[str], body: bytes) -> list[str]:
        """A separator at the end of each line makes no column."""
        count = len(names)
        while count > 1 and not names[count - 1]:
            count -= 1
        if count < len(names):
            records = self._dialect.records(str(body, "utf-8", "replace"))
            if any("".join(record.cells[count:]).strip() for record in islice(records, 5000)):
                return names
        return names[:count]


def _unguarded_column(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        texts = _unguarded_column(column.dictionary).dictionary_encode()
        return texts.take(column.indices)
    marked = pc.starts_with(column, "'")
    if not marked.true_count:
        return column
    plain = pa.array(map(unguarded, column.filter(marked).to_pylist()), pa.string())
    return pc.replace_with_mask(column, marked, plain)


def _blank_rows(columns: list[pa.Array]) -> Integers:
    def is_blank(texts: pa.Array) -> Any:
        if pa.types.is_dictionary(texts.type):
            return is_blank(texts.dictionary).take(texts.indices.to_numpy())
        return pc.binary_length(pc.utf8_trim_whitespace(texts)).to_numpy() == 0

    rows = np.flatnonzero(is_blank(columns[0]))
    for column in columns[1:]:
        if not len(rows):
            break
        rows = rows[is_blank(column.take(rows))]
    return rows
