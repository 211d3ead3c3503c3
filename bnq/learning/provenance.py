"""Recording in a network how it was made."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import Any
from zlib import crc32

import numpy as np

from bnq.analysis.uncertainty.numbers import checksum
from bnq.learning.parameters import first_instances
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network, with_parts, with_provenance
from bnq.model.provenance.fitted import FitStatistics, Provenance
from bnq.model.variables import Variable
from bnq.version import VERSION

_MOST_STRAYS = 32  # at each end of a column
_CASES_PER_STRAY, _FEWEST_CASES = 1000, 20


class Survey:
    """What is kept of a table whose rows pass by in order: a digest, and each column's ends."""

    def __init__(self) -> None:
        self.rows = 0
        self._checksums: dict[tuple[str, bool], int] = {}
        self._extremes: dict[str, Floats] = {}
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
            self._extremes[name] = _extremes(np.append(self._extremes.get(name, ()), values))

    def add_findings(
        self, network: Network, nodes: Sequence[int], cells: Integers, numbers: Mapping[int, Floats]
    ) -> None:
        """The same, from a line of `cells` for each of the nodes."""
        names = network.nodes.names.names
        states = {names[node]: line for node, line in zip(nodes, cells)}
        self.add(cells.shape[1], states, {names[node]: line for node, line in numbers.items()})

    @classmethod
    def of_columns(cls, columns: Sequence[CaseColumn], rows: int) -> Survey:
        """For a raw table, whose measurements have not been cut into ranges yet."""
        survey = cls()
        survey.add(
            rows,
            {column.name: column.codes for column in columns if column.numbers is None},
            {column.name: column.numbers for column in columns if column.numbers is not None},
        )
        return survey

    @property
    def digest(self) -> str:
        return blake2b(repr(sorted(self._checksums.items())).encode(), digest_size=8).hexdigest()

    def with_ends(self, variable: Variable, columns: Sequence[str]) -> Variable:
        """The variable with the extremes of these columns, taken together."""
        ends = _extremes(
            np.concatenate([self._extremes.get(name, np.empty(0)) for name in columns])
        )
        if not len(ends):
            return variable
        usual = _without_strays(ends, sum(self._counts.get(name, 0) for name in columns))
        statistics = (variable.notes.learnt.statistics or FitStatistics())._replace(
            extremes=ends[[0, -1]],
            usual=usual if usual[0] > ends[0] or usual[1] < ends[-1] else ends[:0],
        )
        return variable.with_statistics(statistics)


def _extremes(values: Floats) -> Floats:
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


def options_given(function: Callable[..., Any], **options: Any) -> tuple[tuple[str, str], ...]:
    """The options that differ from the function's defaults, as text."""
    defaults = function.__kwdefaults__ or {}
    texts = {name: _text(value) for name, value in options.items()}
    return tuple([(name, text) for name, text in texts.items() if text != _text(defaults[name])])


def _text(value: Any, separator: str = "; ") -> str:
    if isinstance(value, list | tuple):
        return separator.join(_text(part, ", ") for part in value)
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def recorded(network: Network, provenance: Provenance, survey: Survey) -> Network:
    """The network with its provenance, checksums and extremes. No number may change after this."""
    variables, instances = list(network.variables), dict[int, list[int]]()
    for node, first in enumerate(first_instances(network)):
        instances.setdefault(first, []).append(node)
    for first, nodes in instances.items():
        names = [variables[node].name for node in nodes]
        variables[first] = survey.with_ends(_with_checksum(variables[first]), names)
        for node in nodes[1:]:
            statistics = variables[first].notes.learnt.statistics
            variables[node] = variables[node].with_statistics(statistics)
    provenance = provenance._replace(version=VERSION, rows=survey.rows, digest=survey.digest)
    return with_provenance(with_parts(network, variables, network.utilities), provenance)


def _with_checksum(variable: Variable) -> Variable:
    statistics = variable.notes.learnt.statistics
    # A variable that was kept as it was keeps its checksum, and so still shows any earlier edit.
    if statistics is None or statistics.checksum.size:
        return variable
    # The serial comes from the name, so that the order of the columns does not change the file.
    serial = np.array([float(crc32(variable.name.encode(errors="replace")) % 1_000_000)])
    stamped = statistics._replace(checksum=checksum(variable), serial=serial)
    return variable.with_statistics(stamped)
