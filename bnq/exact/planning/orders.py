"""Elimination orders: greedy ones, the file's own order, and a breadth-first sweep."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf

from bnq.loops.ordering import GreedyOrdering, Order
from bnq.loops.selecting import Scopes, flat_scopes
from bnq.model.factors import Scope
from bnq.runtime.budget import check_time

Neighbours = dict[int, set[int]]


def _neighbours_of(scopes: Iterable[Sequence[int]]) -> Neighbours:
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


def greedy_order(
    scopes: Scopes,
    by_fill: bool = False,
    noise: float = 0,
    seed: int = 0,
    most_entries: float = inf,
) -> Order:
    """An order by the smallest table or by min-fill, as `loops/ordering.py` describes."""
    room_for_links = 2 * len(scopes.nodes)
    while True:
        elimination = GreedyOrdering(scopes, room_for_links, by_fill, noise, seed, most_entries)
        while elimination.advance():
            check_time()
        order: Order | None = elimination.result()
        if order is not None:
            return order
        room_for_links *= 4


def smallest_first(scopes: Sequence[Sequence[int]], sizes: Sequence[int], keep: Scope) -> list[int]:
    """Always eliminate the variable that leaves the smallest table. The cheapest order to find."""
    flat = flat_scopes(scopes, sizes, keep)
    order: list[int] = flat.labels[greedy_order(flat).nodes].tolist()
    return order


def as_numbered(scopes: Iterable[Sequence[int]], keep: Scope) -> list[int]:
    """Take the tables by their lowest variable, and remove each variable after its last table.

    This follows a file's own order through time slices or rows, and moves through all chains of
    hidden nodes together, one parent at a time.
    """
    last_table: dict[int, int] = {}
    # A table over one variable ties it to nothing, so it must not keep that variable waiting.
    for scope in sorted(filter(None, scopes), key=lambda scope: (len(scope) > 1, min(scope))):
        last_table |= dict.fromkeys(scope, min(scope))
    return sorted(last_table.keys() - keep, key=lambda node: (last_table[node], -node))


def sweep(scopes: Iterable[Sequence[int]], keep: Scope) -> list[int]:
    """Reverse Cuthill-McKee order, from a far end of the graph. On grids it beats greedy ones."""
    neighbours = _neighbours_of(scopes)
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
