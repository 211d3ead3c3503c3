"""A selection sums to the probability of the findings."""

import numpy as np
import pytest
from pytest import approx

from bnq.loops.selecting import FlatTables, flat_scopes
from tests.loops.products import NODES, joined, summed_to, unflattened


def random_network(rng):
    sizes = rng.integers(2, 4, NODES).tolist()
    scopes = [(*rng.permutation(n)[: rng.integers(3)].tolist(), n) for n in range(NODES)]
    tables = [rng.random([sizes[node] for node in scope]) for scope in scopes]
    tables = [table * (table >= 0.4 * table.max(-1, keepdims=True)) for table in tables]
    return sizes, scopes, [table / table.sum(-1, keepdims=True) for table in tables]


def flat_tables(sizes, scopes, tables):
    has_zero = [not table.all() for table in tables]
    return FlatTables(flat_scopes(scopes, sizes, ()), joined(tables), [0] * NODES, has_zero, NODES)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("is_proportional", [False, True])
def test_the_sum_is_that_of_the_whole_network(seed, is_proportional):
    rng = np.random.default_rng(seed)
    sizes, scopes, tables = random_network(rng)
    target, *seen = rng.permutation(NODES)[: rng.integers(1, 5)].tolist()
    observed, forced = {node: int(rng.integers(2)) for node in seen}, seen[: seed % 2]
    findings = [np.eye(sizes[node])[state] for node, state in observed.items()]
    counted = [np.ones_like(table) if n in forced else table for n, table in enumerate(tables)]
    wanted = summed_to([target], sizes, scopes + list(zip(seen)), counted + findings)

    flat, entries, _, mantissa, power = flat_tables(sizes, scopes, tables).select(
        (), observed, forced, [target], is_proportional
    )
    selected = unflattened(flat.starts[:-1], flat.nodes, flat.sizes, entries)
    sums = summed_to(flat.nodes[-1:], flat.sizes, *selected) * mantissa * 2.0**power
    assert sums.any() == wanted.any()
    if is_proportional and wanted.any():
        sums *= wanted.sum() / sums.sum()
    assert sums == approx(wanted)


@pytest.mark.parametrize("last_state", [0, 1, 2])
def test_findings_that_are_cut_off_are_summed_only_if_they_may_be_impossible(last_state):
    """Node 0 stands alone. The others copy node 1, which is seldom in state 1 and never in 2."""
    scopes = [(0,), (1,), *[(node - 1, node) for node in range(2, NODES)]]
    tables = [np.full(3, 1 / 3), np.array([0.99, 0.01, 0]), *[np.eye(3)] * (NODES - 2)]
    selection = flat_tables([3] * NODES, scopes, tables).select(
        (), {NODES - 1: last_state}, (), [0], True
    )
    assert len(selection.scopes.labels) == (NODES - 1 if last_state == 2 else 1)


def test_indices_are_checked():
    sizes, scopes, tables = random_network(np.random.default_rng(0))
    for observed, keep in [({NODES: 0}, ()), ({0: 3}, ()), ({0: -1}, ()), ({0: 0}, (0,))]:
        with pytest.raises(ValueError, match="node"):
            flat_tables(sizes, scopes, tables).select((), observed, (), keep)
    with pytest.raises(ValueError, match="do not match"):
        flat_tables(sizes, scopes, [*tables[:-1], np.ones(1)])
    with pytest.raises(ValueError, match="do not match"):
        flat_tables([2] * NODES, [((n + 1) % NODES, n) for n in range(NODES)], [np.eye(2)] * NODES)
    for scope in [(0, 0), (-1,), (NODES,)]:
        with pytest.raises(ValueError, match="node"):
            flat_scopes([scope], sizes, ())
