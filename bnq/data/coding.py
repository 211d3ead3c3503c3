"""One column's cells as the states of one variable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnq.data.date_cells import DateReader
from bnq.data.source import CellError, without_json
from bnq.model.factors import Floats, Integers
from bnq.model.names import Names, is_no_value, readings
from bnq.model.scales import find_state, no_such_state, spelt
from bnq.model.state_sets import members, states_in, unread_finding
from bnq.model.variables import Variable

# The metadata of a column in which a bare number may be a state's position, as Netica has it.
INDEXED = {b"bnq.states": b"indexed"}
_DECIMAL = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?$"
_SURELY_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}((,[0-9]{3})+|(,[0-9]{3})*\.[0-9]*)$"
_THOUSANDS_MARKS = "\u00a0\u202f\u2009'\u2019"  # no-break and thin spaces, and the Swiss apostrophe
# Points and plain spaces also occur in codes, so they count only in a number that has decimals.
_EUROPEAN_THOUSANDS = (
    r"^[-+]?[1-9][0-9]{0,2}((\.[0-9]{3})+,[0-9]+|( [0-9]{3})+[.,][0-9]+"
    rf"|([{_THOUSANDS_MARKS}][0-9]{{3}})+([.,][0-9]+)?)$"
)
_TWO_READINGS = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"
_POINT_OR_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_COMMA_IS_DECIMAL = (
    r"^[-+]?([0-9]*,[0-9]+([eE][-+]?[0-9]+)?|[0-9]{1,3}(\.[0-9]{3})+(,[0-9]*|\.[0-9]{3}))$"
)


class Distinct(NamedTuple):
    """A column as its distinct values, of which the last stands for null."""

    texts: list[str | None]
    kind: pa.DataType
    picks: Integers

    def at(self, row: int) -> str | None:
        return self.texts[int(self.picks[row])]


def encoded(column: pa.Array, name: str) -> tuple[pa.Array, Integers, bool]:
    """A column's distinct values, each row's position among them, and whether they are ordered.

    A null's position is the one after the last value.
    """
    column = without_json(column)
    try:
        if pa.types.is_null(column.type) or pa.types.is_float16(column.type):
            column = column.cast(pa.float32())
        coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        coded.dictionary[:0].cast(pa.string())
    except pa.ArrowException:
        raise CellError(0, name, f"Values of type {column.type} cannot be states.") from None
    return coded.dictionary, _picks(coded.indices, len(coded.dictionary)), coded.type.ordered


def distinct(column: pa.Array, name: str) -> Distinct:
    values, picks, _ = encoded(column, name)
    return Distinct([*texts_of(values), None], values.type, picks)


def texts_of(values: pa.Array) -> list[str | None]:
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        return [cell and cell.decode(errors="replace") for cell in values.to_pylist()]
    texts: list[str | None] = values.cast(pa.string()).to_pylist()
    return texts


def _picks(indices: pa.Array, null: int) -> Integers:
    """The indices, with `null` for nulls.

    Arithmetic on the validity bits is ten times as fast as Arrow's fill_null.
    """
    valid, data = indices.buffers()
    start, end = indices.offset, indices.offset + len(indices)
    raw = np.frombuffer(data, f"u{indices.type.byte_width}", end)[start:]
    picks = raw.astype(np.min_scalar_type(null))
    if indices.null_count:
        bits = np.unpackbits(
            np.frombuffer(valid, np.uint8)[start // 8 : end // 8 + 1], bitorder="little"
        )
        picks -= null
        picks *= bits[start % 8 :][: len(picks)]
        picks += null
    return picks


def numbers_in(column: pa.Array) -> Floats:
    """Each cell's number, or NaN if it is not plainly one.

    A comma is a decimal one, unless it could as well divide thousands and no other cell settles it.
    """
    import pyarrow.compute as pc

    column = without_json(column)
    if pa.types.is_dictionary(column.type):
        return np.append(numbers_in(column.dictionary), np.nan)[
            _picks(column.indices, len(column.dictionary))
        ]
    if column.type == pa.float32() or pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # so that 0.7 stays 0.7, and on its side of an edge
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.asarray(column.cast(pa.float64(), safe=False), float)
    if column.type not in (pa.string(), pa.large_string()):
        return np.full(len(column), np.nan)
    with suppress(pa.ArrowInvalid):
        return np.asarray(column.cast(pa.float64()), float)
    texts = _without_european_thousands(column)
    if pc.any(pc.match_substring_regex(texts, _SURELY_THOUSANDS)).as_py():
        has_thousands = pc.match_substring_regex(texts, _THOUSANDS)
        texts = pc.if_else(has_thousands, pc.replace_substring(texts, ",", ""), texts)
    is_number = pc.match_substring_regex(texts, _DECIMAL)
    is_sure = pc.and_not(is_number, pc.match_substring_regex(texts, _TWO_READINGS))
    if pc.any(pc.and_(is_sure, pc.match_substring(texts, ","))).as_py():
        is_sure = is_number
    return np.asarray(
        pc.replace_substring(pc.if_else(is_sure, texts, None), ",", ".").cast(pa.float64()), float
    )


def _without_european_thousands(texts: pa.Array) -> pa.Array:
    """The trimmed texts with a plain minus, and with 1.200,5 and 1 200,5 as 1200,5."""
    import pyarrow.compute as pc

    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
    is_grouped = pc.match_substring_regex(texts, _EUROPEAN_THOUSANDS)
    if not pc.any(is_grouped).as_py():
        return texts
    ungrouped = pc.replace_substring_regex(texts, f"[ {_THOUSANDS_MARKS}]", "")
    has_comma = pc.match_substring(texts, ",")
    ungrouped = pc.if_else(has_comma, pc.replace_substring(ungrouped, ".", ""), ungrouped)
    return pc.if_else(is_grouped, ungrouped, texts)


def refuse_two_readings(column: pa.Array, title: str, names: Sequence[str] = ()) -> None:
    """Raise a `CellError` for a cell that could be either of two numbers.

    Beside decimal commas, 1.234 may have thousands. So may 1,234 if points are decimal too. A cell
    that is one of the `names` is no number.
    """
    import pyarrow.compute as pc

    column = without_json(column)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string()):
        return
    texts = column.cast(kind)
    # Most columns have no comma at all, which their bytes show much faster than their cells do.
    if b"," not in bytes(texts.buffers()[2] or b""):
        return
    typed, texts = texts, _without_european_thousands(texts)
    has_two = pc.match_substring_regex(texts, _TWO_READINGS)
    has_comma = pc.and_not(pc.match_substring_regex(texts, _COMMA_IS_DECIMAL), has_two)
    if not pc.any(has_comma).as_py():
        return
    is_unclear = pc.match_substring_regex(texts, _POINT_OR_THOUSANDS)
    if pc.any(pc.match_substring_regex(texts, r"^[-+]?[0-9,]*\.[0-9]+$|,[0-9]{3},")).as_py():
        is_unclear = pc.or_(is_unclear, has_two)
    is_unclear = pc.and_not(is_unclear, pc.is_in(texts, pa.array(names, kind)))
    if (row := pc.index(is_unclear, True).as_py()) >= 0:
        text, example = texts[row].as_py(), typed.filter(has_comma)[0].as_py().strip()
        both = " or ".join(map(spelt, readings(text.replace(".", ","))))
        raise CellError(
            row,
            title,
            f"{text} could be {both}, since the column also has {example}. Save the table with "
            "one decimal mark, and without separators of thousands.",
        )


class StateCoder:
    """Turns the cells of one column into codes, where a state's code is its position.

    The code after the states means no value, and the next one is `unknown`. A cell that holds a set
    of states is coded as no value, and `sets_in` gives the sets.
    """

    def __init__(self, variable: Variable, field: pa.Field) -> None:
        self._variable, self._names = variable, Names(variable.states)
        self._codes: dict[str | None, int] = {None: len(variable.states)}
        self._sets: dict[str | None, tuple[int, ...]] = {}
        self.unknown = len(variable.states) + 1
        scale = variable.scale
        self._scale = scale if scale and scale.size else None
        self._dates = DateReader(field) if scale and scale.has_dates else None
        numbers = [
            spelt_numbers[0] for spelt_numbers in map(readings, variable.states) if spelt_numbers
        ]
        self._numbers_in_names = numbers if scale else []
        self._shared_numbers = [number for number, count in Counter(numbers).items() if count > 1]
        self._is_indexed = INDEXED.items() <= (field.metadata or {}).items() and not (
            self._scale or numbers
        )

    def code(self, column: pa.Array, title: str, codes_out: Integers) -> bool:
        """Write each cell's code into `codes_out`, and say whether any cell is unknown."""
        if self._shared_numbers and pa.types.is_floating(column.type):
            self._refuse_shared_numbers(numbers_in(column), title)
        if self._scale is None:
            return self._code_by_name(column, title, codes_out)
        numbers = self._numbers(column, title)
        return self._code_by_number(
            column, title, codes_out, numbers, self._scale.states_of(numbers)
        )

    def _numbers(self, column: pa.Array, title: str) -> Floats:
        if not self._dates:
            refuse_two_readings(column, title, self._variable.states)
            return numbers_in(column)
        values, picks, _ = encoded(column, title)
        return np.append(self._dates.days(values, picks, title), np.nan)[picks]

    def _code_by_number(
        self, column: pa.Array, title: str, codes_out: Integers, numbers: Floats, states: Integers
    ) -> bool:
        """Code each cell by the state that holds its number. Where that is -1, read it as a
        name.
        """
        # A state's name wins over the number that it spells.
        rows = np.flatnonzero((states < 0) | np.isin(numbers, self._numbers_in_names))
        codes_out[:], rest = states, np.empty(len(rows), codes_out.dtype)
        has_unknown = bool(len(rows)) and self._code_by_name(column.take(rows), title, rest)
        codes_out[rows] = rest
        return has_unknown

    def sets_in(self, column: pa.Array, title: str) -> dict[tuple[int, ...], Integers]:
        """For each set of states in a column that has been coded, whether each row has it."""
        if not self._sets:
            return {}
        texts, _, picks = distinct(column, title)
        sets = [self._sets.get(text, ()) for text in texts]
        rows = {key: np.take([s == key for s in sets], picks) for key in sorted(set(sets) - {()})}
        return {states: has_set for states, has_set in rows.items() if has_set.any()}

    def complaint(self, text: str) -> str:
        """The message for a cell with this unknown text."""
        unknown_members = [name for name in members(text) if self._member(name) is None]
        if kind := unread_finding(text):
            return (
                f"{text[:60]!r} is no state of {self._variable.name}. If it is {kind} as Netica "
                "writes it, bnq cannot read that in a table. Write a state, a set such as {a,b}, "
                "or NA."
            )
        text = unknown_members[0] if unknown_members else text
        if is_no_value(text):
            name = self._variable.name
            return f"{text!r} could be a state of {name} or no value. Write the state's own name."
        cause = no_such_state(self._variable, text)
        if self._scale and not self._dates and not readings(text):
            cause += " Write a number plainly, as in 1234.5."
        return f"{cause} For no value, write NA or nothing."

    def _refuse_shared_numbers(self, numbers: Floats, title: str) -> None:
        """A column of floats has lost the difference between the states 1.1 and 1.10."""
        for row in np.flatnonzero(np.isin(numbers, self._shared_numbers))[:1]:
            states = [s for s in self._variable.states if numbers[row] in readings(s)]
            message = f"This number could be {' or '.join(states)}. Give the column as text."
            raise CellError(row, title, message)

    def _code_by_name(self, column: pa.Array, title: str, codes_out: Integers) -> bool:
        texts, kind, picks = distinct(column, title)
        for text in texts:
            if text not in self._codes:
                self._codes[text] = self._state(str(text), pa.types.is_boolean(kind))
        codes = list(map(self._codes.__getitem__, texts))
        if codes == list(range(len(codes))):
            codes_out[:] = picks
        else:
            np.array(codes, codes_out.dtype).take(picks, out=codes_out, mode="wrap")
        return self.unknown in codes and codes_out.max() == self.unknown

    def _state(self, text: str, is_truth: bool) -> int:
        state = self._names.state((is_truth and self._names.truth(text)) or text)
        if state is None and self._scale and not is_no_value(text):
            state = find_state(self._variable, text)
        if state is None:
            state = self._member(text)
        if state is not None:
            return state
        size = len(self._variable.states)
        states = states_in(text, size, self._member)
        if len(states) > 1:
            self._sets[text] = states
            return size
        return states[0] if states else self.unknown

    def _member(self, text: str) -> int | None:
        """A state by its name or its position."""
        state = self._names.state(text)
        if state is None and self._is_indexed:
            return self._names.state(f"#{text.strip()}")
        return state
