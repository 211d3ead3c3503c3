"""Products of a few chosen tables, and their derivatives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bnq.exact.arithmetic import LOG_SUM, Arithmetic, Scaled
from bnq.exact.passes import Run, without_underflow
from bnq.exact.plan import UP_AND_DOWN
from bnq.exact.planner import best_plan, require_affordable
from bnq.exact.problem import Problem, Shape
from bnq.model.parts import Floats, Scope
from bnq.runtime.budget import Budget

ROUNDING = 1e-12  # numbers whose ratio is this near to 1 are the same
_ALL = slice(None)


class Factor(NamedTuple):
    scope: Scope
    table: Floats
    span: float = 0.0  # see `model.factors.measure`

    def given(self, observed: Mapping[int, int]) -> Factor:
        """With the observed states filled in."""
        if observed.keys().isdisjoint(self.scope):
            return self
        free = tuple([node for node in self.scope if node not in observed])
        return Factor(free, self.table[index_of(self.scope, observed)], self.span)


class Gradients(NamedTuple):
    """A total, and its derivatives by some tables.

    If the total is logarithmic, they are logarithms too, and exact. If not, each is known up to a
    factor, which is fixed by this: multiplied by its table, it sums to the total.
    """

    total: Scaled
    by_leaf: dict[int, Floats]


def index_of(scope: Scope, observed: Mapping[int, int]) -> tuple[Any, ...]:
    """The index of the part of a table that agrees with what is observed. It gives a view."""
    return (*[observed.get(node, _ALL) for node in scope], ...)


def product_of(factors: Sequence[Factor], sizes: Sequence[int], keep: Scope = ()) -> Problem:
    shape = Shape([factor.scope for factor in factors], sizes, keep)
    return Problem(shape, [factor.table for factor in factors], [factor.span for factor in factors])


def gradients(problem: Problem, leaves: range, budget: Budget, runs: int = 1) -> Gradients:
    """One pass up and one down. No state is ruled out, since a zero has a derivative too."""
    plan = best_plan(problem.shape, UP_AND_DOWN, budget, runs)
    require_affordable(plan, UP_AND_DOWN, budget)
    tables, spans = problem.shape.padded(problem.tables, problem.spans)

    def job(arithmetic: Arithmetic) -> Gradients:
        run = Run(plan, tables, spans, arithmetic, budget.threads)
        return Gradients(run.up(keep_results=True), run.gradients(leaves))

    found = without_underflow(job)
    # A total of zero cannot fix the unknown factors.
    return job(LOG_SUM) if not found.total.logarithmic and found.total.is_zero() else found
