"""How far a classifier's tables may err, as random shifts of their logarithms.

A draw for each entry would make the file five times as large. But the logistic model has only an
effect for each state, and one for each pair of groups, so the draws of those are kept instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnq.learning.classifier.tables import ClassifierTables
from bnq.model.factors import Floats, Integers
from bnq.model.provenance.fitted import FitStatistics

DRAWS = 32  # every variable of a network must have the same number
_DAMPING = 1e-3  # keeps features that say little from being tilted far


class Shift(NamedTuple):
    """Draws of what is added to the logarithms of a table. Many states may share one cell."""

    draws: Floats  # an axis for the draw, and one for each of `cells`
    cells: dict[int, Integers]  # for some nodes of the family, each state's cell, or -1 for none


def statistics_of(
    shifts: Sequence[Shift], family: Sequence[int], owners: Sequence[Integers]
) -> FitStatistics:
    """`owners` give, for each node's final states, the states that the cells were listed for."""
    draws, cells = [], []
    for shift in shifts:
        nodes = list(shift.cells)
        axes = [1 + nodes.index(node) for node in family if node in nodes]
        draws.append(shift.draws.transpose(0, *axes).reshape(DRAWS, -1))
        for node in family:
            is_used = node in nodes
            cells.append(shift.cells[node][owners[node]] if is_used else 0 * owners[node])
    return FitStatistics(
        log_shifts=np.hstack(draws).astype(np.float16),
        log_shift_cells=np.concatenate(cells).astype(float),
    )


def consistent_shifts(
    tables: ClassifierTables,
    intercepts: Floats,
    single: dict[int, Floats],
    pairs: dict[int, Floats],
    log_prior: Floats,
    children: Sequence[int],
) -> tuple[Floats, dict[int, Floats]]:
    """The draws of the intercepts and the single effects, once the children's rows sum to 1.

    This is `matched_tables` to first order. Every array has an axis for the draw, and then one for
    the target. `pairs` holds each pair's mean effect by the feature's parent, given the target.
    `log_prior` is how the target's shares change, and the features are tilted to agree with that.
    """
    prior, joints = tables.prior, tables.joints()
    misfit, jacobian = log_prior - intercepts, _DAMPING * np.diag(prior)
    directions = {}
    for node, joint in joints.items():
        with_target = joint.sum(1)
        misfit = misfit - (single[node] * with_target).sum(-1) / prior
        if node in pairs:
            misfit = misfit - (pairs[node] * joint.sum(2)).sum(-1) / prior
        marginal = with_target.sum(0) + 1e-300
        directions[node] = with_target / marginal - prior[:, None]
        jacobian += (directions[node] * marginal) @ directions[node].T
    misfit -= (misfit @ prior)[:, None]
    steps = np.linalg.lstsq(jacobian, (prior * misfit).T)[0].T
    single = {node: single[node] + (steps @ directions[node])[:, None] for node in single}
    for node in [node for node in reversed(tables.features) if node in children]:
        totals = np.einsum("dtx,tpx->dtp", single[node], tables.features[node])
        if node in pairs:
            single[tables.parents[node]] = single[tables.parents[node]] + totals + pairs[node]
        else:
            intercepts = intercepts + totals[..., 0]
    return intercepts, single
