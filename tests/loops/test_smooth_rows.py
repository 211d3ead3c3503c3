"""The smooth model's regressions, against a general optimiser on a dense design."""

import numpy as np
import pytest
from scipy import optimize, special

from bnq.loops.smooth_rows import MultinomialLogit

TERMS = np.array([[1, 3, 2, 1, 1], [3, 1, 3, 1, 1]], np.longlong)  # parents of 2 and 3 states
PENALTY = np.array([[0, 1, 1, 1.5, 2.5, 1.5], [0, 0, 0, 0, -1, -1]], float)


def regression_on(counts, terms=TERMS):
    return MultinomialLogit(counts, np.ones(counts.shape, np.uint8), terms, PENALTY, False)


def test_the_means_and_the_covariance_are_those_of_a_penalised_logistic_regression():
    counts = np.array([[3, 9], [5, 5], [0, 0], [1, 0], [20, 4], [7, 1]], float)
    regression = regression_on(counts)
    regression.strength, regression.spread = 6.0, 0.8
    means = regression.fitted_means()

    design = np.c_[np.ones(6), np.eye(2).repeat(3, 0), np.tile(np.eye(3), (2, 1))]
    links = np.diag(PENALTY[1, 1:], 1)
    precision = (np.diag(PENALTY[0]) + links + links.T) / 0.8**2
    precision[0, 0] = 0.16
    weighted = counts * 7 / (6 + np.maximum(counts.sum(1, keepdims=True), 1))
    # One more case, without any parent's effect, is shared equally by the states.
    design = np.vstack([design, np.eye(6)[0]])
    weighted = np.vstack([weighted, [weighted.sum() / counts.sum() / 2] * 2])
    centre = np.log(36.5 / 19.5)

    def loss(coefficients):
        log_odds = centre + design @ coefficients
        fit = (weighted * special.log_expit(np.c_[log_odds, -log_odds])).sum()
        return coefficients @ precision @ coefficients / 2 - fit

    chances = special.expit(centre + design @ optimize.minimize(loss, np.zeros(6)).x)
    assert means[:, 0] == pytest.approx(chances[:6], abs=1e-3)
    hessian = design.T * (weighted.sum(1) * chances * (1 - chances)) @ design + precision
    (root,) = regression.covariance_roots()
    assert root.T @ root == pytest.approx(np.linalg.inv(hessian), abs=0.01)


def test_the_strength_is_high_only_where_the_effects_add_up():
    strengths = []
    for chances in ([0.2, 0.3, 0.4, 0.5, 0.63, 0.73], [0.05, 0.9, 0.1, 0.9, 0.1, 0.95]):
        regression = regression_on(np.c_[chances, 1 - np.array(chances)] * 400)
        regression.choose(np.inf)
        strengths.append(regression.strength)
    assert strengths[0] > 20 and strengths[1] < 3


def test_terms_that_leave_their_block_are_refused():
    with pytest.raises(ValueError, match="terms"):
        regression_on(np.ones((6, 2)), TERMS + np.array([0, 0, 1, 0, 0]))
