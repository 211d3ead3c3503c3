"""Changes keep the document: what was not changed stays byte for byte."""

import difflib
import json
import pickle
import random
import re
import warnings

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import bnq
from bnq.cli import main
from bnq.formats.documents.splicing import YamlText
from bnq.formats.source import bundled_networks
from tests.fitted.test_delta_method import TABLES, with_covariances

LAWN = """\
# A lawn.
name: 'Lawn'   # its name

parameters:
  wet: {value: 0.9, low: 0.8, high: 1}  # measured
  third: 1/3

variables:
    # It rained overnight.
    Rain: { states: &truth [yes, no], p: [.2, rest] }  # a guess

    Hose:
        states: *truth
        p: [third, rest]
    Lawn:
        source: "a survey"
        states: [soaked, damp, dry]
        p:
            Hose=yes, Rain=yes: [wet, 0.1, 0]    # both
            Rain=no, Hose=no: dry                # neither
            else: {soaked: 0.30, damp: rest}     # one
expect:
  - P(Lawn=dry | Rain=no, Hose=no) = 1   # of course
"""
PUMPS = """\
parameters: {rate: 0.1}
templates:
  pump:   # one of a pair
    inputs: [Supply, wear]
    variables:
      Motor: {states: [fail, ok], p: [wear * rate, rest]}
      Flow:
        states: [none, some]
        p:
          Supply=fail: none   # no power
          Supply=ok, Motor=fail: [0.9, rest]  # seized
          else: some
instances:
  A: {template: pump, with: {Supply: Power, wear: 1}}
  B: {template: pump, with: {Supply: Power, wear: 2}}
variables:
  Power: {states: [fail, ok], p: [0.01, rest]}
expect:
  - P(A.Flow=none | Power=fail) = 1
"""


@pytest.fixture(autouse=True)
def no_notes():
    with warnings.catch_warnings():
        warnings.simplefilter("error", bnq.BnqWarning)
        yield


def changed_lines(before, network):
    after = bnq.dumps(network)
    lines = list(difflib.ndiff(before.splitlines(), after.splitlines()))
    return [" ".join(line.split()) for line in lines if line[0] in "+-"]


def added_lines(before, network):
    return [line[2:] for line in changed_lines(before, network) if line[0] == "+"]


def with_tables(network, **tables):
    return network.replace(
        variables=[
            v.with_table(np.array(tables[key])) if (key := v.name.split(".")[-1]) in tables else v
            for v in network.variables
        ]
    )


@pytest.mark.parametrize("path", bundled_networks().values())
def test_an_unchanged_file_is_written_as_it_is(path):
    with open(path, encoding="utf-8") as file:
        text = file.read()
    assert bnq.dumps(bnq.load(path)) == bnq.dumps(bnq.load_structure(path)) == text
    assert bnq.from_dict(bnq.load(path).to_dict()).parameters == bnq.load(path).parameters


def test_a_row_keeps_its_label_its_form_and_its_comment():
    lawn = bnq.loads(LAWN)
    table = lawn["Lawn"].table.copy()
    table[0, 0], table[0, 1], table[1, 0] = [0.9, 0.05, 0.05], [0.4, 0.6, 0], [0.4, 0.6, 0]
    assert added_lines(LAWN, with_tables(lawn, Lawn=table, Rain=[0.25, 0.75])) == [
        "Rain: { states: &truth [yes, no], p: [0.25, rest] } # a guess",
        "Hose=yes, Rain=yes: [wet, 0.05, 0.05] # both",
        "else: {soaked: 0.4, damp: rest} # one",
    ]


def test_a_case_that_leaves_else_gets_a_row_above_it():
    lawn = bnq.loads(LAWN)
    table = lawn["Lawn"].table.copy()
    table[1, 0] = [0.5, 0.5, 0]
    assert changed_lines(LAWN, with_tables(lawn, Lawn=table)) == [
        "+ Hose=no, Rain=yes: {soaked: 0.5, damp: rest}"
    ]


def test_an_alias_is_spelt_out_only_when_it_differs_from_its_anchor():
    edited = bnq.loads(LAWN).with_variable("Rain", states=["no", "yes"])
    assert added_lines(LAWN, edited) == [
        "Rain: { states: &truth [no, yes], p: [rest, .2] } # a guess",
        "states: [yes, no]",
    ]


