"""What a feature is worth: how far the log loss of held-out cases rises when it is not known.

Asking the network once without each feature would be quadratic in their number. But
P(t | others) is proportional to P(t | all) / P(feature | others, t), and one pass up the tree and
one down give that divisor for every feature (Pearl, 1988).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnq.learning.classifier.tables import ClassifierTables
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats, Integers

MESSAGE_BYTES = 8 << 20  # for the messages of one block of cases
_TINY = 1e-100  # keeps a message that has underflowed from being divided by


def loss_rises(
    tables: ClassifierTables, columns: Sequence[CaseColumn], goal: int, weights: Floats
) -> Floats:
    """For each column, the mean rise over the cases. An empty cell adds nothing to it."""
    states = sum(column.size for column in columns)
    step = max(MESSAGE_BYTES // (4 * 8 * states * len(tables.prior)), 1)
    rows, rises = np.flatnonzero(weights), np.zeros(len(columns))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        codes = [column.codes[block] for column in columns]
        posterior, chances = _propagate(tables, codes)
        truth = codes[goal], np.arange(len(block))
        for node, chance in chances.items():
            rise = np.log((posterior / chance).sum(0) * chance[truth])
            rises[node] += rise @ weights[block]
    rises /= weights.sum() or 1
    return rises


def _propagate(tables: ClassifierTables, codes: list[Integers]) -> tuple[Floats, dict[int, Floats]]:
    """P(target | all), and each P(feature's value | others, target), by target's state and case."""
    prior, features, parents = tables
    cases = len(codes[0])
    evidence, below, upward = {}, {}, {}
    for node, table in features.items():
        size, values = table.shape[-1], codes[node][:, None]
        evidence[node] = (values == np.arange(size)) | (values == size)
        below[node] = np.ones((len(prior), cases, size))
    log_posterior = np.log(prior)[:, None].repeat(cases, 1)
    for node in reversed(features):
        upward[node] = (below[node] * evidence[node]) @ features[node].swapaxes(1, 2) + _TINY
        if node in parents:
            product = below[parents[node]] * upward[node]
            totals = product.sum(-1, keepdims=True)
            below[parents[node]] = product / totals
        else:
            totals = upward[node]
        log_posterior += np.log(totals[..., 0])
    beliefs: dict[int, Floats] = {}
    chances = {}
    for node, table in features.items():
        above = (beliefs[parents[node]] / upward[node]) @ table if node in parents else table
        given_others = above * below[node] + _TINY**2
        beliefs[node] = given_others * evidence[node]
        totals = beliefs[node].sum(-1, keepdims=True)
        beliefs[node] /= totals
        chances[node] = totals[..., 0] / given_others.sum(-1)
    return np.exp(log_posterior - np.logaddexp.reduce(log_posterior)), chances
