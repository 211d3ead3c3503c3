"""Stepping through a text, and pointing at the place where it is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from bnq.errors import QueryError
from bnq.remedies import Spelling
from bnq.text import printable

MOST_CHARACTERS = 1_000_000
MOST_NESTING = 40
DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"

_SHOWN_BEFORE_FAULT, _SHOWN_IN_ALL = 50, 74  # characters of the input, in an error


class NotationError(QueryError):
    """A fault in a text. The message shows the `cause`, the text, and a caret under the fault."""

    def __init__(self, cause: str, source: str, position: int = 0) -> None:
        super().__init__(cause)
        self.source, self.position = source, position

    def text(self, spell: Spelling) -> str:
        return f"{self.cause}\n{self.caret()}"

    def caret(self) -> str:
        """Two lines: the input around the fault, and a caret that points at it."""
        from unicodedata import east_asian_width

        start = max(0, self.position - _SHOWN_BEFORE_FAULT)
        shown = printable(re.sub(r"\s", " ", self.source[start : start + _SHOWN_IN_ALL]))
        before = shown[: self.position - start]
        width = sum(2 if east_asian_width(character) in "WF" else 1 for character in before)
        return f"  {shown}\n  {' ' * width}^"


class QueryScanner:
    """A text and a position in it. Spaces between the pieces of the text are skipped."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = self._depth = 0
        if len(text) > MOST_CHARACTERS:
            self.fail(f"This is longer than {MOST_CHARACTERS:,} characters. Split it up.")

    def take(self, mark: str) -> bool:
        """Step over this character if it comes next. The mark "" stands for the end of the text."""
        if is_next := self._peek() == mark:
            self.position += len(mark)
        return is_next

    def expect(self, mark: str) -> None:
        """Like `take`, but it is an error if something else comes next."""
        if self.take(mark):
            return
        message = f"Expected {repr(mark) if mark else 'a comma'} here."
        if self._peek():
            message += " Quote a name that holds a comma, bracket, bar or quote."
        self.fail(message)

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        """Raise an error that points at `position`, or else at what comes next."""
        if position is None:
            position = self._skip_spaces()
        raise NotationError(message, self.text, position)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count one level of recursion, so that deep brackets give an error and not a crash."""
        self._depth += 1
        if self._depth > MOST_NESTING:
            self.fail(
                f"This is nested more than {MOST_NESTING} deep. Make a part of it a variable."
            )
        yield
        self._depth -= 1

    def _missing(self, wanted: str) -> NoReturn:
        if self._peek() in ('"', "'"):
            self.fail("This quote is never closed.")
        self.fail(f"Expected {wanted} here.")

    def _skip_spaces(self) -> int:
        """Move to the next character that is not a space, and return its position."""
        while self.text[self.position : self.position + 1].isspace():
            self.position += 1
        return self.position

    def _peek(self) -> str:
        """The next character, or "" at the end of the text."""
        return self.text[self._skip_spaces() : self.position + 1]

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Step over the pattern if it matches right here."""
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match
