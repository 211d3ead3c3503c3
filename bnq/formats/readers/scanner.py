"""The tokenizer of the formats that are made of `head { statement; ... }` blocks."""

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

# Attributes that decide the network's meaning, so that a lost or doubled one must be an error.
_VITAL = frozenset(("states", "parents", "data", "probs", "functable", "levels", "kind"))

Attributes = dict[str, tuple[str, int]]  # each key's value, and the place of that value


class Syntax(NamedTuple):
    """A format's strings and comments, as patterns, and the first character of a comment."""

    string: str
    comment: str
    opener: str


def line_finder(text: str) -> Callable[[int], int]:
    """From an offset in `text` to its line."""
    starts: list[int] = []

    def line_of(offset: int) -> int:
        if not starts:
            starts.extend(accumulate([len(line) + 1 for line in text.split("\n")[:-1]], initial=0))
        return bisect_right(starts, offset)

    return line_of


@cache
def _statement(syntax: Syntax) -> re.Pattern[str]:
    return re.compile(rf'\s*+((?:[^"{{}};]++|{syntax.string})*+)(.?)', re.S)


def _without_comments(text: str, syntax: Syntax) -> str:
    """The text with a space for each comment, and every line where it was."""
    if syntax.opener not in text:
        return text
    code = f'(?:[^"{syntax.opener}]++|{syntax.string})*+'
    parts = re.findall(f'({code})(?:({syntax.comment})|(".*|.?))', text, re.S)
    return "".join(
        [kept + (other or " " + "\n" * comment.count("\n")) for kept, comment, other in parts]
    )


def unquote(text: str) -> str:
    """A value without its quotes and backslash escapes."""
    text = text.strip()
    if len(text) < 2 or text[0] != '"' or text[-1] != '"':
        return text
    if "\\" not in text:
        return text[1:-1]
    return re.sub(r"\\(\n[ \t]*|.)", _unescaped, text[1:-1])


def attribute_text(attributes: Attributes, key: str) -> str:
    """An attribute's value without its quotes, or "" if it is not given."""
    return unquote(attributes[key][0]).strip() if key in attributes else ""


def _unescaped(escape: re.Match[str]) -> str:
    mark = escape[1][0]
    return {"n": "\n", "t": "\t", "r": "", "\n": "", '"': '"', "\\": "\\"}.get(mark, escape[0])


class Scanner:
    """Reads statements: text up to a `;`, `{` or `}` outside strings. Places are offsets."""

    def __init__(self, text: str, draft: Draft, syntax: Syntax) -> None:
        self._statement = _statement(syntax)
        self.text = text = _without_comments(text, syntax)
        self.draft = draft
        self.position = 0
        self.start = 0  # of the latest statement
        draft.line_of = line_finder(text)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match at the current position, and move past the match if there is one."""
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def statement(self) -> tuple[str, str]:
        """The next statement and the mark that ends it, which is "" at the end of the text."""
        match = self._statement.match(self.text, self.position)
        assert match  # the pattern matches any text
        self.start, self.position = match.start(1), match.end()
        text, mark = match.groups()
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
        opened = self.text.rfind("{", 0, self.position)
        while True:
            text, mark = self.statement()
            if not mark:
                self.draft.fail(opened, "This block is never closed. Is the file cut short?")
            if text or mark == "{":
                yield text, mark
            if mark == "}":
                return

    def attributes(self, inner: str = "") -> Attributes:
        """The rest of a block of `key = value;` statements.

        Blocks within it are skipped, except the first whose head starts with `inner`. Its keys are
        kept with that word before them.
        """
        attributes: Attributes = {}
        for text, mark in self.block():
            if mark == "{":
                if inner and text.startswith(inner):
                    attributes |= {
                        f"{inner} {key}": value for key, value in self.attributes().items()
                    }
                    inner = ""
                else:
                    self.skip_block()
                continue
            key, equals, value = text.partition("=")
            if not equals:
                self.unexpected(text, "`key = value;`")
            name = key.rstrip().lower()
            if name in attributes and name in _VITAL:
                self.draft.error(self.start, f"`{name}` is given twice. Remove one.")
            if "=" in value:
                self._check_ended(name, value)
            attributes[name] = value, self.start + len(key) + 1
        return attributes

    def _check_ended(self, name: str, value: str) -> None:
        """A lost `;` must not hide the next attribute, or pass it off as part of this one."""
        keys = re.findall(r"\b(\w++)\s*+=(?!=)", re.sub(ESCAPED_STRING, "", value, flags=re.S))
        if keys and not _VITAL.isdisjoint([name, *keys]):
            self.draft.fail(self.start, f"The value of {shown(name)} runs on. End it with a ;.")

    def skip_block(self, depth: int = 1) -> None:
        if depth > MAX_DEPTH:
            self.draft.fail(self.start, f"Blocks are nested more than {MAX_DEPTH} deep.")
        for _, mark in self.block():
            if mark == "{":
                self.skip_block(depth + 1)

    def unexpected(self, text: str, wanted: str) -> NoReturn:
        message = f"Expected {wanted}, but found {shown(text)}. Look for a missing ; or brace."
        self.draft.fail(self.start, message)
