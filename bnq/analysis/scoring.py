"""The same question for every row of a table."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.analysis.accuracy import Accuracy
from bnq.analysis.row_scores import NumberScorer, RowScores
from bnq.analysis.uncertainty.classifier import why_no_interval
from bnq.analysis.uncertainty.replicates import Replicates
from bnq.analysis.uncertainty.row_intervals import interval_ends, replicate_networks
from bnq.analysis.uncertainty.sources import Sources
from bnq.analysis.uncertainty.unusual import unusual_cells
from bnq.data.cells import ColumnMap, Decisions, UnknownCells, distinct_rows, open_cases
from bnq.data.coding import distinct
from bnq.data.features import require_features
from bnq.data.results import STATES, Results
from bnq.data.source import TableSource
from bnq.data.weights import Weights
from bnq.errors import BnqError, BudgetError, QueryError, UnreliableError, counted, listing, note
from bnq.exact import Batch, Solver
from bnq.model.factors import Floats, Integers, first_best
from bnq.model.network import Network
from bnq.model.state_sets import SetRows, with_witness_lines, with_witnesses
from bnq.query.assumptions import beyond_tables, read_at_edges, spread_clauses, spread_needed
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Deadline
from bnq.runtime.executor import map_blocks

_WORTH_COMPARING = 1e-6  # seconds for a row, above which repeated rows are looked for
_RESULT_BYTES = 1 << 24
_LIVE_ROWS = 4096  # what to plan for, if the first rows of a pipe say nothing about the rest
_NUMBER_ROWS = 1 << 14  # in a block that is answered from the numbers


class _ScoringModel(NamedTuple):
    """Lines count among the columns that hold a variable."""

    model: Batch
    evidence_lines: list[int]
    target_lines: list[int]
    filler: Batch | None


class _ScoringJob(NamedTuple):
    """What every block needs."""

    tables: _ScoringModel | None
    scorer: NumberScorer
    by_number: list[int]  # A row with a number for one of these nodes is beyond the tables.
    at_edges: list[int]  # So is a row with a number right on an edge of one of these.
    fills: bool
    replicates: Replicates | None = None  # for intervals from the data
    by_replicate: Sequence[Any] = ()  # a job for each of them but the network itself


class _BlockCells(NamedTuple):
    """What a worker gets of a block. The lines of `states` end with the sets' witnesses."""

    states: Integers
    numbers: dict[int, Floats]
    sets: SetRows
    log_correction: Floats
    pauses: bool = False

    def take(self, rows: slice, pauses: bool) -> "_BlockCells":
        numbers = {node: line[rows] for node, line in self.numbers.items()}
        sets = {key: line[rows] for key, line in self.sets.items()}
        return _BlockCells(self.states[:, rows], numbers, sets, self.log_correction[rows], pauses)


class _PendingBlock(NamedTuple):
    """What stays on this machine while a block's cells are scored."""

    batch: pa.RecordBatch
    cells: Integers
    numbers: dict[int, Floats]
    weights: Floats  # as they are written, which may be as logarithms
    done: float


