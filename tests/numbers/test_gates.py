"""Conditions in labels, queries and evidence, held to Python's own logic."""

import warnings
from itertools import product
from math import comb, log

import numpy as np
import pytest
from hypothesis import given, strategies
from pytest import approx

import bnq
from bnq import Engine, Network, NoisyMax, Variable
from bnq.exact import inference
from tests import oracle
from tests.formats.samples import refusal
from tests.generators import random_markov_network, random_network, random_rows, seeds


def random_condition(rng, network, depth=3):
    """Its text, and where it holds, with an axis for every variable."""
    kind = rng.choice(["and", "or", "not", "atleast", "=", "!="] if depth else ["=", "!="])
    if kind in ("=", "!="):
        variable = network.variables[rng.integers(len(network.variables))]
        text = f"{variable.name}{kind}{rng.choice(variable.states)}"
        return text, oracle.finding_logs(network, text) == 0
    count = 1 if kind == "not" else rng.integers(2, 4)
    texts, truths = zip(*[random_condition(rng, network, depth - 1) for _ in range(count)])
    holding = sum(1 * truth for truth in truths)
    if kind == "not":
        return f"not {texts[0]}", holding == 0
    if kind == "atleast":
        needed = rng.integers(0, count + 2)
        return f"atleast({needed}, {', '.join(texts)})", holding >= needed
    return f"({f' {kind} '.join(texts)})", holding >= (count if kind == "and" else 1)


def with_gate(rng, network):
    """The network with a gate G, and the same with G's table."""
    (first, a), (second, b) = (random_condition(rng, network) for _ in range(2))
    rows = random_rows(rng, (3, 3), zeros=0.3)
    labels = [first, f"{second} and not {first}", "else"]
    lines = [f"      ? {label}\n      : {row}" for label, row in zip(labels, rows.tolist())]
    gate = "  G:\n    states: [x, y, z]\n    p:\n" + "\n".join(lines)
    shape = [len(variable.states) for variable in network.variables]
    table = rows[np.broadcast_to(np.where(a, 0, np.where(b, 1, 2)), shape)]
    plain = Variable("G", ("x", "y", "z"), tuple(v.name for v in network.variables), table)
    return bnq.loads(bnq.dumps(network) + gate), Network([*network.variables, plain])


@given(seeds)
def test_a_gate_answers_as_its_table_does(rng):
    gated, plain = with_gate(rng, random_network(rng, noisy=0.2))
    gated = bnq.loads(bnq.dumps(gated))
    state = max(Engine(plain).query("P(G)").marginals["G"].items(), key=lambda pair: pair[1])[0]
    logs = oracle.log_joint(plain, [f"G={state}"])
    for options in ({}, {"method": "enumeration"}, {"explain": True}):
        answer = Engine(gated).query("P(*)", {"G": state}, **options)
        for name, posterior in answer.marginals.items():
            expected = np.exp(oracle.log_marginal(plain, logs, [name]) - answer.log_evidence)
            assert [*posterior.values()] == approx(expected.tolist())
    best = [
        assignment.log_joint
        for assignment in Engine(gated).query(f"MPE(G={state})", top=3).assignments
    ]
    assert best == approx(np.sort(logs[logs > -np.inf])[::-1][:3].tolist())
    with warnings.catch_warnings(action="ignore"):
        exported = bnq.loads(bnq.dumps(gated, "bif"))
    assert Engine(exported).query(f"P(G={state})").log_p == approx(answer.log_evidence)


@given(seeds)
def test_conditions_on_both_sides_of_the_bar(rng):
    network = random_network(rng, noisy=0.2) if rng.random() < 0.8 else random_markov_network(rng)
    (event, a), (known, b) = (random_condition(rng, network) for _ in range(2))
    joint, engine = np.exp(oracle.log_joint(network)), Engine(network)
    if not (joint * b).any():
        with pytest.raises(bnq.ImpossibleEvidenceError):
            engine.query(f"P({event} | {known})")
        return
    expected = approx((joint * a * b).sum() / (joint * b).sum())
    assert engine.query(f"P({event} | {known})").p == expected
    assert engine.query(engine.query(f"P({event})", known).query).p == expected
    assert engine.query(f"P({event})", [known], explain=True).p == expected
    best = engine.query("MPE()", known).assignments[0]
    assert best.log_joint == approx(log((joint * b).max()))
    if network.is_directed:
        assert engine.sensitivity(f"P({event})", known, top=2).p == expected


