"""Finding where the prior times a likelihood has its mass, by sequential Monte Carlo.

Particles go from the prior to that target in stages, with a few Metropolis moves at each. The
likelihood comes in by rising powers. Where too few samples meet the thresholds at all, those are
blurred at first, and made sharp by levels. The particles only shape a proposal: taken as samples
themselves they would be biased.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from numpy.random import Generator

from bnq.model.factors import Floats, Integers
from bnq.runtime.budget import check_time
from bnq.sampling.continuous.mixtures import fit_component
from bnq.sampling.continuous.proposals import StudentComponent, squares
from bnq.sampling.continuous.running import Blur, ProgramRun, Runner
from bnq.sampling.methods.importance import effective_size

PARTICLES = 2048
_MOST_STAGES = 80
_SURVIVING = 0.3  # the effective share of the particles that a stage aims to keep
_FEWEST_ALIVE = 40  # particles that meet the thresholds, for a search to start from them
_MOST_STARTS, _FEWEST_FOR_LAST_START = 64, 4  # draws from the prior, and the particles they leave
_MOVES, _MOST_MOVES = 3, 10  # in a stage
_MOVES_PER_FIT = 5
_AIMED_ACCEPTANCE = 0.15
_BISECTIONS = 16  # in the search for the next power
_LOWEST_LOG_RISE = -700.0  # of the power
_SHARPEST_LEVEL = 1e-10  # of a blur; a target that needs less is given up
_FEW_DIMENSIONS = 12
_MOST_WORK = 1.5e9  # operations, which take some ten seconds
_LEVELS = (0.0, 0.5, *[4.0**power for power in range(12)])  # of a blur
_SHARPENINGS = (0.0, 0.05, 0.3, 0.55, 0.75, 0.87, 0.95)  # factors on a blur's level
Emphasis = Callable[[ProgramRun], Any]  # ln of a further factor of the target


class TemperedSmc:
    """A tempered sequential Monte Carlo search. `z` has a column for each particle."""

    def __init__(self, runner: Runner, emphasis: Emphasis | None, rng: Generator) -> None:
        self._runner, self._emphasis, self._rng = runner, emphasis, rng
        self._blur: Blur | None = None
        self._power, self._step = 0.0, 0.7
        self.z, self._logs = np.empty((runner.dimensions, 0)), np.empty(0)
        self.work = 0
        self.independent: float = PARTICLES  # how many unrelated particles they are worth

    def revealing_level(self) -> float:
        """The least blur that adds most of what blurs add to the target; 0 if that is little."""
        z, scales = self._from_prior()
        blurs = [Blur(level, False, scales) if level else None for level in _LEVELS[::2]]
        masses = np.array([np.logaddexp.reduce(self._log_likelihoods(z, blur)) for blur in blurs])
        return _LEVELS[::2][int((masses > masses.max() - 2).argmax())]

    def run(self, least_level: float = 0.0, widens_all: bool = False) -> bool:
        """Searches from the prior, with at least this much blur. Says whether it got there."""
        for is_wide in (True,) if widens_all else (False, True):
            if self._start(least_level, is_wide) and self._advance():
                self.z = self.z[: self._runner.dimensions]
                return True
        return False

    def settle(self, z: Floats, log_weights: Floats) -> None:
        """Takes its particles from weighted samples of the target itself, and mixes them."""
        self._blur, self._power = None, 1.0
        self._resample(z, log_weights, PARTICLES)
        self._logs = self._log_likelihoods(self.z, None)
        for _ in range(2):
            self._move()

    def _log_likelihoods(self, z: Floats, blur: Blur | None) -> Floats:
        check_time()
        run = self._runner.run(z, self._rng, blur=blur)
        self.work += run.work + 6 * z.size
        with np.errstate(all="ignore"):
            logs = run.log_likelihoods + (self._emphasis(run) if self._emphasis else 0)
        for is_undefined in run.faults.values():
            logs[is_undefined] = -inf
        return np.where(logs < inf, logs, -inf)

    def _from_prior(self) -> tuple[Floats, dict[int, float]]:
        """Particles, and their spread at each threshold."""
        dimensions = self._runner.dimensions + self._runner.blur_dimensions
        scales: dict[int, float] = {}
        z = self._rng.standard_normal((dimensions, PARTICLES))
        self._log_likelihoods(z, Blur(0.0, False, scales))
        return z, scales

    def _start(self, least_level: float, widens_all: bool) -> bool:
        """Draws from the prior, with the least blur that leaves enough particles alive."""
        self._power, self.independent = 0.0, PARTICLES
        z, scales = self._from_prior()
        for level in _LEVELS[_LEVELS.index(least_level) :]:
            self._blur = Blur(level, widens_all, scales) if level else None
            self.z = z if level else z[: self._runner.dimensions]
            self._logs = self._log_likelihoods(self.z, self._blur)
            if np.count_nonzero(self._logs > -inf) >= _FEWEST_ALIVE:
                return True
        # A density may be 0 nearly everywhere, and no blur changes that.
        self._blur, tries = None, []
        for _ in range(0 if widens_all else _MOST_STARTS):
            z = self._rng.standard_normal((self._runner.dimensions, PARTICLES))
            logs = self._log_likelihoods(z, None)
            tries.append((z[:, logs > -inf], logs[logs > -inf]))
            self.z, self._logs = (np.concatenate(part, -1) for part in zip(*tries))
            if len(self._logs) >= _FEWEST_ALIVE:
                break
        return bool(tries) and len(self._logs) >= _FEWEST_FOR_LAST_START

    def _advance(self) -> bool:
        """Goes through the stages, and says whether the sharp target was reached."""
        for _ in range(_MOST_STAGES):
            if self.work > _MOST_WORK:
                return False
            if self._power < 1:
                log_weights = self._raise_power()
            elif self._blur is None:
                return True
            elif self._blur.level < _SHARPEST_LEVEL:
                return False
            else:
                log_weights = self._sharpen(self._blur)
                if log_weights.max() == -inf:
                    return False
            self._logs = self._logs[self._resample(self.z, log_weights, self.independent)]
            self._move()
        return False

    def _raise_power(self) -> Floats:
        """Raises the likelihood's power as far as enough particles survive. Gives log weights."""
        logs = self._logs - self._logs.max()
        wanted = _SURVIVING * np.count_nonzero(logs > -inf)
        remaining = 1 - self._power
        if effective_size(remaining * logs) >= wanted:
            self._power = 1.0
            return np.asarray(remaining * logs)
        low, high = _LOWEST_LOG_RISE, np.log(remaining)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if effective_size(np.exp(middle) * logs) >= wanted:
                low = middle
            else:
                high = middle
        self._power += np.exp(low)
        return np.asarray(np.exp(low) * logs)

    def _sharpen(self, blur: Blur) -> Floats:
        """Lowers the blur as far as enough particles survive. Gives their log weights."""
        for factor in _SHARPENINGS:
            sharper = blur._replace(level=blur.level * factor) if factor else None
            logs = self._log_likelihoods(self.z, sharper)
            # Particles that all lose a large loss at once have even weights, but they are lost.
            ratios = logs - self._logs
            kept = np.exp(ratios.clip(max=0)).sum()
            if min(effective_size(ratios), 1.5 * kept) >= _SURVIVING / 2 * PARTICLES:
                break
        self._logs, self._blur = logs, sharper
        self.z = self.z if sharper else self.z[: self._runner.dimensions]
        return ratios

    def _move(self) -> None:
        """Moves the particles until they have left their parents, by two kinds of step.

        Preconditioned Crank-Nicolson around a normal fit suits many dimensions. Differential
        evolution, which goes by the difference of two particles, suits several modes and ridges.
        """
        rng, is_few = self._rng, len(self.z) <= _FEW_DIMENSIONS
        parents, parent_count = self.z - self.z.mean(1)[:, None], self.independent
        has_moved = np.zeros(PARTICLES, bool)
        for move in range(_MOST_MOVES if is_few else 2 * _MOST_MOVES):
            if move % _MOVES_PER_FIT == 0:
                fit = fit_component(self.z, self.independent)
                # A cloud that has become too narrow cannot recover by steps of its own width.
                fit = fit._replace(scales=fit.scales * (1 + (len(fit.scales) + 3) ** -0.5))
            if move == 1 or (is_few and move % 3 == 1):
                first, second = rng.integers(PARTICLES, size=(2, PARTICLES))
                lengths = np.exp(rng.uniform(-4.5, 0, PARTICLES))
                is_accepted = self._metropolis(
                    self.z + lengths * (self.z[:, first] - self.z[:, second])
                )
            else:
                is_accepted = self._step_around(fit)
            has_moved |= is_accepted
            # The regression of the particles on their parents says how much of those is left.
            likeness = np.vdot(parents, self.z) / max(np.vdot(parents, parents), 1e-300)
            self.independent = 1 / (1.5 / PARTICLES + min(likeness**2, 1) / parent_count)
            is_mixed = likeness < (0.3 if is_few else 0.5) or (is_few and has_moved.mean() > 0.95)
            if move + 1 >= _MOVES and is_mixed:
                return

    def _step_around(self, fit: StudentComponent) -> Any:
        """One Crank-Nicolson step, whose length adapts. Gives the particles that moved."""
        steps = np.minimum(self._step * np.exp(self._rng.uniform(-1, 1, PARTICLES)), 1)
        centre, noise = fit.centre[:, None], fit.stretched(self._rng.standard_normal(self.z.shape))
        proposed = centre + np.sqrt(1 - steps**2) * (self.z - centre) + steps * noise
        log_odds = (sum(fit.distances(proposed)) - sum(fit.distances(self.z))) / 2
        is_accepted = self._metropolis(proposed, log_odds)
        # A long step that is seldom accepted still mixes faster than a short one that often is.
        excess = is_accepted.mean() - _AIMED_ACCEPTANCE
        self._step = min(self._step * np.exp(np.clip(8 * excess, -1, 1)), 2)
        return is_accepted

    def _metropolis(self, proposed: Floats, log_odds: Any = 0.0) -> Any:
        """Metropolis's rule, with `log_odds` for the way back. Gives the particles that moved."""
        logs = self._log_likelihoods(proposed, self._blur)
        with np.errstate(invalid="ignore"):
            log_odds += self._power * (logs - self._logs)
        log_odds -= (squares(proposed) - squares(self.z)) / 2
        is_accepted = log_odds > -self._rng.standard_exponential(PARTICLES)
        self.z = np.where(is_accepted, proposed, self.z)
        self._logs = np.where(is_accepted, logs, self._logs)
        return is_accepted

    def _resample(self, z: Floats, log_weights: Floats, independent: float) -> Integers:
        """Replaces the particles by draws from `z`, and returns the columns that were chosen."""
        chosen = resampled(log_weights, PARTICLES, self._rng)
        self.z = z[:, chosen]
        self.independent = max(min(effective_size(log_weights), independent) / 1.5, 1)
        return chosen


def resampled(log_weights: Floats, count: int, rng: Generator) -> Integers:
    """Systematic resampling."""
    totals = np.exp(log_weights - log_weights.max()).cumsum()
    marks = (np.arange(count) + rng.random()) * (totals[-1] / count)
    return np.asarray(totals[:-1].searchsorted(marks, "right"))
