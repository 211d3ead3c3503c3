"""The smooth model that a table's rows are drawn toward, by as much as its cases bear.

Adding 1 to every count pulls each sparse row to a half, and with many parents that invents effects.
Here each row has a Dirichlet prior that is worth `strength` cases. Its mean comes from logistic
regressions in which the parents' effects add up, and have a normal prior with some `spread`. Both
numbers are chosen by marginal likelihood: where rows follow no pattern, the strength comes out low.
Two parents that plainly interact get effects as a pair, since their rows would all err one way.

Neighbouring states of an ordered parent have similar effects. An ordered child is shifted as a
whole, as in the continuation-ratio model, while each state of any other has effects of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from math import inf, prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from bnq.loops.smooth_rows import MultinomialLogit
from bnq.model.factors import Floats, Integers
from bnq.model.provenance.fitted import FitStatistics

IGNORED, UNORDERED, ORDERED = range(3)  # the role of a parent, or of the child, in the model
_WORK, _WORK_PER_ENTRY = 3e7, 50  # limit the blocks times the cube of their size
_WORK_FOR_PAIRS, _WORK_PER_CASE = 1e6, 500
_PLENTY = 100  # cases in each row under one parent, beside which a model would change nothing
_PAIR_PRECISION = 5.0  # so a pair's effects are about a third of a lone parent's

Pairs = tuple[tuple[int, ...], ...]  # of the axes of parents that interact


class Design(NamedTuple):
    """How the coefficients are laid out. `MultinomialLogit` describes the two arrays."""

    roles: tuple[int, ...]
    pairs: Pairs
    terms: Integers
    penalty: Floats

    @property
    def is_one_block(self) -> bool:
        return self.roles[-1] == ORDERED


class SmoothModel(NamedTuple):
    """A Dirichlet prior for each row, with these `means`, that is worth `strength` cases."""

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
        return _one_case(np.ones(counts.shape), allowed)
    lines = counts.reshape(-1, width)
    if lines.sum(1).min() >= _PLENTY * (counts.ndim - 1) ** 2:
        return _one_case(np.ones(counts.shape) * (lines.sum(0) + 1 / width), allowed)
    design = _chosen_design(counts.shape, tuple(is_ordered) or (False,) * counts.ndim)
    model = _chosen_model(counts, design, allowed, strongest)
    if pairs := _interacting_pairs(counts, design, model):
        return _chosen_model(counts, _design(counts.shape, design.roles, pairs), allowed, strongest)
    return model


def restored_model(counts: Floats, statistics: FitStatistics, allowed: Any) -> SmoothModel:
    """Raises ValueError for settings that `smooth_model` cannot have chosen."""
    strength, spread = statistics.smoothing.ravel().tolist()
    roles = tuple(map(int, statistics.roles.ravel()))
    pairs = tuple([tuple(map(int, pair)) for pair in statistics.pairs.reshape(-1, 2)])
    is_sound = len(roles) == counts.ndim and 1e-3 < strength < 1e6 and 1e-3 < spread < 1e3
    is_sound = is_sound and all(0 <= first < second < len(roles) - 1 for first, second in pairs)
    if not (is_sound and _is_affordable(counts.shape, roles, pairs)):
        raise ValueError("The smooth model does not fit the table.")
    design = _design(counts.shape, roles, pairs)
    return _fitted_model(_regression(counts, design, allowed), design, strength, spread)


def _one_case(weights: Floats, allowed: Any) -> SmoothModel:
    """A prior that is worth one case, which each row shares out by these weights."""
    lines = (weights if allowed is None else weights * allowed).reshape(-1, weights.shape[-1])
    return SmoothModel(lines / lines.sum(1, keepdims=True), 1.0)


def _chosen_model(counts: Floats, design: Design, allowed: Any, strongest: float) -> SmoothModel:
    regression = _regression(counts, design, allowed)
    regression.choose(strongest)
    # A file keeps these two, and the model is made again from them.
    strength, spread = float(f"{regression.strength:.3g}"), round(regression.spread, 2)
    return _fitted_model(regression, design, strength, spread)


def _interacting_pairs(counts: Floats, design: Design, model: SmoothModel) -> Pairs:
    """The pairs of parents whose residuals pass a score test, the strongest first."""
    if len(design.terms) < 3 or model.strength < 2 or not counts.any():
        return ()
    shape, lines = counts.shape, counts.reshape(model.means.shape)
    used = np.flatnonzero(lines.sum(1))
    lines, means, cases = lines[used], model.means[used], lines[used].sum(1, keepdims=True)
    axes = [axis for axis, role in enumerate(design.roles[:-1]) if role != IGNORED]
    if len(axes) ** 2 * lines.size > _WORK:
        return ()
    discounts = (model.strength + 1) / (model.strength + np.maximum(cases, 1))
    residuals, variances = lines - cases * means, means * (1 - means)
    if design.is_one_block or shape[-1] == 2:
        ranks = np.arange(shape[-1])[:, None]
        residuals, variances = residuals @ ranks, means @ ranks**2 - (means @ ranks) ** 2
    residuals, variances = (discounts * residuals).ravel(), (discounts * cases * variances).ravel()
    width, states = len(residuals) // len(used), np.unravel_index(used, shape[:-1])
    excesses: dict[tuple[int, ...], float] = {}
    for first, second in combinations(axes, 2):
        cells = (states[first] * shape[second] + states[second])[:, None] * width + np.arange(width)
        sums, spreads = (np.bincount(cells.ravel(), part) for part in (residuals, variances))
        freedom = (shape[first] - 1) * (shape[second] - 1) * width
        chi_square = float((sums**2 / (spreads + 0.5)).sum())
        excesses[first, second] = (chi_square - freedom) / sqrt(2 * freedom)
    # Where the pairs plainly interact as a whole, a doubtful one is likelier real than chance.
    least = 0 if sum(excesses.values()) > 4 * sqrt(len(excesses)) else 2
    most_work = min(_WORK_FOR_PAIRS + _WORK_PER_CASE * cases.sum(), _WORK / 2)
    pairs: Pairs = ()
    for pair in sorted(excesses, key=excesses.__getitem__, reverse=True):
        if excesses[pair] > least and _work(shape, design.roles, (*pairs, pair)) <= most_work:
            pairs += (pair,)
    return pairs


def _regression(counts: Floats, design: Design, allowed: Any) -> MultinomialLogit:
    lines = np.ascontiguousarray(counts, float).reshape(-1, counts.shape[-1])
    flags = np.ones(lines.shape, np.uint8) if allowed is None else allowed.astype(np.uint8, "C")
    return MultinomialLogit(
        lines, flags.reshape(lines.shape), design.terms, design.penalty, design.is_one_block
    )


def _fitted_model(
    regression: MultinomialLogit, design: Design, strength: float, spread: float
) -> SmoothModel:
    regression.strength, regression.spread = strength, spread
    means: Any = regression.fitted_means()
    roots: Any = regression.covariance_roots()
    return SmoothModel(means, strength, spread, design, roots)


@lru_cache(1024)
def _chosen_design(shape: tuple[int, ...], is_ordered: tuple[bool, ...]) -> Design:
    """The richest design whose fit is affordable. The largest parents are left out first."""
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
    return _design(shape, tuple(roles), ())


def _is_affordable(shape: tuple[int, ...], roles: Sequence[int], pairs: Pairs = ()) -> bool:
    return _work(shape, roles, pairs) <= _WORK + _WORK_PER_ENTRY * prod(shape)


def _work(shape: tuple[int, ...], roles: Sequence[int], pairs: Pairs) -> int:
    """About the operations that solving for the model's coefficients takes."""
    effects = sum(size for size, role in zip(shape[:-1], roles) if role != IGNORED)
    effects += sum(shape[first] * shape[second] for first, second in pairs)
    splits = shape[-1] - 1
    return (splits + effects) ** 3 if roles[-1] == ORDERED else splits * (1 + effects) ** 3


