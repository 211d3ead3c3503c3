"""Blocks as text that fits a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import StringIO
from typing import IO, Any, NoReturn

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from bnq.render.blocks import (
    Bar,
    Block,
    Cell,
    CentredBar,
    Column,
    Gap,
    Grid,
    Heading,
    Labelled,
    Note,
    Picture,
    Screen,
    Sparkline,
    TableBlock,
)
from bnq.text import printable

_BAR_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LEVELS, _ASCII_LEVELS = " ▁▂▃▄▅▆▇█", " .:-=+*#@"
_LONG_TABLE = 150  # rows, beyond which rich is too slow
_COLUMN_GAP = 2
_NARROWEST_COLUMN = 8  # A column that is folded any narrower cannot be read.
_NARROWEST_TEXT = 10  # beside a label
_COLUMN_STYLES = {"name": "bold", "bar": "cyan", "chart": "cyan"}
_TEXT_STYLES = {"plain": "", "strong": "bold", "faint": "dim", "command": "cyan"}


class _Console(Console):
    """A console that shows text as it is, and never reads markup or emoji codes into it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            markup=False, emoji=False, highlight=False, force_jupyter=False, **settings
        )

    def on_broken_pipe(self) -> NoReturn:
        raise BrokenPipeError  # rich would exit by itself, with another status


ERRORS = _Console(stderr=True)


def print_blocks(stream: IO[str], blocks: Iterable[Block]) -> None:
    _print(_Console(file=stream), blocks)


def plain_text(blocks: Iterable[Block]) -> str:
    """What a terminal would show, without its colours."""
    stream = StringIO()
    _print(_Console(file=stream, color_system=None), blocks)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def screen_of(stream: IO[str]) -> Screen:
    return Screen(_Console(file=stream).width, lambda text: cell_len(printable(text)))


def wrapped_message(lines: list[str], label_length: int, colour: str) -> None:
    """Print an error or a note. Indented lines quote the user's text, and are not wrapped."""
    for number, line in enumerate(lines):
        text = Text(line)
        if number == 0:
            text.stylize(f"bold {colour}", 0, label_length)
        ERRORS.print(text, soft_wrap=line.startswith(" "))


def _print(console: Console, blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Gap():
                console.print()
            case Heading(title, details):
                console.print(printable(title), style="bold")
                if details:
                    console.print(printable(details), style="dim")
            case Note(text, style):
                is_command = style == "command"
                console.print(printable(text), style=_TEXT_STYLES[style], soft_wrap=is_command)
            case TableBlock():
                _print_table(console, block)
            case Labelled():
                _print_labelled(console, block)
            case Grid():
                _print_grid(console, block)
            case Picture():
                _print(console, block.stand_in)


def _print_table(console: Console, table: TableBlock) -> None:
    """Names fold to fit the console, and nothing but a bar is ever cut."""
    columns, is_ascii = table.columns, console.options.ascii_only
    titles = [printable(column.title) for column in columns]
    cells = [[_cell_text(cell, is_ascii) for cell in row] for row in table.rows]
    widths = _column_widths([titles, *cells])
    gaps = _COLUMN_GAP * (len(columns) - 1)
    table_width = sum(widths) + gaps
    is_too_wide = table_width > console.width
    can_fold = _NARROWEST_COLUMN * len(columns) <= console.width
    allowances = [max(width, column.allowance) for width, column in zip(widths, columns)]
    if table.narrow is not None and sum(allowances) + gaps > console.width:
        _print(console, table.narrow)
    elif is_too_wide and columns[-1].kind == "bar":
        _print_table(console, TableBlock(columns[:-1], [row[:-1] for row in table.rows]))
    elif len(cells) > _LONG_TABLE or (is_too_wide and not can_fold):
        lines = _aligned_lines([titles, *cells], widths, columns)
        rule = "-" if is_ascii else "─"
        lines.insert(1, rule * min(table_width, console.width))
        console.file.write("\n".join(lines) + "\n")
    else:
        console.print(_folding_table(columns, titles, cells))


def _folding_table(
    columns: Sequence[Column], titles: list[str], cells: list[list[str]]
) -> RichTable:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for title, column in zip(titles, columns):
        table.add_column(
            Text(title),
            style=_COLUMN_STYLES.get(column.kind, ""),
            justify="right" if column.kind.endswith("number") else "left",
            no_wrap=column.kind in ("number", "chart"),
            overflow="fold",
        )
    for row in cells:
        table.add_row(*map(Text, row))
    return table


def _print_labelled(console: Console, block: Labelled) -> None:
    lines = block.ascii_lines if console.options.ascii_only and block.ascii_lines else block.lines
    indent = max([len(label) for label, _ in lines], default=0) + _COLUMN_GAP
    for label, text in lines:
        styled = Text(printable(text), _TEXT_STYLES[block.style])
        for part in styled.wrap(console, max(console.width - indent, _NARROWEST_TEXT)):
            part.rstrip()
            console.print(Text.assemble((label.ljust(indent), "dim"), part), soft_wrap=True)
            label = ""  # Only the first line of a wrapped text has the label.


def _print_grid(console: Console, grid: Grid) -> None:
    cells = [list(map(printable, row)) for row in grid.rows]
    lines = _aligned_lines(cells, _column_widths(cells), [Column("")] * len(cells[0]))
    if grid.narrow_rows and grid.indent + max(map(len, lines)) > console.width:
        _print_grid(console, Grid(grid.narrow_rows, grid.indent))
        return
    for line in lines:
        console.print(" " * grid.indent + line, soft_wrap=True)


def _column_widths(rows: list[list[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows)]


def _aligned_lines(
    rows: list[list[str]], widths: list[int], columns: Sequence[Column]
) -> list[str]:
    """The rows as padded lines. A wide character, as in Chinese, takes the room of two."""
    padded = []
    for column, width, cells in zip(columns, widths, zip(*rows)):
        justify = str.rjust if column.kind.endswith("number") else str.ljust
        padded.append([justify(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*padded)]


def _cell_text(cell: Cell, is_ascii: bool) -> str:
    match cell:
        case str():
            return printable(cell)
        case Bar(share) if is_ascii:
            return "#" * round(share * _BAR_WIDTH)
        case Bar(share):
            whole, part = divmod(round(share * _BAR_WIDTH * 8), 8)
            return ("█" * whole + _EIGHTHS[part]).rstrip()
        case CentredBar():
            full, line = "#|" if is_ascii else "█│"
            half = _BAR_WIDTH // 2
            # A dot shows a share that is above 0, but too small for a whole character.
            left, right = [
                (full * round(share * half) or ".") if share > 0 else "" for share in cell
            ]
            return f"{left:>{half}}{line}{right}"
        case Sparkline(shares):
            levels = _ASCII_LEVELS if is_ascii else _LEVELS
            return "".join([levels[round(8 * share)] for share in shares])
    return "" if cell is None else str(cell)
