"""Intervals against finite differences, on networks whose covariances are made up."""

import numpy as np
import pytest
from scipy import stats

import bnq
from bnq.analysis.uncertainty.numbers import checksum, fitted_numbers, with_fitted_numbers
from bnq.model.provenance.fitted import FitStatistics, Provenance

TABLES = """
variables:
  A: {states: [a, b, c], p: [0.2, 0.5, 0.3]}
  N: {values: [0, 2, 7], p: {A=a: [0.6, 0.3, 0.1], else: [0.2, 0.3, 0.5]}}
  B: {states: [yes, no], p: {A=a: [0.7, 0.3], A=b: [0.4, 0.6], A=c: [0.1, 0.9]}}
  G: {states: [on, off], p: {B=yes or N=7: [0.8, 0.2], else: [0.3, 0.7]}}
  O:
    states: [yes, no]
    absent: no
    noisy_max: {B=yes: [0.6, 0.4], G=on: [0.5, 0.5], leak: [0.1, 0.9]}
"""
NUMBERS = """
variables:
  X: {ranges: [0, 10, 20, 40], p: [0.3, 0.4, 0.3]}
  T: {states: [yes, no], p: {X=0 to 10: [0.2, 0.8], X=10 to 20: [0.5, 0.5], else: [0.7, 0.3]}}
  Y: {formula: "normal(1 + 0.5 * X + 0.3 * max(X - 15, 0) + 3 * (T=yes), 2)"}
  High: {states: [yes, no], p: {Y>12: [0.9, 0.1], else: [0.2, 0.8]}}
"""
MIXTURE = """
variables:
  S: {states: [a, b], p: [0.3, 0.7]}
  Y: {formula: "normal(if(S=a, 2, 5), if(S=a, 1, 1.5))"}
"""


def with_covariances(network, size=0.01, shared=0):
    """Also a root of the covariance of all the fitted numbers, as shifts for each variable."""
    rng, variables, shifts = np.random.default_rng(1), [], [{} for _ in range(shared)]
    for variable in network.variables:
        numbers = fitted_numbers(variable)
        root = rng.normal(size=(3 + shared, len(numbers))) * size * numbers
        if not variable.gives_number:
            by_row = root.reshape(len(root), -1, len(variable.states))
            by_row -= numbers.reshape(by_row.shape[1:]) * by_row.sum(2, keepdims=True)
        statistics = FitStatistics(covariance_root=root[:3], checksum=checksum(variable))
        if shared:
            statistics = statistics._replace(replicates=root[3:])
        variables.append(variable.with_statistics(statistics))
        shifts += [{variable.name: row} for row in root[:3]]
        for shift, row in zip(shifts, root[3:]):
            shift[variable.name] = row
    return network.replace(variables=variables, fitted=Provenance("fit", rows=10**6)), shifts


def shifted(network, shift, step):
    variables = [
        with_fitted_numbers(v, fitted_numbers(v) + step * shift[v.name]) if v.name in shift else v
        for v in network.variables
    ]
    return network.replace(variables=variables, fitted=None)


def numbers_in(answer):
    return [answer.value] if answer.kind == "arithmetic" else [n for n, _ in answer.estimates()]


def sds_by_differences(network, shifts, query, step=1e-3, **options):
    slopes = [
        np.subtract(
            *[
                numbers_in(bnq.Engine(shifted(network, shift, s)).query(query, **options))
                for s in (step, -step)
            ]
        )
        / (2 * step)
        for shift in shifts
    ]
    return np.sqrt(np.square(slopes).sum(0))


def sds_in(answer):
    intervals = answer.data_interval
    if isinstance(intervals, dict):
        intervals = [pair for by_state in intervals.values() for pair in by_state.values()]
    pairs = [pair for pair in intervals if pair] if isinstance(intervals, list) else [intervals]
    return np.diff(pairs)[:, 0] / (2 * stats.norm.ppf(0.975))


@pytest.mark.parametrize("shared", [0, 4])
@pytest.mark.parametrize(
    "query",
    [
        "P(B=yes)",
        "P(A | O=yes)",
        "P(* | G=on)",
        "P(A, B | O)",
        "P(O=yes | A)",
        "P(A=a or G=on | O=no, B ~ {yes: 0.3, no: 0.9})",
        "P(O=yes | do(B=yes))",
        "P(O=yes | do(B ~ {yes: 0.2, no: 0.8}))",
        "E(N + 3 * (B=yes) | O=yes)",
        "E(N | G)",
        "P(O=yes | do(B=yes)) - P(O=yes | do(B=no))",
        "log(P(O=yes | A=a) / P(O=yes)) * E(N)",
    ],
)
def test_an_interval_from_tables_follows_the_slopes(query, shared):
    network, shifts = with_covariances(bnq.loads(TABLES), shared=shared)
    answer = bnq.Engine(network).query(query)
    assert sds_in(answer) == pytest.approx(sds_by_differences(network, shifts, query), rel=0.02)


