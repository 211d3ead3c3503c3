import numpy as np
import pytest
from pytest import approx

import bnq
from bnq.data.weights import fold_weights
from bnq.model.scales import Scale
from bnq.runtime.budget import Deadline

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


@pytest.mark.parametrize(
    "weights", [[916, 84, 0, 1], [0.2, 1.4, 2.5, 7.1, 0], [1e15, 3e200, 40], [0.3] * 7 + [0]]
)
def test_the_folds_share_out_each_rows_weight(weights):
    weights = np.array(weights, float)
    folds = np.array(list(fold_weights(weights, 5, np.random.default_rng(0))))
    assert folds.sum(0) == approx(weights)
    assert folds.any(1).all() and (folds >= 0).all() and (folds <= weights).all()
    assert ((folds > 0).sum(0)[weights < 1.5] <= 1).all()
    assert folds[:, weights > 1e9] / weights[weights > 1e9] == approx(0.2, abs=1e-3)


def test_counted_cases_fall_into_folds_as_shuffled_cases_do():
    rng, counts = np.random.default_rng(0), np.array([12, 5, 3])
    dealt = np.array([list(fold_weights(1.0 * counts, 4, rng))[2] for _ in range(2000)])
    cases = np.arange(3).repeat(counts)
    shuffled = np.array([np.bincount(rng.permutation(cases)[:5], None, 3) for _ in range(2000)])
    assert (dealt.sum(1) == 5).all()
    assert dealt.mean(0) == approx(shuffled.mean(0), abs=0.1)
    assert dealt.var(0) == approx(shuffled.var(0), abs=0.1)


@pytest.mark.parametrize("title", ["_weight", "NumCases"])
def test_a_datasets_folds_split_counted_rows(title):
    cases = bnq.Dataset({"X": ["a", "b"], title: ["60", "40"]})
    for training, held_out in cases.folds(5):
        assert [sum(part.table[title].to_pylist()) for part in (training, held_out)] == [80, 20]
    with pytest.raises(bnq.QueryError, match="100 cases cannot make 101 folds"):
        list(cases.folds(101))


def test_a_samplers_row_stays_whole():
    cases = bnq.Dataset({"X": [*"abcd"], "_weight": [50] * 4, "_log_weight": [3.9] * 4})
    assert [tuple(map(len, fold)) for fold in cases.folds(2)] == [(2, 2)] * 2


COUNTS = {"X": [*"aabb"], "Y": ["yes", "no"] * 2, "_weight": [916, 84, 84, 916]}
PAIR = """variables:
  X: {states: [a, b], p: [0.5, 0.5]}
  Y: {states: [yes, no], p: {X=a: [0.8, 0.2], X=b: [0.3, 0.7]}}"""


@pytest.mark.parametrize("options", [{"forbid": [("Y", "X")]}, {"network": bnq.loads(PAIR)}])
@pytest.mark.parametrize("unit", [1, 0.37, 1e12, 1e200])
def test_counted_rows_score_as_their_cases_do(options, unit):
    cases = COUNTS | {"_weight": unit * np.array(COUNTS["_weight"], float)}
    result = bnq.validate(cases, "Y", folds=5, **options)
    assert (result.rows, result.accuracy) == approx((2000 * unit, 0.916))
    assert result.log_loss == approx(-0.916 * np.log(0.916) - 0.084 * np.log(0.084), abs=0.01)
    assert result.auc == approx(0.916, abs=0.02)


def coin_tosses(gaps=0.0):
    rng = np.random.default_rng(0)
    cases = {f"F{n}": rng.choice([*"abc"], 300).astype(object) for n in range(6)}
    cases["F0"][rng.random(300) < gaps] = None
    return cases | {"Y": rng.choice(["yes", "no"], 300)}


@pytest.fixture
def wide(tmp_path):
    lines = [*[f"  F{n}: {{}}" for n in range(6)], "  Y: {parents: [F0, F1, F2, F3, F4, F5]}"]
    (tmp_path / "wide.yaml").write_text("\n".join(["variables:", *lines]))
    return tmp_path / "wide.yaml"


@pytest.mark.parametrize(("pseudo_count", "gaps"), [(1, 0), (0, 0), (1, 0.2)])
def test_a_fitted_network_scores_as_its_bare_structure(wide, pseudo_count, gaps):
    cases = coin_tosses(gaps)
    fitted = bnq.fit(cases, wide, pseudo_count=pseudo_count)
    result = bnq.validate(cases, "Y", fitted, folds=5)
    assert result == bnq.validate(cases, "Y", wide, folds=5)
    assert result.auc == approx(0.5, abs=0.1)


