"""Fitting to numbers: readings of hidden states, and gates with thresholds."""

import numpy as np
import pytest
from scipy import stats

import bnq

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")

SIZE = 400
RANGES = ["", "ranges: [0, 55, 65, 120], "]
MIXTURE = """
variables:
  F: {states: [ok, bad], p: [0.5, 0.5]}
  T: {RANGES formula: "normal(if(F=ok, 50, 70), 8)"}
"""
ALARM = "  A: {states: [on, off], p: {T>60: [0.5, rest], else: [0.5, rest]}}\n"
MIXED_ALARM = """\
  A:
    states: [on, off]
    p: {T>60 and F=bad: [0.8, rest], T>60 and F=ok: [0.5, rest], else: [0.2, rest]}
"""
BY_TABLE = "variables:\n  T: {ranges: [0, 50, 120], p: [0.5, 0.5]}\n"


def network_of(text, ranges=""):
    return bnq.loads(text.replace("RANGES ", ranges))


def drawn():
    rng = np.random.default_rng(0)
    is_bad = rng.random(SIZE) < 0.3
    heat = rng.normal(np.where(is_bad, 70, 50), 8)
    return rng, is_bad, heat, rng.random(SIZE) < np.where(heat > 60, 0.5 + 0.4 * is_bad, 0.1)


def column(values, is_given=True):
    return np.where(is_given, np.asarray(values, object), None).tolist()


def densities(heat):
    return stats.norm.pdf(heat[:, None], [50, 70], 8)


def shares_by_em(likelihoods, weights=None):
    shares = np.full(2, 0.5)
    for _ in range(1000):
        joint = likelihoods * shares
        shares = np.average(joint / joint.sum(1, keepdims=True), 0, weights)
    return shares


def chances_of_on(network):
    return [row[0] for row in network["A"].distribution.rows]


@pytest.mark.parametrize("ranges", RANGES)
@pytest.mark.parametrize("share_given", [0, 0.5])
def test_mixture(ranges, share_given):
    rng, is_bad, heat, _ = drawn()
    has_state, has_heat = rng.random(SIZE) < share_given, rng.random(SIZE) < 0.9
    weights = rng.integers(0, 4, SIZE)
    cases = {"T": column(heat, has_heat), "_weight": weights}
    if share_given:
        cases["F"] = column(np.where(is_bad, "bad", "ok"), has_state)
    likelihoods = np.where(has_heat[:, None], densities(heat), 1)
    likelihoods[has_state] = np.eye(2)[is_bad[has_state].astype(int)]
    fitted = bnq.fit(cases, network_of(MIXTURE, ranges), pseudo_count=0)
    assert fitted["F"].table == pytest.approx(shares_by_em(likelihoods, weights), abs=1e-5)


def test_numbers_beside_ranges_and_sets():
    _, _, heat, _ = drawn()
    cases = {"T": [*map(str, heat), *["55 to 65"] * 50], "F": ["{ok,bad}", None] * 225}
    in_range = stats.norm.cdf(65, [50, 70], 8) - stats.norm.cdf(55, [50, 70], 8)
    fitted = bnq.fit(cases, network_of(MIXTURE, RANGES[1]), pseudo_count=0)
    expected = shares_by_em(np.vstack([densities(heat), *[in_range] * 50]))
    assert fitted["F"].table == pytest.approx(expected, abs=1e-5)


def test_readings_far_in_opposite_tails():
    text = MIXTURE + '  U: {formula: "normal(if(F=ok, 50, 70), 8)"}\n'
    cases = {"T": [9000, 9000, 9000], "U": [-9500, -9500, -8000]}
    fitted = bnq.fit(cases, network_of(text), pseudo_count=0)
    assert fitted["F"].table == pytest.approx([2 / 3, 1 / 3], abs=1e-6)


def test_a_certain_reading_outweighs_a_density():
    text = MIXTURE.replace("normal(if(F=ok, 50, 70), 8)", "if(F=ok, 0, normal(0, 0.01))")
    fitted = bnq.fit({"T": [0, 0, 0, 0.01]}, network_of(text), pseudo_count=0)
    assert fitted["F"].table == pytest.approx([0.75, 0.25])


def test_a_reading_of_a_seen_number_and_a_count():
    rng, is_bad, heat, _ = drawn()
    wear, faults = rng.normal(heat * (1 + 0.1 * is_bad), 5), rng.poisson(2 + 3 * is_bad)
    text = MIXTURE + '  W: {formula: "normal(T * if(F=ok, 1, 1.1), 5)"}\n'
    text += '  N: {formula: "poisson(if(F=ok, 2, 5))"}\n'
    likelihoods = densities(heat) * stats.poisson.pmf(faults[:, None], [2, 5])
    likelihoods *= stats.norm.pdf(wear[:, None], heat[:, None] * [1, 1.1], 5)
    fitted = bnq.fit({"T": heat, "W": wear, "N": faults}, network_of(text), pseudo_count=0)
    assert fitted["F"].table == pytest.approx(shares_by_em(likelihoods), abs=1e-5)


