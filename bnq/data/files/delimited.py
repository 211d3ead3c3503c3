"""CSV and its relatives, as people save them. Every cell is read as text.

The file is cut into parts of whole rows, which pyarrow parses side by side.
"""

import re
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bnq.data.coding import INDEXED
from bnq.data.files.header import QUOTED_TEXT, find_header, is_case_file, unguarded
from bnq.data.files.text import Text, line_ends
from bnq.data.source import IsKnown, TableSource, UnparsedPart, one_batch
from bnq.errors import FileError, counted
from bnq.files import decoded
from bnq.model.factors import Integers

_PART_BYTES, _PART_BYTES_PER_COLUMN, _MOST_PART_BYTES = 1 << 22, 1 << 15, 1 << 24
_ROWS_SAMPLED = 5000  # to see whether a last column without a name has values
_CODED = pa.dictionary(pa.int32(), pa.string())


class Delimited(TableSource):
    """A file of separated cells. The columns that are wanted are read as dictionaries."""

    def __init__(self, text: Text, is_known: IsKnown | None) -> None:
        """With no `is_known`, every column is wanted."""

        def has_begun(start: bytes) -> bool:
            header = find_header(
                start[: start.rfind(b"\n") + 1], text.name, is_known or _is_never_known
            )[0]
            return header.known > 0 and header.has_rows

        text.wait_until(has_begun)
        header, start = find_header(text.start, text.name, is_known or _is_never_known)
        decoded(text.start[:start], text.name)
        self._dialect, self._width = header.dialect, len(header.names)
        names = self._without_trailing_blanks(header.names, text.start[start:])
        metadata = INDEXED if is_case_file(text.start, text.name) else None
        fields = [
            pa.field(
                name, _CODED if not is_known or is_known(name) else pa.string(), metadata=metadata
            )
            for name in names
        ]
        size = min(max(_PART_BYTES, _PART_BYTES_PER_COLUMN * len(names)), _MOST_PART_BYTES)
        parts = text.parts(start, header.next_line, size, self._dialect.rows_end)
        super().__init__(text.name, pa.schema(fields), parts, text.size)

    def parse(self, part: UnparsedPart) -> pa.RecordBatch:
        data = self._with_regular_quotes(self._dialect.plain(part.data), part.line)
        try:
            columns = self._read(data, self._width)
        except pa.ArrowInvalid:
            decoded(data, self.name, first_line=part.line)
            columns = self._read(self._with_even_rows(data, part.line), len(self.schema))
        if b"'" in part.data:
            columns = list(map(_unguarded_column, columns))
        batch = pa.RecordBatch.from_arrays(columns, schema=self.schema)
        blank = _blank_rows(columns)
        if len(blank):
            self.blank_rows.append(len(blank))
            batch = batch.take(np.delete(np.arange(batch.num_rows), blank))
        return batch

    def lines(self, part: UnparsedPart, rows: int) -> Integers:
        line_count = line_ends(part.data)
        if part.data[-1:] not in b"\r\n":
            line_count += 1
        if line_count == rows:
            return np.arange(part.line, part.line + rows)
        file_rows = self._dialect.rows(self._dialect.plain(part.data), part.line)
        return np.resize([line for line, _, _ in file_rows], rows)

    def _read(self, data: bytes, width: int) -> list[pa.Array]:
        labels = list(map(str, range(width)))
        types = chain(self.schema.types, repeat(pa.null()))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 2, column_names=labels
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.separator, newlines_in_values=b'"' in data
            ),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(labels, types)), null_values=[""]),
        )
        columns: list[pa.Array] = one_batch(table).columns
        return columns[: len(self.schema)]

    def _with_regular_quotes(self, data: bytes, line: int) -> bytes:
        """The data with quotes only around whole cells. Others are text, as in `"Big" Joe`.

        pyarrow would drop those, and let a stray one swallow the rows below.
        """
        if b'"' not in data:
            return data
        codes, mark = np.frombuffer(b"\n%b\n" % data, np.uint8), self._dialect.mark
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([codes.take(quotes[::2] - 1), codes.take(quotes[1::2] + 1)])
        if len(quotes) % 2 == 0 and not outside.tobytes().strip(
            f'{self._dialect.separator}"\r\n'.encode()
        ):
            return data

        def requoted(cell: re.Match[bytes]) -> bytes:
            if cell[1] is None and re.fullmatch(f' *"{QUOTED_TEXT}'.encode(), cell[0]):
                raise FileError(
                    f"{self.name}, line {line + line_ends(data[: cell.start()])}: A quote is never "
                    "closed, or not at the end of its cell. Close it there, and write any quote "
                    "within the cell twice."
                )
            return cell[1] or b'"%b"' % cell[0].replace(b'"', b'""')

        inner = rf"[^{mark}\r\n]"
        cells = rf'(?<!{inner})(?: *("{QUOTED_TEXT}") *(?!{inner})|[^{mark}\r\n"]*+"{inner}*+)'
        return re.sub(cells.encode(), requoted, data)

    def _with_even_rows(self, data: bytes, first_line: int) -> bytes:
        """Without blank rows, or empty cells beyond the header's. Any other misfit is an error."""
        dialect, count, rows = self._dialect, len(self.schema), []
        cell, mark = f"(?>{dialect.cell})", dialect.mark
        even = re.compile(rf'((?:{cell}{mark}){{{count - 1}}}{cell})(?:{mark}(?: *|""))*'.encode())
        for line, _, row in dialect.rows(data, first_line):
            if not (even_row := even.fullmatch(row)):
                size = len(dialect.cells(row))
                remedy = "Quote any cell that holds" if size > count else "Add each missing"
                raise FileError(
                    f"{self.name}, line {line}: This row has {counted(size, 'cell')} and the "
                    f"header has {count}: {row.decode()[:60]!r}. {remedy} {dialect.separator!r}, "
                    "or remove the row."
                )
            rows.append(even_row[1])
        if separator_rows := len(re.findall(rf"(?m)^ *{mark}[{mark} ]*\r?$".encode(), data)):
            self.blank_rows.append(separator_rows)
        return b"\n".join(rows)

    def _without_trailing_blanks(self, names: list[str], body: bytes) -> list[str]:
        """The header's names, less the empty ones that a separator at each line's end gives."""
        count, dialect = len(names), self._dialect
        while count > 1 and not names[count - 1]:
            count -= 1
        rows = (
            islice(dialect.rows(dialect.plain(body)), _ROWS_SAMPLED) if count < len(names) else ()
        )
        is_used = any("".join(dialect.cells(row)[count:]).strip() for _, _, row in rows)
        return names if is_used else names[:count]


def _is_never_known(name: str) -> bool:
    return False


def _unguarded_column(column: pa.Array) -> pa.Array:
    """The column without the apostrophes that keep a spreadsheet from running a cell."""
    if pa.types.is_dictionary(column.type):
        texts = _unguarded_column(column.dictionary).dictionary_encode()
        return texts.take(column.indices)
    marked = pc.starts_with(column, "'")
    if not marked.true_count:
        return column
    plain = pa.array(map(unguarded, column.filter(marked).to_pylist()), pa.string())
    return pc.replace_with_mask(column, marked, plain)


def _blank_rows(columns: list[pa.Array]) -> Integers:
    """The positions of the rows in which every cell is blank."""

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
