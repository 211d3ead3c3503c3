"""The `bnq` command. Each subcommand parses its options, calls the library and renders."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import click

from bnq.cli.messages import report_error, report_note
from bnq.errors import BnqError, BnqWarning, BudgetError, FileError, suggestion

COMMANDS = (
    "query",
    "sample",
    "score",
    "fit",
    "decide",
    "rank",
    "sensitivity",
    "dsep",
    "show",
    "check",
    "convert",
    "draw",
    "examples",
)
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Commands(click.Group):
    """Loads a subcommand's module only when it is wanted, and turns errors into exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = getattr(import_module(f"bnq.cli.{cmd_name}"), cmd_name)
            return command
        if not ctx.resilient_parsing and not cmd_name.startswith("-"):
            ctx.fail(f"There is no command {cmd_name!r}. {suggestion(cmd_name, COMMANDS)}")
        return None

    def invoke(self, ctx: click.Context) -> Any:
        failure: BnqError
        with warnings.catch_warnings():
            warnings.simplefilter("always", BnqWarning)
            warnings.showwarning = lambda message, *_, **__: report_note(str(message))
            try:
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()
            except BnqError as error:
                failure = error
            except MemoryError:
                failure = BudgetError("The machine ran out of memory. Try a lower --memory.")
            except KeyboardInterrupt:
                ctx.exit(_INTERRUPTED)
            except BrokenPipeError:
                ctx.exit(_PIPE_CLOSED)
            except OSError as error:
                failure = FileError(
                    f"{error.filename or 'Input or output failed'}: {error.strerror}."
                )
        report_error(failure)
        raise click.exceptions.Exit(failure.exit_code)


@click.group(
    "bnq",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog='Shell completion: eval "$(_BNQ_COMPLETE=bash_source bnq)", or zsh_source, fish_source.',
)
@click.version_option(package_name="bnq")
def main() -> None:
    """Answer questions about discrete Bayesian networks.

    \b
      bnq examples
      bnq query food_web.yaml "P(A|H=h)"
    """


class _WithoutPandas:
    """pyarrow would import pandas, which is slow, only to ask whether a list is a Series."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def run() -> NoReturn:
    """The process: `main`, without the start-up and tear-down work that a short run can spare."""
    # Large products run as tiles on our own threads, so BLAS need not start any.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(200_000, 20, 20)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status: Any = 0
    try:
        main(prog_name="bnq")
    except SystemExit as stop:
        status = stop.code
    try:
        sys.stdout.flush()
    except OSError:
        status = status or _PIPE_CLOSED
    os._exit(status or 0)
