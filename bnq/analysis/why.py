"""Each finding's part in an answer.

With each finding as a factor of its own, the derivative by that factor is the joint probability of
its variable and of the other findings (Darwiche, 2003). So a downward pass drops each in turn. With
ones in place of all those factors, it tries each alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import exp, fsum, inf

import numpy as np

from bnq.analysis.reasons import SURPRISE, Reason, Reasons, likelihood_ratio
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
    is_held = [t.operator in ("do", "do~", "had") or t.variable in decided for t in terms]
    held = resolve(network, [term for term, its in zip(terms, is_held) if its])
    seen = [term for term, its in zip(terms, is_held) if not its]
    if network.decisions:
        require_decisions(network, [*query.asked(), *query.evidence.nodes()], held)
    if beyond_tables(network, query.asked(), query.evidence):
        from bnq.analysis.why_numbers import why_with_numbers

        return why_with_numbers(solver, query, held.terms, seen, settings)
    passes = _RatioOfSums(solver, query, held, seen)
    value, log_joint, without, log_others, chances, ratios = passes.with_findings()
    prior, log_all, alone, log_own = passes.without_findings()
    without = [value if abs(its - value) <= _ROUNDING * abs(value) else its for its in without]
    expected = [min(exp(log_joint - its), 1) for its in log_others]
    reasons = list(map(Reason, map(str, seen), without, alone, expected))
    conflict = fsum(its - log_all for its in log_own) - (log_joint - log_all)
    return Reasons(
        query.text,
        value,
        query.kind == "expectation",
        prior,
        conflict if abs(conflict) > _ROUNDING * (1 + abs(log_joint)) * len(seen) else 0.0,
        sorted(reasons, key=lambda reason: -abs(value - reason.without)),
        [
            reason.finding
            for reason, best in zip(reasons, chances)
            if reason.expected < SURPRISE * best
        ],
        list(map(str, held.terms)),
        [*assumed(network, query.asked(), query.evidence), *query.assumes],
        likelihood_ratios=dict(zip(map(str, seen), ratios)),
    )


class _RatioOfSums:
    """The answer is a ratio of two sums. Each of the `readouts` ends the product in another way:
    the first gives the lower sum, the second the upper one, and a third what that loses.

    For a probability they give the event and its opposite, which add up to the lower sum. So the
    odds keep their digits however near to 1 the probability is.
    """

    def __init__(self, solver: Solver, query: Query, held: Evidence, seen: list[Term]) -> None:
        self._solver, self._query, self._held = solver, query, solver.settled(held)
        network, self._sizes = solver.network, solver.network.graph.sizes
        self._findings = list(map(self._finding, seen))
        self._chain: list[Factor] = []
        if query.kind == "expectation":
            self._readouts = self._for_mean(query._replace(evidence=held))
        else:
            event = [factor.given(self._held.observed) for factor in self._factors(query.event)]
            self._readouts = self._for_event(event)
        self._asked = query.asked()
        self._is_mean = query.kind == "expectation"
        self._ones = _ones(self._findings)
        nodes = [*self._asked, *resolve(network, seen).nodes()]
        self._rest = [*solver.factors(solver.relevant(nodes, self._held), self._held), *self._chain]
        self._seen = seen
        self._problem = product_of(self._ones + self._readouts[0] + self._rest, self._sizes)
        # Findings that keep their axes cut no loops, which can make the one tree far too wide.
        seconds = rough_seconds(self._problem)
        self._is_apart = seconds > _QUICK_SECONDS and seconds > len(seen) * rough_seconds(
            solver.problem(tuple(self._asked), query.evidence)
        )

    def with_findings(
        self,
    ) -> tuple[float, float, list[float], list[float], list[float], list[float | None]]:
        """The answer and ln P(findings), and then some lists with an item for each finding.

        They hold those two without it, its likeliest state's chance, and its likelihood ratio.
        """
        wholes, slopes = self._all_sums(self._findings, has_others=True)
        if wholes[0] == -inf:
            raise self._solver.impossible(self._query.evidence)
        sums = self._each(np.logaddexp, slopes)
        chances = np.exp(self._each(np.maximum, slopes)[0] - sums[0]).tolist()
        answers = list(map(self._ratio, sums.T.tolist()))
        ratios = [
            likelihood_ratio(wholes[1] - wholes[2], holds - fails)
            for _, holds, fails in ([] if self._is_mean else sums.T.tolist())
        ]
        return self._ratio(wholes), wholes[0], answers, sums[0].tolist(), chances, ratios

    def without_findings(self) -> tuple[float, float, list[float], list[float]]:
        """The answer and the logarithm of the total, with none and then with each alone."""
        wholes, slopes = self._all_sums(self._ones, has_others=False)
        sums = self._each(np.logaddexp, slopes, [finding.table for finding in self._findings])
        answers = list(map(self._ratio, sums.T.tolist()))
        return self._ratio(wholes), wholes[0], answers, sums[0].tolist()

    def _each(
        self, plus: np.ufunc, slopes: Sequence[list[Floats]], weights: Sequence[Floats] = ()
    ) -> Floats:
        """By readout and finding, over that finding's states."""
        if not self._findings:
            return np.empty((len(slopes), 0))
        logs = np.array(list(map(joined, slopes))) + (log(joined(weights)) if weights else 0)
        starts = np.cumsum([0, *[finding.table.size for finding in self._findings[:-1]]])
        return np.asarray(plus.reduceat(logs, starts, 1))

    def _all_sums(
        self, findings: list[Factor], has_others: bool
    ) -> tuple[list[float], list[list[Floats]]]:
        """As `_sums` gives them, with the lower sum first."""
        wholes, slopes = map(list, zip(*self._sums(findings, has_others)))
        if not self._is_mean:
            wholes.insert(0, float(np.logaddexp(*wholes)))
            slopes.insert(0, list(map(np.logaddexp, *slopes)))
        return wholes, slopes

    def _sums(
        self, findings: list[Factor], has_others: bool
    ) -> Iterator[tuple[float, list[Floats]]]:
        """For each readout, the logarithms of the total and of its derivatives by the findings."""
        budget, seen = self._solver.budget, self._seen
        for readout in self._readouts:
            if self._is_apart:
                others = [(seen[:n] + seen[n + 1 :]) * has_others for n in range(len(seen))]
                whole = float(self._apart(readout, seen * has_others, ()))
                yield whole, [self._apart(readout, t, f.scope) for t, f in zip(others, findings)]
            else:
                problem = self._problem.with_factors(findings + readout + self._rest)
                slopes, found = gradients(problem, budget, len(findings))
                yield found.log_number(), [its + found.log_unit() for its in slopes]

    def _apart(self, readout: list[Factor], seen: list[Term], keep: tuple[int, ...]) -> Floats:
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
        gain, *losses = [exp(its - logs[0]) for its in logs[1:]]
        return gain - sum(losses) if self._is_mean else min(gain, 1.0)

    def _factors(self, terms: list[Term]) -> list[Factor]:
        evidence = resolve(self._solver.network, terms)
        return evidence.with_axes(list(evidence.observed), self._sizes).likelihoods

    def _finding(self, term: Term) -> Factor:
        (factor,) = self._factors([term])
        if term.weights:
            factor = Factor(factor.scope, factor.table / (factor.table.max() or 1))
        return factor.given(self._held.observed)

    def _for_event(self, event: list[Factor]) -> list[list[Factor]]:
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

    def _for_mean(self, query: Query) -> list[list[Factor]]:
        """A chain of further nodes carries the weight, gains and losses through the terms."""
        parts = query.summands
        first, width = len(self._sizes), 2 + any(part.means.min() < 0 for part in parts)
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
