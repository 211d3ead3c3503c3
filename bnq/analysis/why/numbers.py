"""Each finding's part in an answer that tables cannot give.

The continuous model is asked again without each finding, and with each alone. The run without a
finding also says how well the others predict it.
"""

from __future__ import annotations

from math import fsum, hypot, inf, isfinite, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from bnq.analysis.why.reasons import SURPRISE, Reason, ReasonErrors, Reasons, likelihood_ratio
from bnq.exact import Solver
from bnq.methods import Settings
from bnq.model.formulas.expression import ROUNDING, Expression, applied
from bnq.model.formulas.expression import number as constant
from bnq.model.network import Network
from bnq.numeric.answering import event_formula, state_index
from bnq.numeric.goals import Chance, Goal, HistogramCells, Mean, Result, states_goal
from bnq.numeric.question import Question
from bnq.numeric.runs import Runs
from bnq.numeric.solving import NumericSolution
from bnq.query.assumptions import spread_clauses
from bnq.query.evidence import resolve
from bnq.query.extending import with_payoffs
from bnq.query.notation import Term
from bnq.query.reading import Query

_FAR_OUT = 0.01  # a number is a surprise if one so far out is rarer than this
_POINT_MASS = 1e-3  # more than this at one number is no density
_NEARLY_CERTAIN = 1 - 1e-6
_SAME = 1e-12  # exact answers whose ratio is this near to 1 differ only by rounding


class _Prediction(NamedTuple):
    """How well the other findings predict one finding."""

    chance: float
    error: float
    is_surprise: bool
    is_tail: bool = False  # the chance is that of a number at least so far out
    is_point_mass: bool = False  # a continuous number has a probability of its own here


def why_with_numbers(
    solver: Solver, query: Query, held: list[Term], seen: list[Term], settings: Settings
) -> Reasons:
    network, runs = solver.network, Runs(settings)
    goal: Goal
    if query.formula:
        goal = Mean(with_payoffs(network, query.formula))
    else:
        goal = Chance(event_formula(network, query.event))

    def ask(findings: list[Term], case: str, *goals: Goal) -> NumericSolution:
        question = Question(solver, resolve(network, held + findings), query.as_seen)
        return runs.solve(question, [goal, *goals], query.text + case)

    def log_odds(findings: list[Term], solution: NumericSolution) -> tuple[float, float]:
        """The log odds and their error. They are NaN if a simulation met only one outcome."""
        p, stderr = _estimate(solution)
        if stderr:
            return (log(p / (1 - p)), stderr / (p * (1 - p))) if 0 < p < 1 else (nan, 0.0)
        log_opposite = log(1 - p) if p < 1 else -inf
        if p > _NEARLY_CERTAIN:  # Then 1 - p has lost its digits.
            opposite = Chance(applied("+", constant(1), applied("-", goal.formula)))
            question = Question(solver, resolve(network, held + findings), query.as_seen)
            log_opposite = runs.solve(question, [opposite], query.text).results[0].extra
        return solution.results[0].extra - log_opposite, 0.0

    posterior = ask(seen, "")
    odds, odds_error = (nan, 0.0) if query.formula else log_odds(seen, posterior)
    ratios, ratio_errors = {}, {}
    prior = ask([], " with no findings") if seen else posterior
    alone = (
        [ask([term], f" with only {term}") for term in seen]
        if len(seen) > 1
        else [posterior] * len(seen)
    )
    (value, error), (prior_value, prior_error) = _estimate(posterior), _estimate(prior)
    reasons, errors, predictions = [], {}, {}
    for place, term in enumerate(seen):
        rest = seen[:place] + seen[place + 1 :]
        others = ask(rest, f" without {term}", *_goals(network, term))
        prediction = predictions[str(term)] = _prediction(network, term, others.results[1:])
        without, without_error = _estimate(others if len(seen) > 1 else prior)
        if not query.formula:
            odds_without, error_without = log_odds(rest, others if len(seen) > 1 else prior)
            ratio = ratios[str(term)] = likelihood_ratio(odds, odds_without)
            if ratio and ratio < inf and (odds_error or error_without):
                ratio_errors[str(term)] = ratio * hypot(odds_error, error_without)
        if abs(without - value) <= _SAME * abs(value):
            without = value
        alone_value, alone_error = _estimate(alone[place])
        reasons.append(Reason(str(term), without, alone_value, prediction.chance))
        push_error = float(np.hypot(error, without_error))
        errors[str(term)] = ReasonErrors(without_error, alone_error, prediction.error, push_error)
    conflict, conflict_error = _conflict(posterior, prior, alone)
    # Beside a point mass, the ratio of densities would depend on the unit of measurement.
    has_conflict = isfinite(conflict) and not any(p.is_point_mass for p in predictions.values())
    result = Reasons(
        query.text,
        value,
        query.kind == "expectation",
        prior_value,
        conflict if has_conflict else None,
        sorted(reasons, key=lambda reason: -abs(value - reason.without)),
        [finding for finding, prediction in predictions.items() if prediction.is_surprise],
        list(map(str, held)),
        [*spread_clauses(network, runs.spread), *query.assumes],
        tails=[finding for finding, prediction in predictions.items() if prediction.is_tail],
        likelihood_ratios=ratios,
        ratio_errors=ratio_errors,
    )
    if runs.sampling is None:
        return result
    return result._replace(
        sampling=runs.sampling,
        stderr=error,
        prior_stderr=prior_error,
        conflict_stderr=conflict_error,
        errors=errors,
    )


