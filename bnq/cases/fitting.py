"""Learning a network's tables from cases: by counting, or by EM where cells are missing."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.cases import learning
from bnq.cases.coding import Coding, Decisions, counted, distinct_rows, read_batches, variable_names
from bnq.cases.inference import expected_counts
from bnq.cases.items import Integers
from bnq.cases.opening import load_beside_cases, open_source
from bnq.cases.rowmodel import RowModel
from bnq.cases.spelling import Names
from bnq.cases.weights import WEIGHT_COLUMNS, Weights
from bnq.errors import BnqWarning, FileError, QueryError, listing
from bnq.model.factors import FactorGraph, directed_graph
from bnq.model.network import Network
from bnq.model.parts import Floats, Variable
from bnq.model.validation import row_label
from bnq.runtime.budget import Budget, Deadline, Progress, make_budget, whole_number
from bnq.runtime.executor import map_blocks

DEFAULT_ITERATIONS = 1000
TOLERANCE = 1e-5  # EM stops when no probability moves by more than this
_UNSUPPORTED = 1e-3  # a row that EM credits with less than this share of a case


class _Cases(NamedTuple):
    structure: Network
    columns: list[int]
    cells: list[Integers]  # in blocks, each with a line for each column
    weights: list[Any]

    @property
    def empty(self) -> Integers:
        """What stands for an empty cell on each line."""
        sizes = self.structure.graph.sizes
        return np.array([sizes[node] for node in self.columns], self.cells[0].dtype)[:, None]


def fit(
    cases: Any,
    network: Network | str | os.PathLike[str] | None = None,
    *,
    naive_bayes: str | None = None,
    pseudo_count: float = 1,
    iterations: int = DEFAULT_ITERATIONS,
    seed: int = 0,
    encoding: str | None = None,
    memory: int | str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Network:
    """Learn the tables of `network`, or a classifier for the column `naive_bayes`.

    `cases` is a pyarrow Table, a data frame, a dict of columns or the path of a file. Each entry
    of each table starts with `pseudo_count` cases. Where cells or whole columns are missing, EM
    takes up to `iterations` steps from a start that `seed` settles. The rest is as for `Engine`.
    """
    if (network is None) == (naive_bayes is None):
        raise QueryError("Give the structure in one way: either a network or a naive Bayes column.")
    if not isinstance(pseudo_count, Real) or not 0 <= pseudo_count < 1e300:
        raise QueryError(f"The pseudo-count must be a number, 0 or more, not {pseudo_count!r}.")
    iterations, seed = whole_number("iterations", iterations), whole_number("seed", seed, least=0)
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    if network is None:
        data = _read_classifier(cases, str(naive_bayes), encoding, budget)
    else:
        data = _read(cases, _structure(network, encoding), encoding, budget)
    budget.report("Reading", 1, 1)
    structure, graph = data.structure, data.structure.graph
    variables = list(structure.variables)
    counts, known = _count(data, budget)
    hidden = [node for node in range(len(variables)) if not known.get(node)]
    if hidden:
        names = listing(variables[node].name for node in hidden)
        _note(f"No case has a value for {names}, so any numbers learnt there are indirect.")
    rows = sum(cells.shape[1] for cells in data.cells)
    # An empty cell of a childless variable says nothing about any table, so counting is exact.
    has_gaps = any(known.get(node, 0) < rows for node in set().union(*graph.parents))
    if has_gaps or any(variable.noisy_max for variable in variables):
        rng = np.random.default_rng(seed)
        start = learning.starting_point(variables, graph, counts, set(hidden), rng)
        variables, counts = _expectation_maximisation(data, start, pseudo_count, iterations, budget)
    else:
        variables = learning.estimated(variables, graph, counts, pseudo_count)
    _report_unsupported(structure, counts)
    name, description, utilities = structure.name, structure.description, structure.utilities
    return Network(variables, name=name, description=description, utilities=utilities)


def _count(data: _Cases, budget: Budget) -> tuple[learning.Counts, dict[int, int]]:
    """The counts that need no inference, and how many rows have a value for each variable."""

    def count(empty: Integers, block: tuple[Integers, Any]) -> tuple[learning.Counts, Integers]:
        known = np.array([np.count_nonzero(line) for line in block[0] < empty])
        return learning.family_counts(data.structure.graph, data.columns, *block), known

    counts: learning.Counts = {}
    known = np.zeros(len(data.columns), int)
    blocks = zip(data.cells, data.weights)
    for its_counts, its_known in map_blocks(count, data.empty, blocks, Budget(jobs=budget.jobs)):
        counts, known = _added([counts, its_counts]), known + its_known
    return counts, dict(zip(data.columns, known.tolist()))


def _structure(network: Any, encoding: str | None) -> Network:
    if isinstance(network, str | os.PathLike):
        from bnq.formats import load_structure

        network = load_beside_cases(load_structure, network, encoding)
    if not isinstance(network, Network):
        raise QueryError(f"The structure is a Network or a path, not {type(network).__name__}.")
    network.require_direction("Fitting")
    return network


def _read(cases: Any, network: Network, encoding: str | None, budget: Budget) -> _Cases:
    names = variable_names(network)
    source = open_source(cases, lambda title: names.find(title) is not None, encoding)
    coding = Coding(network, source)
    weights = Weights.among([t if t in coding.others else "" for t in source.schema.names])
    decisions = Decisions(network, coding.nodes, (), ())
    if unused := [t or "(unnamed)" for t in coding.others if t.lower() not in WEIGHT_COLUMNS]:
        _note(f"Not used, since no variable has the name: {listing(unused)}.")

    def read(batch: pa.RecordBatch) -> tuple[Integers, Floats | None]:
        cells = coding.cells(batch)
        decisions.log_correction(cells)
        return cells, weights and weights.read(batch)

    data = _Cases(network, coding.nodes, [], [])
    for (cells, its_weights), done in read_batches(source, read, budget):
        budget.report("Reading", done, source.size)
        data.cells.append(cells)
        data.weights.append(its_weights)
    return _weighed(data, weights, source.name)


def _read_classifier(cases: Any, target: str, encoding: str | None, budget: Budget) -> _Cases:
    from bnq.cases.naive import read_classifier

    wanted = Names([target])
    source = open_source(cases, lambda title: wanted.find(title) is not None, encoding)
    weights = Weights.among(source.schema.names)
    structure, cells, its_weights = read_classifier(source, target, weights, budget)
    columns = list(range(len(structure.variables)))
    return _weighed(_Cases(structure, columns, cells, its_weights), weights, source.name)


def _weighed(data: _Cases, weights: Weights | None, name: str) -> _Cases:
    if not data.cells:
        raise FileError(f"{name} has no cases to learn from. Add rows below the header.")
    if weights is None:
        return data
    scaled = weights.scaled(data.weights)
    if not 0 < sum(float(block.sum()) for block in scaled) < 1e300:
        raise FileError(f"The weights in {name} sum to 0 or to no finite number. Check them.")
    return data._replace(weights=scaled)


def _expectation_maximisation(
    data: _Cases, variables: list[Variable], pseudo_count: float, iterations: int, budget: Budget
) -> tuple[list[Variable], learning.Counts]:
    """Dempster, Laird and Rubin's EM: estimate from the counts that the last estimate expects."""
    index = {variable.name: node for node, variable in enumerate(variables)}
    cells, weights = _informative(data)
    deadline, change = Deadline(budget.timeout), np.inf

    def model_of(graph: FactorGraph) -> RowModel:
        return RowModel(graph, data.columns, budget.memory, min(4 * len(weights), 1 << 16))

    graph = directed_graph(variables, index)
    seconds = 3 * model_of(graph).seconds_per_row(cells)
    blocks = [(cells[:, rows], weights[rows]) for rows in RowModel.blocks(len(weights), seconds)]
    for iteration in range(iterations):
        total: dict[int, Floats] = {}
        for counts in map_blocks(expected_counts, model_of(graph), blocks, budget):
            deadline.check()
            total = _added([total, counts])
            budget.report("EM iterations", iteration, None)
        before, variables = variables, learning.estimated(variables, graph, total, pseudo_count)
        change = abs(learning.numbers(variables) - learning.numbers(before)).max()
        if change <= TOLERANCE:
            break
        graph = directed_graph(variables, index)
    budget.report("EM iterations", 1, 1)
    if change > TOLERANCE:
        _note(
            f"EM stopped after {counted(iterations, 'iteration')}, while a probability still moved "
            f"by {change:.2g} in each. Raise --iterations to let it settle."
        )
    return variables, total


