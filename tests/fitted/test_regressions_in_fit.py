"""Numeric children in `fit`: whole, with gaps, below hidden states and over time."""

import numpy as np
import pytest
from scipy import optimize, stats

import bnq
from bnq.analysis.uncertainty.numbers import fitted_numbers

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")

CONFOUNDED = "X: {}, T: {parents: [X]}, Y: {parents: [X, T]}"
MIXTURE = "Z: {states: [low, high]}, Y: {parents: [Z]}"
CHAIN = "Z: {states: [low, high], parents: [Z@t-1]}"
EFFECT = "E(Y | do(T=yes)) - E(Y | do(T=no))"


@pytest.fixture
def written(tmp_path):
    def structure(variables, more=""):
        path = tmp_path / "structure.yaml"
        path.write_text(f"variables: {{{variables}}}\n{more}")
        return path

    return structure


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def confounded(rng, size):
    x = rng.normal(40, 10, size)
    treated = rng.random(size) < 1 / (1 + np.exp(-(x - 40) / 10))
    y = 0.5 * x + 3 * treated + rng.normal(0, 2, size)
    return {"X": x, "T": np.where(treated, "yes", "no"), "Y": y}


def autoregression(rng, size, slopes=0.9):
    series = np.full(size, 20.0)
    for step, slope in enumerate(np.broadcast_to(slopes, size)[1:], 1):
        series[step] = 20 + slope * (series[step - 1] - 20) + rng.normal()
    return series


def holed(rng, cells, chance):
    is_empty = rng.random(len(cells)) < chance
    return np.where(is_empty, np.nan if cells.dtype == float else None, cells)


def mean(network, query):
    return bnq.Engine(network).query(query).mean


def error(answer):
    return np.ptp(answer.data_interval) / 3.92


def test_whole_cases_give_least_squares(written, rng, tmp_path):
    cases = confounded(rng, 500)
    network = bnq.fit(cases, written(CONFOUNDED))
    design = np.c_[np.ones(500), cases["X"], cases["T"] == "yes"]
    slopes, (squares,), *_ = np.linalg.lstsq(design, cases["Y"])
    effect = bnq.Engine(network).query(EFFECT)
    assert effect.value == pytest.approx(slopes[2], abs=0.02)
    expected = np.sqrt(squares / 497 * np.linalg.inv(design.T @ design)[2, 2])
    assert error(effect) == pytest.approx(expected, rel=0.15)
    assert network["X"].table is not None
    assert not network["Y"].states
    bnq.save(network, tmp_path / "fitted.yaml")
    assert bnq.load(tmp_path / "fitted.yaml") == network


def test_a_discrete_child_has_rows_for_the_ranges(written, rng):
    cases = confounded(rng, 2000)
    cases["C"] = np.where(cases["Y"] + rng.normal(size=2000) > 22, "high", "low")
    network = bnq.fit(cases, written(CONFOUNDED + ", C: {parents: [Y]}"))
    assert network["Y"].gives_number
    assert network["C"].table.shape == (len(network["Y"].states), 2)
    share = np.mean(cases["C"] == "high")
    assert bnq.Engine(network).query("P(C=high)").p == pytest.approx(share, abs=0.025)


def test_many_numeric_parents_need_no_table(written, rng):
    cases = {f"X{n}": rng.normal(size=400) for n in range(16)}
    variables = "".join(f"{name}: {{}}, " for name in cases) + f"Y: {{parents: {list(cases)}}}"
    cases["Y"] = sum(cases.values()) + rng.normal(size=400)
    assert fitted_numbers(bnq.fit(cases, written(variables))["Y"])[-1] == pytest.approx(1, abs=0.1)


def test_a_second_fit_learns_afresh_what_the_user_did_not_write(written, rng):
    structure = written(CONFOUNDED + ", W: {formula: 'normal(2 * Y, 1)'}")
    first, cases = bnq.fit(confounded(rng, 300), structure), confounded(rng, 300)
    cases["Y"] += 100
    cases["W"] = cases["Y"]
    second = bnq.fit(cases, first)
    assert mean(second, "E(Y | X=40, T=no)") == pytest.approx(120, abs=0.6)
    assert second["W"].distribution == first["W"].distribution
    assert bnq.fit(cases, first, keep="Y")["Y"].distribution == first["Y"].distribution
    with pytest.raises(bnq.BnqError, match="no formula to keep"):
        bnq.fit(cases, structure, keep="Y")


