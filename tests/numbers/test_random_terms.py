"""Every distribution against SciPy's, with arguments at and near the ends of what is allowed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bnq
from bnq.model.laws.families import LAWS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

places = st.sampled_from([-1e4, -3.0, 0.0, 0.5, 150.0])
sizes = st.sampled_from([1e-4, 0.3, 1.0, 7.0, 1e4])
shapes = st.sampled_from([0.1, 0.5, 1.0, 2.5, 40.0])
fractions = st.sampled_from([0.0, 1e-9, 0.3, 0.5, 1.0])
peaked = st.builds(
    lambda low, size, at: (low, low + at * size, low + size), places, sizes, fractions
)


def pert(low, mode, high):
    place = (mode - low) / (high - low)
    return stats.beta(1 + 4 * place, 5 - 4 * place, low, high - low)


def rounded_normal(mean, sd):
    counts = np.arange(round(mean) - 100, round(mean) + 101)
    chances = np.diff(stats.norm.cdf(np.append(counts, counts[-1] + 1) - 0.5, mean, sd))
    return stats.rv_discrete(values=(counts, chances))


FAMILIES = {
    "normal": (st.tuples(places, sizes), stats.norm),
    "lognormal": (
        st.tuples(st.sampled_from([-20.0, 0.0, 10.0]), st.sampled_from([0.01, 1.0, 3.0])),
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    ),
    "uniform": (peaked.map(lambda p: p[::2]), lambda low, high: stats.uniform(low, high - low)),
    "triangular": (peaked, lambda a, c, b: stats.triang((c - a) / (b - a), a, b - a)),
    "pert": (peaked, pert),
    "exponential": (st.tuples(sizes), lambda rate: stats.expon(scale=1 / rate)),
    "gamma": (st.tuples(shapes, sizes), lambda shape, scale: stats.gamma(shape, scale=scale)),
    "weibull": (st.tuples(shapes, sizes), lambda k, scale: stats.weibull_min(k, scale=scale)),
    "pareto": (st.tuples(shapes, sizes), lambda shape, scale: stats.pareto(shape, scale=scale)),
    "beta": (st.tuples(shapes, shapes), stats.beta),
    "student": (st.tuples(shapes, places, sizes), stats.t),
    "truncnormal": (
        st.tuples(
            st.sampled_from([-60.0, 0.0, 50.0, 100.0, 150.0, 170.0]),
            st.sampled_from([1.0, 30.0]),
            st.sampled_from([-np.inf, 0.0, 99.0]),
            st.sampled_from([100.0, np.inf]),
        ),
        lambda mean, sd, a, b: stats.truncnorm((a - mean) / sd, (b - mean) / sd, mean, sd),
    ),
    "bernoulli": (st.tuples(fractions), stats.bernoulli),
    "binomial": (st.tuples(st.sampled_from([0, 1, 12, 10_000]), fractions), stats.binom),
    "poisson": (st.tuples(st.sampled_from([0.0, 1e-6, 3.0, 1e5])), stats.poisson),
    "negbinomial": (
        st.tuples(st.sampled_from([1e-6, 3.0, 150.0, 1e4]), shapes),
        lambda mean, shape: stats.nbinom(shape, shape / (shape + mean)),
    ),
    "wholenormal": (
        st.tuples(st.sampled_from([-7.3, 0.1, 130.4]), st.sampled_from([0.3, 1.0, 1.6, 10.0])),
        rounded_normal,
    ),
}


def test_every_distribution_is_checked():
    assert FAMILIES.keys() == LAWS.keys()


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_a_distribution_agrees_with_scipy(name, data):
    arguments = data.draw(FAMILIES[name][0])
    law, truth = LAWS[name], FAMILIES[name][1](*arguments)
    arguments = np.array(arguments, float)
    assert law.is_valid(*arguments)
    shares = np.array([1e-5, 0.01, 0.31, 0.6, 0.98])
    points = truth.ppf(shares)
    near = {"rel": 1e-6, "abs": 1e-9 * np.ptp(points)}
    assert law.quantile(shares, False, *arguments) == pytest.approx(points, **near)
    assert law.quantile(shares, True, *arguments) == pytest.approx(truth.isf(shares), **near)
    assert law.from_normal(stats.norm.ppf(shares), *arguments) == pytest.approx(points, **near)
    z = np.linspace(-4.4, 4.41, 1500)
    for each in (arguments, arguments[:, None] + 0 * z):
        assert law.from_normal(z, *each) == pytest.approx(
            truth.ppf(stats.norm.cdf(z)), rel=1e-5, abs=1e-7 * np.ptp(points)
        )
    last_below = points - 1 if law.is_count else points
    for upper, wanted in ((False, truth.cdf(last_below)), (True, truth.sf(last_below))):
        assert law.tail(points, upper, *arguments) == pytest.approx(wanted, rel=1e-6, abs=1e-12)
    density = truth.logpmf if law.is_count else truth.logpdf
    inner = points[1:-1]
    assert law.log_density(inner, *arguments) == pytest.approx(density(inner), rel=1e-6, abs=1e-6)
    mean, variance = law.moments(*arguments)
    if np.isfinite(truth.mean()) and not (name == "student" and arguments[0] <= 1):
        assert mean == pytest.approx(truth.mean(), rel=1e-7, abs=1e-9)
    else:
        assert not np.isfinite(mean)
    if np.isfinite(truth.var()):
        # SciPy's own variance of a truncated normal loses digits far out in a tail.
        assert variance == pytest.approx(truth.var(), rel=0.02 if name == "truncnormal" else 1e-6)
    else:
        assert not np.isfinite(variance)


@pytest.mark.parametrize(
    ("name", "arguments", "low", "high"),
    [
        ("gamma", (0.5, 3), 0, 2),
        ("lognormal", (1, 2), 40, np.inf),
        ("normal", (0, 1), -np.inf, -6),
        ("beta", (2, 5), 0.1, 0.7),
        ("triangular", (0, 1, 5), 0.5, 3),
    ],
)
def test_the_mean_within_an_interval(name, arguments, low, high):
    truth = FAMILIES[name][1](*arguments)
    wanted = truth.expect(lb=low, ub=high, conditional=True, epsabs=0, epsrel=1e-10, limit=500)
    assert LAWS[name].moments_between(low, high, *arguments)[0] == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(
    ("formula", "mean"),
    [
        ("triangular(0, 0, 6)", 2),
        ("triangular(0, 6, 6)", 4),
        ("truncnormal(150, 1, 0, 100)", 99.98),
    ],
)
def test_the_mean_of_a_term_at_the_end_of_its_arguments(formula, mean):
    engine = bnq.Engine(bnq.from_dict({"variables": {"X": {"formula": formula}}}))
    assert engine.query("E(X)").mean == pytest.approx(mean, abs=1e-4)


def test_a_count_too_large_for_a_float_is_refused():
    with pytest.raises(bnq.QueryError):
        bnq.Engine(bnq.load("asia")).query("E(bernoulli(0.5) - poisson(1e308))")
