"""Telling, case by case, whether a number rests on an atom or varies continuously.

A loss such as `bernoulli(0.1) * lognormal(0, 1)` does both. A seen total can be solved only for a
part that varies, and a part that varies never meets a seen number by chance.
"""

from __future__ import annotations

from functools import partial, reduce
from math import log
from typing import NamedTuple

import numpy as np

from bnq.model.formulas.expression import COMPARISONS, Expression, Nature, nature_of
from bnq.model.programs.instructions import Instruction
from bnq.model.programs.writing import Writer

_NEVER_VARYING = (
    "number",
    "input",
    "pick",
    "lookup",
    "cell",
    "finite",
    "round",
    "floor",
    *COMPARISONS,
)


class Prediction(NamedTuple):
    """Registers for what a formula will do, before its continuous terms are drawn."""

    varies: int  # 1 in the cases where it will vary continuously
    atom: int  # its value in the other cases


class _ClippingGuess(NamedTuple):
    """Registers for a coin's guess at whether a min or max will give its limit, and that limit."""

    is_clipped: int
    limit: int


class Atoms:
    """An *atom* is a single value that has a probability above 0."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._varies: dict[int, int] = {}  # for a register, the one that says where it varies
        # These two know a part of a formula by its owner and its `id`.
        self._early: dict[tuple[str, int], tuple[Expression, int]] = {}
        self._guesses: dict[tuple[str, int], _ClippingGuess] = {}

    def nature(self, formula: Expression) -> Nature:
        return nature_of(formula, lambda name: self._writer.variable(name).nature)

    def written_early(self, formula: Expression) -> int | None:
        """The register of a part of a formula that `predicted` has already drawn."""
        early = self._early.get((self._writer.owner, id(formula)))
        return early[1] if early else None

    def predicted(self, formula: Expression) -> Prediction | None:
        """Where the formula will vary, and its value where it will not.

        Only its conditions and counts are drawn, and whether a limit will clip it is guessed. The
        result is None if those do not settle the matter.
        """
        writer, (operation, arguments, name, _) = self._writer, formula
        zero, nature = writer.number(0), self.nature(formula)
        if nature == "discrete" or (operation == "variable" and name in writer.values):
            return Prediction(zero, self._write_early(formula))
        if nature == "smooth":
            return Prediction(writer.number(1), zero)
        if operation == "variable":
            return self._predicted_variable(name)
        if operation == "sum" and self.nature(arguments[1]) == "smooth":
            return Prediction(writer.apply("!=", self._write_early(arguments[0]), zero), zero)
        if operation in ("min", "max"):
            return self._predicted_clipping(formula)
        if operation == "if":
            return self._predicted_branch(*arguments)
        if operation in ("+", "-", "*"):
            return self._predicted_arithmetic(operation, arguments)
        return None

    def _predicted_branch(
        self, test: Expression, then: Expression, otherwise: Expression
    ) -> Prediction | None:
        writer, condition = self._writer, self._write_early(test)
        if (constant := writer.constant(condition)) in (0, 1):
            return self.predicted(then if constant else otherwise)
        first, second = self.predicted(then), self.predicted(otherwise)
        if first is None or second is None:
            return None
        return Prediction(
            writer.apply("if", condition, first.varies, second.varies),
            writer.apply("if", condition, first.atom, second.atom),
        )

    def _predicted_arithmetic(
        self, operation: str, operands: tuple[Expression, ...]
    ) -> Prediction | None:
        apply, zero = self._writer.apply, self._writer.number(0)
        attempts = [self.predicted(operand) for operand in operands]
        parts = [part for part in attempts if part is not None]
        if len(parts) < len(operands):
            return None
        if operation == "-":
            return Prediction(parts[0].varies, apply("-", parts[0].atom))
        varies = reduce(partial(apply, "max"), [part.varies for part in parts])
        if operation == "*":  # A factor that rests on 0 holds the whole product there.
            for part in parts:
                is_nonzero = apply("max", part.varies, apply("!=", part.atom, zero))
                varies = apply("min", varies, is_nonzero)
        return Prediction(varies, reduce(partial(apply, operation), [part.atom for part in parts]))

    def guessed_clipped(self, formula: Expression) -> int | None:
        """The register of the guess that this min or max gives its limit, if one was made."""
        guess = self._guesses.get((self._writer.owner, id(formula)))
        return guess.is_clipped if guess else None

    def confirmed(self, formula: Expression, value: int) -> int:
        """The value, once the cases that guessed wrongly whether it is clipped are ruled out.

        The others count double, since the guess was a fair coin.
        """
        writer = self._writer
        if guess := self._guesses.get((writer.owner, id(formula))):
            is_off_limit = writer.apply("!=", value, guess.limit)
            is_right = writer.apply("!=", guess.is_clipped, is_off_limit)
            log_weight = writer.apply("+", writer.apply("log", is_right), writer.number(log(2)))
            writer.emit("weigh", log_weight, detail=writer.complaint(writer.owner))
            del self._guesses[writer.owner, id(formula)]
        return value

    def _predicted_clipping(self, formula: Expression) -> Prediction | None:
        writer, key = self._writer, (self._writer.owner, id(formula))
        *limits, part = sorted(formula.arguments, key=lambda p: self.nature(p) != "discrete")
        if len(limits) != 1 or self.nature(limits[0]) != "discrete":
            return None
        if (inner := self.predicted(part)) is None:
            return None
        if key not in self._guesses:
            coin = writer.pick(np.array([0.5, 0.5]))
            self._guesses[key] = _ClippingGuess(coin, self._write_early(limits[0]))
        is_clipped, limit = self._guesses[key]
        return Prediction(
            writer.apply("if", is_clipped, writer.number(0), inner.varies),
            writer.apply("if", is_clipped, limit, inner.atom),
        )

    def _predicted_variable(self, name: str) -> Prediction | None:
        writer, variable = self._writer, self._writer.variable(name)
        if not writer.has_formula(variable):  # Its atoms are the ranges that are one point.
            assert variable.scale is not None
            (low, high), state = variable.scale.ends(), writer.state(name)
            varies = writer.lookup(low < high, state)
            return Prediction(varies, writer.lookup(np.where(low < high, 0, low), state))
        distribution = variable.distribution
        assert distribution and distribution.formula
        if distribution.drops_outside:
            return None
        with writer.owned_by(name):
            return self.predicted(distribution.formula)

    def _write_early(self, formula: Expression) -> int:
        register = self._writer.expression(formula)
        # The formula is kept too, so that no other can take its id.
        self._early[self._writer.owner, id(formula)] = formula, register
        return register

    def either_varies(self, first: int, second: int) -> int:
        """A register that is 1 where one of these moves with some continuous draw."""
        instructions, waiting, needed = self._writer.instructions, [first, second], set()
        while waiting:
            if (source := waiting.pop()) not in needed and source not in self._varies:
                needed.add(source)
                if instructions[source].operation not in _NEVER_VARYING:
                    waiting += instructions[source].inputs
        for source in sorted(needed):
            self._varies[source] = self._result_varies(source, instructions[source])
        return self._writer.apply("max", self._varies[first], self._varies[second])

    def _result_varies(self, register: int, instruction: Instruction) -> int:
        """A register for where this result varies, once its inputs have such registers."""
        writer, (operation, inputs, detail, _) = self._writer, instruction
        apply, zero = writer.apply, writer.number(0)
        if operation in _NEVER_VARYING:
            return zero
        if operation in ("draw", "carry"):
            return writer.number(not detail.is_count)
        inputs_vary = [self._varies[source] for source in inputs]
        if operation in ("repeat", "retry") and any(
            step.operation == "draw" and not step.detail.is_count for step in detail.instructions
        ):
            return apply("!=", register, zero)
        if set(inputs_vary) == {zero}:
            return zero
        if operation == "if":
            return apply("if", inputs[0], *inputs_vary[1:])
        if operation in ("min", "max"):
            return apply("if", apply("!=", register, inputs[0]), inputs_vary[1], inputs_vary[0])
        varies = reduce(partial(apply, "max"), inputs_vary)
        is_product = operation in ("*", "/")
        return apply("min", varies, apply("!=", register, zero)) if is_product else varies
