"""What gaps and hidden variables add to the covariance of numbers that EM has fitted.

Expected counts are not cases. The information in the cases is that of complete ones, less a missing
part M (Louis, 1982), and M times a vector is how the expected counts change along it: one E-step.

Let R'R be the covariance for complete cases, and B = R M R'. Along an eigenvector of B, its
eigenvalue b is the share of information that is missing, so the variance grows by b / (1 - b).
Few numbers get all of B. Many get random draws, each by a few steps of Lanczos's method.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.analysis.uncertainty.roots import Root
from bnq.analysis.uncertainty.tables import SHARED_DRAWS, curvature_root
from bnq.analysis.uncertainty.tables.roots import BlockDiagonalRoot
from bnq.learning.em import Expects
from bnq.learning.tables.statistics import with_replicates
from bnq.model.factors import Floats
from bnq.model.variables import Variable

_NUDGE = 1e-6  # the largest relative change in a probability, for a finite difference
_NEGLIGIBLE = 1e-9  # a probability that is not moved
_AS_IF_HIDDEN = 0.99  # the share of a table's cases with gaps, from which it counts as hidden


class Effort(NamedTuple):
    """What settles how many E-steps are worth taking."""

    passes: int  # that EM took
    inferred_share: float  # of a table's cases, in the table where that is highest
    cases: float

    def draws_and_depth(self) -> tuple[int, int]:
        """The number of random draws, and of Lanczos steps for each.

        Where gaps add little to the variance, a rough estimate of that part is enough.
        """
        share = self.inferred_share
        draws, depth = max(ceil(16 * share**4), 4), 2 + int(2.5 * share)
        if share < _AS_IF_HIDDEN:
            return draws, depth
        products = 2 * self.passes  # A hidden variable leaves some directions all but unknown.
        draws = SHARED_DRAWS if products > 16 * SHARED_DRAWS else draws
        return draws, max(products // draws, depth)


def with_missing_information(
    variables: Sequence[Variable],
    expect: Expects,
    numbers: Floats,
    expected: Floats,
    inferred: Floats,
    passes: int,
    rng: Generator,
) -> list[Variable]:
    """With `replicates` in their statistics, for about twice the `passes` that EM took.

    `expected` is the E-step's result for their `numbers`, and `inferred` is the number of cases in
    each row whose family has a gap.
    """
    parameters, variables = expect.parameters, list(variables)
    is_inferred = inferred > 1e-9
    nodes = np.unique(parameters.owners[is_inferred]).tolist()
    records = [(node, s) for node in nodes if (s := variables[node].notes.learnt.statistics)]
    if not records:
        return variables
    spans = [parameters.spans[node][1] for node, _ in records]
    entries = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    roots = [curvature_root(variables[node], record) for node, record in records]
    is_free = parameters.per_entry(is_inferred) & (numbers > _NEGLIGIBLE)
    inverses = np.divide(1, numbers, np.zeros(len(numbers)), where=is_free)[entries]

    def times_missing(shift: Floats) -> Floats:
        """M times a shift of the numbers, by a finite difference of the E-step."""
        largest = abs(shift * inverses).max()
        if largest == 0:
            return np.zeros(len(shift))
        nudged, length = numbers.copy(), _NUDGE / largest
        nudged[entries] += length * shift * is_free[entries]
        change: Floats = (expect(nudged)[0] - expected)[entries] * inverses / length
        return change

    totals = np.array([record.counts.sum() for _, record in records]) + 1e-9
    shares = parameters.per_variable(inferred)[[node for node, _ in records]] / totals
    replicates = missing_replicates(
        BlockDiagonalRoot(roots, [span.stop - span.start for span in spans]),
        times_missing,
        is_free[entries],
        int(np.maximum(parameters.row_sums(1.0 * is_free) - 1, 0).sum()),
        Effort(passes, min(float(shares.max()), 1.0), float(totals.max())),
        rng,
    )
    ends = np.cumsum([span.stop - span.start for span in spans])
    for (node, record), span, part in zip(records, spans, np.split(replicates, ends[:-1], 1)):
        rows = numbers[span].reshape(-1, len(variables[node].states))
        variables[node] = variables[node].with_statistics(with_replicates(record, rows, part))
    return variables


def missing_replicates(
    root: Root,
    times_missing: Callable[[Floats], Floats],
    is_free: Any,
    rank: int,
    effort: Effort,
    rng: Generator,
) -> Floats:
    """A matrix of at most `SHARED_DRAWS` rows, whose square is the covariance that is added.

    `root` is for complete cases, and the numbers may be of any kind. M is 0 but for those that are
    `is_free`, which have `rank` degrees of freedom.
    """

    def times_share(normals: Floats) -> Floats:
        """B times a vector."""
        shift = root.shifts(normals[None])[0]
        shares: Floats = root.influences(times_missing(shift)[None])[0]
        return shares

    least_information = 1 / (effort.cases + 2)

    def added_deviations(shares: Floats) -> Floats:
        """The root of b / (1 - b). It stays finite, since every row has a prior of about
        one case.
        """
        deviations: Floats = np.sqrt(
            shares.clip(0) / np.maximum(abs(1 - shares), least_information)
        )
        return deviations

    draws, depth = effort.draws_and_depth()
    if rank > max(draws * depth, 2 * effort.passes, SHARED_DRAWS):
        normals = [
            _lanczos(times_share, added_deviations, rng.choice([-1.0, 1.0], root.size), depth)
            for _ in range(draws)
        ]
        return root.shifts(np.array(normals)) / sqrt(draws)
    gradients = rng.normal(size=(max(rank, 1), len(is_free))) * is_free
    basis = np.linalg.qr(root.influences(gradients).T)[0].T
    matrix = np.array(list(map(times_share, basis))) @ basis.T
    shares, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    directions = ((vectors * added_deviations(shares)).T @ basis)[::-1]
    if len(directions) > SHARED_DRAWS:  # The largest stay whole, and the rest are mixed at random.
        half = SHARED_DRAWS // 2
        mixing = np.linalg.qr(rng.normal(size=(len(directions) - half, half)))[0].T
        mixed = mixing @ directions[half:] * sqrt(len(directions) / half - 1)
        directions = np.vstack([directions[:half], mixed])
    return root.shifts(directions)


def _lanczos(
    times: Callable[[Floats], Floats],
    function: Callable[[Floats], Floats],
    vector: Floats,
    depth: int,
) -> Floats:
    """A function of a symmetric matrix times a vector, from so many products with the matrix."""
    length = float(np.linalg.norm(vector))
    basis, projected = np.zeros((depth, len(vector))), np.zeros((depth, depth))
    residual, residual_length = vector, length
    for step in range(depth):
        if residual_length < 1e-5:
            break
        basis[step] = residual / residual_length
        image = times(basis[step])
        projected[step] = basis @ image
        residual = image - projected[step] @ basis
        residual_length = float(np.linalg.norm(residual))
    values, vectors = np.linalg.eigh(projected, "L")
    product: Floats = length * (vectors @ (function(values) * vectors[0])) @ basis
    return product
