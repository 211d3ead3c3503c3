"""From a query that needs numbers to its answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import isfinite, log, prod

import numpy as np

from bnq.errors import (
    BudgetError,
    ImpossibleEvidenceError,
    NoExactAnswerError,
    QueryError,
    UnreliableError,
    note,
)
from bnq.exact import Solver, answer_exactly, table_rows
from bnq.methods import Settings
from bnq.model.formulas.expression import Expression, applied, number
from bnq.model.network import Network
from bnq.model.programs.compiling import QUIETLY_OUTSIDE, outside_note
from bnq.model.scales import scale_of
from bnq.model.variables import Variable
from bnq.numeric.goals import Chance, Goal, Histogram, Mean, QuantileGoal, states_goal
from bnq.numeric.question import Question
from bnq.numeric.solving import NumericSolution, solve
from bnq.query import answers
from bnq.query.answers import Answer, Sampling
from bnq.query.assumptions import spread_clauses
from bnq.query.evidence import resolve
from bnq.query.extending import with_payoffs
from bnq.query.notation import Term
from bnq.query.reading import Query


def answer_with_numbers(solver: Solver, query: Query, settings: Settings, top: int = 1) -> Answer:
    """Answer a query that tables cannot. `top` is how many best assignments to give."""
    if query.conditions:
        return for_each_condition(
            solver, query, lambda part: answer_with_numbers(solver, part, settings)
        )
    question = Question(solver, query.evidence, query.as_seen)
    if query.kind == "assignments":
        return _assignments(question, query, settings, top)
    if query.kind == "marginals":
        return _marginals(question, query, settings)
    if query.formula is None:
        return _chances(question, query, settings)
    formula = with_payoffs(query.network, query.formula)
    if query.kind == "quantile":
        solution = solve(question, [QuantileGoal(formula, query.level)], settings, query.text)
        value, stderr = _one_number(solution)
        return _finished(answers.Quantile, query, solution, value=value, stderr=stderr)
    return _expectation(query, solve(question, [Mean(formula)], settings, query.text))


def _one_number(solution: NumericSolution) -> tuple[float, float | None]:
    """The only number of the only goal, and its standard error if it is an estimate."""
    (result,) = solution.results
    return float(result.values[0]), float(result.errors[0]) if solution.sampling else None


def _expectation(query: Query, solution: NumericSolution) -> Answer:
    mean, stderr = _one_number(solution)
    if not isfinite(mean):
        cause = "has no mean" if solution.sampling is None else "does not settle on a mean"
        raise UnreliableError(
            f"{query.text[:200]} {cause}: its tail is so heavy that ever rarer values keep moving "
            "the average. Ask for a quantile, as in Q(0.5, X), or cap it with min()."
        )
    sd = solution.results[0].extra
    return _finished(
        answers.Expectation,
        query,
        solution,
        mean=mean,
        sd=sd if isfinite(sd) else None,
        stderr=stderr,
    )


def _finished(
    kind: type[Answer], query: Query, solution: NumericSolution, **fields: object
) -> Answer:
    method = "simulation" if solution.sampling else "exact"
    assumes = spread_clauses(query.network, solution.spread)
    return kind(query, method, assumes, is_from_tables=False, sampling=solution.sampling, **fields)


def state_index(variables: Sequence[Variable]) -> Expression:
    """A formula for the position of the variables' states among all their cases.

    The last variable changes fastest.
    """
    shape = [len(variable.states) for variable in variables]
    return Expression.table(np.arange(prod(shape)).reshape(shape), [v.name for v in variables])


def event_formula(network: Network, event: Sequence[Term]) -> Expression:
    """A formula that is 1 where all the findings hold, or else the product of their weights."""
    factors = [term.condition for term in event if term.condition]
    plain = resolve(network, [term for term in event if not term.condition])
    for scope, table, _ in plain.with_axes(plain.observed, network.graph.sizes).likelihoods:
        factors.append(Expression.table(table, [network.variables[node].name for node in scope]))
    return applied("*", number(1), *factors) if len(factors) > 1 else factors[0]


def posterior_goal(variable: Variable) -> Goal:
    """A histogram for a formula's number, and otherwise the chance of each state."""
    scale = scale_of(variable)
    if scale and not variable.state_gives_value and variable.gives_number:
        value = Expression("variable", (), variable.name)
        return Histogram(value, scale, variable.nature == "discrete")
    return states_goal(state_index([variable]), len(variable.states))


def _marginals(question: Question, query: Query, settings: Settings) -> Answer:
    variables = [query.network.variables[node] for node in query.targets]
    solution = solve(question, list(map(posterior_goal, variables)), settings, query.text)
    marginals, stderr, summaries = {}, {}, {}
    for variable, (p, errors, _, extra) in zip(variables, solution.results):
        names, summary, outside = extra or (None, None, 0.0)
        marginals[variable.name] = dict(zip(names or variable.states, p.tolist()))
        stderr[variable.name] = dict(zip(names or variable.states, errors.tolist()))
        if summary and solution.sampling:
            summaries[variable.name] = summary
        elif summary:
            summaries[variable.name] = summary._replace(stderr=None, quantile_errors={})
        # A formula with a table got this note when the network was loaded.
        has_had_note = variable.distribution and variable.distribution.has_links
        if outside > QUIETLY_OUTSIDE and variable.scale and not has_had_note:
            note(f"{variable.name} {outside_note(variable.scale, outside)}")
    return _finished(
        answers.Marginals,
        query,
        solution,
        marginals=marginals,
        summaries=summaries,
        stderr=stderr if solution.sampling else None,
        log_evidence=solution.log_evidence if query.everything and not solution.sampling else None,
    )


