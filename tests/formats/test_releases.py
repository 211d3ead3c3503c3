"""Files that a release wrote still open, and give its answers wherever those were exact."""

import json
from math import exp
from pathlib import Path

import pytest
from pytest import approx
from scipy import stats

import bnq

FILES = sorted(Path(__file__).parent.glob("release_*/*.yaml"))
ANSWERS = sorted(Path(__file__).parent.glob("release_*/*.json"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_network_opens_whole(path):
    assert bnq.dumps(bnq.load(path).expanded()) == path.read_text("utf-8")


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_network_of_tables_answers_as_it_did(path):
    network, then = bnq.load(path.with_suffix(".yaml")), json.loads(path.read_text("utf-8"))
    now = bnq.Engine(network).query(then["query"]).marginals
    assert now == {name: approx(posterior) for name, posterior in then["marginals"].items()}


@pytest.mark.parametrize(
    ("name", "query", "mean"),
    [
        ("chosen_ranges", "E(Margin)", exp(2.705) - 9.6 - 1),
        ("long_sum", "E(Total)", sum(range(10, 88, 7)) / 4),
        ("over_time", "E(Seen@2)", 0.25),
        ("stated_ranges", "E(Gauge)", 16.7),
        ("stated_ranges", "E(Wait)", 1 - 3 / (exp(3) - 1)),
        ("from_genie", "E(X)", 2 * (0.2 * -2 + 0.3 * 5 + 0.5 * 15)),
        ("from_genie", "E(Y)", stats.truncnorm(0, 2).mean()),
        ("fitted", "E(Feed | Kind=dog)", 6),
    ],
)
def test_stored_formulas_give_their_true_means(name, query, mean):
    network = bnq.load(Path(__file__).parent / "release_0_2_0" / f"{name}.yaml")
    answer = bnq.Engine(network).query(query)
    assert answer.mean == approx(mean, abs=5 * (answer.stderr or 0) + 1e-6)