def test_folds_forget_a_fitted_formula(written, rng):
    cases = {f"X{n}": rng.normal(size=60) for n in range(12)}
    variables = "".join(f"{name}: {{}}, " for name in cases) + f"Y: {{parents: {list(cases)}}}"
    cases["Y"] = rng.normal(size=60)
    network = bnq.fit(cases, structure := written(variables))
    judged = bnq.validate(cases, "Y", network=network, folds=3)
    assert judged.rmse == pytest.approx(bnq.validate(cases, "Y", network=structure, folds=3).rmse)
    assert judged.rmse > judged.baseline["rmse"]
    with pytest.raises(bnq.BnqError, match="seen every fold"):
        bnq.validate(cases, "Y", network=network, folds=3, keep="Y")


def test_gaps_that_depend_on_the_child_leave_the_slope_right(written, rng):
    x = rng.normal(size=3000)
    y = x + rng.normal(size=3000)
    gapped = holed(rng, x, np.where(y > 0, 0.8, 0.05))
    network = bnq.fit({"X": gapped, "Y": y}, written("X: {}, Y: {parents: [X]}"))
    is_whole = ~np.isnan(gapped)
    assert np.polyfit(x[is_whole], y[is_whole], 1)[1] < -0.25
    assert mean(network, "E(Y | X=0)") == pytest.approx(0, abs=0.08)
    assert mean(network, "E(Y | X=1)") == pytest.approx(1, abs=0.12)
    assert mean(network, "E(X)") == pytest.approx(0, abs=0.08)


def test_gaps_widen_an_interval_less_than_dropping_their_rows(written, rng):
    cases, structure = confounded(rng, 1000), written(CONFOUNDED)
    gapped = cases | {"X": holed(rng, cases["X"], 0.4), "T": holed(rng, cases["T"], 0.4)}
    rows = ~np.isnan(gapped["X"]) & gapped["T"].astype(bool)
    dropped = {name: cells[rows] for name, cells in cases.items()}
    whole, filled, few = (
        bnq.Engine(bnq.fit(table, structure)).query(EFFECT) for table in (cases, gapped, dropped)
    )
    assert 1.2 * error(whole) < error(filled) < 1.05 * error(few)
    assert filled.value == pytest.approx(3, abs=3 * error(filled))


@pytest.mark.parametrize("kind", ["count", "amount"])
def test_a_gap_in_a_count_or_an_amount_is_filled_in_kind(written, rng, kind):
    x = rng.normal(size=1000)
    middle = rng.poisson(np.exp(0.5 + 0.5 * x)).astype(float)
    if kind == "amount":
        middle = (rng.random(1000) < 0.6) * rng.lognormal(0.5 * x, 0.5)
    cases = {"X": x, "M": holed(rng, middle, 0.3), "Y": 2 * middle + rng.normal(size=1000)}
    network = bnq.fit(cases, written("X: {}, M: {parents: [X]}, Y: {parents: [M]}"))
    assert bnq.Engine(network).query("P(M<=0)").p == pytest.approx(np.mean(middle == 0), abs=0.04)
    assert mean(network, "E(Y | do(M=2))") == pytest.approx(4, abs=0.2)


def test_a_gate_and_a_written_formula_tell_of_a_gap(written, rng):
    cases = confounded(rng, 800)
    cases["G"] = np.where(rng.random(800) < np.where(cases["Y"] > 22, 0.9, 0.2), "on", "off")
    cases["W"] = cases["Y"] + rng.normal(size=800)
    cases["Y"] = holed(rng, cases["Y"], np.where(cases["W"] > 22, 0.7, 0.1))
    gate = "G: {states: [on, off], p: {Y>22: [0.5, 0.5], else: [0.4, 0.6]}}"
    network = bnq.fit(cases, written(f"{CONFOUNDED}, {gate}, W: {{formula: 'normal(Y, 1)'}}"))
    assert fitted_numbers(network["G"])[::2] == pytest.approx([0.9, 0.2], abs=0.06)
    assert mean(network, "E(Y | X=50, T=yes)") == pytest.approx(28, abs=0.4)


