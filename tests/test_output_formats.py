"""Blocks as pages of HTML, and what the name after -o may promise."""

import gzip
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import bnq
from bnq.render.blocks import Bar, CentredBar, Column, Sparkline, TableBlock
from bnq.render.html import fragment, plain_data
from bnq.render.terminal.console import plain_text

MARKUP = "</title><script>é&"
CASES = "Rain,WetGrass\ntrue,true\nfalse,false\ntrue,true\nfalse,true\n"
BLOCK_COMMANDS = [
    ["query", "asia", "P(lung)", "MPE()", "--explain"],
    ["query", "asia", "P(lung)", "--scenario", "", "--scenario", "smoke=yes"],
    ["why", "asia", "P(lung=yes | smoke=no, xray=yes)"],
    ["decide", "wildcatter"],
    ["rank", "asia", "lung"],
    ["sensitivity", "asia", "P(dysp=yes)", "--spread", "0.1"],
    ["show", "asia"],
    ["dsep", "asia", "tub", "smoke", "-g", "dysp"],
    ["validate", "-", "-t", "Rain", "--network", "sprinkler"],
    ["examples"],
]


def read_page(name):
    text = Path(name).read_text("utf-8")
    assert text.startswith("<!DOCTYPE html>")
    return ElementTree.fromstring(text)


@pytest.mark.parametrize("command", BLOCK_COMMANDS, ids=lambda command: command[0])
def test_a_page_has_every_word_of_the_table(bnq_cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    assert bnq_cli(*command, "-o", "page.html", stdin=CASES).exit_code == 0
    words = " ".join(read_page("page.html").find("body").itertext()).split()
    table = bnq_cli(*command, stdin=CASES).stdout.split()
    assert [w for w in words if w.strip(".")] == [w for w in table if w.strip("─█▏▎▍▌▋▊▉│.")]
    piped = bnq_cli(*command, "--format", "html", stdin=CASES).stdout
    assert piped == Path("page.html").read_text("utf-8")


def test_a_page_escapes_names_and_has_every_row(bnq_cli):
    states = [MARKUP, *[f"s{number}" for number in range(399)]]
    network = bnq.from_dict({"variables": {MARKUP: {"states": states, "p": [1 / 400] * 400}}})
    bnq.save(network, "n.yaml")
    assert bnq_cli("query", "n.yaml", f'P("{MARKUP}")', "-o", "page.HTM").exit_code == 0
    page = read_page("page.HTM")
    assert MARKUP in page.find(".//title").text
    assert [cell.text for cell in page.find(".//tbody/tr")][:3] == [MARKUP, MARKUP, "0.0025"]
    assert len(page.findall(".//tbody/tr")) == 400
    assert page.find(".//script") is None


def test_a_page_says_which_query_has_no_answer(bnq_cli):
    assert bnq_cli("query", "asia", "P(lung)", "P(lungs)", "-o", "page.html").exit_code == 2
    assert "No answer" in "".join(read_page("page.html").itertext())


def test_bars_stay_numbers_until_they_are_drawn():
    columns = [Column("", "bar"), Column("", "chart"), Column("", "bar")]
    blocks = [TableBlock(columns, [[Bar(0.25), CentredBar(0.5, 0), Sparkline([0.5, 1])]])]
    (table,) = plain_data(blocks)
    assert table["rows"][0][:2] == [{"start": 0, "end": 0.25}, {"start": 0.25, "end": 0.5}]
    assert plain_text(blocks).split()[-3:] == ["█████", "█████│", "▄█"]
    assert "margin-left:25.0%;width:25.0%" in fragment(blocks)
    assert "height:0.50em" in fragment(blocks)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *[(["query", "asia"], f"x.{end}") for end in ("pdf", "PNG", "md", "pq", "tsv", "md.gz")],
        (["query", "asia", "--json"], "x.zip"),
        (["validate", "missing.csv", "-t", "X"], "x.xlsx"),
        (["check", "asia"], "x.html"),
        (["examples"], "x.csv"),
        (["sample", "asia"], "x.html"),
        (["sample", "asia"], "x.csv.zst"),
        (["score", "sprinkler", "-", "--fill"], "x.html.gz"),
        (["track", "umbrella", "-"], "x.yaml"),
        (["convert", "asia"], "x.html"),
        (["learn", "-"], "x.html"),
        (["draw", "asia"], "x.html"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(bnq_cli, command, name):
    result = bnq_cli(*command, "-o", name, stdin=CASES)
    assert result.exit_code == 2
    assert "cannot" in result.stderr
    assert name.lower().removesuffix(".gz").split(".")[-1] in result.stderr
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["x", "x.txt", "x.log", "run.3"])
def test_other_names_get_the_table(bnq_cli, name):
    assert bnq_cli("query", "asia", "-o", name).exit_code == 0
    assert Path(name).read_text("utf-8") == bnq_cli("query", "asia").stdout


def test_an_option_overrules_the_name_and_gz_compresses(bnq_cli):
    expected = bnq_cli("query", "asia", "--format", "csv").stdout.encode()
    bnq_cli("query", "asia", "--format", "csv", "-o", "x.md")
    bnq_cli("query", "asia", "-o", "x.csv.gz")
    assert Path("x.md").read_bytes() == gzip.decompress(Path("x.csv.gz").read_bytes()) == expected


def test_only_the_terminal_loads_rich():
    program = (
        "import sys, bnq; answer = bnq.Engine(bnq.load('asia')).query(explain=True);"
        "assert 'bnq.render' not in sys.modules;"
        "answer._repr_html_(); assert 'rich' not in sys.modules;"
        "str(answer); assert 'rich' in sys.modules and 'pyarrow' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
