"""The report on a network, which is mostly the blocks of other results, one after another."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from math import isnan
from typing import TYPE_CHECKING, Any

from bnq.api import time
from bnq.api.review.report import LeftOut
from bnq.errors import BnqError, counted, listing
from bnq.model.network import Network
from bnq.render.blocks import (
    GAP,
    Bar,
    Blocks,
    Cell,
    CentredBar,
    Column,
    Heading,
    Labelled,
    Note,
    Picture,
    Section,
    Subheading,
    TableBlock,
    Title,
    heading,
)
from bnq.render.numbers import probability
from bnq.render.pictures.drawing import MOST_READABLE, inline_svg
from bnq.render.results import advice, answers, learning, reasons, structure
from bnq.render.results.prose import amount, given_text
from bnq.render.review.variables import part_blocks

if TYPE_CHECKING:
    from bnq.api.review.features import Features
    from bnq.api.review.report import Judgement, Report, ReportedQuery
    from bnq.query.answers import Answer

_MOST_FEATURES = 30  # whose effects are shown value by value
_MOST_NAMES = 60
_PAGE_POINTS = 720  # A larger picture has lettering of under 7 points once it fits on paper.
_FIELD_TITLES = {
    "version": "Version of bnq",
    "rows": "Cases",
    "digest": "Checksum of the cases",
    "gaps": "Empty cells that tell",
    "hidden": "Never observed",
    "open_arrows": "Arrows that could be turned",
}
_PAIR_JOINS = {"options": " = ", "open_arrows": " -> ", "gaps": " as "}


def report_blocks(report: Report, source: str = "") -> Blocks:
    network = report.network
    counts = structure.part_counts(time.show(network))
    target = network.fitted.target if network.fitted else ""
    name = network.name or (f"Predicting {target}" if target else "Network")
    yield Title(*heading(name, counts, source))
    if network.description:
        yield Note(" ".join(network.description.split()))
    if failed := sum(not verdict.holds for verdict in report.expectations):
        yield Note(f"Expectations that fail: {failed} of {len(report.expectations)}.", "strong")
    sections = {
        "Structure": _picture_blocks(report),
        "Features": _result_blocks(report.features, lambda f: _feature_blocks(network, f)),
        "Parameters": _parameter_blocks(network),
        "Expectations": _expectation_blocks(report),
        "Decisions": _result_blocks(report.strategy, advice.strategy_blocks),
        "Queries": (block for question in report.questions for block in _query_blocks(question)),
        "How it was learnt": _provenance_blocks(network),
        "Validation": _result_blocks(report.judgement, lambda j: _validation_blocks(network, j)),
        "Notes": map(Note, report.notes),
        "Variables": part_blocks(network),
    }
    for title, content in sections.items():
        if blocks := list(content):
            yield GAP
            yield Section(title)
            yield from blocks


def _result_blocks(result: Any, blocks_of: Callable[[Any], Blocks]) -> Blocks:
    if isinstance(result, LeftOut):
        yield Note(f"Left out. {result.reason}", "faint")
    elif result is not None:
        yield from blocks_of(result)


def _picture_blocks(report: Report) -> Blocks:
    network, beliefs = report.network, report.beliefs
    if network.fitted and report.features and not isinstance(report.features, LeftOut):
        target = network.fitted.target
        if network.fitted.kind == "classifier" or not network[target].parents:
            return  # Its arrows serve the arithmetic, and would be mistaken for causes.
    rows = [[part.name, listing(part.parents, _MOST_NAMES)] for part in network.parts]
    if network.potentials is None:
        table = TableBlock([Column("Variable", "name"), Column("Parents")], rows)
    else:
        rows = [[str(n), listing(names)] for n, (names, _) in enumerate(network.potentials)]
        table = TableBlock([Column("Factor", "name"), Column("Variables")], rows)
    if len(network) > MOST_READABLE:
        yield from (Note("There are too many variables for a picture on one page.", "faint"), table)
        return
    try:
        svg = _picture(network, None if isinstance(beliefs, LeftOut) else beliefs)
    except BnqError as error:
        yield from (Note(f"A table stands in for the picture. {error.cause}", "faint"), table)
        return
    yield Picture(svg, [table])
    if isinstance(beliefs, LeftOut):
        yield Note(f"The picture has no bars. {beliefs.reason}", "faint")
    elif beliefs and report.given:
        yield Note(f"The picture's bars are the beliefs{given_text(report.given)}.", "faint")


def _picture(network: Network, beliefs: Answer | None) -> str:
    """From the top down, unless that must shrink on paper and from left to right shrinks less."""

    def longest_side(svg: str) -> int:
        return max(map(int, re.findall(r'(?:width|height)="([0-9]+)pt"', svg)))

    downward = inline_svg(network, beliefs)
    if longest_side(downward) <= _PAGE_POINTS:
        return downward
    return min(downward, inline_svg(network, beliefs, across=True), key=longest_side)


def _parameter_blocks(network: Network) -> Blocks:
    if not network.parameters:
        return
    settings = network.document.settings if network.document else {}
    rows = []
    for name, (*numbers, source) in network.parameters.items():
        texts = ["" if number is None else amount(number, 6) for number in numbers]
        if name in settings:
            source = f"Set for this report, in place of the file's value. {source}"
        rows.append([name, *texts, " ".join(source.split())])
    columns = [Column(title, "number") for title in ("Value", "Low", "High")]
    yield TableBlock([Column("Parameter", "name"), *columns, Column("Source")], rows)


def _expectation_blocks(report: Report) -> Blocks:
    rows = [["holds" if v.holds else "FAILS", v.text, v.numbers] for v in report.expectations]
    if rows:
        yield TableBlock(
            [Column("Verdict", "name"), Column("Expected"), Column("Found")],
            rows,
        )


def _query_blocks(question: ReportedQuery) -> Blocks:
    yield GAP
    if isinstance(question.answer, LeftOut):
        yield heading(question.query)
        yield Note(f"It has no answer. {question.answer.reason}", "strong")
        return
    yield from answers.answer_blocks(question.answer)
    parts = {
        "Why": _result_blocks(question.why, reasons.reason_blocks),
        "Sensitivity": _result_blocks(question.sensitivity, advice.sensitivity_blocks),
    }
    if not isinstance(question.why, LeftOut) and not question.why.findings:
        parts["Why"] = iter([Note("Left out. The query has no findings to weigh.", "faint")])
    for title, blocks in parts.items():
        first, *others = blocks
        yield GAP
        # The part's own heading would only repeat the query and its answer.
        if isinstance(first, Heading):
            yield Subheading(title, first.details)
        else:
            yield from (Subheading(title), first)
        yield from (Subheading(*b) if isinstance(b, Heading) else b for b in others)


def _provenance_blocks(network: Network) -> Blocks:
    if network.fitted is None:
        return
    fields = network.fitted._asdict()
    if not network.fitted.rows:
        del fields["digest"]  # It is that of no cases.
    yield Labelled(
        [
            (_FIELD_TITLES.get(name, name.replace("_", " ").capitalize()), _text(name, value))
            for name, value in fields.items()
            if value
        ]
    )


def _text(field: str, value: Any, join: str = "") -> str:
    """Of any field of a network's provenance."""
    if isinstance(value, Mapping):
        value = tuple(value.items())
    if isinstance(value, tuple | list) and join:
        return join.join(_text(field, part, ", ") for part in value)
    if isinstance(value, tuple | list):
        pair_join = _PAIR_JOINS.get(field, ": ")
        return listing([_text(field, part, pair_join) for part in value], _MOST_NAMES)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return amount(value, 6) if isinstance(value, int | float) else str(value)


