"""What a fitted network remembers, and tables that a template's instances share."""

import numpy as np
import pandas as pd
import pytest

import bnq

PUMPS = """
templates:
  pump:
    inputs: [Load]
    variables:
      Worn: {parents: [Load]}
      Noisy: {parents: [Worn]}
variables:
  Day: {}
  Night: {}
instances:
  A: {template: pump, with: {Load: Day}}
  B: {template: pump, with: {Load: Night}}
"""
ALONE = "variables:\n  Load: {}\n  Worn: {parents: [Load]}\n  Noisy: {parents: [Worn]}\n"


def structure(tmp_path, text):
    (tmp_path / "structure.yaml").write_text(text)
    return tmp_path / "structure.yaml"


def pump(rng, count, gaps):
    load = rng.random(count) < 0.5
    worn = rng.random(count) < np.where(load, 0.6, 0.1)
    noisy = rng.random(count) < np.where(worn, 0.8, 0.2)
    frame = pd.DataFrame({"Load": load, "Worn": worn, "Noisy": noisy}).map(
        {True: "y", False: "n"}.get
    )
    return frame.assign(Worn=frame["Worn"].mask(rng.random(count) < gaps))


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize("gaps", [0, 0.4])
def test_instances_learn_what_their_rows_stacked_would_give(tmp_path, gaps):
    rng = np.random.default_rng(3)
    a, b = pump(rng, 200, gaps), pump(rng, 200, gaps)
    both = pd.concat([a.add_prefix("A."), b.add_prefix("B.")], axis=1)
    both = both.rename(columns={"A.Load": "Day", "B.Load": "Night"})
    text = bnq.dumps(bnq.fit(both, structure(tmp_path, PUMPS)))
    assert "templates:" in text and text.count("counts:") == 4
    tied = bnq.Engine(bnq.loads(bnq.dumps(bnq.loads(text).expanded())))
    alone = bnq.Engine(bnq.fit(pd.concat([a, b], ignore_index=True), structure(tmp_path, ALONE)))
    expected = alone.query("P(Noisy=y | Load=y)")
    for query in ("P(A.Noisy=y | Day=y)", "P(B.Noisy=y | Night=y)"):
        assert tied.query(query).p == pytest.approx(expected.p, abs=2e-3)
        assert tied.query(query).data_interval == pytest.approx(expected.data_interval, abs=0.01)
    difference = tied.query("P(A.Noisy=y | Day=y) - P(B.Noisy=y | Night=y)")
    assert difference.data_interval == pytest.approx((0, 0), abs=1e-6)


def test_instances_get_their_states_from_all_their_columns(tmp_path):
    text = "templates: {t: {variables: {X: {}}}}\ninstances: {A: {template: t}, B: {template: t}}"
    cases = {"A.X": ["u", "v", "v", "v"], "B.X": ["w"] * 4}
    network = bnq.fit(cases, structure(tmp_path, text), pseudo_count=0)
    posterior = bnq.Engine(network).query("P(B.X)").marginals["B.X"]
    assert posterior == pytest.approx({"u": 1 / 8, "v": 3 / 8, "w": 1 / 2})


def test_a_table_written_with_parameters_stays():
    text = "parameters: {r: 0.1}\nvariables:\n  A: {states: [y, n], p: [2 * r, rest]}\n"
    network = bnq.loads(text + "  B: {states: [y, n], p: [0.5, 0.5]}")
    with pytest.warns(bnq.BnqWarning, match="written with parameters"):
        fitted = bnq.fit({"A": ["y"] * 4, "B": list("ynnn")}, network, pseudo_count=0)
    assert (fitted["A"].table[0], fitted["B"].table[0]) == (0.2, 0.25)


def weather(count=3000):
    rng = np.random.default_rng(1)
    wind = rng.gamma(4, 2.5, count).round(1)
    chill = (20 - 0.3 * wind + rng.normal(0, 2, count)).round(1)
    wind[7] = 1048
    return {"Wind": wind, "Chill": chill, "Cold": np.where(chill < 16, "yes", "no")}


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize("way", ["learn", "Cold", "Chill", "naive", "regression", "ranges"])
def test_a_stray_number_is_unusual_even_if_it_was_among_the_cases(tmp_path, way):
    cases = weather()
    if way == "regression":
        text = "variables: {Wind: {}, Chill: {parents: [Wind]}, Cold: {}}"
        network = bnq.fit(cases, structure(tmp_path, text))
    elif way == "ranges":
        text = "variables: {Wind: {ranges: [0, 10, 2000]}, Chill: {ranges: [-99, 99]}, Cold: {}}"
        network = bnq.fit(cases, structure(tmp_path, text))
    elif way == "naive":
        network = bnq.fit(cases, naive_bayes="Cold")
    else:
        network = bnq.learn(cases, None if way == "learn" else way)
    engine = bnq.Engine(bnq.loads(bnq.dumps(network)))
    rows = {"Wind": [12, 1048, 1048, None], "Chill": [15, 15, -40, 15], "Cold": ["yes"] * 4}
    unusual = engine.score(rows, "Cold")["unusual"].to_pylist()
    assert unusual == [None, "Wind", "Wind, Chill", None]
    with pytest.warns(bnq.BnqWarning, match="Wind=300 is far outside the cases"):
        assert engine.query("P(Cold | Wind=300)").unusual == ["Wind"]
    assert network.fitted.rows == 3000


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
def test_track_flags_a_stray_reading(tmp_path):
    cases = {"Wind": weather()["Wind"]}
    network = bnq.fit(cases, structure(tmp_path, "variables: {Wind: {parents: [Wind@t-1]}}"))
    unusual = bnq.Engine(network).track(cases, "Wind")["unusual"].to_pylist()
    assert [row for row, names in enumerate(unusual) if names] == [7]


def test_the_record_names_the_options_and_the_cases(tmp_path):
    frame = pd.DataFrame(weather(200))
    frame.to_csv(tmp_path / "cases.csv", sep=";", index=False)
    tiers = iter(["Wind", ["Chill", "Cold"]])
    record = bnq.learn(frame, tiers=tiers, bins=4, seed=0).fitted
    assert (record.command, record.rows) == ("learn", 200)
    assert record.options == (("tiers", "Wind; Chill, Cold"), ("bins", "4"))
    assert bnq.learn(tmp_path / "cases.csv", bins=4).fitted.digest == record.digest
    frame.loc[5, "Chill"] += 0.1
    assert bnq.learn(frame, bins=4).fitted.digest != record.digest
