"""Collecting like terms, so that `X + X` becomes `2 * X`, and `X * X` becomes `X^2`.

An operation can be solved for an operand only if the others do not depend on the same number.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from bnq.model.formulas.expression import Expression, applied, number
from bnq.model.formulas.linear import as_linear


def with_like_terms_collected(formula: Expression, is_free: Callable[[str], bool]) -> Expression:
    """A sum or a product in which the free variables' like operands are merged.

    The other operands stay the very same objects, since `Atoms` knows them by their identity. So
    does the formula, if it has nothing to merge.
    """
    if formula.operation not in ("+", "*"):
        return formula
    is_sum = formula.operation == "+"
    read = _as_multiple if is_sum else _as_power
    readings = [read(operand) for operand in formula.arguments]
    mentions = Counter(reading[0] for reading in readings if reading)
    totals = {name: 0.0 for name, count in mentions.items() if count > 1 and is_free(name)}
    for name, amount in filter(None, readings):
        if name in totals:
            totals[name] += amount
    totals = {name: total for name, total in totals.items() if total}  # X - X cannot be solved.
    if not totals:
        return formula
    operands = [
        operand
        for operand, reading in zip(formula.arguments, readings)
        if not (reading and reading[0] in totals)
    ]
    for name, total in totals.items():
        operands.append(
            applied("*" if is_sum else "^", Expression("variable", (), name), number(total))
        )
    return formula.with_arguments(operands)


def _as_multiple(term: Expression) -> tuple[str, float] | None:
    """The variable and its factor, if the term is no more than that."""
    linear = as_linear(term)
    if linear is None or term.is_random or linear.constant or len(linear.slopes) != 1:
        return None
    return next(iter(linear.slopes.items()))


def _as_power(factor: Expression) -> tuple[str, float] | None:
    """The variable and its exponent, if the factor is a variable to a positive whole power."""
    if factor.operation == "variable":
        return factor.value, 1.0
    if factor.operation == "^":
        base, exponent = factor.arguments
        is_whole = exponent.is_constant and exponent.value > 0 and exponent.value % 1 == 0
        if base.operation == "variable" and is_whole:
            return base.value, exponent.value
    return None
