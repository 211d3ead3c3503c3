"""Questions about a directed graph that is given as each node's parents."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TypeVar

Parents = Sequence[Sequence[int]]
Item = TypeVar("Item")


def children_of(parents: Parents) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, scope in enumerate(parents):
        for parent in scope:
            children[parent].append(node)
    return children


def topological_order(parents: Parents) -> list[int]:
    """Parents before children, by Kahn's algorithm. Nodes on or below a cycle are left out."""
    children = children_of(parents)
    waiting = [len(scope) for scope in parents]
    order = [node for node, count in enumerate(waiting) if not count]
    for node in order:
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order


def ancestors(parents: Parents, nodes: Iterable[int], cut: Container[int] = ()) -> set[int]:
    """The nodes and all that lie above them, ignoring the arrows into `cut`."""
    reached = set(nodes)
    queue = list(reached)
    for node in queue:
        if node not in cut:
            for parent in parents[node]:
                if parent not in reached:
                    reached.add(parent)
                    queue.append(parent)
    return reached


def holders_of(scopes: Iterable[Iterable[int]]) -> defaultdict[int, list[int]]:
    """For each node, the positions of the scopes that hold it."""
    holders = defaultdict(list)
    for position, scope in enumerate(scopes):
        for node in scope:
            holders[node].append(position)
    return holders


def connected(
    scopes: Sequence[Iterable[int]], nodes: Iterable[int], blocked: Container[int] = ()
) -> set[int]:
    """The positions of the scopes linked to `nodes` by a chain of shared, unblocked nodes."""
    return set().union(*components(scopes, nodes, blocked))


def components(
    scopes: Sequence[Iterable[int]], nodes: Iterable[int], blocked: Container[int] = ()
) -> Iterator[set[int]]:
    """Like `connected`, but with one set of positions for each separate part."""
    holders = holders_of(scopes)
    for start in nodes:
        component: set[int] = set()
        queue = [start]
        for node in queue:
            if node in blocked:
                continue
            for position in holders.pop(node, ()):
                if position not in component:
                    component.add(position)
                    queue += scopes[position]
        if component:
            yield component


def eliminate_buckets(
    items: Iterable[Item],
    order: Sequence[int],
    nodes_of: Callable[[Item], Iterable[int]],
    eliminate: Callable[[int, list[Item]], Iterable[Item]],
) -> list[Item]:
    """Bucket elimination (Dechter, 1999), for any kind of item. Returns the items that are left.

    Each item waits in the bucket of its earliest node. `eliminate` turns a node's bucket into
    items without that node.
    """
    left_over = len(order)  # the bucket of the items that have no node to eliminate
    bucket_of = {node: position for position, node in enumerate(order)}.get
    buckets: list[list[Item]] = [[] for _ in range(left_over + 1)]

    def place(new_items: Iterable[Item]) -> None:
        for item in new_items:
            earliest = left_over
            for node in nodes_of(item):
                if (position := bucket_of(node, left_over)) < earliest:
                    earliest = position
            buckets[earliest].append(item)

    place(items)
    for position, node in enumerate(order):
        if bucket := buckets[position]:
            buckets[position] = []
            place(eliminate(node, bucket))
    return buckets[left_over]
