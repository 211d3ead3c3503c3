"""Finding a CSV file's separator and its header, and where each of its rows ends."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from math import inf
from typing import NamedTuple

from bnq.data.source import IsKnown
from bnq.text import spreadsheet_text

_BLANKS = " "  # as in Netica's case files: any run of spaces and tabs
_SEPARATORS = ",;\t|" + _BLANKS
_HEADER_WITHIN = 50  # lines
_ROWS_COMPARED = 3  # with a header, to tell it from a title
QUOTED_TEXT = r'[^"]*+(?:""[^"]*+)*+'  # what stands between a pair of quotes
_COMMENT = re.compile(rb"(?<![^\s,])(?://[^\r\n]*+|/\*.*?\*/)", re.DOTALL)
_FROM_NETICA = re.compile(rb"\s*+(?:/[/*]|[^\r\n]*\b(?:NumCases|IDnum)\b)")
_CASE_FILE = re.compile(rb"\s*+//[^\r\n]*~->\[CASE-")


def is_case_file(start: bytes, name: str) -> bool:
    """Whether this is surely one of Netica's case files."""
    return name.lower().removesuffix(".gz").endswith((".cas", ".uvf")) or bool(
        _CASE_FILE.match(start)
    )


class Dialect:
    """How one file separates its cells, and the patterns that follow from that.

    `mark` is the separator as a pattern, and `cell` matches one cell.
    """

    def __init__(self, separator: str, has_comments: bool) -> None:
        self._has_blanks = separator == _BLANKS
        self._has_comments = has_comments or self._has_blanks
        self.separator = "\t" if self._has_blanks else separator
        self.mark = mark = re.escape(self.separator)
        self.cell = rf'(?: *"{QUOTED_TEXT}" *(?![^{mark}\r\n])|[^{mark}\r\n]*+)'
        self._row = re.compile(rf"({self.cell}(?:{mark}{self.cell})*+)(?:\r\n|\r|\n|\Z)".encode())
        closed = rf'(?: *"{QUOTED_TEXT}"|(?! *"))[^{mark}\r\n]*+'
        self._whole_rows = re.compile(rf"(?:{closed}(?:{mark}{closed})*+[\r\n])*+".encode())
        inner = r"\S" if self._has_blanks else rf"[^{mark}\r\n]"
        lead = "" if self._has_blanks else " *+"
        interval = r'|\[[^][,"\t\r\n]++,[^][,"\t\r\n]++\]' if self._has_comments else ""
        self._quoted_or_set = re.compile(
            rf'(?<!{inner}){lead}(?:"{QUOTED_TEXT}"|(~?\{{[^{{}}"\t\r\n]*+\}}{interval}){lead}(?!{inner}))'.encode()
        )
        self._closing_quote = re.compile(rf'[^{mark} "\r\n]"[^"]'.encode())

    def plain(self, data: bytes) -> bytes:
        """Without comments, and with one separator between cells. Every line stays where it was.

        A set of states such as `{a, b}` is one cell, and so gets quotes.
        """
        if self._has_comments and b"/" in data:
            data = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), data)
            data = re.sub(rb"(?m) ++(?=\r?$)", b"", data)
        if b"{" in data or (self._has_comments and b"[" in data):
            data = self._quoted_or_set.sub(lambda m: b'"%b"' % m[1] if m[1] else m[0], data)
        if self._has_blanks:
            data = re.sub(rb"(?m)^[ \t]++|[ \t]++(?=\r?$)", b"", data)
            data = re.sub(rb'("[^"\n]*+")(?=\r?$)|("[^"\n]*+")?[ \t]++', _one_tab, data, flags=re.M)
        return data

    def rows(self, data: bytes, line: int = 1) -> Iterator[tuple[int, int, bytes]]:
        """The first line, the next row's first line and the text of each row that is not blank."""
        for row in self._row.finditer(data):
            first, line = line, line + len(row[0].splitlines())
            if not self.is_blank(row[1]):
                yield first, line, row[1]

    def is_blank(self, row: bytes) -> bool:
        return (
            not row.decode(errors="replace").replace(self.separator, "").replace('""', "").strip()
        )

    def rows_end(self, data: bytes) -> int:
        """Where the last whole row ends. A line end within quotes ends no row."""
        if b'"' not in data or self._has_comments:
            return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        # What follows a lone quote after ordinary text is surely outside quotes.
        anchor = self._closing_quote.search(data, max(0, len(data) - (1 << 16)))
        for start in (anchor.start() if anchor else 0, 0):
            rows = self._whole_rows.match(data, start)
            if rows and rows.end() > start:
                return rows.end()
        return 0

    def cells(self, row: bytes) -> list[str]:
        text = re.sub("[\r\n]+", " ", row.decode(errors="replace"))
        try:
            return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:  # a cell of over 128 kB
            return text.split(self.separator)