def test_a_merge_stays_and_is_overridden():
    text = "variables:\n  A: &coin\n    states: [h, t]\n    p: [1/2, 1/2]\n  B:\n    <<: *coin\n"
    network = bnq.loads(text)
    assert changed_lines(text, network.with_variable("B", p=[0.1, 0.9])) == ["+ p: [0.1, 0.9]"]
    assert added_lines(text, network.with_variable("A", p=[0.1, 0.9])) == [
        "p: [0.1, 0.9]",
        "p: [1/2, 1/2]",
    ]
    assert bnq.loads(bnq.dumps(network.without_variable("A")))["B"] == network["B"]


def test_an_edit_can_use_parameters_and_they_still_act():
    edited = bnq.loads(LAWN).with_variable("Rain", p=["1 - wet", "rest"])
    edited = edited.with_variable("Hose", label="Garden hose").with_parameters(wet=0.9, third=0.5)
    assert edited["Hose"].table[0] == 0.5
    assert added_lines(LAWN, edited) == [
        "third: 0.5",
        "Rain: { states: &truth [yes, no], p: [1 - wet, rest] } # a guess",
        "label: Garden hose",
    ]


def test_a_value_that_is_set_beyond_its_range_widens_it():
    with pytest.warns(bnq.BnqWarning, match="`high` of rate"):
        text = (
            "parameters:\n  rate: {value: 1, low: 0, high: 2}\nvariables:\n  X: {formula: rate}\n"
        )
        saved = bnq.dumps(bnq.loads(text).with_parameters(rate=3))
    assert saved == text.replace("1, low: 0, high: 2", "3, low: 0, high: 3")


def test_fit_fills_a_structure_in():
    text = "variables:\n  A:  # the cause\n  B: {parents: [A]}  # the effect\n"
    text += "  C:\n    states: [x, y]  # two\n    parents: [B]\n"
    cases = {"A": list("aabab"), "B": list("uvuvv"), "C": list("xxyyx")}
    with warnings.catch_warnings(action="ignore"):
        fitted = bnq.fit(cases, structure(text))
    saved = bnq.dumps(fitted)
    assert all(comment in saved for comment in ("A:  # the cause", "# the effect", "y]  # two"))
    assert bnq.loads(saved) == fitted


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def structure(text):
    with open("structure.yaml", "w", newline="") as file:
        file.write(text)
    return bnq.load_structure("structure.yaml")


@pytest.mark.parametrize("name", ["asia", "student", "fever", "umbrella"])
def test_a_fitted_example_keeps_its_comments_and_reads_back(name):
    network = bnq.load(name)
    plain = network.unrolled(2) if name == "umbrella" else network
    cases = bnq.Engine(plain).sample(60, method="prior", seed=1)
    if name == "umbrella":
        cases = {v: cases[f"{v}@0"].to_pylist() + cases[f"{v}@1"].to_pylist() for v in network}
    with warnings.catch_warnings(action="ignore"):
        fitted = bnq.fit(cases, name)
    saved = bnq.dumps(fitted)
    assert bnq.loads(saved) == fitted
    assert saved.count("#") == bnq.dumps(network).count("#")


def test_the_rows_of_a_start_keep_their_comments_through_a_fit():
    text = "variables:\n  A: {states: [a, b]}\n  B:\n    states: [a, b]\n    parents: [A, B@t-1]\n"
    text += "    start:\n      A=a: [0.5, 0.5]  # one\n      A=b: [0.5, 0.5]  # two\n"
    with warnings.catch_warnings(action="ignore"):
        fitted = bnq.fit({"A": list("aabab"), "B": list("abbba")}, structure(text))
    saved = bnq.dumps(fitted)
    assert re.search(r"A=a: \[.*\]  # one\n +A=b: \[.*\]  # two", saved)
    assert bnq.loads(saved) == fitted


def test_a_formula_that_compares_states_follows_their_new_order():
    text = "variables:\n  L: {states: [a, b, c], values: [1, 2, 3], p: [0.2, 0.3, 0.5]}\n"
    text += "  X: {formula: 'normal(L>=b,1)'}  # b or c\n"
    network = bnq.loads(text)
    edited = network.with_variable("L", states=["c", "b", "a"])
    assert added_lines(text, edited)[1] == "X: {formula: 'normal(L in {b, c}, 1)'} # b or c"
    with pytest.raises(bnq.QueryError, match="what X means"):
        network.with_state_renamed("L", "b", "3")


LAID_OUT = """\
parameters: {k: 0.2, price: 5}
variables:
  A:
    description: |  # keep it short
      One line.
      Another.
    states: [x,  # first
             y,  # second
             z]
    values: [price, 5, "max(price, 7)"]
    p: [
      k,  # a survey
      0.3,  # a guess
      rest  # the others
    ]
  Sum:
    formula: >  # in euros
      A * k
      + normal(0, 1)
  Choice:
    formula: |
      if(A=x,
         1 + A,
         2)
  Wrapped:
    formula: A * 2
      + Sum   # twice
  B: {states: [u, v], p: [k, rest]}
expect:
  - >
    P(A=x)
    > 0.1
"""


