"""`why`, counterfactuals, random interventions, scenarios and spreads."""

import json
from itertools import product
from math import log, prod

import numpy as np
import pytest
from hypothesis import assume, given
from pytest import approx

import bnq
from bnq import Engine, Network, NoisyMax, Variable
from bnq.analysis.why import tables as why
from tests import oracle
from tests.generators import random_findings, random_network, random_rows, seeds


def log_total(network, findings):
    return np.logaddexp.reduce(oracle.log_joint(network, findings), None)


@given(seeds)
def test_why_against_enumeration(rng):
    network = random_network(rng, noisy=0.3)
    variable = network.variables[rng.integers(len(network))]
    name, states = variable.name, variable.states
    held = random_findings(rng, network, ["do"], 1)
    seen = random_findings(rng, network, ["=", "=", "!=", "in", "~"], 4)
    assume(log_total(network, held + seen) > -np.inf)
    worth = rng.normal(size=len(states)) if rng.random() < 0.5 else np.eye(len(states))[0]
    asked = f"P({name}={states[0]})" if worth[0] == 1 else "E(U)"
    with pytest.MonkeyPatch.context() as patch:
        if rng.random() < 0.3:
            patch.setattr(why, "rough_seconds", lambda _, costs=[0, 9]: costs.pop())
        engine = Engine(network.replace(utilities=[bnq.Utility("U", (name,), worth)]))
        result = engine.why(asked, held + seen)

    def answer(findings):
        logs = oracle.log_marginal(network, oracle.log_joint(network, held + findings), [name])
        return np.exp(logs - np.logaddexp.reduce(logs)) @ worth

    def chance(findings):
        largest = sum(oracle.finding_logs(network, finding).max() for finding in findings)
        return log_total(network, held + findings) - largest

    assert [result.value, result.prior] == approx([answer(seen), answer([])])
    assert result.conflict == approx(sum(chance([its]) for its in seen) - chance(seen), abs=1e-9)
    found = sorted(np.round([reason[1:] for reason in result.findings], 7).tolist())
    expected = [
        [answer(others), answer([own]), np.exp(chance(seen) - chance(others))]
        for n, own in enumerate(seen)
        for others in [seen[:n] + seen[n + 1 :]]
    ]
    assert np.array(found) == approx(np.array(sorted(np.round(expected, 7).tolist())), abs=1e-6)
    pushes = [abs(result.value - reason.without) for reason in result.findings]
    assert pushes == sorted(pushes, reverse=True)


def test_why_takes_four_passes_and_speaks_of_conflict(bnq_cli, monkeypatch):
    calls, gradients = [], why.gradients
    monkeypatch.setattr(why, "gradients", lambda *job: calls.append(job) or gradients(*job))
    shown = bnq_cli("why", "asia", "P(lung=yes | smoke=yes, tub=yes, xray=no, asia=no, dysp=no)")
    assert len(calls) == 4
    assert "The findings conflict" in shown.stdout
    assert "xray=no is a surprise" in shown.stdout
    assert "xray=no" in bnq_cli("why", "asia", "P(lung=yes | xray=no)", "--format", "csv").stdout
    assert "as in P(lung=yes)" in bnq_cli("why", "asia", "P(lung | xray=no)").stderr


def settled_network(rng):
    """Random roots, above variables that are certain or noisy-MAX."""
    variables = []
    for name in "ABCDE":
        states = ("a", "b", "c")[: 2 + (rng.random() < 0.3)]
        above = [v for v in variables if rng.random() < 0.5][-2:]
        variable = Variable(name, states, tuple(v.name for v in above))
        if not above:
            variable = variable.with_table(random_rows(rng, len(states)))
        elif rng.random() < 0.5 and sum(v.table is None for v in variables) < 2:
            absent, size = rng.choice([0, len(states) - 1]), len(states)
            effects = tuple(random_rows(rng, (len(v.states), size), 0.6) for v in above)
            variable = variable._replace(
                distribution=NoisyMax(absent, effects, random_rows(rng, size))
            )
        else:
            chosen = rng.integers(len(states), size=[len(v.states) for v in above])
            variable = variable.with_table(np.eye(len(states))[chosen])
        variables.append(variable)
    return Network(variables)


