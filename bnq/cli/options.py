"""Arguments and options that mean the same in every command."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from bnq.cli.completion import complete_names, complete_network
from bnq.methods import DEFAULT_SAMPLES

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class Count(click.ParamType):  # type: ignore[type-arg]
    """A whole number above 0, which may be written 1e6 or 1_000_000."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            number = float(value)
        except ValueError:
            number = 0
        if not 1 <= number < 1e18 or number % 1:
            self.fail(f"{value!r} is not a whole number above 0, such as 500 or 1e6.", param, ctx)
        return int(number)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    """Makes one decorator of several, so that commands can share a group of options."""

    def decorate(command: Decorated) -> Decorated:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _keep_settings(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> None:
    """Stores the values of --set on the context, for whatever code loads the network."""
    settings = context.meta["bnq.settings"] = {}
    for text in () if context.resilient_parsing else texts:
        name, _, value = map(str.strip, text.partition("="))
        try:
            number = float(value)
        except ValueError:
            raise click.BadParameter(f"{text!r} is not like hours=48 or rate=1e-4.") from None
        if settings.setdefault(name, number) != number:
            raise click.BadParameter(f"{name} is given two values. Keep one.")


def parameter_settings() -> dict[str, float]:
    """What --set gave the command that is running."""
    return dict(click.get_current_context().meta.get("bnq.settings", {}))


set_option = click.option(
    "--set",
    metavar="NAME=X",
    multiple=True,
    expose_value=False,
    callback=_keep_settings,
    help="Give a parameter another value. Repeatable.",
)
network_argument = together(click.argument("network", shell_complete=complete_network), set_option)

encoding_option = click.option(
    "--encoding", metavar="NAME", help="For input that is not UTF-8, such as cp1252 or utf-16."
)

sheet_option = click.option("--sheet", metavar="NAME", help="For a workbook with several sheets.")

evidence_file_option = click.option(
    "--evidence",
    metavar="FILE",
    type=click.Path(),
    multiple=True,
    help="Evidence from a JSON or YAML mapping, or a UAI .evid file.",
)
steps_option = click.option("--steps", type=Count(), help="How far a network over time goes.")
evidence_options = together(
    steps_option,
    click.option(
        "-g",
        "--given",
        metavar="TEXT",
        multiple=True,
        shell_complete=complete_names,
        help='Evidence, such as "A=a, B!=b".',
    ),
    evidence_file_option,
)


def method_option(
    methods: list[str], usual: str, default: str | None = None
) -> Callable[[Decorated], Decorated]:
    choice, text = click.Choice(methods, case_sensitive=False), f"{', '.join(methods)} [{usual}]."
    return click.option("-m", "--method", type=choice, metavar="NAME", default=default, help=text)


sampling_options = together(
    click.option("-n", "--samples", type=Count(), help=f"Samples to keep [{DEFAULT_SAMPLES:,}]."),
    click.option(
        "--seed", type=click.IntRange(0), metavar="N", help="The same seed gives the same output."
    ),
)

budget_options = together(
    click.option("--memory", metavar="SIZE", help="Memory for working arrays [2GiB]."),
    click.option("--timeout", type=float, metavar="SECONDS", help="Time budget [300 for a query]."),
    click.option("--jobs", type=Count(), help="Threads [every core]."),
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster."),
)

output_option = click.option(
    "-o", "--output", metavar="FILE", type=click.Path(), help="Write here, not to stdout."
)


def format_options(*formats: str) -> Callable[[Decorated], Decorated]:
    """--json, --format and -o, as the parameters `as_json`, `format` and `output`."""
    return together(
        click.option("--json", "as_json", is_flag=True, help="JSON, one object per line."),
        click.option(
            "--format",
            type=click.Choice(formats or ("table", "json", "csv", "html"), case_sensitive=False),
            help="By default, as the name after -o suggests.",
        ),
        output_option,
    )


allow_absent_option = click.option(
    "--allow-absent", is_flag=True, help="Go on if a --target model's feature has no column."
)
unknown_option = click.option(
    "--unknown",
    type=click.Choice(["error", "missing"], case_sensitive=False),
    default="error",
    help="How to treat a cell that fits no state [error].",
)


def require_one_stdin(network: str | None, cases: str) -> None:
    if network == cases == "-":
        raise click.UsageError("The network and the cases cannot both come from stdin.")


log_options = together(
    click.option(
        "--by", metavar="COLUMN", help="Over time: the column that tells sequences apart."
    ),
    click.option(
        "--step", metavar="COLUMN", help="Over time: the column of step numbers or times."
    ),
    click.option(
        "--every", metavar="LENGTH", help="With times: one step, as 90s, 15min, 1h, 1d, 1w or 1mo."
    ),
)
