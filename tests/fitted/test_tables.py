"""How rows are estimated, and whether their intervals hold the truth."""

import numpy as np
import pytest
from scipy import special

import bnq
from bnq import Network, Variable
from bnq.analysis.uncertainty.sources import covariance_of
from bnq.analysis.uncertainty.tables.smoothing import smooth_model
from bnq.model.distributions.noisy_max import NoisyMax

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
EFFECT = "P(Y=s1 | do(T=s1)) - P(Y=s1 | do(T=s0))"


def variable(name, parents, table):
    table = np.asarray(table, float)
    return Variable(name, [f"s{state}" for state in range(table.shape[-1])], parents, table)


def blank(network):
    return Network(
        [v.with_table(np.full(v.table.shape, 1 / len(v.states))) for v in network.variables]
    )


def cases_from(truth, rows, seed, empty_share=0.0):
    cases = bnq.Engine(truth).sample(rows, seed=seed).to_pandas().astype(str)
    return cases.mask(np.random.default_rng(seed).random(cases.shape) < empty_share)


def made_by(command, cases, truth):
    if command == "fit":
        return bnq.fit(cases, blank(truth))
    return bnq.learn(cases, require=[(p, v.name) for v in truth.variables for p in v.parents])


def confounded():
    """T has no effect on Y, and both rise with five confounders."""
    names, risk = list("ABCDE"), np.indices((3,) * 5).sum(0) * 0.4 - 2
    treated, ill = (special.expit(np.stack([-odds, odds], -1)) for odds in (risk - 1, risk - 1.5))
    roots = [variable(name, [], np.ones(3) / 3) for name in names]
    outcome = variable("Y", ["T", *names], [ill, ill])
    return Network([*roots, variable("T", names, treated), outcome])


def chain(seed):
    rng = np.random.default_rng(seed)
    shapes = {"A": ([], ()), "B": (["A"], 3), "C": (["A", "B"], (3, 3)), "D": (["C"], 3)}
    return Network([variable(n, p, rng.dirichlet([1] * 3, s)) for n, (p, s) in shapes.items()])


def error_of(answer):
    return np.ptp(answer.data_interval) / 3.92


@pytest.mark.parametrize("command", ["fit", "learn"])
def test_many_parents_invent_no_effect(command):
    truth, answers = confounded(), []
    for seed in range(30):
        answers.append(
            bnq.Engine(made_by(command, cases_from(truth, 600, seed), truth)).query(EFFECT)
        )
    values = [answer.value for answer in answers]
    assert abs(np.mean(values)) < 0.02
    assert np.mean(list(map(error_of, answers))) == pytest.approx(np.std(values), rel=0.3)


@pytest.mark.parametrize("command", ["fit", "learn"])
@pytest.mark.parametrize(("rows", "empty_share"), [(80, 0), (3000, 0), (500, 0.4)])
def test_intervals_hold_the_truth(command, rows, empty_share):
    holds = []
    for seed in range(25):
        truth = chain(seed)
        engine = bnq.Engine(made_by(command, cases_from(truth, rows, seed, empty_share), truth))
        for query in ("P(A)", "P(D)", "P(A | D=s0)", "P(C | A=s0, B=s1)"):
            answer, exact = engine.query(query), bnq.Engine(truth).query(query)
            ((name, intervals),) = answer.data_interval.items()
            holds += [
                low <= exact.marginals[name][s] <= high for s, (low, high) in intervals.items()
            ]
    assert 0.9 <= np.mean(holds) <= 0.99


@pytest.mark.parametrize("command", ["fit", "learn"])
def test_a_case_with_a_gap_is_not_counted_as_seen(command):
    truth = Network([variable("A", [], [0.5, 0.5]), variable("B", ["A"], [[0.3, 0.7], [0.6, 0.4]])])
    cases = cases_from(truth, 4000, 1)
    cases.loc[1000:, "B"] = None
    answer = bnq.Engine(made_by(command, cases, truth)).query("P(B=s0 | A=s0)")
    seen = cases["B"][:1000][cases["A"][:1000] == "s0"] == "s0"
    tolerance = 0.05 if command == "fit" else 0.3
    assert error_of(answer) == pytest.approx(seen.std() / np.sqrt(len(seen)), rel=tolerance)


@pytest.mark.parametrize("command", ["fit", "learn"])
def test_many_gaps_leave_an_effect_within_its_errors(command):
    """Few cases show the whole family, so the smooth model must be learnt from the others too."""
    truth, answers = confounded(), []
    for seed in range(12):
        cases = cases_from(truth, 1500, seed, 0.4)
        answers.append(bnq.Engine(made_by(command, cases, truth)).query(EFFECT))
    assert np.sqrt(np.mean([(answer.value / error_of(answer)) ** 2 for answer in answers])) < 1.4


