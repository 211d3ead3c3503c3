"""Each finding's part in an answer from tables, by the differential approach (Darwiche, 2003).

Each finding is kept as a factor of its own. The derivative by that factor is the joint probability
of its variable and of the other findings, so one downward pass gives the answer without each
finding. With ones in place of all those factors, the same pass gives the answer with each alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import exp, fsum, inf
from typing import NamedTuple

import numpy as np

from bnq.analysis.why.reasons import SURPRISE, Reason, Reasons, likelihood_ratio
from bnq.exact import Solver, gradients, product_of, rough_seconds, total
from bnq.methods import Settings
from bnq.model.factors import Factor, Floats, log
from bnq.model.normalising import joined
from bnq.query.assumptions import assumed, beyond_tables
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.query.reading import Query, require_decisions, require_one_number

_ROUNDING = 1e-12
_QUICK_SECONDS = 1.0


def why(solver: Solver, query: Query, settings: Settings) -> Reasons:
    require_one_number(query, "`why`", ("probability", "expectation"))
    network, terms = solver.network, query.evidence.terms
    decided = {network.variables[node].name for node in network.decisions}

    def is_held(term: Term) -> bool:
        """Interventions and decisions are not observations, so they are never dropped."""
        return term.operator in ("do", "do~", "had") or term.variable in decided

    held = resolve(network, [term for term in terms if is_held(term)])
    seen = [term for term in terms if not is_held(term)]
    if network.decisions:
        require_decisions(network, [*query.asked(), *query.evidence.nodes()], held)
    if beyond_tables(network, query.asked(), query.evidence):
        from bnq.analysis.why.numbers import why_with_numbers

        return why_with_numbers(solver, query, held.terms, seen, settings)
    sums = _RatioOfSums(solver, query, held, seen)
    dropped, alone = sums.dropping_each(), sums.with_each_alone()
    value, log_joint = dropped.answer, dropped.log_total
    without = [
        value if abs(answer - value) <= _ROUNDING * abs(value) else answer
        for answer in dropped.answers
    ]
    expected = [min(exp(log_joint - log_others), 1) for log_others in dropped.log_totals]
    reasons = list(map(Reason, map(str, seen), without, alone.answers, expected))
    log_separate = fsum(log_single - alone.log_total for log_single in alone.log_totals)
    conflict = log_separate - (log_joint - alone.log_total)
    return Reasons(
        query.text,
        value,
        query.kind == "expectation",
        alone.answer,
        conflict if abs(conflict) > _ROUNDING * (1 + abs(log_joint)) * len(seen) else 0.0,
        sorted(reasons, key=lambda reason: -abs(value - reason.without)),
        [
            reason.finding
            for reason, best in zip(reasons, dropped.best_state_chances)
            if reason.expected < SURPRISE * best
        ],
        list(map(str, held.terms)),
        [*assumed(network, query.asked(), query.evidence), *query.assumes],
        likelihood_ratios=dict(zip(map(str, seen), dropped.likelihood_ratios)),
    )


class _Variants(NamedTuple):
    """An answer with the logarithm of its denominator, and the same for each finding's variant."""

    answer: float
    log_total: float
    answers: list[float]
    log_totals: list[float]
    best_state_chances: Sequence[float] = ()  # of each finding's variable, given the others
    likelihood_ratios: Sequence[float | None] = ()


