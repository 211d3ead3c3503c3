"""A network without a target, which may be asked for effects as well as for beliefs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod

from bnq.analysis.causes.equivalence import Arrow
from bnq.learning.structure.adjusting import further_causes
from bnq.learning.structure.bootstrap import with_found_again
from bnq.learning.structure.scores import Sample
from bnq.learning.structure.searching import ArrowSearch
from bnq.learning.structure.trends import TrendTests
from bnq.learning.tables.priors import has_order
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget

# The entries up to which further causes may enlarge one table, and all the tables together.
_MOST_ENTRIES, _MOST_ENTRIES_IN_ALL = 1 << 16, 1 << 19


class StructureLearner:
    """The search's arrows, and the further causes that the `tiers` call for.

    The `measurements` that come after the first tier will be regressions, which can take any
    number of parents. Their tables do without the further ones.
    """

    def __init__(
        self,
        search: ArrowSearch,
        tiers: Sequence[Sequence[int]],
        measurements: Collection[int],
        seed: int,
    ) -> None:
        self._search, self._tiers, self._seed = search, tiers, seed
        self._regressed = {node for tier in tiers[1:] for node in tier if node in measurements}
        self._is_ordered = list(map(has_order, search.columns))
        self.sample, self.constraints = search.sample, search.constraints
        # `variables` fills these two in.
        self.regression_parents: dict[int, list[int]] = {}
        self.omitted_arrows: list[Arrow] = []  # the cases support these, but they are left out

    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        """The variables with their tables, and whether the deadline let the search finish."""
        searched, is_whole = self._search.parents(budget)
        tests = TrendTests(self.sample, self._is_ordered, self._seed)
        parents, without_room = self._adjusted(searched, tests)
        omitted = [*without_room, *filter(self._is_unjudged, tests.missing_arrows(searched))]
        self.omitted_arrows = sorted(omitted, key=lambda arrow: arrow[::-1])
        for node in sorted(self._regressed):
            if parents[node]:
                self.regression_parents[node], parents[node] = parents[node], searched[node]
        return self._search.tabled(parents), is_whole

    def arrows(self, sample: Sample, seed: int) -> list[list[int]]:
        """Each variable's parents, as they are found in another sample."""
        searched = self._search.arrows(sample, seed)
        if len(self._tiers) < 2:
            return searched
        return self._adjusted(searched, TrendTests(sample, self._is_ordered, seed))[0]

    def resampled(self, variables: list[Variable], count: int, budget: Budget) -> list[Variable]:
        return with_found_again(self, variables, count, self._seed, budget)

    def _adjusted(
        self, searched: Sequence[Sequence[int]], tests: TrendTests
    ) -> tuple[list[list[int]], list[Arrow]]:
        """The parents with the further causes, and the arrows for which there was no room."""
        further = further_causes(searched, self._tiers, self.constraints, tests)
        most_entries = min(_MOST_ENTRIES, _MOST_ENTRIES_IN_ALL // max(len(further), 1))
        parents, without_room = [list(above) for above in searched], list[Arrow]()
        for child, causes in further.items():
            for cause in causes:
                family = (*parents[child], cause, child)
                entries = prod(self._search.columns[node].size for node in family)
                is_small = child in self._regressed or entries <= most_entries
                if is_small and len(parents[child]) < self.constraints.most_parents:
                    parents[child] = sorted(family[:-1])
                else:
                    without_room.append((cause, child))
        return parents, without_room

    def _is_unjudged(self, arrow: Arrow) -> bool:
        """Whether an arrow is allowed, and is not one of those that `further_causes` has tried."""
        parent, child = arrow
        ranks = [rank for node in arrow for rank, tier in enumerate(self._tiers) if node in tier]
        is_from_earlier_tier = len(ranks) == 2 and ranks[0] < ranks[1]
        return bool(self.constraints.allowed[child] >> parent & 1) and not is_from_earlier_tier
