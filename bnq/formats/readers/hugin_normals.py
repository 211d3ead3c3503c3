"""Hugin's continuous nodes, as formulas.

Such a node has one `normal (mean, variance)` for each case of its discrete parents, in row order.
The mean is linear in its continuous parents.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod

from bnq.errors import counted
from bnq.formats.draft import Draft, Node, Place, shown
from bnq.formats.numbers import number_fault
from bnq.model.distributions.formula import Formula
from bnq.model.formulas.expression import Expression, FormulaError, applied, number

_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)", re.I)
_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NAME = r"[^\W\d]\w*+"
_TERM = re.compile(rf"((?:\s*+[-+])*+)\s*+(?:({_NUMBER})(?:\s*+\*\s*+({_NAME}))?|({_NAME}))\s*+")


def read_normals(draft: Draft, node: Node, text: str, place: Place) -> None:
    """Give a continuous node the formula that the `data` of its potential stands for."""
    node.table = None
    if any(parent not in draft.nodes for parent in node.parents):
        node.is_faulty = True  # validation names the unknown parent
        return
    discrete = [draft.nodes[name] for name in node.parents if draft.nodes[name].states]
    continuous = [name for name in node.parents if not draft.nodes[name].states]
    rows, wanted = _NORMAL.findall(text), prod(len(parent.states) for parent in discrete)
    try:
        if rest := _NORMAL.sub(" ", text).strip("() \t\r\n"):
            raise FormulaError(f"has {shown(rest)}. Write each entry as normal (mean, variance).")
        if len(rows) != wanted:
            raise FormulaError(
                f"has {counted(len(rows), 'distribution')}. Give {wanted:,}, one for each case of "
                "its discrete parents."
            )
        means = [_mean(mean, continuous) for mean, _ in rows]
        deviations = [_deviation(variance.strip()) for _, variance in rows]
    except FormulaError as error:
        draft.reject(node, place, f"The continuous node {node.name} {error.message}")
        return
    normals = [
        mean if sd.value == 0 else applied("normal", mean, sd)
        for mean, sd in zip(means, deviations)
    ]
    node.rule, node.rule_place = Formula(_by_case(normals, discrete)), place


def _mean(text: str, continuous: Sequence[str]) -> Expression:
    """A sum of terms such as `2`, `X` and `0.5 * X`."""
    terms: list[Expression] = []
    position = 0
    while position < len(text) or not terms:
        match = _TERM.match(text, position)
        if not match or (terms and not match[1]):
            raise FormulaError(f"has the mean {shown(text)}. Write it as in 2 + 0.5 * X.")
        signs, factor, name = match[1], match[2], match[3] or match[4]
        if name and name not in continuous:
            raise FormulaError(f"uses {name}, which is not a continuous parent. Make it one.")
        factors = [number(_number(factor))] if factor else []
        if name:
            factors.append(Expression("variable", (), name))
        term = applied("*", *factors) if factors[1:] else factors[0]
        terms.append(applied("-", term) if signs.count("-") % 2 else term)
        position = match.end()
    return applied("+", *terms) if terms[1:] else terms[0]


def _deviation(variance: str) -> Expression:
    """The standard deviation. It stays a root, so that the file's own number stays in sight."""
    if _number(variance) < 0:
        raise FormulaError(f"has the variance {variance}. Give one that is not negative.")
    return applied("sqrt", number(_number(variance)))


def _number(text: str) -> float:
    if fault := number_fault(text):
        raise FormulaError(f"cannot be read: {fault}")
    return float(text)


def _by_case(rows: Sequence[Expression], parents: Sequence[Node]) -> Expression:
    """A formula of nested `if`s that picks the row for the states of these parents."""
    return _by_state(rows, parents, parents[0].states) if parents else rows[0]


def _by_state(
    rows: Sequence[Expression], parents: Sequence[Node], states: tuple[str, ...]
) -> Expression:
    """The same, for just these states of the first parent.

    They are halved each time, so that many states nest only a little.
    """
    if len(states) == 1:
        return _by_case(rows, parents[1:])
    half = len(states) // 2
    cut = len(rows) // len(states) * half
    test = Expression("finding", (), (parents[0].name, "in" if half > 1 else "=", states[:half]))
    first = _by_state(rows[:cut], parents, states[:half])
    return applied("if", test, first, _by_state(rows[cut:], parents, states[half:]))
