"""An intervention on a fitted network is answered only if the cases can tell its effect."""

import warnings

import numpy as np
import pytest

import bnq

pytestmark = pytest.mark.filterwarnings("ignore::bnq.errors.BnqWarning")
EFFECT = "P(Y=yes | do(T=yes))"


def coin(rng, chances):
    return rng.random(len(chances)) < chances


def named(**columns):
    return {name: np.where(cells, "yes", "no") for name, cells in columns.items()}


@pytest.fixture(scope="module")
def cases():
    """U confounds T and Y, and T acts through M. Then P(Y=yes | do(T=yes)) is 0.71."""
    rng = np.random.default_rng(0)
    u = coin(rng, np.full(20_000, 0.5))
    t = coin(rng, 0.2 + 0.6 * u)
    m = coin(rng, 0.1 + 0.8 * t)
    return named(T=t, M=m, Y=coin(rng, 0.15 + 0.4 * m + 0.4 * u))


@pytest.fixture
def fitted(tmp_path):
    def fit(cases, text, **options):
        (path := tmp_path / "network.yaml").write_text(text)
        bnq.save(bnq.fit(cases, path, **options), path)
        return bnq.load(path)

    return fit


BOW = "variables:\n  U: {states: [a, b]}\n  T: {parents: [U]}\n  Y: {parents: [T, U]}\n"
FRONT_DOOR = BOW.replace("[T, U]", "[M, U]") + "  M: {parents: [T]}\n"
WAYS = {
    "query": lambda engine: engine.query(EFFECT),
    "arithmetic": lambda engine: engine.query(f"{EFFECT} - P(Y=yes)"),
    "mapping": lambda engine: engine.query("P(*)", ["do(T=yes)", {}]),
    "at random": lambda engine: engine.query("P(Y | do(T ~ {yes: 0.5, no: 0.5}))"),
    "had": lambda engine: engine.query("P(Y | had(T=yes))"),
    "condition": lambda engine: engine.query("P(Y=yes or T=no | do(T=yes))"),
    "best": lambda engine: engine.query("MPE(do(T=yes))"),
    "sample": lambda engine: engine.sample(5, "do(T=yes)"),
    "score": lambda engine: engine.score({"Y": ["yes"]}, "Y", "do(T=yes)"),
    "why": lambda engine: engine.why(EFFECT),
    "rank": lambda engine: engine.rank("Y", "do(T=yes)"),
    "sensitivity": lambda engine: engine.sensitivity(EFFECT),
    "beliefs": lambda engine: engine.beliefs("do(T=yes)"),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_intervening_is_guarded(way, cases, fitted):
    pair = {name: cases[name][:2000] for name in "TY"}
    with pytest.raises(bnq.QueryError, match=r"U is hidden.*Measuring U"):
        WAYS[way](bnq.Engine(fitted(pair, BOW)))
    with pytest.raises(bnq.QueryError, match=r"direction.*`require`.*`tiers`"):
        WAYS[way](bnq.Engine(bnq.learn(pair)))
    with pytest.raises(bnq.QueryError, match="only to predict Y"):
        WAYS[way](bnq.Engine(bnq.learn(pair, "Y")))
    WAYS[way](bnq.Engine(bnq.learn(pair, tiers=["T", "Y"])))
    WAYS[way](bnq.Engine(fitted(cases, FRONT_DOOR)))


def test_the_front_door_gives_the_true_effect(cases, fitted):
    engine = bnq.Engine(fitted(cases, FRONT_DOOR))
    assert engine.query(EFFECT).p == pytest.approx(0.71, abs=0.015)
    with pytest.raises(bnq.QueryError, match="hidden"):
        engine.query("P(Y | do(T=yes), U=a)")


def test_a_confounder_with_too_few_states_is_refused(fitted):
    rng = np.random.default_rng(1)
    u = rng.integers(4, size=20_000)
    t = np.where(rng.random(len(u)) < 0.9, u, rng.integers(4, size=len(u)))
    m = coin(rng, np.array([0.2, 0.4, 0.6, 0.8])[t])
    chances = np.array([[0.1, 0.1], [0.9, 0.1], [0.1, 0.9], [0.9, 0.9]])
    cases = named(M=m, Y=coin(rng, chances[u, 1 * m])) | {"T": np.array(list("wxyz"))[t]}
    with pytest.raises(bnq.QueryError, match=r"hidden U acts\. Give that more states"):
        bnq.Engine(fitted(cases, FRONT_DOOR)).query("P(Y=yes | do(T=x))")
    roomy = bnq.Engine(fitted(cases, FRONT_DOOR.replace("[a, b]", "[a, b, c, d, e]")))
    assert roomy.query("P(Y=yes | do(T=x))").p == pytest.approx(0.5, abs=0.03)


WRITTEN = """variables:
  U: {states: [a, b], p: [0.5, 0.5]}
  T: {states: [yes, no], p: {U=a: [0.2, 0.8], U=b: [0.8, 0.2]}}
  Y: {states: [yes, no], p: {T=yes and U=a: [0.6, 0.4], else: [0.2, 0.8]}}
"""


def test_tables_that_were_written_and_kept_are_not_at_issue(cases, fitted):
    assert bnq.Engine(fitted(cases, WRITTEN, keep=["U", "Y"])).query(EFFECT).p == pytest.approx(0.4)
    guessed = fitted(cases, WRITTEN, keep=["U"])
    for network in (guessed, bnq.fit(cases, guessed, keep=["U", "Y"])):
        with pytest.raises(bnq.QueryError, match="hidden"):
            bnq.Engine(network).query(EFFECT)
    edited = guessed.with_variable("Y", parents=None, p={"U=a": [0.6, 0.4], "else": [0.2, 0.8]})
    assert bnq.Engine(edited).query(EFFECT).p == pytest.approx(0.4)


@pytest.mark.parametrize(("kinds", "is_settled"), [("", True), (", harmed", False)])
def test_a_counterfactual_needs_its_hidden_noise_pinned(kinds, is_settled, fitted):
    rng = np.random.default_rng(2)
    t, kind = coin(rng, np.full(20_000, 0.5)), rng.choice(3, 20_000, p=[0.3, 0.5, 0.2])
    rule = "U=sturdy or U=helped and T=yes" + (" or U=harmed and T=no" if kinds else "")
    text = (
        f"variables:\n  U: {{states: [helped, sturdy, doomed{kinds}]}}\n  T: {{}}\n"
        f"  Y: {{states: [yes, no], p: {{{rule}: yes, else: no}}}}\n"
    )
    engine = bnq.Engine(fitted(named(T=t, Y=(kind == 1) | (kind == 0) & t), text))
    assert engine.query(EFFECT).p == pytest.approx(0.8, abs=0.02)
    question = "P(Y=yes | T=no, Y=no, had(T=yes))"
    if is_settled:
        assert engine.query(question).p == pytest.approx(0.6, abs=0.03)
    else:
        with pytest.raises(bnq.QueryError, match=r"would have been.*hidden"):
            engine.query(question)


@pytest.mark.parametrize("knows", ["", "U"])
def test_a_decision_that_knew_a_hidden_variable_is_confounded(knows, cases, fitted):
    text = BOW.replace("  T: {parents: [U]}\n", "") + (
        f"decisions:\n  T: {{states: [yes, no], knows: [{knows}]}}\n"
        "utilities:\n  Gain: {values: {Y=yes: 1, Y=no: 0}}\n"
    )
    engine = bnq.Engine(fitted(cases, text))
    if knows:
        with pytest.raises(bnq.QueryError, match="hidden"):
            engine.decide()
    else:
        assert engine.decide().policies["T"].rules[0].choice == "yes"


def test_making_a_confounded_variable_a_decision_settles_nothing(cases, fitted):
    data = fitted(cases, BOW).to_dict()
    data["decisions"] = {"T": {"states": data["variables"].pop("T")["states"]}}
    data["utilities"] = {"Gain": {"values": {"Y=yes": 1, "Y=no": 0}}}
    with pytest.raises(bnq.QueryError, match="hidden"):
        bnq.Engine(bnq.from_dict(data)).decide()


def test_a_variable_that_columns_define_is_not_hidden(cases, fitted):
    text = BOW.replace("[a, b]}", "[a, b], p: {M=yes: a, M=no: b}}") + "  M: {}\n"
    treated = [(cases["T"] == "yes") & (cases["M"] == state) for state in ("yes", "no")]
    shares = [(cases["M"] == state).mean() for state in ("yes", "no")]
    adjusted = np.dot([(cases["Y"][rows] == "yes").mean() for rows in treated], shares)
    assert bnq.Engine(fitted(cases, text)).query(EFFECT).p == pytest.approx(adjusted, abs=0.005)


def test_a_hidden_confounder_over_time(cases, fitted):
    log = {name: cells[:300] for name, cells in cases.items()}
    text = BOW.replace("[a, b]}", "[a, b], parents: [U@t-1]}")
    engine = bnq.Engine(fitted(log, text, iterations=5))
    with pytest.raises(bnq.QueryError, match="Measuring U would"):
        engine.query("P(Y@2 | do(T@2=yes))")
    assert engine.query("P(Y@1=yes | do(T@2=yes))").p == pytest.approx(engine.query("P(Y@1=yes)").p)


def test_open_directions_outlast_a_refit_and_follow_an_edit(cases):
    rng = np.random.default_rng(3)
    chain = {"T": cases["T"], "M": cases["M"]} | named(
        Y=coin(rng, 0.2 + 0.6 * (cases["M"] == "yes"))
    )
    learnt = bnq.learn(chain)
    for network in (learnt, bnq.fit(chain, learnt), learnt.with_variable("T", label="Dose")):
        with pytest.raises(bnq.QueryError, match="direction"):
            bnq.Engine(network).query(EFFECT)
    # Given M, it makes no difference which way the arrows point.
    assert bnq.Engine(learnt).query(EFFECT, "M=yes").p == pytest.approx(0.8, abs=0.02)
    answer = bnq.Engine(bnq.fit(chain, bnq.learn(chain, require=[("T", "M")]))).query(EFFECT)
    assert answer.p == pytest.approx(0.74, abs=0.02)
    assert "no hidden cause" in answer.assumes[0]
    child = next(variable.name for variable in learnt.variables if variable.parents)
    cut = learnt.with_variable(child, parents=None, p=[0.5, 0.5])
    assert len(cut.fitted.open_arrows) == 2 and bnq.Engine(cut).query(EFFECT).p > 0


def test_a_refitted_predictor_is_still_one(cases):
    for network in (bnq.fit(cases, bnq.learn(cases, "Y")), bnq.fit(cases, naive_bayes="Y")):
        with pytest.raises(bnq.QueryError, match="predict"):
            bnq.Engine(network).query(EFFECT)


def test_overlap_is_judged_on_a_measurement_too(fitted):
    rng = np.random.default_rng(5)
    x = rng.normal(40, 10, 3000)
    t = coin(rng, 1 / (1 + np.exp(21 - x / 2)))
    cases = named(T=t) | {"X": x, "Y": x / 2 + 3 * t + rng.normal(size=3000)}
    network = fitted(cases, "variables:\n  X: {}\n  T: {parents: [X]}\n  Y: {parents: [X, T]}")
    with pytest.warns(bnq.BnqWarning, match=r"overlap: given their X, 3\d% of"):
        bnq.Engine(network).query("E(Y | do(T=yes))")


@pytest.mark.parametrize(("least", "is_noted"), [(0.002, True), (0.3, False)])
def test_a_lack_of_overlap_is_noted(least, is_noted, fitted):
    rng = np.random.default_rng(4)
    x = coin(rng, np.full(5000, 0.3))
    t = coin(rng, np.where(x, least, 0.5))
    cases = named(X=x, T=t, Y=coin(rng, 0.2 + 0.3 * x + 0.2 * t))
    engine = bnq.Engine(
        fitted(cases, "variables:\n  X: {}\n  T: {parents: [X]}\n  Y: {parents: [X, T]}")
    )
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        assumes = engine.query(EFFECT).assumes
        assert not engine.query(EFFECT, "X=no").assumes
        assert not engine.query("P(Y=yes | do(T=no))").assumes
    assert len(assumes) == sum("overlap" in str(note.message) for note in notes) == is_noted
