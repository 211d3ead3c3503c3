"""The family of each random term, by its name in a formula. Importing this loads SciPy."""

from bnq.model.laws import continuous, counts
from bnq.model.laws.law import NORMAL, TRUNCATED_NORMAL, Law

LAWS: dict[str, Law] = {
    "normal": NORMAL,
    "lognormal": continuous.Lognormal(),
    "uniform": continuous.Uniform(),
    "triangular": continuous.Triangular(),
    "pert": continuous.Pert(),
    "exponential": continuous.Exponential(),
    "gamma": continuous.Gamma(),
    "weibull": continuous.Weibull(),
    "pareto": continuous.Pareto(),
    "beta": continuous.BETA,
    "student": continuous.Student(),
    "truncnormal": TRUNCATED_NORMAL,
    "bernoulli": counts.Bernoulli(),
    "binomial": counts.Binomial(),
    "poisson": counts.Poisson(),
    "negbinomial": counts.NegativeBinomial(),
    "wholenormal": counts.WholeNormal(),
}
