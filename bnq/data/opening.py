"""From any kind of cases to a source. A file's format is told from its content."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from bnq.data.arrow_types import plain_batch, plain_schema
from bnq.data.files.frames import index_metadata, to_table
from bnq.data.files.text import Text
from bnq.data.source import IsKnown, TableSource, batch_parts, rows_per_batch, table_parts
from bnq.errors import FileError, QueryError
from bnq.files import READ_ERRORS, Path, is_workbook, open_input, source_name, unreadable

_NOT_TABLES = {
    rb"\s*\Z": "is empty. A table needs a header that names its columns",
    rb"\s*\[\s*\{": "is a JSON array. Write one object on each line: jq -c '.[]'",
    rb"(?i)(?:\s++|%.*+)*+@relation": "is an ARFF file, from Weka. Save the table as CSV",
}


class _SheetOf(NamedTuple):
    path: Path
    sheet: str


def on_sheet(cases: Any, sheet: str | None) -> Any:
    """The cases in a form that `open_source` takes, with the choice of a workbook's sheet."""
    if sheet is None:
        return cases
    if not isinstance(cases, str | os.PathLike):
        raise QueryError("Only a workbook's file has sheets.", "Drop {sheet}.")
    return _SheetOf(cases, str(sheet))


def open_source(
    cases: Any,
    is_known: IsKnown | None,
    encoding: str | None,
    is_live: bool = False,
    uses_every_column: bool = False,
) -> TableSource:
    """The cases as a source, whether they are a file or are in memory.

    `is_known` helps to find the header. A live source gives a pipe's rows as they arrive.
    """
    if hasattr(cases, "as_source"):
        source: TableSource = cases.as_source()
        return source
    cases, sheet = cases if isinstance(cases, _SheetOf) else (cases, None)
    if not isinstance(cases, str | os.PathLike):
        table = to_table(cases)
        return TableSource("the cases", table.schema, table_parts(table), table.num_rows)
    name = source_name(cases)
    try:
        file = open_input(cases)
        if is_workbook(file):
            from bnq.data.excel.sheet import Sheet
            from bnq.data.excel.workbook import read_sheet

            return Sheet(
                read_sheet(_read_and_close(file, name), name, sheet), is_known, uses_every_column
            )
        if sheet is not None:
            _close(file, name)
            raise QueryError(f"{name} is no workbook, so it has no sheets.", "Drop {sheet}.")
        if file.peek(4)[:4] == b"PAR1":
            return _parquet_source(file, name)
        text = Text(file, name, encoding, is_live)
    except READ_ERRORS as error:
        raise unreadable(name, error, encoding) from None
    text.wait_until(re.compile(rb"\S.*[\r\n]").search)
    for pattern, cause in _NOT_TABLES.items():
        if re.match(pattern, text.start):
            raise FileError(f"{name} {cause}.")
    if b"\0" in text.start[:8]:
        raise unreadable(name, UnicodeError(), encoding)
    if re.match(rb'\s*\{\s*["}]', text.start):
        from bnq.data.files.jsonlines import read_json_lines

        return read_json_lines(text)
    from bnq.data.files.delimited import Delimited

    return Delimited(text, is_known)


def _read_and_close(file: Any, name: str) -> bytes:
    data: bytes = file.read()
    _close(file, name)
    return data


def _close(file: Any, name: str) -> None:
    if name != "stdin":
        file.close()


def _parquet_source(file: Any, name: str) -> TableSource:
    from pyarrow import parquet

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for group in range(reader.num_row_groups):
                for batch in reader.iter_batches(rows_per_batch(len(schema)), [group]):
                    yield plain_batch(batch, schema, name)
        except (pa.ArrowException, OSError) as error:
            raise unreadable(name, error) from None

    # Parquet's index is at its end, so a pipe has to be read whole.
    is_file = name != "stdin" and file.seekable()
    data = pa.OSFile(name) if is_file else pa.BufferReader(file.read())
    _close(file, name)
    reader = parquet.ParquetFile(data)
    schema = plain_schema(reader.schema_arrow)
    schema = schema.with_metadata(index_metadata(schema) or {})
    return TableSource(name, schema, batch_parts(batches()), reader.metadata.num_rows)
