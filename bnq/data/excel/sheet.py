"""The table on a worksheet, as the CSV file that a careful person would make of it."""

import csv
from datetime import date, datetime
from io import StringIO
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from python_calamine import CellError, CellErrorType

from bnq.data.files.header import find_header, unguarded
from bnq.data.source import IsKnown, TableSource, UnparsedPart, table_parts
from bnq.errors import FileError
from bnq.model.factors import Integers

_HEAD_ROWS = 60  # hold the header, and some rows to compare it with

Place = tuple[int, int]  # a row and a column, from 0


class SheetCells(NamedTuple):
    """All that is read from one worksheet."""

    name: str
    rows: list[list[Any]]  # from A1 on, all of one length, with "" in an empty cell
    merges: list[tuple[Place, Place]]  # the first and the last cell of each
    uncalculated: list[Place]  # formulas that were saved without a result

    def refuse(self, row: int, column: int, message: str) -> NoReturn:
        """Raise an error that names the cell as a spreadsheet does, such as B3."""
        letters, number = "", column + 1
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord("A") + letter) + letters
        raise FileError(f"{self.name}, cell {letters}{row + 1}: {message}")


class Sheet(TableSource):
    """The table on a worksheet. A case's line is its row's number on the sheet."""

    def __init__(self, grid: SheetCells, is_known: IsKnown | None, uses_every_column: bool) -> None:
        _fill_merged_rows(grid)
        filled = [number for number, row in enumerate(grid.rows) if any(map(_is_filled, row))]
        if not filled:
            raise FileError(f"{grid.name} is empty. A table needs a header that names its columns.")
        header = _header_row(grid, filled[:_HEAD_ROWS], is_known or (lambda _: False))
        body = [number for number in filled if number > header]
        titles = {
            column: _text(cell).strip()
            for column, cell in enumerate(grid.rows[header])
            if _is_filled(cell) or any(_is_filled(grid.rows[row][column]) for row in body)
        }
        used = [
            column
            for column, title in titles.items()
            if uses_every_column or is_known is None or is_known(title)
        ]
        _refuse_merges(grid, header)
        _refuse_footnotes(grid, body, list(titles))
        _refuse_failed_formulas(grid, header, body, used)
        columns = [_column([grid.rows[row][column] for row in body]) for column in titles]
        table = pa.table(columns, list(titles.values()))
        super().__init__(grid.name, table.schema, table_parts(table), len(body))
        self._lines = np.array(body, int) + 1
        if body and (skipped := body[-1] - body[0] + 1 - len(body)):
            self.blank_rows.append(skipped)

    def lines(self, part: UnparsedPart, rows: int) -> Integers:
        lines: Integers = self._lines[part.done - rows : part.done]
        return lines


def _header_row(grid: SheetCells, head: list[int], is_known: IsKnown) -> int:
    """The header is found as in a CSV file, once any lines of a title are set aside."""
    texts = [[" ".join(_text(cell).splitlines()) for cell in grid.rows[row]] for row in head]
    widths = [sum(map(_is_filled, row)) for row in texts]
    start = 0
    if np.median(widths[len(widths) // 2 :]) > 1:
        # A title may have more lines than `find_header` looks below it.
        start = next(position for position, width in enumerate(widths) if width > 1)
        if start and not any(map(is_known, texts[start])) and any(map(is_known, texts[start - 1])):
            start -= 1
    columns = [column for column in zip(*texts[start:]) if any(map(_is_filled, column))]
    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(zip(*columns))
    header, _ = find_header(text.getvalue().encode(), "", is_known)
    return head[start + header.next_line - 2]


def _fill_merged_rows(grid: SheetCells) -> None:
    """A cell that is merged down a column shows its value for each of those rows."""
    for (top, left), (bottom, right) in grid.merges:
        if left == right and top < len(grid.rows) and left < len(grid.rows[top]):
            for row in grid.rows[top + 1 : bottom + 1]:
                row[left] = grid.rows[top][left]


def _refuse_merges(grid: SheetCells, header: int) -> None:
    for (top, left), (bottom, right) in grid.merges:
        has_value = top < len(grid.rows) and any(map(_is_filled, grid.rows[top][left : left + 1]))
        if has_value and ((left < right and bottom >= header) or top <= header < bottom):
            grid.refuse(
                top,
                left,
                "This cell is merged across columns, or across the header's edge. Unmerge it, and "
                "give each column one name and each case its own values.",
            )


def _refuse_footnotes(grid: SheetCells, body: list[int], columns: list[int]) -> None:
    """Lone cells at the left, below the last empty row, would otherwise count as cases."""
    gaps = np.flatnonzero(np.diff(body) > 1)
    if len(gaps) and len(columns) > 1:
        last_rows = body[gaps[-1] + 1 :]
        if not any(
            _is_filled(grid.rows[row][column]) for row in last_rows for column in columns[1:]
        ):
            grid.refuse(
                last_rows[0],
                columns[0],
                "This could be a note below the table or a case. Remove it, or else the empty row "
                "above it.",
            )


def _refuse_failed_formulas(
    grid: SheetCells, header: int, body: list[int], used: list[int]
) -> None:
    for row, column in grid.uncalculated:
        if row == header or (row > header and column in used):
            grid.refuse(
                row,
                column,
                "This formula was saved without its result. Open the workbook in a spreadsheet "
                "program, and save it again.",
            )
    for row in body:
        for column in used:
            cell = grid.rows[row][column]
            if isinstance(cell, CellError) and cell.type != CellErrorType.NA:
                grid.refuse(
                    row,
                    column,
                    f"This is the error {cell.value}. Correct it, or clear it for no value.",
                )


def _column(cells: list[Any]) -> pa.Array:
    """Booleans and dates keep their type. All else is text, so that 1 and "1" are one value."""
    values = [cell if _is_filled(cell) and not _is_not_available(cell) else None for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({bool}, {date}):
        return pa.array(values)
    if kinds and kinds <= {date, datetime}:
        moments = np.array(values, "datetime64[ms]")
        seconds = moments.astype("datetime64[s]")
        return pa.array(seconds if np.array_equal(seconds, moments, equal_nan=True) else moments)
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _is_not_available(cell: Any) -> bool:
    """Whether the cell is #N/A, which is a spreadsheet's way to say that there is no value."""
    return isinstance(cell, CellError) and cell.type == CellErrorType.NA


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return unguarded(cell)
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell.value if isinstance(cell, CellError) else str(cell)
