"""The target below its parents: as a table if that is small, and otherwise by its log odds.

Twelve parents of 24 ranges would need 10^16 rows. Their effects add up, so a formula needs only a
term for each range: `Status_log_odds = 1.2 + 0.31 * (Income>=80) - 0.9 * (Records=yes) + ...`.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bnq.learning.classifier.gaps import unused_name
from bnq.learning.classifier.shifts import DRAWS, Shift
from bnq.model.dates import Date
from bnq.model.distributions.formula import Formula
from bnq.model.distributions.gate import Gate, Label
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import Expression, applied, number
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.scales import Scale
from bnq.model.variables import Variable

MOST_ENTRIES = 1 << 14  # of the target's table
_DECIMALS = 5


class LogOddsEffect(NamedTuple):
    """What some features add to the log odds of each state of the target against the first."""

    values: Floats  # an axis for each of `cells`, and then one for the other states of the target
    draws: Floats  # of their errors, on a further first axis
    cells: dict[int, Integers]  # for each of the features, the cell of each of its states

    def as_shift(self, goal: int) -> Shift:
        return Shift(self.draws, self.cells | {goal: np.arange(-1, self.values.shape[-1])})


def as_table(
    effects: Sequence[LogOddsEffect], parents: Sequence[int], sizes: Sequence[int]
) -> Floats:
    """The target's table, from the effects on its log odds. `sizes` are those of the parents."""
    states = dict(zip(parents, np.indices(sizes).reshape(len(sizes), prod(sizes))))
    log_odds = np.zeros((prod(sizes), effects[0].values.shape[-1] + 1))
    for values, _, cells in effects:
        log_odds[:, 1:] += values[tuple([cells[node][states[node]] for node in cells])]
    return np.reshape(softmax(log_odds, 1), (*sizes, -1))


def as_formulas(
    effects: Sequence[LogOddsEffect],
    variables: Sequence[Variable],
    owners: Sequence[Integers],
    goal: int,
    required: Sequence[int],
) -> tuple[Variable, list[Variable]]:
    """The target as a gate, and the formulas above it. The `required` parents stay its own too."""
    target, names = variables[goal], [variable.name for variable in variables]
    terms = [term for effect in effects for term in _terms(effect, variables, owners)]
    # The first term is the intercept, and takes in the other terms that hold in every case.
    constants = [term for term in terms if not term.conditions]
    values = np.sum([term.values for term in constants], 0)
    draws = np.sum([term.draws for term in constants], 0)
    terms = [_ConditionalEffect([], values, draws), *[term for term in terms if term.conditions]]
    formulas = []
    for place, state in enumerate(target.states[1:]):
        suffix = f"_{state}" if state.isidentifier() else f"_{place + 1}"
        names.append(unused_name(f"{target.name}_log_odds{suffix}", names))
        formulas.append(_log_odds_variable(names[-1], terms, place))
    log_odds = [Expression("variable", (), variable.name) for variable in formulas]
    if len(log_odds) == 1:
        conditions = [_bernoulli_event(applied("logistic", log_odds[0]))]
    else:
        formulas.append(
            _formula_variable(unused_name(f"{target.name}_state", names), _state_formula(log_odds))
        )
        conditions = [
            Expression("finding", (), (formulas[-1].name, "=", (str(state),)))
            for state in range(1, len(target.states))
        ]
    certain = np.eye(len(target.states))
    labels = [Label("", condition) for condition in (*conditions, None)]
    gate = Gate(labels, [*certain[1:], certain[0]])
    parents = (formulas[-1].name, *[names[node] for node in required])
    return target._replace(parents=parents, distribution=gate), formulas


class _ConditionalEffect(NamedTuple):
    """A term of the formula, which counts in the cases where all its conditions hold."""

    conditions: list[Expression]
    values: Floats
    draws: Floats


