"""Arithmetic on queries."""

import json
from math import log, sqrt

import numpy as np
import pytest

import bnq

TEST = """
variables:
  A: {states: [fail, ok], p: [0.2, 0.8]}
  T: {states: [fail, ok], p: {A=fail: [0.7, 0.3], A=ok: [0.14, 0.86]}}
  P: {values: [1, 3], p: [0.5, 0.5]}
  Wait: {formula: "lognormal(0, 1) * gamma(2, 1)"}
"""


@pytest.fixture(scope="module")
def engine():
    return bnq.Engine(bnq.loads(TEST))


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("P(T=fail | A=fail) / P(T=fail | A=ok)", 5),
        ("1 - P(A=fail)", 0.8),
        ("-p(A=fail)^2", -0.04),
        ("(P(A=fail))", 0.2),
        ("log(P(A=fail) / P(A=ok))", log(0.25)),
        ("max(E(P), 3 * Q(0.4, P)) + E(P * P)", 8),
        ("if(P(A=fail) > 0.5, 1, P(T=fail | do(A=ok)))", 0.14),
    ],
)
def test_a_value(engine, query, value):
    answer = engine.query(query)
    assert (answer.kind, answer.exact, answer.holds) == ("arithmetic", True, None)
    assert answer.value == pytest.approx(value)


@pytest.mark.parametrize(
    ("query", "holds"),
    [
        ("P(A=fail | T=fail) > 2 * P(A=fail)", True),
        ("P(T=fail) = 0.252", True),
        ("P(T=fail) = 0.2520001", False),
        ("P(T=fail) > 0.252", False),
        ("P(T=fail) - P(T=fail, A=ok) - P(T=fail, A=fail) = 0", True),
        ("0.1 < P(A=fail) <= 0.2", True),
        ("not P(A=fail) > 0.1 or E(P) != 2", False),
    ],
)
def test_a_comparison_allows_for_rounding(engine, query, holds):
    assert engine.query(query).to_dict()["holds"] is holds


def test_the_evidence_goes_to_every_part(engine):
    assert engine.query("P(T=fail) / P(T=ok)", {"A": "fail"}).value == pytest.approx(7 / 3)


def test_each_part_is_unrolled_as_far_as_it_needs():
    engine = bnq.Engine(bnq.load("umbrella"))
    parts = "P(Rain@9=yes | Rain@8=yes)", "P(Rain@0=yes)"
    assert engine.query(" - ".join(parts)).value == pytest.approx(0.2)


def test_the_error_of_simulated_parts_holds_the_truth(engine):
    query = "E(Wait | A=fail) / E(Wait + 1 | A=ok)"
    truth = 2 * sqrt(np.e) / (2 * sqrt(np.e) + 1)
    answers = [engine.query(query, seed=2 * seed, n=5000) for seed in range(30)]
    misses = np.array([(answer.value - truth) / answer.stderr for answer in answers])
    assert 0.6 < np.sqrt(np.mean(misses**2)) < 1.5


def test_a_part_that_stands_twice_is_simulated_once(engine):
    answer = engine.query("E(Wait) - E(Wait)")
    assert (answer.value, answer.stderr, answer.exact) == (0, 0, False)


def test_estimates_that_are_too_close_are_not_ordered(engine):
    with pytest.raises(bnq.UnreliableError, match="too close to call"):
        engine.query("E(Wait | A=fail) > E(Wait | A=ok)")
    assert engine.query("E(Wait | A=fail) = E(Wait | A=ok)").holds
    assert engine.query("E(Wait) > 3").holds


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("P(A) + 1", "one number"),
        ("MAP(A) * 2", "one number"),
        ("P(A=fail) / P(A=fail | do(A=ok))", "no number"),
        ("sqrt(-P(A=fail)) > 1", "no number"),
        ("P(A=fail) + T", "outside any query"),
        ("P(A=fail) + normal(0, 1)", "no normal"),
        ("P(A=fail) + P(B=b)", "no variable 'B'"),
        ("P(A=fail) +", "Expected"),
        ("P(A=fail) P(A=ok)", "its own argument"),
    ],
)
def test_a_fault_is_named(engine, query, words):
    with pytest.raises(bnq.QueryError, match=words):
        engine.query(query)


def test_other_commands_take_one_query(engine):
    with pytest.raises(bnq.QueryError, match="no arithmetic"):
        engine.why("P(A=fail | T=ok) * 2")


def test_every_format_shows_it(bnq_cli, tmp_path):
    (tmp_path / "n.yaml").write_text(TEST)
    queries = "P(A=ok) / P(A=fail)", "P(A=ok) > 0.9"
    first, second = map(
        json.loads, bnq_cli("query", "n.yaml", *queries, "--json").stdout.splitlines()
    )
    assert (first["value"], second["holds"], second["sides"]) == (4, False, [0.8, 0.9])
    rows = bnq_cli("query", "n.yaml", *queries, "--format", "csv").stdout.splitlines()
    assert [row.split(",")[2:4] for row in rows[1:]] == [["value", "4.0"], ["holds", "0.0"]]
    scenarios = "--scenario", "", "--scenario", "T=fail"
    assert "0.8" in bnq_cli("query", "n.yaml", queries[0], *scenarios).stdout
    assert "Holds" in bnq_cli("query", "n.yaml", *queries).stdout
