"""Learning a network's tables from cases: by counting, or by EM where cells are missing."""

import os
from collections.abc import Sequence
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from bnq.api import time
from bnq.api.structures import regressions_to_learn, structure_for
from bnq.data.cells import UnknownCells
from bnq.data.dataset import as_dataset
from bnq.data.features import is_classifier
from bnq.data.opening import on_sheet
from bnq.errors import QueryError, listing, note
from bnq.learning.counting import Tallies
from bnq.learning.em import EStep
from bnq.learning.estimation import TableEstimator
from bnq.learning.provenance import Survey, options_given, recorded
from bnq.learning.structure.causal_record import after_fitting
from bnq.learning.structure.misfit import with_too_few_states
from bnq.learning.tables.priors import Prior
from bnq.learning.tallying import tally_classifier
from bnq.learning.variables.columns import CaseColumn
from bnq.learning.variables.refining import refined_template
from bnq.model.distributions.regressions import is_regression
from bnq.model.network import Network
from bnq.model.provenance.fitted import Provenance
from bnq.query.name_lists import nodes_named
from bnq.runtime.budget import Budget, Deadline, Progress, make_budget, whole_number
from bnq.temporal.network import template_of
from bnq.temporal.template import base_of

if TYPE_CHECKING:
    from bnq.api.regressing import Regressions

DEFAULT_ITERATIONS = 1000


class _Request(NamedTuple):
    """The options of `fit`, once they have been checked."""

    prior: Prior | None  # None for the smooth one
    has_pseudo_count: bool
    has_prior_weight: bool
    iterations: int
    seed: int
    by: str | None
    step: str | None
    every: str | float | timedelta | None
    encoding: str | None
    unknown: str
    budget: Budget
    provenance: Provenance  # the command and its options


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
    # The arguments stay as they were given, because remedies look at them.
    prior = _prior_for(pseudo_count, prior_weight, has_network=network is not None)
    most_steps = whole_number("iterations", iterations)
    checked_seed = whole_number("seed", seed, least=0)
    options = options_given(
        fit,
        pseudo_count=pseudo_count,
        prior_weight=prior_weight,
        keep=keep,
        by=by,
        iterations=most_steps,
        seed=checked_seed,
        unknown=unknown,
    )
    table = on_sheet(cases, sheet)
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    request = _Request(
        prior=prior,
        has_pseudo_count=pseudo_count is not None,
        has_prior_weight=prior_weight is not None,
        iterations=most_steps,
        seed=checked_seed,
        by=by,
        step=step,
        every=every,
        encoding=encoding,
        unknown=unknown,
        budget=budget,
        provenance=Provenance("fit", options=options),
    )
    with Deadline(budget.timeout):
        if network is None:
            return _fitted_naive_bayes(table, str(naive_bayes), request)
        return _fitted_structure(table, network, keep, request)


def _prior_for(
    pseudo_count: float | None, prior_weight: float | None, has_network: bool
) -> Prior | None:
    """The prior that the user asks for, or None for the smooth one."""
    for what, value in (("pseudo-count", pseudo_count), ("prior weight", prior_weight)):
        if value is not None and not (isinstance(value, Real) and 0 <= value < 1e300):
            raise QueryError(f"The {what} must be a number, 0 or more, not {value!r}.")
    if prior_weight is not None and (pseudo_count is not None or not has_network):
        raise QueryError(
            "There are two priors.",
            "Drop {prior_weight}, which needs {network} and rules out {pseudo_count}.",
        )
    if pseudo_count is None and prior_weight is None:
        return None
    return Prior(pseudo_count or 0, prior_weight or 0)


def _fitted_naive_bayes(cases: Any, target: str, request: _Request) -> Network:
    unknown_cells = UnknownCells(request.unknown)
    data = as_dataset(cases, request.encoding, request.budget, [target])
    tallies, columns = tally_classifier(data, target, unknown_cells, request.budget)
    unknown_cells.report()
    network = tallies.parameters.network
    provenance = request.provenance._replace(target=network.variables[0].name)
    fitted, provenance = _estimated(network, tallies, [], columns, None, request, provenance)
    return _with_record(network, fitted, after_fitting(provenance, network, fitted, ()), tallies)


def _fitted_structure(
    cases: Any, source: Any, keep: str | Sequence[str], request: _Request
) -> Network:
    """For a network or its path. Regressions are learnt first, and then the remaining tables."""
    encoding, budget = request.encoding, request.budget
    unknown_cells = UnknownCells(request.unknown)
    structure, cases, columns = structure_for(source, cases, encoding, request.unknown, budget)
    written = _with_parameters_kept(structure, keep)
    if any(map(is_regression, structure.variables)):
        cases = as_dataset(cases, encoding, budget, structure)
    regressions = _learnt_regressions(structure, cases, written, request)
    remainder = regressions.remainder if regressions else structure
    settled = nodes_named(remainder, regressions.settled if regressions else written)

    uses_own_tables = bool(settled) or request.has_prior_weight
    log_column = request.by or request.step
    if not request.has_pseudo_count and _fits_as_classifier(remainder, uses_own_tables, log_column):
        return _refitted_classifier(remainder, cases, unknown_cells, request)

    tallies = time.tallies_for(
        remainder,
        cases,
        request.by,
        request.step,
        encoding,
        unknown_cells,
        budget,
        settled,
        request.every,
    )
    unknown_cells.report()
    fitted, provenance = _estimated(
        remainder, tallies, settled, columns, regressions, request, request.provenance
    )
    written_tables = time.tables_of(structure, nodes_named(structure, written))
    provenance = after_fitting(provenance, template_of(structure), fitted, written_tables)
    whole = regressions.network if regressions else structure
    return _with_record(whole, fitted, provenance, tallies)


