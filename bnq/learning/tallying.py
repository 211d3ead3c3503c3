"""Reading a table of cases into the tallies that fitting needs."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.analysis.fit_guard import numeric_rules
from bnq.data.cells import ColumnMap, Decisions, UnknownCells, open_cases
from bnq.data.dataset import Dataset
from bnq.data.source import place
from bnq.data.weights import Weights
from bnq.errors import FileError, listing, note
from bnq.learning.counting import Lines, Statistics, Tallies
from bnq.learning.provenance import Survey
from bnq.learning.variables.columns import CaseColumn, column_named, weights_of
from bnq.learning.variables.cutting import cut, telling_edges
from bnq.learning.variables.reading import read_columns, usable
from bnq.model.factors import Integers
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.runtime.budget import Budget

_FEW_NUMBERS = 20  # so many are a classifier's states, since it has no arrows to pay for


def tally_cases(
    cases: Any,
    network: Network,
    encoding: str | None,
    unknown: UnknownCells,
    budget: Budget,
    kept: Collection[int] = (),
) -> Tallies:
    """Read the cases in batches, for a network whose states are known."""
    source = open_cases(cases, network, encoding)
    has_formulas = bool(numeric_rules(network))
    mapped = ColumnMap(network, source, unknown, keeps_numbers=True)
    number_lines = None
    if has_formulas:
        from bnq.learning.readings import NumberLines

        number_lines = NumberLines(network, mapped.nodes, mapped.numeric, kept, budget)
    weights = Weights.in_columns([t if t in mapped.others else "" for t in source.schema.names])
    decisions = Decisions(network, mapped.nodes, (), ())
    if mapped.unused:
        note(f"Not used, since no variable has the name: {listing(mapped.unused)}.")
    statistics, survey = Statistics(network, mapped.nodes, weights, budget), Survey()

    def read(batch: pa.RecordBatch) -> tuple[Callable[[Lines], None], Integers, Any]:
        cells, sets, numbers = mapped.findings(batch)
        packed = number_lines.packed(cells, sets, numbers) if number_lines else None
        decisions.log_correction(cells, sets)
        block = cells, weights and weights.read(batch)
        return statistics.summarise(block, sets, packed), cells, numbers

    for (add, cells, numbers), part in source.batches(read, budget):
        budget.report("Reading", part.done, source.size)
        add(partial(source.lines, part, cells.shape[1]))
        survey.add_findings(network, mapped.nodes, cells, numbers)

    def where(row: int, line: int | None) -> str:
        return cases.place(row) if isinstance(cases, Dataset) else place(source.name, row, line)

    return statistics.finish(source.name, where, number_lines)._replace(survey=survey)


def tally_classifier(
    data: Dataset, name: str, unknown: UnknownCells, budget: Budget
) -> tuple[Tallies, list[CaseColumn]]:
    """For naive Bayes, with its features. A measurement is cut where that tells most of the
    target.
    """
    position, weights = column_named(data, name), weights_of(data)
    size = len(data) if weights is None else weights.sum()
    most_whole = max(_FEW_NUMBERS, min(2 * _FEW_NUMBERS, size / 10))
    most_fractions = min(_FEW_NUMBERS, max(4, size / 2))

    def most_states(column: int, is_whole: bool) -> float:
        if is_whole:
            return most_whole
        return _FEW_NUMBERS if column == position else most_fractions

    columns = read_columns(data, (), unknown, most_states)
    if (place := Names([column.name for column in columns]).find(name)) is None:
        raise FileError(f"{data.name}: The column {name} is no variable. Choose one of classes.")
    target = columns.pop(place)
    if target.numbers is not None or (target.flaw and not 0 < target.size <= _FEW_NUMBERS):
        flaw = target.flaw or "a continuous measure"
        raise FileError(f"{data.name}: The column {target.name} is {flaw}. Choose one of classes.")
    kept = usable(columns)
    features = []
    for column in kept:
        edges = telling_edges(column, target, weights)
        features.append(cut(column, 1 if edges else 2, weights, edges))
    variables = [target.variable((), np.full(target.size, 1 / target.size))]
    variables += [
        c.variable([target.name], np.full((target.size, c.size), 1 / c.size)) for c in features
    ]
    network = Network(variables, name=f"Naive Bayes for {target.name}")
    statistics = Statistics(network, list(range(len(variables))), None, budget)
    cells = np.stack([column.codes for column in (target, *features)])
    statistics.summarise((cells, weights), {})(lambda: None)
    tallies = statistics.finish(data.name, lambda row, _: data.place(row))
    return tallies._replace(survey=Survey.of_columns([target, *kept], len(data))), features
