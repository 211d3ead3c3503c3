"""Questions about a directed graph that is given as each node's parents."""

from collections.abc import Container, Iterable, Sequence

Parents = Sequence[Sequence[int]]


def children_of(parents: Parents) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, its_parents in enumerate(parents):
        for parent in its_parents:
            children[parent].append(node)
    return children


def topological_order(parents: Parents) -> list[int]:
    """Parents before children. Nodes on or below a cycle are left out."""
    children = children_of(parents)
    waiting = [len(its_parents) for its_parents in parents]
    order = [node for node, count in enumerate(waiting) if not count]
    for node in order:
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order


def ancestors(parents: Parents, nodes: Iterable[int], cut: Container[int] = ()) -> set[int]:
    """The nodes and all that lie above them, ignoring the arrows into `cut`."""
    found = set(nodes)
    queue = list(found)
    for node in queue:
        if node not in cut:
            for parent in parents[node]:
                if parent not in found:
                    found.add(parent)
                    queue.append(parent)
    return found
