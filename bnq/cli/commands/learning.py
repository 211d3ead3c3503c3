"""bnq learn, fit and validate"""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_network
from bnq.cli.inputs import budget_arguments, describe_source
from bnq.cli.output import print_blocks, write_network, write_result
from bnq.cli.process import time_limit
from bnq.errors import note
from bnq.render import sheets

if TYPE_CHECKING:
    from bnq.render.blocks import Blocks

_cases_argument = click.argument("cases", type=click.Path(allow_dash=True))
_network_option = partial(
    click.option, "--network", metavar="NETWORK", shell_complete=complete_network
)
_seed_option = click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="The seed for folds, starts and searches [0].",
)
_learning_options = shared.together(
    click.option(
        "--require", nargs=2, multiple=True, metavar="A B", help="Keep the arrow from A to B."
    ),
    click.option("--forbid", nargs=2, multiple=True, metavar="A B", help="No arrow from A to B."),
    click.option(
        "--tier", "tiers", multiple=True, metavar="A,B", help="No arrow leads into an earlier tier."
    ),
    click.option(
        "--max-parents",
        type=click.IntRange(0),
        metavar="N",
        help="The most parents of one variable.",
    ),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out."),
    click.option(
        "--bins",
        type=click.IntRange(2, 1000),
        metavar="N",
        help="Cut each measurement into at most N ranges, in place of a regression.",
    ),
    click.option(
        "--score",
        type=click.Choice(["bic", "bdeu"], case_sensitive=False),
        help="The score that the search maximises [bic].",
    ),
    click.option(
        "--effort",
        type=click.IntRange(0),
        metavar="N",
        help="How many times to perturb the best graph and search again [1].",
    ),
)
_fitting_options = shared.together(
    click.option(
        "--pseudo-count",
        type=float,
        metavar="X",
        help="Add X to every count, in place of smoothing.",
    ),
    click.option(
        "--prior-weight",
        type=float,
        metavar="W",
        help="Count each row of the network's tables as W cases.",
    ),
    click.option(
        "--keep", multiple=True, metavar="X", help="Leave the table of X alone. Repeatable."
    ),
    click.option("--iterations", type=shared.Count(), help="The most iterations of EM [1,000]."),
)
_writing_options = shared.together(
    click.option(
        "--to",
        metavar="FORMAT",
        help="As for convert. By default, as the name after -o says, or yaml.",
    ),
    shared.output_option,
    shared.sheet_option,
    shared.encoding_option,
)


@click.command(cls=Command, times_itself=True)
@_cases_argument
@click.option("-t", "--target", metavar="X", help="Predict this column as well as possible.")
@_learning_options
@click.option(
    "--bootstrap",
    type=shared.Count(),
    help="Look for each arrow again in N resamples; with --target, measure each feature's worth.",
)
@shared.log_options
@click.option(
    "--lags", type=click.IntRange(0), metavar="N", help="Over time: how far back arrows reach [1]."
)
@_seed_option
@shared.unknown_option
@shared.budget_options
@_writing_options
def learn(cases: str, to: str | None, output: str | None, **options: Any) -> None:
    """Learn a whole network from a raw table.

    CASES is CSV, TSV, JSON Lines, Parquet or Excel, or - for stdin. The options that name columns
    can be repeated. At --timeout it gives the best network so far.

    \b
      bnq learn table.csv -o model.yaml
      bnq learn table.csv --target species -o model.yaml
    """
    from bnq.api import learning
    from bnq.formats import writer_name
    from bnq.learning.room import read_within_memory
    from bnq.runtime.budget import make_budget

    to = writer_name(to, output)  # A wrong format is refused before the long search.
    table: Any = cases
    if cases == "-":  # Unlike a file, a pipe may stall or never end.
        budget = make_budget(options["memory"], options["timeout"], options["jobs"], None, None)
        with time_limit(options["timeout"]):
            table = read_within_memory(cases, options["target"], options["encoding"], budget)
    network = learning.learn(table, **_library_arguments(options))
    write_network(network, output, to)
    if output not in (None, "-") or sys.stderr.isatty():
        from bnq.render.results.learning import arrow_blocks

        print_blocks(sys.stderr, arrow_blocks(network))


