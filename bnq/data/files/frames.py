"""Cases that are already in memory: data frames, Arrow tables, dicts and lists."""

import json
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

import pyarrow as pa

from bnq.data.arrow_types import plain_batch, plain_schema
from bnq.errors import QueryError


def to_table(cases: Any) -> pa.Table:
    """The cases as an Arrow table. A frame's index becomes columns, from which `to_pandas` restores
    it.
    """
    table = _as_arrow(cases)
    schema = plain_schema(table.schema)
    if schema.types == table.schema.types:
        return table
    batches = [plain_batch(batch, schema, "the cases") for batch in table.to_batches()]
    return pa.Table.from_batches(batches, schema)


def _as_arrow(cases: Any) -> pa.Table:
    if hasattr(type(cases), "collect_schema"):  # in pandas, a column is an attribute too
        cases = _polars_frame(cases)
    if isinstance(cases, list) and all(isinstance(row, Mapping) for row in cases):
        names = dict.fromkeys(name for row in cases for name in row)
        cases = {name: [row.get(name) for row in cases] for name in names}
    if not hasattr(cases, "items"):
        if not hasattr(cases, "__arrow_c_stream__"):
            raise QueryError(
                "The cases must be a pyarrow Table, a data frame, a dict of columns or the path of "
                f"a file, not {type(cases).__name__}."
            )
        try:
            table = pa.table(cases)
        except (pa.ArrowException, TypeError) as error:
            raise QueryError(
                f"The cases cannot be read as a table: {error}. Give named columns of text, "
                "numbers, Booleans or dates."
            ) from None
        return table.replace_schema_metadata(index_metadata(table.schema))
    pairs = list(cases.items())
    if any(
        isinstance(values, str | bytes | Mapping | Set) or not hasattr(values, "__len__")
        for _, values in pairs
    ):
        raise QueryError('Each column of the cases must be a list, as in {"A": ["a"]}.')
    if len({len(values) for _, values in pairs}) > 1:
        raise QueryError("The columns of the cases differ in length. Pad them with None.")
    try:
        table = pa.table(
            [_column_of(values) for _, values in pairs], [str(name) for name, _ in pairs]
        )
    except UnicodeError as error:
        raise QueryError(f"The cases hold invalid Unicode ({error}). Remove it.") from None
    return _with_index(table, cases) if hasattr(cases, "iloc") else table


def _polars_frame(cases: Any) -> Any:
    from polars.exceptions import PolarsError

    try:
        frame = cases.lazy().collect()
    except (PolarsError, OSError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")  # The query's plan follows.
        raise QueryError(
            f"Polars cannot work out the cases: {reason}. Correct the query, until its collect() "
            "gives a frame."
        ) from error
    for name, kind in frame.schema.items():
        if kind.is_object():  # Arrow would be given the objects' addresses
            raise QueryError(f"The column {name} holds Python objects. Convert it, or drop it.")
    return frame


def index_metadata(schema: pa.Schema) -> dict[str, str] | None:
    """What pandas needs to restore an index, without what it says of the other columns."""
    metadata = schema.pandas_metadata
    if not metadata:
        return None
    index_columns = [
        column
        for column in metadata["columns"]
        if column.get("field_name") in metadata["index_columns"]
    ]
    return {"pandas": json.dumps(metadata | {"columns": index_columns, "column_indexes": []})}


def is_index(title: str) -> bool:
    """Whether this is the name that Arrow gives to a frame's unnamed index."""
    return title.startswith("__index_level_")


def _with_index(table: pa.Table, frame: Any) -> pa.Table:
    # A level that is named like a column must not stand for that variable a second time.
    index = frame.iloc[:, :0].rename_axis(
        [None if str(name) in table.column_names else name for name in frame.index.names]
    )
    try:
        labels = pa.Table.from_pandas(
            index, preserve_index=True if any(index.index.names) else None
        )
    except (pa.ArrowException, TypeError):
        raise QueryError("The frame's index mixes types. Call reset_index(drop=True).") from None
    for position, field in enumerate(labels.schema):
        table = table.add_column(position, field, labels[position])
    return table.replace_schema_metadata(index_metadata(labels.schema))


def _column_of(values: Any) -> pa.Array:
    """Python values as a column. Intervals become text, and so do values of several types."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(type(values), "to_arrow"):  # a Polars Series
        return values.to_arrow()
    if hasattr(values, "cat") and values.cat.categories.dtype.name.startswith("interval"):
        values = values.cat.rename_categories(str)
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(values, from_pandas=True)
        if not getattr(column.type, "extension_name", "").startswith("pandas."):
            return column
    return pa.array(list(map(_text, values)), pa.string())


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return None
    is_json = isinstance(value, bool | list | dict)
    return json.dumps(value, default=str) if is_json else str(value)
