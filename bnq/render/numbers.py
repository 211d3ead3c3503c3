"""Numbers as people read them."""

import math

SMALLEST_WITHOUT_EXPONENT = 0.001
LARGEST_LOG = 700  # exp() of a much larger number overflows
_SMALLEST_NORMAL = 1e-300


def probability(p: float, log_p: float = -math.inf, digits: int = 4) -> str:
    """A probability as text, which reads 0 or 1 only if it is exactly so.

    `log_p` is used where `p` is too small for a float.
    """
    if p < _SMALLEST_NORMAL and log_p > -math.inf:
        exponent, fraction = divmod(log_p / math.log(10), 1)
        # Rounding can take the mantissa to 10, which carries 1 into the exponent.
        mantissa, carry = f"{10**fraction:.{digits - 2}e}".split("e")
        return f"{mantissa}e{int(exponent) + int(carry)}"
    if p in (0, 1):
        return f"{p:.0f}"
    if p < SMALLEST_WITHOUT_EXPONENT:
        return f"{p:.{digits - 2}e}"
    text = f"{p:.{digits}f}"
    if text.startswith("1"):
        return ">0." + "9" * digits
    return text