@pytest.mark.parametrize("items", [2, 40])
def test_a_hidden_variable_leaves_what_is_seen_as_sure_as_it_is(items):
    rng = np.random.default_rng(0)
    children = [variable(f"X{n}", ["H"], rng.dirichlet([2] * 3, 3)) for n in range(items)]
    truth = Network([variable("H", [], np.ones(3) / 3), *children])
    cases = cases_from(truth, 1000, 1).drop(columns="H")
    engine, share = bnq.Engine(bnq.fit(cases, blank(truth))), (cases["X0"] == "s0").mean()
    binomial_error = np.sqrt(share * (1 - share) / 1000)
    assert error_of(engine.query("P(X0=s0)")) == pytest.approx(binomial_error, rel=0.1)
    assert (error_of(engine.query("P(H=s0)")) > 0.1) == (items == 2)


def test_several_starts_find_classes_that_one_can_miss():
    patterns = np.random.default_rng(3).random((8, 6)) < 0.5
    chances = np.where(patterns, 0.95, 0.05)
    children = [variable(f"X{n}", ["H"], np.c_[p, 1 - p]) for n, p in enumerate(chances)]
    truth = Network([variable("H", [], np.ones(6) / 6), *children])
    cases = cases_from(truth, 500, 1).drop(columns="H")
    best = bnq.fit(cases, truth).fitted.log_likelihood
    for seed in range(4):
        assert bnq.fit(cases, blank(truth), seed=seed).fitted.log_likelihood > best - 3


@pytest.mark.parametrize("empty_share", [0, 0.3])
def test_the_log_likelihood_is_that_of_the_cases(empty_share):
    cases = cases_from(chain(0), 200, 0, empty_share)
    network = bnq.fit(cases, blank(chain(0)))
    logs = bnq.Engine(network).score(cases)["log_evidence"].to_numpy()
    assert network.fitted.log_likelihood == pytest.approx(logs.sum(), abs=1e-3)


def test_one_case_says_little():
    cases = {"A": ["a"] + ["b"] * 400, "B": ["y"] + ["y", "n"] * 200}
    low, high = bnq.Engine(bnq.learn(cases, require=[("A", "B")])).query("P(B=y|A=a)").data_interval
    assert low < 0.25 and high > 0.9


def test_a_row_without_cases_keeps_written_numbers_or_follows_its_neighbours(tmp_path):
    doses = np.repeat([1, 2, 3, 5, 6, 7], 20)
    cases = {"Dose": doses, "Ill": np.tile(np.arange(20), 6) < np.where(doses > 5, 18, doses)}
    text = "variables:\n  Dose: {states: [1, 2, 3, 5, 6, 7, 8]}\n  Ill: {states: [true, false], %s}"
    answers = []
    for rows in ("parents: [Dose]", "p: {Dose=8: [0.1, 0.9], else: [0.5, 0.5]}"):
        (tmp_path / "n.yaml").write_text(text % rows)
        answers.append(bnq.Engine(bnq.fit(cases, tmp_path / "n.yaml")).query("P(Ill=true|Dose=8)"))
    assert answers[0].p > 0.65
    assert answers[1].p == pytest.approx(0.1) and answers[1].data_interval[1] > 0.6


def test_an_ordered_child_is_estimated_better_for_being_ordered():
    rng, errors = np.random.default_rng(0), np.zeros(2)
    means = np.indices((4, 4)).sum(0)[..., None] * 0.7 + 1.5
    table = special.softmax(-((np.arange(8) - means) ** 2) / 4, -1)
    for _ in range(10):
        counts = rng.multinomial(8, table).astype(float)
        for is_ordered in (0, 1):
            rows = smooth_model(counts, [False, False, is_ordered]).rows_for(counts)
            errors[is_ordered] += special.rel_entr(table, rows).sum()
    assert errors[1] < 0.8 * errors[0]


def test_a_certain_table_with_three_parents_survives_a_fit_with_gaps():
    roots = [variable(name, [], [0.5, 0.5]) for name in "ABC"]
    any_of_them = np.eye(2)[np.indices((2, 2, 2)).max(0)]
    truth = Network([*roots, variable("Y", list("ABC"), any_of_them)])
    cases = bnq.Engine(truth).sample(500, seed=0).to_pandas()[list("ABCY")].astype(str)
    fitted = bnq.fit(cases.mask(np.random.default_rng(0).random(cases.shape) < 0.2), truth)
    np.testing.assert_array_equal(fitted["Y"].table, any_of_them)
    assert fitted["A"].table == pytest.approx([0.5, 0.5], abs=0.08)


