"""Marginal MAP: sum out each connected group of other variables, then maximise what is left."""

from __future__ import annotations

from math import prod

from bnq.exact import tasks
from bnq.exact.arithmetic import log
from bnq.exact.plan import UP_AND_TRACEBACK
from bnq.exact.problem import Problem, Shape
from bnq.exact.traceback import States
from bnq.model.graph import components
from bnq.model.parts import Scope
from bnq.runtime.budget import Budget


def best_with_the_rest_summed(
    problem: Problem, targets: Scope, top: int, budget: Budget
) -> list[tuple[float, States]]:
    scopes, sizes, chosen = problem.shape.scopes, problem.shape.sizes, set(targets)
    hidden = set().union(*scopes) - chosen
    if not hidden:
        return tasks.best(problem, top, budget)
    groups = [sorted(group) for group in components(scopes, hidden, chosen)]
    sums = [_part(problem, group, chosen) for group in groups]
    plain = sorted(set(range(len(scopes))).difference(*groups))
    shape = Shape([scopes[factor] for factor in plain] + [p.shape.keep for p in sums], sizes)
    entries = sum(prod(sizes[node] for node in part.shape.keep) for part in sums)
    budget.require_memory(
        16 * min(entries, 10**300),
        "Summing out the other variables ties the maximised ones together, which",
        "Ask MAP about fewer variables, or ask P(*) for each one's own posterior.",
    )
    tasks.require_feasible(shape, UP_AND_TRACEBACK, budget)
    tables = [log(problem.tables[factor]) for factor in plain]
    tables += [tasks.total(part, budget).logs() for part in sums]
    return tasks.best(problem._replace(shape=shape, tables=tables, spans=None), top, budget)


def _part(problem: Problem, factors: list[int], chosen: set[int]) -> Problem:
    shape, tables, spans = problem[:3]
    scopes = [shape.scopes[factor] for factor in factors]
    keep = tuple(sorted(chosen.intersection(set().union(*scopes))))
    return Problem(
        Shape(scopes, shape.sizes, keep),
        [tables[factor] for factor in factors],
        spans and [spans[factor] for factor in factors],
    )