def _learnt_regressions(
    structure: Network, cases: Any, written: Sequence[str], request: _Request
) -> "Regressions | None":
    """None if the structure has only tables to learn."""
    if not (children := regressions_to_learn(structure, cases, written)):
        if not any(variable.row_groups() for variable in structure.variables):
            raise QueryError(
                "This network has no table to learn, and formulas stay as they are. Give a "
                "variable `states` or `ranges` and no formula."
            )
        return None
    from bnq.api.regressing import Regressions

    return Regressions(
        structure,
        children,
        cases,
        nodes_named(structure, written),
        {"by": request.by, "step": request.step, "every": request.every},
        request.unknown,
        request.prior,
        request.iterations,
        request.seed,
        request.budget,
    )


def _refitted_classifier(
    network: Network, cases: Any, unknown_cells: UnknownCells, request: _Request
) -> Network:
    from bnq.learning.classifier.refitting import refitted

    data, survey = as_dataset(cases, request.encoding, request.budget, network), Survey()
    fitted = refitted(network, data, unknown_cells, survey, request.seed, request.budget)
    unknown_cells.report()
    return recorded(fitted, after_fitting(request.provenance, network, fitted, ()), survey)


def _estimated(
    network: Network,
    tallies: Tallies,
    settled: Sequence[int],
    columns: Sequence[CaseColumn],
    regressions: "Regressions | None",
    request: _Request,
    provenance: Provenance,
) -> tuple[Network, Provenance]:
    """The fitted network or template, and the provenance with what the fit has shown.

    The tables of the `settled` nodes stay. `columns` are those that gave a variable its states.
    """
    budget = request.budget
    budget.report("Reading", 1, 1)
    hidden = [v for node, v in enumerate(network.variables) if node not in tallies.seen]
    hidden_names = [variable.name for variable in hidden]
    if listed := listing(v.name for v in hidden if not v.gives_number):
        note(f"No case has a value for {listed}, so any numbers learnt there are indirect.")
    estimator = TableEstimator(tallies, request.prior, time.tables_of(network, settled))
    fitted, log_likelihood = estimator.fitted(
        request.iterations, request.seed, budget, has_hidden=bool(listed)
    )
    if regressions:
        columns = regressions.with_gaps_filled(columns)
        network, fitted = regressions.network, regressions.joined(fitted, columns)
        log_likelihood = regressions.log_likelihood(log_likelihood)
    too_few_states: tuple[str, ...] = ()
    if hidden and isinstance(tallies.expect, EStep):
        too_few_states = with_too_few_states(fitted, hidden_names, tallies.expect, budget)
    if finer := {column.name: column.finer for column in columns if column.finer}:
        fitted = template_of(time.with_fitted(network, refined_template(fitted, finer)).replace())
    step, every = tallies.clock
    return fitted, provenance._replace(
        hidden=tuple(hidden_names),
        log_likelihood=log_likelihood,
        too_few_states=too_few_states,
        step=step,
        every=every,
    )


def _with_record(
    network: Network, fitted: Network, provenance: Provenance, tallies: Tallies
) -> Network:
    """The result of the fit. For a network over time, `fitted` is only its template."""
    return time.with_fitted(network, recorded(fitted, provenance, tallies.survey or Survey()))


def _with_parameters_kept(network: Network, keep: str | Sequence[str]) -> list[str]:
    """Rows that are written with parameters stay, as formulas do."""
    names = [network.variables[node].name for node in nodes_named(network, keep)]
    versions = template_of(network).variables
    written = dict.fromkeys(base_of(v.name) for v in versions if v.notes.has_parameters)
    if others := [name for name in written if name not in names]:
        note(
            f"Kept the table of {listing(others)}, which is written with parameters. To learn it, "
            "remove its `p`."
        )
    return names + others


def _fits_as_classifier(network: Network, uses_own_tables: bool, log_column: str | None) -> bool:
    """Whether it is a classifier that can be fitted as one model. A note says if it cannot."""
    if network.fitted is None or network.fitted.kind != "classifier":
        return False
    if is_classifier(network) and time.is_plain(network) and not (uses_own_tables or log_column):
        return True
    note(
        "This classifier's tables are counted one by one, which predicts less well. They are "
        "fitted as one model only if all are learnt afresh, and no variable has been added."
    )
    return False
