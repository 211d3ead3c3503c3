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


def are_same_probabilities(old: Floats, new: Floats) -> bool:
    """They agree to three significant digits, and to six decimals or to all that one has."""
    differences = abs(old - new)
    if (differences > _MOST_RELATIVE * np.maximum(old, new)).any():
        return False
    return bool(differences.max(initial=0) <= max(_rounding_of(old), _rounding_of(new)))


def _rounding_of(table: Floats) -> float:
    """Numbers with up to three decimals were probably chosen, and not rounded."""
    for decimals in (3, 4, 5):
        if (abs(table.round(decimals) - table) < 1e-12).all():
            return _SIX_DECIMALS if decimals == 3 else 0.51 * 10.0**-decimals
    return _SIX_DECIMALS


def is_same_number(old: float, new: float) -> bool:
    """To six significant digits. Large numbers, such as dates, must agree to four decimals too."""
    return isclose(old, new, rel_tol=1e-12) or (
        isclose(old, new, rel_tol=5e-6) and abs(old - new) <= 1e-4
    )


def are_same_numbers(old: Sequence[float] | Floats, new: Sequence[float] | Floats) -> bool:
    return len(old) == len(new) and all(map(is_same_number, old, new))
