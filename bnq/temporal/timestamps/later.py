"""The times of a forecast's rows, in the type of the log's own column."""

from __future__ import annotations

import re
from calendar import monthrange
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnq.errors import QueryError
from bnq.temporal.timestamps.clock import Clock
from bnq.temporal.timestamps.durations import DAY, Duration

_EPOCH = datetime(1970, 1, 1)
# Its groups are the whole zone after a time of day, and its offset's sign, hours and minutes.
_ZONE = re.compile(r"(?i):[0-9.,]+(?: ?[ap]m)?( ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?)$")


def later_cells(clock: Clock, ahead: int) -> pa.Array:
    """The `ahead` times after each sequence's last. Text is written with the year first."""
    kind, every = clock.field.type, clock.every
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if not every.unit:
        numbers = np.add.outer(clock.latest, every.length * np.arange(1, ahead + 1))
        return pa.array([f"{number:.15g}" for number in numbers.ravel()])
    spans = list(zip(clock.earliest.tolist(), clock.latest.tolist()))
    try:
        if pa.types.is_temporal(kind):
            return _typed_times(spans, every, ahead, kind)
        texts = [str(cell.as_py()).strip().strip('"') for cell in clock.latest_cells]
        return pa.array(
            [cell for span, text in zip(spans, texts) for cell in _texts(span, every, ahead, text)]
        )
    except (OverflowError, ValueError):
        raise QueryError(
            f"The column {clock.field.name}, of type {kind}, cannot hold the times of this "
            "forecast.",
            "Lower {ahead}, or convert the column to text.",
        ) from None


def _typed_times(
    spans: list[tuple[float, float]], every: Duration, ahead: int, kind: pa.DataType
) -> pa.Array:
    """For a column of dates or timestamps. A span is a sequence's first and last time."""
    # A day later is the same time on the wall, even if the clocks have changed.
    zone = getattr(kind, "tz", None) if every.months or not every.length % DAY else None
    ends = pa.array((np.ravel(spans) * 1e6).round().astype(np.int64), pa.timestamp("us", zone))
    moments = (pc.local_timestamp(ends) if zone else ends).to_pylist()
    firsts_and_lasts = zip(moments[::2], moments[1::2])
    later = pa.array(
        [time for span in firsts_and_lasts for time in _moments_after(*span, every, ahead)]
    )
    if pa.types.is_date(kind) and not every.months and every.length % DAY:
        raise ValueError("A date cannot hold a part of a day.")
    if zone:
        later = pc.assume_timezone(later, zone, ambiguous="earliest", nonexistent="latest")
    return later.cast(kind)


def _texts(span: tuple[float, float], every: Duration, ahead: int, last_cell: str) -> list[str]:
    """The times as text, in the last cell's zone and with no less of the time of day than it."""
    zone, offset = "", 0
    if match := _ZONE.search(last_cell):
        zone = match[1]
        if match[2]:
            offset = int(f"{match[2]}1") * (3600 * int(match[3]) + 60 * int(match[4] or 0))
    first, last = (_EPOCH + timedelta(seconds=seconds + offset) for seconds in span)
    moments = _moments_after(first, last, every, ahead)
    if ":" not in last_cell and (every.months or not every.length % DAY):
        is_month = every.months and re.fullmatch(r"\d{4}-\d\d", last_cell)
        return [
            moment.date().isoformat()[: len("2000-01") if is_month else None] for moment in moments
        ]
    has_seconds = re.search(r"(?<![-+\d])\d\d?:\d\d:\d\d", last_cell) or every.length % 60
    separator = "T" if re.search(r"\dT\d", last_cell) else " "
    return [m.isoformat(separator, "auto" if has_seconds else "minutes") + zone for m in moments]


def _moments_after(first: datetime, last: datetime, every: Duration, ahead: int) -> list[datetime]:
    """The moments that follow the `last`. Steps of months keep to one day of the month."""
    if not every.months:
        return [last + timedelta(seconds=every.length * step) for step in range(1, ahead + 1)]
    day = last.day
    # A short month may have cut the usual day short, and then the first row still shows it.
    if _ends_month(last):
        day = 31 if _ends_month(first) else max(first.day, last.day)
    moments = []
    for step in range(1, ahead + 1):
        year, month = divmod(12 * last.year + last.month - 1 + step * every.months, 12)
        moments.append(last.replace(year, month + 1, min(day, monthrange(year, month + 1)[1])))
    return moments


def _ends_month(moment: datetime) -> bool:
    return moment.day == monthrange(moment.year, moment.month)[1]
