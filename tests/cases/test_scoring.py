import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings

import bnq
from bnq import Engine, Network, Variable
from bnq.exact.batch import circuit, scheduling
from tests import oracle
from tests.cases.helpers import (
    drawn_columns,
    joint_table,
    marginal,
    random_columns,
    restricted,
    rows_of,
)
from tests.generators import (
    grid,
    network_from_parents,
    random_findings,
    random_markov_network,
    random_network,
    seeds,
)

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def any_network(rng):
    return random_markov_network(rng) if rng.random() < 0.2 else random_network(rng, noisy=0.2)


def some_targets(rng, network):
    return rng.permutation([v.name for v in network.variables])[: rng.integers(0, 4)].tolist()


def assert_matches_queries(engine, columns, targets, findings=(), rows=None):
    scored = engine.score(columns, targets, list(findings)).to_pylist()
    for case, result in list(zip(rows_of(columns), scored))[:rows]:
        cells = {name: cell for name, cell in case.items() if cell and name not in targets}
        try:
            answer = engine.query("P(*)", [cells, *findings]).to_dict()
        except bnq.ImpossibleEvidenceError:
            assert result["log_evidence"] is None
            continue
        assert result["log_evidence"] == pytest.approx(answer["log_evidence"], rel=1e-11, abs=1e-9)
        for name in answer["marginals"].keys() & targets:
            for state, p in answer["marginals"][name].items():
                assert result[f"P({name}={state})"] == pytest.approx(p, rel=1e-8, abs=1e-300)


@settings(max_examples=60)
@given(rng=seeds)
def test_scores_match_enumeration(every_layout, rng):
    network = any_network(rng)
    columns, targets = random_columns(rng, network, 12), some_targets(rng, network)
    joint = joint_table(network)
    for case, result in zip(rows_of(columns), Engine(network).score(columns, targets).to_pylist()):
        assert result.items() >= case.items()
        table = restricted(network, joint, case, leave=targets)
        if not table.any():
            assert {result[name] for name in result.keys() - case.keys()} == {None}
            continue
        assert result["log_evidence"] == pytest.approx(math.log(table.sum()), abs=1e-10)
        for name in targets:
            posterior = marginal(network, table, [name]) / table.sum()
            found = [result[f"P({name}={state})"] for state in network[name].states]
            assert found == pytest.approx(posterior, abs=1e-12)
            assert result[f"P({name}={result[f'best({name})']})"] == max(found)


@settings(max_examples=60)
@given(rng=seeds)
def test_filled_cells_are_jointly_best(every_layout, rng):
    network = any_network(rng)
    columns, targets = random_columns(rng, network, 12), some_targets(rng, network)
    joint, filled = joint_table(network), Engine(network).score(columns, targets, fill=True)
    for case, result in zip(rows_of(columns), filled.to_pylist()):
        empty = [name for name, cell in case.items() if cell is None]
        assert all(result[name] == case[name] for name in case.keys() - empty)
        table = marginal(network, restricted(network, joint, case, leave=targets), empty)
        if table.any():
            chosen = tuple(network[name].states.index(result[name]) for name in empty)
            assert table[chosen] == pytest.approx(table.max(), rel=1e-9)
        else:
            assert all(result[name] is None for name in empty)


@settings(max_examples=40)
@given(rng=seeds)
def test_shared_findings_and_tiny_numbers(every_layout, rng):
    network = random_network(rng, spread=rng.choice([1, 1000]))
    engine, findings = Engine(network), random_findings(rng, network)
    columns, targets = random_columns(rng, network, 6), some_targets(rng, network)
    try:
        engine.query("P(*)", findings)
    except bnq.ImpossibleEvidenceError:
        with pytest.raises(bnq.ImpossibleEvidenceError):
            engine.score(columns, targets, findings)
    else:
        assert_matches_queries(engine, columns, targets, findings)


@pytest.mark.parametrize("targets", [["V0"], ["V0", "V1"]])
def test_a_possible_row_is_never_called_impossible(targets):
    rare = np.array([[1e-9, 1 - 1e-9], [2e-9, 1 - 2e-9]])
    features = [Variable(f"V{i}", ("a", "b"), ("V0",), rare) for i in range(1, 300)]
    network = Network([Variable("V0", ("a", "b"), (), np.array([0.5, 0.5])), *features])
    columns = {feature.name: ["a", "b", None] for feature in features}
    assert_matches_queries(Engine(network), columns, targets)


