"""A variable's fitted numbers as one vector: its rows, or else the numbers in its formula."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bnq.model.factors import Floats
from bnq.model.formulas.expression import OPERATIONS, Expression, applied
from bnq.model.normalising import joined, parted
from bnq.model.variables import Variable


def fitted_numbers(variable: Variable) -> Floats:
    distribution = variable.distribution
    if distribution and distribution.formula:
        return np.array([p.value for p in distribution.formula.walk() if p.operation == "number"])
    return joined([np.empty(0), *[group.rows for group in variable.row_groups()]])


def with_fitted_numbers(variable: Variable, numbers: Floats) -> Variable:
    """A gate or a formula then needs its tables made again, as `Network.replace` does."""
    distribution = variable.distribution
    if distribution and distribution.formula:
        formula = _with_numbers(distribution.formula, iter(numbers.tolist()))
        return variable._replace(distribution=distribution.with_formula(formula))
    return variable.with_rows(iter(parted(numbers, [g.rows for g in variable.row_groups()])))


def checksum(variable: Variable) -> Floats:
    """A weighted sum of the fitted numbers. Unlike a hash, it survives their rounding in a file."""
    numbers = fitted_numbers(variable)
    total = np.arcsinh(numbers) @ np.cos(np.arange(len(numbers)) ** 1.5)
    return np.array([len(numbers), round(float(total), 8)])


def _with_numbers(formula: Expression, numbers: Iterator[float]) -> Expression:
    if formula.operation == "number":
        number = next(numbers)
        return formula if number == formula.value else formula._replace(value=number)
    arguments = [_with_numbers(part, numbers) for part in formula.arguments]
    if formula.operation in OPERATIONS:
        return applied(formula.operation, *arguments, position=formula.position)
    return formula.with_arguments(arguments)
