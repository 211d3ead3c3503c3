"""How sure each arrow is: how often resampled tables give it (Friedman and others, 1999)."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

import numpy as np

from bnq.analysis.causes.equivalence import Arrow, settled_arrows
from bnq.errors import BudgetError, note
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import Sample
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, check_time
from bnq.runtime.executor import map_blocks

Shared = TypeVar("Shared")
Result = TypeVar("Result")


class Searcher(Protocol):
    """What the bootstrap needs of a structure search."""

    sample: Sample
    constraints: Constraints

    def arrows(self, sample: Sample, seed: int) -> list[list[int]]:
        """Each variable's parents, as a search on this other sample finds them."""


def resamples(
    work: Callable[[Shared, tuple[int, int]], Result],
    shared: Shared,
    count: int,
    seed: int,
    budget: Budget,
) -> list[Result]:
    """The results of `work` with `count` different seeds, or as many as there is time for."""
    results: list[Result] = []
    with suppress(BudgetError):
        for result in map_blocks(work, shared, ((seed, n) for n in range(count)), budget):
            check_time()  # The deadline may have cut this one short.
            results.append(result)
            budget.report("Resampling", len(results), count)
    if len(results) < count:
        note(
            f"There was time for only {len(results):,} of {count:,} resamples.", "Raise {timeout}."
        )
    return results


def with_found_again(
    searcher: Searcher, variables: list[Variable], count: int, seed: int, budget: Budget
) -> list[Variable]:
    """The variables with, for each parent, how often resamples link the two and in this
    direction.
    """
    graphs = resamples(_resampled_arrows, searcher, count, seed, budget)
    node_of = {variable.name: number for number, variable in enumerate(variables)}

    def shares(arrow: Arrow) -> tuple[float, float]:
        directions = [graph[arrow] for graph in graphs if arrow in graph]
        return round(len(directions) / len(graphs), 3), round(
            sum(directions) / (len(directions) or 1), 3
        )

    annotated = []
    for variable in variables:
        arrows = [(node_of[parent], node_of[variable.name]) for parent in variable.parents]
        found_again = tuple(map(shares, arrows)) if graphs else ()
        learnt = variable.notes.learnt._replace(found_again=found_again)
        annotated.append(variable.with_learnt(learnt))
    return annotated


def _resampled_arrows(searcher: Searcher, seeds: tuple[int, int]) -> dict[Arrow, float]:
    """For each linked pair, 1 if it points this way, 0 if the other, and a half if that is open."""
    rng, sample = np.random.default_rng(seeds), searcher.sample
    rows = sample.codes.shape[1]
    if sample.weights is None:
        sample = sample.take(rng.integers(0, rows, (rows,)))
    else:
        cases = max(round(min(sample.weights.sum(), 1e18)), 1)
        sample = sample._replace(
            weights=rng.multinomial(cases, sample.weights / sample.weights.sum()).astype(float)
        )
    parents = searcher.arrows(sample, seeds[1])
    settled = settled_arrows(parents, searcher.constraints.fixes_direction)
    directions = {
        (a, b): 1.0 if (a, b) in settled else 0.5 for b, above in enumerate(parents) for a in above
    }
    return directions | {(b, a): 1 - direction for (a, b), direction in directions.items()}