def _informative(data: _Cases) -> tuple[Integers, Floats]:
    """Each distinct case that has a weight and a value, with the weight of all its copies."""
    cells, picks = distinct_rows(np.concatenate(data.cells, 1))
    weights = np.bincount(picks, None if data.weights[0] is None else np.concatenate(data.weights))
    counts = (weights > 0) & (cells < data.empty).any(0)
    if not counts.any():
        raise FileError("No case has both a value and a weight. There is nothing to learn from.")
    return cells.compress(counts, 1), weights[counts].astype(float)


def _added(parts: Iterable[learning.Counts]) -> dict[int, Floats]:
    total: dict[int, Floats] = {}
    for counts in parts:
        for node, table in counts.items():
            total[node] = total[node] + table if node in total else table
    return total


def _report_unsupported(network: Network, counts: learning.Counts) -> None:
    lacking: list[tuple[Variable, Sequence[int]]] = []
    for node, variable in enumerate(network.variables):
        if variable.table is not None:
            support = counts.get(node, np.zeros(variable.table.shape)).sum(-1).ravel()
            rows = np.flatnonzero(support < _UNSUPPORTED * min(1, support.max() or 1))
            lacking += [(variable, rows.tolist())] * bool(len(rows))
    if not lacking:
        return
    examples = []
    for variable, its in lacking[:4]:
        label = row_label(variable.parents, [network[p].states for p in variable.parents], its[0])
        more = f" (and {len(its) - 1:,} more)" * (len(its) > 1)
        examples.append(f"\n  P({variable.name}{' | ' * bool(label)}{label}){more}")
    if len(lacking) > len(examples):
        examples.append(f"\n  and rows of {listing((v.name for v, _ in lacking[4:]), 6)}")
    total = counted(sum(len(its) for _, its in lacking), "row")
    _note(f"No case supports {total} of the tables, which can only be guessed:{''.join(examples)}")


def _note(text: str) -> None:
    warnings.warn(text, BnqWarning, stacklevel=3)
