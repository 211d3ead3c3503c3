"""Each fast path gives what the plain way gives."""

import math
import random
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnq
from bnq.formats import numbers
from bnq.formats.draft import Draft
from bnq.formats.readers import bif
from bnq.formats.readers.yaml import events as yaml_events
from bnq.formats.readers.yaml import plain as yaml_plain
from bnq.formats.readers.yaml.tree import BulkRows
from bnq.formats.reading import read
from tests.formats.samples import refusal, sample
from tests.formats.test_problems import mutated

decimals = st.one_of(
    st.builds("{:.{}f}".format, st.floats(0, 11), st.integers(0, 20)),
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.sampled_from(["1.", ".5", "+1", "007", "1E3", "8.999999999999999", "9.999999999999999"]),
)


@given(st.lists(st.lists(decimals, max_size=8), min_size=1, max_size=5), st.sampled_from([1, 200]))
def test_numbers_are_converted_exactly_as_float_does(rows, repeats):
    values, counts = numbers.convert([", ".join(row) for row in rows] * repeats)
    assert values.tolist() == [float(word) for row in rows for word in row] * repeats
    assert counts == [len(row) for row in rows] * repeats


def test_long_decimals_are_rounded_as_float_rounds_them():
    rng = random.Random(0)
    centres = [rng.random() * 10 ** rng.randint(-20, 1) for _ in range(3000)]
    centres += [2.0**power for power in range(-30, 4)] * 20
    # Halfway between two floats is where a slip would show.
    halves = [Decimal(x) + Decimal(math.ulp(x)) * rng.randint(-2, 2) / 4 for x in centres]
    words = [f"{half:.{places}f}" for half in halves for places in (9, 16, 17, 19, 20, 21)]
    assert numbers.convert([" ".join(words)])[0].tolist() == list(map(float, words))


@pytest.mark.parametrize("padding", ["", "0.25 0.123456789012 " * 20_000], ids=["few", "many"])
@pytest.mark.parametrize(
    "word",
    [
        "nan",
        "inf",
        "1_0",
        "٣",
        "0.1.2",
        "0.12e",
        "0.123456789-",
        "0.12345678901234567-",
        "1e400",
        "1e-400",
        ".",
        "\0",
    ],
)
def test_what_is_no_decimal_is_refused(padding, word):
    assert numbers.convert([padding + word, "1"]) is None
    assert numbers.number_fault(word)


def test_a_fault_in_xdsl_has_its_line():
    text = bnq.dumps(bnq.load("asia"), "xdsl").replace("</smile>", "</frown>")
    assert f"line {text.count(chr(10))}:" in refusal(text)


def test_plain_bif_blocks_are_read_as_their_statements_are(monkeypatch):
    def outcome(text):
        network, problems = read(text, "net")
        return network and bnq.dumps(network), problems

    rng, text = random.Random(0), bnq.dumps(bnq.load("asia"), "bif")
    texts = [mutated(original, rng) for original in [text, sample("bnlearn.bif")] * 200]
    assert bif._PLAIN_VARIABLE.search(sample("bnlearn.bif"))
    outcomes = list(map(outcome, texts))
    for name in ("_PLAIN_VARIABLE", "_PLAIN_HEADER", "_PLAIN_TABLE"):
        monkeypatch.setattr(bif, name, re.compile("(?!)"))
    assert list(map(outcome, texts)) == outcomes


def unpacked(value):
    if isinstance(value, BulkRows):
        value = value.mapping()
    if isinstance(value, dict):
        return [(key, item.line, unpacked(item.value)) for key, item in value.items()]
    return value


def compare_parsers(text, rng, rounds):
    """How many mutations the fast parser took."""
    taken = 0
    for _ in range(rounds):
        changed = mutated(text, rng)
        if "9" * 1000 not in changed and (fast := yaml_plain.parse(changed)):
            draft = Draft("net")
            assert unpacked(fast.value) == unpacked(yaml_events.parse(changed, draft).value), (
                changed
            )
            assert not draft.problems
            taken += 1
    return taken


@pytest.mark.parametrize("name", ["asia", "fever", "airport", ""])
def test_plain_yaml_is_parsed_as_libyaml_does(name):
    text = bnq.dumps(bnq.load(name).expanded()) if name else sample("plain.yaml")
    assert compare_parsers(text, random.Random(name), 600) > 50
