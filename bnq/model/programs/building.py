"""Building a program, one instruction after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnq.model.factors import Floats
from bnq.model.programs.instructions import Instruction, Program, calculated, finished

_NO_NUMBER = (
    "can be no number. Look for the logarithm or root of a negative, a division by 0, or a random "
    "term with an impossible argument or a vast count."
)


class ProgramBuilder:
    """Each method that writes an instruction returns the register that will hold its result."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.owner = ""  # the variable that new instructions belong to, which a refusal names
        self.missing_spread = ""  # what to say of a missing number, once a range has no spread
        self._constants: dict[float, int] = {}  # the register of each

    def program(self, outputs: Sequence[int]) -> Program:
        """The program so far, without what neither these outputs nor a finding needs."""
        return finished(self.instructions, outputs)

    def emit(self, operation: str, *inputs: int, detail: Any = None) -> int:
        self.instructions.append(Instruction(operation, inputs, detail, self.owner))
        return len(self.instructions) - 1

    def input(self, position: int) -> int:
        """A column that the caller supplies when the program is run."""
        return self.emit("input", detail=position)

    def number(self, value: float) -> int:
        """A constant."""
        if value not in self._constants:
            self._constants[value] = self.emit("number", detail=np.float64(value))
        return self._constants[value]

    def constant(self, register: int) -> float | None:
        """The register's number if that is known already, and otherwise None."""
        operation, _, detail, _ = self.instructions[register]
        return detail if operation == "number" else None

    def apply(self, operation: str, *inputs: int, detail: Any = None) -> int:
        """An instruction that involves no chance. It is worked out now if its inputs are known."""
        constants = [self.constant(register) for register in inputs]
        if operation == "if" and constants[0] is not None and not np.isnan(constants[0]):
            return inputs[1 if constants[0] > 0 else 2]
        if None in constants:
            return self.emit(operation, *inputs, detail=detail)
        with np.errstate(all="ignore"):
            return self.number(float(calculated(operation, constants, detail)))

    def minus(self, left: int, right: int) -> int:
        return self.apply("+", left, self.apply("-", right))

    def lookup(self, table: Any, *states: int) -> int:
        """The entry of the table that the states in these registers pick."""
        return self.apply("lookup", *states, detail=np.asarray(table, float))

    def pick(self, table: Floats, *parents: int) -> int:
        """A state drawn from the row that the `parents` choose. A certain table needs no draw."""
        if np.count_nonzero(table) * table.shape[-1] == table.size:
            return self.lookup(table.argmax(-1), *parents)
        return self.emit("pick", *parents, detail=table)

    def checked(self, register: int, subject: str) -> int:
        """The same value, but it is a fault of `subject` if that is not a finite number."""
        constant = self.constant(register)
        if constant is not None and np.isfinite(constant):
            return register
        return self.emit("check", register, detail=self.complaint(subject))

    def complaint(self, subject: str) -> str:
        """The message for when `subject` turns out to be no number."""
        return f"{subject[:200]} {self.missing_spread or _NO_NUMBER}"
