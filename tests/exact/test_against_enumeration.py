"""Elimination must agree with enumeration, whichever of its paths a problem takes."""

import math

import pytest
from hypothesis import given, settings
from pytest import approx

from bnq import Engine, ImpossibleEvidenceError
from bnq.exact import (
    arithmetic,
    folding,
    plan,
    planner,
    search,
    slicing,
    solver,
    splitting,
    tiles,
    tiny,
)
from bnq.exact.plan import UP_AND_DOWN, Plan
from tests.generators import random_findings, random_markov_network, random_network, seeds

NETWORKS = {
    "plain": random_network,
    "noisy-max": lambda rng: random_network(rng, most=5, noisy=0.5),
    "extreme": lambda rng: random_network(rng, spread=600),
    "markov": random_markov_network,
}


def fits_once_sliced(plan, pace, memory):
    fixed = {node for scope in plan.scopes for node in scope if plan.sizes[node] == 1}
    return len(fixed) == 2 or slicing._best_to_fix(plan, pace) is None


def fits_in_stretches(plan, pace, memory):
    return len(plan.stretches) > 1 or pace is not UP_AND_DOWN or len(plan.steps) < 4


def in_stretches(plan):
    plan = plan.rebuilt()
    plan.stretches = [range(1), range(1, 3), range(3, len(plan.steps))]
    return plan


PATHS = {
    "checkpoints": [(Plan, "fits", fits_in_stretches), (slicing, "with_checkpoints", in_stretches)],
    "tiny": [(tiny, "MOST_WORK", tiny.MOST_WORK)],
    "planned": [],
    "split": [(solver, "_SECONDS_WORTH_SPLITTING", 0), (splitting, "_SETUP_SECONDS_PER_TABLE", -1)],
    "simplified": [(planner, "_LIGHT_SECONDS_PER_LEAF", 0), (search, "_SECONDS_PER_LEAF", 1e-12)],
    "sliced": [(planner, "_LIGHT_SECONDS_PER_LEAF", 0), (Plan, "fits", fits_once_sliced)],
    "long rows": [(arithmetic, "_SMALL_PRODUCT", 0)],
    "tiled": [
        (arithmetic, "_SMALL_PRODUCT", 0),
        (plan, "LARGE_STEP", 0),
        (tiles, "TILE", 4),
        (tiles, "_LONG_LANES", 2),
    ],
}


def random_queries(rng, network):
    a, *rest = [network.variables[i].name for i in rng.permutation(len(network.variables))]
    event = ", ".join(random_findings(rng, network, ("=", "!=", "in", "~")))
    queries = ["P(*)", f"P({a})", "MPE()", f"MAP({', '.join([a, *rest[:2]])})"]
    queries += [f"P({event})", f"P({a}, {event})"] * bool(event)
    return queries + ([f"P({a}, {rest[0]})", f"P({a} | {rest[0]})"] if rest else [])


def numbers(answer):
    fields = answer.to_dict()
    found = [fields.get(key) for key in ("p", "log_p", "log_evidence")]
    found += [p for posterior in fields.get("marginals", {}).values() for p in posterior.values()]
    found += [row["p"] for row in fields.get("rows", [])]
    for best in fields.get("assignments", []):
        found += [best["log_joint"], best["p"]]
    return [math.nan if number is None else number for number in found]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", NETWORKS)
@settings(max_examples=60)
@given(rng=seeds)
def test_every_kind_of_query(kind, path, rng):
    network = NETWORKS[kind](rng)
    engine, findings = Engine(network), random_findings(rng, network)
    with pytest.MonkeyPatch.context() as patch:
        for setting in [(tiny, "MOST_WORK", -1), *PATHS[path]]:
            patch.setattr(*setting)
        for query in random_queries(rng, network):
            assert_agrees(engine, query, findings)


def assert_agrees(engine, query, findings):
    try:
        wanted = Engine(engine.network).query(query, findings, method="enumeration", top=3)
    except ImpossibleEvidenceError:
        with pytest.raises(ImpossibleEvidenceError):
            engine.query(query, findings)
        return
    answer = engine.query(query, findings, top=3)
    assert answer.query == wanted.query
    assert numbers(answer) == approx(numbers(wanted), rel=1e-9, abs=1e-11, nan_ok=True), query
    if answer.kind == "assignments":
        assert_assignments_have_their_values(engine, answer, findings)
        alone = engine.query(query, findings)
        assert numbers(alone) == approx(numbers(wanted)[:5], rel=1e-9, abs=1e-11, nan_ok=True)
        assert_assignments_have_their_values(engine, alone, findings)


def assert_assignments_have_their_values(engine, answer, findings):
    """Ties may come in any order, so each assignment is weighed again."""
    assert len({str(best.assignment) for best in answer.assignments}) == len(answer.assignments)
    for best in answer.assignments:
        weighed = engine.query("P(*)", [findings, best.assignment], method="enumeration")
        assert weighed.log_evidence == approx(best.log_joint, abs=1e-9)


@pytest.mark.parametrize("kind", NETWORKS)
@given(rng=seeds)
def test_a_kept_engine_takes_other_values(kind, rng):
    network = NETWORKS[kind](rng)
    engine, queries = Engine(network), random_queries(rng, network)
    query = queries[rng.choice([1, 1, -1, rng.integers(len(queries))])]
    observed = [variable for variable in network.variables if rng.random() < 0.4]
    others = random_findings(rng, network, most=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folding, "_MOST_WITH_FINDINGS", rng.choice([8, 1000]))
        for _ in range(5):
            case = {variable.name: str(rng.choice(variable.states)) for variable in observed}
            findings = [others, case] if others else case
            assert_agrees(engine, query, findings)


@given(rng=seeds)
def test_a_conflict_is_impossible_and_minimal(rng):
    network = random_network(rng)
    engine = Engine(network)
    findings = random_findings(rng, network, ("=", "=", "!="), most=7)
    try:
        engine.query("P(*)", findings)
    except ImpossibleEvidenceError as error:
        with pytest.raises(ImpossibleEvidenceError):
            engine.query("P(*)", error.conflict, method="enumeration")
        for dropped in error.conflict:
            rest = [finding for finding in error.conflict if finding != dropped]
            assert engine.query("P(*)", rest, method="enumeration").log_evidence <= 1e-9
