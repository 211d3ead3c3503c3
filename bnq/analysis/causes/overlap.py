"""Whether the cases that got a treatment resemble those that did not.

Where cases with certain parents almost never get a treatment, its effect on them is the model's
guess. The fitted P(treatment | parents) is the propensity score, and the counts say how many cases
have each score.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.provenance.fitted import FitStatistics

_RARE = 0.05  # a chance of the treatment
_TIMES_RARER = 5  # than among all cases, so that a treatment that is rare everywhere passes
_LEAST_SHARE = 0.05  # of the cases, for the lack to be worth a word


def share_without_overlap(
    network: Network, node: int, state: int, observed: Mapping[int, int]
) -> float:
    """Of the cases that agree with the findings, those that hardly ever have the state.

    It is 0 if they are too few to matter.
    """
    variable = network.variables[node]
    table, statistics = variable.table, variable.notes.learnt.statistics
    if table is None or statistics is None:
        return 0.0
    if (counts := _counts_by_state(statistics, table.shape)) is None:
        return 0.0
    rare = min(_RARE, counts[..., state].sum() / (counts.sum() or 1) / _TIMES_RARER)
    rows = tuple([observed.get(parent, slice(None)) for parent in network.nodes.parents_of(node)])
    cases, chances = counts[rows].sum(-1), table[rows][..., state]
    share = float((cases * (chances < rare)).sum() / (cases.sum() or 1))
    return share if share >= _LEAST_SHARE else 0.0


def _counts_by_state(statistics: FitStatistics, shape: Sequence[int]) -> Floats | None:
    """States that were learnt as one share their cases evenly. None if the table has changed."""
    groups = [np.arange(size) for size in shape]
    if statistics.groups.size == sum(shape):
        groups = np.split(statistics.groups.astype(int), np.cumsum(shape)[:-1])
    members = list(map(np.bincount, groups))
    if statistics.counts.size != prod(map(len, members)):
        return None
    counts = statistics.counts.reshape(list(map(len, members))) / prod(np.ix_(*members))
    return np.asarray(counts[np.ix_(*groups)])
