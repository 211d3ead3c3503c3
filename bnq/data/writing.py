"""Record batches as CSV, TSV, JSON Lines or Parquet, in constant memory.

Text is made a column at a time, never a cell at a time. Neighbouring dictionary columns are fused:
every combination of their cells is spelt once, and a row just picks one.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnq.data.source import without_json
from bnq.errors import FileError, listing
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks
from bnq.text import printable, spreadsheet_text

_SEPARATORS = {"csv": ",", "tsv": "\t"}
_MOST_COMBINATIONS = 4096
_FEW_VALUES = 8  # Python spells this many sooner than the array functions start
_CELLS_AT_ONCE = 1 << 20
_PARQUET_GROUP_BYTES = 16 << 20
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"'=@+-\t\r"))
_NEEDS_JSON_ESCAPE = np.isin(np.arange(256), [*range(32), *b'"\\', *range(127, 256)])


class _Punctuation(NamedTuple):
    """The text that stands around the cells in one format."""

    separator: str | None  # None for JSON
    before: list[str]  # what precedes each column's cell
    end: str
    null: str
    for_terminal: bool


def write_rows(
    stream: IO[bytes],
    format: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    threads: int = 1,
) -> None:
    """Write the batches as "csv", "tsv", "json" or "parquet". Dictionary columns are the fastest.

    Nothing is written until the first batch has arrived, so an early error leaves no stray header.
    """
    for name, count in Counter(schema.names).items():
        if count > 1 and format not in _SEPARATORS:
            raise FileError(
                f"{count} columns are named {name!r}, and {format} output would keep only one. "
                "Rename them, or write CSV."
            )
    if format != "json":
        batches = _with_fixed_columns(schema, batches)
    if format == "parquet":
        _write_parquet(stream, schema, batches)
        return
    style, header = _style(format, schema.names, stream.isatty()), b""
    if style.separator is not None:
        titles = [_spelt(name, style) for name in schema.names]
        header = (style.separator.join(titles) + "\n").encode()
    step = max(1024, _CELLS_AT_ONCE // len(schema))
    for batch in batches:
        if batch.num_columns != len(style.before):
            style = _style(format, batch.schema.names, style.for_terminal)
        parts = (batch.slice(start, step) for start in range(0, batch.num_rows, step))
        for text in map_blocks(_lines, style, parts, Budget(jobs=threads)):
            stream.write(header)
            stream.write(text)
            header = b""
        stream.flush()  # the next batch may wait for more input
    stream.write(header)


def _with_fixed_columns(schema: pa.Schema, batches: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    """The batches, if none gains a column. Only JSON Lines could take one."""
    for batch in batches:
        if batch.num_columns != len(schema):
            new = [name for name in batch.schema.names if name not in schema.names]
            raise FileError(
                f"The key {listing(new)} first appears after the header was written.",
                "Give it in the first row, with the value null, or ask for {format:json}.",
            )
        yield batch


def _style(format: str, names: list[str], for_terminal: bool) -> _Punctuation:
    if format == "json":
        keys = [
            ("{" if position == 0 else ", ") + f"{json.dumps(name)}: "
            for position, name in enumerate(names)
        ]
        return _Punctuation(None, keys, "}\n", "null", for_terminal)
    separator = _SEPARATORS[format]
    null = '""' if len(names) == 1 else ""  # readers skip an empty line
    return _Punctuation(separator, ["", *[separator] * (len(names) - 1)], "\n", null, for_terminal)


def _lines(style: _Punctuation, batch: pa.RecordBatch) -> memoryview:
    pieces = list(_pieces(style, batch))
    return memoryview(_bytes(pc.binary_join_element_wise(*pieces, style.end, ""))[0])


def _pieces(style: _Punctuation, batch: pa.RecordBatch) -> Iterator[Any]:
    """Arrays of text, and constants, which make up the lines when joined.

    `fused` holds the spellings of the latest run of dictionary columns. `picks` has each row's
    place among their `count` combinations.
    """
    most = min(_MOST_COMBINATIONS, batch.num_rows // 4)
    fused: list[tuple[str, ...]] = []
    picks: Any = None
    count = 1
    for before, column in zip(style.before, batch.columns):
        size = most + 1  # A column that is no dictionary counts as too varied to fuse.
        if pa.types.is_dictionary(column.type):
            size = len(column.dictionary) + (1 if column.null_count else 0)
        if fused and count * size > most:
            yield _combinations(tuple(fused)).take(picks)
            fused, count = [], 1
        if size > most:
            yield from (before, _cells(column, style))
            continue
        texts = [*_spellings(column.dictionary, style), style.null][:size]
        codes = column.indices.cast(pa.int16(), safe=False)
        column_picks = (codes.fill_null(size - 1) if codes.null_count else codes).to_numpy()
        picks = picks * size + column_picks if fused else column_picks
        fused.append(tuple([before + text for text in texts]))
        count *= size
    if fused:
        yield _combinations(tuple(fused)).take(picks)


def _spellings(dictionary: pa.Array, style: _Punctuation) -> list[str]:
    if len(dictionary) <= _FEW_VALUES and dictionary.type == pa.string():
        return [
            style.null if text is None else _spelt(text, style) for text in dictionary.to_pylist()
        ]
    return list(_cells(dictionary, style).to_pylist())


@lru_cache(64)
def _combinations(columns: tuple[tuple[str, ...], ...]) -> pa.Array:
    texts = [""]
    for column in columns:
        texts = [text + cell for text in texts for cell in column]
    return pa.array(texts, pa.string())


def _cells(column: pa.Array, style: _Punctuation) -> pa.Array:
    """Each cell as it stands in the output."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        cells = _cells(column.dictionary, style).take(column.indices)
    elif pa.types.is_floating(kind) and style.separator is None:
        column = column.cast(pa.float64())
        cells = pc.if_else(pc.is_finite(column), column.cast(pa.string()), None)
    elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        cells = column.cast(pa.string())
    elif isinstance(kind, pa.JsonType) and style.separator is None:
        cells = pc.replace_substring_regex(column.storage.cast(pa.string()), "[\r\n]", " ")
    elif pa.types.is_nested(kind) and style.separator is None:
        cells = as_text(column)
    else:
        cells = _escaped(as_text(column), style)
    return cells.fill_null(style.null) if cells.null_count else cells


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings; lists and records become JSON."""
    try:
        return without_json(column).cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        spell = _json_text if pa.types.is_nested(column.type) else str
        column = column.cast(_printable_type(column.type))
        return pa.array([v if v is None else spell(v) for v in column.to_pylist()], pa.string())


def _printable_type(kind: pa.DataType) -> pa.DataType:
    """With text for the times inside lists and records, since Python has no nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_printable_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_printable_type(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) and not pa.types.is_interval(kind) else kind


