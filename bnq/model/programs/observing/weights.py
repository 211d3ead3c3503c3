"""The instructions that change the weight of a case, and the steps that all equations share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import log, nan
from typing import NamedTuple

import numpy as np

from bnq.model.formulas.expression import Expression
from bnq.model.laws.law import Law
from bnq.model.programs.observing.atoms import Atoms
from bnq.model.programs.observing.conjugacy import DelayedDraws
from bnq.model.programs.writing import Writer
from bnq.model.variables import Variable

_ALL_BUT_WHOLE = 1e-7  # what rounding may leave of a count that was solved for
UNSOLVED = (
    "was seen at a number that its formula cannot be solved for in every case. Give a narrow "
    "interval instead, as in 4.9 < X < 5.1."
)


class Equation(NamedTuple):
    """The demand that a formula come to `value`, in the cases where `guard` is 1.

    All the fields are registers. `log_jacobian` is ln |d value / d seen number|, for the steps that
    have led here from the number that was seen.
    """

    value: int
    guard: int
    log_jacobian: int
    subtracted: tuple[int, ...] = ()  # the other terms of the sums that the formula is part of


class WeightWriter(Writer):
    """A writer that can also weigh a case.

    A program that `is_simulated` must solve for all that it can. An exact run conditions normal
    numbers itself, and refuses what it cannot do.
    """

    def __init__(self, variable: Callable[[str], Variable], is_simulated: bool = False) -> None:
        super().__init__(variable)
        self._is_simulated = is_simulated
        self._delayed = DelayedDraws(self, collapse_normals=is_simulated)
        self._atoms = Atoms(self)
        self._seen = ""  # the finding that is being weighed, for a message

    def expression(self, formula: Expression) -> int:
        early = self._atoms.written_early(formula)
        if early is not None:
            return early
        return self._atoms.confirmed(formula, super().expression(formula))

    def formula(self, variable: Variable) -> int:
        delayed = self._delayed.draw(variable.name)
        return super().formula(variable) if delayed is None else delayed

    def weigh(self, log_weight: int, subject: str = "") -> None:
        """Multiply the weight by the exponential of this register."""
        if self.constant(log_weight) != 0:
            self.emit("weigh", log_weight, detail=self.complaint(subject or self.owner))

    def require(self, condition: int, subject: str = "") -> None:
        """Rule out the cases in which the condition is 0."""
        self.weigh(self.apply("log", condition), subject)

    def density(self, law: Law, arguments: Sequence[int], equation: Equation) -> None:
        """Multiply the weight by the density of a random term at the equation's value."""
        inputs = equation.guard, equation.log_jacobian, equation.value, *arguments
        if self.constant(equation.guard) != 0:
            self.emit("density", *inputs, detail=(law, self.complaint(self.owner)))

    def _equate(self, register: int, equation: Equation) -> int:
        """Meet the equation with a value that is already drawn, and return its register."""
        if self.constant(equation.guard) != 0:
            equation = self._refusing_unsolved(equation, register)
            total, seen = self._whole_sums(register, equation)
            inputs = equation.guard, equation.log_jacobian, seen, total
            self.emit("equal", *inputs, detail=self.complaint(self.owner))
        return register

    def _whole_sums(self, register: int, equation: Equation) -> tuple[int, int]:
        """The register and the equation's value, each with the subtracted terms added back.

        They are compared in that form, since rounding leaves 1000.3 - 1000 too far from 0.3.
        """
        seen = equation.value
        for term in equation.subtracted:
            register, seen = self.apply("+", term, register), self.apply("+", term, seen)
        return register, seen

    def _remainder(self, total: int, part: int) -> int:
        """The total less the part. It is exactly 0 if only rounding tells them apart."""
        differ = self.apply("!=", total, part)
        return self.apply("if", differ, self.minus(total, part), self.number(0))

    def _for_count(self, equation: Equation) -> Equation:
        """The equation with a whole number for a value that rounding has moved, as in 0.3 / 0.1."""
        whole, tolerance = self.apply("round", equation.value), self.number(_ALL_BUT_WHOLE)
        distance = self.apply(
            "max", self.apply("abs", self.minus(equation.value, whole)), tolerance
        )
        value = self.apply("if", self.apply("!=", distance, tolerance), equation.value, whole)
        return self._refusing_unsolved(equation._replace(value=value), whole)

    def _refusing_unsolved(self, equation: Equation, register: int) -> Equation:
        """The equation for the cases in which a simulation can meet it with this register.

        Where either number varies continuously, the case has a density, but no sample would ever
        meet it. Leaving such a case out would favour the others, so it is made a fault. The fault
        does not count if another case meets the finding with an atom.
        """
        if not self._is_simulated or self.constant(equation.guard) == 0:
            return equation
        varies = self._atoms.either_varies(equation.value, register)
        if self.constant(varies) == 0:
            return equation
        is_missed = self.apply(
            "min", varies, self.apply("!=", *self._whole_sums(register, equation))
        )
        # A factor that is 0 cannot give a product that is not, whatever the others are.
        if self._is_never_zero(equation.value):
            is_missed = self.apply("min", is_missed, self.apply("!=", register, self.number(0)))
        # An equation that is no number has no solution, so nothing is missed there.
        is_missed = self.apply("if", self.apply("finite", is_missed), is_missed, self.number(0))
        missed, met = self._sides(equation, is_missed)
        factor = self.apply("if", missed.guard, self.number(nan), self.number(0))
        self.emit("weigh", factor, detail=f"{self._seen} {UNSOLVED}")
        return met

    def _is_never_zero(self, register: int) -> bool:
        """Whether it is a constant other than 0, or such a constant divided by something."""
        operation, inputs, *_ = self.instructions[register]
        return self._is_never_zero(inputs[0]) if operation == "/" else bool(self.constant(register))

    def _sides(self, equation: Equation, condition: int) -> tuple[Equation, Equation]:
        """The equation where the condition holds, and where it does not."""
        never = self.number(0)
        # Where the guard is 0 the condition may be no number, which must not spread.
        condition = self.apply("if", equation.guard, condition, never)
        return (
            equation._replace(guard=self.apply("if", condition, equation.guard, never)),
            equation._replace(guard=self.apply("if", condition, never, equation.guard)),
        )

    def _transformed(self, equation: Equation, value: int, slope: int) -> Equation:
        """The equation for an operand that must have this `value`: a change of variables.

        `slope` is the derivative of that value by the equation's own.
        """
        log_slope = self.apply("log", self.apply("abs", slope))
        return Equation(value, equation.guard, self.apply("+", equation.log_jacobian, log_slope))

    def _coin(self, guard: int) -> int:
        """A fair choice between two solutions. The weight is doubled, so that each counts
        in full.
        """
        self.weigh(self.apply("if", guard, self.number(log(2)), self.number(0)))
        return self.pick(np.array([0.5, 0.5]))
