import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import bnq
from bnq import BnqWarning, Engine, Network, NoisyMax, Variable
from bnq.exact import Batch
from bnq.runtime.budget import Budget
from tests.cases.helpers import (
    drawn_columns,
    joint_table,
    marginal,
    random_columns,
    restricted,
    rows_of,
)
from tests.generators import network_from_parents, random_network, seeds

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def enumerated_counts(network, columns, weights):
    joint = joint_table(network)
    tables = [restricted(network, joint, row) for row in rows_of(columns)]
    total = sum((w * t / t.sum() for w, t in zip(weights, tables) if t.any()), 0 * joint)
    return [marginal(network, total, [*v.parents, v.name]) for v in network.variables]


def rows_normalised(counts):
    return counts / counts.sum(-1, keepdims=True)


@settings(max_examples=60)
@given(rng=seeds)
def test_expected_counts_match_enumeration(every_layout, rng):
    network = random_network(rng, spread=rng.choice([1, 30]))
    columns, weights = random_columns(rng, network, 10), rng.random(10) + 0.1
    cells = [[(*network[name].states, None).index(c) for c in its] for name, its in columns.items()]
    model = Batch(network, list(map(network.nodes.number, columns)), Budget(), 10)
    expected = enumerated_counts(network, columns, weights)
    for node, table in model.expected_counts((np.array(cells, np.uint8), weights))[0].items():
        # Cases that say nothing of a table may or may not count, and add nothing to the slope.
        own = network.variables[node].table
        found, wanted = (its - its.sum(-1, keepdims=True) * own for its in (table, expected[node]))
        assert found == pytest.approx(wanted, abs=1e-10)


@settings(max_examples=30)
@given(rng=seeds)
def test_fitted_tables_are_their_own_expected_counts_plus_the_prior(rng):
    network, empty = random_network(rng, most=5), rng.choice([0, 0.25])
    columns, weights = drawn_columns(rng, network, 40, empty), rng.integers(1, 4, 40)
    blank = network.replace(
        variables=[v.with_table(rows_normalised(v.table * 0 + 1)) for v in network.variables]
    )
    fitted = bnq.fit(columns | {"_weight": weights}, blank, pseudo_count=0.5)
    for variable, counts in zip(fitted.variables, enumerated_counts(fitted, columns, weights)):
        tolerance = 1e-4 if empty else 1e-14
        assert variable.table == pytest.approx(rows_normalised(counts + 0.5), abs=tolerance)


def test_a_hidden_class_is_found_from_a_structure_without_numbers():
    sharp, flat = np.array([[0.9, 0.1], [0.15, 0.85]]), np.full((2, 2), 0.5)
    hidden = Variable("H", ("a", "b"), (), np.array([0.3, 0.7]))
    signs = [Variable(f"X{n}", ("y", "n"), ("H",), sharp) for n in range(5)]
    columns = drawn_columns(np.random.default_rng(0), Network([hidden, *signs]), 5000)
    del columns["H"]
    blank = Network([hidden.with_table(flat[0]), *[v.with_table(flat) for v in signs]])
    with pytest.warns(BnqWarning, match="No case has a value for H"):
        assert sorted(bnq.fit(columns, blank)["H"].table) == pytest.approx([0.3, 0.7], abs=0.03)
    # A network's own numbers say which state is which.
    assert bnq.fit(columns, Network([hidden, *signs]))["X0"].table == pytest.approx(sharp, abs=0.03)


@pytest.mark.parametrize("absent", [0, 2])
def test_noisy_max_parameters_are_learnt(absent):
    turn = slice(None, None, -1 if absent else 1)

    def network(first, second, leak):
        effects = tuple(np.array([[1, 0, 0], row])[:, turn] for row in (first, second))
        noisy = NoisyMax(absent, effects, np.array(leak)[turn])
        causes = [Variable(name, ("off", "on"), (), np.full(2, 0.5)) for name in "AB"]
        return Network([*causes, Variable("E", ("x", "y", "z"), ("B", "A"), noisy_max=noisy)])

    truth = network([0.2, 0.3, 0.5], [0.4, 0.5, 0.1], [0.9, 0.08, 0.02])
    columns = drawn_columns(np.random.default_rng(0), truth, 40_000, empty=0.1)
    found, wanted = (
        bnq.fit(columns, network(*[[1 / 3] * 3] * 3))["E"].distribution,
        truth["E"].distribution,
    )
    assert np.array(found.effects) == pytest.approx(np.array(wanted.effects), abs=0.02)
    assert found.leak == pytest.approx(wanted.leak, abs=0.02)
    assert found.effects[0][0, absent] == 1


