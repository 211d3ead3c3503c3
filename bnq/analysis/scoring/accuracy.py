"""The measures of how well a target was predicted, in cases that give its true state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import exp, inf, isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from bnq.model.factors import Floats, Integers, first_best, log

_CALIBRATION_BINS = 10


class Accuracy:
    """The measures that can be summed as cases stream by, each case by its weight."""

    def __init__(self, variable: str, states: Sequence[str]) -> None:
        self.variable, self.states = variable, tuple(states)
        self._confusion_weights: Counter[Any] = Counter()  # weights, by the true state and the best
        self._sums = np.zeros(3)  # of the weights, the log losses and the squared errors
        # A sampler's weights are kept as shares of the largest one so far.
        self._largest_log_weight, self._squared_weights = -inf, 0.0

    @property
    def rows(self) -> float:
        """The number of cases that have a true state, each counted by its weight."""
        return as_count(self._sums[0] * self._cases_per_weight)

    @property
    def confusion(self) -> Counter[tuple[str, str]]:
        """The cases for each pair of a true state and a predicted one."""
        counts: Any = {
            (self.states[true], self.states[best]): as_count(weight * self._cases_per_weight)
            for (true, best), weight in sorted(self._confusion_weights.items())
        }
        return Counter(counts)

    @property
    def accuracy(self) -> float:
        """The share of the cases whose most probable state is the true one."""
        right = sum(
            weight for (true, best), weight in self._confusion_weights.items() if true == best
        )
        return right / self._confusion_weights.total() if self.rows else nan

    @property
    def log_loss(self) -> float:
        """The mean of -ln P(true state)."""
        return float(self._sums[1] / self._sums[0]) if self.rows else nan

    @property
    def brier(self) -> float:
        """The mean squared error, summed over the states."""
        return float(self._sums[2] / self._sums[0]) if self.rows else nan

    def confusion_by_truth(self) -> dict[str, dict[str, float]]:
        nested: dict[str, dict[str, float]] = {}
        for (true, best), count in self.confusion.items():
            nested.setdefault(true, {})[best] = count
        return nested

    def to_dict(self) -> dict[str, Any]:
        loss = self.log_loss if isfinite(self.log_loss) else None
        fields = {"target": self.variable, "rows": self.rows, "accuracy": self.accuracy}
        return fields | {"log_loss": loss, "confusion": self.confusion_by_truth()}

    def add(self, truth: Integers, posterior: Floats, weights: Floats) -> None:
        """`posterior` has a column for each case. A case needs a true state and a weight."""
        size = len(self.states)
        rows = np.flatnonzero((truth < size) & (weights > 0))
        truth, weights = truth[rows].astype(np.intp), weights[rows]
        chance_of_truth = posterior[truth, rows]
        squared_errors = np.einsum("sc,sc->c", posterior, posterior)[rows] - 2 * chance_of_truth + 1
        losses = -log(chance_of_truth)
        self._sums += [weights.sum(), (weights * losses).sum(), (weights * squared_errors).sum()]
        pairs, picks = np.unique(truth * size + first_best(posterior)[rows], return_inverse=True)
        for pair, weight in zip(pairs.tolist(), np.bincount(picks, weights).tolist()):
            self._confusion_weights[divmod(pair, size)] += weight

    def add_sampled(self, truth: Integers, posterior: Floats, log_weights: Floats) -> None:
        """As `add`, for a sampler's weights, which count as their effective sample size."""
        log_weights = np.where(truth < len(self.states), log_weights, -inf)
        if (largest := max(self._largest_log_weight, log_weights.max())) == -inf:
            return
        shrink, self._largest_log_weight = exp(self._largest_log_weight - largest), largest
        self._confusion_weights = Counter(
            {pair: weight * shrink for pair, weight in self._confusion_weights.items()}
        )
        self._sums[np.isfinite(self._sums)] *= shrink
        weights = np.exp(log_weights - largest)
        self._squared_weights = self._squared_weights * shrink**2 + float(np.square(weights).sum())
        self.add(truth, posterior, weights)

    @property
    def _cases_per_weight(self) -> float:
        return float(self._sums[0] / self._squared_weights) if self._squared_weights else 1.0


class Bin(NamedTuple):
    """The cases given a probability from `low` to `high`, and how often that came true."""

    low: float
    high: float
    rows: float
    predicted: float
    observed: float


def auc(chances: Floats, is_positive: Integers, weights: Floats) -> float:
    """The area under the ROC curve, by the Mann-Whitney statistic.

    It is the chance that a positive case gets a higher probability than a negative one, where a tie
    counts as a half.
    """
    ranks = np.unique(np.log(np.maximum(chances, 1e-300)).round(12), return_inverse=True)[1]
    positive, negative = (
        np.bincount(ranks, weights * is_positive),
        np.bincount(ranks, weights * ~is_positive),
    )
    positive, negative = positive / positive.sum(), negative / negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2))


def calibration(chances: Floats, is_positive: Integers, weights: Floats) -> list[Bin]:
    """The reliability diagram: predicted and observed frequencies, in bins of equal width."""
    count = _CALIBRATION_BINS
    bins = np.minimum(chances * count + 1e-9, count - 1).astype(int)
    sums = [
        np.bincount(bins, weights * values, count).tolist() for values in (1, chances, is_positive)
    ]
    return [
        Bin(n / count, (n + 1) / count, as_count(rows), predicted / rows, observed / rows)
        for n, (rows, predicted, observed) in enumerate(zip(*sums))
        if rows
    ]


def as_count(weight: float) -> float:
    """A whole number of cases as an int, so that it is written without a fraction."""
    return float(weight) if weight % 1 or weight > 2**53 else int(weight)
