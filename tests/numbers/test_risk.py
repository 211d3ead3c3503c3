"""What a risk model asks: quantiles, compound sums, means by condition, and histograms."""

import json
from math import exp, inf

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bnq
from bnq.model.formulas.expression import RANDOM_TERMS
from tests.numbers.models import assert_close, assert_exact, engine_of
from tests.numbers.test_random_terms import FAMILIES


@pytest.fixture(scope="module")
def losses():
    return engine_of(
        Control={"states": ["weak", "strong", "perfect"], "p": [0.4, 0.6, 0]},
        Events="poisson(if(Control=weak, 4, 1))",
        Loss="sum(Events, gamma(2, 50))",
    )


def chance_of_more(loss):
    """Given n events, the loss is one gamma term."""
    counts = np.arange(1, 60)
    chances = 0.4 * stats.poisson.pmf(counts, 4) + 0.6 * stats.poisson.pmf(counts, 1)
    return chances @ stats.gamma.sf(loss, 2 * counts, scale=50)


def test_a_random_number_of_losses(losses):
    assert_close(losses.query("E(Loss)"), 220)
    assert_close(losses.query("P(Loss=0)"), 0.4 * exp(-4) + 0.6 * exp(-1))
    for loss in (300, 1500):
        assert_close(losses.query(f"P(Loss>{loss})"), chance_of_more(loss))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_a_simulated_quantile(losses, level):
    answer = losses.query(f"Q({level}, Loss)")
    low, high = answer.value - 5 * answer.stderr, answer.value + 5 * answer.stderr
    assert chance_of_more(high) < 1 - level < chance_of_more(low)
    assert answer.stderr < 0.03 * answer.value


@pytest.mark.parametrize(
    ("formula", "law"),
    [
        ("pareto(1.5, 10)", stats.pareto(1.5, scale=10)),
        ("student(1, 2, 3)", stats.cauchy(2, 3)),
        ("pert(0, 1, 4)", stats.beta(2, 4, scale=4)),
        ("10 - 2 * exponential(1)", stats.weibull_max(1, 10, 2)),
        ("poisson(3)", stats.poisson(3)),
    ],
)
def test_the_quantiles_of_one_term_are_exact(formula, law):
    engine = engine_of(X=formula)
    for level in (0.1, 0.6, 0.999999):
        assert_exact(engine.query(f"Q({level}, X)"), law.ppf(level))


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "bernoulli"])
def test_the_quantiles_of_a_mixture_are_exact(name):
    arguments = {"truncnormal": (2, 3, 1, 9), "binomial": (9, 0.4)}.get(name, (2, 3, 5))
    arguments = arguments[: RANDOM_TERMS[name].count(",") + 1]
    term, law = f"{name}({', '.join(map(str, arguments))})", FAMILIES[name][1](*arguments)
    engine = engine_of(
        G={"states": ["a", "b"], "p": [0.3, 0.7]}, X=f"if(G=a, {term}, normal(2, 4))"
    )
    for level in (0.01, 0.45, 0.99):
        answer = engine.query(f"Q({level}, X)")
        points = answer.value + np.array([-1e-7, 1e-7])
        below, above = 0.3 * law.cdf(points) + 0.7 * stats.norm.cdf(points, 2, 4)
        assert answer.exact
        assert below < level < above


def test_a_mean_for_each_state_of_a_condition(losses):
    answer = losses.query("E(Loss | Control)").to_dict()
    weak, strong, perfect = answer["rows"]
    assert (answer["kind"], answer["exact"]) == ("table", False)
    for row, rate in ((weak, 4), (strong, 1)):
        assert row["mean"] == approx(100 * rate, abs=5 * row["stderr"])
        assert row["sd"] == approx((rate * 6 * 50**2) ** 0.5, rel=0.03)
    assert (perfect["assignment"], perfect["mean"]) == ({"Control": "perfect"}, None)


def test_a_sum_draws_its_terms_afresh_but_not_its_variables():
    answer = engine_of(X="normal(1, 1)").query("E(sum(3, normal(X, 2)))")
    assert (answer.mean, answer.sd**2) == approx((3, 9 * 1 + 3 * 4))


