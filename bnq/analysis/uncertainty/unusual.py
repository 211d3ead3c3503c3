"""Numbers that lie far outside the cases that a network was fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bnq.errors import note
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.variables import Variable

if TYPE_CHECKING:
    import pyarrow as pa

_MARGIN = 0.5  # of the span of the cases, beyond their ends


def unusual_findings(network: Network, numbers: Mapping[int, float]) -> list[str]:
    """The names of the variables whose numbers are unusual. Each also gets a note."""
    names = []
    for node, number in numbers.items():
        variable = network.variables[node]
        if variable.scale and _is_unusual(variable, number):
            value, low, high = map(variable.scale.spelt, (number, *_usual_range(variable)))
            note(
                f"{variable.name}={value} is far outside the cases, which run from {low} to "
                f"{high}. They cannot vouch for this answer."
            )
            names.append(variable.name)
    return names


def unusual_cells(network: Network, numbers: Mapping[int, Floats], count: int) -> pa.Array:
    """For each of `count` rows, the names of its unusual cells, or no value."""
    import pyarrow as pa

    by_row: dict[int, list[str]] = {}
    for node, cells in numbers.items():
        variable = network.variables[node]
        for row in np.flatnonzero(_is_unusual(variable, cells)).tolist():
            by_row.setdefault(row, []).append(variable.name)
    places = np.full(count, -1)
    places[list(by_row)] = np.arange(len(by_row))
    texts = pa.array([", ".join(names) for names in by_row.values()], pa.string())
    return texts.take(pa.array(places, mask=places < 0))


def _usual_range(variable: Variable) -> list[float]:
    statistics = variable.notes.learnt.statistics
    ends = statistics and (statistics.usual if statistics.usual.size else statistics.extremes)
    return [] if ends is None else ends.tolist()


def _is_unusual(variable: Variable, numbers: Any) -> Any:
    if len(ends := _usual_range(variable)) != 2:
        return False
    low, high = ends
    return (numbers < low - _MARGIN * (high - low)) | (numbers > high + _MARGIN * (high - low))
