"""Telling a number that a file has rounded from one that was changed.

Tools write six digits, or compute in single precision. But a failure rate of 1e-7 that becomes
2e-7 has changed, so a difference must be small beside the number as well.
"""

from collections.abc import Sequence
from math import isclose

import numpy as np

from bnq.model.factors import Floats

_SIX_DECIMALS = 1e-6
_MOST_RELATIVE = 1e-3
_FLOAT_ROUNDING = 1e-12
_SIX_DIGITS, _FOUR_DECIMALS = 5e-6, 1e-4


def are_same_probabilities(old: Floats, new: Floats) -> bool:
    """Whether they agree to three significant digits, and to all the decimals that are written.

    No more than six decimals count.
    """
    differences = abs(old - new)
    if (differences > _MOST_RELATIVE * np.maximum(old, new)).any():
        return False
    return bool(differences.max(initial=0) <= max(_rounding_of(old), _rounding_of(new)))


def _rounding_of(table: Floats) -> float:
    """How far the entries may have been moved by rounding, judged by their decimals."""

    def has_at_most(decimals: int) -> bool:
        return bool((abs(table.round(decimals) - table) < _FLOAT_ROUNDING).all())

    if not has_at_most(3):  # Numbers with up to three decimals were probably chosen so.
        for decimals in (4, 5):
            if has_at_most(decimals):
                return 0.51 * 10.0**-decimals  # a little over half of the last digit
    return _SIX_DECIMALS


def is_same_number(old: float, new: float) -> bool:
    """Whether they agree to six digits. Large ones, such as dates, need four decimals too."""
    if isclose(old, new, rel_tol=_FLOAT_ROUNDING):
        return True
    return isclose(old, new, rel_tol=_SIX_DIGITS) and abs(old - new) <= _FOUR_DECIMALS


def are_same_numbers(old: Sequence[float] | Floats, new: Sequence[float] | Floats) -> bool:
    return len(old) == len(new) and all(map(is_same_number, old, new))
