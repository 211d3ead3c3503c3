"""GeNIe's equations, as bnq's formulas."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from math import inf
from xml.etree.ElementTree import Element

from bnq.formats.draft import Draft, Node, told_apart
from bnq.formats.readers.genie.intervals import give_means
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
from bnq.model.scales import Scale, find_state, no_such_state
from bnq.query.parser import NotationError, Parser, Vocabulary

_RENAMED = {"ln": "log", "sum": "+", "pow": "^"}
# GeNIe's manuals do not settle these, so a file that uses one says how it was read.
_UNSETTLED = {
    "gamma": "the arguments to be Gamma(shape, scale)",
    "log": "Log to be the natural logarithm",
}
# bnq has functions with these names, but they are not known to mean the same in GeNIe.
_NOT_GENIES = ("logistic", "pert", "pareto", "student")
_MOST_SWITCH_ARGUMENTS = 200
_COMPARISON = re.compile(r"\s*(<=|>=|<>|!=|==|[<>=])")
_SPELLINGS = {"<>": "!=", "==": "="}
_QUOTED_STATE = re.compile(r'\s*"([^"]*)"')


class _GenieParser(Parser):
    """GeNIe's grammar, where it differs from bnq's.

    Any number is a condition, a sign binds tighter than a power, `c ? a : b` is an `if`, and
    comparisons run from the left. Text in quotes is a state. It is held as the operation "state"
    until a comparison with its variable turns it into a finding.
    """

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        super().__init__(text, vocabulary)
        self.assumptions: set[str] = set()

    def call(self, typed: str, start: int) -> Expression:
        name = _RENAMED.get(typed.lower(), typed.lower())
        if name == "pi":
            self.expect(")")
            return number(math.pi)
        is_known = name in (*FUNCTIONS, *RANDOM_TERMS, *_SPECIAL, "switch", "choose")
        if not is_known or name in _NOT_GENIES:
            self.fail(f"bnq does not know the function {typed}. Write it in another way.", start)
        if typed.lower() in _UNSETTLED:
            self.assumptions.add(_UNSETTLED[typed.lower()])
        if name == "switch":
            return self._switch(*self.arguments())
        if name == "choose":
            return self._choose(*self.arguments())
        arguments = list(map(self.numeric, self.arguments()))
        if name == "uniform" and _may_cross(arguments):
            self.assumptions.add("Uniform to lie between its arguments, whichever is lower")
            arguments = [applied("min", *arguments), applied("max", *arguments)]
        if name in _SPECIAL:
            try:
                return _SPECIAL[name](*arguments)._replace(position=start)
            except TypeError:
                self.fail(f"{typed} has the wrong number of arguments.", start)
        return self.function(name, arguments, start)

    def disjunction(self) -> Expression:
        expression = self._negation()
        with self.nested():
            if not self.take("?"):
                return expression
            then = self.disjunction()
            self.expect(":")
            return _if(
                self.numeric(expression), self.numeric(then), self.numeric(self.disjunction())
            )

    def numeric(self, part: Expression) -> Expression:
        """A discrete parent without numbers of its own stands for its state's index."""
        if part.operation == "state":
            self.fail(
                'A state in quotes is no number. Compare it with its variable, as in X="a".',
                part.position,
            )
        if (node := self._node_of(part)) and not node.scale:
            node.scale = Scale(values=tuple(map(float, range(len(node.states)))))
        return part

    def _node_of(self, part: Expression) -> Node | None:
        node = self.vocabulary.find(part.value) if part.operation == "variable" else None
        return node if isinstance(node, Node) else None

    def _negation(self) -> Expression:
        """A comparison gives 0 or 1 to the next one, so `0.5<d<1.5` always holds."""
        left = self._sum()
        if sign := self._match(_COMPARISON):
            return self._comparisons(left, sign[1])
        return left

    def _comparisons(self, left: Expression, sign: str) -> Expression:
        comparison = self._compared(left, _SPELLINGS.get(sign, sign), self._sum())
        if next_sign := self._match(_COMPARISON):
            with self.nested():
                return self._comparisons(comparison, next_sign[1])
        return comparison

    def _compared(self, left: Expression, sign: str, right: Expression) -> Expression:
        for variable, state in ((left, right), (right, left)):
            node = self._node_of(variable)
            if node and state.operation == "state" and sign in ("=", "!="):
                if find_state(node, state.value) is None:
                    self.fail(no_such_state(node, state.value), state.position)
                return Expression("finding", (), (node.name, sign, (state.value,)), left.position)
        return Expression(sign, (self.numeric(left), self.numeric(right)), None, left.position)

    def _switch(self, subject: Expression, *cases: Expression) -> Expression:
        """The cases are pairs of a value and a result, and then perhaps a default."""
        if len(cases) > _MOST_SWITCH_ARGUMENTS or subject.is_random:
            raise FormulaError("has too many cases, or a random one. Make that a node of its own.")
        formula = self.numeric(cases[-1]) if len(cases) % 2 else number(0)
        for value, result in reversed(list(zip(cases[::2], cases[1::2]))):
            formula = _if(self._compared(subject, "=", value), self.numeric(result), formula)
        return formula

    def _choose(self, index: Expression, *results: Expression) -> Expression:
        node = self._node_of(index)
        if node and node.scale and node.scale.ranges:
            # A number drawn from an interval is never whole, so it would choose no result.
            self.assumptions.add(f"Choose to count the intervals of {node.name} from 0")
            keys = [Expression("state", (), state) for state in node.states]
        else:
            keys = list(map(number, range(len(results))))
        return self._switch(index, *chain.from_iterable(zip(keys, results)))

    def _atom(self) -> Expression:
        start = self._skip_spaces()
        if quoted := self._match(_QUOTED_STATE):
            return Expression("state", (), quoted[1], start)
        return super()._atom()

    def _signed(self) -> Expression:
        expression = self._operand()
        while self.take("^"):
            expression = self.applied("^", expression, self._operand())
        return expression

    def _operand(self) -> Expression:
        with self.nested():
            if self.take("-"):
                return self.applied("-", self._operand())
            return self._operand() if self.take("+") else self._atom()


