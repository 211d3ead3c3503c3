"""The things to do with a product of factors.

A light problem runs on the first plan found. A heavy one is simplified, then planned with care,
and then cut into slices if it does not fit in memory.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial, reduce
from heapq import nlargest
from itertools import chain
from math import inf, prod
from operator import itemgetter

import numpy as np

from bnq.exact.job import ExactJob, cut_to
from bnq.exact.kernel.contraction import Contraction, Posteriors
from bnq.exact.kernel.semirings import Scaled, shares
from bnq.exact.planning.orders import smallest_first
from bnq.exact.planning.plan import UP, UP_AND_DOWN, UP_AND_SAMPLE, UP_AND_TRACEBACK
from bnq.exact.planning.planner import best_order, is_light
from bnq.exact.planning.shape import Shape
from bnq.exact.problem import FactorProduct, entries_of, product_of, tables_of
from bnq.model.factors import (
    Factor,
    Floats,
    Samples,
    Scope,
    States,
    index_type,
    indicator,
    log,
)
from bnq.model.graph import components
from bnq.model.normalising import parted
from bnq.runtime.budget import Budget

_WORTH_SEARCHING = 1 << 20  # entries


def total(problem: FactorProduct, budget: Budget) -> Scaled:
    """The product summed over all variables but the shape's `keep`."""
    job = ExactJob(problem, UP, budget)
    result = job.problem.scaled(reduce(Scaled.plus, (p for _, p in job.run(Contraction.total))))
    return result if job.origins is None else job.origins.table(result)


def rough_seconds(problem: FactorProduct) -> float:
    """For a pass up and down, before any effort goes into its plan."""
    return problem.shape.quick_plan.arithmetic_seconds(UP_AND_DOWN)


def elimination_order(
    scopes: Sequence[Scope], sizes: Sequence[int], keep: Scope = (), seconds: float | None = None
) -> list[int]:
    """An order for the nodes but `keep`: a greedy one, or the best found in about `seconds`."""
    if seconds is None:
        return smallest_first(scopes, sizes, keep)
    return best_order(scopes, sizes, keep, seconds)


def marginals(problem: FactorProduct, budget: Budget) -> tuple[Posteriors, Scaled]:
    """Every variable's marginal, and the total. If that is zero they mean nothing."""
    job = ExactJob(problem, UP_AND_DOWN, budget)
    sizes, found, whole = job.problem.shape.sizes, {}, Scaled(np.zeros(()))
    for fixed, (part, weight) in job.run(Contraction.marginals):
        for node, state in fixed.items():
            part[node] = indicator(node, state, sizes[node]).table.tolist()
        if whole.is_zero():
            found, whole = part, weight
        elif not weight.is_zero():
            a, b = (float(its.over(whole.plus(weight))) for its in (whole, weight))
            whole = whole.plus(weight)
            for node, posterior in found.items():
                found[node] = [(a * p + b * q) / (a + b) for p, q in zip(posterior, part[node])]
    whole = job.problem.scaled(whole)
    return (
        found if job.origins is None or whole.is_zero() else job.origins.marginals(found)
    ), whole


def best(
    problem: FactorProduct, budget: Budget, top: int = 1, among: Collection[int] | None = None
) -> list[tuple[float, States]]:
    """The `top` largest non-zero entries of the product, as logarithms with their states.

    With `among`, the other nodes are summed out first, which is marginal MAP.
    """
    if among is not None and not set(among).issuperset(problem.shape.flat.labels.tolist()):
        if (searched := _searched(problem, set(among), budget, top)) is not None:
            return searched
        problem = _summed_to(problem, set(among), budget)
    if bounded := _within_bounds(problem, budget, top):
        return bounded
    job = ExactJob(problem, UP_AND_TRACEBACK, budget)
    problem, origins, parts = job.problem, job.origins, job.run(partial(Contraction.best, top=top))
    every = ((value, states | fixed) for fixed, part in parts for value, states in part)
    found = nlargest(top, every, key=itemgetter(0))
    constant = problem.log_constant()
    return [
        (value + constant, states if origins is None else origins.assignment(states))
        for value, states in (found if constant > -inf else ())
    ]


