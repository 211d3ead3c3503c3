"""Drawing one node, given others, for a whole block of samples at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from bnq.model.factors import Factor, Floats, Integers, Samples, Scope, index_type, row_numbers
from bnq.sampling.log_factors import exponentiate, log_total, state_type

_UNDECIDED = -1
_WORTH_A_GUIDE = 1500  # fewer draws than this are quicker to search for one by one
_COARSE_BITS, _FINE_BITS = 8, 12  # of a point, by which a guide table looks up its state
_CROWDED = 8  # thresholds in a row, above which a coarse guide leaves too many points undecided
_LARGEST_FINE_GUIDE = 1 << 20  # entries


class Draw(Protocol):
    """A way to draw one `node`, which has `size` states, given the nodes of its `context`."""

    @property
    def node(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def context(self) -> Scope: ...

    def draw(self, samples: Samples, rng: Generator, out: Integers) -> None: ...

    def chances(self, samples: Samples) -> Floats:
        """The probability with which each sample's own state is drawn."""


class Thresholds:
    """Inverse transform sampling with a guide table, for many rows.

    The rows of weights are laid end to end on a line of integers, and a draw is a random point in
    its row's stretch of the line. A state of weight zero has a stretch of length zero, and is never
    drawn. Nearly always the point's first byte settles the state, and the guide table gives it in
    one look-up. Only the other points get their further bits.
    """

    def __init__(self, weights: Floats) -> None:
        self._rows, self._size = weights.shape
        self._bits = 63 - self._rows.bit_length()
        ends = weights.cumsum(1)
        totals = ends[:, -1:].copy()
        if not totals.all():  # only a sample that already has weight zero meets such a row
            is_empty = totals[:, 0] == 0
            ends[is_empty], totals[is_empty] = 1, 1
        ends /= totals
        ends *= 2.0**self._bits
        starts = np.arange(self._rows, dtype=np.uint64) << self._bits
        self._ends = (ends.astype(np.uint64) + starts[:, None]).ravel()

    def draw(self, rows: Integers, rng: Generator, out: Integers) -> None:
        """Fills `out` with a state from each of the `rows`, or from their only one."""
        count = len(out)
        if count < max(_WORTH_A_GUIDE, 2 * self._rows):
            out[:] = self._search(rows, self._bits, count, rng)
            return
        guide, bits, has_gaps = self._guide
        if bits:
            cells = np.multiply(rows, 1 << bits, dtype=index_type(len(guide) + 1), casting="unsafe")
            first = _random_bits(rng, count, bits)
            rows = np.add(cells, first, cells if len(cells) == count else None)
        elif len(rows) < count:
            rows = rows.repeat(count)
        guide.take(rows, out=out, mode="wrap")
        if has_gaps:
            places = (out == _UNDECIDED).nonzero()[0]
            out[places] = self._search(rows[places], self._bits - bits, len(places), rng)

    def _search(self, leading: Integers, bits: int, count: int, rng: Generator) -> Integers:
        """The states at points that start with `leading` and end in so many random bits."""
        points = rng.bit_generator.random_raw(count)
        points >>= 64 - bits
        points |= leading.astype(np.uint64) << bits
        states: Integers = self._ends.searchsorted(points, "right") % self._size
        return states

    @cached_property
    def _guide(self) -> tuple[Integers, int, bool]:
        """The state in each cell, the bits that pick a row's cell, and whether any is undecided."""
        inner = np.count_nonzero(self._ends & ((1 << self._bits) - 1))
        if inner > _CROWDED * self._rows and self._rows << _FINE_BITS <= _LARGEST_FINE_GUIDE:
            bits = _FINE_BITS
        else:  # With no threshold inside any row, each row has a certain state.
            bits = _COARSE_BITS if inner else 0
        cells = (self._ends >> (self._bits - bits)).view(np.int64)
        widths = cells.copy()
        widths[1:] -= cells[:-1]
        states = (np.arange(len(cells)) % self._size).astype(state_type(self._size))
        guide = states.repeat(widths)
        gaps = cells[self._ends & ((1 << (self._bits - bits)) - 1) != 0]
        guide[gaps] = _UNDECIDED
        return guide, bits, len(gaps) > 0


