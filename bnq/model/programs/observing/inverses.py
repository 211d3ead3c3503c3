"""The inverses of the functions of one argument that a seen number can be traced through."""

from __future__ import annotations

from collections.abc import Callable
from math import log

from bnq.model.formulas.expression import Expression, applied, number

Transform = Callable[[Expression], Expression]
# For each function of one argument: its inverse at y, and the slope of that inverse.
INVERSES: dict[str, tuple[Transform, Transform]] = {
    "-": (lambda y: applied("-", y), lambda y: number(1)),
    "exp": (lambda y: applied("log", y), lambda y: applied("/", number(1), y)),
    "log": (lambda y: applied("exp", y), lambda y: applied("exp", y)),
    "log10": (
        lambda y: applied("^", number(10), y),
        lambda y: applied("*", number(log(10)), applied("^", number(10), y)),
    ),
    "logistic": (
        lambda y: applied("log", applied("/", y, _one_minus(y))),
        lambda y: applied("/", number(1), applied("*", y, _one_minus(y))),
    ),
}


def _one_minus(y: Expression) -> Expression:
    return applied("+", number(1), applied("-", y))
