"""bnq diff and report"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_names, complete_network
from bnq.cli.inputs import budget_arguments, describe_source, open_inputs
from bnq.cli.output import chosen_format, open_output, write_result
from bnq.errors import QueryError

if TYPE_CHECKING:
    from bnq.model.network import Network
    from bnq.render.blocks import Blocks, TableBlock

_case_options = shared.together(
    click.option(
        "--cases",
        metavar="FILE",
        type=click.Path(allow_dash=True),
        help="A table, in whose rows the target is predicted.",
    ),
    click.option(
        "-t",
        "--target",
        metavar="X",
        shell_complete=complete_names,
        help="What to predict in the cases [what the network was learnt for].",
    ),
    shared.allow_absent_option,
    shared.unknown_option,
    shared.sheet_option,
)
_PASSED_ON = ("cases", "target", "steps", "allow_absent", "unknown", "sheet", "encoding")


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in _PASSED_ON} | budget_arguments(options)


@click.command(cls=Command, times_itself=True)
@click.argument("old", shell_complete=complete_network)
@click.argument("new", shell_complete=complete_network)
@shared.set_option
@shared.evidence_options
@_case_options
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def diff(old: str, new: str, **options: Any) -> None:
    """Say what differs in meaning between two networks.

    They may be in any formats, and either may be - for stdin. Order, spelling and rounding make no
    difference. The exit status is 1 if they differ, and 0 if they do not.

    \b
      bnq diff cooling plant.yaml -g Power=fail
      bnq diff old.yaml new.yaml --cases loans.csv --target Status
    """
    from bnq.api.review.diff import diff as compared
    from bnq.formats import load_evidence

    if [old, new, options["cases"], *options["evidence"]].count("-") > 1:
        raise click.UsageError("Only one input can come from stdin.")
    networks = _with_settings([old, new], options["encoding"])
    given = list(options["given"])
    for path in options["evidence"]:
        given += load_evidence(path, networks[1], encoding=options["encoding"])
    result = compared(networks[0], networks[1], given, **_arguments(options))

    def sheet() -> TableBlock:
        from bnq.render.review.differences import diff_sheet

        return diff_sheet(result)

    def blocks() -> Blocks:
        from bnq.render.review.differences import diff_blocks

        return diff_blocks(result, f"from {describe_source(old)} to {describe_source(new)}")

    write_result(options, result.to_dict, sheet, blocks)
    sys.exit(0 if result.same else 1)


def _with_settings(sources: list[str], encoding: str | None) -> list[Network]:
    """Each network gets those of the --set values that it has a parameter for."""
    from bnq.formats import load

    settings, networks = shared.parameter_settings(), []
    for source in sources:
        network = load(source, encoding=encoding)
        values = {name: value for name, value in settings.items() if name in network.parameters}
        networks.append(network.with_parameters(**values) if values else network)
    for name in settings:
        if not any(name in network.parameters for network in networks):
            raise QueryError(f"Neither network has a parameter {name}. Check its spelling.")
    return networks


@click.command(cls=Command, times_itself=True)
@shared.network_argument
@click.argument("questions", metavar="[QUERY]...", nargs=-1, shell_complete=complete_names)
@shared.evidence_options
@_case_options
@shared.budget_options
@click.option(
    "--format",
    type=click.Choice(("html", "table"), case_sensitive=False),
    help="By default html, or text at a terminal and in a .txt file.",
)
@shared.output_option
@shared.encoding_option
def report(network: str, questions: tuple[str, ...], **options: Any) -> None:
    """Write one page about a network, for its reviewer.

    It has the picture, the parameters, the expectations, every table with its source, and each
    QUERY with why and sensitivity. With --cases it has a validation too.

    \b
      bnq report asia "P(lung=yes | xray=yes, smoke=no)" -o asia.html
      bnq report model.yaml --cases held_out.csv --target Status -o model.html
    """
    from bnq.api.review.report import report as reported
    from bnq.render.review.report import report_blocks

    shared.require_one_stdin(network, options["cases"])
    path, options["as_json"] = options["output"], False
    is_text = sys.stdout.isatty() if path in (None, "-") else path.lower().endswith(".txt")
    options["format"] = chosen_format(options) or ("table" if is_text else "html")
    engine, given, source = open_inputs(network, options)
    result = reported(engine.network, questions, given, **_arguments(options))
    with open_output(options) as output:
        output.show(report_blocks(result, source))
