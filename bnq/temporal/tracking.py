"""A row of answers for each row of a log."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.analysis.uncertainty.unusual import unusual_cells
from bnq.data.cells import UnknownCells
from bnq.data.results import Results
from bnq.errors import ImpossibleEvidenceError, QueryError, note
from bnq.methods import Settings
from bnq.model.factors import Floats, Integers, Scope
from bnq.runtime.budget import Budget, Deadline
from bnq.temporal.filters.answers import Filter, StepError, Tracked
from bnq.temporal.filters.tables import STEP_OVERHEAD, TableFilter, steps_at_once
from bnq.temporal.log import Log, LogRows
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.passes import Stretch
from bnq.temporal.template import first_usual_step
from bnq.temporal.timestamps.clock import Clock
from bnq.temporal.timestamps.durations import duration_of

_COPIES = 5  # of a long sequence's beliefs
_ROWS_FACTOR = 4  # Many sequences can be shared among threads, so more rows are taken at once.
_IMPOSSIBLE = (
    "This row cannot happen after the earlier ones. Correct it, or give the network a small chance "
    "of it."
)


class TrackStream:
    """Iterate over it, once, for the rows as record batches with this `schema`.

    `method` says how they are worked out, and `is_exact` whether they are exact.
    """

    def __init__(
        self,
        network: TemporalNetwork,
        budget: Budget,
        log: Log,
        unknown: UnknownCells,
        targets: Scope,
        *,
        smooth: bool,
        path: bool,
        ahead: int,
        settings: Settings,
    ) -> None:
        self._budget, self._log, self._unknown, self._ahead = budget, log, unknown, ahead
        self._unread, self._is_filtering = iter(log), not (smooth or path)
        log.may_sort = not self._is_filtering
        _require_fitted_length(network, log)
        self.targets = [network.variables[node] for node in targets]
        for variable in self.targets:
            if variable.timing.terminal or variable.is_decision:
                raise QueryError(
                    f"{variable.name} is no chance variable of a step. Use `bnq query` or `bnq "
                    "decide`."
                )
        on_path = _path_variables(network, targets) if path else None
        self._filter: Filter
        self._used: Sequence[int]
        self._has_numbers = settings.exact is False or any(v.scale for v in network.variables)
        if self._has_numbers:
            from bnq.temporal.filters.choosing import choose

            sample, is_ahead = self._first_steps(network)
            choice = choose(
                network, log, sample, is_ahead, targets, budget, smooth, on_path, settings
            )
            self._filter, self.method, self.is_exact, self._used, assumes = choice
            for clause in assumes:
                note(f"This assumes {clause}.")
        else:
            self._filter = tables = TableFilter(network, log, targets, budget, smooth, on_path)
            self.method, self.is_exact, self._used = "exact", True, tables.used
        has_posteriors = smooth or not path
        log.note_ignored_variables()
        self._results = Results(
            log.source.schema,
            self.targets,
            log.unused,
            has_posteriors,
            with_moments=has_posteriors,
            with_errors=not self.is_exact,
            with_unusual=network.fitted is not None,
        )
        self._network = network
        self.schema, self.result_columns = self._results.schema, self._results.count
        self.by = None if log.by is None else log.source.schema.names[log.by]
        self.rows = 0

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(list(self), self.schema)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in Deadline(self._budget.timeout).over(self._batches()):
            self.rows += batch.num_rows
            yield batch
        self._unknown.report()

    def _first_steps(self, network: TemporalNetwork) -> tuple[Stretch, Integers]:
        """The first rows, or all if all are needed, with steps like those that will follow them.

        They show `choose` which findings there will be. With them comes whether each step is a
        forecast.
        """
        log = self._log
        parts = list(islice(self._unread, 1 if self._is_filtering else None))
        self._unread = chain(parts, self._unread)
        sample = Stretch(log.unobserved(), np.zeros(1, int), np.zeros(1, int))
        sample = sample._replace(numbers=log.unobserved_numbers())
        if parts:
            sample = log.arranged(log.whole(parts), 8 * len(network.variables))[0]
            log.reached[:] = -1  # these rows will be arranged again when they are answered
        # The last sequence goes on as it ended until its starts are over, and then into the future.
        starts = max(map(first_usual_step, network.variables)) + 1
        repeats = max(starts - sample.steps[-1], 0) if self._is_filtering else 0
        future = min(self._ahead, starts + 1)

        def extended(lines: Any, unobserved: Any) -> Any:
            return np.hstack(
                [lines, lines[:, -1:].repeat(repeats, 1), unobserved.repeat(future, 1)]
            )

        future_cells = log.unobserved()
        future_cells[list(log.cycles)] = sample.cells[list(log.cycles), -1:]
        past = len(sample.steps) + repeats
        is_ahead = np.arange(past + future) >= (past if parts else 0)
        sample = sample._replace(
            cells=extended(sample.cells, future_cells),
            numbers=extended(sample.numbers, log.unobserved_numbers()),
            steps=np.append(sample.steps, sample.steps[-1] + 1 + np.arange(repeats + future)),
        )
        return sample, is_ahead

    def _batches(self) -> Iterator[pa.RecordBatch]:
        log = self._log
        if not self._is_filtering:
            parts = list(self._unread)
            if parts := parts + self._forecast_rows(parts):
                yield from self._answer_batches(
                    log.whole(parts), [rows.batch for rows in parts], self._ahead
                )
            return
        most = steps_at_once(self._filter.size)
        if log.by is not None:
            most *= _ROWS_FACTOR
        for rows, ahead in self._rows_then_forecast():
            for start in range(0, rows.batch.num_rows, most):
                part = rows.part(start, start + most)
                yield from self._answer_batches(part, [part.batch], ahead)

    def _rows_then_forecast(self) -> Iterator[tuple[LogRows, int]]:
        """The future is known only once the last row has been answered."""
        yield from ((rows, 0) for rows in self._unread)
        yield from ((rows, self._ahead) for rows in self._forecast_rows([]))

    def _forecast_rows(self, unread: list[LogRows]) -> list[LogRows]:
        """Empty rows after each sequence's last. The `unread` rows have not been arranged yet."""
        log, ahead = self._log, self._ahead
        if not (count := ahead * len(log.names)):
            return []
        self._budget.require_memory(
            count * 8 * len(self.schema), f"A forecast of {count:,} rows", "Lower {ahead}."
        )
        sequences = np.arange(len(log.names)).repeat(ahead)
        steps: Integers | Floats | None = None
        columns = [pa.nulls(count, field.type) for field in log.source.schema]
        if log.by is not None:
            columns[log.by] = _typed(pa.array(log.names), columns[log.by].type).take(sequences)
        if log.step is not None and log.clock:
            steps, columns[log.step] = _later_times(log.clock, ahead)
        elif log.step is not None:
            steps, columns[log.step] = _later_steps(log, log.step, unread, ahead)
        future = LogRows(
            batch=pa.RecordBatch.from_arrays(columns, schema=log.source.schema),
            cells=log.unobserved().repeat(count, 1),
            numbers=log.unobserved_numbers().repeat(count, 1),
            sequences=sequences,
            steps=steps,
            lines=None,
            before=0,
        )
        return [future]

    def _answer_batches(
        self, rows: LogRows, batches: list[pa.RecordBatch], ahead: int
    ) -> Iterator[pa.RecordBatch]:
        """The `batches` with their answers. A filter also gives the rows before one that fails."""
        log, failure = self._log, None
        stretch, places, sequences = log.arranged(
            rows, 8 * (_COPIES * self._filter.size + STEP_OVERHEAD)
        )
        log.require_decisions(self._used, stretch)
        count = len(rows.sequences)
        try:
            tracked: Tracked | None = self._follow(stretch._replace(ahead=ahead), sequences)
        except StepError as error:
            # A step in a gap is blamed on the row that ends the gap.
            row_steps = np.arange(len(stretch.steps))[places]
            count = int(np.where(row_steps >= error.step, row_steps, inf).argmin())
            tracked, failure = error.before, error.error
        if tracked:
            logs = tracked.log_evidence[places]
            if logs[:count].min(initial=0) == -inf:
                count, failure = int(logs.argmin()), ImpossibleEvidenceError(_IMPOSSIBLE)
            start = 0
            for batch in batches if self._is_filtering or not failure else ():
                part = slice(start, min(start + batch.num_rows, count))
                start = part.stop
                steps = part if isinstance(places, slice) else places[part]
                numbers = dict(zip(log.numbered, rows.numbers[:, part]))
                yield self._batch(batch[: part.stop - part.start], numbers, tracked, steps)
        if failure:
            raise type(failure)(f"{log.place(rows, count)}: {failure.cause}", failure.remedy)

    def _batch(
        self,
        rows: pa.RecordBatch,
        numbers: dict[int, Floats],
        tracked: Tracked,
        steps: Integers | slice,
    ) -> pa.RecordBatch:
        network = self._network
        posteriors, errors = [posterior.at(steps) for posterior in tracked.posteriors], None
        if tracked.log_evidence_error is not None:
            lines = [p.errors for p in posteriors if p.errors is not None]
            errors = np.vstack([*lines, tracked.log_evidence_error[steps]])
        return self._results.batch(
            rows.columns,
            [() if p.chances is None else p.chances for p in posteriors],
            [np.empty(0, int) if p.best is None else p.best for p in posteriors],
            tracked.log_evidence[steps],
            moments={
                n: np.array([p.mean, p.sd]) for n, p in enumerate(posteriors) if p.mean is not None
            },
            errors=errors,
            unusual=unusual_cells(network, numbers, len(rows)) if network.fitted else None,
        )

    def _follow(self, stretch: Stretch, sequences: Integers) -> Tracked:
        if not self._has_numbers:
            return self._filter.follow(stretch, sequences)
        from bnq.temporal.filters.choosing import follow_or_refuse

        return follow_or_refuse(self._filter, stretch, sequences)


