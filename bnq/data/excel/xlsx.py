"""What must be known of a zipped workbook before calamine reads it.

calamine holds a sheet as a full rectangle with a copy of each cell's text, so a file of a few
kilobytes can ask for gigabytes. It also reads a formula that was never calculated as empty.
"""

import re
from io import BytesIO
from typing import NoReturn
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from bnq.errors import FileError

MOST_BYTES, MOST_CELLS = 1 << 29, 20_000_000

_BOOK, _LINKS, _TEXTS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/sharedStrings.xml"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*+(?<!/)>(?!</)')
_SHARED_TEXT = re.compile(rb't="s"[^>]*+>\s*<(?:\w+:)?v>([0-9]+)')
_FORMULA = re.compile(
    rb'<c r="([A-Z]+[0-9]+)"([^>]*+)><f\b[^>]*+(?:(?<=/)>|>[^<]*+</f>)(?:<v\b[^>]*+>([^<]*+))?'
)


def refuse_size(name: str) -> NoReturn:
    raise FileError(
        f"{name} expands to over {MOST_BYTES >> 20} MiB or {MOST_CELLS:,} cells, which is too "
        "large for a workbook. Delete any stray cells far from the table, or save it as CSV."
    )


class Archive:
    """The zip file of a workbook. An .xlsx is looked into, and of an .xlsb only the size is
    checked.
    """

    def __init__(self, data: bytes, name: str) -> None:
        self._zip, self._name = ZipFile(BytesIO(data)), name
        members = self._zip.namelist()
        if not {_BOOK, "xl/workbook.bin"} & set(members):
            raise FileError(
                f"{name} is a zip file or a document, and no Excel workbook. Unzip the table, or "
                "save it as .xlsx or CSV."
            )
        if sum(member.file_size for member in self._zip.infolist()) > MOST_BYTES:
            refuse_size(name)
        # A member that is larger than it claims fails this test too.
        if damaged := self._zip.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        self._paths: dict[str, str] = {}
        self._awaits_calculation = False
        if _BOOK in members:
            book = self._zip.read(_BOOK)
            self._paths = _sheet_paths(book, self._zip.read(_LINKS))
            self._awaits_calculation = b'fullCalcOnLoad="1"' in book
        texts = self._zip.read(_TEXTS) if _TEXTS in members else b""
        self._text_sizes = [len(text) for text in re.split(rb"<(?:\w+:)?si\b", texts)[1:]]

    def require_room(self, sheet: str) -> None:
        """Refuse a sheet whose rectangle or whose copied texts would be too large."""
        xml = self._xml(sheet)
        columns, last_row = set(), 0
        for cell in _FILLED_CELL.finditer(xml):
            columns.add(cell[1])
            last_row = max(last_row, int(cell[2]))
        width = max(map(_column_number, columns), default=0)
        text_bytes = sum(self._text_sizes[int(text[1])] for text in _SHARED_TEXT.finditer(xml))
        if width * last_row > MOST_CELLS or text_bytes > MOST_BYTES:
            refuse_size(f"{self._name}, sheet {sheet}")

    def uncalculated(self, sheet: str) -> list[tuple[int, int]]:
        """The row and column, from 0, of each formula that was saved without its result."""
        formulas = _FORMULA.findall(self._xml(sheet))
        # Some programs write 0 for every result, and ask Excel to calculate on opening.
        has_placeholders = self._awaits_calculation and all(
            result in (b"", b"0") for _, _, result in formulas
        )
        places = []
        for address, attributes, result in formulas:
            if has_placeholders or not (result or b't="str"' in attributes):
                letters = address.rstrip(b"0123456789")
                places.append((int(address[len(letters) :]) - 1, _column_number(letters) - 1))
        return places

    def _xml(self, sheet: str) -> bytes:
        return self._zip.read(self._paths[sheet]) if sheet in self._paths else b""


def _sheet_paths(book: bytes, links: bytes) -> dict[str, str]:
    targets = {link.get("Id"): link.get("Target", "") for link in fromstring(links)}
    return {
        sheet.get("name", ""): "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        for sheet in fromstring(book).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and link in targets
    }


def _column_number(letters: bytes) -> int:
    """The number of a column from its letters, where A is 1 and AA is 27."""
    return sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))
    )
