"""Filtering, smoothing, best paths and expected counts, for some sequences laid end to end."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise, starmap
from math import inf, prod
from typing import NamedTuple, TypeVar

import numpy as np

from bnq.data.cells import distinct_rows
from bnq.exact import LOG_MAX, LOG_SUM, SUM, OutOfRangeError, Semiring
from bnq.model.factors import Floats, Integers, Scope, first_best, log, row_numbers
from bnq.runtime.budget import check_time
from bnq.temporal.step import Counts, Step, in_semiring
from bnq.temporal.sweeps import Steps, sweep

_FEW_KINDS = 1024
_AT_ONCE = 1 << 17
Result = TypeVar("Result")


class Stretch(NamedTuple):
    """Whole steps, with no gaps. Each sequence goes on from its belief, or starts afresh."""

    cells: Integers
    steps: Integers
    firsts: Integers  # where each sequence starts
    beliefs: Floats | None = None  # logarithms, in a column for each

    def part(self, start: int, end: int) -> Stretch:
        """Some of the sequences."""
        first, last = np.append(self.firsts, len(self.steps))[[start, end]]
        beliefs = None if self.beliefs is None else self.beliefs[:, start:end]
        return Stretch(
            self.cells[:, first:last],
            self.steps[first:last],
            self.firsts[start:end] - first,
            beliefs,
        )

    def pieces(self, steps: int) -> list[range]:
        """Runs of sequences with about so many steps each."""
        starts = np.unique(self.firsts // steps, return_index=True)[1].tolist()
        return list(starmap(range, pairwise([*starts, len(self.firsts)])))

    @property
    def lasts(self) -> Integers:
        return np.append(self.firsts[1:] - 1, len(self.steps) - 1)


class Answers(NamedTuple):
    posteriors: list[Floats]  # for each target, by state and step
    logs: Floats  # of each step's chance, given the earlier ones
    beliefs: Floats  # at each sequence's end


def beliefs(step: Step, stretch: Stretch, targets: Scope, smooth: bool) -> Answers:
    def work(passes: _Passes) -> Answers:
        forward, norms = passes.forward()
        ends = passes.logs(forward[:, stretch.lasts])
        joint = (
            passes.smoothed(forward, passes.backward())[0]
            if smooth and targets
            else passes.plain(forward)
        )
        return Answers(
            [passes.marginal(joint, node) for node in targets], passes.evidence(norms), ends
        )

    return _guarded(work, step, stretch)


def expected_counts(step: Step, stretch: Stretch, weights: Floats) -> tuple[Counts, Floats]:
    """For sequences that start at step 0, with a weight for each; and their log-likelihoods."""

    def work(passes: _Passes) -> tuple[Counts, Floats]:
        (forward, norms), backward, semiring = passes.forward(), passes.backward(), passes.semiring
        logs = np.add.reduceat(passes.evidence(norms), stretch.firsts)
        each = (weights * (logs > -inf)).repeat(stretch.lasts + 1 - stretch.firsts)
        before = np.roll(forward, 1, 1)
        before[:, stretch.firsts] = in_semiring(step.opening(), semiring)[:, None]
        joint, totals = passes.smoothed(forward, backward)
        joint *= each
        after = semiring.times(backward, passes.emissions.take(passes.kinds, 1), backward)
        if semiring.logarithmic:
            after += log(each) - np.maximum(norms + totals, -1e300)
        else:
            after *= each / (norms + 1e-305) / (totals + 1e-305)
        shares = np.array(
            [np.bincount(passes.kinds, its, passes.cells.shape[1]) for its in joint], float
        )
        found = [
            step.emission_counts(passes.cells, shares),
            step.opening_counts(joint[:, stretch.firsts].sum(1)),
        ]
        for phase, rows in [*passes.early.items(), (passes.last_phase, slice(None))]:
            found.append(
                step.transition_counts(
                    phase, semiring, before[:, rows], after[:, rows], each[rows].sum()
                )
            )
            after[:, rows], each[rows] = -inf if semiring.logarithmic else 0, 0
        return summed(found), logs

    return _guarded(work, step, stretch)


def summed(parts: Iterable[Counts]) -> Counts:
    total: Counts = {}
    for counts in parts:
        total |= {link: total.get(link, 0) + table for link, table in counts.items()}
    return total


def best_path(step: Step, stretch: Stretch, targets: Scope) -> list[Integers]:
    """Each target's states on the jointly most probable path (Viterbi, 1967)."""
    passes = _Passes(step, stretch, LOG_MAX)
    best, count = passes.forward()[0], len(stretch.steps)
    matrices = np.hstack([step.matrix(phase, LOG_MAX).T for phase in range(len(step.phases))])
    offsets = np.zeros(count, np.intp) + passes.last_phase * step.size
    for phase, rows in passes.early.items():
        offsets[rows] = phase * step.size
    path, has_next = first_best(best), np.ones(count, bool)
    has_next[stretch.lasts] = False
    # Each state is chosen again whenever the next one changes, which soon dies out.
    waiting = np.flatnonzero(has_next)
    while len(waiting):
        check_time()
        parts = np.array_split(waiting, 1 + len(waiting) * step.size // _AT_ONCE)
        found = np.concatenate(
            [
                first_best(best.take(at, 1) + matrices.take(offsets[at + 1] + path[at + 1], 1))
                for at in parts
            ]
        )
        changed = waiting[found != path[waiting]]
        path[waiting] = found
        waiting = changed[has_next[changed - 1]] - 1
    others = tuple([node for node in targets if node not in step.members])
    states = dict(zip(step.members, np.unravel_index(path, step.shape) if step.members else ()))
    if others:
        choices = step.emissions(passes.cells, True, others).argmax(1)[path, passes.kinds]
        states |= zip(
            others,
            np.unravel_index(choices, [len(step.network.variables[n].states) for n in others]),
        )
    return [states[node] for node in targets]


def _guarded(work: Callable[[_Passes], Result], step: Step, stretch: Stretch) -> Result:
    """In plain floats or, if their range proves too narrow, in logarithms."""
    with suppress(OutOfRangeError):
        return work(_Passes(step, stretch, SUM))
    return work(_Passes(step, stretch, LOG_SUM))


class _Passes:
    def __init__(self, step: Step, stretch: Stretch, semiring: Semiring) -> None:
        self.step, self.stretch, self.semiring = step, stretch, semiring
        sizes = [len(step.network.variables[node].states) + 1 for node in step.columns]
        if prod(sizes) * step.size <= 16 * _FEW_KINDS and prod(sizes) <= _FEW_KINDS:
            self.cells = np.indices(sizes).reshape(len(sizes), prod(sizes))
            self.kinds = (
                row_numbers(dict(enumerate(stretch.cells)), tuple(range(len(sizes))), sizes)
                if sizes
                else np.zeros_like(stretch.steps)
            )
        else:
            self.cells, self.kinds = distinct_rows(stretch.cells)
        self._logs = step.emissions(self.cells, semiring is LOG_MAX)[:, 0]
        self._units = np.maximum(self._logs.max(0), -1e300)
        self._is_empty = (self.cells == np.array(sizes)[:, None] - 1).all(0)
        self.emissions = in_semiring(self._logs - self._units, semiring)
        self.last_phase, rows = (
            len(step.phases) - 1,
            np.flatnonzero(stretch.steps < step.phases[-1]),
        )
        phases = step.phases_at(stretch.steps[rows])
        self.early = {phase: rows[phases == phase] for phase in np.unique(phases).tolist()}

    def forward(self) -> tuple[Floats, Floats]:
        step, (_, steps, firsts, known), semiring = self.step, self.stretch, self.semiring
        move = partial(step.move, semiring, False)
        if known is None:
            vectors = move(0, in_semiring(step.opening(semiring is LOG_MAX), semiring)[:, None])
        else:
            vectors, phases = (
                in_semiring(known.copy(), semiring, -250.0),
                step.phases_at(steps[firsts]),
            )
            for phase in np.unique(phases).tolist():
                vectors[:, phases == phase] = move(phase, vectors[:, phases == phase])
        early = {phase: rows for phase, rows in self.early.items() if phase}
        return sweep(
            semiring,
            move,
            Steps(self.emissions, self.kinds, firsts, vectors, early, self.last_phase),
        )

    def backward(self) -> Floats:
        """In proportion to the later steps' chance. A step takes the next one's transition."""
        count, semiring = len(self.kinds), self.semiring
        early = {phase: count - rows for phase, rows in self.early.items() if phase}
        ones = np.full((self.step.size, 1), float(not semiring.logarithmic))
        steps = Steps(
            self.emissions,
            self.kinds[::-1],
            count - 1 - self.stretch.lasts,
            ones,
            early,
            self.last_phase,
        )
        return sweep(semiring, partial(self.step.move, semiring, True), steps, keep_before=True)[0][
            :, ::-1
        ]

    def smoothed(self, forward: Floats, backward: Floats) -> tuple[Floats, Floats]:
        """Each step's posterior, which takes the place of `forward`; and what it was divided by."""
        joint = self.semiring.times(forward, backward, forward)
        totals = self.semiring.plus.reduce(joint)
        if self.semiring.logarithmic:
            return np.exp(joint - np.maximum(totals, -1e300), joint), totals
        return np.multiply(joint, 1 / (totals + 1e-305), joint), totals

    def plain(self, vectors: Floats) -> Floats:
        return np.exp(vectors) if self.semiring.logarithmic else vectors

    def logs(self, vectors: Floats) -> Floats:
        return vectors if self.semiring.logarithmic else log(vectors)

    def evidence(self, norms: Floats) -> Floats:
        logs: Floats = np.minimum(self.logs(norms) + self._units.take(self.kinds), 0)
        logs[self._is_empty.take(self.kinds) & (logs > -inf)] = 0
        return logs

    def marginal(self, joint: Floats, node: int) -> Floats:
        step = self.step
        if node in step.members:
            axis = step.members.index(node)
            table = joint.reshape(prod(step.shape[:axis]), step.shape[axis], -1, joint.shape[1])
            return joint if len(step.members) == 1 else np.minimum(table.sum((0, 2)), 1)
        with np.errstate(invalid="ignore"):
            given = np.nan_to_num(
                np.exp(step.emissions(self.cells, also=(node,)) - self._logs[:, None])
            )
        return np.minimum(
            [np.einsum("kn,kn->n", joint, its.take(self.kinds, 1)) for its in given.swapaxes(0, 1)],
            1,
        )