def _path_variables(network: TemporalNetwork, targets: Scope) -> Scope:
    """A path is over states, so a formula's number is integrated out unless its range is wanted."""
    nodes = []
    for node, variable in enumerate(network.variables):
        if variable.timing.terminal or variable.is_decision:
            continue
        is_discrete = not variable.gives_number or variable.state_gives_value
        if is_discrete or (node in targets and variable.states):
            nodes.append(node)
    return tuple(dict.fromkeys([*nodes, *targets]))


def _later_times(clock: Clock, ahead: int) -> tuple[Floats, pa.Array]:
    """The times of a forecast, as numbers and as cells."""
    from bnq.temporal.timestamps.later import later_cells

    times = np.add.outer(clock.latest, clock.every.length * np.arange(1, ahead + 1)).ravel()
    cells = later_cells(clock, ahead)
    try:
        return times, _typed(cells, clock.field.type)
    except pa.ArrowException:
        raise QueryError(
            f"The column {clock.field.name}, of type {clock.field.type}, cannot hold the "
            "times of this forecast. Convert it to text."
        ) from None


def _later_steps(
    log: Log, position: int, unread: list[LogRows], ahead: int
) -> tuple[Integers, pa.Array]:
    """The steps of a forecast, as numbers and as cells for the column at `position`."""
    reached = np.append(log.reached, np.full(len(log.names) - len(log.reached), -1))
    for rows in unread:
        np.maximum.at(reached, rows.sequences, rows.steps)  # type: ignore[arg-type]
    steps = np.add.outer(reached, np.arange(1, ahead + 1)).ravel()
    field = log.source.schema[position]
    try:
        return steps, _typed(pa.array(steps), field.type)
    except pa.ArrowException:
        raise QueryError(
            f"The column {field.name}, of type {field.type}, cannot hold the step "
            f"{steps.max()}. Convert it to 64-bit integers."
        ) from None


def _require_fitted_length(network: TemporalNetwork, log: Log) -> None:
    """A table says what happens in one step, so it holds only for steps of its own length."""
    if not (network.fitted and network.fitted.every):
        return
    every = network.fitted.every
    if log.clock and not log.clock.every.is_same(duration_of(every)):
        raise QueryError(
            f"This network was fitted to steps of {every}, and says nothing of steps of "
            f"{log.clock.every}.",
            "Drop {every}, or give a network that was fitted to steps of that length.",
        )
    if log.step is None:
        note(
            f"Each row counts as {every} after the one before it, since the log has no column "
            f"{network.fitted.step}.",
            "Name any other column that has the times with {step}.",
        )


def _typed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Casts to a column's type, also where Arrow has no direct cast."""
    if pa.types.is_dictionary(kind):
        return _typed(values, kind.value_type).dictionary_encode().cast(kind)
    if isinstance(kind, pa.JsonType):
        texts = pa.array([json.dumps(value) for value in values.to_pylist()])
        return pa.ExtensionArray.from_storage(kind, texts)
    if pa.types.is_decimal(kind):  # Arrow casts integers only to decimals of 19 digits or more
        values = values.cast(pa.string())
    return values.cast(kind)
