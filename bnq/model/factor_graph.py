"""A network as the engines see it: numbered nodes, scopes and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnq.loops.selecting import FlatTables, flat_scopes
from bnq.model.distributions import Link
from bnq.model.factors import Factor, Floats, Scope, measure
from bnq.model.variables import Potential, Variable


class _FactorGraphFields(NamedTuple):
    """The fields stand apart because a `NamedTuple` itself has no room to cache `flat`."""

    sizes: list[int]
    parents: list[Scope]
    scopes: list[Scope]
    tables: list[Floats]
    spans: list[float]  # see `measure`
    has_zero: list[bool]
    hidden: Mapping[int, range] = {}  # the hidden nodes of each variable that has any
    # Variables that no tables can hold. Each stands here as a node without parents or meaning.
    untabulated: frozenset[int] = frozenset()
    is_directed: bool = True


class FactorGraph(_FactorGraphFields):
    """Node i is the network's variable i. Any further nodes are its distributions' hidden ones.

    In a directed network factor i belongs to node i, and its scope is `(*parents[i], i)`. A
    decision has no parents here and a uniform table. A Markov network has no parents, and any
    number of factors.
    """

    @cached_property
    def flat(self) -> FlatTables:
        """The same tables, as the loops of exact inference take them."""
        return flat_tables(self, self.scopes, self.tables, self.spans, self.has_zero)

    def __getstate__(self) -> Any:
        """The flat tables are not pickled, since a copy can make its own."""
        return None

    def factor(self, number: int) -> Factor:
        return Factor(self.scopes[number], self.tables[number], self.spans[number])

    def is_certain(self, node: int) -> bool:
        """Whether its parents' states leave this node one state."""
        table = self.tables[node]
        return bool(np.count_nonzero(table) * table.shape[-1] == table.size)

    def extended(self, links: Sequence[Link]) -> FactorGraph:
        """A copy with a further node for each link."""
        tables = [table for _, table in links]
        scopes = [(*scope, node) for node, (scope, _) in enumerate(links, len(self.sizes))]
        spans, has_zero = measure(tables)
        return FactorGraph(
            self.sizes + [table.shape[-1] for table in tables],
            self.parents + [scope for scope, _ in links],
            self.scopes + scopes,
            self.tables + tables,
            self.spans + spans,
            self.has_zero + has_zero,
            self.hidden,
            self.untabulated,
            self.is_directed,
        )

    def links(self, node: int) -> list[int]:
        """The factors that make up a variable's distribution."""
        return [*self.hidden.get(node, ()), node]


def flat_tables(
    graph: FactorGraph,
    scopes: list[Scope],
    tables: list[Floats],
    spans: list[float],
    has_zero: list[bool],
) -> FlatTables:
    """Flat tables for these factors, which must start with the graph's own."""
    entries = np.concatenate([*tables, ()], axis=None)
    conditionals = len(graph.sizes) if graph.is_directed else 0
    return FlatTables(flat_scopes(scopes, graph.sizes, ()), entries, spans, has_zero, conditionals)


def directed_graph(variables: Sequence[Variable], index: Mapping[str, int]) -> FactorGraph:
    """The graph of a Bayesian network, with the hidden nodes of its distributions at the end."""
    variable_links: list[Link] = []
    hidden_links: list[Link] = []
    hidden: dict[int, range] = {}
    untabulated = []
    for node, variable in enumerate(variables):
        distribution = variable.distribution
        if distribution is None or not distribution.has_links:
            size = len(variable.states) or 1
            variable_links.append(((), np.full(size, 1 / size)))
            if distribution is not None:
                untabulated.append(node)
            continue
        first_hidden = len(variables) + len(hidden_links)
        links = distribution.links(tuple([index[name] for name in variable.parents]), first_hidden)
        variable_links.append(links.pop())
        if links:
            hidden[node] = range(first_hidden, first_hidden + len(links))
            hidden_links += links
    links = variable_links + hidden_links
    parents = [scope for scope, _ in links]
    tables = [table for _, table in links]
    scopes = [(*scope, node) for node, scope in enumerate(parents)]
    sizes = [table.shape[-1] for table in tables]
    spans, has_zero = measure(tables)
    return FactorGraph(
        sizes, parents, scopes, tables, spans, has_zero, hidden, frozenset(untabulated)
    )


def markov_graph(
    variables: Sequence[Variable], potentials: Sequence[Potential], index: Mapping[str, int]
) -> FactorGraph:
    """The graph of a Markov network. A variable that is in no potential gets a factor of ones."""
    sizes = [len(variable.states) for variable in variables]
    scopes = [tuple([index[name] for name in potential.variables]) for potential in potentials]
    tables = [potential.values for potential in potentials]
    for node in sorted(set(range(len(sizes))).difference(*scopes)):
        scopes.append((node,))
        tables.append(np.ones(sizes[node]))
    return FactorGraph(
        sizes, [()] * len(sizes), scopes, tables, *measure(tables), is_directed=False
    )
