"""The forward recursion, and so also the backward one, without a Python loop over all the steps.

The steps are cut into *lanes*, which advance side by side. Each lane needs the vector that the one
before it ends with. Most models soon forget their past, so a short run from any vector gives it,
and that is checked afterward. For the others, each lane's transfer matrix gives it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from bnq.exact import OutOfRangeError, Semiring
from bnq.model.factors import Floats, Integers, log
from bnq.runtime.budget import check_time

_SHORTEST_LANE, _WARM_UP = 500, 100
_AT_ONCE = 1 << 14  # entries of all lanes' vectors, which then stay in the cache
_MOST_FOR_TRANSFER = 32  # states; beyond that, lane after lane is quicker
_SAME = 1e-11
_SMALLEST = 1e-110  # an entry cannot get from above this to 0 in one step

Move = Callable[[int, Floats], Floats]  # a phase, and a vector in each column


class Steps(NamedTuple):
    """Sequences, end to end. At each of the `firsts`, its vector stands for all before it."""

    emissions: Floats  # a column for each kind of row
    kinds: Integers  # of each step
    firsts: Integers
    vectors: Floats  # a column for each of the `firsts`, or one for all
    early: Mapping[int, Integers]  # the steps in each phase but the last
    last_phase: int


def sweep(
    semiring: Semiring, move: Move, steps: Steps, keep_before: bool = False
) -> tuple[Floats, Floats]:
    """Each step's vector, and what it was divided by. With `keep_before`, it lacks its emission."""
    return _Lanes(semiring, move, steps, keep_before).run()


