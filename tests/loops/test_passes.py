"""Small steps in each semiring, against `einsum`."""

import numpy as np
import pytest
from pytest import approx

from bnq.loops.passes import OUT_OF_RANGE, IncrementalPass, Passes
from bnq.model.factors import log, measure
from tests.loops.products import NODES, joined, random_product, steps_in_node_order, summed_to


def loaded(sizes, scopes, tables, keep=(), in_logs=False, is_max=False):
    flat, steps = steps_in_node_order(sizes, scopes, keep)
    arena, spans = np.empty(2 * steps.arena + sum(sizes)), np.zeros(4 * steps.leaf_count)
    spans[: len(tables)] = measure(tables)[0]
    passes = Passes(steps, flat.sizes, arena, spans, in_logs, is_max)
    entries = joined(tables)
    passes.load(log(entries) if in_logs else entries, len(tables), 0.0 if in_logs else 1.0)
    return passes, len(steps.tree), arena, steps.places[-1]


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(("in_logs", "power"), [(False, 0), (False, -300), (True, 0)])
def test_totals_marginals_and_derivatives(seed, in_logs, power):
    sizes, scopes, tables = random_product(seed, zeros=0.05)
    scaled = [np.ldexp(table, power) for table in tables]
    passes, count, arena, root = loaded(sizes, scopes, scaled, in_logs=in_logs)
    whole = summed_to((), sizes, scopes, tables)
    assert passes.up(0, count) == count
    total = np.exp(arena[root]) if in_logs else arena[root]
    assert np.ldexp(total, passes.power - power * len(tables)) == approx(whole)
    if not whole:
        return
    arena[(len(arena) - sum(sizes)) // 2 + root] = 0.0 if in_logs else 1.0
    assert passes.down(0, count, 1, True) == 0
    posteriors = passes.marginals(np.arange(NODES))
    for node in range(NODES):
        assert posteriors[node] == approx(summed_to([node], sizes, scopes, tables) / whole)
    slopes = np.empty(tables[0].size)
    passes.copy_derivatives(slopes, 1)
    slopes = np.exp(slopes) if in_logs else slopes
    wanted = summed_to(scopes[0], sizes, scopes[1:], tables[1:]).ravel()
    assert slopes / slopes.max() == approx(wanted / wanted.max())


@pytest.mark.parametrize("seed", range(15))
def test_the_best_states(seed):
    sizes, scopes, tables = random_product(seed, zeros=0.05)
    passes, count, arena, root = loaded(sizes, scopes, tables, in_logs=True, is_max=True)
    joint, states = summed_to(range(NODES), sizes, scopes, tables), np.zeros(NODES, np.intp)
    assert (passes.up(0, count), passes.trace(count, states)) == (count, 0)
    assert np.exp(arena[root]) == approx(joint.max()) == joint[tuple(states)]


@pytest.mark.parametrize("seed", range(10))
def test_an_incremental_pass_forgets_earlier_findings(seed):
    sizes, scopes, tables = random_product(seed, zeros=0.1)
    incremental, rng = (
        IncrementalPass(loaded(sizes, scopes, tables, (0,))[0]),
        np.random.default_rng(seed),
    )
    for _ in range(6):
        observed = {n: int(rng.integers(sizes[n])) for n in range(NODES) if rng.random() < 0.3}
        findings = [np.eye(sizes[node])[state] for node, state in observed.items()]
        joint = summed_to([0], sizes, scopes + list(zip(observed)), tables + findings)
        assert incremental.shares(observed) == (
            approx(joint / joint.sum()) if joint.any() else None
        )
    with pytest.raises(ValueError, match="no such"):
        incremental.shares({0: 3})


def test_entries_too_far_apart_are_reported_and_not_rounded_to_zero():
    passes, count, _, _ = loaded([2], [(0,)] * 4, [np.array([1.0, 1e-250])] * 4)
    assert passes.up(0, count) == OUT_OF_RANGE


def test_lengths_are_checked():
    passes, count, _, _ = loaded(*random_product(0))
    with pytest.raises(ValueError, match="no such steps"):
        passes.up(0, count + 1)
    with pytest.raises(ValueError, match="do not match"):
        passes.load(np.ones(1), 6, 1.0)
