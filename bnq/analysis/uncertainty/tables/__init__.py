"""The covariance of fitted rows of probabilities.

A row errs in up to three independent ways: by its own Dirichlet spread, with the smooth model that
it is drawn toward (by Laplace's method), and by the shares of states that were learnt as one group.
"""

from __future__ import annotations

from math import sqrt

import numpy as np

from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.analysis.uncertainty.roots import Covariance, Matrix, Root
from bnq.analysis.uncertainty.tables.grouping import Grouping, Shares, Ungrouped
from bnq.analysis.uncertainty.tables.roots import Dirichlet, Smooth, Sum
from bnq.analysis.uncertainty.tables.smoothing import restored_model
from bnq.model.factors import Floats
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.variables import Variable

SHARED_DRAWS = 32
_SLIGHT_PULL = 0.02  # toward the smooth model, which then adds about that share to the variance
_MOST_DENSE = 128  # entries of a table whose root is quicker as a matrix


def covariance_of_rows(variable: Variable, statistics: FitStatistics) -> Covariance:
    """Raises ValueError if the statistics do not fit the variable."""
    table = variable.table
    if table is None:
        table = fitted_numbers(variable).reshape(-1, len(variable.states))
    grouping = Grouping(table, statistics) if statistics.groups.size else None
    table = grouping.table if grouping else table
    separate, shared = _separate_root(table, statistics), _shared_root(table, statistics)
    if grouping:
        separate, shared = Ungrouped(separate, grouping), shared and Ungrouped(shared, grouping)
        if statistics.state_counts.size:
            separate = Sum([separate, Shares(grouping, statistics.state_counts)])
    return Covariance(separate, shared)


def curvature_root(variable: Variable, statistics: FitStatistics) -> Root:
    """The root of the inverse curvature, by which the rows respond to a change in their counts.

    A Dirichlet's variance divides by one case more than that. With few cases to a row, it would
    understate the share of the information that gaps take away.
    """
    rows = fitted_numbers(variable).reshape(-1, len(variable.states))
    table = rows if variable.table is None else variable.table
    return _separate_root(table, statistics, added_cases=0)


def _separate_root(table: Floats, statistics: FitStatistics, added_cases: int = 1) -> Root:
    """The Dirichlet spread of each row, and the error of the smooth model that it is drawn to."""
    counts, rows = statistics.counts.reshape(table.shape), table.reshape(-1, table.shape[-1])
    strength, *spread = statistics.smoothing.ravel().tolist() or [0.0]
    (inflation,) = statistics.inflation.ravel().tolist() or [1.0]
    if min(counts.min(), strength, inflation) < 0:
        raise ValueError("A count is negative.")
    cases = counts.reshape(rows.shape).sum(1, keepdims=True) + strength
    pulls = strength / np.maximum(cases, 1e-300)
    if statistics.unsupported_rows.size:  # The cases say nothing of how good those numbers are.
        is_unsupported = np.isin(np.arange(len(rows)), statistics.unsupported_rows)
        cases[is_unsupported], pulls[is_unsupported] = 0, 0
    root: Root = Dirichlet(rows, np.sqrt(rows * (inflation / np.maximum(cases + added_cases, 1))))
    if not spread or pulls.max() < _SLIGHT_PULL:
        return root
    model = restored_model(counts, statistics, table > 0)
    assert model.design
    smooth = Smooth(table.shape, model.design, model.means, pulls * sqrt(inflation), model.roots)
    root = Sum([root, smooth])
    return Matrix(root.influences(np.eye(table.size)).T) if table.size <= _MOST_DENSE else root


def _shared_root(table: Floats, statistics: FitStatistics) -> Root | None:
    """What gaps add, from the replicates. Each table gets the same number of them."""
    if not (replicates := statistics.replicates).size:
        return None
    rows = table.reshape(-1, table.shape[-1])
    shifts = np.zeros((max(SHARED_DRAWS, len(replicates)), *rows.shape))
    shifts[: len(replicates)] = replicates.reshape(len(replicates), *rows.shape)
    shifts -= rows * shifts.sum(2, keepdims=True)  # Rounding must not change a row's sum.
    return Matrix(shifts.reshape(len(shifts), -1))
