"""GeNIe's totals that are no weighted sums, such as a product of utilities.

bnq adds utilities up, so such a total must be the only utility among its parts. A part becomes a
variable with a state for each of its values, and the total a formula of those. A part with 8,000
rows and as many values would need 64 million numbers that way. The total is then worked out as one
table over the part's parents, and the part is left out.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain, islice
from math import prod
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bnq.formats.draft import CHANCE, UTILITY, Draft, Node
from bnq.formats.labelled_rows import outcome_table, state_number
from bnq.formats.limits import MAX_ENTRIES, MAX_PARENTS
from bnq.formats.numbers import convert
from bnq.formats.readers.genie.equations import parse_equation
from bnq.formats.readers.xml_tree import content
from bnq.model.distributions.formula import Formula
from bnq.model.factors import Factor, Floats, added
from bnq.model.formulas.expression import (
    COMPARISONS,
    OPERATIONS,
    RANDOM_TERMS,
    Expression,
    compared,
)
from bnq.model.scales import Scale, find_state, spelt
from bnq.temporal.template import start_name

_MOST_CASES = 1 << 20  # of a total that is a formula
_MOST_PARTS = 10_000  # of a total's formula, once the totals under it are written out
_MOST_AS_VARIABLE = 1 << 22  # rows times values


def combine_utilities(draft: Draft, totals: Sequence[Element]) -> None:
    """Make each total that no other total uses a utility, as a formula or else as one table."""
    parents = {total.get("id", ""): content(total.find("parents")).split() for total in totals}
    used = dict.fromkeys(chain.from_iterable(parents.values()))
    payoffs = {
        name: values for name in used if (values := _payoffs(draft.nodes.get(name))) is not None
    }
    large = [
        name
        for name, values in payoffs.items()
        if values.size * len(np.unique(values)) > _MOST_AS_VARIABLE
    ]
    for name in payoffs.keys() - large:
        _turn_into_variable(draft, draft.nodes[name], payoffs[name])
    formulas = _formulas(draft, totals, parents)
    final = [(draft.nodes.pop(name), formula) for name, formula in formulas.items()]
    final = [(node, formula) for node, formula in final if node.name not in used]
    untabulated = []
    for node, formula in final:
        prefers_table = _case_count(draft, formula) > _MOST_CASES or set(formula.names()) & set(
            large
        )
        if not (prefers_table and _add_table(draft, node, formula, payoffs)):
            untabulated.append((node, formula))
    still_needed = {name for _, formula in untabulated for name in formula.names()}
    for name in large:
        if name in still_needed:
            _turn_into_variable(draft, draft.nodes[name], payoffs[name])
        else:
            draft.leave_out("the parts of a total", draft.nodes.pop(name))
    for node, formula in untabulated:
        _add_formula(draft, node, formula)


def _payoffs(node: Node | None) -> Floats | None:
    """A utility's numbers, in row order."""
    if node and node.kind == UTILITY and node.table and (numbers := convert(node.table.texts)):
        return numbers.values
    return None


def _formulas(
    draft: Draft, totals: Sequence[Element], parents: Mapping[str, list[str]]
) -> dict[str, Expression]:
    """Each total's formula, with those of the totals under it written out. Empty on a fault."""
    formulas: dict[str, Expression] = {}
    for element, (name, parts) in zip(totals, parents.items()):
        node = draft.add(name, element)
        node.scale, timing = Scale(), element.get("dynamic")
        node.static, node.terminal = draft.is_temporal and not timing, timing == "terminal"
        if (expression := element.find("expression")) is None:
            weights = content(element.find("weights")).split()
            if len(weights) != len(parts):
                draft.fail(element, f"{name} needs one weight for each of its parents. Give them.")
            expression = element
            element.text = "+".join(map("({})*{}".format, weights, parts))
        if (formula := parse_equation(draft, name, parts, expression)) is None:
            node.is_faulty = True
            return {}
        formulas[name] = formula.substituted(formulas)
        if len(list(islice(formulas[name].walk(), _MOST_PARTS + 1))) > _MOST_PARTS:
            draft.fail(element, f"{name} has more than {_MOST_PARTS:,} parts. Simplify it.")
    return formulas


def _turn_into_variable(draft: Draft, node: Node, payoffs: Floats) -> None:
    """Make a utility a deterministic variable, with a state for each of its values."""
    assert node.table is not None
    node.kind, node.scale = CHANCE, Scale(values=tuple(np.unique(payoffs).tolist()))
    node.states = node.scale.names()
    outcome_table(draft, node, list(map(spelt, payoffs)), node.table.place, state_number)


