"""Conditions as a machine that reads one input after another, like a binary decision diagram.

Its state holds only what can still matter: the count so far in each `and`, `or` or `atleast` that
is not yet decided. So the chain of states stays small, however many inputs there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.model.factors import Integers, Scope, States
from bnq.model.formulas.expression import FormulaError

_MOST_STATES = 2000  # after any one input
_MOST_ENTRIES = 30_000_000  # of the tables of all states
_MOST_MERGED = 64  # cases of a table that reads several inputs at once
_DECIDED = (-1, -1)  # in place of the counts of an inner test whose result has been passed up
_NO_PARENT = -1

# A state has an entry for each test that still matters: its position, and its progress. That is
# how many of its parts have been true and how many false, or `_DECIDED`, or a root's result.
State = tuple[tuple[int, Any], ...]
Use = tuple[int, Integers]  # a test's position, and the states of an input that count for it


class Test(NamedTuple):
    """At least `needed` of the `parts` hold, or the opposite. A part may be a node's states."""

    needed: int
    parts: tuple[Test | tuple[int, Integers], ...]
    is_negated: bool = False


class Layer(NamedTuple):
    """One step of the machine, which reads some nodes and ends in one of `size` states."""

    nodes: Scope
    moves: Integers  # the next state, by the state before and by the nodes' states
    size: int


class Automaton:
    """The machine for some tests. `outcomes` lists, for each final state, the tests that hold."""

    def __init__(self, tests: Sequence[Test], sizes: Sequence[int], rank: Sequence[int]) -> None:
        """Inputs are read by `rank` where that is free, so gates that share them stay aligned."""
        # The tests and their inner tests are numbered depth first.
        self._tests: list[Test] = []
        self._parents: list[int] = []
        self._descendants: list[range] = []
        self._uses: dict[int, list[Use]] = {}  # of each input, in the order of reading
        roots = [self._add(test, _NO_PARENT, rank) for test in tests]
        self._last_steps = self._find_last_steps()
        self._steps: list[Layer] = []
        final_states = [dict(state) for state in self._build_steps(sizes)]
        self.outcomes = [
            [number for number, root in enumerate(roots) if progress.get(root) is True]
            for progress in final_states
        ]

    def layers(self) -> list[Layer]:
        """The steps, with neighbours merged into one for as long as its table stays small."""
        merged = [Layer((), np.zeros(1, int), 1)]
        for nodes, moves, size in self._steps:
            last = merged[-1]
            if not last.nodes or last.moves.size * moves.shape[1] <= _MOST_MERGED:
                merged[-1] = Layer(last.nodes + nodes, moves[last.moves], size)
            else:
                merged.append(Layer(nodes, moves, size))
        return merged

    def example(self, outcome: int) -> States:
        """A state for each input, which together end in this final state."""
        case, state = {}, outcome
        for (node,), moves, _ in reversed(self._steps):
            state, case[node] = np.argwhere(moves == state)[0].tolist()
        return dict(reversed(case.items()))

    def _add(self, test: Test, parent: int, rank: Sequence[int]) -> int:
        """Number the test and its inner tests, note the inputs, and return the test's position."""

        def lowest_rank(part: Any) -> int:
            if isinstance(part, Test):
                return min(map(lowest_rank, part.parts), default=0)
            node: int = part[0]
            return rank[node]

        position = len(self._tests)
        self._tests.append(test)
        self._parents.append(parent)
        self._descendants.append(range(0))
        for part in sorted(test.parts, key=lowest_rank):
            if isinstance(part, Test):
                self._add(part, position, rank)
            else:
                node, holds_by_state = part
                self._uses.setdefault(node, []).append((position, holds_by_state))
        self._descendants[position] = range(position + 1, len(self._tests))
        return position

    def _find_last_steps(self) -> list[int]:
        """For each test, the last step that reads an input of it or of its inner tests."""
        last_steps = [-1] * len(self._tests)
        for step, uses in enumerate(self._uses.values()):
            for position, _ in uses:
                while position != _NO_PARENT:
                    last_steps[position] = step
                    position = self._parents[position]
        return last_steps

    def _build_steps(self, sizes: Sequence[int]) -> list[State]:
        """Add a step for each input, from the states that can be reached. Returns the last ones."""
        states: list[State] = [()]
        entries = 0
        for step, (node, uses) in enumerate(self._uses.items()):
            # For each state of the input, whether it counts as true in each of its uses.
            inputs = [tuple([bool(holds[s]) for _, holds in uses]) for s in range(sizes[node])]
            numbers: dict[State, int] = {}  # of the states after this step
            moves = []
            for state in states:
                reached = {
                    truths: self._next_state(state, uses, truths, step)
                    for truths in dict.fromkeys(inputs)
                }
                moves.append([numbers.setdefault(reached[t], len(numbers)) for t in inputs])
            states = list(numbers)
            self._steps.append(Layer((node,), np.array(moves), len(states)))
            entries += self._steps[-1].moves.size * len(states)
            if len(states) > _MOST_STATES or entries > _MOST_ENTRIES:
                raise FormulaError("is too tangled. Make some of its parts variables of their own.")
        return states

    def _next_state(
        self, state: State, uses: list[Use], truths: Sequence[bool], step: int
    ) -> State:
        progress = dict(state)
        for (position, _), holds in zip(uses, truths):
            if not self._is_settled(position, progress):
                self._count(position, holds, progress)
        # A test whose inputs have all been read no longer matters, unless it is a root that holds.
        kept = [
            (position, entry)
            for position, entry in progress.items()
            if self._last_steps[position] > step or entry is True
        ]
        return tuple(sorted(kept))

    def _is_settled(self, position: int, progress: dict[int, Any]) -> bool:
        """Whether this test, or one that it is part of, is already decided."""
        while position != _NO_PARENT:
            if progress.get(position) in (_DECIDED, True, False):
                return True
            position = self._parents[position]
        return False

    def _count(self, position: int, holds: bool, progress: dict[int, Any]) -> None:
        """Count one part of a test. If that decides the test, count its result in its parent."""
        test, parent = self._tests[position], self._parents[position]
        trues, falses = progress.get(position, (0, 0))
        if holds:
            trues += 1
        else:
            falses += 1
        if trues < test.needed <= len(test.parts) - falses:
            progress[position] = trues, falses
            return
        for inner in [inner for inner in progress if inner in self._descendants[position]]:
            del progress[inner]
        result = (trues >= test.needed) != test.is_negated
        if parent == _NO_PARENT:
            progress[position] = result
        else:
            progress[position] = _DECIDED
            self._count(parent, result, progress)