@click.command(cls=Command, updates="network")
@_cases_argument
@_network_option(help="Take the structure from this network. It needs no tables or states.")
@shared.set_option
@click.option("--naive-bayes", metavar="COLUMN", help="Build a classifier for this column.")
@shared.log_options
@_fitting_options
@_seed_option
@shared.unknown_option
@shared.budget_options
@_writing_options
def fit(
    cases: str, network: str | None, to: str | None, output: str | None, **options: Any
) -> None:
    """Learn a network's tables from a table of cases.

    CASES is CSV, TSV, JSON Lines, Parquet or Excel, or - for stdin. Empty cells and variables
    without a column are handled by EM. A column _weight or _log_weight says how much each row
    counts.

    \b
      bnq fit days.csv --network sprinkler -o fitted.yaml
      bnq fit days.csv --naive-bayes Rain -o classifier.yaml
    """
    from bnq.api import fitting
    from bnq.formats import writer_name

    if (network is None) == (options["naive_bayes"] is None):
        raise click.UsageError("Give either --network NETWORK or --naive-bayes COLUMN.")
    shared.require_one_stdin(network, cases)
    to = writer_name(to, output)  # A wrong format is refused before the long fit.
    structure = (
        _loaded_with_settings(network, options, False) if shared.parameter_settings() else network
    )
    fitted = fitting.fit(cases, structure, **_library_arguments(options))
    write_network(fitted, output, to)
    if fitted.fitted and fitted.fitted.log_likelihood is not None:
        note(f"The log-likelihood of the cases is {fitted.fitted.log_likelihood:,.2f}.")


@click.command(cls=Command)
@_cases_argument
@click.option("-t", "--target", metavar="X", required=True, help="The column to predict.")
@_network_option(help="Judge this network. Without it, one is learnt for each fold.")
@shared.set_option
@click.option(
    "--folds", type=click.IntRange(2), metavar="K", help="Cross-validate [5, without --network]."
)
@shared.allow_absent_option
@_learning_options
@_fitting_options
@_seed_option
@shared.unknown_option
@shared.budget_options
@shared.format_options()
@shared.sheet_option
@shared.encoding_option
def validate(cases: str, **options: Any) -> None:
    """Judge how well a column is predicted.

    With --folds, each part of CASES is predicted from the others: by a network that is refitted
    to those as `fit` would, or else by one that is learnt from them as `learn` would.

    \b
      bnq validate table.csv --target species
      bnq validate new.csv --target species --network model.yaml
    """
    from bnq.api import validating

    network = options["network"]
    shared.require_one_stdin(network, cases)
    if shared.parameter_settings() or (network == "-" and options["folds"]):
        options["network"] = _loaded_with_settings(
            network, options, needs_tables=not options["folds"]
        )
    arguments = {
        name: value
        for name, value in _library_arguments(options).items()
        if name not in ("output", "format", "as_json")
    }
    result = validating.validate(cases, **arguments)
    source = describe_source(network) if network else ""

    def blocks() -> Blocks:
        from bnq.render.results.learning import validation_blocks

        return validation_blocks(result, source)

    write_result(options, result.to_dict, partial(sheets.validation_sheet, result), blocks)


def _loaded_with_settings(network: str | None, options: dict[str, Any], needs_tables: bool) -> Any:
    """Loads the network here, because the library would read its path without --set."""
    from bnq.formats import load, load_structure

    if network is None:
        raise click.UsageError("--set needs a --network that has parameters.")
    reader = load if needs_tables else load_structure
    return reader(network, encoding=options["encoding"], parameters=shared.parameter_settings())


def _library_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given. The library has the defaults for the others."""
    every = options | budget_arguments(options)
    return {name: value for name, value in every.items() if value not in (None, ())}
