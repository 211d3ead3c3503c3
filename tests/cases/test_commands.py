import gzip
import json
from pathlib import Path

import pytest
from pyarrow import parquet

import bnq

DAYS = "day,Cloudy,Sprinkler,Rain,WetGrass\n007,true,,true,true\n008,false,true,false,\n"


def test_score_writes_csv_and_reports_on_stderr(bnq_cli):
    result = bnq_cli("score", "sprinkler", "-", "--target", "rain", stdin=DAYS)
    header, first, _ = result.stdout.splitlines()
    assert header.endswith("WetGrass,P(Rain=true),P(Rain=false),best(Rain),log_evidence")
    assert first.startswith("007,true,,true,true,0.97")
    assert "no variable has the name: day" in result.stderr
    assert "Rain: accuracy 1.0000, log loss" in result.stderr


def test_an_impossible_row_is_counted_and_the_rest_go_on(bnq_cli):
    cases = "WetGrass,Rain,Sprinkler\ntrue,false,false\n,,true\n"
    result = bnq_cli("score", "sprinkler", "-", "-t", "Cloudy", "--json", stdin=cases)
    found = [json.loads(line)["P(Cloudy=true)"] for line in result.stdout.splitlines()]
    assert found == [None, pytest.approx(1 / 6)]
    assert "1 row of 2 cannot happen" in result.stderr


def test_an_unknown_state_leaves_the_old_output(bnq_cli):
    Path("out.csv").write_text("old")
    result = bnq_cli("score", "sprinkler", "-", "-o", "out.csv", stdin=DAYS + "9,soggy,,,\n")
    assert result.exit_code == 2
    assert "line 4 (row 3), column Cloudy" in result.stderr
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "old")]


def test_the_name_after_o_chooses_the_format(bnq_cli):
    for name in ("a.parquet", "a.tsv", "a.jsonl.gz"):
        bnq_cli("score", "sprinkler", "-", "--fill", "-o", name, stdin=DAYS)
    assert parquet.read_table("a.parquet")["Sprinkler"].to_pylist() == ["false", "true"]
    assert Path("a.tsv").read_text().startswith("day\tCloudy")
    assert gzip.decompress(Path("a.jsonl.gz").read_bytes()).startswith(b'{"day": "007"')


def test_scoring_a_scored_file_replaces_its_results(bnq_cli):
    once = bnq_cli("score", "sprinkler", "-", "-t", "Rain,Cloudy", stdin=DAYS).stdout
    assert bnq_cli("score", "sprinkler", "-", "-t", "Rain,Cloudy", stdin=once).stdout == once


def test_the_table_shows_the_first_rows_with_the_results_in_view(bnq_cli):
    cases = DAYS + "1,true,true,true,true\n" * 20
    result = bnq_cli("score", "sprinkler", "-", "-t", "Rain", "--format", "table", stdin=cases)
    assert result.stdout.startswith("22 cases scored\nbundled network sprinkler\n")
    assert "log_evidence" in result.stdout
    assert "10 of 22 rows" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_fit_takes_a_structure_without_tables(bnq_cli):
    Path("s.yaml").write_text("variables:\n  Rain:\n    states: [true, false]\n")
    result = bnq_cli("fit", "-", "--network", "s.yaml", stdin="Rain\ntrue\ntrue\n")
    assert bnq.loads(result.stdout)["Rain"].table == pytest.approx([5 / 6, 1 / 6])
    assert "log-likelihood of the cases is -0.36." in result.stderr
    assert bnq_cli("fit", "-", "--naive-bayes", "Rain", "-o", "n.bif", stdin=DAYS).exit_code == 0
    assert bnq.load("n.bif")["Cloudy"].parents == ("Rain",)
    assert bnq_cli("fit", "-", stdin=DAYS).exit_code == 2


@pytest.mark.parametrize("network_encoding", ["utf-8", "utf-16"])
def test_the_network_need_not_share_the_encoding_of_the_cases(bnq_cli, network_encoding):
    Path("n.yaml").write_text("variables: {Gäste: {states: [ä, b], p: [1, 0]}}", network_encoding)
    Path("c.csv").write_text("Gäste\nä\n", "utf-16")
    assert bnq_cli("score", "n.yaml", "c.csv", "--encoding", "utf-16").stdout.endswith("ä,0\n")
    assert "Gäste" in bnq_cli("fit", "c.csv", "--network", "n.yaml", "--encoding", "utf-16").stdout
