"""Scores, the search and equivalence classes, held to definitions and to every small graph."""

from itertools import combinations, permutations, product
from math import lgamma, log

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import bnq
from bnq.analysis.causes.equivalence import settled_arrows
from bnq.learning.structure.constraints import constraints_on
from bnq.learning.structure.scores import FamilyScores, Sample, members
from bnq.learning.structure.search import best_arrows
from bnq.runtime.budget import Budget
from tests.generators import network_from_parents, seeds

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def by_definition(sample, kind, child, parents):
    counts = np.zeros([sample.sizes[node] for node in (*parents, child)])
    np.add.at(
        counts,
        tuple(sample.codes[[*parents, child]]),
        1 if sample.weights is None else sample.weights,
    )
    rows = counts.reshape(-1, counts.shape[-1])
    if kind == "bic":
        fit = sum(n * log(n / row.sum()) for row in rows for n in row if n)
        return fit - log(rows.sum()) / 2 * rows[:, 1:].size
    cell, row = 1 / rows.size, 1 / len(rows)
    return sum(lgamma(n + cell) - lgamma(cell) for n in rows.flat) - sum(
        lgamma(n + row) - lgamma(row) for n in rows.sum(1)
    )


@given(seeds)
def test_scores_follow_their_definitions(rng):
    sizes, rows = (
        rng.choice([2, 3, 7, 70], 5, p=[0.4, 0.3, 0.25, 0.05]).tolist(),
        rng.choice([70, 256, 3000]),
    )
    codes = np.array([rng.integers(size, size=rows) for size in sizes], np.uint8)
    sample = Sample(codes, sizes, rng.random(rows) * 3 if rng.random() < 0.3 else None)
    kind, parents = rng.choice(["bic", "bdeu"]), [*range(1, rng.integers(1, 4))]
    scores, bits = FamilyScores(sample, kind), sum(1 << node for node in parents)
    base, found = (
        scores.family(0, bits),
        {node: value for value, node in scores.with_each(0, bits, [3, 4])},
    )
    assert base == approx(by_definition(sample, kind, 0, parents))
    for node in (3, 4):
        expected = by_definition(sample, kind, 0, [*parents, node])
        assert (
            found[node] == approx(expected) if node in found else expected < base or kind == "bdeu"
        )


def random_parents(rng, count):
    return [[above for above in range(node) if rng.random() < 0.5] for node in range(count)]


@settings(max_examples=15)
@given(seeds)
def test_the_search_finds_the_best_of_all_graphs(rng):
    network = network_from_parents(random_parents(rng, 4), seed=rng.integers(1000))
    rows = bnq.Engine(network).sample(3000, seed=1)
    sample = Sample(
        np.array([its.combine_chunks().indices for its in rows.columns], np.uint8), [2] * 4
    )
    score = {
        (node, above): by_definition(sample, "bic", node, above)
        for node in range(4)
        for size in range(4)
        for above in combinations([n for n in range(4) if n != node], size)
    }
    best = max(
        sum(
            max(s for (n, above), s in score.items() if n == node and {*above} <= {*order[:at]})
            for at, node in enumerate(order)
        )
        for order in permutations(range(4))
    )
    found, _ = best_arrows(
        sample, "bic", constraints_on("abcd", int, (), (), (), None), 3, 0, None, Budget()
    )
    assert sum(score[node, tuple(members(above))] for node, above in enumerate(found)) == approx(
        best
    )


@given(seeds)
def test_an_arrow_is_settled_if_every_equivalent_graph_has_it(rng):
    parents = random_parents(rng, 5)
    arrows = {(a, b) for b, above in enumerate(parents) for a in above}

    def colliders(graph):
        return {
            (a, b, c)
            for (a, b), (c, d) in product(graph, graph)
            if b == d and a < c and (a, c) not in arrows
        }

    turned = [
        {tuple(sorted(arrow, key=order.index)) for arrow in arrows}
        for order in permutations(range(5))
    ]
    assert settled_arrows(parents) == arrows.intersection(
        *[g for g in turned if colliders(g) == colliders(arrows)]
    )


@pytest.fixture(scope="module")
def cases():
    return bnq.Engine(bnq.load("student")).sample(5000, seed=1)


def arrows_of(network):
    return {
        (parent, variable.name) for variable in network.variables for parent in variable.parents
    }


@pytest.mark.parametrize("options", [{}, {"score": "bdeu"}, {"effort": 0}])
def test_a_known_network_is_found_again(cases, options):
    learnt, true = bnq.learn(cases, **options), bnq.load("student")
    assert set(map(frozenset, arrows_of(learnt))) == set(map(frozenset, arrows_of(true)))
    assert bnq.dsep(learnt, "Difficulty", "Intelligence").independent


