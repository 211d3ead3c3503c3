"""Expectation maximisation (Dempster, Laird and Rubin, 1977), sped up by quasi-Newton steps.

Plain EM crawls where cases say little about a number. So its step serves as the preconditioner of
L-BFGS (after Jamshidian and Jennrich, 1997). That works on the square roots of the probabilities,
where a probability of 0 is a point like any other.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnq.exact import Batch
from bnq.learning.parameters import Parameters
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.state_sets import StateSet, with_witnesses
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks

TOLERANCE = 1e-4  # of the distance that may remain
_SMALL_STEP = 1e-6
_ROUNDING = 1e-13
_REMEMBERED_STEPS = 20
_LONGEST_STEP = 0.3
_GROWING = 1.01  # a number that EM multiplies by this has not settled, however small it is
_SMALLEST = 1e-16  # keeps every case possible, and lets a number grow back


class Expects(Protocol):
    @property
    def parameters(self) -> Parameters: ...
    @property
    def weights(self) -> Floats: ...
    def __call__(self, numbers: Floats) -> tuple[Floats, Floats]: ...
    def among(self, rows: Integers) -> Expects: ...


class EStep:
    """The E-step for some incomplete cases."""

    def __init__(
        self,
        parameters: Parameters,
        columns: list[int],
        cells: Integers,
        weights: Floats,
        budget: Budget,
        sets: Sequence[StateSet] = (),
    ) -> None:
        """The last lines of `cells` are the witnesses of the `sets`."""
        self.parameters, self.weights, self._sets = parameters, weights, sets
        self._columns, self._cells, self._budget = columns, cells, budget
        seconds = 3 * self._batch(parameters.network).seconds_per_row(cells)
        self._blocks = Batch.blocks(len(weights), seconds)

    def states_of(self, nodes: Sequence[int]) -> Integers:
        """A line for each of these variables, which have columns."""
        return self._cells[[self._columns.index(node) for node in nodes]]

    def __call__(self, numbers: Floats) -> tuple[Floats, Floats]:
        """The counts that these numbers expect, and each case's log-likelihood."""
        batch = self._batch(self.parameters.network_with(numbers))
        counts, logs = self._table_counts(batch, self.weights)
        return self.parameters.counts_in(batch.network, counts), logs

    def _table_counts(self, batch: Batch, weights: Floats) -> tuple[dict[int, Floats], Floats]:
        blocks = [(self._cells[:, rows], weights[rows]) for rows in self._blocks]
        total: dict[int, Floats] = {}
        logs = []
        for counts, its_logs in map_blocks(Batch.expected_counts, batch, blocks, self._budget):
            total |= {node: total.get(node, 0) + table for node, table in counts.items()}
            logs.append(its_logs)
        return total, np.concatenate(logs)

    def among(self, rows: Integers) -> EStep:
        """For some of the cases, each counted once."""
        cells = self._cells.take(rows, 1)
        return EStep(
            self.parameters, self._columns, cells, np.ones(len(rows)), self._budget, self._sets
        )

    def _batch(self, network: Network) -> Batch:
        network, witnesses = with_witnesses(network, self._sets)
        return Batch(
            network, self._columns + witnesses, self._budget, min(4 * len(self.weights), 1 << 16)
        )


class Point(NamedTuple):
    numbers: Floats
    counts: Floats  # expected, with the prior's
    value: float  # the log-likelihood, with the prior's
    slope: Floats  # by the logarithm of each number
    size: Floats  # of each entry's row, in cases

    @property
    def roots(self) -> Floats:
        return np.sqrt(self.numbers)

    @property
    def root_slope(self) -> Floats:
        return 2 * self.slope / np.maximum(self.roots, _SMALLEST)


