"""Solving an influence diagram by backward induction, from the last decision to the first.

Each decision takes the expectations of the utilities that it can affect, given only the part of
the past that bears on them. It leaves their maximum behind as a new utility over that part
(Zhang's stepwise decomposition, 1998). So an irrelevant past never enters a table.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from math import fsum, inf, prod
from typing import NamedTuple

import numpy as np

from bnq.errors import QueryError, listing
from bnq.exact import Solver, product_of, total
from bnq.model.factors import Factor, Floats, Scope
from bnq.model.graph import topological_order
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence
from bnq.query.notation import Term
from bnq.runtime.budget import check_time

START = -1  # the stage before any decision, at which only the evidence is known
_COPIES = 4  # of a decision's table, while it is added up and maximised


class Stage(NamedTuple):
    """A decision, solved."""

    decision: int
    past: Scope  # all that its choice depends on
    utilities: Floats  # an axis for each of `past`, then the options; NaN for an impossible past
    counts_all: bool  # whether every utility of the diagram is part of these
    base: float  # to be added to `utilities`


class SolvedDiagram(NamedTuple):
    """The maximum expected utility, and each decision's table of expected utilities."""

    surplus: float  # the expected utility, less the diagram's `base`
    stages: list[Stage]


class Payoff(NamedTuple):
    """A utility's table, or the value that a later decision leaves behind."""

    scope: Scope
    table: Floats
    base: float  # taken out of the table, so that rounding cannot hide a small difference
    sources: int = 1  # how many of the diagram's utilities it stands for


def _payoff(utility: Factor) -> Payoff:
    base = min(max(0.0, float(utility.table.min())), float(utility.table.max()))
    return Payoff(utility.scope, np.asarray(utility.table - base), base)


def seen_in_turn(
    network: Network, order: Sequence[int], decided: Container[int]
) -> Iterator[tuple[int, list[int]]]:
    """Each open decision, with the variables that become known just before it.

    Those are its parents, and the parents of any `decided` ones since the last open decision.
    """
    observations: list[int] = []
    for decision in order:
        observations += network.nodes.parents_of(decision)
        if decision not in decided:
            yield decision, observations
            observations = []


def unsettled_finding(variable: Variable, decision: Variable) -> QueryError:
    example = Term(decision.name, "=", decision.states[:1])
    return QueryError(
        f"{variable.name} depends on the decision {decision.name}, so it cannot be known while "
        f"that is open. Give the decision too, as in {example}."
    )


class _Knowledge(NamedTuple):
    """When each variable becomes known, which decides what a policy can depend on."""

    known: dict[int, int]  # the first stage at which each node is known
    # Each node's children, with the first stage at which the child or a descendant is known.
    informed: dict[int, list[tuple[int, int]]]


