"""Counting samples into the cells of an answer, and the sums behind each cell's standard error."""

from __future__ import annotations

from collections.abc import Iterator
from math import exp, inf, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnq.model.factors import Floats, Integers, Samples, Scope, row_numbers
from bnq.sampling.batches import SampleBlock

_PACKED = 256  # marginals are counted as joint tables of up to so many cells, in fewer passes


class Tally(NamedTuple):
    """Sums over independent units, which are samples or, for Gibbs, whole chains.

    Weights are in units of e ** `scale`.
    """

    samples: int
    scale: float
    weights: Floats  # for each cell: the sum of each unit's weight in it
    squares: Floats  # the sum of the squares of those
    products: Floats  # the sum of those, each times the unit's weight in the cell's distribution
    heaviest: Floats  # the largest weight of a sample, for each distribution
    chains: int = 0
    r_hat: float = 0.0

    def plus(self, other: Tally) -> Tally:
        """The tally of both, on the larger of their scales."""
        if other.scale > self.scale:
            return other.plus(self)
        ratio = exp(other.scale - self.scale) if other.scale > -inf else 0.0
        return Tally(
            self.samples + other.samples,
            self.scale,
            self.weights + ratio * other.weights,
            self.squares + ratio**2 * other.squares,
            self.products + ratio**2 * other.products,
            np.maximum(self.heaviest, ratio * other.heaviest),
            self.chains + other.chains,
            max(self.r_hat, other.r_hat),
        )


class TallyCells:
    """Distributions laid end to end: one for each node, or one for each state of some conditions.

    With `conditions` set to a number, the cells are the joint table of `nodes`, and that many of
    the first nodes are the conditions.
    """

    def __init__(self, nodes: Scope, sizes: list[int], conditions: int | None = None) -> None:
        self._sizes = dict(zip(nodes, sizes))
        self._is_joint = conditions is not None
        if conditions is None:
            self.widths = np.array(sizes, np.intp)
            self._tables: list[Scope] = [(node,) for node in nodes]
        else:
            self.widths = np.full(prod(sizes[:conditions]), prod(sizes[conditions:]))
            self._tables = [nodes]
        self.starts = self.widths.cumsum() - self.widths

    def totals(self, values: NDArray[Any]) -> Floats:
        """The sum over each distribution's cells."""
        return np.add.reduceat(values, self.starts)

    def spread(self, values: NDArray[Any]) -> Floats:
        """Each distribution's value, for each of its cells."""
        return values.repeat(self.widths)

    def empty_tally(self) -> Tally:
        zeros = np.zeros(self.widths.sum())
        return Tally(0, -inf, zeros, zeros, zeros, np.zeros(len(self.widths)))

    def tally(self, batch: SampleBlock) -> Tally:
        samples, logs = batch.samples, batch.log_weights
        heaviest = np.ones(len(self.widths))
        if batch.chains is not None:
            chains = min(batch.chains.number, batch.size)
            chain = np.arange(batch.size) % chains
            sums = [self._by_chain(samples, scope, chain, chains) for scope in self._tables]
            counts, squares, products = np.concatenate(sums, 1)
            r_hat = batch.chains.r_hat
            return Tally(batch.size, 0.0, counts, squares, products, heaviest, chains, r_hat)
        scale = 0.0 if logs is None else float(logs.max())
        if scale == -inf:
            return self.empty_tally()._replace(samples=batch.size)
        if logs is None or logs.min() == scale:
            (counts,) = self._sums(samples, [None])
            return Tally(batch.size, scale, counts, counts, counts, heaviest)
        weights = logs - scale
        np.exp(weights, weights)
        totals, squares = self._sums(samples, [weights, np.square(weights)])
        if self._is_joint and len(heaviest) > 1:
            heaviest[:] = 0
            codes = self._codes(samples, self._tables[0]) // self.widths[0]
            np.maximum.at(heaviest, codes, weights)
        return Tally(batch.size, scale, totals, squares, squares, heaviest)

    def _sums(self, samples: Samples, weightings: list[Floats | None]) -> Floats:
        """The weight in each cell, in a row for each weighting."""
        marginals = []
        for scope in self._tables if self._is_joint else self._packed():
            shape = [self._sizes[node] for node in scope]
            codes = self._codes(samples, scope).astype(np.intp)
            table = np.array([np.bincount(codes, w, prod(shape)) for w in weightings], float)
            if self._is_joint:
                return table
            for size in shape:
                table = table.reshape(len(weightings), size, -1)
                marginals.append(table.sum(2))
                table = table.sum(1)
        return np.concatenate(marginals, 1)

    def _packed(self) -> Iterator[Scope]:
        """The nodes in groups whose joint tables are small."""
        scope: Scope = ()
        cells = 1
        for node, size in self._sizes.items():
            if scope and cells * max(size, 2) > _PACKED:
                yield scope
                scope, cells = (), 1
            scope, cells = (*scope, node), cells * max(size, 2)
        yield scope

    def _codes(self, samples: Samples, scope: Scope) -> Integers:
        return row_numbers(samples, scope, [self._sizes[node] for node in scope])

    def _by_chain(self, samples: Samples, scope: Scope, chain: Integers, chains: int) -> Floats:
        """The weights, squares and products for the cells of one table."""
        size = prod(self._sizes[node] for node in scope)
        pairs = self._codes(samples, scope) * np.intp(chains) + chain
        if size * chains <= len(pairs):
            visits = np.bincount(pairs)
            pairs = visits.nonzero()[0]
            in_cell = visits[pairs]
        else:
            pairs, in_cell = np.unique(pairs, return_counts=True)
        cell, unit = np.divmod(pairs, chains)
        if self._is_joint:
            unit = np.unique(cell // self.widths[0] * chains + unit, return_inverse=True)[1]
        in_distribution = np.bincount(unit, in_cell)[unit]
        return np.array(
            [
                np.bincount(cell, values, size)
                for values in (in_cell, in_cell * in_cell, in_cell * in_distribution)
            ]
        )
