"""The covariance of fitted rows of probabilities.

A row errs in up to three independent ways: by its own Dirichlet spread, with the smooth model that
it is drawn toward (by Laplace's method), and by the shares of states that were learnt as one group.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod, sqrt
from typing import NamedTuple

import numpy as np

from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.analysis.uncertainty.roots import Covariance, Matrix, Root
from bnq.analysis.uncertainty.smoothing import IGNORED, Design, restored_model
from bnq.model.factors import Floats, Integers
from bnq.model.fitted import FitStatistics
from bnq.model.variables import Variable

SHARED_DRAWS = 32
_SLIGHT_PULL = 0.02  # toward the smooth model, which then adds about that share to the variance
_MOST_DENSE = 128  # entries of a table whose root is quicker as a matrix


def covariance_of_rows(variable: Variable, statistics: FitStatistics) -> Covariance:
    """Raises ValueError if the statistics do not fit the variable."""
    table = variable.table
    if table is None:
        table = fitted_numbers(variable).reshape(-1, len(variable.states))
    grouping = _Grouping(table, statistics) if statistics.groups.size else None
    table = grouping.table if grouping else table
    own, shared = _own_root(table, statistics), _shared_root(table, statistics)
    if grouping:
        own, shared = _Ungrouped(own, grouping), shared and _Ungrouped(shared, grouping)
        if statistics.state_counts.size:
            own = _Sum([own, _Shares(grouping, statistics.state_counts)])
    return Covariance(own, shared)


def groups_by_axis(statistics: FitStatistics, shape: Sequence[int]) -> list[Integers]:
    """The group of each state, for each axis of a table."""
    if not statistics.groups.size:
        return [np.arange(size) for size in shape]
    groups = statistics.groups
    if groups.shape != (sum(shape),) or groups.min() < 0 or groups.max() >= max(shape):
        raise ValueError("The groups do not fit the table.")
    return np.split(groups.astype(int), np.cumsum(shape[:-1]))


def _own_root(table: Floats, statistics: FitStatistics) -> Root:
    counts, rows = statistics.counts.reshape(table.shape), table.reshape(-1, table.shape[-1])
    strength, *spread = statistics.smoothing.ravel().tolist() or [0.0]
    (inflation,) = statistics.inflation.ravel().tolist() or [1.0]
    if min(counts.min(), strength, inflation) < 0:
        raise ValueError("A count is negative.")
    cases = counts.reshape(rows.shape).sum(1, keepdims=True) + strength
    pulls = strength / np.maximum(cases, 1e-300)
    if statistics.unsupported_rows.size:  # The cases say nothing of how good those numbers are.
        is_unsupported = np.isin(np.arange(len(rows)), statistics.unsupported_rows)
        cases[is_unsupported], pulls[is_unsupported] = 1, 0
    root: Root = _Dirichlet(rows, np.sqrt(rows * (inflation / (cases + 1))))
    if not spread or pulls.max() < _SLIGHT_PULL:
        return root
    model = restored_model(counts, statistics, table > 0)
    assert model.design
    smooth = _Smooth(table.shape, model.design, model.means, pulls * sqrt(inflation), model.roots)
    root = _Sum([root, smooth])
    return Matrix(root.influences(np.eye(table.size)).T) if table.size <= _MOST_DENSE else root


def _shared_root(table: Floats, statistics: FitStatistics) -> Root | None:
    if not (replicates := statistics.replicates).size:
        return None
    rows = table.reshape(-1, table.shape[-1])
    shifts = np.zeros((max(SHARED_DRAWS, len(replicates)), *rows.shape))
    shifts[: len(replicates)] = replicates.reshape(len(replicates), *rows.shape)
    shifts -= rows * shifts.sum(2, keepdims=True)  # Rounding must not change a row's sum.
    return Matrix(shifts.reshape(len(shifts), -1))


def _parted(matrix: Floats, widths: Sequence[int]) -> list[Floats]:
    return [matrix[..., start:end] for start, end in pairwise(accumulate(widths, initial=0))]


class _Sum:
    """For independent errors in the same numbers."""

    def __init__(self, roots: Sequence[Root]) -> None:
        self._roots, self._sizes = roots, [root.size for root in roots]
        self.size = sum(self._sizes)

    def shifts(self, normals: Floats) -> Floats:
        parts = zip(self._roots, _parted(normals, self._sizes))
        total: Floats = np.sum([root.shifts(part) for root, part in parts], 0)
        return total

    def influences(self, gradients: Floats) -> Floats:
        return np.concatenate([root.influences(gradients) for root in self._roots], -1)


class Blocks:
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


class _Dirichlet(NamedTuple):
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


class _Smooth:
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
            parts, rest = [intercepts[:, :, None]], by_log_odds.sum(2, keepdims=True)
        else:
            parts, rest = [intercepts[:, None]], by_log_odds
        by_pair = [self._by_pair(rest, *pair) for pair in self._terms[len(self._axes) :]]
        # Each parent is summed out in turn, so that many parents cost little more than one.
        for axis, size in enumerate(self._parent_sizes):
            by_state = rest.reshape(count, size, -1, len(self._roots))
            if axis in self._axes:
                parts.append(by_state.sum(2))
            rest = by_state.sum(1)
        by_block = self._roots @ np.concatenate(parts + by_pair, 1).T
        return np.reshape(by_block.transpose(2, 0, 1), (*gradients.shape[:-1], -1))

    def _by_pair(self, by_row: Floats, first: int, second: int) -> Floats:
        sizes, (count, _, blocks) = self._parent_sizes, by_row.shape
        between, after = prod(sizes[first + 1 : second]), prod(sizes[second + 1 :])
        cube = by_row.reshape(count, -1, sizes[first], between, sizes[second], after, blocks)
        return np.reshape(np.einsum("gaibjcs->gijs", cube), (count, -1, blocks))


def _tail_sums(rows: Floats) -> Floats:
    return rows[..., ::-1].cumsum(-1)[..., ::-1]


class _Grouping:
    """A table as a smaller `table` over groups of states, and each state's share of its group."""

    def __init__(self, table: Floats, statistics: FitStatistics) -> None:
        self.shape, self.groups = table.shape, groups_by_axis(statistics, table.shape)
        # For each axis, a matrix with a 1 where a state is in a group, unless each is alone.
        self.members = [
            None if groups.max() + 1 == len(groups) else np.eye(groups.max() + 1)[groups]
            for groups in self.groups
        ]
        firsts = [np.unique(groups, return_index=True)[1] for groups in self.groups[:-1]]
        rows = table[np.ix_(*firsts)]
        self.table = self.summed(rows, -1, -1)
        totals = rows.reshape(-1, rows.shape[-1]).sum(0)
        self.shares = totals / np.maximum(self.within_groups(totals), 1e-300)

    def summed(self, array: Floats, position: int, axis: int) -> Floats:
        """Over each group of the table's `axis`, which the array has at `position`."""
        if (members := self.members[axis]) is None:
            return array
        return (array.swapaxes(position, -1) @ members).swapaxes(position, -1)

    def within_groups(self, by_state: Floats) -> Floats:
        """For each of the variable's own states, the sum over its group."""
        return self.summed(by_state, -1, -1)[..., self.groups[-1]]

    def spelt_out(self, tables: Floats) -> Floats:
        """From a stack of tables over groups. Each state takes its group's number."""
        for axis, groups in enumerate(self.groups, 1):
            tables = tables.take(groups, axis)
        return tables


