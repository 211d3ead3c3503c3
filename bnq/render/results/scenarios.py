"""The answers to one query under several scenarios, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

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
from bnq.render.blocks import GAP, Blocks, Column, Note, TableBlock, heading
from bnq.render.numbers import probability
from bnq.render.results.prose import (
    INTERVAL_TITLE,
    amount,
    assuming,
    change_text,
    interval_text,
    provenance,
    with_error,
)
from bnq.render.sheets import findings_text

_ROUNDING = 1e-13  # A relative change that is this small is shown as 0.
_JOINT_PROBABILITY = "(probability)"  # names the last rows, those of whole assignments


class _ScenarioCell(NamedTuple):
    """What one scenario shows in one row, and the number behind that if it is one."""

    text: str = ""
    value: float | None = None


_RowLabel = tuple[str, str]  # a variable, and a state or a word such as "mean"
_Cells = dict[_RowLabel, _ScenarioCell]


def scenario_blocks(query: str, answers: Mapping[str, Answer], source: str) -> Blocks:
    """A column for each scenario, and after each but the first, its difference from that."""
    details = [
        detail
        for answer in answers.values()
        for detail in (provenance(answer), *assuming(answer.assumes))
    ]
    yield heading(query, *dict.fromkeys(details), source)
    yield GAP
    yield _scenario_table(answers)
    if any(answer.data_interval for answer in answers.values()):
        yield GAP
        yield Note(
            f"In brackets: {INTERVAL_TITLE}. For that of a change, subtract two queries.", "faint"
        )


def _scenario_table(answers: Mapping[str, Answer]) -> TableBlock:
    answered = [_with_intervals(_answer_cells(answer), answer) for answer in answers.values()]
    labels = dict.fromkeys(label for cells in answered for label in cells)
    first, *others = [
        _finding_cells(answer, labels) | cells for answer, cells in zip(answers.values(), answered)
    ]
    columns = [Column("Variable", "name"), Column("State")]
    for place, scenario in enumerate(answers):
        columns.append(Column(scenario or "(as it is)", "wrapped number"))
        if place > 0:
            columns.append(Column("Change", "number"))
    rows, previous_variable = [], None
    for variable, state in sorted(labels, key=lambda label: label[0] == _JOINT_PROBABILITY):
        base = first.get((variable, state), _ScenarioCell())
        row = ["" if variable == previous_variable else variable, state, base.text]
        for cells in others:
            cell = cells.get((variable, state), _ScenarioCell())
            row += [cell.text, _difference_text(base, cell)]
        rows.append(row)
        previous_variable = variable
    # A single probability has no variable and no state, so those columns go if they are empty.
    kept = [
        place
        for place, column in enumerate(columns)
        if column.kind.endswith("number") or any(row[place] for row in rows)
    ]
    return TableBlock([columns[k] for k in kept], [[row[k] for k in kept] for row in rows])


def _difference_text(base: _ScenarioCell, cell: _ScenarioCell) -> str:
    if base.value is None and cell.value is None:
        return "" if cell.text == base.text else "differs"
    if base.value is None or cell.value is None:
        return ""
    difference = cell.value - base.value
    return change_text(difference if abs(difference) > _ROUNDING * abs(base.value) else 0)


def _with_intervals(cells: _Cells, answer: Answer) -> _Cells:
    """The cells, each with its interval from the data in brackets if it has one."""
    if not (intervals := answer.data_interval):
        return cells
    if isinstance(answer, Marginals):
        by_label = {
            (name, state): interval
            for name, by_state in intervals.items()
            for state, interval in by_state.items()
        }
    else:
        by_label = dict(zip(cells, intervals if answer.kind == "table" else [intervals]))
    return cells | {
        label: _ScenarioCell(f"{text} ({interval_text(interval, answer.holds_chances)})", value)
        for label, (text, value) in cells.items()
        if (interval := by_label.get(label))
    }


def _finding_cells(answer: Answer, labels: Iterable[_RowLabel]) -> _Cells:
    """The cells of the variables that this scenario fixes, and that another one asks about."""
    terms = [
        term for term in answer.findings if term.operator in ("=", "do", "had") and not term.about
    ]
    fixed_states = {term.variable: term.states[0] for term in terms}
    evidence, cells = resolve(answer.network, terms), _Cells()
    for name, row in labels:
        if name not in fixed_states:
            continue
        if answer.kind == "assignments":
            cells[name, row] = _ScenarioCell(fixed_states[name])
            continue
        node, states = answer.network.nodes.number(name), answer.network[name].states
        if states:
            value = float(row == states[evidence.observed[node]])
        else:  # The mean and every quantile of an observed number are that number.
            value = 0.0 if row == "std. deviation" else evidence.numbers[node]
        cells[name, row] = _number_cell(value)
    return cells


def _answer_cells(answer: Answer) -> _Cells:
    if isinstance(answer, Probability):
        return {("", ""): _probability_cell(answer.p, answer.stderr)}
    if isinstance(answer, Expectation):
        mean = _number_cell(answer.mean, answer.stderr)
        return {("", "mean"): mean, ("", "std. deviation"): _number_cell(answer.sd)}
    if isinstance(answer, Arithmetic):
        if answer.value is None:
            return {("", "holds"): _ScenarioCell("yes" if answer.holds else "no")}
        return {("", "value"): _number_cell(answer.value, answer.stderr)}
    if isinstance(answer, Quantile):
        return {("", "quantile"): _number_cell(answer.value, answer.stderr)}
    if isinstance(answer, MeanTable):
        return {
            ("", findings_text(row.assignment)): _number_cell(row.mean, row.stderr)
            for row in answer.rows
        }
    if isinstance(answer, JointTable):
        return {
            ("", findings_text(states)): _probability_cell(p, stderr)
            for states, p, stderr in answer.rows
        }
    if isinstance(answer, Assignments):
        return _assignment_cells(answer)
    assert isinstance(answer, Marginals)
    return _marginal_cells(answer)


def _assignment_cells(answer: Assignments) -> _Cells:
    cells = _Cells()
    for rank, (states, p, _) in enumerate(answer.assignments, 1):
        label = f"rank {rank}" if len(answer.assignments) > 1 else ""
        cells |= {(name, label): _ScenarioCell(state) for name, state in states.items()}
        cells[_JOINT_PROBABILITY, label] = _probability_cell(p)
    return cells


def _marginal_cells(answer: Marginals) -> _Cells:
    cells = _Cells()
    for name, posterior in answer.marginals.items():
        if answer.network[name].states:
            errors = answer.stderr[name] if answer.stderr else {}
            for state, p in posterior.items():
                cells[name, state] = _probability_cell(p, errors.get(state))
            continue
        # A histogram's rows differ from one scenario to the next, so they cannot be compared.
        summary = answer.summaries[name]
        cells[name, "mean"] = _number_cell(summary.mean, summary.stderr)
        cells[name, "std. deviation"] = _number_cell(summary.sd)
        for level, value in summary.quantiles.items():
            stderr = summary.quantile_errors.get(level)
            cells[name, f"{level:.0%} point"] = _number_cell(value, stderr)
    return cells


def _probability_cell(p: float | None, stderr: float | None = None) -> _ScenarioCell:
    return _cell("undefined" if p is None else probability(p), p, stderr)


def _number_cell(value: float | None, stderr: float | None = None) -> _ScenarioCell:
    return _cell("undefined" if value is None else amount(value, 6), value, stderr)


def _cell(text: str, value: float | None, stderr: float | None) -> _ScenarioCell:
    return _ScenarioCell(with_error(text, stderr), value)
