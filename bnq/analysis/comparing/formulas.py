"""A normal form for formulas, in which most spellings of one formula are equal.

Arithmetic becomes a sum of products, with brackets multiplied out and like terms collected.
Logic goes into negation normal form. Every step is an identity, so formulas with equal forms are
equal. The converse cannot be had in general: exp(a + b) and exp(a) * exp(b) keep different forms.

Each random term is a draw of its own, so none is ever copied or collected. Normal noise is the
exception, since a sum of independent normal terms is one normal term.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import fsum, hypot
from typing import NamedTuple

import numpy as np

from bnq.analysis.comparing.rounding import are_same_numbers
from bnq.model.formulas.expression import COMPARISONS, RANDOM_TERMS, Expression

_MOST_TERMS = 2000  # that multiplying out one pair of brackets may give
_HIGHEST_POWER = 6
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}


class NormalForm(NamedTuple):
    """The numbers stand apart from the text, so that they can be compared up to rounding."""

    text: str
    numbers: tuple[float, ...] = ()
    is_random: bool = False

    def matches(self, other: NormalForm) -> bool:
        return self.text == other.text and are_same_numbers(self.numbers, other.numbers)


class _Monomial(NamedTuple):
    """One term of a sum: a coefficient times some factors, which are sorted."""

    factors: tuple[NormalForm, ...]
    coefficient: float


_Sum = list[_Monomial]
_NOISE = NormalForm("noise", (), True)  # a standard normal term


class NormalForms:
    """Gives the normal forms of one network's formulas. `states_of` gives a variable's states."""

    def __init__(self, states_of: Callable[[str], Sequence[str]]) -> None:
        self._states_of = states_of

    def of(self, formula: Expression) -> NormalForm:
        return _as_form(self._sum(formula))

    def _sum(self, formula: Expression) -> _Sum:
        """The formula as a sum of products. What cannot be multiplied out becomes one factor."""
        operation, arguments, value, _ = formula
        if formula.is_constant:
            return _collected([_Monomial((), float(value))])
        if formula.is_condition:
            return _as_sum(self._condition(formula, True))
        if operation == "if" and arguments[0].is_condition:
            holds, fails = (self._condition(arguments[0], truth) for truth in (True, False))
            first, second = map(self.of, arguments[1:])
            # if(c, a, b) is if(not c, b, a), so the spelling that sorts first is taken.
            return _as_sum(_application("if", min([holds, first, second], [fails, second, first])))
        parts = list(map(self._sum, arguments))
        if operation == "+":
            return _collected(term for part in parts for term in part)
        if operation == "-":
            return _scaled(parts[0], -1)
        if operation == "*":
            return _product(parts)
        if operation == "/":
            if arguments[1].is_constant and arguments[1].value:
                return _scaled(parts[0], 1 / arguments[1].value)
            return _product([parts[0], _as_sum(_application("inverse", [_as_form(parts[1])]))])
        if operation == "normal":  # normal(mean, sd) is mean + sd * noise.
            return _collected([*parts[0], *_product([parts[1], _as_sum(_NOISE)])])
        is_power = operation == "^" and arguments[1].is_constant and not _is_random(parts[0])
        if is_power and arguments[1].value in range(1, _HIGHEST_POWER + 1):
            return _product([parts[0]] * int(arguments[1].value))
        forms = list(map(_as_form, parts))
        if operation in ("min", "max"):
            forms.sort()
        if isinstance(value, np.ndarray):
            forms.append(NormalForm(str(value.shape), tuple(value.ravel().tolist())))
        name = repr(value) if operation in ("variable", "state") else operation
        call = _application(name, forms)
        return _as_sum(call._replace(is_random=call.is_random or operation in RANDOM_TERMS))

    def _condition(self, condition: Expression, truth: bool) -> NormalForm:
        """The condition if `truth`, and otherwise its negation."""
        operation, arguments, value, _ = condition
        if operation == "not":
            return self._condition(arguments[0], not truth)
        if operation == "finding":
            name, operator, states = value
            is_within, all_states = (operator != "!=") == truth, set(self._states_of(name))
            if not is_within and all_states.issuperset(states):
                is_within, states = True, all_states.difference(states)
            return NormalForm(f"{name!r} {'in' if is_within else 'not in'} {sorted(states)}")
        if operation in COMPARISONS:
            return self._comparison(operation if truth else _OPPOSITE[operation], *arguments)
        if not condition.is_condition:
            return _application(str(truth), [self.of(condition)])
        operands = _operands(condition)
        if len(operands) == 1 and operation != "atleast":
            return self._condition(operands[0], truth)
        # "and" and "or" are cases of "at least k of n". That fails if at least n - k + 1 fail.
        needed = {"or": 1, "and": len(operands)}.get(operation, value)
        forms = sorted(self._condition(operand, truth) for operand in operands)
        return _application(f"atleast {needed if truth else len(operands) - needed + 1}", forms)

    def _comparison(self, operation: str, left: Expression, right: Expression) -> NormalForm:
        """The comparison with 0 on the right, scaled so that its first variable term has a 1."""
        difference = _collected([*self._sum(left), *_scaled(self._sum(right), -1)])
        leading = next((term.coefficient for term in difference if term.factors), 1.0)
        operation = operation if leading > 0 else _MIRRORED[operation]
        return _application(operation, [_as_form(_scaled(difference, 1 / leading))])


def _operands(condition: Expression) -> list[Expression]:
    """The operands with nested ones of the same operation flattened: `a or (b or c)` has three."""
    operands = []
    for operand in condition.arguments:
        if operand.operation == condition.operation != "atleast":
            operands += _operands(operand)
        else:
            operands.append(operand)
    return operands


def _application(name: str, arguments: Sequence[NormalForm]) -> NormalForm:
    """The form of a function or an operator that is applied to some arguments."""
    return NormalForm(
        f"{name}({', '.join(form.text for form in arguments)})",
        tuple([number for form in arguments for number in form.numbers]),
        any(form.is_random for form in arguments),
    )


def _as_sum(form: NormalForm) -> _Sum:
    return [_Monomial((form,), 1.0)]


def _as_form(terms: _Sum) -> NormalForm:
    return _application(
        "+",
        [
            _application("*", [NormalForm("#", (coefficient,)), *factors])
            for factors, coefficient in terms
        ],
    )


def _bracketed(terms: _Sum) -> _Sum:
    """The sum as a single factor, which will not be multiplied out."""
    return _as_sum(_as_form(terms)) if len(terms) > 1 else terms


def _is_random(terms: _Sum) -> bool:
    return any(factor.is_random for term in terms for factor in term.factors)


def _scaled(terms: _Sum, multiplier: float) -> _Sum:
    return _collected(
        _Monomial(factors, coefficient * multiplier) for factors, coefficient in terms
    )


def _collected(terms: Iterable[_Monomial]) -> _Sum:
    """The sum with like terms added up. Random terms stay apart, but for normal noise."""
    coefficients: dict[tuple[NormalForm, ...], list[float]] = {}
    for factors, coefficient in terms:
        coefficients.setdefault(factors, []).append(coefficient)
    collected = []
    for factors, like_coefficients in coefficients.items():
        draws = [factor for factor in factors if factor.is_random]
        if draws == [_NOISE]:
            like_coefficients = [hypot(*like_coefficients)]
        elif not draws and np.isfinite(like_coefficients).all():
            like_coefficients = [fsum(like_coefficients)]
        collected += [
            _Monomial(factors, coefficient) for coefficient in like_coefficients if coefficient != 0
        ]
    return sorted(collected)


def _product(parts: Sequence[_Sum]) -> _Sum:
    """The product of some sums, multiplied out unless that would copy a random term."""
    product = [_Monomial((), 1.0)]
    for part in parts:
        copies_draw = (_is_random(product) and len(part) > 1) or (
            _is_random(part) and len(product) > 1
        )
        if copies_draw or len(product) * len(part) > _MOST_TERMS:
            product, part = _bracketed(product), _bracketed(part)
        product = _collected(
            _Monomial(
                tuple(sorted(left.factors + right.factors)), left.coefficient * right.coefficient
            )
            for left in product
            for right in part
        )
    return product