def maxima(problem: FactorProduct, budget: Budget, among: Collection[int]) -> Floats:
    """The logarithm of the largest entry, for each state of the shape's `keep`.

    The nodes that are neither kept nor `among` the maximised ones are summed out first.
    """
    keep, summed = problem.shape.keep, _summed_to(problem, {*among, *problem.shape.keep}, budget)
    logs = summed.tables if summed.spans is None else list(map(log, summed.tables))
    shape = problem.shape  # It keeps its plan, which a chain uses again at every step.
    if summed is not problem:
        shape = Shape(summed.shape.scopes, summed.shape.sizes, keep)
    job = ExactJob(FactorProduct(shape, logs, None), UP, budget)
    parts = (part for _, part in job.run(Contraction.maxima))
    return reduce(np.maximum, parts) + problem.log_constant()


def gradients(
    problem: FactorProduct, budget: Budget, count: int, zeros_stay: bool = False
) -> tuple[list[Floats], Scaled]:
    """The total's derivatives by the first `count` tables, and the total.

    Each is a logarithm, and is over the total unless that is zero. If `zeros_stay`, the derivative
    by an entry of 0 may be left at 0, which lets those entries simplify the problem.
    """
    if not count:
        return [], total(problem, budget)
    job = ExactJob(problem, UP_AND_DOWN, budget, count, zeros_stay)
    scopes, sizes = problem.shape.scopes[:count], problem.shape.sizes
    entry_count = int(problem.shape.quick_plan.layout.counts[:count].sum())
    if job.problem.mantissa == 0:
        return tables_of(np.full(entry_count, -inf), scopes, sizes), Scaled(np.zeros(()))
    parts = job.run(partial(Contraction.gradients, count=count))
    if job.is_sliced:
        logs, whole = _gradients_of_slices(job.problem, count, parts)
    else:
        ((_, (logs, whole)),) = parts
    if whole.is_zero():
        logs = logs + job.problem.log_constant()
    if job.origins is not None:
        logs = job.origins.gradients(logs, entry_count)
    return tables_of(logs, scopes, sizes), job.problem.scaled(whole)


def _gradients_of_slices(
    problem: FactorProduct, count: int, parts: Iterable[tuple[States, tuple[Floats, Scaled]]]
) -> tuple[Floats, Scaled]:
    sums = [np.full(table.shape, -inf) for table in problem.tables[:count]]
    whole = Scaled(np.zeros(()))
    for fixed, (logs, weight) in parts:
        whole, views = whole.plus(weight), cut_to(sums, problem.shape.scopes, fixed)
        for view, slopes in zip(views, parted(logs + weight.log_unit(), views)):
            np.logaddexp(view, slopes, view)
    return entries_of(sums) - whole.log_unit(), whole


def draw(problem: FactorProduct, budget: Budget, count: int, rng: np.random.Generator) -> Samples:
    """Independent samples of every node in proportion to the product, which must not be zero."""
    job, chosen = ExactJob(problem, UP_AND_SAMPLE, budget), np.zeros(count, int)
    if job.is_sliced:
        logs = np.array([weight.log_number() for _, weight in job.run(Contraction.total)])
        chosen = rng.choice(len(logs), count, p=shares(logs, logarithmic=True))
    counts = np.bincount(chosen, minlength=job.slices).tolist()
    work = partial(Contraction.draw, counts=counts, seed=int(rng.integers(1 << 62)))
    sizes, samples = job.problem.shape.sizes, Samples()
    for number, (fixed, part) in enumerate(job.run(work)):
        rows = np.flatnonzero(chosen == number)
        for node, states in (part | fixed).items():
            if node not in samples:
                samples[node] = np.zeros(count, index_type(sizes[node]))
            samples[node][rows] = states
    return samples if job.origins is None else job.origins.samples(samples, count)