def _chances(question: Question, query: Query, settings: Settings) -> Answer:
    """The probability of an event, of the targets' joint states, or of both at once."""
    network, variables = query.network, [query.network.variables[node] for node in query.targets]
    if not variables:
        goal = Chance(event_formula(network, query.event))
        solution = solve(question, [goal], settings, query.text)
        (p, stderr), log_p = _one_number(solution), solution.results[0].extra
        return _finished(answers.Probability, query, solution, p=p, log_p=log_p, stderr=stderr)
    assignments = list(table_rows(network, query.targets, question.solver.budget))
    formula, count = state_index(variables), len(assignments)
    if any(term.weights for term in query.event):
        raise QueryError(
            "Weights before the bar go with one probability here. Give each variable a state."
        )
    if query.event:  # One more cell takes the cases in which the event fails.
        formula = Expression("if", (event_formula(network, query.event), formula, number(count)))
    solution = solve(question, [states_goal(formula, count + 1)], settings, query.text)
    shares, errors, *_ = solution.results[0]
    rows = [
        answers.Row(assignment, share, error if solution.sampling else None)
        for assignment, share, error in zip(assignments, shares.tolist(), errors.tolist())
    ]
    return _finished(answers.JointTable, query, solution, rows=rows, conditions=0)


def _assignments(question: Question, query: Query, settings: Settings, top: int) -> Answer:
    """Only discrete variables have a best assignment, and only an exact method can prove it."""
    network, budget = query.network, question.solver.budget
    if on_tables := question.on_tables(query.targets):
        evidence, log_offset = on_tables
        query = query._replace(evidence=evidence._replace(numbers={}))
        return answer_exactly(question.solver, query, top, log_offset)
    variables = [network.variables[node] for node in query.targets]
    if numbers := [variable.name for variable in variables if not variable.states]:
        raise BudgetError(
            f"{numbers[0]} is a number, so it has no most probable state. Name the variables "
            "that have states, as in MAP(A, B | ...), or ask for its distribution."
        )
    assignments = list(table_rows(network, query.targets, budget))
    try:
        goal = states_goal(state_index(variables), len(assignments))
        solution = solve(question, [goal], settings._replace(exact=True), query.text)
    except NoExactAnswerError as error:
        raise BudgetError(
            f"{error.cause} A simulation cannot prove an assignment the best. Ask for a table such "
            "as P(A, B | ...)."
        ) from None
    p, log_evidence = solution.results[0].values, solution.log_evidence
    best = [
        answers.Assignment(assignments[row], log(p[row]) + log_evidence, lambda: log_evidence)
        for row in np.argsort(-p, kind="stable")[:top]
        if p[row] > 0
    ]
    return _finished(answers.Assignments, query, solution, assignments=best)


def for_each_condition(solver: Solver, query: Query, answer: Callable[[Query], Answer]) -> Answer:
    """A table from one answer for each case of the conditions."""
    network, parts = query.network, list[tuple[dict[str, str], Answer | None]]()
    for case in table_rows(network, query.conditions, solver.budget):
        terms = [
            *query.evidence.terms,
            *[Term(name, "=", (state,)) for name, state in case.items()],
        ]
        kind = query.kind if query.formula or query.targets else "probability"
        try:
            part = query._replace(kind=kind, conditions=(), evidence=resolve(network, terms))
            parts.append((case, answer(part)))
        except ImpossibleEvidenceError:
            parts.append((case, None))
    answered = [part for _, part in parts if part]
    if not answered:
        answer(query._replace(conditions=()))  # This raises the error that names the conflict.
    estimates = [part.sampling for part in answered if part.sampling]
    sampling = Sampling.combined(estimates, estimates[0].seed) if estimates else None
    rows = [row for case, part in parts for row in _rows(solver, query, case, part, bool(sampling))]
    clauses = dict.fromkeys(clause for part in answered for clause in part.assumes)
    table_type = answers.MeanTable if query.formula else answers.JointTable
    return table_type(
        query,
        method=next((part.method for part in answered if part.sampling), answered[0].method),
        assumes=[clause for clause in clauses if clause not in query.assumes],
        is_from_tables=all(part.is_from_tables for part in answered),
        sampling=sampling,
        rows=rows,
        conditions=len(query.conditions),
    )


def _rows(
    solver: Solver, query: Query, case: dict[str, str], part: Answer | None, has_errors: bool
) -> Iterator[answers.Row | answers.MeanRow]:
    """The table's rows for one case of the conditions. `part` is None if that cannot occur."""
    no_error = 0.0 if has_errors else None  # for an exact row among some that are not
    if isinstance(part, answers.Expectation):
        yield answers.MeanRow(case, part.mean, part.sd, part.stderr or no_error)
    elif isinstance(part, answers.Probability):
        yield answers.Row(case, part.p, part.stderr or no_error)
    elif isinstance(part, answers.JointTable):
        yield from (
            answers.Row(case | row.assignment, row.p, row.stderr or no_error) for row in part.rows
        )
    elif query.formula:
        yield answers.MeanRow(case, None, None)
    else:
        targets = table_rows(query.network, query.targets, solver.budget)
        yield from (answers.Row(case | assignment, None) for assignment in targets)
