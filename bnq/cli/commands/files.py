"""bnq check, convert, rename and examples"""

import sys
from typing import Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.inputs import describe_source, load_network, open_inputs, open_network
from bnq.cli.messages import report_error, report_note
from bnq.cli.output import open_output, write_network
from bnq.errors import FileError, counted
from bnq.render.records import write_json
from bnq.text import printable


@click.command(cls=Command)
@shared.network_argument
@shared.format_options("table", "json")
@shared.encoding_option
def check(network: str, **options: Any) -> None:
    """List every problem in a network's file, and test what it expects.

    The exit status is 2 if the network cannot be used, 1 if a condition under `expect` fails, and
    otherwise 0.

    \b
      bnq check sprinkler
    """
    from bnq.api.checking.files import checked

    model, problems = checked(network, options["encoding"], shared.parameter_settings())
    verdicts = (
        open_inputs(model, options).engine.expectations() if model and model.expectations else []
    )
    failures = [verdict for verdict in verdicts if not verdict.holds]
    errors = sum(not problem.is_warning for problem in problems)
    with open_output(options) as output:
        if output.format == "json":
            records = [
                {"line": line, "severity": "warning" if is_warning else "error", "message": message}
                for _, line, message, is_warning in problems
            ]
            result: dict[str, Any] = {"usable": not errors, "problems": records}
            if verdicts:
                result["expectations"] = [verdict.to_dict() for verdict in verdicts]
            write_json(output.stream, result)
        else:
            for problem in problems:
                if problem.is_warning:
                    report_note(str(problem))
                else:
                    report_error(FileError(str(problem)))
            for failure in failures:
                lines = f"Line {failure.line} expects {failure.text}", f"  but {failure.numbers}"
                print(*map(printable, lines), sep="\n", file=output.stream)
            summary = _verdict(errors, len(problems) - errors)
            if verdicts:
                summary += (
                    f". Expectations that hold: {len(verdicts) - len(failures)} of {len(verdicts)}"
                )
            print(printable(f"{describe_source(network)}: {summary}."), file=output.stream)
    if errors:
        sys.exit(FileError.exit_code)
    sys.exit(1 if failures else 0)


def _verdict(errors: int, notes: int) -> str:
    counts = [counted(n, word) for n, word in ((errors, "error"), (notes, "note")) if n]
    return f"{'not usable' if errors else 'usable'}, with {' and '.join(counts) or 'no problems'}"


@click.command(cls=Command, updates="network")
@shared.network_argument
@click.option(
    "--to",
    metavar="FORMAT",
    help="yaml, bif, xmlbif, net, xdsl, dne, uai or json. By default, as -o's name says, or yaml.",
)
@click.option(
    "--expand",
    is_flag=True,
    help="Write the plain form, without comments, parameters, templates or expectations.",
)
@shared.steps_option
@shared.output_option
@shared.encoding_option
def convert(network: str, to: str | None, expand: bool, output: str | None, **options: Any) -> None:
    """Write a network in another format.

    Numbers keep their full precision. Whatever the format cannot hold is refused or noted. From
    YAML to YAML, the file stays as it was typed, but for the parameters that --set changes.

    \b
      bnq convert sprinkler --to bif
      bnq convert sprinkler -o sprinkler.xdsl
    """
    model = open_network(network, options)
    write_network(model.expanded() if expand else model, output, to)


@click.command(cls=Command, updates="network")
@shared.network_argument
@click.argument("old")
@click.argument("new")
@click.option("--state-of", metavar="VARIABLE", help="OLD and NEW are states of this variable.")
@shared.output_option
@shared.encoding_option
def rename(
    network: str, old: str, new: str, state_of: str | None, output: str | None, **options: Any
) -> None:
    """Rename a variable or a state, wherever it is used.

    The rest of a YAML file stays as it was typed.

    \b
      bnq rename student Grade Mark
      bnq rename student easy simple --state-of Difficulty
    """
    model = load_network(network, options["encoding"])
    if state_of is None:
        write_network(model.with_variable_renamed(old, new), output, None)
    else:
        write_network(model.with_state_renamed(state_of, old, new), output, None)


@click.command(cls=Command)
@shared.format_options("table", "json", "html")
def examples(**options: Any) -> None:
    """List the bundled networks, each with a query to try.

    \b
      bnq examples
      bnq convert student -o mine.yaml      a copy to edit
    """
    from bnq import formats
    from bnq.render.blocks import GAP, Heading, Note

    with open_output(options) as output:
        for number, example in enumerate(formats.examples()):
            if output.format == "json":
                write_json(output.stream, example._asdict())
                continue
            name, description, query = example
            if number:
                output.show([GAP])
            command = Note(f'  bnq query {name} "{query}"', "command")
            output.show([Heading(name), Note(description), command])