class Climb:
    """Maximises the likelihood over the rows that are learnt. The others keep their own numbers.

    `sure` are the counts that need no inference, and the prior's. `direct` is, for each row, how
    many cases speak of it whatever the other numbers are. An entry that `is_zero` stays 0.
    """

    def __init__(
        self, expect: Expects, sure: Floats, direct: Floats, is_learnt: Any, is_zero: Any
    ) -> None:
        self._expect, self._parameters, self._is_learnt = expect, expect.parameters, is_learnt
        self._is_free = self._parameters.spread(is_learnt) & ~is_zero
        self._sure = sure * self._is_free
        self._direct = self._parameters.spread(np.maximum(direct, 1))
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED_STEPS)
        self._reach = 1.0  # grows while the likelihood curves upward

    def point(self, numbers: Floats, expected: Floats, logs: Floats) -> Point:
        parameters, counts = self._parameters, (expected + self._sure) * self._is_free
        size = parameters.spread(parameters.row_sums(counts))
        value = self._expect.weights @ logs + self._sure @ np.log(np.maximum(numbers, _SMALLEST))
        return Point(numbers, counts, float(value), counts - size * numbers, size)

    def with_sure(self, point: Point, sure: Floats) -> Point:
        """Go on with other sure counts. This gives the same point as they see it."""
        self._history.clear()  # The remembered curvature is that of the old objective.
        self._reach = 1.0
        change = sure * self._is_free - self._sure
        self._sure, counts = self._sure + change, np.maximum(point.counts + change, 0)
        size = self._parameters.spread(self._parameters.row_sums(counts))
        value = point.value + change @ np.log(np.maximum(point.numbers, _SMALLEST))
        return Point(point.numbers, counts, float(value), counts - size * point.numbers, size)

    def distance(self, point: Point) -> float:
        """A bound on how far a number may still move, or 0 if EM has settled.

        EM's own step is the slope over all the cases of a row, and so is small during a crawl.
        Over just the cases that speak directly, it is about the longest that Newton's could be.
        """
        slope = np.where(abs(point.slope) > _ROUNDING * point.size, abs(point.slope), 0)
        distance = float((slope / self._direct).max(initial=0))
        is_moving = slope > _SMALL_STEP * (point.size + 1)
        is_growing = (point.counts > _GROWING * point.size * point.numbers) & (point.size > 1)
        is_settled = distance <= TOLERANCE and not (is_moving | is_growing).any()
        return 0.0 if is_settled else min(max(distance, _SMALL_STEP), 1.0)

    def steps(self, point: Point) -> Iterator[Point]:
        """The best point so far, after each further E-step."""
        while True:
            direction = self._direction(point)
            length = min(self._reach, _LONGEST_STEP / (abs(direction).max() or 1))
            for _ in range(3 if self._history or self._reach > 1 else 0):
                trial = self._at(np.maximum(point.roots + length * direction, point.roots / 4) ** 2)
                if trial.value >= point.value - _ROUNDING * abs(point.value):
                    break
                length /= 4
                yield point
            else:  # a step of plain EM never loses
                self._history.clear()
                self._reach = 1.0
                trial = self._at(point.counts)
            self._remember(point, trial)
            yield (point := trial)

    def _at(self, weights: Floats) -> Point:
        numbers = self._parameters.normalised(weights * self._is_free, self._is_learnt)
        numbers = np.maximum(numbers, _SMALLEST * self._is_free)
        return self.point(numbers, *self._expect(numbers))

    def _remember(self, old: Point, new: Point) -> None:
        step, change = new.roots - old.roots, old.root_slope - new.root_slope
        if (curvature := float(step @ change)) > 0:
            self._history.append((step, change, curvature))
            self._reach = 1.0
        else:
            self._reach *= 2

    def _direction(self, point: Point) -> Floats:
        """The two-loop recursion (Nocedal, 1980)."""
        direction, shares = point.root_slope, []
        for step, change, curvature in reversed(self._history):
            shares.append(step @ direction / curvature)
            direction -= shares[-1] * change
        direction /= 4 * point.size + 1e-3
        for step, change, curvature in self._history:
            direction += (shares.pop() - change @ direction / curvature) * step
        return direction
