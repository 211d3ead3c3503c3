"""Filtering, smoothing, best paths and expected counts, for some sequences laid end to end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise, starmap
from math import inf, prod
from typing import NamedTuple

import numpy as np

from bnq.data.cells import distinct_rows
from bnq.loops.trellis import Sequences
from bnq.model.factors import Floats, Integers, Scope, row_numbers
from bnq.temporal.recursions import Dense, Factored
from bnq.temporal.step import Counts, TimeSlice

# Where so few rows are possible, working out an emission for each beats finding those that occur.
_FEW_KINDS = 1 << 10
_FEW_EMISSIONS = 1 << 14  # kinds times states


class Stretch(NamedTuple):
    """Whole steps, with no gaps. Each sequence goes on from its belief, or starts afresh."""

    cells: Integers  # a line for each of the log's `columns`
    steps: Integers  # the number of each step within its sequence
    firsts: Integers  # where each sequence starts
    beliefs: Floats | None = None  # logarithms, in a column for each
    numbers: Floats = np.empty((0, 0))  # a line for each of the log's `numbered` columns
    readings: Sequence[tuple[Scope, Floats]] = ()  # log likelihoods, by some members and by step
    ahead: int = 0  # at most so many of each sequence's last steps are a forecast

    def part(self, start: int, end: int) -> Stretch:
        """The sequences from `start` up to `end`."""
        first, last = np.append(self.firsts, len(self.steps))[[start, end]]
        beliefs = None if self.beliefs is None else self.beliefs[:, start:end]
        return Stretch(
            self.cells[:, first:last],
            self.steps[first:last],
            self.firsts[start:end] - first,
            beliefs,
            self.numbers[:, first:last],
            [(scope, logs[:, first:last]) for scope, logs in self.readings],
        )

    def pieces(self, steps: int) -> list[range]:
        """Runs of sequences with about so many steps each."""
        starts = np.unique(self.firsts // steps, return_index=True)[1].tolist()
        return list(starmap(range, pairwise([*starts, len(self.firsts)])))

    @property
    def lasts(self) -> Integers:
        return np.append(self.firsts[1:] - 1, len(self.steps) - 1)

    @property
    def lengths(self) -> Integers:
        return np.diff(self.firsts, append=len(self.steps))


class Answers(NamedTuple):
    """What filtering or smoothing gives."""

    posteriors: list[Floats]  # for each target, by state and step
    log_evidence: Floats  # of each step's chance, given the earlier ones
    beliefs: Floats  # at each sequence's end


def beliefs(
    step: TimeSlice, stretch: Stretch, targets: Sequence[int | Scope], smooth: bool
) -> Answers:
    """Filters, or smooths. A target is a node, or some members of the state together."""
    model = _HiddenMarkovModel(step, stretch)
    joint, logs, ends = model.recursions.beliefs(bool(targets), smooth and bool(targets))
    return Answers([model.marginal(joint, node) for node in targets], model.unrounded(logs), ends)


def expected_counts(step: TimeSlice, stretch: Stretch, weights: Floats) -> tuple[Counts, Floats]:
    """The E-step of Baum-Welch: the expected counts, and each sequence's log-likelihood.

    The sequences start at step 0, and each has a weight.
    """
    model = _HiddenMarkovModel(step, stretch)
    (joint, logs, _), counts = model.recursions.expected(weights)
    joint *= weights.repeat(stretch.lengths)
    kinds = model.kinds.astype(np.intp)
    shares = np.array([np.bincount(kinds, line, model.cells.shape[1]) for line in joint], float)
    counts.append(step.emission_counts(model.cells, shares))
    counts.append(step.opening_counts(joint[:, stretch.firsts].sum(1)))
    return summed(counts), np.add.reduceat(model.unrounded(logs), stretch.firsts)


def summed(parts: Iterable[Counts]) -> Counts:
    total: Counts = {}
    for counts in parts:
        total |= {link: total.get(link, 0) + table for link, table in counts.items()}
    return total


def best_path(step: TimeSlice, stretch: Stretch, targets: Scope) -> list[Integers]:
    """Each target's states on the jointly most probable path (Viterbi, 1967)."""
    model = _HiddenMarkovModel(step, stretch, is_max=True)
    path = model.recursions.best_path()
    members = [path] if len(step.shape) < 2 else np.unravel_index(path, step.shape)
    states = dict(zip(step.members, members))
    # A target outside the state links no steps, so the state and the row settle its best value.
    if others := tuple([node for node in targets if node not in step.members]):
        choices = step.emissions(model.cells, True, others).argmax(1)[path, model.kinds]
        sizes = [len(step.network.variables[node].states) for node in others]
        states |= zip(others, np.unravel_index(choices, sizes))
    return [states[node] for node in targets]