@given(seeds)
def test_branch_and_bound_finds_the_best_assignments(rng):
    network = random_network(rng, most=8, noisy=0.5)
    names = [v.name for v in network.variables if rng.random() < 0.7] or ["V0"]
    logs = oracle.log_marginal(network, oracle.log_joint(network), names)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "_WORTH_SEARCHING", 1)
        patch.setattr("bnq.exact.maximising.branching._CHEAP_ENTRIES", rng.choice([1, 12]))
        patch.setattr("bnq.exact.maximising.branching._BEAM", 1)
        best_three = Engine(network).query(f"MAP({', '.join(names)})", top=3).assignments
    assert [assignment.log_joint for assignment in best_three] == approx(
        np.sort(logs[logs > -np.inf])[::-1][:3].tolist()
    )
    for assignment, _, value in best_three:
        assert logs[tuple(network[n].states.index(assignment[n]) for n in names)] == approx(value)


def wide(gate, count=500, chance=0.01):
    events = [f"  X{n}: {{states: [fail, ok], p: [{chance}, rest]}}\n" for n in range(count)]
    parents = ", ".join(f"X{n}" for n in range(count))
    top = f"  T:\n    states: [fail, ok]\n    parents: [{parents}]\n{gate}"
    return f"variables:\n{''.join(events)}{top}"


def test_a_vote_among_500():
    engine = Engine(bnq.loads(wide("    p:\n      atleast(9, *=fail): fail\n      else: ok")))
    below = sum(comb(500, k) * 0.01**k * 0.99 ** (500 - k) for k in range(9))
    assert engine.query("P(T=fail)").p == approx(1 - below)
    (best,) = engine.query("MPE(T=fail)").assignments
    assert best.log_joint == approx(9 * log(0.01) + 491 * log(0.99))
    (best,) = engine.query(f"MAP({', '.join(f'X{n}' for n in range(60))} | T=fail)").assignments
    assert set(best.assignment.values()) == {"ok"}


@pytest.mark.parametrize(("chance", "strength"), [(0.01, 0.8), (0.45, 0.02)])
def test_the_best_explanation_of_a_wide_noisy_or(chance, strength):
    causes = "".join(f"      X{n}=fail: [{strength}, rest]\n" for n in range(500))
    network = bnq.loads(wide(f"    absent: ok\n    noisy_max:\n{causes}", chance=chance))
    each = [
        k * log(chance) + (500 - k) * log(1 - chance) + log(1 - (1 - strength) ** k)
        for k in range(1, 99)
    ]
    assert Engine(network).query("MPE(T=fail)").assignments[0].log_joint == approx(max(each))


def test_unequal_causes_against_every_case():
    rng = np.random.default_rng(1)
    chances, strengths = rng.uniform(0.3, 0.5, 22), rng.uniform(0, 0.1, 22)
    causes = [
        Variable(f"X{n}", ("no", "yes"), (), np.array([1 - p, p])) for n, p in enumerate(chances)
    ]
    noisy = NoisyMax(
        0, tuple(np.array([[1, 0], [1 - s, s]]) for s in strengths), np.array([1.0, 0])
    )
    effect = Variable("T", ("no", "yes"), tuple(v.name for v in causes), None, noisy)
    prior = spared = np.ones(1)
    for p, s in zip(chances, strengths):
        prior, spared = np.outer(prior, [1 - p, p]).ravel(), np.outer(spared, [1, 1 - s]).ravel()
    best_four = Engine(Network([*causes, effect])).query("MPE(T=yes)", top=4).assignments
    assert [assignment.log_joint for assignment in best_four] == approx(
        np.log(np.sort(prior * (1 - spared))[:-5:-1])
    )


