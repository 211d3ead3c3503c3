"""`learn` over time: the search finds the arrows among lagged columns, and `fit` the numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.api import time
from bnq.api.fitting import fit
from bnq.data.cells import UnknownCells, is_bookkeeping
from bnq.data.dataset import Dataset
from bnq.errors import FileError, QueryError, listing, note
from bnq.learning.structure.causal_record import after_learning
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.searching import ArrowSearch, LearningOptions
from bnq.learning.variables.columns import CaseColumn, column_named
from bnq.learning.variables.cutting import cut, usual_bins
from bnq.model.distributions.regressions import unfitted
from bnq.model.factors import Floats
from bnq.model.names import Names
from bnq.model.network import Network, with_provenance
from bnq.model.provenance.fitted import Provenance
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, Deadline, current_deadline, format_seconds
from bnq.temporal.discovery.selection import LagSelection
from bnq.temporal.discovery.windows import (
    MOST_LAGS,
    Windows,
    constraints_over_time,
    windows_of,
    with_target_first,
)
from bnq.temporal.fitting import whole_log
from bnq.temporal.log import Log
from bnq.temporal.network import template_of
from bnq.temporal.template import lag_of
from bnq.temporal.timestamps.cycles import CYCLES
from bnq.temporal.timestamps.durations import duration_of

_SEARCH_SHARE = 0.4  # of the time that is left, since fitting with gaps is slow
_PARTS_OF_DATES = {"year", "quarter", "month", "week", "day", "hour", "minute", "second"}
_FEWEST_PAIRS = 10  # of neighbouring steps
_BYTES_PER_CELL = 48  # of the lagged columns, with the copies that the search makes


class LogOptions(NamedTuple):
    """The options of `learn` that say how a log is laid out, and how far back to look."""

    by: str | None
    step: str | None
    every: Any
    lags: int


def learn_from_log(
    data: Dataset,
    columns: list[CaseColumn],
    options: LearningOptions,
    log_options: LogOptions,
    find_column: Callable[[Names, str], int],
    budget: Budget,
) -> Network:
    """`learn` has read the `columns`, and lends its way to look a column up."""
    if log_options.lags > MOST_LAGS:
        raise QueryError(f"Arrows are learnt from at most {MOST_LAGS} steps back.", "Lower {lags}.")
    in_order = _without_dates(columns, data, log_options, options.target)
    columns = sorted(in_order, key=attrgetter("name"))  # so that their order does not matter
    columns = [_cut(column, options.bins, len(data)) for column in columns]
    as_read = _as_read(data, in_order, log_options)
    windows, cycles = _windows(as_read, columns, log_options, budget)
    columns += cycles
    names = Names([column.name for column in columns])

    find = partial(find_column, names)
    constraints = constraints_over_time(
        windows, find, options.require, options.forbid, options.tiers, options.max_parents
    )
    target = None if options.target is None else find(options.target)
    with Deadline(_SEARCH_SHARE * current_deadline().remaining()):
        learnt = _search_arrows(windows, constraints, target, options, budget)
    by_name = {
        column.name: _unfitted_variable(column, variable, node in windows.static, columns)
        for node, (column, variable) in enumerate(zip(columns, learnt))
    }
    variables = [by_name[column.name] for column in in_order]
    variables += [by_name[c.name] for c in cycles if any(c.name in v.parents for v in variables)]
    structure = with_provenance(_over_time(variables), Provenance(arrows="learnt"))
    fitted = fit(
        as_read,
        structure,
        by=log_options.by,
        step=log_options.step,
        every=log_options.every,
        seed=options.search.seed,
        **budget._asdict(),
    )
    provenance = (fitted.fitted or Provenance())._replace(
        command="learn", target="" if target is None else columns[target].name
    )
    provenance = after_learning(provenance, template_of(fitted), windows.names, constraints)
    return with_provenance(fitted, provenance)


def _without_dates(
    columns: list[CaseColumn], data: Dataset, options: LogOptions, target: str | None
) -> list[CaseColumn]:
    """Drops dates and their parts, since later rows would lie outside all that was learnt."""
    has_times = options.every is not None and duration_of(options.every).unit
    parts = _PARTS_OF_DATES - {str(target).casefold()} if has_times else set()
    dates = [c.name for c in columns if c.has_dates or c.name.casefold() in parts]
    if dates:
        note(
            f"Left out {listing(dates)}: over time, dates and their parts are not learnt from.",
            "Name the column that has the times of the rows with {step}.",
        )
    if not (kept := [column for column in columns if column.name not in dates]):
        raise FileError(f"{data.name} has no column to learn from but its times.")
    return kept


def _as_read(data: Dataset, columns: Sequence[CaseColumn], options: LogOptions) -> Dataset:
    """The cells as `learn` understood them, so that `fit` neither rereads nor warns of them."""
    cells = {
        title: data.table[position]
        for position, title in enumerate(data.columns)
        if is_bookkeeping(title)
        or position in [column_named(data, name) for name in (options.by, options.step) if name]
    }
    for column in columns:
        if column.numbers is None:
            codes = pa.array(column.codes.astype(np.int32), mask=column.codes == column.size)
            cells[column.name] = pa.DictionaryArray.from_arrays(codes, pa.array(column.states))
        else:
            cells[column.name] = pa.array(column.numbers, from_pandas=True)
    as_read = copy(data)
    as_read.table = pa.table(cells)
    return as_read


def _cut(column: CaseColumn, bins: int | None, rows: int) -> CaseColumn:
    """A measurement keeps its numbers beside its ranges, unless the user asked for ranges."""
    ranges = cut(column, bins or usual_bins(rows), None, is_capped=bool(bins))
    return ranges._replace(numbers=None if bins else column.numbers, finer=None)


def _windows(
    data: Dataset, columns: list[CaseColumn], options: LogOptions, budget: Budget
) -> tuple[Windows, list[CaseColumn]]:
    """The lagged columns, and the hour and weekday if the log's times show them."""
    budget.require_memory(
        _BYTES_PER_CELL * float(len(data)) * len(columns) * (options.lags + 1),
        f"Learning from {len(data):,} steps, each beside {options.lags:,} before it,",
        "Raise {memory}, or lower {lags}.",
    )
    # A `Log` needs a network, though here it only has to arrange the rows.
    first = columns[0]
    network = time.over_time(Network([first.variable((), _uniform(first))], steps=1))
    unknown = UnknownCells("missing")
    log = Log(network, data, options.by, options.step, None, unknown, budget, every=options.every)
    whole = whole_log(network, log)
    sequences, steps = whole.rows.sequences, whole.stretch.steps[whole.step_of_row]
    weights = None if (whole.weights == 1).all() else whole.weights[sequences]
    cycles, times = [], whole.rows.steps
    if log.clock and times is not None:
        cycles = [
            CaseColumn(name, cycle.states, cycle.states_at(times, log.clock.every))
            for name, cycle in CYCLES.items()
            if cycle.shows_in(times, log.clock.every) and name not in data.columns
        ]
    windows = windows_of([*columns, *cycles], sequences, steps, weights, options.lags)
    if (pairs := len(windows.columns[0].codes)) < _FEWEST_PAIRS:
        raise FileError(
            f"{data.name} has a row for the step before in only {pairs} of its {len(data):,} rows, "
            "which is too few to learn over time.",
            "Check {every} and {by}, or take the rows as separate cases with {lags:0}.",
        )
    return windows._replace(cycles=tuple([cycle.name for cycle in cycles])), cycles


