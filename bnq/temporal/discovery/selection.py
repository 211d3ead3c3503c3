"""Choosing parents by BIC, with each measurement judged on its numbers.

A temperature moves by a degree an hour, and a range of it is ten degrees wide. So ranges show only
that it persists, and make any column that tells where it lay in its range look like a cause. Here a
measurement's family is scored as a linear regression, and any other as a table. Given an order of
the variables within a step, each takes its parents by forward and backward selection. The order
starts as the search on ranges left it, and an arrow is turned whenever that raises the score.

With empty cells, a parent is judged on the rows that have it and the rest of the family.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import inf, log, prod

import numpy as np

from bnq.learning.regression.outliers import CHILD, usual_limits
from bnq.learning.regression.terms import CompleteCases
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import members
from bnq.model.factors import Floats
from bnq.model.graph import topological_order
from bnq.runtime.budget import Budget, current_deadline
from bnq.temporal.discovery.windows import Windows
from bnq.temporal.regressions import STEPS_PER_MEMBER

_MOST_ROWS = 50_000
_MOST_ENTRIES = 100_000  # of a table
_MOST_STATES = 50  # of a regression's parent
_LEAST_GAIN = 0.001  # for each row, which is 0.2% of a variance; a long log makes anything count
_LEAST_IMPROVEMENT = 1e-3  # in the score, for an arrow to be turned
_RIDGE = 1e-10  # for each row; it lets a regression have columns that repeat each other
_LEAST_VARIANCE = 1e-8  # as a share of a column's own; what is left below that is rounding


class LagSelection:
    """Stepwise selection of each variable's parents. A set of columns is held as bits."""

    def __init__(
        self, windows: Windows, constraints: Constraints, target: int | None, seed: int
    ) -> None:
        rows = np.arange(len(windows.columns[0].codes))
        if len(rows) > _MOST_ROWS:
            rows = np.sort(np.random.default_rng(seed).choice(rows, _MOST_ROWS, replace=False))
        self._windows, self._constraints, self._target = windows, constraints, target
        self._weights = np.ones(len(rows)) if windows.weights is None else windows.weights[rows]
        self._codes = [column.codes[rows] for column in windows.columns]
        self._sizes = [column.size for column in windows.columns]
        # The design has a constant line, and then a block of lines for each column.
        blocks, self._is_seen = [np.ones((1, len(rows)))], []
        for column, codes in zip(windows.columns, self._codes):
            if column.numbers is None:
                states = np.arange(1, column.size if column.size <= _MOST_STATES else 1)
                self._is_seen.append(codes < column.size)
                blocks.append((codes == states[:, None]).astype(float))
            else:
                numbers = _standardised(column.numbers[rows])
                self._is_seen.append(~np.isnan(numbers))
                blocks.append(np.nan_to_num(numbers)[None])
        ends = np.cumsum([len(block) for block in blocks]).tolist()
        self._lines = [list(range(start, end)) for start, end in pairwise(ends)]
        self._design = np.vstack(blocks)
        self._squares = self._design**2
        self._empty_rows = [np.flatnonzero(~is_seen) for is_seen in self._is_seen]
        self._known_gains: dict[tuple[int, int], dict[int, float]] = {}
        self._known_families: dict[tuple[int, int], tuple[float, int]] = {}

    def parents(
        self, start: Sequence[Sequence[int]], budget: Budget
    ) -> tuple[list[list[int]], bool]:
        """The parents of each variable of the step, and whether the search finished in time."""
        current = self._windows.current
        order = self._first_order(start)
        families, is_improved = self._families(order), True
        while is_improved and current_deadline().remaining() > 0:
            is_improved = False
            for child in range(current):
                budget.report("Judging numbers", child, current)
                for parent in [p for p in members(families[child][1]) if p < current]:
                    for moved in self._orders_with_arrow_turned(order, parent, child):
                        rivals = self._families(moved)
                        if _total_score(rivals) > _total_score(families) + _LEAST_IMPROVEMENT:
                            order, families, is_improved = moved, rivals, True
                            break
        return [members(parents) for _, parents in families], current_deadline().remaining() > 0

    def _first_order(self, start: Sequence[Sequence[int]]) -> list[int]:
        """An arrow that may point only one way can be found only if the order runs that way."""
        nodes, constraints = range(self._windows.current), self._constraints
        arrows = [[parent for parent in start[node] if parent in nodes] for node in nodes]
        one_way = [
            [
                p
                for p in members(constraints.allowed[n])
                if p in nodes and constraints.fixes_direction(p, n)
            ]
            for n in nodes
        ]
        both = [sorted({*some, *more}) for some, more in zip(arrows, one_way)]
        # Forbidden arrows can contradict each other's order, or that of the arrows that were found.
        orders = map(topological_order, (both, one_way, arrows))
        return next(order for order in orders if len(order) == len(nodes))

    def _orders_with_arrow_turned(
        self, order: list[int], parent: int, child: int
    ) -> list[list[int]]:
        """The orders in which one of the two has moved just past the other."""
        first, last = order.index(parent), order.index(child)
        if first > last or current_deadline().remaining() <= 0:
            return []
        head, between, tail = order[:first], order[first + 1 : last], order[last + 1 :]
        orders = [[*head, child, parent, *between, *tail], [*head, *between, child, parent, *tail]]
        required, current = self._constraints.required, self._windows.current
        return [
            moved
            for moved in orders
            if all(
                moved.index(other) < place
                for place, node in enumerate(moved)
                for other in members(required[node])
                if other < current
            )
        ]

    def _families(self, order: Sequence[int]) -> list[tuple[float, int]]:
        """Each variable's score and parents, among the past and those before it in the `order`."""
        current, families = self._windows.current, {}
        earlier = sum(1 << node for node in range(current, len(self._sizes)))
        for node in order:
            key = node, earlier & self._constraints.allowed[node]
            if key not in self._known_families:
                self._known_families[key] = self._best_family(*key)
            families[node] = self._known_families[key]
            earlier |= 1 << node
        return [families[node] for node in range(current)]

    def _best_family(self, child: int, candidates: int) -> tuple[float, int]:
        """The gain in score over having only the required parents, and the parents as bits."""
        required, _, most = self._constraints
        score, parents, dropped = 0.0, required[child], 0
        while True:
            gains = self._gains(child, parents)
            choices = [n for n in members(parents & ~required[child]) if gains[n] > 0]
            if not choices and parents.bit_count() < most:
                choices = [n for n in members(candidates & ~parents & ~dropped) if gains[n] > 0]
            if not choices:
                return score, parents
            node = max(choices, key=gains.__getitem__)
            score += gains[node]
            if parents & (1 << node):
                dropped |= 1 << node  # It may not come back, so the search must end.
            parents ^= 1 << node

    def _gains(self, child: int, parents: int) -> dict[int, float]:
        """What the score gains if each parent is dropped, or each other column is added."""
        if (child, parents) not in self._known_gains:
            chosen = members(parents)
            weights = self._weights * np.logical_and.reduce(
                [self._is_seen[n] for n in (child, *chosen)]
            )
            others = members(self._constraints.allowed[child] & ~parents)
            # A parent that is mostly empty would leave the others too few rows to be judged on.
            cases = self._weights * self._is_seen[child]
            usable = [n for n in others if 2 * cases[self._empty_rows[n]].sum() <= cases.sum()]
            is_number = self._windows.columns[child].numbers is not None
            judge = self._regression_gains if is_number else self._table_gains
            gains = judge(child, chosen, usable, weights)
            self._known_gains[child, parents] = dict.fromkeys(others, -inf) | gains
        return self._known_gains[child, parents]

    def _regression_gains(
        self, child: int, parents: list[int], others: list[int], weights: Floats
    ) -> dict[int, float]:
        """As `_gains`, by the BIC of a linear regression, which a Gram matrix gives."""
        lines = [0, *[line for node in parents for line in self._lines[node]], *self._lines[child]]
        family, size = self._design[lines], len(lines)
        weighted = family * weights
        products, squares = weighted @ self._design.T, self._squares @ weights
        gram = products[:, lines]

        def gain(gram: Floats, places: list[int]) -> float:
            """What the predictors at these `places` add to the score, given the others."""
            rows = gram[0, 0]
            if not places or rows < STEPS_PER_MEMBER * len(gram):
                return -1.0
            predictors = [place for place in range(len(gram)) if place != size - 1]
            fewer = [place for place in predictors if place not in places]
            ratio = _residual_variance(gram, size - 1, fewer) / _residual_variance(
                gram, size - 1, predictors
            )
            least = 0 if child == self._target else _LEAST_GAIN * rows
            return float(rows / 2 * log(ratio) - max(len(places) * log(rows) / 2, least))

        gains = {node: -gain(gram, [lines.index(n) for n in self._lines[node]]) for node in parents}
        for node in others:
            added, empty = self._lines[node], self._empty_rows[node]
            wider = np.diag(np.append(np.zeros(size), squares[added]))
            wider[:size, :size] = gram - weighted[:, empty] @ family[:, empty].T
            wider[:size, size:], wider[size:, :size] = products[:, added], products[:, added].T
            gains[node] = gain(wider, list(range(size, len(wider))))
        return gains

    def _table_gains(
        self, child: int, parents: list[int], others: list[int], weights: Floats
    ) -> dict[int, float]:
        """As `_gains`, by the BIC of a table."""

        def gain(node: int, given: list[int]) -> float:
            nodes = [*given, node, child]
            sizes = [self._sizes[n] for n in nodes]
            if prod(sizes) > _MOST_ENTRIES:
                return -inf
            cells = np.ravel_multi_index([self._codes[n] for n in nodes], sizes, mode="clip")
            totals = np.bincount(cells, weights * self._is_seen[node], prod(sizes))
            counts = totals.astype(float).reshape(-1, *sizes[-2:])
            parameters = len(counts) * (sizes[-2] - 1) * (sizes[-1] - 1)
            price = parameters * log(max(counts.sum(), 2)) / 2
            return _log_likelihood(counts) - _log_likelihood(counts.sum(1)) - price

        gains = {node: -gain(node, [p for p in parents if p != node]) for node in parents}
        return gains | {node: gain(node, parents) for node in others}


def _total_score(families: list[tuple[float, int]]) -> float:
    return sum(score for score, _ in families)


def _standardised(numbers: Floats) -> Floats:
    """Z-scores, with NaN for an outlier, which would decide every regression that it is in."""
    seen = numbers[~np.isnan(numbers)]
    if not len(seen):
        return numbers
    low, high = usual_limits(CompleteCases(seen, [], np.ones(len(seen)))).get(CHILD, (-inf, inf))
    numbers = np.where((low <= numbers) & (numbers <= high), numbers, np.nan)
    return np.asarray((numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1))


def _residual_variance(gram: Floats, child: int, predictors: list[int]) -> float:
    """The residuals' variance. The first line of the Gram matrix is that of the constant."""
    rows, covariances = gram[0, 0], gram[predictors, child]
    square = gram[np.ix_(predictors, predictors)] + _RIDGE * rows * np.eye(len(predictors))
    explained = covariances @ np.linalg.solve(square, covariances)
    return max(float((gram[child, child] - explained) / rows), _LEAST_VARIANCE)


def _log_likelihood(counts: Floats) -> float:
    shares = counts / np.maximum(counts.sum(-1, keepdims=True), 1e-300)
    return float((counts * np.log(np.maximum(shares, 1e-300))).sum())
