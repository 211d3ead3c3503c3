"""Each greedy choice is the best by scores that are worked out from scratch."""

from itertools import combinations
from math import log2

import numpy as np
import pytest

from bnq.exact.planning.orders import greedy_order
from bnq.loops.selecting import flat_scopes


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("by_fill", [False, True])
def test_each_node_has_the_lowest_score_in_its_turn(seed, by_fill):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, 25).tolist()
    scopes = [(*rng.permutation(node)[:2].tolist(), node) for node in range(25)]
    weights = [int(1024 * log2(size)) for size in sizes]
    links = {frozenset(pair) for scope in scopes for pair in combinations(scope, 2)}
    left = set(range(25))

    def pairs_around(node):
        near = [other for other in left if frozenset((node, other)) in links]
        return near, set(map(frozenset, combinations(near, 2)))

    def score(node):
        near, pairs = pairs_around(node)
        fill = sum(weights[a] * weights[b] for a, b in pairs - links)
        extra = weights[node] + 20 * fill / (weights[node] + 1) if by_fill else 0
        return sum(weights[other] for other in near) + extra

    for node in greedy_order(flat_scopes(scopes, sizes, (3,)), by_fill).nodes.tolist():
        assert score(node) == pytest.approx(min(map(score, left - {3})))
        links |= pairs_around(node)[1]
        left.remove(node)
    assert left == {3}


def test_an_order_that_is_given_up_still_holds_every_node():
    order = greedy_order(flat_scopes([range(12)], [2] * 12, ()), most_entries=100)
    assert (sorted(order.nodes), order.entries) == (list(range(12)), np.inf)
