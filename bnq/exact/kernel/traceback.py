"""Assignments read off a tree from the root down: by Viterbi traceback, or by backward sampling."""

from __future__ import annotations

from heapq import heappop, heappush
from itertools import count
from math import inf, prod
from operator import attrgetter

import numpy as np

from bnq.exact.kernel.arena import ArenaRun
from bnq.exact.planning.plan import PlanStep
from bnq.model.factors import Floats, Samples, States, index_of, index_type
from bnq.runtime.budget import check_time

_WEIGHTS_AT_ONCE = 1 << 16


def best_assignments(run: ArenaRun, top: int) -> list[tuple[float, States]]:
    """The `top` best possible assignments with their logarithms, best first.

    Going down the tree, each step chooses states for the variables that it removed, and the
    upward results say exactly what any other choice would lose. So each next best assignment
    follows an earlier one to some step, takes the next best choice there, and is greedy below.
    This is Lawler's partitioning, as Nilsson (1998) applied it to junction trees.
    """
    best = float(run.up(keep_results=True).values)
    if top == 1:
        return [(best, _best_states(run))] if best > -inf else []
    steps = [step for step in reversed(run.plan.steps) if step.summed]
    assignments: list[tuple[float, States]] = []
    serial = count()
    # A candidate holds minus its value, a tie-breaker, the earlier assignment that it follows,
    # the step at which it departs from that, and the rank of its choice there.
    heap: list[tuple[float, int, States, int, int]] = [(-best, next(serial), {}, 0, 0)]
    while heap and len(assignments) < top and heap[0][0] < inf:
        if assignments:
            check_time()
        minus_value, _, earlier_states, start, rank = heappop(heap)
        states = {node: earlier_states[node] for step in steps[:start] for node in step.summed}
        for position in range(start, len(steps)):
            step = steps[position]
            scores = _scores(run, step, states)
            ranked = np.argsort(-scores, kind="stable")
            choice = int(ranked[rank])
            if rank + 1 < len(ranked):
                regret = float(scores[choice] - scores[ranked[rank + 1]])
                heappush(heap, (minus_value + regret, next(serial), states, position, rank + 1))
            rank = 0
            for node in reversed(step.summed):
                choice, states[node] = divmod(choice, run.plan.sizes[node])
        assignments.append((-minus_value, states))
        if len(heap) > 4 * top:
            heap = sorted(heap)[:top]
    return assignments


def _best_states(run: ArenaRun) -> States:
    """The single best assignment. The loop chooses at small steps, and NumPy at large ones."""
    plan = run.plan
    labels, stop = plan.flat.labels, plan.leaf_count - 1
    states = np.zeros(len(labels), np.intp)
    while stop := run.loop.trace(stop, states):
        stop -= 1
        step = plan.step(stop)
        if step.summed:
            result_scope = plan.scopes[plan.leaf_count + stop]
            chosen = dict(zip(result_scope, states[labels.searchsorted(result_scope)]))
            scores = _scores(run, step, chosen)
            shape = [plan.sizes[node] for node in step.summed]
            states[labels.searchsorted(step.summed)] = np.unravel_index(scores.argmax(), shape)
    return dict(zip(labels.tolist(), states.tolist()))


def _scores(run: ArenaRun, step: PlanStep, states: States) -> Floats:
    """The value of each joint state of the step's removed variables, given all choices above."""
    scopes, values = run.plan.scopes, run.values
    left = values[step.left][index_of(scopes[step.left], states)]
    right = values[step.right][index_of(scopes[step.right], states)]
    if len(step.summed) > 1:
        free = [node for node in scopes[step.right] if node not in states]
        left, right = left.ravel(), right.transpose(list(map(free.index, step.summed))).ravel()
    scores: Floats = left + right
    return scores


def drawn_assignments(run: ArenaRun, count: int, rng: np.random.Generator) -> Samples:
    """Each step draws the variables that it summed out, given those drawn above it."""
    if run.up(keep_results=True).is_zero():
        return {}
    plan, samples = run.plan, Samples()

    def operand_weights(side: int, summed: list[int], rows: slice) -> Floats:
        """An operand's entries for each sample, by the joint state of the summed nodes."""
        scope = plan.scopes[side]
        known = [node for node in scope if node not in summed]
        table = run.values[side].transpose(list(map(scope.index, known + summed)))
        picked: Floats = table[tuple([samples[node][rows] for node in known])]
        return picked.reshape(len(picked) if known else 1, -1)

    for step in filter(attrgetter("summed"), reversed(plan.steps)):
        check_time()
        shape = [plan.sizes[node] for node in step.summed]
        choices, uniforms = np.empty(count, np.intp), rng.random((count, 1))
        stride = 1 + _WEIGHTS_AT_ONCE // prod(shape)
        for start in range(0, count, stride):
            rows = slice(start, start + stride)
            sides = (operand_weights(side, step.summed, rows) for side in (step.left, step.right))
            weights = run.semiring.times(*sides)
            if run.semiring.logarithmic:
                weights = np.exp(weights - weights.max(1, keepdims=True))
            cumulative = weights.cumsum(1)
            choices[rows] = (cumulative[:, :-1] <= uniforms[rows] * cumulative[:, -1:]).sum(1)
        for node, states in zip(step.summed, np.unravel_index(choices, shape)):
            samples[node] = states.astype(index_type(plan.sizes[node]))
    return samples