@pytest.mark.parametrize("options", [{"keep": "Y"}, {"prior_weight": 10}])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_numbers_fitted_to_the_cases_are_neither_kept_nor_a_prior(wide, options, gaps):
    cases = coin_tosses(gaps)
    with pytest.raises(bnq.QueryError, match="have seen every fold"):
        bnq.validate(cases, "Y", bnq.fit(cases, wide), folds=5, **options)
    with pytest.warns(bnq.BnqWarning, match="Every fold uses the network's own numbers"):
        bnq.validate(COUNTS, "Y", bnq.loads(PAIR), folds=5, **options)


def test_learnt_ranges_are_cut_again_in_each_fold():
    rng = np.random.default_rng(0)
    x, y = np.sort(rng.random(60)), rng.choice(["yes", "no"], 60)
    changes = np.flatnonzero(y[1:] != y[:-1])
    edges = (-np.inf, *((x[changes] + x[changes + 1]) / 2).tolist(), np.inf)
    scale = Scale(edges, means=(*x[changes].tolist(), float(x[-1])))
    ranges = bnq.Variable("X", scale.names(), (), np.full(scale.size, 1 / scale.size), scale=scale)
    label = bnq.Variable("Y", ("yes", "no"), ("X",), np.full((scale.size, 2), 0.5))
    # These edges part the classes perfectly, and would give an AUC above 0.9.
    assert bnq.validate({"X": x, "Y": y}, "Y", bnq.Network([ranges, label]), folds=10).auc < 0.65


def test_a_numeric_targets_baseline_is_the_tables_own_distribution():
    network = bnq.loads("variables:\n  Y: {ranges: [0, 1, 2], p: [0.1, 0.9]}")
    baseline = bnq.validate({"Y": [0.5, 1.5], "_weight": [3, 1]}, "Y", network).baseline
    of_states = {"accuracy": 0.75, "log_loss": -np.log([0.75] * 3 + [0.25]).mean()}
    assert baseline == approx(of_states | {"rmse": 0.1875**0.5, "mae": 0.375, "coverage": 1})


def test_a_folds_share_of_the_time_is_not_named_as_the_budget(monkeypatch):
    def out_of_time(*_, timeout, **__):
        raise Deadline(timeout).error()

    monkeypatch.setattr("bnq.api.validating.learn", out_of_time)
    with pytest.raises(bnq.BudgetError, match="budget of 30 s is too short for 5 folds"):
        bnq.validate(COUNTS, "Y", timeout=30)


@pytest.mark.parametrize("folds", [None, 2])
def test_a_network_over_time_is_refused_with_a_way_out(folds):
    network = bnq.loads(
        "variables:\n  Y: {states: [yes, no], start: [1, 0], p: {Y@t-1=yes: no, Y@t-1=no: yes}}"
    )
    with pytest.raises(bnq.QueryError, match="Unroll it with `bnq convert`"):
        bnq.validate(COUNTS, "Y", network, folds=folds)


def test_the_accuracy_of_score_is_weighted():
    weights = np.array([916, 84, 84, 916])
    sampled = {"_weight": [0] * 4, "_log_weight": np.log(weights) - 2000}
    for cases, rows in ((COUNTS, 2000), (COUNTS | sampled, 2000**2 / (weights @ weights))):
        stream = bnq.Engine(bnq.loads(PAIR)).score_stream(cases, "Y")
        stream.to_table()
        (tally,) = stream.accuracies
        assert (tally.rows, tally.accuracy) == approx((rows, 0.916))
        assert tally.log_loss == approx(-np.log([0.8, 0.2, 0.3, 0.7]) @ weights / 2000)


def test_a_long_gates_equal_rows_are_not_tied_in_a_fold():
    states = [f"s{number}" for number in range(10)]
    cases = {"X": states * 6, "Y": ["a", "b"] * 30}

    def log_loss(chances):
        rows = {f"X={state} and X!=never": [p, 1 - p] for state, p in zip(states, chances)}
        variables = {
            "X": {"states": [*states, "never"], "p": [1 / 11] * 11},
            "Y": {"states": ["a", "b"], "p": rows | {"else": [0.5, 0.5]}},
        }
        network = bnq.from_dict({"variables": variables})
        assert network["Y"].distribution.kind == "gate"
        return bnq.validate(cases, "Y", network, folds=3).log_loss

    assert log_loss([0.875, 0.125] * 5) == approx(log_loss(np.linspace(0.1, 0.9, 10).tolist()))


def test_a_long_gate_of_overlapping_labels_stays_tied():
    causes = {f"A{n}": {"states": ["y", "n"], "p": [0.05, 0.95]} for n in range(16)}
    rows = {f"{name}=y": [0.9, 0.1] for name in causes} | {"else": [0.1, 0.9]}
    network = bnq.from_dict({"variables": causes | {"Y": {"states": ["a", "b"], "p": rows}}})
    cases = bnq.Engine(network).sample(400, seed=1)
    with pytest.warns(bnq.BnqWarning, match="ties the rows of Y"):
        assert bnq.validate(cases, "Y", network, folds=2).accuracy > 0.8