@pytest.mark.parametrize("text", [BY_TABLE, *[MIXTURE.replace("RANGES ", r) for r in RANGES]])
def test_gate_counts_each_case_in_its_row(text):
    _, is_bad, heat, is_on = drawn()
    cases = {"F": np.where(is_bad, "bad", "ok"), "T": heat, "A": np.where(is_on, "on", "off")}
    expected = [(is_on[rows].sum() + 1) / (rows.sum() + 2) for rows in (heat > 60, heat <= 60)]
    fitted = bnq.fit(cases, bnq.loads(text + ALARM), pseudo_count=1)
    assert chances_of_on(fitted) == pytest.approx(expected, 1e-12)


def test_gate_with_numbers_in_some_cases_and_ranges_in_others():
    cases = {
        "T": ["55", "58", "61", "90", "99", "0 to 50"],
        "A": ["on", "off", "on", "on", "off", "off"],
    }
    fitted = bnq.fit(cases, bnq.loads(BY_TABLE + ALARM), pseudo_count=0)
    assert chances_of_on(fitted) == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize("ranges", RANGES)
def test_gate_on_a_number_and_a_hidden_state(ranges):
    _, _, heat, is_on = drawn()
    shares, chances = np.full(2, 0.5), np.array([0.8, 0.5, 0.2])
    rows = np.where(heat[:, None] > 60, [1, 0], 2)
    for _ in range(3000):
        joint = (
            shares * densities(heat) * np.where(is_on[:, None], chances[rows], 1 - chances[rows])
        )
        joint /= joint.sum(1, keepdims=True)
        shares = (joint.sum(0) + 1) / (SIZE + 2)
        on = np.bincount(rows.ravel(), (joint * is_on[:, None]).ravel())
        chances = (on + 1) / (np.bincount(rows.ravel(), joint.ravel()) + 2)
    cases = {"T": heat, "A": np.where(is_on, "on", "off")}
    fitted = bnq.fit(cases, network_of(MIXTURE + MIXED_ALARM, ranges), pseudo_count=1)
    assert [*fitted["F"].table, *chances_of_on(fitted)] == pytest.approx(
        [*shares, *chances], abs=2e-4
    )


def test_a_case_that_contradicts_a_zero_of_a_gate():
    text = MIXTURE + ALARM.replace("else: [0.5, rest]", "else: [0, 1]")
    cases = {"T": [70, 71, 40, 41, 42], "A": ["on", "off", "off", "on", "off"]}
    with pytest.warns(bnq.BnqWarning, match=r"P\(A=on \| else\), by .*4"):
        fitted = bnq.fit(cases, network_of(text), pseudo_count=0)
    assert chances_of_on(fitted) == pytest.approx([1 / 2, 1 / 3])


@pytest.mark.parametrize("readings", [[-1.0], [2.0, -1.0]])
def test_an_impossible_reading_is_named(readings):
    text = MIXTURE.replace("normal(if(F=ok, 50, 70), 8)", "exponential(if(F=ok, 1, 2))")
    with pytest.raises(bnq.FileError, match=f"impossible.*{len(readings)}"):
        bnq.fit({"T": readings}, network_of(text))


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        (MIXTURE + ALARM, {"T": [70, None], "A": ["on", "off"]}),
        (MIXTURE + '  W: {formula: "normal(T, 1)"}\n', {"W": [50, 70]}),
        # The reading tells where in its range T lies, which the gate's tables cannot use.
        (
            BY_TABLE + ALARM + '  W: {formula: "normal(T, 1)"}\n',
            {"T": ["50 to 120"], "A": ["on"], "W": [55]},
        ),
    ],
)
def test_a_needed_number_that_is_missing_is_refused(text, cases):
    with pytest.raises(bnq.BudgetError, match="Give T as a number in every case"):
        bnq.fit(cases, network_of(text))


def test_rows_that_overlap_on_a_formula_are_refused():
    text = MIXTURE + ALARM.replace("else:", "T>65: [0.5, rest], else:")
    with pytest.raises(bnq.BudgetError, match=r"row 2: .* with `or`"):
        bnq.fit({"T": [61, 70], "A": ["on", "off"]}, network_of(text))
