"""Regressions, beside the truth that made the cases and beside ordinary least squares."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bnq
from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.learning.regression import Parent, regression

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def made(kind, rows=1500, seed=0):
    """X, the child, and the child's true mean."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(40, 10, rows), rng.normal(size=rows)
    line, rate = 3 + x / 2, np.exp(x / 25)
    child, mean = {
        "linear": (line + 2 * noise, line),
        "bent": (np.maximum(x - 40, 0) + noise, np.maximum(x - 40, 0)),
        "skewed": (rate * np.exp(0.5 * noise - 0.125), rate),
        "heavy": (line - 20 + rng.standard_t(3, rows), line - 20),
        "uneven": (line - 20 + noise * np.exp(x / 20 - 2), line - 20),
        "count": (rng.poisson(rate), rate),
        "overdispersed": (rng.negative_binomial(2, 2 / (2 + rate)), rate),
        "often zero": ((rng.random(rows) < 0.6) * rng.gamma(3, rate), 1.8 * rate),
    }[kind]
    return x, child, mean


def formula(model):
    return model.variable("Y").distribution.text


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("linear", "normal("),
        ("bent", "normal("),
        ("skewed", "lognormal("),
        ("heavy", "student("),
        ("uneven", "normal("),
        ("count", "poisson(exp("),
        ("overdispersed", "negbinomial(exp("),
        ("often zero", "bernoulli(logistic("),
    ],
)
def test_the_formula_suits_the_column_and_is_the_model_that_was_fitted(kind, start):
    x, child, mean = made(kind)
    model = regression(child, [Parent("X", x)])
    assert formula(model).startswith(start)
    means, deviations = model.moments()
    assert np.sqrt(np.mean(((means - mean) / deviations) ** 2)) < 0.12
    root = bnq.loads("variables:\n  X: {ranges: [-100, 200], p: [1]}")["X"]
    network = bnq.loads(bnq.dumps(bnq.Network([root, model.variable("Y")])))
    logs = np.array(bnq.Engine(network).score({"X": x, "Y": child})["log_evidence"])
    assert np.mean(abs(logs + np.log(300) - model.log_densities())) < 0.005
    x, child, _ = made(kind, seed=1)
    assert 0.93 < bnq.validate({"X": x, "Y": child}, "Y", network).coverage < 0.99


@pytest.mark.parametrize("beyond", [-500, -1, 130, 500])
def test_a_spread_does_not_run_wild_beyond_the_cases(beyond):
    rng = np.random.default_rng(0)
    x = rng.uniform(30, 100, 1500)
    spread = np.exp(np.maximum(40 - x, 0) / 4)  # It rises from 1 to 12 toward the lowest cases.
    model = regression(x + spread * rng.normal(size=1500), [Parent("X", x)])
    root = bnq.loads("variables:\n  X: {formula: 'normal(50, 200)'}")["X"]
    answer = bnq.Engine(bnq.Network([root, model.variable("Y")])).query(f"E(Y | X={beyond})")
    assert (8 < answer.sd < 40) if beyond < 30 else (0.4 < answer.sd < 2)


def test_a_linear_truth_stays_linear():
    models = [made("linear", 300, seed) for seed in range(60)]
    variables = [regression(y, [Parent("X@t-1", x)]).variable("Y") for x, y, _ in models]
    assert sum(variable.distribution.linear is not None for variable in variables) >= 57


def test_an_effect_and_its_error_are_those_of_least_squares_under_unequal_spreads():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    treated = 1 * (rng.random(800) < stats.norm.cdf(x - 1))
    y = 5 * x - 3 * treated + rng.normal(size=800) * (1 + 3 * treated)
    variable = regression(y, [Parent("X", x), Parent("T", treated, ("no", "yes"))]).variable("Y")
    solver = np.linalg.pinv(np.c_[np.ones(800), x, treated])
    errors = y - np.c_[np.ones(800), x, treated] @ (solver @ y)
    assert -fitted_numbers(variable)[2] == approx(solver[2] @ y, abs=0.02)
    root = variable.notes.learnt.statistics.covariance_root
    assert np.linalg.norm(root[:, 2]) == approx(np.linalg.norm(solver[2] * errors), rel=0.03)


