"""Answers that have a row for each combination of some variables' states."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from bnq.query.answers.base import Answer, Estimate, Interval

_NUMBER = 1  # the position of `p` in a `Row`, and of `mean` in a `MeanRow`


class Row(NamedTuple):
    """A row of a `JointTable`: each variable's state, their probability, and its standard error.

    `p` is None where the row's conditions cannot occur. `stderr` is None in an exact answer.
    """

    assignment: dict[str, str]
    p: float | None
    stderr: float | None = None


class MeanRow(NamedTuple):
    """A row of a `MeanTable`: each condition's state, and the formula's mean and deviation there.

    `mean` is None where the row's conditions cannot occur. `stderr` is None in an exact answer.
    """

    assignment: dict[str, str]
    mean: float | None
    sd: float | None
    stderr: float | None = None


class _TabularAnswer(Answer):
    """Its `data_interval` has an interval for each row, or None where the row cannot occur."""

    kind = "table"
    rows: list[Any]
    conditions: int

    def estimates(self) -> list[Estimate]:
        return [(row[_NUMBER], row.stderr or 0.0) for row in self.rows if row[_NUMBER] is not None]

    def _shaped(self, intervals: Iterator[Interval]) -> Any:
        return [None if row[_NUMBER] is None else next(intervals) for row in self.rows]

    def _fields(self) -> dict[str, Any]:
        rows = [row._asdict() for row in self.rows]
        if self.exact:
            for row in rows:
                del row["stderr"]
        for row, interval in zip(rows, self.data_interval or ()):
            row["data_interval"] = list(interval) if interval else None
        return {"rows": rows}


class MeanTable(_TabularAnswer):
    """The answer to a query such as `E(Loss | Control)`.

    `rows` has a `MeanRow` for each combination of states of the variables after the bar.
    """

    rows: list[MeanRow]
    holds_chances = False


class JointTable(_TabularAnswer):
    """The answer to a query such as `P(A, B)` or `P(A | B)`.

    `rows` has a `Row` for each combination of states. The variables after the bar come first in
    each row's assignment, and `conditions` says how many of them there are.
    """

    rows: list[Row]
