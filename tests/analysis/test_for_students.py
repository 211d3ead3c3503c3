"""Exercises with given numbers, a filter's steps, likelihood ratios, and what tables leave out."""

import json
from math import exp, inf

import pytest
from pytest import approx

import bnq

SEEN = "Sprinkler=true, WetGrass=true"


def engine_for(name):
    return bnq.Engine(bnq.load(name))


def states_of(result):
    return ["".join(state[0] for state in sample.states.values()) for sample in result.samples]


def test_prior_and_rejection_sampling_take_a_number_for_each_variable():
    engine, numbers = engine_for("sprinkler"), [0.3, 0.6, 0.2, 0.7, 0.5, 0.49, 0.2, 0.95]
    assert states_of(engine.sample_by_hand(numbers)) == ["tftt", "ftff"]
    result = engine.sample_by_hand(numbers, "WetGrass=false", method="rejection")
    assert [sample.is_kept for sample in result.samples] == [False, True]
    assert result.to_table()["Cloudy"].to_pylist() == ["false"]


def test_likelihood_weighting_and_gibbs_as_in_russell_and_norvig():
    engine = engine_for("sprinkler")
    rows = engine.sample_by_hand("0.3, 0.6", SEEN, method="lw").to_table()
    assert rows["_weight"].to_pylist() == [approx(0.099)]
    result = engine.sample_by_hand(
        [0.3, 0.2], SEEN, method="gibbs", start="Cloudy=true, Rain=false"
    )
    chances = [step.probabilities["true"] for step in result.samples[0].steps]
    assert chances == approx([0.02 / 0.42, 0.198 / 0.918])
    assert states_of(result) == ["fttt"]


def test_a_child_that_is_written_first_waits_and_a_total_must_pass_the_number():
    text = """
variables:
  G: {states: [y, n], p: {A=c or B=a: y, else: n}}
  A: {states: [a, b, c], p: [0.1, 0.2, 0.7]}
  B: {states: [a, b], p: [0, 1]}
"""
    result = bnq.Engine(bnq.loads(text)).sample_by_hand([0.3, 0, 0.9])
    assert result.samples[0].states == {"G": "y", "A": "c", "B": "b"}


def test_numbers_that_run_out_or_are_left_over():
    engine = engine_for("sprinkler")
    with pytest.warns(bnq.BnqWarning, match="ran out at Sprinkler, in sample 2"):
        assert len(engine.sample_by_hand([0.1] * 5).samples) == 1
    with pytest.warns(bnq.BnqWarning, match=r"Left over after 1 sample: 0\.1"):
        engine.sample_by_hand([0.1] * 5, n=1)
    for numbers, options, message in [
        ([0.1] * 5, {"n": 2}, "ran out"),
        ([0.1], {}, "takes 4 numbers"),
        ("0.1,1", {}, "number 2"),
        ([0.1], {"evidence": SEEN}, "rejection"),
        ([0.1], {"evidence": SEEN, "method": "gibbs"}, "begin with"),
    ]:
        with pytest.raises(bnq.QueryError, match=message):
            engine.sample_by_hand(numbers, **options)


def test_the_umbrella_as_in_russell_and_norvig():
    result = engine_for("umbrella").track_steps({"Umbrella": ["yes", "yes"]}, "Rain", ahead=1)
    updates = [step.updates["Rain"] for step in result.steps]
    assert [u.predicted["yes"] for u in updates] == approx([0.5, 0.627, 0.653], abs=5e-4)
    assert [u.updated["yes"] for u in updates] == approx([0.818, 0.883, 0.653], abs=5e-4)
    assert updates[1].likelihood == approx({"yes": 0.9, "no": 0.2})
    assert "0.7 * 0.8182 + 0.3 * 0.1818 = 0.6273" in str(result)


