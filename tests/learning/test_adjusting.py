"""An effect on a learnt structure is right within its interval, or it is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnq
from bnq.learning.structure.scores import Sample
from bnq.learning.structure.trends import TrendTests

ON_CHANCE = "P(Y=1 | do(T=1)) - P(Y=1 | do(T=0))"
ON_MEAN = "E(Y | do(T=1)) - E(Y | do(T=0))"


def confounded(seed, is_numeric, rows=1000, effect=0.4, count=8):
    """Cases in which many weak confounders all push one way, their tiers, and the true effect."""
    rng = np.random.default_rng(seed)
    if is_numeric:
        causes = rng.normal(size=(rows, count)).round(2)
    else:
        causes = rng.choice([-1, 1], (rows, count))
    frame = pd.DataFrame(causes, columns=[f"X{number}" for number in range(count)])
    tiers, push = [list(frame), ["T"], ["Y"]], causes.sum(1)
    frame["T"] = (rng.random(rows) < expit(0.25 * push)).astype(int)
    if is_numeric:
        frame["Y"] = effect * frame["T"] + 0.12 * push + rng.normal(size=rows)
        return frame, tiers, effect
    frame["Y"] = (rng.random(rows) < expit(effect * frame["T"] + 0.25 * push)).astype(int)
    return frame, tiers, np.mean(expit(effect + 0.25 * push) - expit(0.25 * push))


@pytest.mark.parametrize(("is_numeric", "effect"), [(False, 0.4), (False, 0.1), (True, 0.2)])
def test_intervals_hold_an_effect_with_many_weak_confounders(is_numeric, effect):
    held = 0
    for seed in range(20):
        frame, tiers, truth = confounded(
            seed, is_numeric, effect=effect, count=5 if is_numeric else 6
        )
        engine = bnq.Engine(bnq.learn(frame, tiers=tiers))
        low, high = engine.query(ON_MEAN if is_numeric else ON_CHANCE).data_interval
        held += low < truth < high
    assert held >= 17


def test_a_measurement_in_a_later_tier_agrees_with_least_squares():
    frame, tiers, _ = confounded(0, True, count=4)
    design = np.column_stack([frame[["T", *tiers[0]]], np.ones(len(frame))])
    slope = np.linalg.lstsq(design, frame["Y"])[0][0]
    network = bnq.learn(frame, tiers=tiers, bootstrap=3)
    assert bnq.Engine(network).query(ON_MEAN).value == pytest.approx(slope, abs=0.01)
    found_again = dict(zip(network["Y"].parents, network["Y"].notes.learnt.found_again))
    assert len(found_again) == 5 and found_again["T"] == (1, 1)


def test_a_confounder_is_kept_for_its_arrow_to_the_treatment_alone():
    frame, tiers, _ = confounded(0, False, count=1)
    frame["T"] = np.where(np.arange(1000) % 3, frame["X0"] > 0, frame["T"]).astype(int)
    frame["Y"] = np.arange(1000) % 2
    frame["Idle"] = np.arange(1000) // 2 % 2
    tiers[0].append("Idle")
    assert set(bnq.learn(frame, tiers=tiers)["Y"].parents) == {"T", "X0"}
    assert bnq.learn(frame, tiers=tiers, forbid=[("X0", "Y")])["Y"].parents == ("T",)


def test_an_effect_is_refused_where_a_confounder_found_no_room(tmp_path):
    frame, tiers, _ = confounded(0, False)
    bnq.save(bnq.learn(frame, tiers=tiers, max_parents=3), tmp_path / "small.yaml")
    network = bnq.load(tmp_path / "small.yaml")
    assert len(network["Y"].parents) == 3
    for refused in (network, bnq.fit(frame, network)):
        with pytest.raises(bnq.QueryError, match=r"lacks X\d -> Y.*`max_parents`"):
            bnq.Engine(refused).query(ON_CHANCE)
    assert bnq.Engine(network).query("P(Y=1 | T=1)").p > 0.5


def test_without_tiers_an_effect_is_refused_until_its_confounders_are_required():
    frame, tiers, truth = confounded(1, False, rows=2000)
    arrows = [("T", "Y"), *[(name, "T") for name in tiers[0]]]
    with pytest.raises(bnq.QueryError, match=r"lacks X\d -> Y"):
        bnq.Engine(bnq.learn(frame, require=arrows)).query(ON_CHANCE)
    network = bnq.learn(frame, require=[*arrows, *[(name, "Y") for name in tiers[0]]])
    low, high = bnq.Engine(network).query(ON_CHANCE).data_interval
    assert low < truth < high


def test_an_effect_without_a_path_is_refused_unless_the_outcome_comes_first():
    frame, _, _ = confounded(0, False, effect=0.1, count=0)
    with pytest.raises(bnq.QueryError, match=r"no path from T to Y.*`require`"):
        bnq.Engine(bnq.learn(frame)).query(ON_CHANCE)
    engine = bnq.Engine(bnq.learn(frame, tiers=["Y", "T"]))
    assert engine.query(ON_CHANCE).value == pytest.approx(0)


def test_a_true_graph_is_seldom_said_to_miss_an_arrow():
    """Two children share an interaction of their parents, and a third variable is rare."""
    alarms = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        a, b, noise, other_noise = rng.random((4, 2000)) < [[0.5], [0.5], [0.1], [0.1]]
        codes = np.array([a, b, a ^ b ^ noise, a ^ b ^ other_noise, rng.random(2000) < 0.003])
        tests = TrendTests(Sample(codes.astype(np.uint8), [2] * 5), [False] * 5, 0)
        alarms += len(tests.missing_arrows([[], [], [0, 1], [0, 1], []]))
        assert (2, 3) in tests.missing_arrows([[], [], [0, 1], [0], []])
    assert alarms <= 0.05 * 5 * 40
