"""JSON Lines. The first part settles the columns and their types.

A column whose values no plain type would keep as they were typed holds their JSON text.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.data.files.text import Text
from bnq.data.source import TableSource, UnparsedPart
from bnq.errors import FileError
from bnq.files import decoded
from bnq.model.factors import Integers

_PART_BYTES = 1 << 22
_JSON = pa.json_()


class _DecimalText(str):
    """A number with a point or an exponent, as it was typed."""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


_DECODER = json.JSONDecoder(
    parse_float=_DecimalText, parse_constant=lambda _: None, object_pairs_hook=_without_repeats
)


def read_json_lines(text: Text) -> TableSource:
    parts = text.parts(0, 1, _PART_BYTES, lambda data: data.rfind(b"\n") + 1)
    records = (part._replace(data=dict(_records(part, text.name))) for part in parts)
    return _JsonLines(text, records, [], text.is_paused)


class _JsonLines(TableSource):
    """Each part's data are its records, by line. In a live stream any value or key may follow."""

    def __init__(
        self, text: Text, parts: Iterator[UnparsedPart], names: list[str], is_live: bool
    ) -> None:
        first = next(parts)
        records = first.data.values()
        names = list(dict.fromkeys(chain(names, *records)))
        types = [
            _JSON if is_live else _type_of([record.get(name) for record in records])
            for name in names
        ]

        def until_a_new_key() -> Iterator[UnparsedPart]:
            for part in chain([first], parts):
                line = next(
                    (number for number, record in part.data.items() if record.keys() - known), None
                )
                if line and is_live:
                    self.rest = _JsonLines(text, chain([part], parts), names, is_live)
                    return
                if line:
                    key = min(part.data[line].keys() - known)
                    raise FileError(
                        f"{self.name}, line {line}: The key {key!r} first appears here, after the "
                        "columns were settled. Give it on the first line, with the value null."
                    )
                yield part

        known, titles = set(names), [name.encode(errors="replace") for name in names]
        super().__init__(text.name, pa.schema(zip(titles, types)), until_a_new_key(), text.size)
        self._keys = names

    def parse(self, part: UnparsedPart) -> pa.RecordBatch:
        try:
            columns = list(map(partial(self._column, part.data), self._keys, self.schema.types))
        except (UnicodeError, RecursionError):
            raise FileError(
                f"{self.name} holds half of a \\u surrogate pair, or a value that is nested too "
                "deeply. Remove it."
            ) from None
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def lines(self, part: UnparsedPart, rows: int) -> Integers:
        return np.array(list(part.data))

    def _column(self, records: dict[int, Any], name: str, kind: pa.DataType) -> pa.Array:
        values = [record.get(name) for record in records.values()]
        if kind in (_JSON, pa.string()):
            as_is = (type(None),) if kind == _JSON else (type(None), str)
            return pa.array([v if type(v) in as_is else _as_typed(v) for v in values], kind)
        for line, value in zip(records, values if _type_of(values) != kind else ()):
            if value is not None and not _fits(value, kind):
                raise FileError(
                    f"{self.name}, line {line}: {name!r} is {_as_typed(value)[:60]} here, which "
                    f"the {kind} values above have no room for. Keep to one type, or quote them."
                )
        return pa.array([float(v) if type(v) is _DecimalText else v for v in values], kind)


def _records(part: UnparsedPart, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(decoded(part.data, name, None, part.line).split("\n"), part.line):
        if not text.strip():
            continue
        try:
            record = _DECODER.decode(text)
        except KeyError as key:
            raise FileError(
                f"{name}, line {line}: The key {key} is given twice. Keep one."
            ) from None
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise FileError(
                f"{name}, line {line}: This is not a JSON object: {text[:60]!r}. "
                "Write one whole object on each line."
            )
        yield line, record


def _type_of(values: list[Any]) -> pa.DataType:
    """The plain Arrow type that keeps all these values as they were typed, or else JSON."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.string()
    if not (kinds <= {int, _DecimalText} or kinds == {bool}):
        return _JSON
    distinct = set(values) - {None}
    # A float must also print the same digits, but for exponents, as in 1e-7 and 1e-07.
    if all(
        repr(float(v)).split("e")[0] == v.split("e")[0] for v in distinct if type(v) is _DecimalText
    ):
        for kind in (pa.bool_(), pa.int64(), pa.float64()):
            if all(_fits(value, kind) for value in distinct):
                return kind
    return _JSON


def _fits(value: Any, kind: pa.DataType) -> bool:
    """Whether the type holds the value without rounding it."""
    if type(value) is int:
        if kind == pa.int64():
            return abs(value) < 2**63
        return kind == pa.float64() and abs(value) <= 2**53
    if type(value) is _DecimalText:
        with suppress(ArithmeticError):
            return bool(kind == pa.float64() and Decimal(repr(float(value))) == Decimal(value))
    return type(value) is bool and kind == pa.bool_()


def _as_typed(value: Any) -> str:
    """The value as JSON, with each number as it was typed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_typed(k)}: {_as_typed(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_typed, value)) + "]"
    return str(value) if isinstance(value, _DecimalText) else json.dumps(value)