def test_many_posteriors_share_replicates():
    network, shifts = with_covariances(_chain(14), shared=2)
    answer = bnq.Engine(network).query("P(* | V13=a)")
    assert len(answer.estimates()) > 32
    expected = sds_by_differences(network, shifts, "P(* | V13=a)")
    assert sds_in(answer) == pytest.approx(expected, rel=0.01)


def _chain(length):
    rng = np.random.default_rng(2)
    variables = [bnq.Variable("V0", ["a", "b", "c"], (), np.full(3, 1 / 3))]
    for n in range(1, length):
        table = rng.dirichlet([2, 2, 2], 3)
        variables.append(bnq.Variable(f"V{n}", ["a", "b", "c"], [f"V{n - 1}"], table))
    return bnq.Network(variables)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        (NUMBERS, "E(Y | X=25, T=yes)"),
        (NUMBERS, "P(Y>14 | X=18)"),
        (NUMBERS, "P(T | X=12, Y=9)"),
        (NUMBERS, "Q(0.9, Y | X=25, T=no)"),
        (NUMBERS, "E(Y | X=25, T=yes) - E(Y | X=25, T=no) + P(T=yes | X=25)"),
        (NUMBERS, "E(Y | do(T=yes)) - E(Y | do(T=no))"),
        (MIXTURE, "P(S | Y=3)"),
        (MIXTURE, "E(Y | S)"),
    ],
)
def test_an_exact_answer_about_numbers_follows_the_slopes(text, query):
    network, shifts = with_covariances(bnq.loads(text), shared=2)
    answer = bnq.Engine(network).query(query)
    assert answer.exact
    # A quantile's interval follows the curve of the distribution, and not only its slope.
    tolerance = 0.05 if query.startswith("Q") else 0.02
    expected = sds_by_differences(network, shifts, query)
    assert sds_in(answer) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(
    "query",
    [
        "E(Y | High=yes) - E(Y | High=no)",
        "P(Y>15)",
        "P(Y>33)",
        "P(High | T=yes)",
        "E(X | High=yes)",
        "E(X | Y=20)",
        "Q(0.5, Y)",
    ],
)
def test_a_simulated_answer_follows_the_slopes(query):
    network, shifts = with_covariances(bnq.loads(NUMBERS), size=0.02)
    answer = bnq.Engine(network).query(query, n=40_000)
    assert not answer.exact
    expected = sds_by_differences(network, shifts, query, step=1, n=40_000)
    assert sds_in(answer) == pytest.approx(expected, rel=0.2)


def test_each_row_of_a_histogram_has_an_interval():
    network, _ = with_covariances(bnq.loads(MIXTURE))
    engine = bnq.Engine(network)
    answer = engine.query("P(Y)")
    cuts, intervals = answer.summaries["Y"].cuts, list(answer.data_interval["Y"].values())
    alone = engine.query(f"P({cuts[2]} <= Y < {cuts[3]})").data_interval
    assert intervals[3] == pytest.approx(alone, rel=1e-3)


def test_all_steps_over_time_err_together():
    network = bnq.loads(
        "variables:\n  X: {states: [a, b], start: a, p: {X@t-1=a: [0.9, 0.1], X@t-1=b: b}}"
    )
    root = np.array([[0.01, -0.01, 0, 0]])
    statistics = FitStatistics(covariance_root=root, checksum=checksum(network["X"]))
    network = network.replace(
        variables=[network["X"].with_statistics(statistics)], fitted=Provenance("fit", rows=900)
    )
    answer = bnq.Engine(network).query("P(X@5=a)")
    assert sds_in(answer) == pytest.approx([5 * 0.9**4 * 0.01], rel=0.01)


def test_score_gives_the_interval_of_each_row_s_query():
    network, _ = with_covariances(bnq.loads(TABLES), shared=2)
    engine = bnq.Engine(network)
    rows = engine.score({"O": ["yes", None], "A": ["a", "b"]}, "B", interval=True).to_pylist()
    for row, query in zip(rows, ["P(B=yes | O=yes, A=a)", "P(B=yes | A=b)"]):
        ends = row["low(B=yes)"], row["high(B=yes)"]
        assert ends == pytest.approx(engine.query(query).data_interval, abs=1e-4)


def test_score_gives_an_interval_for_a_mean():
    engine = bnq.Engine(with_covariances(bnq.loads(NUMBERS))[0])
    (row,) = engine.score({"X": [25.0], "T": ["yes"]}, "Y", interval=True).to_pylist()
    expected = engine.query("E(Y | X=25, T=yes)").data_interval
    assert (row["low(Y)"], row["high(Y)"]) == pytest.approx(expected, abs=2e-3)


def test_numbers_that_were_edited_count_as_certain():
    network, _ = with_covariances(bnq.loads(MIXTURE))
    edited = bnq.loads(bnq.dumps(network).replace("[0.3, 0.7]", "[0.4, 0.6]"))
    with pytest.warns(bnq.BnqWarning, match="S was edited"):
        assert bnq.Engine(edited).query("P(S=a)").data_interval is None
    assert bnq.Engine(bnq.loads(bnq.dumps(network))).query("P(S=a)").data_interval
