"""A product of tables to be summed or maximised, and the reusable shape behind it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import frexp, inf
from typing import Any, NamedTuple

import numpy as np

from bnq.exact import tiny
from bnq.exact.arithmetic import Scaled, log
from bnq.exact.ordering import smallest_first, tree_from_order
from bnq.exact.plan import Plan
from bnq.model.evidence import Evidence
from bnq.model.factors import FactorGraph, measure
from bnq.model.parts import Floats, Scope

_ALL = slice(None)


class Shape:
    """The scopes of a product, and the plans found for it so far."""

    def __init__(self, scopes: Sequence[Scope], sizes: Sequence[int], keep: Scope = ()) -> None:
        self.scopes = scopes
        self.sizes = sizes
        self.keep = keep
        self.labels = tiny.labels_for(scopes, sizes, keep)
        self.found: dict[Any, Any] = {}

    @cached_property
    def leaves(self) -> list[Scope]:
        """The scopes, and a vector of ones for each variable that stands in one of them alone.

        A step sums only the variables that both its operands hold.
        """
        seen: set[int] = set()
        repeated = set(self.keep)
        for scope in self.scopes:
            repeated.update(seen.intersection(scope))
            seen.update(scope)
        return [*self.scopes, *[(node,) for node in seen ^ repeated]] or [()]

    @cached_property
    def quick_plan(self) -> Plan:
        return self.plan_for(smallest_first(self.scopes, self.sizes, self.keep))

    def plan_for(self, order: Sequence[int], most_entries: float = inf) -> Plan:
        tree = tree_from_order(self.leaves, order)
        return Plan(self.leaves, self.sizes, self.keep, tree, most_entries)

    def padded(
        self, tables: list[Floats], spans: list[float] | None
    ) -> tuple[list[Floats], list[float] | None]:
        """The tables and spans of all `leaves`, given those of `scopes`."""
        sizes, extra = self.sizes, self.leaves[len(tables) :]
        ones = [_ones(sizes[scope[0]]) if scope else np.ones(()) for scope in extra]
        if spans is None:
            return tables + [np.log(vector) for vector in ones], None
        return tables + ones, spans + [0.0] * len(ones)


class Problem(NamedTuple):
    """`mantissa * 2**power` times a table for each scope. Without `spans` they are logarithms."""

    shape: Shape
    tables: list[Floats]
    spans: list[float] | None
    mantissa: float = 1.0
    power: int = 0

    def tiny_labels(self) -> tiny.Labels | None:
        """The shape's labels, if it is tiny and a plain product of its tables cannot underflow."""
        labels, spans = self.shape.labels, self.spans
        return labels if labels and spans is not None and sum(spans) < tiny.MOST_SPAN else None

    def scaled(self, result: Scaled) -> Scaled:
        """A result for the tables alone, times the constant."""
        if self.mantissa == 1 and not self.power:
            return result
        values, power, logarithmic = result
        if self.mantissa != 1:
            mantissa: Any = self.mantissa
            values = values + log(mantissa) if logarithmic else values * mantissa
        return Scaled(values, power + self.power, logarithmic)


class Binding:
    """Some of a network's factors, ready to take any evidence on the same variables.

    Factors are numbered as in the graph, and then come the evidence's likelihoods. Their product
    is multiplied by 2 ** `power`.
    """

    def __init__(
        self,
        graph: FactorGraph,
        factors: Iterable[int],
        evidence: Evidence,
        keep: Scope = (),
        power: int = 0,
    ) -> None:
        self.graph = graph
        self.factors: list[int] = []  # one for each scope of the shape
        self.constants: list[int] = []  # factors whose variables are all observed
        self.uses = 0
        self._power = power
        self._tables: list[Floats] = []
        self._spans: list[float] = []
        self._varying: list[tuple[int, int]] = []  # position among the tables, factor
        fixed, first_likelihood = evidence.observed.keys(), len(graph.scopes)
        all_scopes, all_tables, all_spans = with_likelihoods(graph, evidence)
        scopes: list[Scope] = []
        for factor in factors:
            scope = all_scopes[factor]
            if not (scope and factor < first_likelihood and fixed.isdisjoint(scope)):
                scope = tuple([node for node in scope if node not in fixed])
                if not scope:
                    self.constants.append(factor)
                    continue
                self._varying.append((len(scopes), factor))
            scopes.append(scope)
            self.factors.append(factor)
            self._tables.append(all_tables[factor])
            self._spans.append(all_spans[factor])
        self.shape = Shape(scopes, graph.sizes, keep)

    def problem(self, evidence: Evidence) -> Problem:
        self.uses += 1
        observed = evidence.observed
        all_scopes, all_tables, all_spans = with_likelihoods(self.graph, evidence)
        tables, spans = self._tables.copy(), self._spans.copy()
        for position, factor in self._varying:
            index = tuple([observed.get(node, _ALL) for node in all_scopes[factor]])
            tables[position] = all_tables[factor][index]
            spans[position] = all_spans[factor]
        if not self.constants:
            return Problem(self.shape, tables, spans, 1.0, self._power)
        mantissa, power = wide_product(
            all_tables[factor].item(tuple([observed[node] for node in all_scopes[factor]]))
            for factor in self.constants
        )
        return Problem(self.shape, tables, spans, mantissa, power + self._power)


def with_likelihoods(
    graph: FactorGraph, evidence: Evidence
) -> tuple[list[Scope], list[Floats], list[float]]:
    """The scopes, tables and spans of the graph's factors, and then of the likelihoods."""
    if not evidence.likelihoods:
        return graph.scopes, graph.tables, graph.spans
    scopes: list[Scope] = [(node,) for node, _ in evidence.likelihoods]
    tables = [weights for _, weights in evidence.likelihoods]
    return graph.scopes + scopes, graph.tables + tables, graph.spans + measure(tables)[0]


def wide_product(numbers: Iterable[float]) -> tuple[float, int]:
    """The product as a mantissa and a power of two, which cannot underflow."""
    product, power = 1.0, 0
    for number in numbers:
        mantissa, exponent = frexp(number)
        product, carry = frexp(product * mantissa)
        power += exponent + carry
    return product, power


_ONES = np.ones(1024)
_ONES.flags.writeable = False


def _ones(size: int) -> Floats:
    return _ONES[:size] if size <= len(_ONES) else np.ones(size)