class _Refusal(NamedTuple):
    row: int  # within its block
    error: BnqError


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
        self._assumed: set[str] = set()
        self._without_mean: set[str] = set()
        self._has_errors = False
        self._open(open_cases(cases, network, encoding, is_live=True))
        self._scores = self._scored()
        if (self._by_number or not self._has_tables) and not for_states:
            self._look_ahead()
        self._lay_out()

    @property
    def nodes(self) -> list[int]:
        """The variables that a row has a column or an answer for."""
        return [*self._targets, *self._columns.nodes]

    @property
    def accuracies(self) -> list[Accuracy]:
        return list(self._accuracies.values())

    def to_table(self) -> pa.Table:
        """A data frame's index comes back with `to_pandas`."""
        return pa.Table.from_batches(list(self), self.schema)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        deadline = Deadline(self._solver.budget.timeout)
        yield from deadline.over(self._assembled(self._scores))
        while self._source.rest:
            self._open(self._source.rest)
            self._lay_out()
            yield from deadline.over(self._assembled(self._scored()))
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
            cut = set(spread_needed(network, [*asked, *nodes], evidence))
            self._by_number = [
                node
                for node in self._columns.numeric
                if node not in self._targets
                and (
                    network.variables[node].gives_number
                    or network.variables[node].name in cut
                    or node in evidence.observed
                )
            ]
            edges = read_at_edges(network, [*asked, *nodes], evidence)
            self._at_edges = [
                node
                for node in self._columns.numeric
                if network.variables[node].name in edges
                and node not in (*self._targets, *self._by_number)
            ]
            # Findings can move a mean within its range only through a rule that cuts the range.
            self._has_tables = not any(
                target.name in cut or node in evidence.numbers
                for node, target in zip(self._targets, targets)
            )
        self._decisions = Decisions(network, nodes, asked, evidence.forced)
        self._lines = {node: line for line, node in enumerate(nodes)}
        for node, variable in zip(self._targets, targets):
            if node in self._lines and variable.states:
                self._accuracies.setdefault(node, Accuracy(variable.name, variable.states))
        titles = [title if title in self._columns.others else "" for title in source.schema.names]
        self._weights = Weights.among(titles) if self._accuracies else None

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

    def _lay_out(self) -> None:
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
        """Each one's node and position. A number that has no states has no best one."""
        pairs = zip(self._columns.nodes, self._columns.positions) if self._fill else ()
        return [(node, at) for node, at in pairs if self._network.variables[node].states]

    def _scored(self) -> Iterator[tuple[_PendingBlock, RowScores | _Refusal]]:
        self._done = 0
        batches = self._source.batches(self._coded, self._solver.budget)
        # Each set of states adds a node, so batches with other sets need another job.
        for _, alike in groupby(batches, lambda coded: list(coded[0][1].sets)):
            yield from self._scored_alike(alike)

    def _scored_alike(
        self, batches: Iterator[Any]
    ) -> Iterator[tuple[_PendingBlock, RowScores | _Refusal]]:
        first = next(batches)
        job = self._job(first[0][1], _LIVE_ROWS * first[1].pauses)
        waiting: deque[_PendingBlock] = deque()

        def blocks() -> Iterator[_BlockCells]:
            before = self._done
            for (batch, cells, weights), (*_, done, pauses) in chain([first], batches):
                for rows in self._shares(job, cells.states):
                    reached = before + (done - before) * rows.stop / batch.num_rows
                    part = cells.take(rows, pauses and rows.stop == batch.num_rows)
                    waiting.append(
                        _PendingBlock(
                            batch[rows], part.states, part.numbers, weights[rows], reached
                        )
                    )
                    yield part
                before = self._done = done

        for scores in map_blocks(_score, job, blocks(), self._solver.budget, attrgetter("pauses")):
            yield waiting.popleft(), scores

    def _assembled(
        self, scored: Iterator[tuple[_PendingBlock, RowScores | _Refusal]]
    ) -> Iterator[pa.RecordBatch]:
        budget, size = self._solver.budget, self._source.size
        for block, scores in scored:
            if isinstance(scores, _Refusal):
                where = f"{self._source.name}, row {self.rows + scores.row + 1:,}"
                raise about_row(where, scores.error)
            batch = self._assemble(block, scores)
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

    def _coded(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, _BlockCells, Floats]:
        cells, sets, numbers = self._columns.findings(batch)
        correction = np.zeros(batch.num_rows) + self._decisions.log_correction(cells, sets)
        weights = self._weights.read(batch) if self._weights else np.ones(batch.num_rows)
        return (
            batch,
            _BlockCells(with_witness_lines(cells, sets), numbers, sets, correction),
            weights,
        )

    def _job(self, first: _BlockCells, fewest_rows: int) -> _ScoringJob:
        job = self._job_on(self._network, first, fewest_rows, self._fill)
        if self._sources is None:
            return job
        replicates, networks = replicate_networks(
            self._network, self._sources, [*self._targets, *self._lines], self._evidence
        )
        jobs = [self._job_on(network, first, fewest_rows, False) for network in networks]
        return job._replace(replicates=replicates, by_replicate=jobs)

    def _job_on(
        self, network: Network, first: _BlockCells, fewest_rows: int, fills: bool
    ) -> _ScoringJob:
        # A block is on a worker already, so the work within it stays there.
        alone = self._solver.budget._replace(jobs=1, scheduler=None, progress=None)
        scorer = NumberScorer(
            network, self._evidence, alone, self._targets, [*self._lines], self._for_states
        )
        tables = self._tables(network, first, fewest_rows, fills) if self._has_tables else None
        return _ScoringJob(tables, scorer, self._by_number, self._at_edges, fills)

    def _tables(
        self, network: Network, cells: _BlockCells, fewest_rows: int, fills: bool
    ) -> _ScoringModel:
        first, sets = cells.states, cells.sets
        (network, witnesses), targets = with_witnesses(network, sets), self._targets
        lines = {node: line for line, node in enumerate([*self._lines, *witnesses])}
        nodes = [node for node in self._lines if node not in targets]
        nodes += [witness for witness, key in zip(witnesses, sets) if key.node not in targets]

        def model(columns: list[int], **options: Any) -> Batch:
            budget, scale = self._solver.budget, max(first.shape[1], fewest_rows)
            batch = Batch(network, columns, budget, scale, evidence=self._evidence, **options)
            batch.probe(first[[lines[node] for node in columns]])
            return batch

        return _ScoringModel(
            model(nodes, targets=targets),
            [lines[node] for node in nodes],
            [lines[node] for node in targets if node in lines],
            model(list(lines), maximise=True) if fills else None,
        )

    def _shares(self, job: _ScoringJob, cells: Integers) -> list[slice]:
        count, tables = cells.shape[1], job.tables
        if tables is None:
            return [slice(n, min(n + _NUMBER_ROWS, count)) for n in range(0, count, _NUMBER_ROWS)]
        seconds = tables.model.seconds_per_row(cells[tables.evidence_lines])
        if tables.filler is not None:
            seconds += 5 * tables.filler.seconds_per_row(cells)
        runs = 1 + len(job.by_replicate)
        states = runs * sum(len(self._network.variables[n].states) + 1 for n in self._targets)
        most = _RESULT_BYTES // 8 // (len(self._source.schema) + states + 1)
        return tables.model.blocks(
            count, runs * seconds, min(most, _NUMBER_ROWS) if job.by_number else most
        )

    def _assemble(self, block: _PendingBlock, scores: RowScores) -> pa.RecordBatch:
        self._note_assumptions(scores)
        if scores.errors is not None and self._for_states:
            self.is_exact, scores.errors = False, None
        elif scores.errors is not None:
            self._note_simulation(scores.errors)
        columns, is_possible = block.batch.columns, scores.logs > -np.inf
        mask = None if is_possible.all() else ~is_possible
        if mask is not None:
            self._first_impossible = self._first_impossible or self.rows + int(mask.argmax()) + 1
            self.impossible += int(mask.sum())
        self.rows += len(is_possible)
        if scores.filled is not None:
            for node, position in self._columns_to_fill():
                line, states = self._lines[node], self._network.variables[node].states
                before, after = block.cells[line], scores.filled[line]
                columns[position] = _filled(columns[position], before != after, after, states)
        bests = [first_best(lines) if len(lines) else lines for lines in scores.posteriors]
        for node, posterior in zip(self._targets, scores.posteriors):
            if tally := self._accuracies.get(node):
                truth = np.where(is_possible, block.cells[self._lines[node]], len(tally.states))
                if self._weights and self._weights.is_logarithm:
                    tally.add_sampled(truth, posterior, block.weights)
                else:
                    tally.add(truth, posterior, block.weights)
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
            bests,
            scores.logs,
            mask,
            scores.moments,
            scores.errors,
            scores.interval_ends,
            unusual,
        )

    def _note_assumptions(self, scores: RowScores) -> None:
        for clause in spread_clauses(self._network, scores.spread - self._assumed):
            note(f"This assumes {clause}.")
        self._assumed |= scores.spread

    def _note_simulation(self, errors: Floats) -> None:
        if not self._has_errors:
            raise BudgetError(
                f"Row {self.rows + int(errors.any(0).argmax()) + 1:,} has no exact answer, and the "
                "header was written without columns for standard errors. Move that row to the top."
            )
        if self.is_exact:
            note("Rows that have no exact answer are simulated. See the stderr columns.")
        self.is_exact = False


