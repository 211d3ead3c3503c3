"""Learning a network's tables from cases: by counting, or by EM where cells are missing."""

import os
from collections.abc import Sequence
from numbers import Real
from typing import Any

from bnq.api import time
from bnq.data.cells import UnknownCells
from bnq.data.dataset import as_dataset
from bnq.data.features import is_classifier
from bnq.data.opening import on_sheet
from bnq.errors import FileError, QueryError, listing, note
from bnq.learning.estimation import Estimate, Prior
from bnq.learning.provenance import Survey, recorded
from bnq.learning.tallying import tally_classifier
from bnq.learning.variables.columns import (
    FEW_NUMBERS,
    Column,
    cases_per_row,
    column_named,
    read_column,
    weights_of,
    with_finer_ranges,
)
from bnq.learning.variables.cutting import cut, usual_bins
from bnq.model.fitted import Provenance
from bnq.model.network import Network, Unfinished, require_direction
from bnq.query.name_lists import nodes_named
from bnq.runtime.budget import Budget, Deadline, Progress, make_budget, whole_number

DEFAULT_ITERATIONS = 1000


def fit(
    cases: Any,
    network: Network | str | os.PathLike[str] | None = None,
    *,
    naive_bayes: str | None = None,
    pseudo_count: float | None = None,
    prior_weight: float | None = None,
    keep: str | Sequence[str] = (),
    by: str | None = None,
    step: str | None = None,
    iterations: int = DEFAULT_ITERATIONS,
    seed: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    unknown: str = "error",
    memory: int | str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Network:
    """Learn the tables of `network`, or a classifier for the column `naive_bayes`.

    `cases` is a pyarrow Table, a data frame, a dict of columns or the path of a file. Each entry
    of each table starts with `pseudo_count` cases, 1 by default, or else each row of the network's
    own counts as `prior_weight` cases. The tables in `keep` stay, and so does each 0 that no case
    contradicts. Where cells are missing, EM takes up to `iterations` steps from a start that `seed`
    settles. A classifier from `learn` is instead fitted as one logistic model again, unless
    `pseudo_count`, `prior_weight` or `keep` is given.

    For a network over time, the rows are steps, and `by` and `step` are as for
    `Engine.track`. The rest is as for `Engine`.
    """
    if (network is None) == (naive_bayes is None):
        raise QueryError("Give the structure in one way: either a network or a naive Bayes column.")
    for what, value in (("pseudo-count", pseudo_count), ("prior weight", prior_weight)):
        if value is not None and not (isinstance(value, Real) and 0 <= value < 1e300):
            raise QueryError(f"The {what} must be a number, 0 or more, not {value!r}.")
    if prior_weight is not None and (pseudo_count is not None or network is None):
        raise QueryError(
            "There are two priors.",
            "Drop {prior_weight}, which needs {network} and rules out {pseudo_count}.",
        )
    iterations, seed = whole_number("iterations", iterations), whole_number("seed", seed, least=0)
    cases = on_sheet(cases, sheet)
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    with Deadline(budget.timeout):
        tally = UnknownCells(unknown)
        if network is None:
            data = as_dataset(cases, encoding, budget, [naive_bayes])
            model = None
            tallies, columns = tally_classifier(data, str(naive_bayes), tally, budget)
        else:
            model, cases, columns = structure_for(network, cases, encoding, unknown, budget)
            if not any(variable.row_groups() for variable in model.variables):
                raise QueryError(
                    "This network has no table to learn, and formulas stay as they are. Give a "
                    "variable `states` or `ranges` and no formula."
                )
            fixed = nodes_named(model, keep)
            uses_own_tables = bool(fixed) or prior_weight is not None
            if pseudo_count is None and _fits_as_classifier(model, uses_own_tables, by or step):
                from bnq.learning.classifier.refitting import refitted

                data, survey = as_dataset(cases, encoding, budget, model), Survey()
                fitted = refitted(model, data, tally, survey, seed, budget)
                tally.report()
                return recorded(fitted, _with_purpose(Provenance("fit"), model, None), survey)
            tallies = time.tallies_for(model, cases, by, step, encoding, tally, budget, fixed)
        tally.report()
        budget.report("Reading", 1, 1)
        prior = (
            Prior(0, prior_weight)
            if prior_weight is not None
            else Prior(1 if pseudo_count is None else pseudo_count, 0)
        )
        model = model or tallies.parameters.network
        kept = time.tables_of(model, nodes_named(model, keep))
        hidden = [v for node, v in enumerate(model.variables) if node not in tallies.seen]
        if names := listing(v.name for v in hidden if not v.gives_number):
            note(f"No case has a value for {names}, so any numbers learnt there are indirect.")
        fitted = Estimate(tallies, prior, kept).network(iterations, seed, budget)
        # A utility's table, or a table over time, has a row for each range as it was cut.
        if columns and time.is_plain(model) and not fitted.utilities:
            fitted = fitted.replace(variables=with_finer_ranges(fitted.variables, columns))
        provenance = Provenance("fit", hidden=tuple([variable.name for variable in hidden]))
        provenance = _with_purpose(provenance, model, naive_bayes)
        return time.with_fitted(model, recorded(fitted, provenance))


def _fits_as_classifier(network: Network, uses_own_tables: bool, log_column: str | None) -> bool:
    if network.fitted is None or network.fitted.kind != "classifier":
        return False
    if is_classifier(network) and time.is_plain(network) and not (uses_own_tables or log_column):
        return True
    note(
        "This classifier's tables are counted one by one, which predicts less well. They are "
        "fitted as one model only if all are learnt afresh, and no variable has been added."
    )
    return False


def _with_purpose(
    provenance: Provenance, structure: Network, naive_bayes: str | None
) -> Provenance:
    """New numbers do not change what a network's arrows were chosen for."""
    if naive_bayes:
        return provenance._replace(target=structure.variables[0].name, purpose="prediction")
    if structure.fitted is None:
        return provenance
    kept = ("target", "features", "gaps", "kind", "purpose")
    return provenance._replace(**{field: getattr(structure.fitted, field) for field in kept})


def structure_for(
    network: Any, cases: Any, encoding: str | None, unknown: str, budget: Budget
) -> tuple[Network, Any, list[Column]]:
    """Also the cases, which are read first if the file leaves out some variable's states.

    The columns are those that gave a variable its states.
    """
    columns: list[Column] = []

    def states_for(name: str) -> Column:
        nonlocal cases
        cases = as_dataset(cases, encoding, budget, [name])
        position, repeats = column_named(cases, name), cases_per_row(cases)
        column = read_column(cases, position, UnknownCells(unknown), lambda _: FEW_NUMBERS, repeats)
        if column.flaw and not column.states:
            raise FileError(f"{cases.name}: The column {name} is {column.flaw}. Give its `states`.")
        weights = weights_of(cases)
        bins = usual_bins(len(cases) if weights is None else weights.sum())
        columns.append(cut(column, bins, weights)._replace(name=name))
        return columns[-1]

    if isinstance(network, str | os.PathLike):
        from bnq.formats import load_structure

        network = load_structure(network, encoding=encoding, states_for=states_for)
    if not isinstance(network, Network):
        raise QueryError(f"The structure is a Network or a path, not {type(network).__name__}.")
    if isinstance(network, Unfinished):
        network = network.with_states(states_for)
    require_direction(network, "Fitting")
    return network, cases, columns
