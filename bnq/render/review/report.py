"""The report on a network, which is mostly the blocks of other results, one after another."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from math import isnan
from typing import TYPE_CHECKING, Any

from bnq.api import time
from bnq.api.review.report import LeftOut
from bnq.errors import BnqError, counted, listing
from bnq.model.network import Network
from bnq.query.answers import Answer
from bnq.render.blocks import (
    GAP,
    Bar,
    Blocks,
    Cell,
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
    signed_bar,
)
from bnq.render.numbers import probability
from bnq.render.pictures.drawing import MOST_READABLE, inline_svg
from bnq.render.results import advice, answers, learning, reasons, structure
from bnq.render.results.prose import amount, given_text, one_line
from bnq.render.review.variables import part_blocks

if TYPE_CHECKING:
    from bnq.api.review.features import Features
    from bnq.api.review.report import Judgement, Report, ReportedQuery

_MOST_FEATURES = 30  # whose effects are shown value by value
_MOST_NAMES = 60
_PAGE_POINTS = 720  # A larger picture has lettering of under 7 points once it fits on paper.
_MOST_POINTS_WITH_BARS = 1100  # Beyond this the lettering of the bars is under 4.5 points.
_FIELD_TITLES = {
    "version": "Version of bnq",
    "rows": "Cases",
    "digest": "Checksum of the cases",
    "gaps": "Empty cells that tell",
    "hidden": "Never observed",
    "open_arrows": "Arrows that could be turned",
    "omitted_arrows": "Supported arrows that were left out",
    "kept": "Tables that were kept",
    "hidden_arrows": "Arrows from hidden variables",
    "too_few_states": "Hidden, with too few states",
    "step": "Column of times",
    "every": "Length of a step",
    "log_likelihood": "Log-likelihood",
}
_PAIR_JOINS = {
    "options": " = ",
    "open_arrows": " -> ",
    "omitted_arrows": " -> ",
    "hidden_arrows": " -> ",
    "gaps": " as ",
}


def report_blocks(report: Report, source: str = "") -> Blocks:
    """The title, and each section that has anything in it."""
    network = report.network
    counts = structure.part_counts(time.show(network))
    target = network.fitted.target if network.fitted else ""
    name = network.name or (f"Predicting {target}" if target else "Network")
    yield Title(*heading(name, counts, source))
    if network.description:
        yield Note(one_line(network.description))
    if failed := sum(not verdict.holds for verdict in report.expectations):
        yield Note(f"Expectations that fail: {failed} of {len(report.expectations)}.", "strong")
    sections = {
        "Structure": _picture_blocks(report),
        "Features": _result_blocks(report.features, partial(_feature_blocks, network)),
        "Parameters": _parameter_blocks(network),
        "Expectations": _expectation_blocks(report),
        "Decisions": _result_blocks(report.strategy, advice.strategy_blocks),
        "Queries": (block for question in report.questions for block in _query_blocks(question)),
        "How it was learnt": _provenance_blocks(network),
        "Validation": _result_blocks(report.judgement, partial(_validation_blocks, network)),
        "Notes": map(Note, report.notes),
        "Variables": part_blocks(network),
    }
    for title, content in sections.items():
        if blocks := list(content):
            yield GAP
            yield Section(title)
            yield from blocks


def _result_blocks(result: Any, blocks_of: Callable[[Any], Blocks]) -> Blocks:
    """The blocks of a part of the report, or the reason why that part was left out."""
    if isinstance(result, LeftOut):
        yield Note(f"Left out. {result.reason}", "faint")
    elif result is not None:
        yield from blocks_of(result)


def _picture_blocks(report: Report) -> Blocks:
    network, beliefs = report.network, report.beliefs
    if network.fitted and report.features and not isinstance(report.features, LeftOut):
        target = network.fitted.target
        if network.fitted.kind == "classifier" or not network[target].parents:
            return  # A classifier's arrows serve its arithmetic, and would be mistaken for causes.
    table = _structure_table(network)
    if len(network) > MOST_READABLE:
        yield Note("There are too many variables for a picture on one page.", "faint")
        yield table
        return
    try:
        svg = _smallest_picture(network, None if isinstance(beliefs, LeftOut) else beliefs)
        is_crowded = _longest_side(svg) > _MOST_POINTS_WITH_BARS
        # With findings the bars are what was asked for, so they stay however small they are.
        if is_crowded and isinstance(beliefs, Answer) and not report.given:
            beliefs = LeftOut("They would be too small to read on one page.")
            svg = _smallest_picture(network, None)
    except BnqError as error:
        yield Note(f"A table stands in for the picture. {error.cause}", "faint")
        yield table
        return
    yield Picture(svg, [table])
    if isinstance(beliefs, LeftOut):
        yield Note(f"The picture has no bars. {beliefs.reason}", "faint")
    elif beliefs and report.given:
        yield Note(f"The picture's bars are the beliefs{given_text(report.given)}.", "faint")


def _structure_table(network: Network) -> TableBlock:
    """Each variable's parents or, in a Markov network, each factor's variables."""
    if network.potentials is None:
        rows = [[part.name, listing(part.parents, _MOST_NAMES)] for part in network.parts]
        return TableBlock([Column("Variable", "name"), Column("Parents")], rows)
    rows = [[str(number), listing(names)] for number, (names, _) in enumerate(network.potentials)]
    return TableBlock([Column("Factor", "name"), Column("Variables")], rows)


def _smallest_picture(network: Network, beliefs: Answer | None) -> str:
    """It runs from the top down if that fits on paper, and otherwise whichever way shrinks less."""
    downward = inline_svg(network, beliefs)
    if _longest_side(downward) <= _PAGE_POINTS:
        return downward
    return min(downward, inline_svg(network, beliefs, across=True), key=_longest_side)


def _longest_side(svg: str) -> int:
    """The greater of a picture's width and height, in points."""
    return max(map(int, re.findall(r'(?:width|height)="([0-9]+)pt"', svg)))