def about_row(where: str, error: BnqError) -> BnqError:
    """The same kind of error, with the place in front."""
    kinds = (QueryError, UnreliableError, BudgetError)
    kind = next((kind for kind in kinds if isinstance(error, kind)), BnqError)
    return kind(f"{where}: {error.cause}", error.remedy)


def _score(job: _ScoringJob, cells: _BlockCells) -> RowScores | _Refusal:
    results = [_score_once(each, cells) for each in (job, *job.by_replicate)]
    if refusals := [result for result in results if isinstance(result, _Refusal)]:
        return refusals[0]
    scores, *others = [result for result in results if isinstance(result, RowScores)]
    if job.replicates:
        scores.interval_ends = interval_ends(scores, others, job.replicates)
    return scores


def _score_once(job: _ScoringJob, cells: _BlockCells) -> RowScores | _Refusal:
    network, evidence, _, targets, columns, _ = job.scorer
    count, variables = cells.states.shape[1], [network.variables[node] for node in targets]
    if job.tables is None:
        posteriors = [np.empty((len(variable.states), count)) for variable in variables]
        scores = RowScores(posteriors, np.empty(count), cells.states.copy() if job.fills else None)
        scores.moments = {
            n: np.empty((2, count)) for n, v in enumerate(variables) if job.scorer.gives_moments(v)
        }
        rows = np.arange(count)
    else:
        scores = _from_tables(job.tables, cells.states)
        scores.logs = scores.logs + cells.log_correction
        if network.nodes.has_numbers:
            _add_numbers(job.scorer, cells, scores)
        is_beyond = [
            _is_more_than_a_state(network, node, cells.numbers[node]) for node in job.by_number
        ]
        is_beyond += [_is_on_edge(network, node, cells.numbers[node]) for node in job.at_edges]
        rows = np.flatnonzero(np.any(is_beyond, 0))
    if job.tables is not None and len(rows) < count and network.nodes.has_numbers:
        scores.spread.update(spread_needed(network, [*targets, *columns], evidence))
    if not len(rows):
        return scores
    from bnq.numeric.rows import Findings, RowError

    findings = Findings(count, dict(zip(columns, cells.states)), cells.numbers, cells.sets)
    try:
        job.scorer.score(findings, rows, scores)
    except RowError as refusal:
        return _Refusal(refusal.row, refusal.error)
    return scores


