"""From a query to its exact answer, by elimination or by enumeration."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from math import isnan, prod

from bnq.errors import BudgetError
from bnq.exact.solver import ExactMethod, Solver
from bnq.model.factors import Scope
from bnq.model.network import Network
from bnq.query.answers import (
    Answer,
    Assignment,
    Assignments,
    Expectation,
    JointTable,
    Marginals,
    Probability,
    Row,
)
from bnq.query.evidence import resolve
from bnq.query.reading import Query
from bnq.runtime.budget import Budget, Deadline, current_deadline

_BYTES_PER_ROW = 500
_BYTES_PER_CELL = 60


def answer_exactly(
    method: ExactMethod, query: Query, top: int = 1, log_offset: float = 0.0
) -> Answer:
    """Answer any kind of query, or raise the error for impossible evidence.

    `log_offset` is what findings outside the tables add to an assignment's logarithm.
    """
    answer: Answer | None
    if query.kind == "marginals":
        answer = _all_marginals(method, query) if query.everything else _posterior(method, query)
    elif query.kind == "assignments":
        answer = _assignments(method, query, top, log_offset)
    elif query.kind == "expectation":
        from bnq.exact.expectation import mean_and_sd

        moments = mean_and_sd(method, query)
        answer = moments and Expectation(query, method.method, mean=moments[0], sd=moments[1])
    else:
        answer = _ratio(method, query)
    if answer is None:
        raise Solver(method.network, method.budget).impossible(query.evidence)
    return answer


def table_rows(network: Network, nodes: Scope, budget: Budget) -> Iterator[dict[str, str]]:
    """Each assignment of the nodes, the last one fastest. Refuses at once if there are too many."""
    variables = [network.variables[node] for node in nodes]
    _require_room(budget, prod(len(variable.states) for variable in variables), len(nodes))
    names = [variable.name for variable in variables]
    return (dict(zip(names, states)) for states in product(*[v.states for v in variables]))


def _require_room(budget: Budget, rows: int, columns: int) -> None:
    rows = min(rows, 10**300)  # The message needs it as a float.
    budget.require_memory(
        rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * columns),
        f"An answer of {rows:,} rows" if rows < 1e12 else f"An answer of {rows:.1e} rows",
        "Ask about fewer variables, for each one's marginal with P(*), or for a few best rows "
        "with MAP(...) and {top}.",
    )


def _posterior(method: ExactMethod, query: Query) -> Marginals | None:
    (target,) = query.targets
    posterior = method.posterior(target, query.evidence)
    if posterior is None:
        return None
    variable = method.network.variables[target]
    named = {variable.name: dict(zip(variable.states, posterior))}
    return Marginals(query, method.method, marginals=named)


def _all_marginals(method: ExactMethod, query: Query) -> Marginals | None:
    posteriors, total = method.marginals(query.targets, query.evidence)
    if total.is_zero():
        return None
    log_evidence = total.log_number() + query.evidence.log_density(method.network)
    variables = method.network.variables
    named = {
        variables[node].name: dict(zip(variables[node].states, posteriors[node]))
        for node in query.targets
    }
    return Marginals(query, method.method, marginals=named, log_evidence=log_evidence)


def _ratio(method: ExactMethod, query: Query) -> Probability | JointTable | None:
    """P(conditions, targets, event, evidence) over P(conditions, evidence)."""
    network, evidence, nodes = method.network, query.evidence, query.conditions + query.targets
    assignments = table_rows(network, nodes, method.budget)
    if query.event:
        denominator = method.joint(query.conditions, evidence)
        numerator = method.joint(nodes, resolve(network, evidence.terms + query.event))
        target_axes = [None] * len(query.targets)
        denominator = denominator._replace(values=denominator.values[(..., *target_axes)])
    else:
        numerator = method.joint(nodes, evidence)
        denominator = numerator.total(tuple(range(len(query.conditions), len(nodes))))
    if denominator.is_zero():
        return None
    probabilities = numerator.over(denominator).clip(max=1).ravel().tolist()
    if query.kind == "probability":
        log_p = min(numerator.log_number() - denominator.log_number(), 0.0)
        return Probability(query, method.method, p=probabilities[0], log_p=log_p)
    rows = [Row(row, None if isnan(p) else p) for row, p in zip(assignments, probabilities)]
    return JointTable(query, method.method, rows=rows, conditions=len(query.conditions))


def _assignments(
    method: ExactMethod, query: Query, top: int, log_offset: float
) -> Assignments | None:
    variables, sizes = method.network.variables, method.network.graph.sizes
    if top > 1:
        # A hundred variables have more assignments than memory holds, so the rest need not count.
        count = prod(sizes[node] for node in query.targets[:100])
        _require_room(method.budget, min(top, count), len(query.targets))
    best_assignments = method.best(query.targets, query.evidence, top)
    if not best_assignments:
        return None
    log_offset += query.evidence.log_density(method.network)
    spent = current_deadline().spent()

    @cache
    def log_evidence() -> float | None:
        """A sum can be far harder than a maximum. It has the time that the query left."""
        with suppress(BudgetError), Deadline(method.budget.seconds, spent):
            return method.joint((), query.evidence).log_number() + log_offset
        return None

    if not isinstance(method, Solver):
        log_evidence()  # A method that records its work must finish that now.
    assignments = [
        Assignment(
            {variables[node].name: variables[node].states[states[node]] for node in query.targets},
            log_joint + log_offset,
            log_evidence,
        )
        for log_joint, states in best_assignments
    ]
    return Assignments(query, method.method, assignments=assignments)
