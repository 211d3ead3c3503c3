"""The exact derivatives of an answer from tables, by the fitted numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from bnq.analysis.sensitivity.derivatives import event_derivatives, event_factors
from bnq.analysis.uncertainty.shapes import range_errors
from bnq.analysis.uncertainty.sources import ErrorSource
from bnq.exact import Solver
from bnq.model.factors import Factor, Floats, indicator
from bnq.model.normalising import joined
from bnq.model.programs.tabulating import Summand
from bnq.query.evidence import NO_EVIDENCE
from bnq.query.reading import Query
from bnq.runtime.budget import check_time

ByNode = dict[int, Floats]  # derivatives by the tables of the graph


class Slopes(NamedTuple):
    by_node: dict[int, Floats]  # a row for each number of the answer, a column for each fitted one
    within_ranges: Floats  # the variance that each number gets from learnt spreads within ranges


def slopes_of(
    solver: Solver, query: Query, sources: Mapping[int, ErrorSource], rows: int
) -> Slopes:
    """`rows` is the number of cases that the network was fitted to."""
    network, graph, ranges = solver.network, solver.network.graph, _LearntRanges(solver, rows)
    by_number = list(_each_number(solver, query))
    by_node = {}
    for node in sources:
        variable, links = network.variables[node], graph.links(node)
        assert variable.distribution is not None
        if variable.table is not None and all(node in slopes for slopes in by_number):
            by_node[node] = np.array([slopes[node].ravel() for slopes in by_number])
            continue
        if not any(link in slopes for slopes in by_number for link in links):
            continue
        parents, lines = network.nodes.parents_of(node), []
        for slopes in by_number:
            by_link = [slopes[n] if n in slopes else np.zeros(graph.tables[n].shape) for n in links]
            lines.append(joined(variable.distribution.backward(parents, by_link)))
        by_node[node] = np.array(lines)
    variances = np.array([ranges.variance_from_thresholds(slopes) for slopes in by_number])
    return Slopes(
        by_node, variances + sum(ranges.variance_of_mean(s, query) for s in query.summands)
    )


def _each_number(solver: Solver, query: Query) -> Iterator[ByNode]:
    """For each number of the answer in turn, its derivatives by the tables of the graph."""
    sizes, evidence = solver.network.graph.sizes, query.evidence

    def of_event(event: list[Factor]) -> ByNode:
        check_time()
        return event_derivatives(solver, evidence, event, is_possible=True).by_node

    if query.kind == "expectation":
        # A term's mean is the chance of an event that has its values, rescaled, as weights.
        terms = [(s.scope, s.means - s.means.min()) for s in query.summands if np.ptp(s.means)]
        yield _weighted_sum(
            [(of_event([Factor(scope, v / v.max())]), float(v.max())) for scope, v in terms]
        )
    elif query.kind == "marginals":
        for node in query.targets:
            size = sizes[node]
            others = [of_event([indicator(node, state, size)]) for state in range(size - 1)]
            yield from others
            yield _weighted_sum([(slopes, -1.0) for slopes in others])
    else:
        event = event_factors(solver.network, query.event)
        for states in product(*[range(sizes[node]) for node in query.targets]):
            yield of_event(
                event + [indicator(n, s, sizes[n]) for n, s in zip(query.targets, states)]
            )


def _weighted_sum(parts: list[tuple[ByNode, float]]) -> ByNode:
    total: ByNode = {}
    for slopes, weight in parts:
        total |= {node: total.get(node, 0) + weight * table for node, table in slopes.items()}
    return total


class _LearntRanges:
    """How values lie within a learnt range is known only from the cases in that range."""

    def __init__(self, solver: Solver, rows: int) -> None:
        self._solver, self._rows = solver, rows

    def variance_from_thresholds(self, slopes: ByNode) -> float:
        """The query's own tables hold the share of each range that lies above a threshold."""
        network, variance = self._solver.network, 0.0
        for link in slopes.keys() & network.nodes.extension.nodes.keys():
            table, scope = network.graph.tables[link], network.graph.parents[link]
            deviations = slopes[link] - (slopes[link] * table).sum(-1, keepdims=True)
            variance += self._over_cases((table * deviations**2).sum(-1), scope, True)
        return variance

    def variance_of_mean(self, term: Summand, query: Query) -> float:
        if not term.variances.any():
            return 0.0
        joint = self._solver.joint(term.scope, query.evidence)
        chances = joint.over(joint.total(tuple(range(len(term.scope)))))
        return self._over_cases(chances**2 * term.variances, term.scope, False)

    def _over_cases(self, variances: Floats, scope: tuple[int, ...], needs_shape: bool) -> float:
        """The sum of these variances for one case, each over the cases in its range.

        A range's mean is that of its cases, but a threshold also needs the shape of its spread.
        """
        variables = self._solver.network.variables
        for axis, node in enumerate(scope if variances.any() else ()):
            scale = variables[node].scale if node < len(variables) else None
            if scale and scale.is_learnt:
                shares = np.array(self._solver.posterior(node, NO_EVIDENCE))
                factors = 1 / np.maximum(self._rows * shares, 1)
                if needs_shape:
                    factors += range_errors(variables[node]) ** 2
                return float((np.moveaxis(variances, axis, -1) * factors).sum())
        return 0.0