def _may_cross(ends: Sequence[Expression]) -> bool:
    """Whether the two ends of a Uniform depend on parents, and are not yet put in order."""
    if len(ends) != 2 or all(end.is_constant for end in ends) or any(end.is_random for end in ends):
        return False
    return [end.operation for end in ends] != ["min", "max"]


def _as_condition(part: Expression) -> Expression:
    return part if part.is_condition else Expression("!=", (part, number(0)))


def _if(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    return applied("if", _as_condition(condition), then, otherwise)


_INFINITY = number(inf)
# GeNIe's functions whose arguments or meaning differ from those of bnq's.
_SPECIAL: dict[str, Callable[..., Expression]] = {
    "if": _if,
    "and": lambda *parts: Expression("and", tuple(map(_as_condition, parts))),
    "or": lambda *parts: Expression("or", tuple(map(_as_condition, parts))),
    "+": partial(applied, "+"),
    "^": lambda base, power: applied("^", base, power),
    "pow10": lambda power: applied("^", number(10), power),
    "trim": lambda x, low, high: applied("min", applied("max", x, low), high),
    "weibull": lambda scale, shape: applied("weibull", shape, scale),
    "truncnormal": lambda mean, sd, low, high=_INFINITY: applied(
        "truncnormal", mean, sd, low, high
    ),
}


def parse_equation(
    draft: Draft, name: str, parents: Sequence[str], element: Element
) -> Expression | None:
    """The formula in an element, with or without `name =`. None if it has a fault, which is
    reported.
    """
    text = re.sub(rf"\A{re.escape(name)}\s*=", "", content(element))
    nodes = {parent: draft.nodes[parent] for parent in parents if parent in draft.nodes}
    try:
        parser = _GenieParser(text, Vocabulary(nodes.get, "{} is not among the parents.".format))
        formula = parser.formula()
    except NotationError as error:
        draft.error(element, f"In {name}: {error.cause}", caret=error.caret())
        return None
    except FormulaError as error:
        draft.error(element, f"A Switch or Choose in {name} {error.message}")
        return None
    for assumption in sorted(parser.assumptions):
        draft.warn(element, f"In {name}, bnq takes {assumption}.")
    return formula


def read_equations(
    draft: Draft, elements: Sequence[tuple[Node, Element]], rejects_outliers: bool
) -> None:
    """Give each equation node its formula.

    If the network `rejects_outliers`, GeNIe's sampler discards what leaves a node's bounds.
    """
    for node, element in elements:
        _give_intervals(draft, node, element)
    for node, element in elements:
        if (definition := element.find("definition")) is None:
            draft.reject(node, element, f"{node.name} has no <definition>. Give it one.")
        elif formula := parse_equation(draft, node.name, node.parents, definition):
            bounds = _bounds(draft, definition) if rejects_outliers else None
            node.rule, node.rule_place = Formula(formula, bounds=bounds), definition
        else:
            node.is_faulty = True
    give_means(draft, [node for node, _ in elements])


def _bounds(draft: Draft, definition: Element) -> tuple[float, float] | None:
    try:
        bounds = float(definition.get("lower", "-inf")), float(definition.get("upper", "inf"))
    except ValueError:
        draft.fail(definition, "The bounds of this equation are no numbers. Correct them.")
    return None if bounds == (-inf, inf) else bounds


def _give_intervals(draft: Draft, node: Node, element: Element) -> None:
    intervals = element.findall("discretization/interval")
    lower = [definition.get("lower", "-inf") for definition in element.findall("definition")]
    edges = [*lower, *[interval.get("upper", "") for interval in intervals]]
    if intervals:
        node.states = tuple([interval.get("label", "").strip() for interval in intervals])
        draft.give_scale(node, edges, are_edges=True)
        if node.scale and not node.scale.size:
            node.states = ()
        elif node.scale and not all(node.states):
            node.states = told_apart(node.scale.names())
