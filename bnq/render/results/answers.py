"""A query's answer as a table for people."""

from collections.abc import Iterator
from math import ceil, log10

from bnq.model.dates import rounded
from bnq.model.scales import Scale
from bnq.query.answers import (
    Answer,
    Assignments,
    Expectation,
    JointTable,
    Marginals,
    MeanTable,
    Probability,
    Quantile,
    Summary,
)
from bnq.render.blocks import GAP, Bar, Blocks, Cell, Column, Note, Table, heading
from bnq.render.numbers import probability
from bnq.render.results.prose import amount, assuming, provenance

_LONGEST_TITLE = 400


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
        yield from marginal_blocks(answer)
    elif isinstance(answer, Expectation):
        yield Table(
            _mean_columns(answer), [_mean_cells(answer, answer.mean, answer.sd, answer.stderr)]
        )
    elif isinstance(answer, Quantile):
        measures = {"Quantile": answer.value, "Std. error": answer.stderr}
        shown = {
            title: _amount(answer, value) for title, value in measures.items() if value is not None
        }
        yield Table([Column(title, "number") for title in shown], [[*shown.values()]])
    elif isinstance(answer, MeanTable):
        given = [Column(f"given {name}") for name in answer.rows[0].assignment]
        rows = [[*case.values(), *_mean_cells(answer, *moments)] for case, *moments in answer.rows]
        yield Table(given + _mean_columns(answer), rows)
    elif isinstance(answer, JointTable):
        yield from _joint_blocks(answer)
    elif isinstance(answer, Assignments):
        yield from _assignment_blocks(answer)


def marginal_blocks(answer: Marginals) -> Blocks:
    columns = [Column("Variable", "name"), Column("State"), *_estimate_columns(answer)]
    rows: list[list[Cell]] = []
    moments = answer.moments
    for name, posterior in answer.marginals.items():
        errors = answer.stderr and answer.stderr[name]
        for position, (state, p) in enumerate(posterior.items()):
            estimate = _estimate(p, errors[state] if errors else None)
            rows.append(["" if position else name, state, *estimate])
        summary = answer.summaries.get(name) or (name in moments and Summary(*moments[name], {}))
        for text in (
            summary_lines(summary, answer.network[name].scale or Scale()) if summary else ()
        ):
            rows.append(["", f"({text})", *[""] * (len(columns) - 2)])
    yield Table(columns, rows)
    if answer.log_evidence is not None and abs(answer.log_evidence) > 1e-9:
        yield GAP
        yield Note(f"ln P(evidence) = {answer.log_evidence:.6g}", "faint")


def summary_lines(summary: Summary, scale: Scale) -> Iterator[str]:
    def shown(value: float, stderr: float | None) -> str:
        if scale.has_dates:
            return scale.spelt(rounded(value, 1)) + (
                f" ± {amount(stderr, 2)} days" if stderr else ""
            )
        error = f" ± {amount(stderr, 2)}" if stderr else ""
        return f"{amount(value)}{error} {scale.unit}".strip()

    yield "no mean" if summary.mean is None else f"mean {shown(summary.mean, summary.stderr)}"
    if summary.sd is not None:
        unit = "days" if scale.has_dates else scale.unit
        yield f"std. deviation {amount(summary.sd)} {unit}".strip()
    for level, value in summary.quantiles.items():
        yield f"{level:.0%} point {shown(value, summary.quantile_errors.get(level))}"


def _mean_columns(answer: Answer) -> list[Column]:
    titles = (
        ["Mean", "Std. deviation"] if answer.exact else ["Mean", "Std. error", "Std. deviation"]
    )
    return [Column(title, "number") for title in titles]


def _mean_cells(
    answer: Answer, mean: float | None, sd: float | None, stderr: float | None
) -> list[Cell]:
    if mean is None:
        return ["undefined", *[""] * (len(_mean_columns(answer)) - 1)]
    errors = [] if stderr is None else [amount(stderr, 2)]
    # An estimate gets enough digits to show its error.
    digits = 6 if not stderr or not mean else max(4, ceil(log10(abs(mean) / stderr)) + 2)
    # Samples cannot tell an infinite deviation from one that only rare values would settle.
    missing = "unsettled" if stderr else "infinite"
    return [amount(mean, digits), *errors, missing if sd is None else _amount(answer, sd)]


def _amount(answer: Answer, value: float) -> str:
    return amount(value, 6 if answer.exact else 4)


def _probability_blocks(answer: Probability) -> Blocks:
    cells = _estimate(answer.p, answer.stderr)
    cells[0] = probability(answer.p, answer.log_p, digits=6 if answer.exact else 4)
    columns = _estimate_columns(answer)
    columns.insert(-1, Column("ln P", "number"))
    cells.insert(-1, f"{answer.log_p:.6g}")
    yield Table(columns, [cells])


def _joint_blocks(answer: JointTable) -> Blocks:
    columns = [
        Column(f"given {name}" if position < answer.conditions else name)
        for position, name in enumerate(answer.rows[0].assignment)
    ]
    measures = _estimate_columns(answer)
    undefined = ["undefined", *[""] * (len(measures) - 1)]
    rows = [
        [*assignment.values(), *(undefined if p is None else _estimate(p, stderr))]
        for assignment, p, stderr in answer.rows
    ]
    yield Table(columns + measures, rows)
    if any(row.p is None for row in answer.rows):
        yield GAP
        yield Note("undefined: that row's condition cannot occur", "faint")


def _assignment_blocks(answer: Assignments) -> Blocks:
    """The best one in full; each further one by how it differs."""
    best, log_evidence = answer.assignments[0].assignment, answer.log_evidence
    yield Table([Column("Variable", "name"), Column("Best state")], list(best.items()))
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
    first = 0 if len(rows) > 1 else 2
    yield Table(columns[first:], [row[first:] for row in rows])
    if log_evidence is None:
        yield Note("The probability needs P(evidence), which is past the budget.", "faint")


def _estimate_columns(answer: Answer) -> list[Column]:
    error = [] if answer.exact else [Column("Std. error", "number")]
    return [Column("Probability", "number"), *error, Column("", "bar")]


def _estimate(p: float, stderr: float | None) -> list[Cell]:
    error = [] if stderr is None else [probability(stderr)]
    return [probability(p), *error, Bar(p)]
