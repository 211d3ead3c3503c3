"""The distribution of a child about its mean, and the fit of its spread by maximum likelihood."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bnq.learning.regression.curves import EXP, Curve
from bnq.learning.regression.terms import CompleteCases
from bnq.model.factors import Floats
from bnq.model.laws.families import LAWS

_STEP = 1e-3  # of the logarithm of a spread, for a derivative
_MOST_STEPS = 40
_LEAST_RELATIVE, _LEAST_SHARE = 1e-4, 1e-7  # spreads: of a mean, and of the child's own deviation
_LEAST_ROUNDED = 0.4  # a spread, below which rounding would move the mean


class Noise(NamedTuple):
    """A family of random terms. `constant` is Student's degrees of freedom, or a binomial's n.

    The spread of `normal`, `wholenormal` and `student` is in the child's unit. That of `gamma`,
    `lognormal` and `negbinomial` is a share of the mean, and the other families have none.
    """

    family: str
    constant: float = 0.0
    floor: float = 0.0  # under the mean, which most families need to be positive

    @property
    def is_additive(self) -> bool:
        return self.family in ("normal", "wholenormal", "student")

    @property
    def is_count(self) -> bool:
        return LAWS[self.family].is_count

    @property
    def has_spread(self) -> bool:
        return self.family not in ("poisson", "binomial", "bernoulli")

    @property
    def ceiling(self) -> float:
        """Over a binomial's mean, so that no count is impossible."""
        return self.constant - 0.01

    def arguments(self, means: Floats, spreads: Any) -> tuple[Any, ...]:
        """The arguments of the family's law that give these means and spreads."""
        if self.is_additive:
            return (self.constant, means, spreads) if self.family == "student" else (means, spreads)
        means = np.maximum(means, self.floor)
        match self.family:
            case "gamma":
                return spreads**-2, means * spreads**2
            case "lognormal":
                return np.log(means) - spreads**2 / 2, spreads
            case "negbinomial":
                return means, spreads**-2
            case "binomial":
                return self.constant, np.minimum(means, self.ceiling) / self.constant
        return (means,)

    def log_densities(self, child: Floats, means: Floats, spreads: Any) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(LAWS[self.family].log_density(child, *self.arguments(means, spreads)))

    def moments(self, means: Floats, spreads: Any) -> tuple[Floats, Floats]:
        """The mean and the variance."""
        with np.errstate(all="ignore"):
            mean, variance = LAWS[self.family].moments(*self.arguments(means, spreads))
        return mean, np.broadcast_to(variance, mean.shape)

    def spread_derivatives(self, child: Floats, means: Floats, spreads: Any) -> tuple[Any, Any]:
        """The first and second derivative of each row's log density, by the log of its spread."""
        below, centre, above = (
            self.log_densities(child, means, spreads * np.exp(step)) for step in (-_STEP, 0, _STEP)
        )
        return (above - below) / (2 * _STEP), (above - 2 * centre + below) / _STEP**2


NORMAL, WHOLE_NORMAL = Noise("normal"), Noise("wholenormal")


def constant_spread(noise: Noise, rows: CompleteCases, means: Floats) -> Curve:
    """The first guess, by moments. For normal noise it is the best one."""
    if noise.is_additive:
        spread = float(np.sqrt(rows.mean((rows.child - means) ** 2)))
    else:
        means = np.maximum(means, noise.floor)
        squares = rows.mean((rows.child - means) ** 2) / rows.mean(means**2)
        spread = min(float(np.sqrt(squares)), 1.0)
    flat = Curve.flat(EXP, rows)
    return flat._replace(
        coefficients=np.log([max(spread, _least_spread(noise, rows))]), dispersion=1.0
    )


def _least_spread(noise: Noise, rows: CompleteCases) -> float:
    if not noise.is_additive:
        return _LEAST_RELATIVE
    if noise == WHOLE_NORMAL:
        return _LEAST_ROUNDED
    return _LEAST_SHARE * (rows.deviation(rows.child) or abs(rows.mean(rows.child)) or 1)


def fitted_spread(spread: Curve, noise: Noise, rows: CompleteCases, means: Floats) -> Curve:
    """The spread of greatest likelihood, by Fisher scoring with the rows' mean curvature."""
    if noise == NORMAL and len(spread.terms) == 1:
        return constant_spread(noise, rows, means)
    design = (rows.design(spread.terms) - spread.centres) / spread.scales
    gram, least = design.T @ (design * rows.weights[:, None]), np.log(_least_spread(noise, rows))
    coefficients = spread.coefficients
    for _ in range(_MOST_STEPS):
        spreads = np.exp(np.maximum(design @ coefficients, least))
        slopes, curvatures = noise.spread_derivatives(rows.child, means, spreads)
        gradient = (rows.weights * slopes) @ design - coefficients / spread.prior_variances
        precision = spread.precision(gram * max(-rows.mean(curvatures), 1e-3))
        step = np.linalg.solve(precision, gradient)
        coefficients = coefficients + step / max(2 * abs(design @ step).max(), 1)
        if step @ gradient < 1e-4 or coefficients[0] < least:
            break
    return spread._replace(coefficients=np.append(max(coefficients[0], least), coefficients[1:]))
