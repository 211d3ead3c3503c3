"""`diff` compares meaning, and says what a change does."""

import json
from itertools import product

import numpy as np
import pytest

import bnq

RAIN = """
variables:
  Rain: {states: [yes, no], p: [0.2, 0.8]}
  Wet: {states: [yes, no], p: {Rain=yes: [0.9, 0.1], Rain=no: [0.1, 0.9]}}
"""
COINS = "variables:\n" + "".join(f"  {n}: {{states: [y, n], p: [0.3, 0.7]}}\n" for n in "AB")
NUMBERS = COINS + "  X: {formula: 'normal(0, 1)'}\n  Y: {formula: 'uniform(1, 2)'}\n"


def diff(old, new, *evidence, **options):
    return bnq.diff(bnq.loads(old), bnq.loads(new), *evidence, **options)


def said(result):
    remarks = [*result.remarks, *[r for change in result.changed for r in change.remarks]]
    return " ".join(remark.text for remark in remarks)


def shuffled(variables, rng):
    orders = {v.name: rng.permutation(len(v.states)) for v in variables}
    parts = []
    for v in variables:
        table, axes = v.table[np.ix_(*map(orders.get, (*v.parents, v.name)))], len(v.parents)
        order = rng.permutation(axes).tolist()
        states, parents = [v.states[s] for s in orders[v.name]], [v.parents[p] for p in order]
        parts.append(bnq.Variable(v.name, states, parents, table.transpose([*order, axes])))
    return bnq.Network(parts[::-1])


def joint(variables):
    axes = {v.name: axis for axis, v in enumerate(variables)}
    operands = [x for v in variables for x in (v.table, [axes[n] for n in (*v.parents, v.name)])]
    return np.einsum(*operands, list(axes.values()))


@pytest.mark.parametrize("seed", range(8))
def test_order_is_no_difference_and_one_changed_row_is_found(seed):
    rng = np.random.default_rng(seed)
    names = list("ABCDE")
    variables = []
    for node, name in enumerate(names):
        parents = [parent for parent in names[:node] if rng.random() < 0.6]
        table = rng.dirichlet(np.ones(3), (3,) * len(parents))
        variables.append(bnq.Variable(name, ["r", "s", "t"], parents, table))
    old = bnq.Network(variables)
    assert bnq.diff(old, shuffled(variables, rng)).same
    edited, node = list(variables), rng.integers(5)
    table = variables[node].table.copy()
    table.reshape(-1, 3)[-1] = rng.dirichlet(np.ones(3))
    edited[node] = variables[node].with_table(table)
    result = bnq.diff(old, shuffled(edited, rng), "E=s")
    largest = pytest.approx(abs(table - variables[node].table).max())
    assert [change[:2] for change in result.changed] == [(names[node], largest)]
    before, after = (joint(v)[..., 1] / joint(v)[..., 1].sum() for v in (variables, edited))
    moves = [abs(np.einsum(after - before, range(4), [axis])).max() for axis in range(4)]
    expected = sorted([move for move in moves if move > 1e-9], reverse=True)
    assert [move.size for move in result.beliefs.moves] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize(
    ("name", "format"),
    [
        *product(["cooling", "fever", "umbrella", "pedigree"], ["json", "bif", "net", "xdsl"]),
        *product(["wildcatter"], ["xdsl", "net", "dne"]),
    ],
)
def test_a_converted_network_means_the_same(name, format):
    network = bnq.load(name)
    converted = bnq.loads(bnq.dumps(network, format))
    assert bnq.diff(network, converted).same and bnq.diff(converted, network).same


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("1/3", "0.333333", True),
        ("1/3", "0.3333", True),
        ("0.1", "0.10000000149", True),
        ("1/3", "0.33", False),
        ("0.3", "0.30004", False),
        ("1.0e-7", "2.0e-7", False),
        ("0", "1.0e-12", False),
    ],
)
def test_rounding_is_no_change_but_a_rare_event_is(old, new, is_same):
    texts = (f"variables:\n  A: {{states: [y, n], p: [{p}, rest]}}" for p in (old, new))
    assert diff(*texts).same == is_same


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("2 * (X + Y)", "Y + X * 2 + Y", True),
        ("normal(X, 5)", "X + normal(0, 3) - 2 * normal(0, 2)", True),
        ("(X + 1)^2", "1 + X * X + X / 0.5", True),
        ("if(A=y, X, Y)", "if(not A=y, Y, X)", True),
        ("if(A=y and X > 1, 1, Y)", "if(2 >= 2 * X or A=n, Y, 1)", True),
        ("max(X, Y) / 3", "0.333333 * max(Y, X)", True),
        ("2 * uniform(0, 1)", "uniform(0, 1) + uniform(0, 1)", False),
        ("2 * normal(0, 1)", "normal(0, 1) + normal(0, 1)", False),
        ("normal(0, 1)^2", "normal(0, 1) * normal(0, 1)", False),
        ("(X + Y) * uniform(0, 1)", "X * uniform(0, 1) + Y * uniform(0, 1)", False),
        ("if(X > 100, 1, Y)", "if(X > 101, 1, Y)", False),
        ("X / Y", "Y / X", False),
        ("X + 1000000", "X + 1000001", False),
    ],
)
def test_formulas_are_compared_by_what_they_give(old, new, is_same):
    texts = (f"{NUMBERS}  Z: {{formula: '{formula}'}}" for formula in (old, new))
    assert diff(*texts).same == is_same


