"""The instructions of a program, and the arithmetic that every way of running one shares.

Instruction i fills register i, from the registers in its `inputs`. A state is held as its index,
and a condition as 1 or 0. NaN stands for no number.

| Operation | Inputs | Detail | Result |
|---|---|---|---|
| number | | the number | |
| input | | its position | a column that the caller supplies |
| arithmetic, comparisons, if | the operands | | |
| finite | a number | | whether it is a finite number |
| lookup | states | a table | its entry |
| cell | a number | rising cuts | how many of them are at or below it |
| pick | states | a table | a state, drawn from their row |
| draw | arguments | a `Law` | a random number |
| carry | a draw, its arguments, other arguments | a `Law` | the same draw under the others |
| repeat | n, the body's inputs | a `Program` | the sum of n runs |
| retry | two bounds, the body's inputs | a `Program` | the first run between the bounds |
| check | a number | what to say | the same, if it is a finite number |

The rest are findings. They have no result, but change the weight of a case.

| Operation | Inputs | The weight is multiplied by |
|---|---|---|
| weigh | a logarithm | its exponential |
| equal | a guard, a log Jacobian, two numbers | whether they are equal, or the density of that |
| density | a guard, a log Jacobian, x, arguments | the density at x of the `Law` in the detail |

A case whose guard is 0 is left alone. A case that meets a finding with positive probability
outweighs any that meets it only with a density, so each run also counts those *atoms*.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from bnq.model.formulas.expression import COMPARISONS, OPERATIONS, compared
from bnq.model.laws.law import Law

MOST_UNDEFINED = 1e-6  # the probability of no number that a model may have, as far out in a tail
FINDINGS = ("weigh", "equal", "density")
RANDOM = ("pick", "draw", "carry")  # each takes one standard normal number, when simulated


class Instruction(NamedTuple):
    """One step of a program. The tables at the top of this module say what each field holds."""

    operation: str
    inputs: tuple[int, ...] = ()
    detail: Any = None
    owner: str = ""  # the variable whose distribution it is part of


class Program(NamedTuple):
    """Instructions to be run in order, and the registers that hold the results."""

    instructions: list[Instruction]
    outputs: list[int]
    expiring: list[list[int]]  # for each instruction, the registers that no later one reads

    @property
    def random_terms(self) -> int:
        return sum(instruction.operation in RANDOM for instruction in self.instructions)


def finished(instructions: Sequence[Instruction], outputs: Sequence[int]) -> Program:
    """The program without the instructions that neither a finding nor an output needs.

    The remaining registers are numbered afresh.
    """
    needed = set(outputs)
    for register in reversed(range(len(instructions))):
        if register in needed or instructions[register].operation in FINDINGS:
            needed.add(register)
            needed.update(instructions[register].inputs)
    renumbered = {register: position for position, register in enumerate(sorted(needed))}
    kept, last_use = [], {}
    for register, position in renumbered.items():
        operation, inputs, detail, owner = instructions[register]
        inputs = tuple([renumbered[source] for source in inputs])
        kept.append(Instruction(operation, inputs, detail, owner))
        for source in (*inputs, position):
            last_use[source] = position
    outputs = [renumbered[register] for register in outputs]
    expiring: list[list[int]] = [[] for _ in kept]
    for register in last_use.keys() - outputs:
        expiring[last_use[register]].append(register)
    return Program(kept, outputs, expiring)


def calculated(operation: str, operands: Sequence[Any], detail: Any) -> Any:
    """The result of an instruction that involves no chance, for numbers or arrays of them."""
    if function := OPERATIONS.get(operation):
        return function(*operands)
    if operation in COMPARISONS:
        left, right = operands
        return _undefined_with(compared(operation, left, right), left, right)
    if operation == "if":
        condition, then, otherwise = operands
        return _undefined_with(np.where(condition > 0, then, otherwise), condition)
    if operation == "finite":
        return np.isfinite(operands[0]) * 1.0
    if operation == "cell":
        return _undefined_with(detail.searchsorted(operands[0], "right"), operands[0])
    assert operation == "lookup"
    return _undefined_with(detail.take(row_of(operands, detail.shape), mode="clip"), *operands)


def row_of(states: Sequence[Any], shape: Sequence[int]) -> Any:
    """The position of these states among all the cases of a table's first axes."""
    row = states[0] if states else 0
    for state, size in zip(states[1:], shape[1:]):
        row = row * size + state
    return np.asarray(row).astype(np.intp)


def _undefined_with(result: Any, *operands: Any) -> Any:
    """The result, with NaN wherever an operand is NaN."""
    result = np.asarray(result, float)
    for operand in operands:
        if (is_undefined := np.isnan(operand)).any():
            result = np.where(is_undefined, np.nan, result)
    return result


def log_likelihood_of(
    law: Law, x: Any, log_jacobian: Any, arguments: Sequence[Any]
) -> tuple[Any, Any]:
    """ln of the density or probability of x, and whether it is a probability.

    The logarithm is NaN where the arguments are not valid. An x that is no number came from solving
    a formula for a value that it cannot have, and so has no density.
    """
    log_density, is_atom = law.log_density(x, *arguments), law.is_count
    if not is_atom:  # A continuous term is still an atom where it is certain, as normal(3, 0) is.
        least, most = law.support(*arguments)
        is_atom = least == most
        log_density = log_density + log_jacobian
        if np.any(is_atom):
            log_density = np.where(is_atom, np.log(compared("=", x, least)), log_density)
    is_valid = law.is_valid(*arguments)
    if not (np.all(is_valid) and np.isfinite(x).all()):
        log_density = np.where(is_valid, np.where(np.isfinite(x), log_density, -inf), np.nan)
    return log_density, is_atom
