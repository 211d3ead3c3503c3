"""The story of one sample, step by step."""

from __future__ import annotations

from itertools import accumulate
from math import exp, log
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.methods import METHODS
from bnq.query.answers import Explanation
from bnq.query.notation import Term
from bnq.render.blocks import GAP, Blocks, Column, Note, TableBlock, heading
from bnq.render.numbers import LARGEST_LOG, probability
from bnq.render.results.prose import given_text
from bnq.sampling.trace import SamplingStep, Trace

if TYPE_CHECKING:
    from bnq.sampling.by_hand import HandSamples, HandStep

_MOST_GIVEN = 6


def trace_blocks(trace: Explanation) -> Blocks:
    assert isinstance(trace, Trace)
    is_first = trace.sample == 1
    which = "" if is_first else ", the first that fits the evidence"
    yield heading(f"Sample {trace.sample:,}{which}")
    yield Note(METHODS[trace.method].how)
    if trace.skipped:
        yield Note(f"Not needed, so never drawn: {listing(trace.skipped)}.")
    if trace.start:
        start = listing(_finding_texts(trace.start))
        yield Note(f"After {trace.burn_in:,} sweeps the first chain was at {start}.")
    yield GAP
    yield from _step_blocks(trace)
    yield GAP
    if trace.log_weight is not None:
        yield Note(_weight_sentence(trace, trace.log_weight))
        yield GAP


def _step_blocks(trace: Trace) -> Blocks:
    """A row for each step. A forward sampler with weights also shows the weight so far."""
    columns = [Column("Step"), Column("What happened"), Column("Probability", "number")]
    shows_weight = METHODS[trace.method].is_forward and trace.log_weight is not None
    if shows_weight:
        columns.append(Column("Weight", "number"))
    rows, log_weight = [], 0.0
    for step in trace.steps:
        chance = step.factor if step.p is None else step.p
        log_weight += log(step.factor or 1)
        row = [_action_text(step), _event_text(step), "" if chance is None else probability(chance)]
        if shows_weight:
            row.append("" if step.factor is None else _exponential_text(log_weight))
        rows.append(row)
    yield TableBlock(columns, rows)


def _action_text(step: SamplingStep) -> str:
    return "drawn, agrees" if step.action == "checked" else step.action


def _event_text(step: SamplingStep) -> str:
    """The step's states, and all that the number beside them is conditioned on."""
    states = ", ".join(_finding_texts(step.states))
    label = f"do({states})" if step.action == "set" else states
    conditions = [listing(_finding_texts(step.given), _MOST_GIVEN)] if step.given else []
    if step.action == "drawn" and len(step.findings) > _MOST_GIVEN:
        conditions.append(f"the {len(step.findings):,} findings")
    elif step.action == "drawn":
        conditions += step.findings
    if step.hidden:
        conditions.append(counted(step.hidden, "hidden node"))
    if conditions:
        label += f" given {', '.join(conditions)}"
    if step.findings and step.action != "drawn":
        label += f", weighted by {', '.join(step.findings)}"
    return label


def _finding_texts(states: dict[str, str]) -> list[str]:
    return [str(Term(name, "=", (state,))) for name, state in states.items()]


def _weight_sentence(trace: Trace, log_weight: float) -> str:
    weight = _exponential_text(log_weight)
    if trace.log_joint is None or trace.log_chance is None:
        return f"The sample counts with weight {weight}."
    joint, chance = _exponential_text(trace.log_joint), _exponential_text(trace.log_chance)
    return (
        f"Its weight is P(sample, evidence) / q(sample) = {joint} / {chance} = {weight}, "
        "over the variables drawn from q."
    )


def _exponential_text(logarithm: float) -> str:
    """The number that has this logarithm, even if no float can hold it."""
    if logarithm <= 0:
        return probability(exp(logarithm), logarithm)
    return f"{exp(logarithm):.4g}" if logarithm < LARGEST_LOG else f"exp({logarithm:.6g})"


def hand_sample_blocks(result: HandSamples, source: str = "") -> Blocks:
    """Each draw, with the running totals that its number was compared with."""
    title = METHODS[result.method].title
    yield heading(f"{title[0].upper()}{title[1:]}{given_text(result.given)}", source)
    yield Note("The first state whose running total passes the number is drawn.")
    for count, sample in enumerate(result.samples, 1):
        verdict = "" if sample.is_kept else "rejected, since it disagrees with the evidence"
        if sample.log_weight is not None:
            verdict = f"weight {_exponential_text(sample.log_weight)}"
        yield GAP
        yield heading(f"Sample {count:,}: {listing(_finding_texts(sample.states))}", verdict)
        columns = [
            Column("Variable", "name"),
            Column("Given"),
            Column("Running totals"),
        ]
        columns += [Column("Number", "number"), Column("State")]
        yield TableBlock(columns, list(map(_hand_row, sample.steps)))


def _hand_row(step: HandStep) -> list[str]:
    given, row = listing(_finding_texts(step.given), _MOST_GIVEN), step.probabilities
    if step.action == "set":
        return [step.variable, "", "set from outside", "", step.state]
    if step.number is None:
        return [step.variable, given, f"observed: weight * {row[step.state]:.4g}", "", step.state]
    totals = [f"{state} {total:.4g}" for state, total in zip(row, accumulate(row.values()))]
    return [step.variable, given, ", ".join(totals), str(step.number), step.state]
