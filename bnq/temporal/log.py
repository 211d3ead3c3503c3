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
    batch: pa.RecordBatch
    cells: Integers  # a line for each of the log's `columns`
    numbers: Floats  # a line for each of its `numbered` columns, with NaN where there is none
    sequences: Integers  # numbered as they first appear
    steps: Integers | Floats | None  # as they are written, or their times if the log has a clock
    lines: Integers | None
    before: int  # rows

    def part(self, start: int, end: int) -> LogRows:
        steps, lines = (None if its is None else its[start:end] for its in (self.steps, self.lines))
        cells, sequences = self.cells[:, start:end], self.sequences[start:end]
        batch, numbers = self.batch[start:end], self.numbers[:, start:end]
        return LogRows(batch, cells, numbers, sequences, steps, lines, self.before + start)


class Log:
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
        given, self._given_numbers = evidence.observed, evidence.numbers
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
        self._network, self._budget, self._given = network, budget, given
        self.by, self.step = self._position(by, SEQUENCE), self._position(step, STEP)
        if self.step is None and self._fitted.step:
            self.step = Names(self.source.schema.names).find(self._fitted.step)
        self.clock = self._clock(every)
        self.may_sort = True  # whether rows with times may come in any order
        self._map = ColumnMap(network, self.source, unknown, keeps_numbers=True)
        self._lines = [
            n
            for n, node in enumerate(self._map.nodes)
            if not network.variables[node].timing.terminal and node not in given
        ]
        self.columns = [self._map.nodes[line] for line in self._lines] + list(given)
        self.cycles = {}  # by the line of each that the times are to fill in
        for node, variable in enumerate(network.variables):
            cycle = CYCLES.get(variable.name)
            is_cycle = cycle and cycle.states == variable.states and node not in self.columns
            if cycle and is_cycle and self.step is not None:
                self.cycles[len(self.columns)] = cycle
                self.columns.append(node)
        self.numbered = [node for node in self.columns if takes_numbers(network.variables[node])]
        titles = self.source.schema.names
        own = [titles[at] for at in (self.by, self.step) if at is not None]
        self.others = [title for title in self._map.others if title not in own]
        self.unused = [title for title in self._map.unused if title not in own]
        title_of = {node: titles[at] for node, at in zip(self._map.nodes, self._map.positions)}
        self._overridden = [title for node, title in title_of.items() if node in given]
        self._terminal = [title for node, title in title_of.items() if node not in self.columns]
        self.empty = np.array(
            [len(network.variables[node].states) or 1 for node in self.columns], int
        )
        self.names: list[Any] = [] if self.by is not None else [None]  # a cell for each sequence
        self.reached = np.full(len(self.names), -1)  # each sequence's latest step
        self._numbers: dict[str, int] = {}

    def note_ignored_variables(self) -> None:
        """The columns that are named after a variable, and still are not read."""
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
            rows = LogRows(
                batch, cells, numbers, np.zeros(batch.num_rows, int), None, lines, before
            )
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
        return place(
            self.source.name, rows.before + row, None if rows.lines is None else rows.lines[row]
        )

    def arranged(
        self, rows: LogRows, step_bytes: float
    ) -> tuple[Stretch, Integers | slice, Integers]:
        """The steps up to these rows, by sequence; each row's place there; and the sequences."""
        ids, count = rows.sequences, len(rows.sequences)
        order: Any = (
            slice(None)
            if self.by is None or (ids[1:] >= ids[:-1]).all()
            else np.argsort(ids, kind="stable")
        )
        if self.clock and self.may_sort and rows.steps is not None:
            order = np.lexsort((rows.steps, ids))
        ids = ids[order]
        firsts = np.flatnonzero(np.diff(ids, prepend=-1))
        self.reached = np.append(self.reached, np.full(len(self.names) - len(self.reached), -1))
        sequences, places, cells = ids[firsts], np.arange(count), rows.cells[:, order]
        reached, numbers = self.reached[sequences], rows.numbers[:, order]
        if rows.steps is not None:
            advances = self._advances(rows, places[order], firsts, sequences, step_bytes)
            if advances.max() > 1:
                self._require_room(advances.sum(dtype=float), step_bytes, count)
                places = advances.cumsum() - 1
                firsts, cells = (
                    places[firsts] + 1 - advances[firsts],
                    self.unobserved().repeat(places[-1] + 1, 1),
                )
                numbers = self.unobserved_numbers().repeat(cells.shape[1], 1)
                cells[:, places], numbers[:, places] = rows.cells[:, order], rows.numbers[:, order]
            if self.cycles and self.clock and self.clock.every.unit:
                # A step in a gap is counted back from the row that ends the gap.
                steps_back = places.repeat(advances) - np.arange(cells.shape[1])
                times = rows.steps[order].repeat(advances) - steps_back * self.clock.every.length
                for line, cycle in self.cycles.items():
                    cells[line] = cycle.states_at(times, self.clock.every)
        lengths = np.diff(firsts, append=cells.shape[1])
        self._require_room(lengths.max(), step_bytes, count)
        self.reached[sequences] += lengths
        steps = np.arange(cells.shape[1]) + (reached + 1 - firsts).repeat(lengths)
        if not isinstance(order, slice):
            places[order] = places.copy()
        is_plain = isinstance(order, slice) and cells.shape[1] == count
        stretch = Stretch(cells, steps, firsts, numbers=numbers)
        return stretch, slice(None) if is_plain else places, sequences

    def unobserved(self) -> Integers:
        """The cells of a step that has no row."""
        states = [self._given.get(node, size) for node, size in zip(self.columns, self.empty)]
        return np.array(states, np.min_scalar_type(max(self.empty, default=0)))[:, None]

    def unobserved_numbers(self) -> Floats:
        return np.array([self._given_numbers.get(node, np.nan) for node in self.numbered])[:, None]

    def whole(self, parts: Sequence[LogRows]) -> LogRows:
        def joined(name: str) -> Any:
            arrays = [getattr(rows, name) for rows in parts]
            return (
                None
                if arrays[0] is None
                else np.concatenate([a for a in arrays if a is not None], -1)
            )

        return LogRows(
            parts[0].batch, *map(joined, ("cells", "numbers", "sequences", "steps", "lines")), 0
        )  # type: ignore[call-arg]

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
            at = int(np.where(advances < 1, order, len(order)).argmin())
            where = self.place(rows, order[at])
            if clock:
                cause, remedy = clock.fault(written[at], gaps[at], self.by is not None)
                raise FileError(f"{where}: {cause}", remedy)
            raise FileError(
                f"{where}: The step {written[at]} does not come after the one before it.",
                "Sort the rows, or name the column that tells sequences apart with {by}."
                if self.by is None
                else "Sort each sequence's rows, and give each of its steps once.",
            )
        if clock and advances[at := int(advances.argmax())] > len(order):
            self._budget.require_memory(
                advances.sum(dtype=float) * step_bytes,
                f"{self.place(rows, order[at])}: The gap of {advances[at]:,} steps from "
                f"{clock.spelt(written[at] - gaps[at])} to {clock.spelt(written[at])}",
                "Check those times and {every}, or raise {memory}, or give the rows after the gap "
                "a sequence of their own.",
            )
        return advances

    def _clock(self, every: object) -> Clock | None:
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
        what = f"Holding {steps:,.0f} steps at once" + ", gaps included," * bool(steps > rows)
        remedy = "Raise {memory}, or only filter."
        if steps > rows:
            remedy = "Raise {memory}, or " + (
                "check {every}." if self.clock else "count the steps from 0."
            )
        self._budget.require_memory(
            steps * step_bytes,
            what,
            remedy,
        )

    def _position(self, name: str | None, usual: str) -> int | None:
        titles = self.source.schema.names
        if (
            found := Names(titles).find(usual if name is None else str(name))
        ) is None and name is not None:
            raise FileError(
                f"{self.source.name} has no column {name!r}. {suggestion(str(name), titles)}"
            )
        return found

    def _coded(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Integers, Floats]:
        cells, sets, by_node = self._map.findings(batch)
        for (node, _), has_set in sets.items():
            title = batch.schema.names[self._map.positions[self._map.nodes.index(node)]]
            cause = "A network over time cannot take a set of states from a table."
            raise CellError(int(has_set.argmax()), title, f"{cause} Write one state, or NA.")
        cells, numbers = cells[self._lines], self.unobserved_numbers().repeat(batch.num_rows, 1)
        for line, node in zip(numbers, self.numbered):
            if node not in self._given:
                line[:] = by_node[node]
        if len(cells) < len(self.columns):
            cells = np.vstack([cells, self.unobserved()[len(cells) :].repeat(batch.num_rows, 1)])
        return batch, cells, numbers

    def _sequences(self, rows: LogRows, position: int) -> Integers:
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
        used, known = picks[firsts], self._numbers
        names = [(texts[pick] or "").strip() for pick in used.tolist()]
        if "" in names:
            where = self.place(rows, firsts[names.index("")])
            raise FileError(f"{where}: {title} is empty. Name this row's sequence.")
        numbers = np.zeros(len(texts), int)
        numbers[used] = [known.setdefault(name, len(known)) for name in names]
        found, places = np.unique(numbers[used], return_index=True)
        self.names += column.take(firsts[places[found >= len(self.names)]]).to_pylist()
        return numbers.take(picks)

    def _refuse_empty_lines(
        self, part: UnparsedPart, lines: Integers, last_line: int | None
    ) -> None:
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
