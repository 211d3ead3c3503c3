"""A table whose rows are steps: of one sequence, or of many."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.data.cells import SEQUENCE, STEP, ColumnMap, UnknownCells
from bnq.data.coding import distinct, numbers_in
from bnq.data.date_cells import DateReader
from bnq.data.files.text import line_ends
from bnq.data.number_cells import takes_numbers
from bnq.data.opening import open_source
from bnq.data.source import CellError, UnparsedPart, place
from bnq.errors import FileError, QueryError, listing, note, suggestion
from bnq.model.factors import Floats, Integers
from bnq.model.names import Names
from bnq.model.provenance.fitted import Provenance
from bnq.query.evidence import NO_EVIDENCE, Evidence
from bnq.runtime.budget import Budget
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.passes import Stretch
from bnq.temporal.timestamps.clock import Clock, length_needed, seconds_in
from bnq.temporal.timestamps.cycles import CYCLES
from bnq.temporal.timestamps.durations import duration_of


class LogRows(NamedTuple):
    """Some consecutive rows of a log, as they were read and as numbers."""

    batch: pa.RecordBatch
    cells: Integers  # a line for each of the log's `columns`
    numbers: Floats  # a line for each of its `numbered` columns, with NaN where there is none
    sequences: Integers  # numbered as they first appear
    steps: Integers | Floats | None  # as they are written, or their times if the log has a clock
    lines: Integers | None  # where each row stands in a text file
    before: int  # how many rows came before these

    def part(self, start: int, end: int) -> LogRows:
        return LogRows(
            batch=self.batch[start:end],
            cells=self.cells[:, start:end],
            numbers=self.numbers[:, start:end],
            sequences=self.sequences[start:end],
            steps=None if self.steps is None else self.steps[start:end],
            lines=None if self.lines is None else self.lines[start:end],
            before=self.before + start,
        )


class Log:
    """Reads a table as `LogRows`, and arranges those into the steps of its sequences.

    `by` and `step` are the positions of the columns that name each row's sequence and its step.
    `columns` has the node of each line of cells, and `empty` the code of an empty cell there.
    """

    def __init__(
        self,
        network: TemporalNetwork,
        cases: Any,
        by: str | None,
        step: str | None,
        encoding: str | None,
        unknown: UnknownCells,
        budget: Budget,
        evidence: Evidence = NO_EVIDENCE,
        every: object = None,
    ) -> None:
        """Each finding of the `evidence` counts as a column that has it in every row.

        With `every`, which is the length of a step, the column `step` holds times. A network that
        was fitted to such a log supplies both.
        """
        self._fitted = network.fitted or Provenance()
        observed, self._fixed_numbers = evidence.observed, evidence.numbers
        known = Names(
            [
                *network.nodes.names.names,
                *[str(name) for name in (by, step, self._fitted.step) if name],
                SEQUENCE,
                STEP,
            ]
        )
        self.source = open_source(
            cases, lambda title: known.find(title) is not None, encoding, is_live=True
        )
        self._network, self._budget, self._fixed_states = network, budget, observed
        self.by, self.step = self._position(by, SEQUENCE), self._position(step, STEP)
        if self.step is None and self._fitted.step:
            self.step = Names(self.source.schema.names).find(self._fitted.step)
        self.clock = self._clock(every)
        self.may_sort = True  # whether rows with times may come in any order
        self._map = ColumnMap(network, self.source, unknown, keeps_numbers=True)
        self._lines = [
            n
            for n, node in enumerate(self._map.nodes)
            if not network.variables[node].timing.terminal and node not in observed
        ]
        self.columns = [self._map.nodes[line] for line in self._lines] + list(observed)
        self.cycles = {}  # the hour and the weekday, by their lines, if the times fill them in
        for node, variable in enumerate(network.variables):
            cycle = CYCLES.get(variable.name)
            lacks_column = node not in self.columns
            if cycle and cycle.states == variable.states and lacks_column and self.step is not None:
                self.cycles[len(self.columns)] = cycle
                self.columns.append(node)
        self.numbered = [node for node in self.columns if takes_numbers(network.variables[node])]
        titles = self.source.schema.names
        ordering = [titles[position] for position in (self.by, self.step) if position is not None]
        self.others = [title for title in self._map.others if title not in ordering]
        self.unused = [title for title in self._map.unused if title not in ordering]
        title_of = {
            node: titles[position] for node, position in zip(self._map.nodes, self._map.positions)
        }
        self._overridden = [title for node, title in title_of.items() if node in observed]
        self._terminal = [title for node, title in title_of.items() if node not in self.columns]
        self.empty = np.array(
            [len(network.variables[node].states) or 1 for node in self.columns], int
        )
        self.names: list[Any] = [] if self.by is not None else [None]  # a cell for each sequence
        self.reached = np.full(len(self.names), -1)  # each sequence's latest step
        self._sequence_numbers: dict[str, int] = {}

    def note_ignored_variables(self) -> None:
        """Tells of the columns that are named after a variable, and still are not read."""
        if titles := listing(self._overridden):
            note(f"Not used, since the evidence given for every step overrides it: {titles}.")
        if titles := listing(self._terminal):
            note(f"Not used, since a terminal variable belongs to no step: {titles}.")

    def clock_to_remember(self) -> tuple[str, str]:
        """For a network that is fitted to this log: the column of times, and a step's length."""
        if not self.clock:
            return "", ""
        every, earlier = self.clock.every, self._fitted.every
        if earlier and not every.is_same(duration_of(earlier)):
            note(
                f"This network was fitted to steps of {earlier}, and now has steps of {every}. Any "
                "numbers that stay as they were are still for the old length."
            )
        return self.clock.field.name, str(every)

    def __iter__(self) -> Iterator[LogRows]:
        source, before, last_line = self.source, 0, None
        for (batch, cells, numbers), part in source.batches(self._coded, self._budget):
            lines = source.lines(part, batch.num_rows)
            if self.step is None and lines is not None:
                self._refuse_empty_lines(part, lines, last_line)
                last_line = int(lines[-1])
                if isinstance(part.data, bytes):
                    last_line = part.line + line_ends(part.data.rstrip(b" \t\r\n,;|"))
            sequences = _one_sequence(batch.num_rows)
            rows = LogRows(batch, cells, numbers, sequences, None, lines, before)
            if self.by is not None:
                rows = rows._replace(sequences=self._sequences(rows, self.by))
            if self.step is not None:
                try:
                    rows = rows._replace(steps=self._steps(rows, self.step))
                except CellError as error:
                    where = source.place(part, batch.num_rows, error.row, before)
                    cause = f"{where}, column {error.column}: {error.message}"
                    raise FileError(cause, error.remedy) from None
            yield rows
            before += batch.num_rows
            self._budget.report("Reading", part.done, source.size)
        if source.rest:
            raise FileError(
                f"{source.name} gained a column after {before:,} rows. Give every key in the first "
                "row."
            )
        self._budget.report("Reading", 1, 1)

    def place(self, rows: LogRows, row: int) -> str:
        """Where a row stands, for a message."""
        return place(
            self.source.name, rows.before + row, None if rows.lines is None else rows.lines[row]
        )

    def arranged(
        self, rows: LogRows, step_bytes: float
    ) -> tuple[Stretch, Integers | slice, Integers]:
        """The steps up to these rows, with each sequence's together and with the gaps filled in.

        Also returns the place of each row among those steps, and the number of each sequence. Where
        the rows already stand in that order, a slice takes the place of an array of indices.
        """
        count = len(rows.sequences)
        order = self._order(rows)
        firsts = np.zeros(1, int)
        sequences = rows.sequences[:1].copy()
        if self.by is not None:
            in_order = rows.sequences[order]
            firsts = np.append(0, np.flatnonzero(in_order[1:] != in_order[:-1]) + 1)
            sequences = in_order[firsts]
        self.reached = np.append(self.reached, np.full(len(self.names) - len(self.reached), -1))
        reached = self.reached[sequences]
        cells, numbers = rows.cells[:, order], rows.numbers[:, order]
        places: Integers | slice = slice(None)
        if rows.steps is not None:
            advances = self._advances(rows, np.arange(count)[order], firsts, sequences, step_bytes)
            if advances.max() > 1:
                self._require_room(advances.sum(dtype=float), step_bytes, count)
                places = ends = advances.cumsum() - 1
                firsts = ends[firsts] + 1 - advances[firsts]
                cells = _with_gaps(cells, ends, self.unobserved())
                numbers = _with_gaps(numbers, ends, self.unobserved_numbers())
            self._fill_in_cycles(cells, rows.steps[order], advances)
        lengths = np.diff(firsts, append=cells.shape[1])
        self._require_room(lengths.max(), step_bytes, count)
        self.reached[sequences] += lengths
        steps = np.arange(reached[0] + 1, reached[0] + 1 + cells.shape[1])
        if len(firsts) > 1:
            steps += (reached + 1 - steps[firsts]).repeat(lengths)
        if not isinstance(order, slice):
            places_in_order = np.arange(cells.shape[1])[places]
            places = np.empty(count, int)
            places[order] = places_in_order
        return Stretch(cells, steps, firsts, numbers=numbers), places, sequences

    def _order(self, rows: LogRows) -> Integers | slice:
        """Sorts the rows by their sequence, and by their time where that is allowed."""
        sequences = rows.sequences
        if self.clock and self.may_sort and rows.steps is not None:
            return np.lexsort((rows.steps, sequences))
        if self.by is None or (sequences[1:] >= sequences[:-1]).all():
            return slice(None)
        return np.argsort(sequences, kind="stable")

    def _fill_in_cycles(
        self, cells: Integers, row_times: Integers | Floats, advances: Integers
    ) -> None:
        """The time of a step in a gap is counted back from the row that ends the gap."""
        if self.cycles and self.clock and self.clock.every.unit:
            steps_back = (advances.cumsum() - 1).repeat(advances) - np.arange(cells.shape[1])
            times = row_times.repeat(advances) - steps_back * self.clock.every.length
            for line, cycle in self.cycles.items():
                cells[line] = cycle.states_at(times, self.clock.every)

    def unobserved(self) -> Integers:
        """The cells of a step that has no row."""
        states = [
            self._fixed_states.get(node, size) for node, size in zip(self.columns, self.empty)
        ]
        return np.array(states, np.min_scalar_type(max(self.empty, default=0)))[:, None]

    def unobserved_numbers(self) -> Floats:
        return np.array([self._fixed_numbers.get(node, np.nan) for node in self.numbered])[:, None]

    def whole(self, parts: Sequence[LogRows]) -> LogRows:
        """The `parts` as one. It has only the first part's batch."""

        def joined(field: str) -> Any:
            arrays = [getattr(rows, field) for rows in parts]
            if arrays[0] is None:
                return None
            return np.concatenate([array for array in arrays if array is not None], -1)

        cells = joined("cells")
        return LogRows(
            batch=parts[0].batch,
            cells=cells,
            numbers=joined("numbers"),
            sequences=_one_sequence(cells.shape[1]) if self.by is None else joined("sequences"),
            steps=joined("steps"),
            lines=joined("lines"),
            before=0,
        )

    def require_decisions(self, needed: Container[int], stretch: Stretch) -> None:
        """A decision has no probabilities, so each step must say which was made."""
        for node in filter(needed.__contains__, self._network.decisions):
            variable = self._network.variables[node]
            name, states = variable.name, variable.states
            line = stretch.cells[self.columns.index(node)] if node in self.columns else None
            if line is None or line.max() == len(states):
                raise QueryError(
                    f"The steps depend on the decision {name}, and one lacks it.",
                    "Give it for every step: in a column, or with {evidence}.",
                )

    def _advances(
        self,
        rows: LogRows,
        order: Integers,
        firsts: Integers,
        sequences: Integers,
        step_bytes: float,
    ) -> Integers:
        """How many steps each row comes after the one before it, with the rows in this `order`."""
        assert rows.steps is not None
        written, reached, clock = rows.steps[order], self.reached[sequences], self.clock
        if clock:
            advances, gaps = clock.advances(written, firsts, sequences, reached < 0)
        else:
            advances = np.diff(written, prepend=0)
            advances[firsts] = written[firsts] - reached
        if advances.min() < 1:
            row = int(np.where(advances < 1, order, len(order)).argmin())
            where = self.place(rows, order[row])
            if clock:
                cause, remedy = clock.fault(written[row], gaps[row], self.by is not None)
                raise FileError(f"{where}: {cause}", remedy)
            raise FileError(
                f"{where}: The step {written[row]} does not come after the one before it.",
                "Sort the rows, or name the column that tells sequences apart with {by}."
                if self.by is None
                else "Sort each sequence's rows, and give each of its steps once.",
            )
        row = int(advances.argmax())
        if clock and advances[row] > len(order):
            self._budget.require_memory(
                advances.sum(dtype=float) * step_bytes,
                f"{self.place(rows, order[row])}: The gap of {advances[row]:,} steps from "
                f"{clock.spelt(written[row] - gaps[row])} to {clock.spelt(written[row])}",
                "Check those times and {every}, or raise {memory}, or give the rows after the gap "
                "a sequence of their own.",
            )
        return advances

    def _clock(self, every: object) -> Clock | None:
        """None, unless the column of steps is known to hold times."""
        if self.step is None:
            if every is not None:
                raise QueryError(
                    "The length of a step is for a column of times.",
                    "Name that column with {step}, or drop {every}.",
                )
            return None
        field = self.source.schema.field(self.step)
        if every is None and field.name == self._fitted.step:
            every = self._fitted.every or None
        return None if every is None else Clock(field, duration_of(every))

    def _steps(self, rows: LogRows, position: int) -> Integers | Floats:
        """Each row's step or time. Timestamps in the first rows give the log a clock."""
        column, field = rows.batch.column(position), rows.batch.schema.field(position)
        if not self.clock:
            steps = numbers_in(column)
            is_step = (steps >= 0) & (steps < 2**53) & (steps == np.floor(steps))
            if is_step.all():
                return steps.astype(int)
            seconds = seconds_in(column, field.name, DateReader(field))
            if rows.before or not np.isfinite(seconds[0]):
                row = int(is_step.argmin())
                message = f"{column[row].as_py()!r} is no step. Write a whole number, 0 or more."
                raise CellError(row, field.name, message)
            if not self._fitted.every:
                raise length_needed(field.name, seconds, rows.sequences)
            self.clock = Clock(field, duration_of(self._fitted.every))
        return self.clock.read(column, rows.sequences)

    def _require_room(self, steps: float, step_bytes: float, rows: int) -> None:
        what, remedy = f"Holding {steps:,.0f} steps at once", "Raise {memory}, or only filter."
        if steps > rows:
            what += ", gaps included,"
            remedy = "Raise {memory}, or " + (
                "check {every}." if self.clock else "count the steps from 0."
            )
        self._budget.require_memory(steps * step_bytes, what, remedy)

    def _position(self, name: str | None, usual: str) -> int | None:
        """The column that the user named, which must exist, or else the `usual` one if it does."""
        titles = self.source.schema.names
        position = Names(titles).find(usual if name is None else str(name))
        if position is None and name is not None:
            raise FileError(
                f"{self.source.name} has no column {name!r}. {suggestion(str(name), titles)}"
            )
        return position

    def _coded(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Integers, Floats]:
        """The batch, with the states and the numbers of its cells."""
        cells, sets, by_node = self._map.findings(batch)
        for (node, _), has_set in sets.items():
            title = batch.schema.names[self._map.positions[self._map.nodes.index(node)]]
            cause = "A network over time cannot take a set of states from a table."
            raise CellError(int(has_set.argmax()), title, f"{cause} Write one state, or NA.")
        cells, numbers = cells[self._lines], self.unobserved_numbers().repeat(batch.num_rows, 1)
        for line, node in zip(numbers, self.numbered):
            if node not in self._fixed_states:
                line[:] = by_node[node]
        if len(cells) < len(self.columns):
            cells = np.vstack([cells, self.unobserved()[len(cells) :].repeat(batch.num_rows, 1)])
        return batch, cells, numbers

    def _sequences(self, rows: LogRows, position: int) -> Integers:
        """The number of each row's sequence. A new name gets the next number."""
        column, title = rows.batch.column(position), rows.batch.schema.names[position]
        try:
            texts, _, picks = distinct(column, title)
        except CellError:
            raise FileError(
                f"{self.source.name}, column {title}: Values of type {column.type} cannot name "
                "sequences. Convert them to text or numbers."
            ) from None
        changes = np.append(0, np.flatnonzero(picks[1:] != picks[:-1]) + 1)
        firsts = changes[np.sort(np.unique(picks[changes], return_index=True)[1])]
        used, known = picks[firsts], self._sequence_numbers
        names = [(texts[pick] or "").strip() for pick in used.tolist()]
        if "" in names:
            where = self.place(rows, firsts[names.index("")])
            raise FileError(f"{where}: {title} is empty. Name this row's sequence.")
        numbers = np.zeros(len(texts), int)
        numbers[used] = [known.setdefault(name, len(known)) for name in names]
        present, places = np.unique(numbers[used], return_index=True)
        is_new = present >= len(self.names)
        self.names += column.take(firsts[places[is_new]]).to_pylist()
        return numbers.take(picks)

    def _refuse_empty_lines(
        self, part: UnparsedPart, lines: Integers, last_line: int | None
    ) -> None:
        """Where each row is one step, skipping an empty line would shift all the later ones."""
        empty = (lines[1:][np.diff(lines) > 1] - 1).tolist()
        if empty and isinstance(part.data, bytes):
            # In a text file, a row may also span lines because a quoted cell does.
            texts = part.data.splitlines()
            empty = [line for line in empty if not texts[line - part.line].strip(b" \t,;|")]
        if last_line is not None and lines[0] > last_line + 1:
            empty.insert(0, lines[0] - 1)
        if empty:
            raise FileError(
                f"{self.source.name}, line {empty[0]}: This empty line could be a step or a slip.",
                "Write NA for a step with nothing observed, or remove it. Or number the steps, and "
                "give {step}.",
            )


def _one_sequence(rows: int) -> Integers:
    """The sequence number 0 for each row, in a view that takes no memory."""
    return np.broadcast_to(np.zeros(1, int), rows)


def _with_gaps(lines: Any, places: Integers, filler: Any) -> Any:
    """Spreads the columns out to their `places`, with the `filler` column between them."""
    spread = filler.repeat(places[-1] + 1, 1)
    spread[:, places] = lines
    return spread
