"""A conditional probability table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bnq.model.distributions import Distribution, Link, RowGroup
from bnq.model.factors import Floats, Scope


class Table(Distribution):
    """One array, with an axis for each parent and a last one for the variable's own states."""

    kind = title = "table"

    def __init__(self, rows: Floats) -> None:
        self._rows = rows

    @property
    def table(self) -> Floats:
        return self._rows

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        return [(parents, self._rows)]

    def as_table(self, sizes: Sequence[int]) -> Floats:
        return self._rows

    def row_groups(self, parents: tuple[str, ...]) -> list[RowGroup]:
        return [RowGroup("table", parents, self._rows)]

    def with_rows(self, arrays: Iterator[Floats]) -> Table:
        return Table(next(arrays))

    def backward(self, parents: Scope, by_link: list[Floats]) -> list[Floats]:
        return by_link
