"""The rules of a CSV file: its separator, its quotes, and which row is its header."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from bnq.text import spreadsheet_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_ROWS_COMPARED = 3  # with a header, to tell it from a title
_LINE = r"([^\r\n]*+)(?:\r\n|\r|\n|\Z)"
_INSIDE = r'[^"]*+(?:""[^"]*+)*+'  # of a pair of quotes


class Record(NamedTuple):
    line: int
    next_line: int
    cells: list[str]
    has_open_quote: bool

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


class Dialect:
    """Quotes count only around a whole cell. Elsewhere they are text, as in `"Big" Joe`.

    Python's and pyarrow's readers would drop those, and let a stray one swallow the rows below.
    """

    def __init__(self, separator: str) -> None:
        self.separator = separator
        mark = re.escape(separator)
        text = rf"[^{mark}\r\n]*+"
        self._cell = re.compile(rf'(?: *"({_INSIDE})" *|({text}))(?:({mark})|\r\n|\r|\n|\Z)')
        cell = rf'(?: *"{_INSIDE}"|(?! *")){text}'
        self._rows = re.compile(rf"(?:{cell}(?:{mark}{cell})*+[\r\n])*+".encode())
        self._closing_quote = re.compile(rf'[^{mark} "\r\n]"[^"]'.encode())
        self._borders = np.isin(np.arange(256), list(f'{separator}"\r\n'.encode()))

    def records(self, text: str, line: int = 1) -> Iterator[Record]:
        """The rows of a text that starts on this line."""
        position, one_line = 0, re.compile(_LINE)
        while position < len(text) and (found := one_line.match(text, position)):
            if '"' in found[1]:
                cells, has_open_quote, end = self._quoted_row(text, position)
                lines = len(text[position:end].encode().splitlines())
            else:
                cells, has_open_quote = found[1].split(self.separator), False
                end, lines = found.end(), 1
            yield Record(line, line + lines, cells, has_open_quote)
            position, line = end, line + lines

    def rows_end(self, data: bytes) -> int:
        """Where the last whole row ends. A line end within quotes ends no row."""
        if b'"' not in data:
            return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        # What follows a lone quote after ordinary text is surely outside quotes.
        anchor = self._closing_quote.search(data, max(0, len(data) - (1 << 16)))
        for start in (anchor.start() if anchor else 0, 0):
            rows = self._rows.match(data, start)
            if rows and rows.end() > start:
                return rows.end()
        return 0

    def has_stray_quotes(self, data: bytes) -> bool:
        """Whether any quote neither opens nor closes a cell, nor is doubled within one."""
        codes = np.frombuffer(b"\n%b\n" % data, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([codes.take(quotes[::2] - 1), codes.take(quotes[1::2] + 1)])
        return len(quotes) % 2 == 1 or not self._borders.take(outside).all()

    def _quoted_row(self, text: str, start: int) -> tuple[list[str], bool, int]:
        cells, has_open_quote = [], False
        for found in self._cell.finditer(text, start):
            quoted, plain, separator = found.groups()
            cells.append(plain if quoted is None else quoted.replace('""', '"'))
            if plain and '"' in plain and re.fullmatch(f' *"{_INSIDE}', plain):
                has_open_quote = True
            if not separator:
                break
        return cells, has_open_quote, found.end()


class Header(NamedTuple):
    known: int  # how many of its names are wanted
    fits: bool  # whether the rows below have its columns
    names: list[str]
    dialect: Dialect
    next_line: int


def find_header(start: bytes, is_known: Callable[[str], bool]) -> tuple[Header, int]:
    """The header at the start of a file, and the position of the byte after it."""
    lines = islice(re.finditer(_LINE.encode(), start), _HEADER_WITHIN + _ROWS_COMPARED)
    ends = [line.end() for line in lines]
    head = str(start[: ends[-1]], "utf-8", "replace")
    headers = [_header(head, Dialect(separator), is_known) for separator in _SEPARATORS]
    header = max(headers, key=lambda h: (h.known, h.fits, len(h.names)))
    return header, ends[header.next_line - 2]


def _header(head: str, dialect: Dialect, is_known: Callable[[str], bool]) -> Header:
    """A title may name a variable too, but the rows below it have other columns."""
    best = Header(-1, False, [""], dialect, 2)
    records = [record for record in dialect.records(head) if not record.is_blank]
    for position, record in enumerate(records):
        names = [unguarded(cell.strip()) for cell in record.cells]
        below = [other.cells for other in records[position + 1 :][:_ROWS_COMPARED]]
        known = sum(map(is_known, set(names) - {""}))
        fits = all(_is_beneath(cells, names) for cells in below)
        if best.known > 0 and best.fits and _named(names) <= _named(best.names):
            continue
        if (known, fits) > (best.known, best.fits) and record.line <= _HEADER_WITHIN:
            best = Header(known, fits, names, dialect, record.next_line)
    return best


def _named(names: list[str]) -> int:
    return len(names) - names.count("")


def _is_beneath(cells: list[str], names: list[str]) -> bool:
    """Whether each name has a cell and each value a name, but for a data frame's index."""
    unnamed = [cell for cell, name in zip(cells[1:], names[1:]) if not name] + cells[len(names) :]
    return not any(names[len(cells) :]) and not "".join(unnamed).strip()


def unguarded(cell: str) -> str:
    """The cell as it was before `spreadsheet_text`."""
    return cell[1:] if cell[:1] == "'" and spreadsheet_text(cell[1:]) == cell else cell