@pytest.mark.parametrize("is_certain", [False, True])
def test_a_table_without_cases_gets_a_smooth_model(is_certain):
    counts = np.zeros((2, 2, 2, 2))
    allowed = np.eye(2, dtype=bool)[np.indices((2, 2, 2)).max(0)] if is_certain else None
    rows = smooth_model(counts, allowed=allowed).rows_for(counts)
    np.testing.assert_allclose(rows, allowed if is_certain else 0.5)


def test_idle_causes_of_a_noisy_or_get_next_to_no_effect():
    rng, names = np.random.default_rng(0), [f"C{n}" for n in range(8)]
    cases = {name: np.where(rng.random(200) < 0.03, "s1", "s0") for name in names}
    noisy = NoisyMax(0, [np.array([[1, 0], [0.5, 0.5]])] * 8, np.array([0.5, 0.5]))
    roots = [variable(name, [], [0.5, 0.5]) for name in names]
    network = Network([*roots, Variable("Y", ["s0", "s1"], names, noisy_max=noisy)])
    fitted = bnq.fit(cases | {"Y": ["s0"] * 200}, network)
    assert max(effect[1, 1] for effect in fitted["Y"].distribution.effects) < 0.04


@pytest.fixture(scope="module")
def with_split_ranges():
    rng = np.random.default_rng(0)
    amounts = np.where(rng.random(2000) < 0.08, 0, rng.lognormal(0, 1, 2000))
    codes = rng.choice([*"abcdefgh"], 2000, p=[0.33, 0.33, 0.335, *[0.001] * 5])
    cases = {"X": amounts, "K": codes, "Y": rng.random(2000) < special.expit(amounts - 1)}
    network = bnq.learn(cases, require=[("X", "Y"), ("K", "Y")], tiers=["X,K", "Y"])
    return cases, bnq.loads(bnq.dumps(network))


def test_split_ranges_share_their_cases_and_have_uncertain_shares(with_split_ranges):
    cases, network = with_split_ranges
    assert network["Y"].notes.learnt.statistics.groups.size
    events = {"X<=0": cases["X"] == 0, "X>=3.1": cases["X"] >= 3.1, "Y=true": cases["Y"]}
    for event, holds in events.items():
        error = error_of(bnq.Engine(network).query(f"P({event})"))
        assert error == pytest.approx(holds.std() / np.sqrt(2000), rel=0.15)


def test_shifts_and_influences_are_one_matrix(with_split_ranges):
    rng = np.random.default_rng(0)
    places = np.indices((3, 4, 2, 3)) - 1
    risk = (places[0] * places[1] + places[2])[..., None] * np.arange(3) / 2
    roots = [variable(n, [], np.ones(k) / k) for n, k in zip("ABCD", risk.shape)]
    truth = Network([*roots, variable("Y", list("ABCD"), special.softmax(risk, -1))])
    cases = cases_from(truth, 1500, 0)
    named, ordered = (
        made_by("learn", frame, truth)["Y"]
        for frame in (cases, cases.assign(Y=cases["Y"].str[1].astype(int)))
    )
    assert named.notes.learnt.statistics.pairs.size
    for fitted in (named, ordered, *with_split_ranges[1].variables):
        if (
            root := covariance_of(fitted, fitted.notes.learnt.statistics).separate
        ) and fitted.states:
            normals, gradients = (rng.normal(size=(2, n)) for n in (root.size, fitted.table.size))
            shifts = root.shifts(normals)
            assert shifts @ gradients.T == pytest.approx(normals @ root.influences(gradients).T)
            assert shifts.reshape(-1, len(fitted.states)).sum(1) == pytest.approx(0, abs=1e-12)


def test_a_saved_network_gives_the_same_intervals():
    network = bnq.fit(cases_from(chain(1), 150, 1, 0.3), blank(chain(1)))
    before, after = (
        bnq.Engine(n).query("P(A=s0|D=s1)") for n in (network, bnq.loads(bnq.dumps(network)))
    )
    assert after.data_interval == pytest.approx(before.data_interval, rel=1e-9)


def test_em_that_is_stopped_far_from_its_end_gives_no_interval():
    cases = cases_from(chain(2), 500, 1, 0.5)
    with pytest.warns(bnq.BnqWarning, match="no interval"):
        network = bnq.fit(cases, blank(chain(2)), iterations=1)
    assert bnq.Engine(network).query("P(D=s0)").data_interval is None
