"""The tables of a learnt network, from its cases with their empty cells filled in several ways.

The differences between the fillings are what the gaps add to the covariance (Rubin, 1987).
"""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt

import numpy as np

from bnq.analysis.uncertainty.tables.smoothing import smooth_model
from bnq.learning.imputing import Imputer
from bnq.learning.tables.priors import has_order
from bnq.learning.tables.statistics import (
    rounded_counts,
    statistics_of,
    with_groups,
    with_replicates,
)
from bnq.learning.variables.columns import CaseColumn
from bnq.learning.variables.cutting import spelt_out
from bnq.model.factors import Floats, Integers
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.variables import Variable

_FILLINGS = 20


def tabled_variables(
    columns: Sequence[CaseColumn],
    groups: Sequence[Integers],
    parents: Sequence[Sequence[int]],
    imputer: Imputer,
    weights: Floats | None,
) -> list[Variable]:
    """The imputer's sample holds each column's `groups`, whose states share their rows."""
    is_ordered, variables = list(map(has_order, columns)), []
    by_family = zip(*imputer.fillings(parents, is_ordered, _FILLINGS))
    for node, (column, above, fillings) in enumerate(zip(columns, parents, by_family)):
        family = [*above, node]
        table, statistics = _estimate(fillings, [is_ordered[member] for member in family])
        if table.shape != tuple([columns[member].size for member in family]):
            owners, state_counts = [groups[member] for member in family], column.counts(weights)
            is_pooled = table.shape[-1] < column.size
            statistics = with_groups(
                statistics, table.shape, owners, state_counts if is_pooled else None
            )
            table = spelt_out(table, owners, state_counts + 1e-9)
        variable = column.variable([columns[parent].name for parent in above], table)
        variables.append(variable.with_statistics(statistics))
    return variables


def _estimate(fillings: Sequence[Floats], is_ordered: list[bool]) -> tuple[Floats, FitStatistics]:
    """A family's table and its statistics, from its counts in each filling."""
    first, count = fillings[0], len(fillings)
    if all(np.array_equal(first, counts) for counts in fillings[1:]):
        model = smooth_model(first, is_ordered)
        return model.rows_for(first), statistics_of(rounded_counts(first), model)
    tables, mean_dispersion = np.empty((count, first.size)), 0.0
    for table, counts in zip(tables, fillings):
        model = smooth_model(counts, is_ordered)
        table[:] = model.rows_for(counts).ravel()
        mean_dispersion += 1 / (model.strength + 1) / count
    # Mean counts are smoother than any cases, so only the fillings can tell the strength.
    counts = np.mean(fillings, 0)
    model = smooth_model(counts, is_ordered, strongest=1 / mean_dispersion - 1)
    rows, statistics = model.rows_for(counts), statistics_of(rounded_counts(counts), model)
    replicates = (tables - tables.mean(0)) * sqrt((1 + 1 / count) / (count - 1))
    return rows, with_replicates(statistics, rows, replicates)
