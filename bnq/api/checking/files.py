"""Every problem in a network's file, with those that only running its formulas shows."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from bnq.api import time
from bnq.files import source_name
from bnq.formats import Problem, read_file
from bnq.formats.reading import Reading, read

if TYPE_CHECKING:
    from bnq.formats.source import Source

_STEPS = 3  # of a network over time, which is enough to meet its starts and its usual step


def check(
    source: Source, *, encoding: str | None = None, parameters: Mapping[str, float] = {}
) -> list[Problem]:
    """Every problem in a network's file, each with its line. It is usable if they are all warnings.

    `parameters` gives other values to the file's named numbers.
    """
    return checked(source, encoding, parameters)[1]


def checked(source: Source, encoding: str | None, parameters: Mapping[str, float]) -> Reading:
    """The network, or None if it is not usable, and its problems."""
    network, problems = read_file(source, encoding, partial(read, settings=parameters))
    if network is None or not network.nodes.has_numbers:
        return network, problems
    plain = network if time.is_plain(network) else time.unrolled_to(network, _STEPS)
    if not plain.graph.untabulated:
        return network, problems
    from bnq.numeric.faults import faults_of

    name = source_name(source)
    faults = [Problem(name, None, fault, is_warning=True) for fault in faults_of(plain)]
    return network, problems + faults