def test_renaming_keeps_the_lines_of_a_long_formula():
    network = bnq.loads(LAID_OUT)
    wanted = re.sub(r"\bA\b", "Cost", LAID_OUT)
    assert bnq.dumps(network.with_variable_renamed("A", "Cost")) == wanted
    assert bnq.dumps(network.with_state_renamed("A", "x", "w")) == re.sub(r"\bx\b", "w", LAID_OUT)
    renamed = network.with_variable_renamed("A", "a: b")
    assert bnq.loads(bnq.dumps(renamed)) == renamed
    assert bnq.dumps(renamed).count("#") == LAID_OUT.count("#")


def test_a_replaced_paragraph_keeps_its_comment():
    edited = bnq.loads(LAID_OUT).with_variable("A", description="Short")
    assert added_lines(LAID_OUT, edited) == ["description: Short # keep it short"]


def test_comments_and_parameters_move_with_their_states():
    edited = bnq.loads(LAID_OUT).with_variable("A", states=["z", "y", "x"])
    edited = edited.with_variable("B", states=["new", "u", "v"])
    saved = " ".join(bnq.dumps(edited).split())
    assert "states: [z, y, # second x # first ]" in saved
    assert "p: [ rest, # the others 0.3, # a guess k # a survey ]" in saved
    changed = edited.with_parameters(price=9, k=0.5)
    assert changed["A"].scale.values == (9, 5, 9)
    assert changed["B"].table.tolist() == [0, 0.5, 0.5]


def test_renaming_tells_of_a_template_that_it_could_not_follow():
    spare = "templates:\n  spare:\n    variables:\n      X: {formula: 'if(Power=ok, 1, 0)'}\n"
    network = bnq.loads(PUMPS.replace("templates:\n", spare))
    with pytest.warns(bnq.BnqWarning, match="spare has no instance, so Power was not renamed"):
        network.with_variable_renamed("Power", "Grid")


def test_a_templates_name_wins_over_an_instance_that_differs_in_case():
    edited = bnq.load("pedigree").with_variable("child.Gene", source="Mendel")
    assert edited["Child.Gene"].notes.source == "Mendel"


def test_instances_that_change_alike_change_their_template():
    pumps = bnq.loads(PUMPS)
    table = [[[0.8, 0.2], [1, 0]], [[0.7, 0.3], [0, 1]]]
    assert changed_lines(PUMPS, with_tables(pumps, Flow=table)) == [
        "- Supply=fail: none # no power",
        "+ Supply=fail, Motor=fail: [0.8, 0.2] # no power",
        "+ Supply=fail, Motor=ok: none",
        "- Supply=ok, Motor=fail: [0.9, rest] # seized",
        "+ Supply=ok, Motor=fail: [0.7, rest] # seized",
    ]


def test_a_template_gets_the_states_and_the_table_that_it_lacked():
    text = "templates:\n  t:\n    inputs: [In]\n    variables:\n      X:\n        parents: [In]\n"
    text += "instances:\n  A: {template: t, with: {In: R}}\n  B: {template: t, with: {In: A.X}}\n"
    text += "variables:\n  R: {states: [a, b], p: [0.5, 0.5]}\n"
    filled = structure(text).with_states(lambda name: bnq.Variable(name, ["a", "b"]))
    assert added_lines(text, with_tables(filled, X=[[0.1, 0.9], [0.3, 0.7]])) == [
        "states: [a, b]",
        "p:",
        "In=a: [0.1, 0.9]",
        "In=b: [0.3, 0.7]",
    ]


def test_one_instance_is_not_edited_alone():
    pumps = bnq.loads(PUMPS)
    with pytest.raises(bnq.QueryError, match=r"pump\.Motor.*expanded"):
        pumps.with_variable("A.Motor", p=[0.5, 0.5])
    assert pumps.expanded().with_variable("A.Motor", p=[0.5, 0.5])["B.Motor"].table[0] == 0.2
    edited = pumps.with_variable("pump.Motor", p=["rate", "rest"])
    assert added_lines(PUMPS, edited) == ["Motor: {states: [fail, ok], p: [rate, rest]}"]


