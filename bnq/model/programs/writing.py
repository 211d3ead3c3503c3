"""Writing the instructions that give variables their states and values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats
from bnq.model.formulas.expression import (
    COMPARISONS,
    RANDOM_TERMS,
    Expression,
    FormulaError,
    number,
)
from bnq.model.laws.law import NORMAL, Law, Truncated
from bnq.model.programs.building import ProgramBuilder
from bnq.model.programs.instructions import Program
from bnq.model.programs.thresholds import settled_by_range, threshold_of
from bnq.model.scales import find_state, no_such_state, scale_of
from bnq.model.variables import Variable

_MOST_WRITTEN_OUT = 64  # terms of a sum(n, ...) whose n is a constant
_MOST_RECURSION = 8  # ancestors in a chain, beyond which they are written from the top down
# Operations with any number of operands, and the instruction that combines two of them.
_FOLDS = {"+": "+", "*": "*", "min": "min", "max": "max", "and": "min", "or": "max"}
_NO_ROW = (
    "has a case that no row covers, that rows disagree on, or in which a label is no number. Add a "
    "row labelled `else`, and make the other labels leave each other out."
)


class Drawn(NamedTuple):
    """The registers of a random term's value and of its arguments."""

    value: int
    arguments: list[int]


def law_named(name: str) -> Law:
    """The family of a random term. The normal one does not need SciPy, which is slow to load."""
    if name == "normal":
        return NORMAL
    from bnq.model.laws.families import LAWS

    return LAWS[name]


def in_register(register: int) -> Expression:
    """An expression for the value that this register holds."""
    return Expression("register", (), register)


