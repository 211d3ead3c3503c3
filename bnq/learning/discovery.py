"""From a raw table to a network: its states, its ranges, its arrows and its tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from operator import attrgetter
from os import PathLike
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from bnq.data.cells import UnknownCells
from bnq.data.dataset import Dataset, as_dataset
from bnq.data.opening import on_sheet
from bnq.errors import FileError, QueryError, listing, note, suggestion
from bnq.learning.imputing import Imputer, smoothed
from bnq.learning.provenance import recorded
from bnq.learning.room import read_within_memory, require_room
from bnq.learning.structure.bootstrap import with_found_again
from bnq.learning.structure.constraints import Constraints, Pairs, constraints_on
from bnq.learning.structure.equivalence import settled_arrows
from bnq.learning.structure.scores import SCORES, Sample, members
from bnq.learning.structure.search import best_arrows
from bnq.learning.variables.columns import (
    FEW_NUMBERS,
    Column,
    column_named,
    read_columns,
    usable,
    weights_of,
    with_finer_ranges,
)
from bnq.learning.variables.cutting import (
    cut,
    grouped,
    groups_of,
    spelt_out,
    telling_edges,
    usual_bins,
)
from bnq.model.factors import Floats
from bnq.model.fitted import Provenance
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, Deadline, Progress, format_seconds, make_budget, whole_number

_SEARCH_SHARE = 0.7  # of the time that is left, which leaves some for the tables
_MOST_CLASSES = 20  # numbers in a target that are not cut
_FILLINGS = 20
_MOST_ENTRIES = 2_000_000  # of one table, with its pooled values spelt out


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
    feature's `worth`. The rest is as for `Engine`.
    """
    if score not in SCORES:
        raise QueryError(f"There is no score {score!r}. {suggestion(str(score), SCORES)}")
    bins = bins if bins is None else whole_number("bins", bins, least=2)
    effort, seed = whole_number("effort", effort, least=0), whole_number("seed", seed, least=0)
    bootstrap = whole_number("bootstrap", bootstrap, least=0)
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
    weights, in_order = weights_of(data), _columns(data, target, ignore, bins, unknown)
    pa.default_memory_pool().release_unused()  # Arrow would keep what parsing took.
    with deadline:
        columns = sorted(in_order, key=attrgetter("name"))  # so that their order does not matter
        names = [column.name for column in columns]
        find = partial(_find, Names(names), data)
        constraints = constraints_on(names, find, require, forbid, tiers, max_parents)
        goal = None if target is None else find(target)
        rows = len(data) if weights is None else weights.sum()
        with Deadline(_SEARCH_SHARE * deadline.remaining()):
            if goal is not None:
                columns[goal] = cut(
                    columns[goal], bins or usual_bins(rows), weights, is_capped=bool(bins)
                )
            learner: _Learner
            provenance = _provenance(names, goal, constraints)
            if goal is not None:
                from bnq.learning.classifier.cases import cut_for_target
                from bnq.learning.classifier.network import Classifier

                labelled = cut_for_target(columns, goal, weights, bins)
                learner = Classifier(labelled, constraints, seed, held_bytes)
                provenance = learner.described(provenance)
            else:
                learner = _Searcher(
                    columns,
                    goal,
                    weights,
                    bins or usual_bins(rows),
                    bool(bins),
                    constraints,
                    _Settings(score, effort, seed),
                )
            variables, is_whole = learner.variables(budget)
            if bootstrap:
                variables = learner.resampled(variables, bootstrap, budget)
        if not is_whole:
            note(
                f"The time budget of {format_seconds(deadline.seconds)} cut the search short. This "
                "is the best network so far.",
                "Raise {timeout}.",
            )
    budget.report("Learning", 1, 1)
    by_name = {variable.name: variable for variable in variables}
    of_columns = [by_name.pop(column.name) for column in in_order]
    return recorded(Network([*of_columns, *by_name.values()]), provenance)


def settled_directions(
    network: Network,
    require: Pairs = (),
    forbid: Pairs = (),
    tiers: Iterable[str | Sequence[str]] = (),
) -> set[tuple[int, int]]:
    """The arrows that the cases, or these constraints, would not have the other way round."""
    names = network.nodes.names.names
    constraints = constraints_on(names, network.nodes.number, require, forbid, tiers, None)
    parents = list(map(network.nodes.parents_of, range(len(names))))
    return settled_arrows(parents, constraints.fixes_direction)


