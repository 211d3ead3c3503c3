"""Numbers that are partly certain and partly continuous, against sums and integrals by hand."""

from math import exp

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import gamma, lognorm, norm, poisson

import bnq
from bnq.errors import QueryError, UnreliableError

COIN = "{states: [y, n], p: [0.4, 0.6]}"


@pytest.fixture
def ask(tmp_path):
    def answer(query, **variables):
        lines = [
            f"  {name}: " + (text if text.startswith("{") else f'{{formula: "{text}"}}')
            for name, text in variables.items()
        ]
        path = tmp_path / "model.yaml"
        path.write_text("\n".join(["variables:", *lines]))
        return bnq.Engine(bnq.load(path)).query(query).to_dict()

    return answer


def assert_share(answer, weights):
    """The first weight is that of the event."""
    assert abs(answer["p"] - weights[0] / sum(weights)) < 5 * answer["stderr"] < 0.02


def test_a_seen_total_of_losses_that_may_not_occur(ask):
    model = {"A": "bernoulli(0.3) * lognormal(0, 1)", "B": "if(K=y, exponential(1), 0)"}
    both = quad(lambda a: lognorm.pdf(a, 1) * exp(a - 2), 0, 2)[0]
    weights = [0.3 * 0.6 * lognorm.pdf(2, 1), 0.7 * 0.4 * exp(-2), 0.3 * 0.4 * both]
    assert_share(ask("P(K=n | S=2)", K=COIN, S="A + B", **model), weights)
    assert ask("P(K=n | S=0)", K=COIN, S="A + B", **model)["p"] == pytest.approx(1)


def test_a_seen_total_of_floored_numbers(ask):
    both = quad(lambda a: norm.pdf(a) * norm.pdf(1 - a, 0, 2), 0, 1)[0]
    answer = ask("P(B=0 | S=1)", A="max(normal(0, 1), 0)", B="max(normal(0, 2), 0)", S="A + B")
    assert_share(answer, [norm.pdf(1) / 2, norm.pdf(1, 0, 2) / 2, both])


def test_a_seen_total_of_two_random_sums(ask):
    first, second = np.mgrid[:30, :30].reshape(2, -1)[:, 1:]
    weights = poisson.pmf(first, 1) * poisson.pmf(second, 0.5) * gamma.pdf(2, first + second)
    answer = ask(
        "P(N=0 | S=2)",
        N="poisson(0.5)",
        S="sum(poisson(1), exponential(1)) + sum(N, exponential(1))",
    )
    assert_share(answer, [weights[second == 0].sum(), weights[second > 0].sum()])


def test_a_seen_total_of_ranges_that_hold_a_point(ask):
    part = "{ranges: [0, 0, 2], p: [0.5, 0.5]}"
    assert_share(ask("P(B<=0 | S=1)", A=part, B=part, S="A + B"), [1 / 2, 1 / 2, 1 / 4])


@pytest.mark.parametrize(
    "formula",
    [
        "if(K=y, X * exp(X), normal(0, 1))",
        "min(2 ^ X, exponential(1))",
        "sum(poisson(2), bernoulli(0.3) * exponential(1))",
    ],
)
def test_a_number_that_only_some_cases_can_be_solved_for_is_refused(ask, formula):
    with pytest.raises(UnreliableError, match=r"Y was seen .* narrow interval"):
        ask("P(K=y | Y=1)", K=COIN, X="normal(0, 1)", Y=formula)


def test_an_atom_outweighs_the_cases_that_cannot_be_solved_for(ask):
    answer = ask("P(K=y | Y=0)", K=COIN, X="normal(0, 1)", Y="if(K=y, 2 ^ X, 0)")
    assert answer["p"] == 0


def test_rounding_hides_no_count(ask):
    a, b = np.array([7, 5, 3, 1]), np.arange(4)
    weights = poisson.pmf(a, 3) * poisson.pmf(b, 5)
    answer = ask("E(A | T=0.7)", A="poisson(3)", B="poisson(5)", T="0.1 * A + 0.2 * B")
    assert answer["exact"]
    assert answer["mean"] == pytest.approx(a @ weights / weights.sum())


@pytest.mark.parametrize(("level", "value"), [(0.9, 1), (0.3, norm.ppf(0.3))])
def test_quantiles_of_a_capped_normal(ask, level, value):
    assert ask(f"Q({level}, Y)", Y="min(normal(0, 1), 1)")["value"] == pytest.approx(value)


def test_a_missing_mean_is_not_blamed_on_an_open_range(ask):
    model = {
        "P": "{ranges: [0, 50, inf], p: [0.5, 0.5]}",
        "A": "{states: [y, n], p: {P>25: y, else: n}}",
        "X": "student(1, 0, 1)",
    }
    with pytest.raises(UnreliableError, match="has no mean"):
        ask("E(X | A=y)", **model)
    with pytest.raises(QueryError, match="needs the spread of P"):
        ask("E(P | A=y)", **model)


def test_a_normal_without_noise_is_not_dropped_from_a_total(ask):
    model = {"Z": "normal(3, if(K=y, 0, 1))", "L": "if(K=y, lognormal(0, 1), 0)"}
    with pytest.raises(UnreliableError, match="narrow interval"):
        ask("P(K=y | S=4)", K=COIN, S="Z + L", **model)


@pytest.mark.parametrize("share", [0.1, 0.3, 0.7, 0.9])
def test_a_quantile_on_a_gap_is_its_lower_end(ask, share):
    coin = f"{{states: [y, n], p: [{share}, rest]}}"
    answer = ask(f"Q({share}, U)", K=coin, U="if(K=y, uniform(0, 1), uniform(3, 4))")
    assert answer["value"] == pytest.approx(1)


def test_a_seen_product_of_factors_that_may_be_zero(ask):
    model = {"A": "bernoulli(0.5) * uniform(0, 1)", "B": "bernoulli(0.5) * uniform(0, 1)"}
    answer = ask("P(A>0.5 | S=0.25)", S="A * B", **model)
    assert_share(answer, [np.log(1 / 0.5), np.log(0.5 / 0.25)])
