"""Where an answer from a fitted network would lie, 95 times in 100, with unlimited cases.

This is the delta method: the answer's slopes carry the covariance of the fitted numbers over to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.uncertainty.classifier import why_no_interval
from bnq.analysis.uncertainty.quantities import Quantities, asked_nodes, quantities_of
from bnq.analysis.uncertainty.replicates import SHARED, SMALL_STEP, Replicates
from bnq.analysis.uncertainty.roots import REACH
from bnq.analysis.uncertainty.slopes import slopes_of
from bnq.analysis.uncertainty.sources import ErrorSource, NoIntervalError, Sources
from bnq.errors import BudgetError, QueryError, UnreliableError
from bnq.exact import Batch, Solver
from bnq.model.factors import Floats
from bnq.query.answers import Answer, DataIntervals
from bnq.query.reading import Query
from bnq.runtime.budget import Deadline

_BOTH_ENDS = np.array([[-REACH], [REACH]])
_MOST_PASSES = 32  # for the derivatives of some posteriors; more of them share replicates
_MOST_ROWS = 2000  # of a table whose every row takes a pass
_LONGEST = 2.0  # seconds, for many posteriors or for an answer that was sampled from tables


class Answered(NamedTuple):
    """A query with its answer, and the solver that gave it."""

    solver: Solver
    query: Query
    answer: Answer


class LinearErrors(NamedTuple):
    """Each number errs by its row of `slopes` times z, and apart from that by its own variance."""

    slopes: Floats
    variances: Floats
    # Factors on each number's error, in one row for downward and one for upward, if it is skewed.
    stretches: Floats

    @property
    def sds(self) -> Floats:
        variances: Floats = (self.slopes**2).sum(1) + self.variances
        return np.sqrt(np.maximum(variances, 0.0))


def intervals_of(solver: Solver, query: Query, sources: Sources, answer: Answer) -> DataIntervals:
    """An interval for each number of the answer, or the reason why it has none."""
    try:
        errors = errors_of([Answered(solver, query, answer)], sources)
    except NoIntervalError as error:
        return DataIntervals(why_none=error.args[0])
    if errors is None:
        return DataIntervals()
    values = np.array([value for value, _ in answer.estimates()])
    sds = errors.sds * errors.stretches
    lows, highs = moved(values, sds, _BOTH_ENDS, answer.holds_chances).tolist()
    return DataIntervals(list(zip(lows, highs)))


def moved(values: Any, sds: Any, z: Any, are_chances: bool) -> Floats:
    """The ends of intervals that reach z standard errors from the values.

    A probability has Wilson's interval, for as many cases as would give it this standard error.
    That never reaches 0 or 1, where many true chances lie, so the arcsine interval may extend it.
    """
    if not are_chances:
        return np.asarray(values + z * sds)
    # A state that n cases never showed may have a chance of about 4 / n, however low its estimate.
    # But an estimate that is next to nothing beside its standard error cannot tell that n.
    binomial_variance = np.maximum(values * (1 - values), np.minimum(sds, 0.25) / 10)
    per_case = sds**2 / np.maximum(binomial_variance, 1e-300)
    root = np.sqrt(per_case * values * (1 - values) + (z * per_case / 2) ** 2)
    wilson = (values + z**2 * per_case / 2 + z * root) / (1 + z**2 * per_case)
    angle = np.arcsin(np.sqrt(np.clip(values, 0, 1))) + z * np.sqrt(per_case) / 2
    arcsine = np.sin(angle.clip(0, np.pi / 2)) ** 2
    farther: Floats = np.where(z < 0, np.minimum(wilson, arcsine), np.maximum(wilson, arcsine))
    return farther.clip(0, 1)


def errors_of(answers: Sequence[Answered], sources: Sources) -> LinearErrors | None:
    """Of all the answers' numbers in turn, or None if they rest on nothing that was fitted."""
    for _, query, _ in answers:
        if reason := why_no_interval(query.network, {*asked_nodes(query)} - {*query.conditions}):
            raise NoIntervalError(reason)
    parts = [
        _AnswerPart(answered, quantities, sources)
        for answered in answers
        for quantities in quantities_of(answered.query, answered.answer)
    ]
    if not any(part.sources for part in parts):
        return None
    if sum(len(part.values) for part in parts if part.has_derivatives) > _MOST_ROWS:
        raise NoIntervalError("the table has too many rows")
    try:
        with Deadline(answers[0].solver.budget.seconds):
            return _joint_errors(parts)
    except (BudgetError, UnreliableError, QueryError):
        raise NoIntervalError("working it out is beyond reach, or would pass the budget") from None


