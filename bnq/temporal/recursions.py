"""Forward-backward and Viterbi's algorithm, for the two forms that a transition can have.

A `Dense` one is a matrix, and compiled loops take the whole log through it. A `Factored` one has
too many states for that. Each of its steps is a query to the exact engine, in logarithms, for all
the sequences that have such a step.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from bnq.loops.trellis import ForwardBackward, Sequences, Viterbi
from bnq.model.factors import Factor, Floats, Integers, first_best, log
from bnq.runtime.budget import check_time
from bnq.temporal.step import Counts, TimeSlice

_WORK_AT_ONCE = 1 << 24  # steps times entries of the transition, between two looks at the clock
_SCORES_AT_ONCE = 1 << 15  # steps times states, which then stay in the cache


class StateBeliefs(NamedTuple):
    """What forward-backward gives, over the joint states that link two steps."""

    joint: Floats  # the posteriors, by state and step; they may be left out if they are not kept
    log_evidence: Floats  # of each step, given the earlier ones
    log_ends: Floats  # the last belief, by state and sequence


class Dense:
    """Runs the compiled loops in pieces, and looks at the clock between them."""

    def __init__(self, step: TimeSlice, sequences: Sequences) -> None:
        self._step, self._sequences = step, sequences
        self._matrices = step.chain.log_matrices

    def beliefs(self, kept: bool, smooth: bool) -> StateBeliefs:
        return self._run(ForwardBackward(self._matrices, self._sequences, kept, smooth))

    def expected(self, weights: Floats) -> tuple[StateBeliefs, list[Counts]]:
        """The smoothed beliefs, and the counts that each phase expects for its tables."""
        step, chain = self._step, self._step.chain
        loop = ForwardBackward(self._matrices, self._sequences, True, True, weights)
        beliefs, counts = self._run(loop), []
        for phase, pairs in enumerate(loop.transitions()):
            ratios = _log_ratios(log(pairs), self._matrices[phase]).reshape(chain.shape * 2)
            ends = [Factor(chain.after + chain.before, ratios)]
            counts.append(step.transition_counts(phase, ends, 1, pairs.sum()))
        return beliefs, counts

    def best_path(self) -> Integers:
        loop = Viterbi(self._matrices, self._sequences, _SCORES_AT_ONCE // self._step.size)
        while loop.advance():
            check_time()
        return np.asarray(loop.path())

    def _run(self, loop: ForwardBackward) -> StateBeliefs:
        piece = _WORK_AT_ONCE // (self._step.size + 4) ** 2
        while loop.filter(piece):
            check_time()
        while loop.smooth(piece):
            check_time()
        return StateBeliefs(
            np.asarray(loop.posteriors), np.asarray(loop.log_evidence), np.asarray(loop.log_ends).T
        )


class Factored:
    """Answers as `Dense` does, with one query for each step. Its arrays are by step and state."""

    def __init__(self, step: TimeSlice, sequences: Sequences) -> None:
        self._step, self._chain, self._sequences = step, step.chain, sequences
        self._firsts, self._lengths = sequences.bounds[:-1], np.diff(sequences.bounds)
        self._phases = step.phases_at(sequences.numbers)
        self._shape = len(sequences.kinds), step.size

    def beliefs(self, kept: bool, smooth: bool) -> StateBeliefs:
        filtered, log_chances = self._filtered()
        log_backward = self._backward(filtered, log_chances) if smooth else None
        return self._beliefs(filtered, log_chances, log_backward)

    def expected(self, weights: Floats) -> tuple[StateBeliefs, list[Counts]]:
        chain, counts = self._chain, []
        filtered, log_chances = self._filtered()
        log_backward = self._backward(filtered, log_chances)
        is_possible = np.minimum.reduceat(log_chances, self._firsts) > -inf
        weights = np.where(is_possible, weights, 0).repeat(self._lengths)
        before = np.roll(filtered, 1, 0)
        before[self._firsts] = self._sequences.log_openings
        for phase in np.unique(self._phases).tolist():
            steps = np.flatnonzero(self._phases == phase)
            after = self._gains(steps, filtered, log_chances, log_backward) + log(weights[steps])
            ends = [
                chain.as_factor(chain.before, before[steps].T),
                chain.as_factor(chain.after, after),
            ]
            counts.append(
                self._step.transition_counts(phase, ends, len(steps), weights[steps].sum())
            )
        return self._beliefs(filtered, log_chances, log_backward), counts

    def best_path(self) -> Integers:
        scores = np.empty(self._shape)
        for phase, steps, before in self._forward_order(scores):
            logs = self._chain.move_best(phase, before) + self._emissions(steps)
            scores[steps] = _log_ratios(logs, logs.max(0)).T
        path, lasts = np.empty(len(scores), np.intp), self._firsts + self._lengths - 1
        path[lasts] = first_best(scores[lasts].T)
        for phase, steps in self._backward_order():
            ways = self._chain.ways_into(phase, path[steps])
            path[steps - 1] = first_best(ways + scores[steps - 1].T)
        return path

    def _filtered(self) -> tuple[Floats, Floats]:
        """The logarithms of the filtered beliefs, and of what each was divided by."""
        filtered, log_chances = np.empty(self._shape), np.empty(self._shape[0])
        for phase, steps, before in self._forward_order(filtered):
            logs = self._chain.move(phase, before) + self._emissions(steps)
            tops = logs.max(0)
            log_chances[steps] = tops + log(np.exp(_log_ratios(logs, tops)).sum(0))
            filtered[steps] = _log_ratios(logs, log_chances[steps]).T
        return filtered, log_chances

    def _backward(self, filtered: Floats, log_chances: Floats) -> Floats:
        """The logarithms of the smoothed beliefs over the filtered ones."""
        log_backward = np.zeros(self._shape)
        for phase, steps in self._backward_order():
            gains = self._gains(steps, filtered, log_chances, log_backward)
            log_backward[steps - 1] = self._chain.move(phase, gains, is_backward=True).T
        return log_backward

    def _gains(
        self, steps: Integers, filtered: Floats, log_chances: Floats, log_backward: Floats
    ) -> Floats:
        """The logarithms of the smoothed beliefs over the predicted ones, by state and step."""
        logs = _log_ratios(log_backward[steps].T + self._emissions(steps), log_chances[steps])
        return np.where(-inf < filtered[steps].T, logs, -inf)

    def _beliefs(
        self, logs: Floats, log_chances: Floats, log_backward: Floats | None
    ) -> StateBeliefs:
        """Turns the filtered `logs` into posteriors, in place."""
        log_ends = logs[self._firsts + self._lengths - 1].T
        if log_backward is not None:
            logs += log_backward
            logs -= np.nan_to_num(logs.max(1, keepdims=True))
        joint = np.exp(logs, out=logs)
        joint /= np.maximum(joint.sum(1, keepdims=True), np.finfo(float).tiny)
        units = self._sequences.log_units[self._sequences.kinds]
        return StateBeliefs(joint.T, log_chances + units, log_ends)

    def _emissions(self, steps: Integers) -> Floats:
        return np.asarray(self._sequences.log_emissions[self._sequences.kinds[steps]].T)

    def _forward_order(self, vectors: Floats) -> Iterator[tuple[int, Integers, Floats]]:
        """Steps that can be done together, with the vectors before them as columns."""
        vectors[self._firsts] = self._sequences.log_openings
        for position in range(self._lengths.max()):
            for phase, steps in self._steps_at(position):
                yield phase, steps, vectors[steps - 1 if position else steps].T

    def _backward_order(self) -> Iterator[tuple[int, Integers]]:
        """Steps that can be done together, from the last ones to the second ones."""
        for position in range(self._lengths.max() - 1, 0, -1):
            yield from self._steps_at(position)

    def _steps_at(self, position: int) -> Iterator[tuple[int, Integers]]:
        """The steps that lie so far into their sequences, by phase."""
        check_time()
        steps = self._firsts[self._lengths > position] + position
        phases = self._phases[steps]
        for phase in sorted(set(phases.tolist())):
            yield phase, steps[phases == phase]


def _log_ratios(logs: Floats, divisors: Floats) -> Floats:
    """Divides numbers that are held as logarithms. Where a divisor is zero, so is the ratio."""
    return np.asarray(logs - np.where(divisors > -inf, divisors, inf))
