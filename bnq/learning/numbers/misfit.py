"""How far a network with a numeric target misses the target's mean when features are unknown.

An unknown feature is integrated out by the network among the features, which has only ranges and a
few arrows. Where features nearly repeat each other, as a diamond's weight and width do, it makes
combinations that no case has, and the target's mean comes out wrong by more than chance.

So the network's mean of the target, given each state of each feature, is compared with the cases'.
The mean squared difference, in standard errors, is Pearson's estimate of overdispersion. Intervals
multiply by it the variance that comes from the features' tables.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bnq.learning.numbers.filling import random_donors
from bnq.learning.regression import Regression
from bnq.model.factors import Floats, Integers
from bnq.model.graph import ancestors, topological_order
from bnq.model.scales import scale_of
from bnq.model.variables import Variable

_FEWEST_SAMPLES, _MOST_SAMPLES = 4000, 20_000
_FEWEST_IN_A_STATE = 20  # cases, and samples, for their mean to be about normal


def overdispersion(model: Regression, tables: Sequence[Variable], seed: int) -> float:
    """The factor, which is at least 1. `tables` are the variables of the network over ranges."""
    rng, node_of = np.random.default_rng(seed), {v.name: node for node, v in enumerate(tables)}
    nodes = {place: node_of[model.parents[place].name] for place in sorted(model.used())}
    if len(nodes) < 2:
        return 1.0
    weights = model.weights * model.is_usual
    count = int(np.clip(4 * weights.sum(), _FEWEST_SAMPLES, _MOST_SAMPLES))
    sampled = _forward_samples(tables, list(nodes.values()), count, rng)
    parents = [parent._replace(cells=parent.cells[:1].repeat(count)) for parent in model.parents]
    states = {}
    for place, node in nodes.items():
        parent = model.parents[place]
        states[node] = _states_of(parent.cells, bool(parent.states), tables[node])
        donors = random_donors(states[node], weights, sampled[node], rng)
        parents[place] = parent._replace(cells=parent.cells[donors])
        sampled[node] = states[node][donors]
    fitted_means = model.moments()[0]
    sampled_means = model.with_rows(np.zeros(count), parents).moments()[0]

    def squared_errors(of_cases: Integers, of_samples: Integers) -> list[float]:
        """For each group of the cases and of the samples, in units of its sampling variance."""
        size = int(of_cases.max()) + 1
        cases, mean, _ = _moments_by_state(fitted_means, of_cases, weights, size)
        samples, sampled_mean, variance = _moments_by_state(
            sampled_means, of_samples, np.ones(count), size
        )
        judged = np.flatnonzero((np.minimum(cases, samples) >= _FEWEST_IN_A_STATE) & (variance > 0))
        # The second term takes out the noise of the samples themselves.
        ratios = (sampled_mean - mean)[judged] ** 2 / variance[judged] - 1 / samples[judged]
        return list(ratios * cases[judged])

    by_state = [e for node in states for e in squared_errors(states[node], sampled[node])]
    # A bias that all states share stands out more in the overall mean than in any one of them.
    overall = squared_errors(np.zeros(len(weights), int), np.zeros(count, int))
    return float(max([1.0, sum(by_state) / max(len(by_state), 1), *overall]))


def _forward_samples(
    tables: Sequence[Variable], wanted: Sequence[int], count: int, rng: Generator
) -> dict[int, Integers]:
    """The sampled states of the `wanted` nodes and their ancestors."""
    node_of = {variable.name: node for node, variable in enumerate(tables)}
    parents = [[node_of[name] for name in variable.parents] for variable in tables]
    needed, states = ancestors(parents, wanted), dict[int, Integers]()
    for node in topological_order(parents):
        if node in needed:
            table = tables[node].table
            assert table is not None
            running_totals = table.cumsum(-1)[tuple([states[parent] for parent in parents[node]])]
            states[node] = (running_totals[..., :-1] < rng.random((count, 1))).sum(1)
    return states


def _states_of(cells: Floats, are_states: bool, variable: Variable) -> Integers:
    if are_states:
        return cells.astype(int)
    if variable.scale:
        return variable.scale.states_of(cells)
    # The regression takes states such as 1 to 5 stars as their numbers.
    scale = scale_of(variable)
    assert scale is not None
    order = np.argsort(scale.values)
    return order[np.searchsorted(scale.values, cells, sorter=order)]


def _moments_by_state(
    values: Floats, states: Integers, weights: Floats, size: int
) -> tuple[Floats, Floats, Floats]:
    """The total weight of each state, and the mean and the variance of its values."""
    totals = np.bincount(states, weights, size).astype(float) + 1e-300
    means = np.bincount(states, weights * values, size) / totals
    variances = np.bincount(states, weights * (values - means[states]) ** 2, size) / totals
    return totals, means, variances