def _search_arrows(
    windows: Windows,
    constraints: Constraints,
    target: int | None,
    options: LearningOptions,
    budget: Budget,
) -> list[Variable]:
    """The variables of a step. Only their parents, and how often those were found again, count."""
    if target is not None:
        constraints = with_target_first(constraints, target, windows.current)
    measured = [c.name for c in windows.columns[: windows.current] if c.numbers is not None]
    if measured and options.bootstrap:
        raise QueryError(
            f"Over time, arrows are looked for again only among states, and {measured[0]} is a "
            "number.",
            "Drop {bootstrap}, or cut the numbers into ranges with {bins}.",
        )
    ranges = [column._replace(numbers=None) for column in windows.columns]
    search = ArrowSearch(ranges, windows.weights, 1, True, options.search, constraints)
    variables, is_finished = search.variables(budget)
    if options.bootstrap:
        variables = search.resampled(variables, options.bootstrap, budget)
    if measured:
        names = windows.names
        start = [list(map(names.index, variable.parents)) for variable in variables]
        parents, is_finished = LagSelection(
            windows, constraints, target, options.search.seed
        ).parents(start, budget)
        variables = [
            variable._replace(parents=tuple([names[parent] for parent in chosen]))
            for variable, chosen in zip(variables, parents)
        ]
    if not is_finished:
        note(
            f"The time budget of {format_seconds(budget.seconds)} cut the search short. These are "
            "the best arrows so far.",
            "Raise {timeout}.",
        )
    return list(variables[: windows.current])


def _unfitted_variable(
    column: CaseColumn, learnt: Variable, is_static: bool, columns: Sequence[CaseColumn]
) -> Variable:
    """The variable with the parents that were learnt, and with numbers still to be fitted."""
    sizes = {other.name: other.size for other in columns}

    def with_parents(parents: Sequence[str], **timing: Any) -> Variable:
        if column.numbers is not None:
            assert column.scale is not None
            scale = column.scale._replace(means=(), is_whole=False)
            return unfitted(Variable(column.name, column.states, parents, scale=scale, **timing))
        shape = [sizes[lag_of(parent)[0]] for parent in parents]
        table = np.full([*shape, column.size], 1 / column.size)
        return Variable(column.name, column.states, parents, table, scale=column.scale, **timing)

    same_step = [parent for parent in learnt.parents if not lag_of(parent)[1]]
    start = (with_parents(same_step),) if len(same_step) < len(learnt.parents) else ()
    variable = with_parents(learnt.parents, start=start, static=is_static)
    found_again = learnt.notes.learnt.found_again
    return variable.with_learnt(variable.notes.learnt._replace(found_again=found_again))


def _uniform(column: CaseColumn) -> Floats:
    return np.full(column.size, 1 / column.size)


def _over_time(variables: list[Variable]) -> Network:
    """With no arrow from the past, only a number of steps marks a network as one over time."""
    network = Network(variables)
    return network.replace(steps=1) if time.is_plain(network) else network
