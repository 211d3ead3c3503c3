"""The classifier's prior, its features' worth, counted rows, wide tables and budgets."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import bnq
from bnq.learning.classifier.splitting import stratified_folds, thinned
from bnq.learning.classifier.tables import ClassifierTables
from bnq.learning.classifier.worth import loss_rises
from bnq.learning.structure.scores import FamilyScores
from bnq.learning.variables.columns import CaseColumn

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def summed(rows, features, noise, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(features, rows))
    total = values.sum(0) + noise * rng.normal(size=rows)
    return {f"x{n}": column for n, column in enumerate(values)} | {"y": total}


@pytest.mark.parametrize(
    ("features", "noise", "loss"), [(2, 0.05, 0.7), (3, 0.3, 0.9), (8, 1, 1.1)]
)
def test_a_numeric_target_keeps_its_distribution_and_its_accuracy(features, noise, loss):
    table = summed(3000, features, noise)
    network = bnq.learn(table, "y", bins=6)
    counts, _ = np.histogram(table["y"], network["y"].scale.ranges)
    assert network["y"].table == approx(counts / 3000, abs=1e-6)
    assert bnq.validate(summed(3000, features, noise, seed=1), "y", network).log_loss < loss


def test_worth_is_what_enumeration_gives():
    rng = np.random.default_rng(0)
    prior, a, b, c, d = (
        rng.dirichlet(np.ones(size), rows)
        for size, rows in [(3, ()), (2, (3, 1)), (4, (3, 2)), (3, (3, 2)), (2, (3, 4))]
    )
    joint = np.einsum("t,ta,tab,tac,tbd->tabcd", prior, a[:, 0], b, c, d)
    codes = np.array([rng.integers(size + (n > 0), size=50) for n, size in enumerate(joint.shape)])

    def loss(case, hidden):
        known = [
            slice(None) if n in (0, hidden) or code == size else code
            for n, (code, size) in enumerate(zip(case, joint.shape))
        ]
        masses = joint[tuple(known)].reshape(3, -1).sum(1)
        return -np.log(masses[case[0]] / masses.sum())

    weights = rng.random(50)
    expected = [[loss(case, n) - loss(case, 0) for case in codes.T] for n in range(5)]
    columns = [CaseColumn("", ("",) * size, line) for size, line in zip(joint.shape, codes)]
    tables = ClassifierTables(prior, {1: a, 2: b, 3: c, 4: d}, {2: 1, 3: 1, 4: 2})
    assert loss_rises(tables, columns, 0, weights) == approx(np.average(expected, 1, weights))


def test_noise_is_worth_nothing_and_a_signal_its_information(bnq_cli):
    rng = np.random.default_rng(0)
    target = rng.random(4000) < 0.5
    table = {"y": target, "signal": target ^ (rng.random(4000) < 0.2), "noise": rng.random(4000)}
    network = bnq.loads(bnq.dumps(bnq.learn(table, "y", bootstrap=10)))
    information = np.log(2) + 0.2 * np.log(0.2) + 0.8 * np.log(0.8)
    assert network["signal"].notes.learnt.worth[0] == approx(
        information, abs=3 * network["signal"].notes.learnt.worth[1]
    )
    assert network["noise"].notes.learnt.worth == approx((0, 0), abs=0.003)
    assert not network["noise"].notes.learnt.found_again
    bnq_cli("sample", "student", "-n", "300", "--seed", "1", "-o", "t.csv")
    summary = bnq_cli("learn", "t.csv", "-t", "Grade", "--bootstrap", "3", "-o", "n.yaml").stderr
    assert "Worth" in summary
    assert "Found again" not in summary


def test_counted_rows_are_tuned_and_resampled_as_their_cases():
    counted = {"x": [*"aabbcc"], "y": [*"ynynyn"], "_weight": [900, 30, 50, 700, 200, 200]}
    single = {name: np.repeat(counted[name], counted["_weight"]) for name in "xy"}
    first, second = (bnq.learn(table, "y", bootstrap=30) for table in (counted, single))
    assert first["x"].table == approx(second["x"].table, abs=0.005)
    assert first["x"].notes.learnt.worth == approx(second["x"].notes.learnt.worth, abs=0.01)


def test_folds_share_each_state_evenly():
    rng, weights = np.random.default_rng(0), np.array([70.0, 30, 0, 2, 50])
    folds = stratified_folds(weights, np.array([0, 0, 1, 2, 3]), 5, rng)
    assert folds.sum(0) == approx(weights)
    assert folds[:, :2].sum(1) == approx([20] * 5)
    assert thinned(weights * 1e4, 15200, rng) == approx(weights * 100, rel=0.25)


def test_a_wide_table_scores_few_pairs_and_finds_the_twins(monkeypatch):
    rng = np.random.default_rng(0)
    first = rng.integers(3, size=(100, 400))
    twins = np.where(rng.random(first.shape) < 0.9, (first + 1) % 3, 0)
    table = {
        f"{side}{n}": c for side, half in zip("ab", (first, twins)) for n, c in enumerate(half)
    }
    scored, with_each = [], FamilyScores.with_each

    def counting(self, child, parents, candidates):
        scored.append(len(candidates))
        return with_each(self, child, parents, candidates)

    monkeypatch.setattr(FamilyScores, "with_each", counting)
    network = bnq.learn(table | {"y": rng.integers(2, size=400)}, "y")
    assert np.mean(scored) <= 34
    for n in range(100):
        assert f"a{n}" in network[f"b{n}"].parents or f"b{n}" in network[f"a{n}"].parents


@pytest.mark.parametrize("bootstrap", [0, 3])
def test_without_time_there_is_still_a_classifier(bootstrap):
    table = summed(1000, 3, 0.3)
    with pytest.warns(bnq.BnqWarning, match="best network so far"):
        network = bnq.learn(table, "y", bins=5, timeout=1e-6, bootstrap=bootstrap)
    assert bnq.validate(table, "y", network).accuracy > 0.5


def test_the_memory_budget_is_kept_or_refused():
    table = summed(60_000, 12, 1)
    table = pa.table(table | {"y": table["y"] > 0})
    bnq.learn(table.slice(0, 100), "y")  # Imports are no working arrays.
    for too_little in ("2MB", "15MB"):
        with pytest.raises(bnq.BudgetError, match=r"needs .* of memory"):
            bnq.learn(table, "y", memory=too_little)
    tracemalloc.start()
    try:
        bnq.learn(table, "y", memory="25MB", bootstrap=2)
        assert tracemalloc.get_traced_memory()[1] < 25e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("too_little", ["100KB", "3MB"])
@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz", "table.parquet"])
def test_one_refusal_names_enough_memory_for_every_stage(too_little, name, tmp_path):
    table, path = summed(30_000, 6, 1), tmp_path / name
    frame = pa.table(table | {"y": table["y"] > 0}).to_pandas().round(2)
    (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(path, index=False)
    with pytest.raises(bnq.BudgetError, match="all rows") as refusal:
        bnq.learn(path, "y", memory=too_little)
    needed = str(refusal.value).split("about ")[1].split(" of memory")[0]
    assert len(bnq.learn(path, "y", memory=needed)) == 7
