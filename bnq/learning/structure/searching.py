"""A network over the states and ranges of some columns: its arrows, and then its tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.errors import QueryError, listing, note
from bnq.learning.imputing import Imputer
from bnq.learning.structure.bootstrap import with_found_again
from bnq.learning.structure.constraints import Constraints, Pairs
from bnq.learning.structure.scores import Sample, members
from bnq.learning.structure.search import best_arrows
from bnq.learning.tables.filled import tabled_variables
from bnq.learning.variables.columns import (
    CaseColumn,
    with_finer_ranges,
)
from bnq.learning.variables.cutting import (
    cut,
    grouped,
    groups_of,
)
from bnq.model.factors import Floats
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget

_MANY_GAPS = 0.02  # a share of the cells
_FOREST_SWEEPS = 20  # of the empty cells, along the first forest
_MOST_ENTRIES = 2_000_000  # of one table, with its pooled values spelt out


class SearchSettings(NamedTuple):
    score: str
    effort: int
    seed: int


class LearningOptions(NamedTuple):
    """As for `learn`."""

    target: str | None
    require: Pairs
    forbid: Pairs
    tiers: Iterable[str | Sequence[str]]
    max_parents: int | None
    bins: int | None
    bootstrap: int
    search: SearchSettings


class ArrowSearch:
    """Cuts the columns into `bins` ranges, pools their rare values, and searches for arrows."""

    def __init__(
        self,
        columns: list[CaseColumn],
        weights: Floats | None,
        bins: int,
        is_capped: bool,
        settings: SearchSettings,
        constraints: Constraints,
    ) -> None:
        self.columns = [cut(column, bins, weights, is_capped=is_capped) for column in columns]
        self._groups = [groups_of(column, weights) for column in self.columns]
        self._imputer = Imputer(grouped(self.columns, self._groups, weights), settings.seed)
        self.constraints, self._settings, self._weights = constraints, settings, weights
        self.sample = self._imputer.sample
        for column, parents in zip(self.columns, constraints.required):
            if prod(self.columns[n].size for n in members(parents)) * column.size > _MOST_ENTRIES:
                raise QueryError(
                    f"The table of {column.name} would have more than {_MOST_ENTRIES:,} numbers. "
                    "Require fewer parents."
                )

    def arrows(self, sample: Sample, seed: int) -> list[list[int]]:
        score, effort, _ = self._settings
        bit_sets, _ = best_arrows(sample, score, self.constraints, effort, seed, None, Budget())
        return list(map(members, bit_sets))

    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        """The learnt variables, and whether the deadline let the search finish."""
        parents, is_whole = self.parents(budget)
        return self.tabled(parents), is_whole

    def parents(self, budget: Budget) -> tuple[list[list[int]], bool]:
        """Each variable's parents, and whether the deadline let the search finish."""
        score, effort, seed = self._settings
        imputer, arrows = self._imputer, None
        # Arrows and fillings improve each other in turn, by quick searches before the last one.
        efforts = [effort]
        if imputer.share > _MANY_GAPS:
            efforts = [0, 0, 0, effort]
        elif imputer.share:
            efforts = [0, effort]
        for rounds in efforts:
            start = None if rounds else arrows
            arrows, is_whole = best_arrows(
                self.sample, score, self.constraints, rounds, seed, start, budget
            )
            parents = [self._affordable(node, members(above)) for node, above in enumerate(arrows)]
            if not is_whole:
                break
            imputer.redraw(parents)
        return parents, is_whole

    def tabled(self, parents: Sequence[Sequence[int]]) -> list[Variable]:
        """The variables with these parents, and with tables that are learnt from the cases."""
        columns, groups = self.columns, self._groups
        variables = tabled_variables(columns, groups, parents, self._imputer, self._weights)
        if pooled := [
            f"{column.size - group_of.max()} of {column.name}"
            for column, group_of in zip(columns, groups)
            if column.size > group_of.max() + 1
        ]:
            note(
                "Pooled rare values, which keep their states and share their rows: "
                f"{listing(pooled)}."
            )
        return with_finer_ranges(variables, columns)

    def fill_along_a_forest(self) -> None:
        """Fill the empty cells along a forest that is found with a lower penalty.

        Cells that are filled at random weaken every dependence, which would hide arrows from the
        search.
        """
        sample, (score, _, seed), share = self.sample, self._settings, self._imputer.share
        if share > _MANY_GAPS:
            weights = np.ones(sample.codes.shape[1]) if sample.weights is None else sample.weights
            heavier = sample._replace(weights=weights / max(1 - 2 * share, 0.5) ** 4)
            constraints = self.constraints._replace(
                required=[0] * len(sample.sizes), most_parents=1
            )
            forest, _ = best_arrows(heavier, score, constraints, 0, seed, None, Budget())
            self._imputer.redraw(list(map(members, forest)), _FOREST_SWEEPS)

    def resampled(self, variables: list[Variable], count: int, budget: Budget) -> list[Variable]:
        return with_found_again(self, variables, count, self._settings.seed, budget)

    def _affordable(self, node: int, parents: list[int]) -> list[int]:
        """The parents, less any that would make the table too large.

        The search sees pooled values as one, but the table has a row for each.
        """
        sizes = [column.size for column in self.columns]
        required = self.constraints.required[node]
        while prod(sizes[n] for n in (*parents, node)) > _MOST_ENTRIES:
            parents.remove(max(parents, key=lambda n: (not required >> n & 1, sizes[n])))
        return parents
