"""Exact answers that follow a given order, and that keep a record of every step."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import pairwise
from math import inf, prod
from operator import attrgetter

import numpy as np

from bnq.analysis.explain.steps import MOST_VALUES, Cost, Elimination, Workings
from bnq.analysis.explain.textbook import Textbook, TextbookFactor
from bnq.errors import BudgetError, QueryError
from bnq.exact import (
    Enumeration,
    FactorProduct,
    Posteriors,
    Scaled,
    Solver,
    answer_exactly,
    best,
    elimination_order,
    marginals,
    product_of,
    total,
)
from bnq.model.factors import Factor, Floats, Scope, States
from bnq.model.graph import eliminate_buckets
from bnq.query.answers import Answer
from bnq.query.evidence import Evidence
from bnq.query.name_lists import Listed, nodes_named
from bnq.query.reading import Query

_WIDEST_FACTOR = 60
_SEARCH_SECONDS = 0.1


def answer_step_by_step(
    solver: Solver, query: Query, method: str, top: int, order: Listed | None, explain: bool
) -> Answer:
    stepwise: _Stepwise | _RecordedEnumeration
    if method == "enumeration":
        stepwise = _RecordedEnumeration(solver)
    else:
        stepwise = _Stepwise(solver, [] if order is None else _read_order(solver, order), explain)
    answer = answer_exactly(stepwise, query, top)
    if explain:
        answer.explanation = Workings(method, stepwise.eliminations)
    return answer


def _read_order(solver: Solver, order: Listed) -> list[int]:
    nodes = nodes_named(solver.network, order)
    for node, times in Counter(nodes).most_common(1):
        if times > 1:
            name = solver.network.variables[node].name
            raise QueryError(f"The order names {name} twice. Keep one.")
    return nodes


class _Schedule:
    """The steps of one elimination. The variables of `order` go first and are never pruned.

    `then` says what follows the steps: a "downward pass" for all marginals, a "traceback" for the
    best assignment, or nothing.
    """

    def __init__(
        self, solver: Solver, textbook: Textbook, targets: Scope, then: str | None, order: list[int]
    ) -> None:
        self._textbook, self._budget, self._sizes = (
            textbook,
            solver.budget,
            solver.network.graph.sizes,
        )
        self.relevant = solver.relevant([*targets, *order], textbook.evidence)
        self.tables = self._remaining = textbook.tables(self.relevant)
        self.steps: list[TextbookFactor] = []
        kept = () if then == "downward pass" else targets
        self.maximised = set(kept)
        self._eliminate([node for node in order if node not in self.maximised], "sum", kept)
        if then == "traceback":
            _require_sums_first(textbook, order, self.maximised)
            self._eliminate([node for node in order if node in self.maximised], "max", ())
        hidden = [node for node in range(len(self._sizes)) if node not in textbook.variables]
        self._order = [*hidden, *[step.node for step in self.steps]]
        keep = () if then else targets
        label = (
            "the maximum" if then == "traceback" else textbook.goal(keep, textbook.evidence.terms)
        )
        self.steps.append(TextbookFactor(label, keep, operation="product", inputs=self._remaining))
        self._is_maximum = then == "traceback"

    def problem(
        self, step: TextbookFactor | None = None, observed: States | None = None
    ) -> FactorProduct:
        """The whole elimination, or the part that makes one step from the nearest known factors."""
        tables = list(step.inputs if step else self.tables)
        for table in tables:
            tables += table.inputs if table.logs is None else ()
        factors = [part.given(observed or {}) for table in tables for part in table.logs or ()]
        keep = (step or self.steps[-1]).scope if observed is None else ()
        nodes = {node for factor in factors for node in factor.scope}
        order = sorted(nodes, key=self._position_in_order.__getitem__)
        return product_of(factors, self._sizes, keep, order, are_logs=True)

    def work_out_small_steps(self) -> None:
        for step in self.steps:
            shape = [self._sizes[node] for node in step.scope]
            if prod(shape) > MOST_VALUES:
                continue
            if step.operation == "max" or (self._is_maximum and step is self.steps[-1]):
                logs = np.full(shape, -np.inf)
                for states in np.ndindex(*shape):
                    problem = self.problem(step, dict(zip(step.scope, states)))
                    for value, _ in best(problem, self._budget, maximised=self.maximised):
                        logs[states] = value
            else:
                logs = total(self.problem(step), self._budget).logs()
            step.logs = [Factor(step.scope, np.asarray(logs))]

    @cached_property
    def _position_in_order(self) -> defaultdict[int, float]:
        return defaultdict(lambda: inf, zip(self._order, range(len(self._order))))

    def _eliminate(self, first: list[int], operation: str, keep: Scope) -> None:
        """Bucket elimination of the nodes `first`, and then of all others but those to `keep`."""

        def step(node: int, inputs: list[TextbookFactor]) -> list[TextbookFactor]:
            scope = tuple(sorted({other for table in inputs for other in table.scope} - {node}))
            name, *names = self._textbook.names((node, *scope))
            if len(scope) > _WIDEST_FACTOR:
                raise BudgetError(
                    f"Eliminating {name} makes a factor over {len(scope):,} variables.",
                    "Try another {order}, or drop it and {explain}, which rule out some savings.",
                )
            kind = "observe" if node in self._textbook.evidence.observed else operation
            self.steps.append(
                TextbookFactor(f"m_{name}({','.join(names)})", scope, None, (), kind, node, inputs)
            )
            return self.steps[-1:]

        self._remaining = eliminate_buckets(
            self._remaining, first, lambda t: t.scope + t.observed, step
        )
        rest = elimination_order(
            [table.scope for table in self._remaining], self._sizes, keep, _SEARCH_SECONDS
        )
        self._remaining = eliminate_buckets(self._remaining, rest, attrgetter("scope"), step)


def _require_sums_first(textbook: Textbook, order: list[int], maximised: set[int]) -> None:
    free = [node for node in order if node not in textbook.evidence.observed]
    for earlier, later in pairwise(free):
        if earlier in maximised and later not in maximised:
            first, second = textbook.names((earlier, later))
            raise QueryError(
                f"MAP must sum out {second} before it maximises over {first}, or the answer "
                f"would be wrong. Move {second} forward in the order."
            )


class _Stepwise:
    """An `ExactMethod` that eliminates one variable at a time.

    It works in logarithms, so that a factor on record is never a rescaled one.
    """

    method = "exact"

    def __init__(self, solver: Solver, order: list[int], explain: bool) -> None:
        self.network, self.budget = solver.network, solver.budget
        self.eliminations: list[Elimination] = []
        self._solver, self._order, self._explain = solver, order, explain

    def joint(self, targets: Scope, evidence: Evidence) -> Scaled:
        if not targets and not evidence.terms and self.network.is_directed:
            return Scaled(np.ones(()))
        evidence = self._solver.settled(evidence).with_axes(targets, self.network.graph.sizes)
        return total(self._problem(evidence, targets, None), self.budget)

    def posterior(self, target: int, evidence: Evidence) -> list[float] | None:
        return self.joint((target,), evidence).shares()

    def marginals(self, targets: Scope, evidence: Evidence) -> tuple[Posteriors, Scaled]:
        problem = self._problem(self._solver.settled(evidence), targets, "downward pass")
        posteriors, whole = marginals(problem, self.budget)
        return {node: posteriors.get(node, [1.0]) for node in targets}, whole

    def best(self, targets: Scope, evidence: Evidence, top: int) -> list[tuple[float, States]]:
        evidence = self._solver.settled(evidence)
        free = tuple([node for node in targets if node not in evidence.observed])
        assignments = best(self._problem(evidence, free, "traceback"), self.budget, top, free)
        return [(value, evidence.observed | states) for value, states in assignments]

    def _problem(self, evidence: Evidence, targets: Scope, then: str | None) -> FactorProduct:
        """The elimination in its order, once its steps are on record."""
        textbook = Textbook(self.network, evidence)
        schedule = _Schedule(self._solver, textbook, targets, then, self._order)
        problem = schedule.problem()
        if self._explain:
            schedule.work_out_small_steps()
            everyone = range(len(self.network.variables))
            used = {*schedule.relevant, *evidence.forced} if self.network.is_directed else everyone
            self.eliminations.append(
                Elimination(
                    textbook.goal(targets, evidence.terms),
                    textbook.names(node for node in everyone if node not in used),
                    textbook.names(sorted(evidence.forced)),
                    [table.label for table in schedule.tables],
                    textbook.names(step.node for step in schedule.steps[:-1]),
                    list(map(textbook.step, schedule.steps)),
                    then,
                    textbook.cost(schedule.steps),
                    self._automatic_cost(textbook, targets, then) if self._order else None,
                    textbook.enumeration_log10(),
                )
            )
        return problem

    def _automatic_cost(self, textbook: Textbook, targets: Scope, then: str | None) -> Cost | None:
        try:
            return textbook.cost(_Schedule(self._solver, textbook, targets, then, []).steps)
        except BudgetError:
            return None  # The user's order is better than any that the search finds.


class _RecordedEnumeration(Enumeration):
    """Enumeration, with a record of each joint table that it writes out."""

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver.network, solver.budget)
        self.eliminations: list[Elimination] = []

    def _whole_joint(self, targets: Scope, evidence: Evidence) -> tuple[list[int], Floats]:
        nodes, logs = super()._whole_joint(targets, evidence)
        textbook = Textbook(self.network, evidence.with_axes(targets, self.network.graph.sizes))
        shown = tuple([node for node in nodes if node in textbook.variables])
        tables = textbook.tables(textbook.every_factor())
        whole = TextbookFactor(
            textbook.goal(shown, evidence.terms), shown, operation="product", inputs=tables
        )
        if prod(self.network.graph.sizes[node] for node in shown) <= MOST_VALUES:
            whole.logs = [Factor(shown, self._log_marginal(logs, nodes, shown))]
        self.eliminations.append(
            Elimination(
                textbook.goal(targets, evidence.terms),
                [],
                textbook.names(sorted(evidence.forced)),
                [table.label for table in tables],
                [],
                [textbook.step(whole)],
                "add up",
                textbook.cost([whole]),
                None,
                textbook.enumeration_log10(),
            )
        )
        return nodes, logs
