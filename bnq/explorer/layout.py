"""Where the cards stand, and how the arrows run between them.

A network has two layouts. One is of its cards. The other is an overview of its names alone, which
fits a window that the cards do not. For each, several arrangements are tried in the order of their
clarity, and the first that fits the window at a readable size is taken.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bnq.explorer.graphviz import INCH, Routes, graphviz_layout
from bnq.model.factors import Floats
from bnq.render.pictures.cards import Arrow

_MOST_STRETCH = 8  # of stored positions
# Beyond these sizes Graphviz would take seconds to route the arrows, and they run straight.
_MOST_RANKED_PARTS, _MOST_PLACED_BOXES = 500, 150
_ASPECTS = np.geomspace(1 / 3, 3, 13)  # by which positions may be stretched more across than down
_SQUEEZES = 0.85 ** np.arange(1, 24)  # of the width of a picture that is folded


class _Style(NamedTuple):
    gap: float  # between two boxes
    rank_gap: float  # between two rows of them
    folded_clarity: float


# Cards that do not fit are panned over, so folding them gains little. The overview is seen whole.
_CARDS, _NAMES = _Style(24, 38, 0.4), _Style(10, 22, 0.85)


class _Arrangement(NamedTuple):
    centres: Floats
    routes: Routes
    clarity: float = 1.0  # weighs its scale against that of others, if none of them fits


def laid_out(
    card_sizes: Floats,
    name_sizes: Floats,
    positions: Sequence[tuple[float, float] | None],
    arrows: list[Arrow],
    effort: dict[str, float],
    room: Floats,
) -> dict[str, Any]:
    """Sizes are widths and heights. The `room` is the most that the window can show readably."""
    cards = _Boxes(card_sizes, arrows, effort, room, _CARDS)
    names = _Boxes(name_sizes, arrows, effort, room, _NAMES)
    stored = [] if None in positions else cards.spread(np.array(positions, float))
    of_cards = cards.best(stored or cards.ranked())
    # An overview that is arranged like the cards lets the eye follow a zoom.
    alike = names.spread(of_cards.centres)
    of_names = names.best(chain(alike, names.ranked() if names.is_small or not alike else ()))
    return {"cards": cards.drawn(of_cards), "overview": names.drawn(of_names)}


class _Boxes:
    def __init__(
        self,
        sizes: Floats,
        arrows: list[Arrow],
        effort: dict[str, float],
        room: Floats,
        style: _Style,
    ) -> None:
        self._sizes, self._arrows, self._effort = sizes, arrows, effort
        self._room, self._style = room, style
        self.is_small = len(sizes) + len(arrows) <= _MOST_RANKED_PARTS

    def best(self, arrangements: Iterable[_Arrangement]) -> _Arrangement:
        too_large = []
        for arrangement in arrangements:
            if self._scale(arrangement) >= 1:
                return arrangement
            too_large.append(arrangement)
        return max(too_large, key=lambda each: self._scale(each) * each.clarity)

    def spread(self, positions: Floats) -> list[_Arrangement]:
        """The positions, scaled until no boxes touch. There are none if that takes too much."""
        positions = positions - positions.min(0)
        stretches = np.c_[np.sqrt(_ASPECTS), 1 / np.sqrt(_ASPECTS)]
        factors = np.zeros(len(stretches))
        gaps = np.array([self._style.gap, self._style.rank_gap])
        with np.errstate(all="ignore"):
            for box in range(1, len(positions)):
                apart = (self._sizes[:box] + self._sizes[box]) / 2 + gaps
                across, down = (apart / abs(positions[:box] - positions[box])).T
                needed = np.minimum(across / stretches[:, :1], down / stretches[:, 1:])
                factors = np.maximum(factors, needed.max(1))
        arrangements = [
            _Arrangement(positions * stretch * factor, {}, stretch.min() ** 0.3)
            for stretch, factor in zip(stretches, factors)
            if factor <= _MOST_STRETCH and factor * positions.max() < 1e6
        ]
        return sorted(arrangements, key=lambda arrangement: -arrangement.clarity)

    def ranked(self) -> Iterator[_Arrangement]:
        """With the arrows pointing down, then across, and then down with the rows folded."""
        downward = self._by_dot("TB")
        yield downward
        if self.is_small:
            yield self._by_dot("LR")._replace(clarity=0.87)
        for squeeze in _SQUEEZES:
            yield self._folded(downward.centres, squeeze)

    def drawn(self, arrangement: _Arrangement) -> dict[str, Any]:
        """Where an arrow could not be routed round a box, it is to be drawn over that box."""
        centres, routes, _ = arrangement
        if not routes and self.is_small and len(centres) <= _MOST_PLACED_BOXES:
            settings = {"splines": "spline", "esep": f"+{self._style.gap / 3:.0f}"}
            centres, routes = graphviz_layout("nop", self._sizes, self._arrows, settings, centres)
        paths = []
        for number, (source, target, *_) in enumerate(self._arrows):
            is_routed = number in routes
            start, *points = routes[number] if is_routed else self._line(centres, source, target)
            curves = " ".join(f"{x:.1f} {y:.1f}" for x, y in points)
            is_over = not is_routed and self._crosses_a_box(centres, source, target)
            paths.append({"d": f"M{start[0]:.1f} {start[1]:.1f}C{curves}", "isOver": is_over})
        corner, size = self._bounds(_Arrangement(centres, routes))
        bounds = [*corner.tolist(), *size.tolist()]
        return {"centres": centres.round(1).tolist(), "paths": paths, "bounds": bounds}

    def _bounds(self, arrangement: _Arrangement) -> tuple[Floats, Floats]:
        """The top left corner, and the width and the height."""
        centres, routes, _ = arrangement
        points = np.vstack([centres - self._sizes / 2, centres + self._sizes / 2, *routes.values()])
        return points.min(0), np.ptp(points, axis=0)

    def _scale(self, arrangement: _Arrangement) -> float:
        return float((self._room / self._bounds(arrangement)[1]).min())

    def _by_dot(self, direction: str) -> _Arrangement:
        settings = {
            "rankdir": direction,
            "nodesep": self._style.gap / INCH,
            "ranksep": self._style.rank_gap / INCH,
            "splines": "spline" if self.is_small else "none",
            **self._effort,
        }
        return _Arrangement(*graphviz_layout("dot", self._sizes, self._arrows, settings))

    def _folded(self, centres: Floats, squeeze: float) -> _Arrangement:
        """The picture made narrower. A box that no longer fits in its row drops to a line below."""
        gap, rank_gap, clarity = self._style
        folded, top = centres * squeeze, 0.0
        lefts, rights = (folded[:, 0] + side * self._sizes[:, 0] / 2 for side in (-1, 1))
        for y in np.unique(centres[:, 1]):
            lines: list[list[int]] = []
            for box in sorted(np.flatnonzero(centres[:, 1] == y).tolist(), key=lefts.item):
                line = next((line for line in lines if rights[line[-1]] + gap <= lefts[box]), None)
                if line is None:
                    lines.append([box])
                else:
                    line.append(box)
            for line in lines:
                height = self._sizes[line, 1].max()
                folded[line, 1], top = top + height / 2, top + height + gap
            top += rank_gap - gap
        return _Arrangement(folded, {}, clarity)

    def _line(self, centres: Floats, source: int, target: int) -> Floats:
        """A straight arrow between the boxes' edges, or a loop, in the form of a route."""
        if source == target:
            side = centres[source] + (self._sizes[source, 0] / 2, 0)
            return np.asarray(side + np.array([(0, -6), (22, -14), (22, 14), (0, 6)]))
        way = centres[target] - centres[source]
        first, last = (1 / (abs(way) / (self._sizes[box] / 2)).max() for box in (source, target))
        return np.linspace(centres[source] + first * way, centres[target] - last * way, 4)

    def _crosses_a_box(self, centres: Floats, source: int, target: int) -> bool:
        """By the slab method: the line is inside a box where it is between both pairs of sides."""
        way, offsets = centres[target] - centres[source], centres - centres[source]
        with np.errstate(all="ignore"):
            near, far = ((offsets + side * self._sizes / 2) / way for side in (-1, 1))
        enters, leaves = np.minimum(near, far).max(1), np.maximum(near, far).min(1)
        is_crossed = np.maximum(enters, 0) < np.minimum(leaves, 1)
        is_crossed[[source, target]] = False
        return bool(is_crossed.any())
