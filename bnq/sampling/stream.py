"""Samples as rows of a table, a block at a time."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from bnq.errors import QueryError, UnreliableError, note, suggestion
from bnq.exact import Solver
from bnq.methods import METHODS, ROW_METHODS
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.query.answers import Answer
from bnq.query.assumptions import assumed, beyond_tables
from bnq.query.evidence import Evidence
from bnq.query.reading import every_posterior, require_decisions, unobserved
from bnq.runtime.budget import Deadline
from bnq.sampling.batches import SampleBlock
from bnq.sampling.diagnostics.estimand import Estimand
from bnq.sampling.diagnostics.tally import Tally
from bnq.sampling.diagnostics.trust import trusted_estimates
from bnq.sampling.log_factors import state_type
from bnq.sampling.run import SamplerRun, chosen_seed
from bnq.sampling.sampler import make_sampler, only_intervenes

WEIGHT_COLUMNS = ("_weight", "_log_weight")


class SampleStream:
    """`n` rows as Arrow record batches. The same seed gives the same rows.

    A variable is a dictionary column of states, or a column of floats if it is a number. Weighted
    methods add `_weight` and `_log_weight`.
    """

    steps = 1  # rows for each sample

    def __init__(
        self, solver: Solver, evidence: Evidence, method: str | None, n: int, seed: int | None
    ) -> None:
        network = solver.network
        self.method = _chosen_method(solver, evidence, method)
        self.n = n
        self.is_weighted = METHODS[self.method].is_weighted
        self._solver = solver
        self._evidence = evidence
        targets = unobserved(network, evidence)
        if network.decisions:
            require_decisions(network, targets, evidence, weigh_evidence=True)
        self._nodes = sorted([*targets, *evidence.observed])
        self._variables = [network.variables[node] for node in self._nodes]
        if self.is_weighted:
            require_free_weight_columns(self.method, self._variables)
        self._targets = targets
        self.seed = chosen_seed(seed)
        self.summary: Answer | None = None
        # The nodes that are written as numbers, and those that could be.
        self._number_nodes = {n for n, v in zip(self._nodes, self._variables) if _lists_values(v)}
        self._may_be_numbers = {
            n for n, v in zip(self._nodes, self._variables) if v.scale and v.scale.values
        }
        with Deadline(solver.budget.seconds):
            self._prepare(is_default=method is None)
        self._courses = [[node] for node in self._nodes]  # each column's nodes, one for each step

    def _prepare(self, is_default: bool) -> None:
        """Makes the sampler. A stream of numbers has its own way."""
        for clause in assumed(self._solver.network, self._targets, self._evidence):
            note(f"The rows assume {clause}.")
        self._sampler = make_sampler(self._solver, self.method, self._evidence, self._nodes)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._fields)

    @cached_property
    def _fields(self) -> list[tuple[str, pa.DataType]]:
        fields = []
        for variable, is_number in zip(self._variables, self._are_numbers):
            indices = pa.from_numpy_dtype(state_type(len(variable.states)))
            column_type = pa.float64() if is_number else pa.dictionary(indices, pa.string())
            fields.append((variable.name, column_type))
        return fields + [(name, pa.float64()) for name in WEIGHT_COLUMNS if self.is_weighted]

    @cached_property
    def _are_numbers(self) -> list[bool]:
        """For each column, whether it holds numbers in place of the names of states."""
        return [
            not self._number_nodes.isdisjoint(nodes) and self._may_be_numbers.issuperset(nodes)
            for nodes in self._courses
        ]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.batches()

    def batches(self, summarise: bool = False) -> Iterator[pa.RecordBatch]:
        """The rows. With `summarise`, their marginals are left in `summary`.

        If the weights are so uneven that estimates would mislead, the last row brings a warning,
        and there is no summary.
        """
        solver, evidence = self._solver, self._evidence
        run = SamplerRun(solver, evidence, self._sampler, self.seed)
        estimand = Estimand(
            solver, every_posterior(solver.network, self._targets if summarise else (), evidence)
        )
        total = estimand.cells.empty_tally()
        digest = partial(_with_tally, estimand if summarise or self.is_weighted else None)
        for batch, tally in Deadline(solver.budget.timeout).over(run.digests(self.n, digest)):
            if tally is not None:
                if tally.scale == -inf and not total.samples and solver.is_ruled_out(evidence):
                    raise solver.impossible(evidence)
                total = total.plus(tally)
            yield pa.RecordBatch.from_arrays(self._columns(batch), schema=self.schema)
        if total.samples:
            try:
                answer = estimand.answer(run, total, trusted_estimates(run, estimand, total))
                self.summary = answer if summarise else None
            except UnreliableError as error:
                note(f"Do not estimate from these rows. {error.cause}", error.remedy)

    def to_table(self) -> pa.Table:
        size = sum(field.type.bit_width // 8 for field in self.schema) * self.n * self.steps
        self._solver.budget.require_memory(
            size, f"A table of {self.n:,} rows", "Use sample_stream, or allow more memory."
        )
        return pa.Table.from_batches(self, self.schema)

    @cached_property
    def _dictionaries(self) -> list[pa.Array]:
        spelt = {
            states: pa.array(states, pa.string()) for states in {v.states for v in self._variables}
        }
        return [spelt[variable.states] for variable in self._variables]

    def _columns(self, batch: SampleBlock) -> list[Any]:
        return self._arrays([steps[0] for steps in self._lines(batch)], batch.log_weights)

    def _lines(self, batch: SampleBlock) -> Iterator[list[Any]]:
        """For each column, the numbers or the states at each step."""
        for nodes, is_number in zip(self._courses, self._are_numbers):
            yield [self._numbers(batch, n) if is_number else batch.samples[n] for n in nodes]

    def _numbers(self, batch: SampleBlock, node: int) -> Floats:
        scale = self._solver.network.variables[node].scale
        assert scale is not None
        return np.array(scale.values, float)[batch.samples[node]]

    def _arrays(self, lines: list[Any], log_weights: Floats | None) -> list[pa.Array]:
        columns = []
        for line, (_, kind), names in zip(lines, self._fields, self._dictionaries):
            if kind == pa.float64():
                columns.append(pa.array(line, mask=np.isnan(line)))
                continue
            buffers = [None, pa.py_buffer(np.ascontiguousarray(line, state_type(len(names))))]
            columns.append(pa.DictionaryArray.from_buffers(kind, len(line), buffers, names, 0))
        if self.is_weighted:
            assert log_weights is not None
            with np.errstate(over="ignore"):
                columns += [pa.array(np.exp(log_weights)), pa.array(log_weights)]
        return columns


def require_free_weight_columns(method: str, variables: Iterable[Variable]) -> None:
    if any(variable.name in WEIGHT_COLUMNS for variable in variables):
        raise QueryError(
            f"The {method} method adds the columns _weight and _log_weight, and a variable "
            "already has such a name.",
            "Rename it, or use {method:exact}.",
        )


def needs_numbers(network: Network, evidence: Evidence) -> bool:
    """Whether tables cannot give the rows."""
    if any(v.gives_number and not v.state_gives_value for v in network.variables):
        return True
    return bool(beyond_tables(network, range(len(network)), evidence))


def _lists_values(variable: Variable) -> bool:
    """Whether it is a formula whose states were not written, but only list its few values."""
    return variable.distribution is not None and variable.distribution.lists_values


def _with_tally(
    estimand: Estimand | None, batch: SampleBlock, rng: Generator
) -> tuple[SampleBlock, Tally | None]:
    return batch, None if estimand is None else estimand.tally(batch, rng)


def _chosen_method(solver: Solver, evidence: Evidence, method: str | None) -> str:
    """By default, prior sampling where that is enough, and otherwise exact posterior sampling."""
    if method is None:
        network = solver.network
        is_plain = network.is_directed and only_intervenes(evidence) and not network.nodes.bounded
        return "prior" if is_plain else "exact"
    if method not in ROW_METHODS:
        raise QueryError(
            f"Rows cannot be drawn by {method!r}. {suggestion(str(method), ROW_METHODS)}"
        )
    return method
