"""bnq show, dsep and draw"""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_names
from bnq.cli.inputs import describe_source, open_inputs, open_network
from bnq.cli.output import write_result
from bnq.errors import BudgetError, UnreliableError
from bnq.render import sheets
from bnq.render.pictures import drawing

if TYPE_CHECKING:
    from bnq.render.blocks import Blocks


@click.command(cls=Command)
@shared.network_argument
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1, shell_complete=complete_names)
@click.option("--blankets", is_flag=True, help="List every variable's Markov blanket too.")
@shared.steps_option
@shared.format_options()
@shared.encoding_option
def show(network: str, variables: tuple[str, ...], **options: Any) -> None:
    """Show structure, tables and Markov blankets.

    \b
      bnq show dentist          the whole network, and its free parameters
      bnq show food_web E H     all about two variables
    """
    from bnq.api import time

    result = time.show(open_network(network, options), variables)

    def blocks() -> Blocks:
        from bnq.render.results.structure import detail_blocks, overview_blocks

        if variables:
            return detail_blocks(result, describe_source(network))
        return overview_blocks(result, describe_source(network), options["blankets"])

    write_result(options, result.to_dict, partial(sheets.structure_sheet, result), blocks)


@click.command(cls=Command)
@shared.network_argument
@click.argument("x", shell_complete=complete_names)
@click.argument("y", shell_complete=complete_names)
@click.option(
    "-g",
    "--given",
    metavar="TEXT",
    multiple=True,
    shell_complete=complete_names,
    help='Names such as "Z,W", or findings.',
)
@shared.evidence_file_option
@shared.steps_option
@shared.format_options()
@shared.encoding_option
def dsep(network: str, x: str, y: str, **options: Any) -> None:
    """Tell whether variables are independent.

    If X and Y are not, it shows an open path. Each may be several names, with commas.

    \b
      bnq dsep dentist Toothache Catch --given Cavity
      bnq dsep food_web B,C D --given G
    """
    from bnq import formats
    from bnq.api import time

    encoding = options["encoding"]
    model = open_network(network, options)
    files = [formats.load_evidence(path, model, encoding=encoding) for path in options["evidence"]]
    result = time.dsep(model, x, y, [*options["given"], *files])

    def blocks() -> Blocks:
        from bnq.render.results.structure import separation_blocks

        return separation_blocks(result, describe_source(network))

    write_result(options, result.to_dict, partial(sheets.separation_sheet, result), blocks)


@click.command(cls=Command)
@shared.network_argument
@shared.evidence_options
@click.option("--no-bars", is_flag=True, help="Only the graph, which takes no inference.")
@click.option("--across", is_flag=True, help="From left to right, not from the top down.")
@shared.budget_options
@click.option(
    "--format",
    type=click.Choice(drawing.FORMATS, case_sensitive=False),
    help="By default, as the name after -o suggests, or else dot.",
)
@shared.output_option
@shared.encoding_option
def draw(network: str, no_bars: bool, across: bool, **options: Any) -> None:
    """Draw the graph, with posteriors as bars.

    SVG, PNG and PDF need Graphviz: pip install '.[draw]' in your clone of bnq.

    \b
      bnq draw food_web -g H=h -o food_web.svg
      bnq draw wildcatter --format mermaid
    """
    from bnq.api.time import is_plain, steps_needed, unrolled_to

    path = None if options["output"] == "-" else options["output"]
    format = drawing.picture_format(options["format"], path)
    if format in drawing.BINARY_FORMATS and path is None and sys.stdout.isatty():
        raise click.UsageError(f"{format.upper()} is not text. Add -o FILE.{format}.")
    if not (options["format"] or options["output"]) and sys.stdout.isatty():
        raise click.UsageError(
            "Say where the picture goes: add -o FILE.svg, or .png or .pdf. For its text, add "
            "--format dot or --format mermaid."
        )
    if no_bars and (options["given"] or options["evidence"]):
        raise click.UsageError("Evidence shows in the bars. Drop it, or drop --no-bars.")
    engine, given, _ = open_inputs(network, options)
    model, answer = engine.network, None
    if given or options["steps"]:  # Otherwise a network over time keeps its compact form.
        model = unrolled_to(model, steps_needed(model, evidence=given))
    if not no_bars and is_plain(model):
        try:
            answer = engine.beliefs(given)
        except (BudgetError, UnreliableError) as error:
            remedy = f"{error.remedy} {{no_bars}} draws the graph alone.".lstrip()
            kind = BudgetError if isinstance(error, BudgetError) else UnreliableError
            raise kind(error.cause, remedy) from None
    picture = drawing.draw(model, answer, path, format=format, across=across)
    if path is None:
        sys.stdout.buffer.write(picture if isinstance(picture, bytes) else picture.encode())
