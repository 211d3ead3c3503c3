"""Text from the box, in which a variable may go by the heading of its card."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from bnq.errors import QueryError, listing
from bnq.explorer.board import Board, label_of
from bnq.query.arithmetic import parse_arithmetic
from bnq.query.evidence import given_terms
from bnq.query.parser import NotationError
from bnq.text import quote_variable

_QUERY = re.compile(r"(?<!\w)(pr?|e|q|mpe|map)\s*\(", re.IGNORECASE)
_NAME_AT_STEP = re.compile(r"[^@,=|]+@(?P<step>\d{1,9})\b")
_MOST_HEADINGS = 200  # in one text


def read_typed(board: Board, text: str, step: int) -> tuple[str, bool]:
    """The text with the variables' own names, and whether it is a query."""
    network = board.engine.network

    def as_findings() -> str:
        return _with_names(board, text, step, lambda text: given_terms(network, text))

    if not _QUERY.search(text):
        return as_findings(), False
    with suppress(QueryError):  # A heading such as "Vitamin E (mg)" only looks like a query.
        return as_findings(), False
    return _with_names(board, text, step, lambda text: parse_arithmetic(network, text)), True


def _with_names(board: Board, text: str, step: int, parse: Callable[[str], object]) -> str:
    """A heading is looked for only where the parser stops, so that names and states always win."""
    for _ in range(_MOST_HEADINGS):
        try:
            parse(text)
            break
        except NotationError as error:
            _require_shown_step(board, text[error.position :])
            renamed = _renamed_at(board, text, error.position, step)
            if renamed == text:
                raise
            text = renamed
    return text


def _require_shown_step(board: Board, rest: str) -> None:
    """The `rest` of the text starts where the parser stopped."""
    match = _NAME_AT_STEP.match(rest)
    if board.steps and match and int(match["step"]) >= board.steps:
        cause = f"There is no step {match['step']}: the explorer has steps 0 to {board.steps - 1}."
        raise QueryError(cause, "Raise {steps}.")


def _renamed_at(board: Board, text: str, position: int, step: int) -> str:
    """The text with the longest heading that covers `position` replaced by its variable's name."""
    matches = [
        (match, part)
        for part in board.network.parts
        for title in {label_of(part), board.headings[part.name]}
        if title.casefold() in text.casefold() and not board.engine.network.nodes.meant_by(title)
        for match in re.finditer(
            rf"""(?i)(?<!\w)(["']?){re.escape(title)}(@\d+)?\1(?![\w@])""", text
        )
        if match.start() <= position < match.end()
    ]
    if not matches:
        return text
    longest, part = max(matches, key=lambda pair: len(pair[0][0]))
    names = [other.name for match, other in matches if match.span() == longest.span()]
    if len(names) > 1:
        raise QueryError(f"{longest[0]} is the label of {listing(names)}. Use one of those names.")
    name = part.name + longest[2] if longest[2] else board.name_at(part, step)
    return text[: longest.start()] + quote_variable(name) + text[longest.end() :]
