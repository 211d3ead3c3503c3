"""Samples of a network whose numbers no tables hold.

A row is made in two stages. A source draws the variables above the findings from their posterior,
and a second program draws the rest forward, each from the numbers of its parents.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf, log
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import default_rng

from bnq.errors import BudgetError, QueryError, note
from bnq.methods import METHODS, Settings
from bnq.model.factors import Floats
from bnq.model.formulas.expression import FormulaError
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.instructions import Program
from bnq.model.programs.writing import Writer
from bnq.model.variables import Variable
from bnq.numeric import sources
from bnq.numeric.question import Question, explained
from bnq.numeric.solving import solve
from bnq.query.assumptions import spread_clauses
from bnq.runtime.budget import Deadline
from bnq.runtime.executor import map_blocks
from bnq.sampling.batches import SampleBlock
from bnq.sampling.continuous.running import Runner
from bnq.sampling.sampler import only_intervenes
from bnq.sampling.stream import SampleStream

_NUMBERS_IN_A_BLOCK, _MOST_ROWS, _FEWEST_ROWS = 1 << 21, 1 << 15, 1 << 8
_MOST_CASES = 1 << 16
_LEAST_ACCEPTANCE = 0.02  # below which rejection is not chosen by default
_FEWEST_EFFECTIVE = 100


class _OutputColumn(NamedTuple):
    """What one output of a source stands for."""

    name: str
    is_state: bool  # if not, it is the variable's value


class _RowsJob(NamedTuple):
    """All that a worker needs for a block. `rest` draws what lies below the source's outputs."""

    source: sources.DrawSource
    rest: Runner
    state_nodes: Sequence[int]  # the first outputs of `rest`
    number_nodes: Sequence[int]  # the others
    seed: int


