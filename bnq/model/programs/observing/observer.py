"""The writer that callers use, which has a method for each kind of finding."""

from __future__ import annotations

from collections.abc import Sequence

from bnq.model.factors import Floats
from bnq.model.factors import log as log_table
from bnq.model.formulas.expression import Expression
from bnq.model.programs.observing.equations import EquationWriter
from bnq.model.programs.observing.weights import Equation


class Observer(EquationWriter):
    """Writes a program with findings: first give what was seen, and then weigh each finding."""

    def give_number(self, name: str, register: int) -> None:
        """Fix the variable's number, and with it its state. This weighs nothing yet."""
        self.values[name] = register
        self.states[name] = self.state_of(self.variable(name), register)

    def weigh_states(self, likelihoods: Floats, names: Sequence[str]) -> None:
        """Weigh by a table of likelihoods over the states of these variables."""
        self.weigh(self.lookup(log_table(likelihoods), *map(self.state, names)))

    def weigh_state(self, name: str) -> None:
        """Weigh by the probability of the state that a variable without a formula was given."""
        self.owner = name
        state = self.states.pop(name)  # `prepare` would skip the parents of a given variable.
        self.prepare(name)
        self.states[name] = state
        parents, table = self.choice_of_row(self.variable(name))
        self.weigh(self.lookup(log_table(table), *parents, state))

    def weigh_number_where(self, name: str, guard: int) -> None:
        """Weigh by the number that a formula was given, in the cases whose `guard` is 1."""
        self.owner = self._seen = name
        self._solve_formula(self.variable(name), Equation(self.values[name], guard, self.number(0)))

    def weigh_number(self, name: str) -> None:
        """Weigh by the density or the probability of the number that a variable was given."""
        variable, self.owner, self._seen = self.variable(name), name, name
        equation = Equation(self.values[name], self.number(1), self.number(0))
        if not variable.gives_number:
            self.weigh_state(name)
            law, arguments = self.spread_of(variable)
            del self.spread[name]
            # Where a range has no spread, the finding says no more than which range it is.
            assert variable.scale is not None
            has_density = self.lookup(variable.scale.has_density(), self.states[name])
            self.density(law, arguments, equation._replace(guard=has_density))
        elif self.twins or not self._delayed.weigh(variable, equation.value):
            self._solve_formula(variable, equation)

    def weigh_equation(self, formula: Expression, value: float, subject: str) -> None:
        """Weigh as for a variable that has this formula and was given this number."""
        self.owner = self._seen = subject
        self._solve(formula, Equation(self.number(value), self.number(1), self.number(0)))
