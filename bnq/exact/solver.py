"""Exact inference on one network: choose the factors that matter, and keep their plans."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bnq.exact import tasks
from bnq.exact.arithmetic import Scaled
from bnq.exact.plan import UP_AND_DOWN
from bnq.exact.problem import Binding, Problem, with_likelihoods
from bnq.exact.traceback import States
from bnq.exact.work import Posteriors
from bnq.model.evidence import Evidence
from bnq.model.graph import ancestors, connected
from bnq.model.network import Network
from bnq.model.parts import Scope
from bnq.runtime.budget import Budget, Deadline

Kept = TypeVar("Kept")
_MOST_KEPT = 128
_MOST_KEPT_STEPS = 300_000  # of all kept plans together, at about 1 kB each
_USES_BEFORE_FOLDING = 2
_SECONDS_WORTH_SPLITTING = 2.0


class Solver:
    """Variable elimination. Its methods take and give node numbers, not names."""

    method = "exact"

    def __init__(self, network: Network, budget: Budget) -> None:
        self.network = network
        self.budget = budget
        self._kept: dict[Hashable, Any] = {}
        sizes = network.graph.sizes
        self._certain = {n: 0 for n, size in enumerate(sizes) if size == 1} if 1 in sizes else {}

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` gave for this key before, if that is still remembered."""
        found: Kept | None = self._kept.get(key)
        if found is None:
            room = min(_MOST_KEPT, 2 + _MOST_KEPT_STEPS // len(self.network.graph.scopes))
            if len(self._kept) >= room:
                self._kept.pop(next(iter(self._kept)), None)
            found = self._kept[key] = make()
        return found

    def problem(self, targets: Scope, evidence: Evidence) -> Problem:
        """The factors that bear on the targets or the evidence, with observed states filled in."""
        evidence = self.settled(evidence)
        key = "problem", targets, _pattern(evidence)
        return self.kept(key, lambda: self._bind(targets, evidence, ())).problem(evidence)

    def relevant(self, targets: Iterable[int], evidence: Evidence) -> list[int]:
        """The factors left when what is below no target and no finding has summed to 1."""
        graph = self.network.graph
        factors: Iterable[int] = range(len(graph.scopes))
        if self.network.is_directed:
            nodes = ancestors(graph.parents, [*targets, *evidence.nodes()], evidence.forced)
            factors = sorted(nodes - evidence.forced)
        return [*factors, *range(len(graph.scopes), len(graph.scopes) + len(evidence.likelihoods))]

    def joint(self, targets: Scope, evidence: Evidence) -> Scaled:
        """P(targets, evidence), with an axis for each target."""
        evidence = self.settled(evidence)
        known = evidence.observed
        free = tuple([node for node in targets if node not in known])
        key = "joint", free, _pattern(evidence)
        result = self._total(
            self.kept(key, lambda: [self._bind(free, evidence, free)]), 0, evidence
        )
        if len(free) == len(targets):
            return result
        shape = [self.network.graph.sizes[node] for node in targets]
        values = np.full(shape, -np.inf if result.logarithmic else 0.0)
        values[tuple([known.get(node, slice(None)) for node in targets])] = result.values
        return result._replace(values=values)

    def posterior(self, target: int, evidence: Evidence) -> list[float] | None:
        """P(target | evidence), or None if the evidence is impossible."""
        settled = self.settled(evidence)
        if target in settled.observed or not evidence.observed:
            return self.joint((target,), evidence).shares()
        key = "posterior", target, _pattern(settled)
        parts = self.kept(key, lambda: self._separate(target, settled))
        if len(parts) > 1 and self._total(parts, 1, settled).is_zero():
            return None
        return self._total(parts, 0, settled).shares()

    def marginals(self, targets: Scope, evidence: Evidence) -> tuple[Posteriors, Scaled]:
        """The posteriors of the targets, at least, and P(evidence); none if that is zero."""
        evidence = self.settled(evidence)
        problem = self.problem(targets, evidence)
        if groups := self._cheaper_apart(problem, targets, evidence):
            found: Posteriors = {}
            deadline, quiet = Deadline(self.budget.seconds), self.budget._replace(progress=None)
            for done, group in enumerate(groups, 1):
                deadline.check()
                part, total = tasks.marginals(self.problem(group, evidence), quiet)
                found |= part
                self.budget.report("Eliminating for groups of leaves", done, len(groups))
        else:
            found, total = tasks.marginals(problem, self.budget)
        for node, state in evidence.observed.items():
            found[node] = [0.0] * self.network.graph.sizes[node]
            found[node][state] = 1.0
        return found, total

    def best(self, targets: Scope, evidence: Evidence, top: int) -> list[tuple[float, States]]:
        """The targets' `top` best assignments, each with ln P(assignment, evidence)."""
        from bnq.exact.maximising import best_with_the_rest_summed

        known = self.settled(evidence).observed
        found = best_with_the_rest_summed(
            self.problem(targets, evidence), targets, top, self.budget
        )
        return [(value, known | states) for value, states in found]

    def is_possible(self, evidence: Evidence) -> bool:
        """Whether P(evidence) > 0. Only zeros can rule it out, so this is often very cheap."""
        evidence = self.settled(evidence)
        binding = Binding(self.network.graph, self._constraints(evidence), evidence)
        return not tasks.total(binding.problem(evidence), self.budget).is_zero()

    def _cheaper_apart(self, whole: Problem, targets: Scope, evidence: Evidence) -> list[Scope]:
        if whole.shape.labels or not self.network.is_directed:
            return []
        if whole.shape.quick_plan.arithmetic_seconds(UP_AND_DOWN) < _SECONDS_WORTH_SPLITTING:
            return []
        from bnq.exact.splitting import cheaper_apart

        problem_for = partial(self.problem, evidence=evidence)
        return cheaper_apart(self.network.graph, targets, evidence, problem_for, self.budget)

    def _bind(self, targets: Scope, evidence: Evidence, keep: Scope) -> Binding:
        return Binding(self.network.graph, self.relevant(targets, evidence), evidence, keep)

    def _total(self, kept: list[Binding], part: int, evidence: Evidence) -> Scaled:
        """The sum of one kept binding, which is folded once it proves to be in demand."""
        if kept[part].uses == _USES_BEFORE_FOLDING:
            from bnq.exact.folding import folded

            kept[part] = folded(kept[part], evidence, self.budget)
            kept[part].uses = _USES_BEFORE_FOLDING + 1
        return tasks.total(kept[part].problem(evidence), self.budget)

    def _separate(self, target: int, evidence: Evidence) -> list[Binding]:
        """The factors that reach the target and then any others that could be zero."""
        graph, observed = self.network.graph, evidence.observed
        factors = self.relevant((target,), evidence)
        scopes = with_likelihoods(graph, evidence)[0]
        reached = connected([scopes[factor] for factor in factors], [target], observed)
        near = [factors[position] for position in sorted(reached)]
        far = set(self._constraints(evidence)).difference(near) if near != factors else ()
        parts = [Binding(graph, near, evidence, (target,))]
        return [*parts, Binding(graph, sorted(far), evidence)] if far else parts

    def _constraints(self, evidence: Evidence) -> list[int]:
        """The factors whose zeros could contradict the evidence."""
        graph, count = self.network.graph, len(self.network.graph.scopes)
        has_zero = graph.has_zero
        if self.network.is_directed:
            # A table without zeros allows any states of its parents, so the walk ends there.
            factors = [n for n in {*evidence.nodes()} if has_zero[n] and n not in evidence.forced]
            seen = {*factors, *evidence.forced}
            for node in factors:
                for parent in graph.parents[node]:
                    if has_zero[parent] and parent not in seen:
                        seen.add(parent)
                        factors.append(parent)
        else:
            factors = [factor for factor in range(count) if has_zero[factor]]
        return [*factors, *range(count, count + len(evidence.likelihoods))]

    def settled(self, evidence: Evidence) -> Evidence:
        """With what is plainly certain observed too, so that none of it takes up an axis.

        That is each one-state variable, and the hidden chain of a noisy-MAX seen to be absent.
        """
        graph = self.network.graph
        if not self._certain and not graph.chains:
            return evidence
        observed = self._certain | evidence.observed
        for node, (absent, hidden) in graph.chains.items():
            if observed.get(node) == absent and node not in evidence.forced:
                observed |= dict.fromkeys(hidden, absent)
        return evidence._replace(observed=observed)


def _pattern(evidence: Evidence) -> Hashable:
    """All of the evidence that a plan depends on."""
    likelihoods = evidence.likelihoods and tuple([node for node, _ in evidence.likelihoods])
    return frozenset(evidence.observed), likelihoods or (), evidence.forced
