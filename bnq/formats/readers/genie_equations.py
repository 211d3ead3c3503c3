"""GeNIe's equations, as bnq's formulas."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from math import inf, prod
from xml.etree.ElementTree import Element

import numpy as np

from bnq.formats.draft import CHANCE, UTILITY, Draft, Node
from bnq.formats.labelled_rows import outcome_table, state_number
from bnq.formats.numbers import convert
from bnq.formats.readers.xml_tree import content
from bnq.model.distributions.formula import Formula
from bnq.model.formulas.expression import (
    FUNCTIONS,
    RANDOM_TERMS,
    Expression,
    FormulaError,
    applied,
    number,
)
from bnq.model.scales import Scale, spelt
from bnq.query.notation import Term
from bnq.query.parser import NotationError, Parser, Vocabulary

_MOST_CASES, _MOST_PARTS = 1 << 20, 10_000
_RENAMED = {"ln": "log", "sum": "+", "pow": "^"}
# The manual's text on these could not be checked, so a file that uses one says how it was read.
_UNCHECKED = {
    "exponential": "Exponential(rate)",
    "gamma": "Gamma(shape, scale)",
    "weibull": "Weibull(scale, shape)",
}


class _GenieParser(Parser):
    """Any number is a condition, a sign binds tighter than a power, and `c ? a : b` is an `if`."""

    def call(self, typed: str, start: int) -> Expression:
        name = _RENAMED.get(typed.lower(), typed.lower())
        if name == "pi":
            self.expect(")")
            return number(math.pi)
        if name not in (*FUNCTIONS, *RANDOM_TERMS, *_SPECIAL):
            self.fail(f"bnq does not know the function {typed}. Write it in another way.", start)
        arguments = list(map(self.numeric, self.arguments()))
        if name in _SPECIAL:
            try:
                return _SPECIAL[name](*arguments)._replace(position=start)
            except TypeError:
                self.fail(f"{typed} has the wrong number of arguments.", start)
        return self.function(name, arguments, start)

    def either(self) -> Expression:
        found = self._negation()
        with self.nested():
            if not self.take("?"):
                return found
            then = self.either()
            self.expect(":")
            return _if(self.numeric(found), self.numeric(then), self.numeric(self.either()))

    def numeric(self, part: Expression) -> Expression:
        """A discrete parent without numbers of its own stands for its state's index."""
        node = self.vocabulary.find(part.value) if part.operation == "variable" else None
        if isinstance(node, Node) and not node.scale:
            node.scale = Scale(values=tuple(map(float, range(len(node.states)))))
        return part

    def _finding(self) -> Term | None:
        is_named = re.compile(r'\s*\w+\s*!?=\s*"').match(self.text, self.position)
        return super()._finding() if is_named else None

    def _signed(self) -> Expression:
        found = self._operand()
        while self.take("^"):
            found = self.applied("^", found, self._operand())
        return found

    def _operand(self) -> Expression:
        with self.nested():
            if self.take("-"):
                return self.applied("-", self._operand())
            return self._operand() if self.take("+") else self._atom()


def _holds(part: Expression) -> Expression:
    return part if part.is_condition else Expression("!=", (part, number(0)))


