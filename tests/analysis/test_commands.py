import csv
import io
import json

import numpy as np
import pytest
from pytest import approx

import bnq
from bnq import Network, Utility, Variable

COMMANDS = [
    ["show"],
    ["show", "[red]x"],
    ["dsep", "[red]x", "=1+1, y"],
    ["decide"],
    ["rank", "[red]x"],
    ["sensitivity", "P(\"[red]x\"='[/b]' | '=1+1, y'=@b)"],
    ["query", "P('[red]x')", "--explain", "--order", "=1+1, y"],
]


@pytest.fixture
def awkward(tmp_path):
    states = ("[/b]", "@b", "c\u202e")
    variables = [
        Variable("[red]x", states, table=[0.2, 0.3, 0.5]),
        Variable("=1+1, y", states, ("[red]x",), np.eye(3) * 0.7 + 0.1),
        Variable("D", states, ("=1+1, y",), is_decision=True),
    ]
    utility = Utility("U", ("D", "[red]x"), np.eye(3))
    bnq.save(Network(variables, utilities=[utility]), tmp_path / "net.yaml")
    return "net.yaml"


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_names_stay_text_in_every_format(bnq_cli, awkward, command):
    def output(format):
        result = bnq_cli(command[0], awkward, *command[1:], "--format", format)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    table = output("table")
    assert "[red]x" in table and "\u202e" not in table
    assert max(map(len, table.splitlines())) <= 80
    assert "[red]x" in json.dumps(json.loads(output("json")))
    header, *rows = csv.reader(io.StringIO(output("csv")))
    assert {len(row) for row in rows} == {len(header)}
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]


@pytest.mark.parametrize(
    "command",
    [
        ["show"],
        ["show", "a\nb", "c\x1b[2J"],
        ["dsep", "a\nb", "e\tf"],
        ["decide"],
        ["rank", "a\nb"],
        ["sensitivity", "P(a\nb=x\ty | e\tf=\x1b[0m)"],
        ["query", "P(a\nb, e\tf)", "--explain"],
        ["draw", "-g", "a\nb=x\ty"],
        ["convert"],
    ],
    ids=lambda command: command[0],
)
def test_control_characters_are_spelt_out(bnq_cli, tmp_path, command):
    states, table = ("x\ty", "\x1b[0m"), np.array([[0.9, 0.1], [0.2, 0.8]])
    variables = [
        Variable("a\nb", states, table=table[0]),
        Variable("c\x1b[2J", states, ("a\nb",), table),
        Variable("e\tf", states, ("c\x1b[2J",), table),
        Variable("d\r", states, ("e\tf",), is_decision=True),
    ]
    network = Network(variables, utilities=[Utility("u\0", ("d\r", "a\nb"), np.eye(2))])
    bnq.save(network, tmp_path / "net.yaml")
    result = bnq_cli(command[0], "net.yaml", *command[1:])
    assert result.exit_code == 0, result.stderr
    assert result.stdout.replace("\n", "").isprintable()
    assert r"a\nb" in result.stdout.replace("\\\\", "\\") and "a\nb" not in result.stdout


def test_the_json_of_decide(bnq_cli):
    found = json.loads(bnq_cli("decide", "wildcatter", "--json").stdout)
    assert found["policies"]["Test"]["rules"] == [
        {"given": {}, "choice": "yes", "options": approx({"yes": 22.5, "no": 20}), "p": 1}
    ]
    assert found["information"] == [{"variable": "Oil", "value": approx(32.5)}]
    assert "information" not in bnq_cli("decide", "wildcatter", "--policy-only").stdout


def test_top_limits_a_list(bnq_cli):
    ranked = bnq_cli("rank", "food_web", "A", "-g", "H=h", "--top", 2, "--format", "csv").stdout
    assert [line.split(",")[0] for line in ranked.splitlines()] == ["variable", "D", "F"]
    found = bnq_cli("sensitivity", "dentist", "P(Cavity=true)", "--top", 1, "--json").stdout
    assert [entry["derivative"] for entry in json.loads(found)["parameters"]] == [approx(1)]


def test_dsep_takes_evidence_from_a_file(bnq_cli, tmp_path):
    (tmp_path / "seen.json").write_text('{"C": "c"}')
    assert (
        "are independent" in bnq_cli("dsep", "food_web", "B", "E", "--evidence", "seen.json").stdout
    )
