"""From what a file keeps of a variable's cases to the covariance of its fitted numbers."""

from __future__ import annotations

from bnq.analysis.uncertainty.classifier import shifted_logarithms
from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.analysis.uncertainty.roots import Covariance, Matrix
from bnq.analysis.uncertainty.tables import covariance_of_rows
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.variables import Variable


def covariance_of(variable: Variable, statistics: FitStatistics) -> Covariance:
    """Raises ValueError if the statistics do not fit the variable."""
    if statistics.log_shifts.size:
        return Covariance(shared=shifted_logarithms(variable, statistics))
    if statistics.counts.size:
        return covariance_of_rows(variable, statistics)
    count = len(fitted_numbers(variable))
    separate, shared = (
        Matrix(matrix.astype(float).reshape(len(matrix), count)) if matrix.size else None
        for matrix in (statistics.covariance_root, statistics.replicates)
    )
    return Covariance(separate, shared)
