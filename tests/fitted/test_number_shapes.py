"""Heavy tails and rounded measurements are answered within their intervals."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bnq

TAILS = {"lognormal": stats.lognorm(1), "pareto": stats.pareto(2.5), "student": stats.t(3)}
ROOT, CHILD = "{G: {}, X: {}}", "{G: {}, X: {parents: [G]}}"


@pytest.fixture
def fitted(tmp_path):
    def engine_for(variables, numbers, is_second):
        (tmp_path / "structure.yaml").write_text(f"variables: {variables}")
        table = {"X": numbers, "G": np.where(is_second, "b", "a")}
        bnq.save(bnq.fit(table, tmp_path / "structure.yaml"), tmp_path / "model.yaml")
        return bnq.Engine(bnq.load(tmp_path / "model.yaml"))

    return engine_for


def holds(engine, query, truth):
    low, high = engine.query(query).data_interval
    return low <= truth <= high


@pytest.mark.parametrize("variables", [ROOT, CHILD], ids=["root", "child"])
@pytest.mark.parametrize(("rows", "tables", "farthest"), [(200, 10, 0.99), (20_000, 3, 0.999)])
def test_intervals_hold_the_truth_far_into_a_tail(fitted, variables, rows, tables, farthest):
    rng, held = np.random.default_rng(0), {}
    for truth in TAILS.values():
        for _ in range(tables):
            numbers, is_second = truth.rvs(rows, random_state=rng), rng.random(rows) < 0.5
            if variables == CHILD:
                numbers = np.where(is_second, 2 * numbers, numbers)
            engine = fitted(variables, numbers, is_second)
            held.setdefault("mean", []).append(holds(engine, "E(X | G=a)", truth.mean()))
            for level in (0.5, farthest):
                value = truth.ppf(level)
                held.setdefault(level, []).append(holds(engine, f"Q({level}, X | G=a)", value))
                held[level].append(holds(engine, f"P(X > {value:.6f} | G=a)", 1 - level))
    assert min(map(np.mean, held.values())) >= 0.8
    assert np.concatenate([*held.values()]).mean() >= 0.88


def test_a_long_tail_keeps_its_quantiles_and_its_spread(fitted):
    rng = np.random.default_rng(0)
    numbers = stats.pareto(1.4).rvs(5000, random_state=rng)
    engine = fitted(ROOT, numbers, rng.random(5000) < 0.5)
    assert engine.query("E(X)").sd == approx(numbers.std(), rel=0.25)
    quantile = engine.query("Q(0.99, X)")
    assert quantile.value == approx(np.quantile(numbers, 0.99), rel=0.1)
    # These order statistics bound the quantile whatever the distribution is.
    ranks = stats.binom(5000, 0.99).interval(0.95)
    assert quantile.data_interval == approx(tuple(np.sort(numbers)[np.int_(ranks)]), rel=0.15)


def test_a_quantile_is_unsure_of_its_place_within_a_range(fitted):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(10):
        engine = fitted(ROOT, rng.random(300), rng.random(300) < 0.5)
        ratios.append(np.ptp(engine.query("Q(0.1, X)").data_interval) / np.sqrt(0.09 / 300))
    assert np.mean(ratios) == approx(2 * 1.96, rel=0.15)


@pytest.mark.parametrize(("mean", "sd"), [(130, 10), (130, 12.5), (170, 3), (-5, 4), (900, 20)])
def test_a_rounded_measurement_has_its_own_spread_and_stays_whole(fitted, mean, sd):
    rng, held = np.random.default_rng(0), []
    above = stats.norm.sf(sd // 1 + 0.5, 0, sd)
    for _ in range(12):
        is_second = rng.random(600) < 0.5
        numbers = rng.normal(np.where(is_second, mean + sd, mean), sd).round()
        engine = fitted(CHILD, numbers, is_second)
        assert engine.query("E(X | G=a)").sd == approx(sd, rel=0.09)
        assert engine.query(f"P(X > {mean} | G=a)").p == approx(
            engine.query(f"P(X >= {mean + 1} | G=a)").p
        )
        held.append(holds(engine, f"P(X > {mean + sd // 1} | G=a)", above))
    assert sum(held) >= 10
