"""`track` and `fit` over time, held to enumeration of a network that the test unrolls itself."""

import re
import warnings
from math import log

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import bnq
from bnq import Engine, Network, NoisyMax, Variable
from bnq.learning.parameters import Parameters
from bnq.model.variables import Timing
from tests import oracle
from tests.generators import random_rows, seeds

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
STATES = ("a", "b")


def random_over_time(rng):
    """A static variable, and three that may look one or two steps back."""
    zeros, variables = (
        rng.choice([0, 0.4]),
        [Variable("S", STATES, (), random_rows(rng, 2), static=True)],
    )
    for name in "ABC":
        same = tuple(v.name for v in variables if rng.random() < 0.5)
        lagged = tuple(f"{n}@t-{lag}" for n in "ABC" for lag in (1, 2) if rng.random() < 0.2 / lag)
        parents, start = tuple(rng.permutation(same + lagged).tolist()), ()
        if lagged:
            start = Variable(
                name, STATES, same[:1], random_rows(rng, [2] * (len(same[:1]) + 1), zeros)
            )
        variable = Variable(name, STATES, parents, start=start)
        if rng.random() < 0.25:
            effects = tuple(random_rows(rng, (2, 2)) for _ in parents)
            variables.append(
                variable._replace(distribution=NoisyMax(0, effects, random_rows(rng, 2)))
            )
        else:
            variables.append(variable.with_table(random_rows(rng, [2] * (len(parents) + 1), zeros)))
    return variables


def by_hand(variables, steps):
    def name(parent, step):
        base, _, lag = parent.partition("@t-")
        return base if base == "S" else f"{base}_{step - int(lag or 0)}"

    found = [variables[0]._replace(timing=Timing())]
    for step in range(steps):
        for variable in variables[1:]:
            is_early = any(name(parent, step).count("-") for parent in variable.parents)
            own = variable.timing.start if is_early else variable
            found.append(
                own._replace(
                    name=name(own.name, step),
                    parents=tuple(name(p, step) for p in own.parents),
                    timing=Timing(),
                )
            )
    return Network(found)


def drawn_log(rng, network, steps, empty=0.3):
    rows = Engine(network).sample(1, steps=steps, seed=int(rng.integers(99))).to_pydict()
    columns = [name for name in "SABC" if rng.random() < 0.5] or ["C"]
    return {
        name: [None if rng.random() < empty else cell for cell in rows[name]] for name in columns
    }


def findings(columns, steps):
    return [
        f"{n if n == 'S' else f'{n}_{t}'}={cell}"
        for n, its in columns.items()
        for t, cell in enumerate(its[:steps])
        if cell
    ]


@given(seeds)
def test_every_mode_against_enumeration(rng):
    variables, steps = random_over_time(rng), 4
    network, plain = bnq.loads(bnq.dumps(Network(variables))), by_hand(variables, steps)
    columns, target = drawn_log(rng, network, steps - 1), rng.choice([*"SABC"])
    names = [target if target == "S" else f"{target}_{t}" for t in range(steps)]
    joints = [oracle.log_joint(plain, findings(columns, t)) for t in range(steps + 1)]
    totals = [np.logaddexp.reduce(its, None) for its in joints]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bnq.exact.chain._MOST_DENSE", rng.choice([0, 600]))
        for smooth in (False, True):
            found = Engine(network).track(columns, target, smooth=smooth, ahead=1).to_pydict()
            known = [steps if smooth else t + 1 for t in range(steps)]
            expected = [
                np.exp(oracle.log_marginal(plain, joints[k], [n])[0] - totals[k])
                for k, n in zip(known, names)
            ]
            assert found[f"P({target}=a)"] == approx(expected)
            assert found["log_evidence"] == approx(np.diff(totals).tolist(), abs=1e-9)
        path = Engine(network).track(columns, [*"SABC"], path=True, ahead=1).to_pydict()
    best = findings({name: path[f"best({name})"] for name in "SABC"}, steps)
    assert oracle.log_joint(plain, best).max() == approx(joints[-1].max())
    unrolled = [finding.replace("_", "@") for finding in findings(columns, steps)]
    assert Engine(network).query(f"P({names[1].replace('_', '@')}=a)", unrolled).p == approx(
        expected[1]
    )


@given(seeds)
@settings(max_examples=30)
def test_pieces_sequences_and_gaps_change_nothing(rng):
    network = Network(random_over_time(rng))
    rows = (
        Engine(network)
        .sample(3, steps=rng.choice([5, 60]), seed=1)
        .select(["_sequence", "_step", "C"])
    )
    kept = rows.filter(rng.random(len(rows)) < 0.8).sort_by("_step")
    options = {"smooth": rng.random() < 0.5, "path": rng.random() < 0.3}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bnq.exact.chain._MOST_DENSE", rng.choice([0, 600]))
        patch.setattr("bnq.temporal.recursions._WORK_AT_ONCE", rng.choice([1, 1 << 24]))
        entries = rng.choice([50, 1 << 20])
        patch.setattr("bnq.temporal.filters.tables.ENTRIES", entries)
        together = Engine(network).track(kept, ["S", "B"], **options).to_pandas()
    for _, own in together.groupby("_sequence"):
        cells = dict(zip(own["_step"], own["C"]))
        alone = Engine(network).track(
            {"C": list(map(cells.get, range(max(cells) + 1)))}, ["S", "B"], **options
        )
        for name in [name for name in alone.column_names if name[0] in "Pl"]:
            assert own[name].tolist() == approx(alone[name].take([*cells]).to_pylist(), abs=1e-9)