def test_a_wide_network_is_cheap_when_most_cells_are_known():
    network = grid(16, size=3)
    columns = drawn_columns(np.random.default_rng(0), network, 200, empty=0.15)
    assert_matches_queries(Engine(network), columns, ["V77"], rows=3)


def test_rows_with_many_empty_cells_stay_within_memory():
    network, rng = grid(8), np.random.default_rng(1)
    few, many = (drawn_columns(rng, network, n, empty) for n, empty in ((3, 0.95), (300, 0.1)))
    columns = {name: few[name] + many[name] for name in few}
    assert_matches_queries(Engine(network, memory="200KB"), columns, ["V9"], rows=6)


@pytest.mark.parametrize("targets", [["V3"], ["V3", "V40"]])
def test_a_row_that_does_not_fit_is_sliced_as_a_query_would_be(targets):
    network, cases = grid(9, size=4), {"V80": ["s0", "s1"], "V79": [None, "s2"], "V5": [None, "s0"]}
    tight, ample = (Engine(network, memory=memory) for memory in ("1MiB", "2GiB"))
    assert_matches_queries(tight, cases, targets)
    assert tight.score(cases, fill=True).columns[:3] == ample.score(cases, fill=True).columns[:3]


def test_absent_effects_of_many_causes_are_as_cheap_as_in_a_query():
    rng, states = np.random.default_rng(0), ("yes", "no")
    causes = [Variable(f"C{n}", states, (), np.array([0.1, 0.9])) for n in range(80)]
    noisy = bnq.NoisyMax(1, (np.array([[0.7, 0.3], [0, 1]]),) * 8, np.array([0.01, 0.99]))
    parents = [tuple(f"C{n}" for n in rng.choice(80, 8, replace=False)) for _ in range(60)]
    effects = [Variable(f"E{n}", states, its, None, noisy) for n, its in enumerate(parents)]
    cases = {f"E{n}": [states[n > 2], states[n < 57]] for n in range(60)}
    assert_matches_queries(Engine(Network(causes + effects)), cases, ["C0"])


def test_a_fill_that_links_too_many_cells_is_refused():
    network = network_from_parents([[]] * 30 + [[n % 30, n * 7 % 29] for n in range(1, 29)] * 4)
    with pytest.raises(bnq.BudgetError, match=r"One case is too costly.*memory"):
        Engine(network).score({f"V{n}": [None] for n in range(30, 142)}, fill=True)


def test_results_do_not_depend_on_the_threads():
    network = grid(6, size=3)
    columns = drawn_columns(np.random.default_rng(2), network, 500, empty=0.2)
    cases = pa.concat_tables([pa.table(columns)] * 150)
    one, three = (Engine(network, jobs=jobs).score(cases, ["V3", "V20"]) for jobs in (1, 3))
    assert one.num_rows == cases.num_rows
    assert one.equals(three)


def test_a_variable_with_a_thousand_states():
    network = network_from_parents([[], [0], [1]], size=1000)
    columns = drawn_columns(np.random.default_rng(3), network, 30, empty=0.3)
    assert_matches_queries(Engine(network), columns, ["V1"], rows=10)


def test_typed_columns_mean_the_states_that_they_spell():
    network = Network(
        [
            Variable("Wet", ("yes", "no"), (), np.array([0.2, 0.8])),
            Variable("Rooms", ("2", "1", "0.50"), (), np.array([0.1, 0.3, 0.6])),
        ]
    )
    frame = pd.DataFrame({"Wet": [True, False, None], "Rooms": [1.0, np.nan, 0.5]})
    expected = np.log([0.2 * 0.3, 0.8, 0.6])
    mixed = {"wet ": ["Yes", "no ", pd.NA], "ROOMS": ["1.0", float("nan"), "0.50"]}
    for cases in (frame, frame.astype("category"), frame.to_dict("records"), mixed):
        assert Engine(network).score(cases)["log_evidence"].to_pylist() == pytest.approx(expected)
    with pytest.raises(bnq.FileError, match="row 2, column Rooms: Rooms has no state '0'"):
        Engine(network).score({"Rooms": [1, 0]})


