"""The Engine: every question that can be asked of one network.

Each method imports what it needs when it is called, so that a query starts quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from bnq.api import time
from bnq.api.answering import Request, answer, settings_of
from bnq.errors import QueryError, suggestion
from bnq.exact import Solver
from bnq.methods import DEFAULT_SAMPLES, METHODS
from bnq.model.network import Network, required
from bnq.query.answers import Answer, DataIntervals
from bnq.query.evidence import Evidence, Given, given_terms, resolve
from bnq.query.name_lists import Listed, nodes_named
from bnq.query.parser import CombinedQueryError
from bnq.query.reading import Query, QueryReader
from bnq.runtime.budget import Budget, Deadline, Progress, make_budget, whole_number
from bnq.temporal.network import template_of

if TYPE_CHECKING:
    from datetime import timedelta

    import pyarrow

    from bnq.analysis.causes.guard import Guard
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.explain.filtering import FilterSteps
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.scoring.stream import ScoreStream
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.uncertainty.sources import Sources
    from bnq.analysis.why.reasons import Reasons
    from bnq.api.checking.expectations import Verdict
    from bnq.query.notation import Term
    from bnq.sampling.by_hand import HandSamples
    from bnq.sampling.stream import SampleStream
    from bnq.temporal.tracking import TrackStream

_MOST_UNROLLINGS = 4  # whose plans are kept


class Engine:
    """Answers questions about a network, and keeps its plans between calls.

    `memory` (bytes, or text such as "4GiB") and `timeout` (seconds) bound each call. Blocks of
    work run on `jobs` threads, or on the Dask cluster whose address is `scheduler`. A network
    over time is unrolled as far as each question needs, or for `steps`.
    """

    def __init__(
        self,
        network: Network,
        *,
        memory: int | str | None = None,
        timeout: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
        steps: int | None = None,
    ) -> None:
        self.network = time.with_steps(required(network, "An Engine"), steps)
        self._as_given, self._steps = network, steps
        self.budget = make_budget(memory, timeout, jobs, scheduler, progress)
        # A network over time has a solver and a reader for each length that it is unrolled to.
        self._plain = _prepared(self.network, self.budget, 0) if time.is_plain(network) else None

    @cached_property
    def _unrolled(self) -> Callable[[int], tuple[Solver, QueryReader]]:
        return lru_cache(_MOST_UNROLLINGS)(partial(_prepared, self.network, self.budget))

    @cached_property
    def _sources(self) -> Sources:
        from bnq.analysis.uncertainty.sources import Sources

        return Sources(template_of(self.network))

    def __reduce__(self) -> tuple[Any, ...]:
        """Its plans are made again when they are needed, and its progress bar stays behind."""
        budget = self.budget._replace(progress=None)._asdict()
        return partial(Engine, **budget, steps=self._steps), (self._as_given,)

    def query(
        self,
        query: str = "P(*)",
        evidence: Given = None,
        *,
        method: str | None = None,
        n: int | None = None,
        seed: int | None = None,
        precision: float | None = None,
        top: int = 1,
        explain: bool = False,
        order: str | Sequence[str] | None = None,
        interval: bool = True,
    ) -> Answer:
        """Answer a query such as "P(A | B=b)", or arithmetic on some. `evidence` adds to each.

        Without a `method` the answer is exact if it can be, and otherwise simulated.
        `n`, `seed` and `precision` steer a sampler, and `top` asks MPE or MAP for several
        assignments. `explain` attaches the work, and `order` sets the order of elimination.
        On a fitted network the answer has a `data_interval`, unless `interval` is False.
        """
        if top != 1:
            top = whole_number("top", top)
        if method is not None and method not in METHODS:
            raise QueryError(f"There is no method {method!r}. {suggestion(str(method), METHODS)}")
        if order is not None and method not in (None, "exact"):
            raise QueryError(f"An order is for the exact method, not {method}. Drop one of them.")
        request = Request(method, n, seed, precision, top, explain, order)
        sources = self._sources if interval and self.network.fitted else None
        try:
            solver, question = self._read(query, evidence)
        except CombinedQueryError:
            return self._combined(query, evidence, request, sources)
        with Deadline(self.budget.seconds):
            result = self._answered(solver, question, request)
        if sources and result.kind != "assignments":
            result.interval_finder = partial(_intervals, solver, question, sources)
        return result

    def _answered(self, solver: Solver, question: Query, request: Request) -> Answer:
        result = answer(solver, question, request)
        if self.network.fitted and question.evidence.numbers:
            from bnq.analysis.uncertainty.unusual import unusual_findings

            result.unusual = unusual_findings(question.network, question.evidence.numbers)
        return result

    def _combined(
        self, text: str, evidence: Given, request: Request, sources: Sources | None
    ) -> Answer:
        from bnq.analysis.uncertainty.intervals import Answered
        from bnq.api.arithmetic import combined
        from bnq.query.arithmetic import parse_arithmetic

        if request.explain:
            raise QueryError("The work is shown for one query at a time.", "Drop {explain}.")
        seed = _seed(request.seed)

        def ask(part: str, number: int) -> Answered:
            solver, question = self._read(part, evidence)
            # Parts that had the same seed would err together, by an amount that is not known.
            part_seed = seed if number == 0 else (seed or 0) + number
            return Answered(
                solver, question, self._answered(solver, question, request._replace(seed=part_seed))
            )

        with Deadline(self.budget.seconds):
            return combined(text, parse_arithmetic(self.network, text), ask, sources)

    def sample(
        self,
        n: int = DEFAULT_SAMPLES,
        evidence: Given = None,
        *,
        method: str | None = None,
        seed: int | None = None,
        steps: int | None = None,
    ) -> pyarrow.Table:
        """`n` rows from the prior or the posterior, as one table. See `sample_stream`."""
        return self.sample_stream(n, evidence, method=method, seed=seed, steps=steps).to_table()

    def sample_stream(
        self,
        n: int = DEFAULT_SAMPLES,
        evidence: Given = None,
        *,
        method: str | None = None,
        seed: int | None = None,
        steps: int | None = None,
    ) -> SampleStream:
        """`n` rows from the prior or, with evidence, the posterior, a block at a time.

        Over time they are `n` sequences, with a row for each of their `steps`.
        """
        if steps is not None:
            engine = Engine(self.network, **self.budget._asdict(), steps=steps)
            return engine.sample_stream(n, evidence, method=method, seed=seed)
        solver, known = self._given(evidence, needs_end=True)
        if guard := self._guard(known, needs_end=True):
            guard.rows()
        return time.samples_of(
            self.network, solver, known, method, whole_number("n", n), _seed(seed)
        )

    def sample_by_hand(
        self,
        random: str | Sequence[float],
        evidence: Given = None,
        *,
        method: str | None = None,
        n: int | None = None,
        start: Given = None,
    ) -> HandSamples:
        """Samples that use these `random` numbers in turn, one for each variable that is drawn.

        Without `n` it goes on until they are used up. Gibbs sampling begins at the states `start`.
        """
        from bnq.sampling.by_hand import sample_by_hand

        solver, known = self._given(evidence, needs_end=True)
        first = resolve(solver.network, given_terms(solver.network, start)) if start else None
        count = None if n is None else whole_number("n", n)
        with Deadline(self.budget.seconds):
            return sample_by_hand(solver, known, random, method, count, first)

    def score(
        self,
        cases: Any,
        targets: str | Sequence[str] = (),
        evidence: Given = None,
        *,
        fill: bool = False,
        interval: bool = False,
        allow_absent: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        unknown: str = "error",
    ) -> pyarrow.Table:
        """Each case with its targets' posteriors, as one table. See `score_stream`."""
        return self.score_stream(
            cases,
            targets,
            evidence,
            fill=fill,
            interval=interval,
            allow_absent=allow_absent,
            sheet=sheet,
            encoding=encoding,
            unknown=unknown,
        ).to_table()

    def score_stream(
        self,
        cases: Any,
        targets: str | Sequence[str] = (),
        evidence: Given = None,
        *,
        fill: bool = False,
        interval: bool = False,
        allow_absent: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        unknown: str = "error",
    ) -> ScoreStream:
        """Each case with its targets' posteriors; `fill` also completes its empty cells.

        `cases` is a pyarrow Table, a data frame, a dict of columns, a Dataset or a file's path.
        With `unknown="missing"`, a cell that is no state counts as empty. On a fitted network,
        `interval` adds how far the cases that it was fitted to settle each probability and mean.
        A network that was learnt for a target needs a column for each feature, unless
        `allow_absent` takes the others as unknown.
        """
        from bnq.analysis.scoring.stream import ScoreStream
        from bnq.data.opening import on_sheet

        if interval and not self.network.fitted:
            raise QueryError(
                "Intervals come from the cases that a network was fitted to, and this network "
                "does not say that it was.",
                "Drop {interval}, or fit the network and keep it as YAML.",
            )
        sources = self._sources if interval else None
        names = [targets] if isinstance(targets, str) else list(map(str, targets))
        cases, titles = time.cases_to_score(
            self.network, on_sheet(cases, sheet), encoding, self.budget
        )
        solver, known = self._given(evidence, [*names, *titles])
        stream = ScoreStream(
            solver,
            known,
            cases,
            names,
            fill,
            encoding,
            unknown,
            sources=sources,
            allow_absent=allow_absent,
        )
        if guard := self._guard(known, [*names, *titles]):
            guard.rows(stream.nodes)
        return stream

    def track(
        self,
        cases: Any,
        targets: str | Sequence[str] = (),
        evidence: Given = None,
        *,
        smooth: bool = False,
        path: bool = False,
        ahead: int = 0,
        by: str | None = None,
        step: str | None = None,
        every: str | float | timedelta | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        unknown: str = "error",
        method: str | None = None,
        n: int | None = None,
        seed: int | None = None,
    ) -> pyarrow.Table:
        """Each row of a log with its targets' posteriors, as one table. See `track_stream`."""
        return self.track_stream(
            cases,
            targets,
            evidence,
            smooth=smooth,
            path=path,
            ahead=ahead,
            by=by,
            step=step,
            every=every,
            sheet=sheet,
            encoding=encoding,
            unknown=unknown,
            method=method,
            n=n,
            seed=seed,
        ).to_table()

    def track_stream(
        self,
        cases: Any,
        targets: str | Sequence[str] = (),
        evidence: Given = None,
        *,
        smooth: bool = False,
        path: bool = False,
        ahead: int = 0,
        by: str | None = None,
        step: str | None = None,
        every: str | float | timedelta | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        unknown: str = "error",
        method: str | None = None,
        n: int | None = None,
        seed: int | None = None,
    ) -> TrackStream:
        """Each row with its targets' posteriors, given the rows so far or, to `smooth`, all.

        `path` gives the jointly most probable states, and `ahead` more rows as a forecast. The
        columns `by` and `step` tell sequences apart and number the steps. With `every`, such as
        "1h", `step` holds timestamps. `evidence` holds in every step.

        A model with numbers that has no exact filter is followed by `n` particles.
        The `method` "exact" refuses that, and "simulation" asks for it.
        """
        from bnq.data.cells import UnknownCells
        from bnq.data.opening import on_sheet
        from bnq.temporal.log import Log
        from bnq.temporal.tracking import TrackStream

        network, unknown_cells = time.over_time(self.network), UnknownCells(unknown)
        terms = given_terms(network, evidence)
        known = resolve(network, terms) if all(term.operator == "=" for term in terms) else None
        if known is None or known.likelihoods:
            raise QueryError(
                "A finding for a whole log is one state or number of a variable, as in X=x."
            )
        cases = on_sheet(cases, sheet)
        log = Log(network, cases, by, step, encoding, unknown_cells, self.budget, known, every)
        nodes = tuple(dict.fromkeys(nodes_named(network, targets))) if targets else ()
        ahead = whole_number("ahead", ahead, least=0)
        return TrackStream(
            network,
            self.budget,
            log,
            unknown_cells,
            nodes,
            smooth=smooth,
            path=path,
            ahead=ahead,
            settings=time.track_settings(method, n, seed),
        )

    def track_steps(
        self,
        cases: Any,
        targets: str | Sequence[str] = (),
        evidence: Given = None,
        *,
        ahead: int = 0,
        by: str | None = None,
        step: str | None = None,
        every: str | float | timedelta | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        unknown: str = "error",
    ) -> FilterSteps:
        """The prediction and the update for each of a log's first rows, as `track` filters them."""
        from bnq.analysis.explain.filtering import filter_steps

        reading: dict[str, Any] = {"by": by, "step": step, "every": every, "unknown": unknown}
        with Deadline(self.budget.seconds):
            return filter_steps(
                template_of(self.network),
                self.track_stream(
                    cases, targets, evidence, sheet=sheet, encoding=encoding, **reading
                ),
                partial(self.track_stream, evidence=evidence, **reading),
                step,
                whole_number("ahead", ahead, least=0),
            )

    def decide(
        self,
        evidence: Given = None,
        *,
        n: int | None = None,
        seed: int | None = None,
        precision: float | None = None,
    ) -> Strategy:
        """The decisions with the highest expected utility, and what information is worth.

        `n`, `seed` and `precision` steer the simulations, if numbers make any necessary.
        """
        from bnq.analysis.decisions.strategy import decide

        settings = settings_of(Request(None, n, seed, precision))
        with Deadline(self.budget.seconds):
            solver, known = self._given(evidence, needs_end=True)
            guard = self._guard(known, needs_end=True, decides=True)
            clauses = guard.decisions() if guard else []
            strategy = decide(solver, known, settings)
            strategy.assumes += clauses
            return strategy

    def why(
        self,
        query: str,
        evidence: Given = None,
        *,
        n: int | None = None,
        seed: int | None = None,
        precision: float | None = None,
    ) -> Reasons:
        """How far each finding pushes a probability or a mean, and whether they conflict.

        `n`, `seed` and `precision` steer the simulations, if numbers make any necessary.
        """
        from bnq.analysis.why.tables import why

        with Deadline(self.budget.seconds):
            solver, question = self._read(query, evidence, weighs_findings=True)
            return why(solver, question, settings_of(Request(None, n, seed, precision), question))

    def rank(self, target: str, evidence: Given = None, *, among: Listed | None = None) -> Ranking:
        """Ranks the unobserved variables by their mutual information with `target`.

        `among` limits the ranking to the variables that can be observed.
        """
        from bnq.analysis.ranking import rank

        solver, known = self._given(evidence, [target], among)
        nodes = None if among is None else nodes_named(solver.network, among)
        with Deadline(self.budget.seconds):
            node, guard = solver.network.nodes.number(target), self._guard(known, [target], among)
            clauses = guard.ranking(node, nodes) if guard else []
            ranking = rank(solver, known, node, nodes)
            return ranking._replace(assumes=[*ranking.assumes, *clauses])

    def sensitivity(
        self,
        query: str | None = None,
        evidence: Given = None,
        *,
        top: int | None = None,
        spread: float | str | None = None,
        brief: bool = False,
        n: int | None = None,
        seed: int | None = None,
    ) -> Sensitivity:
        """An answer's derivative by each parameter and table entry, or by the `top` of each.

        With no query, the answer is the best strategy's expected utility. `spread` is how far an
        entry may move: an amount, or a factor such as "3x". To be `brief`, it leaves out entries
        that come from parameters, the 0s and 1s of gates, and the mirror image of each two-state
        row. `n` and `seed` steer the simulations, if numbers make any necessary.
        """
        from bnq.analysis.sensitivity.asking import Asking, sensitivity_of
        from bnq.analysis.sensitivity.entries import HOW_TO_NAME, sensitivity

        count = None if top is None else whole_number("top", top)

        def by_entries(named_entries: Mapping[str, list[Any]]) -> Sensitivity:
            try:
                solver, question = self._read(query or "", evidence)
            except CombinedQueryError:
                cause = "Table entries are varied for one probability, not for arithmetic."
                raise QueryError(cause, HOW_TO_NAME) from None
            return sensitivity(solver, question, count, spread, brief, named_entries)

        asking = Asking(query, evidence, count, spread, brief, n, _seed(seed))
        with Deadline(self.budget.seconds):
            return sensitivity_of(self, self._with_parameters, by_entries, asking)

    def _with_parameters(self, values: Mapping[str, float]) -> Engine:
        budget = self.budget._replace(progress=None)._asdict()
        return Engine(self._as_given.with_parameters(**values), **budget, steps=self._steps)

    def expectations(self) -> list[Verdict]:
        """Whether each condition that the network's file lists under `expect` holds."""
        from bnq.api.checking.expectations import verdict_on

        ask = partial(self.query, interval=False)
        return [verdict_on(expected, ask) for expected in self.network.expectations]

    def beliefs(self, evidence: Given = None) -> Answer:
        """Every posterior, as from P(*), but for the variables that wait on an open decision."""
        from bnq.analysis.picture_posteriors import settled_posteriors

        with Deadline(self.budget.seconds):
            solver, known = self._given(evidence)
            question, guard = settled_posteriors(solver.network, known), self._guard(known)
            question = guard.query(question) if guard else question
            result = self._answered(solver, question, Request())
        if self.network.fitted:
            result.interval_finder = partial(_intervals, solver, question, self._sources)
        return result

    def findings(self, evidence: Given) -> list[Term]:
        """The findings, checked and spelt as the network spells them."""
        return self._given(evidence)[1].terms

    def _read(
        self, query: str, evidence: Given, weighs_findings: bool = False
    ) -> tuple[Solver, Query]:
        """The checked query, and the solver for the network that it is about."""
        solver, reader = self._plain or self._unrolled(
            time.steps_needed(self.network, query, evidence)
        )
        question = reader.read(query, evidence)
        if self.network.fitted and question.evidence.intervenes:
            from bnq.analysis.causes.guard import Guard

            guard = Guard(reader.network, question.evidence.terms)
            question = guard.query(question, weighs_findings)
        return solver.on(question.network), question

    def _given(
        self,
        evidence: Given,
        names: Iterable[str] = (),
        among: Listed | None = None,
        needs_end: bool = False,
    ) -> tuple[Solver, Evidence]:
        """Findings in any accepted form, checked, and the solver that knows their conditions."""
        steps = time.steps_needed(self.network, None, [evidence, among], names, needs_end)
        solver, reader = self._plain or self._unrolled(steps)
        network, known = reader.evidence(evidence)
        return solver.on(network), known

    def _guard(
        self,
        known: Evidence,
        names: Iterable[str] = (),
        among: Listed | None = None,
        needs_end: bool = False,
        decides: bool = False,
    ) -> Guard | None:
        """For an intervention on a fitted network, which is unrolled as in `_given`."""
        if not (self.network.fitted and (decides or known.intervenes)):
            return None
        from bnq.analysis.causes.guard import Guard

        steps = time.steps_needed(self.network, None, [known.terms, among], names, needs_end)
        return Guard((self._plain or self._unrolled(steps))[1].network, known.terms)


def _intervals(solver: Solver, query: Query, sources: Sources, result: Answer) -> DataIntervals:
    from bnq.analysis.uncertainty.intervals import intervals_of

    return intervals_of(solver, query, sources, result)


def _prepared(network: Network, budget: Budget, steps: int) -> tuple[Solver, QueryReader]:
    plain = time.unrolled_to(network, steps)
    return Solver(plain, budget), QueryReader(plain)


def _seed(seed: int | None) -> int | None:
    return None if seed is None else whole_number("seed", seed, least=0)
