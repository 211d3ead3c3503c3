"""Numbers in score, sample, fit, validate and check."""

import numpy as np
import pytest
from scipy import integrate, stats

import bnq
from bnq.numeric.rows import RowAnswers

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")

READINGS = """
variables:
  Ill: {states: [yes, no], p: [0.1, 0.9]}
  Level: {formula: "if(Ill=yes, lognormal(2, 0.5), gamma(3, 1))"}
  Heat: {ranges: [35, 37, 38, 42], formula: "normal(if(Ill=yes, 39, 37), 0.7)"}
  Count: {formula: "poisson(if(Ill=yes, 6, 2))"}
  Cough: {states: [yes, no], p: {Ill=yes: [0.8, 0.2], Ill=no: [0.3, 0.7]}}
"""
GAUSSIAN = """
variables:
  Mode: {states: [a, b], p: [0.4, 0.6]}
  A: {formula: "normal(if(Mode=a, 20, 5), 12)"}
  B: {ranges: [-100, 0, 50, 200], formula: "3 * A + normal(0, 2)"}
  C: {formula: "normal(A - B, 3)"}
  D: {formula: "2 * B + normal(0, 2)"}
"""
THRESHOLDS = """
variables:
  Season: {states: [dry, wet], p: [0.5, 0.5]}
  Temp: {ranges: [20, 60, 90, 150], p: {Season=dry: [.2, .5, .3], Season=wet: [.7, .2, .1]}}
  Hot: {states: [yes, no], p: {Temp>75: [0.9, 0.1], else: [0.2, 0.8]}}
"""
TWO_THRESHOLDS = THRESHOLDS + "  Cold: {states: [yes, no], p: {Temp<=70: yes, else: no}}\n"
DICE = """
variables:
  Fair: {states: [yes, no], p: [0.7, 0.3]}
  Heads: {formula: "binomial(4, if(Fair=yes, 0.5, 0.9))"}
  Twice: {formula: "2 * Heads + bernoulli(0.5)"}
"""
CURVED = """
variables:
  A: {formula: "gamma(2, 3)"}
  B: {formula: "normal(sqrt(A), 0.5)"}
  Big: {states: [yes, no], p: {A>6: [0.9, 0.1], else: [0.2, 0.8]}}
"""


def engine_of(text):
    return bnq.Engine(bnq.loads(text))


