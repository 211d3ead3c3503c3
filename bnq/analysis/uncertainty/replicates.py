"""Replicates of a fitted network, whose numbers are shifted as other cases might have shifted them.

Where an answer has no derivatives, or too many, its change in each replicate stands in for them.
Replicate 0 is the network itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import sqrt

import numpy as np

from bnq.analysis.uncertainty.numbers import with_fitted_numbers
from bnq.analysis.uncertainty.sources import ErrorSource, NoIntervalError
from bnq.model.distributions import Distribution, Link
from bnq.model.factors import Floats, Scope, measure
from bnq.model.formulas.expression import Expression, applied, number
from bnq.model.network import Network, with_graph
from bnq.model.variables import Variable

SHARED = ""  # stands for the errors that all variables share, where others have a variable's name
SMALL_STEP = 1e-3  # of a standard error, so that an exact answer changes by its derivative
_FOR_TABLES, _FOR_FORMULAS = 48, 96  # the most replicates
_MOST_NUMBERS = 1 << 25  # in all replicates together


class Replicates:
    """The errors are driven by independent standard normal numbers z, and a replicate is a z.

    Tables, formulas and the shared errors each get replicates of their own. If they have few
    enough numbers z, those replicates span them all, and otherwise they are random.
    """

    def __init__(self, sources: Iterable[ErrorSource]) -> None:
        by_name = {source.name: source for source in sources}
        # The length of z for each table, for each formula, and for the errors that all share.
        of_tables, of_formulas, of_shared = dict[str, int](), dict[str, int](), dict[str, int]()
        for name, source in by_name.items():
            if separate := source.covariance.separate:
                (of_formulas if source.is_formula else of_tables)[name] = separate.size
            if shared := source.covariance.shared:
                of_shared[SHARED] = shared.size
        if sum(len(source.numbers) for source in by_name.values()) * _FOR_TABLES > _MOST_NUMBERS:
            raise NoIntervalError("it rests on too many fitted numbers")
        rng, lengths = np.random.default_rng(0), [1.0]
        self._directions: dict[str, tuple[slice, Floats]] = {}
        groups = (of_tables, _FOR_TABLES), (of_formulas, _FOR_FORMULAS), (of_shared, _FOR_FORMULAS)
        for sizes, most in groups:
            if sizes:
                directions = _directions(sum(sizes.values()), most, rng)
                rows = slice(len(lengths), len(lengths) + len(directions))
                parts = np.split(directions, np.cumsum([*sizes.values()])[:-1], 1)
                self._directions |= {name: (rows, part) for name, part in zip(sizes, parts)}
                lengths += [sqrt(len(directions))] * len(directions)
        # With these lengths each replicate is about as far from the network as the truth is.
        self._lengths, self.count = np.array(lengths), len(lengths)
        self._widening = np.ones(self.count)  # of the slope along each replicate
        if of_tables:
            rows, _ = self._directions[next(iter(of_tables))]
            self._widening[rows] = sqrt(max(source.overdispersion for source in by_name.values()))

    def numbers(self, variable: Variable, source: ErrorSource, step: float) -> Floats:
        """The variable's fitted numbers, with a row for each replicate."""
        shifts = np.zeros((self.count, len(source.numbers)))
        for key, root in zip((source.name, SHARED), source.covariance):
            if root:
                rows, directions = self._directions[key]
                shifts[rows] = root.shifts(directions)
        numbers: Floats = source.numbers + step * self._lengths[:, None] * shifts
        if variable.gives_number:
            return numbers
        # A probability that would fall below 0 only comes near it, so the findings stay possible.
        by_row = np.maximum(numbers, source.numbers / 100).reshape(-1, len(variable.states))
        return np.reshape(by_row / by_row.sum(1, keepdims=True), numbers.shape)

    def influences(self, answers: Floats, step: float) -> Floats:
        """From some numbers' values in each replicate, in the last axis, to their slopes."""
        slopes: Floats = (answers - answers[..., :1]) / (step * self._lengths)
        return slopes * self._widening

    def projected(self, influences: Mapping[str, Floats], count: int) -> Floats:
        """The slopes along each replicate, of `count` numbers whose derivatives by z are known."""
        slopes = np.zeros((count, self.count))
        for key, by_normal in influences.items():
            rows, directions = self._directions[key]
            slopes[:, rows] += by_normal @ directions.T
        return slopes

    def networks(
        self, network: Network, sources: Mapping[int, ErrorSource], step: float
    ) -> Iterator[Network]:
        variables = list(network.variables)
        numbers = {node: self.numbers(variables[node], sources[node], step) for node in sources}
        for replicate in range(self.count):
            for node, rows in numbers.items():
                variables[node] = with_fitted_numbers(network.variables[node], rows[replicate])
            yield network.replace(variables=variables)

    def in_one_graph(self, network: Network, sources: Mapping[int, ErrorSource]) -> Network:
        """With a last node whose state says which replicate's tables hold."""
        graph, switch = network.graph, len(network.graph.sizes)
        parents, scopes, tables = list(graph.parents), list(graph.scopes), list(graph.tables)
        for node, source in sources.items():
            variable, nodes = network.variables[node], graph.links(node)
            rows = ReplicatedRows(variable, self.numbers(variable, source, SMALL_STEP))
            links = rows.links((*network.nodes.parents_of(node), switch), nodes[0])
            for link, (scope, table) in zip(nodes, links):
                parents[link], scopes[link], tables[link] = scope, (*scope, link), table
        spans, has_zero = measure(tables)
        graph = graph._replace(
            parents=parents, scopes=scopes, tables=tables, spans=spans, has_zero=has_zero
        )
        return with_graph(network, graph.extended([((), np.full(self.count, 1 / self.count))]))


