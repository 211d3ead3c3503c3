"""A simplified product has the same non-zero entries."""

import numpy as np
import pytest
from pytest import approx

from bnq.loops.selecting import flat_scopes
from bnq.loops.simplifying import Simplifier
from tests.loops.products import NODES, joined, random_product, summed_to, unflattened


def simplified(sizes, scopes, tables):
    simplifier = Simplifier(flat_scopes(scopes, sizes, ()), joined(tables), 0)
    while simplifier.advance():
        pass
    return simplifier.result(0)


@pytest.mark.parametrize("seed", range(60))
def test_the_joint_table_can_be_restored(seed):
    sizes, scopes, tables = random_product(seed, zeros=0.2)
    scopes.append((4, 1))
    tables.append(np.eye(sizes[4], sizes[1])[::-1] if seed % 2 else np.ones((sizes[4], sizes[1])))
    wanted, restored = summed_to(range(NODES), sizes, scopes, tables), np.zeros(sizes)
    if left := simplified(sizes, scopes, tables):
        parts = unflattened(left.starts, left.nodes, left.sizes, joined(tables)[left.places])
        own_sizes = np.where(left.stand_ins == np.arange(NODES), left.sizes, 1)
        for states, value in np.ndenumerate(summed_to(range(NODES), own_sizes, *parts)):
            places = left.state_starts + np.array(states)[left.stand_ins]
            restored[tuple(left.states[places])] = value
    assert restored == approx(wanted)


def test_each_rule_applies():
    swap, constant = np.eye(3)[::-1], np.array([[1.0, 1], [2, 2], [3, 3]])
    tables = [np.array([1.0, 0, 2]), swap, constant, np.array([1.0, 2])]
    left = simplified([3, 3, 2], [(0,), (0, 1), (1, 2), (2,)], tables)
    assert (left.stand_ins.tolist(), left.sizes.tolist()) == ([0, 0, 2], [2, 2, 2])
    assert left.nodes.tolist() == [0, 0, 2]
