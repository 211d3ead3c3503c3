"""Meeting some goals under a question's findings: exactly if that can be, or else by simulation."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import ceil, inf, isfinite, log2, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnq.errors import (
    BnqError,
    BudgetError,
    NoExactAnswerError,
    QueryError,
    UnreliableError,
)
from bnq.exact import impossible
from bnq.methods import Settings
from bnq.model.factors import Floats
from bnq.model.programs.cases import MOST_CASES, BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.numeric.gaussian import normal_posteriors
from bnq.numeric.goals import Chance, ExactOutcome, Goal, Mean, Result, shortfall
from bnq.numeric.question import Question, explained
from bnq.query.answers import Sampling
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Deadline, current_deadline, format_seconds
from bnq.runtime.native import ONE_BLAS_THREAD, keep_freed_memory

if TYPE_CHECKING:
    from bnq.sampling.continuous.running import ProgramRun

# This many operations take a few seconds. They are counted and not timed, so that a run repeats.
_USUAL_WORK = 8e8
_FIRST_BLOCKS = 2  # of samples, from which the number that a goal needs is judged
_WORTH_A_SEARCH = 64  # if a goal would need more blocks than this, its samples are sought out
_WORTH_LEANING = 3  # if more than this, a proposal is fitted to the samples that met it so far
_WASTEFUL_SHARE = 0.4  # with fewer effective samples, a proposal is fitted to the findings
_POSTERIOR_SHARE = 0.9  # of the samples, which such a proposal then draws
_GOALS_SHARE, _MOST_SHARERS = 0.5, 4  # the same for the goals' proposals, and how many divide it
# A lattice's error falls a little faster than the root of its size, so this is less than 2.
_SIZE_PER_PRECISION = 1.6
_MOST_DOUBLINGS = 4  # of the number of samples, before the errors are looked at again
_SHORTEST_TIMED_SECONDS = 0.3  # a shorter run says little of how long a longer one would take
_MOST_JOINT_CASES = 1 << 12  # when several goals share one exact run
_BYTES_PER_CASE = 200
_PROOF_SECONDS = 5.0


class NumericSolution(NamedTuple):
    """The results of some goals under one question's findings."""

    results: list[Result]  # for each goal
    log_evidence: float
    sampling: Sampling | None  # None if all the results are exact
    spread: Sequence[str]  # the variables whose place within a range matters


def solve(
    question: Question, goals: Sequence[Goal], settings: Settings, subject: str
) -> NumericSolution:
    """Meet the goals, each exactly if it can be. `subject` stands for their formulas in a
    message.
    """
    exact: dict[int, NumericSolution] = {}
    with explained():
        if settings.exact is not False:
            try:
                return _exactly(question, goals, subject)
            except NotExactError as error:
                if len(goals) > 1:
                    exact = _each_exactly(question, goals, subject)
                if settings.exact and len(exact) < max(len(goals), 1):
                    raise _not_exact(error.args[0] or subject) from None
        inexact_goals = [goal for position, goal in enumerate(goals) if position not in exact]
        if not inexact_goals and exact:
            solution = exact[0]
        else:
            keep_freed_memory()
            with ONE_BLAS_THREAD:  # Its threads would cost time here, and change the last digits.
                solution = _Simulator(question, inexact_goals, settings, subject).solution()
    simulated = iter(solution.results)
    results = [
        exact[position].results[0] if position in exact else next(simulated)
        for position in range(len(goals))
    ]
    spread = {name for part in (solution, *exact.values()) for name in part.spread}
    log_evidence = next(iter(exact.values()), solution).log_evidence
    return NumericSolution(results, log_evidence, solution.sampling, sorted(spread))


def _not_exact(subject: str) -> BudgetError:
    return NoExactAnswerError(
        f"{subject} has no exact answer here: that needs discrete variables, observed numbers, "
        "thresholds on one random term, or normal terms that are only added and scaled.",
        "Drop {method}, to have it simulated with an error bar.",
    )