def _joint_errors(parts: list[_AnswerPart]) -> LinearErrors:
    """The parts' slopes are made to refer to the same z, so that what they share can cancel."""
    if all(part.has_derivatives for part in parts):
        influences, variances = zip(*[part.derivatives() for part in parts])
        sizes = {key: array.shape[1] for by_key in influences for key, array in by_key.items()}
        rows = []
        for by_key, part in zip(influences, parts):
            count = len(part.values)
            blocks = [by_key.get(key, np.zeros((count, size))) for key, size in sizes.items()]
            rows.append(np.hstack([np.zeros((count, 0)), *blocks]))
        slopes = np.concatenate(rows)
    else:
        replicates = Replicates(source for part in parts for source in part.sources.values())
        by_part, variances = zip(*[part.along(replicates) for part in parts])
        slopes = np.concatenate(by_part)
    if not np.isfinite(slopes).all():
        raise UnreliableError("")
    # The error of a simulation counts too, since the interval is to hold the truth.
    stderrs = np.concatenate([part.quantities.stderrs for part in parts])
    stretches = np.hstack([part.stretches for part in parts])
    return LinearErrors(slopes, np.concatenate(variances) + stderrs**2, stretches)


class _AnswerPart:
    """Some numbers of an answer that have the same findings."""

    def __init__(self, answered: Answered, quantities: Quantities, sources: Sources) -> None:
        self._solver, self._answer, self._rows = answered.solver, answered.answer, sources.rows
        self.quantities, self.values = quantities, quantities.values
        self.stretches = np.ones((2, len(self.values)))
        query, network = quantities.query, quantities.query.network
        self.sources: dict[int, ErrorSource] = sources.above(
            network, asked_nodes(query), query.evidence
        )
        has_formulas = any(source.is_formula for source in self.sources.values())
        self._is_from_tables = self._answer.is_from_tables and not has_formulas
        has_many = query.kind == "marginals" and len(self.values) > _MOST_PASSES
        self.has_derivatives = not self.sources or (self._is_from_tables and not has_many)

    def derivatives(self) -> tuple[dict[str, Floats], Floats]:
        """The numbers' derivatives by each variable's z and by the shared z, and other
        variances.
        """
        influences: dict[str, Floats] = {}
        if not self.sources:
            return influences, np.zeros(len(self.values))
        with self._deadline():
            slopes = slopes_of(self._solver, self.quantities.query, self.sources, self._rows)
        for node, gradients in slopes.by_node.items():
            source = self.sources[node]
            for key, root in zip((source.name, SHARED), source.covariance):
                if root:
                    influences[key] = influences.get(key, 0) + root.influences(gradients)
        return influences, slopes.within_ranges

    def along(self, replicates: Replicates) -> tuple[Floats, Floats]:
        """The slopes along each replicate, and the numbers' own variances."""
        if self.has_derivatives:
            influences, variances = self.derivatives()
            return replicates.projected(influences, len(self.values)), variances
        if self._is_from_tables:
            return self._posteriors_along(replicates), np.zeros(len(self.values))
        from bnq.analysis.uncertainty.responses import Responses

        responses = Responses(
            self._solver, self.quantities, self._answer, self.sources, replicates, self._rows
        )
        self.stretches = responses.stretches
        return responses.slopes, responses.variances

    def _posteriors_along(self, replicates: Replicates) -> Floats:
        """The slopes of many posteriors, from one batch with a row for each replicate."""
        query, cells = self.quantities.query, np.arange(replicates.count)[None]
        network = replicates.in_one_graph(query.network, self.sources)
        switch, budget = len(network.graph.sizes) - 1, self._solver.budget
        batch = Batch(
            network, [switch], budget, cells.size, evidence=query.evidence, targets=query.targets
        )
        cells = cells.astype(batch.empty.dtype)
        if batch.seconds_per_row(cells) * cells.size > _LONGEST:
            raise NoIntervalError("so many posteriors would take long; ask for one variable")
        with self._deadline():
            return replicates.influences(np.concatenate(batch.posteriors(cells)[0]), SMALL_STEP)

    def _deadline(self) -> Deadline:
        """A sampler was perhaps chosen because exact work on this network would never end."""
        return Deadline(None if self._answer.exact else _LONGEST)