def _validation_blocks(network: Network, judgement: Judgement) -> Blocks:
    remedy = "`bnq validate` without a network learns afresh, and judges on held-out cases."
    if judgement.are_fitted_cases:
        yield Note(
            "These are the very cases that the network was fitted to, so the figures flatter it. "
            + remedy,
            "strong",
        )
    elif network.fitted and judgement.are_fitted_cases is None:
        yield Note(
            "The network may have been fitted to these cases. If so, the figures flatter it. "
            + remedy,
            "strong",
        )
    elif network.fitted:
        yield Note("This is not the table that it was fitted to, though they may share rows.")
    yield from learning.validation_blocks(judgement.validation, judgement.cases)


def _feature_blocks(network: Network, result: Features) -> Blocks:
    shown = amount if result.is_mean else probability
    answer = f"the mean of {result.target}" if result.is_mean else f"P({result.target})"
    yield heading("How much each feature matters", "" if result.is_exact else "partly simulated")
    most = result.features[0].move or 1
    columns = [
        Column("Feature", "name"),
        Column("Typical value"),
        Column("Move", "number"),
    ]
    rows: list[list[Cell]] = [
        [feature.name, feature.typical, amount(feature.move, 2), Bar(feature.move / most)]
        for feature in result.features
    ]
    yield TableBlock([*columns, Column("", "bar")], rows)
    yield Note(
        f"Move is how far {answer} strays from its average, on average, as one feature varies "
        "and the others stay typical. It describes the prediction, and is no causal effect.",
        "faint",
    )
    if any(variable.notes.learnt.worth for variable in network.variables):
        yield from learning.worth_blocks(network)
    yield GAP
    yield heading("How each feature moves the answer", "the others stay at their typical values")
    features = result.features[:_MOST_FEATURES]
    usual = features[0].answers[features[0].typical][0]
    shifts = [abs(row[0] - usual) for feature in features for row in feature.answers.values()]
    widest = max([shift for shift in shifts if not isnan(shift)], default=0) or 1
    columns = [Column("Feature", "name"), Column("Value")]
    columns += [Column(title, "number") for title in result.answers]
    if has_chart := len(result.answers) == 1:
        columns.append(Column("below | above typical", "chart"))
    rows = []
    for feature in features:
        for place, (value, numbers) in enumerate(feature.answers.items()):
            texts = ["none" if isnan(number) else shown(number) for number in numbers]
            rows.append(["" if place else feature.name, value or "(empty)", *texts])
            if has_chart:
                shift = 0 if isnan(numbers[0] - usual) else (numbers[0] - usual) / widest
                rows[-1].append(CentredBar(max(-shift, 0), max(shift, 0)))
    yield TableBlock(columns, rows)
    if any(feature.values > len(feature.answers) for feature in features):
        yield Note(
            "A number with many ranges is shown at its 5%, 25%, 50%, 75% and 95% points, and any "
            "other feature with many states at the commonest.",
            "faint",
        )
    if rest := len(result.features) - len(features):
        yield Note(f"Not shown: {counted(rest, 'feature')} with smaller moves.", "faint")
