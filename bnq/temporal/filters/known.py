"""What a log tells of each step: its own cells, and those of the steps that it looks back to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnq.data.cells import distinct_rows
from bnq.model.factors import Floats, Integers
from bnq.temporal.filters.slices import MISSING, NUMBER, STATE, Slice
from bnq.temporal.log import Log
from bnq.temporal.passes import Stretch


class LogColumn(NamedTuple):
    """A column of the log or, if it `is_carried`, what earlier steps told of a carried value."""

    name: str
    is_carried: bool


Pattern = Mapping[LogColumn, int]  # the kind of each finding that is not missing


class Known(NamedTuple):
    """The findings of some steps. Each is of a kind: `MISSING`, `STATE` or `NUMBER`."""

    lines: Sequence[LogColumn]
    kinds: Integers  # by line and step
    values: Floats  # a state or a number, as the kind says
    phases: Integers
    is_ahead: Integers  # whether each step lies after its sequence's last row

    def patterns(self, lines: Iterable[LogColumn]) -> Iterator[tuple[int, Pattern, Integers]]:
        """Each phase and pattern of findings on these lines, with the steps that have them."""
        lines = [line for line in lines if line in self.lines]
        kinds = self.kinds[[self.lines.index(line) for line in lines]]
        patterns, numbers = distinct_rows(
            np.vstack([self.phases, self.is_ahead, kinds], dtype=np.uint16, casting="unsafe")
        )
        order = numbers.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        for (phase, _, *pattern), steps in zip(patterns.T.tolist(), groups):
            yield phase, {line: kind for line, kind in zip(lines, pattern) if kind}, steps

    def part(self, start: int, end: int) -> Known:
        return self._only_steps(slice(start, end))

    def examples(self) -> Known:
        """One step for each phase and pattern."""
        return self._only_steps(np.array([steps[0] for _, _, steps in self.patterns(self.lines)]))

    def _only_steps(self, steps: Integers | slice) -> Known:
        return Known(
            self.lines,
            self.kinds[:, steps],
            self.values[:, steps],
            self.phases[steps],
            self.is_ahead[steps],
        )

    def numbers(self, name: str) -> Floats:
        """The variable's number at each step, or NaN. A static one keeps what it was given."""
        numbers = np.full(len(self.phases), np.nan)
        for position, line in enumerate(self.lines):
            if line.name == name:
                numbers = np.where(self.kinds[position] == NUMBER, self.values[position], numbers)
        return numbers

    def is_empty(self) -> Integers:
        """For each step, whether its own row has no finding."""
        of_columns = [position for position, line in enumerate(self.lines) if not line.is_carried]
        return np.asarray((self.kinds[of_columns] == MISSING).all(0))


class RecentFindings:
    """Keeps the last findings of each sequence, for its next steps to look back to."""

    def __init__(self, time_slice: Slice, log: Log) -> None:
        self._slice, self._empty_codes, self._numbered = time_slice, log.empty, log.numbered
        self._nodes = log.columns
        self.numbered = [time_slice.network.variables[node].name for node in log.numbered]
        self.lines = [LogColumn(time_slice.network.variables[n].name, False) for n in log.columns]
        self._sources: list[int] = []  # for each carried line, the one that it lags behind
        for name in time_slice.carried(1):
            origin = time_slice.origin(name)
            source = LogColumn(origin, origin in time_slice.origins)
            if source in self.lines:
                self._sources.append(self.lines.index(source))
                self.lines.append(LogColumn(name, True))
        self._latest_findings = np.zeros(
            (2, len(self._sources), 0)
        )  # kinds and values, by line and sequence

    def known(self, stretch: Stretch, sequences: Integers) -> Known:
        """The findings of these steps. Each sequence goes on from where the last call left it."""
        count, columns = len(stretch.steps), len(self._nodes)
        kinds = np.zeros((len(self.lines), count), np.uint8)
        values = np.zeros(kinds.shape)
        kinds[:columns] = np.where(stretch.cells < self._empty_codes[:, None], STATE, MISSING)
        values[:columns] = stretch.cells
        for node, numbers in zip(self._numbered, stretch.numbers):
            line, is_number = self._nodes.index(node), ~np.isnan(numbers)
            kinds[line, is_number], values[line, is_number] = NUMBER, numbers[is_number]
        if (unmet := sequences.max() + 1 - self._latest_findings.shape[2]) > 0:
            self._latest_findings = np.pad(self._latest_findings, [(0, 0), (0, 0), (0, unmet)])
        for position, source in enumerate(self._sources):
            line, latest = columns + position, np.array([kinds[source], values[source]])
            earlier = self._latest_findings[:, position, sequences]
            if self.lines[line].name in self._slice.statics:
                latest = _sharpest_so_far(latest, earlier, stretch)
            self._latest_findings[:, position, sequences] = latest[:, stretch.lasts]
            latest = np.roll(latest, 1, 1)
            latest[:, stretch.firsts] = earlier
            kinds[line], values[line] = latest
        phases = np.array(self._slice.phases)
        phases = phases[phases.searchsorted(stretch.steps, "right") - 1]
        lasts = stretch.lasts.repeat(stretch.lengths)
        is_ahead = lasts - np.arange(count) < stretch.ahead
        return Known(self.lines, kinds, values, phases, is_ahead)


def _sharpest_so_far(findings: Floats, earlier: Floats, stretch: Stretch) -> Floats:
    """At each step, the sharpest finding so far on a static variable: a number beats a state.

    `findings` has a line of kinds and a line of values, and so has `earlier`, by sequence.
    """
    firsts, steps = stretch.firsts, np.arange(findings.shape[1])
    findings[:, firsts] = np.where(earlier[0] > findings[0, firsts], earlier, findings[:, firsts])
    starts = firsts.repeat(stretch.lengths)
    sharpest = starts
    for kind in (STATE, NUMBER):
        latest = np.maximum.accumulate(np.where(findings[0] == kind, steps, -1))
        sharpest = np.where(latest >= starts, latest, sharpest)
    return findings[:, sharpest]