@pytest.mark.parametrize("target", [None, "Grade"])
def test_the_order_of_columns_and_the_threads_do_not_matter(cases, target):
    first = bnq.learn(cases, target, bootstrap=4, jobs=1)
    second = bnq.learn(cases.select(cases.column_names[::-1]), target, bootstrap=4, jobs=2)
    assert bnq.dumps(first) == bnq.dumps(second.replace(variables=second.variables[::-1]))


@given(seeds)
@settings(max_examples=15)
def test_constraints_hold(cases, rng):
    a, b, c, d, e = rng.permutation(cases.column_names).tolist()
    target = rng.choice([None, a])
    learnt = bnq.learn(
        cases, target, require=[(a, b)], forbid=[(c, d)], tiers=[f"{a},{c}", [e]], max_parents=1
    )
    arrows = arrows_of(learnt)
    assert (a, b) in arrows
    assert not arrows & {(c, d), (e, a), (e, c)}
    assert max(len(variable.parents) for variable in learnt.variables) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": [("Grade", "SAT"), ("SAT", "Grade")]}, "form a cycle"),
        ({"require": [("Grade", "SAT")], "tiers": ["SAT", "Grade"]}, "also ruled out"),
        ({"require": ("Grade", "SAT")}, "list of pairs"),
        ({"forbid": [("Grade", "SAT")], "ignore": "SAT"}, "is left out"),
        ({"target": "Grad"}, "Did you mean Grade"),
        ({"score": "aic"}, "no score"),
    ],
)
def test_faulty_options(cases, options, message):
    with pytest.raises(bnq.BnqError, match=message):
        bnq.learn(cases, **options)


def test_resamples_say_how_sure_each_arrow_is(cases):
    learnt = bnq.loads(bnq.dumps(bnq.learn(cases, bootstrap=10)))
    assert learnt["Grade"].notes.learnt.found_again == ((1, 1), (1, 1))
    assert 'label=" 100%"' in bnq.draw(learnt)


@pytest.mark.parametrize(
    "constraint",
    [
        {"require": [("SAT", "Intelligence")]},
        {"forbid": [("Intelligence", "SAT")]},
        {"tiers": ["SAT", "Intelligence"]},
    ],
)
def test_resamples_count_a_direction_that_is_given(cases, constraint):
    learnt = bnq.learn(cases.select(["SAT", "Intelligence"]), bootstrap=5, **constraint)
    assert learnt["Intelligence"].notes.learnt.found_again == ((1, 1),)


def test_resamples_draw_cases_and_not_rows():
    counted = {"A": [*"aabb"], "B": [*"xyxy"], "_weight": [60, 40, 40, 60]}
    single = {name: np.repeat(counted[name], counted["_weight"]) for name in "AB"}
    shares = [
        sum((v.notes.learnt.found_again for v in bnq.learn(table, bootstrap=300).variables), ())[0][
            0
        ]
        for table in (counted, single)
    ]
    assert 0.5 < shares[1] < 0.9
    assert shares[0] == approx(shares[1], abs=0.12)


def test_the_cases_of_a_counted_row_are_filled_one_by_one():
    counted = {"A": [*"aabbab"], "B": [*"xyxy", None, None], "_weight": [100] * 4 + [500] * 2}
    for seed in range(4):
        assert not arrows_of(bnq.learn(counted, seed=seed))


def test_rows_with_empty_cells_count(cases):
    rng, columns = np.random.default_rng(0), cases.to_pydict()
    for row, name in enumerate(rng.choice(cases.column_names, len(cases))):
        columns[name][row] = None
    query = "P(Letter=strong | Intelligence=high)"
    expected = bnq.Engine(bnq.load("student")).query(query).p
    assert bnq.Engine(bnq.learn(columns)).query(query).p == approx(expected, abs=0.03)


def test_a_weight_is_so_many_rows(cases):
    counted = cases.group_by(cases.column_names).aggregate([([], "count_all")])
    weighted = bnq.learn(counted.rename_columns({"count_all": "_weight"}))
    assert weighted["Grade"].table == approx(bnq.learn(cases)["Grade"].table)


def test_at_the_timeout_the_best_so_far_is_given(cases):
    with pytest.warns(bnq.BnqWarning, match="best network so far"):
        assert arrows_of(bnq.learn(cases, effort=10**9, timeout=0.5))
