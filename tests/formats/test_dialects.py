import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bnq
from tests.formats.samples import FILES, NAMES, refusal, sample

pytestmark = pytest.mark.filterwarnings("ignore:.*(pyAgrum|pgmpy):bnq.BnqWarning")
GOOD = [[0.3, 0.55], [0.9, 0.6], [0.7, 0.05]]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.rstrip(),
        gzip.compress,
    ],
)
def test_every_dialect_gives_the_same_network(name, resave):
    soil, rain, crop = bnq.loads(resave((FILES / name).read_bytes())).variables
    assert crop.parents == (soil.name, rain.name)
    assert_allclose(soil.table, [0.2, 0.5, 0.3])
    assert_allclose(rain.table, [0.35, 0.65])
    assert_allclose(crop.table[..., 0], GOOD)
    if not name.endswith(".uai"):
        assert (soil.name, soil.states) == ("Soil", ("clay", "loam", "sand"))
    assert crop.label == ("The harvest" if "harvest" in sample(name) else "")


@pytest.mark.parametrize("tool", ["pyAgrum", "pgmpy"])
def test_a_guessed_uai_order_is_announced(tool):
    with pytest.warns(bnq.BnqWarning, match=tool):
        bnq.load(FILES / f"{tool.lower()}.uai")


@pytest.mark.parametrize("states", [("Grocery Store", "Long Term"), ("_35_45]", "<5"), ("1", "0")])
def test_bif_states_are_names(states):
    text = sample("bnlearn.bif").replace("wet", states[0]).replace("dry", states[1])
    network = bnq.loads(text)
    assert network["Rain"].states == states
    assert_allclose(network["Crop"].table[..., 0], GOOD)


def test_bif_default_and_wildcard_rows():
    head = sample("bnlearn.bif").partition("  (clay, wet)")[0]
    network = bnq.loads(head + "(loam, *) 1 0; default 0.5 0.5; (sand, dry) 0 1; }")
    assert network["Crop"].table[..., 0].tolist() == [[0.5, 0.5], [1, 1], [0.5, 0]]


def test_a_bif_property_may_stand_among_the_rows():
    text = sample("bnlearn.bif", ("  (clay, dry)", "  property at = (1, 2);\n  (clay, dry)"))
    assert_allclose(bnq.loads(text)["Crop"].table[..., 0], GOOD)


def test_a_wrong_state_count_is_noted():
    with pytest.warns(bnq.BnqWarning, match="line 3: Soil declares 2 states but lists 3"):
        assert len(bnq.loads(sample("bnlearn.bif", ("[ 3 ]", "[ 2 ]")))["Soil"].states) == 3


def test_hugin_names_empty_states_after_their_intervals():
    change = ('states = ("clay  " "loam" "sand");', 'states = ("a" "" ""); state_values=(0 1 2 9);')
    assert bnq.loads(sample("hugin.oobn", change))["Soil"].states == ("a", "1 to 2", "2 to 9")


def test_xml_is_read_in_its_declared_encoding():
    data = sample("genie.xdsl").replace("Rain", "Föhn").encode("latin-1")
    assert bnq.loads(data).variables[1].name == "Föhn"


def with_nodes(nodes):
    return sample("genie.xdsl", ("</nodes>", nodes + "</nodes>"))


def test_xdsl_strengths_say_which_state_a_row_is_for():
    text = with_nodes("""<noisymax id="Weeds"><state id="many"/><state id="none"/>
        <parents>Soil Rain</parents><strengths>1 2 0 0 1</strengths>
        <parameters>0.6 0.4 0.2 0.8 0 1 0.5 0.5 0 1 0.1 0.9</parameters></noisymax>""")
    answer = bnq.Engine(bnq.loads(text)).query("P(Weeds=none | Soil=loam, Rain=wet)")
    assert answer.to_dict()["p"] == pytest.approx(0.4 * 0.5 * 0.9)


