"""Reading a table in blocks, handing them to workers, and adding the results to its rows."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.analysis.scoring.accuracy import Accuracy
from bnq.analysis.scoring.blocks import BlockCells, Refusal, ScoringJob, TableScorer, score_block
from bnq.analysis.scoring.numbers import NumberScorer, RowScores
from bnq.analysis.uncertainty.classifier import why_no_interval
from bnq.analysis.uncertainty.row_intervals import replicate_networks
from bnq.analysis.uncertainty.sources import Sources
from bnq.analysis.uncertainty.unusual import unusual_cells
from bnq.data.cells import ColumnMap, Decisions, UnknownCells, open_cases
from bnq.data.coding import distinct
from bnq.data.features import require_features
from bnq.data.results import STATES, Results
from bnq.data.source import TableSource
from bnq.data.weights import Weights
from bnq.errors import BnqError, BudgetError, QueryError, UnreliableError, counted, listing, note
from bnq.exact import Batch, Solver
from bnq.model.factors import Floats, Integers, first_best
from bnq.model.network import Network
from bnq.model.state_sets import with_witness_lines, with_witnesses
from bnq.query.assumptions import beyond_tables, read_at_edges, spread_clauses, spread_needed
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Deadline
from bnq.runtime.executor import map_blocks

_FILLING_COST = 5  # Filling a row takes about this many times as long as one pass over it.
_RESULT_BYTES = 1 << 24
_LIVE_ROWS = 4096  # what to plan for, if the first rows of a pipe say nothing about the rest
_NUMBER_ROWS = 1 << 14  # in a block that is answered from the numbers


class _PendingBlock(NamedTuple):
    """The part of a block that stays on this machine while a worker scores its cells."""

    batch: pa.RecordBatch
    cells: Integers
    numbers: dict[int, Floats]
    weights: Floats  # as they are written, which may be as logarithms
    done: float  # how much of the table has been read, for the progress bar


class ScoreStream:
    """Iterate over it, once, for the scored rows as record batches with this `schema`.

    `rows`, `impossible` and `accuracies` grow as the batches go by, and `is_exact` turns False
    when a row has been simulated.
    """

    def __init__(
        self,
        solver: Solver,
        evidence: Evidence,
        cases: Any,
        target_names: Sequence[str],
        fill: bool,
        encoding: str | None,
        unknown: str,
        for_states: bool = False,
        sources: Sources | None = None,
        allow_absent: bool = False,
    ) -> None:
        """`for_states` leaves out means, and errors. Only a fitted network is then simulated.

        With the `sources` of a fitted network, each probability and mean gets an interval.
        """
        self._for_states, self._sources, self._allow_absent = for_states, sources, allow_absent
        self._solver, self._evidence, self._fill = solver, evidence, fill
        network = self._network = solver.network
        self._targets = tuple(
            dict.fromkeys(network.nodes.number(str(name)) for name in target_names)
        )
        self._check_question()
        self._unknown = UnknownCells(unknown)
        self.rows = self.impossible = self._first_impossible = 0
        self.is_exact = True
        self._accuracies: dict[int, Accuracy] = {}
        self._noted_spreads: set[str] = set()
        self._without_mean: set[str] = set()
        self._has_errors = False
        self._open(open_cases(cases, network, encoding, is_live=True))
        self._scores = self._scored_blocks()
        if (self._by_number or not self._has_tables) and not for_states:
            self._look_ahead()
        self._choose_result_columns()

    @property
    def nodes(self) -> list[int]:
        """The variables that a row has a column or an answer for."""
        return [*self._targets, *self._columns.nodes]

    @property
    def accuracies(self) -> list[Accuracy]:
        """How well each target that has a column of its own has been predicted so far."""
        return list(self._accuracies.values())

    def to_table(self) -> pa.Table:
        """All the scored rows. If the cases were a data frame, `to_pandas` restores its index."""
        return pa.Table.from_batches(list(self), self.schema)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        deadline = Deadline(self._solver.budget.timeout)
        yield from deadline.over(self._result_batches(self._scores))
        while self._source.rest:
            self._open(self._source.rest)
            self._choose_result_columns()
            yield from deadline.over(self._result_batches(self._scored_blocks()))
        if self._without_mean:
            note(
                f"The mean or the sd of {listing(sorted(self._without_mean))} is empty where a "
                "range that ends in inf has no mean, or where the tail is too heavy to have one."
            )
        self._unknown.report()
        if self.impossible:
            note(
                f"{counted(self.impossible, 'row')} of {self.rows:,} cannot happen in this network "
                f"and got empty results. The first is row {self._first_impossible}."
            )

    def _open(self, source: TableSource) -> None:
        """Matches the columns to variables, and works out which rows the tables can answer."""
        network, evidence = self._network, self._evidence
        self._source = source
        named = {*self._targets, *evidence.nodes()}
        self._columns = ColumnMap(network, source, self._unknown, keeps_numbers=True, asked=named)
        nodes = self._columns.nodes
        if not self._allow_absent:
            way_out = "take the absent ones as unknown with {allow_absent}"
            require_features(network, {*named, *nodes}, self._columns.unused, source.name, way_out)
        asked = {*self._targets, *evidence.nodes(), *(nodes if self._fill else ())}
        targets = [network.variables[node] for node in self._targets]
        self._has_tables = not beyond_tables(network, [*asked, *nodes], evidence) and not any(
            target.gives_number and not target.state_gives_value for target in targets
        )
        self._by_number: list[int] = []
        self._at_edges: list[int] = []
        if self._has_tables and network.nodes.has_numbers:
            # The tables answer a row, unless one of its numbers says more than a range does.
            cut_ranges = set(spread_needed(network, [*asked, *nodes], evidence))
            self._by_number = [
                node
                for node in self._columns.numeric
                if node not in self._targets
                and (
                    network.variables[node].gives_number
                    or network.variables[node].name in cut_ranges
                    or node in evidence.observed
                )
            ]
            read_at_an_edge = read_at_edges(network, [*asked, *nodes], evidence)
            self._at_edges = [
                node
                for node in self._columns.numeric
                if network.variables[node].name in read_at_an_edge
                and node not in (*self._targets, *self._by_number)
            ]
            # Findings can move a mean within its range only through a rule that cuts the range.
            self._has_tables = not any(
                target.name in cut_ranges or node in evidence.numbers
                for node, target in zip(self._targets, targets)
            )
        self._decisions = Decisions(network, nodes, asked, evidence.forced)
        self._lines = {node: line for line, node in enumerate(nodes)}
        for node, variable in zip(self._targets, targets):
            if node in self._lines and variable.states:
                self._accuracies.setdefault(node, Accuracy(variable.name, variable.states))
        titles = [title if title in self._columns.others else "" for title in source.schema.names]
        self._weights = Weights.in_columns(titles) if self._accuracies else None

    def _look_ahead(self) -> None:
        """Score the first block, since the header must say whether there are standard errors."""
        with Deadline(self._solver.budget.timeout):
            first = next(self._scores, None)
        if first is None:
            return
        self._scores, (block, scores) = chain([first], self._scores), first
        is_all = self._source.size is not None and block.done >= self._source.size
        if isinstance(scores, RowScores) and scores.errors is not None:
            self._has_errors = True
        elif not is_all:
            from bnq.numeric.row_questions import stays_exact

            self._has_errors = not stays_exact(self._solver, self._evidence, self._targets)

    def _choose_result_columns(self) -> None:
        schema, variables = self._source.schema, self._network.variables
        for _, position in self._columns_to_fill():
            schema = schema.set(position, pa.field(schema.names[position], STATES))
        self._results = Results(
            schema,
            [variables[node] for node in self._targets],
            self._columns.unused,
            with_moments=not self._for_states,
            with_errors=self._has_errors,
            with_intervals=self._sources is not None,
            with_unusual=self._network.fitted is not None,
        )
        self.schema, self.result_columns = self._results.schema, self._results.count

    def _columns_to_fill(self) -> list[tuple[int, int]]:
        """The node and position of each column to fill. A number without states stays empty."""
        pairs = zip(self._columns.nodes, self._columns.positions) if self._fill else ()
        return [(node, place) for node, place in pairs if self._network.variables[node].states]

    def _scored_blocks(self) -> Iterator[tuple[_PendingBlock, RowScores | Refusal]]:
        self._progress = 0
        batches = self._source.batches(self._read_cells, self._solver.budget)
        # Each set of states adds a node, so batches with other sets need another job.
        for _, group in groupby(batches, _sets_of_states):
            yield from self._scored_with_same_sets(group)

    def _scored_with_same_sets(
        self, batches: Iterator[Any]
    ) -> Iterator[tuple[_PendingBlock, RowScores | Refusal]]:
        first = next(batches)
        (_, first_cells, _), first_part = first
        job = self._job(first_cells, _LIVE_ROWS if first_part.pauses else 0)
        pending: deque[_PendingBlock] = deque()

        def blocks() -> Iterator[BlockCells]:
            earlier_progress = self._progress
            for (batch, cells, weights), (*_, done, pauses) in chain([first], batches):
                for rows in self._row_slices(job, cells.states):
                    progress = (
                        earlier_progress + (done - earlier_progress) * rows.stop / batch.num_rows
                    )
                    part = cells.take(rows, pauses and rows.stop == batch.num_rows)
                    pending.append(
                        _PendingBlock(
                            batch[rows], part.states, part.numbers, weights[rows], progress
                        )
                    )
                    yield part
                earlier_progress = self._progress = done

        for scores in map_blocks(
            score_block, job, blocks(), self._solver.budget, attrgetter("pauses")
        ):
            yield pending.popleft(), scores

    def _result_batches(
        self, scored: Iterator[tuple[_PendingBlock, RowScores | Refusal]]
    ) -> Iterator[pa.RecordBatch]:
        budget, size = self._solver.budget, self._source.size
        for block, scores in scored:
            if isinstance(scores, Refusal):
                where = f"{self._source.name}, row {self.rows + scores.row + 1:,}"
                raise about_row(where, scores.error)
            batch = self._result_batch(block, scores)
            budget.report("Scoring", self.rows if size is None else block.done, size)
            yield batch
        budget.report("Scoring", 1, 1)

    def _check_question(self) -> None:
        if self._sources and (reason := why_no_interval(self._network, self._targets)):
            raise QueryError(f"A row gets no interval, because {reason}.", "Drop {interval}.")
        for node in self._targets:
            if self._network.variables[node].is_decision:
                name = self._network.variables[node].name
                raise QueryError(f"{name} is a decision and has no posterior. Use `bnq decide`.")
        if not beyond_tables(self._network, (), self._evidence):
            self._solver.require_possible(self._evidence)
        elif self._evidence.terms:
            from bnq.methods import Settings
            from bnq.numeric.question import Question
            from bnq.numeric.solving import solve

            with Deadline(self._solver.budget.seconds):
                solve(Question(self._solver, self._evidence), [], Settings(), "The evidence")

    def _read_cells(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, BlockCells, Floats]:
        cells, sets, numbers = self._columns.findings(batch)
        correction = np.zeros(batch.num_rows) + self._decisions.log_correction(cells, sets)
        weights = self._weights.read(batch) if self._weights else np.ones(batch.num_rows)
        return (
            batch,
            BlockCells(with_witness_lines(cells, sets), numbers, sets, correction),
            weights,
        )

    def _job(self, first: BlockCells, fewest_rows: int) -> ScoringJob:
        job = self._job_for_network(self._network, first, fewest_rows, self._fill)
        if self._sources is None:
            return job
        replicates, networks = replicate_networks(
            self._network, self._sources, [*self._targets, *self._lines], self._evidence
        )
        jobs = [self._job_for_network(network, first, fewest_rows, False) for network in networks]
        return job._replace(replicates=replicates, by_replicate=jobs)

    def _job_for_network(
        self, network: Network, first: BlockCells, fewest_rows: int, fills: bool
    ) -> ScoringJob:
        # A block is on a worker already, so the work within it stays there.
        alone = self._solver.budget._replace(jobs=1, scheduler=None, progress=None)
        scorer = NumberScorer(
            network, self._evidence, alone, self._targets, [*self._lines], self._for_states
        )
        tables = (
            self._table_scorer(network, first, fewest_rows, fills) if self._has_tables else None
        )
        return ScoringJob(tables, scorer, self._by_number, self._at_edges, fills)

    def _table_scorer(
        self, network: Network, cells: BlockCells, fewest_rows: int, fills: bool
    ) -> TableScorer:
        """Plans the exact passes, with the first block as a sample of the rows to come."""
        sample_rows, sets = cells.states, cells.sets
        network, witnesses = with_witnesses(network, sets)
        targets = self._targets
        lines = {node: line for line, node in enumerate([*self._lines, *witnesses])}
        nodes = [node for node in self._lines if node not in targets]
        nodes += [witness for witness, key in zip(witnesses, sets) if key.node not in targets]

        def planned(columns: list[int], **options: Any) -> Batch:
            budget, expected_rows = self._solver.budget, max(sample_rows.shape[1], fewest_rows)
            batch = Batch(
                network, columns, budget, expected_rows, evidence=self._evidence, **options
            )
            batch.probe(sample_rows[[lines[node] for node in columns]])
            return batch

        return TableScorer(
            planned(nodes, targets=targets),
            [lines[node] for node in nodes],
            [lines[node] for node in targets if node in lines],
            planned(list(lines), maximise=True) if fills else None,
        )

    def _row_slices(self, job: ScoringJob, cells: Integers) -> list[slice]:
        """Cuts a batch into blocks that are quick to score and whose results are small."""
        count, tables = cells.shape[1], job.tables
        if tables is None:
            return [slice(n, min(n + _NUMBER_ROWS, count)) for n in range(0, count, _NUMBER_ROWS)]
        seconds = tables.model.seconds_per_row(cells[tables.evidence_lines])
        if tables.filler is not None:
            seconds += _FILLING_COST * tables.filler.seconds_per_row(cells)
        runs = 1 + len(job.by_replicate)
        states = runs * sum(len(self._network.variables[n].states) + 1 for n in self._targets)
        most_rows = _RESULT_BYTES // 8 // (len(self._source.schema) + states + 1)
        return tables.model.blocks(
            count, runs * seconds, min(most_rows, _NUMBER_ROWS) if job.by_number else most_rows
        )

    def _result_batch(self, block: _PendingBlock, scores: RowScores) -> pa.RecordBatch:
        """Adds a block's results to its rows, and counts it in the accuracies and the notes."""
        self._note_assumptions(scores)
        if scores.errors is not None and self._for_states:
            self.is_exact, scores.errors = False, None
        elif scores.errors is not None:
            self._note_simulation(scores.errors)
        columns, is_possible = block.batch.columns, scores.logs > -np.inf
        impossible_rows = None if is_possible.all() else ~is_possible
        if impossible_rows is not None:
            self._first_impossible = (
                self._first_impossible or self.rows + int(impossible_rows.argmax()) + 1
            )
            self.impossible += int(impossible_rows.sum())
        self.rows += len(is_possible)
        if scores.filled is not None:
            for node, position in self._columns_to_fill():
                line, states = self._lines[node], self._network.variables[node].states
                before, after = block.cells[line], scores.filled[line]
                columns[position] = _with_filled_cells(
                    columns[position], before != after, after, states
                )
        best_states = [first_best(lines) if len(lines) else lines for lines in scores.posteriors]
        for node, posterior in zip(self._targets, scores.posteriors):
            if accuracy := self._accuracies.get(node):
                truth = np.where(is_possible, block.cells[self._lines[node]], len(accuracy.states))
                if self._weights and self._weights.is_logarithm:
                    accuracy.add_sampled(truth, posterior, block.weights)
                else:
                    accuracy.add(truth, posterior, block.weights)
        for position, moments in scores.moments.items():
            if not np.isfinite(moments[:, is_possible]).all():
                self._without_mean.add(self._network.variables[self._targets[position]].name)
        network = self._network
        unusual = (
            unusual_cells(network, block.numbers, len(scores.logs)) if network.fitted else None
        )
        return self._results.batch(
            columns,
            scores.posteriors,
            best_states,
            scores.logs,
            impossible_rows,
            scores.moments,
            scores.errors,
            scores.interval_ends,
            unusual,
        )

    def _note_assumptions(self, scores: RowScores) -> None:
        for clause in spread_clauses(self._network, scores.spread - self._noted_spreads):
            note(f"This assumes {clause}.")
        self._noted_spreads |= scores.spread

    def _note_simulation(self, errors: Floats) -> None:
        if not self._has_errors:
            raise BudgetError(
                f"Row {self.rows + int(errors.any(0).argmax()) + 1:,} has no exact answer, and the "
                "header was written without columns for standard errors. Move that row to the top."
            )
        if self.is_exact:
            note("Rows that have no exact answer are simulated. See the stderr columns.")
        self.is_exact = False


def _sets_of_states(parsed: Any) -> list[Any]:
    (_, cells, _), _ = parsed
    return list(cells.sets)


def about_row(where: str, error: BnqError) -> BnqError:
    """The same kind of error, with the place in front."""
    kinds = (QueryError, UnreliableError, BudgetError)
    kind = next((kind for kind in kinds if isinstance(error, kind)), BnqError)
    return kind(f"{where}: {error.cause}", error.remedy)


def _with_filled_cells(
    column: pa.Array, is_new: Integers, new: Integers, states: Sequence[str]
) -> pa.Array:
    """The column as text, with the `new` states in the cells that were filled."""
    texts, _, picks = distinct(column, "")
    choices = pa.array([*texts, *states], pa.string()).dictionary_encode()
    return choices.take(np.where(is_new, new.astype(np.int32) + len(texts), picks))
