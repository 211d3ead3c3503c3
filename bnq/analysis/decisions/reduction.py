"""A diagram that has numbers, reduced to a discrete one that has the same best strategy.

A strategy can depend only on what the decisions see and choose. So all else can be averaged out.
Each variable that is seen gets a table, given what came before it, and each utility gets a table of
its means. d-separation keeps their scopes small. Every row is one question to the continuous
model, which answers it exactly or with a standard error.

Those errors are carried through the solution by a parametric bootstrap: the small diagram is solved
again and again, with each estimate moved by a draw of its own error.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.decisions.influence_diagram import (
    InfluenceDiagram,
    SolvedDiagram,
    seen_in_turn,
    unsettled_finding,
)
from bnq.analysis.relevance import Relevance
from bnq.errors import BudgetError, listing
from bnq.exact import Solver, product_of, total
from bnq.methods import Settings
from bnq.model.factors import Factor, Floats, Scope
from bnq.model.formulas.expression import Expression
from bnq.model.graph import ancestors, children_of, topological_order
from bnq.model.interventions import with_tables
from bnq.model.network import with_parts
from bnq.model.variables import Utility, Variable
from bnq.numeric.answering import event_formula
from bnq.numeric.goals import Chance, Goal, Mean
from bnq.numeric.question import Question
from bnq.numeric.runs import Runs
from bnq.query.evidence import Evidence, resolve
from bnq.query.extending import with_payoffs
from bnq.query.notation import Term
from bnq.query.reading import QueryReader
from bnq.runtime.budget import check_time

_MOST_ROWS = 1 << 12  # of one table
_REPLICAS = 200  # which leave a standard error uncertain by 5% of itself


class _EstimatedTables(NamedTuple):
    parents: Scope
    values: Floats  # an axis for each parent, and for a variable one more for its states
    errors: Floats


class ReducedDiagram:
    """The reduced diagram for one order of the decisions. `extra` variables get tables too."""

    def __init__(
        self,
        solver: Solver,
        evidence: Evidence,
        order: Sequence[int],
        settings: Settings,
        extra: Scope = (),
    ) -> None:
        self._network, self._budget = solver.network, solver.budget
        self._evidence, self._order = evidence, order
        self._sizes = self._network.graph.sizes
        self._relevance = Relevance(self._network, evidence)
        self._open_decisions = [node for node in order if node not in evidence.observed]
        self._require_settled_findings()
        self.runs = Runs(settings)
        # With the open decisions made at random, one model holds all that any strategy could meet.
        uniform_policies = {
            d: ((), np.full(self._sizes[d], 1 / self._sizes[d])) for d in self._open_decisions
        }
        at_random, _ = QueryReader(with_tables(self._network, uniform_policies)).evidence(
            evidence.terms
        )
        self._solver = Solver(at_random, self._budget)
        self._chances: dict[int, _EstimatedTables] = {}
        past: list[int] = []
        for node in self._history(extra):
            if node not in self._open_decisions:
                self._chances[node] = self._chances_of(node, past)
            past.append(node)
        self._means = [self._means_of(utility, past) for utility in self._network.utilities]
        self.diagram = self._diagram(None)

    def solve(self) -> SolvedDiagram:
        """The solution, with NaN for each impossible past, where the tables hold only a filler."""
        solution = self.diagram.solve()
        for stage in solution.stages:
            stage.utilities[~self._possible_cases(stage.past)] = np.nan
        return solution

    def replicas(self) -> Iterator[InfluenceDiagram]:
        """Diagrams that differ from this one as much as it may differ from the truth."""
        rng = np.random.default_rng(self.runs.seed)
        for _ in range(_REPLICAS if self.runs.simulations else 0):
            check_time()
            yield self._diagram(rng)

    def _require_settled_findings(self) -> None:
        children = children_of(self._relevance.parents)
        for decision in reversed(self._open_decisions):
            affected = ancestors(children, [decision])
            for scope in self._relevance.findings:
                for node in affected.intersection(scope):
                    variables = self._network.variables
                    raise unsettled_finding(variables[node], variables[decision])

    def _history(self, extra: Scope) -> list[int]:
        """The open decisions and what they see, in turn, less what cannot bear on any utility."""
        network, relevance, history = self._network, self._relevance, list(extra)
        place = {node: n for n, node in enumerate(topological_order(relevance.parents))}
        turns = list(seen_in_turn(network, self._order, self._evidence.observed))
        seen = [*extra, *[node for _, observations in turns for node in observations]]
        utility_parents = [
            network.nodes.number(name) for u in network.utilities for name in u.parents
        ]
        for decision, observations in turns:
            for node in sorted(set(observations).difference(history), key=place.__getitem__):
                if node in self._evidence.observed or not relevance.are_related(
                    utility_parents, node, seen
                ):
                    continue
                if not network.variables[node].states:
                    raise _sees_a_number(network.variables[decision], network.variables[node])
                history.append(node)
            history.append(decision)
        return history

    def _chances_of(self, node: int, past: list[int]) -> _EstimatedTables:
        """A seen variable's table. Each state is a separate goal, so a rare one is sought out."""
        name, states = self._network.variables[node].name, self._network.variables[node].states
        events = [event_formula(self._network, [Term(name, "=", (state,))]) for state in states]
        parents, chances, errors = self._table(name, [node], past, list(map(Chance, events)))
        chances[~chances.any(-1)] = 1
        return _EstimatedTables(parents, chances / chances.sum(-1, keepdims=True), errors)

    def _means_of(self, utility: Utility, past: list[int]) -> _EstimatedTables:
        payoff = with_payoffs(self._network, Expression("variable", (), utility.name))
        nodes = list(map(self._network.nodes.number, utility.parents))
        parents, means, errors = self._table(utility.name, nodes, past, [Mean(payoff)])
        return _EstimatedTables(parents, means[..., 0], errors[..., 0])

    def _table(
        self, name: str, nodes: list[int], past: list[int], goals: list[Goal]
    ) -> _EstimatedTables:
        """Estimates the goals, which are about `nodes`, in each case of the past that bears on
        them.
        """
        parents = tuple(sorted(self._relevance.reached(nodes, past).intersection(past)))
        variables = [self._network.variables[parent] for parent in parents]
        shape = [len(variable.states) for variable in variables]
        if prod(shape) > _MOST_ROWS:
            raise BudgetError(
                f"{name} would have to be worked out for each of {prod(shape):,} cases of "
                f"{listing((v.name for v in variables), 6)}, and the limit is {_MOST_ROWS:,}.",
                "Give what you already know with {evidence}, or let the decisions see less.",
            )
        values, errors = np.zeros((2, *shape, len(goals)))
        for row in map(tuple, np.argwhere(self._possible_cases(parents)).tolist()):
            case = [Term(v.name, "=", (v.states[state],)) for v, state in zip(variables, row)]
            evidence = resolve(self._solver.network, [*self._evidence.terms, *case])
            subject = f"{name} given {', '.join(map(str, case))}" if case else name
            results = self.runs.solve(Question(self._solver, evidence), goals, subject).results
            values[row] = [result.values[0] for result in results]
            errors[row] = [result.errors[0] for result in results]
        return _EstimatedTables(parents, values, errors)

    def _possible_cases(self, scope: Scope) -> np.typing.NDArray[np.bool_]:
        """Which cases of some of the past can occur, under some strategy."""
        factors = [Factor((*p, node), chances) for node, (p, chances, _) in self._chances.items()]
        factors += [Factor((node,), np.ones(self._sizes[node])) for node in self._open_decisions]
        joint = total(product_of(factors, self._sizes, scope), self._budget)
        return np.asarray(joint.logs() > -np.inf)

    def _diagram(self, rng: np.random.Generator | None) -> InfluenceDiagram:
        """The discrete diagram. With `rng`, each estimate is moved by a draw of its error.

        A variable that was averaged out stays with one state, so that nodes keep their numbers.
        """
        network = self._network

        def names(nodes: Scope) -> list[str]:
            return [network.variables[node].name for node in nodes]

        variables = [
            variable if variable.is_decision else Variable(variable.name, [""], table=np.ones(1))
            for variable in network.variables
        ]
        for node, (parents, chances, errors) in self._chances.items():
            name, states = network.variables[node].name, network.variables[node].states
            table = _perturbed_chances(chances, errors, rng) if rng else chances
            variables[node] = Variable(name, states, names(parents), table)
        utilities = [
            Utility(
                u.name,
                names(parents),
                np.asarray(rng.normal(means, errors) if rng else means),
            )
            for u, (parents, means, errors) in zip(network.utilities, self._means)
        ]
        decided = {
            d: self._evidence.observed[d] for d in self._order if d not in self._open_decisions
        }
        solver = Solver(with_parts(network, variables, utilities), self._budget)
        return InfluenceDiagram(solver, Evidence(decided, [], frozenset(decided), []), self._order)


def _perturbed_chances(chances: Floats, errors: Floats, rng: np.random.Generator) -> Floats:
    """Scaling a row back to a sum of 1 narrows its errors by √(1 - p), so they start wider."""
    scale = chances * np.sqrt(1 - chances)
    relative = np.divide(errors, scale, out=np.zeros(errors.shape), where=scale > 0)
    perturbed = chances * np.exp(rng.normal(0, np.minimum(relative, 1)))
    return np.asarray(perturbed / perturbed.sum(-1, keepdims=True))


def _sees_a_number(decision: Variable, variable: Variable) -> BudgetError:
    example = Term(variable.name, "=", ("5",))
    return BudgetError(
        f"{decision.name} sees the number {variable.name}, and a policy cannot list a choice for "
        f"every number. Give the number that was seen, as in {example}, or "
        f"give {variable.name} `ranges`, to have a choice for each range."
    )
