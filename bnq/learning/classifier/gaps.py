"""Empty cells that tell about the target, as when those who give no income are worse risks.

Such a feature gets a companion, `Income_empty`, which is a feature like any other. An "empty" state
of Income itself would have no number, and would spoil its mean, its thresholds and its filling.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, xlogy

from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import Sample
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats, Integers
from bnq.model.provenance.fitted import GAP_STATES

_FALSE_ALARMS = 0.01  # the chance that a table whose gaps say nothing gets any companion


def telling_gaps(
    columns: Sequence[CaseColumn], goal: int, weights: Floats | None
) -> dict[int, CaseColumn]:
    """The companion of each feature that needs one. The target must have states or ranges."""
    target, names = columns[goal], [column.name for column in columns]
    gapped = [node for node, column in enumerate(columns) if node != goal and column.is_empty.any()]
    companions = {}
    for node in gapped:
        is_empty = columns[node].is_empty.view(np.uint8)
        if _p_value(is_empty, target, weights) < _FALSE_ALARMS / len(gapped):
            names.append(unused_name(f"{names[node]}_empty", names))
            companions[node] = CaseColumn(names[-1], GAP_STATES, is_empty)
    return companions


def unused_name(wanted: str, names: Sequence[str]) -> str:
    """Columns are matched to variables despite letter case, so that makes no name different."""
    taken = {name.casefold() for name in names}
    while wanted.casefold() in taken:
        wanted += "_"
    return wanted


def with_companions(constraints: Constraints, features: Sequence[int]) -> Constraints:
    """With a further node for each of these features, which may go wherever its feature may."""
    first = len(constraints.allowed)
    allowed = [*constraints.allowed, *[constraints.allowed[feature] for feature in features]]
    for companion, feature in enumerate(features, first):
        allowed = [parents | (parents >> feature & 1) << companion for parents in allowed]
    # Without a limit, the most parents was the number of nodes.
    most = constraints.most_parents if constraints.most_parents < first else len(allowed)
    return Constraints([*constraints.required, *[0] * len(features)], allowed, most)


def _p_value(is_empty: Integers, target: CaseColumn, weights: Floats | None) -> float:
    """Of the G-test that the target is independent of the gap."""
    sample = Sample(np.stack([is_empty, target.codes]), [2, target.size + 1], weights)
    counts = sample.counts([0, 1])[:, :-1]  # The last column counts the cases without a target.
    expected = np.outer(counts.sum(1), counts.sum(0) / counts.sum())
    statistic = 2 * (xlogy(counts, counts) - xlogy(counts, expected)).sum()
    return float(chdtrc(max(target.size - 1, 1), max(statistic, 0)))
