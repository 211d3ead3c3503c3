"""The first filter that can follow a log with numbers: by tables, Kalman's, or by particles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnq.errors import BudgetError, QueryError
from bnq.methods import Settings
from bnq.model.factors import Integers, Scope
from bnq.model.programs.forms import NotExactError
from bnq.numeric.question import explained
from bnq.query.assumptions import spread_clauses
from bnq.runtime.budget import Budget
from bnq.temporal.filters.answers import Filter, Tracked
from bnq.temporal.filters.known import Known, RecentFindings
from bnq.temporal.filters.readings import Readings
from bnq.temporal.filters.slices import Slice
from bnq.temporal.filters.tables import TableFilter
from bnq.temporal.log import Log
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.passes import Stretch
from bnq.temporal.template import lag_of

_EXACT_MODELS = (
    "that needs hidden states with readings, or hidden normal numbers that are only added and "
    "scaled"
)


class Choice(NamedTuple):
    """The filter that was chosen, and what the user is told of it."""

    filter: Filter
    method: str  # as a heading names it
    is_exact: bool
    used: Sequence[int]  # the variables that bear on the answers
    assumes: list[str]


def choose(
    network: TemporalNetwork,
    log: Log,
    first_steps: Stretch,
    is_ahead: Integers,
    targets: Scope,
    budget: Budget,
    smooth: bool,
    path: Scope | None,
    settings: Settings,
) -> Choice:
    """The `first_steps` has the log's first steps, and shows which findings there will be."""
    if network.template.nodes.bounded:
        variable = network.template.nodes.bounded[0]
        raise BudgetError(
            f"The `bounds` of {variable.name} discard whole sequences, so each step would depend "
            "on those to come.",
            "Write `outside: dropped` in their place, or ask about a few steps with `bnq query`.",
        )
    time_slice = Slice(network, [*log.columns, *targets, *(path or ())])
    log.require_decisions(time_slice.nodes, first_steps)
    known = RecentFindings(time_slice, log).known(first_steps, np.arange(len(first_steps.firsts)))
    known = known._replace(is_ahead=is_ahead).examples()
    memory, culprit = RecentFindings(time_slice, log), ""
    with explained():
        if settings.exact is not False:
            try:
                readings = _readings_of(time_slice, memory, known, targets)
            except NotExactError as error:
                culprit = error.args[0]
            else:
                if path and not smooth:
                    _require_states(network, targets)
                tables = TableFilter(
                    network, log, targets, budget, smooth, path, (readings, memory)
                )
                spread = {*readings.spread, *_spread_in_tables(time_slice, readings)}
                assumes = spread_clauses(network, spread)
                return Choice(tables, "exact", True, time_slice.nodes, assumes)
            if path:
                raise BudgetError(
                    f"A most probable path is over states, and here the hidden number of {culprit} "
                    "links the steps. In a linear Gaussian model the smoothed means are that path.",
                    "Drop {path}.",
                )
            from bnq.temporal.filters.kalman import KalmanFilter

            try:
                kalman = KalmanFilter(time_slice, memory, targets, smooth)
                kalman.require_linear(known)
                return Choice(kalman, "exact, by Kalman's filter", True, time_slice.nodes, [])
            except NotExactError as error:
                culprit = lag_of(error.args[0])[0] or culprit
        _require_simulation(culprit, smooth or bool(path), settings)
        from bnq.temporal.filters.particles import ParticleFilter

        seed = settings.seed or 0
        particle_filter = ParticleFilter(time_slice, memory, targets, budget, settings.n, seed)
    method = f"estimated from {particle_filter.particles:,} particles, seed {seed}"
    return Choice(
        particle_filter,
        method,
        False,
        time_slice.nodes,
        spread_clauses(network, particle_filter.spread),
    )


def follow_or_refuse(chosen: Filter, stretch: Stretch, sequences: Integers) -> Tracked:
    """Later rows may lack a number that the first ones, by which the filter was chosen, all had."""
    try:
        with explained():
            return chosen.follow(stretch, sequences)
    except NotExactError as error:
        raise BudgetError(
            f"The first rows could be followed exactly, but in later ones {error.args[0]} cannot: "
            f"{_EXACT_MODELS}.",
            "Fill in the numbers that those rows lack, or use {method:simulation}.",
        ) from None


def _readings_of(
    time_slice: Slice, memory: RecentFindings, known: Known, targets: Scope
) -> Readings:
    """Raises `NotExactError` if a number that these steps leave hidden is beyond them."""
    names = [time_slice.network.variables[node].name for node in targets]
    readings = Readings(time_slice, memory.numbered, names)
    readings.likelihoods(known)
    return readings


def _spread_in_tables(time_slice: Slice, readings: Readings) -> list[str]:
    """The variables whose value some table takes to be spread within its range."""
    return [
        lag_of(parent)[0]
        for name in set(time_slice.names) - readings.apart
        for version in time_slice.versions(name)
        for parent in (version.distribution.spread if version.distribution else ())
    ]


def _require_states(network: TemporalNetwork, targets: Scope) -> None:
    for variable in [network.variables[node] for node in targets]:
        if not variable.states:
            raise QueryError(
                f"A most probable path is over states, and {variable.name} has none.",
                "Add {smooth} for its mean.",
            )


def _require_simulation(culprit: str, uses_later_rows: bool, settings: Settings) -> None:
    """Refuses, unless particles may and can give what was asked for."""
    reason = f"{culprit or 'This model'} cannot be followed exactly: {_EXACT_MODELS}."
    if settings.exact:
        raise BudgetError(reason, "Drop {method}, to have it simulated with an error bar.")
    if uses_later_rows:
        raise BudgetError(
            f"{reason if culprit else ''} Particles use only the rows so far, and so give no "
            "smoothing and no path.".lstrip(),
            "Only filter, or for a short log ask `bnq query`, as in E(X@3 | Z@0=2, Z@1=5).",
        )
