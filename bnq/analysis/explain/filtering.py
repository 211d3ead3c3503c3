"""Each step of a filter as a textbook shows it: a prediction, and then an update.

A row's prediction is what the filter gives if that row's findings are left out. So the log's first
rows are simply followed again, and the numbers are those of `track` itself.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from math import exp
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.data.cells import STEP
from bnq.errors import BnqWarning, QueryError
from bnq.model.names import is_no_value
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.presenting import data_frame, presented
from bnq.runtime.budget import check_time

_MOST_STEPS = 30
_LARGEST_LOG = 700  # Beyond this, a density would overflow a float.


class Update(NamedTuple):
    """One variable's prediction and update, by state or, for a number, by "mean" and "sd"."""

    predicted: dict[str, float]
    likelihood: dict[str, float | None] | None  # of the findings; None for a state ruled out
    updated: dict[str, float]
    # For each state, the pairs of a transition and an earlier belief whose products it sums.
    terms: dict[str, list[tuple[float, float]]] | None = None


class FilterStep(NamedTuple):
    step: str
    findings: dict[str, str]
    evidence: float  # the findings' probability or density, given the earlier rows
    updates: dict[str, Update]

    def to_dict(self) -> dict[str, Any]:
        updates = {name: update._asdict() for name, update in self.updates.items()}
        return self._asdict() | {"updates": updates}


@presented
class FilterSteps(NamedTuple):
    """The result of `Engine.track_steps`: the prediction and update at each of the first steps."""

    steps: list[FilterStep]
    is_cut_short: bool  # the log has further rows

    def to_dict(self) -> dict[str, Any]:
        return {"steps": [step.to_dict() for step in self.steps], "cut_short": self.is_cut_short}

    def to_pandas(self) -> Any:
        return data_frame(self)


def _first_rows(stream: Any) -> tuple[pa.Table, bool]:
    """The log's own columns at the start of its first sequence, and whether more rows follow."""
    batches, count = [], 0
    for batch in stream:
        batches.append(batch)
        if (count := count + batch.num_rows) > _MOST_STEPS and stream.by is None:
            break
    rows = pa.Table.from_batches(batches, stream.schema)
    rows = rows.select(range(rows.num_columns - stream.result_columns))
    if not count:
        raise QueryError("The log has no rows, so there are no steps to explain.")
    if stream.by is not None:
        names = [str(name).strip() for name in rows[stream.by].to_pylist()]
        rows = rows.filter([name == names[0] for name in names])
    return rows[:_MOST_STEPS], count > min(rows.num_rows, _MOST_STEPS)


def filter_steps(
    template: Network, stream: Any, track: Callable[..., Any], step_column: str | None, ahead: int
) -> FilterSteps:
    """`stream` follows the whole log, and `track` makes such a stream for other rows."""
    rows, is_cut_short = _first_rows(_required_exact(stream))
    targets = stream.targets or _hidden_variables(template, rows)
    names = [variable.name for variable in targets]

    def follow(part: pa.Table, forecasts: int) -> list[dict[str, Any]]:
        check_time()
        with warnings.catch_warnings():  # The whole log has given its notes.
            warnings.simplefilter("ignore", BnqWarning)
            return list(_required_exact(track(part, names, ahead=forecasts)).to_table().to_pylist())

    forecasts = 0 if is_cut_short else min(ahead, _MOST_STEPS)
    steps = _steps(template, rows, targets, follow, step_column or STEP, forecasts)
    return FilterSteps(steps, is_cut_short or forecasts < ahead)


def _required_exact(stream: Any) -> Any:
    if not stream.is_exact:
        raise QueryError(
            "The steps are shown for an exact filter, and this model is followed by particles."
        )
    return stream


def _hidden_variables(template: Network, rows: pa.Table) -> list[Variable]:
    """Those that the next step depends on, and that the log has no column for."""
    seen = set(map(template.nodes.find, rows.column_names))
    hidden = [
        variable
        for node, variable in enumerate(template.variables)
        if f"{variable.name}@t-1" in template and node not in seen and not variable.is_decision
    ]
    if not hidden:
        raise QueryError("The steps are shown for a variable. Name one as the target.")
    return hidden


def _steps(
    template: Network,
    rows: pa.Table,
    targets: Sequence[Variable],
    follow: Callable[[pa.Table, int], list[dict[str, Any]]],
    step_column: str,
    ahead: int,
) -> list[FilterStep]:
    seen = {
        title: template.variables[node]
        for title in rows.column_names
        if (node := template.nodes.find(title)) is not None
    }
    titles = [title for title, variable in seen.items() if not variable.is_decision]
    steps, earlier = list[FilterStep](), dict[str, Update]()
    for place, updated in enumerate(follow(rows, ahead)):
        predicted, findings = updated, {}
        if place < rows.num_rows:
            predicted = follow(_with_last_row_emptied(rows[: place + 1], titles), 0)[-1]
            cells = {variable.name: updated[title] for title, variable in seen.items()}
            findings = {
                name: str(cell) for name, cell in cells.items() if _has_value(template[name], cell)
            }
        evidence = exp(min(updated["log_evidence"] - predicted["log_evidence"], _LARGEST_LOG))
        updates = {v.name: _update(v, predicted, updated, evidence) for v in targets}
        for name in updates.keys() & earlier.keys():
            terms = _prediction_terms(
                template[name], earlier[name].updated, updates[name].predicted
            )
            updates[name] = updates[name]._replace(terms=terms)
        steps.append(FilterStep(str(updated.get(step_column, place)), findings, evidence, updates))
        earlier = updates
    return steps


def _has_value(variable: Variable, cell: Any) -> bool:
    return cell is not None and (str(cell) in variable.states or not is_no_value(str(cell)))


def _with_last_row_emptied(rows: pa.Table, titles: Sequence[str]) -> pa.Table:
    for title in titles:
        column = rows[title]
        emptied = pa.chunked_array([*column[:-1].chunks, pa.nulls(1, column.type)], column.type)
        rows = rows.set_column(rows.column_names.index(title), title, emptied)
    return rows


def _update(
    variable: Variable, predicted_row: dict[str, Any], updated_row: dict[str, Any], evidence: float
) -> Update:
    titles = {state: f"P({variable.name}={state})" for state in variable.states}
    titles = titles or {moment: f"{moment}({variable.name})" for moment in ("mean", "sd")}
    predicted, updated = (
        {key: row[title] for key, title in titles.items()} for row in (predicted_row, updated_row)
    )
    if not variable.states:
        return Update(predicted, None, updated)
    # This is Bayes' rule, solved for the likelihood.
    likelihood = {s: evidence * updated[s] / p if p else None for s, p in predicted.items()}
    return Update(predicted, likelihood, updated)


def _prediction_terms(
    variable: Variable, earlier: dict[str, float], predicted: dict[str, float]
) -> dict[str, list[tuple[float, float]]] | None:
    """The products that each prediction sums, if it is just the earlier belief times a table."""
    table = variable.distribution.table if variable.distribution else None
    if table is None or variable.parents != (f"{variable.name}@t-1",):
        return None
    beliefs = list(earlier.values())
    if not np.allclose(beliefs @ table, list(predicted.values()), 1e-9, 0):
        return None
    return {s: list(zip(column, beliefs)) for s, column in zip(variable.states, table.T.tolist())}