def worlds(network, *settings):
    """For each draw of all the noise: its chance, and the states under each setting."""
    rows = {(v.name,): v.table for v in network.variables if not v.parents}
    for v in [v for v in network.variables if v.table is None]:
        rows[v.name, "leak"] = v.distribution.leak
        for parent, effects in zip(v.parents, v.distribution.effects):
            rows |= {(v.name, parent, state): row for state, row in enumerate(effects)}
    assume(prod(map(np.count_nonzero, rows.values())) < 3000)
    for draws in product(*map(np.flatnonzero, rows.values())):
        noise, found = dict(zip(rows, draws)), [dict(setting) for setting in settings]
        for states, v in product(found, network.variables):
            if v.table is None:
                effects = [noise[v.name, "leak"], *[noise[v.name, p, states[p]] for p in v.parents]]
                own = (min if v.distribution.absent else max)(effects)
            else:
                own = noise.get((v.name,), v.table[*[states[p] for p in v.parents]].argmax())
            states.setdefault(v.name, own)
        yield prod(row[draw] for row, draw in zip(rows.values(), draws)), *found


@given(seeds)
def test_counterfactuals_against_the_noise(rng):
    network = settled_network(rng)
    had, do = ({n: rng.integers(2) for n in "ABCD" if rng.random() < p} for p in (0.3, 0.15))
    had = had or {"A": 0}
    every = list(worlds(network, do, do | had))
    case = every[rng.integers(len(every))][1]
    seen = {name: case[name] for name in "ABCDE" if rng.random() < 0.5}
    forms = ("had({}={})", had), ("do({}={})", do), (rng.choice(["{}={}", "not not {}={}"]), seen)
    findings = [form.format(n, "abc"[state]) for form, its in forms for n, state in its.items()]
    fitting = [(p, supposed) for p, actual, supposed in every if seen.items() <= actual.items()]
    engine = Engine(network)
    posteriors = engine.query("P(*)", findings).marginals
    assert posteriors.keys() <= {*"ABCDE"}
    for name in "ABCDE":
        expected = sum(p for p, its in fitting if its[name] == 0) / sum(p for p, _ in fitting)
        assert engine.query(f"P({name}=a)", findings).p == approx(expected)
        assert name in had | do | seen or posteriors[name]["a"] == approx(expected)


def test_a_counterfactual_says_what_it_lacks_or_assumes():
    asia = Engine(bnq.load("asia"))
    with pytest.raises(bnq.QueryError, match="Give lung a noise parent"):
        asia.query("P(lung | lung=yes, had(smoke=no))")
    with pytest.raises(bnq.ImpossibleEvidenceError, match=r"impossible: (lung=yes|either=no)"):
        asia.query("P(either | either=no, lung=yes, had(lung=no))")
    for ask in (lambda e: asia.sample(1, e), lambda e: bnq.dsep(asia.network, "tub", "lung", e)):
        with pytest.raises(bnq.QueryError, match=r"had\(\) works only"):
            ask("had(smoke=no)")
    query = "P(either=yes | had(lung=no))"
    assert [asia.query(query, {"either": its}).p for its in ("no", "no", "yes")] == approx(
        [0, 0, 0.0104 / 0.064828]
    )
    assert asia.why(query, "either=yes").findings[0].without == approx(0.0104)
    dose = bnq.loads(
        "variables:\n  D: {states: [low, high], p: [0.5, 0.5]}\n  C: {states: [n, y], absent: n, "
        "noisy_max: {D=low: [0.7, 0.3], D=high: [0.2, 0.8]}}"
    )
    assert "each state of D" in Engine(dose).query("P(C | C=y, had(D=high))").assumes[0]


def test_a_random_intervention():
    asia, setting = Engine(bnq.load("asia")), "do(lung ~ {yes: 0.4, no: 0.6})"
    assert asia.query(f"P(lung=yes | either=yes, {setting})").p == approx(0.4 / 0.40624)
    assert asia.query(f"P(smoke=yes | xray=yes, {setting})", method="lw", seed=1).p == approx(
        0.5, 0.1
    )
    assert asia.sample(4000, setting, seed=1)["lung"].to_pylist().count("yes") == approx(1600, 0.1)
    assert bnq.dsep(asia.network, "smoke", "xray", setting).independent
    for wrong in ("do(lung ~ {yes: 0.9995})", f"{setting}, do(lung=no)", "had(lung ~ {yes: 1})"):
        with pytest.raises(bnq.QueryError):
            asia.query("P(xray)", wrong)


