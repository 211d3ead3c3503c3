"""Tiny probabilities, large problems and tight budgets."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from pytest import approx

import bnq
from bnq import BudgetError, Engine, ImpossibleEvidenceError, Network, NoisyMax, Variable
from bnq.exact.kernel.semirings import LOG_SUM
from tests.generators import grid, network_from_parents, seeds

BINARY = ("yes", "no")


def sensors(rows):
    """A cause with the prior 1/4, and one sensor for each (P(yes | yes), P(yes | no))."""
    variables = [Variable("Cause", BINARY, (), np.array([0.25, 0.75]))]
    for number, row in enumerate(rows):
        variables.append(
            Variable(f"S{number}", BINARY, ("Cause",), np.array([[p, 1 - p] for p in row]))
        )
    return Engine(Network(variables)), {variable.name: "yes" for variable in variables[1:]}


def posteriors(answer):
    return np.array([list(posterior.values()) for posterior in answer.marginals.values()])


def test_findings_that_pull_far_one_way_and_then_back():
    engine, evidence = sensors([(0.9, 0.0009)] * 400 + [(0.0009, 0.9)] * 400)
    for _ in range(4):  # later calls take the folded path
        assert engine.query("P(Cause)", evidence).marginals["Cause"]["yes"] == approx(0.25)
    assert engine.query("P(*)", evidence).log_evidence == approx(400 * math.log(0.9 * 0.0009))
    assert engine.query("MPE()", evidence).assignments[0].p == approx(0.75)


def test_the_only_possible_cause_survives_however_unlikely():
    engine, evidence = sensors([(1e-100, 1)] * 30 + [(0.5, 0)])
    assert engine.query("P(Cause)", evidence).marginals["Cause"] == {"yes": 1, "no": 0}


def test_a_posterior_below_the_range_of_floats_keeps_its_logarithm():
    engine, evidence = sensors([(1e-100, 1)] * 30)
    answer = engine.query("P(Cause=yes)", evidence)
    assert (answer.p, answer.log_p) == (0, approx(math.log(1 / 3) - 3000 * math.log(10)))


@given(seeds)
def test_a_product_in_logarithms_loses_no_term(rng):
    left, right = (-rng.exponential(2000, shape) for shape in ((2, 9, 7), (2, 7, 8)))
    left[rng.random(left.shape) < 0.6] = -np.inf
    wanted = np.logaddexp.reduce(left[..., None] + right[:, None], 2)
    assert LOG_SUM.matmul(left, right) == approx(wanted)


def test_impossible_evidence_is_caught_far_from_the_target():
    engine = Engine(bnq.load("asia"))
    with pytest.raises(ImpossibleEvidenceError) as caught:
        engine.query("P(smoke | xray=yes, lung=yes, tub=no, either=no)")
    assert set(caught.value.conflict) == {"lung=yes", "either=no"}


def test_a_conflict_names_the_intervention_that_causes_it():
    with pytest.raises(ImpossibleEvidenceError) as caught:
        Engine(bnq.load("asia")).query("P(smoke | do(lung=yes), do(bronc=no), either=no)")
    assert set(caught.value.conflict) == {"do(lung=yes)", "either=no"}


def test_a_long_chain_matches_a_plain_forward_pass():
    network = network_from_parents([[node - 1] if node else [] for node in range(3000)])
    belief = network.variables[0].table
    for variable in network.variables[1:]:
        belief = belief @ variable.table
    assert posteriors(Engine(network).query("P(*)"))[-1] == approx(belief)


@pytest.mark.parametrize("query", ["P(*)", "P(V3)", "MPE()"])
def test_little_memory_costs_time_and_not_the_answer(query):
    network, evidence = grid(9, size=4), {"V80": "s0"}
    wanted = Engine(network).query(query, evidence, top=2)
    reports = []
    engine = Engine(network, memory="1MiB", progress=lambda *report: reports.append(report))
    answer = engine.query(query, evidence, top=2)
    assert ("Eliminating", 2) in [report[:2] for report in reports]  # a second slice
    if query == "MPE()":
        assert [a.assignment for a in answer.assignments] == [a[0] for a in wanted.assignments]
    else:
        assert posteriors(answer) == approx(posteriors(wanted))


def test_the_memory_budget_holds():
    network, peaks = grid(10, size=4), []
    for memory in ("2GiB", "16MiB"):
        tracemalloc.start()
        Engine(network, memory=memory, jobs=1).query("P(* | V99=s0)")
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    assert peaks[1] < 16 + 4 < peaks[0]  # tiles and plans take a few MiB more


def test_a_long_network_fits_by_working_results_out_again():
    parents = [list(range(max(0, node - 6), node, 5)) for node in range(400)]
    network = network_from_parents(parents, size=4)
    wanted = posteriors(Engine(network).query("P(* | V399=s0)"))
    engine = Engine(network, memory="2MiB", timeout=10)
    assert posteriors(engine.query("P(* | V399=s0)")) == approx(wanted)


def test_threads_do_not_change_a_digit():
    network = grid(10, size=4)
    one, three = (Engine(network, jobs=jobs).query("P(* | V99=s0)") for jobs in (1, 3))
    assert one.to_dict() == three.to_dict()


@pytest.mark.parametrize(("side", "timeout"), [(50, None), (12, 1e-5), (3, 1e-9)])
def test_too_much_work_is_refused_with_its_cost(side, timeout):
    network = grid(side, size=3)
    with pytest.raises(BudgetError, match=r"needs (about|over) .*guided"):
        Engine(network, timeout=timeout).query(f"P(V0 | V{side * side - 1}=s0)")


@pytest.mark.parametrize("method", ["exact", "enumeration"])
def test_a_huge_table_is_refused(method):
    query = f"P({', '.join(f'V{node}' for node in range(40))})"
    with pytest.raises(BudgetError, match="fewer variables"):
        Engine(grid(7)).query(query, method=method)


@pytest.mark.parametrize("method", ["exact", "enumeration"])
def test_impossible_evidence_is_named_even_past_the_budget(method):
    with pytest.raises(ImpossibleEvidenceError):
        Engine(grid(7), timeout=1e-9).query("P(* | V48 in {s0}, V48 in {s1})", method=method)


def test_an_oversized_map_is_refused():
    network = network_from_parents([[]] * 30 + [[n % 30, n * 7 % 29] for n in range(1, 29)] * 4)
    with pytest.raises(BudgetError, match="fewer variables"):
        Engine(network).query(f"MAP({', '.join(f'V{node}' for node in range(30, 142))})")


def test_enumeration_has_a_limit():
    with pytest.raises(BudgetError, match='method="exact"'):
        Engine(grid(7)).query("P(V0)", method="enumeration")


def test_many_effects_of_many_causes():
    cause = Variable("", BINARY, (), np.array([0.02, 0.98]))
    causes = [cause._replace(name=f"C{number}") for number in range(60)]
    noisy = NoisyMax(1, (np.array([[0.5, 0.5], [0, 1]]),) * 60, np.array([0.0, 1.0]))
    effect = Variable("", BINARY, tuple(cause.name for cause in causes), None, noisy)
    effects = [effect._replace(name=f"E{number}") for number in range(50)]
    answer = Engine(Network(causes + effects)).query("P(* | E0=no)")
    assert answer.marginals["C7"]["yes"] == approx(0.01 / 0.99)
    assert answer.marginals["E49"]["no"] == approx((0.985 / 0.99) ** 60)


@pytest.mark.parametrize("method", ["exact", "enumeration"])
def test_a_leak_times_an_effect_does_not_underflow(method):
    row = np.array([1, 1e-180])
    noisy = NoisyMax(1, (np.array([row, [0, 1]]),), row)
    network = Network(
        [
            Variable("A", ("yes", "no"), (), [0.25, 0.75]),
            Variable("Y", ("on", "off"), ("A",), noisy_max=noisy),
        ]
    )
    answer = Engine(network).query("P(Y=off, A=yes)", method=method)
    assert answer.log_p == pytest.approx(np.log(0.25) + 2 * np.log(1e-180))


def test_evidence_that_is_cut_off_may_be_too_wide_to_sum():
    wide = grid(40, zeros=0.1)
    alone = Variable("Alone", ("yes", "no"), (), np.array([0.3, 0.7]))
    network = Network([*wide.variables, alone])
    (case,) = Engine(wide).sample(1, seed=0).select(["V1599"]).to_pylist()
    assert Engine(network).query("P(Alone)", case).marginals["Alone"]["yes"] == approx(0.3)
