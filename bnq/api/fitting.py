"""Learning a network's tables from cases: by counting, or by EM where cells are missing."""

import os
from collections.abc import Sequence
from datetime import timedelta
from numbers import Real
from typing import Any

from bnq.api import time
from bnq.api.structures import regressions_to_learn, structure_for
from bnq.data.cells import UnknownCells
from bnq.data.dataset import as_dataset
from bnq.data.features import is_classifier
from bnq.data.opening import on_sheet
from bnq.errors import QueryError, listing, note
from bnq.learning.em import EStep
from bnq.learning.estimation import TableEstimator
from bnq.learning.provenance import Survey, options_given, recorded
from bnq.learning.structure.causal_record import after_fitting
from bnq.learning.structure.misfit import with_too_few_states
from bnq.learning.tables.priors import Prior
from bnq.learning.tallying import tally_classifier
from bnq.learning.variables.refining import refined_template
from bnq.model.distributions.regressions import is_regression
from bnq.model.network import Network
from bnq.model.provenance.fitted import Provenance
from bnq.query.name_lists import nodes_named
from bnq.runtime.budget import Deadline, Progress, make_budget, whole_number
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
    options = options_given(
        fit,
        pseudo_count=pseudo_count,
        prior_weight=prior_weight,
        keep=keep,
        by=by,
        iterations=iterations,
        seed=seed,
        unknown=unknown,
    )
    cases = on_sheet(cases, sheet)
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    with Deadline(budget.timeout):
        tally, regressions, written = UnknownCells(unknown), None, list[str]()
        is_default = pseudo_count is None and prior_weight is None
        prior = None if is_default else Prior(pseudo_count or 0, prior_weight or 0)
        if network is None:
            data = as_dataset(cases, encoding, budget, [naive_bayes])
            model, settled = None, []
            tallies, columns = tally_classifier(data, str(naive_bayes), tally, budget)
            structure = tallies.parameters.network
        else:
            model, cases, columns = structure_for(network, cases, encoding, unknown, budget)
            structure = model
            # `keep` itself stays as it was given, because remedies look at the caller's arguments.
            written = settled = _with_parameters_kept(model, keep)
            if any(map(is_regression, model.variables)):
                cases = as_dataset(cases, encoding, budget, model)
            if numeric_children := regressions_to_learn(model, cases, settled):
                from bnq.api.regressing import Regressions

                regressions = Regressions(
                    model,
                    numeric_children,
                    cases,
                    nodes_named(model, settled),
                    {"by": by, "step": step, "every": every},
                    unknown,
                    prior,
                    iterations,
                    seed,
                    budget,
                )
                model, settled = regressions.remainder, regressions.settled
            elif not any(variable.row_groups() for variable in model.variables):
                raise QueryError(
                    "This network has no table to learn, and formulas stay as they are. Give a "
                    "variable `states` or `ranges` and no formula."
                )
            fixed = nodes_named(model, settled)
            uses_own_tables = bool(fixed) or prior_weight is not None
            if pseudo_count is None and _fits_as_classifier(model, uses_own_tables, by or step):
                from bnq.learning.classifier.refitting import refitted

                data, survey = as_dataset(cases, encoding, budget, model), Survey()
                fitted = refitted(model, data, tally, survey, seed, budget)
                tally.report()
                return recorded(
                    fitted,
                    after_fitting(Provenance("fit", options=options), model, fitted, ()),
                    survey,
                )
            tallies = time.tallies_for(
                model, cases, by, step, encoding, tally, budget, fixed, every
            )
        tally.report()
        budget.report("Reading", 1, 1)
        model = model or tallies.parameters.network
        kept = time.tables_of(model, nodes_named(model, settled))
        hidden = [v for node, v in enumerate(model.variables) if node not in tallies.seen]
        if names := listing(v.name for v in hidden if not v.gives_number):
            note(f"No case has a value for {names}, so any numbers learnt there are indirect.")
        estimate = TableEstimator(tallies, prior, kept)
        fitted, log_likelihood = estimate.fitted(iterations, seed, budget, bool(names))
        if regressions:
            columns = regressions.with_gaps_filled(columns)
            model, fitted = regressions.network, regressions.joined(fitted, columns)
            log_likelihood = regressions.log_likelihood(log_likelihood)
        too_few_states: tuple[str, ...] = ()
        if hidden and isinstance(tallies.expect, EStep):
            too_few_states = with_too_few_states(
                fitted, [v.name for v in hidden], tallies.expect, budget
            )
        if finer := {column.name: column.finer for column in columns if column.finer}:
            fitted = template_of(time.with_fitted(model, refined_template(fitted, finer)).replace())
        provenance = Provenance(
            "fit",
            options=options,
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
        return time.with_fitted(model, recorded(fitted, provenance, tallies.survey or Survey()))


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
