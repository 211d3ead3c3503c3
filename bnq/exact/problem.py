"""A product of tables to be summed or maximised, and the way from a network to one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import frexp, prod
from typing import Any, NamedTuple

import numpy as np

from bnq.exact.kernel.contraction import Contraction
from bnq.exact.kernel.semirings import Scaled
from bnq.exact.planning.plan import Plan
from bnq.exact.planning.shape import Shape
from bnq.model.factor_graph import FactorGraph
from bnq.model.factors import Factor, Floats, Scope, log, measure
from bnq.query.evidence import Evidence


class JoinedTables(Sequence[Floats]):
    """Tables whose entries follow each other in one array. The loops need no views of them."""

    def __init__(self, entries: Floats, shape: Shape) -> None:
        self.entries, self._shape = entries, shape

    def __len__(self) -> int:
        return len(self._shape.flat.starts) - 2

    def __getitem__(self, index: Any) -> Any:
        return self._views[index]

    def __iter__(self) -> Iterator[Floats]:
        return iter(self._views)

    def __reduce__(self) -> tuple[Any, ...]:
        return JoinedTables, (self.entries, self._shape)

    @cached_property
    def _views(self) -> list[Floats]:
        return tables_of(self.entries, self._shape.scopes, self._shape.sizes)


def tables_of(entries: Floats, scopes: Iterable[Scope], sizes: Sequence[int]) -> list[Floats]:
    """A view of `entries` for each scope."""
    tables, end = [], 0
    for scope in scopes:
        shape = [sizes[node] for node in scope]
        tables.append(entries[end : (end := end + prod(shape))].reshape(shape))
    return tables


def entries_of(tables: Sequence[Floats]) -> Floats:
    """The entries of all the tables in one array, which is the inverse of `tables_of`."""
    if type(tables) is JoinedTables:
        return tables.entries
    return np.concatenate(tables, axis=None, dtype=float) if tables else np.empty(0)


class FactorProduct(NamedTuple):
    """`mantissa * 2**power` times a table for each scope. Without `spans` they are logarithms."""

    shape: Shape
    tables: Sequence[Floats]
    spans: Any  # a list or an array, with a bound for each table as `factors.measure` gives it
    mantissa: float = 1.0
    power: int = 0

    def with_factors(self, factors: Sequence[Factor]) -> FactorProduct:
        """The product of other tables over the same scopes, which shares this one's plans."""
        return FactorProduct(self.shape, [factor.table for factor in factors], spans_of(factors))

    def contraction(self, plan: Plan, threads: int | None) -> Contraction:
        return Contraction(plan, entries_of(self.tables), self.spans, threads)

    def scaled(self, result: Scaled) -> Scaled:
        """A result for the tables alone, times the constant."""
        if self.mantissa == 1 and not self.power:
            return result
        values, power, logarithmic = result
        if self.mantissa != 1:
            mantissa: Any = self.mantissa
            values = values + log(mantissa) if logarithmic else values * mantissa
        return Scaled(values, power + self.power, logarithmic)

    def log_constant(self) -> float:
        return self.scaled(Scaled(np.ones(()))).log_number()


def product_of(
    factors: Sequence[Factor],
    sizes: Sequence[int],
    keep: Scope = (),
    order: Sequence[int] | None = None,
    are_logs: bool = False,
) -> FactorProduct:
    """The problem of summing these factors' product over all nodes but `keep`."""
    shape = Shape([factor.scope for factor in factors], sizes, keep, order)
    return FactorProduct(shape, [f.table for f in factors], None if are_logs else spans_of(factors))


def spans_of(factors: Sequence[Factor]) -> list[float]:
    """Each factor's span, measured now if it is not yet known."""
    measured = iter(measure([factor.table for factor in factors if factor.span is None])[0])
    return [next(measured) if factor.span is None else factor.span for factor in factors]


def with_likelihoods(
    graph: FactorGraph, evidence: Evidence
) -> tuple[list[Scope], list[Floats], list[float]]:
    """The scopes, tables and spans of the graph's factors, and then of the likelihoods."""
    if not (extra := evidence.likelihoods):
        return graph.scopes, graph.tables, graph.spans
    scopes, tables = [factor.scope for factor in extra], [factor.table for factor in extra]
    return graph.scopes + scopes, graph.tables + tables, graph.spans + spans_of(extra)


def wide_product(numbers: Iterable[float]) -> tuple[float, int]:
    """The product as a mantissa and a power of two, which cannot underflow."""
    product, power = 1.0, 0
    for number in numbers:
        mantissa, exponent = frexp(number)
        product, carry = frexp(product * mantissa)
        power += exponent + carry
    return product, power
