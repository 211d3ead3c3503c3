"""What each column of a raw table holds: names, measurements, or nothing to learn from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import inf, isfinite
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from bnq.data.cells import UnknownCells, is_bookkeeping
from bnq.data.coding import encoded, numbers_in, refuse_two_readings, texts_of
from bnq.data.dataset import Dataset
from bnq.data.date_cells import DateReader, holds_dates
from bnq.data.source import CellError
from bnq.data.weights import Weights, case_counts
from bnq.errors import FileError, listing, note, suggestion
from bnq.learning.variables.refining import Refinement, refined
from bnq.learning.variables.spellings import are_versions, spellings_of
from bnq.model.dates import read_date
from bnq.model.factors import Floats, Integers, index_type, table_of_counts
from bnq.model.names import Names, is_no_value, plain, readings
from bnq.model.scales import Scale, spelt
from bnq.model.state_sets import members
from bnq.model.variables import Variable
from bnq.runtime.budget import check_time

FEW_NUMBERS = 10  # so many are states, and more are a measurement
_MOST_STATES = 5000  # a column with more different words is not even read
_MOST_CODES, _MOST_PHRASES = 1000, 200  # different values, above which a column is left out
_MOST_COUNTED = 100  # rows with a count and a value each; more such values are identifiers
_DATES_TRIED = 50  # values, to tell whether a column is worth reading as dates
_SEASON = re.compile(r"[0-9]{4}-[0-9]{2}")  # 2011-12 looks like a month, but 2012-13 does not
_IN_INTERVAL = re.compile(r"(?i)(?:(?<![\w.])-)?(?:inf|[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)")
_INTERVAL = re.compile(r"(?i)(?=.*[0-9])(?:[-+<>≤≥=()\[\].,:;%$€£– 0-9e]|inf|to)+")
_WITH_UNIT = re.compile(r"[-+]?[$€£¥] ?[0-9][0-9.,]*|[-+]?[0-9][0-9.,]* ?(?:[%€°]\w?|[^\W\d]{1,3})")
_IDENTIFIER = re.compile(r"(?i:^id$|^id[_ ]|[_ ]id$)|[a-z]I[dD]$")
_SUMMARY = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum|mean|average):?")


class CaseColumn(NamedTuple):
    """An empty cell's code is the number of states. A measurement has only `numbers`."""

    name: str
    states: tuple[str, ...] = ()
    codes: Integers = np.empty(0, np.uint8)
    numbers: Floats | None = None  # NaN for an empty cell
    scale: Scale | None = None
    flaw: str = ""  # why it is left out
    has_dates: bool = False  # as its `numbers`
    set_rows: Integers = np.empty(0, int)  # these hold a set such as {a,b}, and are coded as empty
    finer: Refinement | None = None  # the ranges that a cut measurement gets once tables are learnt

    @property
    def size(self) -> int:
        return len(self.states)

    @property
    def is_empty(self) -> Integers:
        """For each row, whether its cell is empty."""
        return self.codes == self.size if self.numbers is None else np.isnan(self.numbers)

    def counts(self, weights: Floats | None) -> Floats:
        return table_of_counts(self.codes, weights, [self.size])

    def variable(self, parents: Sequence[str], table: Floats) -> Variable:
        return Variable(self.name, self.states, tuple(parents), table, scale=self.scale)


def with_finer_ranges(
    variables: Iterable[Variable], columns: Iterable[CaseColumn]
) -> list[Variable]:
    return refined(variables, {column.name: column.finer for column in columns if column.finer})


def column_named(cases: Dataset, name: str) -> int:
    if (found := Names(cases.columns).find(str(name))) is None:
        raise FileError(
            f"{cases.name} has no column {name!r}. {suggestion(str(name), cases.columns)}"
        )
    return found


def weights_of(cases: Dataset) -> Floats | None:
    """How many cases each row stands for. A sampler's weights sum to their effective number."""
    if not len(cases):
        raise FileError(f"{cases.name} has no cases to learn from. Add rows below the header.")
    if not (column := Weights.in_columns(cases.columns)):
        return None
    weights = cases.read_weights(column)
    if column.is_logarithm and weights.max() > -inf:
        weights = np.exp(weights - weights.max())
        weights *= weights.sum() / (weights @ weights)
    if not 0 < weights.sum() < 1e300:
        raise FileError(f"The weights in {cases.name} sum to 0 or to no finite number. Check them.")
    return weights


def cases_per_row(cases: Dataset) -> Integers | None:
    """None if no row has a count. A row with a count of 0 still names states, so it is one case."""
    column = Weights.in_columns(cases.columns)
    if not column or column.is_logarithm or not len(cases):
        return None
    return np.maximum(case_counts(cases.read_weights(column)), 1)


