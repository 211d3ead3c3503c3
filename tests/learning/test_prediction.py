"""A classifier's constraints, its refitting, gaps that tell, absent features, and intervals."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, softmax

import bnq
from bnq.analysis.uncertainty.sources import covariance_of

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")

FEATURES = ["a", "b", "c", "d", "e", "f"]
LAST = [FEATURES, ["y"]]


def applicants(rows, seed=0, classes=2):
    """Features that repeat each other, and each row's true chance of the state p."""
    rng = np.random.default_rng(seed)
    values = 0.7 * rng.normal(size=(rows, 1)) + 0.7 * rng.normal(size=(rows, 6))
    levels = np.digitize(values[:, 4], [-0.5, 0.5])
    frame = pd.DataFrame(values.round(2), columns=FEATURES)
    frame["c"] = frame["c"].clip(0)  # The zeros become a point.
    frame["e"], frame["f"] = np.array(["low", "mid or so", "top"])[levels], values[:, 5] > 0
    first = frame["a"] - 0.8 * frame["b"] + frame["c"] + 0.6 * levels - frame["f"]
    chances = softmax(np.column_stack([first, 0 * first, frame["d"]])[:, :classes], 1)
    frame["y"] = np.array([*"pqr"])[(rng.random((rows, 1)) > chances.cumsum(1)).sum(1)]
    return frame, chances[:, 0]


def predicted(network, frame, state="p", **options):
    return bnq.Engine(network).score(frame, "y", **options)[f"P(y={state})"].to_numpy()


def causes(network, name):
    """The columns among its parents, and those that act through a formula."""
    return {
        cause
        for parent in network[name].parents
        for cause in (causes(network, parent) if network[parent].gives_number else [parent])
    }


def saved(network):
    loaded = bnq.loads(bnq.dumps(network))
    assert loaded == network
    return loaded


CONSTRAINTS = [
    {"tiers": LAST},
    {"tiers": [["a", "e"], ["y"], ["b", "c", "d", "f"]]},
    {"tiers": [["a", "b", "c"], ["d", "y"]], "require": [("a", "y"), ("y", "d")]},
    {"require": [("a", "b"), ("c", "b"), ("e", "f")]},
    {"forbid": [("y", "a"), ("b", "c"), ("c", "b")]},
    {"require": [("y", "b"), ("e", "b"), ("f", "b")]},
    {"max_parents": 1},
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", CONSTRAINTS)
def test_constraints_are_obeyed_and_cost_no_accuracy(options, classes):
    (cases, _), (fresh, truth) = applicants(1500, 0, classes), applicants(300, 1, classes)
    network = saved(bnq.learn(cases, "y", **options))
    assert all(parent in network[child].parents for parent, child in options.get("require", ()))
    assert not any(parent in causes(network, child) for parent, child in options.get("forbid", ()))
    tier = {name: n for n, names in enumerate(options.get("tiers", ())) for name in names}
    for name in cases:
        assert len(causes(network, name)) <= options.get("max_parents", 6)
        assert all(tier.get(cause, 0) <= tier.get(name, 9) for cause in causes(network, name))
    unconstrained = abs(predicted(bnq.learn(cases, "y"), fresh) - truth).mean()
    assert abs(predicted(network, fresh) - truth).mean() < unconstrained + 0.003 < 0.05


def test_a_target_with_few_parents_gets_those_that_tell_most():
    network = bnq.learn(applicants(3000)[0], "y", tiers=LAST, max_parents=2)
    assert causes(network, "y") < {"a", "b", "c"}
    assert len(network["y"].parents) == 2


def test_a_formula_keeps_a_pair_that_tells_only_together():
    frame, _ = applicants(1500)
    frame["y"] = np.where((frame["e"] == "top") ^ frame["f"], "p", "q")
    network = bnq.learn(frame, "y", tiers=LAST)
    assert network["y"].table is None
    assert bnq.validate(frame, "y", network).accuracy == 1


def test_gaps_above_a_formula_are_summed_out_or_simulated():
    frame, _ = applicants(1500)
    network = bnq.learn(frame, "y", tiers=LAST)
    engine, row = bnq.Engine(network), frame.iloc[0].drop(["a", "y"]).to_dict()
    joint = engine.query("P(a)", row).marginals["a"]
    each = [engine.query("P(y=p)", row | {"a": state}).p for state in joint]
    with_gap = pd.DataFrame([row | {"a": None}])
    assert predicted(network, with_gap)[0] == approx(np.dot(each, list(joint.values())))
    prior = engine.query("P(y=p)")
    assert prior.p == approx((frame["y"] == "p").mean(), abs=0.01 + 3 * prior.stderr)
    emptied = frame[:12].assign(**dict.fromkeys("abcde"))
    assert bnq.validate(emptied, "y", network).rows == 12
    filled = engine.score(frame[:2].assign(a=None, b=None, d=None), fill=True)
    assert filled["a"].null_count == 0


def test_a_sample_does_not_give_the_target_away_by_its_formulas():
    network = bnq.learn(applicants(600, classes=3)[0], "y", tiers=LAST)
    sample = bnq.Engine(network).sample(200, seed=0).to_pandas()
    assert predicted(network, sample) == approx(predicted(network, sample[FEATURES]))


def test_tiers_give_an_effect_that_is_adjusted_for_its_confounders():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(6000, 3)).round(2), columns=["a", "b", "c"])
    frame["t"] = np.where(rng.random(6000) < expit(1.5 * frame["a"]), "yes", "no")
    odds = frame["a"] + 0.5 * frame["b"] - 0.5 * frame["c"]
    frame["y"] = np.where(rng.random(6000) < expit(odds + 0.5 * (frame["t"] == "yes")), "p", "q")
    network = bnq.learn(frame, "y", tiers=["a,b,c", "t", "y"])
    assert network.fitted.purpose == ""
    effect = bnq.Engine(network).query("P(y=p | do(t=yes)) - P(y=p | do(t=no))")
    low, high = effect.data_interval
    assert low < np.mean(expit(odds + 0.5) - expit(odds)) < high < low + 0.08


