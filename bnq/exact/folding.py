"""Doing ahead of time what a repeated query would do again for every new case.

A part of the tree that few findings reach is multiplied out once for all their states, with an
axis for each. From then on it costs one look-up.
"""

from __future__ import annotations

from math import prod

from bnq.exact import tasks
from bnq.exact.problem import Binding, Problem, Shape
from bnq.model.evidence import Evidence
from bnq.model.factors import FactorGraph, measure
from bnq.model.parts import Floats, Scope
from bnq.runtime.budget import Budget

_MOST_WITH_FINDINGS = 1 << 15  # entries of a table that has axes for findings
_MOST_WITHOUT = 1 << 18
_MOST_IN_ALL = 1 << 20


def folded(binding: Binding, evidence: Evidence, budget: Budget) -> Binding:
    """A binding with fewer factors and the same total."""
    graph = binding.graph
    scopes: list[Scope] = []
    tables: list[Floats] = []
    done: set[int] = set()
    power, room = 0, min(_MOST_IN_ALL, budget.memory // 64)
    for factors, keep in _parts(binding, evidence):
        size = prod(graph.sizes[node] for node in keep)
        if len(factors) > 1 and size <= room:
            shape = Shape([graph.scopes[factor] for factor in factors], graph.sizes, keep)
            part = Problem(
                shape, [graph.tables[f] for f in factors], [graph.spans[f] for f in factors]
            )
            result = tasks.total(part, budget)
            if not result.logarithmic:
                scopes.append(keep)
                tables.append(result.values.copy())
                done.update(factors)
                power += result.power
                room -= size
    rest = [
        f for f in binding.factors + binding.constants if f < len(graph.scopes) and f not in done
    ]
    likelihoods = [
        f - len(graph.scopes) for f in binding.factors + binding.constants if f >= len(graph.scopes)
    ]
    scopes += [graph.scopes[factor] for factor in rest]
    tables += [graph.tables[factor] for factor in rest]
    smaller = FactorGraph(graph.sizes, [], scopes, tables, *measure(tables))
    factors = [*range(len(scopes)), *[len(scopes) + position for position in likelihoods]]
    return Binding(smaller, factors, evidence, binding.shape.keep, power)


def _parts(binding: Binding, evidence: Evidence) -> list[tuple[list[int], Scope]]:
    """The largest subtrees that stay small with their findings as axes: factors, and scope."""
    graph, plan = binding.graph, binding.shape.quick_plan
    # For each array of the plan that can still grow: its factors, and the findings in them.
    open_parts: dict[int, tuple[list[int], set[int]]] = {
        leaf: ([], set()) for leaf in range(len(binding.factors), plan.leaf_count)
    }
    for leaf, factor in enumerate(binding.factors):
        if factor < len(graph.scopes):
            open_parts[leaf] = [factor], evidence.observed.keys() & graph.scopes[factor]
    for result, step in enumerate(plan.steps, plan.leaf_count):
        if step.left in open_parts and step.right in open_parts:
            findings = open_parts[step.left][1] | open_parts[step.right][1]
            size = prod(step.shape) * prod(graph.sizes[node] for node in findings)
            if size <= (_MOST_WITH_FINDINGS if findings else _MOST_WITHOUT):
                few, many = sorted(
                    (open_parts.pop(step.left)[0], open_parts.pop(step.right)[0]), key=len
                )
                many += few
                open_parts[result] = many, findings
    return [
        (factors, (*sorted(findings), *plan.scopes[array]))
        for array, (factors, findings) in open_parts.items()
    ]