def test_what_a_document_cannot_hold_is_noted_and_never_written_over_it():
    structure(PUMPS)
    pumps = bnq.load("structure.yaml")
    first, *others = pumps.variables
    edited = pumps.replace(variables=[first.with_table(np.array([0.5, 0.5])), *others])
    with pytest.warns(bnq.BnqWarning, match="comments, parameters, templates, expectations"):
        assert bnq.loads(bnq.dumps(edited)) == edited.expanded()
    with pytest.raises(bnq.FileError, match=r"instances of pump\.Motor now differ"):
        bnq.save(edited, "structure.yaml")


def test_data_and_json_keep_what_the_author_wrote():
    for text in (LAWN, PUMPS):
        network = bnq.loads(text)
        data = network.to_dict()
        assert json.loads(bnq.dumps(network, "json")) == data
        for reread in (bnq.from_dict(data), bnq.loads(bnq.dumps(network, "json"))):
            assert reread == network == bnq.loads(bnq.dumps(reread))
            assert reread.to_dict() == data
            assert len(reread.expectations) == 1
    assert data["parameters"] == {"rate": 0.1}


def test_other_formats_say_what_they_cannot_hold():
    with pytest.warns(bnq.BnqWarning) as notes:
        text = bnq.dumps(bnq.loads(LAWN), "xdsl")
    assert all(
        any(word in str(note.message) for note in notes)
        for word in ("parameters", "expect", "source")
    )
    assert bnq.loads(text)["Lawn"].description == "Source: a survey"


def test_renaming_changes_only_the_names():
    lawn, pumps = bnq.loads(LAWN), bnq.loads(PUMPS)
    assert bnq.dumps(lawn.with_variable_renamed("rain", "Storm")) == LAWN.replace("Rain", "Storm")
    assert bnq.dumps(lawn.with_state_renamed("Lawn", "dry", "arid")) == LAWN.replace("dry", "arid")
    assert bnq.dumps(pumps.with_variable_renamed("Power", "Grid")) == PUMPS.replace("Power", "Grid")
    assert bnq.dumps(pumps.with_variable_renamed("pump.Flow", "Out")) == PUMPS.replace(
        "Flow", "Out"
    )
    assert bnq.dumps(pumps.with_state_renamed("pump.Flow", "none", "nil")) == PUMPS.replace(
        "none", "nil"
    )


@pytest.mark.parametrize("name", bundled_networks())
def test_any_name_can_be_changed_and_changed_back(name):
    network = bnq.load(name)
    for variable in [v for v in network.variables if not v.notes.template][:4]:
        renamed = network.with_variable_renamed(variable.name, "a new, odd name")
        assert renamed.with_variable_renamed("a new, odd name", variable.name) == network
        if variable.states and not variable.gives_number:
            renamed = network.with_state_renamed(variable.name, variable.states[0], "this or that")
            back = renamed.with_state_renamed(variable.name, "this or that", variable.states[0])
            assert back == network


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Power", "A.Flow"), "already has"),
        (("A.Flow", "X"), "pump.Flow"),
        (("Powr", "X"), "Power"),
    ],
)
def test_a_bad_renaming_is_refused(arguments, message):
    with pytest.raises(bnq.QueryError, match=message):
        bnq.loads(PUMPS).with_variable_renamed(*arguments)


def test_a_renamed_fitted_variable_keeps_its_intervals():
    fitted, _ = with_covariances(bnq.loads(TABLES))
    fitted = fitted.replace(fitted=fitted.fitted._replace(target="A", open_arrows=(("A", "B"),)))
    renamed = fitted.with_variable_renamed("A", "Z").with_state_renamed("B", "yes", "x")
    assert (renamed.fitted.target, renamed.fitted.open_arrows) == ("Z", (("Z", "B"),))
    before = bnq.Engine(bnq.loads(bnq.dumps(fitted))).query("P(A=a | B=yes)").data_interval
    assert before[0] < before[1]
    assert bnq.Engine(renamed).query("P(Z=a | B=x)").data_interval == before


def test_the_commands_write_over_a_file_and_keep_it():
    structure(LAWN.replace("\n", "\r\n"))
    for command in ("convert --set third=0.25", "rename Hose Tap"):
        name, *rest = command.split()
        result = CliRunner().invoke(main, [name, "structure.yaml", *rest, "-o", "structure.yaml"])
        assert result.exit_code == 0, result.output
    wanted = LAWN.replace("1/3", "0.25").replace("Hose", "Tap").replace("\n", "\r\n")
    with open("structure.yaml", newline="") as file:
        assert file.read() == wanted
    expanded = CliRunner().invoke(main, ["convert", "structure.yaml", "--expand"]).stdout
    assert list(yaml.safe_load(expanded)) == ["name", "variables"]


