import warnings

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bnq
from bnq import Network, NoisyMax, Utility, Variable
from tests.generators import random_markov_network, random_network, seeds

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
FORMATS = ["yaml", "bif", "xmlbif", "net", "xdsl", "uai"]
each_format = pytest.mark.parametrize("format", FORMATS)


def round_trip(network, format):
    return bnq.loads(bnq.dumps(network, format))


def counterparts(network, copy, format):
    """The copy's variables in the original's order."""
    return copy.variables if format == "uai" else [copy[v.name] for v in network.variables]


@each_format
@settings(max_examples=40)
@given(rng=seeds)
def test_tables_survive_exactly(format, rng):
    network = random_network(rng, spread=rng.choice([1, 60]))
    copy = round_trip(network, format)
    for old, new in zip(network.variables, counterparts(network, copy, format), strict=True):
        # XDSL gives a variable with one state a second one.
        shape = np.maximum(old.table.shape, 2) if format == "xdsl" else old.table.shape
        assert new.table.shape == tuple(shape)
        assert np.array_equal(old.table, new.table[tuple(map(slice, old.table.shape))])
        assert list(map(network.nodes.number, old.parents)) == [
            int(name) if format == "uai" else network.nodes.number(name) for name in new.parents
        ]


@each_format
@settings(max_examples=25)
@given(rng=seeds)
def test_noisy_max_keeps_its_marginals(format, rng):
    variables = []
    for variable in random_network(rng, noisy=0.7).variables:
        if variable.table is None and rng.random() < 0.7:  # give every cause a state without effect
            absent, effects, leak = vars(variable.distribution).values()
            effects = [effect.copy() for effect in effects]
            for effect in effects:
                effect[rng.integers(len(effect))] = np.arange(len(leak)) == absent
            variable = variable._replace(distribution=NoisyMax(absent, tuple(effects), leak))
        variables.append(variable)
    network = Network(variables)
    copy = round_trip(network, format)
    before, after = (bnq.Engine(n).query("P(*)").to_dict()["marginals"] for n in (network, copy))
    for old, new in zip(network.variables, counterparts(network, copy, format), strict=True):
        states = new.states if format == "uai" else old.states
        assert_allclose([after[new.name][s] for s in states], list(before[old.name].values()))


AWKWARD = [
    "yes",
    "null",
    "010",
    "1e3",
    "else",
    "leak",
    "*",
    "<<",
    "a: b",
    "x #y",
    "table",
    "a" * 1100,
]
names = st.one_of(
    st.sampled_from(AWKWARD),
    st.text(
        "ab1 _-.,;:=!~|\"'\\/*#%&<>()[]{}é天\u2028\xa0\uffff😀\t\n\r\0\x1b\x1f\x85",
        min_size=1,
        max_size=5,
    ),
)


@each_format
@given(st.lists(names, min_size=5, max_size=5, unique=True), st.text(max_size=9))
def test_any_name_is_kept_or_its_change_is_noted(format, words, about):
    first, second, *states = words
    cause = Variable(first, tuple(states), (), np.array([0, 1, 0]), description=about, label=about)
    table = np.array([[0.25, 0.75], [0, 1], [0.5, 0.5]])
    effect = Variable(second, tuple(states[1:]), (first,), table)
    network = Network([cause, effect], name=about, description=about)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        text = bnq.dumps(network, format)
    assert not set("".join([text, *[str(note.message) for note in notes]])) & set("\t\r\0\x1b")
    copy = bnq.loads(text.encode())
    assert copy.variables[1].table.tolist() == table.tolist()
    assert bool(notes) == (
        [(v.name, v.states, v.parents) for v in copy.variables]
        != [(v.name, v.states, v.parents) for v in network.variables]
    )
    if format == "yaml":
        assert not notes
        assert yaml.safe_load(text)["variables"][first]["states"] == states
        assert copy.description == about


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_labels_and_descriptions_are_kept(format):
    rain = Variable("Rain", ("a",), (), np.ones(1), label="Rain < 5%", description="Wet, or & not")
    copy = round_trip(Network([rain], name="My net", description="About it"), format)
    assert (copy.name, copy.description, copy["Rain"][6:8]) == ("My net", "About it", rain[6:8])