def read_columns(
    cases: Dataset, ignored: Iterable[int], unknown: UnknownCells, few: Callable[[int, bool], float]
) -> list[CaseColumn]:
    """`few` says how many numbers are states, by the column's position and if they are whole."""
    skipped = set(ignored)
    wanted = [
        n for n, title in enumerate(cases.columns) if n not in skipped and not is_bookkeeping(title)
    ]
    repeats = cases_per_row(cases)
    columns = [read_column(cases, n, unknown, partial(few, n), repeats) for n in wanted]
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
    few: Callable[[bool], float],
    repeats: Integers | None,
) -> CaseColumn:
    """`repeats` is `cases_per_row`: a value is rare or common by its cases, not by its rows."""
    check_time()
    field = cases.table.field(position)
    name = plain(title := field.name)
    try:
        values, picks, is_ordered = encoded(cases.table[position].combine_chunks(), title)
    except CellError:
        return CaseColumn(name, flaw="no plain values")
    row_counts = np.bincount(picks, minlength=len(values) + 1)[:-1]
    counts = np.bincount(picks, repeats, len(values) + 1)[:-1].astype(np.int64)
    if name and (days := _dates(cases, field, values, picks, row_counts, unknown)) is not None:
        flaw = "" if np.nanmin(days) < np.nanmax(days) else "only one value"
        return CaseColumn(name, numbers=days, flaw=flaw, has_dates=True)
    numbers = np.full(len(values), np.nan) if _are_names(values) else np.array(numbers_in(values))
    is_number = np.isfinite(numbers) & (counts > 0)
    others = np.flatnonzero(~is_number & (counts > 0))
    if len(others) > _MOST_STATES:
        return CaseColumn(name, flaw="an identifier or free text")
    texts = texts_of(values.take(others))
    words = {n: text for n, text in zip(others.tolist(), texts) if text and not is_no_value(text)}
    cells, kinds = counts[is_number].sum(), len(np.unique(numbers[is_number]))
    is_measured = kinds > few(not (numbers[is_number] % 1).any())
    # However much its row counts, a word among measurements is no state.
    tallies = [counts, row_counts] if kinds > FEW_NUMBERS else [counts]
    if words and any(
        _are_stray(len(words), tally[list(words)].sum(), kinds, tally[is_number].sum())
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
    if is_measured and not words and not _are_versions(values, counts, is_number, kinds):
        numbers = np.append(np.where(is_number, numbers, np.nan), np.nan)[picks]
        _refuse_total(cases, title, numbers)
        is_dense = np.nanmax(numbers) - np.nanmin(numbers) < 3 * cells and not np.nansum(
            numbers % 1
        )
        is_unique = kinds == cells or kinds == row_counts[is_number].sum() > _MOST_COUNTED
        is_identifier = (is_unique and is_dense) or (_IDENTIFIER.search(name) and kinds > 20)
        return CaseColumn(name, numbers=numbers, flaw="an identifier" * bool(is_identifier))
    if kinds > _MOST_STATES:
        return CaseColumn(name, flaw="an identifier or free text")
    if (
        (last := words.get(int(picks[-1])))
        and row_counts[picks[-1]] == 1
        and _SUMMARY.fullmatch(last.strip())
        and (len(picks) > 2 * (len(words) + kinds) or _last_counts_the_rest(repeats))
    ):
        _summary_error(cases, len(picks) - 1, title, repr(last))
    return _named(name, texts_of(values), counts, numbers, picks, is_ordered)


def _dates(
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
        if 2 * sum(count for text, count in cells.items() if read_date(text)) <= sum(
            cells.values()
        ):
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


def _are_versions(values: pa.Array, counts: Integers, is_number: Integers, kinds: int) -> bool:
    if not kinds < is_number.sum() <= _MOST_CODES:  # Then no number has two spellings.
        return False
    texts = [plain(text or "") for text in texts_of(values.filter(is_number))]
    return are_versions(dict(zip(texts, counts[is_number].tolist())))


def _are_names(values: pa.Array) -> bool:
    """Most columns plainly are, and this spares them the search for numbers."""
    return len(values) < 100 and not any(readings(text or "") for text in texts_of(values))


def _are_stray(words: int, word_cells: int, numbers: int, number_cells: int) -> bool:
    """Words beside a few numbers, as in 1, 2, 3+, are states if they are common."""
    if numbers > FEW_NUMBERS:
        return number_cells >= 9 * word_cells or 5 * words <= numbers
    return (
        numbers > max(words, 1) and word_cells <= max(1, number_cells / 500) and number_cells >= 20
    )


def _refuse_stray(
    place: str, title: str, text: str, unknown: UnknownCells, among: str = "numbers"
) -> None:
    if len(found := readings(text)) > 1:
        raise FileError(
            f"{place}, column {title}: {text.strip()} could be {listing(map(spelt, found))}.",
            "Save the table without separators of thousands.",
        )
    if not unknown.are_missing:
        raise FileError(
            f"{place}, column {title}: {text[:60]!r} stands among {among}, and is none.",
            "Correct it, or take such cells as empty with {unknown:missing}.",
        )


def _refuse_total(cases: Dataset, title: str, numbers: Floats) -> None:
    for row in (len(numbers) - 1, 0):
        rest = np.nansum(numbers) - numbers[row]
        if abs(rest - numbers[row]) < 1e-4 * abs(rest) and abs(rest) > 2 * np.nanmax(
            abs(np.delete(numbers, row))
        ):
            _summary_error(cases, row, title, spelt(numbers[row]))


def _last_counts_the_rest(repeats: Integers | None) -> bool:
    return repeats is not None and len(repeats) > 2 and repeats[-1] == repeats[:-1].sum()


def _summary_error(cases: Dataset, row: int, title: str, text: str) -> NoReturn:
    raise FileError(
        f"{cases.place(row)}, column {title}: {text} makes this a row of totals, and no case. "
        "Remove it."
    )


def _named(
    name: str,
    texts: list[str | None],
    counts: Integers,
    numbers: Floats,
    picks: Integers,
    is_ordered: bool,
) -> CaseColumn:
    """With each rare stray spelling taken as the usual one."""
    spellings: list[str | None] = [None] * (len(texts) + 1)
    totals = Counter[str]()
    for place, (text, count, value) in enumerate(zip(texts, counts.tolist(), numbers.tolist())):
        if count and text and not is_no_value(text):
            spelling = re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", plain(text))
            spellings[place] = spelling = (
                spelt(value) if isfinite(value) and "," in text else spelling
            )
            totals[spelling] += count
    sets = {text for text in totals if (names := members(text)) and totals.keys() >= set(names)}
    chosen = spellings_of({text: count for text, count in totals.items() if text not in sets})
    states = list(dict.fromkeys(chosen.states.values()))
    if not is_ordered:  # sorted, so that the order of the rows does not matter
        order: Any = _size if all(map(_INTERVAL.fullmatch, states)) else str.casefold
        states = sorted(sorted(states), key=order)
    position = {state: code for code, state in enumerate(states)}
    code_of: dict[str | None, int] = {text: position[s] for text, s in chosen.states.items()}
    codes = np.array([code_of.get(t, len(states)) for t in spellings], index_type(len(states) + 1))
    rows = int(np.count_nonzero(np.take([text is not None for text in spellings], picks)))
    if not (flaw := _flaw(states, totals.total(), rows)):
        if merged := [f"{text!r} as {state!r}" for text, state in chosen.merged().items()]:
            note(f"In {name}, took a rare spelling as the usual one: {listing(merged)}.")
        if apart := [" / ".join(group) for group in chosen.kept_apart]:
            note(
                f"In {name}, kept similar spellings apart: {listing(apart)}. If they mean the "
                "same, spell them alike."
            )
    column = CaseColumn(name, tuple(states), codes.take(picks), flaw=flaw)
    if not sets:
        return column
    return column._replace(set_rows=np.flatnonzero(np.take([t in sets for t in spellings], picks)))


def _flaw(states: list[str], cells: int, rows: int) -> str:
    if not states:
        return "empty"
    if len(states) > 2 * FEW_NUMBERS and sum(
        map(bool, map(_WITH_UNIT.fullmatch, states))
    ) > 0.9 * len(states):
        return f"numbers with a unit, such as {states[0]!r}: remove that"
    is_counted = len(states) <= min(_MOST_COUNTED, cells / 5)  # Its values are common as cases.
    is_unique = len(states) == cells >= 5 or (len(states) > max(20, rows / 2) and not is_counted)
    is_prose = sum(" " in state for state in states) > len(states) / 2
    if is_unique or len(states) > (_MOST_PHRASES if is_prose else _MOST_CODES):
        return "free text" if is_prose else "an identifier"
    return ""


def _size(text: str) -> tuple[list[float], str]:
    """Sorts numbers and intervals, as in <5, 5-9 and 10+."""
    edges = [float(number) for number in _IN_INTERVAL.findall(text)]
    below, above = [-inf] * text.startswith(("<", "≤")), [inf] * (len(edges) == 1)
    return readings(text)[:1] or below + edges + above, text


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
