"""Comparisons of a variable with a number, which the variable's range alone often settles."""

from __future__ import annotations

from math import inf

import numpy as np

from bnq.model.factors import Floats
from bnq.model.formulas.expression import (
    Expression,
    compared,
)
from bnq.model.variables import Variable

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}


def threshold_of(comparison: Expression) -> tuple[str, str, float] | None:
    """The variable's name, the sign and the number, if it is a comparison such as `X > 5`."""
    operation, (left, right) = comparison.operation, comparison.arguments
    if left.is_constant:
        operation, left, right = _MIRRORED[operation], right, left
    is_plain = left.operation == "variable" and right.is_constant
    return (left.value, operation, right.value) if is_plain else None


def settled_by_range(variable: Variable, operation: str, threshold: float) -> Floats:
    """For each range, 1 or 0 if the comparison holds or fails throughout it, and otherwise NaN."""
    scale = variable.scale
    assert scale is not None
    low, high = scale.ends()
    if variable.gives_number:  # the outermost ranges also take what falls outside them
        low, high = np.where(low == low.min(), -inf, low), np.where(high == high.max(), inf, high)
    elif scale.is_whole:
        law, *arguments = scale.spread()
        low, high = law.support(*arguments)
    with np.errstate(invalid="ignore"):
        is_above, is_below = low > threshold, high < threshold
        if not scale.is_whole or variable.gives_number:
            # A range never holds its upper edge. Its lower edge matters only to ">" and the like,
            # and only if a formula can give that very number with a probability above 0.
            is_below |= (high == threshold) & (low < high)
            if operation in (">=", "<") or variable.nature == "smooth" or not variable.gives_number:
                is_above |= (low == threshold) & (low < high)
        elif operation not in ("=", "!="):
            is_above |= (low == threshold) & (operation in (">=", "<"))
            is_below |= (high == threshold) & (operation in ("<=", ">"))
        truths = np.where(is_above, compared(operation, 1.0, 0.0), np.nan)
        truths = np.where(is_below, compared(operation, 0.0, 1.0), truths)
        settled: Floats = np.where(low == high, compared(operation, low, threshold), truths)
    return settled