def test_a_state_wins_over_the_marks_for_no_value():
    def score(states, cells):
        network = Network([Variable("X", states, (), np.array([0.25, 0.75]))])
        return np.exp(Engine(network).score({"X": cells})["log_evidence"].to_numpy()).tolist()

    assert score(("NA", "?"), ["NA", "na", "?", ""]) == pytest.approx([0.25, 0.25, 0.75, 1])
    with pytest.raises(bnq.FileError, match="could be a state of X or no value"):
        score(("Na", "K"), ["NA"])


def test_a_decision_is_set_and_not_observed():
    network = Network(
        [
            Variable("Act", ("go", "stay"), is_decision=True),
            Variable("Luck", ("good", "bad"), (), np.array([0.9, 0.1])),
            Variable("Wet", ("yes", "no"), ("Act",), np.array([[0.7, 0.3], [0.1, 0.9]])),
        ]
    )
    cases = {"Act": ["go", None], "Wet": ["yes", None], "Luck": [None, "bad"]}
    logs = Engine(network).score(cases)["log_evidence"].to_pylist()
    assert logs == pytest.approx(np.log([0.7, 0.1]))
    with pytest.raises(bnq.FileError, match="row 2: This case depends on the decision Act"):
        Engine(network).score(cases, "Wet")
    scored = Engine(network).score({"Luck": ["bad"]}, "Wet", "Act=stay")
    assert scored["P(Wet=yes)"].to_pylist() == pytest.approx([0.1])


def test_accuracy_counts_rows_with_a_label():
    cases = {"Cloudy": ["true", "true", "false", "true"], "Rain": ["true", "false", "false", None]}
    stream = Engine(bnq.load("sprinkler")).score_stream(cases, "Rain")
    stream.to_table()
    (tally,) = stream.accuracies
    assert tally.confusion == {("true", "true"): 1, ("false", "true"): 1, ("false", "false"): 1}
    assert tally.accuracy == pytest.approx(2 / 3)
    assert tally.log_loss == pytest.approx(-np.log([0.8, 0.2, 0.8]).mean())


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        (42, "not int"),
        ({"Rain": "true"}, "must be a list"),
        ({"Rain": ["true"], "Cloudy": []}, "differ in length"),
        ({"Rain": [[1]]}, "cannot be states"),
        ({"Snow": ["true"]}, "No column is named after a variable"),
        ({"Rain": ["true"], "rain": ["true"]}, "both stand for Rain"),
    ],
)
def test_unusable_cases_are_refused(cases, words):
    with pytest.raises(bnq.BnqError, match=words):
        Engine(bnq.load("sprinkler")).score(cases, "Cloudy")


def test_an_index_that_is_also_a_column_stands_once():
    frame = pd.DataFrame({"id": [7], "Rain": ["true"]}).set_index("id", drop=False)
    scored = Engine(bnq.load("sprinkler")).score(frame).to_pandas()
    assert (list(scored.columns[:2]), list(scored.index)) == (["id", "Rain"], [7])


def test_the_keys_of_a_column_are_not_taken_for_its_cells():
    network = Network([Variable("A", ("0", "1"), (), np.array([0.3, 0.7]))])
    with pytest.raises(bnq.QueryError, match="must be a list"):
        Engine(network).score(pd.DataFrame({"A": [1, 1]}).to_dict())


@given(seeds)
@settings(max_examples=100)
def test_a_circuit_changes_nothing(rng):
    network = network_from_parents(
        [[], [0], [0, 1], [0, 2], [0, 1], [0, 3, 4]], 3, rng.integers(99), 0.6
    )
    cases = {name: rng.choice(["s0", "s1", "s2", None], 30).tolist() for name in ("V3", "V5")}
    targets = [name for name in network if rng.random() < 0.4]
    findings = random_findings(rng, network, ("=", "!=", "do", "do"), most=2)
    assume(oracle.log_joint(network, findings).max() > -np.inf)
    expected = bnq.Engine(network).score(cases, targets, findings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduling, "_BUILDING_STEP", -1)
        patch.setattr(scheduling, "_CIRCUIT_ODDS", np.inf)
        # The less likely rows are then left to the other way.
        patch.setattr(circuit, "_LEAST_LIKELIHOOD", rng.choice([1e-150, 0.1]))
        scored = bnq.Engine(network).score(cases, targets, findings)
    for name in [name for name in expected.column_names if name[0] in "Pl"]:
        assert scored[name].to_pylist() == pytest.approx(expected[name].to_pylist(), abs=1e-12)
