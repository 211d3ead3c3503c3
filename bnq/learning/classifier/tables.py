"""Tables whose posterior of the target is that of a logistic model.

The joint distribution is exp(effects) times a factor for each feature and its parent in the tree.
Those factors ignore the target, so they cancel from its posterior and are free to choose. They are
first fitted so that the features go together as in the cases. A tree cannot do that exactly, which
leaves the target's own distribution wrong, so they are then tilted until that is right.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bnq.model.factors import Floats

_FITTING_ROUNDS, _TILTING_ROUNDS = 30, 200
_CLOSE_ENOUGH = 1e-5  # of the misfit, which is about twice what it adds to the log loss
_LEAST_DAMPING = 1e-3  # keeps features that say little from being bent far for a small gain
_MOST_DAMPING = 1e4
_GOOD_FIT = 0.01  # a divergence from the conditionals, for each feature


class ClassifierTables(NamedTuple):
    """A feature's table has an axis for the target, one for its other parent, and one for itself.

    Parents come before their children. Without another parent, that axis has the length 1.
    """

    prior: Floats
    features: dict[int, Floats]
    parents: dict[int, int]

    def joints(self) -> dict[int, Floats]:
        """The distribution of each feature's family, with the axes of its table."""
        joints: dict[int, Floats] = {}
        for node, table in self.features.items():
            is_child = node in self.parents
            above = joints[self.parents[node]].sum(1) if is_child else self.prior[:, None]
            joints[node] = above[..., None] * table
        return joints


def matched_tables(
    intercepts: Floats,
    effects: dict[int, Floats],
    parents: dict[int, int],
    conditionals: dict[int, Floats],
    prior: Floats,
) -> ClassifierTables:
    """Tables with this `prior`, by iterative proportional fitting toward the `conditionals`.

    Each of those is P(feature | its other parent).
    """

    def fitted(holds_prior: bool) -> tuple[ClassifierTables, float]:
        logs = {node: effects[node] + np.log(conditionals[node]) for node in effects}
        for _ in range(_FITTING_ROUNDS):
            log_odds, features = _normalised(intercepts, logs, parents)
            tables = ClassifierTables(
                prior if holds_prior else softmax(log_odds), features, parents
            )
            for node, joint in tables.joints().items():
                logs[node] += 0.5 * _log_ratios(conditionals[node], joint)
        return _tilted(intercepts, logs, parents, prior)

    def divergence(tables: ClassifierTables) -> float:
        total = 0.0
        for node, joint in tables.joints().items():
            wanted = joint.sum((0, 2))[:, None] * conditionals[node]
            total += float(np.vdot(wanted, _log_ratios(conditionals[node], joint)))
        return total

    # Plain proportional fitting is best where it converges. With many strong features it does not,
    # since the whole prior swings from one state to another. Holding the prior still prevents that.
    plain, misfit = fitted(holds_prior=False)
    if misfit < _CLOSE_ENOUGH and divergence(plain) <= _GOOD_FIT * len(effects):
        return plain
    held, held_misfit = fitted(holds_prior=True)
    if max(misfit, held_misfit) < _CLOSE_ENOUGH:
        return min(plain, held, key=divergence)
    return plain if misfit < held_misfit else held


def _log_ratios(conditional: Floats, joint: Floats) -> Floats:
    """Of the wanted P(feature | other parent) to that in the family's joint distribution."""
    pairs = joint.sum(0) + 1e-300
    ratios: Floats = np.log(conditional) - np.log(pairs / pairs.sum(1, keepdims=True))
    return ratios


def _normalised(
    intercepts: Floats, logs: dict[int, Floats], parents: dict[int, int]
) -> tuple[Floats, dict[int, Floats]]:
    """The target's log odds and the features' tables, by one pass up the tree."""
    logs, log_prior, tables = dict(logs), intercepts, {}
    for node in reversed(logs):
        peaks = logs[node].max(-1, keepdims=True)
        table = np.exp(logs[node] - peaks)
        sums = table.sum(-1, keepdims=True)
        tables[node], totals = table / sums, peaks + np.log(sums)
        if node in parents:
            logs[parents[node]] = logs[parents[node]] + totals[:, None, :, 0]
        else:
            log_prior = log_prior + totals[:, 0, 0]
    return log_prior, {node: tables[node] for node in logs}


def _tilted(
    intercepts: Floats, logs: dict[int, Floats], parents: dict[int, int], prior: Floats
) -> tuple[ClassifierTables, float]:
    """The tables after Levenberg-Marquardt steps toward this prior, and the remaining misfit.

    The least change that makes a state of the target likelier is to raise each feature's states in
    proportion to P(that state | feature). So there is one unknown for each state of the target.
    """

    def normalise(logs: dict[int, Floats]) -> tuple[ClassifierTables, Floats]:
        """Also how far taking the given prior shifts the log odds of every posterior."""
        log_odds, features = _normalised(intercepts, logs, parents)
        shifts = np.log(prior) - log_odds
        return ClassifierTables(prior, features, parents), shifts - prior @ shifts

    (tables, shifts), damping = normalise(logs), _LEAST_DAMPING
    for _ in range(_TILTING_ROUNDS):
        if (misfit := prior @ shifts**2) < _CLOSE_ENOUGH or damping > _MOST_DAMPING:
            break
        jacobian, directions = np.diag(damping * prior), {}
        for node, joint in tables.joints().items():
            with_target = joint.sum(1)
            marginal = with_target.sum(0) + 1e-300
            directions[node] = with_target / marginal - prior[:, None]
            jacobian += (directions[node] * marginal) @ directions[node].T
        step = np.linalg.lstsq(jacobian, prior * shifts)[0]
        step /= max(np.ptp(step) / 4, 1)  # A longer step would outrun the linear approximation.
        trial_logs = {node: logs[node] + step @ directions[node] for node in logs}
        trial, trial_shifts = normalise(trial_logs)
        if prior @ trial_shifts**2 < misfit:
            tables, shifts, logs = trial, trial_shifts, trial_logs
            damping = max(damping / 4, _LEAST_DAMPING)
        else:
            damping *= 10
    return tables, float(prior @ shifts**2)