def test_gates_too_large_for_a_table():
    names = [f"C{n}" for n in range(40)]
    causes = "variables:\n" + "".join(
        f"  {n}: {{states: [y, n], p: [0.01, rest]}}\n" for n in names
    )

    def gate(condition, row, otherwise):
        rows = f"      {condition}: {row}\n      else: {otherwise}"
        return f"{causes}  T:\n    states: [y, n]\n    p:\n{rows}"

    any_cause = " or ".join(f"{name}=y" for name in names)
    no_cause = " and ".join(f"{name}=n" for name in reversed(names))
    old = gate(any_cause, "[0.9, 0.1]", "n")
    assert diff(old, gate(no_cause, "n", "[0.9, 0.1]")).same
    assert diff(old, gate(no_cause, "n", "[0.7, 0.3]")).changed[0].largest == 0.2
    assert "too large" in said(diff(old, gate(no_cause, "[0.9, 0.1]", "n").replace("C7=n", "C7=y")))


def test_a_threshold_within_a_range_counts():
    text = (
        "variables:\n  T: {ranges: [0, 10], p: [1]}\n"
        "  Hot: {states: [y, n], p: {T > 5: y, else: n}}"
    )
    assert not diff(text, text.replace("T > 5", "T < 5")).same
    assert diff(text, text.replace("T > 5", "10 < 2 * T")).same


def test_ranges_that_are_cut_anew_are_compared_by_their_numbers():
    old = "variables:\n  T: {ranges: [0, 5, 10], p: [0.5, 0.5]}"
    result = diff(old, "variables:\n  T: {ranges: [0, 4, 10], p: [0.4, 0.6]}")
    assert (result.changed[0].largest, result.beliefs.moves) == (0, [])
    assert said(result) == "It is now cut at 4, and no longer cut at 5."
    result = diff(old, "variables:\n  T: {ranges: [0, 4, 10], p: [0.7, 0.3]}")
    assert result.changed[0].largest == pytest.approx(0.25)
    assert [move.new for move in result.beliefs.moves] == pytest.approx([0.75, 3.5])


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("wildcatter", "soaking: 200", "soaking: 250", "Oil=soaking went from 200 to 250"),
        ("wildcatter", "knows: [Result]", "knows: [Result, Oil]", "It now knows Oil."),
        ("cooling", "value: 0.03,", "value: 0.04,", "The parameter motor went from 0.03 to 0.04"),
        ("cooling", "high: 0.06", "high: 0.09", "`high` of the parameter motor"),
        ("wear", "start: fine", "start: worn", "At step 0: P(Wear=fine) went from 1 to 0."),
        ("wear", "steps: 30", "steps: 3", "is now over 3 steps"),
        ("wear", "heavy", "hard", "It now has the state hard. It no longer has the state heavy."),
        ("risk", "unit: EUR", "unit: USD", "Its unit was EUR, and is now USD."),
    ],
)
def test_each_kind_of_change_is_said(name, old, new, words):
    text = bnq.load(name).document.content
    result = diff(text, text.replace(old, new))
    assert not result.same and words in said(result)


