"""From a column of times to steps.

A row comes as many steps after the one before it as fit into the time between them, to the nearest
whole number. Rounding each gap, where one could lay a grid from the first row, lets a logger's
clock jitter and drift, and lets a day have 23 or 25 hours.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from bnq.data.coding import encoded, numbers_in
from bnq.data.date_cells import DateReader
from bnq.data.source import CellError
from bnq.errors import QueryError, note
from bnq.model.dates import WRITE_ISO, spelt_date
from bnq.model.factors import Floats, Integers
from bnq.temporal.timestamps.durations import DAY, Duration, spelt_gap, usual_gap

_JITTER = 0.25  # of a step: by so much may a gap miss a whole number of steps
_JITTER_OF_GAP = 0.05  # After a long gap, a logger may well start again at any moment.
_FEWEST_ROWS = 10  # that show what gap is usual
_SAME_PACE = 0.1  # of a step: by so much may the usual gap differ from it without a note
_HOUR = 3600.0
_CLOCKS_CHANGE_BEFORE = 4 * _HOUR  # in the morning


class Clock:
    """Reads the times of one log, and remembers how far each of its sequences has come."""

    def __init__(self, field: pa.Field, every: Duration) -> None:
        self.field, self.every = field, every
        self._dates = DateReader(field)
        self._arranged = np.empty(0)  # each sequence's time at its latest step so far
        # For each sequence, among all the rows that have been read: its first and last times, and
        # the cell that holds the last.
        self.earliest, self.latest = np.empty(0), np.empty(0)
        self.latest_cells: list[Any] = []

    def read(self, column: pa.Array, sequences: Integers) -> Floats:
        """Each row's time, in seconds since 1970 or else as the number that is written."""
        if self.every.unit:
            times = seconds_in(column, self.field.name, self._dates)
        else:
            times = numbers_in(column)
        if not (is_time := np.isfinite(times)).all():
            raise self._no_time(column, int(is_time.argmin()))
        if not self.latest_cells:
            self._note_another_pace(times, sequences)
        unmet = max(int(sequences.max()) + 1 - len(self.latest), 0)
        self.earliest = np.append(self.earliest, np.full(unmet, np.inf))
        self.latest = np.append(self.latest, np.full(unmet, -np.inf))
        self._arranged = np.append(self._arranged, np.zeros(unmet))
        self.latest_cells += [None] * unmet
        np.minimum.at(self.earliest, sequences, times)
        np.maximum.at(self.latest, sequences, times)
        rows = np.flatnonzero(times == self.latest[sequences])
        for sequence, cell in zip(sequences[rows].tolist(), column.take(rows)):
            self.latest_cells[sequence] = cell
        return times

    def advances(
        self, times: Floats, firsts: Integers, sequences: Integers, is_new: Integers
    ) -> tuple[Integers, Floats]:
        """For rows that stand by sequence: the steps and the time since the row before.

        A row that lies between two steps gets 0 steps. A new sequence starts at its first row.
        """
        gaps = np.diff(times, prepend=0)
        gaps[firsts] = np.where(
            is_new, self.every.length, times[firsts] - self._arranged[sequences]
        )
        self._arranged[sequences] = times[np.append(firsts[1:], len(times)) - 1]
        steps = np.clip(gaps / self.every.length, -1, 2.0**53)
        is_whole = abs(steps - np.rint(steps)) < np.maximum(_JITTER, _JITTER_OF_GAP * steps)
        return np.where(is_whole, np.rint(steps), 0).astype(int), gaps

    def fault(self, time: float, gap: float, has_sequences: bool) -> tuple[str, str]:
        """Why a row that comes `gap` after the one before it has no step, and the remedy."""
        this, before = self.spelt(time), self.spelt(time - gap)
        by = "" if has_sequences else ", or name the column that tells sequences apart with {by}"
        clocks = ""
        is_small_hours = max(time % DAY, self.every.length) < _CLOCKS_CHANGE_BEFORE
        if self.every.unit and -_HOUR <= gap <= 0 and is_small_hours:
            clocks = " If the clocks went back, write the times with their offsets, or in UTC."
        if gap < 0:
            return (
                f"{this} comes before {before}, the time of an earlier row.",
                f"Sort the rows by time{by}.{clocks}",
            )
        if gap == 0:
            return f"Two rows have the time {this}.", f"Keep one row for each step{by}.{clocks}"
        apart = f"{this} is {spelt_gap(gap, bool(self.every.unit), slack=1e-6)} after {before}"
        if gap < self.every.length / 2:
            return (
                f"{apart}, so two rows fall in one step of {self.every}.",
                f"Keep one row for each step, or lower {{every}}{by}.",
            )
        return (
            f"{apart}, which is no whole number of steps of {self.every}.",
            f"Round the times to whole steps, or lower {{every}}{by}.",
        )

    def spelt(self, time: float) -> str:
        return spelt_date(time / DAY) if self.every.unit else f"{time:.15g}"

    def _no_time(self, column: pa.Array, row: int) -> CellError:
        cell, title = column[row].as_py(), self.field.name
        if cell is None or not str(cell).strip():
            return CellError(row, title, "This row has no time. Give it one, or remove the row.")
        if not self.every.unit:
            cause = f"{str(cell)!r} is no number, and the step {self.every} has no unit."
            return CellError(row, title, cause, "Check {every}: timestamps need a unit, as in 1h.")
        if np.isfinite(numbers_in(column[row : row + 1])[0]):
            remedy = (
                "Check {every}: for a column of numbers it takes no unit, as in 3600 for hours "
                "that are counted in seconds."
            )
            return CellError(row, title, f"{cell} is a number, and no timestamp.", remedy)
        return CellError(row, title, f"{str(cell)[:60]!r} is no timestamp. {WRITE_ISO}")

    def _note_another_pace(self, times: Floats, sequences: Integers) -> None:
        """Rows that are usually several steps apart suggest that the step's length is a slip."""
        gap = usual_gap(times, sequences) if len(times) >= _FEWEST_ROWS else None
        if gap and gap > (1 - _JITTER) * self.every.length:
            steps = gap / self.every.length
            if abs(steps - 1) > _SAME_PACE:
                usual = spelt_gap(gap, bool(self.every.unit))
                note(
                    f"The rows are usually {usual} apart, and a step is {self.every}.",
                    "Check {every}.",
                )


def seconds_in(column: pa.Array, title: str, dates: DateReader) -> Floats:
    """Since 1970, with NaN for each cell that is no date."""
    values, picks, _ = encoded(column, title)
    seconds: Floats = np.append(dates.days(values, picks, title), np.nan)[picks] * DAY
    return seconds.round(6)


def length_needed(title: str, seconds: Floats, sequences: Integers) -> QueryError:
    """The error for a column of timestamps that was given no length of a step."""
    is_time = np.isfinite(seconds)
    cause = f"The column {title} holds timestamps, so a step needs a length."
    if (gap := usual_gap(seconds[is_time], sequences[is_time])) is None:
        return QueryError(cause, "Give it, as in {every:1h}.")
    usual = spelt_gap(gap)
    return QueryError(f"{cause} Its rows are usually {usual} apart.", f"Give {{every:{usual}}}.")
