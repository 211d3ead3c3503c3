"""Where the cards stand, and how the arrows run between them."""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from pygraphviz import AGraph

from bnq.model.factors import Floats
from bnq.render.pictures.cards import Arrow
from bnq.render.pictures.drawing import layout_effort

_GAP, _INCH = 28, 72
_MOST_STRETCH = 8  # of stored positions
_MOST_ROUTED = 500  # cards and arrows; beyond that, arrows run straight
_SCREEN, _SCREEN_HEIGHT = 1.4, 750  # the usual shape and size of the graph's part of it
_WIDEST = 4  # times a screen's shape


class Layout(NamedTuple):
    centres: list[list[float]]
    paths: list[str]  # for each arrow, in SVG's notation


def laid_out(
    sizes: Floats, positions: Sequence[tuple[float, float] | None], arrows: list[Arrow]
) -> Layout:
    """`sizes` has each card's width and height."""
    effort = layout_effort(len(sizes), [arrow for arrow in arrows if not arrow.lag])
    centres, paths = _stretched(sizes, positions), dict[int, str]()
    if centres is None:
        centres, paths = _by_graphviz(sizes, arrows, effort)
        if paths and _room(centres, sizes) > _SCREEN_HEIGHT:
            across = _by_graphviz(sizes, arrows, effort, "LR")
            if 1.15 * _room(across[0], sizes) < _room(centres, sizes):
                centres, paths = across
    found = [paths.get(n) or _straight(centres, sizes, *a[:2]) for n, a in enumerate(arrows)]
    return Layout(centres.round(1).tolist(), found)


def _room(centres: Floats, sizes: Floats) -> float:
    """The height of the smallest screen that shows it all."""
    width, height = (centres + sizes / 2).max(0) - (centres - sizes / 2).min(0)
    return float(max(width / _SCREEN, height))


def _stretched(sizes: Floats, positions: Sequence[tuple[float, float] | None]) -> Floats | None:
    """The stored positions, spread until no cards touch; or None if that takes too much."""
    if None in positions:
        return None
    centres, factor = np.array(positions, float), 1.0
    centres -= centres.min(0)
    with np.errstate(all="ignore"):
        for card in range(1, len(sizes)):
            needed = ((sizes[:card] + sizes[card]) / 2 + _GAP) / abs(centres[:card] - centres[card])
            factor = max(factor, needed.min(1).max())
    return centres * factor if factor <= _MOST_STRETCH and centres.max() < 1e6 else None


def _by_graphviz(
    sizes: Floats, arrows: list[Arrow], effort: dict[str, float], direction: str = "TB"
) -> tuple[Floats, dict[int, str]]:
    is_routed = len(sizes) + len(arrows) <= _MOST_ROUTED
    graph = AGraph(directed=True, strict=False, nodesep=_GAP / _INCH, ranksep=0.55, **effort)
    graph.graph_attr.update(splines="spline" if is_routed else "none", rankdir=direction)
    for card, (width, height) in enumerate(sizes / _INCH):
        graph.add_node(card, shape="box", label="", fixedsize=True, width=width, height=height)
    for number, (source, target, _, lag, _) in enumerate(arrows):
        graph.add_edge(source, target, number, arrowhead="none", constraint=not lag)
    graph.layout("dot")
    centres = np.array([_point(graph.get_node(card).attr["pos"]) for card in range(len(sizes))])
    width, height = np.ptp(centres, axis=0) + sizes.max(0)
    if direction == "TB" and width > _WIDEST * _SCREEN * height and len(sizes) > 12:
        return _folded(centres, sizes, round(sqrt(width / height / _SCREEN))), {}
    paths = {}
    for number, (source, target, *_) in enumerate(arrows if is_routed else ()):
        if route := graph.get_edge(source, target, number).attr["pos"]:
            first, *others = ["{:g} {:g}".format(*_point(its)) for its in route.split()]
            paths[number] = f"M{first}C{' '.join(others)}"
    return centres, paths


def _point(text: str) -> tuple[float, float]:
    x, y = text.split(",")[-2:]
    return float(x), -float(y)


def _folded(centres: Floats, sizes: Floats, lines: int) -> Floats:
    """Each row of a very wide picture becomes several lines, which its cards take in turn."""
    folded, top = centres / lines, 0.0
    for y in np.unique(centres[:, 1]):
        row = np.flatnonzero(centres[:, 1] == y)
        row = row[np.argsort(centres[row, 0])]
        for line in range(min(lines, len(row))):
            height = sizes[row[line::lines], 1].max()
            folded[row[line::lines], 1], top = top + height / 2, top + height + _GAP
        top += 3 * _GAP
    return folded


def _straight(centres: Floats, sizes: Floats, source: int, target: int) -> str:
    if source == target:
        x, y = centres[source] + (sizes[source, 0] / 2, 0)
        return f"M{x:g} {y - 12:g}c40 -16 40 40 0 24"
    way = centres[target] - centres[source]
    start, end = (1 / (abs(way) / (sizes[card] / 2)).max() for card in (source, target))
    return "M{:g} {:g}L{:g} {:g}".format(
        *centres[source] + start * way, *centres[target] - end * way
    )