def test_arrows_that_nobody_vouched_for_mark_a_network_as_made_to_predict():
    frame, _ = applicants(200)
    for options in ({}, {"require": [("a", "y")]}, {"tiers": ["a", "y"]}):
        assert saved(bnq.learn(frame, "y", **options)).fitted.purpose == "prediction"
    assert bnq.fit(frame, naive_bayes="y").fitted.purpose == "prediction"
    with pytest.warns(bnq.BnqWarning, match="have no effect: f -> b"):
        idle = bnq.learn(frame, "y", tiers=[["y"], FEATURES], require=[("e", "b"), ("f", "b")])
    assert idle.fitted.purpose == "prediction"


@pytest.mark.parametrize("options", [*CONSTRAINTS[:4], {}])
def test_fitting_again_keeps_the_structure_and_the_quality(options):
    (cases, _), (fresh, truth) = applicants(3000, 2), applicants(300, 1)
    network = saved(bnq.learn(applicants(500)[0], "y", **options)).with_variable("a", label="Age")
    again = saved(bnq.fit(cases, network))
    assert [(v.name, v.domain, {*v.parents}, v.label) for v in again.variables] == [
        (v.name, v.domain, {*v.parents}, v.label) for v in network.variables
    ]
    for field in ("target", "features", "kind", "purpose"):
        assert getattr(again.fitted, field) == getattr(network.fitted, field)
    assert abs(predicted(again, fresh) - truth).mean() < 0.035


def test_folds_refit_a_classifier_as_one_and_a_pseudo_count_counts():
    frame, _ = applicants(800)
    network = bnq.learn(frame, "y")
    loss = bnq.validate(frame, "y", folds=3).log_loss
    assert bnq.validate(frame, "y", network, folds=3).log_loss == approx(loss, abs=0.01)
    counted = bnq.fit(frame, network, pseudo_count=10)
    assert counted["y"].table[0] == approx(((frame["y"] == "p").sum() + 10) / 820)
    assert counted.fitted.purpose == "prediction"
    with pytest.warns(bnq.BnqWarning, match="counted one by one"):
        assert bnq.fit(frame, network, keep="y")["y"].table == approx(network["y"].table)


def payments(rows=3000):
    """Half of those who are late give no pay, and a tenth of the others. `z` has idle gaps."""
    rng = np.random.default_rng(0)
    is_late = rng.random(rows) < 0.3
    pay = np.where(rng.random(rows) < np.where(is_late, 0.5, 0.1), np.nan, rng.normal(45, 9, rows))
    z = rng.choice(["u", "v", None], rows)
    return pd.DataFrame({"pay": pay.round(1), "z": z, "y": np.where(is_late, "p", "q")})


@pytest.mark.parametrize("options", [{}, {"tiers": ["pay,z", "y"]}])
def test_a_gap_counts_only_where_it_tells_and_is_seen(options):
    frame = payments()
    network = saved(bnq.learn(frame, "y", **options))
    assert list(network) == ["pay", "z", "y", "pay_empty"]
    is_late, is_empty = frame["y"] == "p", frame["pay"].isna()
    if_empty, if_given = is_late[is_empty].mean(), is_late[~is_empty].mean()
    for model in (network, bnq.fit(frame, network), bnq.fit(frame, network, pseudo_count=0.01)):
        ask = bnq.Engine(model).query
        assert ask("P(y=p | pay_empty=yes)").p == approx(if_empty, abs=0.02)
        assert ask("P(y=p)").p == approx(is_late.mean(), abs=0.005)
    ask, rows = bnq.Engine(network).query, {"pay": [None, 45], "z": ["u", "u"]}
    assert predicted(network, rows) == approx([if_empty, if_given], abs=0.03)
    assert predicted(network, rows)[1] == approx(ask("P(y=p | pay=45, z=u)").p)
    assert ask("P(y=p | pay>40)").p == approx(if_given, abs=0.02)
    assert ask("P(y=p | z=u)").p == approx(is_late.mean(), abs=0.03)
    absent = predicted(network, {"z": ["u"]}, allow_absent=True)
    assert absent[0] == approx(ask("P(y=p | z=u)").p)


