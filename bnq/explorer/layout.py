"""Where the cards stand, and how the arrows run between them.

A network has two layouts. One is of its cards. The other is an overview of its names alone, which
fits a window that the cards do not. For each, several arrangements are tried in the order of their
clarity, and the first that fits the window at a readable size is taken. The file's own positions
come first. A few cards give them up if that lets them fit, since the user then sees their bars.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bnq.explorer.graphviz import INCH, Routes, graphviz_layout
from bnq.explorer.packing import Packer
from bnq.model.factors import Floats
from bnq.render.pictures.cards import Arrow

LARGEST_SIZE = 1e6  # in pixels
_MOST_STRETCH = 8  # of stored positions
# Beyond these sizes Graphviz would take seconds to route the arrows, and they run straight.
_MOST_RANKED_PARTS, _MOST_PLACED_BOXES = 500, 150
_ASPECTS = np.geomspace(1 / 3, 3, 13)  # by which positions may be stretched more across than down
_WIDTHS = 1.2 ** np.arange(16)  # of a folded picture, in windows
_FEW_CARDS = 12
_ROUTE_MARGIN = 12  # is left at each side of a packed picture, for the arrows that go round it
_ACROSS_CLARITY, _DISTORTION_WEIGHT = 0.87, 0.3
_LOOP = np.array([(0, -6), (22, -14), (22, 14), (0, 6)])  # a route from a box's side back to it


class _Style(NamedTuple):
    gap: float  # between two boxes
    rank_gap: float  # between two rows of them
    folded_clarity: float
    flowed_clarity: float
    most_flowed: int  # With more boxes, arrows that run in all directions cannot be followed.


# Cards that do not fit are panned over, so folding them gains little. The overview is seen whole.
_CARDS = _Style(
    gap=24, rank_gap=38, folded_clarity=0.25, flowed_clarity=0.8, most_flowed=_FEW_CARDS
)
_NAMES = _Style(gap=10, rank_gap=22, folded_clarity=0.85, flowed_clarity=0, most_flowed=48)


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
    has_few_cards = len(card_sizes) <= _FEW_CARDS
    card_layout = cards.best(chain(stored, cards.ranked() if has_few_cards or not stored else ()))
    # An overview that is arranged like the cards lets the eye follow a zoom.
    like_cards = names.spread(card_layout.centres)
    ranked = names.ranked() if names.is_small or not like_cards else ()
    overview = names.best(chain(like_cards, ranked))
    return {
        "cards": cards.drawn(card_layout),
        "overview": names.drawn(overview),
        "hasFewCards": has_few_cards,
    }


class _Boxes:
    """The cards, or the names, and the ways to arrange them."""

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
        """The first that fits the window, or else the one with the best scale for its clarity."""
        too_large = []
        for arrangement in arrangements:
            # Arrows that go round the boxes need room too, and curves more than straight pieces.
            for shape in ("spline", "polyline") if self._scale(arrangement) >= 1 else ():
                if self._scale(routed := self._routed(arrangement, shape)) >= 1:
                    return routed
            too_large.append(arrangement)
        clearest = max(too_large, key=lambda large: self._scale(large) * large.clarity)
        return self._routed(clearest, "spline")

    def spread(self, positions: Floats) -> list[_Arrangement]:
        """The positions, scaled until no boxes touch. There are none if that takes too much.

        Each arrangement has another ratio of its stretch across to its stretch down. The nearer
        that is to 1, the more it looks like the original, and the clearer it counts.
        """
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
            _Arrangement(positions * stretch * factor, {}, stretch.min() ** _DISTORTION_WEIGHT)
            for stretch, factor in zip(stretches, factors)
            if factor <= _MOST_STRETCH and factor * positions.max() < LARGEST_SIZE
        ]
        return sorted(arrangements, key=lambda arrangement: -arrangement.clarity)

    def ranked(self) -> Iterator[_Arrangement]:
        """With the arrows pointing down, then across, and then packed into the window."""
        downward = self._by_dot("TB")
        yield downward
        if self.is_small:
            yield self._by_dot("LR")._replace(clarity=_ACROSS_CLARITY)
        gap, rank_gap, folded_clarity, flowed_clarity, most_flowed = self._style
        packer = Packer(downward.centres, self._sizes, gap, rank_gap)
        width, height = np.maximum(self._room - 2 * _ROUTE_MARGIN, 1)
        for factor in _WIDTHS:
            yield _Arrangement(packer.folded(factor * width, height), {}, folded_clarity)
        if len(self._sizes) <= most_flowed:
            # With widths and heights swapped, the lines become columns.
            turned = Packer(downward.centres, self._sizes[:, ::-1], gap, rank_gap)
            for across, down in ((width, height), self._room):
                yield _Arrangement(packer.flowed(across), {}, flowed_clarity)
                yield _Arrangement(turned.flowed(down)[:, ::-1], {}, flowed_clarity)

    def drawn(self, arrangement: _Arrangement) -> dict[str, Any]:
        """Where an arrow could not be routed round a box, it is to be drawn over that box."""
        centres, routes, _ = arrangement
        paths = []
        for number, (source, target, *_) in enumerate(self._arrows):
            is_routed = number in routes
            route = routes[number] if is_routed else self._line(centres, source, target)
            start, *points = route.tolist()
            curves = " ".join(f"{x:.1f} {y:.1f}" for x, y in points)
            is_over = not is_routed and self._crosses_a_box(centres, source, target)
            paths.append({"d": f"M{start[0]:.1f} {start[1]:.1f}C{curves}", "isOver": is_over})
        corner, size = self._bounds(arrangement)
        bounds = [*corner.tolist(), *size.tolist()]
        return {"centres": centres.round(1).tolist(), "paths": paths, "bounds": bounds}

    def _routed(self, arrangement: _Arrangement, shape: str) -> _Arrangement:
        if arrangement.routes or not self.is_small or len(self._sizes) > _MOST_PLACED_BOXES:
            return arrangement
        settings = {"splines": shape, "esep": f"+{self._style.gap / 3:.0f}"}
        return _Arrangement(
            *graphviz_layout("nop", self._sizes, self._arrows, settings, arrangement.centres)
        )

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

    def _line(self, centres: Floats, source: int, target: int) -> Floats:
        """A straight arrow between the boxes' edges, or a loop, in the form of a route."""
        if source == target:
            side = centres[source] + (self._sizes[source, 0] / 2, 0)
            return np.asarray(side + _LOOP)
        way = centres[target] - centres[source]
        first, last = (1 / (abs(way) / (self._sizes[box] / 2)).max() for box in (source, target))
        start, end = centres[source] + first * way, centres[target] - last * way
        return np.array([start, (2 * start + end) / 3, (start + 2 * end) / 3, end])

    def _crosses_a_box(self, centres: Floats, source: int, target: int) -> bool:
        """By the slab method: the line is inside a box where it is between both pairs of sides."""
        enters, leaves = np.zeros(len(centres)), np.ones(len(centres))  # as shares of the line
        for places, lengths in zip(centres.T, self._sizes.T):
            way, offsets = places[target] - places[source], places - places[source]
            with np.errstate(all="ignore"):
                near, far = (offsets - lengths / 2) / way, (offsets + lengths / 2) / way
            enters = np.maximum(enters, np.minimum(near, far))
            leaves = np.minimum(leaves, np.maximum(near, far))
        is_crossed = enters < leaves
        is_crossed[[source, target]] = False
        return bool(is_crossed.any())
