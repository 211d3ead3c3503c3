"""A column's cells as dates. The column as a whole says whether the day or the month is first."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pyarrow as pa

from bnq.data.source import CellError
from bnq.model.dates import MICROSECONDS_PER_DAY, WRITE_ISO, DateText, read_date
from bnq.model.factors import Floats, Integers

_DAY_FIRST, _MONTH_FIRST = 0, 1  # as in a DateText
_EXAMPLE = b"bnq.date"  # in a field's metadata: a date that shows the order of the whole column
# A date in which the day is above 12, and so cannot be the month.
_SHOWS_ORDER = r"\b(?:(?:1[3-9]|[23]\d)[-/.] ?\d\d?|\d\d?[-/.] ?(?:1[3-9]|[23]\d))[-/.] ?\d{4}\b"


def holds_dates(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def with_date_orders(table: pa.Table) -> pa.Table:
    """With each column's order of day and month noted, so that any part of its rows has it."""
    import pyarrow.compute as pc

    for position, field in enumerate(table.schema):
        column = table[position]
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if kind in (pa.string(), pa.large_string()):
            texts = column.cast(kind).unique()
            for text in texts.filter(pc.match_substring_regex(texts, _SHOWS_ORDER))[:1].to_pylist():
                noted = field.with_metadata((field.metadata or {}) | {_EXAMPLE: text})
                table = table.set_column(position, noted, column)
    return table


class DateReader:
    """Reads one column, and remembers from block to block which order its dates have shown."""

    def __init__(self, field: pa.Field) -> None:
        self._examples: dict[int, str] = {}  # for each order, a date that fits only that one
        text = (field.metadata or {}).get(_EXAMPLE, b"").decode()
        if date := read_date(text):
            self._remember(text, date)

    def days(self, values: pa.Array, picks: Integers, title: str) -> Floats:
        """Each of a column's distinct values as a number of days, or NaN if it is no date."""
        # Arrow reads ISO dates far quicker, if none of them has a zone or if all have one.
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                if holds_dates(values.type) or pa.types.is_string(values.type):
                    times = values.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
                    microseconds: Floats = np.asarray(times.cast(pa.float64(), safe=False))
                    return microseconds / MICROSECONDS_PER_DAY
        used = np.flatnonzero(np.bincount(picks, minlength=len(values) + 1)[:-1])
        try:
            texts = dict(zip(used.tolist(), values.take(used).cast(pa.string()).to_pylist()))
        except pa.ArrowInvalid:  # Bytes that are no text are no dates either.
            return np.full(len(values), np.nan)
        dates = {value: date for value, text in texts.items() if text and (date := read_date(text))}

        def refusal(value: int, cause: str) -> CellError:
            return CellError(int((picks == value).argmax()), title, f"{cause} {WRITE_ISO}")

        for value, date in dates.items():
            if date.has_short_year:
                raise refusal(value, date.doubt(texts[value]))
            self._remember(texts[value], date)
            if len(self._examples) > 1:
                day_first, month_first = self._examples[_DAY_FIRST], self._examples[_MONTH_FIRST]
                raise refusal(value, f"{day_first} has the day first, and {month_first} the month.")
        days, orders = np.full(len(values), np.nan), list(self._examples)
        for value, date in dates.items():
            if not orders and (doubt := date.doubt(texts[value])):
                raise refusal(value, f"{doubt} No other date in the column settles that.")
            days[value] = date.month_first if _MONTH_FIRST in orders else date.day_first
        return days

    def _remember(self, text: str, date: DateText) -> None:
        if date.day_first is None:
            self._examples.setdefault(_MONTH_FIRST, text.strip())
        elif date.month_first is None:
            self._examples.setdefault(_DAY_FIRST, text.strip())
