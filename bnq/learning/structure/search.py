"""A search over orders of the variables (Teyssier and Koller, 2005; Scanagatta and others, 2017).

Given an order, each variable takes its best parents among the earlier ones. One move takes a
variable to its best place, which can turn many arrows at once. Only *neighbours* are tried as
parents, so only their order matters. The chosen families are checked against all the rest.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from heapq import nlargest
from itertools import combinations
from random import Random

import numpy as np

from bnq.errors import BudgetError
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import FamilyScores, Sample, members
from bnq.model.graph import topological_order
from bnq.runtime.budget import Budget, current_deadline

_NEIGHBOURS, _NEW_NEIGHBOURS = 4, 2  # at first, and from each check
_MOST_SEARCHED = 50_000  # rows; the others only refine what these show
_PERTURBED_RELATIVES = 4
_GAIN = 1e-6  # a smaller one is rounding

_Family = tuple[float, int]  # a variable's score, and the parents that give it


class OutOfTime(Exception):
    """Ends the search, which then gives its best graph so far."""


def best_arrows(
    sample: Sample,
    kind: str,
    constraints: Constraints,
    effort: int,
    seed: int,
    start: list[int] | None,
    budget: Budget,
) -> tuple[list[int], bool]:
    """Each variable's parents, and whether the search ran to its end before the deadline."""
    rows = sample.codes.shape[1]
    is_refining = rows > 2 * _MOST_SEARCHED and start is None
    if is_refining:
        subsample = sample.take(
            np.sort(np.random.default_rng(seed).choice(rows, _MOST_SEARCHED, False))
        )
        start, _ = best_arrows(subsample, kind, constraints, 4 * effort, seed, None, budget)
    search = _HillClimber(FamilyScores(sample, kind), constraints, start, Random(seed))
    try:
        search.run(effort - 1 if is_refining else effort, budget)
    except OutOfTime:
        return search.parents, False
    return search.parents, True


