"""Exact inference on one network: choose the factors that matter, and keep their plans."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import numpy as np

from bnq.errors import BudgetError, ImpossibleEvidenceError
from bnq.exact.conflict import impossible
from bnq.exact.inference import best, gradients, largest_sum_table, marginals, rough_seconds, total
from bnq.exact.kernel.contraction import Posteriors
from bnq.exact.kernel.semirings import Scaled
from bnq.exact.planning.shape import Shape
from bnq.exact.problem import FactorProduct, JoinedTables, product_of, with_likelihoods
from bnq.exact.standing import StandingTree, is_small, standing_tree
from bnq.model.factor_graph import flat_tables
from bnq.model.factors import Factor, Floats, Scope, States, index_of, log
from bnq.model.graph import ancestors, topological_order
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget, Deadline, check_time
from bnq.runtime.recent import Recent

_MOST_KEPT = 128
_MOST_KEPT_STEPS = 300_000  # of all kept plans together, at a few hundred bytes each
_PROOF_SECONDS = 5.0  # for showing that evidence is impossible, and which of it
_SECONDS_WORTH_SPLITTING = 2.0


class ExactMethod(Protocol):
    """What `answer_exactly` needs of a method. `Solver` describes each of these."""

    method: str
    network: Network
    budget: Budget

    def joint(self, targets: Scope, evidence: Evidence) -> Scaled: ...
    def posterior(self, target: int, evidence: Evidence) -> list[float] | None: ...
    def marginals(self, targets: Scope, evidence: Evidence) -> tuple[Posteriors, Scaled]: ...
    def best(self, targets: Scope, evidence: Evidence, top: int) -> list[tuple[float, States]]: ...


class Solver:
    """Variable elimination. Its methods take and give node numbers, not names."""

    method = "exact"

    def __init__(self, network: Network, budget: Budget) -> None:
        self.network = network
        self.budget = budget
        room = 2 + _MOST_KEPT_STEPS // max(len(network.graph.scopes), 1)
        # `kept(key, make)` remembers plans, and whatever a sampler works out from the network.
        self.kept = Recent(min(room, _MOST_KEPT)).get
        self._trees: dict[int, StandingTree | None] = {}
        sizes = network.graph.sizes
        self._certain = {n: 0 for n, size in enumerate(sizes) if size == 1} if 1 in sizes else {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy that is sent to a worker makes its own plans."""
        return Solver, (self.network, self.budget)

    def on(self, network: Network) -> Solver:
        """The solver for this network or for an extension of it."""
        if network is self.network:
            return self
        # An extension compares equal to its network, so the key is its id. No other object can
        # take that id while the solver, which holds the extension, is kept.
        return self.kept(id(network), lambda: Solver(network, self.budget))

    def problem(self, targets: Scope, evidence: Evidence) -> FactorProduct:
        """The factors that bear on the targets or the evidence, with observed states filled in."""
        return self._select(targets, self.settled(evidence), ())

    def relevant(self, targets: Iterable[int], evidence: Evidence) -> list[int]:
        """The numbers of the factors that remain once the barren nodes are pruned."""
        graph = self.network.graph
        factors: Iterable[int] = range(len(graph.scopes))
        if self.network.is_directed:
            nodes = ancestors(graph.parents, [*targets, *evidence.nodes()], evidence.forced)
            factors = sorted(nodes - evidence.forced)
        return [*factors, *range(len(graph.scopes), len(graph.scopes) + len(evidence.likelihoods))]

    def factors(self, numbers: Iterable[int], evidence: Evidence) -> list[Factor]:
        """Factors that are numbered as by `relevant`, with the observed states filled in."""
        graph, count = self.network.graph, len(self.network.graph.scopes)
        factors = [
            graph.factor(f) if f < count else evidence.likelihoods[f - count] for f in numbers
        ]
        return [factor.given(evidence.observed) for factor in factors]

    def joint(self, targets: Scope, evidence: Evidence) -> Scaled:
        """P(targets, evidence), with an axis for each target."""
        evidence = self.settled(evidence)
        known = evidence.observed
        free = tuple([node for node in targets if node not in known])
        result = total(self._select((), evidence, free), self.budget)
        if len(free) == len(targets):
            return result
        shape = [self.network.graph.sizes[node] for node in targets]
        values = np.full(shape, -np.inf if result.logarithmic else 0.0)
        values[index_of(targets, known)] = result.values
        return result._replace(values=values)

    def posterior(self, target: int, evidence: Evidence) -> list[float] | None:
        """P(target | evidence), or None if the evidence is impossible."""
        settled = self.settled(evidence)
        if target in settled.observed:
            if not self.is_possible(evidence):
                return None
            return self._point_mass(target, settled.observed[target])
        has_only_states = evidence.observed and not (evidence.likelihoods or evidence.forced)
        if has_only_states and (tree := self._standing_tree(target)):
            return tree.posterior(settled.observed)
        return total(self._select((), settled, (target,), True), self.budget).shares()

    def marginals(self, targets: Scope, evidence: Evidence) -> tuple[Posteriors, Scaled]:
        """The posteriors of the targets, at least, and P(evidence); none if that is zero."""
        evidence = self.settled(evidence)
        problem = self._select(targets, evidence, ())
        if self._is_wide(problem):
            posteriors, total = self._marginals_in_parts(targets, evidence)
        else:
            posteriors, total = marginals(problem, self.budget)
        for node, state in evidence.observed.items():
            posteriors[node] = self._point_mass(node, state)
        return posteriors, total

    def best(self, targets: Scope, evidence: Evidence, top: int) -> list[tuple[float, States]]:
        """The targets' `top` best assignments, each with ln P(assignment, evidence)."""
        known = self.settled(evidence).observed
        problem = self.problem(targets, evidence)

        def nodes_to_maximise() -> set[int]:
            # A node that the targets determine may be summed or maximised, with the same result.
            # Either choice can lead to far smaller tables than the other.
            asked = {*targets, *evidence.observed}
            determined = self._determined_by(targets, evidence)
            if determined == asked:
                return asked
            return min(determined, asked, key=partial(largest_sum_table, problem))

        maximised = None
        if len({*targets, *known}) < len(self.network.graph.sizes):
            maximised = self.kept(("best", targets, _pattern(evidence)), nodes_to_maximise)
        ranked = best(problem, self.budget, top, maximised)
        return [(value, known | states) for value, states in ranked]

    def expected_counts(self, evidence: Evidence) -> tuple[dict[int, Floats], Scaled]:
        """The posterior of each entry of each table that bears on the evidence; and P(evidence)."""
        graph, evidence = self.network.graph, self.settled(evidence)
        numbers = self.relevant((), evidence)
        factors = self.factors(numbers, evidence)
        slopes, whole = gradients(product_of(factors, graph.sizes), self.budget, len(factors), True)
        counts = {f: np.zeros(graph.tables[f].shape) for f in numbers if f < len(graph.scopes)}
        for (number, table), factor, logs in zip(counts.items(), factors, slopes):
            place = index_of(graph.scopes[number], evidence.observed)
            table[place] = np.exp(logs + log(factor.table))
        return counts, whole

    def is_possible(self, evidence: Evidence) -> bool:
        """Whether P(evidence) > 0. Only zeros can rule it out, so this is often very cheap."""
        return not total(self._select((), self.settled(evidence), (), True), self.budget).is_zero()

    def is_ruled_out(self, evidence: Evidence) -> bool:
        """Whether the evidence can be proved impossible in a few seconds."""
        with suppress(BudgetError), Deadline(_PROOF_SECONDS):
            checker = Solver(self.network, self.budget._replace(timeout=_PROOF_SECONDS))
            return not checker.is_possible(evidence)
        return False

    def impossible(self, evidence: Evidence) -> ImpossibleEvidenceError:
        """The error for evidence that is known to have probability zero."""
        with Deadline(_PROOF_SECONDS):
            return impossible(self.network, evidence, self.is_ruled_out)

    def require_possible(self, evidence: Evidence) -> None:
        if evidence.terms and not self.is_possible(evidence):
            raise self.impossible(evidence)

    def _determined_by(self, targets: Scope, evidence: Evidence) -> set[int]:
        """The targets, the findings, and the nodes whose states follow from theirs."""
        graph, fixed = self.network.graph, {*targets, *evidence.observed}
        has_hidden_nodes = len(graph.sizes) > len(
            self.network.variables
        )  # as gates and formulas do
        if self.network.is_directed and has_hidden_nodes:
            for node in topological_order(graph.parents):
                is_candidate = node not in fixed and graph.has_zero[node]
                if (
                    is_candidate
                    and fixed.issuperset(graph.parents[node])
                    and graph.is_certain(node)
                ):
                    fixed.add(node)
        return fixed

    def _marginals_in_parts(self, targets: Scope, evidence: Evidence) -> tuple[Posteriors, Scaled]:
        """The marginals from several small problems, as `grouping` describes."""
        from bnq.exact.grouping import cheaper_apart, side_by_side

        def factors_for(nodes: Iterable[int]) -> list[Factor]:
            return self.factors(self.relevant(nodes, evidence), evidence)

        posteriors = side_by_side(self.network, targets, evidence, factors_for, self.budget)
        rest = tuple([node for node in targets if node not in posteriors])
        problem_for = partial(self.problem, evidence=evidence)
        problem, groups = problem_for(rest), list[Scope]()
        if self._is_wide(problem):
            groups = cheaper_apart(self.network.graph, rest, evidence, problem_for, self.budget)
        if not groups:
            part, total = marginals(problem, self.budget)
            return posteriors | part, total
        quiet = self.budget._replace(progress=None)
        for done, group in enumerate(groups, 1):
            check_time()
            part, total = marginals(problem_for(group), quiet)
            posteriors |= part
            self.budget.report("Eliminating for groups of leaves", done, len(groups))
        return posteriors, total

    def _is_wide(self, problem: FactorProduct) -> bool:
        return self.network.is_directed and rough_seconds(problem) >= _SECONDS_WORTH_SPLITTING

    def _standing_tree(self, target: int) -> StandingTree | None:
        if target not in self._trees:
            graph = self.network.graph
            tree = standing_tree(graph, target, self.budget) if is_small(graph) else None
            self._trees[target] = tree
        return self._trees[target]

    def _point_mass(self, node: int, state: int) -> list[float]:
        posterior = [0.0] * self.network.graph.sizes[node]
        posterior[state] = 1.0
        return posterior

    def _select(
        self, targets: Scope, evidence: Evidence, keep: Scope, is_proportional: bool = False
    ) -> FactorProduct:
        """The product for `settled` evidence. `FlatTables.select` says which tables count."""
        graph = self.network.graph
        tables = graph.flat
        if evidence.likelihoods:
            has_zero = graph.has_zero + [True] * len(evidence.likelihoods)
            tables = flat_tables(graph, *with_likelihoods(graph, evidence), has_zero)
        scopes, entries, spans, mantissa, power = tables.select(
            targets, evidence.observed, evidence.forced, keep, is_proportional
        )
        # Findings on the same variables leave the same shape, which has its plans already.
        fresh = Shape(scopes, graph.sizes, keep)
        shape = self.kept(fresh.key(), lambda: fresh)
        return FactorProduct(shape, JoinedTables(entries, shape), spans, mantissa, power)

    def settled(self, evidence: Evidence) -> Evidence:
        """The evidence with what is plainly certain observed too, so that it takes no axis.

        That is each one-state variable, and the hidden nodes whose states follow from a finding.
        """
        graph = self.network.graph
        if not self._certain and not graph.hidden:
            return evidence
        observed = self._certain | evidence.observed
        for node in (graph.hidden.keys() & observed.keys()) - evidence.forced:
            distribution = self.network.variables[node].distribution
            if distribution and (state := distribution.implied(observed[node])) is not None:
                observed |= dict.fromkeys(graph.hidden[node], state)
        return evidence._replace(observed=observed)


def _pattern(evidence: Evidence) -> Hashable:
    """All of the evidence that a plan depends on."""
    likelihoods = tuple([factor.scope for factor in evidence.likelihoods])
    return frozenset(evidence.observed), likelihoods, evidence.forced