def test_noisy_max_with_one_cause_and_complete_cases():
    noisy = NoisyMax(0, (np.array([[1, 0], [0.5, 0.5]]),), np.full(2, 0.5))
    cause = Variable("A", ("off", "on"), (), np.full(2, 0.5))
    network = Network([cause, Variable("E", ("no", "yes"), ("A",), noisy_max=noisy)])
    cases = {"A": ["off", "off", "on", "on"], "E": ["no", "yes"] * 2, "_weight": [90, 10, 18, 82]}
    found = bnq.fit(cases, network, pseudo_count=0)["E"].distribution
    assert [found.leak[1], found.effects[0][1, 1]] == pytest.approx([0.1, 0.8], abs=1e-4)


def test_decisions_and_utilities_are_kept():
    network = bnq.load("wildcatter")
    fitted = bnq.fit(drawn_columns(np.random.default_rng(0), network, 20_000), network)
    assert (fitted.decisions, len(fitted.utilities)) == (network.decisions, len(network.utilities))
    assert joint_table(fitted) == pytest.approx(joint_table(network), abs=0.01)


def test_log_weights_count_even_where_the_weights_underflow():
    network = network_from_parents([[]])
    cases = {"V0": ["s0", "s1", "s1"], "_weight": [0, 0, 0]}
    fitted = bnq.fit(cases | {"_log_weight": [-2000 + np.log(3), -2000, None]}, network)
    assert fitted["V0"].table == pytest.approx(rows_normalised(np.array([1.2, 0.4]) + 0.5))
    with pytest.raises(bnq.FileError, match="sum to 0"):
        bnq.fit(cases, network)
    with pytest.raises(bnq.FileError, match="row 2, column _weight: 'heavy' is no weight"):
        bnq.fit(cases | {"_weight": ["1", "heavy", "-1"]}, network)


def test_a_decimal_comma_is_read_unless_it_could_mark_thousands():
    network, cases = network_from_parents([[]]), {"V0": ["s0", "s1"]}
    fitted = bnq.fit(cases | {"_weight": ["1,5", "0,500"]}, network, pseudo_count=0)
    assert fitted["V0"].table.tolist() == [0.75, 0.25]
    with pytest.raises(bnq.FileError, match="'1,500' is no weight"):
        bnq.fit(cases | {"_weight": ["1,500", "2"]}, network)


def test_naive_bayes_points_out_a_state_that_may_mean_no_value():
    with pytest.warns(BnqWarning, match="Taken as states: X=-"):
        bnq.fit({"C": ["a", "b", "a"], "X": ["x", "-", "x"]}, naive_bayes="C")


@pytest.mark.parametrize(
    "more", [[], [("s1", None)], [("s1", None), (None, None)]], ids=["counts", "gap", "blank"]
)
@pytest.mark.parametrize("parents", [[[], [0]], [[], [0], [1]]], ids=["counting", "em"])
@pytest.mark.parametrize("pseudo_count", [None, 1])
def test_a_row_without_support_keeps_its_numbers_and_is_reported(more, parents, pseudo_count):
    network = network_from_parents(parents)
    cases = dict(zip(["V0", "V1"], zip(("s0", "s1"), *more)))
    with pytest.warns(BnqWarning, match=r"No case supports.*\n  P\(V1 \| V0=s1\)"):
        fitted = bnq.fit(cases, network, pseudo_count=pseudo_count)
    if pseudo_count:
        assert fitted["V1"].table[0] == pytest.approx([1 / 3, 2 / 3], abs=1e-5)
    assert fitted["V1"].table[1].tolist() == network["V1"].table[1].tolist()


def plant():
    states, both = ("fail", "ok"), np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]])
    inputs = [Variable(name, states, (), [0.02, 0.98]) for name in "AB"]
    copy = Variable("Lamp", states, ("Power",), np.eye(2))
    return Network([*inputs, Variable("Power", states, ("A", "B"), both), copy])


@pytest.mark.parametrize(
    ("case", "learnt"),
    [
        (("fail", "ok", "ok", "ok"), ""),
        (("fail", None, None, "fail"), ""),
        (("ok", "ok", "fail", "fail"), "Power"),
        (("ok", None, "fail", "fail"), "Power"),
        (("fail", None, "ok", "fail"), "Lamp"),
    ],
)
def test_a_certain_table_is_kept_unless_a_case_contradicts_it(case, learnt):
    network, rows = plant(), [("ok",) * 4] * 20 + [case]
    with pytest.warns(BnqWarning, match="Kept the table of"):
        fitted = bnq.fit(dict(zip(["A", "B", "Power", "Lamp"], zip(*rows))), network)
    changed = [n for n in ("Power", "Lamp") if (fitted[n].table != network[n].table).any()]
    assert changed == learnt.split()