def _shape(draft: Draft, names: Sequence[str]) -> list[int]:
    return [len(draft.nodes[name].states) if name in draft.nodes else 0 for name in names]


def _case_count(draft: Draft, formula: Expression) -> int:
    return prod(_shape(draft, formula.names()))


def _add_formula(draft: Draft, total: Node, formula: Expression) -> None:
    """Add the total as a formula.

    A utility is one table, so a formula with too many cases goes into a variable of its own, which
    inference can work out in stages.
    """
    if _case_count(draft, formula) > _MOST_CASES:
        value = draft.add(f"{total.name} value", total.place)
        value.scale, value.rule = total.scale, Formula(formula)
        value.parents = tuple(formula.names())
        value.static, value.terminal = total.static, total.terminal
        formula = Expression("variable", (), value.name)
    draft.nodes[total.name] = total
    total.kind, total.rule, total.parents = UTILITY, Formula(formula), tuple(formula.names())


def _add_table(
    draft: Draft, total: Node, formula: Expression, payoffs: Mapping[str, Floats]
) -> bool:
    """Add the total as one table. False if that would be too large, or could not be exact."""
    if not all(_is_known_in_each_case(draft, part, payoffs) for part in formula.walk()):
        return False
    scopes = _scopes(draft, formula.names(), payoffs)
    axes = list(dict.fromkeys(chain.from_iterable(scopes.values())))
    shape = _shape(draft, axes)
    if len(axes) > MAX_PARENTS or prod(shape) > MAX_ENTRIES:
        return False

    def spread_out(name: str, values: Any) -> Floats:
        """With an axis for each of the total's parents, which has length 1 if it is not used."""
        scope = tuple(map(axes.index, scopes[name]))
        table = np.asarray(values, float).reshape(_shape(draft, scopes[name]))
        sizes = [size if axis in scope else 1 for axis, size in enumerate(shape)]
        return added([Factor(scope, table)], range(len(axes)), sizes)

    def evaluated(part: Expression) -> Any:
        if part.operation == "finding":
            name, sign, (state,) = part.value
            node = draft.nodes[name]
            is_named = np.arange(len(node.states)) == find_state(node, state)
            return spread_out(name, is_named if sign == "=" else ~is_named)
        if part.operation == "variable":
            name, scale = part.value, draft.nodes[part.value].scale
            is_axis = scopes[name] == (name,)
            return spread_out(name, scale.values if scale and is_axis else payoffs[name])
        if part.is_constant:
            return part.value
        return _applied(part.operation, list(map(evaluated, part.arguments)))

    with np.errstate(all="ignore"):  # validation refuses what is no number
        total.values = np.broadcast_to(evaluated(formula), shape).copy()
    total.kind, total.parents = UTILITY, tuple(axes)
    draft.nodes[total.name] = total
    return True


def _is_known_in_each_case(draft: Draft, part: Expression, payoffs: Mapping[str, Floats]) -> bool:
    """Whether this part of a formula is one known number in each case of the total's parents."""
    if part.operation == "finding":
        return part.value[0] not in payoffs
    if part.operation != "variable":
        return part.operation not in RANDOM_TERMS
    node = draft.nodes[part.value]
    if node.name not in payoffs:
        return bool(node.scale and node.scale.values)
    fits_parents = len(set(node.parents)) == len(node.parents) and (
        payoffs[node.name].size == prod(_shape(draft, node.parents))
    )
    return fits_parents and start_name(node.name, 0) not in draft.nodes


def _scopes(
    draft: Draft, names: Sequence[str], payoffs: Mapping[str, Floats]
) -> dict[str, tuple[str, ...]]:
    """The axes that give each name's number: its parents, or itself where that is fewer cases."""
    scopes: dict[str, tuple[str, ...]] = {}
    for node in sorted(map(draft.nodes.__getitem__, names), key=lambda node: node.kind != UTILITY):
        taken = set(chain.from_iterable(scopes.values()))
        more_cases = prod(_shape(draft, [name for name in node.parents if name not in taken]))
        if node.kind == UTILITY or (node.name in payoffs and more_cases <= len(node.states)):
            scopes[node.name] = node.parents
        else:
            scopes[node.name] = (node.name,)
    return scopes


def _applied(operation: str, arguments: list[Any]) -> Any:
    """A condition's result is 0 or 1."""
    if operation == "if":
        return np.where(*arguments)
    if operation in COMPARISONS:
        return np.asarray(compared(operation, *arguments), float)
    if operation in ("and", "or"):
        return reduce(np.minimum if operation == "and" else np.maximum, arguments)
    return OPERATIONS[operation](*arguments)
