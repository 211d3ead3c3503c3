"""The few plain blocks that every result is made of.

Blocks hold users' text as it is. Whatever shows them escapes it in its own way, and draws the bars.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

Style = Literal["plain", "strong", "faint", "command"]


class Heading(NamedTuple):
    """The title of one result, with a line of details below it."""

    title: str
    details: str = ""


class Title(Heading):
    """The heading of a long page."""


class Section(Heading):
    """A heading over several results."""


class Subheading(Heading):
    """A heading within a result."""


class Picture(NamedTuple):
    """An `<svg>` element in which all text is escaped already. A terminal shows `stand_in`."""

    svg: str
    stand_in: "Sequence[Block]"


class Note(NamedTuple):
    """A paragraph. One in the style "command" is there to be copied, so it is never wrapped."""

    text: str
    style: Style = "plain"


class Bar(NamedTuple):
    """A cell that is filled from its left edge, to a share between 0 and 1."""

    share: float


class CentredBar(NamedTuple):
    """A cell with a bar to each side of a line, as shares of half its width."""

    left: float
    right: float


def signed_bar(change: float, largest: float) -> CentredBar:
    """A bar to the left for a fall, or to the right for a rise. The `largest` fills its side."""
    return CentredBar(max(-change, 0) / largest, max(change, 0) / largest)


class Sparkline(NamedTuple):
    """A cell with a small upright bar for each share."""

    shares: Sequence[float]


# A table for people has its numbers already rounded, as text. One for CSV has them as they are.
Cell = str | float | Bar | CentredBar | Sparkline | None


class Column(NamedTuple):
    """The title of a table's column, and how its cells are set."""

    title: str
    # A "text" column wraps, and a "name" is bold. A "number" or a "wrapped number" aligns right.
    # A "bar" column is dropped where there is no room for it, and a "chart" is always kept.
    kind: Literal["text", "name", "number", "wrapped number", "bar", "chart"] = "text"
    allowance: int = 0  # the least width to count on, in judging whether the table fits


class TableBlock(NamedTuple):
    """Rows of cells. Any `narrow` blocks are shown instead where the table does not fit."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    narrow: "Sequence[Block] | None" = None


class Labelled(NamedTuple):
    """Pairs of a label and a text. `ascii_lines` stand in where symbols cannot be shown."""

    lines: Sequence[tuple[str, str]]
    style: Style = "plain"
    ascii_lines: Sequence[tuple[str, str]] = ()


class Grid(NamedTuple):
    """Cells set out under a formula. `narrow_rows` stand in where the rows do not fit."""

    rows: Sequence[Sequence[str]]
    indent: int
    narrow_rows: Sequence[Sequence[str]] = ()


class Gap:
    """An empty line at a terminal. A page has margins instead."""


GAP = Gap()
Block = Heading | Note | TableBlock | Labelled | Grid | Picture | Gap
Blocks = Iterator[Block]


class Screen(NamedTuple):
    """A terminal's width and its measure of text, for results that are cut to fit it."""

    width: int
    width_of: Callable[[str], int]


def heading(title: str, *details: str) -> Heading:
    """A heading with those of the details that are not empty."""
    return Heading(title, "; ".join(filter(None, details)))