class NumberStream(SampleStream):
    """A stream of samples in which a formula's column holds its number.

    So does the column of a variable with ranges, if anything depends on its place within a range.
    """

    def _prepare(self, is_default: bool) -> None:
        self._spread: set[str] = set()
        with explained():
            source, source_columns = self._source(is_default)
            self._job = self._job_for(source, source_columns)
        for clause in spread_clauses(self._solver.network, self._spread):
            note(f"The rows assume {clause}.")

    def batches(self, summarise: bool = False) -> Iterator[pa.RecordBatch]:
        budget, width = self._solver.budget, self._job.rest.dimensions + len(self._nodes)
        size = min(max(_NUMBERS_IN_A_BLOCK // width, _FEWEST_ROWS), _MOST_ROWS)
        blocks = (range(first, min(first + size, self.n)) for first in range(0, self.n, size))
        log_total = log_squares = -inf
        with explained():
            for block in Deadline(budget.timeout).over(
                map_blocks(_block, self._job, blocks, budget)
            ):
                if block.log_weights is not None:
                    log_total = np.logaddexp.reduce(block.log_weights, initial=log_total)
                    log_squares = np.logaddexp.reduce(2 * block.log_weights, initial=log_squares)
                yield pa.RecordBatch.from_arrays(self._columns(block), schema=self.schema)
        if self.is_weighted:
            ess = np.exp(2 * log_total - log_squares) if log_total > -inf else 0.0
            if ess < min(_FEWEST_EFFECTIVE, self.n / 10):
                note(
                    f"Do not estimate from these rows. Their weights are so uneven that {self.n:,} "
                    f"are worth only {ess:.1f}.",
                    "Drop {method}, or raise {n}.",
                )

    def _source(self, is_default: bool) -> tuple[sources.DrawSource, list[_OutputColumn]]:
        """The source for the stream's method, and what its outputs are.

        By default that is the first of exact sampling, rejection and resampling that will do.
        """
        solver, evidence, method = self._solver, self._evidence, self.method
        has_findings = not only_intervenes(evidence)
        if method == "gibbs":
            raise BudgetError(
                "Gibbs sampling works on tables, and no table holds this network's numbers.",
                "Drop {method}, or use {method:guided}.",
            )
        if method == "prior" and has_findings:
            raise QueryError(
                "Prior sampling takes no evidence but do().", "Drop {method}, or use {method:lw}."
            )
        if method == "exact":
            try:
                return self._exact_source()
            except NotExactError as error:
                if not is_default:
                    raise BudgetError(
                        f"{error.args[0] or 'The evidence'} has no exact posterior to draw from.",
                        "Drop {method}, to have the rows simulated.",
                    ) from None
        has_density = any(
            solver.network.variables[node].nature != "discrete"
            for node in evidence.numbers.keys() - evidence.forced
        )
        if method == "rejection" and has_density:
            raise BudgetError(
                "Rejection sampling never meets a continuous number exactly.",
                "Drop {method}, or use {method:lw}.",
            )
        if method != "guided":
            program, _, source_columns = self._written(eliminates=False, to_simulate=False)
            if method == "lw":
                self._require_possible()
                return sources.WeightingSource(program), source_columns
            if not has_density:
                highest = [weights.max() for _, weights, _ in evidence.likelihoods]
                rejection = sources.RejectionSource(program, sum(log(w) for w in highest if w))
                if method != "exact" or rejection.acceptance() > _LEAST_ACCEPTANCE:
                    self._require_possible()
                    self.method = "rejection" if method == "exact" else method
                    return rejection, source_columns
        return self._simulated_source()

    def _exact_source(self) -> tuple[sources.DrawSource, list[_OutputColumn]]:
        program, _, source_columns = self._written(eliminates=True, to_simulate=False)
        cases = BranchCases(program, most_cases=_MOST_CASES)
        if cases.log_evidence[0] == -inf:
            self._require_possible()
        return sources.ExactSource(cases), source_columns

    def _simulated_source(self) -> tuple[sources.DrawSource, list[_OutputColumn]]:
        self._require_possible()
        program, log_offset, source_columns = self._written(eliminates=True, to_simulate=True)
        resamples = not METHODS[self.method].is_weighted
        source = sources.SimulatedSource(
            (program, log_offset), self._solver.budget, self.seed, self.n, resamples
        )
        if resamples:
            self.method = "resampling"
            note(
                "These findings have no exact posterior to draw from. The rows are resampled from "
                f"a simulation that is worth {sources.WORTH_OF_A_ROW} times as many."
            )
        return source, source_columns

    def _require_possible(self) -> None:
        """Name the findings that conflict, where that can be proved."""
        if only_intervenes(self._evidence) and not self._solver.network.nodes.bounded:
            return
        question = Question(self._solver, self._evidence)
        with suppress(BudgetError):
            solve(question, [], Settings(exact=True), "The evidence")

    def _written(
        self, eliminates: bool, to_simulate: bool
    ) -> tuple[Program, float, list[_OutputColumn]]:
        """A program for the variables above the findings, its log offset, and its outputs."""
        question = Question(self._solver, self._evidence, eliminates=eliminates)
        variables = [question.network.variables[node] for node in question.above_findings()]
        observer, log_offset = question.weighed([v.name for v in variables], to_simulate)
        outputs = {}
        for variable in variables:
            if not variable.gives_number or variable.name in observer.set_to_range:
                outputs[_OutputColumn(variable.name, True)] = observer.state(variable.name)
            if variable.gives_number:
                outputs[_OutputColumn(variable.name, False)] = observer.value(variable.name)
        # A place within a range is passed on only if something has looked at it.
        for variable in variables:
            if variable.name in observer.values:
                outputs[_OutputColumn(variable.name, False)] = observer.values[variable.name]
        self._spread = set(observer.spread)
        return observer.program(list(outputs.values())), log_offset, list(outputs)

    def _job_for(self, source: sources.DrawSource, source_columns: list[_OutputColumn]) -> _RowsJob:
        """Write the program that draws every wanted column from the source's outputs."""
        network = self._solver.network
        writer = Writer(network.__getitem__)
        for position, (name, is_state) in enumerate(source_columns):
            registers = writer.states if is_state else writer.values
            registers[name] = writer.input(position)
        variables = {node: network.variables[node] for node in self._nodes}
        with_states = [node for node, variable in variables.items() if variable.states]
        states = [writer.state(variables[node].name) for node in with_states]
        for variable in variables.values():
            if variable.gives_number:
                writer.value(variable.name)
        self._spread |= writer.spread.keys()
        with_numbers = [node for node, variable in variables.items() if _has_value(variable)]
        for node in with_numbers:
            variable = variables[node]
            has_number = variable.gives_number or node in self._evidence.numbers
            if variable.name in self._spread or (has_number and not variable.state_gives_value):
                self._number_nodes.add(node)
        self._may_be_numbers = set(with_numbers)
        numbers = [writer.value(variables[node].name) for node in with_numbers]
        rest = Runner(writer.program(states + numbers))
        return _RowsJob(source, rest, with_states, with_numbers, self.seed)

    def _numbers(self, batch: SampleBlock, node: int) -> Floats:
        return batch.numbers[node]


def _has_value(variable: Variable) -> bool:
    """Whether a sample can give the variable a number."""
    scale = variable.scale
    if variable.gives_number:
        return True
    return bool(scale and scale.size and not (scale.lacks_spread or scale.has_dates))


def _block(job: _RowsJob, rows: range) -> SampleBlock:
    rng = default_rng([job.seed, rows.start, 3])
    source_columns, log_weights = job.source.draw(rows, rng)
    run = sources.forward(job.rest, len(rows), rng, source_columns)
    for complaint, is_faulty in run.faults.items():
        if (is_faulty if log_weights is None else is_faulty & (log_weights > -inf)).any():
            raise FormulaError(complaint)
    states = [np.nan_to_num(line).astype(np.intp) for line in run.outputs[: len(job.state_nodes)]]
    numbers = dict(zip(job.number_nodes, run.outputs[len(states) :]))
    return SampleBlock(dict(zip(job.state_nodes, states)), len(rows), log_weights, numbers=numbers)
