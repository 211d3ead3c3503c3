"""Roots of the covariance of rows, which take no more memory than the rows themselves."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.uncertainty.roots import Root
from bnq.analysis.uncertainty.tables.smoothing import IGNORED, Design
from bnq.model.factors import Floats


def _parted(matrix: Floats, widths: Sequence[int]) -> list[Floats]:
    return [matrix[..., start:end] for start, end in pairwise(accumulate(widths, initial=0))]


class Sum:
    """The root for a sum of independent errors in the same numbers."""

    def __init__(self, roots: Sequence[Root]) -> None:
        self._roots, self._sizes = roots, [root.size for root in roots]
        self.size = sum(self._sizes)

    def shifts(self, normals: Floats) -> Floats:
        parts = zip(self._roots, _parted(normals, self._sizes))
        total: Floats = np.sum([root.shifts(part) for root, part in parts], 0)
        return total

    def influences(self, gradients: Floats) -> Floats:
        return np.concatenate([root.influences(gradients) for root in self._roots], -1)


class BlockDiagonalRoot:
    """For independent sets of numbers, one after another, each with so many of them."""

    def __init__(self, roots: Sequence[Root], widths: Sequence[int]) -> None:
        self._roots, self._widths, self._sizes = roots, widths, [root.size for root in roots]
        self.size = sum(self._sizes)

    def shifts(self, normals: Floats) -> Floats:
        parts = zip(self._roots, _parted(normals, self._sizes))
        return np.concatenate([root.shifts(part) for root, part in parts], -1)

    def influences(self, gradients: Floats) -> Floats:
        parts = zip(self._roots, _parted(gradients, self._widths))
        return np.concatenate([root.influences(part) for root, part in parts], -1)


class Dirichlet(NamedTuple):
    """Independent rows, each with a covariance in proportion to diag(p) - p p'."""

    rows: Floats
    scales: Floats

    @property
    def size(self) -> int:
        return self.rows.size

    def shifts(self, normals: Floats) -> Floats:
        scaled = normals.reshape(-1, *self.rows.shape) * self.scales
        return np.reshape(scaled - self.rows * scaled.sum(2, keepdims=True), normals.shape)

    def influences(self, gradients: Floats) -> Floats:
        by_row = gradients.reshape(-1, *self.rows.shape)
        centred = by_row - (by_row * self.rows).sum(2, keepdims=True)
        return np.reshape(centred * self.scales, gradients.shape)


class Smooth:
    """Each row follows the errors of the smooth model by its `pull`, which is its prior's share."""

    def __init__(
        self, shape: tuple[int, ...], design: Design, means: Floats, pulls: Floats, roots: Floats
    ) -> None:
        self._parent_sizes, self._is_one_block, self._roots = shape[:-1], design.is_one_block, roots
        self._axes = [axis for axis, role in enumerate(design.roles[:-1]) if role != IGNORED]
        self._terms = [*zip(self._axes), *design.pairs]
        self._pulled_means = means * pulls
        # The chance of stopping at each split, for a case that reaches it.
        self._chances = (means / np.maximum(_tail_sums(means), 1e-300))[:, :-1]
        self.size = len(roots) * roots.shape[1]

    def shifts(self, normals: Floats) -> Floats:
        draws, (rows, splits) = normals.size // self.size, self._chances.shape
        by_block = normals.reshape(draws, len(self._roots), -1).swapaxes(0, 1) @ self._roots
        sizes = [prod(self._parent_sizes[axis] for axis in term) for term in self._terms]
        intercepts, *effects = _parted(by_block, [splits if self._is_one_block else 1, *sizes])
        log_odds = np.zeros((draws, *self._parent_sizes, splits))
        for term, effect in zip(self._terms, effects):
            shape = [size if axis in term else 1 for axis, size in enumerate(self._parent_sizes)]
            log_odds += effect.transpose(1, 2, 0).reshape(draws, *shape, -1)
        log_odds = log_odds.reshape(draws, rows, splits)
        log_odds += intercepts.swapaxes(0, 1).reshape(draws, 1, splits)
        log_means = np.zeros((draws, rows, splits + 1))
        log_means[..., :-1] = log_odds * (1 - self._chances)
        log_means[..., 1:] -= (log_odds * self._chances).cumsum(2)
        return np.reshape(log_means * self._pulled_means, (*normals.shape[:-1], -1))

    def influences(self, gradients: Floats) -> Floats:
        by_log_mean = gradients.reshape(-1, *self._pulled_means.shape) * self._pulled_means
        by_log_odds = by_log_mean[..., :-1] - self._chances * _tail_sums(by_log_mean)[..., :-1]
        count, intercepts = len(by_log_odds), by_log_odds.sum(1)
        if self._is_one_block:
            parts, remaining = [intercepts[:, :, None]], by_log_odds.sum(2, keepdims=True)
        else:
            parts, remaining = [intercepts[:, None]], by_log_odds
        by_pair = [self._by_pair(remaining, *pair) for pair in self._terms[len(self._axes) :]]
        # Each parent is summed out in turn, so that many parents cost little more than one.
        for axis, size in enumerate(self._parent_sizes):
            by_state = remaining.reshape(count, size, -1, len(self._roots))
            if axis in self._axes:
                parts.append(by_state.sum(2))
            remaining = by_state.sum(1)
        by_block = self._roots @ np.concatenate(parts + by_pair, 1).T
        return np.reshape(by_block.transpose(2, 0, 1), (*gradients.shape[:-1], -1))

    def _by_pair(self, by_row: Floats, first: int, second: int) -> Floats:
        sizes, (count, _, blocks) = self._parent_sizes, by_row.shape
        between, after = prod(sizes[first + 1 : second]), prod(sizes[second + 1 :])
        cube = by_row.reshape(count, -1, sizes[first], between, sizes[second], after, blocks)
        return np.reshape(np.einsum("gaibjcs->gijs", cube), (count, -1, blocks))


def _tail_sums(rows: Floats) -> Floats:
    """For each entry, the sum of it and of all that follow it in its row."""
    return rows[..., ::-1].cumsum(-1)[..., ::-1]
