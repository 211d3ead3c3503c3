"""An expectation as shares of the samples' weight, so that it is judged as a probability is."""

from __future__ import annotations

from math import fsum, inf, sqrt

import numpy as np

from bnq.model.factors import Factor, Floats
from bnq.query.reading import Query
from bnq.sampling.batches import SampleBlock
from bnq.sampling.diagnostics.tally import Tally, TallyCells


class MeanCells(TallyCells):
    """Two distributions of two cells, for the first and the second moment.

    A sample puts the share x of its weight in the second cell of one, and x squared in that of the
    other, where x is its value on a scale from 0 to 1.
    """

    def __init__(self, query: Query) -> None:
        super().__init__((0, 1), [2, 2])
        parts = query.summands
        self._low = fsum(part.means.min() for part in parts)
        within = sqrt(fsum(part.variances.max() for part in parts))
        self.unit = (fsum(np.ptp(part.means) for part in parts) + within) or 1.0
        self._parts = [
            Factor(
                (-1, *scope),
                np.array([(means - means.min()) / self.unit, variances / self.unit**2]),
            )
            for scope, means, variances in parts
        ]

    def tally(self, batch: SampleBlock) -> Tally:
        x, within = sum(
            (p.columns_at(batch.samples) for p in self._parts), np.zeros((2, batch.size))
        )
        logs = np.zeros(batch.size) if batch.log_weights is None else batch.log_weights
        if (scale := float(logs.max())) == -inf:
            return self.empty_tally()._replace(samples=batch.size)
        weights = np.array([1 - x, x, 1 - x * x - within, x * x + within]) * np.exp(logs - scale)
        chains, r_hat = 0, 0.0
        if batch.chains is not None:
            chains, r_hat = min(batch.chains.number, batch.size), batch.chains.r_hat
            weights = np.array(
                [np.bincount(np.arange(batch.size) % chains, row) for row in weights]
            )
        return Tally(
            samples=batch.size,
            scale=scale,
            weights=weights.sum(1),
            squares=(weights * weights).sum(1),
            products=weights @ (weights[0] + weights[1]),
            heaviest=np.ones(2),
            chains=chains,
            r_hat=r_hat,
        )

    def mean_and_sd(self, shares: Floats) -> tuple[float, float]:
        _, x, _, square = shares.tolist()
        return self._low + self.unit * x, self.unit * sqrt(max(square - x * x, 0))