def _terms(
    effect: LogOddsEffect, variables: Sequence[Variable], owners: Sequence[Integers]
) -> list[_ConditionalEffect]:
    """A number's terms are the steps from range to range. Names are set against the first one."""
    stacked = np.concatenate([effect.values[None], effect.draws])
    conditions: list[list[list[Expression]]] = []
    for axis, (node, cells) in enumerate(effect.cells.items(), 1):
        variable, cells = variables[node], cells[owners[node]]
        if variable.scale and variable.scale.ranges:
            firsts = np.flatnonzero(np.diff(cells, prepend=-1))
            stacked = np.diff(stacked.take(cells[firsts], axis), axis=axis, prepend=0)
            tests = [_is_in_or_above(variable.name, variable.scale, state) for state in firsts[1:]]
        else:
            first = stacked.take([0], axis)
            stacked = np.concatenate([first, np.delete(stacked, 0, axis) - first], axis)
            tests = [_is_among(variable, cells == cell) for cell in range(1, cells.max() + 1)]
        conditions.append([[], *[[test] for test in tests]])
    return [
        _ConditionalEffect(
            [test for options, index in zip(conditions, cell) for test in options[index]],
            stacked[(0, *cell)],
            stacked[(slice(1, None), *cell)],
        )
        for cell in np.ndindex(stacked.shape[1:-1])
    ]


def _is_in_or_above(name: str, scale: Scale, state: int) -> Expression:
    """The condition that a number is in this range or a later one."""
    edge = scale.ranges[state]
    comparison = ">" if scale.ranges[state - 1] == edge else ">="  # A point holds its own edge.
    threshold = Expression("number", (), Date(edge)) if scale.has_dates else _signed_number(edge)
    return applied(comparison, Expression("variable", (), name), threshold)


def _is_among(variable: Variable, is_chosen: Integers) -> Expression:
    states = tuple([variable.states[state] for state in np.flatnonzero(is_chosen)])
    return Expression("finding", (), (variable.name, "in" if states[1:] else "=", states))


def _signed_number(value: float) -> Expression:
    """As it is read from a file, so that the formula's numbers are the same after saving."""
    return applied("-", number(-value)) if value < 0 else number(abs(value))


def _log_odds_variable(name: str, terms: list[_ConditionalEffect], place: int) -> Variable:
    """The sum of the terms for the state at `place`, with draws of its numbers' errors."""
    parts, errors = [], {}
    for conditions, values, draws in terms:
        size = part = number(abs(round(values[place], _DECIMALS)))
        if conditions:
            condition = applied("and", *conditions) if conditions[1:] else conditions[0]
            part = applied("*", size, condition)
        is_negative = values[place] < 0
        parts.append(applied("-", part) if is_negative else part)
        errors[id(size)] = -draws[:, place] if is_negative else draws[:, place]
    formula = applied("+", *parts)
    numbers = [part for part in formula.walk() if part.operation == "number"]
    replicates = np.column_stack([errors.get(id(part), np.zeros(DRAWS)) for part in numbers])
    statistics = FitStatistics(replicates=replicates.astype(np.float16))
    return _formula_variable(name, formula).with_statistics(statistics)


def _state_formula(log_odds: list[Expression]) -> Expression:
    """The number of the target's state, found by drawing whether it lies in each half in turn."""
    odds = [number(1), *[applied("exp", part) for part in log_odds]]

    def total(states: range) -> Expression:
        return applied("+", *[odds[state] for state in states]) if states[1:] else odds[states[0]]

    def drawn_among(states: range) -> Expression:
        if len(states) == 1:
            return number(states[0])
        lower, upper = states[: len(states) // 2], states[len(states) // 2 :]
        is_lower = _bernoulli_event(applied("/", total(lower), total(states)))
        return applied("if", is_lower, drawn_among(lower), drawn_among(upper))

    return drawn_among(range(len(odds)))


def _bernoulli_event(chance: Expression) -> Expression:
    return applied("=", applied("bernoulli", chance), number(1))


def _formula_variable(name: str, formula: Expression) -> Variable:
    return Variable(name, (), formula.names(), scale=Scale(), distribution=Formula(formula))
