"""One random term of a formula: a curve for its mean, a noise, and a curve for its spread."""

from __future__ import annotations

from math import log
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bnq.learning.regression.curves import Curve, inverted
from bnq.learning.regression.noises import Noise, fitted_spread
from bnq.learning.regression.terms import CompleteCases
from bnq.model.factors import Floats
from bnq.model.laws.families import LAWS

_STEP = 1e-4  # of a deviation, for a derivative by the mean


class FittedPart(NamedTuple):
    """`widening` is a factor on the spread, since a fit is closer to its cases than to new ones."""

    mean: Curve
    noise: Noise
    spread: Curve | None
    widening: float = 1.0

    @property
    def curves(self) -> list[Curve]:
        return [self.mean, self.spread] if self.spread else [self.mean]

    @property
    def parameters(self) -> Floats:
        return np.concatenate([curve.coefficients for curve in self.curves])

    def with_parameters(self, parameters: Floats) -> FittedPart:
        of_mean, of_spread = np.split(parameters, [len(self.mean.terms)])
        return self._replace(
            mean=self.mean._replace(coefficients=of_mean),
            spread=self.spread and self.spread._replace(coefficients=of_spread),
        )

    def fitted(self, rows: CompleteCases) -> FittedPart:
        return self._replace(mean=self.mean.fitted(rows)).with_spread_of(rows)

    def with_spread_of(self, rows: CompleteCases) -> FittedPart:
        """With the spread fitted to these rows, and then widened."""
        spread = self.spread and fitted_spread(self.spread, self.noise, rows, self.mean.means(rows))
        if spread:
            widened = spread.coefficients.copy()
            widened[0] += log(self.widening)
            spread = spread._replace(coefficients=widened)
        return self._replace(spread=spread)

    def without(self, parent: int) -> FittedPart:
        return self._replace(
            mean=self.mean.without(parent), spread=self.spread and self.spread.without(parent)
        )

    def _means_and_spreads(self, rows: CompleteCases) -> tuple[Floats, Any]:
        return self.mean.means(rows), self.spread.means(rows) if self.spread else 1.0

    def log_densities(self, rows: CompleteCases) -> Floats:
        return self.noise.log_densities(rows.child, *self._means_and_spreads(rows))

    def moments(self, rows: CompleteCases) -> tuple[Floats, Floats]:
        """The mean and the variance in each row."""
        return self.noise.moments(*self._means_and_spreads(rows))

    def chances_below(self, thresholds: Floats, rows: CompleteCases) -> Floats:
        """A line for each threshold, with the chance of a smaller value in each row."""
        arguments = self.noise.arguments(*self._means_and_spreads(rows))
        with np.errstate(all="ignore"):
            return np.asarray(LAWS[self.noise.family].tail(thresholds[:, None], False, *arguments))

    def tail_chances(self, rows: CompleteCases) -> Floats:
        """Two lines: each row's chance of a child that is no larger, and of one no smaller."""
        law, arguments = (
            LAWS[self.noise.family],
            self.noise.arguments(*self._means_and_spreads(rows)),
        )
        above = rows.child + 1 if law.is_count else rows.child
        with np.errstate(all="ignore"):
            return np.array(
                [law.tail(above, False, *arguments), law.tail(rows.child, True, *arguments)]
            )

    def scores(self, rows: CompleteCases) -> Floats:
        """For each row, the derivatives of its log density by the `parameters`."""
        return np.hstack(
            [
                _design(curve, rows) * slopes[:, None]
                for curve, (slopes, _) in zip(self.curves, self._derivatives(rows))
            ]
        )

    def information(self, rows: CompleteCases) -> Floats:
        """The Fisher information about the `parameters`, with that of their priors."""
        blocks = []
        for curve, (_, row_information) in zip(self.curves, self._derivatives(rows)):
            design = _design(curve, rows)
            gram = design.T @ (design * (rows.weights * row_information)[:, None])
            blocks.append(curve._replace(dispersion=1.0).precision(gram))
        return np.asarray(linalg.block_diag(*blocks))

    def _derivatives(self, rows: CompleteCases) -> list[tuple[Floats, Floats]]:
        """For each curve's sum: each row's score, and its information."""
        means, spreads = self._means_and_spreads(rows)
        variances, slopes = self.noise.moments(means, spreads)[1], self.mean.link.slope(means)
        if self.noise.family in ("student", "lognormal"):
            steps = _STEP * np.sqrt(variances)
            below, above = (
                self.noise.log_densities(rows.child, means + sign * steps, spreads)
                for sign in (-1, 1)
            )
            by_mean = (above - below) / (2 * steps)
        else:  # This is the score of every exponential family.
            by_mean = (rows.child - means) / np.maximum(variances, 1e-300)
        derivatives = [(by_mean * slopes, slopes**2 / np.maximum(variances, 1e-300))]
        if self.spread:
            by_spread, curvatures = self.noise.spread_derivatives(rows.child, means, spreads)
            derivatives.append((by_spread, np.full(len(means), max(-rows.mean(curvatures), 1e-3))))
        return derivatives

    def covariance(self, rows: CompleteCases) -> Floats:
        """Of the `parameters`. It holds even where the noise has another form than this one."""
        blocks = [self.mean.covariance(rows)]
        if self.spread:
            (slopes, row_information), design = (
                self._derivatives(rows)[1],
                _design(self.spread, rows),
            )
            gram = design.T @ (design * rows.weights[:, None])
            inverse = inverted(self.spread.precision(gram * row_information[0]))
            score_variance = design.T @ (design * (rows.weights * slopes**2)[:, None])
            # Few cases may by chance show hardly any variation, so two usual ones are added.
            score_variance += gram * row_information[0] * min(2 / rows.weights.sum(), 1)
            blocks.append(inverse @ score_variance @ inverse)
        return np.asarray(linalg.block_diag(*blocks))


def _design(curve: Curve, rows: CompleteCases) -> Floats:
    return np.concatenate([design for _, design in curve.designs(rows)])
