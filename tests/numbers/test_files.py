"""Numbers, equations and positions in other tools' files."""

import warnings

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bnq
from bnq import Engine
from tests.formats.samples import refusal

PLACED = """variables:
  Age: {ranges: [-inf, -1, 18, 18, 65], p: [0, 0.3, 0.1, 0.6], position: [100, -40]}
  Fee:
    states: [full, none, half]
    values: [10, 0, 5]
    position: [220, 90]
    p: {Age>=18: [0.8, 0, 0.2], else: none}
"""


def converted(network, format):
    with warnings.catch_warnings(action="ignore"):
        return bnq.loads(bnq.dumps(network, format))


@pytest.mark.parametrize("format", ["yaml", "net", "xdsl", "dne"])
def test_ranges_and_values_are_kept(format):
    network = bnq.loads(PLACED)
    for query in ("E(Fee + Age)", "E(Fee | Age=18)", "E(Age | Fee=half)", "E(Fee | Age=-1 to 18)"):
        assert Engine(converted(network, format)).query(query).mean == approx(
            Engine(network).query(query).mean
        )


@pytest.mark.parametrize("format", ["yaml", "net", "xdsl", "dne", "bif", "xmlbif"])
def test_positions_are_kept(format):
    assert [v.notes.position for v in converted(bnq.loads(PLACED), format).variables] == [
        (100, -40),
        (220, 90),
    ]


def test_a_picture_uses_positions():
    assert 'pos="220,-90"' in bnq.draw(bnq.loads(PLACED))
    assert "<svg" in bnq.draw(bnq.loads(PLACED), format="svg")


def genie(definition, attributes="", more=""):
    zone = (
        '<cpt id="Z"><state id="a"/><state id="b"/><probabilities>0.25 0.75</probabilities></cpt>'
    )
    equation = f"<parents>Z</parents><definition {attributes}>X={definition}</definition>{more}"
    return f'<smile id="N"><nodes>{zone}<equation id="X">{equation}</equation></nodes></smile>'


@pytest.mark.parametrize(
    ("definition", "mean"),
    [
        ('If(Z="b", 4, 0)', 3),
        ('Z&lt;&gt;"b" ? 8 : Z=1 ? 4 : 100', 5),
        ("Choose(Z, 10, 2) + Switch(Z, 5, 1, 7)", 11),
        ("-2^2 + 2^3^2", 68),
        ("And(Z, 2) + Or(0, Z - 1)", 1),
        ("Trim(10 * Z, 1, 5) * Pow10(2) + Ln(1)", 400),
        ("TruncNormal(0, 1, 0)", stats.halfnorm.mean()),
        ("Binomial(10, 0.5 * Z)", 3.75),
        ("0.5&lt;Z&lt;1.5", 1),
        ("3&gt;2&gt;Z", 0.25),
        ("Z=1=0", 0.25),
        ("0.5&lt;Uniform(0,1)&lt;0.7", 0.5),
        ('Z="a"=0', 0.75),
        ('If("b"=Z, 4, 0) + ("b"&lt;&gt;Z)', 3.25),
        ('Switch(Z, "b", 4, "a", 8)', 5),
        ('Switch("a", Z, 4, 8)', 7),
    ],
)
def test_genie_equations(definition, mean):
    network = converted(bnq.loads(genie(definition)), "yaml")
    assert Engine(network).query("E(X)").mean == approx(mean, abs=0.01)


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize("format", ["yaml", "xdsl"])
@pytest.mark.parametrize("rejects", [False, True])
def test_genie_keeps_outliers_unless_it_rejects_the_whole_sample(format, rejects):
    intervals = '<discretization><interval upper="1"/><interval upper="2"/></discretization>'
    text = genie("Normal(Z,1)", 'lower="0" upper="2"', intervals)
    text = text.replace('id="N"', f'id="N" rejectoutliers="{str(rejects).lower()}"')
    engine = Engine(converted(bnq.loads(text), format))
    low, high = (0, 2) if rejects else (-np.inf, np.inf)
    normals, prior = stats.norm([0, 1]), np.array([0.25, 0.75])
    kept = prior * (normals.cdf(high) - normals.cdf(low))
    below = prior @ (normals.cdf(0.5) - normals.cdf(low))
    assert engine.query("P(Z=a)").p == approx(kept[0] / kept.sum())
    assert engine.query("P(X<0.5)").p == approx(below / kept.sum())


def test_a_genie_constant_is_not_spread_over_its_bounds():
    network = bnq.loads(genie("3.92", 'lower="0" upper="250000"'))
    assert Engine(network).query("E(X)").mean == approx(3.92)


def test_the_ends_of_a_genie_uniform_may_cross():
    with pytest.warns(bnq.BnqWarning, match="whichever is lower"):
        network = bnq.loads(genie("Uniform(0,1-4*Z)"))
    assert Engine(network).query("E(X)").mean == approx(0.25 * 0.5 - 0.75 * 1.5, abs=0.02)


def test_an_unknown_function_is_refused_by_name():
    assert "the function Steps" in refusal(genie("Steps(0,1,2,3)"))
