"""The best decisions, how often each rule applies, and what information would be worth."""

from __future__ import annotations

from functools import cached_property
from itertools import compress
from math import isfinite, isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnq.analysis.causes.guard import Guard
from bnq.analysis.decisions.influence_diagram import InfluenceDiagram, SolvedDiagram, Stage
from bnq.analysis.decisions.information import Information, candidates, information_values
from bnq.analysis.decisions.no_forgetting import NoForgetting
from bnq.analysis.decisions.policies import are_best, first_best, option_values, past_chances
from bnq.analysis.decisions.problem import DecisionProblem
from bnq.analysis.relevance import Relevance
from bnq.errors import QueryError, listing, note
from bnq.exact import Solver, answer_exactly, table_rows
from bnq.methods import Settings
from bnq.model.graph import ancestors
from bnq.model.interventions import with_tables
from bnq.model.network import Network
from bnq.presenting import data_frame, presented
from bnq.query.answers import Answer, Sampling
from bnq.query.assumptions import assumed, beyond_tables
from bnq.query.evidence import Evidence
from bnq.query.reading import QueryReader
from bnq.runtime.budget import Deadline

if TYPE_CHECKING:
    from bnq.analysis.decisions.numbers import UtilityErrors

_HEADROOM = 4  # Sums and differences of utilities must still fit in a float.


class DecisionRule(NamedTuple):
    """What to choose in one situation."""

    given: dict[str, str]
    choice: str  # the first of the best options
    options: dict[str, float]  # each one's expected utility, if later decisions are the best
    p: float  # how often the rule applies, if the whole strategy is followed


class Policy(NamedTuple):
    """The rules of one decision, one for each case of what it depends on."""

    depends_on: list[str]
    counts_all_utilities: bool  # if not, `options` leaves out some that the choice cannot change
    rules: list[DecisionRule]


class RuleErrors(NamedTuple):
    """The standard errors of a simulated rule."""

    options: dict[str, float]
    p: float
    too_close: list[str]  # the other options that the simulation cannot tell from the choice


