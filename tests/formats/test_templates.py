"""Parameters, templates and expectations."""

import json
from math import exp

import pytest
from scipy import stats

import bnq
from bnq.formats.readers.yaml import labels

PLANT = """\
parameters:
  rate: {value: 1e-4, low: 5e-5, high: 3e-4, source: a data sheet}
  days: 1
  hours: 24 * days
templates:
  train:
    inputs: [Supply, wear]
    variables:
      Motor:
        states: [fail, ok]
        p: [1 - exp(-wear * rate * hours), rest]
      Flow: {states: [none, some], p: {Motor=fail or Supply=fail: none, else: some}}
  pair:
    inputs: [Supply, wear]
    instances:
      A: {template: train, with: {Supply: Supply, wear: wear}}
      B: {template: train, with: {Supply: Supply, wear: 2 * wear}}
    variables:
      self: {states: [dry, wet], p: {A.Flow=none and B.Flow=none: dry, else: wet}}
instances:
  Plant: {template: pair, with: {Supply: Power, wear: 3}}
variables:
  Power: {states: [fail, ok], p: [0.001, rest], source: outage logs}
"""


def ask(network, query):
    answer = bnq.Engine(network).query(query)
    return answer.p if answer.kind == "probability" else answer.mean


def dry(hours, rate=1e-4):
    return 0.001 + 0.999 * (1 - exp(-3 * rate * hours)) * (1 - exp(-6 * rate * hours))


def test_nested_instances_expand_in_place():
    network = bnq.loads(PLANT)
    motors_and_flows = [f"Plant.{t}.{v}" for t in "AB" for v in ("Motor", "Flow")]
    assert list(network) == [*motors_and_flows, "Plant", "Power"]
    assert ask(network, "P(Plant=dry)") == pytest.approx(dry(24))
    assert network.parameters["rate"] == (1e-4, 5e-5, 3e-4, "a data sheet")
    assert network["Power"].notes.source == "outage logs"


def test_a_parameter_that_is_set_moves_those_that_depend_on_it():
    network = bnq.loads(PLANT).with_parameters(days=10).with_parameters(rate=1e-3)
    assert ask(network, "P(Plant=dry)") == pytest.approx(dry(240, 1e-3))


@pytest.mark.parametrize("values", [{"huors": 3}, {"hours": "3"}, {"hours": float("nan")}])
def test_a_setting_must_be_a_number_for_a_parameter(values):
    with pytest.raises(bnq.QueryError, match=r"hours"):
        bnq.loads(PLANT).with_parameters(**values)


def test_a_network_without_parameters_says_so(bnq_cli, tmp_path):
    (tmp_path / "n.bif").write_text(bnq.dumps(bnq.load("asia"), "bif"))
    for source in ("asia", "n.bif"):
        result = bnq_cli("query", source, "--set", "a=1")
        assert result.exit_code == 2 and "has none" in result.stderr


@pytest.mark.parametrize(
    "command",
    [["query"], ["sample", "-n", 5], ["show"], ["convert"], ["check"], ["rank", "Plant"]],
)
def test_every_command_takes_set(bnq_cli, tmp_path, command):
    (tmp_path / "n.yaml").write_text(PLANT)
    name, *rest = command
    assert bnq_cli(name, "n.yaml", *rest, "--set", "days=2").exit_code == 0
    assert "hours" in bnq_cli(name, "n.yaml", *rest, "--set", "huors=2").stderr


def test_a_parameter_stands_wherever_a_number_can():
    network = bnq.loads("""
parameters: {k: 2, top: 10, limit: 4, e: 0.25, Temp2: -1}
steps: k + 1
variables:
  Temp: {ranges: [0, top / 2, top], p: [max(e, 0.1), 1-0.25]}
  A: {states: [y, n], p: {y: "if(k > 1, e, 0)", n: rest}}
  N: {formula: "binomial(k, e)"}
  Hot:
    states: [y, n]
    p:
      atleast(k, Temp>limit, A=y, N=k): [1-e, e]
      else: n
  Y: {formula: "normal(Temp2^2, top)"}
""")
    hot, a, both = 0.25 * 0.2 + 0.75, 0.25, 0.25**2
    two = hot * a + hot * both + a * both - 2 * hot * a * both
    assert network.steps == 3
    assert ask(network, "P(Hot@2=y)") == pytest.approx(0.75 * two)
    assert ask(network, "P(Y@0>limit)") == pytest.approx(stats.norm.sf(4, 1, 10))