def test_a_weight_is_a_number_of_cases():
    x, y, _ = made("linear", 100)
    counts = np.arange(100) % 3 + 1
    weighted = regression(y, [Parent("X", x)], 1.0 * counts, linear=True)
    repeated = regression(y.repeat(counts), [Parent("X", x.repeat(counts))], linear=True)
    assert formula(weighted) == formula(repeated)
    assert weighted.covariance_root() ** 2 == approx(repeated.covariance_root() ** 2, abs=1e-9)


def test_each_state_can_have_its_own_mean_and_spread():
    y, state = np.array([1.0, 3, 2, 10, 20, 30]), np.array([0, 0, 0, 1, 1, 1])
    model = regression(y, [Parent("S", state, ("a", "b"))], separate_by=["S"], normal=True)
    weights = np.array([1, 1, 2, 0.5, 1, 0.5])
    truth = stats.norm(np.repeat([2, 20], 3), np.repeat([0.5, 50], 3) ** 0.5)
    assert model.refitted(weights).log_densities() == approx(truth.logpdf(y))


@pytest.mark.parametrize("column", [0, 1])
def test_a_faulty_reading_is_left_out_with_a_note(column):
    cells = made("linear")[:2]
    cells[column][7] = 1048
    with pytest.warns(bnq.BnqWarning, match="leaves out 1 case .*=1048"):
        network = bnq.learn({"X": cells[0], "Y": cells[1]}, "Y")
    answer = bnq.Engine(network).query("E(Y | X=60)").to_dict()
    assert (answer["mean"], answer["sd"]) == approx((33, 2), abs=0.3)


def test_a_long_tail_is_no_outlier():
    for seed in range(20):
        amounts = np.random.default_rng(seed).lognormal(0, 2, 300)
        assert regression(amounts, []).is_usual.all()


@pytest.mark.parametrize("kind", ["bent", "skewed", "uneven", "count"])
def test_nothing_runs_wild_far_from_the_cases(kind):
    x, y, _ = made(kind)
    far = regression(y, [Parent("X", x)]).with_rows([1, 1], [Parent("X", [-500, 500])])
    assert abs(np.array(far.moments())).max() < 12 * np.ptp(y)


def test_columns_may_be_named_by_numbers():
    x, y, _ = made("bent")
    network = bnq.loads(bnq.dumps(bnq.learn({"0": x, "y": y}, "y")))
    assert bnq.validate({"0": x, "y": y}, "y", network).rmse == approx(1, abs=0.05)


def related(rows, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=rows)
    b, c = 0.6 * a + 0.8 * rng.normal(size=rows), rng.choice(["u", "v"], rows)
    return {"A": a, "B": b, "C": c, "Y": 2 * a + 3 * b + (c == "v") + rng.normal(size=rows)}


def test_cases_with_gaps_are_used_and_predicted():
    table, rng = related(1500), np.random.default_rng(1)
    for name in "AB":
        table[name] = np.where(rng.random(1500) < 0.4, np.nan, table[name])
    engine = bnq.Engine(bnq.learn(table, "Y"))
    scores = engine.score({"A": [1, 1, None], "B": [-1, None, None], "C": ["u"] * 3}, "Y")
    assert scores["mean(Y)"].to_pylist() == approx([-1, 3.8, 0], abs=0.45)
    assert scores["sd(Y)"].to_pylist() == approx([1, 2.6, 4.6], rel=0.15)


def test_rows_that_are_simulated_together_agree_with_their_own_queries():
    table = related(800)
    engine = bnq.Engine(bnq.learn(table | {"Y": np.exp(table["Y"] / 6)}, "Y"))
    scores = engine.score({"A": [0.5, -1], "B": [None, None], "C": ["u", "v"]}, "Y").to_pylist()
    for row in scores:
        answer = engine.query(f"E(Y | A={row['A']}, C={row['C']})").to_dict()
        error = np.hypot(row["stderr(Y)"], answer["stderr"])
        assert row["mean(Y)"] == approx(answer["mean"], abs=4 * error)
        assert row["sd(Y)"] == approx(answer["sd"], rel=0.1)
        alone = engine.score({"A": [row["A"]], "C": [row["C"]]}, allow_absent=True)["log_evidence"][
            0
        ].as_py()
        assert row["log_evidence"] == approx(alone, abs=0.01)


