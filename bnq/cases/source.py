"""A table of cases that is read a part at a time. Tables in memory are the simplest kind."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import pyarrow as pa

from bnq.errors import FileError, QueryError

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 1 << 16, 1 << 10, 1 << 24


class Part(NamedTuple):
    data: Any
    line: int  # of a text file, where the part starts
    done: int  # how much of the source's `size` has been read


class Source:
    """`parts` is cheap and in order; `parse` does the work, and may run on any thread."""

    def __init__(
        self, name: str, schema: pa.Schema, parts: Iterator[Part], size: int | None
    ) -> None:
        self.name, self.schema, self.parts, self.size = name, schema, parts, size
        self.blank_rows: list[int] = []  # for each part, the rows of bare separators left out

    def parse(self, part: Part) -> pa.RecordBatch:
        return part.data

    def line_of(self, part: Part, row: int) -> int | None:
        return None


def rows_per_batch(columns: int) -> int:
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // max(1, columns)))


def batch_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[Part]:
    done = 0
    for batch in batches:
        done += batch.num_rows
        yield Part(batch, 0, done)


def memory_source(cases: Any) -> Source:
    table = _to_table(cases)
    count = -(-table.num_rows // rows_per_batch(table.num_columns))
    step = -(-table.num_rows // count) if count else 1
    starts = range(0, table.num_rows, step)
    batches = (one_batch(table.slice(start, step)) for start in starts)
    return Source("the cases", table.schema, batch_parts(batches), table.num_rows)


def one_batch(table: pa.Table) -> pa.RecordBatch:
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def _to_table(cases: Any) -> pa.Table:
    if isinstance(cases, pa.Table):
        return cases.replace_schema_metadata()
    levels = getattr(getattr(cases, "index", None), "names", ())
    if levels := [name for name in levels if name and name not in cases]:
        cases = cases.reset_index(levels)  # a data frame's named index is one of its columns
    if isinstance(cases, list) and all(isinstance(row, Mapping) for row in cases):
        names = dict.fromkeys(name for row in cases for name in row)
        cases = {name: [row.get(name) for row in cases] for name in names}
    if hasattr(cases, "items"):
        pairs = list(cases.items())
        if any(
            isinstance(v, str | bytes | Mapping | Set) or not hasattr(v, "__len__")
            for _, v in pairs
        ):
            raise QueryError('Each column of the cases must be a list, as in {"A": ["a"]}.')
        if len({len(values) for _, values in pairs}) > 1:
            raise QueryError("The columns of the cases differ in length. Pad them with None.")
        try:
            return pa.table([_column_of(v) for _, v in pairs], [str(name) for name, _ in pairs])
        except UnicodeError as error:
            raise QueryError(f"The cases hold invalid Unicode ({error}). Remove it.") from None
    if hasattr(cases, "__arrow_c_stream__"):
        return pa.table(cases).replace_schema_metadata()
    raise QueryError(
        "The cases must be a pyarrow Table, a data frame, a dict of columns or the path of a "
        f"file, not {type(cases).__name__}."
    )


def _column_of(values: Any) -> pa.Array:
    """Python values as a column. If they are of several types, they all become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(list(map(_text, values)), pa.string())


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return None
    is_json = isinstance(value, bool | list | dict)
    return json.dumps(value, default=str) if is_json else str(value)


def without_json(column: pa.Array) -> pa.Array:
    """A column of JSON as plain text, in which a string has no quotes. Any other stays as it is."""
    if not isinstance(column.type, pa.JsonType):
        return column
    coded = column.storage.dictionary_encode()
    texts = [json.loads(text) if text[:1] == '"' else text for text in coded.dictionary.to_pylist()]
    return pa.array([text.encode(errors="replace") for text in texts], pa.string()).take(
        coded.indices
    )


def not_text(name: str, line: int | None, encoding: str | None = None) -> FileError:
    where = name if line is None else f"{name}, line {line}"
    return FileError(
        f"{where}: This is not {encoding or 'UTF-8'} text. Name its encoding, as in "
        "`--encoding cp1252` or `--encoding utf-16`."
    )


def decoded(part: Part, name: str) -> str:
    try:
        return str(part.data, "utf-8")
    except UnicodeError as error:
        line = part.line + part.data.count(b"\n", 0, getattr(error, "start", 0))
        raise not_text(name, line) from None
