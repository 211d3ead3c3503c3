"""Circuits for rows, held to a polynomial that is written out."""

import numpy as np
import pytest
from pytest import approx

from bnq.loops.circuits import Evaluation

# With the inputs a, b and c, the roots are (a + b) c and a b c. Node 3 is a 1 that all rows share.
TERMS = np.array([[4, 0, 3], [4, 1, 3], [5, 0, 1], [6, 4, 2], [7, 5, 2]], np.intc)
BOUNDS, ROOTS, NODES = np.array([0, 2, 3, 4]), np.array([6, 7]), 8


@pytest.mark.parametrize("rows", [1, 8, 21])
def test_values_derivatives_and_slopes(rows):
    rng = np.random.default_rng(rows)
    entries = np.array([*rng.random(6), 0.5, 1e-30, 1.0])
    starts = np.array([2 * rng.integers(3, size=rows), 6 + np.arange(rows) % 2, [8] * rows])
    a, b, c, weights = *entries[[starts[0], starts[0] + 1, starts[1]]], rng.random(rows)
    likelihoods = (a + b + a * b) * c
    by_input = np.array([(1 + b) * c, (1 + a) * c, a + b + a * b]) / likelihoods
    by_input[:, likelihoods < 1e-20] = 0

    evaluation = Evaluation(TERMS, entries, BOUNDS, ROOTS, NODES, 1e-20)
    assert evaluation.run(starts, ROOTS) == approx(np.array([(a + b) * c, a * b * c]), 1e-12, 0)
    assert evaluation.run(starts, NODES + np.arange(3)) == approx(by_input)
    evaluation.run(starts, ROOTS, weights)
    places = np.array([starts[0], starts[0] + 1, starts[1]])
    expected = np.bincount(places.ravel(), (weights * by_input).ravel(), 8)
    assert np.asarray(evaluation.slopes)[:8] == approx(expected)


def test_an_index_outside_the_circuit_is_refused():
    with pytest.raises(ValueError, match="outside"):
        Evaluation(TERMS, np.ones(4), BOUNDS, ROOTS, 7, 0)
    evaluation = Evaluation(TERMS, np.ones(4), BOUNDS, ROOTS, NODES, 0)
    with pytest.raises(ValueError, match="outside"):
        evaluation.run(np.array([[3], [0], [0]]), ROOTS)
