"""Elimination must agree with enumeration, whichever of its paths a problem takes."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

from benchmarks.shapes import noisy_layers
from bnq import Engine, ImpossibleEvidenceError, exact
from bnq.exact import grouping, inference, job, simplify, solver, standing
from bnq.exact.kernel import arena, passes, semirings, tiles
from bnq.exact.maximising import diffusion
from bnq.exact.planning import planner, search, slicing
from bnq.exact.planning.plan import UP_AND_DOWN, Plan
from bnq.model.factors import Factor
from bnq.runtime.budget import Budget
from tests import oracle
from tests.generators import (
    grid,
    network_from_parents,
    random_findings,
    random_markov_network,
    random_network,
    random_rows,
    seeds,
)

NETWORKS = {
    "plain": random_network,
    "noisy-max": lambda rng: random_network(rng, most=5, noisy=0.5),
    "extreme": lambda rng: random_network(rng, spread=600),
    "markov": random_markov_network,
}


def fits_once_sliced(plan, costs, memory):
    fixed = {node for scope in plan.scopes for node in scope if plan.sizes[node] == 1}
    return len(fixed) == 2 or slicing._best_to_fix(plan, costs) is None


def fits_in_stretches(plan, costs, memory):
    return len(plan.stretches) > 1 or costs is not UP_AND_DOWN or len(plan.steps) < 4


def in_stretches(plan):
    plan = plan.rebuilt()
    plan.stretches = [range(1), range(1, 3), range(3, len(plan.steps))]
    return plan


def with_room(room):
    """Only so many entries fit in the arena, and the other steps are left to NumPy."""
    return Plan.__init__, "__defaults__", (*Plan.__init__.__defaults__[:-1], room)


HEAVY = (planner, "_LIGHT_SECONDS", -1)
# For each path: a function that only it calls, and the settings that force small problems onto it.
PATHS = {
    "standing": ((standing.StandingTree, "posterior"), [(standing, "_MOST_NODES", 100)]),
    "compiled": ((arena.ArenaRun, "run_steps"), []),
    "matmul": ((passes, "_transposed"), [with_room(0)]),
    "mixed": ((passes, "_transposed"), [with_room(300)]),
    "checkpoints": (
        (slicing, "with_checkpoints"),
        [
            with_room(300),
            (Plan, "fits", fits_in_stretches),
            (slicing, "with_checkpoints", in_stretches),
        ],
    ),
    "grouped": (
        (grouping, "cheaper_apart"),
        [(solver, "_SECONDS_WORTH_SPLITTING", 0), (grouping, "_SETUP_SECONDS_PER_TABLE", -1)],
    ),
    "bounded": (
        (diffusion.DiffusionBound, "pruned"),
        [
            HEAVY,
            (diffusion, "_SECONDS_PER_ENTRY", 1e-15),
            (diffusion, "_FIRST_ROUNDS", 2),
            (diffusion, "_WORTH_TRYING", 1e12),
        ],
    ),
    "simplified": ((simplify, "Origins"), [HEAVY, (search, "_SHARE_OF_RUN", 2000)]),
    "sliced": ((job, "_run_slice"), [HEAVY, (Plan, "fits", fits_once_sliced)]),
    "long rows": ((semirings, "_max_by_terms"), [with_room(0), (semirings, "_SMALL_PRODUCT", 0)]),
    "tiled": (
        (tiles, "contract"),
        [
            (semirings, "_SMALL_PRODUCT", 0),
            with_room(0),
            (passes, "LARGEST_UNTILED", 0),
            (tiles, "TILE", 4),
            (tiles, "_LONG_LANES", 2),
        ],
    ),
}


def take_path(patch, path):
    """Returns a list that grows each time the path runs."""
    (owner, name), settings_ = PATHS[path]
    for setting in [(standing, "_MOST_NODES", 0), *settings_]:
        patch.setattr(*setting)
    original, calls = getattr(owner, name), []
    patch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    return calls


def numbers(answer):
    fields = answer.to_dict()
    values = [fields.get(key) for key in ("p", "log_p", "log_evidence")]
    values += [p for posterior in fields.get("marginals", {}).values() for p in posterior.values()]
    values += [row["p"] for row in fields.get("rows", [])]
    for best in fields.get("assignments", []):
        values += [best["log_joint"], best["p"]]
    return [math.nan if number is None else number for number in values]


def random_queries(rng, network):
    a, *rest = [network.variables[i].name for i in rng.permutation(len(network.variables))]
    event = ", ".join(random_findings(rng, network, ("=", "!=", "in", "~")))
    queries = ["P(*)", f"P({a})", "MPE()", f"MAP({', '.join([a, *rest[:2]])})"]
    if event:
        queries += [f"P({event})", f"P({a}, {event})"]
    return queries + ([f"P({a}, {rest[0]})", f"P({a} | {rest[0]})"] if rest else [])


def assert_agrees(engine, query, findings, other_form=None, method="exact"):
    """The engine is asked with `other_form`, which holds the same findings, if there is one."""
    network = engine.network
    logs = oracle.log_joint(network, findings)
    evidence = float(oracle.log_marginal(network, logs, []))
    if evidence == -np.inf:
        with pytest.raises(ImpossibleEvidenceError):
            engine.query(query, other_form or findings, method=method)
        return
    answer = engine.query(query, other_form or findings, method=method, top=3)
    close = partial(approx, rel=1e-9, abs=1e-11)
    if answer.kind == "marginals":
        for name, posterior in answer.marginals.items():
            wanted = np.exp(oracle.log_marginal(network, logs, [name]) - evidence)
            assert list(posterior.values()) == close(wanted.tolist())
        assert answer.log_evidence in (None, close(evidence))
    elif answer.kind == "assignments":
        names = list(answer.assignments[0].assignment)
        table = oracle.log_marginal(network, logs, names)
        ranked = sorted(table[table > -np.inf].tolist(), reverse=True)[:3]
        assert [best.log_joint for best in answer.assignments] == close(ranked)
        assert len({str(best.assignment) for best in answer.assignments}) == len(ranked)
        for best in answer.assignments + engine.query(query, findings, method=method).assignments:
            place = tuple(network[n].states.index(best.assignment[n]) for n in names)
            assert (best.log_joint, best.p) == close(
                (table[place], np.exp(table[place] - evidence))
            )
    else:
        event = re.findall(r"\w+(?:!?=\w+| (?:in|~) \{.*?\})", query)
        top = logs + sum(oracle.finding_logs(network, finding) for finding in event)
        for assignment, p, _ in getattr(answer, "rows", None) or [({}, answer.p, None)]:
            masks = [oracle.finding_logs(network, "=".join(pair)) for pair in assignment.items()]
            above = oracle.log_marginal(network, top + sum(masks), [])
            below = oracle.log_marginal(network, logs + sum(masks[: "|" in query]), [])
            assert p == (None if below == -np.inf else close(np.exp(above - below))), query


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", NETWORKS)
def test_every_kind_of_query(kind, path, monkeypatch):
    calls = take_path(monkeypatch, path)

    @settings(max_examples=60)
    @given(rng=seeds)
    def check(rng):
        network = NETWORKS[kind](rng)
        engine, findings = Engine(network), random_findings(rng, network)
        for query in random_queries(rng, network):
            assert_agrees(engine, query, findings)

    check()
    assert calls or (kind, path) == ("markov", "grouped")  # groups need arrows


@pytest.mark.parametrize("kind", NETWORKS)
@settings(max_examples=40)
@given(rng=seeds)
def test_the_enumeration_method(kind, rng):
    network = NETWORKS[kind](rng)
    findings = random_findings(rng, network)
    for query in random_queries(rng, network):
        assert_agrees(Engine(network), query, findings, method="enumeration")


def random_product(rng):
    """Factors over a few nodes, and their product."""
    sizes = rng.integers(1, 4, 6).tolist()
    scopes = [tuple(rng.permutation(6)[: rng.integers(0, 4)].tolist()) for _ in range(7)]
    scopes.append(tuple(sorted(set(range(6)).difference(*scopes))))
    zeros = rng.choice([0, 0.5])
    tables = [random_rows(rng, [sizes[n] for n in scope] or [1], zeros) for scope in scopes]
    return sizes, [Factor(s, t.reshape([sizes[n] for n in s])) for s, t in zip(scopes, tables)]


def summed_to(factors, sizes, scope):
    operands = [part for factor in factors for part in (factor.table, list(factor.scope))]
    return np.einsum(np.ones(sizes), list(range(len(sizes))), *operands, list(scope))


@pytest.mark.parametrize("path", ["compiled", "matmul", "mixed", "simplified", "sliced", "tiled"])
def test_gradients_and_draws(path, monkeypatch):
    calls = take_path(monkeypatch, path)

    @settings(max_examples=60)
    @given(rng=seeds)
    def check(rng):
        sizes, factors = random_product(rng)
        problem, whole = exact.product_of(factors, sizes), summed_to(factors, sizes, ())
        for zeros_stay in (False, True):
            slopes, total = exact.gradients(problem, Budget(), 4, zeros_stay)
            assert np.exp(total.log_number()) == approx(whole)
            for leaf, (logs, (scope, table, _)) in enumerate(zip(slopes, factors)):
                wanted = summed_to(factors[:leaf] + factors[leaf + 1 :], sizes, scope) / (
                    whole or 1
                )
                counts = table if zeros_stay else 1
                assert np.exp(logs) * counts == approx(wanted * counts)
        if whole:
            samples, counts = exact.draw(problem, Budget(), 4000, rng), np.zeros(sizes)
            np.add.at(counts, tuple(samples[node] for node in range(6)), 1)
            expected = 4000 * summed_to(factors, sizes, range(6)) / whole
            assert (abs(counts - expected) <= 5 * expected**0.5 + 4 * (expected > 0)).all()

    check()
    assert calls


@pytest.mark.parametrize("kind", NETWORKS)
@given(rng=seeds)
def test_a_kept_engine_gives_the_digits_of_a_new_one(kind, rng):
    network = NETWORKS[kind](rng)
    engine, queries = Engine(network), random_queries(rng, network)
    query = queries[rng.choice([1, 1, -1, rng.integers(len(queries))])]
    observed = [variable for variable in network.variables if rng.random() < 0.4]
    others = random_findings(rng, network, ("=", "!=", "~"), most=1)
    for _ in range(6):
        case = {variable.name: str(rng.choice(variable.states)) for variable in observed}
        case = {name: state for name, state in case.items() if rng.random() < 0.8}
        form = [others, case] if others else case
        assert_agrees(engine, query, others + list(map("=".join, case.items())), form)
        with suppress(ImpossibleEvidenceError):
            fresh = Engine(network).query(query, form)
            assert engine.query(query, form).to_dict() == fresh.to_dict()


def test_threads_share_an_engine(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_KEPT", 3)
    network, rng = grid(5), np.random.default_rng(0)
    asked = [
        (f"P(V{rng.integers(6)})", {f"V{n}": f"s{rng.integers(2)}" for n in (20, 22, 24)})
        for _ in range(300)
    ]
    engine = Engine(network)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda question: engine.query(*question).marginals, asked))
    assert answers == [Engine(network).query(*question).marginals for question in asked]


@given(rng=seeds)
def test_a_conflict_is_impossible_and_minimal(rng):
    network = random_network(rng)
    findings = random_findings(rng, network, ("=", "=", "!="), most=7)
    try:
        Engine(network).query("P(*)", findings)
    except ImpossibleEvidenceError as error:
        assert oracle.log_joint(network, error.conflict).max() == -np.inf
        for dropped in error.conflict:
            rest = [finding for finding in error.conflict if finding != dropped]
            assert oracle.log_joint(network, rest).max() > -np.inf


@given(seeds)
def test_effects_side_by_side(rng):
    network, findings = noisy_layers(rng, 4, 5, 3)[0], ["E0=yes", "E1=no", "C0 ~ {yes: 9, no: 1}"]
    findings = [finding for finding in [*findings, "do(C1=yes)", "C2=no"] if rng.random() < 0.6]
    results, original = [], grouping.side_by_side
    with pytest.MonkeyPatch.context() as patch:
        take_path(patch, "grouped")
        patch.setattr(grouping, "_SIDE_BY_SIDE", 2)
        patch.setattr(
            grouping, "side_by_side", lambda *job: results.append(original(*job)) or results[-1]
        )
        assert_agrees(Engine(network), "P(*)", findings)
    assert results[0]


def test_dense_causes_and_effects_are_within_reach():
    network, _, evidence = noisy_layers(np.random.default_rng(0), 60, 100, 40)
    engine = Engine(network, timeout=20)
    every = engine.query("P(*)", evidence).marginals
    assert every["E99"] == approx(engine.query("P(E99)", evidence).marginals["E99"])


def test_bounds_find_a_maximum_that_is_too_wide_to_eliminate():
    rows = np.array([[[0.99, 0.01], [0.6, 0.4]], [[0.6, 0.4], [0.3, 0.7]]])
    wide = grid(40)
    wide = wide.replace(
        variables=[v.with_table(rows[(0,) * (2 - len(v.parents))]) for v in wide.variables]
    )
    (best,) = Engine(wide).query("MPE()").assignments
    assert best.log_joint == approx(1600 * math.log(0.99))


def test_map_is_not_tied_to_variables_that_are_certain_anyway():
    chain = network_from_parents([[]] * 80 + [[n, n + 79][: 1 + bool(n)] for n in range(80)])
    certain = [v.with_table(np.array([1.0, 0])) for v in chain.variables[:80]]
    engine = Engine(chain.replace(variables=[*certain, *chain.variables[80:]]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "_by_branch_and_bound", lambda *_: None)
        (best,) = engine.query("MAP(V159 | V0=s0 or V1=s0)").assignments
    assert best.p == approx(max(engine.query("P(V159)").marginals["V159"].values()))
