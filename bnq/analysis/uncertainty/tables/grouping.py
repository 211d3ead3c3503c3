"""Tables in which some states were learnt as one: the parts of a range, or pooled rare values."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.uncertainty.roots import Root
from bnq.model.factors import Floats, Integers
from bnq.model.provenance.fitted import FitStatistics


def groups_by_axis(statistics: FitStatistics, shape: Sequence[int]) -> list[Integers]:
    """The group of each state, for each axis of a table."""
    if not statistics.groups.size:
        return [np.arange(size) for size in shape]
    groups = statistics.groups
    if groups.shape != (sum(shape),) or groups.min() < 0 or groups.max() >= max(shape):
        raise ValueError("The groups do not fit the table.")
    by_axis = np.split(groups.astype(int), np.cumsum(shape[:-1], dtype=int))
    if not all(np.bincount(numbers).all() for numbers in by_axis):
        raise ValueError("A group has no state.")
    return by_axis


class Grouping:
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


class Ungrouped(NamedTuple):
    """From the root of a table over groups to that of the table over states."""

    root: Root
    grouping: Grouping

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


class Shares:
    """The states of a group share it by a Dirichlet distribution, which is the same in each row."""

    def __init__(self, grouping: Grouping, state_counts: Floats) -> None:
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
