"""The errors and the warning that bnq raises, and the wording that they share."""

import sys
import warnings
from collections.abc import Collection, Iterable, Sequence
from types import FrameType

from bnq.remedies import Spelling, as_argument, spelling_for_call, worded

_LONGEST_COMPARED = 100  # characters of a misspelt name, since comparing long texts is slow


class Message(Exception):
    """The base of errors and warnings: a `cause`, and perhaps a `remedy`.

    A remedy names options in braces, as in "Try {method:guided}.", and each interface spells them
    in its own way. So a remedy must hold no text of the user's. Its alternatives are joined by ",
    or ", so that `bnq.remedies` can leave out the useless ones.
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        if "{" not in self.remedy:
            return self.text(as_argument)
        # The frames show which public function was called, and so which options it has.
        frames = []
        if trace := self.__traceback__:
            frames = _callers(trace.tb_frame)
            while trace := trace.tb_next:
                frames.append(trace.tb_frame)
        return self.text(spelling_for_call(frames))

    def text(self, spell: Spelling) -> str:
        """The cause and the remedy, with each option written as `spell` writes it."""
        remedy = worded(self.remedy, spell)
        return f"{self.cause} {remedy}" if remedy else self.cause


class BnqError(Message):
    """The base of all the errors that bnq raises. Its text says where, why and what to do.

    `kind` names the kind of error as the JSON does, and `exit_code` is the command's exit status.
    """

    kind = "usage"
    exit_code = 2


class FileError(BnqError):
    """A file cannot be read or written, or does not hold what it should."""

    kind = "file"


class QueryError(BnqError):
    """A query or an option is malformed, or does not fit the network."""

    kind = "query"


class ImpossibleEvidenceError(BnqError):
    """The evidence has probability zero; `conflict` lists findings that cannot hold together."""

    kind = "impossible_evidence"
    exit_code = 3

    def __init__(self, message: str, conflict: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.conflict = tuple(conflict)


class BudgetError(BnqError):
    """The answer needs more memory or time than was allowed."""

    kind = "budget"
    exit_code = 4


class BeyondTablesError(BudgetError):
    """The work can be done only on tables, and those cannot hold a number that it needs."""

    def __init__(self, subject: str, remedy: str = "") -> None:
        super().__init__(
            f"This is worked out from tables, and no table holds the numbers of {subject} exactly.",
            remedy or "Ask with `bnq query`, which can simulate them.",
        )
        self.args = subject, remedy  # Unpickling calls the class with these.


class NoExactAnswerError(BudgetError):
    """An exact answer about numbers was asked for, and only a simulation can give one."""


class UnreliableError(BnqError):
    """A sampler ran, but its estimate cannot be trusted."""

    kind = "unreliable"
    exit_code = 4


class BnqWarning(Message, UserWarning):
    """Something the user should know that does not stop the answer."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        # A warning has no traceback that could tell later which function was called.
        callers = _callers(sys._getframe(1)) if "{" in remedy else []
        self._text = self.text(spelling_for_call(callers))

    def __str__(self) -> str:
        return self._text


def _callers(frame: FrameType) -> list[FrameType]:
    """The frames of the call stack, from the outermost to this one."""
    frames = [frame]
    while caller := frames[-1].f_back:
        frames.append(caller)
    return frames[::-1]


def note(cause: str, remedy: str = "") -> None:
    """Give a `BnqWarning`. The command prints it as a note."""
    warnings.warn(BnqWarning(cause, remedy), stacklevel=3)


def counted(count: int, noun: str) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Iterable[str], most: int = 12) -> str:
    """The names with commas between them, cut short after `most`."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def nearest(typed: str, names: Iterable[str]) -> str | None:
    """The name that `typed` is most likely a misspelling of, if any is close."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in names}
    close = get_close_matches(typed.casefold()[:_LONGEST_COMPARED], folded, n=1)
    return folded[close[0]] if close else None


def suggestion(typed: str, names: Collection[str]) -> str:
    """A sentence that offers the name nearest to `typed`, or else lists the names."""
    near = nearest(typed, names)
    return f"Did you mean {near}?" if near else f"Choose from {listing(names)}."
