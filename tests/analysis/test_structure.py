import json

from hypothesis import given

import bnq
from tests.generators import network_from_parents, random_markov_network, random_network, seeds


@given(seeds)
def test_the_blanket_is_the_least_that_shields_a_variable(rng):
    network = random_network(rng, noisy=0.4) if rng.random() < 0.8 else random_markov_network(rng)
    families = bnq.show(network).variables
    for name, family in families.items():
        others = set(families) - {name}
        needed = {o for o in others if not bnq.dsep(network, name, o, others - {o}).independent}
        assert set(family.markov_blanket) == needed
        assert set(family.children) == {o for o in others if name in network[o].parents}


def test_parameter_counts():
    assert bnq.show(bnq.load("dentist"))[1:3] == (8, 31)
    assert bnq.show(bnq.load("fever")).variables["Fever"].parameters == 6
    assert bnq.show(bnq.load("airport"))[1:3] == (4, 4)


def test_a_joint_table_with_thousands_of_digits_is_given_by_its_logarithm():
    shown = bnq.show(network_from_parents([[]] * 5000, size=10), "V7").to_dict()
    assert json.loads(json.dumps(shown))["log10_joint_entries"] == 5000
    assert (shown["joint_parameters"], list(shown["variables"])) == (None, ["V7"])


def test_a_large_network_is_listed_within_the_screen(bnq_cli, tmp_path):
    bnq.save(network_from_parents([range(n)[-5:] for n in range(200)]), tmp_path / "wide.bif")
    lines = bnq_cli("show", "wide.bif").stdout.splitlines()
    assert ["V199", "2", "32", "V194"] in [line.split() for line in lines]
    assert max(map(len, lines)) <= 80
