"""Deciding with numbers that no table holds: the solution, its errors, and information's worth."""

from __future__ import annotations

from contextlib import suppress
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.decisions.influence_diagram import InfluenceDiagram, SolvedDiagram, seen_in_turn
from bnq.analysis.decisions.information import gain_over, information_values
from bnq.analysis.decisions.policies import first_best, option_values, past_chances
from bnq.analysis.decisions.problem import DecisionProblem
from bnq.analysis.decisions.reduction import ReducedDiagram
from bnq.analysis.relevance import Relevance
from bnq.errors import BudgetError, UnreliableError
from bnq.model.factors import Floats
from bnq.model.graph import ancestors, children_of
from bnq.query.answers import Sampling
from bnq.query.assumptions import spread_clauses

_CLEAR_LEAD = 3  # standard errors of the difference between two options
_MOST_GROWTH = 16  # of the samples, from one try at a precision to the next
_BYTES_PER_SAMPLE = 128  # a little more than a simulation of one mean takes
_ROUNDING = 1e-13  # a smaller share of a value is no error


class StageErrors(NamedTuple):
    """The standard errors of one policy. Each array has an axis for each variable of its past."""

    options: Floats
    p: Floats
    is_too_close: Any  # for each option


class UtilityErrors(NamedTuple):
    sampling: Sampling
    expected_utility: float
    stages: list[StageErrors]

    def largest(self) -> float:
        return max([self.expected_utility, *[float(stage.options.max()) for stage in self.stages]])


def solve_with_numbers(
    problem: DecisionProblem,
) -> tuple[InfluenceDiagram, SolvedDiagram, list[str], UtilityErrors | None]:
    """The reduced diagram, its solution, what that assumes, and its errors unless it is exact."""
    # The precision is that of the expected utilities, which no single run can judge.
    precision, settings = problem.settings.precision, problem.settings._replace(precision=None)
    while True:
        reduced = ReducedDiagram(problem.solver, problem.evidence, problem.order, settings)
        solution = reduced.solve()
        errors = _errors(reduced, solution)
        if errors is None or precision is None or errors.largest() <= precision:
            assumes = spread_clauses(problem.solver.network, reduced.runs.spread)
            return reduced.diagram, solution, assumes, errors
        # At best, the error on a lattice falls in proportion to its size.
        shortfall = errors.largest() / precision
        samples = max(run.samples for run in reduced.runs.simulations)
        wanted = ceil(samples * min(2 * shortfall, _MOST_GROWTH))
        if max(wanted, samples * shortfall) * _BYTES_PER_SAMPLE > problem.solver.budget.memory:
            raise BudgetError(
                f"After {errors.sampling.samples:,} samples the largest standard error is "
                f"{errors.largest():.2g}. Enough for {precision:g} would not fit in memory.",
                "Ask for less precision, or raise {memory}.",
            )
        settings = settings._replace(n=wanted)


def _errors(reduced: ReducedDiagram, solution: SolvedDiagram) -> UtilityErrors | None:
    """The standard errors by a parametric bootstrap, or None if nothing was simulated."""
    if (sampling := reduced.runs.sampling) is None:
        return None
    choices = [first_best(stage.utilities) for stage in solution.stages]
    totals, values, chances = [], [], []
    for replica in reduced.replicas():
        surplus, stages = replica.solve()
        totals.append(surplus + replica.base)
        values.append([option_values(stage, totals[-1]) for stage in stages])
        chances.append(past_chances(replica, stages, choices))
    errors = []
    for stage, chosen, options, p in zip(solution.stages, choices, zip(*values), zip(*chances)):
        lead = _leads(stage.utilities, chosen)
        lead_error = _standard_error(
            [_leads(replicated, chosen) for replicated in options], options[0]
        )
        is_too_close = (lead_error > 0) & (lead < _CLEAR_LEAD * lead_error)
        errors.append(
            StageErrors(_standard_error(options, options[0]), _standard_error(p, 1.0), is_too_close)
        )
    total_error = float(_standard_error(totals, totals[0]))
    if errors and not solution.stages[0].past:
        # The larger of two close estimates varies less than either, yet is no better known.
        total_error = max(total_error, float(errors[0].options[choices[0]]))
    return UtilityErrors(sampling, total_error, errors)


def _leads(utilities: Floats, chosen: Any) -> Floats:
    """How far the chosen option is ahead of each."""
    return np.asarray(np.take_along_axis(utilities, chosen[..., None], -1) - utilities)


def _standard_error(replicated: Any, size: Any) -> Floats:
    """The standard deviation over the replicas; 0 where it is only the rounding of `size`."""
    deviation = np.std(replicated, 0, ddof=1)
    return np.where(deviation > _ROUNDING * np.abs(np.nan_to_num(size)).max(), deviation, 0.0)


def information_with_numbers(
    problem: DecisionProblem, diagram: InfluenceDiagram, surplus: float
) -> tuple[list[int], dict[int, float], dict[int, float]]:
    """The candidates, the values that could be found, and the errors of those that are simulated.

    `diagram` and `surplus` are from the solution, and serve wherever tables are enough.
    """
    network, observed = problem.solver.network, problem.evidence.observed
    turns = list(seen_in_turn(network, problem.order, observed))
    if not turns:
        return [], {}, {}
    relevance = Relevance(network, problem.evidence)
    affected = ancestors(children_of(relevance.parents), [decision for decision, _ in turns])
    excluded = {*affected, *observed, *turns[0][1]}
    nodes = [node for node in range(len(network)) if node not in excluded]
    on_tables = [node for node in nodes if not problem.needs_numbers(node)]
    gains, errors = information_values(diagram, problem.memory, surplus, on_tables), {}
    utility_parents = [
        network.nodes.number(name) for utility in network.utilities for name in utility.parents
    ]
    seen = [node for _, observations in turns for node in observations]
    for node in sorted(set(nodes).difference(on_tables)):
        if not relevance.are_related(utility_parents, node, seen):
            gains[node] = 0.0
        elif network.variables[node].states:
            with suppress(BudgetError, UnreliableError):
                if estimate := _gain(problem, node):
                    gains[node], error = estimate
                    if error is not None:
                        errors[node] = error
    return nodes, gains, errors


def _gain(problem: DecisionProblem, node: int) -> tuple[float, float | None] | None:
    """The value of knowing a variable and its error, or None if the diagram lacks an arrow.

    Both strategies are valued on one set of estimates, so that most of their error cancels.
    """
    settings = problem.settings._replace(precision=None)
    reduced = ReducedDiagram(problem.solver, problem.evidence, problem.order, settings, (node,))
    informed, stages = reduced.diagram.solve((node,))
    if problem.memory.missing_arrows(stages, (node,)):
        return None
    gain = gain_over(informed, reduced.diagram.solve().surplus)
    gains = [
        replica.solve((node,)).surplus - replica.solve().surplus for replica in reduced.replicas()
    ]
    return gain, float(_standard_error(gains, informed)) if gains else None
