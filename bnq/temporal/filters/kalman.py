"""Following a log by Kalman's filter, where the hidden numbers are linear and Gaussian."""

from __future__ import annotations

from math import inf

import numpy as np

from bnq.data.results import has_moments
from bnq.loops.kalman import Kalman
from bnq.model.factors import Floats, Integers, Scope, first_best
from bnq.model.programs.forms import NotExactError
from bnq.model.variables import Variable
from bnq.runtime.budget import check_time
from bnq.temporal.filters.answers import Posterior, Tracked
from bnq.temporal.filters.known import Known, RecentFindings
from bnq.temporal.filters.linear import linear_steps
from bnq.temporal.filters.slices import Slice
from bnq.temporal.passes import Stretch

_WORK_AT_ONCE = 1 << 24  # about the products between two looks at the clock


class KalmanFilter:
    """Kalman's filter and smoother.

    The state's *members* are the numbers that pass to the next step, and the targets.
    """

    def __init__(
        self, time_slice: Slice, memory: RecentFindings, targets: Scope, smooth: bool
    ) -> None:
        self._slice, self._memory, self._smooth = time_slice, memory, smooth
        self._targets = [time_slice.network.variables[node] for node in targets]
        origins = map(time_slice.origin, time_slice.carried(1))
        members = [*filter(time_slice.is_number, origins), *[v.name for v in self._targets]]
        self._members = list(dict.fromkeys(members))
        if not self._members:
            raise NotExactError("")
        self._needs_only_moments = not any(variable.states for variable in self._targets)
        self.size = 2 * (len(self._members) + len(memory.lines)) ** 2
        self._beliefs: dict[int, tuple[Floats, Floats]] = {}  # each sequence's mean and root

    def require_linear(self, known: Known) -> None:
        """Raises `NotExactError` unless all these steps are linear and Gaussian."""
        linear_steps(self._slice, self._members, known, self._needs_only_moments)

    def follow(self, stretch: Stretch, sequences: Integers) -> Tracked:
        known, size = self._memory.known(stretch, sequences), len(self._members)
        steps = linear_steps(self._slice, self._members, known, self._needs_only_moments)
        before_start = np.zeros(size), np.zeros((size, size))
        means_before, roots_before = zip(
            *[self._beliefs.get(n, before_start) for n in sequences.tolist()]
        )
        loop = Kalman(
            matrices=steps.matrices,
            choices=steps.choices,
            error_constants=steps.errors,
            state_constants=steps.states,
            firsts=stretch.firsts,
            means=np.array(means_before),
            roots=np.array(roots_before),
            smooth=self._smooth,
        )
        piece = _WORK_AT_ONCE // (size + steps.errors.shape[1] + 2) ** 3
        while loop.filter(piece):
            check_time()
        while loop.smooth(piece):
            check_time()
        ends = zip(np.asarray(loop.ends), np.asarray(loop.end_roots))
        self._beliefs.update(zip(sequences.tolist(), ends))
        posteriors = []
        for variable in self._targets:
            member, seen = self._members.index(variable.name), known.numbers(variable.name)
            mean, sd = np.asarray(loop.means[member]), np.sqrt(loop.variances[member])
            is_seen = ~np.isnan(seen)
            mean[is_seen], sd[is_seen] = seen[is_seen], 0
            posteriors.append(self._posterior(variable, mean, sd))
        logs = steps.log_weights + np.asarray(loop.log_evidence)
        return Tracked(np.where(known.is_empty(), 0, logs), posteriors)

    def _posterior(self, variable: Variable, mean: Floats, sd: Floats) -> Posterior:
        """The moments of a normal number, with the chances of its ranges if it has any."""
        scale, posterior = variable.scale, Posterior()
        if not self._slice.is_number(variable.name):  # Its state is known, and is held as the mean.
            chances = (np.arange(len(variable.states))[:, None] == np.round(mean)).astype(float)
            posterior = Posterior(chances, first_best(chances))
            if scale and has_moments(variable):
                mean, sd = scale.column_moments(chances)
        elif scale and variable.states:
            from scipy.special import ndtr

            cuts, states, _ = scale.cells()
            with np.errstate(all="ignore"):
                edges = (np.concatenate([[-inf], cuts, [inf]])[:, None] - mean) / sd
            low, high = edges[:-1], edges[1:]
            chances = np.empty(low.shape)
            # A range above the mean is measured from the upper tail, which keeps its digits.
            chances[states] = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
            posterior = Posterior(chances, first_best(chances))
        return posterior._replace(mean=mean, sd=sd) if has_moments(variable) else posterior