@lru_cache(1024)
def _design(shape: tuple[int, ...], roles: tuple[int, ...], pairs: Pairs) -> Design:
    diagonal = [0.0] * (shape[-1] - 1 if roles[-1] == ORDERED else 1)
    links, terms = diagonal.copy(), []
    dimensions = [(prod(shape[axis + 1 : -1]), size) for axis, size in enumerate(shape[:-1])]
    for (stride, size), role in zip(dimensions, roles):
        if role == IGNORED:
            continue
        terms.append([len(diagonal), stride, size, 1, 1])
        if role == ORDERED and size > 2:
            # The effects are a random walk, whose level is held loosely near 0.
            pull, level = sqrt(size - 1) / 2, 0.25 / size
            diagonal += [pull + level, *[2 * pull + level] * (size - 2), pull + level]
            links += [0.0, *[-pull] * (size - 1)]
        else:
            # Few states get a wider prior, or many idle ones elsewhere would shrink a treatment.
            diagonal += [min(size / 5, 2.0)] * size
            links += [0.0] * size
    for first, second in pairs:
        terms.append([len(diagonal), *dimensions[first], *dimensions[second]])
        diagonal += [_PAIR_PRECISION] * (shape[first] * shape[second])
        links += [0.0] * (shape[first] * shape[second])
    penalty = np.array([diagonal, links])
    return Design(roles, pairs, np.array(terms, np.longlong).reshape(-1, 5), penalty)
