"""Numbers in pictures, the explorer's cards, and the commands that describe a network."""

from html import unescape
from math import exp, sqrt
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np
import pytest

import bnq
from bnq.cli.completion import complete_names
from bnq.explorer.board import Board
from bnq.render.results.scenarios import scenario_blocks

KINDS = """
variables:
  Mu: {formula: "normal(0, 1)"}
  Y: {formula: "normal(Mu, 1)", unit: m}
  Count: {formula: "poisson(60)"}
  Few: {formula: "poisson(2)"}
  Heavy: {formula: "pareto(0.8, 1)"}
  Tiny: {formula: "normal(-1e-7, 1e-8)"}
  Capped Mu: {formula: "min(max(Mu, -1.23456), 1)"}
"""
PATHS = """
variables:
  T: {ranges: [0, 1, 2], p: [0.5, 0.5]}
  A: {formula: "normal(T, 1)"}
  B: {formula: "normal(T, 1)"}
  S: {ranges: [0, 1, 2], p: [0.5, 0.5]}
  C: {states: [y, n], p: {S<1: [0.9, 0.1], else: [0.2, 0.8]}}
  D: {states: [y, n], p: {S<1: [0.9, 0.1], else: [0.2, 0.8]}}
  E: {formula: "normal(0, 1)"}
  F: {formula: "normal(0, 1)"}
  Sum: {formula: "E + F", bounds: [0, 1]}
"""


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        (tmp_path / "model.yaml").write_text(text)
        return bnq.load(tmp_path / "model.yaml")

    return load


def test_beliefs_are_those_of_the_continuous_model(loaded):
    beliefs = bnq.Engine(loaded(KINDS)).beliefs("Y=3")
    posterior = NormalDist(1.5, sqrt(0.5))
    assert beliefs.moments["Mu"] == pytest.approx((posterior.mean, posterior.stdev))
    rows = {row: p for row, p in beliefs.marginals["Mu"].items() if " to " in row}
    assert len(rows) > 5
    for row, p in rows.items():
        low, high = map(float, row.split(" to "))
        assert p == pytest.approx(posterior.cdf(high) - posterior.cdf(low))


@pytest.mark.parametrize("format", ["dot", "svg"])
def test_a_picture_has_rows_moments_and_seen_numbers(loaded, format):
    network = loaded(KINDS)
    beliefs = bnq.Engine(network).beliefs("Y=3")
    picture = unescape(bnq.draw(network, beliefs, format=format))
    for text in (*beliefs.marginals["Mu"], "mean 1.5", "deviation 0.7071", ">3 m<", "no mean"):
        assert text in picture
    assert "estimate" not in picture and "others" not in picture


@pytest.mark.parametrize("format", ["dot", "mermaid"])
def test_a_picture_of_an_estimate_gives_its_error(format):
    network = bnq.load("risk")
    picture = bnq.draw(network, bnq.Engine(network).beliefs("Incidents=2"), format=format)
    assert "by simulation" in picture and "largest standard error" in picture


def test_each_row_of_a_card_makes_the_finding_whose_chance_it_shows(loaded):
    board = Board(loaded(KINDS), {"steps": None})
    bars = board.bars((), None, 0)
    for lines, chances in zip(bars["histograms"], bars["chances"], strict=True):
        assert sum(chances) == pytest.approx(1)
        for line, p in zip(lines, chances, strict=True):
            assert board.engine.query(f"P({line['is']})").p == pytest.approx(p, abs=1e-9)
            assert board.engine.query(f"P({line['not']})").p == pytest.approx(1 - p, abs=1e-9)


def test_a_prior_is_marked_only_on_the_same_rows(loaded):
    bars = Board(loaded(KINDS), {"steps": None}).bars(("Y=3",), None, 0)
    assert bars["priors"][0] is None
    assert bars["priors"][3][0] == pytest.approx(exp(-2))


def test_a_comparison_shows_a_seen_number_as_that_number():
    engine = bnq.Engine(bnq.load("repair"))
    answers = {text: engine.beliefs(text) for text in ("Temp=95", "Hours=3")}
    rows = list(scenario_blocks("P(*)", answers, ""))[-1].rows
    assert next(row for row in rows if row[0] == "Hours")[3] == "3"
    assert next(row for row in rows if row[1] == "90 to 150")[2] == "1"


@pytest.mark.parametrize(
    ("x", "y", "given", "is_independent"),
    [
        ("A", "B", "T", True),
        ("A", "B", "T=0.5", True),
        ("A", "B", "T='0 to 1'", False),
        ("A", "B", "do(T='0 to 1')", False),
        ("C", "D", "S='0 to 1'", True),
        ("E", "F", None, False),
        ("E", "F", "do(Sum=0.5)", True),
    ],
)
def test_a_range_blocks_no_path_through_its_number_and_bounds_open_one(
    loaded, x, y, given, is_independent
):
    assert bnq.dsep(loaded(PATHS), x, y, given).independent == is_independent


def test_show_and_notebooks_give_formulas_and_no_joint_table():
    network = bnq.load("risk")
    structure = bnq.show(network)
    assert structure.joint_parameters is None
    assert "Loss = Damage + Fine" in str(structure) and "joint table" not in str(structure)
    assert "poisson(Rate)" in structure._repr_html_()
    assert "Incidents" in network._repr_html_()
    assert "by simulation" in bnq.Engine(network).beliefs()._repr_html_()


@pytest.mark.parametrize(
    ("typed", "offers"), [("5<Lo", ["5<Loss"]), ("Damage+Fi", ["Damage+Fine"]), ("Loss=", [])]
)
def test_completion_knows_formulas(typed, offers):
    assert complete_names(SimpleNamespace(params={"network": "risk"}), None, typed) == offers


def test_the_risk_model_agrees_with_plain_monte_carlo():
    random, size = np.random.default_rng(1), 500_000
    incidents = random.poisson(0.4 * (0.5 + 5.5 * random.beta(1 + 6 / 5.5, 1 + 16 / 5.5, size)))
    years = np.repeat(np.arange(size), incidents)
    losses = np.bincount(years, random.lognormal(10, 1, len(years)), size)
    losses += (random.binomial(incidents, 0.05) > 0) * 1e5 * (1 + random.pareto(4.5, size))
    mean = bnq.Engine(bnq.load("risk")).beliefs("Control=present").summaries["Loss"]
    error = np.hypot(mean.stderr, losses.std() / sqrt(size))
    assert mean.mean == pytest.approx(losses.mean(), abs=4 * error)
