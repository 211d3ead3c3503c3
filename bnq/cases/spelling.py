"""Which variable a column's name means, and which state a cell does."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import pyarrow as pa

from bnq.model.network import folded_index

_NO_VALUE = ("", "na", "?")
_TRUTH = {"true": ("true", "yes", "1"), "false": ("false", "no", "0")}


def plain(text: str) -> str:
    """Without stray spaces, and with each accent written in one way."""
    return unicodedata.normalize("NFC", text.strip())


def is_no_value(text: str) -> bool:
    return text.strip().casefold() in _NO_VALUE


class Names:
    """A list of names, found despite letter case and stray spaces where only one fits."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    def find(self, typed: str) -> int | None:
        for text in (typed, typed.strip(), plain(typed)):
            if text in self._exact:
                return self._exact[text]
        return self._folded.get(plain(typed).casefold())

    def state(self, cell: str, kind: pa.DataType) -> int | None:
        """The state in a cell of this type, the number of states if it is empty, or else None."""
        if pa.types.is_boolean(kind):
            return next((s for s in map(self.find, _TRUTH[cell]) if s is not None), None)
        if pa.types.is_floating(kind) and cell == "nan":
            return len(self.names)
        state = self.find(cell)
        if state is not None:
            # NA could be a missing value just as well as the state Na.
            return None if cell.strip() == "NA" != self.names[state].strip() else state
        if is_no_value(cell):
            return None if cell.strip().casefold() in self._folded else len(self.names)
        # A column of whole numbers with a gap in it comes out of pandas as 1.0, 2.0, ...
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        if is_number or re.fullmatch(r"\s*-?[0-9]+\.0+\s*", cell):
            return self._numbers.get(float(cell))
        return None

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        return folded_index(map(plain, self.names))

    @cached_property
    def _numbers(self) -> dict[float, int | None]:
        numbers: dict[float, int | None] = {}
        for position, name in enumerate(self.names):
            with suppress(ValueError):
                numbers[float(name)] = None if float(name) in numbers else position
        return numbers
