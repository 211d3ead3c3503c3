"""What a network's file would lose if bnq wrote the network over it."""

from __future__ import annotations

import re
import warnings
from collections import Counter

from bnq.errors import FileError, listing
from bnq.formats import dumps
from bnq.formats.detect import detect
from bnq.formats.documents.splicing import has_comments
from bnq.formats.reading import read

_LOSSLESS_FORMATS = ("yaml", "json")  # they hold all that bnq reads
_NUMBER = r"[0-9]*+\.?[0-9]++(?:[eE][-+]?[0-9]++)?"
_TOKEN = re.compile(rf"({_NUMBER})(?!\w)|(\w++|//|/\*|<!--|[%#])")


def loss_in_rewriting(text: str, format: str) -> str | None:
    """What the file's `text` holds and its network in `format` would not, as a noun phrase."""
    source_format = detect(text)
    if format not in (source_format, *_LOSSLESS_FORMATS):
        return f"whatever {format.upper()} cannot hold"
    if source_format == "yaml":
        return "its comments" if format == "json" and has_comments(text) else None
    return _loss_from_other_format(text, source_format)


def _loss_from_other_format(text: str, format: str) -> str | None:
    """Readers skip comments, colours and attributes that they do not know, without a record.

    So the network is written in its file's own format, to see whether every word, number and
    comment mark comes back.
    """
    network, _ = read(text, "", structure_only=True)
    if network is None:
        return None  # the command will report the file's faults, and write nothing
    if network.left_out:
        return listing(network.left_out)
    try:
        with warnings.catch_warnings(action="ignore"):
            lost = _tokens(text) - _tokens(dumps(network, format))
    except FileError:
        return f"what only {format.upper()} holds"
    return "comments or attributes that bnq does not keep" if lost else None


def _tokens(text: str) -> Counter[str]:
    """The words, numbers and comment marks. Numbers are rounded, as reading rescales rows."""
    return Counter(word or f"{float(number):.4g}" for number, word in _TOKEN.findall(text))
