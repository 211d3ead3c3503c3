"""BIC and BDeu, by counting. A set of variables is an integer with a bit for each.

Both scores of a family are a difference of one function: that of the family as a set, less that
of its parents. So each set is counted once, whichever of its variables is the child.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from bnq.loops.family_fits import FamilyFits
from bnq.model.factors import Floats, Integers, row_numbers, table_of_counts

SCORES = ("bic", "bdeu")
_ROWS_AT_ONCE = 1 << 27  # over all candidates; Ctrl-C is noticed between such pieces
_MOST_CELLS = 1 << 18
_EQUIVALENT_CASES = 1.0  # of BDeu's prior


class Sample(NamedTuple):
    """Coded cases. `sizes` are the numbers of states, and an empty cell's code is that number."""

    codes: Integers  # a line for each variable
    sizes: list[int]
    weights: Floats | None = None

    def take(self, rows: Integers) -> Sample:
        return Sample(
            self.codes.take(rows, 1),
            self.sizes,
            None if self.weights is None else self.weights[rows],
        )

    def cells(self, nodes: Sequence[int], rows: Any = slice(None)) -> Integers:
        """Each row's place in a table over the nodes."""
        if not nodes:
            return np.zeros(len(self.codes[0, rows]), np.uint8)
        lines = {node: self.codes[node, rows] for node in nodes}
        return row_numbers(lines, tuple(nodes), [self.sizes[node] for node in nodes])

    def counts(self, nodes: Sequence[int]) -> Floats:
        return table_of_counts(self.cells(nodes), self.weights, [self.sizes[n] for n in nodes])


def members(nodes: int) -> list[int]:
    """The variables in a bit set, in rising order."""
    return list(_members(nodes))


@lru_cache(maxsize=4096)  # A search asks about the same few sets again and again.
def _members(nodes: int) -> tuple[int, ...]:
    numbers = []
    while nodes:
        numbers.append((lowest := nodes & -nodes).bit_length() - 1)
        nodes ^= lowest
    return tuple(numbers)


class FamilyScores:
    """The scores of families in one sample, with a cache of the sets that were counted."""

    def __init__(self, sample: Sample, kind: str) -> None:
        self._sizes, rows = sample.sizes, sample.codes.shape[1]
        cases = rows if sample.weights is None else float(sample.weights.sum())
        self._penalty = math.log(max(cases, 2)) / 2 if kind == "bic" else 0.0  # of a parameter
        self._fits = _family_fits(sample, 0.0 if kind == "bic" else _EQUIVALENT_CASES).fits
        self._candidates_at_once = _ROWS_AT_ONCE // max(rows, 1) + 1
        self._known: dict[int, float] = {}

    def family(self, child: int, parents: int) -> float:
        known, family = self._known, parents | 1 << child
        if family not in known or parents not in known:
            self._count(child, parents, [])
        return known[family] - known[parents]

    def forget(self) -> None:
        """Free the memory of the scores so far."""
        self._known.clear()

    def if_known(self, child: int, parents: int) -> float:
        """The family's score if it needs no counting, and otherwise minus infinity."""
        return self._known.get(parents | 1 << child, -inf) - self._known.get(parents, inf)

    def with_each(
        self, child: int, parents: int, candidates: Sequence[int]
    ) -> list[tuple[float, int]]:
        """The score with each candidate as a further parent, unless it is sure to be worse."""
        family, sizes, known = parents | 1 << child, self._sizes, self._known
        configurations = prod([sizes[node] for node in members(parents)])
        most_states = _MOST_CELLS / configurations / sizes[child]
        if self._penalty:  # Not even a perfect fit would pay for a candidate with more states.
            penalty_of_state = self._penalty * configurations * (sizes[child] - 1)
            most_states = min(most_states, -self.family(child, parents) / (penalty_of_state or 1))
        candidates = [node for node in candidates if 1 < sizes[node] < most_states]
        uncounted = [
            n for n in candidates if family | 1 << n not in known or parents | 1 << n not in known
        ]
        for start in range(0, len(uncounted), self._candidates_at_once):
            self._count(child, parents, uncounted[start : start + self._candidates_at_once])
        return [
            (known[family | 1 << node] - known[parents | 1 << node], node) for node in candidates
        ]

    def _count(self, child: int, parents: int, candidates: list[int]) -> None:
        """Scores the family and the parents as sets: as they are, and with each candidate."""
        family, sizes, known = parents | 1 << child, self._sizes, self._known
        parents_penalty = self._penalty * prod([sizes[node] for node in members(parents)])
        family_penalty = parents_penalty * sizes[child]
        plain, *extended = self._fits(_as_array([*members(parents), child]), _as_array(candidates))
        known.setdefault(family, plain[0] - family_penalty)
        known.setdefault(parents, plain[1] - parents_penalty)
        for node, (family_fit, parents_fit) in zip(candidates, extended):
            known[family | 1 << node] = family_fit - family_penalty * sizes[node]
            known[parents | 1 << node] = parents_fit - parents_penalty * sizes[node]


def _as_array(nodes: list[int]) -> memoryview:
    return memoryview(array("i", nodes))


def _family_fits(sample: Sample, prior: float) -> FamilyFits:
    """The compiled counter, with a list of the rows in each state but a variable's commonest."""
    counts = [np.bincount(line, minlength=size) for line, size in zip(sample.codes, sample.sizes)]
    lengths = [np.delete(by_state, by_state.argmax()) for by_state in counts]
    starts = np.concatenate([[0], *lengths]).cumsum(dtype=np.longlong)
    first_list = np.cumsum([0, *map(len, lengths)], dtype=np.intc)
    rows = np.empty(starts[-1], np.intc)
    for line, by_state, (start, end) in zip(sample.codes, counts, pairwise(starts[first_list])):
        listed = np.flatnonzero(line != int(by_state.argmax()))
        rows[start:end] = listed[line[listed].argsort(kind="stable")]
    weights = np.empty(0) if sample.weights is None else np.array(sample.weights, float)
    return FamilyFits(first_list, starts, rows, sample.codes.shape[1], weights, prior)