def _json_text(value: Any) -> str:
    return json.dumps(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def _escaped(texts: pa.Array, style: _Punctuation) -> pa.Array:
    """The texts as cells. A scan of the bytes finds the few that need care, and only those meet
    Python.
    """
    data, offsets = _bytes(texts)
    if style.separator is None:
        cells = pc.binary_join_element_wise('"', texts, '"', "")
        marks = _NEEDS_JSON_ESCAPE.take(data)
    else:
        cells = texts
        marks = (data == ord(style.separator)) | (data == ord('"')) | (data < 32)
        if style.for_terminal:
            marks |= data >= 127
        starts = offsets[:-1][offsets[:-1] < offsets[1:]]
        marks[starts] |= _MAY_START_FORMULA.take(data[starts])
    if not marks.any():
        return cells
    needs_care = np.zeros(len(texts), bool)
    needs_care[np.searchsorted(offsets, np.flatnonzero(marks), "right") - 1] = True
    awkward = texts.filter(needs_care).dictionary_encode()
    spelt = pa.array([_spelt(text, style) for text in awkward.dictionary.to_pylist()], pa.string())
    return pc.replace_with_mask(cells, needs_care, spelt.take(awkward.indices))


def _spelt(text: str, style: _Punctuation) -> str:
    """One text as a cell, with the quotes and escapes that it needs."""
    if style.separator is None:
        return json.dumps(text)
    text = printable(spreadsheet_text(text)) if style.for_terminal else spreadsheet_text(text)
    if style.separator in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def _bytes(texts: pa.Array) -> tuple[Any, Any]:
    """The bytes of all the strings, without a copy, and where each string starts among them."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def _write_parquet(stream: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    try:
        writer = parquet.ParquetWriter(stream, schema)
    except pa.ArrowNotImplementedError as error:
        raise FileError(f"Parquet cannot hold one of the columns: {error}. Write CSV.") from None
    with writer:
        group: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size > _PARQUET_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group, schema))