@pytest.mark.filterwarnings("error:EM stopped")
@pytest.mark.parametrize("unlabelled", [1e3, 1e6, 1e8])
def test_em_does_not_take_a_crawl_for_convergence(unlabelled):
    cases = {
        "V0": ["s0", "s1", "s0", "s1", None, None],
        "V1": ["s0", "s0", "s1", "s1", "s0", "s1"],
        "_weight": [9, 1, 1, 9, 0.2 * unlabelled, 0.8 * unlabelled],
    }
    fitted = bnq.fit(cases, network_from_parents([[], [0]]), pseudo_count=0)
    rows = Engine(fitted).query("P(V0=s0 | V1)").rows
    assert [row.p for row in rows] == pytest.approx([0.9, 0.1], abs=1e-4)


def test_a_wide_family_with_empty_cells_is_fitted_within_memory():
    network = network_from_parents([*[[]] * 15, range(15)])
    cases = {f"V{n}": ["s0", None] for n in range(15)} | {"V15": ["s0", "s1"]}
    tracemalloc.start()
    bnq.fit(cases, network, memory="100MB", iterations=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_numcases_is_a_count():
    cases = {"IDnum": [1, 2], "NumCases": [64, 36], "V0": ["s0", "s1"]}
    fitted = bnq.fit(cases, network_from_parents([[]]), pseudo_count=0)
    assert fitted["V0"].table.tolist() == [0.64, 0.36]


@pytest.mark.parametrize(
    "states",
    [
        ("-10", "-2", "1.5", "1e1"),
        ("(-inf, -5]", "(-5, 2]", "(2, 10]", "(10, inf]"),
        ("<5", "5-9", "10-19", "20+"),
        ("2 to 5", "5 to 10", "10 to 20", ">=20"),
    ],
)
def test_numbers_and_intervals_are_sorted_by_size(states):
    network = bnq.fit({"C": ["a", "b"] * 6, "X": [*sorted(states)] * 3}, naive_bayes="C")
    assert network["X"].states == states


def test_em_says_when_it_has_not_settled_and_ignores_the_threads():
    network = network_from_parents([[], [0], [0, 1], [2]], size=3)
    columns = drawn_columns(np.random.default_rng(0), network, 300, empty=0.4)
    with pytest.warns(BnqWarning, match="EM stopped after 2 iterations"):
        one, two = (bnq.fit(columns, network, iterations=2, jobs=jobs) for jobs in (1, 2))
    assert bnq.dumps(one) == bnq.dumps(two)


def test_naive_bayes_takes_its_states_from_the_cases():
    rng = np.random.default_rng(0)
    cases = {
        "id": [f"p{n}" for n in range(60)],
        "height": rng.normal(170, 9, 60).round(1),
        "Rooms": [10.0, 2.0, np.nan] * 20,
        "colour": ["Red", *(["red", "red ", "red", "Blue", "NA", "Blue"] * 10)[1:]],
        "blank": [None] * 60,
        "Class": ["b", "a"] * 30,
    }
    left_out = r"id \(an identifier\), blank \(empty\)"
    with pytest.warns(BnqWarning, match=left_out):
        network = bnq.fit(cases, naive_bayes="class", pseudo_count=1)
    heights = ("-inf to 158.5", "158.5 to 159.2", "159.2 to 170.9", "170.9 to 180", "180 to inf")
    assert [(v.name, v.states, v.parents) for v in network.variables] == [
        ("Class", ("a", "b"), ()),
        ("height", heights, ("Class",)),
        ("Rooms", ("2", "10"), ("Class",)),
        ("colour", ("Blue", "red"), ("Class",)),
    ]
    assert network["colour"].table == pytest.approx(
        np.array([[21 / 32, 11 / 32], [1 / 22, 21 / 22]])
    )
    assert Engine(network).score(cases, "Class")["log_evidence"].null_count == 0


@pytest.mark.parametrize(
    ("cases", "options", "words"),
    [
        ({"Rain": ["true"]}, {}, "in one way"),
        ({"Rain": []}, {"network": "sprinkler"}, "no cases"),
        ({"Rain": ["true"]}, {"network": "sprinkler", "pseudo_count": -1}, "pseudo-count"),
        ({"Rain": ["true"]}, {"naive_bayes": "Rian"}, "Did you mean Rain"),
        ({"id": range(50)}, {"naive_bayes": "id"}, "is an identifier"),
    ],
)
def test_a_fit_that_cannot_be_made_is_refused(cases, options, words):
    with pytest.raises(bnq.BnqError, match=words):
        bnq.fit(cases, **options)


CAUSES = """variables:
  A: {states: [off, on], p: [0.5, 0.5]}
  B: {states: [off, on], p: [0.5, 0.5]}
  E:
    states: [none, mild, bad]
    parents: [A, B]
"""
TABLE = """    p:
      A=off, B=off: [1, 0, 0]
      A=off, B=on: [1, 0, 0]
      A=on, B=off: [0.5, 0.5, 0]
      A=on, B=on: [0.5, 0.5, 0]"""
GATE = "    p: {A=off: none, else: [0.5, 0.5, 0]}"


def with_zeros(kind):
    network = bnq.loads(CAUSES + (GATE if kind == "gate" else TABLE))
    if kind != "noisy":
        return network
    idle = np.array([1.0, 0, 0])
    noisy = NoisyMax(0, (np.array([idle, [0.5, 0.5, 0]]), np.array([idle, idle])), idle)
    return Network([*network.variables[:2], network["E"]._replace(distribution=noisy)])


@pytest.mark.parametrize("kind", ["table", "gate", "noisy"])
@pytest.mark.parametrize("gap", [[], [(None, "on", "none")]])
def test_a_zero_stays_unless_a_case_contradicts_it(kind, gap):
    rows = [("off", "on", "none"), *gap, ("on", "on", "mild"), ("on", "on", "none")] * 3

    def chances(more, given):
        fitted = bnq.fit(dict(zip("ABE", zip(*rows, *more))), with_zeros(kind))
        return [Engine(fitted).query(f"P(E={e} | {given}, B=on)").p for e in fitted["E"].states]

    assert chances([], "A=off") == [1, 0, 0]
    assert chances([], "A=on")[2] == 0
    with pytest.warns(BnqWarning, match=rf"contradict.*\n  P\(E=mild.*, row {len(rows) + 1}$"):
        _, mild, bad = chances([("off", "on", "mild")], "A=off")
    assert mild > 0.1 and bad == 0


def test_the_pseudo_count_goes_to_the_entries_that_are_possible(tmp_path):
    (tmp_path / "c.csv").write_text("A,B,E,_weight\non,on,mild,3\non,on,bad,0\n\noff,on,bad,2\n")
    with pytest.warns(BnqWarning, match=r"P\(E=bad \| A=off, B=on\), by .*line 5 \(row 3\)"):
        table = bnq.fit(tmp_path / "c.csv", with_zeros("table"), pseudo_count=1)["E"].table
    assert table[:, 1].tolist() == [[0.25, 0, 0.75], [0.2, 0.8, 0]]


WEAR = """variables:
  S:
    states: [new, worn, dead]
    start: [1, 0, 0]
    p: {S@t-1=new: [0.9, 0.1, 0], S@t-1=worn: [0, 0.8, 0.2], S@t-1=dead: dead}
  O: {states: [q, x], p: {S=new: [0.8, 0.2], S=worn: [0.5, 0.5], S=dead: [0.1, 0.9]}}"""


@pytest.mark.parametrize(
    ("states", "learnt", "words"),
    [
        ([None] * 5, [], "Kept each 0"),
        (["new", "worn", "dead", "dead", "dead"], [], "Kept each 0"),
        (["new", "worn", "dead", "worn", "dead"], [[2, 1]], r"S@t-1=dead\), by .*row 7"),
        (["new", "worn", "dead", "dead", None], [], "Kept each 0"),
        ([None, "dead", None, None, None], [[0, 2]], "sequence that starts at .*row 4"),
    ],
)
def test_zeros_stay_in_tables_over_time(states, learnt, words):
    network = bnq.loads(WEAR)
    cases = {"_sequence": [0] * 3 + [1] * 5, "S": ["new"] * 3 + states, "O": [*"qqxqqxxx"]}
    with pytest.warns(BnqWarning, match=words):
        fitted = bnq.fit(cases, network)["S"]
    assert np.argwhere((fitted.table > 0) & (network["S"].table == 0)).tolist() == learnt
    assert learnt == [[0, 2]] or fitted.timing.start[0].table.tolist() == [1, 0, 0]