def _is_more_than_a_state(network: Network, node: int, numbers: Floats) -> Integers:
    """Whether each cell says more than its state does."""
    variable = network.variables[node]
    if variable.scale and variable.state_gives_value:
        return ~np.isnan(numbers) & ~np.isin(numbers, variable.scale.values)
    return ~np.isnan(numbers)


def _is_on_edge(network: Network, node: int, numbers: Floats) -> Integers:
    scale = network.variables[node].scale
    return np.isin(numbers, scale.ranges if scale else ())


def _add_numbers(scorer: NumberScorer, cells: _BlockCells, scores: RowScores) -> None:
    """To scores from tables: the density of each number in its range, and the targets' moments."""
    network, evidence, _, targets, columns, _ = scorer
    scores.logs += evidence.log_density(network)
    for node, numbers in cells.numbers.items():
        scale, rows = network.variables[node].scale, np.flatnonzero(~np.isnan(numbers))
        if scale and scale.ranges and node not in targets and node not in network.decisions:
            states = cells.states[columns.index(node), rows]
            scores.logs[rows] += scale.log_density(states, numbers[rows])
    for position, node in enumerate(targets):
        variable = network.variables[node]
        if (scale := variable.scale) and scorer.gives_moments(variable):
            scores.moments[position] = np.stack(scale.column_moments(scores.posteriors[position]))
            if scale.ranges:
                scores.spread.add(variable.name)


def _from_tables(tables: _ScoringModel, cells: Integers) -> RowScores:
    evidence, picks = cells[tables.evidence_lines], None
    if len(evidence) and tables.model.seconds_per_row(evidence) > _WORTH_COMPARING:
        evidence, picks = distinct_rows(evidence)
    posteriors, logs = tables.model.posteriors(evidence)
    if picks is not None and len(logs) < len(picks):
        posteriors, logs = [posterior.take(picks, 1) for posterior in posteriors], logs.take(picks)
    if tables.filler is None:
        return RowScores(posteriors, logs, None)
    kept, picks = distinct_rows(cells)
    filled = tables.filler.completed(kept, tables.target_lines)
    return RowScores(posteriors, logs, filled.take(picks, 1))


def _filled(column: pa.Array, is_new: Integers, new: Integers, states: Sequence[str]) -> pa.Array:
    """The column as text, with states in the cells that were filled."""
    texts, _, picks = distinct(column, "")
    choices = pa.array([*texts, *states], pa.string()).dictionary_encode()
    return choices.take(np.where(is_new, new.astype(np.int32) + len(texts), picks))