@pytest.mark.parametrize("format", ["yaml", "xmlbif", "net", "xdsl"])
def test_decisions_and_utilities_are_kept(format):
    original = bnq.load("wildcatter")
    utilities = [*original.utilities, Utility("Fee", (), np.array(-1e-7))]
    copy = round_trip(Network(original.variables, utilities=utilities), format)
    assert [copy.variables[node].name for node in copy.decisions] == ["Test", "Drill"]
    assert "Result" in copy["Drill"].parents
    assert {u.name: (u.parents, u.values.tolist()) for u in copy.utilities} == {
        u.name: (u.parents, u.values.tolist()) for u in utilities
    }


@settings(max_examples=25)
@given(seeds)
def test_plain_factors_survive_in_uai(rng):
    network = random_markov_network(rng)
    for old, new in zip(network.potentials, round_trip(network, "uai").potentials, strict=True):
        assert np.array_equal(old.values, new.values)
        assert list(map(network.nodes.number, old.variables)) == list(map(int, new.variables))


def test_what_a_format_cannot_hold_is_refused():
    with pytest.raises(bnq.FileError, match="BIF cannot hold decisions"):
        bnq.dumps(bnq.load("airport"), "bif")
    with pytest.raises(bnq.FileError, match="YAML cannot hold plain factors"):
        bnq.dumps(bnq.loads("MARKOV 1 2 0"))


def test_many_causes_are_never_expanded():
    causes = [Variable(f"C{n}", ("off", "on"), (), np.array([0.5, 0.5])) for n in range(200)]
    noisy = NoisyMax(0, (np.array([[1, 0], [0.99, 0.01]]),) * 200, np.array([1, 0]))
    effect = Variable("E", ("off", "on"), tuple(cause.name for cause in causes), noisy_max=noisy)
    network = Network([*causes, effect])
    for format in ("yaml", "xdsl"):
        answer = bnq.Engine(round_trip(network, format)).query("P(E=off)")
        assert answer.to_dict()["p"] == pytest.approx(0.995**200)
    with pytest.raises(bnq.FileError, match="full tables for E would"):
        bnq.dumps(network, "net")
    fewer = effect._replace(
        parents=effect.parents[:18],
        distribution=NoisyMax(noisy.absent, noisy.effects[:18], noisy.leak),
    )
    with pytest.raises(bnq.FileError, match="full tables for E0, E1"):
        bnq.dumps(Network([*causes, *[fewer._replace(name=f"E{n}") for n in range(50)]]), "bif")


def test_yaml_is_written_as_a_person_would():
    text = bnq.dumps(bnq.load("asia").expanded())
    assert '    p:\n      lung=no, tub=no: "no"\n      else: "yes"\n' in text
    tiny = Network([Variable("A", ("x", "y"), (), np.array([1e-5, 1 - 1e-5]))])
    assert yaml.safe_load(bnq.dumps(tiny))["variables"]["A"]["p"] == [1e-5, 1 - 1e-5]


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize("format", ["bif", "net"])
@pytest.mark.parametrize("word", ["node", "data", "table", "default", "states", "type", "net"])
def test_a_reserved_word_is_renamed_so_that_other_tools_can_read_it(format, word, tmp_path):
    import pyagrum

    first = Variable(word, ("default", "b"), (), [0.25, 0.75], description="One; two")
    second = Variable("B", ("x", "y"), (word,), [[0.5, 0.5], [1, 0]])
    bnq.save(Network([first, second], name="table"), path := str(tmp_path / f"n.{format}"))
    assert pyagrum.getPosterior(pyagrum.loadBN(path), target="B").tolist() == [0.875, 0.125]
    assert bnq.Engine(bnq.load(path)).query("P(B=x)").p == 0.875


@pytest.mark.parametrize("name", [":x", ": x", "::"])
def test_a_bif_reads_back_whatever_the_network_is_called(name):
    network = Network([Variable("A", ("a",), (), [1])], name=name)
    assert round_trip(network, "bif").name == name


def test_what_a_file_had_and_bnq_drops_is_noted_on_writing():
    network = bnq.loads(
        'bnet N { node X { states = (a, b); statetitles = ("An a", "A b"); probs = (0.5, 0.5);'
        'numcases = 8; equation = "p(X|) = 0.5"; }; };'
    )
    with pytest.warns(bnq.BnqWarning, match=r"case counts \(X\); equations \(X\); state titles"):
        bnq.dumps(network)


def test_a_full_table_that_would_underflow_is_refused():
    row = np.array([1, 1e-180])
    cause = Variable("A", ("a",), (), [1])
    effect = Variable("Y", ("on", "off"), ("A",), noisy_max=NoisyMax(1, (row[None],), row))
    with pytest.raises(bnq.FileError, match="too small for a float"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        bnq.dumps(Network([cause, effect]), "bif")
