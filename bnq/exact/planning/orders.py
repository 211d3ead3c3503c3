"""Greedy elimination orders, and the tree that an order gives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from math import log2
from operator import itemgetter
from typing import Any

from bnq.exact.planning.plan import HOPELESS_WIDTH, Tree
from bnq.model.factors import Scope
from bnq.model.graph import eliminate_buckets

Neighbours = dict[int, set[int]]


def neighbours_of(scopes: Iterable[Sequence[int]]) -> Neighbours:
    """The graph that links the variables of each scope."""
    neighbours: Neighbours = {}
    for scope in scopes:
        for node in scope:
            if node in neighbours:
                neighbours[node].update(scope)
            else:
                neighbours[node] = set(scope)
    for node, near in neighbours.items():
        near.remove(node)
    return neighbours


def smallest_first(scopes: Iterable[Sequence[int]], sizes: Sequence[int], keep: Scope) -> list[int]:
    """Always eliminate the variable that leaves the smallest table. The cheapest order to find."""
    neighbours = neighbours_of(scopes)
    bits = {node: int(1024 * log2(sizes[node])) for node in neighbours}
    bits_of = bits.__getitem__
    weight = {node: sum(map(bits_of, near)) for node, near in neighbours.items()}
    heap = [(cost, node) for node, cost in weight.items() if node not in keep]
    heapify(heap)
    order = []
    while heap:
        cost, node = heappop(heap)
        if weight[node] != cost:
            continue
        near = neighbours.pop(node)
        order.append(node)
        if len(near) > HOPELESS_WIDTH:
            return order + [other for other in neighbours if other not in keep]
        weight[node] = -1
        for other in near:
            around, cost = neighbours[other], weight[other] - bits[node]
            around.remove(node)
            gained = near - around
            if len(gained) > 1:
                gained.remove(other)
                around |= gained
                cost += sum(map(bits_of, gained))
            weight[other] = cost
            if other not in keep:
                heappush(heap, (cost, other))
    return order


def tree_from_order(scopes: Sequence[Sequence[int]], order: Sequence[int]) -> Tree:
    """Bucket elimination as pairs: each variable's tables are joined, the narrowest first."""
    tree: Tree = []

    def join(node: int, bucket: list[tuple[int, int, Any]]) -> list[tuple[int, int, Any]]:
        bucket.sort()
        _, joined, nodes = bucket[0]
        nodes = set(nodes)
        for _, other, its_nodes in bucket[1:]:
            nodes.update(its_nodes)
            tree.append((joined, other))
            joined = len(scopes) + len(tree) - 1
        nodes.discard(node)
        return [(len(nodes), joined, nodes)]

    leaves = zip(map(len, scopes), range(len(scopes)), scopes)
    join(-1, eliminate_buckets(leaves, order, itemgetter(2), join))
    return tree


def depth_first(left: Sequence[int], right: Sequence[int], leaf_count: int) -> Tree:
    """The tree with these children, ordered so that few results wait for their step at a time."""
    nodes, stack = [], [len(left) - 1]
    while stack:
        node = stack.pop()
        if node >= leaf_count:
            nodes.append(node)
            stack += left[node], right[node]
    nodes.reverse()
    number = {node: position for position, node in enumerate(nodes, leaf_count)}
    return [(number.get(left[n], left[n]), number.get(right[n], right[n])) for n in nodes]


def as_numbered(scopes: Iterable[Sequence[int]], keep: Scope) -> list[int]:
    """Take the tables by their lowest variable, and remove each variable after its last table.

    This follows a file's own order through time slices or rows, and moves through all chains of
    hidden nodes together, one parent at a time.
    """
    last: dict[int, int] = {}
    # A table over one variable ties it to nothing, so it must not keep that variable waiting.
    for scope in sorted(filter(None, scopes), key=lambda scope: (len(scope) > 1, min(scope))):
        last |= dict.fromkeys(scope, min(scope))
    return sorted(last.keys() - keep, key=lambda node: (last[node], -node))


def sweep(scopes: Iterable[Sequence[int]], keep: Scope) -> list[int]:
    """From one far end of the graph to the other. On grids this beats every greedy order."""
    neighbours = neighbours_of(scopes)
    reached: dict[int, None] = {}
    for node in neighbours:
        if node not in reached:
            far_end = _breadth_first(neighbours, node)[-1]
            reached |= dict.fromkeys(_breadth_first(neighbours, far_end))
    return [node for node in reversed(reached) if node not in keep]


def _breadth_first(neighbours: Neighbours, start: int) -> list[int]:
    order, seen = [start], {start}
    for node in order:
        order += sorted(neighbours[node] - seen)
        seen |= neighbours[node]
    return order
