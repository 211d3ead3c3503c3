"""The structure that `fit` is given, with the states that it leaves to the cases."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.api import time
from bnq.data.cells import UnknownCells
from bnq.data.dataset import Dataset, as_dataset
from bnq.errors import FileError, QueryError
from bnq.learning.variables.columns import (
    FEW_NUMBERS,
    CaseColumn,
    cases_per_row,
    column_named,
    weights_of,
)
from bnq.learning.variables.cutting import cut, usual_bins
from bnq.learning.variables.reading import read_column
from bnq.model.distributions.regressions import is_regression, is_unfitted
from bnq.model.names import Names
from bnq.model.network import Network, Unfinished, require_direction, with_parts
from bnq.model.scales import Scale
from bnq.model.variables import Domain
from bnq.query.name_lists import nodes_named
from bnq.runtime.budget import Budget
from bnq.temporal.network import template_of
from bnq.temporal.template import base_of


def structure_for(
    network: Any, cases: Any, encoding: str | None, unknown: str, budget: Budget
) -> tuple[Network, Any, list[CaseColumn]]:
    """The network, the cases, and the columns that gave a variable its states.

    The cases come back as a `Dataset` if they had to be read for those states.
    """
    if isinstance(network, str | os.PathLike):
        from bnq.formats import load_structure

        network = load_structure(network, encoding=encoding)
    if not isinstance(network, Network):
        raise QueryError(f"The structure is a Network or a path, not {type(network).__name__}.")
    columns: list[CaseColumn] = []
    if isinstance(network, Unfinished):
        cases = data = as_dataset(cases, encoding, budget, network)
        templates = {variable.name: variable.notes.template for variable in network.variables}
        instances: dict[str, list[str]] = {}
        for name, template in templates.items():
            instances.setdefault(template or name, []).append(name)
        column_for = cache(lambda key: _column(data, instances.get(key, [key]), unknown))

        def states_for(name: str) -> CaseColumn:
            columns.append(column_for(templates.get(name) or name)._replace(name=name))
            return columns[-1]

        network = network.with_states(states_for)
    require_direction(network, "Fitting")
    regressions = {variable.name for variable in network.variables if is_unfitted(variable)}
    if regressions:
        network = time.with_fitted(network, _without_idle_ranges(template_of(network))).replace()
    return network, cases, [column for column in columns if column.name not in regressions]


def _column(cases: Dataset, names: list[str], unknown: str) -> CaseColumn:
    """The instances of a template get their states from all their columns together."""
    titles = Names(cases.columns)
    positions = [p for name in names if (p := titles.find(name)) is not None]
    position, *others = positions or [column_named(cases, names[0])]
    if others:
        parts = [cases.table[place] for place in positions]
        if any(part.type != parts[0].type for part in parts):
            parts = [part.cast(pa.string()) for part in parts]
        cells = pa.concat_arrays([part.combine_chunks() for part in parts])
        cases = cases.take(np.tile(np.arange(len(cases)), len(positions)))
        cases.table = cases.table.set_column(position, cases.columns[position], cells)
    repeats = cases_per_row(cases)
    column = read_column(cases, position, UnknownCells(unknown), lambda _: FEW_NUMBERS, repeats)
    if column.flaw and not column.states:
        raise FileError(f"{cases.name}: The column {names[0]} is {column.flaw}. Give its `states`.")
    weights = weights_of(cases)
    return cut(column, usual_bins(len(cases) if weights is None else weights.sum()), weights)


def regressions_to_learn(network: Network, cases: Any, keep: str | Sequence[str]) -> list[str]:
    """The names of the regressions that have a column and are not kept.

    If the network has any regression, the `cases` must be a `Dataset`.
    """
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
