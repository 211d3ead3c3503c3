"""EM for regressions below hidden states: mixtures among cases, and regimes over time.

The likelihood has many peaks, so EM runs a little from each of several starts, and the best go on.
It is also unbounded, since a state can shrink onto one point. A run that does so is given up.
Every two steps of EM are extrapolated, as in SQUAREM (Varadhan and Roland, 2008).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import islice, permutations
from math import inf, log, prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.errors import counted, listing, note
from bnq.learning.joint.families import (
    FamilyModel,
    RegressionFamily,
    TableFamily,
    parameters_of,
    set_parameters,
)
from bnq.learning.joint.lines import JointCases, VariableValues
from bnq.learning.joint.starts import Assignment, Reading, Readings, assignments
from bnq.model.factors import Floats
from bnq.runtime.budget import Budget, check_time
from bnq.temporal.template import lagged

_MOST_STARTS, _FEWEST_STARTS, _FINALISTS = 20, 5, 3
_FIRST_STEPS = 15  # of EM, from each start
_SETTLED = 1e-5  # a gain in log-likelihood
_NARROWEST, _NARROWEST_OF_FEW = 1e-5, 0.2  # a state's deviation, over that of the widest state
_MOST_PERMUTED = 4  # states


class _CollapseError(Exception):
    """A hidden state has shrunk onto a few cases, or onto one value."""


class _EmRun(NamedTuple):
    objective: float  # the log-likelihood, with the prior's
    parameters: Floats
    is_settled: bool


class ExpandedRows:
    """A family's rows without gaps, once for each combination of its hidden members' states."""

    def __init__(self, family: FamilyModel, cases: JointCases) -> None:
        self.family, order = family, list(cases.lines.values())
        hidden = [n for n, member in enumerate(family.members) if member.line.is_hidden]
        self.hidden = sorted(hidden, key=lambda n: order.index(family.members[n].line))
        is_whole = np.ones(len(family.positions), bool)
        for member, slots in zip(family.members, family.slots(family.positions)):
            if not member.line.is_hidden:
                is_whole &= member.line.is_known[slots]
        self.positions = family.positions[is_whole]
        self.weights = cases.weights[self.positions]
        shape = [family.members[n].line.size for n in self.hidden]
        self.size = prod(shape)
        self.states = np.indices(shape).reshape(len(shape), self.size)
        self.values = [np.tile(cells, self.size) for cells in family.values(self.positions)]
        for place, states in zip(self.hidden, self.states):
            self.values[place] = states.repeat(len(self.positions)).astype(float)
        members = [family.members[member] for member in self.hidden]
        self.scope = tuple([lagged(line.variable.name, lag) for _, line, lag in members])
        self.shares = np.full((self.size, len(self.positions)), 1 / self.size)  # of each row

    def assign(self, assigned: Mapping[VariableValues, Assignment]) -> None:
        """Share the rows among the hidden states as a start has assigned them."""
        slots, self.shares = self.family.slots(self.positions), np.ones(self.shares.shape)
        for member, states in zip(self.hidden, self.states):
            by_slot = assigned[self.family.members[member].line]
            self.shares *= by_slot[states[:, None], slots[member]]

    def row_weights(self) -> Floats:
        return np.ravel(self.shares * self.weights)


class Mixture:
    """EM for the families that touch a hidden variable."""

    def __init__(self, families: Sequence[FamilyModel], cases: JointCases, rng: Generator) -> None:
        """Where the families have gaps, it uses only their rows that have none."""
        self._cases, self._rng = cases, rng
        expansions = [ExpandedRows(family, cases) for family in families]
        self._expansions = [
            expanded for expanded in expansions if expanded.hidden and len(expanded.positions)
        ]
        self.families = [expanded.family for expanded in self._expansions]
        self._regressions = [
            (expanded, expanded.family)
            for expanded in self._expansions
            if isinstance(expanded.family, RegressionFamily)
        ]
        self._tables = [family for family in self.families if isinstance(family, TableFamily)]
        members = [
            expanded.family.members[n] for expanded in self._expansions for n in expanded.hidden
        ]
        names = {member.line: member.line.variable.name for member in members}
        self._hidden = [line for line in cases.lines.values() if line in names]
        earlier = sorted({member.name for member in members if member.lag})
        self.has_regressions = bool(self._regressions)
        if self.has_regressions:
            self._inference = cases.inference([*map(names.__getitem__, self._hidden), *earlier])
        self._is_guarded = False
        self.log_likelihood = -inf

    def fit(self, iterations: int, budget: Budget) -> None:
        """Leaves the families at the highest peak that was found."""
        for expanded in self._expansions:
            expanded.family.adapt(expanded.values, expanded.row_weights(), is_rough=True)
        readings = self._readings()
        best = self._best_run(readings, iterations, budget)
        if best is None:
            self._is_guarded = True
            names = listing(line.variable.name for line in self._hidden)
            note(
                f"From every start, a state of {names} shrank onto a few cases or onto one value. "
                "So each state also counts one case that is spread like all of them. Fewer states "
                "may fit as well."
            )
            best = self._best_run(readings, iterations, budget)
        assert best is not None
        self._expect(best.parameters)
        self._order_states(readings)
        # From here on a state keeps its cases, so nothing is given up any more.
        for expanded in self._expansions:
            expanded.family.adapt(expanded.values, self._row_weights(expanded))
        best = self._run_squarem(parameters_of(self.families), iterations, is_watched=False)
        if not best.is_settled:
            note(
                f"EM stopped after {counted(iterations, 'iteration')}, while the likelihood was "
                "still rising.",
                "Raise {iterations} to let it settle.",
            )
        budget.report("EM starts", 1, 1)
        self._expect(best.parameters)
        self._expect(self._maximise())

    def score_at_peak(self) -> Callable[[Floats], Floats]:
        """From the parameters that share out the cases to their score at the present ones."""
        expansions = [expanded for expanded in self._expansions if len(expanded.family.parameters)]
        scores = [expanded.family.score(expanded.values) for expanded in expansions]

        def total(parameters: Floats) -> Floats:
            self._expect(parameters)
            return np.concatenate([score(s.row_weights()) for score, s in zip(scores, expansions)])

        return total

    def fill(self) -> None:
        """Give each hidden variable its likeliest state everywhere."""
        for line in self._hidden:
            line.values[:] = self._posterior(line).argmax(0)

    def _best_run(self, readings: Readings, iterations: int, budget: Budget) -> _EmRun | None:
        """The best of a few full runs, which continue the best of many short ones."""
        starts = assignments(self._hidden, readings, self._rng)
        most = int(np.clip(1e6 / len(self._cases.weights), _FEWEST_STARTS, _MOST_STARTS))
        runs: list[_EmRun] = []
        for done, assigned in enumerate(islice(starts, most)):
            budget.report("EM starts", done, most)
            runs += self._unless_collapsed(self._start(assigned), min(_FIRST_STEPS, iterations))
            runs.sort(key=lambda run: -run.objective)
            if (
                len(runs) >= 2 * _FINALISTS
                and runs[0].objective - runs[_FINALISTS].objective < 0.01
            ):
                break
        finished: list[_EmRun] = []
        while runs and len(finished) < _FINALISTS:
            finished += self._unless_collapsed(runs.pop(0).parameters, iterations)
        return max(finished, key=lambda run: run.objective, default=None)

    def _unless_collapsed(self, start: Floats, steps: int) -> list[_EmRun]:
        try:
            return [self._run_squarem(start, steps, not self._is_guarded)]
        except _CollapseError:
            return []

    def _readings(self) -> Readings:
        """The residuals are those of one regression for all the states."""
        readings: Readings = {}
        for expanded, family in self._regressions:
            rows = len(expanded.positions)
            family.estimate(
                expanded.values, np.tile(expanded.weights / expanded.size, expanded.size)
            )
            values, means = expanded.values[-1][:rows], family.model.moments()[0][:rows]
            for member in expanded.hidden:
                slots = family.slots(expanded.positions)[member]
                line = family.members[member].line
                readings.setdefault(line, []).append(Reading(slots, values, values - means))
        return readings

    def _start(self, assigned: Mapping[VariableValues, Assignment]) -> Floats:
        for expanded, family in self._regressions:
            expanded.assign(assigned)
            family.estimate(expanded.values, self._row_weights(expanded))
        for table in self._tables:
            noise = self._rng.lognormal(0, 0.2, table.written.shape)
            table.set_parameters(table.written * noise)
        return parameters_of(self.families)

    def _run_squarem(self, parameters: Floats, steps: int, is_watched: bool) -> _EmRun:
        """Up to `steps` steps of EM. If it `is_watched`, a state that collapses ends it."""
        value, longest = self._expect(parameters), 4.0
        for _ in range(0, steps, 3):
            first = self._maximise()
            self._expect(first)
            second = self._maximise()
            if is_watched:
                self._require_no_collapse()
            first_difference, second_difference = (
                first - parameters,
                second - 2 * first + parameters,
            )
            length = np.clip(
                np.linalg.norm(first_difference) / (np.linalg.norm(second_difference) + 1e-300),
                1,
                longest,
            )
            with np.errstate(all="ignore"):
                extrapolated_value = self._expect(
                    parameters + 2 * length * first_difference + length**2 * second_difference
                )
            if extrapolated_value >= value - _SETTLED:
                parameters, longest = self._maximise(), max(longest, 4 * float(length))
            else:
                parameters, longest = second, max(longest / 4, 1.0)
            old_value, value = value, self._expect(parameters)
            if abs(value - old_value) < _SETTLED:
                return _EmRun(value, parameters, True)
        return _EmRun(value, parameters, False)

    def _expect(self, parameters: Floats) -> float:
        """Share each row among the hidden states. Gives the log-likelihood, with the prior's."""
        check_time()
        set_parameters(self.families, parameters)
        likelihoods = []
        for expanded in self._expansions:
            logs = np.zeros((expanded.size, len(self._cases.weights)))
            chances = np.maximum(expanded.family.log_chances(expanded.values), -1e100)
            if isinstance(expanded.family, RegressionFamily) and expanded.family.model.limits:
                chances[expanded.family.is_outlier()] = 0
            if expanded.family.child.is_hidden:  # Its table takes the place of equal chances.
                chances += log(expanded.family.child.size)
            logs[:, expanded.positions] = chances.reshape(expanded.size, -1)
            likelihoods.append((expanded.scope, logs))
        posteriors, logs = self._inference(likelihoods)
        for expanded, posterior in zip(self._expansions, posteriors):
            expanded.shares = posterior[:, expanded.positions]
        self.log_likelihood = float(self._cases.weights @ logs)
        return self.log_likelihood + sum(table.log_prior() for table in self._tables)

    def _maximise(self) -> Floats:
        """The M-step, which gives the new parameters."""
        for expanded in self._expansions:
            expanded.family.estimate(expanded.values, self._row_weights(expanded))
        return parameters_of(self.families)

    def _row_weights(self, expanded: ExpandedRows) -> Floats:
        """The rows' weights. After collapses, each state also gets one case, spread evenly."""
        weights = expanded.row_weights()
        if self._is_guarded and isinstance(expanded.family, RegressionFamily):
            weights += np.tile(expanded.weights / expanded.weights.sum(), expanded.size)
        return weights

    def _require_no_collapse(self) -> None:
        for expanded, family in self._regressions:
            deviations = family.model.moments()[1].reshape(expanded.size, -1).mean(1)
            values = expanded.values[-1][: len(expanded.positions)]
            for shares, deviation in zip(expanded.shares, deviations):
                weights = shares * expanded.weights
                # Among many cases, some few always lie close together by chance.
                cases, parameters = weights.sum(), len(family.parameters) / expanded.size
                narrowest = _NARROWEST if cases > 2 * parameters + 1 else _NARROWEST_OF_FEW
                at_one_value = weights[values == values[shares.argmax()]].sum()
                is_narrow = deviation < narrowest * deviations.max()
                if cases < parameters + 0.5 or is_narrow or at_one_value > 0.98 * cases:
                    raise _CollapseError

    def _posterior(self, line: VariableValues) -> Assignment:
        """The chance of each state in each slot."""
        posterior = np.full((line.size, len(line.values)), 1e-9)
        for expanded in self._expansions:
            slots = expanded.family.slots(expanded.positions)
            for member, states in zip(expanded.hidden, expanded.states):
                if expanded.family.members[member].line is line:
                    np.add.at(posterior, (states[:, None], slots[member]), expanded.shares)
        normalised: Floats = posterior / posterior.sum(0)
        return normalised

    def _order_states(self, readings_by_line: Readings) -> None:
        """The likelihood cannot tell which state is which, unless a formula or a table is kept.

        So they go by the rising mean of the first regression, or as suits the written tables best.
        """
        if any(not len(family.parameters) for family in self.families):
            return
        for line, readings in readings_by_line.items():
            slots, values, _ = readings[0]
            posterior = self._posterior(line)[:, slots]
            rising = np.argsort(posterior @ values / posterior.sum(1)).tolist()
            orders = list(permutations(rising)) if line.size <= _MOST_PERMUTED else [tuple(rising)]
            fits = [self._agreement(self._renamed(line, order)) for order in orders]
            order = orders[int(np.argmax(np.array(fits) > max(fits) - 1e-6))]
            for expanded, shares in zip(self._expansions, self._renamed(line, order)):
                expanded.shares = shares

    def _renamed(self, line: VariableValues, order: Sequence[int]) -> list[Floats]:
        """The shares of each family's rows, if the states of this variable stood in this order."""
        renamed = []
        for expanded in self._expansions:
            lines = [expanded.family.members[member].line for member in expanded.hidden]
            shares = expanded.shares.reshape(*[member.size for member in lines], -1)
            for axis, member in enumerate(lines):
                if member is line:
                    shares = shares.take(order, axis)
            renamed.append(shares.reshape(expanded.shares.shape))
        return renamed

    def _agreement(self, shares: Sequence[Floats]) -> float:
        """The expected log-likelihood of the tables as they were written."""
        total = 0.0
        for expanded, by_row in zip(self._expansions, shares):
            if isinstance(table := expanded.family, TableFamily):
                logs = np.log(table.written.ravel() + 1e-9)[table.entries(expanded.values)]
                total += float(logs @ (by_row * expanded.weights).ravel())
        return total
