"""A log as the cases for regressions over time: autoregressions, and regimes below a chain."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from bnq.learning.joint.lines import JointCases, Likelihood, VariableValues, line_of
from bnq.model.distributions.regressions import is_regression, unfitted
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget
from bnq.temporal.fitting import whole_log
from bnq.temporal.log import Log
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.passes import Stretch, beliefs
from bnq.temporal.step import TimeSlice
from bnq.temporal.template import (
    base_of,
    first_usual_step,
    lag_of,
    reach,
    steps_served,
    with_starts,
)

_LONGEST_BRIDGED = 12  # steps; the two ends of a longer gap say little of each other
_MOST_STARTS = 4  # versions of a regression, for the steps that lack some of its lags
_BYTES_PER_STATE = 64.0  # at each step, for all the arrays of an E-step
STEPS_PER_MEMBER = 5  # of a family: with fewer whole steps, a regression is not worth fitting


def cases_over_time(
    network: TemporalNetwork, log: Log, regressions: Collection[str], budget: Budget
) -> tuple[TemporalNetwork, JointCases]:
    """The network with a start for each of the `regressions` that needs one, and its cases."""
    whole = whole_log(network, log)
    stretch, lengths = whole.stretch, whole.stretch.lengths
    states = dict(zip(log.columns, stretch.cells))
    numbers = dict(zip(log.numbered, stretch.numbers))
    lines, positions = {}, np.arange(len(stretch.steps))
    for node, variable in enumerate(network.variables):
        cells, values, slots = states.get(node), numbers.get(node), positions
        if variable.timing.static:
            slots = np.arange(len(lengths)).repeat(lengths)
            cells = None if cells is None else np.minimum.reduceat(cells, stretch.firsts)
            values = None if values is None else np.fmin.reduceat(values, stretch.firsts)
        lines[variable.name] = line = line_of(variable, cells, values, slots)
        if line.is_numeric and variable.gives_number and reach(variable):
            line.is_lost = _unbridged(line, stretch.steps, first_usual_step(variable))
    hidden = {name for name, line in lines.items() if line.is_hidden}
    variables = [_with_starts(v, hidden) if v.name in regressions else v for v in network.variables]
    started = network.replace(variables=variables)
    assert isinstance(started, TemporalNetwork)
    inference = partial(_AlongChain, started, stretch, budget)
    served = _served(started, stretch.steps)
    if not hidden and _has_enough_whole_steps(started, regressions, lines, served):
        for line in lines.values():
            line.is_lost = ~line.is_known
    weights = whole.weights.repeat(lengths)
    return started, JointCases(lines, weights, served, inference, steps=stretch.steps)


def _has_enough_whole_steps(
    network: TemporalNetwork,
    regressions: Collection[str],
    lines: dict[str, VariableValues],
    served: dict[str, Integers],
) -> bool:
    """Whether a learnt network can be fitted on the steps that have a whole family.

    Its parents were chosen on those. Drawing the gaps of a dozen linked series would take minutes.
    """
    if not network.fitted or network.fitted.arrows != "learnt":
        return False
    for name in regressions:
        members = [lag_of(member) for member in (name, *network[name].parents)]
        known = [
            lines[base].is_known[lines[base].slots[served[name] - lag]] for base, lag in members
        ]
        if np.logical_and.reduce(known).sum() < STEPS_PER_MEMBER * len(members):
            return False
    return True


def _unbridged(line: VariableValues, steps: Integers, first_usual: int) -> Integers:
    """The unknown numbers in a long gap, or among the first steps of a sequence."""
    is_edge = np.diff(line.is_known, prepend=True) | (steps == 0)
    runs = is_edge.cumsum()
    is_early = np.bincount(runs, steps < first_usual)[runs] > 0
    return np.asarray(~line.is_known & (is_early | (np.bincount(runs)[runs] > _LONGEST_BRIDGED)))


def _with_starts(variable: Variable, hidden: Collection[str]) -> Variable:
    """Each start depends on the parents that exist by then. One that the user wrote stays."""
    if not reach(variable) or not all(map(is_regression, variable.timing.start)):
        return variable
    lags = {
        parent: lag_of(parent)[1] for parent in variable.parents if base_of(parent) not in hidden
    }
    last = max(
        [lag for lag in lags.values() if lag < min(reach(variable), _MOST_STARTS)], default=0
    )
    blank = Variable(variable.name, variable.states, scale=variable.scale)
    starts = [
        unfitted(blank._replace(parents=tuple([p for p, lag in lags.items() if lag <= step])))
        for step in range(last + 1)
    ]
    return with_starts(variable, tuple(starts))


def _served(network: TemporalNetwork, steps: Integers) -> dict[str, Integers]:
    """The positions of the steps at which each version of a variable holds."""
    return {
        name: np.flatnonzero((steps >= start) & (steps < stop))
        for variable in network.variables
        for name, start, stop in steps_served(variable)
    }


class _AlongChain:
    """Forward-backward over the hidden variables, with every family as a reading of them.

    So the chain itself has equal chances throughout, and is planned only once.
    """

    def __init__(
        self, network: TemporalNetwork, stretch: Stretch, budget: Budget, names: Sequence[str]
    ) -> None:
        variables = []
        for variable in [network[name] for name in names if name in network]:
            earlier = [name for name in names if name not in network]
            parents = [name for name in earlier if base_of(name) == variable.name]
            size = len(variable.states)
            variables.append(
                Variable(
                    variable.name,
                    variable.states,
                    parents,
                    np.full([size] * (len(parents) + 1), 1 / size),
                    start=np.full(size, 1 / size) if parents else (),
                    static=variable.timing.static,
                )
            )
        chain = Network(variables, steps=1)
        assert isinstance(chain, TemporalNetwork)
        self._template = chain.template
        touched = list(map(chain.template.nodes.number, names))
        self._step = TimeSlice(chain, columns=[], wanted=(), budget=budget, touched=touched)
        self._stretch = Stretch(stretch.cells[:0], stretch.steps, stretch.firsts)
        budget.require_memory(
            _BYTES_PER_STATE * self._step.size * len(stretch.steps),
            f"EM on {len(stretch.steps):,} steps",
            "Raise {memory}.",
        )

    def __call__(self, likelihoods: Sequence[Likelihood]) -> tuple[list[Floats], Floats]:
        """The smoothed posterior over each likelihood's variables, and each step's log evidence.

        A `TimeSlice` wants the members of a scope in rising order, so the rows are reordered.
        """
        readings, orders = [], []
        for names, logs in likelihoods:
            nodes = np.array(list(map(self._template.nodes.number, names)))
            sizes = [self._template.graph.sizes[node] for node in nodes]
            orders.append(np.arange(len(logs)).reshape(sizes).transpose(nodes.argsort()).ravel())
            readings.append((tuple(sorted(nodes.tolist())), logs[orders[-1]]))
        scopes = list(dict.fromkeys(scope for scope, _ in readings))
        answers = beliefs(self._step, self._stretch._replace(readings=readings), scopes, True)
        by_scope = dict(zip(scopes, answers.posteriors))
        posteriors = [
            by_scope[scope][order.argsort()] for (scope, _), order in zip(readings, orders)
        ]
        return posteriors, answers.log_evidence
