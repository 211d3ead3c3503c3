"""A tree of pairwise contractions with its cost, worked out from scopes and sizes alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

from bnq.loops.joining import Steps, steps_for
from bnq.loops.ordering import HOPELESS_WIDTH
from bnq.loops.selecting import Scopes, flat_scopes, listed_scopes
from bnq.model.factors import Integers, Scope

__all__ = ["HOPELESS_WIDTH", "CostModel", "Plan", "PlanStep", "Tree"]

# The two arrays that each step joins. Leaves are numbered first, then each step's result.
Tree = list[tuple[int, int]]

ARENA_ROOM = 1 << 22  # entries; once the small steps have filled it, all others count as large
_ENTRIES_PER_LARGE_STEP = 20_000  # setting one up takes as long as moving these
_COUNTLESS = 10**250  # keeps the cost of a hopeless plan within a float


class CostModel(NamedTuple):
    """Seconds per step, per entry read or written, and per multiplication."""

    step: float
    entry: float
    product: float
    keeps_results: bool  # whether every step's result is needed again


UP = CostModel(0.1e-6, 1.0e-9, 0.03e-9, False)
UP_AND_DOWN = CostModel(0.4e-6, 3.0e-9, 0.09e-9, True)
UP_AND_TRACEBACK = CostModel(0.2e-6, 1.0e-9, 0.5e-9, True)
UP_AND_SAMPLE = CostModel(40e-6, 2.0e-9, 0.06e-9, True)


class PlanStep(NamedTuple):
    """The two arrays that a step multiplies, and the nodes that it sums out."""

    left: int
    right: int
    summed: list[int]  # in the order of the left operand's axes


class Plan:
    """The steps of a tree, or of bucket elimination in an `order` of the flat scopes' nodes.

    `layout` has them as the loops need them, and `loops/joining.py` describes it. The lists
    `scopes`, `tree` and `steps` are made only for work that is done in Python.

    A plan is hopeless, and left unfinished, if a step is too wide or passes `most_entries`.
    """

    def __init__(
        self,
        leaves: Scopes | Sequence[Sequence[int]],
        sizes: Sequence[int],
        keep: Scope,
        tree: Tree | Integers | None = None,
        order: Integers | None = None,
        most_entries: float = inf,
        room: int = ARENA_ROOM,
    ) -> None:
        self.sizes, self.keep, self.room = sizes, keep, room
        self.flat: Scopes = leaves if type(leaves) is Scopes else flat_scopes(leaves, sizes, keep)
        self.layout: Steps = steps_for(self.flat, order, tree, room, most_entries)
        self.leaf_count: int = self.layout.leaf_count
        self.entries: float = self.layout.entries
        self.is_hopeless = self.layout.is_hopeless
        self.stretches = [range(self.leaf_count - 1)]  # see `checkpoints`

    @cached_property
    def scopes(self) -> list[Scope]:
        scopes: list[Scope] = listed_scopes(self.layout.starts, self.layout.nodes, self.flat.labels)
        return scopes

    @cached_property
    def tree(self) -> Tree:
        return list(zip(*self.layout.tree.T.tolist()))

    @cached_property
    def steps(self) -> list[PlanStep]:
        return list(map(self.step, range(self.leaf_count - 1)))

    def step(self, number: int) -> PlanStep:
        (left, right), result = self.tree[number], self.scopes[self.leaf_count + number]
        summed = [node for node in self.scopes[left] if node not in result]
        return PlanStep(left, right, summed)

    def rebuilt(
        self,
        sizes: Sequence[int] | None = None,
        tree: Integers | None = None,
        room: int | None = None,
    ) -> Plan:
        """The plan for the same leaves with other sizes, another tree or another arena."""
        flat = self.flat
        if sizes is not None:
            flat = flat._replace(sizes=flat.sizes.copy())
            flat.sizes[:] = [sizes[node] for node in flat.labels.tolist()]
        room = self.room if room is None else room
        tree = self.layout.tree if tree is None else tree
        return Plan(flat, sizes or self.sizes, self.keep, tree, room=room)

    def seconds(self, costs: CostModel) -> float:
        return (self.leaf_count - 1) * costs.step + self.arithmetic_seconds(costs)

    def arithmetic_seconds(self, costs: CostModel) -> float:
        """The part of the time that a better plan could save."""
        entries = self.entries + self.layout.large_steps * _ENTRIES_PER_LARGE_STEP
        return entries * costs.entry + self.layout.products * costs.product

    def fits(self, costs: CostModel, memory: int) -> bool:
        if self.is_hopeless:
            return False
        # No run holds more than three floats for each entry, and that bound is quick to check.
        return 24 * self.entries <= memory or self.memory(costs) <= memory

    def arena_memory(self, costs: CostModel) -> int:
        """The bytes that the small steps hold from the start of a run to its end."""
        arrays = self.layout.arena * (2 if costs is UP_AND_DOWN else 1)
        return 8 * (arrays + 2 * self.layout.largest_in_arena)

    def memory(self, costs: CostModel) -> int:
        """The most bytes that results take at one time."""
        if self.is_hopeless:
            return 8 * int(self.entries)
        places, first = self.layout.places.tolist(), self.leaf_count
        size = [count if place < 0 else 0 for count, place in zip(self.result_sizes, places)]
        live = peak = 0
        for stretch in self.stretches:
            kept = self.kept_below(stretch, costs.keeps_results)
            for step in stretch:
                live += size[first + step]
                peak = max(peak, live)
                live -= sum([size[operand] for operand in self.tree[step] if operand >= kept])
        if costs is UP_AND_DOWN:
            peak = max(peak, self._peak_going_down(size, live))
        return 8 * min(peak, _COUNTLESS) + self.arena_memory(costs)

    def _peak_going_down(self, size: list[int], live: int) -> int:
        """The most entries held on the way down, given those that the way up left `live`.

        A result's derivative takes its place, but stands beside a result that is recomputed.
        """
        peak = 0
        for stretch in reversed(self.stretches):
            recomputed = set()
            if stretch is not self.stretches[-1]:
                recomputed = {self.leaf_count + step for step in stretch}
            live += sum(size[result] for result in recomputed)
            for step in reversed(stretch):
                (left, right), result = self.tree[step], self.leaf_count + step
                peak = max(peak, live + size[left] + size[right])
                recomputed -= {left, right}
                live -= 2 * size[result] if result in recomputed else size[result]
        return peak

    def kept_below(self, stretch: range, keep_results: bool) -> int:
        """On the way up through a stretch, arrays numbered below this outlive their use."""
        if not keep_results:
            return 0
        return self.leaf_count + (stretch.stop if stretch is self.stretches[-1] else stretch.start)

    @cached_property
    def result_sizes(self) -> list[int]:
        """The entries of each array that the plan allocates, and so 0 for a leaf."""
        results = self.layout.counts[self.leaf_count :].tolist()
        return [0] * self.leaf_count + list(map(int, results))
