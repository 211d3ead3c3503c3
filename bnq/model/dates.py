"""Dates as numbers: days since 1970-01-01, with the time of day as a fraction.

A time with a zone counts in UTC, and one without counts as it is written.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

DATE_UNIT = "days since 1970-01-01"  # a scale with this unit holds dates
MICROSECONDS_PER_DAY = 86_400_000_000
WRITE_ISO = "Write dates with the year first, as in 2020-03-14."
ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]*[0-9](?:Z|[-+][0-9]{2}:[0-9]{2})?)?"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _MONTH_NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR, _ANY_YEAR = r"(?P<year>[12]\d{3})", r"(?P<year>[12]\d{3}|\d\d)"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?)?"
)
# In turn: 2020-03-14, 14.03.2020, 14/03/20, 14 March 2020, March 14 2020, 2020-03, March 2020.
_LAYOUTS = (
    rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark){_DAY}{_TIME}",
    rf"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<second>\d\d?)(?P=mark){_YEAR}{_TIME}",
    rf"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d\d){_TIME}",
    rf"{_DAY}\.?[- /]?{_MONTH_NAME},?[- /]?{_ANY_YEAR}{_TIME}",
    rf"{_MONTH_NAME}[- ]{_DAY},?[- ]{_ANY_YEAR}{_TIME}",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_MONTH_NAME}[- ]{_YEAR}",
)


class Date(float):
    """A number that was typed as a date, and is written back as one."""


class DateText(NamedTuple):
    """What a text means in a column that puts the day first, and in one that puts the month first.

    None stands for no date. Both are the same where the text itself settles the order.
    """

    day_first: float | None
    month_first: float | None
    has_short_year: bool = False

    def doubt(self, text: str) -> str:
        """Why the text has no one meaning on its own, or nothing if it has."""
        if self.has_short_year:
            return f"{text.strip()} has a year of two digits, which leaves the century open."
        if self.day_first is None or self.month_first in (None, self.day_first):
            return ""
        both = " or ".join(spelt_date(days) for days in self[:2] if days is not None)
        return f"{text.strip()} could be {both}, with the day or the month first."


def read_date(text: str) -> DateText | None:
    """None if the text is no date. A month without a day stands for its first day."""
    text = " ".join(text.lower().split())
    for layout in _LAYOUTS:
        if match := re.fullmatch(_WEEKDAY + layout, text, re.ASCII):
            parts = match.groupdict("")
            if "first" in parts:
                day_first = _days(parts, parts["second"], parts["first"])
                month_first = _days(parts, parts["first"], parts["second"])
            else:
                day_first = month_first = _days(parts, parts["month"], parts.get("day", "1"))
            if day_first is not None or month_first is not None:
                return DateText(day_first, month_first, len(parts["year"]) == 2)
    return None


def days_of(text: str) -> float | None:
    """The number of a date that has just one meaning."""
    date = read_date(text)
    if date is None or date.doubt(text):
        return None
    return date.month_first if date.day_first is None else date.day_first


def spelt_date(days: float) -> str:
    """The date as in ISO 8601, with no more of the time than it needs. Infinity stays a number."""
    with suppress(OverflowError):
        moment = datetime(1970, 1, 1) + timedelta(days=days)
        return moment.isoformat().removesuffix("T00:00:00")
    return repr(float(days))


def rounded(days: float, seconds: float) -> float:
    """A date, rounded to a multiple of so many seconds. Its text reads back as just this number."""
    step = round(seconds * 1e6)
    return round(days * MICROSECONDS_PER_DAY / step) * step / MICROSECONDS_PER_DAY


def _days(parts: dict[str, str], month: str, day: str) -> float | None:
    """The number of the date that a layout matched, or None if the calendar has no such date."""
    if not month.isdigit():
        numbers = [n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(month)]
        month = str(numbers[0] if numbers else 0)
    hour = int(parts.get("hour") or 0)
    if half := parts.get("half"):
        hour = hour % 12 + (12 if half == "pm" else 0)
    time = f"{hour:02}{parts.get('rest') or ':00'}{parts.get('offset') or 'Z'}"
    try:
        moment = datetime.fromisoformat(f"{parts['year']:0>4}-{month:0>2}-{day:0>2}T{time}")
    except ValueError:
        return None
    return (moment - _EPOCH) / timedelta(days=1)
