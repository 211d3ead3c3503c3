"""bnq score and track"""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_names
from bnq.cli.inputs import open_inputs
from bnq.cli.output import print_blocks
from bnq.cli.rows import emit_rows, row_format, row_format_options, write_explanation
from bnq.errors import counted
from bnq.render.records import write_json

if TYPE_CHECKING:
    from bnq.model.network import Network
    from bnq.render.blocks import Blocks, Screen


_target_option = partial(
    click.option,
    "-t",
    "--target",
    "targets",
    metavar="X",
    multiple=True,
    shell_complete=complete_names,
)


@click.command(cls=Command, updates="cases")
@shared.network_argument
@click.argument("cases", type=click.Path(allow_dash=True))
@_target_option(help="Predict X. Repeatable.")
@click.option("--fill", is_flag=True, help="Give empty cells their jointly most probable states.")
@click.option(
    "--interval", is_flag=True, help="On a fitted network, add each answer's 95% interval."
)
@shared.allow_absent_option
@shared.unknown_option
@shared.evidence_options
@shared.budget_options
@row_format_options
@shared.sheet_option
@shared.encoding_option
def score(network: str, cases: str, targets: tuple[str, ...], fill: bool, **options: Any) -> None:
    """Answer one question for every row of a table.

    CASES is CSV, TSV, JSON Lines, Parquet or Excel, or - for stdin. Each column that is named after
    a variable is evidence, except a target's own. Empty, NA and ? mean unobserved. A number is kept
    as it is, and a target that is a number gets its mean and sd.

    \b
      bnq score sprinkler days.csv --target Rain -o scored.csv
      bnq score sprinkler days.csv --fill
    """
    shared.require_one_stdin(network, cases)
    is_table = row_format(options) == "table"
    engine, given, source = open_inputs(network, options)
    names = _target_names(targets, engine.network)
    passed_on = ("interval", "allow_absent", "sheet", "encoding", "unknown")
    settings = {name: options[name] for name in passed_on}
    stream = engine.score_stream(cases, names, given, fill=fill, **settings)

    def heading(screen: Screen) -> Blocks:
        from bnq.render import blocks

        title = f"{counted(stream.rows, 'case')} scored"
        if not stream.is_exact:
            title += ", with simulation"
        yield blocks.heading(title, source, ", ".join(map(str, given)))

    pinned = 0 if fill else stream.result_columns
    emit_rows(options, stream.schema, stream, engine.budget, heading=heading, pinned=pinned)
    sys.stdout.flush()
    for accuracy in stream.accuracies:
        if accuracy.rows and row_format(options) == "json":
            write_json(sys.stderr, accuracy.to_dict())
        elif accuracy.rows:
            from bnq.render.blocks import GAP
            from bnq.render.results.scores import accuracy_blocks

            if is_table or accuracy is not stream.accuracies[0]:
                print_blocks(sys.stderr, [GAP])
            print_blocks(sys.stderr, accuracy_blocks(accuracy))


@click.command(cls=Command, updates="cases")
@shared.network_argument
@click.argument("cases", metavar="LOG", type=click.Path(allow_dash=True))
@_target_option(help="Follow X. Repeatable.")
@click.option("--smooth", is_flag=True, help="Use the later rows too.")
@click.option("--path", is_flag=True, help="The jointly most probable states.")
@click.option(
    "--ahead", type=click.IntRange(0), default=0, metavar="N", help="Forecast N more steps."
)
@click.option("--explain", is_flag=True, help="Show each step's prediction and update.")
@shared.log_options
@shared.unknown_option
@click.option(
    "-g", "--given", metavar="TEXT", multiple=True, help='Findings for every step, as "X=x".'
)
@click.option(
    "--method",
    type=click.Choice(("exact", "simulation"), case_sensitive=False),
    help="By default exact where possible, and otherwise a particle filter.",
)
@click.option("-n", "--samples", type=shared.Count(), help="Particles, if simulated [65,536].")
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="The seed of the particle filter [0]."
)
@shared.budget_options
@row_format_options
@shared.sheet_option
@shared.encoding_option
def track(network: str, cases: str, targets: tuple[str, ...], **options: Any) -> None:
    """Follow a network over time through a log.

    LOG has a row for each step, and each column that is named after a variable is evidence. By
    default a row is answered from the rows so far, as soon as it arrives.

    \b
      bnq track umbrella days.csv --target Rain
      bnq track wear log.csv --target Wear --by machine --smooth --ahead 5
    """
    shared.require_one_stdin(network, cases)
    if options["explain"]:
        _explain_track(network, cases, targets, options)
        return
    if (
        cases == "-"
        and not (options["smooth"] or options["path"])
        and row_format(options) == "table"
    ):
        options["format"] = options["format"] or "csv"  # A table would wait for the last row.
    engine, given, source = open_inputs(network, options)
    names = _target_names(targets, engine.network)
    settings = ("smooth", "path", "ahead", "by", "step", "every", "sheet", "encoding", "unknown")
    chosen = {name: options[name] for name in (*settings, "method", "seed")}
    stream = engine.track_stream(cases, names, given, n=options["samples"], **chosen)
    batches: Any = stream
    if row_format(options) == "table":
        from bnq.render.results.courses import Courses

        courses = Courses(stream.targets, stream.by)
        batches = courses.watch(stream)

    def heading(screen: Screen) -> Blocks:
        from bnq.render import blocks

        how = "smoothed" if options["smooth"] else "filtered"
        if options["path"]:
            how = "the most probable path"
        if stream.method != "exact":
            how += f"; {stream.method}"
        yield blocks.heading(
            f"{counted(stream.rows, 'step')}, {how}", source, ", ".join(map(str, given))
        )
        yield from courses.blocks(screen)

    emit_rows(
        options,
        stream.schema,
        batches,
        engine.budget,
        heading=heading,
        pinned=stream.result_columns,
    )


def _explain_track(
    network: str, cases: str, targets: tuple[str, ...], options: dict[str, Any]
) -> None:
    from bnq.render.results.courses import filter_step_blocks
    from bnq.render.sheets import filter_step_sheet

    if options["smooth"] or options["path"] or options["method"] == "simulation":
        raise click.UsageError(
            "--explain shows exact filtering. Drop it, or drop --smooth, --path and --method."
        )
    engine, given, source = open_inputs(network, options)
    names = _target_names(targets, engine.network)
    settings = ("ahead", "by", "step", "every", "sheet", "encoding", "unknown")
    result = engine.track_steps(cases, names, given, **{name: options[name] for name in settings})
    write_explanation(
        options,
        result.to_dict,
        partial(filter_step_sheet, result),
        partial(filter_step_blocks, result, source),
    )


def _target_names(targets: tuple[str, ...], network: Network) -> list[str]:
    """`--target A,B` is two targets, unless a variable has that very name."""
    names = []
    for typed in targets:
        if network.nodes.find(typed) is None:
            names += [name.strip() for name in typed.split(",")]
        else:
            names.append(typed)
    return names