class _HiddenMarkovModel:
    """Rows with the same cells are of one *kind*, and share an emission.

    `cells` has a column for each kind, and `kinds` says which one each step has.
    """

    def __init__(self, step: TimeSlice, stretch: Stretch, is_max: bool = False) -> None:
        self._step, self._stretch = step, stretch
        # An empty cell has the code after the last state.
        empty_codes = [len(step.network.variables[node].states) for node in step.columns]
        self.cells, self.kinds = _kinds_of_rows(stretch, empty_codes, step.size)
        self._empty_kinds = np.flatnonzero((self.cells == np.array(empty_codes)[:, None]).all(0))
        self._logs = step.emissions(self.cells, is_max)[:, 0]
        logs, emitted = self._logs, self.kinds
        if stretch.readings:
            logs, emitted = self._with_readings(), np.arange(len(self.kinds))
        units = np.nan_to_num(logs.max(0), neginf=0)
        openings = step.opening(is_max)[:, None] if stretch.beliefs is None else stretch.beliefs
        sequences = Sequences(
            log_emissions=np.subtract(logs.T, units[:, None], order="C"),
            log_units=units,
            kinds=emitted,
            numbers=stretch.steps,
            phase_starts=step.phases,
            firsts=stretch.firsts,
            log_openings=openings.T,
        )
        self.recursions = (Dense if step.chain.is_dense else Factored)(step, sequences)

    def _with_readings(self) -> Floats:
        """Numbers hardly ever repeat, so each step has an emission of its own."""
        logs = self._logs.take(self.kinds, 1).reshape(*self._step.shape, -1)
        for scope, table in self._stretch.readings:
            logs += self._step.over_states(scope, table)
        return logs.reshape(self._step.size, -1)

    def unrounded(self, log_evidence: Floats) -> Floats:
        """Undoes rounding in place: no chance is above 1, and an empty row's is exactly 1."""
        if self._stretch.readings:  # A density may be above 1.
            return log_evidence
        for kind in self._empty_kinds.tolist():
            empty = np.flatnonzero(self.kinds == kind)
            log_evidence[empty[log_evidence[empty] > -inf]] = 0
        return np.minimum(log_evidence, 0, out=log_evidence)

    def marginal(self, joint: Floats, node: int | Scope) -> Floats:
        """The posterior of a node or of some members at each step, from that of the state."""
        step, count = self._step, joint.shape[1]
        if isinstance(node, tuple):
            others = tuple([axis for axis, member in enumerate(step.members) if member not in node])
            return np.asarray(joint.reshape(*step.shape, -1).sum(others).reshape(-1, count))
        if node in step.members:
            axis = step.members.index(node)
            table = joint.reshape(prod(step.shape[:axis]), step.shape[axis], -1, count)
            return joint if len(step.members) == 1 else np.minimum(table.sum((0, 2)), 1)
        # Any other node is independent of the other steps, given the state and the row.
        with np.errstate(invalid="ignore"):
            logs = step.emissions(self.cells, also=(node,)) - self._logs[:, None]
        conditionals = np.nan_to_num(np.exp(logs)).swapaxes(0, 1)
        posterior = [
            np.einsum("kn,kn->n", joint, chances.take(self.kinds, 1)) for chances in conditionals
        ]
        return np.minimum(posterior, 1)


def _kinds_of_rows(
    stretch: Stretch, empty_codes: list[int], states: int
) -> tuple[Integers, Integers]:
    """The cells of each kind of row, as columns, and the kind of each step."""
    sizes = [code + 1 for code in empty_codes]
    possible = prod(sizes)
    if possible <= _FEW_KINDS and possible * states <= _FEW_EMISSIONS:
        kinds = row_numbers(dict(enumerate(stretch.cells)), tuple(range(len(sizes))), sizes)
        cells = np.indices(sizes).reshape(len(sizes), possible)
        return cells, np.broadcast_to(kinds, len(stretch.steps))
    if not sizes:
        return stretch.cells[:, :1], np.zeros(len(stretch.steps), np.uint8)
    return distinct_rows(stretch.cells)