def test_a_long_sum_of_discrete_values_is_exact():
    loans = {f"L{n}": {"values": [0, 7], "p": [0.98, 0.02]} for n in range(150)}
    engine = engine_of(**loans, Total=" + ".join(loans))
    assert_exact(engine.query("P(Total>70)"), stats.binom(150, 0.02).sf(10))


def test_a_histogram_follows_the_posterior():
    engine = engine_of(X="lognormal(8, 2)")
    for finding in ("X>0", "X>1e6"):
        answer = engine.query("P(X)", finding)
        shares = [*answer.marginals["X"].values()]
        assert 8 <= len(shares) <= 16
        assert (sum(shares), max(shares) < 0.35) == (approx(1), True)
    law, answer = stats.lognorm(2, scale=exp(8)), engine.query("P(X)")
    for name, p in [*answer.marginals["X"].items()][1:-1]:
        assert p == approx(np.diff(law.cdf([*map(float, name.split(" to "))]))[0])
    summary = answer.summaries["X"]
    assert (summary.mean, summary.sd) == approx((law.mean(), law.std()))
    assert summary.quantiles == approx({level: law.ppf(level) for level in (0.05, 0.5, 0.95)})


def test_a_moment_that_does_not_exist_is_not_given():
    engine = engine_of(Wild="pareto(0.9, 1)", Heavy="pareto(1.5, 1)")
    with pytest.raises(bnq.UnreliableError, match="has no mean"):
        engine.query("E(Wild)")
    heavy = engine.query("E(Heavy)")
    assert (heavy.mean, heavy.sd) == (approx(3), None)
    assert_exact(engine.query("E(min(Heavy, 100))"), 2.8)


def test_a_mean_whose_error_overflows_is_refused():
    engine = engine_of(X="student(3, 0, 20)", Y="normal(0, exp(min(X, 400)))")
    with pytest.raises(bnq.UnreliableError, match="does not settle on a mean"):
        engine.query("E(Y)")


def test_the_command_heads_each_kind_of_answer(bnq_cli):
    queries = "E(Total)", "P(Reading>95)"
    exact, estimate = map(
        json.loads, bnq_cli("query", "repair", *queries, "--json").stdout.splitlines()
    )
    assert exact["mean"] == approx(318.5 + 80 * (0.795 + 0.205 * exp(2.125)))
    assert (exact["exact"], "stderr" in exact) == (True, False)
    assert (estimate["exact"], estimate["method"]) == (False, "simulation")
    assert 0 < estimate["stderr"] <= min(0.003, 0.03 * estimate["p"])
    refused = bnq_cli("query", "repair", "P(Reading>95)", "--method", "exact")
    assert (refused.exit_code, "has no exact answer" in refused.stderr) == (4, True)


@pytest.mark.parametrize("query", ["P(X, G)", "P(G | X)", "P(G=a, X)", "P(X>0, X)", "E(X | X)"])
def test_a_number_without_states_has_no_rows(query):
    engine = engine_of(X="normal(0, 1)", G={"states": ["a", "b"], "p": [0.5, 0.5]})
    with pytest.raises(bnq.QueryError, match="X is a number and has no states"):
        engine.query(query)


def test_a_continuous_number_has_no_probability_but_its_range_does():
    with pytest.raises(bnq.QueryError, match="Ask for an interval"):
        engine_of(X="normal(0, 1)").query("P(X=1)")
    engine = engine_of(X={"formula": "normal(0, 1)", "ranges": [-inf, 0, inf]})
    assert_exact(engine.query("P(X=1)"), 0.5)


@pytest.mark.parametrize(
    ("typed", "heading"),
    [
        ("P(Temp=96 | Temp=95)", "P(Temp=90 to 150 | Temp=95)"),
        ("E(Temp | Temp!=95)", "E(Temp | Temp!=90 to 150)"),
        ("P(Temp in {25, 95})", "P(Temp in {20 to 60, 90 to 150})"),
        ("P(Parts | Temp=25 or Parts=500)", "P(Parts | Temp=20 to 60 or Parts=500)"),
    ],
)
def test_a_number_that_stands_for_its_range_is_headed_so(repair, typed, heading):
    assert repair.query(typed).to_dict() == repair.query(heading).to_dict()
