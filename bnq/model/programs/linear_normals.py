"""Recognising a conditional linear Gaussian variable, however its formula is written.

`formulas.linear` reads a formula as it stands. Here the discrete parents are first given each of
their states in turn, so that a formula may choose its intercept, slopes and variance by them.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import product
from math import prod

import numpy as np

from bnq.model.factors import Floats
from bnq.model.formulas.linear import Linear
from bnq.model.laws.law import NORMAL
from bnq.model.network import Network
from bnq.model.programs.instructions import Program
from bnq.model.programs.writing import Writer
from bnq.model.scales import scale_of
from bnq.model.variables import Variable

_MOST_CASES = 1 << 14


def linear_normals(
    network: Network, variable: Variable, continuous: Container[str]
) -> dict[tuple[int, ...], Linear] | None:
    """The linear terms for each case of the parents that are not `continuous`.

    The result is None if the formula is not linear in some case.
    """
    numbers = [name for name in variable.parents if name in continuous]
    discrete = [network[name] for name in variable.parents if name not in continuous]
    sizes = [len(parent.states) for parent in discrete]
    if prod(sizes) > _MOST_CASES or (variable.distribution and variable.distribution.bounds):
        return None
    normals = {}
    for case in product(*map(range, sizes)):
        writer = Writer(network.__getitem__)
        for parent, state in zip(discrete, case):
            writer.states[parent.name] = writer.number(state)
            if (scale := scale_of(parent)) and scale.values:
                writer.values[parent.name] = writer.number(scale.values[state])
        for position, name in enumerate(numbers):
            writer.values[name] = writer.input(position)
        normal = _linear_normal(writer.program([writer.formula(variable)]), numbers)
        if normal is None:
            return None
        normals[case] = normal
    return normals


def _linear_normal(program: Program, parents: Sequence[str]) -> Linear | None:
    """The program's output as linear terms, or None if it is not linear.

    Each register is followed as a vector of its weights on 1, on each parent, and on each standard
    normal draw.
    """
    first_draw = 1 + len(parents)
    size, next_draw = first_draw + program.random_terms, first_draw
    forms: list[Floats] = []
    for operation, inputs, detail, _ in program.instructions:
        operands, form = [forms[register] for register in inputs], np.zeros(size)
        is_constant = [not operand[1:].any() for operand in operands]
        if operation == "number":
            form[0] = detail
        elif operation == "input":
            form[1 + detail] = 1
        elif operation == "+":
            form = np.sum(operands, axis=0)
        elif operation == "-":
            form = -operands[0]
        elif operation == "*" and any(is_constant):
            factor, term = operands if is_constant[0] else operands[::-1]
            form = factor[0] * term
        elif operation == "/" and is_constant[1] and operands[1][0]:
            form = operands[0] / operands[1][0]
        elif operation == "draw" and detail is NORMAL and is_constant[1] and operands[1][0] >= 0:
            form = operands[0].copy()
            form[next_draw] = operands[1][0]
            next_draw += 1
        else:
            return None
        if not np.isfinite(form).all():
            return None
        forms.append(form)
    form = forms[program.outputs[0]]
    slopes = dict(zip(parents, form[1:first_draw].tolist()))
    return Linear(float(form[0]), slopes, float(form[first_draw:] @ form[first_draw:]))
