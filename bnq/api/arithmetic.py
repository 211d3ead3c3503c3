"""Answering arithmetic on queries, with the errors and the intervals of its parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from statistics import NormalDist
from typing import Any

import numpy as np

from bnq.analysis.uncertainty.intervals import Answered, LinearErrors, errors_of, moved
from bnq.analysis.uncertainty.sources import NoIntervalError, Sources
from bnq.errors import QueryError, UnreliableError, note
from bnq.model.factors import Floats
from bnq.model.formulas.expression import COMPARISONS, OPERATIONS, Expression
from bnq.query.answers import Answer, Arithmetic, DataIntervals, Sampling
from bnq.query.parser import NotationError

_ROUNDING = 1e-9  # numbers whose ratio is this near to 1 are equal
_CANCELLED = 1e-13  # of the largest part: what may be left of a difference that is really 0
_CLEAR = 4.0  # standard errors, within which two estimates cannot be told apart
_DRAWS, _TAIL = 2000, 0.025


def combined(
    text: str,
    formula: Expression,
    ask: Callable[[str, int], Answered],
    sources: Sources | None,
) -> Arithmetic:
    """`ask` answers a part. It is told the part's number, so that each can have its own seed."""
    parts = {name: ask(name, count) for count, name in enumerate(formula.names())}
    for part in formula.walk():
        if part.operation == "variable" and not parts[part.value].answer.is_one_number:
            cause = "Arithmetic needs one number from each query. Name a state, as in P(X=x | Y=y)."
            raise NotationError(cause, text, part.position)
    answers = [part.answer for part in parts.values()]
    values, stderrs = np.array([answer.estimates()[0] for answer in answers]).T
    calculator = _Calculator(list(parts), values, stderrs)
    if not np.isfinite(value := calculator.value(formula)):
        shown = ", ".join(f"{name} is {value:.6g}" for name, value in zip(parts, values))
        raise QueryError(f"This comes to no number, since {shown[:400]}.")
    samplings = [answer.sampling for answer in answers if answer.sampling]
    result = Arithmetic(
        text.strip(),
        answers,
        None if formula.is_condition else value,
        bool(value) if formula.is_condition else None,
    )
    if samplings:
        result.sampling = Sampling.combined(samplings, samplings[0].seed)
        result.stderr = None if formula.is_condition else calculator.stderr(formula)
    if formula.operation in COMPARISONS:
        result.sides = (
            calculator.value(formula.arguments[0]),
            calculator.value(formula.arguments[1]),
        )
    if sources:
        result.interval_finder = partial(_interval, formula, calculator, [*parts.values()], sources)
    return result


def _interval(
    formula: Expression, calculator: _Calculator, parts: list[Answered], sources: Sources, _: Answer
) -> DataIntervals:
    """The 95% interval from the data, by Monte Carlo on the parts' joint errors."""
    try:
        errors = errors_of(parts, sources)
    except NoIntervalError as error:
        return DataIntervals(why_none=error.args[0])
    if errors is None:
        return DataIntervals()
    value, are_chances = calculator.value(formula), [part.answer.holds_chances for part in parts]
    outcomes = calculator.as_cases_vary(formula, errors, are_chances)
    if formula.is_condition:
        if np.mean(outcomes != value) > _TAIL:
            note("The cases do not settle this comparison. More of them could turn it round.")
        return DataIntervals()
    if np.isnan(outcomes).mean() > _TAIL / 2:
        return DataIntervals(why_none="with other cases it could well come to no number")
    ordered = np.sort(outcomes[~np.isnan(outcomes)])
    count = round(_TAIL * len(ordered))
    low, high = ((ordered[[count - 1, -count - 1]] + ordered[[count, -count]]) / 2).tolist()
    if not np.isfinite([low, high]).all():
        return DataIntervals(why_none="the cases put no bound on it")
    return DataIntervals([(min(low, value), max(high, value))])


