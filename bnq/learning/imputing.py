"""Filling empty cells at random, each given the rest of its row, as in stochastic EM."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bnq.analysis.uncertainty.tables.roots import Smooth
from bnq.analysis.uncertainty.tables.smoothing import SmoothModel, smooth_model
from bnq.data.weights import case_counts
from bnq.learning.structure.scores import Sample
from bnq.model.factors import Floats, Integers
from bnq.model.graph import children_of
from bnq.runtime.budget import current_deadline

_SWEEPS = 4  # to forget the last filling
_MOST_ADDED_CELLS = 2_000_000  # by giving the cases of counted rows a row each


class Imputer:
    """A Gibbs sampler for empty cells. Its `sample` is always complete.

    The empty cells start as draws from their own columns. `share` is the share of all the cells
    that were empty.
    """

    def __init__(self, sample: Sample, seed: int) -> None:
        self._rng, self._gaps = np.random.default_rng(seed), dict[int, Integers]()
        sample = _with_gaps_apart(sample)
        for node, (line, size) in enumerate(zip(sample.codes, sample.sizes)):
            if line.max() == size:
                self._gaps[node] = gaps = np.flatnonzero(line == size)
                counts = sample.counts([node]) + 1e-9
                line[gaps] = self._rng.choice(size, len(gaps), p=counts / counts.sum())
        self.sample = sample
        self.share = sum(map(len, self._gaps.values())) / sample.codes.size

    def redraw(self, parents: Sequence[Sequence[int]], sweeps: int = _SWEEPS) -> None:
        """Draw the empty cells again, from rough tables that will do while arrows are sought."""
        self._sweep(parents, sweeps, lambda _, counts: counts + _overall_shares(counts))

    def fillings(
        self, parents: Sequence[Sequence[int]], is_ordered: Sequence[bool], count: int
    ) -> Iterator[list[Floats]]:
        """Each family's counts in so many fillings, or in just one if no cell is empty.

        The tables are drawn too, so that the fillings differ by all that the gaps leave unknown
        (Tanner and Wong, 1987). The more is missing, the longer a filling is remembered.
        """
        families = [[*above, node] for node, above in enumerate(parents)]
        tables = list(map(self.sample.counts, families))
        if not self._gaps or current_deadline().remaining() <= 0:
            yield tables
            return
        emptiest = max(map(len, self._gaps.values())) / self.sample.codes.shape[1]
        sweeps = 1 + int(_SWEEPS * (self.share + emptiest))
        priors: dict[int, Floats] = {}

        def drawn_table(node: int, counts: Floats) -> Floats:
            if node not in priors:
                model = smooth_model(counts, [is_ordered[member] for member in families[node]])
                priors[node] = model.strength * _drawn_means(model, counts.shape, self._rng)
            return self._rng.gamma(counts + priors[node]) + 1e-300

        for _ in range(count):
            priors.clear()
            self._sweep(parents, sweeps, drawn_table)
            yield list(map(self.sample.counts, families))
            if current_deadline().remaining() <= 0:
                return

    def _sweep(
        self,
        parents: Sequence[Sequence[int]],
        sweeps: int,
        weights_for: Callable[[int, Floats], Floats],
    ) -> None:
        """Draw each empty cell `sweeps` times, by the Gumbel-max trick.

        `weights_for` makes a variable's table, up to each row's sum, from its counts.
        """
        sample, children = self.sample, children_of(parents)
        needed = sorted({owner for node in self._gaps for owner in (node, *children[node])})
        for _ in range(sweeps):
            logs = {}
            for owner in needed:
                weights = weights_for(owner, sample.counts([*parents[owner], owner]))
                logs[owner] = np.log(weights) - np.log(weights.sum(-1, keepdims=True))
            for node, rows in self._gaps.items():
                total = self._rng.gumbel(size=(len(rows), sample.sizes[node]))
                for owner in (node, *children[node]):
                    family = [*parents[owner], owner]
                    table = np.moveaxis(logs[owner], family.index(node), -1).reshape(
                        -1, sample.sizes[node]
                    )
                    total += table[sample.cells([other for other in family if other != node], rows)]
                sample.codes[node, rows] = total.argmax(1)


def _with_gaps_apart(sample: Sample) -> Sample:
    """With a row for each case that has an empty cell, or for each of many equal bundles.

    One draw for all the cases of a counted row would look like strong evidence for an arrow.
    """
    if sample.weights is None:
        return sample
    has_gap = (sample.codes == np.array(sample.sizes)[:, None]).any(0)
    added = np.where(has_gap, np.maximum(case_counts(sample.weights) - 1, 0), 0)
    if not added.any():
        return sample
    share = min(_MOST_ADDED_CELLS / len(sample.sizes) / added.sum(), 1)
    copies = 1 + (added * share).astype(int)
    return Sample(
        sample.codes.repeat(copies, 1), sample.sizes, (sample.weights / copies).repeat(copies)
    )


def _drawn_means(model: SmoothModel, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """The means of a smooth model whose coefficients are drawn from their posterior."""
    if model.design is None:
        return model.means.reshape(shape)
    root = Smooth(shape, model.design, model.means, np.ones(1), model.roots)
    shifts = root.shifts(rng.standard_normal(root.size)).reshape(model.means.shape)
    means = model.means * np.exp(shifts / np.maximum(model.means, 1e-300))
    return np.reshape(means / means.sum(1, keepdims=True), shape)


def _overall_shares(counts: Floats) -> Floats:
    """The share of each state of the child, whatever its parents are."""
    totals: Floats = counts.reshape(-1, counts.shape[-1]).sum(0) + 0.5
    return totals / float(totals.sum())