@pytest.mark.parametrize("seed", range(5))
def test_gaps_leave_a_tight_relation_tight(written, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(40, 10, 300)
    cases = {"X": holed(rng, x, 0.3), "Y": 2 * x + rng.normal(0, 0.2, 300)}
    network = bnq.fit(cases, written("X: {}, Y: {parents: [X]}"))
    assert bnq.Engine(network).query("E(Y | X=40)").sd == pytest.approx(0.2, abs=0.04)


def test_a_set_of_states_is_shared_by_what_the_number_says(written, rng):
    groups = rng.choice(["a", "b", "c"], 600)
    y = 10.0 * (groups == "b") + rng.normal(size=600)
    cells = np.where((groups != "c") & (rng.random(600) < 0.5), "{a,b}", groups)
    network = bnq.fit({"G": cells, "Y": y}, written("G: {}, Y: {parents: [G]}"))
    shares = [np.mean(groups == state) for state in "abc"]
    assert network["G"].table == pytest.approx(shares, abs=0.01)


def test_a_noisy_or_shares_a_gap_with_a_regression(written, rng):
    is_on = rng.random(2000) < 0.4
    fails = (is_on & (rng.random(2000) < 0.7)) | (rng.random(2000) < 0.1)
    cases = {
        "G": holed(rng, np.where(is_on, "on", "off"), 0.4),
        "F": np.where(fails, "yes", "no"),
        "Y": 2 * is_on + rng.normal(size=2000),
    }
    causes = "{states: [yes, no], absent: no, noisy_max: {G=on: [0.5, 0.5], leak: [0.5, 0.5]}}"
    engine = bnq.Engine(bnq.fit(cases, written(f"G: {{}}, Y: {{parents: [G]}}, F: {causes}")))
    chances = [engine.query(f"P(F=yes | G={state})").p for state in ("on", "off")]
    assert chances == pytest.approx([0.73, 0.1], abs=0.035)


def test_a_parent_may_be_a_formula_with_no_column(written, rng):
    x = rng.lognormal(size=300)
    cases = {"X": x, "Y": 3 * np.log(x) + rng.normal(size=300)}
    structure = written("X: {}, L: {formula: log(X)}, Y: {parents: [L]}")
    slope = np.polyfit(np.log(x), cases["Y"], 1)[0]
    assert fitted_numbers(bnq.fit(cases, structure)["Y"])[1] == pytest.approx(slope, abs=0.01)
    with pytest.raises(bnq.BnqError, match="Give X in every case"):
        bnq.fit(cases | {"X": holed(rng, x, 0.1)}, structure)


def test_a_mixture_is_at_the_peak_with_its_curvature(written, rng):
    y = np.where(rng.random(800) < 0.4, rng.normal(3, 1, 800), rng.normal(0, 1, 800))

    def loss(point):
        share, low, low_sd, high, high_sd = point
        densities = stats.norm.pdf(y[:, None], [low, high], [low_sd, high_sd])
        return -np.log(densities @ [1 - share, share]).sum()

    peak = optimize.minimize(loss, [0.4, 0, 1, 3, 1], method="Nelder-Mead", tol=1e-7)
    steps = 1e-3 * np.eye(5)
    curvature = [
        [(loss(peak.x + a + b) - loss(peak.x + a - b)) / 2e-6 for a in steps] for b in steps
    ]
    curvature = np.array(curvature) - [(loss(peak.x + b) - loss(peak.x - b)) / 2e-6 for b in steps]
    errors = np.sqrt(np.linalg.inv((curvature + curvature.T) / 2).diagonal())
    network = bnq.fit({"Y": y}, written(MIXTURE))
    assert network.fitted.log_likelihood == pytest.approx(-peak.fun, abs=0.01)
    answer = bnq.Engine(network).query("E(Y | Z=high)")
    assert answer.mean == pytest.approx(peak.x[3], abs=0.01)
    assert error(answer) == pytest.approx(errors[3], rel=0.15)
    assert error(bnq.Engine(network).query("P(Z=high)")) == pytest.approx(errors[0], rel=0.15)


def test_crossing_lines_are_told_apart(written, rng):
    x = rng.normal(size=400)
    y = np.where(rng.random(400) < 0.5, 2, -2) * x + rng.normal(0, 0.5, 400)
    network = bnq.fit({"X": x, "Y": y}, written("X: {}, Z: {states: [a, b]}, Y: {parents: [Z, X]}"))
    means = sorted(mean(network, f"E(Y | X=1, Z={state})") for state in "ab")
    assert means == pytest.approx([-2, 2], abs=0.2)


def test_a_rare_state_far_away_is_found(written, rng):
    y = np.append(rng.normal(0, 1, 990), rng.normal(100, 1, 10))
    assert mean(bnq.fit({"Y": y}, written(MIXTURE)), "E(Y | Z=high)") == pytest.approx(100, abs=1)


def test_no_state_shrinks_onto_one_value(written, rng):
    y = np.append(rng.normal(0, 1, 60), np.full(40, 5.0))
    with pytest.warns(bnq.BnqWarning, match="shrank"):
        network = bnq.fit({"Y": y}, written(MIXTURE))
    assert 0.1 < bnq.Engine(network).query("E(Y | Z=high)").sd < 1


def test_written_chances_say_which_state_is_which(written, rng):
    y = np.append(rng.normal(5, 1, 270), rng.normal(0, 1, 30))
    network = bnq.fit({"Y": y}, written("Z: {states: [ok, bad], p: [0.9, 0.1]}, Y: {parents: [Z]}"))
    assert mean(network, "E(Y | Z=ok)") == pytest.approx(5, abs=0.3)


def test_an_autoregression_is_followed_exactly(written, rng):
    series = autoregression(rng, 1500)
    network = bnq.fit({"X": series}, written("X: {parents: [X@t-1]}"))
    slope, intercept = np.polyfit(series[:-1], series[1:], 1)
    tracked = bnq.Engine(network).track({"X": [30, None, None]}, "X", method="exact")
    forecast = intercept + slope * (intercept + slope * 30)
    assert tracked["mean(X)"][2].as_py() == pytest.approx(forecast, abs=0.02)
    assert mean(network, "E(X@0)") == pytest.approx(series.mean(), abs=0.01)
    logs = bnq.Engine(network).track({"X": series}, "X")["log_evidence"].to_numpy()
    assert network.fitted.log_likelihood == pytest.approx(logs.sum(), abs=0.05)


def test_a_gate_and_a_written_formula_below_an_autoregression(written, rng):
    series = autoregression(rng, 1000)
    alarms = np.where(rng.random(1000) < np.where(series > 21, 0.8, 0.1), "on", "off")
    gate = "G: {states: [on, off], p: {X>21: [0.5, 0.5], else: [0.4, 0.6]}}"
    structure = written(f"X: {{parents: [X@t-1]}}, {gate}, W: {{formula: 'normal(X, 1)'}}")
    cases = {"X": series, "G": alarms, "W": series + rng.normal(size=1000)}
    network = bnq.fit(cases, structure)
    shares = [np.mean(alarms[rows] == "on") for rows in (series > 21, series <= 21)]
    assert fitted_numbers(network["G"])[::2] == pytest.approx(shares, abs=0.01)
    logs = bnq.Engine(network).track(cases, "X")["log_evidence"].to_numpy()
    assert network.fitted.log_likelihood == pytest.approx(logs.sum(), abs=0.05)


def test_a_log_with_no_two_neighbouring_steps(written, rng):
    steps = np.cumsum(rng.integers(2, 4, 800)) - 2
    cases = {"_step": steps, "X": autoregression(rng, steps[-1] + 1)[steps]}
    network = bnq.fit(cases, written("X: {parents: [X@t-1]}"))
    assert fitted_numbers(network["X"])[1:] == pytest.approx([0.9, 1], abs=0.08)


def test_many_short_sequences_teach_the_start(written, rng):
    series = np.concatenate([autoregression(rng, 6) for _ in range(200)])
    series[::6] += rng.normal(0, 0.1, 200)
    cases = {"_sequence": np.arange(200).repeat(6), "X": holed(rng, series, 0.1)}
    network = bnq.fit(cases, written("X: {parents: [X@t-1, X@t-2]}"))
    assert bnq.Engine(network).query("E(X@0)").sd == pytest.approx(0.1, abs=0.03)
    assert mean(network, "E(X@2 | X@1=22, X@0=20)") == pytest.approx(21.8, abs=0.25)


def test_regimes_have_the_likelihood_of_the_forward_algorithm(written, rng):
    states = np.cumsum(rng.random(1000) < 0.05) % 2
    y = holed(rng, 2 * states + rng.normal(size=1000), 0.1)
    network = bnq.fit({"Y": y}, written(CHAIN + ", Y: {parents: [Z]}"))
    assert network["Z"].table.diagonal() == pytest.approx([0.95, 0.95], abs=0.03)
    laws = [bnq.Engine(network).query(f"E(Y@0 | Z@0={state})") for state in ("low", "high")]
    assert [law.mean for law in laws] == pytest.approx([0, 2], abs=0.15)
    belief, total = network["Z"].timing.start[0].table, 0.0
    for value in y:
        if not np.isnan(value):
            belief = belief * [stats.norm.pdf(value, law.mean, law.sd) for law in laws]
        total += np.log(belief.sum())
        belief = belief / belief.sum() @ network["Z"].table
    assert network.fitted.log_likelihood == pytest.approx(total, abs=0.05)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_switching_autoregression(written, rng, gaps):
    states = np.cumsum(rng.random(1000) < 0.03) % 2
    y = holed(rng, autoregression(rng, 1000, np.where(states, 0.9, -0.5)), gaps)
    network = bnq.fit({"Y": y}, written(CHAIN + ", Y: {parents: [Z, Y@t-1]}"))
    means = sorted(mean(network, f"E(Y@1 | Y@0=22, Z@1={state})") for state in ("low", "high"))
    assert means == pytest.approx([19, 21.8], abs=0.3)


@pytest.mark.parametrize(
    ("child", "more"),
    [
        ("C: {states: [a, b], p: {X>2: [0.3, 0.7], else: [0.6, 0.4]}}", ""),
        ("C: {parents: [X]}", "utilities: {U: {formula: 2 * X}}"),
        ("C: {parents: [X@t-1]}", ""),
    ],
)
def test_a_common_value_is_split_off_everywhere(written, rng, child, more):
    x = (rng.random(1000) < 0.9) * rng.normal(1, 2, 1000)
    network = bnq.fit(
        {"X": x, "C": rng.choice(["a", "b"], 1000)}, written(f"X: {{}}, {child}", more)
    )
    point = network["X"].states.index("0")
    assert network["X"].table[point] == pytest.approx(np.mean(x == 0), abs=0.01)


INSTANCES = """\
templates: {pump: {variables: {X: {}, Y: {parents: [X]}}}}
instances: {A: {template: pump}, B: {template: pump}}
"""


def two_pumps(rng, tmp_path):
    x = rng.normal(size=(2, 300))
    y = [[1], [3]] * x + rng.normal(size=x.shape)
    (tmp_path / "pumps.yaml").write_text(INSTANCES)
    return x, y, {"A.X": x[0], "B.X": x[1], "A.Y": y[0], "B.Y": y[1]}


def test_the_instances_of_a_template_share_one_regression(rng, tmp_path):
    x, y, cases = two_pumps(rng, tmp_path)
    network = bnq.loads(bnq.dumps(bnq.fit(cases, tmp_path / "pumps.yaml")))
    pooled = np.polyval(np.polyfit(x.ravel(), y.ravel(), 1), 1)
    assert mean(network, "E(A.Y | A.X=1)") == pytest.approx(pooled, abs=0.01)
    difference = bnq.Engine(network).query("E(A.Y | A.X=1) - E(B.Y | B.X=1)")
    assert difference.data_interval == pytest.approx([0, 0], abs=1e-6)


def test_instances_with_gaps_are_refused(rng, tmp_path):
    _, _, cases = two_pumps(rng, tmp_path)
    with pytest.raises(bnq.FileError, match=r"instances of pump\.Y share one regression"):
        bnq.fit(cases | {"A.X": holed(rng, cases["A.X"], 0.1)}, tmp_path / "pumps.yaml")


def test_a_chance_allows_for_a_shape_that_no_noise_has(written, rng):
    x = rng.normal(size=20_000)
    y = 0.2 * x + rng.uniform(-1, 1, len(x))
    engine = bnq.Engine(bnq.fit({"X": x, "Y": y}, written("X: {}, Y: {parents: [X]}")))
    answer, share = engine.query("P(Y<0.5)"), (y < 0.5).mean()
    assert abs(answer.p - share) > 0.03
    assert answer.data_interval[0] < share < answer.data_interval[1]
