"""The covariance of fitted rows of probabilities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.analysis.uncertainty.roots import Covariance, Matrix
from bnq.model.factors import Floats
from bnq.model.fitted import FitStatistics
from bnq.model.variables import Variable


def covariance_of_rows(variable: Variable, statistics: FitStatistics) -> Covariance:
    """Raises ValueError if the statistics do not fit the variable."""
    width = len(variable.states)
    rows = fitted_numbers(variable).reshape(-1, width)
    cases = statistics.counts.reshape(rows.shape).sum(1, keepdims=True) + width
    shared = Matrix(statistics.replicates.astype(float)) if statistics.replicates.size else None
    return Covariance(_Dirichlet(rows, np.sqrt(rows / (cases + 1))), shared)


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
