"""Following a log exactly, where all that links two steps is discrete or is seen."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnq.data.results import has_moments
from bnq.errors import BudgetError, note
from bnq.model.factors import Floats, Integers, Scope, first_best
from bnq.model.scales import mixture_moments
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks
from bnq.temporal.filters.answers import Posterior, StepError, Tracked
from bnq.temporal.log import Log
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.passes import Stretch, beliefs, best_path
from bnq.temporal.step import TimeSlice

if TYPE_CHECKING:
    from bnq.temporal.filters.known import Known, RecentFindings
    from bnq.temporal.filters.readings import ReadingLikelihoods, Readings

ENTRIES = 1 << 21  # steps times states, in one piece of work
STEP_OVERHEAD = 6  # how many numbers a step needs beside its belief
_WORKING_COPIES = 20  # of one belief, at the peak of answering a single row
_SLOW_SIZE = 1 << 20  # joint states, from which one row takes a noticeable time


def steps_at_once(states: int) -> int:
    return max(ENTRIES // (states + STEP_OVERHEAD), 1)


class _FilteringJob(NamedTuple):
    """What each worker needs to know, beside its own sequences."""

    step: TimeSlice
    targets: Scope  # those that have states
    scopes: list[Scope]  # whose joint posteriors are needed
    smooth: bool
    path: TimeSlice | None  # with every variable


class TableFilter:
    """The forward-backward algorithm and Viterbi's, over the joint states that link two steps."""

    def __init__(
        self,
        network: TemporalNetwork,
        log: Log,
        targets: Scope,
        budget: Budget,
        smooth: bool,
        path: Scope | None,
        numbers: tuple[Readings, RecentFindings] | None = None,
    ) -> None:
        """With a `path`, it finds the jointly most probable states of those variables."""
        self._network, self._log, self._budget = network, log, budget
        self._targets, self._numbers = targets, numbers
        groups = numbers[0].groups if numbers else []
        apart = {network.nodes.number(name) for group in groups for name in group.names}
        touched = numbers[0].scope if numbers else []
        self._lines = [line for line, node in enumerate(log.columns) if node not in apart]
        columns = [log.columns[line] for line in self._lines]
        with_states = tuple([node for node in targets if network.variables[node].states])
        for_path = (
            None if path is None else TimeSlice(network, columns, path, budget, apart, touched)
        )
        step = TimeSlice(network, columns, with_states, budget, apart, touched)
        scopes = [group.scope for group in groups if group.targets]
        self._job = _FilteringJob(step, with_states, scopes, smooth, for_path)
        self.used, self.size = (for_path or step).used, (for_path or step).size
        belief = f"A belief over the {self.size:,} joint states that link two steps"
        budget.require_memory(
            8 * _WORKING_COPIES * self.size, belief, "Raise {memory}, or shorten the lags."
        )
        if self.size >= _SLOW_SIZE:
            note(
                f"{belief} is updated for every row, which is slow. Shorten the lags, or for a "
                "short log let `bnq query` unroll the steps."
            )
        self._beliefs = np.empty((step.size, 0))

    def follow(self, stretch: Stretch, sequences: Integers) -> Tracked:
        job, known, likelihoods, log_densities = self._job, None, [], None
        if self._numbers:
            readings, memory = self._numbers
            known = memory.known(stretch, sequences)
            names = [self._network.variables[node].name for node in self._log.columns]
            likelihoods = readings.likelihoods(known)
            log_densities = readings.log_densities(known, dict(zip(names, stretch.cells)))
            stretch = stretch._replace(
                cells=stretch.cells[self._lines],
                readings=[(part.group.scope, part.log_likelihoods) for part in likelihoods],
            )
        if is_filtering := not (job.smooth or job.path):
            if (missing := len(self._log.names) - self._beliefs.shape[1]) > 0:
                # Doubling the room keeps a stream of new sequences from copying it each time.
                added = max(missing, self._beliefs.shape[1])
                openings = job.step.opening()[:, None].repeat(added, 1)
                self._beliefs = np.hstack([self._beliefs, openings])
            stretch = stretch._replace(beliefs=self._beliefs[:, sequences])
        ends, logs, *lines = self._passes(stretch)
        if is_filtering:
            self._beliefs[:, sequences] = ends
        if known:
            logs = np.where(known.is_empty() & (logs > -inf), 0, logs + log_densities)
        if likelihoods and logs.min() == -inf:
            step = int(logs.argmin())
            if any(part.has_outweighed[step] for part in likelihoods):
                error = BudgetError(
                    "Some states give this reading for certain, and the earlier rows rule them "
                    "out. The exact filter cannot then turn to its density in the other states.",
                    "Correct the row, or use {method:simulation}.",
                )
                raise StepError(step, error)
        return Tracked(logs, self._posteriors(lines, likelihoods, known))

    def _passes(self, stretch: Stretch) -> list[Any]:
        """The last beliefs, the log evidence, each target's best states, and the posteriors.

        A path needs nothing from the beliefs, so the two are worked out side by side.
        """
        pieces = stretch.pieces(steps_at_once(self.size))
        tasks = [_beliefs, _path] if self._job.path else [_beliefs]
        blocks = ((task, stretch.part(p.start, p.stop)) for p in pieces for task in tasks)
        results: list[list[Any]] = []
        for arrays in map_blocks(_run, self._job, blocks, self._budget):
            results.append(arrays)
            self._budget.report("Tracking", len(results), len(tasks) * len(pieces))
        ends, logs, *posteriors = _joined(results[:: len(tasks)])
        if self._job.path:
            return [ends, logs, *_joined(results[1::2]), *posteriors]
        return [ends, logs, *map(first_best, posteriors[: len(self._job.targets)]), *posteriors]

    def _posteriors(
        self, lines: list[Any], likelihoods: list[ReadingLikelihoods], known: Known | None
    ) -> list[Posterior]:
        """The `lines` hold the best states, then any chances of the targets and of the scopes."""
        count = len(self._job.targets)
        bests = dict(zip(self._job.targets, lines))
        chances = dict(zip(self._job.targets, lines[count:]))
        moments = {
            name: mixture_moments(joint, means, variances)
            for part, joint in zip([p for p in likelihoods if p.group.targets], lines[2 * count :])
            for name, (means, variances) in zip(part.group.targets, part.moments)
        }
        posteriors = []
        for node in self._targets:
            variable, posterior = self._network.variables[node], Posterior()
            if variable.name in moments and has_moments(variable):
                posterior = Posterior(None, None, *moments[variable.name])
            elif node in chances and variable.scale and has_moments(variable):
                mean, sd = variable.scale.column_moments(chances[node])
                if known:
                    seen = known.numbers(variable.name)
                    mean, sd = np.where(np.isnan(seen), mean, seen), np.where(np.isnan(seen), sd, 0)
                posterior = Posterior(None, None, mean, sd)
            posteriors.append(posterior._replace(chances=chances.get(node), best=bests.get(node)))
        return posteriors


def _run(
    job: _FilteringJob, block: tuple[Callable[[_FilteringJob, Stretch], list[Any]], Stretch]
) -> list[Any]:
    task, stretch = block
    return task(job, stretch)


def _beliefs(job: _FilteringJob, stretch: Stretch) -> list[Floats]:
    shown: list[int | Scope] = []
    if job.smooth or not job.path:
        shown = [*job.targets, *job.scopes]
    posteriors, logs, ends = beliefs(job.step, stretch, shown, job.smooth)
    return [ends, logs, *posteriors]


def _path(job: _FilteringJob, stretch: Stretch) -> list[Integers]:
    assert job.path
    return best_path(job.path, stretch, job.targets)


def _joined(pieces: list[list[Any]]) -> list[Any]:
    """Joins the pieces' first arrays along the steps, then their second ones, and so on."""
    return [np.concatenate(arrays, -1) if arrays[1:] else arrays[0] for arrays in zip(*pieces)]
