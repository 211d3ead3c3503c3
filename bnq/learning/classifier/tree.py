"""The tree among the features, as in tree-augmented naive Bayes (Friedman and others, 1997).

Scoring every pair takes 100 times as long for 10 times the features. So in a wide table, one
matrix product picks each feature's likeliest partners, and only those pairs are scored.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import FamilyScores, Sample, members
from bnq.runtime.budget import current_deadline

_MOST_ENTRIES = 100_000  # of a table with a second parent
_MOST_UNSCREENED = 64  # features
_PARTNERS = 16  # that the screening picks for each feature
_SCREENED_ROWS = 2000
_SCREENED_AT_ONCE = 64  # features


def feature_tree(
    sample: Sample, goal: int, sizes: Sequence[int], constraints: Constraints, seed: int
) -> tuple[dict[int, int], bool]:
    """The second parent of each feature that has one, and whether there was time to score all.

    `sample` has pooled states as one, and `sizes` are the numbers of states that a table has.
    """
    if not any(constraints.allowed) and not any(constraints.required):
        return {}, True
    scores, partners = FamilyScores(sample, "bic"), _likely_partners(sample, goal, seed)
    gains: list[dict[int, float]] = [{} for _ in sizes]  # by parent and child
    for node, others in partners.items():
        if current_deadline().remaining() < 0:
            return _spanning_forest(gains, constraints), False
        most_states, allowed = (
            _MOST_ENTRIES // sizes[node] // sizes[goal],
            constraints.allowed[node],
        )
        candidates = [n for n in sorted(others) if allowed >> n & 1 and sizes[n] <= most_states]
        for conditioning in (0, 1 << goal):
            alone = scores.family(node, conditioning)
            for score, other in scores.with_each(node, conditioning, candidates):
                if (gain := round(score - alone, 6)) > gains[other].get(node, 0):
                    gains[other][node] = gain
        scores.forget()
    return _spanning_forest(gains, constraints), True


def _spanning_forest(gains: list[dict[int, float]], constraints: Constraints) -> dict[int, int]:
    """Each node's parent in the forest of greatest gain, by Prim's algorithm.

    That relies on being free to direct each arrow. So a node waits while a better parent is still
    to be placed, if the arrow between them can point only one way.
    """
    for child, required in enumerate(constraints.required):
        for parent in members(required):
            gains[parent][child] = np.inf
    one_way = [
        (parent, child)
        for parent, children in enumerate(gains)
        for child in children
        if constraints.fixes_direction(parent, child)
    ]
    tails, heads = np.array(one_way, int).reshape(-1, 2).T
    one_way_gains = np.array([gains[parent][child] for parent, child in one_way])
    parents: dict[int, int] = {}
    best_gains = np.zeros(len(gains))
    for _ in gains:
        pending_gains, is_pending = np.zeros(len(gains)), best_gains[tails] >= 0
        np.maximum.at(pending_gains, heads[is_pending], one_way_gains[is_pending])
        is_ready = best_gains >= pending_gains
        if not is_ready.any():  # They wait for each other, and only a required arrow must.
            is_ready = (best_gains >= 0) & (pending_gains < np.inf)
        node = int(np.where(is_ready, best_gains, -1).argmax())
        best_gains[node] = -1  # This marks it as placed.
        for child, gain in gains[node].items():
            if 0 <= best_gains[child] < gain:
                best_gains[child], parents[child] = gain, node
    return parents


def _likely_partners(sample: Sample, goal: int, seed: int) -> dict[int, set[int]]:
    """For each feature, the others that correlate most with it within the target's states."""
    features = [node for node in range(len(sample.sizes)) if node != goal]
    if len(features) <= _MOST_UNSCREENED:
        return {node: set(features) - {node} for node in features}
    if (rows := sample.codes.shape[1]) > _SCREENED_ROWS:
        shares = None if sample.weights is None else sample.weights / sample.weights.sum()
        drawn = np.random.default_rng(seed).choice(rows, _SCREENED_ROWS, p=shares)
        sample = sample.take(drawn)._replace(weights=None)
    by_state = [
        _contrasts(sample.take(np.flatnonzero(sample.codes[goal] == state)), features)
        for state in np.unique(sample.codes[goal])
    ]
    partners: dict[int, set[int]] = {node: set() for node in features}
    for start in range(0, len(features), _SCREENED_AT_ONCE):
        if current_deadline().remaining() < 0:
            break
        block = features[start : start + _SCREENED_AT_ONCE]
        chi_squares = np.zeros((2 * len(block), 2 * len(features)), np.float32)
        for contrasts in by_state:
            chi_squares += (contrasts[2 * start : 2 * (start + len(block))] @ contrasts.T) ** 2
        strengths = chi_squares.reshape(len(block), 2, -1, 2).sum((1, 3))
        for node, strongest in zip(block, np.argpartition(-strengths, _PARTNERS)):
            for other in {features[place] for place in strongest[: _PARTNERS + 1]} - {node}:
                partners[node].add(other)
                partners[other].add(node)
    return partners


def _contrasts(sample: Sample, features: list[int]) -> NDArray[np.float32]:
    """Two lines for each feature: its state's place, and the square of that, to show a U shape.

    They are scaled so that the squared product of two lines is a chi-square statistic.
    """
    rows = sample.codes.shape[1]
    weights = np.ones(rows) if sample.weights is None else sample.weights + 1e-300
    shares = weights / weights.sum()
    scale = np.sqrt(shares) * min(weights.sum(), 1e12) ** 0.25
    contrasts = np.empty((len(features), 2, rows), np.float32)
    for lines, node in zip(contrasts, features):
        linear = sample.codes[node] - shares @ sample.codes[node]
        for line, values in zip(lines, (linear, linear**2 - shares @ linear**2)):
            line[:] = values * scale / np.sqrt(shares @ values**2 + 1e-9)
    return contrasts.reshape(-1, rows)
