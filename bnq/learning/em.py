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
_SMALL_STEP = 1e-6  # a step of EM that is shorter counts as none
_ROUNDING = 1e-13
_REMEMBERED_STEPS = 20
_LONGEST_STEP = 0.3  # in the square root of any probability
_LINE_SEARCH_TRIES = 3
_GROWING = 1.01  # a number that EM multiplies by this has not settled, however small it is
_SMALLEST = 1e-16  # keeps every case possible, and lets a number grow back


class Expects(Protocol):
    """An E-step for some cases. Calling it gives the expected counts and each log-likelihood."""

    @property
    def parameters(self) -> Parameters: ...
    @property
    def weights(self) -> Floats: ...
    def __call__(self, numbers: Floats) -> tuple[Floats, Floats]: ...
    def for_cases(self, rows: Integers) -> Expects: ...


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
        for counts, block_logs in map_blocks(Batch.expected_counts, batch, blocks, self._budget):
            total |= {node: total.get(node, 0) + table for node, table in counts.items()}
            logs.append(block_logs)
        return total, np.concatenate(logs)

    def for_cases(self, rows: Integers) -> EStep:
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


class Iterate(NamedTuple):
    """One set of numbers, with what the E-step says of it."""

    numbers: Floats
    counts: Floats  # expected, with the prior's
    objective: float  # the log-likelihood, with the prior's
    slope: Floats  # by the logarithm of each number
    row_cases: Floats  # the total count of each entry's row

    @property
    def roots(self) -> Floats:
        return np.sqrt(self.numbers)

    @property
    def root_slope(self) -> Floats:
        return 2 * self.slope / np.maximum(self.roots, _SMALLEST)


class AcceleratedEM:
    """Maximises the likelihood over the rows that are learnt. The others keep their numbers.

    `fixed_counts` are the counts that need no inference, and the prior's. `direct` gives, for each
    row, the number of cases that show its whole family. An entry that `is_zero` stays 0.
    """

    def __init__(
        self, expect: Expects, fixed_counts: Floats, direct: Floats, is_learnt: Any, is_zero: Any
    ) -> None:
        self._expect, self._parameters, self._is_learnt = expect, expect.parameters, is_learnt
        self._is_free = self._parameters.per_entry(is_learnt) & ~is_zero
        self._fixed_counts = fixed_counts * self._is_free
        self._direct_cases = self._parameters.per_entry(np.maximum(direct, 1))
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED_STEPS)
        self._step_length = 1.0  # grows while the likelihood curves upward

    def iterate(self, numbers: Floats, expected: Floats, logs: Floats) -> Iterate:
        """From the numbers, and from the E-step's expected counts and log-likelihoods for them."""
        parameters, counts = self._parameters, (expected + self._fixed_counts) * self._is_free
        row_cases = parameters.per_entry(parameters.row_sums(counts))
        log_numbers = np.log(np.maximum(numbers, _SMALLEST))
        objective = self._expect.weights @ logs + self._fixed_counts @ log_numbers
        return Iterate(numbers, counts, float(objective), counts - row_cases * numbers, row_cases)

    def with_fixed_counts(self, point: Iterate, fixed_counts: Floats) -> Iterate:
        """Change the fixed counts, as for a new prior, and give the iterate under the new ones."""
        self._history.clear()  # The remembered curvature is that of the old objective.
        self._step_length = 1.0
        change = fixed_counts * self._is_free - self._fixed_counts
        self._fixed_counts = self._fixed_counts + change
        counts = np.maximum(point.counts + change, 0)
        row_cases = self._parameters.per_entry(self._parameters.row_sums(counts))
        objective = point.objective + change @ np.log(np.maximum(point.numbers, _SMALLEST))
        return Iterate(
            point.numbers, counts, float(objective), counts - row_cases * point.numbers, row_cases
        )

    def distance(self, point: Iterate) -> float:
        """A bound on how far a number may still move, or 0 if EM has settled.

        EM's own step is the slope divided by all the cases of a row, and so it is small while EM
        crawls. Dividing only by the cases that show the whole family gives about the longest step
        that Newton's method could take.
        """
        slope = np.where(abs(point.slope) > _ROUNDING * point.row_cases, abs(point.slope), 0)
        distance = float((slope / self._direct_cases).max(initial=0))
        is_moving = slope > _SMALL_STEP * (point.row_cases + 1)
        is_growing = point.counts > _GROWING * point.row_cases * point.numbers
        is_growing &= point.row_cases > 1
        is_settled = distance <= TOLERANCE and not (is_moving | is_growing).any()
        return 0.0 if is_settled else min(max(distance, _SMALL_STEP), 1.0)

    def steps(self, point: Iterate) -> Iterator[Iterate]:
        """The best point so far, after each further E-step."""
        while True:
            direction = self._direction(point)
            length = min(self._step_length, _LONGEST_STEP / (abs(direction).max() or 1))
            has_history = self._history or self._step_length > 1
            for _ in range(_LINE_SEARCH_TRIES if has_history else 0):
                trial = self._evaluated(
                    np.maximum(point.roots + length * direction, point.roots / 4) ** 2
                )
                if trial.objective >= point.objective - _ROUNDING * abs(point.objective):
                    break
                length /= 4
                yield point
            else:  # A step of plain EM never lowers the likelihood, so it is the fallback.
                self._history.clear()
                self._step_length = 1.0
                trial = self._evaluated(point.counts)
            self._remember(point, trial)
            yield (point := trial)

    def _evaluated(self, weights: Floats) -> Iterate:
        """The iterate whose rows are in proportion to these weights. This costs one E-step."""
        numbers = self._parameters.normalised(weights * self._is_free, self._is_learnt)
        numbers = np.maximum(numbers, _SMALLEST * self._is_free)
        return self.iterate(numbers, *self._expect(numbers))

    def _remember(self, old: Iterate, new: Iterate) -> None:
        """Add a step to the history of L-BFGS, unless the likelihood curved upward along it."""
        step, change = new.roots - old.roots, old.root_slope - new.root_slope
        if (curvature := float(step @ change)) > 0:
            self._history.append((step, change, curvature))
            self._step_length = 1.0
        else:
            self._step_length *= 2

    def _direction(self, point: Iterate) -> Floats:
        """The direction of L-BFGS, by its two-loop recursion (Nocedal, 1980)."""
        direction, shares = point.root_slope, []
        for step, change, curvature in reversed(self._history):
            shares.append(step @ direction / curvature)
            direction -= shares[-1] * change
        direction /= 4 * point.row_cases + 1e-3
        for step, change, curvature in self._history:
            direction += (shares.pop() - change @ direction / curvature) * step
        return direction
