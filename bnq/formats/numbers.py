"""From text to numbers: strictly decimal, and all of a file's at once."""

import re
from collections.abc import Iterator, Sequence
from math import isfinite
from typing import NamedTuple

import numpy as np

from bnq.formats.draft import shown
from bnq.loops.decimals import read_decimals
from bnq.model.factors import Floats

_SEPARATORS = ",;()"
_BREAK = "\0"  # stands between two texts
_GAP = re.compile(f"[ \t\n{_SEPARATORS}{_BREAK}]".encode())
_BATCH = 1 << 18  # bytes converted at a time, which bounds the memory of the loop's arrays


class Converted(NamedTuple):
    """The numbers of several texts, end to end, and how many each text holds."""

    values: Floats
    counts: list[int]


def words(text: str) -> Iterator[re.Match[str]]:
    """Each piece of the text that should be a number."""
    return re.finditer(f"[^ \t\n{_SEPARATORS}]+", text)


def word_faults(text: str) -> Iterator[tuple[int, str]]:
    """Where and why `convert` refuses the text."""
    return ((word.start(), fault) for word in words(text) if (fault := number_fault(word[0])))


def number_fault(word: str) -> str | None:
    """Why `word` cannot be used as a number, if it cannot."""
    if not re.fullmatch(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?", word):
        return f"{shown(word)} is not a number. Write a decimal such as 0.25 or 1e-5."
    value = float(word)
    has_underflowed = not value and re.match(r"[^eE]*[1-9]", word)
    if not isfinite(value) or has_underflowed:
        return f"{shown(word)} is out of range. Use 0, or a size between 1e-300 and 1e300."
    return None


def convert(texts: Sequence[str]) -> Converted | None:
    """All the numbers of the texts, or None if `number_fault` objects to a word."""
    data = _BREAK.join([*texts, ""]).encode("ascii", "replace")
    batches, counts, start, carried = [np.empty(0)], list[int](), 0, 0
    while start < len(data):
        gap = _GAP.search(data, start + _BATCH)
        end = gap.end() if gap else len(data)
        if (batch := read_decimals(data[start:end])) is None:
            return None
        values, batch_counts = batch
        batches.append(values)
        # A batch's last count is of a text that goes on in the next batch.
        batch_counts[0] += carried
        carried = batch_counts.pop()
        counts += batch_counts
        start = end
    return Converted(np.concatenate(batches), counts) if len(counts) == len(texts) else None