def test_steps_with_gaps_and_several_sequences():
    log = {"id": ["a", "b", "a"], "day": [0, 0, 2], "Umbrella": ["yes", "no", "no"]}
    result = engine_for("umbrella").track_steps(log, "Rain", by="id", step="day")
    assert [step.step for step in result.steps] == ["0", "2"]
    update = result.steps[1].updates["Rain"]
    assert (update.predicted["yes"], update.terms) == (approx(0.5 + 0.16 * (9 / 11 - 0.5)), None)
    assert result.is_cut_short


def test_a_cell_without_a_value_is_no_finding():
    steps = engine_for("umbrella").track_steps({"Umbrella": ["yes", "NA"]}, "Rain").steps
    assert [step.findings for step in steps] == [{"Umbrella": "yes"}, {}]


def test_steps_at_timestamps(bnq_cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("day,Umbrella\n2024-03-01,yes\n2024-03-03,no\n")
    shown = bnq_cli("track", "umbrella", log, "--step", "day", "--every", "1d", "--explain").stdout
    assert "2024-03-03" in shown
    assert f"{0.5 + 0.16 * (9 / 11 - 0.5):.4f}" in shown


def test_the_steps_of_a_kalman_filter():
    text = """
variables:
  X: {start: {formula: "normal(0, 1)"}, formula: "normal(X@t-1, 2)"}
  Z: {formula: "normal(X, 1)"}
"""
    steps = bnq.Engine(bnq.loads(text)).track_steps({"Z": [2.0, 1.0]}, "X").steps
    assert steps[1].updates["X"].predicted == approx({"mean": 1, "sd": 4.5**0.5})


def test_an_explanation_never_replaces_its_log(bnq_cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("Umbrella\nyes\n")
    asked = "track", "umbrella", log, "--explain"
    assert "0.8182" in bnq_cli(*asked).stdout
    assert "would lose" in bnq_cli(*asked, "-o", log).stderr
    assert log.read_text() == "Umbrella\nyes\n"


def test_likelihood_ratios_keep_their_digits_near_certainty():
    tests = "".join(
        f"  T{n}: {{states: [y, n], p: {{H=y: [0.9, 0.1], H=n: [1e-9, rest]}}}}\n" for n in range(3)
    )
    text = f"variables:\n  H: {{states: [y, n], p: [0.5, 0.5]}}\n{tests}"
    engine = bnq.Engine(bnq.loads(text + '  R: {formula: "normal(if(H=y, 1, 0), 1)"}'))
    for last, ratio in (("T2=y", 9e8), ("R=2", exp(1.5))):
        ratios = engine.why(f"P(H=y | T0=y, T1=y, {last})").likelihood_ratios
        assert ratios == approx({"T0=y": 9e8, "T1=y": 9e8, last: ratio})


def test_the_likelihood_ratio_of_a_joint_event_and_of_a_settled_one():
    engine = engine_for("sprinkler")
    result = engine.why("P(Rain=true, Cloudy=true | WetGrass=true)")
    odds = [p / (1 - p) for p in (result.p, 0.4)]
    assert result.to_dict()["findings"][0]["likelihood_ratio"] == approx(odds[0] / odds[1])
    settled = engine.why("P(Rain=true | WetGrass=true, Sprinkler=false, Cloudy=true)")
    assert settled.likelihood_ratios["WetGrass=true"] == inf
    assert settled.likelihood_ratios["Cloudy=true"] is None
    assert json.dumps(settled.to_dict(), allow_nan=False)


def test_tables_leave_out_unreached_rules_and_blankets(bnq_cli):
    assert "1 rule that this strategy never reaches" in bnq_cli("decide", "wildcatter").stdout
    assert "none" in bnq_cli("decide", "wildcatter", "--all-rules").stdout
    policies = json.loads(bnq_cli("decide", "wildcatter", "--json").stdout)["policies"]
    assert len(policies["Drill"]["rules"]) == 4
    assert "blanket" not in bnq_cli("show", "dentist").stdout
    assert "blanket" in bnq_cli("show", "dentist", "--blankets").stdout
