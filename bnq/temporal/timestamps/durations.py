"""The length of a step, as in 90s, 15min, 1d or 3mo."""

from __future__ import annotations

import re
from datetime import timedelta
from math import isclose
from typing import NamedTuple

import numpy as np

from bnq.errors import QueryError
from bnq.model.factors import Floats, Integers

DAY = 86_400.0
_MONTH = 365.2425 * DAY / 12  # on average, which is near enough to count the months in a gap
# From the longest unit to the shortest: its seconds, and its other spellings.
_UNITS = {
    "y": (12 * _MONTH, "yr year"),
    "mo": (_MONTH, "mon month"),
    "w": (7 * DAY, "wk week"),
    "d": (DAY, "day"),
    "h": (3600.0, "hr hour"),
    "min": (60.0, "min minute"),
    "s": (1.0, "sec second"),
    "ms": (0.001, "millisecond"),
}
_UNIT_NAMED = {unit: unit for unit in _UNITS} | {
    word + ending: unit
    for unit, (_, words) in _UNITS.items()
    for word in words.split()
    for ending in ("", "s")
}
_DURATION = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?|\.[0-9]{1,15})? ?([A-Za-z]*)")


class Duration(NamedTuple):
    """Without a unit it is for a column of numbers, such as years or the seconds since 1970."""

    amount: float
    unit: str

    def __str__(self) -> str:
        return f"{self.amount:.12g}{self.unit}"

    @property
    def length(self) -> float:
        """In seconds, or else in whatever the column's numbers count."""
        return self.amount * _UNITS[self.unit][0] if self.unit else self.amount

    @property
    def months(self) -> int:
        """How many calendar months it is, or 0 if it has a fixed length."""
        return round(self.length / _MONTH) if self.unit in ("y", "mo") else 0

    def is_same(self, other: Duration) -> bool:
        return bool(self.unit) == bool(other.unit) and isclose(self.length, other.length)


def duration_of(every: object) -> Duration:
    """Reads a text such as 15min, a bare number or a `timedelta`."""
    text = f"{every.total_seconds():f}s" if isinstance(every, timedelta) else str(every).strip()
    match = _DURATION.fullmatch(text)
    if match and match[2] in ("m", "M", "MS"):
        raise QueryError(
            f"The step {text} has two readings. Write min for minutes, mo for months or ms for "
            "milliseconds."
        )
    if text and match and (not match[2] or match[2].lower() in _UNIT_NAMED):
        duration = Duration(float(match[1] or 1), _UNIT_NAMED.get(match[2].lower(), ""))
        if duration.unit in ("y", "mo") and not isclose(duration.months * _MONTH, duration.length):
            raise QueryError(f"The step {text} is no whole number of months. Write it in days.")
        if duration.amount > 0:
            return duration
    raise QueryError(
        f"{text[:40]!r} is no length for a step. Write a number above 0 and one of the units "
        f"{', '.join(reversed(_UNITS))}, as in 15min."
    )


def spelt_gap(gap: float, has_unit: bool = True, slack: float = 0.04) -> Duration:
    """In the longest unit of which the gap is a whole number, give or take the `slack`."""
    if not has_unit:
        return Duration(float(f"{gap:.4g}"), "")
    for unit, (seconds, _) in _UNITS.items():
        count = round(gap / seconds)
        if count and abs(gap / seconds - count) < slack:
            return Duration(count, unit)
    return Duration(float(f"{gap:.6g}"), "s")


def usual_gap(times: Floats, sequences: Integers) -> float | None:
    """The median time from one row to the next in its sequence, if any time passes."""
    order = np.lexsort((times, sequences))
    gaps = np.diff(times[order])[np.diff(sequences[order]) == 0]
    gaps = gaps[gaps > 0]
    return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else None
