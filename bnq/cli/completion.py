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

# The groups are the text before, a variable and its operator if any, and the name being typed.
_LAST_NAME = r"(.*?)(?:([^\s,|(){}=!]+)\s*(!?=\s*| in\s*\{(?:[^{}]*,)?\s*))?([^\s,|(){}=!]*)"


def complete_network(ctx: click.Context, param: Any, typed: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from bnq.formats import examples

    bundled = [CompletionItem(e.name) for e in examples() if typed and e.name.startswith(typed)]
    return bundled or [CompletionItem(typed, type="file")]


def complete_names(ctx: click.Context, param: Any, typed: str) -> list[str]:
    """Completes the last name of the text: a state after `X=`, and otherwise a variable."""
    split_off = variable_before_equals()
    if not (parts := re.fullmatch(_LAST_NAME, split_off + typed[-500:], re.DOTALL)):
        return []
    # Bash takes each offer as it is, and puts it on the command line without quotes.
    is_quoted = re.search("[\"']", os.environ.get("COMP_WORDS", "")) and not split_off
    safe_name = r"[^\"'`$\\!]+" if is_quoted else r"[\w@.+-]+"
    start = parts[4]
    if not parts[2]:  # In a formula, a variable follows an operator.
        start = re.split(r"[<>+*/^]", start)[-1]
    offers = [
        typed.removesuffix(start) + name
        for name in _names(ctx.params.get("network") or "-", parts[2])
        if name.lower().startswith(start.lower())
        and name.isprintable()
        and re.fullmatch(safe_name, name)
    ]
    # After a single offer the shell would close the quote, before the query has ended.
    is_open = len(offers) == 1 and typed.count("(") > typed.count(")")
    return [offers[0] + mark for mark in ",)"] if is_open else offers


def _names(source: str, variable: str | None) -> list[str]:
    """The states of this variable, or else all variables. A pipe is not read: it could stall."""
    from bnq.formats import load

    if source != "-" and (os.path.isfile(source) or not os.path.exists(source)):
        with suppress(BnqError), warnings.catch_warnings(action="ignore"):
            network = load(source)
            if not variable:
                return list(map(quote_variable, network))
            return list(map(quote, network.nodes.variable(variable).states))
    return []


def variable_before_equals() -> str:
    """Bash makes three words of an unquoted X=x. This is `X=` while x is being typed."""
    words = os.environ.get("COMP_WORDS", "").split("\n")
    place = os.environ.get("COMP_CWORD", "")
    if not place.isdigit():
        return ""
    match [word for word in words[: int(place) + 1] if word]:
        case [*_, variable, "="] | [*_, variable, "=", _]:
            return "" if variable.startswith("-") else f"{variable}="
    return ""
