"""How the features go together, as far as that is learnt by counting and not from the target."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.uncertainty.tables.smoothing import smooth_model
from bnq.learning.classifier.cases import LabelledCases
from bnq.learning.classifier.shifts import DRAWS, Shift
from bnq.learning.imputing import Imputer
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import members
from bnq.learning.structure.search import best_arrows
from bnq.learning.variables.cutting import spelt_out
from bnq.model.factors import Floats, Integers
from bnq.runtime.budget import Budget

_FILLINGS = 5
_MOST_ENTRIES = 50_000  # of a table, unless its parents are required


class CountedFamily(NamedTuple):
    """A variable's parents and table, with draws of how far the table may err."""

    parents: list[int]
    table: Floats
    shifts: list[Shift]


def rows_from(counts: Floats, groups: Sequence[Integers], state_counts: Floats) -> Floats:
    """A table over states, from the counts of its family's groups and of its own states."""
    return spelt_out(smooth_model(counts).rows_for(counts), groups, state_counts)


def searched_families(
    nodes: Sequence[int], cases: LabelledCases, constraints: Constraints, seed: int
) -> tuple[dict[int, CountedFamily], bool]:
    """The arrows and tables of these nodes, and whether the deadline let the search finish."""
    if not nodes:
        return {}, True
    columns, groups, gapped = cases.columns, cases.groups, cases.grouped
    imputer = Imputer(gapped._replace(codes=gapped.codes.copy()), seed)
    arrows, is_whole = best_arrows(imputer.sample, "bic", constraints, 1, seed, None, Budget())
    parents = list(map(members, arrows))
    for node in nodes:
        optional = members(arrows[node] & ~constraints.required[node])
        optional.sort(key=lambda parent: columns[parent].size)
        while optional and prod(columns[n].size for n in (*parents[node], node)) > _MOST_ENTRIES:
            parents[node].remove(optional.pop())
    imputer.redraw(parents)
    fillings, rng = [], np.random.default_rng([seed, 1])
    for _ in range(_FILLINGS if imputer.share else 1):
        imputer.redraw(parents, 1)
        fillings.append({node: imputer.sample.counts([*parents[node], node]) for node in nodes})
    counts = {node: np.mean([filling[node] for filling in fillings], 0) for node in nodes}
    families = {}
    for node in nodes:
        family, state_counts = [*parents[node], node], columns[node].counts(gapped.weights) + 1e-3
        table = rows_from(counts[node], [groups[member] for member in family], state_counts)
        # Cells that were filled in are no cases.
        seen = counts[node] * state_counts.sum() / counts[node].sum()
        shifts = [Shift(_log_errors(seen, rng), {member: groups[member] for member in family})]
        if groups[node].max() + 1 < len(state_counts):
            # This divides each group among its states, and so leaves the group's own share alone.
            errors, in_group = _log_errors(state_counts, rng), groups[node] == groups[node][:, None]
            shares = in_group * state_counts / (in_group @ state_counts)[:, None]
            shifts.append(Shift(errors - errors @ shares.T, {node: np.arange(len(state_counts))}))
        families[node] = CountedFamily(parents[node], table, shifts)
    return families, is_whole


def _log_errors(counts: Floats, rng: np.random.Generator) -> Floats:
    """Draws of the errors in the logarithms of counts, whose variance is about 1 / count."""
    errors: Floats = rng.standard_normal((DRAWS, *counts.shape)) / np.sqrt(DRAWS * (counts + 1))
    return errors
