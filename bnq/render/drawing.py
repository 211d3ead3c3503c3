"""Pictures of a network, with each variable's posterior as bars."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from bnq.errors import BnqError, BudgetError, QueryError, listing, suggestion
from bnq.files import atomic_write

if TYPE_CHECKING:
    from bnq.model.answers import Answer
    from bnq.model.network import Network

FORMATS = ("dot", "mermaid", "svg", "png", "pdf")
BINARY_FORMATS = ("png", "pdf")
_SUFFIXES = {"gv": "dot", "mmd": "mermaid"} | {format: format for format in FORMATS}
_MOST_PARTS = 4000  # nodes and arrows; Graphviz cannot be interrupted, and slows down sharply
_PNG_DPI = 192
_MOST_PIXELS = 8000  # along each side


def draw(
    network: Network,
    answer: Answer | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    format: str | None = None,
    across: bool = False,
) -> str | bytes:
    """The picture: bytes for PNG and PDF, and otherwise text. With `path` it is also saved.

    `answer`, from a query such as "P(* | X=x)", gives the bars and the evidence. The format is
    the one that `path` ends in, or else DOT. `across` lays the graph out from left to right.
    """
    from bnq.render.cards import picture_of
    from bnq.render.diagrams import as_dot, as_mermaid

    format = picture_format(format, path)
    cards, arrows = picture_of(network, answer)
    text = (as_mermaid if format == "mermaid" else as_dot)(cards, arrows, across)
    if format in ("dot", "mermaid"):
        content = text.encode()
    else:
        content = _laid_out(text, format, len(cards) + len(arrows))
    if path is not None:
        with atomic_write(path) as file:
            file.write(content)
    return content if format in BINARY_FORMATS else content.decode()


def picture_format(format: str | None, path: str | os.PathLike[str] | None) -> str:
    if format is not None:
        if format not in FORMATS:
            raise QueryError(f"There is no format {format!r}. {suggestion(str(format), FORMATS)}")
        return format
    suffix = os.path.splitext(path or "")[1].lower()[1:]
    if suffix and suffix not in _SUFFIXES:
        known = listing(f".{known}" for known in sorted(_SUFFIXES))
        raise QueryError(f"A picture cannot be a .{suffix} file. Use one of {known}, or --format.")
    return _SUFFIXES.get(suffix, "dot")


def _laid_out(dot: str, format: str, parts: int) -> bytes:
    try:
        from pygraphviz import AGraph
    except ImportError:
        raise BnqError(
            f"{format.upper()} needs Graphviz. In your clone of bnq, run: pip install '.[draw]'. "
            "DOT and Mermaid need nothing more."
        ) from None
    if parts > _MOST_PARTS:
        raise BudgetError(
            f"The picture has {parts:,} nodes and arrows, and {format.upper()} allows "
            f"{_MOST_PARTS:,}. Write DOT, and lay that out with Graphviz's sfdp."
        )
    graph = AGraph(string=dot)
    if format == "png":
        graph.graph_attr.update(dpi=_PNG_DPI, size=_MOST_PIXELS / _PNG_DPI)
    content: bytes = graph.draw(format=format, prog="dot")
    return content
