"""Sensitivity to named parameters, against derivatives that were worked out by hand."""

import csv
import io
import json
import pickle
from math import exp, expm1, log, sqrt
from statistics import NormalDist

import pytest
from pytest import approx

import bnq
from bnq.analysis.sensitivity.named import Named

NORMAL = NormalDist()
PUMPS = """
parameters: {rate: %r, hours: 24}
variables:
  Power: {states: [fail, ok], p: [0.001, rest]}
  A: {states: [fail, ok], p: [1 - exp(-rate * hours), rest]}
  B: {states: [fail, ok], p: [1 - exp(-2 * rate * hours), rest]}
  Dry: {states: [y, n], p: {Power=fail or (A=fail and B=fail): y, else: n}}
"""
COVER = """
parameters:
  rain: {value: 0.3, low: 0.05, high: 0.9}
  cost: 20
variables:
  Rain: {states: [wet, dry], p: [rain, rest]}
decisions:
  Cover: {states: [buy, skip]}
utilities:
  U: {values: {Cover=buy: -cost, "Cover=skip, Rain=wet": -100, else: 0}}
"""


def named(text, query=None, **options):
    return bnq.Engine(bnq.loads(text)).sensitivity(query, **options).named


def coin(value, chance):
    return f"parameters: {{q: {value!r}}}\nvariables:\n  X: {{states: [a, b], p: [{chance}, rest]}}"


def formula(value, text):
    return f'parameters: {{q: {value!r}}}\nvariables:\n  X: {{formula: "{text}"}}'


@pytest.mark.parametrize("rate", [0, 1e-12, 1e-9, 1e-6, 1e-4, 0.05])
def test_a_rate_of_any_size(rate):
    a, b = -expm1(-24 * rate), -expm1(-48 * rate)
    assert named(PUMPS % rate, "P(A=fail)")["rate"].derivative == approx(24 * (1 - a), rel=1e-6)
    assert named(PUMPS % rate, "P(A=ok)")["rate"].derivative == approx(-24 * (1 - a), rel=1e-6)
    both = 0.999 * (24 * (1 - a) * b + 48 * (1 - b) * a)
    entry = named(PUMPS % rate, "P(Dry=y)")["rate"]
    assert entry.derivative == approx(both, rel=1e-6, abs=3 * (entry.error or 0))
    assert rate < 1e-9 or entry.error is None


@pytest.mark.parametrize(
    ("value", "chance", "slope"),
    [
        (0, "q", 1),
        (1, "q", 1),
        (1, "q^3", 3),
        (0, "q * 1e-9", 1e-9),
        (0, "q^2", 0),
        (0.5, "q * (1 - q)", 0),
        (1 - 1e-9, "q^2", 2),
        (1e-9, "q / (q + 1e-9)", 0.25e9),
        (0, "q / (q + 1e-9)", 1e9),
        (1e-30, "q", 1),
        (0.2, "0.5", 0),
        (0.2, "0.5 * (q > 0.21)", 0),
        (1e-9, "(q > 2e-9) * (q - 2e-9)", 0),
        (0.5, "(q + abs(q - 0.5)) / 2", None),
        (0.5, "0.1 + 0.5 * (q > 0.5)", None),
    ],
)
def test_edges_corners_and_flat_stretches(value, chance, slope):
    derivative = named(coin(value, chance), "P(X=a)")["q"].derivative
    assert derivative == (None if slope is None else approx(slope, rel=1e-6, abs=0))


@pytest.mark.parametrize(
    ("value", "text", "query", "slope"),
    [
        (0.302, "normal(q, 1)", "P(X>1)", NORMAL.pdf(0.698)),
        (0, "normal(q, 1)", "P(X>1)", NORMAL.pdf(1)),
        (1e-9, "normal(q, 1)", "P(X>1)", NORMAL.pdf(1)),
        (1e6, "normal(q, 1)", "P(X>1000001)", NORMAL.pdf(1)),
        (2, "normal(0, 1)", "P(X>q)", -NORMAL.pdf(2)),
        (2, "normal(1, q)", "Q(0.95, X)", NORMAL.inv_cdf(0.95)),
        (3, "normal(q^2, 1)", "E(X)", 6),
        (1, "normal(q, 1)", "P(X>1) / P(X>0)", None),
    ],
)
def test_exact_answers_about_numbers(value, text, query, slope):
    if slope is None:
        slope = (NORMAL.pdf(0) * NORMAL.cdf(1) - 0.5 * NORMAL.pdf(1)) / NORMAL.cdf(1) ** 2
    entry = named(formula(value, text), query)["q"]
    assert (entry.derivative, entry.stderr) == (approx(slope, rel=1e-6), None)


def test_a_parameter_that_another_depends_on():
    text = "parameters: {q: 0.2, r: q^2}\nvariables:\n  X: {states: [a, b], p: [q + r, rest]}"
    entries = named(text, "P(X=a)")
    assert (entries["q"].derivative, entries["r"].derivative) == (approx(1.4), approx(1))


def test_a_whole_parameter_has_differences():
    entry = named(formula(5, "binomial(q, 0.3)"), "P(X>0)")["q"]
    assert entry.derivative is None
    assert (entry.one_less, entry.one_more) == approx((0.7**5 - 0.7**4, 0.7**5 - 0.7**6))


