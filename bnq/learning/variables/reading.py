"""What each column of a raw table holds: names, measurements, or nothing to learn from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import NoReturn

import numpy as np
import pyarrow as pa

from bnq.data.cells import UnknownCells, is_bookkeeping
from bnq.data.coding import encoded, numbers_in, refuse_two_readings, texts_of
from bnq.data.dataset import Dataset
from bnq.data.date_cells import DateReader, holds_dates
from bnq.data.source import CellError
from bnq.errors import FileError, listing, note
from bnq.learning.variables.columns import FEW_NUMBERS, CaseColumn, cases_per_row
from bnq.learning.variables.naming import MOST_CODES, MOST_COUNTED, column_of_names
from bnq.learning.variables.spellings import are_versions
from bnq.model.dates import read_date
from bnq.model.factors import Floats, Integers
from bnq.model.names import is_no_value, plain, readings
from bnq.model.scales import spelt
from bnq.runtime.budget import check_time

_MOST_STATES = 5000  # a column with more different words is not even read
_DATES_TRIED = 50  # values, to tell whether a column is worth reading as dates
_SEASON = re.compile(r"[0-9]{4}-[0-9]{2}")  # 2011-12 looks like a month, but 2012-13 does not
_IDENTIFIER = re.compile(r"(?i:^id$|^id[_ ]|[_ ]id$)|[a-z]I[dD]$")
_SUMMARY = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum|mean|average):?")


def read_columns(
    cases: Dataset,
    ignored: Iterable[int],
    unknown: UnknownCells,
    most_states: Callable[[int, bool], float],
) -> list[CaseColumn]:
    """All but the `ignored` columns.

    `most_states` says how many different numbers still count as states, from a column's position
    and from whether its numbers are whole.
    """
    skipped = set(ignored)
    wanted = [
        n for n, title in enumerate(cases.columns) if n not in skipped and not is_bookkeeping(title)
    ]
    repeats = cases_per_row(cases)
    columns = [read_column(cases, n, unknown, partial(most_states, n), repeats) for n in wanted]
    for name, count in Counter(column.name for column in columns).items():
        if name and count > 1:
            raise FileError(f"{cases.name} has {count} columns named {name!r}. Keep one name each.")
    for position, column in zip(wanted, columns):
        if len(column.set_rows):
            row = int(column.set_rows[0])
            text = str(cases.table[position][row].as_py())
            if not unknown.are_missing:
                raise FileError(
                    f"{cases.place(row)}, column {column.name}: {text} is a set of states, which "
                    "only `bnq score` and `bnq fit` with a network can use.",
                    "Take such cells as empty with {unknown:missing}.",
                )
            unknown.add(column.name, len(column.set_rows), text)
    return columns


def read_column(
    cases: Dataset,
    position: int,
    unknown: UnknownCells,
    most_states: Callable[[bool], float],
    repeats: Integers | None,
) -> CaseColumn:
    """One column as dates, measurements or states, or with the flaw that rules it out.

    `repeats` is `cases_per_row`: a value is rare or common by its cases, not by its rows.
    """
    check_time()
    field = cases.table.field(position)
    name = plain(title := field.name)
    try:
        values, picks, is_ordered = encoded(cases.table[position].combine_chunks(), title)
    except CellError:
        return CaseColumn(name, flaw="no plain values")
    row_counts = np.bincount(picks, minlength=len(values) + 1)[:-1]
    counts = np.bincount(picks, repeats, len(values) + 1)[:-1].astype(np.int64)
    if name and (days := _days_of(cases, field, values, picks, row_counts, unknown)) is not None:
        flaw = "" if np.nanmin(days) < np.nanmax(days) else "only one value"
        return CaseColumn(name, numbers=days, flaw=flaw, has_dates=True)
    numbers = np.full(len(values), np.nan) if _are_names(values) else np.array(numbers_in(values))
    is_number = np.isfinite(numbers) & (counts > 0)
    others = np.flatnonzero(~is_number & (counts > 0))
    if len(others) > _MOST_STATES:
        return CaseColumn(name, flaw="an identifier or free text")
    texts = texts_of(values.take(others))
    words = {n: text for n, text in zip(others.tolist(), texts) if text and not is_no_value(text)}
    cells, distinct = counts[is_number].sum(), len(np.unique(numbers[is_number]))
    is_measured = distinct > most_states(not (numbers[is_number] % 1).any())
    # However much its row counts, a word among measurements is no state.
    tallies = [counts, row_counts] if distinct > FEW_NUMBERS else [counts]
    if words and any(
        _are_stray(len(words), tally[list(words)].sum(), distinct, tally[is_number].sum())
        for tally in tallies
    ):
        row = int(np.isin(picks, list(words)).argmax())
        _refuse_stray(cases.place(row), title, words[int(picks[row])], unknown)
        unknown.add(title, int(row_counts[list(words)].sum()), words[int(picks[row])])
        counts[list(words)], words = 0, {}
    if not name:
        return CaseColumn(name, flaw="without a name")
    if not words:
        try:
            refuse_two_readings(values, title)
        except CellError as error:
            row = int((picks == error.row).argmax())
            raise FileError(f"{cases.place(row)}, column {title}: {error.message}") from None
    if is_measured and not words and not _are_versions(values, counts, is_number, distinct):
        numbers = np.append(np.where(is_number, numbers, np.nan), np.nan)[picks]
        _refuse_total(cases, title, numbers)
        is_whole = not np.nansum(numbers % 1)
        is_dense = is_whole and np.nanmax(numbers) - np.nanmin(numbers) < 3 * cells
        is_unique = distinct == cells or distinct == row_counts[is_number].sum() > MOST_COUNTED
        is_identifier = (is_unique and is_dense) or (_IDENTIFIER.search(name) and distinct > 20)
        return CaseColumn(name, numbers=numbers, flaw="an identifier" if is_identifier else "")
    if distinct > _MOST_STATES:
        return CaseColumn(name, flaw="an identifier or free text")
    if (
        (last := words.get(int(picks[-1])))
        and row_counts[picks[-1]] == 1
        and _SUMMARY.fullmatch(last.strip())
        and (len(picks) > 2 * (len(words) + distinct) or _last_counts_the_rest(repeats))
    ):
        _summary_error(cases, len(picks) - 1, title, repr(last))
    return column_of_names(name, texts_of(values), counts, numbers, picks, is_ordered)


def _days_of(
    cases: Dataset,
    field: pa.Field,
    values: pa.Array,
    picks: Integers,
    counts: Integers,
    unknown: UnknownCells,
) -> Floats | None:
    """Each row's date as a number, if nine in ten of the column's values are dates."""
    title, used = field.name, np.flatnonzero(counts)
    if not holds_dates(values.type):
        tried = used[:: len(used) // _DATES_TRIED + 1]
        texts = zip(texts_of(values.take(tried)), counts[tried])
        cells = {text: count for text, count in texts if text and not is_no_value(text)}
        date_cells = sum(count for text, count in cells.items() if read_date(text))
        if 2 * date_cells <= sum(cells.values()):
            return None
    try:
        days = DateReader(field).days(values, picks, title)
    except CellError as error:
        raise FileError(f"{cases.place(error.row)}, column {title}: {error.message}") from None
    others = used[np.isnan(days[used])]
    texts_left = zip(others.tolist(), texts_of(values.take(others)))
    words = {n: text for n, text in texts_left if text and not is_no_value(text)}
    strays, dated = counts[list(words)].sum(), counts[~np.isnan(days)].sum()
    if not dated or dated < 9 * strays or any(map(_SEASON.fullmatch, words.values())):
        return None
    if words:
        row = int(np.isin(picks, list(words)).argmax())
        _refuse_stray(cases.place(row), title, words[int(picks[row])], unknown, "dates")
        unknown.add(title, int(strays), words[int(picks[row])])
    return np.append(days, np.nan)[picks]


def _are_versions(values: pa.Array, counts: Integers, is_number: Integers, distinct: int) -> bool:
    """Whether the numbers are labels such as 1.1 and 1.10, which must stay apart."""
    if not distinct < is_number.sum() <= MOST_CODES:  # Then no number has two spellings.
        return False
    texts = [plain(text or "") for text in texts_of(values.filter(is_number))]
    return are_versions(dict(zip(texts, counts[is_number].tolist())))


def _are_names(values: pa.Array) -> bool:
    """Whether no value can be read as a number. This quick check spares most columns a parse."""
    return len(values) < 100 and not any(readings(text or "") for text in texts_of(values))


def _are_stray(words: int, word_cells: int, numbers: int, number_cells: int) -> bool:
    """Whether the words in a column of numbers are slips.

    Words beside a few numbers, as in 1, 2, 3+, are states if they are common.
    """
    if numbers > FEW_NUMBERS:
        return number_cells >= 9 * word_cells or 5 * words <= numbers
    return (
        numbers > max(words, 1) and word_cells <= max(1, number_cells / 500) and number_cells >= 20
    )


def _refuse_stray(
    place: str, title: str, text: str, unknown: UnknownCells, kind: str = "numbers"
) -> None:
    if len(meanings := readings(text)) > 1:
        raise FileError(
            f"{place}, column {title}: {text.strip()} could be {listing(map(spelt, meanings))}.",
            "Save the table without separators of thousands.",
        )
    if not unknown.are_missing:
        raise FileError(
            f"{place}, column {title}: {text[:60]!r} stands among {kind}, and is none.",
            "Correct it, or take such cells as empty with {unknown:missing}.",
        )


def _refuse_total(cases: Dataset, title: str, numbers: Floats) -> None:
    """Refuse a first or last row whose number is the sum of all the others."""
    for row in (len(numbers) - 1, 0):
        rest = np.nansum(numbers) - numbers[row]
        is_sum = abs(rest - numbers[row]) < 1e-4 * abs(rest)
        if is_sum and abs(rest) > 2 * np.nanmax(abs(np.delete(numbers, row))):
            _summary_error(cases, row, title, spelt(numbers[row]))


def _last_counts_the_rest(repeats: Integers | None) -> bool:
    return repeats is not None and len(repeats) > 2 and repeats[-1] == repeats[:-1].sum()


def _summary_error(cases: Dataset, row: int, title: str, text: str) -> NoReturn:
    raise FileError(
        f"{cases.place(row)}, column {title}: {text} makes this a row of totals, and no case. "
        "Remove it."
    )


def usable(columns: list[CaseColumn]) -> list[CaseColumn]:
    """Those without a flaw. A note names the others."""
    if left_out := [
        f"{column.name or 'a column'} ({column.flaw})" for column in columns if column.flaw
    ]:
        note(f"Left out {listing(left_out, 20)}.")
    kept = [column for column in columns if not column.flaw]
    if odd := [f"{c.name}={state}" for c in kept for state in c.states if state in ("-", ".")]:
        note(f"Taken as states: {listing(odd)}. For no value, write NA or nothing.")
    return kept
