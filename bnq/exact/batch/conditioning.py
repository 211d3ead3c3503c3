"""Rows answered once for each state of a *hub*, a hidden variable with many children.

With the hub known, its axis is gone from every table and other variables often become certain. Most
of the tree then folds into look-ups.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from bnq.model.factor_graph import FactorGraph
from bnq.model.factors import Floats, Integers, States
from bnq.model.graph import topological_order

_FEWEST_CHILDREN, _MOST_STATES = 12, 256


def hub_among(graph: FactorGraph, nodes: Sequence[int], known: Container[int]) -> int | None:
    children = Counter(p for node in nodes for p in graph.parents[node] if p not in known)
    for node, count in children.most_common(1):
        if count >= _FEWEST_CHILDREN and 1 < graph.sizes[node] <= _MOST_STATES:
            return node
    return None


def certain_given(
    graph: FactorGraph, nodes: Container[int], known: States, forced: Container[int]
) -> States:
    """Those of the nodes that have only one possible state once these are known."""
    possible: dict[int, Integers] = {}
    for node in filter(nodes.__contains__, topological_order(graph.parents)):
        if node in known:
            possible[node] = np.array([known[node]])
        elif node in forced:
            possible[node] = np.arange(graph.sizes[node])
        else:
            rows = graph.tables[node][np.ix_(*[possible[p] for p in graph.parents[node]])]
            possible[node] = np.flatnonzero(rows.reshape(-1, graph.sizes[node]).any(0))
    return {node: int(states[0]) for node, states in possible.items() if len(states) == 1}


def mixed(
    one: tuple[list[Floats], Floats], other: tuple[list[Floats], Floats]
) -> tuple[list[Floats], Floats]:
    """The posteriors and log-likelihoods of two cases that exclude each other, as one."""
    logs = np.logaddexp(one[1], other[1])
    with np.errstate(invalid="ignore"):
        a, b = np.exp(one[1] - logs), np.exp(other[1] - logs)
    pairs = zip(one[0], other[0])
    return [np.minimum(a * np.fmax(p, 0) + b * np.fmax(q, 0), 1) for p, q in pairs], logs
