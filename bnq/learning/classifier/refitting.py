"""Fitting a classifier again, with its states, ranges and arrows as they are.

Counting each table apart would treat features that repeat each other as independent proof.
"""

from __future__ import annotations

import numpy as np

from bnq.data.cells import ColumnMap, UnknownCells
from bnq.data.dataset import Dataset
from bnq.data.features import require_features
from bnq.errors import FileError, listing, note
from bnq.learning.classifier.cases import with_given_states
from bnq.learning.classifier.network import Classifier
from bnq.learning.provenance import Survey
from bnq.learning.structure.constraints import Constraints
from bnq.learning.variables.columns import CaseColumn, weights_of
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, Deadline, current_deadline

_FITTING_SHARE = 0.7  # of the time that is left, which leaves some for the tables


def refitted(
    network: Network,
    data: Dataset,
    unknown: UnknownCells,
    survey: Survey,
    seed: int,
    budget: Budget,
) -> Network:
    """The network must pass `is_classifier`. The cases are added to the `survey`."""
    assert network.fitted is not None
    target = network[network.fitted.target]
    with_states = [v for v in network.variables if not v.gives_number]
    with_states.sort(key=lambda variable: variable.name)
    goal, weights = with_states.index(target), weights_of(data)
    columns = _columns(network, with_states, data, unknown, survey, budget)
    if not columns[goal].counts(weights).any():
        raise FileError(
            f"No case in {data.name} has a value for {target.name}. Add a column of them."
        )
    classifier = Classifier(
        with_given_states(columns, goal, weights),
        _arrows_of(network, with_states, goal),
        seed,
        data.table.nbytes,
        has_table=target.table is not None,
    )
    with Deadline(_FITTING_SHARE * current_deadline().remaining()):
        fresh, is_whole = classifier.variables(budget)
    if not is_whole:
        note("The time budget cut the fit short. This is the best one so far.", "Raise {timeout}.")
    budget.report("Fitting", 1, 1)
    by_name = {variable.name: variable for variable in fresh}
    variables = [_with_fit(v, by_name.pop(v.name)) for v in network.variables if v.name in by_name]
    return network.replace(variables=[*variables, *by_name.values()])


def _columns(
    network: Network,
    variables: list[Variable],
    data: Dataset,
    unknown: UnknownCells,
    survey: Survey,
    budget: Budget,
) -> list[CaseColumn]:
    """A column for each variable, coded by its states. One that the table lacks is empty."""
    source = data.as_source()
    mapped = ColumnMap(network, source, unknown, keeps_numbers=True)
    way_out = "count each table apart with {pseudo_count}"
    require_features(network, mapped.nodes, mapped.unused, data.name, way_out)
    if mapped.unused:
        note(f"Not used, since no variable has the name: {listing(mapped.unused)}.")
    findings = [findings for findings, _ in source.batches(mapped.findings, budget)]
    if with_sets := {network.variables[key.node].name for _, sets, _ in findings for key in sets}:
        raise FileError(
            f"{data.name} has sets of states in {listing(sorted(with_sets))}, which a classifier "
            "cannot learn from.",
            f"Write one state or nothing, or {way_out}.",
        )
    for cells, _, numbers in findings:
        survey.add_findings(network, mapped.nodes, cells, numbers)
    lines = dict(zip(mapped.nodes, np.hstack([cells for cells, _, _ in findings])))
    columns = []
    for variable in variables:
        codes = lines.get(network.nodes.number(variable.name))
        if codes is None:
            codes = np.full(len(data), len(variable.states))
        columns.append(CaseColumn(variable.name, variable.states, codes, scale=variable.scale))
    return columns


def _arrows_of(network: Network, variables: list[Variable], goal: int) -> Constraints:
    """As constraints that leave no choice. The target's parents may act through its formulas."""
    bits = {variable.name: 1 << node for node, variable in enumerate(variables)}
    required = [sum(bits.get(parent, 0) for parent in variable.parents) for variable in variables]
    allowed = list(required)
    for formula in [variable for variable in network.variables if variable.gives_number]:
        allowed[goal] |= sum(bits.get(parent, 0) for parent in formula.parents)
    return Constraints(required, allowed, len(variables))


def _with_fit(variable: Variable, fresh: Variable) -> Variable:
    """The freshly fitted variable, with the label and the position of the old one."""
    return fresh._replace(notes=variable.notes._replace(learnt=fresh.notes.learnt))