@presented
class Strategy:
    """The result of `decide`: the best `policies`, their `expected_utility`, and the value of
    `information`.

    The policies and the values of information are worked out when they are first read. Unless the
    strategy is `exact`, it has a `stderr` and a `sampling`, and `errors` for its rules.
    """

    def __init__(
        self,
        problem: DecisionProblem,
        diagram: InfluenceDiagram,
        solution: SolvedDiagram,
        assumes: list[str],
        errors: UtilityErrors | None = None,
    ) -> None:
        self._problem, self._diagram, self._errors = problem, diagram, errors
        self._network, self._budget = problem.solver.network, problem.solver.budget
        self._surplus, self._stages = solution
        self._has_numbers = self._network.nodes.has_numbers or problem.needs_numbers()
        self.given = list(map(str, problem.evidence.terms))
        self.expected_utility = self._surplus + diagram.base
        self.exact = errors is None
        self.stderr = errors.expected_utility if errors else None
        self.sampling: Sampling | None = errors.sampling if errors else None
        self.assumes = assumes
        if self._has_numbers:
            seen = {node for stage in self._stages for node in stage.past}
            self.assumes += self._relevance.range_clauses(seen)
        self._memory_clauses: list[str] = []
        if added := problem.memory.missing_arrows(self._stages, remembering=False):
            clause = (
                "each decision remembers what earlier ones on a path to it knew and chose, though "
                f"the file does not draw this memory: {listing(added)}"
            )
            self.assumes.append(clause)
            self._memory_clauses.append(clause)
            note(f"This assumes that {clause}.")

    def __repr__(self) -> str:
        return f"<Strategy with expected utility {self.expected_utility:g}>"

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """For each open decision in turn, what to choose."""
        variables, stages = self._network.variables, self._stages
        pasts = [table_rows(self._network, stage.past, self._budget) for stage in stages]
        choices = [first_best(stage.utilities) for stage in stages]
        chances, policies = past_chances(self._diagram, stages, choices), {}
        for stage, past, chosen, shares in zip(stages, pasts, choices, chances):
            variable = variables[stage.decision]
            name, options = variable.name, variable.states
            utilities = option_values(stage, self.expected_utility).reshape(-1, len(options))
            rows = zip(past, chosen.ravel().tolist(), utilities.tolist(), shares.ravel().tolist())
            policies[name] = Policy(
                [variables[node].name for node in stage.past],
                stage.counts_all or not stage.past,
                [
                    DecisionRule(given, options[choice], dict(zip(options, values)), p)
                    for given, choice, values, p in rows
                    if not isnan(values[0])
                ],
            )
        return policies

    @cached_property
    def errors(self) -> dict[str, list[RuleErrors]]:
        """For each rule of each policy. It is empty if the strategy is exact."""
        errors = {}
        for stage, arrays in zip(self._stages, self._errors.stages if self._errors else ()):
            variable = self._network.variables[stage.decision]
            is_possible = ~np.isnan(stage.utilities[..., 0])
            errors[variable.name] = [
                RuleErrors(
                    dict(zip(variable.states, options)), p, [*compress(variable.states, is_close)]
                )
                for options, p, is_close in zip(*[array[is_possible].tolist() for array in arrays])
            ]
        return errors

    @property
    def information(self) -> list[Information]:
        """What it is worth to learn each variable before the first decision, best first."""
        return self._information[0]

    @property
    def information_errors(self) -> dict[str, float]:
        """The standard errors of those values of information that were simulated."""
        return self._information[1]

    @cached_property
    def information_assumes(self) -> list[str]:
        if not self._has_numbers:
            return []
        valued = [name for name, value in self.information if value is not None]
        nodes = [self._network.nodes.number(name) for name in valued if self._network[name].states]
        return self._relevance.range_clauses(nodes)

    @cached_property
    def unvalued_numbers(self) -> list[str]:
        """The variables whose information has no value here, because they have no ranges."""
        return [n for n, value in self.information if value is None and not self._network[n].states]

    @cached_property
    def _information(self) -> tuple[list[Information], dict[str, float]]:
        problem, variables = self._problem, self._network.variables
        with Deadline(self._budget.seconds):
            if self._has_numbers:
                from bnq.analysis.decisions.numbers import information_with_numbers

                nodes, gains, errors = information_with_numbers(
                    problem, self._diagram, self._surplus
                )
            else:
                nodes, errors = candidates(self._diagram), {}
                gains = information_values(self._diagram, problem.memory, self._surplus, nodes)
        if missing := [variables[n].name for n in nodes if n not in gains and variables[n].states]:
            arrows = ", or more arrows between decisions" if self._network.ordered_by_arrows else ""
            remedy = f"It needs more {{memory}} or {{timeout}}{arrows}."
            note(f"The value of knowing {listing(missing)} was not found.", remedy)
        nodes.sort(key=lambda node: -gains.get(node, -1))
        return (
            [Information(variables[node].name, gains.get(node)) for node in nodes],
            {variables[node].name: error for node, error in errors.items()},
        )

    @cached_property
    def _relevance(self) -> Relevance:
        return Relevance(self._network, self._problem.evidence)

    @cached_property
    def followed(self) -> Network:
        """The network in which each open decision is made by its policy."""
        variables, tables = self._network.variables, {}
        for decision, past, utilities, *_ in self._stages:
            table = np.eye(utilities.shape[-1])[first_best(utilities)]
            tables[decision] = tuple([variables[node].name for node in past]), table
        return with_tables(self._network, tables)

    def ask(self, query: str) -> Answer:
        """Answer a query about what happens if this strategy is followed."""
        given = self._problem.evidence.terms
        question = QueryReader(self.followed).read(query, given)
        if self._network.fitted and question.evidence.intervenes:
            question = Guard(self.followed, question.evidence.terms).query(question)
        query_terms = question.evidence.terms[: -len(given) or None]
        intervenes = any(term.operator in ("do", "do~", "had") for term in query_terms)
        forced, nodes = question.evidence.forced, question.asked() + question.evidence.nodes()
        deciding_nodes = ancestors(question.network.graph.parents, nodes, forced) - forced
        subject = beyond_tables(question.network, question.asked(), question.evidence)
        needs_numbers = subject or question.kind == "quantile"
        if needs_numbers:
            # The engines' graph lacks the arrows into a formula, so any policy may count.
            deciding_nodes = {stage.decision for stage in self._stages}
        stages = [stage for stage in self._stages if stage.decision in deciding_nodes]
        clauses = self._assumptions_of(stages, intervenes)
        question = question._replace(assumes=[*question.assumes, *clauses])
        with Deadline(self._budget.seconds):
            solver = Solver(question.network, self._budget)
            if needs_numbers or (question.formula and question.conditions):
                from bnq.numeric.answering import answer_with_numbers

                return answer_with_numbers(
                    solver, question, self._problem.settings._replace(precision=None)
                )
            return answer_exactly(solver, question)

    def _assumptions_of(self, stages: list[Stage], intervenes: bool) -> list[str]:
        """What an answer takes for granted if it depends on the policies of these stages."""
        clauses = []
        # An intervention can bring about a past for which the policy has no rule.
        if tied := [
            self._network.variables[decision].name
            for decision, _, values, *_ in stages
            if (are_best(values).sum(-1) > 1).any() or (intervenes and np.isnan(values).any())
        ]:
            clauses.append(f"the first option of {listing(tied)} where none is better")
        if stages:
            clauses += self._memory_clauses
        if close := [
            name for name, rules in self.errors.items() if any(rule.too_close for rule in rules)
        ]:
            clauses.append(f"the choice shown for {listing(close)}, which is too close to call")
        return clauses

    def to_pandas(self) -> Any:
        return data_frame(self)

    def to_dict(self, information: bool = True) -> dict[str, Any]:
        """The strategy as JSON holds it. Without `information`, that work is not done."""
        policies = {
            name: policy._asdict() | {"rules": [rule._asdict() for rule in policy.rules]}
            for name, policy in self.policies.items()
        }
        for name, errors in self.errors.items():
            for rule, (options, p, too_close) in zip(policies[name]["rules"], errors):
                rule.update(stderr=options, p_stderr=p, too_close=too_close)
        fields: dict[str, Any] = {"given": self.given, "expected_utility": self.expected_utility}
        if self._has_numbers:
            fields["exact"] = self.exact
        if self.sampling:
            fields |= {"stderr": self.stderr, **self.sampling.totals()}
        fields["policies"] = policies
        if self.assumes:
            fields["assumes"] = self.assumes
        if information:
            fields["information"] = [entry._asdict() for entry in self.information]
            for entry in fields["information"]:
                if entry["variable"] in self.information_errors:
                    entry["stderr"] = self.information_errors[entry["variable"]]
            if self.information_assumes:
                fields["information_assumes"] = self.information_assumes
        return fields


