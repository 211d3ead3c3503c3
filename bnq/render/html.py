"""A page's blocks as HTML, in which all of the user's text is escaped."""

from __future__ import annotations

from html import escape
from typing import Any

_STYLES = {"name": "text-align:left;font-weight:bold", "number": "text-align:right"}


def framed(content: str) -> str:
    """The classes keep a notebook from reading formulas into names that hold a $."""
    return f'<div class="bnq tex2jax_ignore mathjax_ignore">{content}</div>'


def block_html(block: dict[str, Any]) -> str:
    if block["kind"] == "text":
        return f'<p style="white-space:pre-wrap">{escape(block["text"])}</p>'
    if block["kind"] == "heading":
        return (
            f"<p><b>{escape(block['title'])}</b><br/><small>{escape(block['details'])}</small></p>"
        )
    head = _row("th", block["kinds"], block["titles"]) * any(block["titles"])
    body = "".join(_row("td", block["kinds"], row) for row in block["rows"])
    more = f"<p>... and {block['more']:,} more rows, which to_pandas() has</p>" * bool(
        block["more"]
    )
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{more}"


def _row(tag: str, kinds: list[str], cells: list[str]) -> str:
    parts = []
    for kind, cell in zip(kinds, cells):
        content = _bar(cell) if tag == "td" and kind in ("bar", "chart") else escape(cell)
        style = "text-align:center" if kind == "chart" else _STYLES.get(kind, "text-align:left")
        parts.append(f'<{tag} style="{style}">{content}</{tag}>')
    return f"<tr>{''.join(parts)}</tr>"


def _bar(cell: str) -> str:
    """From the left edge or, with two shares, to each side of a line."""
    *left, right = list(map(float, cell.split())) or [0]
    start, end = (50 - 50 * left[0], 50 + 50 * right) if left else (0, 100 * right)
    line = "linear-gradient(#888,#888) 50%/1px 100% no-repeat," * bool(left)
    fill = f"linear-gradient(90deg,#0000 {start:.1f}%,#3b76af 0 {end:.1f}%,#0000 0)"
    return f'<div style="width:10em;height:1em;background:{line}{fill}"></div>'
