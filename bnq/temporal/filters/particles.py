"""A particle filter, for the models that no exact filter can follow.

Independent replicates of a bootstrap filter (Gordon, Salmond and Smith, 1993) run side by side. The
spread between them gives the standard errors, and shows when the particles have lost their variety.
A normal number with a normal reading is drawn given that reading. A rare state is drawn and kept
more often than its chance, with a weight to match, so that later rows can still bring it out.
"""

from __future__ import annotations

from math import inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.data.results import has_moments
from bnq.errors import BnqError, QueryError, UnreliableError
from bnq.model.factors import Floats, Integers, Scope, first_best
from bnq.model.factors import log as log_table
from bnq.model.programs.instructions import MOST_UNDEFINED
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, check_time
from bnq.runtime.executor import map_blocks
from bnq.sampling.continuous.running import ATOM, ProgramRun, Runner
from bnq.sampling.diagnostics.error_bars import REPLICATES, replicate_error
from bnq.temporal.filters.answers import Posterior, StepError, Tracked
from bnq.temporal.filters.known import Known, Pattern, RecentFindings
from bnq.temporal.filters.slices import NUMBER, STATE, Slice, SliceWriter
from bnq.temporal.passes import Stretch
from bnq.temporal.template import lag_of

DEFAULT_PARTICLES = 1 << 16
# With fewer effective particles, the bias of a replicate would rival the standard error of all.
_FEWEST_EFFECTIVE = 400
_RARE = 0.01  # A state that is less likely is drawn more often than its chance.
_EVEN_SHARE = 0.05  # the share of the draws that go evenly to all possible states
_TAIL_SIZE = 256  # of the largest values, from which a tail's power is judged
_HEAVIEST_TAIL = 0.7  # 1 / that power, beyond which a standard error means nothing


class _Cloud(NamedTuple):
    """The particles of one sequence, between two steps."""

    carried: list[Floats]
    log_weights: Floats  # by replicate and particle; those of a replicate sum to 1
    rng: Generator


class _Model(NamedTuple):
    """What each worker needs to know, beside its own sequence."""

    time_slice: Slice
    targets: list[str]
    carried: list[tuple[str, int]]  # each with its kind
    width: int  # how many particles a replicate has


class ParticleFilter:
    """Keeps a cloud of particles for each sequence. A sequence has a random stream of its own."""

    def __init__(
        self,
        time_slice: Slice,
        memory: RecentFindings,
        targets: Scope,
        budget: Budget,
        n: int | None,
        seed: int,
    ) -> None:
        self._memory, self._budget, self.seed = memory, budget, seed
        self._targets = [time_slice.network.variables[node] for node in targets]
        width = ((n or DEFAULT_PARTICLES) + REPLICATES - 1) // REPLICATES
        self.particles = width * REPLICATES
        names = [variable.name for variable in self._targets]
        self._model = _Model(time_slice, names, _carried_kinds(time_slice, memory, names), width)
        self.size = sum(map(_summary_size, self._targets))
        _, writer = _program(self._model, time_slice.phases[-1], {})
        self.spread = [lag_of(name)[0] for name in writer.spread if name not in names]
        self._clouds: dict[int, _Cloud] = {}

    def follow(self, stretch: Stretch, sequences: Integers) -> Tracked:
        known, model = self._memory.known(stretch, sequences), self._model
        clouds = len({*self._clouds, *sequences.tolist()})
        arrays = clouds * (len(model.carried) + 1) + 4 * len(model.time_slice.names) + 16
        self._budget.require_memory(
            8 * self.particles * arrays,
            f"Following {clouds:,} sequences with {self.particles:,} particles each",
            "Raise {memory}, or lower {n}.",
        )
        blocks = (
            (
                known.part(first, last + 1),
                self._clouds.get(sequence, [self.seed, sequence]),
            )
            for sequence, first, last in zip(sequences.tolist(), stretch.firsts, stretch.lasts)
        )
        tables, failures = [], []
        for position, (table, cloud, failure) in enumerate(
            map_blocks(_follow_sequence, model, blocks, self._budget)
        ):
            self._clouds[int(sequences[position])] = cloud
            tables.append(table)
            if failure:
                failures.append((stretch.firsts[position] + failure[0], failure[1]))
            self._budget.report("Tracking", position + 1, len(sequences))
        tracked = self._tracked(np.vstack(tables).T, known)
        if failures:
            step, error = failures[0]
            raise StepError(step, error, tracked if len(sequences) == 1 else None)
        return tracked

    def _tracked(self, table: Floats, known: Known) -> Tracked:
        """Unpacks a table that has the numbers of `_summary` in a column for each step."""
        posteriors, start = [], 2
        for variable in self._targets:
            size, posterior = len(variable.states), Posterior()
            end = start + _summary_size(variable)
            chances, errors, moments = np.split(table[start:end], [size, 2 * size])
            start = end
            if size:
                posterior = Posterior(chances, first_best(chances), errors=errors)
            if has_moments(variable):
                errors = np.vstack([errors, moments[2]])
                posterior = posterior._replace(mean=moments[0], sd=moments[1], errors=errors)
            posteriors.append(posterior)
        log_evidence, error = np.where(known.is_empty(), 0, table[:2])
        return Tracked(log_evidence, posteriors, error)