def test_decisions_in_another_order_know_other_things():
    first, second = "  D: {states: [a, b]}\n", "  E: {states: [a, b]}\n"
    result = diff(f"{COINS}decisions:\n{first}{second}", f"{COINS}decisions:\n{second}{first}")
    assert "It now knows E." in said(result) and "It no longer knows D." in said(result)


def test_estimates_have_errors_and_chance_is_no_move():
    text = bnq.load("risk").document.content
    moves = diff(text, text.replace("0.05", "0.1")).beliefs.moves
    assert {move.variable for move in moves} == {"Fine", "Loss"}
    assert all(move.old_stderr and move.new_stderr for move in moves)


def test_beliefs_are_left_out_with_a_reason():
    changed = RAIN.replace("0.2, 0.8", "0, 1")
    assert "new network" in diff(RAIN, changed, "Rain=yes").beliefs.left_out
    text = bnq.load("risk").document.content
    result = diff(text, text.replace("0.05", "0.1"), timeout=1e-9)
    assert "time budget" in result.to_dict()["why_no_beliefs"] and result.changed
    with pytest.raises(bnq.QueryError, match="Snow"):
        diff(RAIN, RAIN, "Snow=yes")


def test_the_rows_whose_answer_changes():
    cases = {"Wet": ["no", "yes", None]}
    result = diff(RAIN, RAIN.replace("0.2, 0.8", "0.05, 0.95"), cases=cases, target="Rain")
    expected = (2, "yes", "no", pytest.approx(0.18 / 0.26), pytest.approx(0.095 / 0.14))
    assert result.cases.changed == [expected]
    assert "changes in 1 of 3 rows" in str(result) and "<table>" in result._repr_html_()
    assert set(result.to_pandas()["about"]) == {"probabilities", "belief", "row"}


def test_the_command(bnq_cli, tmp_path):
    (tmp_path / "old.yaml").write_text(RAIN)
    changed = RAIN.replace("0.2, 0.8", "0.3, 0.7") + "  Hose: {states: [a, b], p: [1, 0]}"
    assert bnq_cli("diff", "old.yaml", "-", stdin=RAIN).exit_code == 0
    result = bnq_cli("diff", "-", "old.yaml", "--json", stdin=changed)
    record = json.loads(result.stdout)
    assert (result.exit_code, record["same"], record["removed"]) == (1, False, ["Hose"])
    assert record["changed"][0]["largest"] == 0.1
    assert bnq_cli("diff", "-", "-").exit_code == 2
    assert bnq_cli("diff", "cooling", "asia", "--set", "motr=1").exit_code == 2
    for sides in (["old.yaml", "asia"], ["asia", "old.yaml"]):
        assert "would overwrite" in bnq_cli("diff", *sides, "--json", "-o", "old.yaml").stderr
    assert (tmp_path / "old.yaml").read_text() == RAIN


def test_an_arrow_that_was_turned_round_is_named():
    def pair(cause, effect):
        root = bnq.Variable(cause, ["y", "n"], (), [0.5, 0.5])
        return bnq.Network([root, bnq.Variable(effect, ["y", "n"], [cause], [[1, 0], [0, 1]])])

    result = bnq.diff(pair("A", "B"), pair("B", "A"))
    assert [remark.text for remark in result.remarks] == ["Turned round: A -> B."]
    assert not result.same and not result.beliefs.moves
