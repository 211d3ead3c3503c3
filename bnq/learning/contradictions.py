"""Finding a case that a network's zeros rule out, so that a note can name it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnq.learning.parameters import Parameters
from bnq.model.factor_graph import FactorGraph
from bnq.model.factors import Floats, Integers


class Contradiction(NamedTuple):
    """A case that has a variable's whole family, in states to which its table gives 0."""

    row: int
    cell: tuple[int, ...]  # of the variable's table in the graph


def first_contradictions(
    graph: FactorGraph, columns: Sequence[int], cells: Integers, weights: Floats | None
) -> dict[int, Contradiction]:
    """For each table that some row contradicts, the first such row."""
    lines, contradictions = dict(zip(columns, cells)), {}
    for node, scope in enumerate(graph.scopes):
        if all(member in lines for member in scope) and not graph.tables[node].all():
            is_whole = np.all([lines[member] < graph.sizes[member] for member in scope], 0)
            rows = np.flatnonzero(is_whole if weights is None else is_whole & (weights > 0))
            rows = rows[graph.tables[node][tuple(lines[member][rows] for member in scope)] == 0]
            if len(rows):
                cell = tuple(int(lines[member][rows[0]]) for member in scope)
                contradictions[node] = Contradiction(int(rows[0]), cell)
    return contradictions


def places_by_entry(
    parameters: Parameters, contradictions: Mapping[int, tuple[tuple[int, ...], str]]
) -> dict[int, str]:
    """From a cell and a place for each table, to the place for each of the parameters' entries."""
    if not contradictions:
        return {}
    marks = {node: np.zeros(parameters.network.graph.tables[node].shape) for node in contradictions}
    for node, (cell, _) in contradictions.items():
        marks[node][cell] = 1
    owners = parameters.per_entry(parameters.owners)
    entries = np.flatnonzero(parameters.observed_counts(marks)).tolist()
    places = {parameters.first_instances[n]: place for n, (_, place) in contradictions.items()}
    return {entry: places[owners[entry]] for entry in entries}