class _RatioOfSums:
    """An answer as a ratio of sums over one product of factors, which differ in a last factor.

    Those last factors are the *readouts*. A mean has one for the denominator, one for the positive
    part of the formula and, if needed, one for its negative part. A probability has one for the
    event and one for its opposite. They add up to the denominator, so the odds keep their digits
    however near to 1 the probability is.
    """

    def __init__(self, solver: Solver, query: Query, held: Evidence, seen: list[Term]) -> None:
        self._solver, self._query, self._held = solver, query, solver.settled(held)
        network, self._sizes = solver.network, solver.network.graph.sizes
        self._findings = list(map(self._finding, seen))
        self._chain: list[Factor] = []
        if query.kind == "expectation":
            self._readouts = self._mean_readouts(query._replace(evidence=held))
        else:
            event = [factor.given(self._held.observed) for factor in self._factors(query.event)]
            self._readouts = self._event_readouts(event)
        self._asked = query.asked()
        self._is_mean = query.kind == "expectation"
        self._ones = _ones(self._findings)
        nodes = [*self._asked, *resolve(network, seen).nodes()]
        self._model_factors = [
            *solver.factors(solver.relevant(nodes, self._held), self._held),
            *self._chain,
        ]
        self._seen = seen
        self._problem = product_of(
            self._ones + self._readouts[0] + self._model_factors, self._sizes
        )
        # A finding that stays a factor cuts no loops, so a single tree can be far too wide. Then
        # it is quicker to run an ordinary elimination for each finding.
        seconds = rough_seconds(self._problem)
        self._needs_separate_runs = seconds > _QUICK_SECONDS and seconds > len(
            seen
        ) * rough_seconds(solver.problem(tuple(self._asked), query.evidence))

    def dropping_each(self) -> _Variants:
        """The answer given all findings, and with each of them left out."""
        totals, derivatives = self._all_sums(self._findings, has_others=True)
        if totals[0] == -inf:
            raise self._solver.impossible(self._query.evidence)
        sums = self._over_states(np.logaddexp, derivatives)
        best_chances = np.exp(self._over_states(np.maximum, derivatives)[0] - sums[0]).tolist()
        answers = list(map(self._ratio, sums.T.tolist()))
        ratios = [
            likelihood_ratio(totals[1] - totals[2], holds - fails)
            for _, holds, fails in ([] if self._is_mean else sums.T.tolist())
        ]
        return _Variants(
            self._ratio(totals), totals[0], answers, sums[0].tolist(), best_chances, ratios
        )

    def with_each_alone(self) -> _Variants:
        """The answer given no findings, and given each of them alone."""
        totals, derivatives = self._all_sums(self._ones, has_others=False)
        weights = [finding.table for finding in self._findings]
        sums = self._over_states(np.logaddexp, derivatives, weights)
        answers = list(map(self._ratio, sums.T.tolist()))
        return _Variants(self._ratio(totals), totals[0], answers, sums[0].tolist())

    def _over_states(
        self, plus: np.ufunc, derivatives: Sequence[list[Floats]], weights: Sequence[Floats] = ()
    ) -> Floats:
        """Reduces the derivatives over each finding's states, to a row for each readout."""
        if not self._findings:
            return np.empty((len(derivatives), 0))
        logs = np.array(list(map(joined, derivatives))) + (log(joined(weights)) if weights else 0)
        starts = np.cumsum([0, *[finding.table.size for finding in self._findings[:-1]]])
        return np.asarray(plus.reduceat(logs, starts, 1))

    def _all_sums(
        self, findings: list[Factor], has_others: bool
    ) -> tuple[list[float], list[list[Floats]]]:
        """What `_sums` gives, with the denominator's values first."""
        totals, derivatives = map(list, zip(*self._sums(findings, has_others)))
        if not self._is_mean:
            totals.insert(0, float(np.logaddexp(*totals)))
            derivatives.insert(0, list(map(np.logaddexp, *derivatives)))
        return totals, derivatives

    def _sums(
        self, findings: list[Factor], has_others: bool
    ) -> Iterator[tuple[float, list[Floats]]]:
        """For each readout, the logarithms of the total and of its derivatives by the findings."""
        budget, seen = self._solver.budget, self._seen
        for readout in self._readouts:
            if self._needs_separate_runs:
                derivatives = []
                for place, finding in enumerate(findings):
                    others = seen[:place] + seen[place + 1 :] if has_others else []
                    derivatives.append(self._eliminated_separately(readout, others, finding.scope))
                yield (
                    float(self._eliminated_separately(readout, seen if has_others else [], ())),
                    derivatives,
                )
            else:
                problem = self._problem.with_factors(findings + readout + self._model_factors)
                scaled_derivatives, whole = gradients(problem, budget, len(findings))
                yield whole.log_number(), [logs + whole.log_unit() for logs in scaled_derivatives]

    def _eliminated_separately(
        self, readout: list[Factor], seen: list[Term], keep: tuple[int, ...]
    ) -> Floats:
        """The logarithms of one sum, by an elimination with these findings filled in."""
        solver = self._solver
        evidence = solver.settled(
            resolve(solver.network, self._held.terms + seen).with_axes(keep, self._sizes)
        )
        # Weights count as shares of their largest, as they do in one pass.
        scale = sum(np.log(f.table.max()) for f in evidence.likelihoods if f.table.any())
        factors = solver.factors(solver.relevant([*self._asked, *keep], evidence), evidence)
        factors += [factor.given(evidence.observed) for factor in readout + self._chain]
        return np.asarray(
            total(product_of(factors, self._sizes, keep), solver.budget).logs() - scale
        )

    def _ratio(self, logs: Sequence[float]) -> float:
        gain, *losses = [exp(log_sum - logs[0]) for log_sum in logs[1:]]
        return gain - sum(losses) if self._is_mean else min(gain, 1.0)

    def _factors(self, terms: list[Term]) -> list[Factor]:
        evidence = resolve(self._solver.network, terms)
        return evidence.with_axes(list(evidence.observed), self._sizes).likelihoods

    def _finding(self, term: Term) -> Factor:
        (factor,) = self._factors([term])
        if term.weights:
            factor = Factor(factor.scope, factor.table / (factor.table.max() or 1))
        return factor.given(self._held.observed)

    def _event_readouts(self, event: list[Factor]) -> list[list[Factor]]:
        """A chain of further nodes carries whether all the event's parts have held so far."""
        if len(event) == 1:
            return [event, [Factor(event[0].scope, np.asarray(1 - event[0].table))]]
        first = len(self._sizes)
        self._sizes = self._sizes + [2] * (len(event) + 1)
        self._chain.append(Factor((first,), np.eye(2)[0]))
        for node, (scope, holds, _) in enumerate(event, first):
            step = np.array([[holds, 1 - holds], [np.zeros_like(holds), np.ones_like(holds)]])
            self._chain.append(Factor((node, node + 1, *scope), step))
        return [[Factor((first + len(event),), row)] for row in np.eye(2)]

    def _mean_readouts(self, query: Query) -> list[list[Factor]]:
        """A chain of further nodes carries the weight, gains and losses through the terms."""
        parts = query.summands
        first = len(self._sizes)
        width = 3 if any(part.means.min() < 0 for part in parts) else 2
        self._sizes = self._sizes + [width] * (len(parts) + 1)
        self._chain.append(Factor((first,), np.eye(width)[0]))
        for node, part in enumerate(parts, first):
            scope, means, _ = Factor(part.scope, part.means).given(self._held.observed)
            step = np.multiply.outer(np.eye(width), np.ones(means.shape))
            step[0, 1:] = [np.maximum(means, 0), np.maximum(-means, 0)][: width - 1]
            self._chain.append(Factor((node, node + 1, *scope), step))
        return [[Factor((first + len(parts),), row)] for row in np.eye(width)]


def _ones(factors: list[Factor]) -> list[Factor]:
    return [Factor(scope, np.ones(table.shape), 0.0) for scope, table, _ in factors]
