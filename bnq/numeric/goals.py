"""What can be asked of a formula's distribution, and how precise each answer must be by default."""

from __future__ import annotations

from math import inf, isfinite, log, sqrt
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnq.model.factors import Floats
from bnq.model.formulas.expression import Expression
from bnq.model.programs import outcomes
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import LinearForm
from bnq.model.scales import Scale
from bnq.numeric.gaussian import NormalOutcome
from bnq.numeric.histograms import histogram_rows, normal_rows
from bnq.query.answers import Summary

# A probability's standard error may be at most this much, and at most this share of it.
_ABSOLUTE, _RELATIVE = 0.003, 0.03
_SMALL_ROW = 0.01  # a rarer row of a table may have as large an error as one of this probability
_RARE = 0.05  # for an event that is rarer, it can pay to search for its samples
# A mean's standard error may be at most these shares of the standard deviation and of the mean.
_OF_SD, _OF_MEAN = 0.01, 0.005
_NEAR_ZERO = 0.2  # a mean counts as at least this share of the mean absolute value
_MEDIAN_AND_ONE_SD = (0.16, 0.5, 0.84)  # the levels at which a normal distribution has those
SUMMARY_LEVELS = (0.05, 0.5, 0.95)


class FormulaDistribution(Protocol):
    """The distribution of one formula. Each estimate comes with its standard error."""

    def moments(self) -> tuple[float, float, float]:
        """The mean, the standard deviation, and the standard error of the mean."""

    def probability(self) -> tuple[float, float]:
        """The probability that it holds, if it is a condition."""

    def chances(self, cuts: Floats) -> tuple[Floats, Floats]:
        """The chances below the first cut, between each two, and from the last one up."""

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        """The least values at or below which these shares lie."""

    def weighted_values(self) -> tuple[Floats, Floats]:
        """Some values and their weights, as a rough picture of the whole."""


class ExactOutcome(NamedTuple):
    """The `FormulaDistribution` of one output of an exact run."""

    cases: BranchCases
    form: LinearForm

    def moments(self) -> tuple[float, float, float]:
        (mean,), (variance,) = outcomes.means_and_variances(self.cases, self.form)
        return float(mean), sqrt(variance), 0.0

    def probability(self) -> tuple[float, float]:
        return min(float(self.cases.totals(self.form.constant)[0]), 1.0), 0.0

    def log_probability(self) -> float:
        """ln of the `probability`, even where that is too small for a float."""
        log_weights = self.cases.log_weights
        with np.errstate(divide="ignore"):
            of_event = np.logaddexp.reduce(log_weights + np.log(self.form.constant))
        return float(of_event - np.logaddexp.reduce(log_weights))

    def chances(self, cuts: Floats) -> tuple[Floats, Floats]:
        return outcomes.chances(self.cases, self.form, cuts)[0].clip(max=1), np.zeros(len(cuts) + 1)

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        return outcomes.quantiles(self.cases, self.form, levels), np.zeros(len(levels))

    def weighted_values(self) -> tuple[Floats, Floats]:
        return outcomes.weighted_values(self.cases, self.form)


class Result(NamedTuple):
    """Some numbers, with their standard errors and the largest errors that are good enough."""

    values: Floats
    errors: Floats
    allowed: Floats
    extra: Any = None  # each kind of goal says what it puts here


class Goal:
    """Something to find out about a formula's posterior distribution."""

    def __init__(self, formula: Expression) -> None:
        self.formula = formula

    def read(self, outcome: FormulaDistribution) -> Result:
        raise NotImplementedError

    def importance(self, values: Floats, result: Result) -> Any:
        """ln of how much samples with these values matter, or None if all matter alike.

        A simulation can then draw more of the samples that matter, by importance sampling.
        """
        return None


class Chance(Goal):
    """The probability of a condition. A formula from 0 to 1 counts as one that holds that often.

    The result's `extra` is the probability's logarithm.
    """

    def read(self, outcome: FormulaDistribution) -> Result:
        p, error = outcome.probability()
        log_p = log(p) if p else -inf
        if p < 1e-300 and isinstance(outcome, ExactOutcome):
            log_p = outcome.log_probability()
        allowed = min(_ABSOLUTE, _RELATIVE * p)
        return Result(np.array([p]), np.array([error]), np.array([allowed]), log_p)

    def importance(self, values: Floats, result: Result) -> Any:
        return np.log(values) if result.values[0] < _RARE else None


