"""Variable elimination on any product of factors: sums, marginals, maxima, derivatives, draws.

A light problem runs on the first plan found. A heavy one is simplified, then planned with care, and
then cut into slices if it does not fit in memory. Each function here joins the slices' results, and
maps them back to the problem as it was given.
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

_WORTH_SEARCHING = 1 << 20  # entries of a table of sums, above which MAP tries branch and bound


def total(problem: FactorProduct, budget: Budget) -> Scaled:
    """The product summed over all variables but the shape's `keep`."""
    job = ExactJob(problem, UP, budget)
    slice_totals = (slice_total for _, slice_total in job.run(Contraction.total))
    result = job.problem.scaled(reduce(Scaled.plus, slice_totals))
    return result if job.origins is None else job.origins.table(result)


def rough_seconds(problem: FactorProduct) -> float:
    """The time of a pass up and down, before any effort goes into its plan."""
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
    sizes, posteriors, whole = job.problem.shape.sizes, Posteriors(), Scaled(np.zeros(()))
    for fixed, (in_slice, weight) in job.run(Contraction.marginals):
        for node, state in fixed.items():
            in_slice[node] = indicator(node, state, sizes[node]).table.tolist()
        if whole.is_zero():
            posteriors, whole = in_slice, weight
        elif not weight.is_zero():
            # The posteriors are the mean of the slices' posteriors, weighted by their totals.
            earlier, whole = whole, whole.plus(weight)
            old, new = float(earlier.over(whole)), float(weight.over(whole))
            for node, posterior in posteriors.items():
                pairs = zip(posterior, in_slice[node])
                posteriors[node] = [(old * p + new * q) / (old + new) for p, q in pairs]
    whole = job.problem.scaled(whole)
    if job.origins is not None and not whole.is_zero():
        posteriors = job.origins.marginals(posteriors)
    return posteriors, whole


def best(
    problem: FactorProduct, budget: Budget, top: int = 1, maximised: Collection[int] | None = None
) -> list[tuple[float, States]]:
    """The `top` largest non-zero entries of the product, as logarithms with their states.

    If only some nodes are `maximised`, the others are summed out first, which is marginal MAP.
    """
    if maximised is not None and not set(maximised).issuperset(problem.shape.flat.labels.tolist()):
        if (ranked := _by_branch_and_bound(problem, set(maximised), budget, top)) is not None:
            return ranked
        problem = _summed_to(problem, set(maximised), budget)
    if ranked := _by_diffusion(problem, budget, top):
        return ranked
    job = ExactJob(problem, UP_AND_TRACEBACK, budget)
    by_slice = job.run(partial(Contraction.best, top=top))
    candidates = ((value, states | fixed) for fixed, part in by_slice for value, states in part)
    ranked = nlargest(top, candidates, key=itemgetter(0))
    constant, origins = job.problem.log_constant(), job.origins
    if constant == -inf:
        return []
    return [
        (value + constant, states if origins is None else origins.assignment(states))
        for value, states in ranked
    ]


def maxima(problem: FactorProduct, budget: Budget, maximised: Collection[int]) -> Floats:
    """The logarithm of the largest entry, for each state of the shape's `keep`.

    The nodes that are neither kept nor `maximised` are summed out first.
    """
    keep = problem.shape.keep
    summed = _summed_to(problem, {*maximised, *keep}, budget)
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

    Each derivative is divided by the total, unless that is zero, and is given as a logarithm. If
    `zeros_stay`, the derivative by an entry of 0 may be left at 0, which lets those entries
    simplify the problem.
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
    """Add each slice's derivatives into the part of the tables that it covers."""
    sums = [np.full(table.shape, -inf) for table in problem.tables[:count]]
    whole = Scaled(np.zeros(()))
    for fixed, (logs, weight) in parts:
        whole, views = whole.plus(weight), cut_to(sums, problem.shape.scopes, fixed)
        for view, slopes in zip(views, parted(logs + weight.log_unit(), views)):
            np.logaddexp(view, slopes, view)
    return entries_of(sums) - whole.log_unit(), whole


