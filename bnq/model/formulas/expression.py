"""A condition or a formula as a tree, and the operations that it may hold. It is data, not code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}
LOGIC = ("and", "or", "not", "atleast")
# Each function's fewest and most arguments.
FUNCTIONS = dict.fromkeys(("abs", "exp", "log", "log10", "sqrt", "round", "floor"), (1, 1.0))
FUNCTIONS |= {"min": (1, inf), "max": (1, inf), "if": (3, 3), "logistic": (1, 1), "sum": (2, 2)}
# Each random term's arguments, as a message shows them.
RANDOM_TERMS = {
    "normal": "mean, sd",
    "lognormal": "mu, sigma",
    "uniform": "low, high",
    "triangular": "low, mode, high",
    "pert": "low, mode, high",
    "exponential": "rate",
    "pareto": "shape, scale",
    "student": "df, centre, scale",
    "gamma": "shape, scale",
    "weibull": "shape, scale",
    "beta": "a, b",
    "truncnormal": "mean, sd, low, high",
    "bernoulli": "p",
    "binomial": "n, p",
    "poisson": "mean",
    "negbinomial": "mean, shape",
    "wholenormal": "mean, sd",
}
COUNTS = ("bernoulli", "binomial", "poisson", "negbinomial", "wholenormal")
_ALWAYS_DISCRETE = (*COUNTS, "round", "floor", "table", "index")
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: reduce(np.add, terms),
    "*": lambda *terms: reduce(np.multiply, terms),
    "min": lambda *terms: reduce(np.minimum, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
    "round": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),  # halves go away from 0
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "-": np.negative,
    "/": np.divide,
    "^": np.power,
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log10", "sqrt", "floor")},
}
ROUNDING = 1e-14  # numbers whose ratio is this near to 1 are equal, as 0.1 + 0.2 and 0.3 are


# A "smooth" number has a density, and a "mixed" one may have single values of positive probability.
Nature = Literal["discrete", "smooth", "mixed"]


class FormulaError(Exception):
    """A condition or a formula is at fault. `row` is the label at fault, if one is."""

    def __init__(self, message: str, row: int | None = None) -> None:
        self.message, self.row = message, row


class Expression(NamedTuple):
    """An operation and its arguments. What `value` holds depends on the operation:

    - "variable": its name.
    - "finding": the variable's name, then "=", "!=" or "in", then some states.
    - "table": an array with an axis for each argument. Those are "state"s, with variables' names.
    - "index": an array, of which its one argument picks an entry, or else the last one.
    - "register": the place in a program that holds its value.
    - "atleast": how many of `arguments` must hold.
    - any other: the number that it comes to, if it is constant. "-" has one argument.
    """

    operation: str
    arguments: tuple[Expression, ...] = ()
    value: Any = None
    position: int = 0  # in the text that it was read from

    @staticmethod
    def table(values: Any, names: Iterable[str]) -> Expression:
        """The entry of an array that the states of these variables pick."""
        states = tuple([Expression("state", (), name) for name in names])
        return Expression("table", states, np.asarray(values, float))

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value, float)

    @property
    def is_condition(self) -> bool:
        return self.operation in COMPARISONS or self.operation in (*LOGIC, "finding")

    @property
    def is_random(self) -> bool:
        return any(part.operation in RANDOM_TERMS for part in self.walk())

    def walk(self) -> Iterator[Expression]:
        """The expression and all its parts, in the order in which they are written."""
        stack = [self]
        while stack:
            yield (part := stack.pop())
            stack += reversed(part.arguments)

    def names(self) -> list[str]:
        """The names of its variables, in the order of their first mention."""
        names = []
        for part in self.walk():
            if part.operation in ("variable", "state"):
                names.append(part.value)
            elif part.operation == "finding":
                names.append(part.value[0])
        return list(dict.fromkeys(names))

    def with_arguments(self, arguments: Iterable[Expression]) -> Expression:
        return Expression(self.operation, tuple(arguments), self.value, self.position)

    def placeless(self) -> Expression:
        """A copy without positions, which is equal to the same formula from any other text."""
        return Expression(
            self.operation, tuple([p.placeless() for p in self.arguments]), self.value
        )

    def substituted(self, formulas: Mapping[str, Expression]) -> Expression:
        """A copy with these formulas in place of some variables."""
        if self.operation == "variable":
            return formulas.get(self.value, self)
        return self.with_arguments(part.substituted(formulas) for part in self.arguments)

    def renamed(self, names: Mapping[str, str]) -> Expression:
        if self.operation in ("variable", "state"):
            return self._replace(value=names.get(self.value, self.value))
        if self.operation == "finding":
            return self._replace(value=(names.get(self.value[0], self.value[0]), *self.value[1:]))
        return self.with_arguments(part.renamed(names) for part in self.arguments)


def number(value: float) -> Expression:
    return Expression("number", (), float(value))


def applied(operation: str, *arguments: Expression, position: int = 0) -> Expression:
    """The operation, with its value if all its arguments are constant."""
    value = None
    if operation in OPERATIONS and all(part.is_constant for part in arguments):
        with np.errstate(all="ignore"):
            value = float(OPERATIONS[operation](*[part.value for part in arguments]))
    return Expression(operation, arguments, value, position)


def compared(operation: str, left: Any, right: Any) -> Any:
    """A comparison of numbers or arrays, in which those that differ only by rounding are equal."""
    is_same = abs(left - right) < ROUNDING * np.minimum(abs(left), abs(right))
    return COMPARISONS[operation](np.where(is_same, right, left), right)


def nature_of(formula: Expression, of_variable: Callable[[str], Nature]) -> Nature:
    """What kind of number the formula gives, as far as its form shows."""
    operation, arguments, value, _ = formula
    if formula.is_constant or formula.is_condition or operation in _ALWAYS_DISCRETE:
        return "discrete"
    if operation == "variable":
        return of_variable(value)
    if operation in RANDOM_TERMS:
        return "smooth"
    if operation == "register":
        return "mixed"
    # The first argument of these only chooses a branch, or counts the terms.
    operands = arguments[1:] if operation in ("if", "sum") else arguments
    natures = {nature_of(part, of_variable) for part in operands}
    if natures == {"discrete"}:
        return "discrete"
    if operation == "sum":  # It is exactly 0 where it has no terms.
        return "mixed"
    if natures == {"smooth"} or (operation == "+" and "smooth" in natures):
        return "smooth"
    is_scaled = operation in ("*", "/", "^") and all(
        part.is_constant or nature_of(part, of_variable) == "smooth" for part in arguments
    )
    return "smooth" if is_scaled else "mixed"
