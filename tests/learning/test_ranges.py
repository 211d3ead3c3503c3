"""A learnt number answers thresholds as its column does."""

import warnings

import numpy as np
import pytest
from pytest import approx

import bnq

ROWS = 3000
SHAPES = {
    "counts": lambda rng: rng.poisson(15, ROWS),
    "counts from one": lambda rng: rng.geometric(0.3, ROWS),
    "counts with zeros": lambda rng: rng.poisson(30, ROWS) * rng.integers(0, 2, ROWS),
    "tens": lambda rng: 10 * rng.poisson(8, ROWS),
    "incomes": lambda rng: rng.lognormal(10, 1, ROWS).round(),
    "amounts": lambda rng: rng.lognormal(0, 1, ROWS),
    "debts": lambda rng: -rng.exponential(5, ROWS),
    "amounts with zeros": lambda rng: rng.lognormal(0, 1, ROWS) * rng.integers(0, 2, ROWS),
    "a spike inside": lambda rng: np.where(rng.random(ROWS) < 0.1, 0.5, rng.normal(size=ROWS)),
    "capped": lambda rng: np.minimum(rng.normal(90, 10, ROWS), 100),
    "even": lambda rng: rng.uniform(100, 200, ROWS),
    "two heaps": lambda rng: rng.normal(size=ROWS) + 100 * (rng.random(ROWS) < 0.4),
    "halves": lambda rng: rng.poisson(9, ROWS) / 2,
    "a heavy tail": lambda rng: rng.pareto(1.2, ROWS),
    "normal": lambda rng: rng.normal(size=ROWS),
}


def table_of(shape):
    rng = np.random.default_rng(1)
    x = SHAPES[shape](rng) + 0
    is_high = (x > np.median(x)) ^ (rng.random(ROWS) < 0.1)
    return {"x": x, "y": np.where(is_high, "high", "low")}


def reloaded(network, folder):
    bnq.save(network, folder / "model.yaml")
    return bnq.Engine(bnq.load(folder / "model.yaml"))


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize("shape", SHAPES)
def test_thresholds_have_the_columns_shares(shape, target, tmp_path):
    table = table_of(shape)
    x, engine = table["x"], reloaded(bnq.learn(table, target=target), tmp_path)
    inside = np.quantile(x, np.linspace(0, 1, 12), method="nearest")
    for threshold in {*inside.tolist(), float(x.min() + x.max()) / 2}:
        assert engine.query(f"P(x > {threshold})").p == approx(np.mean(x > threshold), abs=0.015)
        assert engine.query(f"P(x < {threshold})").p == approx(np.mean(x < threshold), abs=0.015)
    if x.min() >= 0:
        assert engine.query("P(x < 0)").p < 0.0015
    assert engine.query("E(x)").mean == approx(x.mean(), abs=0.01 * x.std())
    assert engine.query(f"P(y=high | x={x.min() - 1000.5})").p < 0.3
    beyond = engine.score({"x": [x.min() - 1000.5, x.max() + 1000.0, 2.25]}, "y")
    assert np.isfinite(beyond["log_evidence"].to_numpy()).all()


def test_a_common_value_is_a_point_even_with_few_bins():
    table = table_of("amounts with zeros")
    network = bnq.learn(table, bins=3)
    assert network["x"].scale.ranges[:3] == (-np.inf, 0, 0)
    assert bnq.Engine(network).query("P(x=0)").p == approx(np.mean(table["x"] == 0), abs=0.002)


def test_a_fraction_tells_the_range_of_a_learnt_count():
    network = bnq.learn(table_of("counts"))
    engine, scale = bnq.Engine(network), network["x"].scale
    assert scale.is_whole
    holder = network["x"].states[np.searchsorted(scale.ranges, 15.5) - 1]
    wanted = engine.query("P(y=high)", {"x": holder}).p
    assert engine.query("P(y=high | x=15.5)").p == approx(wanted)
    assert engine.query("P(y=high | x in {15.5})").p == approx(wanted)
    scores = engine.score({"x": ["15.5", "15,5", holder]}, "y")
    assert scores["P(y=high)"].to_pylist() == approx([wanted] * 3)
    assert np.ptp(scores["log_evidence"].to_numpy()) == 0


def test_days_are_whole_and_still_take_a_time(tmp_path):
    table = table_of("counts")
    days = np.datetime64("2020-03-01") + table["x"]
    engine = reloaded(bnq.learn(table | {"x": days.astype(str)}), tmp_path)
    assert engine.query("P(x > 2020-03-16)").p == approx(np.mean(table["x"] > 15), abs=0.015)
    assert engine.query("P(y=high | x=2020-03-25T12:30)").p > 0.8
    scores = engine.score({"x": ["2020-03-25 12:30", "2031-01-01"]}, "y")
    assert min(scores["P(y=high)"].to_pylist()) > 0.8


@pytest.mark.parametrize("cells", [["1.234"], ["1,234", "2.5"], ["1,234", "1,234.5"]])
def test_a_mark_that_may_divide_thousands_is_refused_beside_decimal_commas(cells):
    table = {"x": [*cells, *[f"{n},25" for n in range(40)]]}
    network = bnq.loads("variables:\n  x: {ranges: [0, 100, 2000], p: [0.5, 0.5]}")
    for read in (bnq.learn, bnq.Engine(network).score):
        with pytest.raises(bnq.FileError, match=r"row 1, column x: .* could be 1\.234 or 1234"):
            read(table)


@pytest.mark.parametrize("is_naive", [True, False])
def test_fit_cuts_as_learn_does(is_naive, tmp_path):
    table = table_of("amounts with zeros")
    (tmp_path / "bare.yaml").write_text(
        "variables:\n  x: {}\n  y: {parents: [x]}\n  cost: {formula: 2 * x}"
    )
    structure = {"naive_bayes": "y"} if is_naive else {"network": tmp_path / "bare.yaml"}
    with warnings.catch_warnings(action="ignore"):
        engine = reloaded(bnq.fit(table, **structure), tmp_path)
    assert engine.query("P(x < 0)").p < 1e-5
    assert engine.query("P(x > 0)").p == approx(np.mean(table["x"] > 0), abs=0.005)


def test_a_count_far_beyond_the_cases_keeps_its_probability():
    network = bnq.loads("variables:\n  N: {ranges: [0, inf], whole: true, means: [1], p: [1]}")
    scores = bnq.Engine(network).score({"N": [0, 3, 5000]})
    assert scores["log_evidence"].to_pylist() == approx(np.log(0.5) * np.array([1, 4, 5001]))


def test_folds_judge_the_ranges_that_were_learnt_apart():
    rng = np.random.default_rng(0)
    x = rng.uniform(100, 200, 600)
    result = bnq.validate({"x": x, "z": x + rng.normal(size=600)}, "x", folds=3, bins=4)
    assert len(result.confusion) == 4 and result.auc > 0.98


def test_rounded_columns_do_not_make_huge_tables():
    rng = np.random.default_rng(0)
    a, b = rng.normal(5, 0.6, (2, ROWS)).round(1)
    network = bnq.learn({"a": a, "b": b, "c": (a + b).round(1)})
    assert max(variable.table.size for variable in network.variables) <= 1 << 14