def _exactly(question: Question, goals: Sequence[Goal], subject: str) -> NumericSolution:
    """All the goals from one exact run. It raises `NotExactError` if there is none."""
    formulas = [goal.formula for goal in goals]
    if not question.as_seen and (
        gaussian := normal_posteriors(question.network, question.evidence, formulas)
    ):
        normals, log_evidence = gaussian
        results = [goal.read(normal) for goal, normal in zip(goals, normals)]
        return NumericSolution(results, log_evidence, sampling=None, spread=())
    written = question.written(formulas, subject, to_simulate=False)
    most_cases = min(MOST_CASES, question.solver.budget.memory // _BYTES_PER_CASE)
    if len(goals) > 1:
        most_cases = min(most_cases, _MOST_JOINT_CASES)
    cases = BranchCases(written.program, most_cases=most_cases)
    if cases.log_evidence[0] == -inf:
        raise _impossible(question)
    results = [goal.read(ExactOutcome(cases, form)) for goal, form in zip(goals, cases.outputs)]
    for result, form in zip(results, cases.outputs):
        if written.missing_spread and np.isnan(result.values).any() and cases.lacks_spread(form):
            raise QueryError(f"{subject} {written.missing_spread}")
    log_evidence = written.log_offset + float(cases.log_evidence[0])
    return NumericSolution(results, log_evidence, sampling=None, spread=written.spread)


def _each_exactly(
    question: Question, goals: Sequence[Goal], subject: str
) -> dict[int, NumericSolution]:
    """The goals that are exact one at a time. None are, unless the findings alone are."""
    solutions = {}
    with suppress(NotExactError):
        _exactly(question, [], subject)
        for position, goal in enumerate(goals):
            with suppress(NotExactError):
                solutions[position] = _exactly(question, [goal], subject)
    return solutions


def _impossible(question: Question) -> BnqError:
    """The error for findings that have probability 0. It names a few that conflict."""

    def is_ruled_out(evidence: Evidence) -> bool:
        with suppress(NotExactError, BnqError), explained():
            fewer = Question(question.solver, evidence, question.as_seen)
            program = fewer.written([], "", to_simulate=False).program
            return bool(BranchCases(program).log_evidence[0] == -inf)
        return False

    network, evidence = question.network, question.evidence
    with Deadline(_PROOF_SECONDS):
        error = impossible(network, evidence, is_ruled_out)
    # An equation is weighed by a density. Any other exact value of a continuous number has
    # probability 0 even if it can occur, so nothing has been shown to be impossible.
    equations = [term for term, _, _ in evidence.equations(network)]
    for term in evidence.continuous_equalities(network):
        if term not in equations and str(term) in error.conflict:
            return UnreliableError(
                f"{str(term)[:200]} asks a continuous number to take an exact value, which has "
                "probability 0. Give it as one formula that equals a number, as in X - Y = 0, or "
                "give a narrow interval, as in 4.9 < X < 5.1."
            )
    return error


class _Simulator:
    """Adaptive importance sampling, until the goals are precise enough."""

    def __init__(
        self, question: Question, goals: Sequence[Goal], settings: Settings, subject: str
    ) -> None:
        from bnq.sampling.continuous.simulation import Simulation

        self._question, self._goals, self._settings = question, goals, settings
        self._budget, self._began = question.solver.budget, time.monotonic()
        self._seed = settings.seed or 0
        formulas = [goal.formula for goal in goals]
        self._written = question.written(formulas, subject, to_simulate=True)
        self._simulation = Simulation(self._written.program, self._budget, self._seed)
        self._last_read: tuple[Floats, list[Result]] | None = None  # with the samples' weights

    def solution(self) -> NumericSolution:
        self._simulation.find_posterior()
        if self._simulation.ess == 0 and self._question.is_plainly_impossible():
            raise _impossible(self._question)
        self._simulation.extend(_FIRST_BLOCKS)
        if self._simulation.ess == 0:
            self._simulation.require_trust()
        results = self._read()
        if self._would_gain_by_fit(results) and self._simulation.emphasise(None, _POSTERIOR_SHARE):
            self._simulation.extend(_FIRST_BLOCKS)
            results = self._read()
        self._search_if_it_helps(results)
        results, simulation = self._refined(), self._simulation
        simulation.require_trust()
        sampling = Sampling(len(simulation.weights), simulation.ess, self._seed)
        log_evidence = self._written.log_offset + simulation.log_evidence
        return NumericSolution(results, log_evidence, sampling, self._written.spread)

    def _read(self) -> list[Result]:
        """Reading sorts the samples, so it is done again only when there are new ones."""
        simulation = self._simulation
        if self._last_read is None or self._last_read[0] is not simulation.weights:
            results = [
                goal.read(sampled) for goal, sampled in zip(self._goals, simulation.outputs())
            ]
            self._last_read = simulation.weights, results
        return self._last_read[1]

    def _would_gain_by_fit(self, results: list[Result]) -> bool:
        """Whether the findings waste many samples, of which many more will be needed."""
        worst = max([shortfall(result, self._settings.precision) for result in results], default=0)
        is_wasteful = (
            self._simulation.is_prior and self._simulation.effective_share < _WASTEFUL_SHARE
        )
        return is_wasteful and _FIRST_BLOCKS * worst**2 > _WORTH_A_SEARCH / 2

    def _search_if_it_helps(self, results: list[Result]) -> None:
        """Fit a proposal for a rare event, a heavy tail, or a rare case with a large loss."""
        simulation = self._simulation
        for position, (goal, result) in enumerate(zip(self._goals, results)):
            with np.errstate(all="ignore"):
                if goal.importance(np.ones(1), result) is None:
                    continue
            share = _GOALS_SHARE / min(len(self._goals), _MOST_SHARERS)
            emphasis, is_mean = partial(_importance, goal, position, result), isinstance(goal, Mean)
            if is_mean and simulation.has_unexplored_case and simulation.uncover(emphasis, share):
                continue
            # A usual mean converges faster on the plain lattice than from any search's proposal.
            precision = None if is_mean else self._settings.precision
            worst = max(shortfall(result, None), shortfall(result, precision))
            # What the findings cost in effective samples, no search for a goal can win back.
            blocks = _FIRST_BLOCKS * simulation.effective_share * worst**2
            if blocks > _WORTH_A_SEARCH:
                simulation.emphasise(emphasis, share)
            elif blocks > _WORTH_LEANING and not is_mean:
                simulation.lean(emphasis, share)

    def _refined(self) -> list[Result]:
        """Draw more until every goal is precise enough, or the usual work is spent."""
        simulation, n, precision = self._simulation, self._settings.n, self._settings.precision
        most_blocks = self._budget.memory // simulation.bytes_per_block
        blocks = ceil(n / simulation.block_size) if n else _FIRST_BLOCKS
        self._budget.require_memory(
            blocks * simulation.bytes_per_block, "This simulation", "Raise {memory}, or lower {n}."
        )
        while True:
            simulation.extend(blocks)
            results = self._read()
            worst = self._worst_shortfall(results)
            if worst <= 1 or (n and precision is None):
                return results
            doublings = ceil(log2(min(worst, 1e9) ** _SIZE_PER_PRECISION))
            blocks = min(simulation.blocks * 2 ** min(doublings, _MOST_DOUBLINGS), most_blocks)
            if precision is not None and isfinite(worst):
                self._require_reach(worst, precision, blocks)
                continue
            usual_blocks = 2 ** int(log2(max(_USUAL_WORK / simulation.block_work, 1)))
            if not isfinite(worst):  # More samples seldom settle a mean that does not exist.
                usual_blocks //= 8
            blocks = min(blocks, usual_blocks)
            if blocks <= simulation.blocks:
                return results

    def _worst_shortfall(self, results: list[Result]) -> float:
        """By what factor the errors must still shrink. Too few effective samples count too."""
        simulation, precision = self._simulation, self._settings.precision
        shortfalls = [
            shortfall(result, precision)
            for goal, result in zip(self._goals, results)
            if not _is_unmet(goal, result, precision)
        ]
        too_few = sqrt(simulation.fewest_effective / max(simulation.ess, 1))
        return max([*shortfalls, too_few])

    def _require_reach(self, worst: float, precision: float, blocks: int) -> None:
        """Refuse a precision that the memory or the time would not suffice for."""
        spent, deadline = time.monotonic() - self._began, current_deadline()
        reached = (
            f"After {len(self._simulation.weights):,} samples the largest standard error is "
            f"{worst * precision:.2g}."
        )
        if blocks <= self._simulation.blocks:
            raise BudgetError(
                f"{reached} More would not fit in memory.",
                "Ask for less precision, or raise {memory}.",
            )
        if spent > _SHORTEST_TIMED_SECONDS and spent * worst > deadline.remaining():
            raise BudgetError(
                f"{reached} Reaching {precision:g} would take over "
                f"{format_seconds(spent * worst)}, and the budget is "
                f"{format_seconds(deadline.seconds)}.",
                "Ask for less precision, or raise {timeout}.",
            )


def _importance(goal: Goal, position: int, result: Result, run: ProgramRun) -> Any:
    return goal.importance(run.outputs[position], result)


def _is_unmet(goal: Goal, result: Result, precision: float | None) -> bool:
    """An event that even the search never met has no size that its error could be a share of."""
    return precision is None and isinstance(goal, Chance) and result.values[0] == 0