def test_a_parameter_and_a_variable_may_differ_in_case_alone():
    network = bnq.loads("parameters: {x: 5}\nvariables:\n  X: {formula: '1'}\n  Y: {formula: X+x}")
    assert ask(network, "E(Y)") == 6


def test_arithmetic_needs_no_parameters():
    rows = "    p:\n      A=a: [1-0.25, 0.25]\n      A=b: [0.5, 0.5]\n"
    text = "variables:\n  A: {states: [a, b], p: [exp(-1), rest]}\n  B:\n    states: [a, b]\n"
    for each in (text, text.replace("{states: [a, b], p: [exp(-1), rest]}", _BLOCK)):
        network = bnq.loads(each + "    parents: [A]\n" + rows)
        assert ask(network, "P(B=a)") == pytest.approx(0.5 + 0.25 * exp(-1))


_BLOCK = "\n    states: [a, b]\n    p: [exp(-1), rest]"


def test_inputs_that_are_swapped_or_the_same_keep_their_rows():
    network = bnq.loads("""
templates:
  first:
    inputs: [A, B]
    variables:
      self:
        states: [y, n]
        parents: [A, B]
        p: {"A=y, B=y": y, "A=y, B=n": y, "A=n, B=y": n, "A=n, B=n": n}
variables:
  A: {states: [y, n], p: [0.1, rest]}
  B: {states: [y, n], p: [0.7, rest]}
instances:
  Swapped: {template: first, with: {A: B, B: A}}
  Same: {template: first, with: {A: A, B: A}}
""")
    assert [ask(network, f"P({name}=y)") for name in ("Swapped", "Same")] == pytest.approx(
        [0.7, 0.1]
    )


def test_a_template_can_hold_time_decisions_and_utilities():
    network = bnq.loads("""
steps: 2
templates:
  unit:
    inputs: [price]
    decisions:
      Mend: {states: [y, n]}
    variables:
      State:
        states: [up, down]
        start: [0.5, 0.5]
        p: {State@t-1=up or Mend=y: up, else: down}
    utilities:
      Gain: {formula: "10 * (State=up) - price * (Mend=y)"}
instances:
  Cheap: {template: unit, with: {price: 1}}
  Dear: {template: unit, with: {price: 8}}
""")
    assert bnq.Engine(network).decide().expected_utility == pytest.approx(5 + 9 + 5 + 5)


def test_an_input_can_be_a_whole_instance():
    network = bnq.loads("""
templates:
  coin: {variables: {Side: {states: [h, t], p: [0.3, rest]}}}
  copy: {inputs: [Of], variables: {Side: {states: [h, t], p: {Of.Side=h: h, else: t}}}}
instances: {B: {template: copy, with: {Of: A}}, A: {template: coin}}
""")
    assert ask(network, "P(B.Side=h)") == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1 - exp(", "2 - exp(", r"line 11: .*instance Plant.A, of line 16"),
        ("Supply=fail", "Supply=bad", r"line 12: .*'bad'.*instance Plant.A"),
        ("Supply=fail", "Suply=fail", "Suply is not a variable. Did you mean Supply"),
        ("rate * hours", "rate * huors", "huors is no parameter. Did you mean hours"),
        ("Supply: Power", "Supply: Powr", "line 21: The input Supply of Plant .* Power"),
        (", wear: 3", "", "Plant needs wear"),
        ("wear: 3", "wear: 3, age: 1", "no input age"),
        ("template: pair", "template: pear", "no template 'pear'"),
        ("A: {template: train", "A: {template: pair", "pair holds pair"),
        ("  days: 1\n", "  days: hours\n", "line 3: In the value of days"),
        ("low: 5e-5", "low: 2e-4", "between its `low` and its `high`"),
        ("low: 5e-5, ", "", "both a `low` and a `high`"),
        ("  days: 1\n", "  days: 1\n  Power: 2\n", "name of a parameter too"),
        ("  days: 1\n", "  days: 1\n  my rate: 2\n", "one word"),
        ("[0.001, rest]", '["normal(0, 1)", rest]', "is random"),
        ("[0.001, rest]", "[log(-days), rest]", "no number"),
    ],
)
def test_a_fault_is_named_with_its_place(old, new, words):
    with pytest.raises(bnq.FileError, match=words):
        bnq.loads(PLANT.replace(old, new, 1))


