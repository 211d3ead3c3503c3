"""Opening an Excel workbook, and choosing its sheet."""

import zlib
from io import BytesIO
from typing import Any
from zipfile import BadZipFile

import python_calamine as calamine

from bnq.data.excel.sheet import SheetCells
from bnq.data.excel.xlsx import MOST_CELLS, Archive, refuse_size
from bnq.errors import FileError, listing, suggestion
from bnq.model.names import Names

# zipfile raises a RuntimeError for what it cannot unpack, and ElementTree a SyntaxError.
_DAMAGE = (
    *(calamine.CalamineError, BadZipFile, zlib.error),
    *(EOFError, LookupError, OSError, RuntimeError, SyntaxError, ValueError),
)


def read_sheet(data: bytes, name: str, sheet: str | None) -> SheetCells:
    """The sheet with that name, or else the only one that holds anything."""
    try:
        archive = Archive(data, name) if data.startswith(b"PK") else None
        with calamine.load_workbook(BytesIO(data)) as book:
            titles = [
                metadata.name
                for metadata in book.sheets_metadata
                if metadata.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            if sheet is None:
                return _cells_of_sheet(
                    book, archive, _only_sheet(book, archive, titles, name), name
                )
            return _cells_of_sheet(book, archive, _title_meant(sheet, titles, name), name)
    except calamine.PasswordError:
        raise FileError(f"{name} is encrypted. Save a copy without a password.") from None
    except _DAMAGE as error:
        if "Cell limit exceeded" in str(error):
            refuse_size(name)
        raise FileError(
            f"Cannot read {name} as a workbook. It may be damaged or encrypted: {error}. Save it "
            "again from the spreadsheet program, without a password."
        ) from None


def _title_meant(sheet: str, titles: list[str], name: str) -> str:
    if (position := Names(titles).find(sheet)) is None:
        raise FileError(f"{name} has no sheet {sheet!r}. {suggestion(sheet, titles)}")
    return titles[position]


def _only_sheet(book: Any, archive: Archive | None, titles: list[str], name: str) -> str:
    if len(titles) > 1:
        titles = [title for title in titles if _has_data(book, archive, title)]
    if not titles:
        raise FileError(f"{name} is empty. A table needs a header that names its columns.")
    if len(titles) > 1:
        raise FileError(
            f"{name} has several sheets with data: {listing(map(repr, titles))}.",
            "Choose one with {sheet}.",
        )
    return titles[0]


def _has_data(book: Any, archive: Archive | None, title: str) -> bool:
    if archive:
        archive.require_room(title)
    return bool(book.get_sheet_by_name(title, load_merged_cells=False).height)


def _cells_of_sheet(book: Any, archive: Archive | None, title: str, name: str) -> SheetCells:
    if archive:
        archive.require_room(title)
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    name = f"{name}, sheet {title}"
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MOST_CELLS:
        refuse_size(name)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return SheetCells(
        name, rows, sheet.merged_cell_ranges, archive.uncalculated(title) if archive else []
    )
