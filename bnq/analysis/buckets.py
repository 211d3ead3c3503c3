"""Bucket elimination (Dechter, 1999): the textbook's steps, and the plan that runs just those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod

import numpy as np

from bnq.errors import BudgetError
from bnq.exact.arithmetic import Arithmetic
from bnq.exact.passes import Run
from bnq.exact.plan import Pace, Plan, Tree
from bnq.model.network import Network
from bnq.model.parts import Floats, Scope
from bnq.runtime.budget import Budget, Deadline, format_seconds

Leaf = tuple[Scope, Floats]  # a table of logarithms
_REMEDY = "Try another --order, or drop --order and --explain, which rule out some savings."


@dataclass(eq=False)
class Table:
    """A factor of the network, which has `leaves`, or one that a step makes from `inputs`."""

    label: str
    scope: Scope  # its unobserved variables
    leaves: list[Leaf] = field(default_factory=list)  # several for a noisy-MAX variable
    observed: Scope = ()  # the observed variables that its label mentions
    operation: str = ""  # "sum", "max", "observe" or "product"
    node: int = -1  # the variable that the step removes
    inputs: list[Table] = field(default_factory=list)

    def product_entries(self, sizes: Sequence[int]) -> int:
        """The size of the step's product, before its variable is removed."""
        removed = sizes[self.node] if self.operation in ("sum", "max") else 1
        return removed * prod(sizes[node] for node in self.scope)


class Buckets:
    """The tables that are left, as variables are removed one by one. No numbers are touched."""

    def __init__(self, tables: list[Table], network: Network, budget: Budget) -> None:
        self.network = network
        self.budget = budget
        self.steps: list[Table] = []
        self.left = dict.fromkeys(tables)
        self._holders: defaultdict[int, list[Table]] = defaultdict(list)
        for table in tables:
            for node in table.scope + table.observed:
                self._holders[node].append(table)

    def remove(self, node: int, operation: str) -> None:
        inputs = [table for table in self._holders.pop(node, ()) if table in self.left]
        if not inputs:
            return
        scope = tuple(sorted({other for table in inputs for other in table.scope} - {node}))
        variables = self.network.variables
        name, names = variables[node].name, ",".join([variables[other].name for other in scope])
        made = Table(f"m_{name}({names})", scope, operation=operation, node=node, inputs=inputs)
        self.budget.require_memory(
            8 * min(prod(self.network.graph.sizes[other] for other in scope), 10**300),
            f"Eliminating {name} makes a factor over {len(scope):,} variables, which",
            _REMEDY,
        )
        for table in inputs:
            del self.left[table]
        self.left[made] = None
        for other in scope:
            self._holders[other].append(made)
        self.steps.append(made)

    def finish(self, label: str, keep: Scope) -> Table:
        """The last step, which multiplies whatever is left."""
        self.steps.append(Table(label, keep, operation="product", inputs=list(self.left)))
        return self.steps[-1]


def run_of(
    root: Table, sizes: Sequence[int], arithmetic: Arithmetic, pace: Pace, budget: Budget
) -> tuple[Run, dict[Table, int]]:
    """A run of the steps that make `root`, and where in its values each of their tables stands.

    A plan removes a variable where its last two holders meet. So each bucket begins with a vector
    of ones, which keeps its variable from being removed by an earlier step.
    """
    tables = [root]
    for table in tables:
        tables += () if table.leaves else table.inputs
    tables.reverse()
    own = [table.leaves or _first_leaves(table, sizes) for table in tables]
    leaves = [leaf for group in own for leaf in group]
    leaf_numbers = count()
    tree: Tree = []
    places: dict[Table, int] = {}
    for table, group in zip(tables, own):
        inputs = () if table.leaves else sorted(table.inputs, key=lambda t: len(t.scope))
        joined, *others = [next(leaf_numbers) for _ in group] + [places[t] for t in inputs]
        for other in others:
            tree.append((joined, other))
            joined = len(leaves) + len(tree) - 1
        places[table] = joined
    plan = Plan([scope for scope, _ in leaves], sizes, root.scope, tree)
    budget.require_memory(plan.memory(pace), "This order of elimination", _REMEDY)
    if plan.seconds(pace) > budget.seconds:
        needed, allowed = format_seconds(plan.seconds(pace)), format_seconds(budget.seconds)
        raise BudgetError(
            f"This order needs about {needed}, and the budget is {allowed}. {_REMEDY}"
        )
    deadline, logs = Deadline(budget.seconds), [table for _, table in leaves]
    return Run(plan, logs, None, arithmetic, budget.jobs, lambda _: deadline.check()), places


def below_maxima(root: Table) -> list[Table]:
    """The tables that the maximising steps take in, and that still have sums to be done."""
    found, queue = [], [root]
    for table in queue:
        for source in table.inputs:
            if source.operation == "max":
                queue.append(source)
            elif len(source.leaves) != 1:
                found.append(source)
    return found


def _first_leaves(step: Table, sizes: Sequence[int]) -> list[Leaf]:
    if step.operation in ("sum", "max"):
        return [((step.node,), np.zeros(sizes[step.node]))]
    return [] if step.inputs else [((), np.zeros(()))]
