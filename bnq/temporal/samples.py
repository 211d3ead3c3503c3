"""Samples of a network over time, with a row for each step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.exact import Solver
from bnq.numeric.samples import NumberStream
from bnq.query.evidence import Evidence
from bnq.sampling.batches import SampleBlock
from bnq.sampling.stream import SampleStream
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.template import name_at


class SequenceStream(SampleStream):
    """A variable that comes once has its value in each of its sequence's rows."""

    def __init__(
        self,
        compact: TemporalNetwork,
        solver: Solver,
        evidence: Evidence,
        method: str | None,
        n: int,
        seed: int | None,
    ) -> None:
        super().__init__(solver, evidence, method, n, seed)
        unrolled, drawn = solver.network, set(self._nodes)
        self.steps = compact.steps_named(unrolled) or 1
        self._variables, self._courses = [], []
        for variable in compact.variables:
            nodes = [unrolled.nodes.number(name_at(variable, step)) for step in range(self.steps)]
            if drawn.issuperset(nodes):
                self._variables.append(variable)
                self._courses.append(nodes)

    def batches(self, summarise: bool = False) -> Iterator[pa.RecordBatch]:
        self._next_sequence = 0
        yield from super().batches(summarise)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([("_sequence", pa.int64()), ("_step", pa.int64()), *self._fields])

    def _columns(self, batch: SampleBlock) -> list[Any]:
        first = self._next_sequence
        self._next_sequence += batch.size
        numbers = (
            np.arange(first, first + batch.size).repeat(self.steps),
            np.tile(np.arange(self.steps), batch.size),
        )
        courses = [np.stack(steps, 1).ravel() for steps in self._lines(batch)]
        logs = None if batch.log_weights is None else batch.log_weights.repeat(self.steps)
        return [*map(pa.array, numbers), *self._arrays(courses, logs)]


class NumberSequenceStream(SequenceStream, NumberStream):
    """Sequences of a network whose numbers no tables hold."""
