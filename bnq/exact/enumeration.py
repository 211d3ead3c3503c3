"""Inference by enumeration: write out the whole joint table, and add up its entries."""

from itertools import chain
from math import log10, prod

import numpy as np

from bnq.errors import BudgetError
from bnq.exact.inference import total
from bnq.exact.kernel.contraction import Posteriors
from bnq.exact.kernel.semirings import Scaled
from bnq.exact.problem import product_of
from bnq.model.factors import Factor, Floats, Scope, States, added, log
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget

MOST_ENTRIES = 1 << 24
_BYTES_PER_ENTRY = 32  # the table, and its copies while it is summed


class Enumeration:
    """The same questions as `Solver`, answered the textbook way."""

    method = "enumeration"

    def __init__(self, network: Network, budget: Budget) -> None:
        self.network = network
        self.budget = budget

    def joint(self, targets: Scope, evidence: Evidence) -> Scaled:
        nodes, logs = self._whole_joint(targets, evidence)
        return Scaled(self._log_marginal(logs, nodes, targets), 0, True)

    def posterior(self, target: int, evidence: Evidence) -> list[float] | None:
        return self.joint((target,), evidence).shares()

    def marginals(self, targets: Scope, evidence: Evidence) -> tuple[Posteriors, Scaled]:
        nodes, logs = self._whole_joint(targets, evidence)
        sums = {node: Scaled(self._log_marginal(logs, nodes, (node,)), 0, True) for node in targets}
        whole = Scaled(self._log_marginal(logs, nodes, ()), 0, True)
        return {node: table.shares() or [] for node, table in sums.items()}, whole

    def best(self, targets: Scope, evidence: Evidence, top: int) -> list[tuple[float, States]]:
        free = tuple([node for node in targets if self.network.graph.sizes[node] > 1])
        logs = self.joint(free, evidence).values
        certain = dict.fromkeys(targets, 0)
        ranked = []
        for entry in np.argsort(-logs, axis=None, kind="stable")[:top]:
            if logs.flat[entry] > -np.inf:
                states = dict(zip(free, map(int, np.unravel_index(entry, logs.shape))))
                ranked.append((float(logs.flat[entry]), certain | states))
        return ranked

    def _whole_joint(self, targets: Scope, evidence: Evidence) -> tuple[list[int], Floats]:
        """ln P(nodes, evidence), with an axis for each target and each unobserved node."""
        graph, sizes = self.network.graph, self.network.graph.sizes
        evidence = evidence.with_axes(targets, sizes)
        fixed = {node: 0 for node, size in enumerate(sizes) if size == 1} | evidence.observed
        nodes = [n for n in self.network.nodes.named() if n not in fixed]
        self._require_room(prod(sizes[node] for node in nodes))
        left_out = {*evidence.forced, *chain.from_iterable(graph.hidden.values())}
        logs = [self._log_table(f, fixed) for f in range(len(graph.scopes)) if f not in left_out]
        logs += [Factor(f.scope, log(f.table)).given(fixed) for f in evidence.likelihoods]
        return nodes, added(logs, nodes, sizes)

    def _log_table(self, number: int, fixed: States) -> Factor:
        """A factor's logarithms at the fixed states, with its hidden nodes summed out."""
        graph = self.network.graph
        if number not in graph.hidden:
            return Factor(graph.scopes[number], log(graph.tables[number])).given(fixed)
        family = tuple(
            [n for n in (*self.network.nodes.parents_of(number), number) if n not in fixed]
        )
        links = [graph.factor(link).given(fixed) for link in graph.links(number)]
        return Factor(family, total(product_of(links, graph.sizes, family), self.budget).logs())

    def _log_marginal(self, logs: Floats, nodes: list[int], targets: Scope) -> Floats:
        """Log-sum-exp over the axes of all `nodes` but the targets."""
        front = [nodes.index(node) for node in targets if node in nodes]
        shape = [self.network.graph.sizes[node] for node in targets]
        rows = np.moveaxis(logs, front, range(len(front))).reshape(prod(shape), -1)
        top = np.nan_to_num(rows.max(1), neginf=0)
        sums: Floats = log(np.exp(rows - top[:, None]).sum(1)) + top
        return sums.reshape(shape)

    def _require_room(self, entries: int) -> None:
        remedy = "Use {method:exact}, which does not build the joint table."
        if entries > MOST_ENTRIES:
            count = f"about 10^{entries.bit_length() * log10(2):.0f}"
            raise BudgetError(
                f"Enumeration would add up {count} terms, and its limit is {MOST_ENTRIES:,}.",
                remedy,
            )
        self.budget.require_memory(_BYTES_PER_ENTRY * entries, "Enumeration", remedy)
