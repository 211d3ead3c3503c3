"""The best assignments, read off a tree that ran with max in place of sum."""

from __future__ import annotations

from heapq import heappop, heappush
from itertools import count
from math import inf

import numpy as np

from bnq.exact.passes import Run
from bnq.exact.plan import Step
from bnq.model.parts import Floats
from bnq.runtime.budget import Deadline

States = dict[int, int]
_ALL = slice(None)


def best_assignments(run: Run, top: int, deadline: Deadline) -> list[tuple[float, States]]:
    """The `top` best possible assignments with their logarithms, best first.

    Going down the tree, each step chooses states for the variables that it removed, and the
    upward results say exactly what any other choice would lose. So each next best assignment
    follows an earlier one to some step, takes the next best choice there, and is greedy below.
    """
    best = float(run.up(keep_results=True).values)
    steps = [step for step in reversed(run.plan.steps) if step.summed]
    found: list[tuple[float, States]] = []
    serial = count()
    # Minus the value; a tie-breaker; the assignment followed; the step; the rank chosen there.
    heap: list[tuple[float, int, States, int, int]] = [(-best, next(serial), {}, 0, 0)]
    while heap and len(found) < top and heap[0][0] < inf:
        if found:
            deadline.check()
        loss, _, followed, start, rank = heappop(heap)
        states = {node: followed[node] for step in steps[:start] for node in step.summed}
        for position in range(start, len(steps)):
            step = steps[position]
            scores = _scores(run, step, states)
            if top == 1:
                choice = int(scores.argmax())
            else:
                ranked = np.argsort(-scores, kind="stable")
                choice = int(ranked[rank])
                if rank + 1 < len(ranked):
                    regret = float(scores[choice] - scores[ranked[rank + 1]])
                    heappush(heap, (loss + regret, next(serial), states, position, rank + 1))
                rank = 0
            for node in reversed(step.summed):
                choice, states[node] = divmod(choice, run.plan.sizes[node])
        found.append((-loss, states))
        if len(heap) > 4 * top:
            heap = sorted(heap)[:top]
    return found


def _scores(run: Run, step: Step, states: States) -> Floats:
    """The value of each joint state of the step's removed variables, given all choices above."""
    scopes, values = run.plan.scopes, run.values
    left = values[step.left][tuple([states.get(node, _ALL) for node in scopes[step.left]])]
    right = values[step.right][tuple([states.get(node, _ALL) for node in scopes[step.right]])]
    if len(step.summed) > 1:
        free = [node for node in scopes[step.right] if node not in states]
        left, right = left.ravel(), right.transpose(list(map(free.index, step.summed))).ravel()
    scores: Floats = left + right
    return scores
