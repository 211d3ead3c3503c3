"""`learn` finds the arrows of logs whose true structure is known."""

import numpy as np
import pytest

import bnq

pytestmark = pytest.mark.filterwarnings("ignore::bnq.errors.BnqWarning")


def parents(network):
    return {variable.name: set(variable.parents) for variable in network.variables}


@pytest.fixture(scope="module")
def rainy():
    return bnq.Engine(bnq.load("umbrella")).sample(100, steps=30, seed=1)


def test_a_sampled_log_gives_its_network_back(rainy):
    learnt = bnq.learn(rainy, bootstrap=3)
    assert parents(learnt) == {"Rain": {"Rain@t-1"}, "Umbrella": {"Rain"}}
    assert learnt["Rain"].notes.learnt.found_again == ((1, 1),)
    question = "P(Umbrella@3=yes | do(Rain@2=yes))"
    truth = bnq.Engine(bnq.load("umbrella")).query(question).p
    assert bnq.Engine(learnt).query(question).p == pytest.approx(truth, abs=0.03)


def test_no_lags_takes_the_rows_as_cases(rainy):
    assert not isinstance(bnq.learn(rainy, lags=0), bnq.TemporalNetwork)
    assert bnq.validate(rainy, "Rain", folds=2).rows == len(rainy)


def test_constraints_name_earlier_steps(rainy):
    learnt = bnq.learn(rainy, require=[("Umbrella@t-1", "Umbrella")], forbid=[("Rain", "Rain")])
    assert "Umbrella@t-1" in learnt["Umbrella"].parents and "Rain@t-1" not in learnt["Rain"].parents
    with pytest.raises(bnq.QueryError, match="too far back"):
        bnq.learn(rainy, require=[("Rain@t-2", "Rain")])
    with pytest.raises(bnq.QueryError, match="before the step"):
        bnq.learn(rainy, require=[("Rain", "Umbrella@t-1")])
    with pytest.raises(bnq.FileError, match="too few to learn over time"):
        bnq.learn(rainy.filter(rainy["_step"].to_numpy() % 2 == 0))


def series(rng, pushes, memory):
    values = np.zeros(len(pushes))
    for step in range(1, len(values)):
        values[step] = memory * values[step - 1] + pushes[step] + rng.normal()
    return values


@pytest.mark.parametrize("empty", [0, 0.25])
def test_numbers_are_judged_as_numbers(empty):
    """A persists so strongly that its ranges hide both what drives it and what follows from it."""
    rng = np.random.default_rng(0)
    push = rng.normal(size=3000)
    a = series(rng, 0.4 * np.roll(push, 2), 0.99)
    log = {"Push": push, "A": a, "B": a + rng.normal(size=3000), "Idle": series(rng, 0 * a, 0.95)}
    log["Alarm"] = np.where(rng.random(3000) < np.where(log["Idle"] > 0, 0.8, 0.1), "on", "off")
    log["Push"][100] = 1e4
    for name in ("A", "B"):
        log[name] = np.where(rng.random(3000) < empty, np.nan, log[name])
    learnt = bnq.learn(log, lags=2)
    assert parents(learnt) == {
        "Push": set(),
        "A": {"A@t-1", "Push@t-2"},
        "B": {"A"},
        "Idle": {"Idle@t-1"},
        "Alarm": {"Idle"},
    }
    means = [bnq.Engine(learnt).query(f"E(A@3 | A@2={value})").mean for value in (0, 5)]
    assert (means[1] - means[0]) / 5 == pytest.approx(0.99, abs=0.02)


def test_a_forecast_follows_the_time_of_day_through_gaps():
    rng, hours = np.random.default_rng(1), np.arange(1200)
    course = 2 * np.sin(hours * np.pi / 12)
    heats = np.column_stack([series(rng, course + size, 0.8) for size in (0, 0, 2, 2)]).ravel()
    times = np.datetime64("2026-01-01T00:00:00") + 3600 * hours.repeat(4)
    log = {"At": times, "Unit": np.tile(list("abcd"), 1200), "Heat": heats}
    log["Size"] = np.tile(["small", "small", "big", "big"], 1200)
    is_kept = rng.random(len(times)) > 0.1
    log = {name: cells[is_kept] for name, cells in log.items()}
    learnt = bnq.learn(log, "Heat", by="Unit", step="At", every="1h")
    assert parents(learnt)["Heat"] == {"Heat@t-1", "Size", "_hour"} and learnt["Size"].timing.static
    recent = {
        "At": ["2026-06-01 04:00", "2026-06-01 06:00"],
        "Heat": [5, None],
        "Size": ["small"] * 2,
    }
    stream = bnq.Engine(learnt).track_stream(recent, "Heat", ahead=1)
    expected = [5.0]
    for hour in (5, 6, 7):
        expected.append(0.8 * expected[-1] + course[hour])
    assert stream.is_exact
    assert stream.to_table()["mean(Heat)"].to_pylist()[1:] == pytest.approx(expected[2:], abs=0.3)
