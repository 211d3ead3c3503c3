"""The covariance of a classifier's tables, and the questions for which it gives no interval."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.uncertainty.roots import Root
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.variables import Variable


def why_no_interval(network: Network, asked: Iterable[int]) -> str | None:
    """Words to follow "because", if a classifier's answer can have no honest interval.

    `asked` are the nodes before the bar. The tables of the target's children are set to predict it,
    and their draws say nothing of how well they describe the features themselves.
    """
    if network.fitted is None or network.fitted.kind != "classifier":
        return None
    target = network.fitted.target
    has_rough_tables = any(
        target in variable.parents and statistics and statistics.log_shifts.size
        for variable in network.variables
        for statistics in [variable.notes.learnt.statistics]
    )
    names = {network.variables[node].name for node in asked if node < len(network)}
    if has_rough_tables and names - {target}:
        return f"this network was made to predict {target}, and is only rough about the rest"
    return None


def shifted_logarithms(variable: Variable, statistics: FitStatistics) -> Root:
    """Raises ValueError if the statistics do not fit the variable."""
    table, draws = variable.table, statistics.log_shifts
    if table is None or draws.ndim != 2:
        raise ValueError
    arrays, count = [], 0
    for cells in statistics.log_shift_cells.astype(int).reshape(-1, sum(table.shape)):
        by_axis = np.split(cells, np.cumsum(table.shape)[:-1])
        shape = [int(axis.max()) + 1 for axis in by_axis]
        # The cell -1 is sent to a last column, which holds zeros.
        is_used = np.min(np.broadcast_arrays(*np.ix_(*by_axis)), 0) >= 0
        places = np.ravel_multi_index(np.ix_(*by_axis), shape, mode="clip")
        arrays.append(np.where(is_used, count + places, draws.shape[1]).ravel())
        count += prod(shape)
    if count != draws.shape[1]:
        raise ValueError
    rows = table.reshape(-1, table.shape[-1])
    return _ShiftedLogarithms(rows, np.pad(draws.astype(float), ((0, 0), (0, 1))), arrays)


class _ShiftedLogarithms(NamedTuple):
    """Adding s to the logarithms of a row p, which then sums to 1 again, adds p (s - p.s) to it."""

    rows: Floats
    draws: Floats
    columns: list[Integers]  # of the draws, for each array and each entry of the table

    @property
    def size(self) -> int:
        return len(self.draws)

    def shifts(self, normals: Floats) -> Floats:
        draws = normals @ self.draws
        return self._through_rows(np.sum([draws[..., columns] for columns in self.columns], 0))

    def influences(self, gradients: Floats) -> Floats:
        by_entry = self._through_rows(gradients).reshape(-1, self.rows.size)
        by_column = np.zeros((len(by_entry), self.draws.shape[1]))
        for columns in self.columns:
            np.add.at(by_column.T, columns, by_entry.T)
        return np.reshape(by_column @ self.draws.T, (*gradients.shape[:-1], self.size))

    def _through_rows(self, vectors: Floats) -> Floats:
        """The Jacobian of the softmax is symmetric, so this serves in both directions."""
        by_row = vectors.reshape(-1, *self.rows.shape) * self.rows
        return np.reshape(by_row - self.rows * by_row.sum(2, keepdims=True), vectors.shape)