def test_xdsl_deterministic_node():
    text = with_nodes("""<deterministic id="Mud"><state id="a"/><state id="b"/>
        <parents>Soil Rain</parents>
        <resultingstates>b a a a b b</resultingstates></deterministic>""")
    assert bnq.loads(text)["Mud"].table[..., 1].tolist() == [[1, 0], [0, 0], [1, 1]]


UTILITIES = """<utility id="U"><parents>Rain</parents><utilities>1 2</utilities></utility>
    <utility id="V"><utilities>10</utilities></utility>
    <mau id="M"><parents>U V</parents><weights>2 3</weights></mau>
    <maux id="T"><parents>M V</parents><expression>{}</expression></maux>"""


def test_xdsl_weights_are_folded_into_the_utilities():
    first, second = bnq.loads(with_nodes(UTILITIES.format("0.5*M - V"))).utilities
    assert (first.values.tolist(), second.values.tolist()) == ([1, 2], 5)


def test_xdsl_utilities_that_multiply_become_variables():
    network = bnq.loads(with_nodes(UTILITIES.format("M*V - Exp(0)")))
    (total,) = network.utilities
    assert (total.parents, total.values.ravel().tolist()) == (("U", "V"), [319, 339])


def with_netica_node(body):
    return sample("netica.dne", ("node TITLE1", f"node X {{ {body} }};\nnode TITLE1"))


@pytest.mark.parametrize(
    ("definition", "states"),
    [
        ("states = (a, b); functable = (b, #0, b);", ("a", "b")),
        ("numstates = 2; probs = (#1, #0, #1);", ("state0", "state1")),
        ("numstates = 2; probs = (@imposs, 1, 1, @imposs, 0, 1);", ("state0", "state1")),
        ("discrete = TRUE; levels = (5, 7); functable = (7.0, 5, 7);", ("5", "7")),
        ("discrete = FALSE; levels = (0, 2, 4); functable = (2, 1.5, 4);", ("0 to 2", "2 to 4")),
    ],
)
def test_netica_states_and_function_tables(definition, states):
    variable = bnq.loads(with_netica_node(f"parents = (Soil); {definition}"))["X"]
    assert (variable.states, variable.table[:, 1].tolist()) == (states, [1, 0, 1])


def test_a_netica_row_may_be_a_state_index():
    text = with_netica_node("parents = (Soil); states = (a, b); probs = (#1, (0.25, 0.75), #0);")
    assert bnq.loads(text)["X"].table.tolist() == [[0, 1], [0.25, 0.75], [1, 0]]


@pytest.mark.parametrize("entries", ["#2, #0, #1", "high, low, fair", "40, -100, 0.5"])
def test_a_discrete_netica_utility_is_worth_its_levels(entries):
    text = with_netica_node(
        "kind = UTILITY; discrete = TRUE; states = (low, fair, high); levels = (-100, 0.5, 40);"
        f"parents = (Soil); functable = ({entries});"
    )
    assert bnq.loads(text).utilities[0].values.tolist() == [40, -100, 0.5]


def test_pgmpy_leaves_intervals_unquoted_in_bif():
    network = bnq.loads("""variable A { type discrete [ 2 ] { (-inf, 1.5], (1.5, 3] }; }
        variable B { type discrete [ 2 ] { [0, 1), 1] }; }
        variable C { type discrete [ 2 ] { x, y }; }
        probability ( A ) { table 0.3, 0.7; } probability ( B ) { table 0.3, 0.7; }
        probability ( C | A, B ) { ( (1.5, 3], [0, 1) ) 1, 0; ( *, 1] ) 0.5, 0.5; default 0, 1; }
    """)
    assert network["A"].states + network["B"].states == ("(-inf, 1.5]", "(1.5, 3]", "[0, 1)", "1]")
    assert network["C"].table[..., 0].tolist() == [[0, 0.5], [1, 0.5]]


