import json
from itertools import product
from math import prod

import pytest
from hypothesis import given, settings
from pytest import approx

import bnq
from bnq import Engine
from tests.generators import (
    grid,
    network_from_parents,
    random_findings,
    random_markov_network,
    random_network,
    seeds,
)


def numbers(answer):
    """All of an answer that does not depend on how ties are broken."""
    fields = answer.to_dict()
    found = [p for posterior in fields.get("marginals", {}).values() for p in posterior.values()]
    found += [row["p"] for row in fields.get("rows", []) + fields.get("assignments", [])]
    return [*found, fields.get("p"), fields.get("log_evidence")]


def check_arithmetic(steps):
    """Each step whose inputs are all on record gives the numbers that it shows."""
    made = {}
    for step in steps:
        inputs = [made.get(label) for label in step.factors]
        if step.values and inputs and all(source and source.values for source in inputs):
            scope = {name: states for source in inputs for name, states in source.scope.items()}
            terms = {}
            for states in product(*scope.values()):
                row = dict(zip(scope, states))
                term = prod(value_at(source, row) for source in inputs)
                terms.setdefault(tuple(row[name] for name in step.scope), []).append(term)
            combine = max if step.operation == "max" else sum
            assert step.values == approx([combine(terms[k]) for k in product(*step.scope.values())])
        made[step.result] = step


def value_at(step, row):
    return step.values[list(product(*step.scope.values())).index(tuple(map(row.get, step.scope)))]


@settings(max_examples=400)
@given(seeds)
def test_any_order_gives_the_answer_of_enumeration(rng):
    network = random_network(rng, noisy=0.3) if rng.random() < 0.8 else random_markov_network(rng)
    names = rng.permutation([variable.name for variable in network.variables]).tolist()
    a, both = names[0], ", ".join(names[:2])
    queries = [f"P({a})", f"P({a}=s0)", f"P({both})", "P(*)", "MPE()", f"MAP({both})"]
    query = str(rng.choice(queries + [f"P({a} | {b})" for b in names[1:2]]))
    order = rng.permutation(names)[: rng.integers(0, len(names) + 1)].tolist()
    if query.startswith("MAP"):
        order.sort(key=lambda name: name in names[:2])
    engine, findings = Engine(network), random_findings(rng, network)
    top = 1 if query[0] == "P" else 3
    try:
        expected = engine.query(query, findings, method="enumeration", top=top, explain=True)
    except bnq.ImpossibleEvidenceError:
        with pytest.raises(bnq.ImpossibleEvidenceError):
            engine.query(query, findings, order=order, explain=True)
        return
    silent = engine.query(query, findings, top=top, order=order)
    answer = engine.query(query, findings, top=top, order=order, explain=True)
    assert silent.explanation is None
    assert numbers(silent) == numbers(answer) == approx(numbers(expected), abs=1e-10)
    json.dumps([answer.to_dict(), expected.to_dict()], allow_nan=False)
    for elimination in answer.explanation.eliminations:
        used = [label for step in elimination.steps for label in step.factors]
        made = [step.result for step in elimination.steps[:-1]]
        assert sorted(used) == sorted(elimination.factors + made)
        if query[0] == "P":
            chosen = [name for name in order if name in elimination.order]
            assert elimination.order[: len(chosen)] == chosen
        check_arithmetic(elimination.steps)


def test_the_textbook_order_on_the_food_web(bnq_cli):
    shown = bnq_cli("query", "food_web", "P(A|H=h)", "--explain", "--order", "H,G,F,E,D,C,B").stdout
    assert [line[4:] for line in shown.splitlines() if line[1:2] == "."] == [
        "m_H(E,F) = P(H=h|E,F)",
        "m_G(E) = Σ_G P(G|E)",
        "m_F(A,E) = Σ_F P(F|A) m_H(E,F)",
        "m_E(A,C,D) = Σ_E P(E|C,D) m_G(E) m_F(A,E)",
        "m_D(A,C) = Σ_D P(D|A) m_E(A,C,D)",
        "m_C(A,B) = Σ_C P(C|B) m_D(A,C)",
        "m_B(A) = Σ_B P(B) m_C(A,B)",
        "P(A, H=h) = P(A) m_B(A)",
    ]


def test_pruning_and_costs():
    engine = Engine(bnq.load("food_web"))
    (work,) = engine.query("P(A|H=h)", explain=True, order="E").explanation.eliminations
    assert work.pruned == ["G"]
    assert work.steps[0].values[0] == approx(0.95 * 0.95 + 0.05 * 0.5)
    assert (work.cost.largest_product, work.automatic_cost.largest_product) == (16, 8)
    assert [10**digits for digits in work.enumeration_log10] == approx([128 * 7, 128])


def test_a_noisy_max_variable_is_one_factor():
    answer = Engine(bnq.load("fever")).query("P(Flu | Fever=high)", explain=True)
    (work,) = answer.explanation.eliminations
    assert (work.factors[-1], work.order) == ("P(Fever=high|Flu,Cold)", ["Cold"])


def test_a_ruinous_order_is_refused_at_its_first_large_factor():
    engine = Engine(network_from_parents([[], *[[0]] * 200]))
    with pytest.raises(bnq.BudgetError, match="Eliminating V0 makes a factor over 200"):
        engine.query("P(*)", order="V0")


def test_a_long_explanation_is_cut_short(bnq_cli, tmp_path):
    bnq.save(grid(15), tmp_path / "grid.yaml")
    shown = bnq_cli("query", "grid.yaml", "P(V224)", "--explain").stdout
    assert "and 25 more, which --json lists" in shown and "225.  P(V224) =" in shown


@pytest.mark.parametrize(
    ("query", "order", "message"),
    [
        ("P(A)", "B,b", "names B twice"),
        ("P(A)", "B,Q", "no variable 'Q'"),
        ("MAP(A | H=h)", "A,B", "sum out B before"),
    ],
)
def test_refusals(query, order, message):
    with pytest.raises(bnq.QueryError, match=message):
        Engine(bnq.load("food_web")).query(query, order=order)
