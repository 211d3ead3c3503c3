"""Sources, evidence files, and the commands check, convert and examples."""

import gzip
import json
from pathlib import Path

import pytest

import bnq
from bnq.formats import bundled_path
from bnq.formats.source import bundled_networks
from tests.formats.samples import sample


def test_a_file_wins_over_a_bundled_name(bnq_cli):
    assert bundled_path("asia") == bundled_path("asia.yaml") is not None
    Path("asia").write_text(sample("plain.yaml"))
    assert (bundled_path("asia"), bnq.load("asia").name) == (None, "Farm")
    with pytest.raises(bnq.FileError, match="No such file"):
        bnq.load("./sprinkler")
    with pytest.raises(bnq.FileError, match="Did you mean sprinkler"):
        bnq.load("sprinklr")


def test_other_encodings_are_asked_for():
    data = sample("plain.yaml", ("Farm", "Gård")).encode("latin-1")
    with pytest.raises(bnq.FileError, match=r"line 1: .*encoding="):
        bnq.loads(data)
    assert bnq.loads(data, encoding="latin-1").name == "Gård"


def evidence(text):
    Path("evidence").write_text(text)
    return ", ".join(map(str, bnq.load_evidence("evidence", bnq.load("dentist"))))


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ('{"Cavity": true, "Weather": ["rain", "snow"]}', "Cavity=true, Weather in {rain, snow}"),
        ("Catch:\n  true: 1/4\n  false: 2\n", "Catch ~ {true: 0.25, false: 2.0}"),
        ("2\n3 2\n0 1\n", "Weather=cloudy, Cavity=false"),
        ("1\n1 3 2\n", "Weather=cloudy"),
        ("0", ""),
        ("{}", ""),
    ],
)
def test_evidence_files(bnq_cli, text, terms):
    assert evidence(text) == terms


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Catch: true\nCavty: true", "line 2: .*Did you mean Cavity"),
        ("Catch:", "Give Catch a state"),
        ("Catch: {true: -1}", "negative"),
        ("1 3 4", "state of Weather"),
        ("2 3 1", "ends before"),
        ("[Catch]", "maps variables to states"),
    ],
)
def test_bad_evidence_files(bnq_cli, text, cause):
    with pytest.raises(bnq.FileError, match=cause):
        evidence(text)


def test_every_bundled_network_has_a_query_that_works(bnq_cli):
    listed = [json.loads(line) for line in bnq_cli("examples", "--json").stdout.splitlines()]
    assert {example["name"] for example in listed} == set(bundled_networks())
    for example in listed:
        assert bnq_cli("query", example["name"], example["query"]).exit_code == 0
    assert 'bnq query food_web "P(A | H=h)"' in bnq_cli("examples").stdout


@pytest.mark.parametrize(
    ("name", "query", "p"),
    [
        ("burglar", "P(Burglary=true | JohnCalls=true, MaryCalls=true)", 0.284),
        ("student", "P(Letter=strong)", 0.502),
        ("asia", "P(dysp=yes)", 0.436),
    ],
)
def test_textbook_answers(name, query, p):
    assert round(bnq.Engine(bnq.load(name)).query(query).to_dict()["p"], 3) == p


def test_check_reports_and_sets_the_exit_status(bnq_cli):
    assert bnq_cli("check", "asia").exit_code == 0
    text = sample("plain.yaml", ("0.35", "0.345"), ("0.9, 0.1", "0.9"))
    result = bnq_cli("check", "-", stdin=text)
    assert (result.exit_code, result.stderr.count("stdin, line")) == (2, 2)
    assert "not usable, with 1 error and 1 note" in result.stdout
    report = json.loads(bnq_cli("check", "-", "--json", stdin=text).stdout)
    assert not report["usable"]
    assert [(p["line"], p["severity"]) for p in report["problems"]] == [
        (9, "warning"),
        (17, "error"),
    ]


def test_convert_takes_the_format_from_the_name(bnq_cli):
    assert bnq_cli("convert", "asia", "-o", "asia.NET.gz").exit_code == 0
    assert gzip.decompress(Path("asia.NET.gz").read_bytes()).startswith(b"net {")
    assert bnq_cli("convert", "asia.NET.gz").stdout == bnq_cli("convert", "asia", "--expand").stdout


def test_a_refused_conversion_leaves_the_old_file(bnq_cli):
    Path("old.bif").write_text("old")
    assert bnq_cli("convert", "airport", "-o", "old.bif").exit_code == 2
    assert bnq_cli("convert", "asia", "--to", "dsc", "-o", "old.bif").exit_code == 2
    assert Path("old.bif").read_text() == "old"