class _Ungrouped(NamedTuple):
    """From the root of a table over groups to that of the table over states."""

    root: Root
    grouping: _Grouping

    @property
    def size(self) -> int:
        return self.root.size

    def shifts(self, normals: Floats) -> Floats:
        grouping = self.grouping
        shifts = grouping.spelt_out(self.root.shifts(normals).reshape(-1, *grouping.table.shape))
        return np.reshape(shifts * grouping.shares, (*normals.shape[:-1], -1))

    def influences(self, gradients: Floats) -> Floats:
        grouping = self.grouping
        sums = gradients.reshape(-1, *grouping.shape) * grouping.shares
        for axis in range(len(grouping.shape)):
            sums = grouping.summed(sums, axis + 1, axis)
        return self.root.influences(sums.reshape(*gradients.shape[:-1], -1))


class _Shares:
    """The states of a group share it by a Dirichlet distribution, which is the same in each row."""

    def __init__(self, grouping: _Grouping, state_counts: Floats) -> None:
        self._grouping, self.size = grouping, grouping.shape[-1]
        cases = grouping.within_groups(abs(state_counts.reshape(self.size)))
        self._scales = np.sqrt(grouping.shares / (cases + 1))
        rows = prod(grouping.shape[:-1])
        self._group_chances = grouping.spelt_out(grouping.table[None]).reshape(rows, self.size)

    def shifts(self, normals: Floats) -> Floats:
        scaled = normals * self._scales
        moves = scaled - self._grouping.shares * self._grouping.within_groups(scaled)
        return np.reshape(moves[..., None, :] * self._group_chances, (*normals.shape[:-1], -1))

    def influences(self, gradients: Floats) -> Floats:
        by_entry = gradients.reshape(*gradients.shape[:-1], -1, self.size)
        by_share = (by_entry * self._group_chances).sum(-2)
        centred = by_share - self._grouping.within_groups(by_share * self._grouping.shares)
        influences: Floats = centred * self._scales
        return influences
