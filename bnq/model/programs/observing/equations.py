"""Writing the instructions that make a formula come to a number that was seen.

Such a number is never hit by chance. So its formula is solved for one random term, whose
density at the solution, times the Jacobian, is the weight. The term may lie in a hidden parent, as
when a total is seen and its parts are not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import nan

from bnq.model.formulas.expression import RANDOM_TERMS, Expression, applied, number
from bnq.model.laws.law import NORMAL, Law, Truncated
from bnq.model.programs.observing.choosing import UNSOLVABLE, ChoosingWriter
from bnq.model.programs.observing.inverses import INVERSES
from bnq.model.programs.observing.weights import Equation
from bnq.model.programs.writing import Drawn, in_register, law_named
from bnq.model.variables import Variable

_MOST_SPLITS = 32  # each writes a part of the program twice


class EquationWriter(ChoosingWriter):
    """Each `_solve` method weighs an equation for one kind of formula, and returns its value.

    That value is the seen one where the equation's guard is 1, and an ordinary draw elsewhere.
    """

    _splits = 0
    # A split copies variables, and `Atoms` draws parts of them early, so the two cannot nest.
    _is_splitting = _is_drawing_early = False

    def _solve_formula(self, variable: Variable, equation: Equation) -> int:
        """Solve the variable's own formula, which may be truncated to its ranges."""
        distribution = variable.distribution
        assert distribution is not None and distribution.formula is not None
        formula = distribution.formula
        if not (distribution.drops_outside and formula.is_random and variable.scale):
            return self._solve(formula, equation)
        if formula.operation not in RANDOM_TERMS or any(p.is_random for p in formula.arguments):
            return self._equate(self.formula(variable), equation)
        low, high = variable.scale.ends()
        bounds = self.number(low.min()), self.number(high.max())
        arguments = [*map(self.expression, formula.arguments), *bounds]
        return self._solve_term(
            formula, Truncated(law_named(formula.operation)), arguments, equation
        )

    def _solve(self, formula: Expression, equation: Equation) -> int:
        """Solve any formula, by the rule for its outermost operation."""
        operation, arguments, value, _ = formula
        if self.constant(equation.guard) == 0:
            return self.expression(formula)
        if (early := self._atoms.written_early(formula)) is not None:
            return self._equate(early, equation)
        if operation in RANDOM_TERMS:
            registers = list(map(self.expression, arguments))
            return self._solve_term(formula, law_named(operation), registers, equation)
        if self._suitability(formula) == UNSOLVABLE:
            return self._equate(self.expression(formula), equation)
        if operation == "variable":
            return self._solve_variable(self.variable(value), equation)
        if operation == "if":
            return self._solve_if(formula, equation)
        if operation == "sum":
            return self._solve_sum(formula, equation)
        if operation in ("min", "max"):
            return self._atoms.confirmed(formula, self._solve_extreme(formula, equation))
        if operation in ("+", "*", "/"):
            return self._solve_operand(self._collected(formula), equation)
        if operation in INVERSES:
            inverse, slope = (of(in_register(equation.value)) for of in INVERSES[operation])
            inner = self._transformed(equation, self.expression(inverse), self.expression(slope))
            return self.apply(operation, self._solve(arguments[0], inner))
        return self._solve_power(formula, equation)

    def _solve_term(
        self, term: Expression, law: Law, arguments: list[int], equation: Equation
    ) -> int:
        """The end of the search: a random term takes the value, and its density is the weight."""
        equation = self._for_count(equation) if law.is_count else equation
        if law is NORMAL and self._is_simulated and self._may_be_zero(term.arguments[1]):
            # Where the standard deviation is 0 there is no density, and the mean must fit.
            has_noise = self.apply("!=", self.checked(arguments[1], self.owner), self.number(0))
            noisy, certain = self._sides(equation, has_noise)
            certain = self._refusing_unsolved(certain, arguments[0])
            equation = equation._replace(guard=self.apply("max", noisy.guard, certain.guard))
        self.density(law, arguments, equation)
        value = self.apply("if", equation.guard, equation.value, self.draw(term, law, arguments))
        self.drawn[self.owner, term.position] = Drawn(value, arguments)
        return value

    def _may_be_zero(self, formula: Expression) -> bool:
        return (
            formula.value == 0 if formula.is_constant else self._atoms.nature(formula) != "smooth"
        )

    def _solve_variable(self, variable: Variable, equation: Equation) -> int:
        """Solve for a hidden parent, through its formula or its spread within a range."""
        self._depth += 1
        with self.owned_by(variable.name):
            if self.has_formula(variable):
                value = self._solve_formula(variable, equation)
            else:
                value = self._solve_spread(variable, equation)
        self._depth -= 1
        self.values[variable.name] = value
        return value

    def _solve_spread(self, variable: Variable, equation: Equation) -> int:
        law, arguments = self.spread_of(variable)
        if law.is_count:
            equation = self._for_count(equation)
        self.density(law, arguments, equation)
        drawn = self.emit("draw", *arguments, detail=law)
        value = self.apply("if", equation.guard, equation.value, drawn)
        if self.constant(equation.value) is not None:
            # The value may be the edge between two ranges, and then only one of them holds it.
            holding_range = self.state_of(variable, equation.value)
            is_inside = self.apply("=", holding_range, self.state(variable.name))
            self.require(self.apply("if", equation.guard, is_inside, self.number(1)))
        return value

    def _solve_if(self, formula: Expression, equation: Equation) -> int:
        """Solve each branch in the cases that take it."""
        test, first, second = formula.arguments
        if any(
            self._should_split(test, side)
            and self._suitability(side, [test]) < self._suitability(side)
            for side in (first, second)
        ):
            return self._solve_if_by_coin(formula, equation)
        condition = self.checked(self.expression(test), self.owner)
        sides = self._sides(equation, condition)
        if not self._should_split(first, second):
            return self.apply("if", condition, *map(self._solve, (first, second), sides))
        return self._split(
            condition,
            lambda: [self._solve(first, sides[0])],
            lambda: [self._solve(second, sides[1])],
        )[0]

    def _solve_if_by_coin(self, formula: Expression, equation: Equation) -> int:
        """The condition tests what is solved for, so a coin picks a side and it must then agree."""
        test, first, second = formula.arguments
        is_first = self._coin(equation.guard)
        first_side, second_side = self._sides(equation, is_first)

        def solving_first() -> list[int]:
            return [self._solve(first, first_side), self.expression(second), self.expression(test)]

        def solving_second() -> list[int]:
            solved = self._solve(second, second_side)  # This must come before anything is drawn.
            return [self.expression(first), solved, self.expression(test)]

        first_value, second_value, condition = self._split(is_first, solving_first, solving_second)
        agrees = self.apply("=", condition, is_first)
        self.require(self.apply("if", equation.guard, agrees, self.number(1)))
        return self.apply("if", condition, first_value, second_value)

    def _solve_operand(self, formula: Expression, equation: Equation) -> int:
        """Solve a sum, a product or a quotient for one operand. The others are drawn."""
        operation, operands, *_ = formula
        if (position := self._best_operand(operands)) is None:
            return self._equate(self.expression(formula), equation)
        chosen, others = operands[position], (*operands[:position], *operands[position + 1 :])
        if not others:
            return self._solve(chosen, equation)
        natures = [self._atoms.nature(operand) for operand in operands]
        has_several_mixed = natures[position] == "mixed" and natures.count("mixed") > 1
        if operation == "+" and has_several_mixed and self._may_draw_early(equation):
            return self._solve_last_varying(operands, equation)
        rest = self.expression(Expression(operation, others) if len(others) > 1 else others[0])
        if operation == "+":
            # If the chosen term may have to hit an atom, rounding must not make it miss one at 0.
            may_hit_atom = natures[position] != "smooth" and (
                self._is_simulated or set(natures) == {"discrete"}
            )
            subtract = self._remainder if may_hit_atom else self.minus
            inner = equation._replace(
                value=subtract(equation.value, rest), subtracted=(rest, *equation.subtracted)
            )
            return self.apply("+", rest, self._solve(chosen, inner))
        if operation == "/" and position == 0:
            inner = self._transformed(equation, self.apply("*", equation.value, rest), rest)
            return self.apply("/", self._solve(chosen, inner), rest)
        # Where the rest is 0, so is the whole, whatever the chosen operand is.
        is_nonzero = self.apply("!=", rest, self.number(0))
        where_nonzero, where_zero = self._sides(equation, is_nonzero)
        self._equate(self.number(0), where_zero)
        if operation == "*":
            factor = self.apply("if", is_nonzero, rest, self.number(1))
            slope = self.apply("/", self.number(1), factor)
            inner = self._transformed(where_nonzero, self.apply("/", equation.value, factor), slope)
            return self.apply("*", rest, self._solve(chosen, inner))
        divisor = self.apply("/", rest, equation.value)
        inner = self._transformed(where_nonzero, divisor, self.apply("/", divisor, equation.value))
        return self.apply("/", rest, self._solve(chosen, inner))

    def _may_draw_early(self, equation: Equation) -> bool:
        # A total of 0 is nearly always an atom, which the plain way meets at less cost.
        is_zero = self.constant(equation.value) == 0
        return self._is_simulated and not (is_zero or self.twins or self._is_splitting)

    def _solve_last_varying(self, terms: Sequence[Expression], equation: Equation) -> int:
        """Solve a sum whose terms may each rest on an atom, for the last one that does not.

        Which one that is differs from case to case, so each term gets an equation with its own
        guard.
        """
        was_drawing_early, self._is_drawing_early = self._is_drawing_early, True
        predictions = [self._atoms.predicted(term) for term in terms]
        unpredictable = [term for term, known in zip(terms, predictions) if known is None]
        total = self.expression(Expression("+", (number(0), *unpredictable[:-1])))
        # Each turn has a term, its equation, and the sum of the atoms of the terms after it.
        turns: list[tuple[Expression, Equation, int]] = []
        later_atoms = self.number(0)
        for term, prediction in reversed(list(zip(terms, predictions))):
            if prediction is not None:
                where_varying, equation = self._sides(equation, prediction.varies)
                turns.append((term, where_varying, later_atoms))
                later_atoms = self.apply("+", later_atoms, prediction.atom)
        # Where all of those rest, the total falls to a term that may yet vary, if there is one.
        turns.append((unpredictable[-1] if unpredictable else number(0), equation, later_atoms))
        for term, guarded, later_atoms in reversed(turns):
            rest = self.apply("+", total, later_atoms)
            inner = guarded._replace(
                value=self._remainder(equation.value, rest), subtracted=(rest, *equation.subtracted)
            )
            total = self.apply("+", total, self._solve(term, inner))
        self._is_drawing_early = was_drawing_early
        return total

    def _solve_power(self, formula: Expression, equation: Equation) -> int:
        """Solve x^k, abs(x) or sqrt(x). Where -x would do as well as x, a coin chooses."""
        operation, (base, *exponents), *_ = formula
        power = {"abs": 1.0, "sqrt": 0.5}.get(operation) or exponents[0].value
        magnitude = self.apply("abs", equation.value)
        root = self.apply("^", magnitude, self.number(1 / power))
        slope = self.apply(
            "/", self.apply("^", magnitude, self.number(1 / power - 1)), self.number(power)
        )
        is_negative = self.apply("<", equation.value, self.number(0))
        if operation == "^" and power % 2 == 1:
            root = self.apply("if", is_negative, self.apply("-", root), root)
        else:
            root = self.apply("if", is_negative, self.number(nan), root)
            if operation == "abs" or power % 2 == 0:
                has_two_roots = self.apply(
                    "min", equation.guard, self.apply("!=", magnitude, self.number(0))
                )
                root = self.apply("if", self._coin(has_two_roots), root, self.apply("-", root))
        inner = self._solve(base, self._transformed(equation, root, slope))
        return self.apply(operation, inner, *map(self.expression, exponents))

    def _solve_extreme(self, formula: Expression, equation: Equation) -> int:
        """Solve min or max: one operand has the value, and the others lie beyond it."""
        operation, (first, *others), *_ = formula
        if not others:
            return self._solve(first, equation)
        second = Expression(operation, tuple(others)) if others[1:] else others[0]
        if self._suitability(first) == UNSOLVABLE:
            first, second = second, first
        beyond = ">" if operation == "min" else "<"
        # An operand that cannot be solved for is a limit. If the seen number is not that limit,
        # it must be the first operand's, and no coin is needed to choose the side.
        limit = self.expression(second) if self._suitability(second) == UNSOLVABLE else None
        if limit is not None and (is_clipped := self._atoms.guessed_clipped(formula)) is not None:
            is_first = self.minus(self.number(1), is_clipped)
        elif (
            limit is not None
            and self.constant(self._atoms.either_varies(limit, equation.value)) == 0
        ):
            is_first = self.apply("!=", *self._whole_sums(limit, equation))
        else:
            is_first = self._coin(equation.guard)
        first_side, second_side = self._sides(equation, is_first)
        second = second if limit is None else in_register(limit)
        if self._should_split(first, second):
            values = self._split(
                is_first,
                lambda: [self._solve(first, first_side), self.expression(second)],
                lambda: [self._solve(second, second_side), self.expression(first)][::-1],
            )
        else:
            values = [self._solve(first, first_side), self._solve(second, second_side)]
        other = self.apply("if", is_first, values[1], values[0])
        # A tie counts only on the second side, so that it counts once.
        is_beyond = self.apply(
            "if",
            is_first,
            self.apply(beyond, other, equation.value),
            self.apply(beyond + "=", *self._whole_sums(other, equation)),
        )
        self.require(self.apply("if", equation.guard, is_beyond, self.number(1)))
        return self.apply(operation, *values)

    def _solve_sum(self, formula: Expression, equation: Equation) -> int:
        """Solve sum(n, term) for one of its terms, once the other n - 1 have been drawn."""
        count, term = in_register(self.expression(formula.arguments[0])), formula.arguments[1]
        fewer = applied("max", applied("+", count, number(-1)), number(0))
        others = in_register(self.expression(Expression("sum", (fewer, term))))
        has_terms = Expression(">", (count, number(0)))
        return self._solve(
            Expression("if", (has_terms, applied("+", others, term), number(0))), equation
        )

    def _should_split(self, first: Expression, second: Expression) -> bool:
        """Whether solving one would settle a number that the other may have to be solved for."""
        if not self._is_simulated or self.twins or self._splits >= _MOST_SPLITS:
            return False
        if self._is_drawing_early:
            return False
        shared = self._hidden_ancestors([first]) & self._hidden_ancestors([second])
        variables = [self.variable(name) for name in shared if name not in self.values]
        return any(variable.scale and variable.nature != "discrete" for variable in variables)

    def _split(
        self, condition: int, first: Callable[[], list[int]], second: Callable[[], list[int]]
    ) -> list[int]:
        """Write each side with its own copy of the hidden variables. The condition picks a copy."""
        self._splits += 1
        was_splitting, self._is_splitting = self._is_splitting, True
        copies = [
            (dict(self.values), dict(self.states), set(self._visited), self._delayed.copy())
            for _ in range(2)
        ]
        results = []
        for copy, side in zip(copies, (first, second)):
            self.values, self.states, self._visited, self._delayed = copy
            results.append(side())
        (values, states, *_), (other_values, other_states, *_) = copies
        # Each copy must also draw whatever only the other has drawn so far.
        while values.keys() != other_values.keys() or states.keys() != other_states.keys():
            for copy in copies:
                self.values, self.states, self._visited, self._delayed = copy
                for name in [*values, *other_values]:
                    self.value(name)
                for name in [*states, *other_states]:
                    self.state(name)

        def picked(one: int, other: int) -> int:
            return one if one == other else self.apply("if", condition, one, other)

        self.values = {name: picked(values[name], other_values[name]) for name in values}
        self.states = {name: picked(states[name], other_states[name]) for name in states}
        self._is_splitting = was_splitting
        return list(map(picked, *results))