def _within_bounds(problem: FactorProduct, budget: Budget, top: int) -> list[tuple[float, States]]:
    """The best assignments, if ruling out poor entries leaves a cheap problem; or else none."""
    shape, costs = problem.shape, UP_AND_TRACEBACK
    if problem.spans is None or shape.order is not None or is_light(shape, costs, budget):
        return []
    from bnq.exact.maximising.diffusion import best_within_bounds

    return best_within_bounds(problem, budget, top, partial(best, budget=budget, top=top))


def widest_tie(problem: FactorProduct, kept: set[int]) -> int:
    """The entries of the largest table that summing out all other nodes leaves."""
    scopes, sizes = problem.shape.scopes, problem.shape.sizes
    groups = components(scopes, set().union(*scopes) - kept, kept)
    tied = (kept.intersection(chain.from_iterable(scopes[f] for f in its)) for its in groups)
    return max([prod(sizes[node] for node in its) for its in tied], default=1)


def _searched(
    problem: FactorProduct, kept: set[int], budget: Budget, top: int
) -> list[tuple[float, States]] | None:
    """Branch and bound, if the sums would make too large a table and it can do without one."""
    (shape, tables, spans, *_), sizes = problem, problem.shape.sizes
    if shape.order is not None or widest_tie(problem, kept) <= _WORTH_SEARCHING:
        return None
    nodes = set().union(*shape.scopes)
    from bnq.exact.maximising.branching import TooWideError, best_branches

    logs = [Factor(s, t if spans is None else log(t)) for s, t in zip(shape.scopes, tables)]
    try:
        branches = best_branches(logs, sizes, kept & nodes, top)
    except TooWideError:
        return None
    found = [
        (value + problem.log_constant(), states | rest)
        for states in branches
        for value, rest in best(
            product_of([f.given(states) for f in logs], sizes, are_logs=True), budget, top, kept
        )
    ]
    return nlargest(top, found, key=itemgetter(0)) if problem.mantissa else []


def hidden_groups(problem: FactorProduct, kept: set[int]) -> tuple[list[int], list[FactorProduct]]:
    """The tables over `kept` nodes alone, and a sum for each connected group of the other nodes."""
    shape, tables, spans, *_ = problem
    hidden = set().union(*shape.scopes) - kept
    groups, sums = [sorted(group) for group in components(shape.scopes, hidden, kept)], []
    for group in groups:
        scopes = [shape.scopes[factor] for factor in group]
        keep = tuple(sorted(kept.intersection(set().union(*scopes))))
        its_tables = [tables[factor] for factor in group]
        its_spans = None if spans is None else [spans[factor] for factor in group]
        sums.append(
            FactorProduct(Shape(scopes, shape.sizes, keep, shape.order), its_tables, its_spans)
        )
    return sorted(set(range(len(tables))).difference(*groups)), sums


def _summed_to(problem: FactorProduct, kept: set[int], budget: Budget) -> FactorProduct:
    """With each connected group of the other nodes summed out into one table."""
    (shape, tables, spans, *_), sizes = problem, problem.shape.sizes
    if kept.issuperset(chain.from_iterable(shape.scopes)):
        return problem
    plain, sums = hidden_groups(problem, kept)
    budget.require_memory(
        16 * sum(prod(sizes[node] for node in part.shape.keep) for part in sums),
        "Summing out the other variables ties the maximised ones together, which",
        "Ask MAP about fewer variables, or ask P(*) for each one's own posterior.",
    )
    scopes = [shape.scopes[factor] for factor in plain] + [part.shape.keep for part in sums]
    left = problem._replace(shape=Shape(scopes, sizes, (), shape.order), spans=None)
    ExactJob(left, UP_AND_TRACEBACK, budget)  # refuses before any work goes into the sums
    logs = [tables[factor] if spans is None else log(tables[factor]) for factor in plain]
    return left._replace(tables=logs + [total(part, budget).logs() for part in sums])