class _ParticleWriter(SliceWriter):
    """It draws a rare state more often than its chance, and weighs the particle to match."""

    def pick(self, table: Floats, *parents: int) -> int:
        is_possible = table > 0
        if table[is_possible].min() >= _RARE:
            return super().pick(table, *parents)
        even = _EVEN_SHARE * is_possible / is_possible.sum(-1, keepdims=True)
        proposal = (1 - _EVEN_SHARE) * table + even
        state = super().pick(proposal, *parents)
        ratios = np.divide(table, proposal, np.zeros(table.shape), where=is_possible)
        self.weigh(self.lookup(log_table(ratios), *parents, state))
        return state


def _carried_kinds(
    time_slice: Slice, memory: RecentFindings, targets: list[str]
) -> list[tuple[str, int]]:
    """What a particle takes to the next step, each as a `STATE` or as a `NUMBER`.

    A range with a table is carried as a state, unless something uses the number within it.
    """
    by_number = {*targets, *memory.numbered}
    for name in time_slice.names:
        for version in time_slice.versions(name):
            if rule := version.distribution:
                used = rule.spread if rule.has_links and not rule.gives_number else version.parents
                by_number.update(lag_of(parent)[0] for parent in used)
    carried = []
    for name in time_slice.carried(1):
        is_used = time_slice.has_ranges(name) and lag_of(name)[0] in by_number
        carried.append((name, NUMBER if is_used or time_slice.has_formula(name) else STATE))
    return carried


def _program(model: _Model, phase: int, pattern: Pattern) -> tuple[Runner, SliceWriter]:
    """One step, whose outputs are what is carried on and then each target's state and value."""
    time_slice = model.time_slice
    writer = _ParticleWriter(time_slice, phase, is_simulated=True)
    for position, (name, kind) in enumerate(model.carried if phase else ()):
        writer.give(name, kind, writer.input(position))
    findings = enumerate(pattern.items(), len(model.carried))
    writer.observe({line.name: (kind, writer.input(place)) for place, (line, kind) in findings})
    outputs = []
    for name, kind in model.carried:
        origin = time_slice.origin(name)
        if origin in time_slice.origins and not phase:
            outputs.append(writer.number(0))  # There has been no such step yet.
        elif kind == NUMBER:
            outputs.append(writer.checked(writer.value(origin), origin))
        else:
            outputs.append(writer.state(origin))
    for name in model.targets:
        has_value = has_moments(time_slice.network[name])
        outputs += [writer.state(name), writer.value(name) if has_value else writer.number(0)]
    return Runner(writer.program(outputs)), writer