def test_a_decision_that_is_set_at_random_is_remembered():
    text = """decisions: {A: {states: [a, b]}, B: {states: [a, b]}}
utilities: {U: {values: {"A=a, B=a": 1, "A=b, B=b": 1, else: 0}}}
variables: {X: {states: [x], p: x}}"""
    strategy = Engine(bnq.loads(text)).decide("do(A ~ {a: 0.5, b: 0.5})")
    assert (strategy.expected_utility, strategy.ask("P(B=a)").p) == approx((1, 0.5))
    assert "first option of A" in Engine(bnq.loads(text)).decide().ask("P(B)").assumes[0]


def test_an_answer_under_a_strategy_says_what_memory_it_assumes():
    text = """order: arrows
decisions: {A: {states: [a, b], knows: X}, B: {states: [a, b], knows: A}}
utilities: {U: {values: {"X=a, B=a": 1, "X=b, B=b": 1, else: 0}}}
variables: {X: {states: [a, b], p: [0.5, 0.5]}}"""
    with pytest.warns(bnq.BnqWarning, match="remembers"):
        strategy = Engine(bnq.loads(text)).decide()
    assert "remembers" in strategy.ask("P(B)").assumes[-1]
    assert strategy.ask("P(X)").assumes == []


def test_asking_under_the_best_strategy(bnq_cli):
    network = bnq.load("wildcatter")
    total = " + ".join(utility.name for utility in network.utilities)
    found = json.loads(bnq_cli("decide", "wildcatter", "--ask", f"E({total})", "--json").stdout)
    assert found["answers"][0]["mean"] == approx(found["expected_utility"])
    assert "0.590000" in bnq_cli("decide", "wildcatter", "--ask", "P(Drill=yes)").stdout


def test_scenarios(bnq_cli):
    options = ["--scenario", "", "--scenario", "smoke=yes", "--scenario", "either=no, tub=yes"]
    result = bnq_cli("query", "asia", "P(lung=yes)", *options, "--json")
    first, second, third = map(json.loads, result.stdout.splitlines())
    assert (first["p"], second["p"], result.exit_code) == approx((0.055, 0.1, 3))
    assert (third["scenario"], third["error"]["kind"]) == (options[-1], "impossible_evidence")
    for query, text in (("P(*)", "+0.0450"), ("MPE()", "differs"), ("P(lung, tub)", "tub=no")):
        assert text in bnq_cli("query", "asia", query, *options[:4]).stdout
    assert bnq_cli("query", "asia", *options[:4], "--format", "csv").stdout.startswith("scenario,")


@given(seeds)
def test_a_spread_is_exact(rng):
    network = random_network(rng, 5)
    variable = network.variables[rng.integers(len(network))]
    name, states = variable.name, variable.states
    findings, spread = random_findings(rng, network), rng.choice([0.05, 1])
    assume(log_total(network, findings) > -np.inf)
    result = Engine(network).sensitivity(f"P({name}={states[0]})", findings, spread=spread)
    for entry, bounds in list(zip(result.parameters, result.bounds))[:6]:
        variable, ends = network[entry.variable], [result.p]
        for value in np.clip([entry.value - spread, entry.value + spread], 0, 1):
            table, own = variable.table.copy(), variable.states.index(entry.state)
            row = table[tuple(network[p].states.index(s) for p, s in entry.parents.items())]
            row[own] = 0
            row[:] = row if row.any() else np.arange(len(row)) != own
            row *= (1 - value) / row.sum()
            row[own] = value
            moved = Network(v.with_table(table) if v is variable else v for v in network.variables)
            if (whole := log_total(moved, findings)) > log(1e-12):
                ends.append(np.exp(log_total(moved, [*findings, f"{name}={states[0]}"]) - whole))
        assert bounds == approx((min(ends), max(ends)), abs=1e-8)


def test_the_table_of_sensitivities_is_brief(bnq_cli):
    shown = bnq_cli("sensitivity", "asia", "P(xray=yes)", "--spread", "0.1").stdout
    assert "P(tub=yes | asia=no)" in shown
    assert "P(either" not in shown
    assert "P(tub=no" not in shown


def test_a_ranking_among_some():
    asia = Engine(bnq.load("asia"))
    whole = dict(asia.rank("lung", "smoke=yes").ranking)
    some = asia.rank("lung", "smoke=yes", among="dysp, xray, smoke").ranking
    assert dict(some) == approx({name: whole[name] for name in ("xray", "dysp")})
