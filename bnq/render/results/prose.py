"""Small pieces of text that several kinds of result share."""

import math
from collections.abc import Sequence

from bnq.errors import listing
from bnq.methods import METHODS
from bnq.query.answers import Answer, Interval, Sampling
from bnq.render.numbers import probability

INTERVAL_TITLE = "95% from the data"
_EXACT_DIGITS = 12


def amount(value: float, digits: int = 4) -> str:
    """Any number, to some significant digits, with no exponent for sums of money."""
    return f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value + 0:,.{digits}g}"


def interval_text(interval: Interval, is_chance: bool = False) -> str:
    """With enough digits to tell its ends apart."""
    low, high = interval
    size = 1.0 if is_chance else max(abs(low), abs(high))
    digits = min(max(math.ceil(math.log10(size / (high - low))) + 1, 3), 8) if low < high else 3
    if is_chance:
        return " to ".join(
            probability(end, digits=digits if low > 0.001 else 3) for end in interval
        )
    return " to ".join(amount(end, digits) for end in interval)


def large_count(log10: float) -> str:
    """A whole number, given by its logarithm since it may have thousands of digits."""
    if log10 < _EXACT_DIGITS:
        return f"{round(10**log10):,}"
    mantissa, carry = f"{10 ** (log10 % 1):.1e}".split("e")
    return f"{mantissa}e+{int(log10) + int(carry)}"


def given_text(findings: Sequence[str]) -> str:
    """The end of a title: " given A=a, B=b", or nothing."""
    return f" given {listing(findings)}" if findings else ""


def provenance(answer: Answer) -> str:
    """Whether the answer is exact and, if not, what it rests on."""
    name, sampling = METHODS[answer.method].title, answer.sampling
    if sampling is None:
        return f"exact, by {name}" if answer.is_from_tables else "exact"
    return estimated(
        sampling, "exact posterior sampling" if METHODS[answer.method].is_exact else name
    )


def with_error(text: str, stderr: float | None) -> str:
    return f"{text} {error_text(stderr)}" if stderr else text


def error_text(stderr: float | None) -> str:
    return f"± {amount(stderr, 2)}" if stderr else ""


def estimated(sampling: Sampling, name: str = "simulation") -> str:
    """A detail for a heading."""
    facts = [f"{sampling.samples:,} sample{'s' * (sampling.samples > 1)}"]
    if sampling.drawn is not None:
        facts[0] += f" kept of {sampling.drawn:,} drawn"
    if round(sampling.ess) != sampling.samples:
        facts.append(f"{sampling.ess:,.0f} effective")
    if sampling.r_hat is not None:
        facts.append(f"R-hat {sampling.r_hat:.3f}")
    return f"estimate, by {name}: {', '.join(facts)}, seed {sampling.seed}"


def assuming(clauses: Sequence[str]) -> list[str]:
    """Details for a heading."""
    return [f"assumes {clause}" for clause in clauses]
