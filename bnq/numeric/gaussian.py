"""Questions on purely linear Gaussian variables, which are one least-squares problem.

Each variable's noise is a linear function of the unknown variables. The QR decomposition of those
functions gives the square root of the posterior's information matrix. A program gives the same
answers, and those with discrete parents too, but it is far slower.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import erfc, inf, isfinite, log, pi, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.linear import Linear, as_linear
from bnq.model.network import Network
from bnq.query.evidence import Evidence

_MOST_VARIABLES = 1500  # the matrix is dense
_WORST_CONDITION = 1e6  # beyond which it could lose more than six digits
_STANDARD = NormalDist()
_GRID = np.linspace(-4, 4, 400)


class NormalOutcome(NamedTuple):
    """The `FormulaDistribution` of a normal number."""

    mean: float
    sd: float

    def moments(self) -> tuple[float, float, float]:
        return self.mean, self.sd, 0.0

    def probability(self) -> tuple[float, float]:
        return self.mean, 0.0

    def chances(self, cuts: Floats) -> tuple[Floats, Floats]:
        """Each is a difference within the nearer tail, so that a small one keeps its digits."""
        edges = [-inf, *((cuts - self.mean) / (self.sd * sqrt(2))).tolist(), inf]
        doubled = [
            erfc(low) - erfc(high) if low > 0 else erfc(-high) - erfc(-low)
            for low, high in pairwise(edges)
        ]
        return np.array(doubled) / 2, np.zeros(len(doubled))

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        points = [self.mean + self.sd * _STANDARD.inv_cdf(level) for level in levels.tolist()]
        return np.array(points), np.zeros(len(points))

    def weighted_values(self) -> tuple[Floats, Floats]:
        weights = np.exp(-(_GRID**2) / 2)
        return self.mean + self.sd * _GRID, weights / weights.sum()


def normal_posteriors(
    network: Network, evidence: Evidence, formulas: Sequence[Expression]
) -> tuple[list[NormalOutcome], float] | None:
    """The formulas' posteriors, and ln of the density of the findings.

    The result is None unless the question is linear Gaussian, and well enough conditioned.
    """
    asked = [linear for linear in map(as_linear, formulas) if linear]
    has_only_numbers = len(evidence.terms) == len(evidence.numbers) and not evidence.forced
    if not asked or len(asked) < len(formulas) or not has_only_numbers or network.nodes.bounded:
        return None
    seen = {network.variables[node].name: number for node, number in evidence.numbers.items()}
    rules = _rules_above(network, [*seen, *[name for linear in asked for name in linear.slopes]])
    if not rules or len(rules) > _MOST_VARIABLES or len(rules) == len(seen):
        return None
    places = {name: place for place, name in enumerate(n for n in rules if n not in seen)}
    count = len(places)

    # Each row is one variable's noise, in its standard deviations. The last column is constant.
    noises = _matrix([_noise(name, rule) for name, rule in rules.items()], places, seen)
    variances = np.array([rule.variance for rule in rules.values()])
    if not (np.isfinite(noises).all() and np.isfinite(variances).all()):
        return None
    triangle = np.asarray(np.linalg.qr(noises / np.sqrt(variances)[:, None], "r"))
    information_root, diagonal = triangle[:count, :count], abs(triangle.diagonal())
    if not diagonal[:count].all():
        return None
    covariance_root = np.linalg.inv(information_root)
    if not abs(information_root).max() * abs(covariance_root).max() < _WORST_CONDITION:
        return None

    outputs = _matrix(asked, places, seen)
    loadings = outputs[:, :count] @ covariance_root
    means = outputs[:, count] - loadings @ triangle[:count, count]
    sds = np.sqrt((loadings**2).sum(1) + [linear.variance for linear in asked])
    misfit = float(diagonal[count]) if seen else 0.0
    log_evidence = -(misfit * misfit + len(seen) * log(2 * pi) + np.log(variances).sum()) / 2
    log_evidence -= np.log(diagonal[:count]).sum()
    if not (sds.all() and isfinite(log_evidence + sds.sum() + means.sum())):
        return None
    outcomes = list(map(NormalOutcome, means.tolist(), sds.tolist()))
    return outcomes, float(log_evidence) if seen else 0.0


def _rules_above(network: Network, names: list[str]) -> dict[str, Linear] | None:
    """The terms of these variables and their ancestors, if each is linear and has noise."""
    rules: dict[str, Linear] = {}
    while names:
        if (name := names.pop()) not in rules:
            rule = network[name].distribution
            if not (rule and (linear := rule.linear) and linear.variance):
                return None
            rules[name] = linear
            names += linear.slopes
    return rules


def _noise(name: str, rule: Linear) -> Linear:
    """The variable's mean less its value."""
    return Linear(rule.constant, {**rule.slopes, name: -1.0})


def _matrix(rows: Sequence[Linear], places: dict[str, int], seen: dict[str, float]) -> Floats:
    """A column for each unknown variable, and a last one for what is known."""
    matrix = np.zeros((len(rows), len(places) + 1))
    for row, (constant, slopes, _) in enumerate(rows):
        for name, slope in slopes.items():
            if name in seen:
                constant += slope * seen[name]
            else:
                matrix[row, places[name]] = slope
        matrix[row, -1] = constant
    return matrix
