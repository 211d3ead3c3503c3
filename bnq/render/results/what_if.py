"""What each finding does to an answer, and answers under several scenarios."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import exp, inf
from typing import TYPE_CHECKING

from bnq.query.answers import (
    Answer,
    Arithmetic,
    Assignments,
    Expectation,
    JointTable,
    Marginals,
    MeanTable,
    Probability,
    Quantile,
)
from bnq.query.evidence import resolve
from bnq.render.blocks import (
    GAP,
    Blocks,
    Cell,
    CentredBar,
    Column,
    Note,
    TableBlock,
    heading,
)
from bnq.render.numbers import probability
from bnq.render.results.prose import (
    INTERVAL_TITLE,
    amount,
    assuming,
    error_text,
    estimated,
    interval_text,
    provenance,
    with_error,
)
from bnq.render.sheets import findings_text

if TYPE_CHECKING:
    from bnq.analysis.why.reasons import Reasons

# By variable and state: a text, and its number if it has one.
Cells = dict[tuple[str, str], tuple[str, float | None]]
_CONFLICT = 0.1  # less is not worth a sentence


def reason_blocks(result: Reasons, source: str = "") -> Blocks:
    shown = amount if result.is_mean else probability
    held = f" but {', '.join(result.held)}" * bool(result.held)
    prior = with_error(shown(result.prior), result.prior_stderr)
    details = [estimated(result.sampling)] if result.sampling else []
    details += [f"{prior} with no findings{held}", *assuming(result.assumes), source]
    yield heading(f"{result.query} = {with_error(shown(result.value), result.stderr)}", *details)
    yield GAP
    if not result.findings:
        yield Note("There are no findings to weigh. Add some after the bar.")
        return
    pushes = [result.value - finding.without for finding in result.findings]
    most = max(map(abs, pushes)) or 1
    rows: list[list[Cell]] = []
    for (name, without, alone, expected), push in zip(result.findings, pushes):
        texts = [shown(without), shown(alone), probability(expected), _change(push)]
        chart = CentredBar(max(-push, 0) / most, max(push, 0) / most)
        errors: list[float] = list(result.errors.get(name, ()))
        if not result.is_mean:
            texts.append(_ratio(result.likelihood_ratios.get(name)))
            errors.append(result.ratio_errors.get(name, 0))
        rows.append([name, *texts, chart])
        if any(errors):  # on a line of their own, to save width
            rows.append(["", *map(error_text, errors), ""])
    numbers = [Column(title, "number") for title in ("Without", "Alone", "Expected", "Push")]
    if not result.is_mean:
        numbers.append(Column("Ratio", "number"))
    sides = "    lowers raises" if result.is_mean else "   against for"
    yield TableBlock([Column("Finding", "name"), *numbers, Column(sides, "chart")], rows)
    legend = (
        "Without: if it is dropped. Alone: with it only. Expected: its chance, given the others."
    )
    if result.tails:
        legend += " For a measurement, that is the chance of one so far out, on either side."
    if not result.is_mean:
        legend += " Ratio: its likelihood ratio given the others, by which it multiplies the odds."
    yield GAP
    yield Note(legend, "faint")
    for sentence in remarks(result):
        yield Note(sentence)


def _ratio(ratio: float | None) -> str:
    if ratio is None:
        return "none"
    return "infinite" if ratio == inf else f"{ratio:.4g}"


def remarks(result: Reasons) -> list[str]:
    sentences, conflict = [], result.conflict or 0.0
    if conflict > _CONFLICT + 2 * (result.conflict_stderr or 0):
        times = amount(exp(min(conflict, 700)), 2)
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


def scenario_blocks(query: str, answers: Mapping[str, Answer], source: str) -> Blocks:
    """A column for each scenario, and after each but the first, its difference from that."""
    facts = [[provenance(answer), *assuming(answer.assumes)] for answer in answers.values()]
    yield heading(
        query, *dict.fromkeys(fact for answer_facts in facts for fact in answer_facts), source
    )
    yield GAP
    first, *others = tables = list(map(_cells, answers.values()))
    for table, answer in zip(tables, answers.values()):
        table |= _with_intervals(table, answer)
    keys = dict.fromkeys(key for table in tables for key in table)
    for table, answer in zip(tables, answers.values()):
        table |= _given_cells(answer, keys) | table
    columns, rows, last = [Column("Variable", "name"), Column("State")], [], None
    for number, scenario in enumerate(answers):
        columns.append(Column(scenario or "(as it is)", "wrapped number"))
        columns += [Column("Change", "number")] * bool(number)
    for key in sorted(keys, key=lambda key: key[0] == "(probability)"):
        text, base = first.get(key, ("", None))
        rows.append([key[0] * (key[0] != last), key[1], text])
        for text, value in [table.get(key, ("", None)) for table in others]:
            if value is None or base is None:
                rows[-1] += [text, "differs" * (base is value and text != rows[-1][2])]
            else:
                rows[-1] += [
                    text,
                    _change(value - base if abs(value - base) > 1e-13 * abs(base) else 0),
                ]
        last = key[0]
    used = [n for n in range(len(columns)) if n > 1 or any(row[n] for row in rows)]
    yield TableBlock([columns[n] for n in used], [[row[n] for n in used] for row in rows])
    if any(answer.data_interval for answer in answers.values()):
        yield GAP
        yield Note(
            f"In brackets: {INTERVAL_TITLE}. For that of a change, subtract two queries.", "faint"
        )


def _with_intervals(cells: Cells, answer: Answer) -> Cells:
    """The cells that have an interval from the data, with that interval in brackets."""
    if not (intervals := answer.data_interval):
        return {}
    if isinstance(answer, Marginals):
        by_key = {(name, s): ends for name, each in intervals.items() for s, ends in each.items()}
    else:
        by_key = dict(zip(cells, intervals if answer.kind == "table" else [intervals]))
    return {
        key: (f"{text} ({interval_text(ends, answer.holds_chances)})", value)
        for key, (text, value) in cells.items()
        if (ends := by_key.get(key))
    }


def _given_cells(answer: Answer, keys: Iterable[tuple[str, str]]) -> Cells:
    """For the variables that this scenario gives, and another asks about."""
    terms = [t for t in answer.findings if t.operator in ("=", "do", "had") and not t.about]
    given = {term.variable: term.states[0] for term in terms}
    evidence, cells = resolve(answer.network, terms), Cells()
    for name, row in [key for key in keys if key[0] in given]:
        node, states = answer.network.nodes.number(name), answer.network[name].states
        if answer.kind == "assignments":
            cells[name, row] = given[name], None
            continue
        if states:
            value = float(row == states[evidence.observed[node]])
        else:  # The rows sum up a number, and all but its deviation are the seen value.
            value = 0.0 if row == "std. deviation" else evidence.numbers[node]
        cells[name, row] = amount(value, 6), value
    return cells


def _cells(answer: Answer) -> Cells:

    def cell(p: float | None, stderr: float | None = None) -> tuple[str, float | None]:
        text = "undefined" if p is None else probability(p)
        return text + (f" ± {stderr:.2g}" if stderr else ""), p

    if isinstance(answer, Probability):
        return {("", ""): cell(answer.p, answer.stderr)}

    def number(value: float | None, stderr: float | None = None) -> tuple[str, float | None]:
        text = "undefined" if value is None else amount(value, 6)
        return text + (f" ± {stderr:.2g}" if stderr else ""), value

    if isinstance(answer, Expectation):
        mean = number(answer.mean, answer.stderr)
        return {("", "mean"): mean, ("", "std. deviation"): number(answer.sd)}
    if isinstance(answer, Arithmetic):
        if answer.value is None:
            return {("", "holds"): ("yes" if answer.holds else "no", None)}
        return {("", "value"): number(answer.value, answer.stderr)}
    if isinstance(answer, Quantile):
        return {("", "quantile"): number(answer.value, answer.stderr)}
    if isinstance(answer, MeanTable):
        return {
            ("", findings_text(row.assignment)): number(row.mean, row.stderr) for row in answer.rows
        }
    if isinstance(answer, JointTable):
        return {("", findings_text(states)): cell(p, error) for states, p, error in answer.rows}
    if isinstance(answer, Assignments):
        joint_cells: Cells = {}
        for rank, (states, p, _) in enumerate(answer.assignments, 1):
            label = f"rank {rank}" * (len(answer.assignments) > 1)
            joint_cells |= {(name, label): (state, None) for name, state in states.items()}
            joint_cells["(probability)", label] = cell(p)
        return joint_cells
    assert isinstance(answer, Marginals)
    cells: Cells = {}
    for name, posterior in answer.marginals.items():
        if answer.network[name].states:
            errors = answer.stderr[name] if answer.stderr else {}
            cells |= {(name, state): cell(p, errors.get(state)) for state, p in posterior.items()}
            continue
        # A histogram's rows differ from one scenario to the next, so they cannot be compared.
        summary = answer.summaries[name]
        cells[name, "mean"] = number(summary.mean, summary.stderr)
        cells[name, "std. deviation"] = number(summary.sd)
        for level, value in summary.quantiles.items():
            cells[name, f"{level:.0%} point"] = number(value, summary.quantile_errors.get(level))
    return cells


def _change(difference: float) -> str:
    size = probability(abs(difference)) if abs(difference) < 1 else amount(abs(difference))
    return "-" * (difference < 0) + "+" * (difference > 0) + size
