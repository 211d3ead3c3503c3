"""The fits of a family's tables, held to tables that are counted row by row."""

from collections import Counter
from math import lgamma, log, prod

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import bnq
from bnq.learning.structure.scores import Sample, _family_fits
from bnq.loops.family_fits import FamilyFits
from tests.generators import seeds


def ints(*numbers):
    return np.array(numbers, np.intc)


def fit_by_definition(sample, nodes, prior):
    counts = Counter()
    for row, states in enumerate(sample.codes.T):
        counts[tuple(states[nodes])] += 1 if sample.weights is None else sample.weights[row]
    if not prior:
        return sum(n * log(n) for n in counts.values() if n)
    share = prior / prod(sample.sizes[node] for node in nodes)
    return sum(lgamma(n + share) - lgamma(share) for n in counts.values())


@settings(max_examples=40)
@given(seeds)
def test_fits_follow_their_definitions(rng):
    sizes, rows = rng.choice([1, 2, 3, 6], 5).tolist(), rng.choice([1, 9, 120])
    codes = np.array([rng.choice(size, rows, p=rng.dirichlet([0.5] * size)) for size in sizes])
    weights = rng.random(rows) * rng.integers(3, size=rows) if rng.random() < 0.5 else None
    sample, prior = Sample(codes, sizes, weights), rng.choice([0.0, 1.0])
    counter = _family_fits(sample, prior)
    # The same counter serves families of any size, one after another.
    for parent_count in rng.permutation(3):
        child, *others = rng.permutation(5).tolist()
        parents, candidates = others[:parent_count], others[parent_count:]
        expected = [
            [
                fit_by_definition(sample, nodes + added, prior)
                for nodes in ([*parents, child], parents)
            ]
            for added in [[], *[[candidate] for candidate in candidates]]
        ]
        fits = counter.fits(ints(*parents, child), ints(*candidates))
        assert np.array(fits) == approx(np.array(expected), abs=1e-9)


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_a_search_finds_a_collider(score):
    first, second, noise, other = np.random.default_rng(0).random((4, 400)) < [
        [0.5],
        [0.4],
        [0.05],
        [0.5],
    ]
    cases = {"A": first, "B": second, "C": (first | second) ^ noise, "D": other}
    network = bnq.learn(cases, score=score)
    assert [set(v.parents) for v in network.variables] == [set(), set(), {"A", "B"}, set()]


def one_variable(first_list=(0, 2), starts=(0, 1, 2), rows=(0, 2), weights=()):
    starts, weights = np.array(starts, np.longlong), np.array(weights, float)
    return FamilyFits(ints(*first_list), starts, ints(*rows), 3, weights, 0.0)


@pytest.mark.parametrize(
    "fault",
    [
        {"first_list": (0, 3)},
        {"first_list": ()},
        {"starts": (0, 3, 2)},
        {"starts": (-1, 1, 2)},
        {"rows": (0, 3)},
        {"rows": (-1, 2)},
        {"rows": (2, 2)},
        {"weights": (1, 1)},
    ],
)
def test_faulty_lists_are_refused(fault):
    with pytest.raises(ValueError):
        one_variable(**fault)


@pytest.mark.parametrize(
    ("family", "candidates"), [((), ()), ((1,), ()), ((0,), (-1,)), ((0,) * 50, ())]
)
def test_a_faulty_family_is_refused(family, candidates):
    counter = one_variable()
    with pytest.raises(ValueError):
        counter.fits(ints(*family), ints(*candidates))