def draw(problem: FactorProduct, budget: Budget, count: int, rng: np.random.Generator) -> Samples:
    """Independent samples of every node in proportion to the product, which must not be zero."""
    job = ExactJob(problem, UP_AND_SAMPLE, budget)
    slice_of_sample = np.zeros(count, int)
    if job.is_sliced:
        logs = np.array([weight.log_number() for _, weight in job.run(Contraction.total)])
        slice_of_sample = rng.choice(len(logs), count, p=shares(logs, logarithmic=True))
    counts = np.bincount(slice_of_sample, minlength=job.slices).tolist()
    work = partial(Contraction.draw, counts=counts, seed=int(rng.integers(1 << 62)))
    sizes, samples = job.problem.shape.sizes, Samples()
    for number, (fixed, part) in enumerate(job.run(work)):
        rows = np.flatnonzero(slice_of_sample == number)
        for node, states in (part | fixed).items():
            if node not in samples:
                samples[node] = np.zeros(count, index_type(sizes[node]))
            samples[node][rows] = states
    return samples if job.origins is None else job.origins.samples(samples, count)


def _by_diffusion(problem: FactorProduct, budget: Budget, top: int) -> list[tuple[float, States]]:
    """The best assignments, if ruling out poor entries leaves a cheap problem; or else none."""
    shape, costs = problem.shape, UP_AND_TRACEBACK
    if problem.spans is None or shape.order is not None or is_light(shape, costs, budget):
        return []
    from bnq.exact.maximising.diffusion import best_within_bounds

    return best_within_bounds(problem, budget, top, partial(best, budget=budget, top=top))


def largest_sum_table(problem: FactorProduct, kept: set[int]) -> int:
    """The entries of the largest table that summing out all other nodes leaves."""
    scopes, sizes = problem.shape.scopes, problem.shape.sizes
    groups = components(scopes, set().union(*scopes) - kept, kept)
    borders = (kept.intersection(chain.from_iterable(scopes[f] for f in group)) for group in groups)
    return max([prod(sizes[node] for node in border) for border in borders], default=1)


def _by_branch_and_bound(
    problem: FactorProduct, maximised: set[int], budget: Budget, top: int
) -> list[tuple[float, States]] | None:
    """Marginal MAP, or None if the sums make only small tables or the search is too wide."""
    (shape, tables, spans, *_), sizes = problem, problem.shape.sizes
    if shape.order is not None or largest_sum_table(problem, maximised) <= _WORTH_SEARCHING:
        return None
    nodes = set().union(*shape.scopes)
    from bnq.exact.maximising.branching import TooWideError, best_branches

    logs = [Factor(s, t if spans is None else log(t)) for s, t in zip(shape.scopes, tables)]
    try:
        branches = best_branches(logs, sizes, maximised & nodes, top)
    except TooWideError:
        return None
    candidates = [
        (value + problem.log_constant(), states | rest)
        for states in branches
        for value, rest in best(
            product_of([f.given(states) for f in logs], sizes, are_logs=True),
            budget,
            top,
            maximised,
        )
    ]
    return nlargest(top, candidates, key=itemgetter(0)) if problem.mantissa else []


def hidden_groups(problem: FactorProduct, kept: set[int]) -> tuple[list[int], list[FactorProduct]]:
    """The tables over `kept` nodes alone, and a sum for each connected group of the other nodes."""
    shape, tables, spans, *_ = problem
    hidden = set().union(*shape.scopes) - kept
    groups, sums = [sorted(group) for group in components(shape.scopes, hidden, kept)], []
    for group in groups:
        scopes = [shape.scopes[factor] for factor in group]
        keep = tuple(sorted(kept.intersection(set().union(*scopes))))
        group_tables = [tables[factor] for factor in group]
        group_spans = None if spans is None else [spans[factor] for factor in group]
        sums.append(
            FactorProduct(Shape(scopes, shape.sizes, keep, shape.order), group_tables, group_spans)
        )
    return sorted(set(range(len(tables))).difference(*groups)), sums


def _summed_to(problem: FactorProduct, kept: set[int], budget: Budget) -> FactorProduct:
    """The problem over `kept`, with each connected group of other nodes summed into one table."""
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
    reduced = problem._replace(shape=Shape(scopes, sizes, (), shape.order), spans=None)
    ExactJob(reduced, UP_AND_TRACEBACK, budget)  # This may refuse before the sums are worked out.
    logs = [tables[factor] if spans is None else log(tables[factor]) for factor in plain]
    return reduced._replace(tables=logs + [total(part, budget).logs() for part in sums])
