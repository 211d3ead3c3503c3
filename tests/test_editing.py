"""Changing a network's states from Python."""

from itertools import permutations

import pytest

import bnq


def beliefs(network, query="P(*)"):
    marginals = bnq.Engine(network).query(query).marginals
    return {(name, state): p for name, row in marginals.items() for state, p in row.items()}


@pytest.mark.parametrize("name", ["asia", "student", "cooling", "umbrella"])
def test_numbers_follow_their_states_into_any_order(name):
    network = bnq.load(name).expanded()
    if name == "umbrella":
        network = bnq.from_dict(network.to_dict() | {"steps": 3})
    before = beliefs(network)
    for variable in network:
        for states in permutations(network[variable].states):
            edited = network.with_variable(variable, states=states)
            assert edited[variable].states == states
            assert beliefs(edited) == pytest.approx(before)


def test_a_noisy_max_can_be_reversed():
    fever = bnq.load("fever")
    edited = fever.with_variable("Fever", states=fever["Fever"].states[::-1])
    assert beliefs(edited) == pytest.approx(beliefs(fever))


def test_values_and_ranges_follow_too():
    network = bnq.loads(
        "variables:\n"
        "  Parts: {states: [none, seal, pump], values: [0, 5, 50], p: [0.7, 0.2, 0.1]}\n"
        "  Temp: {states: [cold, mild, hot], ranges: [0, 10, 20, 60], p: [0.5, 0.3, 0.2]}\n"
    )
    edited = network.with_variable("Parts", states=["pump", "none", "seal"])
    edited = edited.with_variable("Temp", states=["hot", "mild", "cold"])
    assert bnq.Engine(edited).query("E(Parts)").mean == pytest.approx(6)
    assert bnq.Engine(edited).query("E(Temp)").mean == pytest.approx(15)
    with pytest.raises(bnq.QueryError, match="ranges"):
        network.with_variable("Temp", states=["mild", "cold", "hot"])


def test_a_state_is_renamed_in_place_and_never_dropped_with_its_probability():
    asia = bnq.load("asia")
    renamed = asia.with_variable("xray", states=["shadow", "no"])
    assert beliefs(renamed)["xray", "shadow"] == pytest.approx(beliefs(asia)["xray", "yes"])
    with pytest.raises(bnq.BnqError, match="yes"):
        asia.with_variable("xray", states=["no", "shadow"])