def _estimate(solution: NumericSolution) -> tuple[float, float]:
    return float(solution.results[0].values[0]), float(solution.results[0].errors[0])


def _number_seen(network: Network, term: Term) -> float | None:
    """The finding's number, if it is that of a formula and says more than a state."""
    for node, number in resolve(network, [term]).numbers.items():
        if network.variables[node].gives_number and not network.variables[node].state_gives_value:
            return number
    return None


def _goals(network: Network, term: Term) -> list[Goal]:
    """The chances below, at and above a number; or a finding's chance, and those of its rivals."""
    if term.condition:
        return [Chance(term.condition)]
    variable = network[term.about or term.variable]
    if (number := _number_seen(network, term)) is not None:
        margin = max(ROUNDING * abs(number), 1e-300)
        cuts = np.array([number - margin, number + margin])
        return [HistogramCells(Expression("variable", (), variable.name), cuts)]
    if term.weights:
        term = term._replace(weights=tuple([weight / max(term.weights) for weight in term.weights]))
    states = states_goal(state_index([variable]), len(variable.states))
    return [Chance(event_formula(network, [term])), states]


def _prediction(network: Network, term: Term, results: list[Result]) -> _Prediction:
    chances, errors = results[0].values.tolist(), results[0].errors.tolist()
    if _number_seen(network, term) is None:
        likeliest = results[1].values.max() if results[1:] else max(chances[0], 1 - chances[0])
        return _Prediction(chances[0], errors[0], chances[0] < SURPRISE * likeliest)
    # The three chances are those of a number below, at and above the one that was seen.
    side = 0 if chances[0] < chances[2] else 2
    tail = min(2 * (chances[side] + chances[1]), 1.0)
    if network[term.about or term.variable].nature == "discrete":
        return _Prediction(chances[1], errors[1], tail < _FAR_OUT)
    error = 2 * float(np.hypot(errors[side], errors[1]))
    return _Prediction(tail, error, tail < _FAR_OUT, True, chances[1] > _POINT_MASS)


def _conflict(
    posterior: NumericSolution, prior: NumericSolution, alone: list[NumericSolution]
) -> tuple[float, float]:
    """Jensen's conflict measure, with densities for numbers, and its standard error."""
    if len(alone) < 2:
        return 0.0, 0.0
    terms = [(-1, posterior), (1 - len(alone), prior), *[(1, solution) for solution in alone]]
    conflict = fsum(coefficient * solution.log_evidence for coefficient, solution in terms)
    variance = fsum(
        coefficient**2 * solution.sampling.log_evidence_variance
        for coefficient, solution in terms
        if solution.sampling
    )
    is_rounding = abs(conflict) <= _SAME * (1 + abs(posterior.log_evidence)) * len(alone)
    return 0.0 if is_rounding else conflict, sqrt(variance)