class _HillClimber:
    """Iterated local search over orders. Sets of variables are bit sets."""

    def __init__(
        self,
        scores: FamilyScores,
        constraints: Constraints,
        start: list[int] | None,
        random: Random,
    ) -> None:
        self._scores, self._random, self._deadline = scores, random, current_deadline()
        self._required, self._allowed, self._most_parents = constraints
        self._nodes = range(len(self._required))
        self._has_required = any(self._required)
        self._is_from_scratch = start is None
        self.parents = list(start or self._required)  # the best so far
        self._neighbours = [0] * len(self._nodes)
        self._earlier_neighbours = [0] * len(self._nodes)  # the neighbours that come earlier
        self._position = [0.0] * len(self._nodes)
        # Each variable has its parent sets with their negated scores, best first. It also has the
        # neighbours that were tried as additions to each set, and a cache of `_best_family`.
        self._parent_sets: list[list[tuple[float, int]]] = [[] for _ in self._nodes]
        self._tried: list[dict[int, int]] = [{} for _ in self._nodes]
        self._best_families: list[dict[int, _Family]] = [{} for _ in self._nodes]
        self._checked: set[tuple[int, int]] = set()

    def run(self, effort: int, budget: Budget) -> None:
        """Climb from the start, and then perturb the order around each variable `effort` times."""
        for node in self._nodes:
            for parents in (self._required[node], self.parents[node]):
                self._add_parent_set(node, parents, self._scores.family(node, parents))
        for rank, node in enumerate(topological_order(list(map(members, self.parents)))):
            self._position[node] = rank
        for node in self._nodes:
            for pair in combinations([node, *members(self.parents[node])], 2):
                self._make_neighbours(*pair)
        for node in self._nodes if self._is_from_scratch else ():
            budget.report("Pairing variables", node, len(self._nodes))
            self._add_neighbours(node, self._required[node], _NEIGHBOURS)
        self._settle(budget)
        for done in range(effort):
            for count, node in enumerate(self._shuffled(self._nodes), done * len(self._nodes)):
                budget.report("Searching", count, effort * len(self._nodes))
                self._perturb(node)
            self._settle(budget)

    def _settle(self, budget: Budget) -> None:
        """Climb, and widen the neighbourhoods, until neither gains."""
        waiting = list(self._nodes)
        while waiting:
            for rank, node in enumerate(sorted(self._nodes, key=self._position.__getitem__)):
                self._position[node] = rank
            self._climb(waiting)
            self.parents = [
                self._best_family(node, self._earlier_neighbours[node])[1] for node in self._nodes
            ]
            before = list(self._neighbours)
            for node in self._nodes:
                budget.report("Checking families", node, len(self._nodes))
                self._add_neighbours(node, self.parents[node], _NEW_NEIGHBOURS)
            waiting = [node for node in self._nodes if self._neighbours[node] != before[node]]

    def _climb(self, nodes: Iterable[int]) -> float:
        """Move these variables, and those near any that gains. Returns the gain."""
        waiting, total = dict.fromkeys(self._shuffled(nodes)), 0.0
        while waiting:
            del waiting[node := next(iter(waiting))]
            if (gain := self._move(node)) > _GAIN:
                total += gain
                waiting |= dict.fromkeys(self._shuffled(self._relatives(node)))
        return total

    def _perturb(self, node: int) -> None:
        """Put a variable and a few relatives in a random order, climb, and undo that if it
        loses.
        """
        self._check_deadline()
        position, before = list(self._position), list(self._earlier_neighbours)
        group = [node, *self._shuffled(self._relatives(node))[:_PERTURBED_RELATIVES]]
        loss = 0.0
        for member in group:
            loss -= self._move(
                member, self._position[self._random.choice(group)] + self._random.uniform(-0.5, 0.5)
            )
        if self._climb(group) < loss - _GAIN:
            self._position, self._earlier_neighbours = position, before

    def _move(self, node: int, goal: float | None = None) -> float:
        """Move the node to its best position in the order, and return the gain in score.

        With a `goal`, it goes as near to that position as the required arrows let it.
        """
        position, before = self._position, self._earlier_neighbours
        neighbours = sorted(members(self._neighbours[node]), key=position.__getitem__)
        scores = self._scores_by_slot(node, neighbours)
        first, last = self._allowed_slots(node, neighbours)
        if goal is None:
            enough = max(scores[first : last + 1]) - _GAIN
            slot = self._random.choice([n for n in range(first, last + 1) if scores[n] >= enough])
        else:
            slot = min(max(sum([position[other] < goal for other in neighbours]), first), last)
        current = before[node].bit_count()
        if slot == current:
            return 0.0
        low = position[neighbours[slot - 1]] if slot else position[neighbours[0]] - 1
        high = position[neighbours[slot]] if slot < len(neighbours) else low + 1
        middle = low + (high - low) * self._random.uniform(0.3, 0.7)
        if not low < middle < high:  # The gap is too narrow for a float.
            return 0.0
        position[node] = middle
        for other in neighbours[min(slot, current) : max(slot, current)]:
            before[other] ^= 1 << node
            before[node] ^= 1 << other
        return scores[slot] - scores[current]

    def _scores_by_slot(self, node: int, neighbours: list[int]) -> list[float]:
        """The score, up to a constant, if the node comes after 0, 1, 2... of its neighbours."""
        before, best, cached, bit = (
            self._earlier_neighbours,
            self._best_family,
            self._best_families,
            1 << node,
        )
        scores, earlier, change = [best(node, 0)[0]], 0, 0.0
        for other in neighbours:
            # Most answers are known, and looking them up here saves the calls.
            narrow, wide, earlier = before[other] & ~bit, before[other] | bit, earlier | 1 << other
            without_node = cached[other].get(narrow) or best(other, narrow)
            with_node = cached[other].get(wide) or best(other, wide)
            change += without_node[0] - with_node[0]
            scores.append(change + (cached[node].get(earlier) or best(node, earlier))[0])
        return scores

    def _allowed_slots(self, node: int, neighbours: list[int]) -> tuple[int, int]:
        """The first and last slot that keep the node between its required parents and children."""
        first, last = 0, len(neighbours)
        if self._has_required:
            for slot, other in enumerate(neighbours):
                if self._required[node] >> other & 1:
                    first = slot + 1
                if self._required[other] >> node & 1:
                    last = min(last, slot)
        return first, last

    def _best_family(self, node: int, earlier: int) -> _Family:
        """The best parents among the `earlier`. A set is extended when it is first chosen."""
        if cached := self._best_families[node].get(earlier):
            return cached
        usable, tried = earlier & self._allowed[node], self._tried[node]
        unusable = self._neighbours[node] & ~(usable | self._required[node])
        while True:
            # The required parents alone are always usable, so this loop finds a set.
            for loss, parents in self._parent_sets[node]:  # noqa: B007
                if not parents & unusable:
                    break
            if not usable & ~tried[parents]:
                self._best_families[node][earlier] = -loss, parents
                return -loss, parents
            self._extend(node, parents, -loss)

    def _extend(self, node: int, parents: int, score: float) -> None:
        """Score this parent set with each untried neighbour added, and keep the sets that gain."""
        tried = self._tried[node]
        fresh = self._neighbours[node] & ~tried[parents]
        tried[parents] = self._neighbours[node] | parents
        for value, other in self._scores_with_each(node, parents, fresh):
            if value > score + _GAIN:
                self._add_parent_set(node, parents | 1 << other, value)
        for other in members(parents & ~self._required[node]):
            if (value := self._scores.if_known(node, parents ^ 1 << other)) > score:
                self._add_parent_set(node, parents ^ 1 << other, value)

    def _add_parent_set(self, node: int, parents: int, score: float) -> None:
        if parents not in self._tried[node]:
            self._tried[node][parents] = 0 if parents != self._required[node] else parents
            insort(self._parent_sets[node], (-score, parents))

    def _add_neighbours(self, node: int, parents: int, count: int) -> None:
        """Make neighbours of the `count` other variables that would add most to this family."""
        if (node, parents) not in self._checked:
            self._checked.add((node, parents))
            score = self._scores.family(node, parents)
            extensions = self._scores_with_each(node, parents, ~self._neighbours[node])
            for value, other in nlargest(count, extensions):
                if value > score + _GAIN:
                    self._make_neighbours(node, other)
            for pair in combinations(members(parents), 2):  # turning an arrow may link these
                self._make_neighbours(*pair)

    def _scores_with_each(self, node: int, parents: int, others: int) -> list[tuple[float, int]]:
        self._check_deadline()
        is_full = parents.bit_count() >= self._most_parents
        return self._scores.with_each(
            node, parents, members(0 if is_full else others & self._allowed[node] & ~parents)
        )

    def _check_deadline(self) -> None:
        try:
            self._deadline.check()
        except BudgetError:
            raise OutOfTime from None

    def _make_neighbours(self, one: int, other: int) -> None:
        earlier, later = sorted((one, other), key=self._position.__getitem__)
        self._neighbours[earlier] |= 1 << later
        self._neighbours[later] |= 1 << earlier
        self._earlier_neighbours[later] |= 1 << earlier

    def _relatives(self, node: int) -> list[int]:
        """Its parents and its children."""
        best, before = self._best_family, self._earlier_neighbours
        later = members(self._neighbours[node] & ~before[node])
        return members(best(node, before[node])[1]) + [
            n for n in later if best(n, before[n])[1] >> node & 1
        ]

    def _shuffled(self, nodes: Iterable[int]) -> list[int]:
        shuffled = list(nodes)
        self._random.shuffle(shuffled)
        return shuffled