def _directions(dimensions: int, most: int, rng: np.random.Generator) -> Floats:
    """A matrix D such that |D g| is |g| for any g: exactly if it is square, or else on average."""
    if dimensions <= most:
        return np.linalg.qr(rng.standard_normal((dimensions, dimensions)))[0]
    return np.asarray(rng.choice([-1.0, 1.0], (most, dimensions)) / sqrt(most))


class ReplicatedRows(Distribution):
    """A variable's rows in each replicate. A further, last parent says which replicate it is."""

    kind = title = "replicates"

    def __init__(self, variable: Variable, numbers: Floats) -> None:
        assert variable.distribution is not None
        self._variable, self._original, self._numbers = variable, variable.distribution, numbers
        self.switch = number(0)  # the replicate as a formula, for a gate that no table holds

    @property
    def has_links(self) -> bool:
        return self._original.has_links

    @property
    def spread(self) -> tuple[str, ...]:
        return self._original.spread

    @property
    def edges(self) -> tuple[str, ...]:
        return self._original.edges

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        *others, switch = parents
        if (table := self._original.table) is not None:
            return [((switch, *others), self._numbers.reshape(-1, *table.shape))]
        versions = [with_fitted_numbers(self._variable, row).distribution for row in self._numbers]
        by_replicate = [d.links(tuple(others), first_hidden) for d in versions if d]
        return [
            ((switch, *links[0][0]), np.stack([table for _, table in links]))
            for links in zip(*by_replicate)
        ]

    def row_formula(self) -> tuple[Expression, Floats]:
        by_row = self._numbers.reshape(len(self._numbers), -1, len(self._variable.states))
        count = by_row.shape[1]
        # With its own number in place of each row, the gate tells which row a case falls in.
        place, marks = self._original.with_rows(iter(np.c_[1.0 : count + 1])).row_formula()
        row = Expression("index", (place,), np.append(marks[:, 0] - 1, np.nan))
        row = applied("+", row, applied("*", self.switch, number(count)))
        return row, by_row.reshape(-1, by_row.shape[2])