def _if(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    return applied("if", _holds(condition), then, otherwise)


def _switch(subject: Expression, *cases: Expression) -> Expression:
    if len(cases) > 200 or any(part.operation in RANDOM_TERMS for part in subject.walk()):
        raise FormulaError("has too many cases, or a random one. Make that a node of its own.")
    found = cases[-1] if len(cases) % 2 else number(0)
    for value, result in reversed(list(zip(cases[::2], cases[1::2]))):
        found = _if(Expression("=", (subject, value)), result, found)
    return found


def _choose(index: Expression, *results: Expression) -> Expression:
    return _switch(index, *[part for n, its in enumerate(results) for part in (number(n), its)])


_ENDLESS = number(inf)
_SPECIAL: dict[str, Callable[..., Expression]] = {
    "if": _if,
    "switch": _switch,
    "choose": _choose,
    "and": lambda *parts: Expression("and", tuple(map(_holds, parts))),
    "or": lambda *parts: Expression("or", tuple(map(_holds, parts))),
    "+": partial(applied, "+"),
    "^": lambda base, power: applied("^", base, power),
    "pow10": lambda power: applied("^", number(10), power),
    "trim": lambda x, low, high: applied("min", applied("max", x, low), high),
    "weibull": lambda scale, shape: applied("weibull", shape, scale),
    "truncnormal": lambda mean, sd, low, high=_ENDLESS: applied("truncnormal", mean, sd, low, high),
}


def parsed(draft: Draft, name: str, parents: Sequence[str], element: Element) -> Expression | None:
    """The element's text, with or without `name =` before it. None once a fault is reported."""
    text = re.sub(rf"\A{re.escape(name)}\s*=", "", content(element)).replace("<>", "!=")
    nodes = {parent: draft.nodes[parent] for parent in parents if parent in draft.nodes}
    try:
        found = _GenieParser(
            text, Vocabulary(nodes.get, "{} is not among the parents.".format)
        ).formula()
    except NotationError as error:
        draft.error(element, f"In {name}: {error.cause}", caret=error.caret())
        return None
    except FormulaError as error:
        draft.error(element, f"A Switch or Choose in {name} {error.message}")
        return None
    for operation in sorted(_UNCHECKED.keys() & {part.operation for part in found.walk()}):
        draft.warn(element, f"In {name}, bnq takes the arguments to be {_UNCHECKED[operation]}.")
    return found


def read_equations(draft: Draft, elements: Sequence[tuple[Node, Element]], rejects: bool) -> None:
    """If the network `rejects` outliers, GeNIe's sampler discards what leaves a node's bounds."""
    needs_states = {
        p
        for node in draft.nodes.values()
        if not node.scale or not node.scale.is_chosen
        for p in node.parents
    }
    for node, element in elements:
        _give_intervals(draft, node, element, node.name in needs_states)
    for node, element in elements:
        if (definition := element.find("definition")) is None:
            draft.reject(node, element, f"{node.name} has no <definition>. Give it one.")
        elif formula := parsed(draft, node.name, node.parents, definition):
            node.rule, node.rule_place = (
                Formula(formula, drops_outside=bool(node.states)),
                definition,
            )
            if rejects and not node.states and definition.attrib:
                draft.warn(definition, f"Draws of {node.name} outside its bounds are kept.")
        else:
            node.is_faulty = True


def _give_intervals(draft: Draft, node: Node, element: Element, needs_states: bool) -> None:
    intervals = element.findall("discretization/interval")
    lower = [definition.get("lower", "-inf") for definition in element.findall("definition")]
    edges = [*lower, *[interval.get("upper", "") for interval in intervals]]
    if not needs_states and any("inf" in edge.lower() for edge in edges):
        return  # a formula below could make nothing of a range without an end
    if intervals:
        node.states = tuple([interval.get("label", "").strip() for interval in intervals])
        draft.give_scale(node, edges, are_edges=True)
        if node.scale and node.scale.is_chosen:
            node.states = ()
        elif node.scale and not all(node.states):
            node.states = node.scale.names()


def combine_utilities(draft: Draft, totals: Sequence[Element]) -> None:
    """For totals that are no weighted sums: the utilities under them become variables."""
    parents = {its.get("id", ""): content(its.find("parents")).split() for its in totals}
    used = set(chain.from_iterable(parents.values()))
    for name in used & draft.nodes.keys():
        _as_variable(draft, draft.nodes[name])
    formulas: dict[str, Expression] = {}
    for element, (name, above) in zip(totals, parents.items()):
        node = draft.add(name, element)
        node.scale, timing = Scale(is_chosen=True), element.get("dynamic")
        node.static, node.terminal = draft.is_temporal and not timing, timing == "terminal"
        if (expression := element.find("expression")) is None:
            expression = element
            element.text = "+".join(
                map("({})*{}".format, content(element.find("weights")).split(), above)
            )
        if (formula := parsed(draft, name, above, expression)) is None:
            node.is_faulty = True
            return
        formulas[name] = formula.substituted(formulas)
        if len(list(islice(formulas[name].walk(), _MOST_PARTS + 1))) > _MOST_PARTS:
            draft.fail(element, f"{name} has more than {_MOST_PARTS:,} parts. Simplify it.")
    for name, formula in formulas.items():
        node = draft.nodes.pop(name)
        if name not in used:
            _add_total(draft, node, formula)


def _as_variable(draft: Draft, node: Node) -> None:
    if node.kind == UTILITY and node.table and (numbers := convert(node.table.texts)):
        node.kind, node.scale = CHANCE, Scale(values=tuple(np.unique(numbers[0]).tolist()))
        node.states = node.scale.names()
        outcome_table(draft, node, list(map(spelt, numbers[0])), node.table.place, state_number)


def _add_total(draft: Draft, node: Node, formula: Expression) -> None:
    """A utility is one table, so a wide formula becomes a variable, which can take steps."""
    if (
        prod(
            [
                len(draft.nodes[name].states) if name in draft.nodes else 1
                for name in formula.names()
            ]
        )
        > _MOST_CASES
    ):
        value = draft.add(f"{node.name} value", node.place)
        value.scale, value.rule, value.parents = (
            node.scale,
            Formula(formula),
            tuple(formula.names()),
        )
        value.static, value.terminal = node.static, node.terminal
        formula = Expression("variable", (), value.name)
    draft.nodes[node.name] = node
    node.kind, node.rule, node.parents = UTILITY, Formula(formula), tuple(formula.names())
