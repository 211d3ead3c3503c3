"""Findings that give a continuous formula an exact value, against a change of variables by hand."""

from math import sqrt

import pytest
from scipy.stats import gamma, norm

import bnq
from tests.numbers.models import assert_close, assert_exact, engine_of

COIN = {"states": ["y", "n"], "p": [0.4, 0.6]}
RANGES = {"ranges": [0, 2, 4], "p": [0.3, 0.7]}


@pytest.mark.parametrize("number", ["gamma(2, 1)", "uniform(0, 4)", "normal(1, 2)", RANGES])
@pytest.mark.parametrize("finding", ["X + X = 3", "3 * X - X + 1 = 4", "X * X * X = 3.375"])
def test_a_variable_may_stand_twice_in_a_finding(number, finding):
    assert_exact(engine_of(X=number).query(f"E(X | {finding})"), 1.5)


def test_a_seen_square_has_both_roots():
    root = sqrt(3)
    above, below = norm.pdf([root, -root], 1, 2)
    answer = engine_of(X="normal(1, 2)").query("E(X | X * X = 3)")
    assert_exact(answer, root * (above - below) / (above + below))


@pytest.mark.parametrize("method", ["exact", "simulation"])
@pytest.mark.parametrize(
    ("formula", "density"),
    [("X + X", gamma.pdf(2, 2) / 2), ("X * X", gamma.pdf(2, 2) / 4)],
)
def test_like_terms_keep_their_jacobian(formula, density, method):
    engine = engine_of(K=COIN, X="gamma(2, 1)", Y=f"if(K=y, {formula}, normal(3, 1))")
    weights = 0.4 * density, 0.6 * norm.pdf(4, 3, 1)
    assert_close(engine.query("P(K=y | Y=4)", method=method), weights[0] / sum(weights))


@pytest.mark.parametrize(
    ("number", "finding"),
    [
        ("normal(1, 2)", "X = Y"),
        ("normal(1, 2)", "X=1 or X=2"),
        ("gamma(2, 1)", "X in {1, 2}"),
        ("gamma(2, 1)", "not X!=1"),
        (RANGES, "X = 3 - X"),
    ],
)
def test_an_exact_value_that_can_occur_is_refused_and_not_called_impossible(number, finding):
    with pytest.raises(bnq.UnreliableError, match="probability 0"):
        engine_of(X=number, Y="normal(1, 1)").query(f"E(X | {finding})")


@pytest.mark.parametrize("finding", ["X + X = 9", "X * X = -1", "X - X = 1", "X!=1, X>5"])
def test_a_value_that_cannot_occur_is_still_impossible(finding):
    with pytest.raises(bnq.ImpossibleEvidenceError):
        engine_of(X="uniform(0, 4)").query(f"E(X | {finding})")


def test_two_numbers_that_are_equal_by_chance_are_an_ordinary_event():
    engine = engine_of(X="uniform(0, 4)", Y="min(X, 1)")
    assert_exact(engine.query("E(X | X = Y)"), 0.5)
