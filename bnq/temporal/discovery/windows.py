"""A log as plain cases: each row beside the steps before it, in columns such as `X@t-1`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnq.errors import QueryError
from bnq.learning.structure.constraints import Constraints, Pairs, constraints_on
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats, Integers
from bnq.temporal.template import base_of, lag_of, lagged

MOST_LAGS = 200


class Windows(NamedTuple):
    """Each column has codes, and a measurement has its numbers too. The earlier ones come last."""

    columns: list[CaseColumn]
    weights: Floats | None
    current: int  # how many of the columns are of the step itself
    static: frozenset[int]  # those that never change within a sequence
    cycles: tuple[str, ...] = ()  # the columns that were made from the times, such as the hour

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def windows_of(
    columns: Sequence[CaseColumn],
    sequences: Integers,
    steps: Integers,
    weights: Floats | None,
    lags: int,
) -> Windows:
    """The arrays have an entry for each row. A row counts if the step before it has a row too."""
    # The sequences lie so far apart on this line that no lag reaches from one into another.
    places = sequences * (steps.max() + 1 + lags) + steps
    order = places.argsort()

    def earlier_rows(lag: int) -> Integers:
        """For each row, the one that lies `lag` steps before it, or -1."""
        rows = order[places[order].searchsorted(places - lag)]
        return np.where(places[rows] == places - lag, rows, -1)

    kept = order[(earlier_rows(1) >= 0)[order]]
    sources = [kept, *[earlier_rows(lag)[kept] for lag in range(1, lags + 1)]]
    static = frozenset(n for n, column in enumerate(columns) if _is_static(column, sequences))
    shifted = [
        CaseColumn(
            lagged(column.name, lag),
            column.states,
            np.append(column.codes, column.codes.dtype.type(column.size))[rows],
            None if column.numbers is None else np.append(column.numbers, np.nan)[rows],
        )
        for lag, rows in enumerate(sources)
        for n, column in enumerate(columns)
        if not (lag and n in static)
    ]
    return Windows(shifted, None if weights is None else weights[kept], len(columns), static)


def _is_static(column: CaseColumn, sequences: Integers) -> bool:
    """Whether it is seen repeatedly, and never with two values in one sequence."""
    is_seen = column.codes < column.size
    values = (column.codes if column.numbers is None else column.numbers)[is_seen]
    sequences, one_value = sequences[is_seen], np.zeros(sequences.max() + 1)
    one_value[sequences] = values
    is_repeated = len(values) >= 2 * np.count_nonzero(np.bincount(sequences))
    return bool(is_repeated and (one_value[sequences] == values).all())


def constraints_over_time(
    windows: Windows,
    find_column: Callable[[str], int],
    require: Pairs,
    forbid: Pairs,
    tiers: Iterable[str | Sequence[str]],
    most_parents: int | None,
) -> Constraints:
    """The user's constraints, and that no arrow leads into the past.

    To forbid an arrow from A is to forbid those from its earlier selves too.
    """
    names = windows.names

    def find(typed: str) -> int:
        name, lag = lag_of(str(typed).strip())
        node = find_column(name)
        if lag and node in windows.static:
            raise QueryError(f"{names[node]} never changes within a sequence. Drop the @t-{lag}.")
        if lagged(names[node], lag) not in names:
            raise QueryError(f"{typed} lies too far back.", "Raise {lags}.")
        return names.index(lagged(names[node], lag))

    forbid = list(forbid)
    required, allowed, most = constraints_on(names, find, require, forbid, tiers, most_parents)
    for parent, child in [(names[find(a)], find(b)) for a, b in forbid]:
        allowed[child] &= ~sum(1 << n for n, name in enumerate(names) if base_of(name) == parent)
    earlier_cycles = sum(
        1 << node
        for node, name in enumerate(names)
        if lag_of(name)[1] and base_of(name) in windows.cycles
    )
    for node, name in enumerate(names):
        if node >= windows.current or node in windows.static:
            if required[node]:
                raise QueryError(
                    f"{name} is settled before the step, so no arrow is learnt into it.",
                    "Drop that {require}.",
                )
            allowed[node] = 0
        if name in windows.cycles:
            allowed[node], required[node] = 0, 1 << names.index(lagged(name, 1))
        allowed[node] = (allowed[node] & ~earlier_cycles) | required[node]
    return Constraints(required, allowed, most)


def with_target_first(constraints: Constraints, target: int, current: int) -> Constraints:
    """Where it may, the target then depends on the past alone, from which a forecast is made."""
    required, allowed, most = constraints
    allowed = list(allowed)
    for other in range(current):
        may_be_child = allowed[other] & (1 << target)
        must_be_parent = required[target] & (1 << other)
        if may_be_child and not must_be_parent:
            allowed[target] &= ~(1 << other)
    return Constraints(required, allowed, most)
