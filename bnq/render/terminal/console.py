"""The building blocks of terminal output: headings, tables and bars."""

from __future__ import annotations

from collections.abc import Sequence
from io import StringIO
from typing import IO, Any, NamedTuple, NoReturn

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bnq.text import printable

BAR_WIDTH = 20
AS_IT_IS: Any = dict.fromkeys(("markup", "emoji", "highlight", "force_jupyter"), False)
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LONG_TABLE, _LONG_PAGE = 150, 300


class _Console(Console):
    def on_broken_pipe(self) -> NoReturn:
        raise BrokenPipeError  # rich would exit by itself, with another status


class Page(Console):
    """A console that gathers headings, tables and text as plain data, for a notebook or a browser.

    A bar's cell holds its share, and a chart's its two shares.
    """

    def __init__(self) -> None:
        self._text, self._blocks = StringIO(), list[dict[str, Any]]()
        super().__init__(file=self._text, width=10_000, color_system=None, **AS_IT_IS)

    def add(self, kind: str, **fields: Any) -> None:
        self.blocks().append({"kind": kind, **fields})

    def blocks(self) -> list[dict[str, Any]]:
        if text := self._text.getvalue().strip("\n"):
            self._blocks.append({"kind": "text", "text": text})
        self._text.truncate(self._text.seek(0))
        return self._blocks


def console_on(stream: IO[str] | None, stderr: bool = False) -> Console:
    """A console that never reads markup or emoji codes into the text that it is given."""
    return _Console(file=stream, stderr=stderr, **AS_IT_IS)


ERRORS = console_on(None, stderr=True)


class Column(NamedTuple):
    title: str
    # "text" wraps, "name" is bold, a "number" or "wrapped number" aligns right. A "bar" is dropped
    # where there is no room, and a "chart" never.
    kind: str = "text"


_STYLES = {"name": "bold", "bar": "cyan", "chart": "cyan"}


def print_heading(console: Console, title: str, *details: str) -> None:
    """A bold title, above a dim line that holds the details that are not empty."""
    if isinstance(console, Page):
        console.add(
            "heading", title=printable(title), details=printable("; ".join(filter(None, details)))
        )
        return
    console.print(printable(title), style="bold")
    if any(details):
        console.print(printable("; ".join(filter(None, details))), style="dim")


def assuming(clauses: Sequence[str]) -> list[str]:
    """Details for a heading."""
    return [f"assumes {clause}" for clause in clauses]


def print_table(console: Console, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> None:
    """A table that fits the console. Names fold, and nothing but a bar is ever cut."""
    titles = [printable(column.title) for column in columns]
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(titles, *cells)]
    spare = console.width - sum(widths) - 2 * (len(columns) - 1)
    if isinstance(console, Page):
        kinds, more = (
            [column.kind.split()[-1] for column in columns],
            max(len(rows) - _LONG_PAGE, 0),
        )
        console.add("table", titles=titles, kinds=kinds, rows=cells[:_LONG_PAGE], more=more)
    elif columns[-1].kind == "bar" and spare < 0:
        print_table(console, columns[:-1], [row[:-1] for row in rows])
    elif len(rows) > _LONG_TABLE or 8 * len(columns) > console.width > console.width + spare:
        _print_plain(console, columns, [titles, *cells], widths)
    else:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for title, (_, kind) in zip(titles, columns):
            table.add_column(
                Text(title),
                style=_STYLES.get(kind, ""),
                justify="right" if kind.endswith("number") else "left",
                no_wrap=kind in ("number", "chart"),
                overflow="fold",
            )
        for row in cells:
            table.add_row(*map(Text, row))
        console.print(table)


def _print_plain(
    console: Console, columns: Sequence[Column], rows: list[list[str]], widths: list[int]
) -> None:
    """Aligned lines, for tables that are too long for rich to lay out quickly, or too wide."""
    padded = [
        [
            (cell.rjust if kind.endswith("number") else cell.ljust)(
                width + len(cell) - cell_len(cell)
            )
            for cell in cells
        ]
        for (_, kind), width, cells in zip(columns, widths, zip(*rows))
    ]
    lines = ["  ".join(row).rstrip() for row in zip(*padded)]
    rule = "-" if console.options.ascii_only else "─"
    lines.insert(1, rule * min(sum(widths) + 2 * len(widths) - 2, console.width))
    console.file.write("\n".join(lines) + "\n")


def wrapped_message(lines: list[str], label_length: int, colour: str) -> None:
    """An error or a note. Indented lines quote the user's text, and are not wrapped."""
    for number, line in enumerate(lines):
        text = Text(line)
        if number == 0:
            text.stylize(f"bold {colour}", 0, label_length)
        ERRORS.print(text, soft_wrap=line.startswith(" "))


def bar(console: Console, share: float) -> str:
    if isinstance(console, Page):
        return f"{share:.4f}"
    if console.options.ascii_only:
        return "#" * round(share * BAR_WIDTH)
    whole, part = divmod(round(share * BAR_WIDTH * 8), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def centred_bar(console: Console, left: float, right: float) -> str:
    """Bars to each side of a line, as shares of half the width. Anything above 0 shows."""
    if isinstance(console, Page):
        return f"{left:.4f} {right:.4f}"
    block, line = "#|" if console.options.ascii_only else "█│"
    half = BAR_WIDTH // 2
    sides = [block * round(share * half) or "." * (share > 0) for share in (left, right)]
    return f"{sides[0]:>{half}}{line}{sides[1]}"
