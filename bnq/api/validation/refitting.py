"""Refitting a given network to a fold, with no number that has seen the held-out cases.

Nothing in a file says whether its numbers were written by hand or fitted to the very cases that
are being judged. So a fold starts from the structure alone: rows without support, zeros, EM's
starting point and learnt ranges would each carry the held-out cases into the fit.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from bnq.analysis.fit_guard import LostNumberError
from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.api.fitting import fit
from bnq.api.regressing import without_old_formulas
from bnq.api.structures import regressions_to_learn, structure_for
from bnq.data.cells import UnknownCells
from bnq.data.coding import StateCoder
from bnq.data.dataset import Dataset
from bnq.data.features import is_classifier
from bnq.data.number_cells import NumberCoder, takes_numbers
from bnq.errors import BnqError, BnqWarning, QueryError, listing, note
from bnq.learning.em import TOLERANCE
from bnq.learning.parameters import Parameters
from bnq.learning.variables.columns import CaseColumn, cases_per_row, column_named, weights_of
from bnq.learning.variables.cutting import cut, telling_edges, usual_bins
from bnq.learning.variables.reading import read_column
from bnq.model.distributions.regressions import is_regression, is_unfitted
from bnq.model.factors import Integers
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.model.variables import Domain, Variable
from bnq.query.name_lists import nodes_named
from bnq.runtime.budget import Budget

_COUNTING = ("pseudo_count", "prior_weight")  # options that make `fit` count a classifier's tables
_SAME_FIT = 0.05  # standard errors; fits to other cases hardly ever agree so well


def refitted(
    training: Dataset, source: Any, target: str, options: dict[str, Any], budget: Budget
) -> Network:
    """`source` is a network or its path, and the `options` are those of `fit`."""
    network, *_ = structure_for(source, training, options["encoding"], options["unknown"], budget)
    trusted = _trusted_nodes(network, options)
    regressions = regressions_to_learn(network, training, options.get("keep", ()))
    network = without_old_formulas(network, regressions)
    network = _recut(network, trusted, training, target, options["unknown"])
    if is_classifier(network) and not trusted and options.keys().isdisjoint(_COUNTING):
        return fit(training, network, **options)  # This fit starts from none of its numbers.
    parameters = Parameters(network)
    is_forgotten = ~parameters.is_structural & ~np.isin(parameters.owners, trusted)
    has_zero = parameters.row_sums(1.0 * (parameters.written == 0)) > 0
    nodes = np.unique(parameters.owners[is_forgotten & has_zero])
    if names := listing(network.variables[node].name for node in nodes):
        note(
            f"Each fold learns the table of {names} afresh, zeros included, since they may have "
            "come from these cases.",
            "If a table did not, name it with {keep}.",
        )
    return fit(training, _untied(parameters.forgetting(trusted), trusted), **options)


def check_trusted_numbers(network: Network, cases: Dataset, options: dict[str, Any]) -> None:
    """Refuse to keep numbers, or to take them as a prior, that are what these cases give."""
    parameters, trusted = Parameters(network), _trusted_nodes(network, options)
    if not trusted:
        return
    numbers = parameters.written
    is_telling = (
        (numbers > 0) & (numbers < 1) & (numbers != 1 / parameters.per_entry(parameters.widths))
    )
    has_tables = is_telling[parameters.per_entry(np.isin(parameters.owners, trusted))].any()
    kept = [network.variables[node] for node in nodes_named(network, options.get("keep", ()))]
    regressions = list(filter(is_regression, kept))
    if has_tables or regressions:
        for pseudo_count in dict.fromkeys([None, 0, 1, options.get("pseudo_count")]):
            plain: dict[str, Any] = options | {
                "keep": (),
                "prior_weight": None,
                "pseudo_count": pseudo_count,
            }
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", BnqWarning)
                try:
                    fitted = fit(cases, network, **plain)
                except LostNumberError:  # So no such fit can have given the numbers.
                    break
            is_same = has_tables and abs(Parameters(fitted).written - numbers).max() < 3 * TOLERANCE
            if is_same or any(_is_same_formula(v, fitted[v.name]) for v in regressions):
                raise QueryError(
                    "This network's numbers are those that fitting these cases gives, so they "
                    "have seen every fold.",
                    "Drop {keep} and {prior_weight}, or give the network as it was before the fit.",
                )
    note(
        f"Every fold uses the network's own numbers for "
        f"{listing(network.variables[node].name for node in trusted)}. The scores hold only if "
        "those did not come from these cases."
    )


def _is_same_formula(kept: Variable, refitted: Variable) -> bool:
    """Whether two formulas differ only by rounding, and by the draws that filled gaps."""
    statistics, (old, new) = kept.notes.learnt.statistics, map(fitted_numbers, (kept, refitted))
    assert statistics is not None
    if not len(old) == len(new) == statistics.covariance_root.shape[1]:
        return False
    errors = np.linalg.norm(statistics.covariance_root.astype(float), axis=0)
    return bool((abs(old - new) <= _SAME_FIT * errors + 1e-9 * abs(old)).all())


def _has_cut_ranges(variable: Variable) -> bool:
    """Whether its ranges were cut on cases. A regression's have no means to show that by."""
    scale = variable.scale
    is_named_by_edges = scale is not None and scale.ranges and variable.states == scale.names()
    return has_learnt_ranges(variable) or (is_unfitted(variable) and bool(is_named_by_edges))


