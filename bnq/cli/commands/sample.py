"""bnq sample"""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_network
from bnq.cli.inputs import Inputs, describe_source, open_inputs
from bnq.cli.messages import report_note
from bnq.cli.rows import emit_rows, row_format, row_format_options, write_explanation
from bnq.errors import counted
from bnq.methods import DEFAULT_SAMPLES, METHODS, ROW_METHODS

if TYPE_CHECKING:
    from bnq.render.blocks import Blocks, Screen

_DEFAULT_NETWORK = "sprinkler"
_WEIGHT_COLUMNS = 2  # _weight and _log_weight, which stay in view at a terminal


@click.command(cls=Command)
@click.argument("network", required=False, shell_complete=complete_network)
@shared.set_option
@shared.evidence_options
@shared.method_option(ROW_METHODS, "prior; with evidence, exact")
@shared.sampling_options
@click.option(
    "--random", metavar="X,Y,...", help="Use these random numbers, one for each variable drawn."
)
@click.option("--start", metavar="TEXT", help='With --random: where Gibbs begins, as "A=a, B=b".')
@click.option("--explain", is_flag=True, help="With --random: show each draw.")
@shared.budget_options
@row_format_options
@shared.encoding_option
def sample(network: str | None, **options: Any) -> None:
    """Draw samples from a network.

    A terminal gets the estimated marginals and the first rows. A pipe or a file gets every row.
    A formula's column holds its number, and a terminal then gets only the first rows. With no
    NETWORK it reads one from stdin, or else uses the bundled sprinkler.

    \b
      bnq sample food_web -n 1e6 -o rows.parquet     from the prior
      bnq sample food_web -g H=h                     from the posterior
      bnq sample food_web -g H=h --method lw         with a weight for each row
      bnq sample sprinkler --random 0.3,0.6,0.2,0.7  with an exercise's numbers
    """
    if options["random"] is not None:
        _sample_by_hand(network, options)
        return
    if options["explain"] or options["start"]:
        raise click.UsageError("--explain and --start go with --random. Add it, or drop them.")
    is_summary = row_format(options) == "table"
    engine, given, source = _open(network, options)
    n = options["samples"] or DEFAULT_SAMPLES
    stream = engine.sample_stream(n, given, method=options["method"], seed=options["seed"])

    def heading(screen: Screen) -> Blocks:
        from bnq.render.results.answers import sample_summary_blocks

        return sample_summary_blocks(stream, source)

    emit_rows(
        options,
        stream.schema,
        stream.batches(is_summary),
        engine.budget,
        heading=heading,
        pinned=_WEIGHT_COLUMNS if stream.is_weighted else 0,
        task="Sampling",
        total=n * stream.steps,
    )
    if options["seed"] is None and not is_summary and sys.stderr.isatty():
        report_note(f"To draw these rows again, add --seed {stream.seed}.")


def _sample_by_hand(network: str | None, options: dict[str, Any]) -> None:
    from bnq.render import blocks, sheets
    from bnq.render.results.traces import hand_sample_blocks

    if options["seed"] is not None:
        raise click.UsageError("--random gives the numbers that --seed would make. Drop one.")
    engine, given, source = _open(network, options)
    settings = {"method": options["method"], "n": options["samples"], "start": options["start"]}
    result = engine.sample_by_hand(options["random"], given, **settings)
    if options["explain"]:
        sheet = partial(sheets.hand_sample_sheet, result)
        write_explanation(
            options, result.to_dict, sheet, partial(hand_sample_blocks, result, source)
        )
        return
    rows = result.to_table()

    def heading(screen: Screen) -> Blocks:
        yield blocks.heading(counted(rows.num_rows, "row"), METHODS[result.method].title, source)
        yield blocks.GAP

    pinned = _WEIGHT_COLUMNS if METHODS[result.method].is_weighted else 0
    emit_rows(
        options, rows.schema, rows.to_batches(), engine.budget, heading=heading, pinned=pinned
    )


def _open(network: str | None, options: dict[str, Any]) -> Inputs:
    if network is not None:
        return open_inputs(network, options)
    from bnq.formats import load, loads
    from bnq.formats.source import bundled_networks, read_bytes

    has_pipe = sys.stdin is not None and not sys.stdin.isatty()
    piped = read_bytes("-") if has_pipe else b""
    if piped.strip():
        model = loads(piped, name="stdin", encoding=options["encoding"])
        source = describe_source("-")
    else:
        report_note(f"No network was given, so this samples the bundled {_DEFAULT_NETWORK}.")
        model = load(bundled_networks()[_DEFAULT_NETWORK])
        source = f"bundled network {_DEFAULT_NETWORK}"
    if settings := shared.parameter_settings():
        model = model.with_parameters(**settings)
    return open_inputs(model, options)._replace(source=source)
