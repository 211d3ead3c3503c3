"""Raw tables: the kinds of columns, classifiers, validation and priors."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import bnq

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def measured(rows, seed=0):
    """Three copies of one measurement, which alone decides the odds."""
    rng = np.random.default_rng(seed)
    size = rng.normal(50, 10, rows)
    chance = 1 / (1 + np.exp((55 - size) / 5))
    columns = {f"size{n}": (size + rng.normal(0, 1, rows)).round(1) for n in range(3)}
    return columns | {"kind": np.where(rng.random(rows) < chance, "big", "small")}, chance


def test_each_kind_of_column():
    columns = measured(300)[0] | {
        "number": np.arange(300) + 1000,
        "remark": [f"text {n}" for n in range(300)],
        "price": [f"${n % 90}" for n in range(300)],
        "same": ["k"] * 300,
        "rooms": [1, 2.0, 3] * 100,
        "town": ["Ely", " Ely", "Rye"] * 99 + ["Ayr", "Diss", None],
    }
    with pytest.warns(bnq.BnqWarning) as notes:
        network = bnq.learn(columns)
    said = " ".join(str(note.message) for note in notes)
    for part in (
        "number (an identifier)",
        "remark (free",
        "price (numbers with a unit",
        "same (only",
        "2 of town",
    ):
        assert part in said
    assert (network["rooms"].states, network["town"].states) == (
        ("1", "2", "3"),
        ("Ayr", "Diss", "Ely", "Rye"),
    )
    engine = bnq.Engine(network)
    assert engine.query("E(size0)").mean == approx(columns["size0"].mean(), abs=0.1)
    assert engine.query("P(kind=big | size0=1e6)").p > 0.6
    assert engine.score(columns, "kind")["log_evidence"].null_count == 0


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("unknown,big", r"line 42 \(row 41\), column size: 'unknown' stands among numbers"),
        ("820,big", "line 42.*820 makes this a row of totals"),
        (",Total", "line 42.*'Total' makes this a row of totals"),
        ('"1,500",big', "1,500 could be 1.5, 1500"),
    ],
)
def test_a_stray_cell_is_named(tmp_path, last, message):
    rows = [f"{n},{'big' if n > 20 else 'small'}" for n in range(1, 41)]
    (tmp_path / "t.csv").write_text("\n".join(["size,kind", *rows, last]))
    with pytest.raises(bnq.FileError, match=message):
        bnq.learn(tmp_path / "t.csv")


def test_stray_words_may_count_as_empty():
    columns = measured(100)[0]
    columns["size0"] = ["lost", *map(str, columns["size0"][1:])]
    assert bnq.learn(columns, unknown="missing")["size0"].scale.ranges


def test_features_that_repeat_each_other_do_not_make_it_too_sure():
    network, (fresh, chance) = bnq.learn(measured(2000)[0], "kind"), measured(2000, seed=1)
    engine = bnq.Engine(bnq.loads(bnq.dumps(network)))
    assert abs(engine.score(fresh, "kind")["P(kind=big)"].to_numpy() - chance).mean() < 0.035
    alone = engine.score({"size1": fresh["size1"]}, "kind", allow_absent=True)["P(kind=big)"]
    alone = alone.to_numpy()
    assert abs(alone - chance).mean() < 0.05
    assert engine.query("P(kind=big)").p == approx(chance.mean(), abs=0.03)


def test_a_cut_falls_where_the_target_changes():
    size = np.random.default_rng(0).uniform(0, 100, 600).round(2)
    columns = {"size": size, "kind": np.where(size > 37, "big", "small")}
    for network in (bnq.learn(columns, "kind"), bnq.fit(columns, naive_bayes="kind")):
        ask = bnq.Engine(network).query
        assert [ask(f"P(kind=big | size={x})").p for x in (36, 38)] == approx([0, 1], abs=0.05)


def test_features_that_tell_only_together():
    a, b, noise = np.random.default_rng(0).integers(2, size=(3, 500))
    assert bnq.validate({"a": a, "b": b, "noise": noise, "y": a ^ b}, "y").accuracy == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"y": ["a", "b", "a", "b"]},
        {"y": ["a", "b", "a", None], "x": [1, 2, 2, 1]},
        {"y": np.arange(40) ** 0.5, "x": [None] * 20 + [0.5, 1e300] * 10},
        {"y": [*"ab" * 20, "c"], "x": [0] * 29 + [2**n for n in range(12)]},
    ],
)
def test_odd_tables(columns):
    for target in (None, "y"):
        assert bnq.loads(bnq.dumps(bnq.learn(columns, target, bootstrap=2)))["y"].distribution
    if len(columns["y"]) >= 9:
        result = bnq.validate(columns, "y", folds=2)
        if result.rmse is None:
            assert result.log_loss < result.baseline["log_loss"] + 0.1
        else:
            assert result.rmse < 1.1 * result.baseline["rmse"]


def test_nothing_is_learnt_from_the_held_out_fold():
    rng = np.random.default_rng(0)
    noise = {f"x{n}": rng.random(120) for n in range(60)} | {"y": rng.choice(["a", "b"], 120)}
    result = bnq.validate(noise, "y")
    assert result.log_loss == approx(result.baseline["log_loss"], abs=0.08)
    assert result.auc < 0.62


JUDGED = """variables:
  X: {states: [a, b], p: [0.5, 0.5]}
  Y: {states: [yes, no], p: {X=a: [0.8, 0.2], X=b: [0.3, 0.7]}}"""


def test_each_measure_of_a_given_network():
    cases = {"X": [*"aabbb"], "Y": ["yes", "no", "no", "yes", None], "_weight": [2, 1, 2, 1, 9]}
    assert bnq.validate(cases, "y", bnq.loads(JUDGED)).to_dict() == {
        "target": "Y",
        "rows": 6,
        "folds": None,
        "accuracy": approx(4 / 6),
        "log_loss": approx(-np.log([0.8, 0.8, 0.2, 0.7, 0.7, 0.3]).mean()),
        "brier": approx(2 * np.mean(np.square([0.2, 0.2, 0.8, 0.3, 0.3, 0.7]))),
        "auc": approx(6 / 9),
        "confusion": {"yes": {"yes": 2, "no": 1}, "no": {"yes": 1, "no": 2}},
        "calibrated": "yes",
        "calibration": [
            approx({"low": 0.3, "high": 0.4, "rows": 3, "predicted": 0.3, "observed": 1 / 3}),
            approx({"low": 0.8, "high": 0.9, "rows": 3, "predicted": 0.8, "observed": 2 / 3}),
        ],
        "baseline": approx({"accuracy": 0.5, "log_loss": -np.log([0.55, 0.45]).mean()}),
    }


def test_folds_refit_a_given_network():
    cases = {"X": [*"ab"] * 50, "Y": ["no", "yes"] * 50}
    assert bnq.validate(cases, "Y", bnq.loads(JUDGED)).accuracy == 0
    assert bnq.validate(cases, "Y", bnq.loads(JUDGED), folds=4).accuracy == 1
    assert bnq.validate(cases, "Y", bnq.loads(JUDGED), folds=4, keep="Y").accuracy == 0
    with pytest.raises(bnq.QueryError, match="bins"):
        bnq.validate(cases, "Y", bnq.loads(JUDGED), bins=3)


@pytest.mark.parametrize("gap", [[], [None]])
def test_a_networks_own_tables_as_the_prior(gap):
    cases = {"X": ["a"] * 10 + gap, "Y": ["no"] * 10 + gap}
    fitted = bnq.fit(cases, bnq.loads(JUDGED), prior_weight=30, keep="X")
    assert fitted["X"].table.tolist() == [0.5, 0.5]
    assert fitted["Y"].table == approx(np.array([[0.6, 0.4], [0.3, 0.7]]))


def test_the_commands(bnq_cli):
    columns = measured(200)[0]
    Path("t.csv").write_text(
        "\n".join(map(",".join, [columns, *zip(*[map(str, c) for c in columns.values()])]))
    )
    Path("bare.yaml").write_text("variables:\n  size0:\n  kind: {parents: [size0]}")
    assert "ranges: [-inf" in bnq_cli("fit", "t.csv", "--network", "bare.yaml").stdout
    summary = bnq_cli("learn", "t.csv", "--bootstrap", "3", "-o", "n.yaml").stderr
    assert all(part in summary for part in ("Found again", "cannot settle", "not a cause"))
    assert "observed" in bnq_cli("validate", "t.csv", "-t", "kind", "--network", "n.yaml").stdout
    refitted = bnq_cli(
        "validate", "t.csv", "-t", "kind", "--network", "bare.yaml", "--folds", "3", "--json"
    )
    assert json.loads(refitted.stdout)["accuracy"] > 0.7
    assert "calibration," in bnq_cli("validate", "t.csv", "-t", "kind", "--format", "csv").stdout


@pytest.mark.parametrize(
    "labels",
    [["AA", "Aa", "aa"], ["1.1", "1.10", "1.2"], [f"1.{minor}" for minor in range(1, 15)]],
)
def test_common_spellings_stay_apart(labels):
    cases = {
        "X": labels * 40,
        "Y": ["yes" if label == labels[0] else "no" for label in labels] * 40,
    }
    with pytest.warns(bnq.BnqWarning, match="kept similar spellings apart"):
        network = bnq.loads(bnq.dumps(bnq.learn(cases)))
    assert sorted(network["X"].states) == sorted(labels)
    assert bnq.Engine(network).score(cases, "Y")["best(Y)"].to_pylist() == cases["Y"]
    assert bnq.validate(cases, "Y").accuracy == 1
    assert bnq.validate(cases, "Y", network, folds=2).accuracy == 1


def test_a_cell_that_fits_two_similar_states_is_refused():
    engine = bnq.Engine(bnq.learn({"G": ["AA", "Aa"] * 9, "V": ["1.1", "1.10"] * 9}))
    for cases in ({"G": ["aa"]}, {"V": ["1.100"]}, {"V": [1.1]}):
        with pytest.raises(bnq.FileError, match="row 1"):
            engine.score(cases)


def test_a_rare_spelling_is_merged_but_not_a_rare_genotype():
    cases = {"X": ["yes", "no"] * 100 + ["YES"], "G": ["AA"] * 200 + ["Aa"]}
    with pytest.warns(bnq.BnqWarning, match="'YES' as 'yes'"):
        network = bnq.learn(cases)
    assert (network["X"].states, network["G"].states) == (("no", "yes"), ("AA", "Aa"))


@pytest.mark.parametrize("rows", [300, 3000, 30_000])
def test_free_text_and_steps_are_no_variables(rows):
    rng = np.random.default_rng(0)
    cases = {"_sequence": np.arange(rows) // 3, "_step": np.arange(rows) % 3}
    cases |= {"Job": [f"job {n}" for n in rng.integers(900, size=rows)]}
    with pytest.warns(bnq.BnqWarning, match=r"Job \(free text\)"):
        assert list(bnq.learn(cases | {"Y": rng.integers(2, size=rows)})) == ["Y"]