def has_learnt_ranges(variable: Variable) -> bool:
    """Whether a fit chose its ranges, and their names have not been changed since."""
    scale = variable.scale
    return bool(scale and scale.is_learnt and variable.states == scale.names())


def codes_of(cases: Dataset, variable: Variable) -> Integers:
    """Each case's state. The number of states means no value, and one more an unknown value."""
    codes, position = np.empty(len(cases), int), column_named(cases, variable.name)
    field, column = cases.table.field(position), cases.table[position].combine_chunks()
    if takes_numbers(variable):
        NumberCoder(variable, field).code_and_numbers(column, variable.name, codes)
    else:
        StateCoder(variable, field).code(column, variable.name, codes)
    return codes


def _untied(network: Network, trusted: list[int]) -> Network:
    """A long gate ties its equal rows, but those may be equal because of the held-out cases."""
    for node, variable in enumerate(network.variables):
        distribution, variables = variable.distribution, list(network.variables)
        if distribution is None or node in trusted:
            continue
        if len(variable.row_groups()) < len(distribution.written_rows(variable.parents)):
            variables[node] = variable._replace(distribution=distribution.untied())
            try:
                network = network.replace(variables=variables)
            except BnqError:  # Its labels overlap in too many ways to be told apart.
                note(
                    f"Every fold ties the rows of {variable.name} that are equal in the network. "
                    "The scores hold only if these cases did not make them equal."
                )
    return network


def _trusted_nodes(network: Network, options: dict[str, Any]) -> list[int]:
    """The variables whose numbers the options ask for."""
    if options.get("prior_weight"):
        return list(range(len(network)))
    return list(nodes_named(network, options.get("keep", ())))


def _recut(
    network: Network, trusted: list[int], training: Dataset, target: str, unknown: str
) -> Network:
    """With as many ranges as before, cut where the training cases change class, and then evenly."""
    titles, weights = Names(training.columns), weights_of(training)
    learnt = {
        variable.name: position
        for variable in network.variables
        if _has_cut_ranges(variable) and (position := titles.find(variable.name)) is not None
    }
    # Only a plain table that is learnt afresh can follow its variables into other ranges.
    bound = {parent for utility in network.utilities for parent in utility.parents}
    for node, variable in enumerate(network.variables):
        if (variable.table is None or node in trusted) and not is_unfitted(variable):
            bound |= {variable.name, *variable.parents}
    if names := listing(name for name in learnt if name in bound):
        note(
            f"Every fold uses the network's own ranges for {names}, since numbers that stay rest "
            "on them. The scores hold only if they were not cut on these cases."
        )
    repeats = cases_per_row(training)
    measurements = {}
    for name, position in learnt.items():
        if name not in bound:
            column = read_column(training, position, UnknownCells(unknown), lambda _: 0, repeats)
            if column.numbers is not None:
                measurements[name] = column
    if not measurements:
        return network
    goal, columns = network[target], {}
    if goal.name in measurements:
        classes = columns[goal.name] = cut(measurements.pop(goal.name), len(goal.states), weights)
    elif not goal.states:
        position = column_named(training, goal.name)
        numbers = read_column(training, position, UnknownCells(unknown), lambda _: 0, repeats)
        classes = cut(numbers, usual_bins(len(training)), weights)
    else:
        classes = CaseColumn(goal.name, goal.states, codes_of(training, goal))
    for name, column in measurements.items():
        count = len(network[name].states)
        edges = telling_edges(column, classes, weights)[: count - 1]
        columns[name] = cut(column, count - len(edges), weights, edges)
    return _with_ranges(network, columns)


def _with_ranges(network: Network, columns: dict[str, CaseColumn]) -> Network:
    """The tables that these columns' variables are in get equal chances."""
    variables = {variable.name: variable for variable in network.variables}
    for name, column in columns.items():
        scale = column.scale
        if scale and is_unfitted(variables[name]):
            scale = scale._replace(means=())
        variables[name] = variables[name]._replace(domain=Domain(column.states, scale))
    for name, variable in variables.items():
        family = (*variable.parents, name)
        if not (columns.keys().isdisjoint(family) or is_unfitted(variable)):
            shape = [len(variables[member].states) for member in family]
            variables[name] = variable.with_table(np.full(shape, 1 / shape[-1]))
    return network.replace(variables=list(variables.values()))
