"""What sampling with given numbers must refuse, or it would show rows that are wrong."""

import pytest

from bnq import Engine, ImpossibleEvidenceError, Network, QueryError
from tests.sampling.networks import binary

COPIES = Network([binary("A", 0.5), binary("B", [0, 1], ("A",)), binary("C", 0.5)])
NO, YES = COPIES["A"].states


@pytest.mark.parametrize("method", ["rejection", "lw"])
@pytest.mark.parametrize(
    "evidence", [f"A={YES}, A={NO}", f"do(A={YES}), A={NO}", f"A={YES}, B={NO}"]
)
def test_impossible_evidence(evidence, method):
    with pytest.raises(ImpossibleEvidenceError):
        Engine(COPIES).sample_by_hand([0.1] * 6, evidence, method=method)


@pytest.mark.parametrize("extra", [f"A={NO}", f"A!={YES}"])
def test_a_start_that_contradicts_itself(extra):
    start = f"A={YES}, B={YES}, C={YES}, {extra}"
    with pytest.raises(QueryError, match=r"one state|two states"):
        Engine(COPIES).sample_by_hand([0.1] * 3, method="gibbs", start=start)


def test_a_variable_named_like_the_column_of_weights():
    engine = Engine(Network([binary("A", 0.5), binary("_weight", 0.5)]))
    with pytest.raises(QueryError, match="already has such a name"):
        engine.sample_by_hand([0.1], f"A={YES}", method="lw")


def test_one_bare_number_and_things_that_are_none():
    engine = Engine(Network([binary("A", 0.5)]))
    assert engine.sample_by_hand(0.7).samples[0].states == {"A": YES}
    for numbers in (None, [10**400]):
        with pytest.raises(QueryError, match="Random number 1"):
            engine.sample_by_hand(numbers)