def _columns(
    data: Dataset, target: str | None, ignore: str | Sequence[str], bins: int | None, unknown: str
) -> list[Column]:
    ignored = [
        column_named(data, name) for name in ([ignore] if isinstance(ignore, str) else ignore)
    ]
    goal, tally = target and column_named(data, target), UnknownCells(unknown)
    columns = read_columns(
        data,
        ignored,
        tally,
        lambda n, whole: _MOST_CLASSES if n == goal and whole and not bins else bins or FEW_NUMBERS,
    )
    tally.report()
    columns = [c._replace(flaw="only one value") if c.size == 1 else c for c in columns]
    if not (kept := usable(columns)):
        raise FileError(
            f"{data.name} has no column to learn from. One needs a few repeated values, or numbers."
        )
    return kept


def _find(names: Names, data: Dataset, name: str) -> int:
    if (found := names.find(str(name))) is None:
        column_named(data, name)
        raise QueryError(
            f"The column {name} is left out, so it can be no target and have no arrow."
        )
    return found


def _provenance(names: list[str], goal: int | None, constraints: Constraints) -> Provenance:
    if goal is None:
        return Provenance("learn")
    is_directed_by_user = all(
        constraints.fixes_direction(node, goal) or constraints.fixes_direction(goal, node)
        for node in range(len(names))
    )
    return Provenance(
        "learn",
        target=names[goal],
        features=(*names[:goal], *names[goal + 1 :]),
        purpose="" if is_directed_by_user else "prediction",
    )


class _Settings(NamedTuple):
    score: str
    effort: int
    seed: int


class _Searcher:
    def __init__(
        self,
        columns: list[Column],
        goal: int | None,
        weights: Floats | None,
        bins: int,
        is_capped: bool,
        constraints: Constraints,
        settings: _Settings,
    ) -> None:
        edges = [
            [] if goal is None else telling_edges(c, columns[goal], weights)[: bins - 1]
            for c in columns
        ]
        self._columns = [
            cut(c, 1 if column_edges else bins, weights, column_edges, is_capped=is_capped)
            for c, column_edges in zip(columns, edges)
        ]
        self._groups = [groups_of(column, weights) for column in self._columns]
        self._imputer = Imputer(grouped(self._columns, self._groups, weights), settings.seed)
        self.constraints, self._settings, self._weights = constraints, settings, weights
        self.sample = self._imputer.sample
        for column, parents in zip(self._columns, constraints.required):
            if prod(self._columns[n].size for n in members(parents)) * column.size > _MOST_ENTRIES:
                raise QueryError(
                    f"The table of {column.name} would have more than {_MOST_ENTRIES:,} numbers. "
                    "Require fewer parents."
                )

    def arrows(self, sample: Sample, seed: int) -> list[list[int]]:
        score, effort, _ = self._settings
        return list(
            map(
                members,
                best_arrows(sample, score, self.constraints, effort, seed, None, Budget())[0],
            )
        )

    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        (score, effort, seed), imputer, found = self._settings, self._imputer, None
        # Arrows and fillings improve each other in turn.
        for its in [*[0] * (3 if imputer.share > 0.02 else int(imputer.share > 0)), effort]:
            found, is_whole = best_arrows(
                self.sample, score, self.constraints, its, seed, None if its else found, budget
            )
            parents = [self._affordable(node, members(above)) for node, above in enumerate(found)]
            if not is_whole:
                break
            imputer.redraw(parents)
        columns, groups, variables = self._columns, self._groups, []
        for node, (above, counts) in enumerate(zip(parents, imputer.counts(parents, _FILLINGS))):
            own = columns[node].counts(self._weights) + 1e-9
            table = spelt_out(smoothed(counts), [groups[n] for n in (*above, node)], own)
            variables.append(columns[node].variable([columns[n].name for n in above], table))
        if pooled := [
            f"{c.size - its.max()} of {c.name}"
            for c, its in zip(columns, groups)
            if c.size > its.max() + 1
        ]:
            note(
                "Pooled rare values, which keep their states and share their rows: "
                f"{listing(pooled)}."
            )
        return with_finer_ranges(variables, columns), is_whole

    def resampled(self, variables: list[Variable], count: int, budget: Budget) -> list[Variable]:
        return with_found_again(self, variables, count, self._settings.seed, budget)

    def _affordable(self, node: int, parents: list[int]) -> list[int]:
        """The search sees pooled values as one, but the table has a row for each."""
        sizes, required = (
            [column.size for column in self._columns],
            self.constraints.required[node],
        )
        while prod(sizes[n] for n in (*parents, node)) > _MOST_ENTRIES:
            parents.remove(max(parents, key=lambda n: (not required >> n & 1, sizes[n])))
        return parents
