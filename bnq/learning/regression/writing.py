"""A regression's parts as a formula, with no more digits than the cases warrant.

Each number that was fitted carries its derivatives by the part's parameters. Reading them off in
the order of the text turns the parameters' covariance into that of the formula's numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import floor, inf, log10
from typing import Self

import numpy as np

from bnq.learning.regression.curves import EXP, IDENTITY, Curve, root_of
from bnq.learning.regression.parts import FittedPart
from bnq.learning.regression.terms import CompleteCases, Parent, ParentFeature
from bnq.model.factors import Floats
from bnq.model.formulas.expression import Expression

_ROUNDING = 0.05  # standard errors: the largest unit of a coefficient's last digit


class Coefficient(float):
    """A fitted number, with its `derivatives` by the parameters from position `start` on."""

    derivatives: Floats
    start: int

    def __new__(cls, value: float, derivatives: Floats, start: int) -> Self:
        estimate = super().__new__(cls, value)
        estimate.derivatives, estimate.start = derivatives, start
        return estimate


def derivatives_of(formula: Expression, parameters: int) -> Floats:
    """A row for each parameter, and a column for each number in the formula."""
    numbers = [part.value for part in formula.walk() if part.operation == "number"]
    matrix = np.zeros((parameters, len(numbers)))
    for column, number in zip(matrix.T, numbers):
        if isinstance(number, Coefficient):
            column[number.start : number.start + len(number.derivatives)] = number.derivatives
    return matrix


def call(operation: str, *arguments: Expression | float) -> Expression:
    return Expression(operation, tuple(map(_expression, arguments)))


def _expression(value: Expression | float) -> Expression:
    """As the parser reads it, a negative number is the negative of a positive one."""
    if isinstance(value, Expression):
        return value
    if value >= 0:
        return Expression("number", (), value if isinstance(value, Coefficient) else float(value))
    if isinstance(value, Coefficient):
        return call("-", Coefficient(-value, -value.derivatives, value.start))
    return call("-", -value)


def finding(parent: Parent, state: int) -> Expression:
    return Expression("finding", (), (parent.name, "=", (parent.states[state],)))


def part_formula(part: FittedPart, rows: CompleteCases, start: int) -> Expression:
    """`start` is the position of the part's first parameter."""
    noise, link = part.noise, part.mean.link
    total = _sum(part.mean, rows, start)
    mean = total if link == IDENTITY else call(link.name, total)
    if noise.floor:
        mean = call("max", mean, noise.floor)
    if noise.family == "binomial":
        share = call("/", call("min", mean, noise.ceiling), noise.constant)
        return call("binomial", noise.constant, share)
    if part.spread is None:
        return call(noise.family, mean)
    start += len(part.mean.terms)

    def power_of_spread(power: int, factor: float = 1.0) -> Coefficient:
        """A factor times a power of the constant spread, as a fitted number."""
        assert part.spread is not None
        value = factor * float(np.exp(power * part.spread.coefficients[0]))
        digits = 3 if rows.weights.sum() < 2000 else 4
        return Coefficient(float(f"{value:.{digits}g}"), np.array([power * value]), start)

    if noise.is_additive:
        is_even = len(part.spread.terms) == 1
        spread = power_of_spread(1) if is_even else call("exp", _sum(part.spread, rows, start))
        freedom = [noise.constant] if noise.family == "student" else []
        return call(noise.family, *freedom, mean, spread)
    if noise.family == "gamma":
        return call("gamma", power_of_spread(-2), call("/", mean, power_of_spread(-2)))
    if noise.family == "negbinomial":
        return call("negbinomial", mean, power_of_spread(-2))
    centre = total if link == EXP else call("log", mean)
    return call("lognormal", call("+", centre, power_of_spread(2, -0.5)), power_of_spread(1))


def _sum(curve: Curve, rows: CompleteCases, start: int) -> Expression:
    """The curve's sum of terms, with its limits. `start` is the position of its first parameter."""
    unscaling = curve.unscaling()
    coefficients = _rounded(curve, rows)
    terms: list[Expression] = []
    for place, (term, value) in enumerate(zip(curve.terms, coefficients.tolist())):
        sign = -1 if value < 0 else 1
        size = Coefficient(abs(value), sign * unscaling[place], start)
        factors = [_factor(factor, rows.parents) for factor in term]
        product = call("*", size, *factors) if factors else _expression(size)
        terms.append(call("-", product) if sign < 0 else product)
    return _limited(call("+", *terms) if terms[1:] else terms[0], *curve.limits)


def _rounded(curve: Curve, rows: CompleteCases) -> Floats:
    """The coefficients as written. Those not yet rounded make up for each rounding (Babai, 1986).

    Without that, terms that nearly repeat each other would need many more digits.
    """
    unscaling = curve.unscaling()
    precision = curve.precision(curve.gram(curve.blocks(curve.designs(rows)))) / curve.dispersion
    scaling = np.linalg.inv(unscaling)
    upper = np.asarray(np.linalg.qr(root_of(precision) @ scaling, "r"))
    exact = unscaling @ curve.coefficients
    rounded = exact.copy()
    for place in reversed(range(len(exact))):
        later, stiffness = slice(place + 1, None), upper[place, place] or 1e-300
        value = exact[place] - upper[place, later] @ (rounded - exact)[later] / stiffness
        unit = min(_ROUNDING / abs(stiffness), max(abs(value) / 100, 1e-3 / abs(stiffness)))
        rounded[place] = round(float(value), -floor(log10(unit)))
    return rounded


def _factor(factor: ParentFeature, parents: Sequence[Parent]) -> Expression:
    parent, origin = parents[factor.parent], factor.origin
    if factor.state is not None:
        return finding(parent, factor.state)
    number = Expression("variable", (), parent.name)
    if factor.is_logarithm:
        limited = _limited(number, factor.low, factor.high)
        return call("log", limited if origin == 1 else call("/", limited, origin))
    shifted = call("+", number, -origin) if origin else number
    return _limited(shifted, *[_difference(end, origin) for end in (factor.low, factor.high)])


def _difference(number: float, origin: float) -> float:
    """Without the digits that only the subtraction brings, as in 0.3 - 0.1."""
    if abs(number) == inf or not number:
        return number - origin
    return round(number - origin, 14 - floor(log10(max(abs(number), abs(origin)))))


def _limited(formula: Expression, low: float, high: float) -> Expression:
    if low > -inf:
        formula = call("max", formula, low)
    return call("min", formula, high) if high < inf else formula