def _follow_sequence(
    model: _Model, block: tuple[Known, Any]
) -> tuple[Floats, _Cloud, tuple[int, BnqError] | None]:
    """A row of numbers for each step of one sequence, up to the first step that fails."""
    known, cloud = block
    if not isinstance(cloud, _Cloud):  # A sequence that is new comes with its seed.
        even = np.full((REPLICATES, model.width), -log(model.width))
        cloud = _Cloud([np.zeros(1)] * len(model.carried), even, np.random.default_rng(cloud))
    programs: list[Any] = [None] * len(known.phases)
    columns = [line for line in known.lines if not line.is_carried]
    for phase, pattern, steps in known.patterns(columns):
        program = _program(model, phase, pattern)[0], list(map(known.lines.index, pattern))
        for step in steps:
            programs[step] = program
    variables = map(model.time_slice.network.__getitem__, model.targets)
    table = np.zeros((len(programs), 2 + sum(map(_summary_size, variables))))
    for step, (runner, lines) in enumerate(programs):
        check_time()
        z = cloud.rng.standard_normal((runner.dimensions, cloud.log_weights.size))
        run = runner.run(z, cloud.rng, [*cloud.carried, *known.values[lines, step]])
        try:
            with np.errstate(all="ignore"):
                log_weights = _reweighted(cloud.log_weights, run)
                table[step] = _summary(model, run.outputs, log_weights)
                cloud = _resampled(model, run.outputs, log_weights, cloud.rng)
        except (QueryError, UnreliableError) as error:
            return table, cloud, (step, error)
    return table, cloud, None


def _reweighted(log_weights: Floats, run: ProgramRun) -> Floats:
    """The log weights times the row's likelihoods. It refuses if a replicate has none left."""
    logs = run.log_likelihoods + log_weights.ravel()
    if np.ndim(run.atoms):  # A reading that some particles give for certain outweighs any density.
        most = np.max(run.atoms, where=logs > -inf, initial=0)
        logs = np.where(run.atoms == most, logs - ATOM * most, -inf)
    for complaint, is_undefined in run.faults.items():
        weights = np.exp(logs - logs.max())
        if weights[is_undefined].sum() > MOST_UNDEFINED * weights.sum():
            raise QueryError(complaint)
        logs = np.where(is_undefined, -inf, logs)
    logs = logs.reshape(log_weights.shape)
    if logs.max(1).min() == -inf:
        raise UnreliableError(
            "Too few particles can explain this row: it is impossible after the earlier ones, or "
            "very unlikely.",
            "Correct it, or give the model wider noise, or raise {n}.",
        )
    return logs


def _summary_size(target: Variable) -> int:
    """Each state has a chance and an error, and then come the mean, the sd and the mean's error."""
    return 2 * len(target.states) + 3


def _summary(model: _Model, outputs: list[Floats], log_weights: Floats) -> list[float]:
    """The log evidence and its error; each target's chances, their errors, mean, sd and error."""
    highest = log_weights.max()
    weights = np.exp(log_weights - highest)
    summary = [highest + log(weights.sum() / REPLICATES)]
    weights /= weights.sum()
    shares, effective = weights.sum(1), 1 / (weights**2).sum()
    summary.append(float(replicate_error(shares - 1 / REPLICATES)))
    if effective < _FEWEST_EFFECTIVE:
        raise UnreliableError(
            f"Only about {effective:,.0f} of the {weights.size:,} particles explain this row, "
            "which is too few to trust.",
            "Raise {n}, or give the model wider noise if the row is an outlier.",
        )
    for (name, kind), values in zip(model.carried, outputs):
        if kind == NUMBER:
            _require_variety(lag_of(name)[0], *_moments(values, weights)[1:])
    of_targets = outputs[len(model.carried) :]
    for name, states, values in zip(model.targets, of_targets[::2], of_targets[1::2]):
        variable = model.time_slice.network[name]
        if size := len(variable.states):
            cells = np.nan_to_num(states).astype(int).reshape(weights.shape)
            cells += size * np.arange(REPLICATES)[:, None]
            parts = np.bincount(cells.ravel(), weights.ravel(), size * REPLICATES).reshape(-1, size)
            chances = parts.sum(0) / parts.sum(0).sum()
            errors = replicate_error((parts - shares[:, None] * chances).T)
            # A known state is one number, broadcast to all the particles. If it was drawn instead,
            # a state that no particle has may still be possible.
            if states.strides[0]:
                errors = np.where(chances * (1 - chances) > 0, errors, 1 / effective)
            summary += [*chances, *errors]
        mean, sd, error = _moments(values, weights)
        _require_variety(name, sd, error)
        if variable.gives_number and variable.nature == "smooth" and sd > 0:
            _require_light_tail(name, abs(values - mean)[weights.ravel() > 0])
        summary += [mean, sd, error]
    return summary