@pytest.mark.parametrize(
    ("query", "slope"),
    [
        ("P(X>3)", NORMAL.pdf((log(3) - 0.4) / sqrt(2)) / sqrt(2)),
        ("E(min(X, 3))", exp(1.4) * NORMAL.cdf((log(3) - 2.4) / sqrt(2))),
        ("Q(0.5, X)", exp(0.4)),
    ],
)
def test_a_simulated_derivative_has_an_honest_error(query, slope):
    entry = named(formula(0.4, "lognormal(q, 1) * lognormal(0, 1)"), query, seed=1)["q"]
    assert 0 < entry.stderr < 0.03 * slope
    assert entry.derivative == approx(slope, abs=3 * entry.stderr)


def test_over_time_with_given_steps():
    text = """
parameters: {wear: 0.1}
variables:
  M: {states: [ok, bad], start: ok, p: {M@t-1=ok: [rest, wear], M@t-1=bad: bad}}
"""
    engine = pickle.loads(pickle.dumps(bnq.Engine(bnq.loads(text), steps=9)))
    result = engine.sensitivity("P(M@4=ok)", brief=True)
    assert result.named["wear"].derivative == approx(-4 * 0.9**3)
    assert all(entry.parents.get("M@0") != "ok" for entry in result.parameters)


def test_where_a_decision_turns():
    entries = named(COVER)
    assert [turn[:5] for turn in entries["rain"].turns] == [(0.2, "Cover", {}, "skip", "buy")]
    assert [turn[:5] for turn in entries["cost"].turns] == [(30, "Cover", {}, "buy", "skip")]
    assert (entries["rain"].low, entries["rain"].high) == approx((-5, -20))
    assert named(COVER, "E(U | Cover=skip)")["rain"].turns[0].at == approx(0.2)


def test_a_turn_near_the_end_of_what_is_valid():
    text = COVER.replace("{value: 0.3, low: 0.05, high: 0.9}", "0.3").replace(": 20", ": 98")
    entry = named(text)["rain"]
    assert [turn.at for turn in entry.turns] == [approx(0.98)]
    assert entry.searched == approx((0, 1), abs=0.01)


def test_a_simulated_turn_has_an_error():
    text = """
parameters: {price: {value: 1, low: 0.5, high: 3}}
variables:
  X: {formula: "min(lognormal(0, 1) * lognormal(0, 1), 3)"}
decisions:
  D: {states: [buy, skip]}
utilities:
  U: {formula: "if(D=buy, X - price, 0)"}
"""
    mean = exp(1) * NORMAL.cdf((log(3) - 2) / sqrt(2)) + 3 * NORMAL.cdf(-log(3) / sqrt(2))
    (turn,) = named(text)["price"].turns
    assert turn.stderr < 0.02
    assert turn.at == approx(mean, abs=3 * turn.stderr)


def test_a_factor_moves_entries_and_parameters():
    engine = bnq.Engine(bnq.loads(PUMPS % 1e-4))
    result = engine.sensitivity("P(Dry=y)", spread="3x", brief=True)
    assert result.named["hours"].range == (8, 72)
    both = expm1(-0.0072) * expm1(-0.0144)
    assert result.named["hours"].high == approx(0.001 + 0.999 * both)
    assert [entry.variable for entry in result.parameters] == ["Power"]
    both = expm1(-0.0024) * expm1(-0.0048)
    assert result.bounds[0] == approx([p + (1 - p) * both for p in (0.001 / 3, 0.003)])
    for spread in ("1x", "x", "3", "infx", 0):
        with pytest.raises(bnq.QueryError, match="A spread"):
            engine.sensitivity("P(Dry=y)", spread=spread)


def test_the_command(bnq_cli, tmp_path):
    asked = "sensitivity", "cooling", "P(Overheat=yes)"
    fields = json.loads(bnq_cli(*asked, "--json", "--top", 2).stdout)
    assert list(fields["named"]) == ["motor", "flood"]
    at_low = bnq_cli("query", *asked[1:], "--set", "motor=0.01", "--json").stdout
    assert fields["named"]["motor"]["low"] == approx(json.loads(at_low)["p"])
    assert "Motor=fail" not in bnq_cli(*asked).stdout
    assert "linear-gradient" in bnq_cli(*asked, "--format", "html").stdout
    (path := tmp_path / "cover.yaml").write_text(COVER)
    rows = csv.DictReader(io.StringIO(bnq_cli("sensitivity", path, "--format", "csv").stdout))
    assert [row["value"] for row in rows if row["kind"] == "turn"] == ["0.2", "30.0"]
    path.write_text(formula(1, "normal(0, 1)"))
    fields = json.loads(bnq_cli("sensitivity", path, "P(X>2)", "-g", "X>q", "--json").stdout)
    slope = NORMAL.cdf(-2) * NORMAL.pdf(1) / NORMAL.cdf(-1) ** 2
    assert fields["named"]["q"]["derivative"] == approx(slope)


@pytest.mark.parametrize("query", ["E(X)", "Q(0.5, X)", "P(X>1)", "P(X>1) / P(X>0)"])
def test_without_parameters_it_says_how_to_name_one(query):
    engine = bnq.Engine(bnq.loads('variables:\n  X: {formula: "normal(0, 1) * normal(0, 1)"}'))
    with pytest.raises(bnq.BnqError, match="`parameters:`"):
        engine.sensitivity(query)


def test_the_time_budget_holds():
    with pytest.raises(bnq.BudgetError, match="budget"):
        bnq.Engine(bnq.load("cooling"), timeout=1e-6).sensitivity("P(Overheat=yes)")


def test_a_tornado_draws_no_bar_for_rounding():
    effects = {"k": Named(2.0, 0.0, range=(1.0, 3.0), low=0.1 + 0.2, high=0.3)}
    text = str(bnq.Sensitivity("P(A=a)", 0.3, [], named=effects))
    assert text.splitlines()[-1].split() == ["k", "1", "to", "3", "0.3000", "0.3000", "│"]
