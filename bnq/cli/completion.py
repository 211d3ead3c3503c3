"""What the shell offers: networks, and the variables and states of the one that is named."""

from __future__ import annotations

import os
import re
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from bnq.errors import BnqError
from bnq.text import quote, quote_variable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_LAST_NAME = r"(.*?)(?:([^\s,|(){}=!]+)\s*(!?=\s*| in\s*\{(?:[^{}]*,)?\s*))?([^\s,|(){}=!]*)"


def complete_network(ctx: click.Context, param: Any, typed: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from bnq.formats import examples

    bundled = [CompletionItem(e.name) for e in examples() if typed and e.name.startswith(typed)]
    return bundled or [CompletionItem(typed, type="file")]


def complete_names(ctx: click.Context, param: Any, typed: str) -> list[str]:
    """Completes the last name of the text: a state after `X=`, and otherwise a variable."""
    from bnq.formats import load

    found = re.fullmatch(_LAST_NAME, (split := variable_before_equals()) + typed[-500:], re.DOTALL)
    source = ctx.params.get("network")
    # Reading a pipe would wait for ever.
    if (
        not found
        or not source
        or source == "-"
        or (os.path.exists(source) and not os.path.isfile(source))
    ):
        return []
    with suppress(BnqError), warnings.catch_warnings(action="ignore"):
        network, start = load(source), found[4]
        if found[2]:
            names = list(
                map(
                    quote,
                    network[
                        re.sub(r"@[0-9]+\Z", "", found[2]) if network.is_temporal else found[2]
                    ].states,
                )
            )
        else:
            names = [quote_variable(variable.name) for variable in network.variables]
        # Bash takes each offer as it is, and puts it on the command line without quotes.
        is_quoted = re.search("[\"']", os.environ.get("COMP_WORDS", "")) and not split
        safe = r"[^\"'`$\\!]+" if is_quoted else r"[\w@.+-]+"
        return [
            typed[: len(typed) - len(start)] + name
            for name in names
            if name.lower().startswith(start.lower())
            and name.isprintable()
            and re.fullmatch(safe, name)
        ]
    return []


def variable_before_equals() -> str:
    """Bash makes three words of an unquoted X=x. This is `X=` while x is being typed."""
    words = os.environ.get("COMP_WORDS", "").split("\n")
    place = os.environ.get("COMP_CWORD", "")
    before = [word for word in words[: int(place) + 1 if place.isdigit() else 0] if word]
    at = next((n for n in (-1, -2) if before[n:][:1] == ["="] and len(before) > -n), 0)
    return f"{before[at - 1]}=" if at and not before[at - 1].startswith("-") else ""
