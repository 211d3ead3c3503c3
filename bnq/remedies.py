"""Fitting a remedy to its reader, who must never be advised an option that is of no use.

A remedy is written where the trouble is found, far from the command or function that was called.
So it offers every way out, as in "Sort the rows, or name the column with {by}.", and the ways that
the caller lacks, or has taken already, are left out when it is shown. An option of
another command, as in "Learn it again with {learn.tiers}.", is always shown.
"""

import re
from collections.abc import Callable, Iterable
from string import Formatter
from types import EllipsisType, FrameType
from typing import Any

from bnq.attachments import ATTACHED

# A spelling takes an option's name, its value or "", and whether the advice is to add the option.
# It returns the option as the reader would write it, or None if the advice is of no use.
Spelling = Callable[[str, str, bool], str | None]

_VERB = r"(?:ask|count|drop|estimate|give|let|lower|name|only|raise|set|take|try|unroll|use|write) "
_BETWEEN_SENTENCES = r"(?<=[.?]) (?=[A-Z{])"
_BETWEEN_WAYS = rf", or |, (?={_VERB})"
# With these words, advice is of use even if the option was given: "Try another {order}".
_ADJUSTS = r"(?i)\b(?:another|check|drop|larger|lower|more|raise|without)\b"

# A stream's options were given to the method that made it.
_MADE_BY = {
    "SampleStream": "Engine.sample_stream",
    "ScoreStream": "Engine.score_stream",
    "TrackStream": "Engine.track_stream",
}


def worded(remedy: str, spell: Spelling) -> str:
    """The remedy with its options spelt, and without the ways out that `spell` rules out."""
    sentences = [_useful_part(sentence, spell) for sentence in re.split(_BETWEEN_SENTENCES, remedy)]
    return " ".join(filter(None, sentences))


def _useful_part(sentence: str, spell: Spelling) -> str:
    """One sentence of a remedy without its useless alternatives, or "" if all are useless."""
    if (whole := _with_options_spelt(sentence, spell)) is not None:
        return whole
    ways = re.split(_BETWEEN_WAYS, sentence.removesuffix("."))
    kept, has_verb = [], False
    for position, way in enumerate(ways):
        text = _with_options_spelt(way, spell)
        # A way without a verb, as in "Use {method:guided}, or exact", leans on the one before it.
        if position == 0 or re.match(_VERB, way):
            has_verb = text is not None
        if text is not None and has_verb:
            kept.append(text)
    text = ", or ".join(kept)
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _with_options_spelt(advice: str, spell: Spelling) -> str | None:
    """The advice with each option spelt, or None if any of them is of no use."""
    pieces = []
    for words, name, value, _ in Formatter().parse(advice):
        pieces.append(words)
        if name:
            clause = next(way for way in re.split(_BETWEEN_WAYS, advice) if f"{{{name}" in way)
            # Advice to add evidence is never a repeat, since there can always be more of it.
            is_added = name != "evidence" and bool(value or not re.search(_ADJUSTS, clause))
            if (option := spell(name, value or "", is_added)) is None:
                return None
            pieces.append(option)
    return "".join(pieces)


def is_taken(current: Any, value: str) -> bool:
    """Whether advice to add an option, perhaps with a `value`, repeats its `current` setting."""
    return current is not None and (not value or str(current).casefold() == value)


def as_argument(name: str, value: str, is_added: bool = False) -> str:
    """The spelling of an option as a keyword argument in Python."""
    name = name.rpartition(".")[2]
    return f'`{name}="{value}"`' if value else f"`{name}`"


def spelling_for_call(frames: Iterable[FrameType]) -> Spelling:
    """The spelling that fits the public function which the user called.

    That function is the first of bnq's own among the `frames`, which start at the outermost.
    """
    bnq_frames = (
        frame for frame in frames if frame.f_globals.get("__name__", "").startswith("bnq.")
    )
    entry = next(bnq_frames, None)
    arguments = None if entry is None else _options_of(entry)
    if arguments is None:
        return as_argument

    def spell(name: str, value: str, is_added: bool) -> str | None:
        if "." in name:  # It is an option of another function.
            return as_argument(name, value)
        if name not in arguments or (is_added and is_taken(arguments[name], value)):
            return None
        return as_argument(name, value)

    return spell


def _options_of(call: FrameType) -> dict[str, Any] | None:
    """Each option of a public function, with None for one that is left at its default."""
    from inspect import signature
    from operator import attrgetter

    package = ATTACHED.package()
    called = call.f_code.co_qualname
    owner = called.partition(".")[0]
    if owner not in package.__all__ or "<locals>" in called:
        return None
    called = _MADE_BY.get(owner, called)
    # An engine's budgets hold for each of its methods.
    names = [called, "Engine"] if called.startswith("Engine.") else [called]
    arguments = {}
    for function in filter(callable, [attrgetter(name)(package) for name in names]):
        for name, parameter in signature(function).parameters.items():
            value = call.f_locals.get(name)
            is_plain = isinstance(value, int | str | tuple | EllipsisType)
            arguments[name] = None if is_plain and value == parameter.default else value
    return arguments