class _Lanes:
    def __init__(self, semiring: Semiring, move: Move, steps: Steps, keep_before: bool) -> None:
        self._semiring, self._move, self._steps, self._keep_before = (
            semiring,
            move,
            steps,
            keep_before,
        )
        self._size, count = len(steps.emissions), len(steps.kinds)
        lanes = max(min(count // _SHORTEST_LANE, _AT_ONCE // self._size), 1)
        self._length = -(-count // lanes)
        self._length += (
            lanes > 1 and not self._length % 2
        )  # strides of 2**n would clash in the cache
        self._count = lanes = -(-count // self._length)
        padded = np.zeros(lanes * self._length, steps.kinds.dtype)
        padded[:count] = steps.kinds
        self._kinds = np.ascontiguousarray(padded.reshape(lanes, -1).T, np.intp)
        self._firsts = self._by_row(steps.firsts)
        self._early = [(phase, self._by_row(places)) for phase, places in steps.early.items()]
        self._one = 0.0 if semiring.logarithmic else 1.0
        self._kept = np.empty((self._length, self._size, lanes))
        self._norms = np.empty((self._length, lanes))

    def run(self) -> tuple[Floats, Floats]:
        size, lanes = self._size, self._count
        starts = np.full((size, lanes), self._one)
        if lanes > 1:
            starts = np.roll(self._advance(starts, self._length - _WARM_UP), 1, 1)
        for attempt in range(3):
            ends = self._advance(starts, 0)
            if not len(wrong := self._wrong(starts, ends)):
                break
            if attempt == 0:
                starts = np.roll(ends, 1, 1)
            elif attempt == 1 and size <= _MOST_FOR_TRANSFER // (1 + self._semiring.logarithmic):
                starts = self._transferred()
            else:
                for lane in range(wrong[0], lanes):
                    if len(
                        self._wrong(starts[:, lane - 1 : lane + 1], ends[:, lane - 1 : lane + 1])
                    ):
                        start = ends[:, lane - 1 : lane].copy()
                        ends[:, lane : lane + 1] = self._advance(start, 0, slice(lane, lane + 1))
                break
        count, vectors = len(self._steps.kinds), np.empty((size, lanes, self._length))
        for state in range(size if lanes > 1 else 0):
            vectors[state] = self._kept[:, state].T
        flat = vectors.reshape(size, -1)[:, :count] if lanes > 1 else self._kept[:, :, 0].T
        return flat, self._norms.T.ravel()[:count]

    def _advance(self, vectors: Floats, first: int, lanes: slice = slice(None)) -> Floats:
        kept, norms, semiring = self._kept[:, :, lanes], self._norms[:, lanes], self._semiring
        for row in range(first, self._length):
            if not row % 64:
                check_time()
            moved = self._moved(vectors[:, None], row, lanes)[:, 0]
            if self._keep_before:
                kept[row] = moved
            emissions = self._steps.emissions.take(self._kinds[row, lanes], 1, mode="wrap")
            vectors = semiring.times(moved, emissions, moved if self._keep_before else kept[row])
            self._normalise(vectors, norms[row])
        if (
            not semiring.logarithmic
            and (part := kept[first:]).min() < _SMALLEST
            and np.count_nonzero(part >= _SMALLEST) < np.count_nonzero(part)
        ):
            raise OutOfRangeError
        return vectors.copy()

    def _transferred(self) -> Floats:
        """Each lane's start, from where the lanes take each single state."""
        size, lanes, semiring = self._size, self._count, self._semiring
        basis = np.eye(size)[:, :, None].repeat(lanes, 2)
        matrices, scales, norms = (
            log(basis) if semiring.logarithmic else basis,
            np.zeros((size, lanes)),
            np.empty((size, lanes)),
        )
        for row in range(self._length):
            check_time()
            matrices = self._moved(matrices, row, slice(None))
            semiring.times(
                matrices, self._steps.emissions.take(self._kinds[row], 1)[:, None], matrices
            )
            self._normalise(matrices, norms)
            scales[:, self._firsts[row][0] if row in self._firsts else []] = 0
            scales += norms if semiring.logarithmic else log(norms)
        logs, plus = (
            (matrices if semiring.logarithmic else log(matrices)) + scales,
            semiring.plus if semiring.logarithmic else np.logaddexp,
        )
        starts = np.zeros((size, lanes))
        for lane in range(1, lanes):
            end = plus.reduce(logs[:, :, lane - 1] + starts[:, lane - 1], 1)
            starts[:, lane] = end - max(plus.reduce(end), -1e300)
        return starts if semiring.logarithmic else np.exp(starts)

    def _moved(self, vectors: Floats, row: int, lanes: slice) -> Floats:
        """The axes of `vectors` are the state, the vectors of one lane, and the lane."""
        steps, size = self._steps, self._size
        moved = self._move(steps.last_phase, vectors.reshape(size, -1)).reshape(vectors.shape)
        for phase, rows in self._early:
            if row in rows and len(own := _within(rows[row], lanes)[0]):
                part = vectors[:, :, own]
                moved[:, :, own] = self._move(phase, part.reshape(size, -1)).reshape(part.shape)
        if row in self._firsts:
            own, numbers = _within(self._firsts[row], lanes)
            moved[:, :, own] = steps.vectors.take(numbers, 1, mode="clip")[:, None]
        return moved

    def _normalise(self, vectors: Floats, norms: Floats) -> None:
        """A vector of zeros stays one."""
        self._semiring.plus.reduce(vectors, 0, None, norms)
        if self._semiring.logarithmic:
            vectors -= np.maximum(norms, -1e300)
        else:
            vectors *= 1 / (norms + 1e-305)

    def _wrong(self, starts: Floats, ends: Floats) -> Integers:
        """The lanes that did not start where the one before ended."""
        slack = (1e-13, _SAME) if self._semiring.logarithmic else (_SAME, 0)
        return np.flatnonzero(~np.isclose(starts[:, 1:], ends[:, :-1], *slack).all(0)) + 1

    def _by_row(self, places: Integers) -> dict[int, tuple[Integers, Integers]]:
        """For each row of the lanes that has some of the places: their lanes, and their numbers."""
        lanes, rows = np.divmod(places, self._length)
        order = np.argsort(rows, kind="stable")
        found, starts = np.unique(rows[order], return_index=True)
        return {
            row: (lanes[its], its) for row, its in zip(found.tolist(), np.split(order, starts[1:]))
        }


def _within(found: tuple[Integers, Integers], lanes: slice) -> tuple[Integers, Integers]:
    own, numbers = found
    return (
        found
        if lanes.start is None
        else (own[own == lanes.start] - lanes.start, numbers[own == lanes.start])
    )
