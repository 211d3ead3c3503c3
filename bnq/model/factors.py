"""A factor: a table with an axis for each node of its scope."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np

Floats = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
Integers = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Scope = tuple[int, ...]
States = dict[int, int]  # a state for each of some nodes
Samples = dict[int, Integers]  # each node's state in each sample

_ALL = slice(None)
_LONG_ROW = 64  # entries, from which `argmax` across the rows is slower than three other passes


class Factor(NamedTuple):
    """A table and the nodes of its axes. The samplers' tables hold logarithms, and no others do."""

    scope: Scope
    table: Floats
    span: float | None = None  # see `measure`; None until it is measured

    def given(self, observed: Mapping[int, int]) -> Factor:
        """The part of the factor that agrees with the observed states, without their axes."""
        if observed.keys().isdisjoint(self.scope):
            return self
        free = tuple([node for node in self.scope if node not in observed])
        return Factor(free, self.table[index_of(self.scope, observed)], self.span)

    def arranged(self, scope: Scope) -> Factor:
        """The same factor with its axes in the order of `scope`."""
        if scope == self.scope:
            return self
        axes = [self.scope.index(node) for node in scope]
        return Factor(scope, np.ascontiguousarray(self.table.transpose(axes)), self.span)

    def at(self, samples: Samples) -> Floats:
        """Each sample's entry; just one number if the scope is empty."""
        return self.table.take(row_numbers(samples, self.scope, self.table.shape), mode="wrap")

    def columns_at(self, samples: Samples, free: int = 1) -> Floats:
        """Like `at`, but the first `free` axes stay whole. The samples make the last axis."""
        rows = row_numbers(samples, self.scope[free:], self.table.shape[free:])
        return self.table.reshape(*self.table.shape[:free], -1).take(rows, -1, mode="wrap")

    def highest(self) -> float:
        return float(self.table.max())


class Weight(Protocol):
    """One factor of a sample's weight, as a logarithm."""

    def at(self, samples: Samples) -> Floats: ...
    def highest(self) -> float: ...


def index_of(scope: Sequence[int], observed: Mapping[int, Any]) -> tuple[Any, ...]:
    """The index of the part of a table that agrees with what is observed. It gives a view."""
    return (*[observed.get(node, _ALL) for node in scope], ...)


def indicator(node: int, state: int, size: int) -> Factor:
    """A finding as a factor, for a node that has to keep its axis."""
    return Factor((node,), 1.0 * (np.arange(size) == state), 0.0)


def measure(tables: Sequence[Floats]) -> tuple[list[float], list[bool]]:
    """Each table's span, the largest |log2| of a non-zero entry, and whether it holds a zero."""
    if not tables:
        return [], []
    entries = np.concatenate(tables, axis=None)
    starts = np.array([0, *accumulate([table.size for table in tables[:-1]])])
    zeros = entries == 0
    entries[zeros] = 1
    low, high = np.minimum.reduceat(entries, starts), np.maximum.reduceat(entries, starts)
    spans = np.maximum(-np.log2(low), np.log2(high))
    return spans.tolist(), np.logical_or.reduceat(zeros, starts).tolist()


def log(values: Floats) -> Floats:
    """The natural logarithm, with minus infinity for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def row_numbers(samples: Samples, scope: Scope, shape: Sequence[int]) -> Integers:
    """Each sample's position in a table over `scope`, in the narrowest type that holds it."""
    if not scope:
        return np.zeros(1, np.uint8)
    if len(scope) == 1:
        return samples[scope[0]]
    kind = index_type(prod(shape) + 1)
    rows: Integers = np.multiply(samples[scope[0]], shape[1], dtype=kind, casting="unsafe")
    for axis in range(1, len(scope)):
        if axis > 1:
            rows *= shape[axis]
        np.add(rows, samples[scope[axis]], rows, dtype=kind, casting="unsafe")
    return rows


def table_of_counts(rows: Integers, weights: Floats | None, shape: Sequence[int]) -> Floats:
    """The weight at each position of a table. A position past its end is left out."""
    size = prod(shape)
    return np.bincount(rows, weights, size)[:size].reshape(shape).astype(float)


def index_type(count: int) -> type[np.integer[Any]]:
    """The narrowest type for the numbers below `count`. Narrow arithmetic is many times faster."""
    if count <= 1 << 16:
        return np.uint8 if count <= 1 << 8 else np.uint16
    return np.int32 if count <= 1 << 31 else np.int64


def added(factors: Iterable[Factor], scope: Sequence[int], sizes: Sequence[int]) -> Floats:
    """The sum of the tables, with an axis for each node of `scope`."""
    shape = [sizes[node] for node in scope]
    return added_at(factors, dict(zip(scope, np.indices(shape, sparse=True))), shape)


def added_at(factors: Iterable[Factor], states: Samples, shape: Sequence[int]) -> Floats:
    """The sum of the tables' entries for these states, which broadcast to `shape`."""
    total = np.zeros(shape)
    for scope, table, _ in factors:
        total += table[tuple([states[node] for node in scope])]
    return total


def first_best(table: Floats) -> Integers:
    """The first row that holds each column's maximum. It equals `argmax(0)`, but is quicker."""
    if table.shape[1] < _LONG_ROW:
        return np.asarray(table.argmax(0))
    rows = len(table)
    rows_from_end = np.arange(rows, 0, -1).astype(np.min_scalar_type(rows))[:, None]
    is_best = table == table.max(0)
    # A column with NaN has no best row, and the clip then gives it the last one.
    return np.asarray(rows - (is_best * rows_from_end).max(0).clip(1), np.intp)
