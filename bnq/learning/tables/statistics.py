"""Writing down what the cases said of a table, for `bnq.analysis.uncertainty.tables` to read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnq.analysis.uncertainty.tables.grouping import groups_by_axis
from bnq.analysis.uncertainty.tables.smoothing import SmoothModel
from bnq.model.factors import Floats, Integers
from bnq.model.provenance.fitted import NONE, FitStatistics

_MOST_REPLICATED = 1 << 13  # entries of a table; a file takes about 50 bytes for each


def rounded_counts(counts: Floats) -> Floats:
    """To a thousandth of a case, which keeps a file short."""
    return counts.round(3).ravel()


def statistics_of(counts: Floats, model: SmoothModel) -> FitStatistics:
    """The record of a table and its smooth model. The `counts` must have been rounded."""
    if model.design is None:
        return FitStatistics(counts=counts, smoothing=np.array([model.strength]))
    return FitStatistics(
        counts=counts,
        smoothing=np.array([model.strength, model.spread]),
        roles=np.array(model.design.roles, float),
        pairs=np.array(model.design.pairs, float).ravel(),
    )


def with_replicates(statistics: FitStatistics, rows: Floats, replicates: Floats) -> FitStatistics:
    """With the further covariance R'R of its `rows` that gaps cause, given as R.

    A large table keeps only the factor by which that raises a typical case's variance.
    """
    if abs(replicates).max() < 1e-7:
        return statistics
    if rows.size <= _MOST_REPLICATED:
        # Where gaps hide nearly everything, large shifts cancel in an answer, and need more digits.
        is_delicate = abs(replicates).max() ** 2 * statistics.counts.sum() > 1e4
        number_type = np.float32 if is_delicate else np.float16
        return statistics._replace(replicates=replicates.astype(number_type))
    cases = statistics.counts.reshape(-1, rows.shape[-1]).sum(1)
    rows = rows.reshape(len(cases), -1)
    usual = (rows * (1 - rows)).sum(1) / (cases + statistics.smoothing[0] + 1)
    added = (replicates**2).sum(0).reshape(rows.shape).sum(1)
    ratio = float(cases @ added) / max(float(cases @ usual), 1e-300)
    return statistics._replace(inflation=np.array([round(1 + ratio, 2)]))


def with_groups(
    statistics: FitStatistics,
    shape: Sequence[int],
    owners: Sequence[Integers],
    state_counts: Floats | None,
) -> FitStatistics:
    """For a table of this shape whose states are being split, each new one from its `owners`.

    `state_counts` are for the variable's own new states, if it has any.
    """
    groups = [old[new] for old, new in zip(groups_by_axis(statistics, shape), owners)]
    statistics = statistics._replace(groups=np.concatenate(groups).astype(float), checksum=NONE)
    if state_counts is None:
        return statistics
    return statistics._replace(state_counts=rounded_counts(state_counts))