def test_a_value_that_is_a_point_of_a_features_ranges_is_exact():
    table = related(800)
    table["A"] = np.maximum(table["A"], 0)
    engine = bnq.Engine(bnq.learn(table | {"Y": np.exp(table["Y"] / 6)}, "Y"))
    assert "stderr(Y)" not in engine.score(table, "Y").column_names
    assert engine.query("E(Y | A=0, B=1, C=u)").to_dict()["exact"]


def test_constraints_apply_to_a_numeric_target():
    table = related(800)
    assert bnq.learn(table, "Y", max_parents=1)["Y"].parents == ("B",)
    assert "A" not in bnq.learn(table, "Y", forbid=[("A", "Y")])["Y"].parents
    tiered = bnq.learn(table, "Y", tiers=["A,C", "Y", "B"])
    assert tiered["Y"].parents == ("A", "C") and "Y" in tiered["B"].parents
    assert bnq.validate(related(200, 1), "Y", tiered).rmse < 1.3
    noise = table | {"N": np.random.default_rng(2).permutation(table["A"])}
    assert "N" in bnq.learn(noise, "Y", require=[("N", "Y")])["Y"].parents
    assert len(bnq.learn(table, "Y", bins=4)["Y"].states) == 4


def test_a_features_worth_is_the_rise_in_log_loss():
    worth = bnq.learn(related(1500), "Y", bootstrap=4)["B"].notes.learnt.worth
    assert worth[0] == approx(np.log(2.6), abs=0.08)


def test_without_time_there_is_still_a_regression():
    with pytest.warns(bnq.BnqWarning, match="best network so far"):
        network = bnq.learn(related(500), "Y", timeout=1e-6)
    assert bnq.validate(related(500, 1), "Y", network).rmse < 1.1


@pytest.mark.parametrize(
    ("kind", "is_formula"), [("linear", True), ("overdispersed", True), ("often zero", False)]
)
def test_a_child_is_a_formula_only_where_its_thresholds_stay_right(kind, is_formula):
    x, y, _ = made(kind, 3000)
    network = bnq.learn({"X": x, "Y": y}, require=[("X", "Y")])
    assert network["Y"].gives_number == is_formula and network["Y"].states
    for threshold in np.quantile(y, [0.2, 0.5, 0.9]).round():
        answer = bnq.Engine(network).query(f"P(Y<={threshold})").to_dict()
        assert answer["p"] == approx(np.mean(y <= threshold), abs=0.02)
    assert not bnq.learn({"X": x, "Y": y}, require=[("X", "Y")], bins=5)["Y"].gives_number


@pytest.mark.parametrize(
    ("distribution", "truth"),
    [
        ("formula: 'normal(3, 2)'", stats.norm(3, 2)),
        ("formula: 'negbinomial(3, 2)'", stats.nbinom(2, 0.4)),
        ("ranges: [0, 4, 8], p: [0.5, 0.5]", stats.uniform(0, 8)),
    ],
)
def test_a_numbers_measures(distribution, truth):
    y, weights = np.array([0.0, 1, 2, 3, 5, 7, 8]), np.arange(1, 8)
    network = bnq.loads(f"variables:\n  Y: {{{distribution}}}")
    result = bnq.validate({"Y": y, "_weight": weights}, "Y", network).to_dict()
    low, high = truth.interval(0.95)
    assert result["rmse"] ** 2 == approx(np.average((y - truth.mean()) ** 2, weights=weights))
    assert result["mae"] == approx(np.average(abs(y - truth.mean()), weights=weights))
    assert result["coverage"] == approx(np.average((low <= y) & (y <= high), weights=weights))
    assert result["baseline"]["rmse"] == approx(y.repeat(weights).std())


def test_classes_that_are_numbers_are_judged_as_numbers_too():
    network = bnq.loads("variables:\n  Y: {states: ['1', '2', '5'], p: [0.5, 0.25, 0.25]}")
    result = bnq.validate({"Y": [1, 5]}, "Y", network)
    assert (result.accuracy, result.mae, result.coverage) == approx((0.5, 2, 1))


def test_a_bend_without_a_slope_is_found_among_many_columns():
    rng = np.random.default_rng(0)
    parents = [Parent(f"X{n}", cells) for n, cells in enumerate(rng.normal(size=(80, 400)))]
    mean = 2 * parents[0].cells + 2 * abs(parents[1].cells)
    model = regression(mean + rng.normal(size=400), parents, for_prediction=True)
    assert np.std(model.moments()[0] - mean) < 0.45 and len(model.used()) < 12