@pytest.mark.parametrize("method", ["rejection", "lw", "gibbs", "guided"])
def test_samplers_take_conditions(method):
    engine, query = (
        Engine(bnq.load("cooling")),
        "P(Overheat=yes or Grid=fail | PumpA=fail or PumpC=fail)",
    )
    answer = engine.query(query, method=method, n=20_000, seed=1, explain=True)
    assert answer.p == approx(engine.query(query).p, abs=4 * answer.stderr)


def test_every_other_question_takes_conditions():
    network, known = bnq.load("cooling"), "PumpA.Motor=fail or PumpC.Motor=fail"
    engine = Engine(network)
    rows = engine.sample(200, known, seed=1).to_pylist()
    assert all("fail" in (row["PumpA.Motor"], row["PumpC.Motor"]) for row in rows)
    scored = engine.score({"PumpC.Motor": ["ok"]}, "PumpA.Motor", known).to_pylist()
    assert scored[0]["P(PumpA.Motor=fail)"] == approx(1)
    assert dict(engine.rank("PumpA.Motor", known).ranking)["PumpC.Motor"] > 0.5
    assert bnq.dsep(network, "PumpA.Motor", "PumpC.Motor", known).path == [
        "PumpA.Motor",
        known,
        "PumpC.Motor",
    ]
    assert "soft evidence" in bnq.draw(network, engine.query("P(*)", known))


def test_a_gate_is_learnt_row_by_row():
    network = bnq.load("cooling")
    rows = Engine(network).sample(40_000, "do(Flood=no)", seed=1)
    with pytest.warns(bnq.BnqWarning):
        learnt = bnq.fit(rows, network, pseudo_count=0)
    spared = "PumpA=ok, PumpB=ok, Power=ok"
    assert Engine(learnt).query("P(Overheat=yes)", spared).p == approx(5e-4, rel=0.6)
    assert "atleast(2, PumpA=fail" in bnq.dumps(learnt)


def test_declared_names_win():
    network = bnq.loads(
        "variables:\n  not: {states: [a or b, '>=65', a], p: [0.5, 0.2, 0.3]}\n"
        "  A-B: {values: [1, 2], p: [0.5, 0.5]}\n  E: {values: [3], p: [1]}"
    )
    ask = Engine(network).query
    queries = ("not=a or b", "not=>=65", "not not=a", "not=a or not=a or b", "A-B>1")
    assert [ask(f"P({query})").p for query in queries] == approx([0.5, 0.2, 0.7, 0.8, 0.5])
    assert ask("E(E - A-B)").mean == 1.5


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("X0=fail: fail\n      X1=fail: ok\n      else: ok", "disagree on X0=fail, X1=fail"),
        ("X0=fail or X1=fail: fail", "no row for X0=ok, X1=ok"),
        ("X0=fail or X1=fial: fail", "Did you mean fail?"),
        ("X0=fail or or: fail", "\n  X0=fail or or\n             ^"),
        ("(" * 50 + "X0=fail" + ")" * 50 + ": fail", "nested more than 40"),
        (" or ".join(["X0=fail"] * 200) + ": fail", "put `? ` before it"),
    ],
)
def test_faulty_gates(rows, message):
    assert message in refusal(wide(f"    p:\n      {rows}", count=2))


_PIECES = [
    *'()+-*/^<>=,|{}"',
    "Temp",
    "Parts",
    "Total",
    "Loss",
    " and ",
    " or ",
    "not ",
    "seal",
    "0",
    "75",
]
_PIECES += ["if(", "atleast(1,", "min(", "log(", "normal(", "poisson(", "1e308", "inf", " in "]


@given(strategies.lists(strategies.sampled_from(_PIECES), max_size=9).map("".join))
def test_any_text_gives_an_answer_or_an_error_of_ours(repair, text):
    for form, end in product(("P({}", "E({}", "P(Temp | {}"), (")", "))")):
        try:
            assert repair.query(form.format(text) + end, "Insure=no").to_dict()
        except bnq.BnqError as error:
            assert str(error)
