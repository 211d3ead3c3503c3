"""A step keeps exactly the nodes that are still needed, also after annealing."""

from math import prod

import numpy as np
import pytest

from bnq.loops.annealing import Annealer
from bnq.loops.joining import steps_for
from tests.loops.products import random_product, steps_in_node_order


def costs_from_scratch(steps, sizes, keep):
    """The entries of all results, and the products, once the scopes are checked."""
    scopes = [set(steps.nodes[a:b].tolist()) for a, b in zip(steps.starts, steps.starts[1:])]
    waiting, entries, products = set(range(steps.leaf_count)), 0, 0
    for result, (left, right) in enumerate(steps.tree.tolist(), steps.leaf_count):
        waiting.remove(left)
        waiting.remove(right)
        both = scopes[left] | scopes[right]
        assert scopes[result] == both & set(keep).union(*[scopes[other] for other in waiting])
        waiting.add(result)
        entries += prod(sizes[node] for node in scopes[result])
        products += prod(sizes[node] for node in both)
    assert scopes[-1] == set(keep)
    return entries, products


@pytest.mark.parametrize("seed", range(20))
def test_scopes_and_costs(seed):
    sizes, scopes, _ = random_product(seed)
    _, steps = steps_in_node_order(sizes, scopes, (seed % 6,))
    assert costs_from_scratch(steps, sizes, [seed % 6])[1] == steps.products


@pytest.mark.parametrize("seed", range(5))
def test_annealing_knows_its_cost_and_lowers_it(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, 20).tolist()
    scopes = [(*rng.permutation(node)[:2].tolist(), node) for node in range(20)]
    flat, steps = steps_in_node_order(sizes, scopes, (5,))
    annealer = Annealer(steps, flat.sizes, 3.0, 1.0, seed)
    before = annealer.cost()
    annealer.try_moves(0.2, 2000, 0.0)
    annealed = steps_for(flat, None, annealer.tree(), 1e9, np.inf)
    entries, products = costs_from_scratch(annealed, sizes, [5])
    assert 3 * entries + products == annealer.cost() < before / 2


@pytest.mark.parametrize("tree", [[(0, 1)], [(0, 1), (0, 2)], [(0, 3), (1, 2)], [(0, 1), (2, -1)]])
def test_a_tree_is_checked(tree):
    flat, _ = steps_in_node_order([2], [(0,)] * 3)
    with pytest.raises(ValueError, match="tree"):
        steps_for(flat, None, tree, 1e9, np.inf)
