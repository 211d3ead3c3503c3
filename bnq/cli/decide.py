"""bnq decide"""

from __future__ import annotations

from typing import Any

import click

from bnq.cli import options as shared
from bnq.cli.inputs import open_inputs
from bnq.cli.output import open_output
from bnq.render.records import write_csv, write_json


@click.command()
@shared.network_argument
@shared.evidence_options
@click.option("--policy-only", is_flag=True, help="Skip the value of information.")
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def decide(network: str, policy_only: bool, **options: Any) -> None:
    """Find the decisions of highest expected utility.

    It also gives the value of learning each variable before the first decision.

    \b
      bnq decide airport
      bnq decide wildcatter -g "Test=yes, Result=open"
    """
    engine, given, source = open_inputs(network, options)
    strategy = engine.decide(given)
    with open_output(options) as output:
        if output.format == "json":
            write_json(output.stream, strategy.to_dict(information=not policy_only))
        elif output.format == "csv":
            from bnq.render.sheets import strategy_rows

            write_csv(output.stream, list(strategy_rows(strategy, information=not policy_only)))
        else:
            from bnq.render.advice import print_strategy

            print_strategy(output.console, strategy, source, information=not policy_only)
