"""From a raw table to a network: its states, its ranges, its arrows and its tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from operator import attrgetter
from os import PathLike
from typing import Any, Protocol

import pyarrow as pa

from bnq.data.cells import SEQUENCE, STEP, UnknownCells
from bnq.data.dataset import Dataset, as_dataset
from bnq.data.opening import on_sheet
from bnq.errors import FileError, QueryError, note, suggestion
from bnq.learning.provenance import Survey, options_given, recorded
from bnq.learning.room import read_within_memory, require_room
from bnq.learning.structure.causal_record import after_learning
from bnq.learning.structure.constraints import Constraints, Pairs, constraints_on, nodes_by_tier
from bnq.learning.structure.learner import StructureLearner
from bnq.learning.structure.scores import SCORES
from bnq.learning.structure.searching import ArrowSearch, LearningOptions, SearchSettings
from bnq.learning.variables.columns import FEW_NUMBERS, CaseColumn, column_named, weights_of
from bnq.learning.variables.cutting import (
    cut,
    usual_bins,
)
from bnq.learning.variables.reading import read_columns, usable
from bnq.model.names import Names
from bnq.model.network import Network, with_provenance
from bnq.model.provenance.fitted import Provenance
from bnq.model.variables import Variable
from bnq.runtime.budget import (
    Budget,
    Deadline,
    Progress,
    current_deadline,
    format_seconds,
    make_budget,
    whole_number,
)

_SEARCH_SHARE = 0.7  # of the time that is left, which leaves some for the tables
_MOST_CLASSES = 20  # numbers in a target that are not cut


class _Learner(Protocol):
    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        """Also whether the deadline let it finish."""

    def resampled(self, variables: list[Variable], count: int, budget: Budget) -> list[Variable]:
        """The variables, with what `count` resamples say of them."""


def learn(
    cases: Any,
    target: str | None = None,
    *,
    require: Pairs = (),
    forbid: Pairs = (),
    tiers: Iterable[str | Sequence[str]] = (),
    max_parents: int | None = None,
    ignore: str | Sequence[str] = (),
    bins: int | None = None,
    score: str = "bic",
    effort: int = 1,
    bootstrap: int = 0,
    by: str | None = None,
    step: str | None = None,
    every: str | float | timedelta | None = None,
    lags: int | None = None,
    seed: int = 0,
    unknown: str = "error",
    sheet: str | None = None,
    encoding: str | None = None,
    memory: int | str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Network:
    """A network for a table: a path, a data frame, an Arrow table or a dict of columns.

    With a `target`, it is made to predict that column. `require` and `forbid` are lists of arrows,
    such as [("A", "B")], and no arrow leads into an earlier one of the `tiers`. `bootstrap` is a
    number of resamples, in which to look for each arrow again or, for a classifier, to measure each
    feature's `worth`. With `by`, `step` or `every`, which are as for `Engine.track`, the rows are a
    log, and arrows may reach `lags` steps back. The rest is as for `Engine`.
    """
    if score not in SCORES:
        raise QueryError(f"There is no score {score!r}. {suggestion(str(score), SCORES)}")
    bins = bins if bins is None else whole_number("bins", bins, least=2)
    effort, seed = whole_number("effort", effort, least=0), whole_number("seed", seed, least=0)
    bootstrap = whole_number("bootstrap", bootstrap, least=0)
    require, forbid, tiers = map(_listed, (require, forbid, tiers))
    recorded_options = options_given(
        learn,
        require=require,
        forbid=forbid,
        tiers=tiers,
        max_parents=max_parents,
        ignore=ignore,
        bins=bins,
        score=score,
        effort=effort,
        bootstrap=bootstrap,
        by=by,
        lags=lags,
        seed=seed,
        unknown=unknown,
    )
    cases = on_sheet(cases, sheet)
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    # The clock runs from here, but cannot stop the reading: without it there is no network to give.
    deadline = Deadline(budget.seconds)
    is_our_copy = isinstance(cases, str | PathLike | Dataset)
    if is_our_copy:
        data = read_within_memory(cases, target, encoding, budget)
    else:
        data = as_dataset(cases, encoding, budget, [target] if target else [])
    held_bytes = require_room(data, is_our_copy, target, budget)
    lags = _lags(data, lags, by, step, every)
    ignore = [*([ignore] if isinstance(ignore, str) else ignore), *filter(None, (by, step))]
    columns = _usable_columns(data, target, ignore, bins, unknown)
    pa.default_memory_pool().release_unused()  # Arrow would keep what parsing took.
    settings, find = SearchSettings(score, effort, seed), partial(_position_of, data=data)
    options = LearningOptions(
        target, require, forbid, tiers, max_parents, bins, bootstrap, settings
    )
    with deadline:
        if lags:
            from bnq.api.learning_from_logs import LogOptions, learn_from_log

            log_options = LogOptions(by, step, every, lags)
            network = learn_from_log(data, columns, options, log_options, find, budget)
        else:
            network = _from_cases(data, columns, options, held_bytes, budget)
    budget.report("Learning", 1, 1)
    return with_provenance(
        network, network.fitted and network.fitted._replace(options=recorded_options)
    )


def _listed(items: Any) -> Any:
    """An iterator can be read only once. Anything else is checked where it is used."""
    return list(items) if isinstance(items, Iterator) else items


def _from_cases(
    data: Dataset,
    in_order: list[CaseColumn],
    options: LearningOptions,
    held_bytes: int,
    budget: Budget,
) -> Network:
    """For rows that are separate cases."""
    target, require, forbid, tiers, max_parents, bins, bootstrap, settings = options
    columns = sorted(in_order, key=attrgetter("name"))  # so that their order does not matter
    names, weights, deadline = [c.name for c in columns], weights_of(data), current_deadline()
    find = partial(_position_of, Names(names), data=data)
    constraints = constraints_on(names, find, require, forbid, tiers, max_parents)
    goal, provenance = None if target is None else find(target), Provenance("learn")
    if goal is not None:
        features = (*names[:goal], *names[goal + 1 :])
        provenance = provenance._replace(target=names[goal], features=features)
    count = bins or usual_bins(len(data) if weights is None else weights.sum())
    search = partial(ArrowSearch, columns, weights, count, bool(bins), settings)
    with Deadline(_SEARCH_SHARE * deadline.remaining()):
        learner: _Learner
        if goal is None:
            tier_nodes = nodes_by_tier(names, find, tiers)
            measurements = [] if bins else _measurements(columns)
            learner = StructureLearner(search(constraints), tier_nodes, measurements, settings.seed)
        elif not bins and _can_regress(columns, goal, constraints):
            from bnq.learning.numbers.target import Regressor, gaps_telling_of, with_gap_features

            gaps = gaps_telling_of(columns, goal, weights)
            named_gaps = [(names[feature], companion.name) for feature, companion in gaps.items()]
            provenance = provenance._replace(gaps=tuple(named_gaps))
            columns += gaps.values()  # The search sees these too.
            extended = with_gap_features(constraints, list(gaps))
            learner = Regressor(columns, goal, weights, extended, search, settings.seed)
        else:
            from bnq.learning.classifier.cases import cut_for_target
            from bnq.learning.classifier.network import Classifier

            columns[goal] = cut(columns[goal], count, weights, is_capped=bool(bins))
            labelled = cut_for_target(columns, goal, weights, bins)
            learner = Classifier(labelled, constraints, settings.seed, held_bytes)
            provenance = learner.described(provenance)
        variables, is_whole = learner.variables(budget)
    if isinstance(learner, StructureLearner):
        omitted = [(names[parent], names[child]) for parent, child in learner.omitted_arrows]
        provenance = provenance._replace(omitted_arrows=tuple(omitted))
        if measurements:
            from bnq.learning.structure.regressed import with_causal_regressions

            variables = with_causal_regressions(
                variables, learner.regression_parents, columns, weights, settings.seed
            )
            is_whole = is_whole and deadline.remaining() > 0
    if bootstrap:
        with Deadline(_SEARCH_SHARE * deadline.remaining()):
            variables = learner.resampled(variables, bootstrap, budget)
    if not is_whole:
        note(
            f"The time budget of {format_seconds(deadline.seconds)} cut the search short. This "
            "is the best network so far.",
            "Raise {timeout}.",
        )
    by_name = {variable.name: variable for variable in variables}
    of_columns = [by_name.pop(column.name) for column in in_order]
    network = Network([*of_columns, *by_name.values()])
    provenance = after_learning(provenance, network, names, constraints)
    return recorded(network, provenance, Survey.of_columns(in_order, len(data)))


def _lags(data: Dataset, lags: int | None, *log_options: object) -> int:
    """How many steps back an arrow may reach. With 0, the rows are separate cases."""
    if lags is not None:
        return whole_number("lags", lags, least=0)
    is_log = any(Names(data.columns).find(title) is not None for title in (SEQUENCE, STEP))
    return int(is_log or any(option is not None for option in log_options))


def _usable_columns(
    data: Dataset, target: str | None, ignore: str | Sequence[str], bins: int | None, unknown: str
) -> list[CaseColumn]:
    """The columns to learn from. A note names those that are left out."""
    ignored = [
        column_named(data, name) for name in ([ignore] if isinstance(ignore, str) else ignore)
    ]
    goal, tally = target and column_named(data, target), UnknownCells(unknown)

    def most_states(position: int, is_whole: bool) -> float:
        if position == goal and is_whole and not bins:
            return _MOST_CLASSES
        return bins or FEW_NUMBERS

    columns = read_columns(data, ignored, tally, most_states)
    tally.report()
    columns = [c._replace(flaw="only one value") if c.size == 1 else c for c in columns]
    if not (kept := usable(columns)):
        raise FileError(
            f"{data.name} has no column to learn from. One needs a few repeated values, or numbers."
        )
    return kept


def _measurements(columns: list[CaseColumn]) -> list[int]:
    """The positions of the columns that could be regressions."""
    if all(column.numbers is None for column in columns):
        return []  # The import would only cost time.
    from bnq.learning.numbers.children import is_measurement

    return [node for node, column in enumerate(columns) if is_measurement(column)]


def _can_regress(columns: list[CaseColumn], goal: int, constraints: Constraints) -> bool:
    """Whether the target is a measurement that may have parents."""
    if columns[goal].numbers is None:
        return False
    from bnq.learning.numbers.children import is_measurement
    from bnq.learning.numbers.target import predictors_of

    may_have_parents = not columns[1:] or bool(predictors_of(goal, constraints))
    return is_measurement(columns[goal]) and may_have_parents


def _position_of(names: Names, name: str, data: Dataset) -> int:
    if (position := names.find(str(name))) is None:
        column_named(data, name)
        raise QueryError(
            f"The column {name} is left out, so it can be no target and have no arrow."
        )
    return position