class InfluenceDiagram:
    """An influence diagram with its evidence filled in. Stage k is the k-th open decision."""

    def __init__(self, solver: Solver, evidence: Evidence, order: Sequence[int]) -> None:
        network, graph = solver.network, solver.network.graph
        self.solver, self.evidence = solver, evidence
        self.observed = solver.settled(evidence).observed
        without_parents = {
            *evidence.forced,
            *[node for node in self.observed if graph.sizes[node] == 1],
        }
        self.parents = [
            () if node in without_parents else parents for node, parents in enumerate(graph.parents)
        ]
        self._order = order
        self.decisions = [node for node in order if node not in self.observed]
        self.last_decision = self._last_decisions()
        self.findings = evidence.nodes()
        self._require_settled_findings()
        self.likelihoods: defaultdict[int, list[Factor]] = defaultdict(list)
        for factor in evidence.likelihoods:
            self.likelihoods[factor.scope[0]].append(factor)
        self.payoffs = [
            _payoff(Factor(tuple(map(network.nodes.number, names)), values).given(self.observed))
            for utility in network.utilities
            for names, values in utility.payoffs()
        ]
        self.base = fsum(payoff.base for payoff in self.payoffs)
        # Two more nodes serve as an axis that holds the parts of a utility.
        self._sizes = [*graph.sizes, 2, 3]

    def factor(self, node: int) -> Factor:
        return self.solver.network.graph.factor(node).given(self.observed)

    def known_first(self) -> list[int]:
        """What the first open decision knows, beyond the evidence."""
        known = [node for node, stage in self._knowledge(()).known.items() if stage == 0]
        return [node for node in known if node not in self.observed and node != self.decisions[0]]

    def solve(self, seen_first: Scope = ()) -> SolvedDiagram:
        """The best policies, were `seen_first` also known to every decision."""
        knowledge = self._knowledge(seen_first)
        payoffs_by_stage: defaultdict[int, list[Payoff]] = defaultdict(list)
        for payoff in self.payoffs:
            payoffs_by_stage[self.stage_of(payoff)].append(payoff)
        stages, entries_held = [], 0
        for stage, decision in reversed(list(enumerate(self.decisions))):
            check_time()
            payoffs = payoffs_by_stage.pop(stage, [])
            requisites = [self._requisite_factors(payoff, stage, knowledge) for payoff in payoffs]
            past = tuple(sorted({node for _, known in requisites for node in known} - {decision}))
            shape = [self._sizes[node] for node in (*past, decision)]
            self._require_memory(decision, past, entries_held + _COPIES * prod(shape))
            entries_held += prod(shape)
            utilities = np.zeros(shape)
            for payoff, (factors, known) in zip(payoffs, requisites):
                keep = tuple([node for node in (*past, decision) if node in known])
                broadcast_shape = [
                    self._sizes[node] if node in known else 1 for node in (*past, decision)
                ]
                utilities += self._expectation(payoff, factors, keep).reshape(broadcast_shape)
            base, sources = fsum(p.base for p in payoffs), sum(p.sources for p in payoffs)
            value = Payoff(past, _best_values(utilities), base, sources)
            payoffs_by_stage[self.stage_of(value)].append(value)
            stages.append(Stage(decision, past, utilities, sources == len(self.payoffs), base))
        surplus = fsum(
            float(
                self._expectation(payoff, self._requisite_factors(payoff, START, knowledge)[0], ())
            )
            for payoff in payoffs_by_stage[START]
        )
        return SolvedDiagram(surplus, stages[::-1])

    def _last_decisions(self) -> list[int]:
        """For each node, the stage of the last open decision at or above it."""
        last = [START] * len(self.parents)
        for stage, decision in enumerate(self.decisions):
            last[decision] = stage
        for node in topological_order(self.parents):
            for parent in self.parents[node]:
                last[node] = max(last[node], last[parent])
        return last

    def stage_of(self, payoff: Payoff) -> int:
        return max([self.last_decision[node] for node in payoff.scope], default=START)

    def _knowledge(self, seen_first: Scope) -> _Knowledge:
        network, knowledge = self.solver.network, _Knowledge({}, {})
        seen: set[int] = set()

        def inform(nodes: Iterable[int], stage: int) -> None:
            queue = list(nodes)
            for node in queue:
                if node not in seen:
                    seen.add(node)
                    for parent in self.parents[node]:
                        knowledge.informed.setdefault(parent, []).append((node, stage))
                    queue += self.parents[node]

        inform(self.findings, START)
        for stage, (decision, observations) in enumerate(
            seen_in_turn(network, self._order, self.observed)
        ):
            if stage == 0:
                observations = [*seen_first, *observations]
            for node in (*observations, decision):
                knowledge.known.setdefault(node, stage)
            inform(observations, stage)
        return knowledge

    def _requisite_factors(
        self, payoff: Payoff, stage: int, knowledge: _Knowledge
    ) -> tuple[list[Factor], set[int]]:
        """The factors that a payoff's expectation needs and their known nodes, as in Bayes ball."""
        queue, seen = list(payoff.scope), set(payoff.scope)
        factors: list[Factor] = []
        used: set[int] = set()
        known: set[int] = set()
        for node in queue:
            if knowledge.known.get(node, inf) <= stage:
                known.add(node)
                continue
            factors += self.likelihoods.get(node, ())
            below = [child for child, first in knowledge.informed.get(node, ()) if first <= stage]
            for owner in (node, *below):
                if owner not in used:
                    used.add(owner)
                    factors.append(self.factor(owner))
                    fresh = [other for other in factors[-1].scope if other not in seen]
                    seen.update(fresh)
                    queue += fresh
        return factors, known

    def _expectation(self, payoff: Payoff, factors: list[Factor], keep: Scope) -> Floats:
        """E[payoff | keep], with NaN where `keep` cannot occur.

        The sums take no negative numbers, so one more axis carries the weight, the gains and
        any losses through them side by side.
        """
        scope, table, *_ = payoff
        if not factors:
            return table.transpose([scope.index(node) for node in keep])
        has_losses = bool(table.min() < 0)
        parts = np.empty((3 if has_losses else 2, *table.shape))
        parts[0] = 1
        np.maximum(table, 0, out=parts[1])
        if has_losses:
            np.subtract(parts[1], table, out=parts[2])
        axis = len(self._sizes) - (1 if has_losses else 2)  # one of the two further nodes
        problem = product_of([*factors, Factor((axis, *scope), parts)], self._sizes, (axis, *keep))
        sums, _, logarithmic = total(problem, self.solver.budget)
        with np.errstate(invalid="ignore"):
            means: Floats = np.exp(sums[1:] - sums[0]) if logarithmic else sums[1:] / sums[0]
        return np.asarray(means[0] - means[1] if has_losses else means[0])

    def _require_settled_findings(self) -> None:
        for node in self.findings:
            if self.last_decision[node] != START:
                variables = self.solver.network.nodes.named()
                decision = variables[self.decisions[self.last_decision[node]]]
                raise unsettled_finding(variables[node], decision)

    def _require_memory(self, decision: int, past: Scope, entries: int) -> None:
        budget, variables = self.solver.budget, self.solver.network.variables
        if 8 * entries > budget.memory:
            names = listing((variables[node].name for node in past), 6) or "nothing"
            budget.require_memory(
                8 * entries,
                f"The policy for {variables[decision].name}, which depends on {names},",
                "Give what you already know with {evidence}, or raise {memory}.",
            )


def _best_values(utilities: Floats) -> Floats:
    """The maximum over the last axis, and 0 for a past that cannot occur and so has no weight."""
    best = utilities[..., 0].copy()
    if utilities.shape[-1] > 8:
        utilities.max(-1, out=best)
    else:  # NumPy is slow to reduce a short last axis.
        for option in range(1, utilities.shape[-1]):
            np.maximum(best, utilities[..., option], out=best)
    best[np.isnan(best)] = 0
    return best
