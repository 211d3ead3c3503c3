"""The smooth model that a table's rows are drawn toward, by as much as its cases bear.

Adding 1 to every count pulls each sparse row to a half, and with many parents that invents effects.
Here each row has a Dirichlet prior that is worth `strength` cases. Its mean comes from logistic
regressions in which the parents' effects add up, and have a normal prior with some `spread`. Both
numbers are chosen by marginal likelihood: where the parents interact, the strength comes out low.

Neighbouring states of an ordered parent have similar effects. An ordered child is shifted as a
whole, as in the continuation-ratio model, while each state of any other has effects of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from bnq.loops.smooth_rows import Regression
from bnq.model.factors import Floats, Integers

IGNORED, UNORDERED, ORDERED = range(3)  # the role of a parent, or of the child, in the model
_WORK, _WORK_PER_ENTRY = 3e7, 50  # limit the blocks times the cube of their size


class Design(NamedTuple):
    """How the coefficients are laid out. `Regression` describes the two arrays."""

    roles: tuple[int, ...]
    parents: Integers
    penalty: Floats

    @property
    def is_one_block(self) -> bool:
        return self.roles[-1] == ORDERED


class SmoothModel(NamedTuple):
    means: Floats  # with a line for each row
    strength: float
    spread: float = 1.0
    design: Design | None = None  # None if the means are not learnt from the cases
    roots: Floats = np.empty(0)  # of the covariance of each block of coefficients

    def rows_for(self, counts: Floats) -> Floats:
        """The posterior mean, shaped like the counts."""
        totals = counts + self.strength * self.means.reshape(counts.shape)
        rows: Floats = totals / totals.sum(-1, keepdims=True)
        return rows


def smooth_model(
    counts: Floats,
    is_ordered: Sequence[bool] = (),
    allowed: Any = None,
    strongest: float = inf,
) -> SmoothModel:
    """For counts with an axis for each parent, and a last one for the child.

    `is_ordered` is for each axis. An entry that is not `allowed` gets a mean of 0.
    """
    width = counts.shape[-1]
    if counts.size == width or width == 1:  # With nothing to lean on, one case is shared equally.
        shares = np.ones(counts.shape) if allowed is None else allowed
        return SmoothModel((shares / shares.sum(-1, keepdims=True)).reshape(-1, width), 1.0)
    design = _chosen_design(counts.shape, tuple(is_ordered) or (False,) * counts.ndim)
    regression = _regression(counts, design, allowed)
    regression.choose(strongest)
    # A file keeps these two, and the model is made again from them.
    strength, spread = float(f"{regression.strength:.3g}"), round(regression.spread, 2)
    return _finished(regression, design, strength, spread)


def restored_model(
    counts: Floats, roles: Sequence[int], allowed: Any, strength: float, spread: float
) -> SmoothModel:
    """Raises ValueError for settings that `smooth_model` cannot have chosen."""
    is_sound = len(roles) == counts.ndim and 1e-3 < strength < 1e6 and 1e-3 < spread < 1e3
    if not (is_sound and _is_affordable(counts.shape, roles)):
        raise ValueError("The smooth model does not fit the table.")
    design = _design(counts.shape, tuple(roles))
    return _finished(_regression(counts, design, allowed), design, strength, spread)


def _regression(counts: Floats, design: Design, allowed: Any) -> Regression:
    lines = np.ascontiguousarray(counts, float).reshape(-1, counts.shape[-1])
    flags = np.ones(lines.shape, np.uint8) if allowed is None else allowed.astype(np.uint8, "C")
    return Regression(
        lines, flags.reshape(lines.shape), design.parents, design.penalty, design.is_one_block
    )


def _finished(
    regression: Regression, design: Design, strength: float, spread: float
) -> SmoothModel:
    regression.strength, regression.spread = strength, spread
    means: Any = regression.fitted_means()
    roots: Any = regression.covariance_roots()
    return SmoothModel(means, strength, spread, design, roots)


@lru_cache(1024)
def _chosen_design(shape: tuple[int, ...], is_ordered: tuple[bool, ...]) -> Design:
    roles = [
        IGNORED if size == 1 else ORDERED if has_order and size > 2 else UNORDERED
        for size, has_order in zip(shape, is_ordered)
    ]
    # The effects of a lone parent would only repeat the rows, unless an order ties them together.
    if ORDERED not in roles and roles.count(UNORDERED) == 2:
        roles[:-1] = [IGNORED] * len(roles[:-1])
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        if not _is_affordable(shape, roles):
            roles[axis] = UNORDERED if axis == len(shape) - 1 else IGNORED
    return _design(shape, tuple(roles))


def _is_affordable(shape: tuple[int, ...], roles: Sequence[int]) -> bool:
    effects = sum(size for size, role in zip(shape[:-1], roles) if role != IGNORED)
    splits = shape[-1] - 1
    work = (splits + effects) ** 3 if roles[-1] == ORDERED else splits * (1 + effects) ** 3
    return work <= _WORK + _WORK_PER_ENTRY * prod(shape)


@lru_cache(1024)
def _design(shape: tuple[int, ...], roles: tuple[int, ...]) -> Design:
    diagonal = [0.0] * (shape[-1] - 1 if roles[-1] == ORDERED else 1)
    links, parents = diagonal.copy(), []
    for axis, (size, role) in enumerate(zip(shape[:-1], roles)):
        if role == IGNORED:
            continue
        parents.append([prod(shape[axis + 1 : -1]), size, len(diagonal)])
        if role == ORDERED and size > 2:
            # The effects are a random walk, whose level is held loosely near 0.
            pull, level = sqrt(size - 1) / 2, 0.25 / size
            diagonal += [pull + level, *[2 * pull + level] * (size - 2), pull + level]
            links += [0.0, *[-pull] * (size - 1)]
        else:
            diagonal += [1.0] * size
            links += [0.0] * size
    return Design(roles, np.array(parents, np.longlong).reshape(-1, 3), np.array([diagonal, links]))
