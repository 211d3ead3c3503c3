import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from bnq.render.numbers import probability
from bnq.text import spreadsheet_text

BNQ = [sys.executable, "-m", "bnq"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
ODD_NAMES = r"""
variables:
  "[red]:smile:":
    states: ["=1+1", "\e[2J", "-5"]
    p: [0.5, 0.25, 0.25]
"""


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_main_job(bnq_cli):
    result = bnq_cli("query", "food_web.yaml", "P(A|H=h)")
    assert result.exit_code == 0
    for part in ("P(A|H=h)", "exact", "bundled network food_web", "0.3427", "█"):
        assert part in result.stdout


def test_a_file_wins_over_a_bundled_name(bnq_cli):
    Path("food_web.yaml").write_text("variables: {A: {states: [x, y], p: [0.125, 0.875]}}")
    result = bnq_cli("query", "food_web.yaml")
    assert "0.1250" in result.stdout
    assert "bundled" not in result.stdout


def test_failures_keep_their_place_and_the_first_sets_the_status(bnq_cli):
    queries = ["P(Rain=true)", "P(Cloudy | Rain=true, Rain=false)", "P(Nope)", "P(Cloudy=true)"]
    result = bnq_cli("query", "sprinkler", "-", "--json", stdin="\ufeff" + "\r\n\n".join(queries))
    assert result.exit_code == 3
    assert [record["query"] for record in records(result)] == queries
    found = [record.get("p") or record["error"]["kind"] for record in records(result)]
    assert found == [approx(0.5), "impossible_evidence", "query", approx(0.5)]


def test_all_sources_of_evidence_add_up(bnq_cli):
    Path("seen.json").write_text('{"WetGrass": true}')
    arguments = ["P(Rain=true | Cloudy=true)", "-g", "sprinkler=TRUE", "--evidence", "seen.json"]
    (answer,) = records(bnq_cli("query", "sprinkler", *arguments, "--json"))
    assert answer["query"] == "P(Rain=true | Cloudy=true, Sprinkler=true, WetGrass=true)"
    assert answer["p"] == approx(0.8 * 0.99 / (0.8 * 0.99 + 0.2 * 0.9))


def test_a_condition_that_cannot_occur_has_no_probability(bnq_cli):
    query = "P(Cloudy=true | WetGrass, Sprinkler=false, Rain=false)"
    (answer,) = records(bnq_cli("query", "sprinkler", query, "--json"))
    assert [row["p"] for row in answer["rows"]] == [None, approx(0.09 / 0.29)]
    assert "undefined" in bnq_cli("query", "sprinkler", query).stdout


def test_csv_has_one_header_for_every_kind_of_answer(bnq_cli):
    queries = ["P(Cavity=true)", "P(Cavity)", "P(Cavity, Catch)", "MAP(Cavity)"]
    assert bnq_cli("query", "dentist", *queries, "-o", "answers.csv").exit_code == 0
    rows = list(csv.DictReader(Path("answers.csv").read_text().splitlines()))
    assert [float(row["p"]) for row in rows] == approx([0.2, 0.2, 0.8, 0.18, 0.02, 0.16, 0.64, 0.8])
    assert (rows[4]["variable"], rows[4]["state"]) == ("Cavity, Catch", "true, false")


@pytest.mark.parametrize("queries", [["P(Nope)"], ["P(Nope)", "P(Nor)"]])
def test_a_failure_leaves_the_output_file_alone(bnq_cli, queries):
    Path("answer.json").write_text("kept")
    assert bnq_cli("query", "dentist", *queries, "-o", "answer.json").exit_code == 2
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("answer.json", "kept")]


def test_names_stay_text(bnq_cli):
    table = bnq_cli("query", "-", stdin=ODD_NAMES).stdout
    assert "[red]:smile:" in table
    assert r"\x1b[2J" in table
    assert "\x1b" not in bnq_cli("query", "-", "P('[red]:smile:'=x)", stdin=ODD_NAMES).stderr
    rows = csv.DictReader(
        bnq_cli("query", "-", "--format", "csv", stdin=ODD_NAMES).stdout.split("\n")
    )
    assert [row["state"] for row in rows] == ["'=1+1", "\x1b[2J", "-5"]


@pytest.mark.parametrize("cell", ["-", "-1,5", "+3e-2", "-5%", "-inf", "'plain", "a=b"])
def test_harmless_cells_stay_as_they_are(cell):
    assert spreadsheet_text(cell) == cell


@pytest.mark.parametrize("cell", ["=A1", "@SUM(A1)", "-1+1", "+cmd", "\t=1", "'=1"])
def test_formulas_are_guarded(cell):
    assert spreadsheet_text(cell) == "'" + cell


def test_long_names_fold_and_numbers_stay_whole(bnq_cli):
    network = f"variables: {{{'N' * 70}: {{states: [{'s' * 60}, t], p: [0.125, 0.875]}}}}"
    table = bnq_cli("query", "-", stdin=network).stdout
    assert max(map(len, table.splitlines())) <= 80
    assert table.count("N") == 70
    assert "0.1250" in table


@pytest.mark.parametrize(
    "arguments",
    [
        ["-n", "1.5"],
        ["--top", "0"],
        ["--memory", "lots"],
        ["--timeout", "nan"],
        ["--json", "--format", "csv"],
        ["-o", "no/such/folder/out.json"],
        ["--evidence", "missing.json"],
        ["-g", "Rain"],
        ["-", "--encoding", "klingon"],
    ],
)
def test_bad_options_exit_2(bnq_cli, arguments):
    result = bnq_cli("query", "sprinkler", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr


@pytest.mark.parametrize(
    ("p", "log_p", "text"),
    [(0.99999, 0, ">0.9999"), (1, 0, "1"), (1.234e-7, 0, "1.23e-07"), (0, -818.0269, "5.44e-356")],
)
def test_rounding_never_shows_a_false_certainty(p, log_p, text):
    assert probability(p, log_p) == text


def test_each_query_is_answered_as_it_arrives_and_ctrl_c_is_quiet():
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(
        [*BNQ, "query", "dentist", "-", "--json"],
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **PIPES,
    ) as process:
        process.stdin.write(b"P(Cavity=true)\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["p"] == approx(0.2)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize("format", ["table", "json"])
def test_a_closed_pipe_is_quiet(format):
    with subprocess.Popen([*BNQ, "query", "dentist", "-", "--format", format], **PIPES) as process:
        process.stdout.close()
        process.stdin.write(b"P(*)\n")
        process.stdin.close()
        assert (process.wait(30), process.stderr.read()) == (141, b"")


def test_shell_completion_offers_bundled_networks():
    asked = {"_BNQ_COMPLETE": "bash_complete", "COMP_WORDS": "bnq query foo", "COMP_CWORD": "2"}
    assert subprocess.check_output(BNQ, env=os.environ | asked, text=True) == "plain,food_web\n"
