"""Boxes that Graphviz has ranked, rearranged for a window of a given width.

Graphviz spreads a picture as far as straight arrows need, and knows nothing of the window. Here the
boxes keep their order, but stand in lines that are no wider than the window.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnq.model.factors import Floats

_MOST_STRETCH = 1.7

Boxes = list[int]  # from left to right


class Packer:
    """`centres` have the boxes in ranks from top to bottom. Each method gives new centres."""

    def __init__(self, centres: Floats, sizes: Floats, gap: float, rank_gap: float) -> None:
        self._widths, self._heights = sizes.T
        self._gap, self._rank_gap = gap, rank_gap
        across, down = centres.T
        self._shares = (across - across.min()) / (np.ptp(across) or 1)  # of the picture's width
        self._ranks = [
            sorted(np.flatnonzero(down == level).tolist(), key=across.item)
            for level in np.unique(down)
        ]

    def folded(self, width: float, height: float) -> Floats:
        """For a wide picture. A rank that does not fit is dealt out over several lines.

        Any `height` that is left over goes between the lines, where the arrows need it.
        """
        centres, top = np.zeros((len(self._widths), 2)), 0.0
        for rank in self._ranks:
            for line in self._dealt_out(rank, width):
                top = self._place(centres, line, top, width) + self._gap
            top += self._rank_gap - self._gap
        centres[:, 1] *= np.clip(height / top, 1, _MOST_STRETCH)
        return centres

    def flowed(self, width: float) -> Floats:
        """For a deep picture. The ranks run on like words, with every second line reversed."""
        lines: list[Boxes] = [[]]
        for box in [box for rank in self._ranks for box in rank]:
            if lines[-1] and self._length([*lines[-1], box]) > width:
                lines.append([])
            lines[-1].append(box)
        centres, top = np.zeros((len(self._widths), 2)), 0.0
        for number, line in enumerate(lines):
            spare = max(width - self._length(line), 0)
            spacing = min(spare / len(line), 2 * self._rank_gap)
            widths = self._widths[line]
            across = np.cumsum(widths + self._gap + spacing) - widths / 2 - self._gap - spacing / 2
            height = self._heights[line].max()
            centres[line, 0] = width - across if number % 2 else across
            centres[line, 1] = top + height / 2
            top += height + self._rank_gap
        return centres

    def _length(self, line: Sequence[int]) -> float:
        return float(self._widths[line].sum() + self._gap * (len(line) - 1))

    def _dealt_out(self, rank: Boxes, width: float) -> list[Boxes]:
        """The fewest lines that fit. Each takes every n-th box, so that none moves far across."""
        for count in range(max(int(self._length(rank) / width), 1), len(rank)):
            lines = [rank[first::count] for first in range(count)]
            if max(map(self._length, lines)) <= width:
                return lines
        return [[box] for box in rank]

    def _place(self, centres: Floats, line: Boxes, top: float, width: float) -> float:
        """Put each box near its share of the width, without overlaps. Return the line's bottom."""
        widths, height = self._widths[line], float(self._heights[line].max())
        tight_lefts = np.cumsum(widths + self._gap) - widths - self._gap
        shifts = self._shares[line] * (width - widths) - tight_lefts
        # No boxes overlap if the shifts never decrease. Pushing boxes to the right ensures that,
        # and so does pushing them to the left. The mean of the two is even-handed.
        pushed_right = np.maximum.accumulate(shifts)
        pushed_left = np.minimum.accumulate(shifts[::-1])[::-1]
        shifts = np.clip((pushed_right + pushed_left) / 2, 0, max(width - self._length(line), 0))
        centres[line, 0] = tight_lefts + shifts + widths / 2
        centres[line, 1] = top + height / 2
        return top + height