class Writer(ProgramBuilder):
    """Writes what a variable needs when its state or value is first asked for.

    `states` and `values` hold the registers so far. A caller may fill some in, for variables that
    are given.
    """

    def __init__(self, variable: Callable[[str], Variable]) -> None:
        super().__init__()
        self.variable = variable
        self.states: dict[str, int] = {}
        self.values: dict[str, int] = {}
        self.spread: dict[str, None] = {}  # the variables whose place within a range was drawn
        self.set_to_range: set[str] = set()  # the variables given only by their state
        self.drawn: dict[tuple[str, int], Drawn] = {}  # by variable and place in its formula
        self.twins: Mapping[str, str] = {}  # in a counterfactual, the copies that were seen
        self._visited: set[str] = set()  # the variables that `prepare` has dealt with

    @contextmanager
    def owned_by(self, name: str) -> Iterator[None]:
        """Inside this, new instructions belong to the named variable."""
        outer_owner, self.owner = self.owner, name
        yield
        self.owner = outer_owner

    def give_state(self, name: str, register: int) -> None:
        """The state is taken as it is. Any number is then spread within that range."""
        self.states[name] = register
        self.set_to_range.add(name)

    def state(self, name: str) -> int:
        """The register for the index of the variable's state."""
        if name not in self.states:
            self.prepare(name)
        if name not in self.states:
            variable = self.variable(name)
            if variable.gives_number:
                self.states[name] = self.state_of(variable, self.value(name))
            else:
                with self.owned_by(name):
                    parents, table = self.choice_of_row(variable)
                    self.states[name] = self.pick(table, *parents)
        return self.states[name]

    def value(self, name: str) -> int:
        """The register for the variable's number."""
        if name not in self.values:
            self.prepare(name)
        if name not in self.values:
            with self.owned_by(name):
                self.values[name] = self._new_value(self.variable(name))
        return self.values[name]

    def outcome(self, name: str) -> int:
        """The value of a formula, or the state of any other variable."""
        return self.value(name) if self.variable(name).gives_number else self.state(name)

    def prepare(self, name: str) -> None:
        """Write a deep chain of ancestors from the top down, so that no recursion gets deep.

        Other parents wait until their turn in a formula. A long sum then holds one term at a time.
        """
        if name in self._visited:
            return
        self._visited.add(name)
        path: list[tuple[str, Iterator[str]]] = [(name, self._parents_to_write(name))]
        is_deep, order = False, []
        while path:
            parent = next((p for p in path[-1][1] if p not in self._visited), None)
            if parent is None:
                order.append(path.pop()[0])
            else:
                self._visited.add(parent)
                path.append((parent, self._parents_to_write(parent)))
                is_deep |= len(path) > _MOST_RECURSION
        if is_deep:
            for ancestor in order[:-1]:  # The last is the variable itself.
                self.outcome(ancestor)

    def _parents_to_write(self, name: str) -> Iterator[str]:
        is_given = name in self.states or name in self.values
        return iter(() if is_given else self.variable(name).parents)

    def _new_value(self, variable: Variable) -> int:
        scale = scale_of(variable)
        assert scale is not None
        if self.has_formula(variable):
            return self.checked(self.formula(variable), variable.name)
        if not scale.ranges:
            return self.lookup(scale.values, self.state(variable.name))
        law, arguments = self.spread_of(variable)
        return self.emit("draw", *arguments, detail=law)

    def has_formula(self, variable: Variable) -> bool:
        """Whether its value comes from its formula, and not from a state that it is known in."""
        return variable.gives_number and variable.name not in self.set_to_range

    def spread_of(self, variable: Variable) -> tuple[Law, list[int]]:
        """The family of the spread within the variable's range, and registers for its arguments."""
        assert variable.scale is not None
        law, low, high, rates = variable.scale.spread()
        self.spread[variable.name] = None
        if (lacks_spread := np.isnan(rates)).any():
            range_name = variable.states[lacks_spread.argmax()]
            self.missing_spread = (
                f"needs the spread of {variable.name} within `{range_name}`, and a range that ends "
                "in inf has none. Give it a finite edge, or give each range's mean under `means`."
            )
        state = self.state(variable.name)
        return law, [self.lookup(argument, state) for argument in (low, high, rates)]

    def state_of(self, variable: Variable, value: int) -> int:
        """The state that holds the value, or else the nearest one."""
        scale = scale_of(variable)
        if not variable.states or scale is None:
            return self.number(0)
        cuts, states, _ = scale.cells()
        return self.lookup(states, self.apply("cell", value, detail=cuts))

    def choice_of_row(self, variable: Variable) -> tuple[list[int], Floats]:
        """Registers for the states that choose a row, and the table that it is a row of."""
        distribution = variable.distribution
        if distribution is None:
            raise OpenDecisionError(variable)
        # A gate's tables would draw their own place within a range, so its labels are used instead.
        needs_numbers = distribution.spread or any(map(self._is_given, distribution.edges))
        if needs_numbers or not distribution.has_links:
            row_formula, rows = distribution.row_formula()
            row = self.expression(row_formula)
            complaint = f"{variable.name} {self.missing_spread or _NO_ROW}"
            return [self.emit("check", row, detail=complaint)], rows
        first_hidden = len(variable.parents)
        *hidden, (scope, table) = distribution.links(tuple(range(first_hidden)), first_hidden)
        hidden_states: dict[int, int] = {}

        def state_of_node(node: int) -> int:
            return (
                hidden_states[node] if node >= first_hidden else self.state(variable.parents[node])
            )

        for node, (hidden_scope, hidden_table) in enumerate(hidden, first_hidden):
            hidden_states[node] = self.pick(hidden_table, *map(state_of_node, hidden_scope))
        return list(map(state_of_node, scope)), table

    def formula(self, variable: Variable) -> int:
        """The result of the variable's formula."""
        distribution = variable.distribution
        assert distribution is not None and distribution.formula is not None
        if variable.name in self.twins and distribution.formula.is_random:
            self.value(self.twins[variable.name])  # Its draws come first, to be used again here.
        return self.truncated(distribution.formula, variable)

    def truncated(self, formula: Expression, variable: Variable) -> int:
        """The formula, kept within the variable's ranges if it drops what is outside."""
        if not (variable.distribution and variable.distribution.drops_outside and variable.scale):
            return self.expression(formula)
        low, high = variable.scale.ends()
        return self._truncated(formula, self.number(low.min()), self.number(high.max()))

    def _truncated(self, formula: Expression, low: int, high: int) -> int:
        """One random term is drawn from its truncated family. Anything else is tried again."""
        operation, arguments, *_ = formula
        if not formula.is_random:
            return self.expression(formula)
        if operation == "if" and not arguments[0].is_random:
            branches = [self._truncated(branch, low, high) for branch in arguments[1:]]
            return self.apply("if", self.expression(arguments[0]), *branches)
        if operation in RANDOM_TERMS and not any(part.is_random for part in arguments):
            registers = [*map(self.expression, arguments), low, high]
            return self.draw(formula, Truncated(law_named(operation)), registers)
        body, inputs = self._as_subprogram(formula)
        return self.emit("retry", low, high, *inputs, detail=body)

    def expression(self, formula: Expression) -> int:
        """The register for a formula's value, or for a condition's 1 or 0."""
        operation, arguments, value, _ = formula
        if formula.is_constant:
            return self.number(value)
        if operation == "variable":
            return self.value(value)
        if operation == "register":
            return int(value)
        if operation in _FOLDS:
            result = self.expression(arguments[0])
            for part in arguments[1:]:
                result = self.apply(_FOLDS[operation], result, self.expression(part))
            return result
        if operation == "index":
            return self.lookup(value, self.expression(arguments[0]))
        if operation == "table":
            return self.lookup(value, *[self.state(part.value) for part in arguments])
        if operation == "finding":
            return self._finding(*value)
        if operation == "atleast":
            # The count stops at what is needed, so that an exact run has fewer different cases.
            count, needed = self.number(0), self.number(value)
            for part in arguments:
                count = self.apply("min", self.apply("+", count, self.expression(part)), needed)
            return self.apply("=", count, needed)
        if operation == "sum":
            return self._sum(self.expression(arguments[0]), arguments[1])
        if operation in COMPARISONS and (settled := self._comparison_by_range(formula)) is not None:
            return settled
        if operation == "if":
            condition = self.expression(arguments[0])
            # In a counterfactual, a term that one world skips may be needed in the other.
            if (constant := self.constant(condition)) in (0, 1) and not self.twins:
                return self.expression(arguments[1 if constant else 2])
            return self.apply("if", condition, *map(self.expression, arguments[1:]))
        inputs = list(map(self.expression, arguments))
        if operation in RANDOM_TERMS:
            return self.draw(formula, law_named(operation), inputs)
        if operation == "not":
            return self.minus(self.number(1), inputs[0])
        return self.apply(operation, *inputs)

    def draw(self, term: Expression, law: Law, arguments: list[int]) -> int:
        """A random term. In a counterfactual, it keeps the quantile that it had when it was
        seen.
        """
        twin = self.twins.get(self.owner)
        actual = self.drawn.get((twin, term.position)) if twin else None
        if actual is None:
            value = self.emit("draw", *arguments, detail=law)
        elif law is NORMAL:  # This is written as arithmetic, which an exact run can follow.
            mean, sd = actual.arguments
            z_score = self.apply("/", self.minus(actual.value, mean), sd)
            value = self.apply("+", arguments[0], self.apply("*", arguments[1], z_score))
        else:
            value = self.emit("carry", actual.value, *actual.arguments, *arguments, detail=law)
        self.drawn[self.owner, term.position] = Drawn(value, arguments)
        return value

    def _sum(self, count: int, term: Expression) -> int:
        """`sum(n, term)`. A short one of a known length is written out term by term."""
        if self.owner in self.twins and term.is_random:
            raise FormulaError(
                f"The network does not say which draws of the sum() in {self.owner} would have "
                "been the same. Write its terms as variables."
            )
        constant = self.constant(count)
        if constant is not None and constant in range(_MOST_WRITTEN_OUT + 1):
            return self.expression(Expression("+", (number(0), *[term] * int(constant))))
        body, inputs = self._as_subprogram(term)
        return self.emit("repeat", count, *inputs, detail=body)

    def _as_subprogram(self, formula: Expression) -> tuple[Program, list[int]]:
        """The formula as a program of its own, and the registers that are its inputs."""
        inner, inputs = Writer(self.variable), list[int]()

        def with_inputs(part: Expression) -> Expression:
            """The caller works out each part that is not random, and hands it in."""
            if part.is_constant:
                return part
            if part.is_random:
                return part.with_arguments(map(with_inputs, part.arguments))
            inputs.append(self.expression(part))
            return in_register(inner.input(len(inputs) - 1))

        return inner.program([inner.expression(with_inputs(formula))]), inputs

    def _finding(self, name: str, operator: str, typed: Sequence[str]) -> int:
        variable = self.variable(name)
        holds, equalities = np.zeros(len(variable.states), bool), []
        for text in typed:
            if (value := variable.number_meant(text)) is not None:
                equalities.append(self.apply("=", self.value(name), self.number(value)))
            elif (state := find_state(variable, text)) is not None:
                holds[state] = True
            else:
                raise FormulaError(f"cannot be used: {no_such_state(variable, text)}")
        result = self.lookup(holds, self.state(name)) if holds.any() else self.number(0)
        for is_equal in equalities:
            result = self.apply("max", result, is_equal)
        return self.minus(self.number(1), result) if operator == "!=" else result

    def _is_given(self, name: str) -> bool:
        """Whether it has a number that was not merely drawn within its range."""
        return name in self.values and name not in self.spread

    def _comparison_by_range(self, comparison: Expression) -> int | None:
        """The truth of `X > 5` and the like for a variable with ranges, or else None.

        A range that lies on one side of the threshold settles it, even if it has no spread.
        """
        if (parts := threshold_of(comparison)) is None:
            return None
        name, operation, threshold = parts
        variable = self.variable(name)
        if name in self.values and self.constant(self.values[name]) is not None:
            return None
        if self.has_formula(variable) or not (variable.scale and variable.scale.ranges):
            return None
        truths = settled_by_range(variable, operation, threshold)
        by_state = self.lookup(np.nan_to_num(truths), self.state(name))
        if self._is_given(name):  # It may lie right on an edge, or be empty in some rows.
            by_value = self.apply(operation, self.values[name], self.number(threshold))
            by_state = self.apply("if", self.apply("finite", self.values[name]), by_value, by_state)
        if not np.isnan(truths).any():
            return by_state
        is_unsettled = self.lookup(np.isnan(truths), self.state(name))
        if self.constant(is_unsettled) == 0:
            return by_state
        by_value = self.apply(operation, self.value(name), self.number(threshold))
        return self.apply("if", is_unsettled, by_value, by_state)


class OpenDecisionError(Exception):
    """The answer depends on a decision that was not given."""

    def __init__(self, decision: Variable) -> None:
        self.decision = decision
