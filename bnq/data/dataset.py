"""A table of cases in memory, which can be split into folds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from bnq.data.opening import on_sheet, open_source
from bnq.data.source import IsKnown, TableSource, place, table_parts
from bnq.data.weights import Weights, fold_weights
from bnq.model.factors import Floats
from bnq.model.names import Names
from bnq.runtime.budget import Budget, whole_number


class TableSize(NamedTuple):
    """How large a table is, or how much of it has been read."""

    schema: pa.Schema
    rows: int
    bytes: int
    is_whole: bool = True  # False if more rows may follow

    def extrapolated(self, done: int, whole: int | None) -> TableSize:
        """The size of the whole source, given that this is the size of `done` out of `whole`."""
        if not whole or not done:
            return self._replace(is_whole=False)
        return self._replace(rows=self.rows * whole // done, bytes=self.bytes * whole // done)


Refusal = Callable[[TableSize], NoReturn]


class Dataset:
    """Cases that are read once: from a path, a data frame, an Arrow table or a dict of columns.

    All that takes cases takes a Dataset. A part of one remembers its rows' places in the file.
    If the table passes the budget's memory, `refuse` is called with its size to stop the reading.
    """

    def __init__(
        self,
        cases: Any,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        is_known: IsKnown | None = None,
        budget: Budget | None = None,
        refuse: Refusal | None = None,
    ) -> None:
        budget = budget or Budget()
        source = open_source(on_sheet(cases, sheet), is_known, encoding, uses_every_column=True)
        batches, lines, held_bytes = [], list[Any](), 0
        for batch, part in source.batches(lambda batch: batch, budget):
            budget.report("Reading", part.done, source.size)
            batches.append(batch)
            held_bytes += batch.nbytes
            if refuse and held_bytes > budget.memory:
                size = TableSize(source.schema, sum(map(len, batches)), held_bytes)
                refuse(size.extrapolated(part.done, source.size))
            lines.append(source.lines(part, batch.num_rows))
        budget.report("Reading", 1, 1)
        self.name = source.name
        self.table: pa.Table = pa.Table.from_batches(batches, source.schema)
        self._row_numbers = np.arange(self.table.num_rows)
        self._lines = np.concatenate(lines) if lines and lines[0] is not None else None

    def __len__(self) -> int:
        return len(self._row_numbers)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} cases and {len(self.columns):,} columns>"

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    def take(self, rows: Any) -> Dataset:
        """The cases at these positions."""
        part, rows = copy(self), np.asarray(rows, int)
        part.table, part._row_numbers = self.table.take(rows), self._row_numbers[rows]
        return part

    def folds(self, count: int, seed: int = 0) -> Iterator[tuple[Dataset, Dataset]]:
        """For each of `count` random shares: the other cases, and that share.

        The cases that a row counts are dealt out one by one, so such a row may be in both parts,
        with a part of its weight in each. A row with a sampler's `_log_weight` is a single draw.
        """
        count = whole_number("The number of folds", count, least=2)
        column = Weights.in_columns(self.columns) if len(self) else None
        if column and column.is_logarithm:
            column = None
        weights = self.read_weights(column) if column else np.ones(len(self))

        def part(part_weights: Floats) -> Dataset:
            rows = np.flatnonzero(part_weights)
            cases = self.take(rows)
            if column:
                title, cells = self.columns[column.position], pa.array(part_weights[rows])
                cases.table = cases.table.set_column(column.position, title, cells)
            return cases

        for held_out in fold_weights(weights, count, np.random.default_rng(seed)):
            yield part(weights - held_out), part(held_out)

    def read_weights(self, column: Weights) -> Floats:
        """The numbers in a column of weights, as they are written."""
        batches = self.as_source().batches(column.read, Budget())
        return np.concatenate([weights for weights, _ in batches])

    def place(self, row: int) -> str:
        """Where the case at this position came from, for a message."""
        number = self._row_numbers[row]
        return place(self.name, number, None if self._lines is None else self._lines[number])

    def as_source(self) -> TableSource:
        source = TableSource(self.name, self.table.schema, table_parts(self.table), len(self))
        source.place = lambda part, rows, row, before: self.place(before + row)  # type: ignore[method-assign]
        return source


def as_dataset(
    cases: Any,
    encoding: str | None,
    budget: Budget,
    wanted: Iterable[Any] = (),
    refuse: Refusal | None = None,
) -> Dataset:
    """The names that are `wanted` help to find the header."""
    if isinstance(cases, Dataset):
        return cases
    names = Names(list(map(str, wanted)))
    is_known = (lambda title: names.find(title) is not None) if names.names else None
    return Dataset(cases, encoding=encoding, is_known=is_known, budget=budget, refuse=refuse)
