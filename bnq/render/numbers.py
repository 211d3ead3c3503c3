"""Numbers as people read them."""

import math

_SMALLEST_NORMAL = 1e-300


def probability(p: float, log_p: float = -math.inf, digits: int = 4) -> str:
    """Never 0 or 1 unless it is so. `log_p` stands in where `p` is too small for a float."""
    if p < _SMALLEST_NORMAL and log_p > -math.inf:
        exponent, rest = divmod(log_p / math.log(10), 1)
        mantissa, carry = f"{10**rest:.{digits - 2}e}".split("e")
        return f"{mantissa}e{int(exponent) + int(carry)}"
    if p in (0, 1):
        return f"{p:.0f}"
    if p < 0.001:
        return f"{p:.{digits - 2}e}"
    text = f"{p:.{digits}f}"
    return ">0." + "9" * digits if text.startswith("1") else text