class _Calculator:
    """Evaluates a formula on the values of its queries, and carries their errors through it."""

    def __init__(self, names: list[str], values: Floats, stderrs: Floats) -> None:
        self._names, self._values, self._stderrs = names, values, stderrs

    def value(self, formula: Expression) -> float:
        return float(self._value_at(formula, self._values))

    def stderr(self, formula: Expression) -> float:
        """The standard error by the delta method. The parts were simulated independently."""
        return float(np.linalg.norm(self._sensitivities(formula, self._stderrs)))

    def as_cases_vary(
        self, formula: Expression, errors: LinearErrors, are_chances: list[bool]
    ) -> Floats:
        """The formula, at many draws of the parts from within their own intervals.

        So a ratio gets a lopsided interval, and one part alone gets just its own.
        """
        sds = np.maximum(errors.sds, 1e-300)
        covariance = errors.slopes @ errors.slopes.T + np.diag(errors.variances)
        variances, axes = np.linalg.eigh(covariance / sds / sds[:, None])
        root = axes * np.sqrt(variances.clip(0))
        # The draws are evenly spaced along the direction that moves the formula most.
        steepest = (
            np.nan_to_num(self._sensitivities(formula, sds / 1000, ignores_simulation_error=True))
            @ root
        )
        rotation = np.linalg.qr(np.c_[steepest, np.eye(len(sds))])[0]
        normals = root @ rotation @ _standard_normals(len(sds))
        normals *= np.where(normals < 0, *errors.stretches[:, :, None])
        draws = list(map(moved, self._values, sds, normals, are_chances))
        return np.broadcast_to(
            self._value_at(formula, draws, ignores_simulation_error=True), _DRAWS
        )

    def _sensitivities(
        self, formula: Expression, steps: Floats, ignores_simulation_error: bool = False
    ) -> Floats:
        """How far the formula moves when each part in turn moves by its step."""
        # A central difference over a hundredth of each step is scaled up to the whole step.
        nudges, values = np.diag(steps) / 100, self._values[:, None]
        above, below = (
            self._value_at(formula, values + s * nudges, ignores_simulation_error) for s in (1, -1)
        )
        return np.broadcast_to(50 * (above - below), len(steps))

    def _value_at(
        self, formula: Expression, values: Any, ignores_simulation_error: bool = False
    ) -> Any:
        with np.errstate(all="ignore"):
            return self._evaluated(
                formula, dict(zip(self._names, values)), ignores_simulation_error
            )

    def _evaluated(
        self, formula: Expression, parts: Mapping[str, Any], ignores_simulation_error: bool
    ) -> Any:
        operation, arguments, value, _ = formula
        if operation in ("number", "variable"):
            return parts[value] if operation == "variable" else value
        operands = [
            self._evaluated(argument, parts, ignores_simulation_error) for argument in arguments
        ]
        if operation in OPERATIONS:
            return OPERATIONS[operation](*operands)
        if operation == "if":
            return np.where(np.isnan(operands[0]), np.nan, np.where(*operands))
        if operation in COMPARISONS:
            holds = self._compared(formula, operands[0], operands[1], ignores_simulation_error)
        else:
            # The other operations count their true operands, as `at least k` does.
            needed = {"and": len(operands), "or": 1, "not": 1}.get(operation, value)
            holds = (reduce(np.add, operands) >= needed) != (operation == "not")
        return np.where(reduce(np.logical_or, map(np.isnan, operands)), np.nan, holds)

    def _compared(
        self, formula: Expression, left: Any, right: Any, ignores_simulation_error: bool
    ) -> Any:
        """Numbers are equal if only rounding, or the error of a simulation, lies between them."""
        tolerance = _ROUNDING * np.minimum(abs(left), abs(right))
        tolerance = tolerance + _CANCELLED * abs(self._values).max()
        if self._stderrs.any() and not ignores_simulation_error:
            first, second = formula.arguments
            difference = Expression("+", (first, Expression("-", (second,))))
            stderr = float(np.linalg.norm(self._sensitivities(difference, self._stderrs, True)))
            if formula.operation in ("=", "!="):
                tolerance = tolerance + _CLEAR * stderr
            elif np.all(abs(left - right) < _CLEAR * stderr):
                raise UnreliableError(
                    f"This is too close to call: its sides are {np.mean(left):.6g} and "
                    f"{np.mean(right):.6g}, and their difference has a standard error of "
                    f"{stderr:.2g}.",
                    "Ask for a smaller error with {precision}.",
                )
        is_same = abs(left - right) <= tolerance
        return COMPARISONS[formula.operation](np.where(is_same, right, left), right)


@cache
def _standard_normals(count: int) -> Floats:
    """Each of the rows holds the same evenly spaced quantiles, in an order of its own."""
    quantiles = list(map(NormalDist().inv_cdf, (np.arange(_DRAWS) + 0.5) / _DRAWS))
    return np.random.default_rng(0).permuted(np.tile(quantiles, (count, 1)), axis=1)
