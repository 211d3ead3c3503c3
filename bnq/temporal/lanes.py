"""Steps cut into *lanes*, which advance side by side, so that Python loops over few rows.

Arrays hold the first step of every lane, then the second of each, and so on. A *place* is an index
in that order. The last lane is filled up with steps that belong to no sequence.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnq.model.factors import Integers

_SHORTEST = 32
_AT_ONCE = 1 << 15  # entries of all lanes' vectors, which then stay in the cache


class Lanes:
    def __init__(self, steps: int, firsts: Integers, states: int) -> None:
        """`firsts` are the steps at which the sequences start."""
        length = max(isqrt(steps // 2), _SHORTEST, min(steps * states // _AT_ONCE, steps))
        sizes = np.diff(firsts, append=steps)
        if sizes[0] <= 2 * length and (sizes == sizes[0]).all():
            length = int(sizes[0]) * max(min(steps * states // _AT_ONCE, steps) // int(sizes[0]), 1)
        self.steps, self.length, self.count = steps, length, -(-steps // length)

    def places(self, steps: Integers) -> Integers:
        lanes, rows = np.divmod(steps, self.length)
        return np.asarray(rows * self.count + lanes)

    def laid_out(self, values: NDArray[Any], filler: float) -> NDArray[Any]:
        padded = np.full(self.length * self.count, filler, values.dtype)
        padded[: self.steps] = values
        return _transposed(padded.reshape(self.count, -1)).ravel()

    def in_order(self, values: NDArray[Any]) -> NDArray[Any]:
        """The last axis goes from places to steps."""
        found = _transposed(values.reshape(*values.shape[:-1], -1, self.count))
        return found.reshape(values.shape)[..., : self.steps]

    def shifted(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each place gets the values of the step before it."""
        ends = np.roll(values[..., -self.count :], 1, -1)
        return np.concatenate([ends, values[..., : -self.count]], -1)

    def by_row(self, steps: Integers) -> Iterator[tuple[int, Integers, Integers]]:
        """Each row that has some of the steps, with their lanes and their indices."""
        lanes, rows = np.divmod(steps, self.length)
        order = np.argsort(rows, kind="stable")
        found, starts = np.unique(rows[order], return_index=True)
        for row, its in zip(found.tolist(), np.split(order, starts[1:])):
            yield row, lanes[its], its


def _transposed(table: NDArray[Any]) -> NDArray[Any]:
    """In strips, which stay in the cache."""
    if 1 in table.shape[-2:]:
        return table.mT
    found = np.empty(table.mT.shape, table.dtype)
    for index in np.ndindex(table.shape[:-2]):
        for start in range(0, table.shape[-2], 128):
            found[index][:, start : start + 128] = table[index][start : start + 128].T
    return found
