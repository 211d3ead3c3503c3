"""Small random products of tables, and `einsum` as their oracle."""

from itertools import pairwise

import numpy as np

from bnq.loops.joining import steps_for
from bnq.loops.selecting import flat_scopes

NODES = 6


def random_product(seed, zeros=0.3):
    """Sizes, scopes that hold every node between them, and tables."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, NODES).tolist()
    scopes = [tuple(rng.permutation(NODES)[: rng.integers(1, 4)].tolist()) for _ in range(6)]
    scopes += [(node,) for node in set(range(NODES)).difference(*scopes)]
    shapes = [[sizes[node] for node in scope] for scope in scopes]
    return sizes, scopes, [rng.random(shape) * (rng.random(shape) > zeros) for shape in shapes]


def summed_to(scope, sizes, scopes, tables):
    operands = [part for table, axes in zip(tables, scopes) for part in (table, list(axes))]
    return np.einsum(np.ones(sizes), list(range(len(sizes))), *operands, list(scope))


def joined(tables):
    return np.concatenate(tables, axis=None)


def unflattened(starts, nodes, sizes, entries):
    """Scopes and tables, from flat arrays."""
    scopes = [tuple(nodes[a:b].tolist()) for a, b in pairwise(starts)]
    shapes = [[sizes[node] for node in scope] for scope in scopes]
    parts = np.split(entries, np.cumsum([int(np.prod(shape)) for shape in shapes]))
    return scopes, [part.reshape(shape) for part, shape in zip(parts, shapes)]


def steps_in_node_order(sizes, scopes, keep=()):
    flat = flat_scopes(scopes, sizes, keep)
    order = np.array([node for node in range(len(sizes)) if node not in keep], np.intp)
    return flat, steps_for(flat, order, None, 1e9, np.inf)
