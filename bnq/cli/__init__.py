"""The `bnq` command. Each subcommand parses its options, calls the library and renders."""

import os
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import click

from bnq.cli.messages import report_error, report_note
from bnq.cli.process import take_over
from bnq.errors import BnqError, BnqWarning, BudgetError, FileError, suggestion

# The commands that each module of `commands` holds.
_MODULES = {
    "query": "query",
    "explore": "explore",
    "sample": "sample",
    "cases": "score track",
    "learning": "learn fit validate",
    "advice": "why decide rank sensitivity",
    "structure": "dsep show draw",
    "review": "diff report",
    "files": "check convert rename examples",
}
# The sections of the help.
_JOBS = {
    "Ask a network": "query explore why sample",
    "Decide, and see what matters": "decide rank sensitivity",
    "Learn from a table": "learn fit validate",
    "Answer each row of a table": "score track",
    "Look at a network, and convert it": "examples show draw dsep check convert rename",
    "Review a network": "diff report",
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names.split()}
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Commands(click.Group):
    """Loads a subcommand's module only when it is wanted, and turns errors into exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, names in _JOBS.items():
            summaries = []
            for name in names.split():
                if command := self.get_command(ctx, name):
                    summaries.append((name.ljust(width), command.get_short_help_str(80)))
            with formatter.section(job):
                formatter.write_dl(summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module = import_module(f"bnq.cli.commands.{COMMANDS[cmd_name]}")
            command: click.Command = getattr(module, cmd_name)
            return command
        if not ctx.resilient_parsing and not cmd_name.startswith("-"):
            ctx.fail(f"There is no command {cmd_name!r}. {suggestion(cmd_name, COMMANDS)}")
        return None

    def invoke(self, ctx: click.Context) -> Any:
        failure: BnqError
        with warnings.catch_warnings():
            warnings.simplefilter("always", BnqWarning)
            warnings.showwarning = lambda message, *_, **__: report_note(message)
            try:
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()
            except BnqError as error:
                failure = error
            except MemoryError:
                failure = BudgetError("The machine ran out of memory.", "Try a lower {memory}.")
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


def _show_version(ctx: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if not is_asked or ctx.resilient_parsing:
        return
    from bnq.loops import HOW_TO_COMPILE, are_compiled
    from bnq.version import VERSION

    click.echo(f"bnq, version {VERSION}")
    if not are_compiled():
        click.echo(
            f"Its loops are not compiled: answers are the same, but slower. {HOW_TO_COMPILE}"
        )
    ctx.exit()


@click.group(
    "bnq",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog='Shell completion: eval "$(_BNQ_COMPLETE=bash_source bnq)", or zsh_source, fish_source.',
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
def main() -> None:
    """Answer questions about Bayesian networks.

    \b
      bnq examples
      bnq query food_web.yaml "P(A|H=h)"
    """


def run() -> NoReturn:
    """Runs `main` as the whole process, and exits without Python's slow tear-down."""
    take_over()
    status: Any = 0
    try:
        main(prog_name="bnq", windows_expand_args=False)
    except SystemExit as stop:
        status = stop.code
    except OSError as error:  # Printing the help can fail too.
        report_error(FileError(f"Output failed: {error.strerror}."))
        status = FileError.exit_code
    os._exit(status or 0)