def test_a_gap_that_tells_is_still_filled_and_is_no_evidence_on_its_own_feature():
    engine = bnq.Engine(bnq.learn(payments(), "y"))
    rows = {"pay": [None, "45"], "z": ["u", "u"], "y": ["p", "p"]}
    filled = engine.score(rows, fill=True)
    assert filled["pay"][0].as_py() in engine.network["pay"].states
    first, second = engine.score(rows, "pay")["log_evidence"].to_pylist()
    assert first == second


def test_a_companion_takes_no_name_of_a_column():
    frame = payments().rename(columns={"z": "Pay_Empty"})
    assert bnq.learn(frame, "y").fitted.gaps == (("pay", "pay_empty_"),)


def test_a_table_that_lacks_a_feature_is_refused(bnq_cli):
    frame = applicants(200)[0].rename(columns={"a": "income", "b": "seniority"})
    bnq.save(network := bnq.learn(frame, "y"), "n.yaml")
    renamed = frame.rename(columns={"income": "net_income", "seniority": "senority"})
    renamed.to_csv("t.csv", index=False)
    advice = "rename 'net_income' to income, 'senority' to seniority"
    with pytest.raises(bnq.FileError, match=advice):
        bnq.Engine(network).score(renamed, "y")
    with pytest.raises(bnq.FileError, match=advice):
        bnq.fit(renamed, network)
    for command in (["score", "n.yaml", "t.csv"], ["validate", "t.csv", "--network", "n.yaml"]):
        refusal = bnq_cli(*command, "-t", "y")
        assert (refusal.exit_code, "--allow-absent" in refusal.stderr) == (2, True)
        assert bnq_cli(*command, "-t", "y", "--allow-absent").exit_code == 0
    engine, without = bnq.Engine(network), frame.drop(columns=["income", "y"])
    assert engine.score(without, "y", "income=0.5").num_rows == 200
    assert engine.score(without, "income").num_rows == 200


@pytest.mark.parametrize(
    ("rows", "classes", "gaps", "tables"), [(80, 2, 0, 16), (3000, 3, 0, 4), (1500, 2, 0.4, 8)]
)
def test_intervals_hold_the_true_chance(rows, classes, gaps, tables):
    held, rng = [], np.random.default_rng(0)
    for seed in range(tables):
        (frame, _), (fresh, truth) = applicants(rows, seed, classes), applicants(100, 99, classes)
        frame[FEATURES] = frame[FEATURES].astype(object).mask(rng.random((rows, 6)) < gaps, None)
        scores = bnq.Engine(bnq.learn(frame, "y")).score(fresh, "y", interval=True)
        low, high = (scores[f"{end}(y=p)"].to_numpy() for end in ("low", "high"))
        held.append((low <= truth) & (truth <= high))
    assert 0.9 <= np.mean(held) <= 0.995


def test_the_target_alone_has_the_interval_of_its_share_and_a_feature_has_none():
    frame, _ = applicants(2000)
    engine, share = bnq.Engine(bnq.learn(frame, "y")), (frame["y"] == "p").mean()
    low, high = engine.query("P(y=p)").data_interval
    assert (high - low) / 3.92 == approx(np.sqrt(share * (1 - share) / 2000), rel=0.3)
    assert "made to predict y" in engine.query("P(a>0 | y=p)").why_no_interval
    assert not engine.query("P(y | e)").why_no_interval
    with pytest.raises(bnq.QueryError, match="made to predict y"):
        engine.score(frame, "e", interval=True)


def test_the_root_of_a_table_and_its_transpose_agree():
    rng = np.random.default_rng(0)
    for variable in bnq.learn(applicants(500, classes=3)[0], "y").variables:
        root = covariance_of(variable, variable.notes.learnt.statistics).shared
        normals, gradients = rng.normal(size=(2, 32)), rng.normal(size=(3, variable.table.size))
        shifts = root.shifts(normals)
        assert shifts @ gradients.T == approx(normals @ root.influences(gradients).T)
        assert shifts.reshape(-1, len(variable.states)).sum(1) == approx(0, abs=1e-12)
