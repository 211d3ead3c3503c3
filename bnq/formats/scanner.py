"""The tokenizer of the formats that are made of `head { statement; ... }` blocks."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from typing import NamedTuple, NoReturn

from bnq.formats.draft import Draft, shown
from bnq.formats.limits import MAX_DEPTH

PLAIN_STRING = r'"[^"]*+"'
ESCAPED_STRING = r'"(?:[^"\\]++|\\.)*+"'
C_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"


class Syntax(NamedTuple):
    """A format's strings and comments, as patterns, and the marks that can open a comment."""

    string: str
    comment: str
    openers: tuple[str, ...]


def line_finder(text: str) -> Callable[[int], int]:
    """From an offset in `text` to its line."""
    starts: list[int] = []

    def line_of(offset: int) -> int:
        if not starts:
            starts.extend(accumulate([len(line) + 1 for line in text.split("\n")[:-1]], initial=0))
        return bisect_right(starts, offset)

    return line_of


@cache
def _patterns(syntax: Syntax) -> tuple[re.Pattern[str], re.Pattern[str]]:
    statement = rf'\s*+((?:[^"{{}};]++|{syntax.string})*+)(.?)'
    return re.compile(statement, re.S), re.compile(f"({syntax.string})|{syntax.comment}", re.S)


def _blank(found: re.Match[str]) -> str:
    return found[1] or " " + "\n" * found[0].count("\n")


class Scanner:
    """Reads statements: text up to a `;`, `{` or `}` outside strings. Places are offsets."""

    def __init__(self, text: str, draft: Draft, syntax: Syntax) -> None:
        self._statement, comment = _patterns(syntax)
        if any(opener in text for opener in syntax.openers):
            text = comment.sub(_blank, text)
        self.text = text
        self.draft = draft
        self.position = 0
        self.start = 0  # of the latest statement
        draft.line_of = line_finder(text)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def statement(self) -> tuple[str, str]:
        """The next statement and the mark that ends it, which is "" at the end of the text."""
        found = self._statement.match(self.text, self.position)
        assert found  # the pattern matches any text
        self.start, self.position = found.start(1), found.end()
        text, mark = found.groups()
        if mark == '"':
            self.draft.fail(self.position - 1, "This quote is never closed. Add the closing one.")
        return text, mark

    def top_level(self) -> Iterator[tuple[str, str]]:
        """The statements outside every block. The caller reads or skips each block they open."""
        while True:
            text, mark = self.statement()
            if mark == "}" or (text and not mark):
                self.unexpected(text or mark, "a block")
            if not mark:
                return
            if text or mark == "{":
                yield text, mark

    def block(self) -> Iterator[tuple[str, str]]:
        """The statements of the block just opened. The last one may do without its `;`."""
        opened = self.position - 1
        while True:
            text, mark = self.statement()
            if not mark:
                self.draft.fail(opened, "This block is never closed. Is the file cut short?")
            if text or mark == "{":
                yield text, mark
            if mark == "}":
                return

    def skip_block(self, depth: int = 1) -> None:
        if depth > MAX_DEPTH:
            self.draft.fail(self.start, f"Blocks are nested more than {MAX_DEPTH} deep.")
        for _, mark in self.block():
            if mark == "{":
                self.skip_block(depth + 1)

    def unexpected(self, text: str, wanted: str) -> NoReturn:
        message = f"Expected {wanted}, but found {shown(text)}. Look for a missing ; or brace."
        self.draft.fail(self.start, message)
