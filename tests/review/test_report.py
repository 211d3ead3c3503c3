"""`report` writes one page, which holds all that a reviewer needs and nothing that runs."""

import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import bnq

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
MARKUP = "<img src=x onerror=f()>&lt;</svg>"


def text_of(report):
    """The page must be well-formed."""
    return " ".join(ElementTree.fromstring(report.to_html().partition("\n")[2]).itertext())


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    debt, noise = rng.normal(size=(2, 1500)).round(3)
    is_late = rng.random(1500) < 1 / (1 + np.exp(1 - 2 * debt))
    return {"Debt": debt, "Noise": noise, "Late": np.where(is_late, "yes", "no")}


@pytest.mark.parametrize("name", [example.name for example in bnq.examples()])
def test_every_bundled_network_has_a_report(name):
    report = bnq.report(name)
    page, printed = text_of(report), str(report)
    for part in report.network.parts:
        assert part.name in page and part.name in printed


def test_a_written_model():
    report = bnq.report("pedigree", ["P(Affected=yes)", "MPE(Affected=yes)"])
    page = text_of(report)
    assert page.count("Mendel's law of segregation") == 1
    assert "an assumed frequency of the allele a" in page
    assert page.count("holds") >= len(report.network.expectations) > 0
    assert report.questions[0].sensitivity.parameters
    assert report.questions[1].why.reason in page


def test_instances_with_other_numbers_are_shown_apart():
    page = text_of(bnq.report("cooling"))
    assert "The same holds for PumpB.Motor." in page
    assert "P(PumpC.Motor)" in page and "P(PumpB.Motor)" not in page


def test_numbers_are_shown_as_they_were_written():
    motor = {"states": ["fail", "ok"], "p": ["1 - exp(-wear * rate)", "rest"]}
    network = bnq.from_dict(
        {
            "parameters": {"rate": 0.01},
            "templates": {"pump": {"inputs": ["wear"], "variables": {"Motor": motor}}},
            "instances": {"Left": {"template": "pump", "with": {"wear": 2}}},
            "variables": {"Loss": {"formula": "lognormal(9, 50 * rate)"}, "Age": {"formula": "3"}},
        }
    )
    page = text_of(bnq.report(network))
    assert "p: [1 - exp(-wear * rate), rest]" in page and "lognormal(9, 50 * rate)" in page
    assert page.count("Written as") == 2


def test_a_feature_is_shown_only_where_it_had_cases():
    rng = np.random.default_rng(0)
    years = rng.uniform(1, 40, 500).round(1)
    network = bnq.learn({"Years": years, "Pay": 2 * years + rng.normal(size=500)}, "Pay")
    (feature,) = bnq.report(network).features.features
    assert len(feature.answers) >= 3
    for value, (mean,) in feature.answers.items():
        assert 1 <= float(value) <= 40 and mean == pytest.approx(2 * float(value), abs=0.5)


def test_a_crowded_picture_loses_its_bars_unless_there_are_findings():
    states, table = list("abcdefghij"), np.full((10, 10), 0.1)
    chain = [bnq.Variable(f"X{n + 1}", states, [f"X{n}"], table) for n in range(12)]
    network = bnq.Network([bnq.Variable("X0", states, (), table[0]), *chain])
    assert "10.0%" not in text_of(bnq.report(network))
    assert "10.0%" in text_of(bnq.report(network, evidence="X0=a"))


def test_a_failed_expectation_is_said_at_the_top():
    page = text_of(bnq.report(bnq.load("cooling").with_parameters(motor=0.3)))
    assert page.index("Expectations that fail: 1 of 3") < page.index("Structure")
    assert "Set for this report" in page


def test_users_text_stays_text():
    variable = {"states": [MARKUP, "b"], "p": [0.5, 0.5], "source": MARKUP, "description": MARKUP}
    network = bnq.from_dict(
        {
            "name": MARKUP,
            "description": MARKUP,
            "parameters": {"k": {"value": 1, "source": MARKUP}},
            "variables": {MARKUP: variable},
        }
    )
    page = bnq.report(network, "P(*)").to_html()
    elements = list(ElementTree.fromstring(page.partition("\n")[2]).iter())
    assert not [e for e in elements if e.tag.endswith(("img", "script")) or e.get("onerror")]
    assert sum(MARKUP in (element.text or "") for element in elements) >= 6


def test_without_graphviz_a_table_stands_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    page = text_of(bnq.report("asia"))
    assert "needs Graphviz" in page and "Parents" in page


def test_a_huge_table_is_cut():
    parents = [bnq.Variable(f"P{n}", ["a", "b"], (), [0.5, 0.5]) for n in range(12)]
    table = np.full((2,) * 13, 0.5)
    child = bnq.Variable("C", ["y", "n"], [parent.name for parent in parents], table)
    assert "20 of its 8,192 numbers" in text_of(bnq.report(bnq.Network([*parents, child])))


def test_a_classifier_shows_its_features_in_place_of_arrows(loans):
    network = bnq.learn(loans, "Late")
    report = bnq.report(network)
    debt, *others = report.features.features
    assert debt.name == "Debt" and all(other.move < debt.move / 4 for other in others)
    for value, (p,) in debt.answers.items():
        findings = {"Debt": value} | {other.name: other.typical for other in others}
        assert p == pytest.approx(bnq.Engine(network).query("P(Late=yes)", findings).p)
        assert p == pytest.approx(1 / (1 + np.exp(1 - 2 * float(value))), abs=0.1)
    assert "<svg" not in report.to_html() and "How it was learnt" in report.to_html()


def test_validation_on_the_fitted_cases_says_so(loans):
    network = bnq.fit(loans, bnq.learn(loans, "Late"))
    assert "the very cases" in text_of(bnq.report(network, cases=loans))
    others = {name: cells[:500] for name, cells in loans.items()}
    assert "not the table" in text_of(bnq.report(network, cases=others))


def test_the_command(bnq_cli, tmp_path):
    assert bnq_cli("report", "asia", "P(lung=yes | xray=yes)", "-o", "a.html").exit_code == 0
    assert "Sensitivity" in (tmp_path / "a.html").read_text()
    for mistake in (["P(lungs=yes)"], ["--target", "lung"], ["-g", "lung=yes, either=no"]):
        assert bnq_cli("report", "asia", *mistake, "-o", "b.html").exit_code in (2, 3)
    assert bnq_cli("report", "asia", "-o", "b.pdf").exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["a.html"]
    result = bnq_cli("report", "asia", "--cases", "a.html", "-t", "lung", "-o", "a.html")
    assert "would overwrite" in result.stderr