def decide(solver: Solver, evidence: Evidence, settings: Settings) -> Strategy:
    """The strategy of highest expected utility. The evidence is known to every decision."""
    network = solver.network
    if not network.utilities:
        raise QueryError(
            "The network has no utilities, so there is nothing to decide. Add decisions and "
            "utilities: `bnq convert airport` prints an example."
        )
    tables = [values for utility in network.utilities for _, values in utility.payoffs()]
    if not isfinite(_HEADROOM * sum(float(abs(values).max()) for values in tables)):
        raise QueryError("The utilities are too large to add up. Use a larger unit.")
    memory = NoForgetting(network)
    missing_by_order: list[list[str]] = []
    for order in memory.orders():
        problem, errors = DecisionProblem(solver, evidence, order, memory, settings), None
        if problem.needs_numbers():
            from bnq.analysis.decisions.numbers import solve_with_numbers

            diagram, solution, assumes, errors = solve_with_numbers(problem)
        else:
            diagram = InfluenceDiagram(solver, evidence, order)
            solver.require_possible(evidence)
            solution = diagram.solve()
            assumes = assumed(network, problem.needed(), evidence, network.utilities)
        if not (arrows := memory.missing_arrows(solution.stages)):
            return Strategy(problem, diagram, solution, assumes, errors)
        missing_by_order.append(arrows)
    fewest = min(missing_by_order, key=len)
    raise QueryError(
        "No directed path orders the decisions, and bnq cannot find the best ones with only the "
        f"arrows drawn. If it is true, add the arrow {listing(fewest)}. "
        "Or give one of the decisions as evidence."
    )
