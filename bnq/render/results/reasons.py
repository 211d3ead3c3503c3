"""What each finding does to an answer, as `why` shows it."""

from __future__ import annotations

from math import exp, inf
from typing import TYPE_CHECKING

from bnq.render.blocks import GAP, Blocks, Cell, Column, Note, TableBlock, heading, signed_bar
from bnq.render.numbers import LARGEST_LOG, probability
from bnq.render.results.prose import (
    amount,
    assuming,
    change_text,
    error_text,
    estimated,
    with_error,
)

if TYPE_CHECKING:
    from bnq.analysis.why.reasons import Reasons

_LEAST_CONFLICT = 0.1  # A smaller log ratio is not worth a sentence.


def reason_blocks(result: Reasons, source: str = "") -> Blocks:
    """The answer, a row for each finding, and a sentence for any conflict or surprise."""
    answer_text = amount if result.is_mean else probability
    prior = f"{with_error(answer_text(result.prior), result.prior_stderr)} with no findings"
    if result.held:
        prior += f" but {', '.join(result.held)}"
    yield heading(
        f"{result.query} = {with_error(answer_text(result.value), result.stderr)}",
        estimated(result.sampling) if result.sampling else "",
        prior,
        *assuming(result.assumes),
        source,
    )
    yield GAP
    if not result.findings:
        yield Note("There are no findings to weigh. Add some after the bar.")
        return
    yield _finding_table(result)
    yield GAP
    yield Note(_legend(result), "faint")
    yield from map(Note, _remarks(result))


def _finding_table(result: Reasons) -> TableBlock:
    answer_text = amount if result.is_mean else probability
    pushes = [result.value - finding.without for finding in result.findings]
    largest_push = max(map(abs, pushes)) or 1
    rows: list[list[Cell]] = []
    for (name, without, alone, expected), push in zip(result.findings, pushes):
        texts = [answer_text(without), answer_text(alone), probability(expected), change_text(push)]
        errors: list[float] = list(result.errors.get(name, ()))
        if not result.is_mean:
            texts.append(_ratio_text(result.likelihood_ratios.get(name)))
            errors.append(result.ratio_errors.get(name, 0))
        rows.append([name, *texts, signed_bar(push, largest_push)])
        if any(errors):  # Errors get their own line, to save width.
            rows.append(["", *map(error_text, errors), ""])
    numbers = [Column(title, "number") for title in ("Without", "Alone", "Expected", "Push")]
    if not result.is_mean:
        numbers.append(Column("Ratio", "number"))
    sides = "    lowers raises" if result.is_mean else "   against for"
    return TableBlock([Column("Finding", "name"), *numbers, Column(sides, "chart")], rows)


def _legend(result: Reasons) -> str:
    legend = (
        "Without: if it is dropped. Alone: with it only. Expected: its chance, given the others."
    )
    if result.tails:
        legend += " For a measurement, that is the chance of one so far out, on either side."
    if not result.is_mean:
        legend += " Ratio: its likelihood ratio given the others, by which it multiplies the odds."
    return legend


def _ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return "none"
    return "infinite" if ratio == inf else f"{ratio:.4g}"


def _remarks(result: Reasons) -> list[str]:
    """A sentence for a conflict that is clear of its error, and one for each surprise."""
    sentences, conflict = [], result.conflict or 0.0
    if conflict > _LEAST_CONFLICT + 2 * (result.conflict_stderr or 0):
        times = amount(exp(min(conflict, LARGEST_LOG)), 2)
        sentences.append(
            f"The findings conflict: together they are {times} times rarer than if unrelated."
        )
    for name, _, _, expected in result.findings:
        if name in result.surprises:
            subject = "the chance of one so far out" if name in result.tails else "its chance"
            error = result.errors[name].expected if result.errors else None
            chance = with_error(probability(expected), error)
            sentences.append(f"{name} is a surprise: given the others, {subject} is {chance}.")
    return sentences