def test_pyagrum_leaves_intervals_unquoted_in_net():
    network = bnq.loads("""net { software = "aGrUM 3.3.1"; }
        node A { states = ([-1;0.5[ [0.5;3] ); } potential (A) { data = (1 3); }""")
    assert network["A"].states == ("[-1;0.5[", "[0.5;3]")


def test_pyagrum_gives_the_order_of_a_markov_table_in_a_comment():
    text = "MARKOV\n2 # nbr Nodes\n2 3\n1 # nbr Factors\n2 0 1\n6 # {0, 1}\n1 2\n3 4\n5 6\n"
    with pytest.warns(bnq.BnqWarning, match="pyAgrum"):
        engine = bnq.Engine(bnq.loads(text))
    assert engine.query("P(0=1, 1=0)").p == pytest.approx(2 / 21)
    assert "line 6" in refusal(text.replace(" # {0, 1}", ""))


def test_saved_findings_are_announced_and_not_applied():
    with pytest.warns(bnq.BnqWarning, match="not applied: Rain=dry"):
        network = bnq.loads(sample("netica.dne", ("belief", "evidence = #1; belief")))
    assert network["Rain"].table.tolist() == [0.35, 0.65]


def test_decisions_are_put_in_the_order_of_their_arrows():
    network = bnq.loads("""decision Late { states = (a b); } decision Early { states = (a b); }
        node X { states = (a b); } potential (X | Early) { data = (1 0 0 1); }
        potential (Late | X) { }""")
    assert [network.variables[node].name for node in network.decisions] == ["Early", "Late"]


def test_folded_findings_load_as_plain_factors():
    with pytest.warns(bnq.BnqWarning, match="plain factors"):
        network = bnq.loads(sample("standard.uai", ("0.35 0.65", "0.35 0")))
    assert network.potentials[2].values.tolist() == [0.35, 0]


def test_markov_tables_are_kept_as_they_are():
    network = bnq.loads("MARKOV 2  2 3  1  2 1 0  6  1 2 3 4 5 6")
    assert network.potentials[0].variables == ("1", "0")
    assert network.potentials[0].values.tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (with_nodes('<noisyadder id="E"/>'), "<noisyadder>"),
        (with_nodes('<noisyadder id="E"/>'), "<noisyadder>"),
        (sample("genie.xdsl", ("</nodes>", "</nodes><dynamic/>")), "numslices"),
        (sample("hugin.oobn", ("discrete node", "continuous node")), "Rain is continuous"),
        (sample("hugin.oobn", ("data = (0.35 0.65)", "model_data = (x)")), "expressions"),
        (sample("hugin.oobn", ("inputs = ()", "instance F : field () {}")), "object-oriented"),
        (with_netica_node("discrete = FALSE;"), "X is continuous"),
        (with_netica_node('states = (a, b); equation = "X () = a";'), "only an equation"),
        (with_netica_node("states = (a, b); delays = ((1));"), "time-delay"),
        (with_netica_node("states = (a, b); delays = ((dt));"), "time-delay"),
        ("bnet N { node X { states = (a, b); }; };", "X has no table"),
        ("bnet N { param X { kind = DISCONNECTED; states = (a, b); }; };", "a fragment"),
        (b"// ~->[NETA=1]->~\n\0\1", "save it as .dne"),
        ("% notes\n@RELATION weather\n@data\n", "an ARFF file"),
        (sample("msbnx.dsc", ("(0, 0) =", "function: max; (0, 0) =")), "noisy-MAX"),
        (sample("pyagrum.uai", ("# Crop", "# P(Crop | Soil, Rain)")), "pyAgrum"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_represented_is_refused_by_name(text, feature):
    assert feature in refusal(text)


def test_a_structure_gets_uniform_tables(tmp_path):
    path = tmp_path / "structure.yaml"
    path.write_text("variables:\n  A: {states: [x, y]}\n  B: {states: [u, v, w], parents: A}\n")
    assert_allclose(bnq.load_structure(path)["B"].table, np.full((2, 3), 1 / 3))
