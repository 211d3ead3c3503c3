"""What `diff` and `report` both do with their arguments."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from bnq.errors import BnqWarning, QueryError
from bnq.formats import load
from bnq.model.network import Network, required

NetworkOrPath = Network | str | os.PathLike[str]


def opened(network: NetworkOrPath, encoding: str | None, caller: str) -> Network:
    """The network, loaded if it is a path. An error names the function that is the `caller`."""
    if isinstance(network, str | os.PathLike):
        return load(network, encoding=encoding)
    return required(network, caller)


def target_for_cases(network: Network, has_cases: bool, target: str | None) -> str | None:
    """The variable to predict in the cases, by default the one that the network was learnt for."""
    if not has_cases:
        if target is not None:
            raise QueryError("A target is predicted for some cases.", "Add {cases}.")
        return None
    target = target or (network.fitted.target if network.fitted else "")
    if not target:
        raise QueryError("The cases need a variable to predict.", "Add {target}.")
    return target


@contextmanager
def each_note_once() -> Iterator[list[BnqWarning]]:
    """Hold back the notes of a block, since several questions can give the same one.

    When the block ends, each distinct note is issued, and is added to the list that was yielded.
    """
    notes: list[BnqWarning] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BnqWarning)
            yield notes
    finally:
        for message in {str(warning.message): warning.message for warning in caught}.values():
            warnings.warn(message, stacklevel=4)
            if isinstance(message, BnqWarning):
                notes.append(message)