def random_file(rng):
    """Variables in mixed styles, with a numbered comment on each line."""
    lines, margin = ["# é😀", "variables:"], " " * rng.choice([1, 2, 4])
    for n in range(5):
        parents = rng.sample(range(n), min(n, rng.randrange(3)))
        labels = [f"V{p}=a" for p in parents[:1]]
        labels = [f"{labels[0]}, V{parents[1]}={s}" for s in "ab"] if parents[1:] else labels
        spellings = ["[1/4, rest]", "[ .5,0.50 ]", "a", "{b: 0.3, a: rest}", "[0.2, 0.8]"]
        rows = [f'"{label}": {rng.choice(spellings)}' for label in labels]
        rows.append(f"else: {rng.choice(spellings)}")
        states = "states: &s [a, b]" if n == 0 else rng.choice(["states: *s", "states: ['a', b]"])
        if rng.random() < 0.3:
            lines.append(f"{margin}V{n}: {{{states}, p: {{{', '.join(rows)}}}}}")
        else:
            lines += [f"{margin}V{n}:", margin * 2 + states, f"{margin * 2}p:"]
            lines += [margin * 3 + row for row in rows]
        lines += [""] * rng.randrange(2)
    return [f"{line}  # {n}." if line else line for n, line in enumerate(lines)]


def random_edit(rng, network):
    """The edited network, and the variables whose lines may change."""
    name = rng.choice(list(network))
    variable = network[name]
    children = [v.name for v in network.variables if name in v.parents]
    kind = rng.randrange(6)
    if kind == 0:
        table = variable.table.copy()
        table.reshape(-1, 2)[rng.randrange(table.size // 2)] = (p := rng.random()), 1 - p
        return with_tables(network, **{name: table}), [name]
    if kind == 1:
        return network.with_variable(name, description=rng.choice(["a: b", "#", "x,\ny"])), [name]
    if kind == 2 and name != "V0":
        return network.with_variable(name, states=variable.states[::-1]), [name]
    if kind == 3 and not children and name != "V0":
        return network.without_variable(name), [name]
    new = f"N{rng.randrange(10**6)}"
    if kind == 4:
        return network.with_variable_renamed(name, new), [name, *children]
    rows = {f"{name}=a": ["1/3", "rest"], "else": "b"}
    return network.with_variable(new, states=["a", "b"], p=rows), []


@pytest.mark.parametrize("seed", range(60))
def test_random_edits_leave_other_lines_alone(seed):
    rng = random.Random(seed)
    lines, line_end, mark = random_file(rng), rng.choice(["\n", "\r\n"]), rng.choice(["", "\ufeff"])
    text = mark + line_end.join(lines) + rng.choice(["", line_end])
    network, touched = pickle.loads(pickle.dumps(bnq.loads(text.encode()))), set()
    assert bnq.dumps(network) == text
    for _ in range(3):
        network, names = random_edit(rng, network)
        touched.update(names)
    saved = bnq.dumps(network)
    assert bnq.loads(saved) == network
    assert saved.startswith(f"{mark}# é")
    assert saved.count("\n") == saved.count(line_end)
    remaining, owner = iter(saved.removeprefix(mark).split(line_end)), ""
    for line in filter(None, lines):
        owner = line.strip()[:2] if line.strip().startswith("V") else owner
        if owner not in touched:
            assert line in remaining
        elif owner in network:
            assert line[line.rindex("#") :] in saved


STYLES = """\
a: &x
- 1   # one
- k: v
  l: |
    text

- [p, q]
? b
: *x
c: {d: , e: [1,
     2], "f": 'g'}   # flow
h:
  <<: &m {i: 1}
  j:
n: {<<: *m, o: 2}
"""


def random_tree(rng, tree, depth=0):
    if depth and rng.random() < 0.12:
        return rng.choice(["new", "a, b: c", ["x"], {"y": {"z": "1"}}, [{"u": "v"}], {}])
    if isinstance(tree, str):
        return tree
    pairs = list(tree.items() if isinstance(tree, dict) else enumerate(tree))
    pairs = [(key, random_tree(rng, v, depth + 1)) for key, v in pairs if rng.random() < 0.9]
    if rng.random() < 0.2 or not pairs:
        pairs.insert(rng.randint(0, len(pairs)), ("added", "1"))
    if rng.random() < 0.1:
        rng.shuffle(pairs)
    return dict(pairs) if isinstance(tree, dict) else [value for _, value in pairs]


def test_any_tree_can_be_spliced_into_any_style():
    rng, source = random.Random(1), YamlText(STYLES)
    assert source.holding(source.tree) == STYLES
    for _ in range(500):
        tree = random_tree(rng, source.tree)
        assert YamlText(source.holding(tree)).tree == tree
