"""CSV and its relatives, as people save them. Every cell is read as text.

The file is cut into parts of whole rows, which pyarrow parses side by side. A part that it rejects
goes through Python's reader, which forgives what is harmless and names the line of what is not.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bnq.cases.items import Integers
from bnq.cases.source import Part, Source, decoded, one_batch
from bnq.errors import FileError
from bnq.text import spreadsheet_text

if TYPE_CHECKING:
    from bnq.cases.opening import Text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_PART_BYTES, _PART_BYTES_PER_COLUMN, _MOST_PART_BYTES = 1 << 22, 1 << 14, 1 << 25
_CODED = pa.dictionary(pa.int32(), pa.string())


class _Header(NamedTuple):
    known: int  # how many of its names are wanted
    named: int
    names: list[str]
    separator: str
    lines: int  # that it and whatever is above it take up


class Delimited(Source):
    def __init__(self, text: Text, is_known: Callable[[str], bool]) -> None:
        lines = list(
            islice(re.finditer(rb"[^\r\n]*+(?:\r\n|\r|\n|\Z)", text.start), _HEADER_WITHIN)
        )
        head = [str(line[0], "utf-8", "replace") for line in lines]
        header = max((_header(head, s, is_known) for s in _SEPARATORS), key=lambda h: h[:2])
        start = lines[header.lines - 1].end()
        decoded(Part(text.start[:start], 1, 0), text.name)
        self._separator, self._width = header.separator, len(header.names)
        mark = re.escape(header.separator).encode()
        self._closing_quote = re.compile(rb'[^%b"\r\n]"(?=[^"])' % mark)
        quoted = rb'(?<![^%b\r\n])"[^"]*+(?:""[^"]*+)*+"' % mark
        self._rows = re.compile(
            rb'(?:(?:[^"\r\n]++|%b|(?<=[^%b\r\n])")*+[\r\n])*+' % (quoted, mark)
        )

        body = Part(text.start[start:], header.lines + 1, 0)
        names = self._without_trailing_blanks([unguarded(n.strip()) for n in header.names], body)
        fields = [(name, _CODED if is_known(name) else pa.string()) for name in names]
        size = min(max(_PART_BYTES, _PART_BYTES_PER_COLUMN * len(names)), _MOST_PART_BYTES)
        pieces = text.pieces(body.data, body.line, size, self._rows_end)
        super().__init__(text.name, pa.schema(fields), starmap(Part, pieces), text.size)

    def parse(self, part: Part) -> pa.RecordBatch:
        is_quoted = b'"' in part.data
        if is_quoted and (end := self._rows_end(part.data + b"\n")) <= len(part.data):
            line = part.line + part.data.count(b"\n", 0, end)
            raise FileError(f"{self.name}, line {line}: A quote is never closed. Close it.")
        columns = self._parse_quickly(part, is_quoted) or self._parse_forgivingly(part)
        if b"'" in part.data:
            columns = list(map(_unguarded_column, columns))
        batch = pa.RecordBatch.from_arrays(columns, schema=self.schema)
        blank = _blank_rows(columns)
        if len(blank):
            self.blank_rows.append(len(blank))
            batch = batch.take(np.delete(np.arange(batch.num_rows), blank))
        return batch

    def line_of(self, part: Part, row: int) -> int:
        lines = (line for line, cells in self._records(part) if "".join(cells).strip())
        return next(islice(lines, row, None), part.line)

    def _parse_quickly(self, part: Part, is_quoted: bool) -> list[pa.Array] | None:
        if is_quoted and self._separator.encode() + b' "' in part.data:
            return None  # pyarrow takes a quote after a space for text
        count, labels = len(self.schema), list(map(str, range(self._width)))
        types = [*self.schema.types, *[pa.null()] * (self._width - count)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(part.data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(part.data) + 1, column_names=labels
                ),
                pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=is_quoted),
                pyarrow.csv.ConvertOptions(column_types=dict(zip(labels, types)), null_values=[""]),
            )
        except pa.ArrowInvalid:
            return None
        columns: list[pa.Array] = one_batch(table).columns
        return columns[:count]

    def _parse_forgivingly(self, part: Part) -> list[pa.Array]:
        count, rows = len(self.schema), []
        for line, cells in self._records(part):
            if not "".join(cells).strip():
                if len(cells) > 1:
                    self.blank_rows.append(1)
            elif len(cells) < count or "".join(cells[count:]).strip():
                remedy = "Quote any cell that holds" if len(cells) > count else "Add each missing"
                raise FileError(
                    f"{self.name}, line {line}: This row has {len(cells)} "
                    f"cell{'s' * (len(cells) > 1)} and the header has {count}: "
                    f"{self._separator.join(cells)[:60]!r}. {remedy} {self._separator!r}, "
                    "or remove the row."
                )
            else:
                rows.append(cells)
        columns = zip(*rows) if rows else [()] * count
        return [pa.array(cells, kind) for cells, kind in zip(columns, self.schema.types)]

    def _records(self, part: Part) -> Iterator[tuple[int, list[str]]]:
        text = decoded(part, self.name)
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self._separator,
            skipinitialspace=self._separator + ' "' in text,
        )
        line = part.line
        try:
            for cells in reader:
                yield line, cells
                line = part.line + reader.line_num
        except csv.Error as error:
            raise FileError(f"{self.name}, line {line}: {error}. Check its quotes.") from None

    def _rows_end(self, data: bytes) -> int:
        """Where the last whole row ends. A line end within quotes ends no row."""
        if b'"' not in data:
            return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        # What follows a lone quote after ordinary text is surely outside quotes.
        anchor = self._closing_quote.search(data, max(0, len(data) - (1 << 16)))
        for start in (anchor.end() if anchor else 0, 0):
            rows = self._rows.match(data, start)
            if rows and rows.end() > start:
                return rows.end()
        return 0

    def _without_trailing_blanks(self, names: list[str], body: Part) -> list[str]:
        """A separator at the end of each line makes no column."""
        count = len(names)
        while count > 1 and not names[count - 1]:
            count -= 1
        if count < len(names):
            lines = io.StringIO(str(body.data[: 1 << 18], "utf-8", "replace"), newline="")
            rows = csv.reader(lines.readlines(1 << 16), delimiter=self._separator)
            if any("".join(cells[count:]).strip() for cells in rows):
                return names
        return names[:count]


def _header(lines: list[str], separator: str, is_known: Callable[[str], bool]) -> _Header:
    """The first row that names a wanted column, unless a later one is fuller and names more."""
    best = _Header(-1, 0, [""], separator, 1)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            names = {unguarded(cell.strip()) for cell in cells} - {""}
            known = sum(map(is_known, names))
            if known > best.known and names and (best.known < 1 or len(names) > best.named):
                best = _Header(known, len(names), cells, separator, reader.line_num)
    except csv.Error:
        pass  # with the wrong separator, a wide row is one cell that is too long
    return best


def unguarded(cell: str) -> str:
    """The cell as it was before `spreadsheet_text`."""
    return cell[1:] if cell[:1] == "'" and spreadsheet_text(cell[1:]) == cell else cell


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
