"""Boxes never overlap, and an arrow never runs under one."""

import re
from itertools import pairwise

import numpy as np
import pytest

from bnq.explorer.layout import laid_out
from bnq.render.pictures.cards import picture_of
from tests.generators import network_from_parents

ROOM = np.array([900.0, 700.0])
SHAPES = {
    "wide": [[]] + [[0]] * 120,
    "deep": [[]] + [[node] for node in range(11)],
    "ladder": [sorted({(node - 1) // 2, node - 4} & {*range(node)}) for node in range(40)],
}


def layouts_of(parents, positions=None):
    """For the cards and the overview: the layout, the boxes' sizes, and the arrows."""
    _, arrows = picture_of(network_from_parents(parents), None)
    random = np.random.default_rng(0)
    sizes = {
        "cards": random.uniform((150, 70), (220, 130), (len(parents), 2)),
        "overview": random.uniform((50, 20), (110, 20), (len(parents), 2)),
    }
    layouts = laid_out(*sizes.values(), positions or [None] * len(parents), arrows, {}, ROOM)
    return [(layouts[level], sizes[level], arrows) for level in sizes]


def points_along(path):
    start, *points = np.array(re.findall(r"-?[\d.]+", path), float).reshape(-1, 2)
    t = np.linspace(0, 1, 30)[:, None]
    for first in range(0, len(points), 3):
        near, far, end = points[first : first + 3]
        yield from (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * near + t * far) + t**3 * end
        start = end


def assert_clear(layout, sizes, arrows):
    centres = np.array(layout["centres"])
    gaps = abs(centres[:, None] - centres) - (sizes[:, None] + sizes) / 2
    assert (gaps.max(2) < 0).sum() == len(centres)  # Each box overlaps only itself.
    for arrow, path in zip(arrows, layout["paths"], strict=True):
        points = np.array(list(points_along(path["d"])))
        is_inside = (abs(points[:, None] - centres) < sizes / 2 - 1).all(2)
        assert path["isOver"] or {*np.flatnonzero(is_inside.any(0))} <= {arrow.source, arrow.target}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_names_fit_the_window_whatever_the_shape(shape):
    cards, overview = layouts_of(SHAPES[shape])
    assert_clear(*cards)
    assert_clear(*overview)
    assert (overview[0]["bounds"][2:] <= ROOM).all()


def test_a_short_chain_of_cards_is_wrapped_into_the_window():
    (layout, _, _), _ = layouts_of(SHAPES["deep"])
    assert (layout["bounds"][2:] <= ROOM).all()


def test_stored_positions_are_kept_and_arrows_go_round():
    in_a_row = [(90 * node, 0) for node in range(4)]
    for layout, sizes, arrows in layouts_of([[], [0], [0], [0, 1]], in_a_row):
        assert_clear(layout, sizes, arrows)
        assert not any(path["isOver"] for path in layout["paths"])
        assert all(a[0] < b[0] and a[1] == b[1] for a, b in pairwise(layout["centres"]))
