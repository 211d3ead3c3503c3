"""bnq's formulas as GeNIe's equations, where GeNIe has the functions that they use."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from math import inf, isfinite

from bnq.errors import FileError, note
from bnq.formats.writers.common import xml_text
from bnq.model.formulas.expression import COMPARISONS, Expression, applied, number
from bnq.model.scales import find_state, scale_of, spelt
from bnq.model.variables import Domain, Variable
from bnq.text import printable

_SAME_ARGUMENTS = (
    *("abs", "exp", "log10", "sqrt", "round", "floor", "min", "max", "if", "and", "or"),
    *("normal", "lognormal", "uniform", "triangular", "exponential", "gamma", "beta"),
    *("bernoulli", "binomial", "poisson"),
)
_FUNCTIONS = {name: name.capitalize() for name in _SAME_ARGUMENTS} | {"log": "Ln", "^": "Pow"}


class _NoEquationError(Exception):
    """GeNIe has nothing that means the same."""


def equation_names(variables: Sequence[Variable]) -> set[str]:
    """The variables with a formula that a table would not hold in full, and that GeNIe can say."""
    writer = _GenieFormulas(variables, variables, variables)
    equations = set()
    for variable in variables:
        has_values = bool((scale := scale_of(variable)) and scale.values)
        if variable.gives_number and not variable.state_gives_value and not has_values:
            try:
                writer.definition(variable)
            except _NoEquationError:
                continue
            equations.add(variable.name)
    return equations


def with_spelt_values(variable: Variable) -> Variable:
    """The variable with `values` if its states are named by numbers.

    Without them, a GeNIe equation would take each state for its index.
    """
    if variable.scale and variable.scale.size:
        return variable
    return variable._replace(domain=Domain(variable.states, scale_of(variable) or variable.scale))


def equation_nodes(
    original: Sequence[Variable], ordered: Sequence[Variable], written: Sequence[Variable]
) -> dict[str, list[str]]:
    """The lines of each equation, under its new name.

    The variables come as they were, with their states in GeNIe's order, and with new names too.
    """
    writer, has_bounds = _GenieFormulas(original, ordered, written), rejects_outliers(written)
    equations = [(old, new) for old, new in zip(original, written) if new.gives_number]
    definitions = {new.name: writer.definition(old) for old, new in equations}
    if any(re.search(r"\bGamma\(", definition) for definition in definitions.values()):
        note("GeNIe's manuals do not settle Gamma's arguments. They are written as shape, scale.")
    return {
        new.name: list(_equation_lines(new, definitions[new.name], has_bounds))
        for _, new in equations
    }


def rejects_outliers(variables: Sequence[Variable]) -> bool:
    """Whether the file must tell GeNIe to discard samples that leave a node's bounds."""
    return any(variable.distribution and variable.distribution.bounds for variable in variables)


def _equation_lines(variable: Variable, definition: str, has_bounds: bool) -> Iterator[str]:
    """One equation node.

    GeNIe's `lower` and `upper` are the outermost edges of its ranges. If any node of the network
    `has_bounds`, they are this node's bounds too.
    """
    assert variable.distribution and variable.scale
    edges, bounds = variable.scale.ranges, variable.distribution.bounds or (-inf, inf)
    ends = (edges[0], edges[-1]) if edges else bounds
    if has_bounds and ends != bounds:
        raise FileError(
            f"XDSL would take the outermost edges of {printable(variable.name)} for its `bounds`. "
            f"Make its ranges go from {spelt(bounds[0])} to {spelt(bounds[1])}, or write yaml."
        )
    limits = "".join(
        f' {key}="{spelt(end)}"' for key, end in zip(("lower", "upper"), ends) if isfinite(end)
    )
    yield f'    <equation id="{variable.name}">'
    if variable.parents:
        yield f"      <parents>{' '.join(variable.parents)}</parents>"
    yield f"      <definition{limits}>{variable.name}={xml_text(definition)}</definition>"
    if edges:
        yield "      <discretization>"
        has_labels = variable.states != variable.scale.names()
        for state, upper in zip(variable.states, edges[1:]):
            label = f' label="{state}"' if has_labels else ""
            yield f'        <interval upper="{spelt(upper)}"{label} />'
        yield "      </discretization>"
    yield "    </equation>"


