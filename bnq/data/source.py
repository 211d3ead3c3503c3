"""A table of cases that is read a part at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from bnq.errors import FileError, counted, note
from bnq.model.factors import Integers
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 1 << 16, 1 << 10, 1 << 24

IsKnown = Callable[[str], bool]  # whether a name is that of a wanted column
Result = TypeVar("Result")


class UnparsedPart(NamedTuple):
    """Some whole rows of a source, in the form in which they were read."""

    data: Any
    line: int  # of a text file, where the part starts
    done: int  # how much of the source's `size` has been read
    pauses: bool = False  # whether no more input has arrived yet


class CellError(Exception):
    """Something is wrong in one row of a batch. Only the source knows where in the file that is."""

    def __init__(self, row: int, column: str, message: str, remedy: str = "") -> None:
        self.row, self.column, self.message, self.remedy = int(row), column, message, remedy


class TableSource:
    """A table of cases, as a stream of parts.

    Taking the next of `parts` is cheap and must be done in order. `parse` does the work, and may
    run on any thread.
    """

    def __init__(
        self, name: str, schema: pa.Schema, parts: Iterator[UnparsedPart], size: int | None
    ) -> None:
        self.name, self.schema, self.parts, self.size = name, schema, parts, size
        self.blank_rows: list[int] = []  # for each part, the rows of bare separators left out
        self.rest: TableSource | None = None  # of a live stream, from where it gained a column

    def parse(self, part: UnparsedPart) -> pa.RecordBatch:
        return part.data

    def lines(self, part: UnparsedPart, rows: int) -> Integers | None:
        """The line on which each of a part's rows starts."""
        return None

    def place(self, part: UnparsedPart, rows: int, row: int, before: int) -> str:
        """Where a part's `row` is, for a message. The part has `rows`, and `before` came
        before it.
        """
        lines = self.lines(part, rows)
        return place(self.name, before + row, None if lines is None else lines[row])

    def batches(
        self, work: Callable[[pa.RecordBatch], Result], budget: Budget
    ) -> Iterator[tuple[Result, UnparsedPart]]:
        """The result of `work` on each batch, in order. It runs on this machine's threads."""

        def read(_: None, part: UnparsedPart) -> tuple[UnparsedPart, int, Any]:
            batch = self.parse(part)
            try:
                return part, batch.num_rows, work(batch) if batch.num_rows else None
            except CellError as error:
                return part, batch.num_rows, error

        before, threads = 0, Budget(jobs=budget.threads)
        for part, rows, result in map_blocks(read, None, self.parts, threads, attrgetter("pauses")):
            if isinstance(result, CellError):
                where = self.place(part, rows, result.row, before)
                column = f", column {result.column}" if result.column else ""
                raise FileError(f"{where}{column}: {result.message}", result.remedy)
            before += rows
            if rows:
                yield result, part
        if self.blank_rows:
            skipped = counted(sum(self.blank_rows), "empty row")
            note(f"Skipped {skipped}. For a case with nothing observed, write NA or ?.")


def place(name: str, row: int, line: int | None) -> str:
    return f"{name}, row {row + 1}" if line is None else f"{name}, line {line} (row {row + 1})"


def rows_per_batch(columns: int) -> int:
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // max(1, columns)))


def batch_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[UnparsedPart]:
    done = 0
    for batch in batches:
        done += batch.num_rows
        yield UnparsedPart(batch, 0, done)


def table_parts(table: pa.Table) -> Iterator[UnparsedPart]:
    """The table in parts of about equal size."""
    count = ceil(table.num_rows / rows_per_batch(table.num_columns))
    step = ceil(table.num_rows / count) if count else 1
    return batch_parts(
        one_batch(table.slice(start, step)) for start in range(0, table.num_rows, step)
    )


def one_batch(table: pa.Table) -> pa.RecordBatch:
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def without_json(column: pa.Array) -> pa.Array:
    """A column of JSON as plain text, in which a string has no quotes. Any other stays as it is."""
    if not isinstance(column.type, pa.JsonType):
        return column
    coded = column.storage.dictionary_encode()
    texts = [json.loads(text) if text[:1] == '"' else text for text in coded.dictionary.to_pylist()]
    plain = pa.array([text.encode(errors="replace") for text in texts], pa.string())
    return plain.take(coded.indices)
