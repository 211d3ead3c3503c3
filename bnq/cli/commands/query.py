"""bnq query"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.completion import complete_names
from bnq.cli.inputs import open_inputs
from bnq.cli.messages import as_flag, report_error, report_note
from bnq.cli.output import Output, open_output
from bnq.cli.process import time_limit
from bnq.errors import BnqError, FileError
from bnq.methods import METHODS
from bnq.render.records import write_csv, write_json

if TYPE_CHECKING:
    from bnq.query.answers import Answer


@click.command(cls=Command, times_itself=True)
@shared.network_argument
@click.argument("queries", metavar="[QUERY]...", nargs=-1, shell_complete=complete_names)
@shared.evidence_options
@click.option(
    "--scenario",
    "scenarios",
    metavar="TEXT",
    multiple=True,
    shell_complete=complete_names,
    help='More findings, or "" for none. Repeat it to compare.',
)
@shared.method_option(list(METHODS), "exact where it can be, or else simulation")
@shared.sampling_options
@click.option(
    "--precision", type=float, metavar="X", help="Sample until no standard error is larger."
)
@click.option("--top", type=shared.Count(), default=1, help="The N best assignments of MPE or MAP.")
@click.option("--explain", is_flag=True, help="Show the work.")
@click.option("--order", metavar="A,B,...", help="Eliminate the variables in this order.")
@click.option(
    "--interval/--no-interval",
    default=True,
    help="On a fitted network, say how far the cases settle each number [on].",
)
@shared.budget_options
@shared.format_options()
@shared.encoding_option
def query(network: str, queries: tuple[str, ...], **options: Any) -> None:
    """Answer probability, expectation, quantile, MPE and MAP queries.

    With no QUERY it asks P(*). With - it reads one query per line from stdin.

    \b
      bnq query food_web "P(A | H=h)"             a posterior
      bnq query food_web "P(A=a, B=b | H=h)"      one number
      bnq query food_web "P(A, B | H)"            a table
      bnq query food_web "P(* | H=h)"             every posterior
      bnq query repair "E(Total | Temp>75)"       a mean
      bnq query repair "Q(0.95, Total)"           a quantile
      bnq query food_web "MPE(H=h)" --top 3       the best explanations
      bnq query food_web "MAP(A, B | H=h)"        the same, for A and B alone
      bnq query food_web "P(A=a | H=h) / P(A=a)"  arithmetic on queries

    Findings: X=x, X!=x, X in {a, b}, X ~ {a: 0.8, b: 0.2}.
    What if: do(X=x), do(X ~ {a: 0.8, b: 0.2}), had(X=x).
    Conditions: X=x or not Y=y, atleast(2, A=a, B=b, C=c), X + Y > 5.
    """
    if network == "-" and "-" in queries:
        raise click.UsageError("The network and the queries cannot both come from stdin.")
    if options["scenarios"] and options["explain"]:
        raise click.UsageError("--explain shows the work of one query. Give a scenario with -g.")
    began = time.monotonic()
    with time_limit(options["timeout"]):
        engine, given, source = open_inputs(network, options)
    loading_seconds = time.monotonic() - began
    names = ("method", "seed", "precision", "top", "explain", "order", "interval")
    settings = {name: options[name] for name in names} | {"n": options["samples"]}
    scenarios = list(dict.fromkeys(options["scenarios"])) or [None]
    has_several = len(queries) * len(scenarios) > 1 or "-" in queries
    statuses: list[int] = []  # an exit status for each query and scenario, where 0 is an answer
    with open_output(options) as output:
        for text in _each_query(queries or ("P(*)",), options["encoding"]):
            answers, is_first = {}, 0 not in statuses
            for scenario in scenarios:
                try:
                    with time_limit(options["timeout"], 0 if statuses else loading_seconds):
                        answer = engine.query(text, [given, scenario], **settings)
                except BnqError as error:
                    if not has_several:
                        raise
                    _write_failure(output, text, scenario, error)
                    statuses.append(error.exit_code)
                    continue
                if scenario is not None and output.shows_blocks:
                    answers[scenario] = answer
                else:
                    _write_answer(output, answer, scenario, source, is_first=0 not in statuses)
                if answer.exact and is_first and (options["samples"] or options["precision"]):
                    report_note(
                        "The answer is exact, so -n and --precision do nothing. To sample, add "
                        "--method."
                    )
                statuses.append(0)
            if answers:
                _write_scenarios(output, text, list(map(str, given)), answers, source, is_first)
            output.stream.flush()
        if statuses and all(statuses):
            # Leaving from inside the block keeps an earlier file of that name.
            sys.exit(statuses[0])
    sys.exit(next(filter(None, statuses), 0))


def _each_query(queries: tuple[str, ...], encoding: str | None) -> Iterator[str]:
    for text in queries:
        if text != "-":
            yield text
            continue
        try:
            stdin: Any = sys.stdin
            stdin.reconfigure(encoding=encoding or "utf-8-sig", errors="strict")
            for line in stdin:
                if line.strip() and not line.lstrip().startswith("#"):
                    yield line.strip()
        except (UnicodeError, LookupError) as error:
            raise FileError(f"Cannot read the queries: {error}. Check --encoding.") from None


def _write_answer(
    output: Output, answer: Answer, scenario: str | None, source: str, is_first: bool
) -> None:
    label = _label(scenario)
    if output.format == "json":
        write_json(output.stream, label | answer.to_dict())
    elif output.format == "csv":
        from bnq.render.sheets import answer_sheet

        write_csv(output.stream, answer_sheet(answer, label), header=is_first)
    else:
        from bnq.render.blocks import GAP
        from bnq.render.results.answers import answer_blocks

        if not is_first:
            output.show([GAP])
        output.show(answer_blocks(answer, source))


def _write_scenarios(
    output: Output,
    text: str,
    given: list[str],
    answers: dict[str, Answer],
    source: str,
    is_first: bool,
) -> None:
    from bnq.render.blocks import GAP
    from bnq.render.results.prose import given_text
    from bnq.render.results.scenarios import scenario_blocks

    if not is_first:
        output.show([GAP])
    output.show(scenario_blocks(text + given_text(given), answers, source))


def _write_failure(output: Output, text: str, scenario: str | None, error: BnqError) -> None:
    if output.format == "json":
        failure = {"kind": error.kind, "message": error.text(as_flag)}
        write_json(output.stream, _label(scenario) | {"query": text, "error": failure})
    elif output.format == "html":
        from bnq.render.blocks import Note, heading

        # A page is read without the terminal's messages, so it says itself what it lacks.
        where = "" if scenario is None else f"in the scenario {scenario!r}"
        output.show([heading(text, where), Note(f"No answer. {error.cause}", "strong")])
    if scenario is not None:
        report_note(f"The scenario {scenario!r} has no answer.")
    report_error(error)


def _label(scenario: str | None) -> dict[str, str]:
    return {} if scenario is None else {"scenario": scenario}
