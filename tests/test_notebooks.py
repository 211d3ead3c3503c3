"""Results as text, HTML and data frames; networks as plain data; and editing."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

import bnq
from bnq import Engine

MARKUP = "<i>&x$"
pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def results():
    network = bnq.from_dict(
        {
            "decisions": {"D": {"states": [MARKUP, "b"]}},
            "variables": {
                MARKUP: {"states": [MARKUP, "b"], "p": np.array([0.2, 0.8])},
                "Y": {"values": [0, 1], "p": {f'"{MARKUP}"=b': [0.5, 0.5], "else": [0.1, 0.9]}},
            },
            "utilities": {"U": {"values": {"D=b": 1, "else": 0}}},
        }
    )
    engine, finding = Engine(network), {MARKUP: MARKUP}
    queries = "P(*)", f'P("{MARKUP}", Y)', "MPE()", f'P("{MARKUP}"=b)'
    return [
        *map(engine.query, queries),
        engine.query(method="lw", seed=1),
        engine.query("E(Y)", finding),
        engine.why("P(Y=1)", finding),
        engine.rank("Y"),
        engine.sensitivity("P(Y=1)", spread=0.1),
        engine.decide(),
        bnq.show(network),
        bnq.dsep(network, MARKUP, "Y"),
        bnq.validate({MARKUP: ["b", MARKUP], "Y": [0, 1]}, MARKUP, network),
    ]


def test_every_result_prints_and_has_html_and_a_frame():
    for result in results():
        page = ElementTree.fromstring(result._repr_html_())
        assert MARKUP in "".join(page.itertext())
        assert page.find(".//i") is None
        assert MARKUP in str(result)
        assert len(result.to_pandas())


def test_frames_are_tidy():
    engine = Engine(bnq.load("asia"))
    assert engine.query("P(lung)").to_pandas().to_dict("list") == {
        "variable": ["lung"] * 2,
        "state": ["yes", "no"],
        "p": approx([0.055, 0.945]),
    }
    assert list(engine.query("P(lung | smoke)").to_pandas()) == ["smoke", "lung", "p"]


def test_print_shows_the_work_that_was_asked_for(bnq_cli):
    answer = Engine(bnq.load("dentist")).query("P(Catch)", explain=True)
    first = bnq_cli("query", "dentist", "P(Catch)", "--explain").stdout.splitlines()[0]
    assert str(answer).startswith(first)
    assert answer._repr_html_().count("<table>") > 1


def test_a_network_is_a_picture_or_else_a_table(monkeypatch):
    assert "<svg" in bnq.load("asia")._repr_html_()
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "<table>" in bnq.load("asia")._repr_html_()


@pytest.mark.parametrize("name", [example.name for example in bnq.examples()])
def test_plain_data_and_json_keep_everything(name):
    network = bnq.load(name)
    data = json.loads(json.dumps(network.to_dict(), allow_nan=False))
    assert json.loads(bnq.dumps(network, "json")) == data
    for copy in (bnq.from_dict(data), bnq.loads(bnq.dumps(network, "json"))):
        assert bnq.dumps(copy.expanded()) == bnq.dumps(network.expanded())


def test_editing():
    asia = bnq.load("asia")
    edited = (
        asia.with_variable("smoke", p=[0.3, 0.7])
        .with_variable("Cough", states=["y", "n"], p={"bronc=yes": "y", "else": [0.1, 0.9]})
        .without_variable("dysp")
    )
    assert Engine(edited).query("P(Cough=y)").p == approx(0.39 + 0.061)
    assert list(edited) == [*list(asia)[:-1], "Cough"]
    assert asia["smoke"].table.tolist() == [0.5, 0.5]
    noisy = asia.with_variable("xray", absent="no", noisy_max={"either=yes": [0.9, 0.1]})
    assert Engine(noisy).query("P(xray=yes | either=no)").p == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.with_variable("smoke", p=[0.3, 0.3]), "sum to 0.6"),
        (lambda n: n.with_variable("smoke", P=[0.3, 0.7]), "Did you mean p"),
        (
            lambda n: n.with_variable("tub", states=["yes", "no", "old"], parents=None, p="no"),
            "old",
        ),
        (lambda n: n.with_variable("smoke", p=object()), "not object"),
        (lambda n: n.without_variable("smoke"), "parent of lung, bronc"),
        (lambda n: n.without_variable("smok"), "Did you mean smoke"),
        (lambda n: n[0], "not int"),
        (lambda n: bnq.loads(n.to_dict()), "from_dict"),
        (lambda n: bnq.load(n.to_dict()), "from_dict"),
        (lambda n: bnq.from_dict("variables:"), "loads"),
        *[(lambda n, f=f: f("asia"), "bnq.load") for f in (bnq.show, bnq.draw, bnq.dumps, Engine)],
    ],
)
def test_wrong_edits_and_types(call, message):
    with pytest.raises(bnq.BnqError, match=message):
        call(bnq.load("asia"))


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["rank", "asia", "l"], ["lung"]),
        (["query", "asia", '"P(lung | smoke=y'], ["P(lung | smoke=yes,", "P(lung | smoke=yes)"]),
        (["query", "asia", "-g", "smoke", "="], ["yes", "no"]),
        (["sample", "asia", "-g", "smoke", "=", "n"], ["no"]),
        (["query", "nothing", "P"], []),
    ],
)
def test_the_shell_completes_names(words, offers):
    line = {"COMP_WORDS": "\n".join(["bnq", *words]), "COMP_CWORD": str(len(words))}
    environment = os.environ | line | {"_BNQ_COMPLETE": "bash_complete"}
    shown = subprocess.check_output([sys.executable, "-m", "bnq"], env=environment, text=True)
    assert [line.removeprefix("plain,") for line in shown.splitlines() if line] == offers