@given(seeds)
@settings(max_examples=20)
def test_expected_counts_are_the_slopes_of_the_likelihood(rng):
    from bnq.data.cells import UnknownCells
    from bnq.temporal.fitting import tallied
    from bnq.temporal.log import Log

    network = Network(random_over_time(rng))
    cases = Engine(network).sample(4, steps=5, seed=1).select(["_sequence", "B", "C"])
    budget, parameters = Engine(network).budget, Parameters(network.template)
    tallies = tallied(
        network, Log(network, cases, None, None, None, UnknownCells("error"), budget), budget
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bnq.exact.chain._MOST_DENSE", rng.choice([0, 600]))
        counts = tallies.expect(parameters.written)[0] if tallies.expect else tallies.sure
    change = rng.normal(size=len(counts))
    change -= parameters.per_entry(parameters.row_sums(change * parameters.written))

    def likelihood(step):
        moved = network.with_template(
            parameters.network_with(parameters.written * (1 + step * change))
        )
        return sum(Engine(moved).track(cases)["log_evidence"].to_pylist())

    assert counts @ change == approx((likelihood(1e-5) - likelihood(-1e-5)) / 2e-5, abs=1e-4)


@pytest.mark.parametrize("most_bands", [0, 32])
def test_a_factored_belief_comes_back_from_beyond_the_range_of_a_float(monkeypatch, most_bands):
    monkeypatch.setattr("bnq.exact.chain._MOST_DENSE", 0)
    monkeypatch.setattr("bnq.exact.chain._MOST_BANDS", most_bands)
    network = bnq.loads(
        "variables:\n  S: {states: [a, b], static: true, p: [0.25, 0.75]}\n"
        "  Y: {states: [a, b], p: {S=a: [1, 1.0e-90], S=b: [1.0e-90, 1]}}"
    )
    tracked = Engine(network).track({"Y": ["a"] * 30 + ["b"] * 30}, "S", smooth=True)
    assert tracked["P(S=b)"].to_pylist() == approx([0.75] * 60)
    assert tracked["log_evidence"].to_numpy().sum() == approx(30 * log(1e-90))


def test_a_belief_comes_back_from_beyond_the_range_of_a_float():
    network = bnq.loads(
        "variables:\n  S: {states: [a, b], static: true, p: [0.5, 0.5]}\n"
        "  Y: {states: [a, b], p: {S=a: [0.9, 0.1], S=b: [0.1, 0.9]}}"
    )
    found = Engine(network).track({"Y": ["a"] * 20_000 + ["b"] * 20_001}, "S")
    assert found["P(S=b)"][-1].as_py() == approx(0.9)
    assert found["log_evidence"].to_numpy().sum() == approx(20_000 * log(0.09) + log(0.5))


def test_fit_ties_the_steps():
    umbrella = bnq.load("umbrella")
    rows = Engine(umbrella).sample(3000, steps=20, seed=1)
    for cases, slack in ((rows, 0.02), (rows.drop_columns("Rain"), 0.06)):
        fitted = bnq.loads(bnq.dumps(bnq.fit(cases, umbrella)))
        assert fitted["Rain"].table == approx(umbrella["Rain"].table, abs=slack)
        assert fitted["Rain"].timing.start[0].table == approx([0.5, 0.5], abs=slack)


def test_a_structure_needs_no_start(tmp_path):
    (tmp_path / "n.yaml").write_text("variables:\n  S: {states: [a, b], parents: [S@t-1]}")
    fitted = bnq.fit(
        {"id": [*"pqpqppr"], "S": [*"abaaaba"]}, tmp_path / "n.yaml", by="id", pseudo_count=0
    )
    assert fitted["S"].timing.start[0].table == approx([2 / 3, 1 / 3])
    assert fitted["S"].table == approx(np.array([[2 / 3, 1 / 3], [1, 0]]))


@pytest.mark.parametrize(
    ("log", "options", "status", "message"),
    [
        ("Wear\nfine\nworn\nfine\n", (), 3, "line 4 (row 3): This row cannot happen"),
        ("Wear\nfine\nworn\nfine\n", ("--smooth",), 3, "line 4"),
        ("Load\nlight\n\nheavy\n", (), 2, "line 3: This empty line"),
        ("t,Load\n0,light\n2,light\n2,heavy\n", ("--step", "t"), 2, "line 4 (row 3): The step 2"),
        ("t,Load\n0.5,light\n", ("--step", "t"), 2, "is no step"),
        ("t,Load\n1700000000000,light\n", ("--step", "t"), 4, "count the steps from 0"),
        ("Load\nlight\n", ("--by", "id"), 2, "no column 'id'"),
        ("Load\nlight\n", ("--memory", "100"), 4, "The joint belief over Quality, Load, Wear"),
    ],
)
def test_faulty_logs(bnq_cli, tmp_path, log, options, status, message):
    (tmp_path / "log.csv").write_text(log)
    result = bnq_cli("track", "wear", "log.csv", "-t", "Wear", *options)
    assert (result.exit_code, message in result.stderr) == (status, True)


def test_the_terminal_shows_a_chart(bnq_cli, tmp_path):
    (tmp_path / "log.csv").write_text("\nVibration\n" + "1.5\n" * 9 + "7.5\n" * 9 + "\n\n")
    shown = bnq_cli(
        "track", "wear", "log.csv", "-t", "Wear", "-g", "Quality=poor", "--format", "table"
    )
    assert re.search("fine +█{9} ", shown.stdout)


@given(seeds)
def test_xdsl_keeps_a_network_over_time(rng):
    network = Network(random_over_time(rng), steps=4)
    with warnings.catch_warnings(action="ignore"):
        copy = bnq.loads(bnq.dumps(network, "xdsl"))
    for name, posterior in Engine(network).query("P(*)").marginals.items():
        assert Engine(copy).query(f"P({name})").marginals[name] == approx(posterior)
