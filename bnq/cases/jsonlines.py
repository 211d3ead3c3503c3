"""JSON Lines. The first few megabytes settle the columns and their types."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain, islice, starmap
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.json

from bnq.cases.source import Part, Source, column_of, decoded, one_batch, text_column
from bnq.errors import FileError

if TYPE_CHECKING:
    from bnq.cases.opening import Text

_PART_BYTES = 1 << 22


class JsonLines(Source):
    def __init__(self, text: Text) -> None:
        parts = starmap(Part, text.pieces(text.start, 1, _PART_BYTES, lambda d: d.rfind(b"\n") + 1))
        first = next(parts)
        super().__init__(text.name, pa.schema([]), chain([first], parts), text.size)
        records = [record for _, record in self._records(first)]
        names = dict.fromkeys(name for record in records for name in record)
        types = [self._column([record.get(name) for record in records]).type for name in names]
        self.schema = pa.schema(zip(names, [pa.string() if t == pa.null() else t for t in types]))

    def parse(self, part: Part) -> pa.RecordBatch:
        options = pyarrow.json.ParseOptions(self.schema, unexpected_field_behavior="error")
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(part.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(part.data) + 1),
                options,
            )
            table.validate(full=True)
        except pa.ArrowException:
            return self._parse_slowly(part)
        return one_batch(table)

    def line_of(self, part: Part, row: int) -> int:
        return next(islice(self._records(part), row, None))[0]

    def _parse_slowly(self, part: Part) -> pa.RecordBatch:
        """For columns of mixed types, and to find out what is wrong."""
        records, names = list(self._records(part)), set(self.schema.names)
        for line, record in records:
            for name in record.keys() - names:
                raise FileError(
                    f"{self.name}, line {line}: The key {name!r} first appears here, after the "
                    "columns were settled. Give it on the first line, with the value null."
                )
        columns = []
        for name, kind in zip(self.schema.names, self.schema.types):
            values = [record.get(name) for _, record in records]
            try:
                column = self._column(values, kind == pa.string())
                if pa.types.is_string(column.type) != pa.types.is_string(kind):
                    raise pa.ArrowInvalid
                columns.append(column.cast(kind))
            except pa.ArrowException:
                raise FileError(
                    f"{self.name}, line {part.line} or later: {name!r} no longer holds only {kind} "
                    "values, as it did above. Keep to one type, with null for no value."
                ) from None
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _column(self, values: list[Any], as_text: bool = False) -> pa.Array:
        try:
            return text_column(values) if as_text else column_of(values)
        except UnicodeError:
            raise FileError(f"{self.name} holds half of a \\u surrogate pair. Remove it.") from None

    def _records(self, part: Part) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(decoded(part, self.name).split("\n"), part.line):
            if not text.strip():
                continue
            try:
                record = json.loads(text)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise FileError(
                    f"{self.name}, line {line}: This is not a JSON object: {text[:60]!r}. "
                    "Write one whole object on each line."
                )
            yield line, record
