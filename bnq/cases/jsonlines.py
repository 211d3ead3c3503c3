"""JSON Lines. The first few megabytes settle the columns and their types.

A column whose values no plain type would keep as they were typed holds their JSON text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice, starmap
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.json

from bnq.cases.source import Part, Source, decoded, one_batch
from bnq.errors import FileError

if TYPE_CHECKING:
    from bnq.cases.opening import Text

_PART_BYTES = 1 << 22
_JSON = pa.json_()
# A float keeps any number with fewer digits than this, and a shorter exponent.
_LONG_NUMBER = re.compile(rb":\s*+(-?(?=[0-9.]{16}|[0-9.]++[eE][-+]?[0-9]{3})[-+.eE0-9]++)")


class _Fraction(float):
    """A number with a point or an exponent, which remembers how it was typed."""

    def __init__(self, text: str) -> None:
        self.text = text

    def is_shortest(self) -> bool:
        """Whether a float prints the same digits. Exponents may differ, as in 1e-7 and 1e-07."""
        return repr(self).partition("e")[0] == self.text.partition("e")[0]


_DECODER = json.JSONDecoder(parse_float=_Fraction, parse_constant=lambda _: None)


class JsonLines(Source):
    def __init__(self, text: Text) -> None:
        parts = starmap(Part, text.pieces(text.start, 1, _PART_BYTES, lambda d: d.rfind(b"\n") + 1))
        first = next(parts)
        super().__init__(text.name, pa.schema([]), chain([first], parts), text.size)
        columns: dict[str, list[Any]] = {}
        for _, record in self._records(first):
            for name, value in record.items():
                columns.setdefault(name, []).append(value)
        try:
            self.schema = pa.schema([(name, _type_of(values)) for name, values in columns.items()])
        except UnicodeError:
            raise self._bad_escape() from None

    def parse(self, part: Part) -> pa.RecordBatch:
        types = self.schema.types
        if _JSON in types:
            return self._parse_slowly(part)
        if pa.float64() in types and any(
            _is_rounded(number.decode()) for number in _LONG_NUMBER.findall(part.data)
        ):
            return self._parse_slowly(part)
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
        try:
            columns = [self._column(field.name, field.type, records) for field in self.schema]
        except UnicodeError:
            raise self._bad_escape() from None
        except RecursionError:
            raise FileError(f"{self.name} nests a value too deeply. Flatten it.") from None
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _column(
        self, name: str, kind: pa.DataType, records: list[tuple[int, dict[str, Any]]]
    ) -> pa.Array:
        values = [record.get(name) for _, record in records]
        if kind == _JSON:
            return pa.array([v if v is None else _as_typed(v) for v in values], kind)
        if kind == pa.string():
            values = [v if v is None or isinstance(v, str) else _as_typed(v) for v in values]
        elif kind != _type_of(values):
            for (line, _), value in zip(records, values):
                if value is not None and (misfit := _misfit(value, kind)):
                    raise FileError(
                        f"{self.name}, line {line}: {name!r} is {_as_typed(value)[:60]} here, and "
                        f"{misfit}"
                    )
        return pa.array(values, kind)

    def _bad_escape(self) -> FileError:
        return FileError(f"{self.name} holds half of a \\u surrogate pair. Remove it.")

    def _records(self, part: Part) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(decoded(part, self.name).split("\n"), part.line):
            if not text.strip():
                continue
            try:
                record = _DECODER.decode(text)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise FileError(
                    f"{self.name}, line {line}: This is not a JSON object: {text[:60]!r}. "
                    "Write one whole object on each line."
                )
            yield line, record


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.string()
    if kinds == {bool}:
        return pa.bool_()
    values = [value for value in values if value is not None]
    if kinds == {int} and min(values) >= -(2**63) and max(values) < 2**63:
        return pa.int64()
    return pa.float64() if all(map(_is_exact_float, values)) else _JSON


def _misfit(value: Any, kind: pa.DataType) -> str | None:
    """Why a column that is already settled cannot take the value, if it cannot."""
    if kind == pa.float64() and type(value) in (int, _Fraction):
        if _is_exact_float(value) or (type(value) is _Fraction and not _is_rounded(value.text)):
            return None
        return "the floats above have no room for its digits. Quote it, and the first one too."
    if _type_of([value]) == kind:
        return None
    return f"held only {kind} values above. Keep to one type, with null for no value."


def _is_rounded(number: str) -> bool:
    """Whether the number would come back from a float with another value, or is none."""
    try:
        return (printed := repr(float(number))) != number and Decimal(printed) != Decimal(number)
    except (ValueError, ArithmeticError):
        return True


def _is_exact_float(value: Any) -> bool:
    if isinstance(value, _Fraction):
        return value.is_shortest()
    return type(value) is int and abs(value) <= 2**53


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_typed(k)}: {_as_typed(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_typed, value)) + "]"
    return value.text if isinstance(value, _Fraction) else json.dumps(value)
