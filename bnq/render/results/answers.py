"""A query's answer, or the marginals of many samples, as a table for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import repeat
from math import ceil, log10
from typing import TYPE_CHECKING

from bnq.model.dates import rounded
from bnq.model.scales import Scale
from bnq.query.answers import (
    Answer,
    Arithmetic,
    Assignments,
    Expectation,
    Interval,
    JointTable,
    Marginals,
    MeanTable,
    Probability,
    Quantile,
    Summary,
)
from bnq.render.blocks import GAP, Bar, Blocks, Cell, Column, Note, TableBlock, heading
from bnq.render.numbers import probability
from bnq.render.results.prose import (
    INTERVAL_TITLE,
    amount,
    assuming,
    interval_text,
    provenance,
    with_error,
)

if TYPE_CHECKING:
    from bnq.sampling.stream import SampleStream

_LONGEST_TITLE = 400
_MOST_SUMMARY_LINES = 40
_NO_EVIDENCE = 1e-9  # An ln P(evidence) that is this near to 0 is not worth a line.


def answer_blocks(answer: Answer, source: str = "") -> Blocks:
    """The answer, after its work if that was asked for. `source` says which network answered."""
    if answer.explanation is not None:
        from bnq.render.results.explanations import explanation_blocks

        yield from explanation_blocks(answer.explanation)
    title = answer.query
    if len(title) > _LONGEST_TITLE:
        title = title[:_LONGEST_TITLE] + " ...)"
    yield heading(title, provenance(answer), *assuming(answer.assumes), source)
    yield GAP
    if isinstance(answer, Probability):
        yield from _probability_blocks(answer)
    elif isinstance(answer, Marginals):
        yield from _marginal_blocks(answer, answer.marginals)
    elif isinstance(answer, Expectation):
        cells = _mean_cells(answer, answer.mean, answer.sd, answer.stderr, answer.data_interval)
        yield TableBlock(_mean_columns(answer), [cells])
    elif isinstance(answer, Quantile):
        yield _value_table(answer, "Quantile", answer.value, answer.stderr)
    elif isinstance(answer, Arithmetic):
        yield from _arithmetic_blocks(answer)
    elif isinstance(answer, MeanTable):
        yield _mean_table(answer)
    elif isinstance(answer, JointTable):
        yield from _joint_blocks(answer)
    elif isinstance(answer, Assignments):
        yield from _assignment_blocks(answer)
    if answer.why_no_interval:
        yield GAP
        yield Note(
            f"There is no interval from the data, because {answer.why_no_interval}.", "faint"
        )


def _mean_table(answer: MeanTable) -> TableBlock:
    conditions = [Column(f"given {name}") for name in answer.rows[0].assignment]
    rows = [
        [*case.values(), *_mean_cells(answer, mean, sd, stderr, interval)]
        for (case, mean, sd, stderr), interval in zip(answer.rows, _row_intervals(answer))
    ]
    return TableBlock(conditions + _mean_columns(answer), rows)


def _value_table(answer: Answer, title: str, value: float, stderr: float | None) -> TableBlock:
    cells = {title: _amount_for(answer, value)}
    if stderr is not None:
        cells["Std. error"] = _amount_for(answer, stderr)
    if answer.data_interval:
        cells[INTERVAL_TITLE] = interval_text(answer.data_interval)
    return TableBlock([Column(title, "number") for title in cells], [[*cells.values()]])


def _arithmetic_blocks(answer: Arithmetic) -> Blocks:
    if answer.value is not None:
        yield _value_table(answer, "Value", answer.value, answer.stderr)
    else:
        cells = {"Holds": "yes" if answer.holds else "no"}
        cells |= zip(("Left", "Right"), [_amount_for(answer, side) for side in answer.sides or ()])
        yield TableBlock([Column(title, "number") for title in cells], [[*cells.values()]])
    yield GAP
    rows: list[list[Cell]] = [
        [part.query, with_error(_amount_for(part, value), stderr)]
        for part in answer.parts
        for value, stderr in part.estimates()
    ]
    yield TableBlock([Column("Part"), Column("Value", "number")], rows)


def _row_intervals(answer: Answer) -> Iterable[Interval | None]:
    return answer.data_interval or repeat(None)


def _interval_columns(answer: Answer) -> list[Column]:
    return [Column(INTERVAL_TITLE, "number")] if answer.data_interval else []


def _marginal_blocks(answer: Marginals, names: Iterable[str]) -> Blocks:
    """A row for each state of each variable. A number's mean and quantiles follow its states."""
    columns = [
        Column("Variable", "name"),
        Column("State"),
        *_estimate_columns(answer),
    ]
    rows: list[list[Cell]] = []
    moments = answer.moments
    for name in names:
        errors = answer.stderr and answer.stderr[name]
        for position, (state, p) in enumerate(answer.marginals[name].items()):
            interval = answer.data_interval and answer.data_interval[name][state]
            estimate = _estimate_cells(p, errors[state] if errors else None, interval)
            rows.append(["" if position else name, state, *estimate])
        summary = answer.summaries.get(name)
        if summary is None and name in moments:
            summary = Summary(*moments[name], {})
        if summary:
            blanks = [""] * (len(columns) - 2)
            lines = summary_lines(summary, answer.network[name].scale or Scale())
            rows += [["", f"({line})", *blanks] for line in lines]
    yield TableBlock(columns, rows)
    if answer.log_evidence is not None and abs(answer.log_evidence) > _NO_EVIDENCE:
        yield GAP
        yield Note(f"ln P(evidence) = {answer.log_evidence:.6g}", "faint")


