"""Small pieces of text that several kinds of result share."""

import math
from collections.abc import Sequence

from bnq.errors import counted, listing
from bnq.methods import METHODS
from bnq.query.answers import Answer, Interval, Sampling
from bnq.render.numbers import SMALLEST_WITHOUT_EXPONENT, probability

INTERVAL_TITLE = "95% from the data"
_EXACT_DIGITS = 12
_LARGEST_WITHOUT_EXPONENT = 1e15
_FEWEST_INTERVAL_DIGITS, _MOST_INTERVAL_DIGITS = 3, 8


def amount(value: float, digits: int = 4) -> str:
    """Any number, to some significant digits. A large one, such as a sum of money, is whole."""
    if 10**digits - 1 <= abs(value) < _LARGEST_WITHOUT_EXPONENT:
        return f"{value:,.0f}"
    return f"{value + 0:,.{digits}g}"  # Adding 0 turns -0.0 into 0.0.


def interval_text(interval: Interval, is_chance: bool = False) -> str:
    """An interval as "low to high", with enough digits to tell its ends apart."""
    low, high = interval
    digits = _FEWEST_INTERVAL_DIGITS
    has_exponent = is_chance and low <= SMALLEST_WITHOUT_EXPONENT
    if low < high and not has_exponent:
        size = 1.0 if is_chance else max(abs(low), abs(high))
        needed = math.ceil(math.log10(size / (high - low))) + 1
        digits = min(max(needed, digits), _MOST_INTERVAL_DIGITS)
    if is_chance:
        return " to ".join(probability(end, digits=digits) for end in interval)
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
    if METHODS[answer.method].is_exact:
        name = "exact posterior sampling"
    return estimated(sampling, name)


def with_error(text: str, stderr: float | None) -> str:
    return f"{text} {error_text(stderr)}" if stderr else text


def one_line(text: str) -> str:
    """A description or a source, without the line breaks that it had in the file."""
    return " ".join(text.split())


def error_text(stderr: float | None) -> str:
    return f"± {amount(stderr, 2)}" if stderr else ""


def estimated(sampling: Sampling, name: str = "simulation") -> str:
    """The words in a heading that say how an estimate was made."""
    facts = [counted(sampling.samples, "sample")]
    if sampling.drawn is not None:
        facts[0] += f" kept of {sampling.drawn:,} drawn"
    if round(sampling.ess) != sampling.samples:
        facts.append(f"{sampling.ess:,.0f} effective")
    if sampling.r_hat is not None:
        facts.append(f"R-hat {sampling.r_hat:.3f}")
    return f"estimate, by {name}: {', '.join(facts)}, seed {sampling.seed}"


def assuming(clauses: Sequence[str]) -> list[str]:
    """The words in a heading that say what an answer assumes."""
    return [f"assumes {clause}" for clause in clauses]


def change_text(difference: float) -> str:
    """A difference with its sign. A small one is written as a probability would be."""
    size = abs(difference)
    text = probability(size) if size < 1 else amount(size)
    if difference == 0:
        return text
    return f"+{text}" if difference > 0 else f"-{text}"
