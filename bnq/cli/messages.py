"""Errors, notes and progress. All of them go to stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from bnq.errors import BnqError, Message
from bnq.remedies import is_taken
from bnq.text import printable

if TYPE_CHECKING:
    from bnq.runtime.budget import Progress


# Errors are reported after the command's context has closed, and from other threads.
_running: click.Context | None = None


def advise_for(context: click.Context) -> None:
    """From now on, remedies name only what this command has and was not given."""
    global _running
    _running = context


def as_flag(name: str, value: str, is_added: bool = False) -> str | None:
    """One of the library's options as the command line spells it, or None if it is of no use."""
    other_command, _, name = name.rpartition(".")
    flag = {"n": "-n", "evidence": "--given", "tiers": "--tier"}.get(
        name, f"--{name.replace('_', '-')}"
    )
    if _running is not None and not other_command:
        option = next((option for option in _running.command.params if flag in option.opts), None)
        if option is None:
            return None
        if value and isinstance(option.type, click.Choice) and value not in option.type.choices:
            return None
        key = str(option.name)
        is_given = _running.get_parameter_source(key) is click.core.ParameterSource.COMMANDLINE
        if is_added and is_given and is_taken(_running.params[key], value):
            return None
    return f"{flag} {value}" if value else flag


def report_error(error: BnqError, after_output: bool = True) -> None:
    if after_output:
        _flush_output()
    _report("error:", "red", error.text(as_flag))


def report_note(text: str | Warning) -> None:
    _flush_output()
    _report("note:", "yellow", text.text(as_flag) if isinstance(text, Message) else str(text))


def _flush_output() -> None:
    """So that a message follows what came before it. A failure comes up again at the end."""
    with suppress(OSError):
        sys.stdout.flush()


def _report(label: str, colour: str, text: str) -> None:
    lines = [printable(line) for line in f"{label} {text}".split("\n")]
    if sys.stderr.isatty():
        from bnq.render.terminal.console import wrapped_message

        wrapped_message(lines, len(label), colour)
    else:
        click.echo("\n".join(lines), err=True)


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A callback that draws a bar at a terminal once the work has gone on for a while."""
    if not sys.stderr.isatty():
        yield None
        return
    from bnq.render.terminal.progress import ProgressBar

    bar = ProgressBar()
    try:
        yield bar.update
    finally:
        bar.clear()
