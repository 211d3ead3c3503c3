"""Formulas that only add and scale their variables."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from bnq.model.formulas.expression import Expression


class Linear(NamedTuple):
    """A constant, plus a multiple of each variable, plus normal noise of its own."""

    constant: float
    slopes: dict[str, float]
    variance: float = 0.0


def as_linear(formula: Expression) -> Linear | None:
    """The formula's linear terms, or None if it does anything but add and scale."""
    operation, arguments, value, _ = formula
    if formula.is_constant:
        return Linear(value, {})
    if operation == "variable":
        return Linear(0.0, {value: 1.0})
    if operation == "+":
        return _sum([as_linear(term) for term in arguments])
    if operation == "-":
        return _scaled(as_linear(arguments[0]), -1.0)
    if operation == "/" and arguments[1].is_constant and arguments[1].value:
        return _scaled(as_linear(arguments[0]), 1 / arguments[1].value)
    if operation == "normal" and arguments[1].is_constant and 0 < arguments[1].value < inf:
        sd = arguments[1].value
        return _sum([as_linear(arguments[0]), Linear(0.0, {}, sd * sd)])
    varying = [factor for factor in arguments if not factor.is_constant]
    if operation != "*" or len(varying) != 1:
        return None
    product = as_linear(varying[0])
    for factor in arguments:
        if factor.is_constant:
            product = _scaled(product, factor.value)
    return product


def _sum(terms: list[Linear | None]) -> Linear | None:
    constant, slopes, variance = 0.0, dict[str, float](), 0.0
    for term in terms:
        if term is None:
            return None
        constant, variance = constant + term.constant, variance + term.variance
        for name, slope in term.slopes.items():
            slopes[name] = slopes.get(name, 0.0) + slope
    return Linear(constant, slopes, variance)


def _scaled(term: Linear | None, factor: float) -> Linear | None:
    if term is None:
        return None
    slopes = {name: slope * factor for name, slope in term.slopes.items()}
    return Linear(term.constant * factor, slopes, term.variance * factor * factor)