def _parameter_blocks(network: Network) -> Blocks:
    if not network.parameters:
        return
    settings = network.document.settings if network.document else {}
    rows = []
    for name, (*numbers, source) in network.parameters.items():
        texts = ["" if number is None else amount(number, 6) for number in numbers]
        if name in settings:
            source = f"Set for this report, in place of the file's value. {source}"
        rows.append([name, *texts, one_line(source)])
    columns = [Column(title, "number") for title in ("Value", "Low", "High")]
    yield TableBlock([Column("Parameter", "name"), *columns, Column("Source")], rows)


def _expectation_blocks(report: Report) -> Blocks:
    rows = [
        ["holds" if verdict.holds else "FAILS", verdict.text, verdict.numbers]
        for verdict in report.expectations
    ]
    if rows:
        yield TableBlock([Column("Verdict", "name"), Column("Expected"), Column("Found")], rows)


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
        for block in others:
            yield Subheading(*block) if isinstance(block, Heading) else block


def _provenance_blocks(network: Network) -> Blocks:
    """Each field that the network keeps of its fit, unless it is empty or would mislead."""
    if network.fitted is None:
        return
    fields = network.fitted._asdict()
    if not network.fitted.rows:
        del fields["digest"]  # It is the digest of no cases.
    if network.fitted.kind == "classifier":
        del fields["open_arrows"]  # No direction in a classifier means anything.
    lines = []
    for name, value in fields.items():
        if value:
            title = _FIELD_TITLES.get(name, name.replace("_", " ").capitalize())
            lines.append((title, _field_text(value, _PAIR_JOINS.get(name, ": "))))
    yield Labelled(lines)


def _field_text(value: Any, pair_join: str) -> str:
    """A field of a network's provenance: a number, a text, or a list of names or of pairs."""
    if isinstance(value, int | float):
        return amount(value, 6)
    if isinstance(value, str):
        return value
    items = [item if isinstance(item, str) else pair_join.join(item) for item in value]
    return listing(items, _MOST_NAMES)


def _validation_blocks(network: Network, judgement: Judgement) -> Blocks:
    """The validation, after a warning if its cases may be those that the network was fitted to."""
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
    yield from _importance_blocks(result)
    if any(variable.notes.learnt.worth for variable in network.variables):
        yield from learning.worth_blocks(network)
    yield GAP
    yield from _effect_blocks(result)


def _importance_blocks(result: Features) -> Blocks:
    yield heading("How much each feature matters", "" if result.is_exact else "partly simulated")
    largest = result.features[0].move or 1
    columns = [Column("Feature", "name"), Column("Typical value"), Column("Move", "number")]
    rows: list[list[Cell]] = [
        [feature.name, feature.typical, amount(feature.move, 2), Bar(feature.move / largest)]
        for feature in result.features
    ]
    yield TableBlock([*columns, Column("", "bar")], rows)
    answer = f"the mean of {result.target}" if result.is_mean else f"P({result.target})"
    yield Note(
        f"Move is how far {answer} strays from its average, on average, as one feature varies "
        "and the others stay typical. It describes the prediction, and is no causal effect.",
        "faint",
    )


def _effect_blocks(result: Features) -> Blocks:
    """The answer at each value of each feature. A single answer also gets a chart."""
    yield heading("How each feature moves the answer", "the others stay at their typical values")
    answer_text = amount if result.is_mean else probability
    features = result.features[:_MOST_FEATURES]
    typical_answer = features[0].answers[features[0].typical][0]

    def shift(numbers: list[float]) -> float:
        change = numbers[0] - typical_answer
        return 0 if isnan(change) else change

    widest = max(abs(shift(row)) for feature in features for row in feature.answers.values()) or 1
    columns = [Column("Feature", "name"), Column("Value")]
    columns += [Column(title, "number") for title in result.answers]
    has_chart = len(result.answers) == 1
    if has_chart:
        columns.append(Column("below | above typical", "chart"))
    rows: list[list[Cell]] = []
    for feature in features:
        for place, (value, numbers) in enumerate(feature.answers.items()):
            texts = ["none" if isnan(number) else answer_text(number) for number in numbers]
            rows.append(["" if place else feature.name, value or "(empty)", *texts])
            if has_chart:
                rows[-1].append(signed_bar(shift(numbers), widest))
    yield TableBlock(columns, rows)
    if any(feature.values > len(feature.answers) for feature in features):
        yield Note(
            "A number with many ranges is shown at its 5%, 25%, 50%, 75% and 95% points, and any "
            "other feature with many states at the commonest.",
            "faint",
        )
    if rest := len(result.features) - len(features):
        yield Note(f"Not shown: {counted(rest, 'feature')} with smaller moves.", "faint")
