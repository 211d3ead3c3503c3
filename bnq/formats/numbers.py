"""From text to numbers: strictly decimal, and all of a file's at once."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from bnq.formats.draft import shown
from bnq.model.parts import Floats

_SEPARATORS = ",;()"
_BREAK = "\0"
# Separators become spaces and what no decimal holds becomes "?", because `float` alone would
# take nan, inf, 1_0 and digits of other scripts.
_KEPT = {c: c for c in "0123456789.+-e\0"} | {"E": "e"} | dict.fromkeys(_SEPARATORS + " \t\n", " ")
_CLEAN = "".join([_KEPT.get(chr(byte), "?") for byte in range(256)]).encode()
_BATCH = 1 << 20  # bytes converted at a time, so that their words never fill the memory


def word_pattern() -> re.Pattern[str]:
    return re.compile(f"[^ \t\n{_SEPARATORS}]+")


def words(text: str) -> list[re.Match[str]]:
    return list(word_pattern().finditer(text))


def first_fault(text: str) -> tuple[int, str]:
    """Where and why `convert` refused the text."""
    faults = ((word.start(), number_fault(word[0])) for word in word_pattern().finditer(text))
    return next((offset, fault) for offset, fault in faults if fault)


def number_fault(word: str) -> str | None:
    """Why `word` cannot be used as a number, if it cannot."""
    if not re.fullmatch(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?", word):
        return f"{shown(word)} is not a number. Write a decimal such as 0.25 or 1e-5."
    value = float(word)
    if math.isinf(value) or (not value and re.match(r"[^eE]*[1-9]", word)):
        return f"{shown(word)} is out of range. Use 0, or a size between 1e-300 and 1e300."
    return None


def convert(texts: Sequence[str]) -> tuple[Floats, list[int]] | None:
    """All the numbers, and how many each text holds; None if `number_fault` objects to a word."""
    data = _BREAK.join(texts).encode("ascii", "replace").translate(_CLEAN)
    if data.count(b"\0") != len(texts) - 1:
        return None
    data = data.replace(b"\0", b" nan ") + b" nan "
    batches, start = [], 0
    while start < len(data):
        end = data.find(b" ", start + _BATCH) + 1 or len(data)
        batch = data[start:end].split()
        try:
            batches.append(np.fromiter(map(float, batch), np.float64, len(batch)))
        except ValueError:
            return None
        start = end
    marked = np.concatenate(batches)
    breaks = np.isnan(marked)
    values = marked[~breaks]
    if np.isinf(values).any() or _underflows(data):
        return None
    ends = breaks.nonzero()[0]
    ends[1:] -= ends[:-1] + 1
    return values, ends.tolist()


def _underflows(data: bytes) -> bool:
    """Whether a number is so small that it would silently become 0."""
    if b"0" * 200 not in data and (b"e" not in data or not re.search(rb"e-[0-9]{3}", data)):
        return False
    return any(number_fault(word.decode()) for word in set(data.split()) - {b"nan"})
