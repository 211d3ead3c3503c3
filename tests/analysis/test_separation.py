from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings

import bnq
from bnq import Engine, Network, Potential, Variable
from tests.generators import network_from_parents, seeds


def random_graph(rng):
    parents = [rng.permutation(node)[: rng.integers(0, 3)].tolist() for node in range(7)]
    return network_from_parents(parents, seed=rng)


@settings(max_examples=200)
@given(seeds)
def test_independence_is_that_of_the_numbers(rng):
    network = random_graph(rng)
    x, y, *rest = [f"V{node}" for node in rng.permutation(7)[: rng.integers(2, 6)]]
    forms = ["{}=s0", "{}=s0", "{}!=s0", "do({}=s0)", "{} ~ {{s0: 0.9, s1: 0.1}}"]
    findings = [rng.choice(forms).format(name) for name in rest]
    rows = Engine(network).query(f"P({x}, {y})", findings, method="enumeration").rows
    joint = np.array([row.p for row in rows]).reshape(2, 2)
    assert bnq.dsep(network, x, y, findings).independent == (abs(np.linalg.det(joint)) < 1e-15)


@settings(max_examples=200)
@given(seeds)
def test_the_path_is_simple_and_open(rng):
    network = random_graph(rng)
    names = [f"V{node}" for node in rng.permutation(7)]
    x, y, seen = names[:2], names[2:3], names[3 : rng.integers(3, 8)]
    result = bnq.dsep(network, x, y, seen)
    assert result.independent == all(bnq.dsep(network, y, one, seen).independent for one in x)
    if result.independent:
        assert result.path is None
        return
    path = result.path
    assert path[0] in x and path[-1] in y and len(set(path)) == len(path)
    for (a, b), arrow in zip(pairwise(path), result.arrows, strict=True):
        assert a in network[b].parents if arrow == "->" else b in network[a].parents
    for before, (name, role, opener), after in zip(path, result.junctions, path[2:]):
        inward = len({before, after}.intersection(network[name].parents))
        assert role == ["fork", "chain", "collider"][inward]
        assert opener in seen if role == "collider" else name not in seen


def test_a_collider_names_the_descendant_that_opens_it():
    result = bnq.dsep(bnq.load("food_web"), "c", "D", "G")
    assert (result.path, result.junctions) == (["C", "E", "D"], [("E", "collider", "G")])


def test_a_long_chain():
    network = network_from_parents([[], *[[node] for node in range(4999)]])
    assert len(bnq.dsep(network, "V0", "V4999").path) == 5000


def test_a_markov_network_is_separated_by_blocking():
    variables = [Variable(name, ("0", "1")) for name in "ABC"]
    factors = [Potential(tuple(pair), np.ones((2, 2))) for pair in ("AB", "BC")]
    network = Network(variables, potentials=factors)
    assert bnq.dsep(network, "A", "C").junctions == [("B", "link", None)]
    assert bnq.dsep(network, "A", "C", "B").independent


@pytest.mark.parametrize(
    ("x", "y", "seen", "message"),
    [
        ("A", "A,B", None, "both sides"),
        ("A", "B", "A", "both asked about and given"),
        ("A=a", "B", None, "Only names"),
        ("", "B", None, "at least one"),
        ("A", "B", "Q", "no variable 'Q'"),
        ("A", "B", "C=x", "no state 'x'"),
    ],
)
def test_refusals(x, y, seen, message):
    with pytest.raises(bnq.QueryError, match=message):
        bnq.dsep(bnq.load("food_web"), x, y, seen)