def test_a_fault_of_many_instances_is_listed_a_few_times(tmp_path):
    def problems(row, count):
        text = (
            f"templates:\n  t:\n    variables:\n      X:\n        states: [a, b]\n        {row}\n"
        )
        instances = "".join(f"  I{n}: {{template: t}}\n" for n in range(count))
        (tmp_path / "n.yaml").write_text(f"{text}instances:\n{instances}")
        return bnq.check(tmp_path / "n.yaml")

    for row in ("p: [0.5, 0.9]", "prob: [0.5, 0.5]"):
        assert [problem.line for problem in problems(row, 90)] == [6, 6, 6]
        *listed, last = problems(row, 900)
        assert len(listed) == 3
        assert last.message.startswith("Stopped")


@pytest.mark.parametrize(
    ("typed", "parent"),
    [("motor", "A.Motor"), ("SUPPLY", "Power"), ("MOTOR", "MOTOR"), ("power", "Power")],
)
def test_a_templates_names_come_first_in_any_letter_case(typed, parent):
    coin = {"states": ["a", "b"], "p": [0.5, 0.5]}
    flow = {"states": ["a", "b"], "p": {f"{typed}=a": "a", "else": "b"}}
    network = bnq.from_dict(
        {
            "templates": {"t": {"inputs": ["Supply"], "variables": {"Motor": coin, "Flow": flow}}},
            "instances": {"A": {"template": "t", "with": {"Supply": "Power"}}},
            "variables": {"MOTOR": coin, "Supply": coin, "Power": coin},
        }
    )
    assert network["A.Flow"].parents == (parent,)


def test_large_tables_are_refused_before_each_instance_is_searched(monkeypatch):
    searched, cells_of = [], labels.cells_of
    monkeypatch.setattr(labels, "cells_of", lambda *args: searched.append(1) or cells_of(*args))
    parents = {f"P{n}": {"states": ["a", "b"], "p": "a"} for n in range(22)}
    wide = {"states": ["a", "b"], "parents": list(parents), "p": {"P0=a": "a", "else": "b"}}
    instances = {f"I{n}": {"template": "t"} for n in range(50)}
    with pytest.raises(bnq.FileError, match=r"I3\.X .* limit"):
        bnq.from_dict(
            {
                "templates": {"t": {"variables": {"X": wide}}},
                "variables": parents,
                "instances": instances,
            }
        )
    assert len(searched) == 4


def test_templates_that_double_are_refused_before_they_expand():
    levels = "".join(
        f"  t{n + 1}: {{instances: {{A: {{template: t{n}}}, B: {{template: t{n}}}}}}}\n"
        for n in range(80)
    )
    with pytest.raises(bnq.FileError, match="limit"):
        bnq.loads("templates:\n  t0: {}\n" + levels + "instances: {Top: {template: t80}}")


@pytest.mark.parametrize("name", ["cooling", "pedigree"])
def test_a_bundled_network_does_what_it_expects(name):
    verdicts = bnq.Engine(bnq.load(name)).expectations()
    assert verdicts and all(verdict.holds for verdict in verdicts)


def test_check_gives_the_line_and_the_numbers_of_a_failed_expectation(bnq_cli, tmp_path):
    expect = "expect:\n  - P(Power=ok) > 0.9\n\n  - P(Plant=dry) < 20 * rate\n  - P(Power=ok)\n"
    (tmp_path / "n.yaml").write_text(PLANT + expect + "  - P(Powr=ok) = 1\n")
    result = bnq_cli("check", "n.yaml", "--set", "days=10")
    assert result.exit_code == 1
    assert f"Line 27 expects P(Plant=dry) < 20 * rate\n  but P(Plant=dry) is {dry(240):.9g}" in (
        result.stdout
    )
    verdicts = json.loads(bnq_cli("check", "n.yaml", "--json").stdout)["expectations"]
    assert [(v["line"], v["holds"]) for v in verdicts] == [
        (25, True),
        (27, True),
        (28, False),
        (29, False),
    ]
    assert bnq_cli("query", "n.yaml").exit_code == 0