def _random_bits(rng: Generator, count: int, bits: int) -> Integers:
    """So many random numbers of 8 to 16 bits, cut from the generator's 64-bit words."""
    if bits == 8:
        return rng.bit_generator.random_raw((count + 7) // 8).view(np.uint8)[:count]
    return rng.bit_generator.random_raw((count + 3) // 4).view(np.uint16)[:count] >> (16 - bits)


class TableDraw:
    """Draws from weights that have an axis for each node of `context` and a last for `node`."""

    def __init__(self, node: int, context: Scope, weights: Floats) -> None:
        self.node = node
        self.context = context
        self.shape = weights.shape[:-1]
        self.size = weights.shape[-1]
        self.weights = weights.reshape(-1, self.size)

    @cached_property
    def _thresholds(self) -> Thresholds:
        return Thresholds(self.weights)

    def draw(self, samples: Samples, rng: Generator, out: Integers) -> None:
        self._thresholds.draw(row_numbers(samples, self.context, self.shape), rng, out)

    def chances(self, samples: Samples) -> Floats:
        table = _shares(self.weights.T).T
        scope = (*self.context, self.node)
        return table.take(row_numbers(samples, scope, (*self.shape, self.size)))


class ProductDraw(NamedTuple):
    """Draws from a product too large to tabulate. Each factor has `node` as its first axis."""

    node: int
    context: Scope
    factors: Sequence[Factor]

    @property
    def size(self) -> int:
        return len(self.factors[0].table)

    def draw(self, samples: Samples, rng: Generator, out: Integers) -> None:
        ends = self._weights(samples)
        for state in range(1, len(ends)):
            ends[state] += ends[state - 1]
        points = rng.random(len(out))
        points *= ends[-1]
        np.add.reduce(ends[:-1] <= points, 0, out.dtype, out=out)

    def chances(self, samples: Samples) -> Floats:
        shares = _shares(self._weights(samples))
        return np.take_along_axis(shares, samples[self.node][None], 0).ravel()

    def log_totals(self, samples: Samples) -> Floats:
        """For each sample, the product summed over the node's states."""
        totals: Floats = log_total(self._logs(samples))[0]
        return totals

    def _weights(self, samples: Samples) -> Floats:
        weights = self._logs(samples)
        exponentiate(weights)
        return weights

    def _logs(self, samples: Samples) -> Floats:
        widest = max(self.factors, key=lambda factor: len(factor.scope))
        logs = widest.columns_at(samples)
        for factor in self.factors:
            if factor is not widest:
                logs += factor.columns_at(samples)
        return logs


def _shares(weights: Floats) -> Floats:
    """Each column over its sum. A column of zeros stays as it is."""
    totals = weights.sum(0)
    shares: Floats = weights / np.where(totals > 0, totals, 1)
    return shares


def blank_samples(draws: Sequence[Draw], count: int) -> list[Integers]:
    """An array for each draw's states. One large allocation faults in far fewer pages."""
    narrow = iter(np.empty((len(draws), count), np.int8))
    kinds = [state_type(draw.size) for draw in draws]
    return [next(narrow) if kind is np.int8 else np.empty(count, kind) for kind in kinds]


def draw_in_turn(draws: Sequence[Draw], samples: Samples, count: int, rng: Generator) -> Samples:
    """Add each draw's node to `samples`, which is returned."""
    for draw, out in zip(draws, blank_samples(draws, count)):
        draw.draw(samples, rng, out)
        samples[draw.node] = out
    return samples


def constant(state: int, size: int, count: int) -> Integers:
    """The states of a node that is the same in every sample."""
    return np.broadcast_to(state_type(size)(state), count)
