"""Decimals, held to `float`."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnq.formats import numbers
from bnq.loops.decimals import read_decimals


def test_every_short_word_is_read_as_float_reads_it_or_refused():
    for length in range(1, 6):
        for word in map("".join, product("07.-+e", repeat=length)):
            try:
                value = float(word)
            except ValueError:
                value = math.inf
            has_vanished = value == 0 and "7" in word.partition("e")[0]
            result = read_decimals(word.encode())
            if math.isinf(value) or has_vanished:
                assert result is None, word
            else:
                assert result[0].tobytes() == np.float64(value).tobytes(), word


@given(st.integers(0, 10**19), st.integers(-25, 25), st.integers(0, 20))
def test_digits_are_rounded_as_float_rounds_them(digits, power, point):
    words = [f"{digits}E{power}", f"-{str(digits)[:point]}.{str(digits)[point:]}e{power:+}"]
    words += [f"{2**53 + point - 10}e{power}", f"0.{'0' * point}{digits}"]
    assert read_decimals(", ".join(words).encode())[0].tolist() == list(map(float, words))


@pytest.mark.parametrize(
    "word", ["1e309", "1e-400", "1e" + "9" * 30, "9" * 400, f".{'0' * 400}1", "0x1", "1_0", "é"]
)
def test_a_word_that_no_float_holds_is_refused(word):
    assert read_decimals(f"0.5 {word} 1".encode()) is None


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_each_text_keeps_its_count_across_batches(batch, monkeypatch):
    monkeypatch.setattr(numbers, "_BATCH", batch)
    values, counts = numbers.convert(["", "1,2;(3)\t4\n", " ", "0.12345678901234567891", "5 6 7"])
    assert values.tolist() == [1, 2, 3, 4, 0.12345678901234567891, 5, 6, 7]
    assert counts == [0, 4, 0, 1, 3]
