"""One small network, written in each dialect under files/."""

from pathlib import Path

import pytest

import bnq

FILES = Path(__file__).parent / "files"
NAMES = sorted(path.name for path in FILES.iterdir())


def sample(name, *changes):
    """A file's text, with each (old, new) pair of `changes` applied once."""
    text = (FILES / name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def refusal(text):
    with pytest.raises(bnq.FileError) as caught:
        bnq.loads(text, name="net")
    return str(caught.value)