class HistogramCells(Goal):
    """The chances below the first cut, between each two, and from the last one up."""

    def __init__(self, formula: Expression, cuts: Floats) -> None:
        self.formula, self._cuts = formula, cuts

    def read(self, outcome: FormulaDistribution) -> Result:
        return _table_result(*outcome.chances(self._cuts))


def states_goal(formula: Expression, count: int) -> HistogramCells:
    """The chance of each index from 0 up to `count`, for a formula that gives a state's index."""
    return HistogramCells(formula, np.arange(0.5, count - 1, dtype=float))


def _table_result(p: Floats, errors: Floats, extra: Any = None) -> Result:
    return Result(p, errors, np.minimum(_ABSOLUTE, _RELATIVE * np.maximum(p, _SMALL_ROW)), extra)


class Mean(Goal):
    """The mean. The result's `extra` is the standard deviation.

    Either is infinite or NaN if it does not exist.
    """

    def read(self, outcome: FormulaDistribution) -> Result:
        mean, sd, error = outcome.moments()
        allowed = 0.0
        if error and isfinite(mean):
            values, weights = outcome.weighted_values()
            size = max(abs(mean), _NEAR_ZERO * float(weights @ abs(values)))
            allowed = min(_OF_SD * sd, _OF_MEAN * size)
        return Result(np.array([mean]), np.array([error]), np.array([allowed]), sd)

    def importance(self, values: Floats, result: Result) -> Any:
        (mean,), (allowed,) = result.values, result.allowed
        return np.log(abs(values - (mean if isfinite(mean) else 0)) + allowed)


class QuantileGoal(Goal):
    """The value at or below which the share `level` of the distribution lies."""

    def __init__(self, formula: Expression, level: float) -> None:
        self.formula, self._level = formula, level

    def read(self, outcome: FormulaDistribution) -> Result:
        values, errors = outcome.quantiles(np.array([self._level]))
        if not errors[0]:
            return Result(values, errors, errors)
        (low, median, high), _ = outcome.quantiles(np.array(_MEDIAN_AND_ONE_SD))
        return Result(values, errors, _OF_MEAN * np.maximum(abs(values - median), high - low))

    def importance(self, values: Floats, result: Result) -> Any:
        if _RARE < self._level < 1 - _RARE:
            return None
        return np.log(values >= result.values if self._level > 0.5 else values <= result.values)


class Histogram(Goal):
    """Rows that follow the distribution, or else the states of a scale.

    Its `extra` holds the rows' names, a `Summary`, and the chance of lying outside the scale.
    """

    def __init__(self, formula: Expression, scale: Scale, is_discrete: bool) -> None:
        self.formula, self._scale, self._is_discrete = formula, scale, is_discrete

    def read(self, outcome: FormulaDistribution) -> Result:
        mean, sd, error = outcome.moments()
        points, errors = outcome.quantiles(np.array(SUMMARY_LEVELS))
        quantiles = zip(SUMMARY_LEVELS, points.tolist())
        summary = Summary(
            mean if isfinite(mean) else None,
            sd if isfinite(sd) else None,
            {level: point for level, point in quantiles if isfinite(point)},
            error if isfinite(mean) else None,
            dict(zip(SUMMARY_LEVELS, errors.tolist())),
        )
        if self._scale.size:
            return self._over_states(outcome, summary)
        if isinstance(outcome, NormalOutcome):
            cuts, names = normal_rows(mean, sd, self._scale)
        else:
            cuts, names = histogram_rows(*outcome.weighted_values(), self._scale, self._is_discrete)
        p, errors = outcome.chances(cuts)
        kept = np.flatnonzero(p != 0)
        summary = summary._replace(cuts=cuts[kept[1:] - 1].tolist())
        return _table_result(
            p[kept], errors[kept], ([names[row] for row in kept.tolist()], summary, 0.0)
        )

    def _over_states(self, outcome: FormulaDistribution, summary: Summary) -> Result:
        cuts, states, _ = self._scale.cells()
        p, errors = (column[states.argsort()] for column in outcome.chances(cuts))
        cuts, _, is_inside = self._scale.cells(with_outside=True)
        by_cell, _ = outcome.chances(cuts)
        return _table_result(p, errors, (None, summary, float(by_cell[~is_inside].sum())))


def shortfall(result: Result, precision: float | None) -> float:
    """The largest ratio of a standard error to what is allowed."""
    if not np.isfinite(result.values).all():
        return inf
    allowed = result.allowed if precision is None else precision
    with np.errstate(all="ignore"):
        return float(np.where(result.errors > 0, result.errors / allowed, 0).max())
