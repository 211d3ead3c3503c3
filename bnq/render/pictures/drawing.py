"""Pictures of a network, with each variable's posterior as bars."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from bnq.errors import BnqError, BudgetError, QueryError, listing, suggestion
from bnq.files import atomic_write
from bnq.model.graph import children_of, topological_order

if TYPE_CHECKING:
    from bnq.model.network import Network
    from bnq.query.answers import Answer
    from bnq.render.pictures.cards import Arrow

FORMATS = ("dot", "mermaid", "svg", "png", "pdf")
BINARY_FORMATS = ("png", "pdf")
_SUFFIXES = {"gv": "dot", "mmd": "mermaid"} | {format: format for format in FORMATS}
# Graphviz cannot be interrupted, and slows down sharply with size and with long arrows.
_MOST_PARTS = 4000  # nodes and arrows
_CAREFUL_SPAN, _MOST_SPAN = 4000, 25_000  # see `_span`
MOST_READABLE = 150  # variables; a larger picture is slow, and too small to read on a page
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
    from bnq.model.network import required
    from bnq.render.pictures.cards import caption_of, picture_of
    from bnq.render.pictures.diagrams import as_dot, as_mermaid

    format = picture_format(format, path)
    cards, arrows = picture_of(required(network, "draw"), answer)
    write_diagram = as_mermaid if format == "mermaid" else as_dot
    text = write_diagram(cards, arrows, across, caption_of(answer))
    if format in ("dot", "mermaid"):
        content = text.encode()
    else:
        content = _laid_out(text, format, len(cards), [arrow for arrow in arrows if not arrow.lag])
    if path is not None:
        with atomic_write(path) as file:
            file.write(content)
    return content if format in BINARY_FORMATS else content.decode()


def inline_svg(network: Network, answer: Answer | None = None, across: bool = False) -> str:
    """The picture as an element of a page, which shrinks to fit."""
    picture = str(draw(network, answer, format="svg", across=across))
    return '<svg style="max-width:100%;height:auto" ' + picture.partition("<svg ")[2]


def picture_format(format: str | None, path: str | os.PathLike[str] | None) -> str:
    """The format that was asked for, or else the one that the path's suffix names."""
    if format is not None:
        if format not in FORMATS:
            raise QueryError(f"There is no format {format!r}. {suggestion(str(format), FORMATS)}")
        return format
    suffix = os.path.splitext(path or "")[1].lower()[1:]
    if suffix and suffix not in _SUFFIXES:
        known = listing(f".{known}" for known in sorted(_SUFFIXES))
        raise QueryError(
            f"A picture cannot be a .{suffix} file.", f"Use one of {known}, or {{format}}."
        )
    return _SUFFIXES.get(suffix, "dot")


def _laid_out(dot: str, format: str, nodes: int, arrows: list[Arrow]) -> bytes:
    """The picture as Graphviz draws it, in SVG, PNG or PDF."""
    try:
        from pygraphviz import AGraph
    except ImportError:
        raise BnqError(
            f"{format.upper()} needs Graphviz. In your clone of bnq, run: pip install '.[draw]'. "
            "DOT and Mermaid need nothing more."
        ) from None
    effort = layout_effort(nodes, arrows)
    graph = AGraph(string=dot)
    graph.graph_attr.update(effort)
    if format == "png":
        graph.graph_attr.update(dpi=_PNG_DPI, size=_MOST_PIXELS / _PNG_DPI)
    content: bytes = graph.draw(format=format, prog=graph.graph_attr.get("layout") or "dot")
    return content


def layout_effort(nodes: int, arrows: list[Arrow]) -> dict[str, float]:
    """Graphviz's settings for a graph of this size, if it is not too large."""
    parts, span = nodes + len(arrows), _span(nodes, arrows)
    if parts > _MOST_PARTS or span > _MOST_SPAN:
        raise BudgetError(
            f"The picture has {parts:,} nodes and arrows, and the arrows span {span:,} rows. "
            f"A layout allows {_MOST_PARTS:,} and {_MOST_SPAN:,}. "
            "Write DOT, and lay that out with Graphviz's sfdp."
        )
    if span > _CAREFUL_SPAN:  # These limit the passes that place nodes and reduce crossings.
        return {"nslimit": 1, "mclimit": 0.1}
    return {}


def _span(nodes: int, arrows: list[Arrow]) -> int:
    """About how many rows the arrows cross in all. Graphviz places a hidden node at each."""
    parents: list[list[int]] = [[] for _ in range(nodes)]
    for source, target, *_ in arrows:
        parents[target].append(source)
    order, children, rows = topological_order(parents), children_of(parents), [0] * nodes
    for node in order:
        rows[node] = max([rows[parent] + 1 for parent in parents[node]], default=0)
    for node in reversed(order):
        # A node with at least as many children as parents has shorter arrows just above them.
        if len(children[node]) >= max(len(parents[node]), 1):
            rows[node] = min([rows[child] for child in children[node]]) - 1
    return sum([rows[target] - rows[source] for source, target, *_ in arrows])
