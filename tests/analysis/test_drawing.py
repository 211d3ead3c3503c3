import sys
from xml.etree import ElementTree

import pytest

import bnq
from bnq import Engine, Network, Variable
from tests.generators import network_from_parents

AWKWARD = ['say "hi"', "<b>&amp;", "[red]", "a\\Nb\\", "]]>", "`x` #35;", 'charset="x"', "天气"]


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith("text")]


def awkward_network():
    states = tuple(AWKWARD)
    return Network([Variable(name, states, table=[1 / 8] * 8) for name in AWKWARD])


def test_bars_and_evidence():
    network = bnq.load("dentist")
    answer = Engine(network).query("P(*)", "Toothache=true, do(Catch=false)")
    shown = texts(bnq.draw(network, answer, format="svg"))
    assert shown[:5] == ["Cavity", "true", "60.0%", "false", "40.0%"]
    assert shown[5:9] == ["Toothache", "observed", "true", "100%"]
    assert shown[11:15] == ["Catch", "set", "true", "0%"]


def test_names_stay_text_in_svg():
    network = awkward_network()
    shown = texts(bnq.draw(network, Engine(network).query(), format="svg"))
    assert [text for text in shown if text != "12.5%"] == [
        text for name in AWKWARD for text in (name, *AWKWARD)
    ]


def test_what_xml_cannot_hold_is_spelt_out():
    network = Network([Variable("a\u202e\uffff\n\x1b", ("x\t",), table=[1])])
    answer = Engine(network).query()
    shown = texts(bnq.draw(network, answer, format="svg"))
    assert shown == [r"a\u202e\uffff\n\x1b", r"x\t", "100%"]
    assert "x#92;t" in bnq.draw(network, answer, format="mermaid")


def test_names_stay_text_in_mermaid():
    lines = bnq.draw(awkward_network(), format="mermaid").splitlines()[1:9]
    for line in lines:
        label = line.split("<b>", 1)[1].rsplit("</b>", 1)[0]
        assert not set(label) & set('"<>&[]`\\')
    assert "#91;red#93;" in lines[2]


def test_many_states_are_gathered():
    network = network_from_parents([[]], size=1000)
    assert texts(bnq.draw(network, Engine(network).query(), format="svg"))[-2] == "989 others"


def test_arrows_too_long_to_lay_out_are_refused():
    hub = network_from_parents([[], [0]] + [[0, node] for node in range(1, 300)])
    with pytest.raises(bnq.BudgetError, match="span 45,449 rows"):
        bnq.draw(hub, format="svg")
    comb = network_from_parents([[]] * 301 + [[node, node + 300] for node in range(300)])
    assert len(texts(bnq.draw(comb, format="svg"))) == 601


def test_a_diagram_has_bars_where_no_decision_is_awaited(bnq_cli):
    shown = bnq_cli("draw", "wildcatter", "--format", "mermaid").stdout
    assert "dry █████░░░░░ 50.0%" in shown and "closed<br/>" in shown and "n3 -.-> n1" in shown
    assert "24.0%" in bnq_cli("draw", "wildcatter", "-g", "Test=yes").stdout


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.gv", b"digraph"), ("a.mmd", b"flowchart")],
)
def test_the_name_chooses_the_format(bnq_cli, tmp_path, name, start):
    assert bnq_cli("draw", "food_web", "-g", "H=h", "-o", name).exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_an_unknown_suffix_is_refused(bnq_cli, tmp_path):
    assert ".svg" in bnq_cli("draw", "dentist", "-o", "a.jpg").stderr
    assert not (tmp_path / "a.jpg").exists()


def test_only_a_layout_needs_the_extra(bnq_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert bnq_cli("draw", "dentist").exit_code == 0
    assert "pip install '.[draw]'" in bnq_cli("draw", "dentist", "-o", "a.svg").stderr
