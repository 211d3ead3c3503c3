"""Recording in a network how it was made."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any
from zlib import crc32

import numpy as np

from bnq.analysis.uncertainty.numbers import checksum
from bnq.model.factors import Floats, Integers
from bnq.model.fitted import FitStatistics, Provenance
from bnq.model.network import Network, with_parts, with_provenance
from bnq.model.variables import Variable
from bnq.version import VERSION

_MOST_STRAYS = 32  # at each end of a column
_CASES_PER_STRAY, _FEWEST_CASES = 1000, 20


class Survey:
    """What is kept of a table whose rows pass by in order: a digest, and each column's ends."""

    def __init__(self) -> None:
        self.rows = 0
        self._checksums: dict[tuple[str, bool], int] = {}
        self._ends: dict[str, Floats] = {}
        self._counts: dict[str, int] = {}

    def add(self, rows: int, states: Mapping[str, Integers], numbers: Mapping[str, Floats]) -> None:
        """Some more rows, as the states and the numbers in each variable's column."""
        self.rows += rows
        for are_numbers, columns in ((False, states), (True, numbers)):
            for name, cells in columns.items():
                plain = np.nan_to_num(cells, nan=np.inf) if are_numbers else cells
                before = self._checksums.get((name, are_numbers), 0)
                self._checksums[name, are_numbers] = crc32(np.ascontiguousarray(plain).data, before)
        for name, cells in numbers.items():
            values = cells[np.isfinite(cells)]
            self._counts[name] = self._counts.get(name, 0) + len(values)
            self._ends[name] = _ends(np.append(self._ends.get(name, ()), values))

    @property
    def digest(self) -> str:
        return blake2b(repr(sorted(self._checksums.items())).encode(), digest_size=8).hexdigest()

    def with_ends(self, variable: Variable) -> Variable:
        if not len(ends := self._ends.get(variable.name, np.empty(0))):
            return variable
        usual = _without_strays(ends, self._counts[variable.name])
        statistics = (variable.notes.learnt.statistics or FitStatistics())._replace(
            extremes=ends[[0, -1]],
            usual=usual if usual[0] > ends[0] or usual[1] < ends[-1] else ends[:0],
        )
        return variable.with_statistics(statistics)


def _ends(values: Floats) -> Floats:
    """The few smallest and the few largest, in rising order."""
    count = _MOST_STRAYS + 1
    if len(values) > 2 * count:
        values = np.delete(np.partition(values, (count, -count)), slice(count, -count))
    return np.sort(values)


def _without_strays(ends: Floats, count: int) -> Floats:
    """The range of all but a very few values that lie farther from the rest than those span."""
    most = min(1 + count // _CASES_PER_STRAY, _MOST_STRAYS) if count >= _FEWEST_CASES else 0
    low, high = most, len(ends) - 1 - most
    if ends[low] == ends[high]:
        return ends[[0, -1]]
    while True:
        span = ends[high] - ends[low]
        if low > 0 and ends[low] - ends[low - 1] <= span:
            low -= 1
        elif high < len(ends) - 1 and ends[high + 1] - ends[high] <= span:
            high += 1
        else:
            return ends[[low, high]]


def options_given(**options: tuple[Any, Any]) -> tuple[tuple[str, str], ...]:
    """Each option comes with its default. Those that differ from it are kept, as text."""
    return tuple(
        [
            (name, _text(value))
            for name, (value, usual) in options.items()
            if value not in (usual, [])
        ]
    )


def _text(value: Any, separator: str = "; ") -> str:
    if isinstance(value, list | tuple):
        return separator.join(_text(part, ", ") for part in value)
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def recorded(network: Network, provenance: Provenance, survey: Survey | None = None) -> Network:
    """The last step in making a plain network or a template. No number may change after it."""
    survey = survey or Survey()
    variables = [survey.with_ends(_with_checksum(variable)) for variable in network.variables]
    provenance = provenance._replace(version=VERSION, rows=survey.rows, digest=survey.digest)
    return with_provenance(with_parts(network, variables, network.utilities), provenance)


def _with_checksum(variable: Variable) -> Variable:
    statistics = variable.notes.learnt.statistics
    # A variable that was kept as it was keeps its checksum, and so still shows any earlier edit.
    if statistics is None or statistics.checksum.size:
        return variable
    return variable.with_statistics(statistics._replace(checksum=checksum(variable)))
