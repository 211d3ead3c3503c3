"""A query's factors and steps, written as a textbook writes them."""

from __future__ import annotations

from collections.abc import Iterable
from math import fsum, log10

import numpy as np

from bnq.analysis.buckets import Leaf, Table
from bnq.analysis.factors import Factor
from bnq.analysis.steps import MOST_VALUES, Cost, Step
from bnq.errors import listing
from bnq.exact.arithmetic import log
from bnq.model.evidence import Evidence
from bnq.model.network import Network
from bnq.model.notation import Term
from bnq.model.parts import Floats, Scope

_LARGEST_LOG = 700


class Textbook:
    """Writes out the factors of one network under one set of findings."""

    def __init__(self, network: Network, evidence: Evidence) -> None:
        self.network = network
        self.evidence = evidence

    def names(self, nodes: Iterable[int]) -> list[str]:
        """Without the hidden links of noisy-MAX variables."""
        variables = self.network.variables
        return [variables[node].name for node in nodes if node < len(variables)]

    def goal(self, targets: Scope, terms: list[Term]) -> str:
        letter = "P" if self.network.is_directed else "Z"
        return f"{letter}({listing([*self.names(targets), *map(str, terms)])})"

    def tables(self, factors: Iterable[int]) -> list[Table]:
        """The factors, numbered as `Solver.relevant` does. A noisy-MAX variable's links are one."""
        network, graph, tables = self.network, self.network.graph, []
        for factor in factors:
            if factor >= len(graph.scopes):
                node, weights = self.evidence.likelihoods[factor - len(graph.scopes)]
                tables.append(self._table(f"λ({self._terms([node])})", [Factor((node,), weights)]))
            elif not network.is_directed:
                label = f"φ{factor}({self._terms(graph.scopes[factor])})"
                tables.append(self._table(label, [self._factor(factor)]))
            elif factor < len(network.variables):
                variable = network.variables[factor]
                parents = () if variable.is_decision else map(network.node, variable.parents)
                given = self._terms(parents)
                label = f"P({self._terms([factor])}{'|' * bool(given)}{given})"
                tables.append(self._table(label, self._links(factor)))
        return tables

    def step(self, table: Table, logs: Floats | None) -> Step:
        """`logs` has the axes of the table's scope."""
        variables = self.network.variables
        values = None
        if logs is not None and logs.size <= MOST_VALUES:
            flat = logs.ravel().tolist()
            if all(abs(entry) < _LARGEST_LOG or entry == -np.inf for entry in flat):
                values = np.exp(flat).tolist()
        return Step(
            table.operation,
            None if table.operation == "product" else variables[table.node].name,
            [source.label for source in table.inputs],
            table.label,
            {variables[node].name: list(variables[node].states) for node in table.scope},
            table.product_entries(self.network.graph.sizes),
            values,
        )

    def cost(self, steps: list[Table]) -> Cost:
        entries = [step.product_entries(self.network.graph.sizes) for step in steps]
        products = [size * max(len(step.inputs) - 1, 0) for size, step in zip(entries, steps)]
        return Cost(sum(products), max(entries))

    def every_factor(self) -> list[int]:
        count = len(self.network.graph.scopes) + len(self.evidence.likelihoods)
        return [factor for factor in range(count) if factor not in self.evidence.forced]

    def enumeration_log10(self) -> tuple[float, float]:
        """The digits of the cost of one product of every factor, over every unobserved variable."""
        network, observed = self.network, self.evidence.observed
        sizes = network.graph.sizes[: len(network.variables)]
        entries = fsum(log10(size) for node, size in enumerate(sizes) if node not in observed)
        factors = len(self.every_factor()) - (len(network.graph.sizes) - len(sizes))
        return entries + log10(max(factors - 1, 1)), entries

    def _terms(self, nodes: Iterable[int]) -> str:
        observed, terms = self.evidence.observed, []
        for node in nodes:
            name, states = self.network.variables[node][:2]
            terms.append(f"{name}={states[observed[node]]}" if node in observed else name)
        return ",".join(terms)

    def _factor(self, factor: int) -> Factor:
        return Factor(self.network.graph.scopes[factor], self.network.graph.tables[factor])

    def _links(self, node: int) -> list[Factor]:
        links = [self._factor(node)]
        while (first := links[-1].scope[0]) >= len(self.network.variables) and links[-1].scope[1:]:
            links.append(self._factor(first))
        return links[::-1]

    def _table(self, label: str, parts: list[Factor]) -> Table:
        observed, count = self.evidence.observed, len(self.network.variables)
        nodes = sorted({node for part in parts for node in part.scope if node < count})
        filled = [part.given(observed) for part in parts]
        leaves: list[Leaf] = [(part.scope, log(part.table)) for part in filled]
        free = tuple([node for node in nodes if node not in observed])
        return Table(label, free, leaves, tuple([node for node in nodes if node in observed]))
