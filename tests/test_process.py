"""The installed command as a process: its streams, its files, its signals and its clock."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import bnq
from tests.generators import grid

BNQ = str(Path(sys.executable).with_name("bnq"))
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses a POSIX shell")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(BNQ).parent}{os.pathsep}{os.environ['PATH']}")
    bnq.save(bnq.load("sprinkler"), "n.yaml")
    Path("c.csv").write_text("Cloudy,Rain\ntrue,true\nfalse,false\n")

    def run(command):
        done = subprocess.run(["bash", "-c", command], capture_output=True, input=b"", timeout=60)
        assert b"Traceback" not in done.stderr
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


@pytest.mark.parametrize("command", ["sample n.yaml", "convert food_web", "query asia 'P(*)' -"])
def test_output_that_is_cut_short_is_an_error(shell, command):
    queries = "yes 'P(*)' | head -9 |"
    status, _, errors = shell(f"ulimit -f 1; {queries} PYTHONUNBUFFERED=1 bnq {command} > out")
    assert (status, "too large" in errors) == (2, True)


@pytest.mark.parametrize(
    "command",
    [
        "bnq query n.yaml -o ./n.yaml",
        "ln -s n.yaml link; bnq show n.yaml -o link",
        "ln n.yaml link; bnq draw link -o n.yaml --format dot",
        "bnq sample -o n.yaml < n.yaml",
        "bnq score n.yaml c.csv -o n.yaml",
        "bnq score n.yaml c.csv --format table -o c.csv",
        "bnq score n.yaml c.csv >> c.csv",
        "bnq fit c.csv --network n.yaml --to yaml -o c.csv",
        "bnq query sprinkler --evidence n.yaml -o n.yaml",
    ],
)
def test_an_input_is_never_overwritten(shell, command):
    before = [Path(name).read_text() for name in ("n.yaml", "c.csv")]
    status, _, errors = shell(command)
    assert (status, "is an input" in errors) == (2, True)
    assert [Path(name).read_text() for name in ("n.yaml", "c.csv")] == before


def test_an_input_may_be_replaced_by_its_update(shell):
    assert shell("bnq fit c.csv --network n.yaml --pseudo-count 1 -o n.yaml")[0] == 0
    assert shell("bnq score n.yaml c.csv -t Rain -o c.csv")[0] == 0
    assert bnq.load("n.yaml")["Rain"].table[0] == approx([2 / 3, 1 / 3])
    assert Path("c.csv").read_text().count("\n") == 3


def test_a_protected_file_stays_and_a_log_is_added_to(shell):
    status, _, errors = shell("echo old > out; chmod a-w out; bnq query n.yaml -o out")
    assert (status, "write-protected" in errors, Path("out").read_text()) == (2, True, "old\n")
    shell("echo old > log; bnq query n.yaml --json -o /dev/stdout >> log")
    assert Path("log").read_text().startswith('old\n{"query"')


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_no_file_behind(tmp_path, name):
    command, number = [BNQ, "sample", "asia", "-n", "1e12", "-o", "rows.csv"], getattr(signal, name)
    restore = partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=restore) as process:
        while not os.listdir(tmp_path) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert (process.returncode, os.listdir(tmp_path)) == (128 + number, [])


def test_a_stalled_input_does_not_outlast_the_timeout(tmp_path):
    command = [BNQ, "score", "asia", "-", "--timeout", "0.2", "-o", "rows.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        assert process.wait(30) == 4


@pytest.mark.parametrize("work", ["score", "fit"])
def test_the_library_stops_within_a_block_of_heavy_rows(work):
    network = grid(11, size=3)
    rng = np.random.default_rng(0)
    cases = {v.name: rng.choice(["s0", *[None] * 30], 5000).tolist() for v in network.variables}
    with pytest.raises(bnq.BudgetError, match="time budget"):
        if work == "score":
            bnq.Engine(network, timeout=0.3).score(cases)
        else:
            bnq.fit(cases, network, timeout=0.3)


def test_piped_csv_is_utf8_in_any_locale(shell):
    Path("e.yaml").write_text("variables:\n  Été: {states: [雨, no], p: [0.5, 0.5]}\n", "utf-8")
    for command in ("query e.yaml --format csv", "show e.yaml --format csv", "sample e.yaml"):
        assert "雨" in shell(f"PYTHONIOENCODING=cp1252 bnq {command}")[1]


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_nanoseconds_and_decimals_in_parquet(shell, format):
    from pyarrow import parquet

    moment = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    columns = {"at": moment, "ats": pa.ListArray.from_arrays([0, 1], moment)}
    parquet.write_table(pa.table(columns | {"Dose": [Decimal("1.50")]}), "c.parquet")
    Path("d.yaml").write_text("variables:\n  Dose: {states: [0.5, 1.5], p: [0.75, 0.25]}\n")
    status, rows, _ = shell(f"COLUMNS=200 bnq score d.yaml c.parquet --format {format}")
    assert (status, ".123456789" in rows, "-1.386" in rows) == (0, True, True)


def test_json_gives_the_accuracy_as_data(shell):
    tally = json.loads(shell("bnq score n.yaml c.csv -t Rain --json")[2])
    assert (tally["rows"], tally["accuracy"], tally["confusion"]["true"]) == (2, 1, {"true": 1})
    assert tally["log_loss"] == approx(-math.log(0.8))


def test_a_sample_count_without_a_sampler_gets_a_note(shell):
    assert "--method" in shell("bnq query n.yaml -n 100")[2]


@pytest.mark.parametrize(
    "rows",
    [
        ["Cloudy,Sprinkler\ntrue,\n", "false,\n", "true,\n"],
        ['{"Cloudy": true}\n', '{"Cloudy": "false"}\n', '{"id": 3, "Cloudy": true}\n'],
    ],
)
def test_score_answers_each_row_as_it_arrives(rows):
    command, pipe = [BNQ, "score", "sprinkler", "-", "-t", "Rain", "--json"], subprocess.PIPE
    with subprocess.Popen(
        [*command, "--timeout", "30"], stdin=pipe, stdout=pipe, text=True
    ) as process:
        for row, p in zip(rows, [0.8, 0.2, 0.8]):
            print(row, end="", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["P(Rain=true)"] == approx(p)
    assert process.returncode == 0


def test_the_help_lists_every_command_under_a_job(bnq_cli):
    from bnq.cli import COMMANDS

    listed = [line.split()[0] for line in bnq_cli("--help").stdout.splitlines() if line.strip()]
    assert [listed.count(name) for name in COMMANDS] == [1] * len(COMMANDS)
