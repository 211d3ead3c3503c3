"""Cheap tests for an arrow: a trend over ordered states, or a main effect of any other state.

BIC charges a further parent for a whole copy of the table, so it leaves out arrows that are plain
as trends. Such an arrow hardly changes a prediction, but its absence can bias an effect by several
standard errors. These tests spend one degree of freedom on each *contrast*: a variable's rank if
its states have an order, and otherwise the indicator of one state.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import sqrt
from statistics import NormalDist

import numpy as np

from bnq.analysis.causes.equivalence import Arrow
from bnq.learning.structure.scores import Sample
from bnq.model.factors import Floats, Integers
from bnq.model.graph import ancestors
from bnq.runtime.native import ONE_BLAS_THREAD

_LEVEL = 0.05  # of significance
_MOST_INDICATORS = 8  # of one variable; its rarer states count as one
_MOST_CELLS, _FEWEST_ROWS = 1 << 21, 2000  # of the contrasts, which a subsample keeps within bounds
_COLLINEAR = 1e-5  # the share of a contrast's variance that must be left unexplained


class TrendTests:
    """For a sample without empty cells. `is_ordered` is for each of its variables."""

    def __init__(self, sample: Sample, is_ordered: Sequence[bool], seed: int) -> None:
        codings = [_coding(sample, node, ordered) for node, ordered in enumerate(is_ordered)]
        widths = list(map(len, codings))
        self._owners = np.repeat(np.arange(len(widths)), widths)
        self._starts = np.cumsum([0, *widths])
        rows, most_rows = sample.codes.shape[1], max(_MOST_CELLS // sum(widths), _FEWEST_ROWS)
        if rows > most_rows:
            sample = sample.take(
                np.sort(np.random.default_rng(seed).choice(rows, most_rows, False))
            )
        self._sample, self._codings = sample, codings
        self._contrasts = np.concatenate(
            [coding.take(line, 1) for coding, line in zip(codings, sample.codes)]
        )

    def further_parents(
        self, child: int, parents: Sequence[int], candidates: Sequence[int]
    ) -> list[int]:
        """The candidates that forward selection adds to a linear model, the strongest first."""
        nodes = [child, *parents, *candidates]
        places = np.flatnonzero(np.isin(self._owners, nodes))
        owners, covariance = self._owners[places], self._covariance[np.ix_(places, places)]
        least_variances = _COLLINEAR * covariance.diagonal() + 1e-12
        weights = self._sample.weights
        freedom = self._sample.codes.shape[1] if weights is None else float(weights.sum())

        def partial_out(node: int) -> None:
            nonlocal covariance, freedom
            for place in np.flatnonzero(owners == node):
                if (variance := covariance[place, place]) > least_variances[place]:
                    covariance -= np.outer(covariance[place], covariance[place] / variance)
                    freedom -= 1

        def strength(node: int) -> float:
            """The largest squared score statistic, over the bar that it must pass."""
            variances = covariance.diagonal()
            variances = np.where(variances > least_variances, variances, np.inf)
            effects, causes = owners == child, owners == node
            squares = covariance[effects][:, causes] ** 2
            squares /= np.outer(variances[effects], variances[causes])
            # However many candidates are idle, about one of them at most passes by chance.
            level = min(_LEVEL, 1 / len(candidates)) / squares.size
            return float(freedom * squares.max() / _bar(level))

        for parent in parents:
            partial_out(parent)
        chosen, remaining = list[int](), list(candidates)
        while remaining and strength(best := max(remaining, key=strength)) > 1:
            chosen.append(best)
            remaining.remove(best)
            partial_out(best)
        return chosen

    def missing_arrows(self, parents: Sequence[Sequence[int]]) -> list[Arrow]:
        """The arrows from non-descendants on which a variable still depends, given its parents.

        The graph says that there are none. The test is stratified by the parents' states, as that
        of Cochran, Mantel and Haenszel is, with Bonferroni's correction for each child.
        """
        residuals, variances = np.empty_like(self._contrasts), np.empty_like(self._contrasts)
        for child, above in enumerate(parents):
            lines = slice(*self._starts[child : child + 2])
            residuals[lines], variances[lines] = self._residuals(child, above)
        with ONE_BLAS_THREAD:  # The products are too small to repay the start of more.
            sums = residuals @ self._contrasts.T
            squares = sums**2 / (variances @ np.square(self._contrasts, out=residuals).T + 1e-6)
        largest = np.maximum.reduceat(squares, self._starts[:-1], 0)
        largest = np.maximum.reduceat(largest, self._starts[:-1], 1)
        widths, arrows = np.diff(self._starts).tolist(), list[Arrow]()
        for child, width in enumerate(widths):
            bar = _bar(_LEVEL / (width * max(len(self._owners) - width, 1)))
            arrows += [
                (other, child)
                for other in np.flatnonzero(largest[child] > bar).tolist()
                if other not in parents[child] and child not in ancestors(parents, [other])
            ]
        return arrows

    @cached_property
    def _covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self._contrasts, aweights=self._sample.weights, ddof=0))

    def _residuals(self, child: int, parents: Sequence[int]) -> tuple[Floats, Floats]:
        """Each row's weighted residuals from the mean under its parents, and their variances.

        A variance is halfway between the expected and the observed square. Either of those alone
        would make far too much of a rare state that does, or does not, meet another.
        """
        sample, coding = self._sample, self._codings[child]
        counts = sample.counts([*parents, child]).reshape(-1, coding.shape[1])
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
        deviations = coding[:, None, :] - (coding @ shares.T)[:, :, None]
        squares = (deviations**2 + (deviations**2 * shares).sum(2, keepdims=True)) / 2
        cells: Integers = sample.cells([*parents, child]).astype(np.intp)
        residuals, variances = (
            table.reshape(len(coding), -1).astype(np.float32).take(cells, 1)
            for table in (deviations, squares)
        )
        if sample.weights is None:
            return residuals, variances
        weights = sample.weights / max(sample.weights.max() / 1e12, 1)  # Their squares must fit.
        return residuals * weights, variances * weights


def _coding(sample: Sample, node: int, is_ordered: bool) -> Floats:
    """A line for each contrast of a variable, with its centred value at each state."""
    counts, size = sample.counts([node]), sample.sizes[node]
    if is_ordered or size <= 2:
        coding = np.arange(size)[None] / sqrt(size)
    else:
        coding = np.eye(size)[np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]]
    centred: Floats = coding - (coding @ counts / counts.sum())[:, None]
    return centred.astype(np.float32)


@lru_cache(maxsize=256)
def _bar(level: float) -> float:
    """The value that a squared standard normal exceeds with this probability."""
    return NormalDist().inv_cdf(level / 2) ** 2