def curved_mean(likelihood):
    def weight(a):
        return stats.gamma.pdf(a, 2, scale=3) * likelihood(a)

    total = integrate.quad(weight, 0, 100, points=[6])[0]
    return integrate.quad(lambda a: a * weight(a), 0, 100, points=[6])[0] / total, total


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        (READINGS, ["Ill"]),
        (READINGS, ["Heat", "Level"]),
        (GAUSSIAN, ["Mode", "B"]),
        (GAUSSIAN, ["A"]),
        (THRESHOLDS, ["Hot"]),
        (THRESHOLDS, ["Temp", "Season"]),
        (TWO_THRESHOLDS, ["Season"]),
        (DICE, ["Fair", "Heads"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_each_row_is_its_query(text, targets):
    engine, rng = engine_of(text), np.random.default_rng(0)
    rows = engine.sample(40, seed=1).to_pylist()
    for row in rows:
        if row.get("Temp") == "60 to 90" and rng.random() < 0.7:
            row["Temp"] = rng.uniform(60, 90)
    cases = {n: [None if rng.random() < 0.35 else str(row[n]) for row in rows] for n in rows[0]}
    for scored in engine.score(cases, targets).to_pylist():
        given = {name: scored[name] for name in cases if name not in targets}
        for target in targets:
            variable = engine.network[target]
            for state in variable.states:
                p = engine.query(f"P({target})", given).marginals[target]
                assert scored[f"P({target}={state})"] == pytest.approx(p[state], abs=1e-9)
            if variable.scale:
                answer = engine.query(f"E({target})", given)
                assert scored[f"mean({target})"] == pytest.approx(answer.mean)
                assert scored[f"sd({target})"] == pytest.approx(answer.sd, abs=1e-7)
        assert "stderr(log_evidence)" not in scored
        if (log_evidence := engine.query("P(*)", given).log_evidence) is not None:
            assert scored["log_evidence"] == pytest.approx(log_evidence, abs=1e-9)


def test_readings_are_scored_together_by_their_densities(monkeypatch):
    monkeypatch.delattr(RowAnswers, "_as_query")
    level, heat = np.array([5.9, 29.4, 0.4, -1]), np.array([36.5, 45, 38, 37])
    table = engine_of(READINGS).score({"Level": level, "Heat": heat}, "Ill")
    ill = 0.1 * stats.lognorm.pdf(level, 0.5, scale=np.exp(2)) * stats.norm.pdf(heat, 39, 0.7)
    total = (ill + 0.9 * stats.gamma.pdf(level, 3) * stats.norm.pdf(heat, 37, 0.7))[:3]
    assert table["P(Ill=yes)"].to_pylist() == pytest.approx([*ill[:3] / total, None])
    assert table["log_evidence"].to_pylist() == pytest.approx([*np.log(total), None])


def test_a_number_in_a_range_has_a_density():
    table = engine_of(THRESHOLDS).score({"Temp": ["89", "60 to 90"]}, "Season")
    assert np.exp(table["log_evidence"]) == pytest.approx([0.35 / 30, 0.35])


def test_simulated_rows_have_standard_errors():
    first, second = engine_of(CURVED).score({"B": [3.0, 3.0]}, "A").to_pylist()
    mean, total = curved_mean(lambda a: stats.norm.pdf(3, a**0.5, 0.5))
    assert first == second
    assert abs(first["mean(A)"] - mean) < 5 * first["stderr(A)"] < 0.3
    assert abs(first["log_evidence"] - np.log(total)) < 5 * first["stderr(log_evidence)"] < 0.2


def test_cells_meet_the_given_findings():
    table = engine_of(THRESHOLDS).score({"Temp": ["89", "61", "60 to 90", ""]}, "Hot", "Temp=89")
    assert table["P(Hot=yes)"].to_pylist() == pytest.approx([0.9, None, 0.9, 0.9])


def test_fill_sees_the_numbers():
    cases = {"Temp": [61, 89], "Hot": [None, None], "Cold": [None, None]}
    table = engine_of(TWO_THRESHOLDS).score(cases, fill=True)
    assert table.select(["Hot", "Cold"]).to_pydict() == {
        "Hot": ["no", "yes"],
        "Cold": ["yes", "no"],
    }


def test_bad_cells_and_rows_are_named():
    with pytest.raises(bnq.BnqError, match="Level is a number, and 'high'"):
        engine_of(READINGS).score({"Level": ["1", "high"]}, "Ill")
    engine = engine_of('variables: {X: {formula: "normal(0, 1)"}, Y: {formula: "log(X)"}}')
    with pytest.raises(bnq.QueryError, match="row 2: Y can be no number"):
        engine.score({"X": [1, -1]}, "Y")


def test_children_see_the_sampled_numbers():
    engine = engine_of(TWO_THRESHOLDS)
    table = engine.sample(2000, seed=3)
    assert (np.array(table["Cold"].to_pylist()) == "yes").tolist() == [
        temp <= 70 for temp in table["Temp"].to_pylist()
    ]
    assert table.equals(engine.sample(2000, seed=3))
    assert not table.equals(engine.sample(2000, seed=4))


def test_exact_samples_follow_a_gaussian_posterior():
    engine = engine_of('variables: {X: {formula: "normal(0, 2)"}, Y: {formula: "normal(X, 1)"}}')
    x = engine.sample(4000, "Y=5", seed=0)["X"]
    assert stats.kstest(x, stats.norm(4, 0.8**0.5).cdf).pvalue > 0.001
    y = engine.sample(4000, "Y>9", seed=0, method="exact")["Y"]
    assert stats.kstest(y, stats.truncnorm(9 / 5**0.5, np.inf, 0, 5**0.5).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("given", "method"),
    [("B=3", None), ("B=3", "lw"), ("B=3", "guided")]
    + [("Big=yes", method) for method in (None, "exact", "rejection", "lw", "guided")]
    + [("B>3", None)],
)
def test_samples_follow_the_posterior(given, method):
    likelihood = {
        "B=3": lambda a: stats.norm.pdf(3, a**0.5, 0.5),
        "B>3": lambda a: stats.norm.sf(3, a**0.5, 0.5),
        "Big=yes": lambda a: 0.9 if a > 6 else 0.2,
    }
    mean, total = curved_mean(likelihood[given])
    table = engine_of(CURVED).sample(20_000, given, method=method, seed=0)
    weights = np.array(table["_weight"]) if method in ("lw", "guided") else None
    assert np.average(table["A"], weights=weights) == pytest.approx(mean, abs=0.15)
    assert weights is None or weights.mean() == pytest.approx(total, rel=0.05)


@pytest.mark.parametrize("method", ["prior", "exact", "rejection", "gibbs"])
def test_a_method_that_cannot_apply_is_refused(method):
    with pytest.raises(bnq.BnqError, match="Drop `method`"):
        engine_of(CURVED).sample(10, "B=3", method=method)


@pytest.mark.parametrize("method", [None, "lw", "guided"])
def test_impossible_findings_give_no_samples(method):
    with pytest.raises(bnq.ImpossibleEvidenceError):
        engine_of(READINGS).sample(10, "Level=-1", method=method)


def test_sequences_hold_numbers():
    text = 'variables: {X: {start: {formula: "normal(0, 1)"}, formula: "X@t-1 + 2"}}'
    x = np.array(engine_of(text).sample(5, steps=3, seed=0)["X"]).reshape(5, 3)
    assert np.diff(x) == pytest.approx(np.full((5, 2), 2))


def test_fit_keeps_formulas_and_counts_the_rest():
    network = bnq.loads(READINGS)
    cases = bnq.Engine(network).sample(300, seed=0)
    fitted = bnq.fit(cases, network, pseudo_count=0)
    assert fitted["Ill"].table[0] == pytest.approx(cases["Ill"].to_pylist().count("yes") / 300)
    for name in ("Level", "Heat", "Count"):
        assert fitted[name].distribution.text == network[name].distribution.text
        assert fitted[name].scale == network[name].scale


def test_fit_refuses_to_lose_a_number():
    cases = {"Season": ["dry", "wet"], "Temp": [61, 89], "Hot": ["no", "yes"]}
    with pytest.raises(bnq.BudgetError, match="name Hot with `keep`"):
        bnq.fit({"Hot": ["no"], "Cold": ["no"]}, bnq.loads(TWO_THRESHOLDS))
    fitted = bnq.fit(cases, bnq.loads(THRESHOLDS), keep="Hot", pseudo_count=1)
    assert fitted["Temp"].table[0] == pytest.approx([0.25, 0.5, 0.25])
    with pytest.raises(bnq.BnqError, match=r"no one state for 2\.5"):
        bnq.fit({"Heads": [2.5]}, bnq.loads(DICE + '  Noise: {formula: "normal(0, 1)"}'))
    with pytest.raises(bnq.QueryError, match="no table to learn"):
        bnq.fit({"X": [1]}, bnq.loads('variables: {X: {formula: "normal(0, 1)"}}'))


@pytest.mark.parametrize("folds", [None, 3])
def test_validation_sees_the_numbers(folds):
    network = bnq.loads(THRESHOLDS)
    cases = {"Season": ["dry"] * 12, "Temp": [61, 89] * 6, "Hot": ["no", "yes"] * 6}
    options = {"folds": folds, "keep": "Hot"} if folds else {}
    assert bnq.validate(cases, "Hot", network, **options).log_loss == pytest.approx(
        -np.log(0.9 * 0.8) / 2
    )


def test_validation_refuses_what_it_cannot_judge():
    cases = {"A": [None], "B": [3.0], "Big": ["yes"]}
    with pytest.raises(bnq.FileError, match="No possible case has a number for A"):
        bnq.validate(cases, "A", bnq.loads(CURVED))
    with pytest.raises(bnq.BudgetError, match="needs exact predictions"):
        bnq.validate({"B": [3.0], "Big": ["yes"]}, "Big", bnq.loads(CURVED))


def test_check_finds_a_formula_without_a_number(tmp_path):
    path = tmp_path / "n.yaml"
    path.write_text(CURVED)
    assert bnq.check(path) == []
    path.write_text(CURVED + '  C: {formula: "log(B)"}\n')
    (problem,) = bnq.check(path)
    assert "C can be no number" in problem.message
