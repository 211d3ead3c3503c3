"""A quick stand-in for a slow quantile function, where many draws share one shape."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bnq.model.factors import Floats

_PER_UNIT, _REACH = 32, 9  # nodes in each unit of z, and how far they go to each side
FEWEST_DRAWS = 1000  # fewer are quicker without the table


def interpolated(curve: Callable[..., Any], z: Floats, *shapes: float) -> Floats:
    """`curve(z, *shapes)` by cubic interpolation, right to about 1e-6 if the curve is smooth."""
    constant, linear, square, cube = _cubics(curve, *map(float, shapes))
    place = (z + _REACH) * _PER_UNIT
    node = place.astype(np.intp)
    place -= node
    values: Floats = cube.take(node, mode="clip")
    for coefficients in (square, linear, constant):  # Horner's rule
        values *= place
        values += coefficients.take(node, mode="clip")
    if (is_beyond := ~np.isfinite(values)).any():
        values[is_beyond] = curve(z[is_beyond], *shapes)
    return values


@lru_cache(256)
def _cubics(curve: Callable[..., Any], *shapes: float) -> tuple[Floats, ...]:
    """The coefficients of the cubic through the four nodes around each interval.

    The first and the last cubic are NaN, so that a value beyond the table comes out as no number.
    """
    nodes = curve(np.arange(-1, 2 * _REACH * _PER_UNIT + 3) / _PER_UNIT - _REACH, *shapes)
    before, start, end, after = nodes[:-3], nodes[1:-2].copy(), nodes[2:-1], nodes[3:]
    square = (before + end) / 2 - start
    cube = (after - before) / 6 + (start - end) / 2
    linear = end - start - square - cube
    start[[0, -1]] = np.nan
    return start, linear, square, cube
