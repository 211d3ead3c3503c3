"""Blocks for a browser: as plain data for the explorer, and as HTML with all text escaped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from bnq.render.blocks import (
    Bar,
    Block,
    Cell,
    CentredBar,
    Column,
    Grid,
    Heading,
    Labelled,
    Note,
    Picture,
    Section,
    Sparkline,
    Subheading,
    TableBlock,
    Title,
)
from bnq.text import printable

MOST_ROWS_SHOWN = 300  # of one table, in a notebook or a panel; a page of its own has them all

# A notebook takes no style sheet, so whatever a table needs in order to be read is set inline.
_CELL_STYLES = {
    "name": "text-align:left;font-weight:bold",
    "number": "text-align:right",
    "chart": "text-align:center",
}
_NOTE_TAGS = {"plain": "span", "strong": "b", "faint": "small", "command": "code"}
_HEADING_TAGS = {Title: "h1", Section: "h2", Heading: "h3", Subheading: "h4"}
_BAR_COLOUR = "#3b76af"
_PAGE_STYLE = """\
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 64em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word; }
h1 small { font-size: 1rem; }
h2 { margin: 1.8em 0 0.6em; border-bottom: 2px solid #888; }
h3 { margin: 1.6em 0 0.6em; }
h4 { margin: 1em 0 0.3em; }
small { font-weight: normal; opacity: 0.75; }
table { border-collapse: collapse; margin: 0.8em 0; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15em 1.2em 0.15em 0; print-color-adjust: exact; }
th { border-bottom: 1px solid #888; }
td { vertical-align: baseline; }
td[style$="right"] { white-space: nowrap; }
td:has(div) { vertical-align: middle; }
thead:empty + tbody td[style$="bold"] { white-space: nowrap; }
@media print {
  :root { color-scheme: light; font-size: 9.5pt; }
  body { max-width: none; margin: 0; }
  h1, h2, h3, h4, h3 + table:not(:has(th)) { break-after: avoid; }
  tr, svg, table:not(:has(tr:nth-child(16))) { break-inside: avoid; }
  svg { max-height: 19cm; }
}
@page { margin: 1.6cm; }
"""


def page(title: str, blocks: Iterable[Block]) -> str:
    """A whole document, which has no script and loads nothing."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8"/>\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"/>\n'
        f"<title>{escape(printable(title))}</title>\n<style>\n{_PAGE_STYLE}</style>\n</head>\n"
        f"<body>\n{fragment(blocks)}\n</body>\n</html>\n"
    )


def fragment(blocks: Iterable[Block], most_rows: int | None = None) -> str:
    """The blocks as one element, with at most `most_rows` of each table."""
    elements = []
    for block in blocks:
        if isinstance(block, Picture):
            elements.append(block.svg)
        elif isinstance(block, Heading):
            elements.append(_heading(block))
        else:
            elements += map(_element, plain_data([block], most_rows))
    return framed("\n".join(elements))


def framed(content: str) -> str:
    """One element around the content, whose classes stop MathJax from reading a $ in a name."""
    return f'<div class="bnq tex2jax_ignore mathjax_ignore">{content}</div>'


def plain_data(blocks: Iterable[Block], most_rows: int | None = None) -> Iterator[dict[str, Any]]:
    """Headings, notes and tables, ready for JSON. A bar has a `start` and an `end`, from 0 to 1."""
    for block in blocks:
        match block:
            case Heading(title, details):
                yield {"kind": "heading", "title": printable(title), "details": printable(details)}
            case Note(text, style):
                yield {"kind": "note", "text": printable(text), "style": style}
            case TableBlock(columns, rows):
                yield _table_data(columns, rows, most_rows)
            case Labelled(lines) if lines:
                yield _table_data([Column("", "name"), Column("")], lines, most_rows)
            case Grid(rows):
                yield _table_data([Column("")] * len(rows[0]), rows, most_rows)


def _table_data(
    columns: Sequence[Column], rows: Sequence[Sequence[Cell]], most_rows: int | None
) -> dict[str, Any]:
    shown = rows[:most_rows]
    return {
        "kind": "table",
        "titles": [printable(column.title) for column in columns],
        "kinds": [column.kind.removeprefix("wrapped ") for column in columns],
        "rows": [list(map(_cell_data, row)) for row in shown],
        "more": len(rows) - len(shown),
    }


def _cell_data(cell: Cell) -> str | dict[str, Any]:
    match cell:
        case Bar(share):
            return {"start": 0, "end": share}
        case CentredBar(left, right):
            return {"start": (1 - left) / 2, "end": (1 + right) / 2}
        case Sparkline(shares):
            return {"shares": list(shares)}
    return "" if cell is None else printable(str(cell))


def _heading(block: Heading) -> str:
    tag, content = _HEADING_TAGS[type(block)], escape(printable(block.title))
    if block.details:
        content += f"<br/><small>{escape(printable(block.details))}</small>"
    return f"<{tag}>{content}</{tag}>"


def _element(block: dict[str, Any]) -> str:
    """The HTML of a note or a table from `plain_data`."""
    if block["kind"] == "note":
        tag = _NOTE_TAGS[block["style"]]
        return f"<p><{tag}>{escape(block['text'])}</{tag}></p>"
    head = _row("th", block["kinds"], block["titles"]) if any(block["titles"]) else ""
    body = "\n".join(_row("td", block["kinds"], row) for row in block["rows"])
    table = f"<table><thead>{head}</thead><tbody>\n{body}\n</tbody></table>"
    if block["more"]:
        return f"{table}<p>... and {block['more']:,} more rows, which to_pandas() has</p>"
    return table


def _row(tag: str, kinds: list[str], cells: list[Any]) -> str:
    parts = []
    for kind, cell in zip(kinds, cells):
        if isinstance(cell, str):
            content = escape(cell)
        elif "shares" in cell:
            content = _sparkline(cell["shares"])
        else:
            content = _bar(cell["start"], cell["end"], is_centred=kind == "chart")
        style = _CELL_STYLES.get(kind, "text-align:left")
        parts.append(f'<{tag} style="{style}">{content}</{tag}>')
    return f"<tr>{''.join(parts)}</tr>"


def _bar(start: float, end: float, is_centred: bool) -> str:
    frame = "width:10em"
    if is_centred:  # The padding lets the centre line show above and below the bar.
        frame += ";padding:0.2em 0;background:linear-gradient(#888,#888) 50%/1px 100% no-repeat"
    # The bar is a box of its own, since the steps of a gradient get dark edges in a PDF.
    fill = f"margin-left:{start:.1%};width:{end - start:.1%};height:1em;background:{_BAR_COLOUR}"
    return f'<div style="{frame}"><div style="{fill}"></div></div>'


def _sparkline(shares: list[float]) -> str:
    style = f"display:inline-block;width:0.4em;background:{_BAR_COLOUR}"
    return "".join(f'<span style="{style};height:{share:.2f}em"></span>' for share in shares)