class Header(NamedTuple):
    """A row that may be the header. Of several, that with the most known names wins."""

    known: int  # how many of its names are wanted
    fits: bool  # whether the rows below have its columns
    names: list[str]
    dialect: Dialect
    next_line: int
    has_rows: bool = False


def find_header(start: bytes, name: str, is_known: IsKnown) -> tuple[Header, int]:
    """The header at the start of a file, and the position of the byte after it."""
    lines = re.finditer(rb"[^\r\n]*+(?:\r\n|\r|\n|\Z)", start)
    ends = [line.end() for line in islice(lines, _HEADER_WITHIN + _ROWS_COMPARED)]
    has_comments = is_case_file(start, name) or bool(_FROM_NETICA.match(start))
    dialects = [Dialect(separator, has_comments) for separator in _SEPARATORS]
    headers = [_best_header(start[: ends[-1]], dialect, is_known) for dialect in dialects]

    def rank(header: Header) -> tuple[int, bool, float]:
        # Names and cells may hold blanks, so those win only if nothing else gives two columns.
        most_columns = 1.5 if header is headers[-1] else inf
        return header.known, header.fits, min(len(header.names), most_columns)

    header = max(headers, key=rank)
    return header, ends[header.next_line - 2]


def _best_header(head: bytes, dialect: Dialect, is_known: IsKnown) -> Header:
    """The likeliest header if the file is in this dialect.

    A title may name a variable too, but the rows below it have other columns.
    """
    best = Header(-1, False, [""], dialect, 2)
    rows = [(line, end, dialect.cells(row)) for line, end, row in dialect.rows(dialect.plain(head))]
    for position, (line, next_line, cells) in enumerate(rows):
        names = [unguarded(cell.strip()) for cell in cells]
        below = [other[2] for other in rows[position + 1 :][:_ROWS_COMPARED]]
        known = sum(map(is_known, set(names) - {""}))
        fits = all(_is_beneath(cells, names) for cells in below) and bool(
            below or known or not position
        )
        if best.known > 0 and best.fits and _name_count(names) <= _name_count(best.names):
            continue
        if (known, fits) > (best.known, best.fits) and line <= _HEADER_WITHIN:
            best = Header(known, fits, names, dialect, next_line, bool(below))
    return best


def _one_tab(blanks: re.Match[bytes]) -> bytes:
    """A quoted cell keeps its blanks, and at the end of a line no tab follows it."""
    return blanks[1] or (blanks[2] or b"") + b"\t"


def _name_count(names: list[str]) -> int:
    return len(names) - names.count("")


def _is_beneath(cells: list[str], names: list[str]) -> bool:
    """Whether each name has a cell and each value a name, but for a data frame's index."""
    unnamed = [cell for cell, name in zip(cells[1:], names[1:]) if not name] + cells[len(names) :]
    return not any(names[len(cells) :]) and not "".join(unnamed).strip()


def unguarded(cell: str) -> str:
    """The cell without the apostrophe that `spreadsheet_text` puts before a would-be formula."""
    return cell[1:] if cell[:1] == "'" and spreadsheet_text(cell[1:]) == cell else cell
