"""A query's factors and steps, written as a textbook writes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, log10, prod

import numpy as np

from bnq.analysis.explain.steps import Cost, EliminationStep
from bnq.errors import listing
from bnq.model.factors import Factor, Scope, log
from bnq.model.network import Network, causes_of
from bnq.query.evidence import Evidence
from bnq.query.notation import Term

_LARGEST_LOG = 700


@dataclass(eq=False)
class TextbookFactor:
    """A factor of the network, or one that a step makes from `inputs`."""

    label: str
    scope: Scope  # its unobserved variables
    logs: list[Factor] | None = None  # its numbers, if they are known; several for hidden links
    observed: Scope = ()  # the observed variables that its label mentions
    operation: str = ""  # "sum", "max", "observe" or "product"
    node: int = -1  # the variable that the step removes
    inputs: Sequence[TextbookFactor] = ()

    def product_entries(self, sizes: Sequence[int]) -> int:
        """The size of the step's product, before its variable is removed."""
        removed = sizes[self.node] if self.operation in ("sum", "max") else 1
        return removed * prod(sizes[node] for node in self.scope)


class Textbook:
    """Writes out the factors of one network under one set of findings."""

    def __init__(self, network: Network, evidence: Evidence) -> None:
        self.network = network
        self.evidence = evidence
        self.variables = network.nodes.named()

    def names(self, nodes: Iterable[int]) -> list[str]:
        """The names of the user's variables. The helper nodes of gates are left out."""
        return [self.variables[node].name for node in nodes if node in self.variables]

    def goal(self, targets: Scope, terms: list[Term]) -> str:
        letter = "P" if self.network.is_directed else "Z"
        return f"{letter}({listing([*self.names(targets), *map(str, terms)])})"

    def tables(self, factors: Iterable[int]) -> list[TextbookFactor]:
        """The factors, numbered as `Solver.relevant` does. A variable's links make one table."""
        network, graph, tables = self.network, self.network.graph, []
        for factor in factors:
            if factor >= len(graph.scopes):
                likelihood = self.evidence.likelihoods[factor - len(graph.scopes)]
                tables.append(self._table(f"λ({self._terms(likelihood.scope)})", [likelihood]))
            elif not network.is_directed:
                label = f"φ{factor}({self._terms(graph.scopes[factor])})"
                tables.append(self._table(label, [graph.factor(factor)]))
            elif factor in self.variables:
                given = self._terms(causes_of(network, factor))
                child = self._terms([factor])
                label = f"P({child}|{given})" if given else f"P({child})"
                tables.append(self._table(label, list(map(graph.factor, graph.links(factor)))))
        return tables

    def step(self, table: TextbookFactor) -> EliminationStep:
        variables, values = self.variables, None
        if table.logs is not None:
            flat = table.logs[0].table.ravel().tolist()
            if all(abs(entry) < _LARGEST_LOG or entry == -np.inf for entry in flat):
                values = np.exp(flat).tolist()
        return EliminationStep(
            table.operation,
            None if table.operation == "product" else variables[table.node].name,
            [source.label for source in table.inputs],
            table.label,
            {variables[node].name: list(variables[node].states) for node in table.scope},
            table.product_entries(self.network.graph.sizes),
            values,
        )

    def cost(self, steps: list[TextbookFactor]) -> Cost:
        entries = [step.product_entries(self.network.graph.sizes) for step in steps]
        products = [size * max(len(step.inputs) - 1, 0) for size, step in zip(entries, steps)]
        return Cost(sum(products), max(entries))

    def every_factor(self) -> list[int]:
        count = len(self.network.graph.scopes) + len(self.evidence.likelihoods)
        return [factor for factor in range(count) if factor not in self.evidence.forced]

    def enumeration_log10(self) -> tuple[float, float]:
        """log10 of the multiplications and of the entries that enumeration would need."""
        network, observed = self.network, self.evidence.observed
        sizes = network.graph.sizes
        entries = fsum(log10(sizes[node]) for node in self.variables if node not in observed)
        factors = len(self.every_factor()) - (len(sizes) - len(self.variables))
        return entries + log10(max(factors - 1, 1)), entries

    def _terms(self, nodes: Iterable[int]) -> str:
        observed, terms = self.evidence.observed, []
        for node in nodes:
            variable = self.variables[node]
            name, states = variable.name, variable.states
            terms.append(f"{name}={states[observed[node]]}" if node in observed else name)
        return ",".join(terms)

    def _table(self, label: str, parts: list[Factor]) -> TextbookFactor:
        observed = self.evidence.observed
        nodes = sorted({node for part in parts for node in part.scope if node in self.variables})
        filled = [part.given(observed) for part in parts]
        logs = [Factor(part.scope, log(part.table)) for part in filled]
        free = tuple([node for node in nodes if node not in observed])
        return TextbookFactor(
            label, free, logs, tuple([node for node in nodes if node in observed])
        )