def summary_lines(summary: Summary, scale: Scale) -> Iterator[str]:
    """A number's mean, standard deviation and quantiles, each in its unit or as a date."""

    def shown(value: float, stderr: float | None) -> str:
        if not scale.has_dates:
            return f"{with_error(amount(value), stderr)} {scale.unit}".strip()
        date = scale.spelt(rounded(value, 1))
        return f"{with_error(date, stderr)} days" if stderr else date

    yield "no mean" if summary.mean is None else f"mean {shown(summary.mean, summary.stderr)}"
    if summary.sd is not None:
        unit = "days" if scale.has_dates else scale.unit
        yield f"std. deviation {amount(summary.sd)} {unit}".strip()
    for level, value in summary.quantiles.items():
        yield f"{level:.0%} point {shown(value, summary.quantile_errors.get(level))}"


def _mean_columns(answer: Answer) -> list[Column]:
    errors = [] if answer.exact else [Column("Std. error", "number")]
    mean, sd = Column("Mean", "number"), Column("Std. deviation", "number")
    return [mean, *errors, *_interval_columns(answer), sd]


def _mean_cells(
    answer: Answer,
    mean: float | None,
    sd: float | None,
    stderr: float | None,
    interval: Interval | None,
) -> list[Cell]:
    if mean is None:
        return ["undefined", *[""] * (len(_mean_columns(answer)) - 1)]
    errors = [] if stderr is None else [amount(stderr, 2)]
    errors += [interval_text(interval)] if interval else []
    # An estimate gets enough digits to show its error.
    digits = 6 if not stderr or not mean else max(4, ceil(log10(abs(mean) / stderr)) + 2)
    # Samples cannot tell an infinite deviation from one that only rare values would settle.
    missing = "unsettled" if stderr else "infinite"
    return [amount(mean, digits), *errors, missing if sd is None else _amount_for(answer, sd)]


def _amount_for(answer: Answer, value: float) -> str:
    """A number, with fewer digits if the answer is an estimate."""
    return amount(value, 6 if answer.exact else 4)


def _probability_blocks(answer: Probability) -> Blocks:
    cells = _estimate_cells(answer.p, answer.stderr, answer.data_interval)
    cells[0] = probability(answer.p, answer.log_p, digits=6 if answer.exact else 4)
    columns = _estimate_columns(answer)
    columns.insert(-1, Column("ln P", "number"))
    cells.insert(-1, f"{answer.log_p:.6g}")
    yield TableBlock(columns, [cells])


def _joint_blocks(answer: JointTable) -> Blocks:
    columns = [
        Column(f"given {name}" if position < answer.conditions else name)
        for position, name in enumerate(answer.rows[0].assignment)
    ]
    measures = _estimate_columns(answer)
    undefined = ["undefined", *[""] * (len(measures) - 1)]
    rows = [
        [*assignment.values(), *(undefined if p is None else _estimate_cells(p, stderr, interval))]
        for (assignment, p, stderr), interval in zip(answer.rows, _row_intervals(answer))
    ]
    yield TableBlock(columns + measures, rows)
    if any(row.p is None for row in answer.rows):
        yield GAP
        yield Note("undefined: that row's condition cannot occur", "faint")


def _assignment_blocks(answer: Assignments) -> Blocks:
    """The best assignment in full, and each further one by how it differs from that."""
    best, log_evidence = answer.assignments[0].assignment, answer.log_evidence
    yield TableBlock([Column("Variable", "name"), Column("Best state")], list(best.items()))
    yield GAP
    rows: list[list[Cell]] = []
    for rank, (assignment, p, log_joint) in enumerate(answer.assignments, 1):
        changes = [f"{name}={state}" for name, state in assignment.items() if state != best[name]]
        shown = "unknown" if log_evidence is None else probability(p, log_joint - log_evidence)
        rows.append([str(rank), ", ".join(changes) or "(the best)", shown, f"{log_joint:.6g}"])
        rows[-1].append(Bar(p or 0.0))
    columns = [
        Column("Rank", "number"),
        Column("Differs in"),
        Column("Probability", "number"),
        Column("ln joint", "number"),
        Column("", "bar"),
    ]
    first = 0 if len(rows) > 1 else 2  # A lone assignment needs no rank and no differences.
    yield TableBlock(columns[first:], [row[first:] for row in rows])
    if log_evidence is None:
        yield Note("The probability needs P(evidence), which is past the budget.", "faint")


def _estimate_columns(answer: Answer) -> list[Column]:
    error = [] if answer.exact else [Column("Std. error", "number")]
    return [
        Column("Probability", "number"),
        *error,
        *_interval_columns(answer),
        Column("", "bar"),
    ]


def _estimate_cells(p: float, stderr: float | None, interval: Interval | None) -> list[Cell]:
    error = [] if stderr is None else [probability(stderr)]
    error += [interval_text(interval, is_chance=True)] if interval else []
    return [probability(p), *error, Bar(p)]


def sample_summary_blocks(stream: SampleStream, source: str = "") -> Blocks:
    """The marginals that the stream's rows give, for as many variables as suit a screen."""
    answer = stream.summary
    if not isinstance(answer, Marginals):
        yield heading(f"{stream.n:,} rows", f"by {stream.method}, seed {stream.seed}", source)
        yield GAP
        return
    yield heading(answer.query[:_LONGEST_TITLE], provenance(answer), source)
    yield GAP
    names, lines = [], 0
    for name, posterior in answer.marginals.items():
        if lines + len(posterior) <= _MOST_SUMMARY_LINES:
            names.append(name)
            lines += len(posterior)
    if names:
        yield from _marginal_blocks(answer, names)
    if len(names) < len(answer.marginals):
        share = f"{len(names):,} of {len(answer.marginals):,} variables"
        yield Note(f"{share}. For all of them use bnq query.", "faint")
    yield GAP
