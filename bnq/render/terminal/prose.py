"""Small pieces of text that the reasoning commands share."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bnq.errors import listing
from bnq.render.terminal.console import Column, Page, print_table
from bnq.text import printable

_EXACT_DIGITS = 12


def amount(value: float, digits: int = 4) -> str:
    """Any number, to some significant digits, with no exponent for sums of money."""
    return f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value + 0:,.{digits}g}"


def large_count(log10: float) -> str:
    """A whole number, given by its logarithm since it may have thousands of digits."""
    if log10 < _EXACT_DIGITS:
        return f"{round(10**log10):,}"
    mantissa, carry = f"{10 ** (log10 % 1):.1e}".split("e")
    return f"{mantissa}e+{int(log10) + int(carry)}"


def given_text(findings: Sequence[str]) -> str:
    """The end of a title: " given A=a, B=b", or nothing."""
    return f" given {listing(findings)}" if findings else ""


def aligned(rows: list[list[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows)]
    return [
        "  ".join(
            [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths)]
        ).rstrip()
        for row in rows
    ]


def print_labelled(console: Console, lines: Sequence[tuple[str, str]], style: str = "") -> None:
    """Texts that wrap beside their dim labels."""
    if isinstance(console, Page):
        print_table(console, [Column("", "name"), Column("")], lines)
        return
    indent = max([len(label) for label, _ in lines], default=0) + 2
    for label, text in lines:
        for part in Text(printable(text), style).wrap(console, max(console.width - indent, 10)):
            part.rstrip()
            console.print(Text.assemble((label.ljust(indent), "dim"), part), soft_wrap=True)
            label = ""