class _GenieFormulas:
    """Spells formulas in GeNIe's syntax.

    Every operation gets brackets, since GeNIe's signs and comparisons bind in other ways.
    """

    def __init__(
        self, original: Sequence[Variable], ordered: Sequence[Variable], written: Sequence[Variable]
    ) -> None:
        names = [variable.name for variable in original]
        self._original, self._ordered = dict(zip(names, original)), dict(zip(names, ordered))
        self._written = dict(zip(names, written))

    def definition(self, variable: Variable) -> str:
        rule = variable.distribution
        assert rule and rule.formula and variable.scale
        formula = rule.formula
        if rule.drops_outside:
            formula = _truncated(formula, min(variable.scale.ranges), max(variable.scale.ranges))
        return self._text(formula, is_alone=True)

    def _text(self, formula: Expression, is_alone: bool = False) -> str:
        operation, arguments, value, _ = formula
        if operation == "number":
            if not isfinite(value):
                raise _NoEquationError
            return f"({spelt(value)})" if value < 0 and not is_alone else spelt(value)
        if operation == "variable":
            scale = scale_of(self._original[value])
            if scale and len(scale.values) == 1 and self._original[value].state_gives_value:
                # Its node gets a second value, with which the equation might be no number.
                return self._text(number(scale.values[0]), is_alone)
            return self._written[value].name
        if operation == "finding":
            return self._finding(*value)
        if operation == "truncnormal" and arguments[3].value == inf:
            arguments = arguments[:3]
        if operation in ("+", "*", "/", "-", *COMPARISONS):
            sign = "<>" if operation == "!=" else operation
            text = sign.join(map(self._text, arguments))
            text = f"-{text}" if operation == "-" else text
            return text if is_alone else f"({text})"
        parts = [self._text(argument, is_alone=True) for argument in arguments]
        if operation == "not":
            return f"If({parts[0]},0,1)"
        if operation == "atleast":
            return f"(({'+'.join(map(self._text, arguments))})>={value})"
        if operation == "logistic":
            return f"(1/(1+Exp(-({parts[0]}))))"
        if operation == "weibull":
            return f"Weibull({parts[1]},{parts[0]})"
        if operation == "truncnormal":
            return f"TruncNormal({','.join(parts)})"
        if operation not in _FUNCTIONS:
            raise _NoEquationError
        return f"{_FUNCTIONS[operation]}({','.join(parts)})"

    def _finding(self, name: str, operator: str, typed: Sequence[str]) -> str:
        tests = [self._is_in_state(name, text) for text in typed]
        holds = f"Or({','.join(tests)})" if tests[1:] else tests[0]
        return f"If({holds},0,1)" if operator == "!=" else holds

    def _is_in_state(self, name: str, typed: str) -> str:
        original, written = self._original[name], self._written[name]
        if (named_number := original.number_meant(typed)) is not None:
            return f"({written.name}={self._text(number(named_number))})"
        state = find_state(original, typed)
        assert state is not None
        scale = original.scale
        if scale and scale.ranges:
            return self._is_in_range(name, state)
        place = self._ordered[name].states.index(original.states[state])
        return f'({written.name}="{written.states[place]}")'

    def _is_in_range(self, name: str, state: int) -> str:
        """A test for one range. It compares with the edges, since an interval may have no id.

        The outermost ranges are open, as a number beyond them counts as in the nearest.
        """
        scale = self._original[name].scale
        assert scale is not None
        low, high = scale.ends()
        if (low == high).any():
            raise _NoEquationError
        value, tests = Expression("variable", (), name), []
        if low[state] > low.min():
            tests.append(applied(">=", value, number(low[state])))
        if high[state] < high.max():
            tests.append(applied("<", value, number(high[state])))
        return self._text(reduce(lambda a, b: applied("and", a, b), tests or [number(1)]))


def _truncated(formula: Expression, low: float, high: float) -> Expression:
    """The formula with its normal term cut to the ranges. GeNIe can truncate no other term."""
    operation, arguments, *_ = formula
    if not formula.is_random:
        return formula
    if operation == "if" and not arguments[0].is_random:
        branches = [_truncated(branch, low, high) for branch in arguments[1:]]
        return formula.with_arguments([arguments[0], *branches])
    if operation != "normal" or any(argument.is_random for argument in arguments):
        raise _NoEquationError
    return applied("truncnormal", *arguments, number(low), number(high))