def _moments(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """The mean, the standard deviation, and the mean's standard error."""
    usual = values[weights.argmax()]  # Taking it out first keeps a certain value exact.
    gaps = np.where(weights > 0, values.reshape(weights.shape) - usual, 0)
    gaps -= (shift := np.vdot(weights, gaps))
    weighted = weights * gaps
    error = replicate_error(weighted.sum(1))
    return usual + shift, np.sqrt(np.vdot(weighted, gaps)), float(error)


def _require_variety(name: str, sd: float, error: float) -> None:
    """The replicates of a number that hardly moves come down to a few values each, and disagree."""
    if error * sqrt(_FEWEST_EFFECTIVE) > sd:
        raise UnreliableError(
            f"By this row the particles of {name} are worth only about {(sd / error) ** 2:,.0f} "
            "independent ones, which is too few to trust.",
            "Raise {n}, or let a static number drift a little from step to step.",
        )


def _require_light_tail(name: str, distances: Floats) -> None:
    """Refuses a mean if Hill's estimate of the tail's power shows that it may not settle."""
    size = min(_TAIL_SIZE, len(distances) // 16)
    threshold, *largest = np.partition(distances, -size - 1)[-size - 1 :].tolist()
    if threshold > 0 and np.log(np.divide(largest, threshold)).mean() > _HEAVIEST_TAIL:
        raise UnreliableError(
            f"At this row {name} has so heavy a tail that its mean cannot be estimated, and may "
            "not exist.",
            "Follow a variable that holds its logarithm, or whether it passes a threshold.",
        )


def _resampled(model: _Model, outputs: list[Floats], log_weights: Floats, rng: Generator) -> _Cloud:
    """Systematic resampling, within each replicate."""
    count, carried = model.width, outputs[: len(model.carried)]
    log_weights = log_weights - log_weights.max(1, keepdims=True)
    log_weights -= np.log(np.exp(log_weights).sum(1, keepdims=True))
    chances = np.exp(log_weights)
    for (name, kind), states in zip(model.carried, carried):
        if kind == STATE:
            size = len(model.time_slice.network.template[name].states)
            chances += _EVEN_SHARE * _evenly_by_state(states, size, log_weights)
    totals = chances.cumsum(1)
    ends = np.floor(totals / totals[:, -1:] * count + rng.random((REPLICATES, 1))).astype(int)
    chosen = np.arange(chances.size).repeat(np.diff(ends.clip(max=count), prepend=0).ravel())
    log_weights = (log_weights.take(chosen) - np.log(chances.take(chosen))).reshape(chances.shape)
    log_weights -= np.log(np.exp(log_weights).sum(1, keepdims=True))
    return _Cloud([values.take(chosen) for values in carried], log_weights, rng)


def _evenly_by_state(states: Floats, size: int, log_weights: Floats) -> Floats:
    """Weights that give each state of a replicate the same total, however unlikely it is."""
    replicates = np.arange(REPLICATES).repeat(log_weights.shape[1])
    cells = size * replicates + np.nan_to_num(states).astype(int)
    highest = np.full(size * REPLICATES, -inf)
    np.maximum.at(highest, cells, log_weights.ravel())
    weights = np.nan_to_num(np.exp(log_weights.ravel() - highest[cells]))
    totals = np.maximum(np.bincount(cells, weights), 1)
    return np.asarray(weights / totals[cells] / size).reshape(log_weights.shape)
