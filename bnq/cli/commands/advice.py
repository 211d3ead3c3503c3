"""bnq why, decide, rank and sensitivity"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_names
from bnq.cli.inputs import open_inputs
from bnq.cli.output import chosen_format, write_result
from bnq.render import sheets

if TYPE_CHECKING:
    from bnq.render.blocks import Blocks

_TABLE_ROWS = 20
_sample_options = shared.together(
    click.option(
        "-n",
        "--samples",
        type=shared.Count(),
        help="Samples for each simulation, if any is needed.",
    ),
    click.option(
        "--seed", type=click.IntRange(0), metavar="N", help="The same seed gives the same output."
    ),
)
_simulation_options = shared.together(
    _sample_options,
    click.option(
        "--precision", type=float, metavar="X", help="Simulate until no standard error is larger."
    ),
)


def _simulation_settings(options: dict[str, Any]) -> dict[str, Any]:
    return {"n": options["samples"], "seed": options["seed"], "precision": options["precision"]}


@click.command(cls=Command)
@shared.network_argument
@click.argument("query", shell_complete=complete_names)
@shared.evidence_options
@_simulation_options
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def why(network: str, query: str, **options: Any) -> None:
    """Show how far each finding pushes an answer.

    QUERY is one probability or one mean. It also says when findings conflict, or one is a surprise.

    \b
      bnq why asia "P(lung=yes | smoke=no, xray=yes, dysp=yes)"
    """
    engine, given, source = open_inputs(network, options)
    result = engine.why(query, given, **_simulation_settings(options))

    def blocks() -> Blocks:
        from bnq.render.results.reasons import reason_blocks

        return reason_blocks(result, source)

    write_result(options, result.to_dict, partial(sheets.reason_sheet, result), blocks)


@click.command(cls=Command)
@shared.network_argument
@shared.evidence_options
@click.option("--policy-only", is_flag=True, help="Skip the value of information.")
@click.option("--all-rules", is_flag=True, help="Also show rules that are never reached.")
@click.option(
    "--ask",
    metavar="QUERY",
    multiple=True,
    shell_complete=complete_names,
    help="Answer this too, if the best strategy is followed. Repeatable.",
)
@_simulation_options
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def decide(network: str, policy_only: bool, ask: tuple[str, ...], **options: Any) -> None:
    """Find the decisions of highest expected utility.

    It also gives the value of learning each variable before the first decision.

    \b
      bnq decide airport
      bnq decide wildcatter -g "Test=yes, Result=open"
    """
    engine, given, source = open_inputs(network, options)
    strategy, information = engine.decide(given, **_simulation_settings(options)), not policy_only
    answers = list(map(strategy.ask, ask))

    def record() -> dict[str, Any]:
        asked = {"answers": [answer.to_dict() for answer in answers]} if answers else {}
        return strategy.to_dict(information) | asked

    def blocks() -> Blocks:
        from bnq.render.results.advice import strategy_blocks

        return strategy_blocks(strategy, source, information, answers, options["all_rules"])

    write_result(
        options, record, partial(sheets.strategy_sheet, strategy, information, answers), blocks
    )


@click.command(cls=Command)
@shared.network_argument
@click.argument("target", metavar="X", shell_complete=complete_names)
@shared.evidence_options
@click.option(
    "--among", metavar="A,B,...", shell_complete=complete_names, help="What can be observed [all]."
)
@click.option("--top", type=shared.Count(), help="Only the N best.")
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def rank(network: str, target: str, top: int | None, **options: Any) -> None:
    """Rank observations by what they would tell about X.

    The measure is mutual information given the evidence, in bits.

    \b
      bnq rank food_web A -g H=h
    """
    engine, given, source = open_inputs(network, options)
    result = engine.rank(target, given, among=options["among"])
    result = result._replace(ranking=result.ranking[:top])

    def blocks() -> Blocks:
        from bnq.render.results.advice import ranking_blocks

        return ranking_blocks(result, source)

    write_result(options, result.to_dict, partial(sheets.ranking_sheet, result), blocks)


@click.command(cls=Command)
@shared.network_argument
@click.argument("query", required=False, shell_complete=complete_names)
@shared.evidence_options
@click.option(
    "--spread",
    metavar="X",
    help="Move each entry by up to X: an amount such as 0.05, or a factor such as 3x.",
)
@click.option(
    "--top",
    type=shared.Count(),
    help=f"Only the N largest [{_TABLE_ROWS} in a table; all in JSON and CSV].",
)
@_sample_options
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def sensitivity(network: str, query: str | None, top: int | None, **options: Any) -> None:
    """Find the numbers that move an answer most.

    It varies the file's parameters and, for a probability, each table entry. With decisions it
    shows where the best one turns, and needs no QUERY.

    \b
      bnq sensitivity dentist "P(Cavity=true | Toothache=true)"
      bnq sensitivity cooling "P(Overheat=yes)" --spread 3x
    """
    # The findings stay as text, since a parameter in one must be read again for each value.
    engine, from_files, source = open_inputs(network, options | {"given": ()})
    given = [options["given"], from_files]
    is_table = chosen_format(options) in (None, "table", "html")
    top = top or (_TABLE_ROWS if is_table else None)
    settings = {"spread": options["spread"], "n": options["samples"], "seed": options["seed"]}
    result = engine.sensitivity(query, given, top=top, brief=is_table, **settings)

    def blocks() -> Blocks:
        from bnq.render.results.advice import sensitivity_blocks

        return sensitivity_blocks(result, source)

    write_result(options, result.to_dict, partial(sheets.sensitivity_sheet, result), blocks)
