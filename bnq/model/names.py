"""Which variable or state a piece of text means."""

import re
from collections.abc import Sequence
from functools import cached_property

_NO_VALUE = ("", "na", "?", "*", "nan", "n/a", "#n/a", "null", "<na>", "\\n")
_TRUTH = {"true": ("true", "yes", "1"), "false": ("false", "no", "0")}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?")


def plain(text: str) -> str:
    """Without stray spaces, and with each accent written in one way."""
    if text.isascii():
        return text.strip()
    from unicodedata import normalize

    return normalize("NFC", text.strip())


def is_no_value(text: str) -> bool:
    """Whether a cell is empty, or holds one of the usual marks for a missing value."""
    return text.strip().casefold() in _NO_VALUE


def readings(text: str) -> list[float]:
    """The numbers that a cell could mean: none, one, or two if it is like 1,500."""
    text = text.strip().replace("−", "-")
    numbers = []
    if _NUMBER.fullmatch(text):  # Any comma is a decimal comma.
        numbers.append(float(text.replace(",", ".")))
    if _THOUSANDS.fullmatch(text):
        numbers.append(float(text.replace(",", "")))
    return numbers


class Names:
    """A list of names, found despite letter case and stray spaces where only one fits."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    def find(self, typed: str) -> int | None:
        """The position of the name that is meant, or None."""
        if typed in self._exact:
            return self._exact[typed]
        for text in (typed.strip(), plain(typed)):
            if text in self._exact:
                return self._exact[text]
        return self._folded.get(plain(typed).casefold())

    def truth(self, typed: str) -> str | None:
        """The state that a typed true or false stands for, such as `yes`, if there is one."""
        if synonyms := _TRUTH.get(typed.lower()):
            for spelling in (typed, *synonyms):
                if (position := self.find(spelling)) is not None:
                    return self.names[position]
        return None

    def state(self, cell: str) -> int | None:
        """The state in a table's cell, the number of states if it is empty, or else None."""
        state = self.find(cell)
        if state is not None:
            # NA could be a missing value just as well as the state Na.
            is_ambiguous = cell.strip() == "NA" and self.names[state].strip() != "NA"
            return None if is_ambiguous else state
        if is_no_value(cell):  # It is ambiguous if several states are spelt like it.
            return None if cell.strip().casefold() in self._folded else len(self.names)
        if index := re.fullmatch(r"\s*#([0-9]{1,9})\s*", cell):  # as in Netica's case files
            return int(index[1]) if int(index[1]) < len(self.names) else None
        states = [state for number in readings(cell) for state in self._numbers.get(number, ())]
        return states[0] if len(states) == 1 else None

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        """Each name's position by its folded spelling, or None where several fold to the same."""
        index: dict[str, int | None] = {}
        for position, name in enumerate(self.names):
            folded = plain(name).casefold()
            index[folded] = None if folded in index else position
        return index

    @cached_property
    def _numbers(self) -> dict[float, list[int]]:
        """For each number, the states whose names spell it."""
        states: dict[float, list[int]] = {}
        for state, name in enumerate(self.names):
            # A float cannot tell long codes apart.
            if len(numbers := readings(name)) == 1 and abs(numbers[0]) < 2**53:
                states.setdefault(numbers[0], []).append(state)
        return states
