"""Learning a network's tables from cases: by counting, or by EM where cells are missing."""

import os
from collections.abc import Sequence
from datetime import timedelta
from numbers import Real
from typing import Any

from bnq.api import time
from bnq.data.cells import UnknownCells
from bnq.data.dataset import as_dataset
from bnq.data.features import is_classifier
from bnq.data.opening import on_sheet
from bnq.errors import FileError, QueryError, listing, note
from bnq.learning.em import Expectation
from bnq.learning.estimation import Estimate
from bnq.learning.provenance import Survey, recorded
from bnq.learning.structure.causal_record import after_fitting
from bnq.learning.structure.misfit import with_too_few_states
from bnq.learning.tables.priors import Prior
from bnq.learning.tallying import tally_classifier
from bnq.learning.variables.columns import (
    FEW_NUMBERS,
    Column,
    cases_per_row,
    column_named,
    read_column,
    weights_of,
)
from bnq.learning.variables.cutting import cut, usual_bins
from bnq.learning.variables.refining import refined_template
from bnq.model.distributions.regressions import is_regression, is_unfitted
from bnq.model.fitted import Provenance
from bnq.model.names import Names
from bnq.model.network import Network, Unfinished, require_direction, with_parts
from bnq.model.scales import Scale
from bnq.model.variables import Domain
from bnq.query.name_lists import nodes_named
from bnq.runtime.budget import Budget, Deadline, Progress, make_budget, whole_number
from bnq.temporal.network import template_of
from bnq.temporal.template import base_of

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
    every: str | float | timedelta | None = None,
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

    `cases` is a pyarrow Table, a data frame, a dict of columns or the path of a file. Each row
    of each table is drawn toward a smooth model of its parents, by as much as the cases bear.
    Instead, each entry may start with `pseudo_count` cases, or each row of the network's own
    numbers may count as `prior_weight` cases. The tables in `keep` stay, and so does each 0 that no
    case contradicts. A classifier from `learn` is by default fitted as one logistic model again.

    Where cells are missing, EM takes up to `iterations` steps from a start that `seed`
    settles. For a network over time, the rows are steps, and `by`, `step` and `every` are as for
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
        tally, regressions, written = UnknownCells(unknown), None, keep
        is_default = pseudo_count is None and prior_weight is None
        prior = None if is_default else Prior(pseudo_count or 0, prior_weight or 0)
        if network is None:
            data = as_dataset(cases, encoding, budget, [naive_bayes])
            model = None
            tallies, columns = tally_classifier(data, str(naive_bayes), tally, budget)
            structure = tallies.parameters.network
        else:
            model, cases, columns = structure_for(network, cases, encoding, unknown, budget)
            structure = model
            if any(map(is_regression, model.variables)):
                cases = as_dataset(cases, encoding, budget, model)
            if numeric_children := regressions_to_learn(model, cases, keep):
                from bnq.api.regressing import Regressions

                regressions = Regressions(
                    model,
                    numeric_children,
                    cases,
                    nodes_named(model, keep),
                    {"by": by, "step": step, "every": every},
                    unknown,
                    prior,
                    iterations,
                    seed,
                    budget,
                )
                model, keep = regressions.remainder, regressions.settled
            elif not any(variable.row_groups() for variable in model.variables):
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
                return recorded(fitted, after_fitting(Provenance("fit"), model, fitted, ()), survey)
            tallies = time.tallies_for(
                model, cases, by, step, encoding, tally, budget, fixed, every
            )
        tally.report()
        budget.report("Reading", 1, 1)
        model = model or tallies.parameters.network
        kept = time.tables_of(model, nodes_named(model, keep))
        hidden = [v for node, v in enumerate(model.variables) if node not in tallies.seen]
        if names := listing(v.name for v in hidden if not v.gives_number):
            note(f"No case has a value for {names}, so any numbers learnt there are indirect.")
        estimate = Estimate(tallies, prior, kept)
        fitted, log_likelihood = estimate.fitted(iterations, seed, budget, bool(names))
        if regressions:
            columns = regressions.with_gaps_filled(columns)
            model, fitted = regressions.network, regressions.joined(fitted, columns)
            log_likelihood = regressions.log_likelihood(log_likelihood)
        too_few_states: tuple[str, ...] = ()
        if hidden and isinstance(tallies.expect, Expectation):
            too_few_states = with_too_few_states(
                fitted, [v.name for v in hidden], tallies.expect, budget
            )
        if finer := {column.name: column.finer for column in columns if column.finer}:
            fitted = template_of(time.with_fitted(model, refined_template(fitted, finer)).replace())
        provenance = Provenance(
            "fit",
            target=model.variables[0].name if naive_bayes else "",
            hidden=tuple([variable.name for variable in hidden]),
            log_likelihood=log_likelihood,
            too_few_states=too_few_states,
            step=tallies.clock[0],
            every=tallies.clock[1],
        )
        provenance = after_fitting(
            provenance,
            template_of(structure),
            fitted,
            time.tables_of(structure, nodes_named(structure, written)),
        )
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
    regressions = {variable.name for variable in network.variables if is_unfitted(variable)}
    if regressions:
        network = time.with_fitted(network, _without_idle_ranges(template_of(network))).replace()
    return network, cases, [column for column in columns if column.name not in regressions]


def regressions_to_learn(network: Network, cases: Any, keep: str | Sequence[str]) -> list[str]:
    """If the network has any, the `cases` are a `Dataset`. One without a column stays as it is."""
    kept, names = nodes_named(network, keep), []
    for node, variable in enumerate(network.variables):
        if node in kept and is_unfitted(variable):
            raise QueryError(
                f"{variable.name} has no formula to keep.", "Write one, or drop it from {keep}."
            )
        is_learnt = node not in kept and is_regression(variable)
        if is_learnt and Names(cases.columns).find(variable.name) is not None:
            names.append(variable.name)
    return names


def _without_idle_ranges(template: Network) -> Network:
    """A new regression keeps its ranges only if they name the rows of a child."""
    families = [v.parents for v in template.variables if not v.gives_number]
    families += [utility.parents for utility in template.utilities if not utility.rule]
    named = {base_of(parent) for parents in families for parent in parents}
    variables = [
        variable._replace(domain=Domain((), Scale(unit=variable.scale.unit)))
        if is_unfitted(variable) and base_of(variable.name) not in named and variable.scale
        else variable
        for variable in template.variables
    ]
    return with_parts(template, variables, template.utilities)
