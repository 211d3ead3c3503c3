"""Samples as rows of a table, a block at a time."""

from collections.abc import Iterator
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from bnq.errors import QueryError, UnreliableError, note, suggestion
from bnq.exact import Solver
from bnq.methods import METHODS, ROW_METHODS
from bnq.model.factors import Floats, Integers
from bnq.query.answers import Answer
from bnq.query.assumptions import assumed
from bnq.query.evidence import Evidence
from bnq.query.reading import every_posterior, require_decisions, unobserved
from bnq.runtime.budget import Deadline
from bnq.sampling.batches import SampleBlock
from bnq.sampling.diagnostics.estimand import Estimand
from bnq.sampling.diagnostics.tally import Tally
from bnq.sampling.diagnostics.trust import trusted_estimates
from bnq.sampling.log_factors import state_type
from bnq.sampling.run import Run, chosen_seed
from bnq.sampling.sampler import make_sampler, only_intervenes

WEIGHT_COLUMNS = ("_weight", "_log_weight")


class SampleStream:
    """`n` rows as Arrow record batches. The same seed gives the same rows.

    Each variable is a dictionary column. Weighted methods add `_weight` and `_log_weight`.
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
        if self.is_weighted and any(v.name in WEIGHT_COLUMNS for v in self._variables):
            raise QueryError(
                f"The {self.method} method adds the columns _weight and _log_weight, and a "
                "variable already has such a name.",
                "Rename it, or use {method:exact}.",
            )
        self._targets = targets
        for clause in assumed(network, targets, evidence):
            note(f"The rows assume {clause}.")
        with Deadline(solver.budget.seconds):
            self._sampler = make_sampler(solver, self.method, evidence, self._nodes)
        self.seed = chosen_seed(seed)
        self.summary: Answer | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._fields)

    @cached_property
    def _fields(self) -> list[tuple[str, pa.DataType]]:
        fields = [
            (v.name, pa.dictionary(pa.from_numpy_dtype(state_type(len(v.states))), pa.string()))
            for v in self._variables
        ]
        return fields + [(name, pa.float64()) for name in WEIGHT_COLUMNS if self.is_weighted]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.batches()

    def batches(self, summarise: bool = False) -> Iterator[pa.RecordBatch]:
        """The rows. With `summarise`, their marginals are left in `summary`.

        If the weights are so uneven that estimates would mislead, the last row brings a warning,
        and there is no summary.
        """
        solver, evidence = self._solver, self._evidence
        run = Run(solver, evidence, self._sampler, self.seed)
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
        return self._arrays([batch.samples[node] for node in self._nodes], batch.log_weights)

    def _arrays(self, lines: list[Integers], log_weights: Floats | None) -> list[pa.Array]:
        columns = []
        for line, (_, kind), names in zip(lines, self._fields, self._dictionaries):
            buffers = [None, pa.py_buffer(np.ascontiguousarray(line, state_type(len(names))))]
            columns.append(pa.DictionaryArray.from_buffers(kind, len(line), buffers, names, 0))
        if self.is_weighted:
            assert log_weights is not None
            with np.errstate(over="ignore"):
                columns += [pa.array(np.exp(log_weights)), pa.array(log_weights)]
        return columns


def _with_tally(
    estimand: Estimand | None, batch: SampleBlock, rng: Generator
) -> tuple[SampleBlock, Tally | None]:
    return batch, None if estimand is None else estimand.tally(batch, rng)


def _chosen_method(solver: Solver, evidence: Evidence, method: str | None) -> str:
    if method is None:
        is_plain = solver.network.is_directed and only_intervenes(evidence)
        return "prior" if is_plain else "exact"
    if method not in ROW_METHODS:
        raise QueryError(
            f"Rows cannot be drawn by {method!r}. {suggestion(str(method), ROW_METHODS)}"
        )
    return method
