"""Conditions and formulas as exact tables over hidden nodes, for the engines that need tables.

Logic becomes a chain that holds only the counts that can still matter. Anything with numbers in it
is run exactly for each case of its variables. Where neither can be done, `NotExactError` is raised,
and questions that touch the rule are answered from its program instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from bnq.errors import listing
from bnq.model.distributions import Link
from bnq.model.distributions.rule import CompiledRule
from bnq.model.distributions.table import Table
from bnq.model.factors import Floats, Integers, Scope, States
from bnq.model.formulas.automaton import Automaton, Test
from bnq.model.formulas.expression import COMPARISONS, LOGIC, Expression, FormulaError, compared
from bnq.model.graph import components
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.outcomes import means_and_variances
from bnq.model.programs.thresholds import settled_by_range, threshold_of
from bnq.model.programs.writing import Writer
from bnq.model.scales import Scale, find_state, no_such_state, scale_of
from bnq.model.variables import Variable

_MOST_CASES = 1 << 16  # of the variables of one table
_MOST_UNSHRUNK_CASES = _MOST_CASES // 16  # a formula with more is worked out in several steps
_MOST_RUN_CASES = 8 * _MOST_CASES  # once an exact run has split them
_MOST_AXES = 24  # of one table
_STEP_CASES = 256  # of one step of a long sum, unless it has only two operands
_MOST_OUTCOMES = 1024  # states of a hidden node
_MOST_ENTRIES = 8_000_000  # of all the tables of one rule
_ASSOCIATIVE = ("+", "*", "min", "max")
_STATE_ONLY = Table(np.ones(1))  # stands in for the distribution of a variable that is given


class Summand(NamedTuple):
    """A term of a sum, with its mean and its variance in each case of `scope`."""

    scope: Scope
    means: Floats
    variances: Floats


class Tabulator:
    """Builds the `links` for some conditions or formulas of the same variables.

    Nodes are numbered from 0: first the variables that are used, and then one for each link.
    `ranks` give the order in which the variables stand in their network.
    """

    def __init__(self, variables: Sequence[Variable], ranks: Sequence[int]) -> None:
        self.nodes, self._ranks = list(variables), list(ranks)
        self.links: list[Link] = []
        self._node_by_name = {variable.name: node for node, variable in enumerate(variables)}
        self._spread: dict[str, None] = {}
        self._edges: dict[str, None] = {}
        self._hidden: dict[str, Expression] = {}  # a node for each part that got one
        self._variable_count, self._entries = len(variables), 0

    @property
    def sizes(self) -> list[int]:
        return [len(node.states) for node in self.nodes]

    def tables(self, *last: Link) -> CompiledRule:
        """All the links so far, and any `last` one, as the tables of a rule."""
        return CompiledRule((*self.links, *last), tuple(self._spread), tuple(self._edges))

    def tests(self, conditions: Sequence[Expression]) -> list[Test]:
        """The conditions as tests on nodes, which an `Automaton` can read.

        Comparisons that share a variable are settled together by one new node, so that they see one
        and the same number.
        """
        conditions = [self._with_findings(condition, may_shrink=True) for condition in conditions]
        leaves = [leaf for condition in conditions for leaf in _elementary_conditions(condition)]
        compared_names = {n for leaf in leaves if self._needs_numbers(leaf) for n in leaf.names()}
        joint = [
            leaf
            for leaf in leaves
            if self._needs_numbers(leaf) or not compared_names.isdisjoint(leaf.names())
        ]
        settled: dict[int, tuple[int, Integers]] = {}
        for group in self._connected_groups(joint, lambda name: True):
            node, outcomes = self._joint_node(group)
            settled |= {id(leaf): (node, column > 0) for leaf, column in zip(group, outcomes.T)}

        def test(part: Expression) -> Test | tuple[int, Integers]:
            if part.operation not in LOGIC:
                return settled.get(id(part)) or self._finding(part)
            needed = {"and": len(part.arguments), "atleast": part.value}.get(part.operation, 1)
            return Test(needed, tuple(map(test, part.arguments)), part.operation == "not")

        tests = map(test, conditions)
        return [each if isinstance(each, Test) else Test(1, (each,)) for each in tests]

    def chain(self, tests: Sequence[Test]) -> tuple[Automaton, Scope, Integers]:
        """Add a node for each layer of the tests' automaton but the last.

        Returns the automaton, and its final state as a scope and a table over that.
        """
        automaton = Automaton(tests, self.sizes, self._ranks)
        *layers, last = automaton.layers()
        # The first layer starts from the one initial state, so it has no node before it.
        previous: Scope = ()
        for nodes, moves, size in layers:
            table = np.eye(size)[moves if previous else moves[0]]
            previous = (self._add_node(previous + nodes, table),)
        return automaton, previous + last.nodes, last.moves if previous else last.moves[0]

    def truth(self, test: Test) -> int:
        """A node whose state is 1 where the test holds, and otherwise 0."""
        automaton, scope, final = self.chain([test])
        truths = np.array([1 if holding else 0 for holding in automaton.outcomes])
        return self._add_node(scope, np.eye(2)[truths[final]])

    def outcomes(self, formulas: Sequence[Expression], most: int) -> tuple[Link, Floats]:
        """A table over the combinations of values that the formulas can have, and those values."""
        scope, cases = self.run(formulas)
        if any(np.any(form.random_parts()) for form in cases.outputs):
            raise NotExactError("")
        values = np.array([np.broadcast_to(f.constant, cases.groups.shape) for f in cases.outputs])
        distinct, picks = np.unique(values.T, axis=0, return_inverse=True)
        if len(distinct) > 4 * most:  # Merging near values is unlikely to leave few enough.
            raise NotExactError("")
        # Values that differ only by rounding, as 0.1 + 0.2 and 0.3 do, are one.
        rounded = [[float(f"{value + 0:.15g}") for value in row] for row in distinct.tolist()]
        distinct, merged = np.unique(rounded, axis=0, return_inverse=True)
        size = len(distinct)
        if size > most or cases.group_count * size > _MOST_ENTRIES:
            raise NotExactError("")
        cells = cases.groups * size + merged.ravel()[picks.ravel()]
        table: Any = np.bincount(cells, cases.weights, cases.group_count * size)
        return (scope, table.reshape(*self.shape(scope), size)), distinct

    def run(
        self, formulas: Sequence[Expression], owner: Variable | None = None
    ) -> tuple[Scope, BranchCases]:
        """The nodes that the formulas name, and an exact run with a group for each of their cases.

        With an `owner`, the one formula is that variable's.
        """
        names = list(dict.fromkeys(name for formula in formulas for name in formula.names()))
        scope = tuple([self._node_by_name[name] for name in names])
        shape = self.shape(scope)
        if not 0 < prod(shape) <= _MOST_CASES or len(scope) > _MOST_AXES:
            raise NotExactError("")
        writer = Writer(self._known_by_state)
        for position, name in enumerate(names):
            writer.states[name] = writer.input(position)
        for part in [part for formula in formulas for part in formula.walk()]:
            if part.operation == "variable" or (
                part.operation == "finding" and self._needs_numbers(part)
            ):
                self._require_number(part.names()[0])
        if owner:
            registers = [writer.truncated(formulas[0], owner)]
        else:
            registers = [writer.expression(formula) for formula in formulas]
        program = writer.program([writer.checked(register, "") for register in registers])
        if not self._spread.keys().isdisjoint(writer.spread):
            raise NotExactError("")  # two tables would each draw their own place within a range
        self._spread |= writer.spread
        inputs = list(np.indices(shape, float).reshape(len(shape), -1)) if shape else []
        try:
            return scope, BranchCases(program, inputs, _MOST_RUN_CASES)
        except FormulaError as error:
            if writer.missing_spread:  # a question may never reach the range that has no spread
                raise NotExactError("") from None
            states = np.unravel_index(error.row or 0, shape) if shape else ()
            case = self.described_case(dict(zip(scope, map(int, states))))
            message = error.message.strip().replace(".", f" when {case}." if case else ".", 1)
            raise FormulaError(message) from None

    def summands(self, formula: Expression, may_add_nodes: bool) -> list[Summand]:
        """The formula as a sum of terms that are independent once their nodes' states are known."""
        parts = _added_parts(self._with_findings(formula))
        summands = []
        for group in self._connected_groups(parts, self._has_spread):
            term = Expression("+", tuple(group))
            scope, cases = self.run([self.shrunk(term) if may_add_nodes else term])
            means, variances = means_and_variances(cases, cases.outputs[0])
            if not np.isfinite(means + variances).all():
                raise NotExactError("")
            summands.append(
                Summand(scope, *[a.reshape(self.shape(scope)) for a in (means, variances)])
            )
        return summands

    def prepared(self, formula: Expression) -> Expression:
        """The formula in the form that `run` can take."""
        return self.shrunk(self._with_findings(formula))

    def shrunk(self, formula: Expression) -> Expression:
        """With hidden nodes in place of some parts, if it has too many cases for one table."""
        if self._case_count(formula) <= _MOST_UNSHRUNK_CASES or not formula.arguments:
            return formula
        if formula.operation in LOGIC:
            node = self.truth(self.tests([formula])[0])
            return Expression("finding", (), (self.nodes[node].name, "=", ("1",)))
        if formula.operation in ("sum", "table"):
            return formula
        parts = list(map(self.shrunk, formula.arguments))
        if formula.operation in _ASSOCIATIVE:
            # Whenever the operands so far have too many cases, their result becomes one node.
            running: list[Expression] = []
            for part in parts:
                if (
                    running[1:]
                    and self._case_count(formula.with_arguments([*running, part])) > _STEP_CASES
                ):
                    running = [self._as_hidden_node(formula.with_arguments(running))]
                running.append(part)
            parts = running
        for position in sorted(range(len(parts)), key=lambda p: -self._case_count(parts[p])):
            if self._case_count(formula.with_arguments(parts)) > _MOST_CASES:
                parts[position] = self._as_hidden_node(parts[position])
        return formula.with_arguments(parts)

    def shape(self, scope: Scope) -> list[int]:
        return [len(self.nodes[node].states) for node in scope]

    def described_case(self, states: States) -> str:
        """Words for these states of some nodes, for a message."""
        words = [
            f"{self.nodes[node].name}={self.nodes[node].states[state]}"
            for node, state in states.items()
            if node < self._variable_count
        ]
        if len(words) < len(states):
            words.append("some values of its formulas")
        return listing(words, most=30)

    def _with_findings(self, formula: Expression, may_shrink: bool = False) -> Expression:
        """With findings in place of the comparisons that states settle.

        If it `may_shrink`, each side of a comparison with very many cases first becomes a node.
        """
        if formula.is_constant or not formula.arguments:
            return formula
        if formula.operation not in COMPARISONS:
            parts = [self._with_findings(part, may_shrink) for part in formula.arguments]
            return formula.with_arguments(parts)
        sides = list(map(self._with_findings, formula.arguments))
        if may_shrink and self._case_count(formula) > _MOST_UNSHRUNK_CASES:
            sides = [self._as_hidden_node(self.shrunk(side)) for side in sides]
        return self._as_finding(formula.with_arguments(sides))

    def _as_finding(self, comparison: Expression) -> Expression:
        """A finding in its place, if a variable's state settles it."""
        if (parts := threshold_of(comparison)) is None:
            return comparison
        name, operation, threshold = parts
        variable = self.nodes[self._node_by_name[name]]
        scale = scale_of(variable)
        if scale and scale.ranges:
            truths = settled_by_range(variable, operation, threshold)
            if threshold in scale.ranges and operation not in (">=", "<"):
                self._edges[name] = None
        elif scale and scale.values and variable.state_gives_value:
            truths = compared(operation, np.array(scale.values), threshold)
        else:
            return comparison
        if np.isnan(truths).any():
            return comparison
        states = tuple([state for state, holds in zip(variable.states, truths) if holds])
        return Expression("finding", (), (name, "in", states))

    def _as_hidden_node(self, part: Expression) -> Expression:
        """A hidden node that has the part's value."""
        if part.is_constant or not part.arguments:
            return part
        key = repr(part.placeless())
        # Two random parts are two draws, and the text of a long array does not tell it apart.
        has_array = any(inner.operation in ("table", "index") for inner in part.walk())
        if part.is_random or has_array or key not in self._hidden:
            link, values = self.outcomes([part], _MOST_OUTCOMES)
            node = self._add_node(*link, Scale(values=tuple(values[:, 0].tolist())))
            self._hidden[key] = Expression("variable", (), self.nodes[node].name)
        return self._hidden[key]

    def _joint_node(self, conditions: Sequence[Expression]) -> tuple[int, Floats]:
        """A node with a state for each way that the conditions can turn out, and those ways."""
        link, outcomes = self.outcomes(conditions, _MOST_OUTCOMES)
        return self._add_node(*link), outcomes

    def _add_node(self, scope: Scope, table: Floats, scale: Scale | None = None) -> int:
        """Add a link, and return its node. With a `scale`, the node's states are numbers."""
        if scale:
            self._entries += table.size
            if self._entries > _MOST_ENTRIES:
                raise NotExactError("")
        node, states = len(self.nodes), tuple(map(str, range(table.shape[-1])))
        name = f"\0{node}"  # no variable can be called this
        self.nodes.append(Variable(name, scale.names() if scale else states, scale=scale))
        self._ranks.append(min([self._ranks[above] for above in scope], default=0))
        self._node_by_name[name] = node
        self.links.append((scope, table))
        return node

    def _known_by_state(self, name: str) -> Variable:
        """The variable without its parents and its formula, as if only its state were known."""
        return self.nodes[self._node_by_name[name]]._replace(parents=(), distribution=_STATE_ONLY)

    def _require_number(self, name: str) -> None:
        """There are no exact tables if they need a formula's number, which its state hides."""
        variable = self.nodes[self._node_by_name[name]]
        if variable.gives_number and not variable.state_gives_value:
            raise NotExactError(name)

    def _has_spread(self, name: str) -> bool:
        scale = self.nodes[self._node_by_name[name]].scale
        return bool(scale and scale.ranges)

    def _needs_numbers(self, condition: Expression) -> bool:
        """Whether it takes more than the variables' states to tell if the condition holds."""
        if condition.operation != "finding":
            return True
        variable = self.nodes[self._node_by_name[condition.value[0]]]
        return any(variable.number_meant(text) is not None for text in condition.value[2])

    def _finding(self, finding: Expression) -> tuple[int, Integers]:
        """A node, and whether the finding holds in each of its states."""
        name, operator, typed = finding.value
        variable = self.nodes[self._node_by_name[name]]
        holds = np.zeros(len(variable.states), bool)
        for text in typed:
            if (state := find_state(variable, text)) is None:
                raise FormulaError(f"cannot be used: {no_such_state(variable, text)}")
            holds[state] = True
        return self._node_by_name[name], holds != (operator == "!=")

    def _case_count(self, formula: Expression) -> int:
        return prod([len(self.nodes[self._node_by_name[name]].states) for name in formula.names()])

    def _connected_groups(
        self, parts: Sequence[Expression], connects: Callable[[str], bool]
    ) -> Iterator[list[Expression]]:
        """Groups of the parts, which are joined by the variables that they share."""
        # Each part has a node of its own here, so that one without any variable is a group too.
        part_nodes = range(len(self.nodes), len(self.nodes) + len(parts))
        scopes = [
            [node, *[self._node_by_name[name] for name in part.names() if connects(name)]]
            for node, part in zip(part_nodes, parts)
        ]
        return (
            [parts[place] for place in sorted(group)]
            for group in list(components(scopes, part_nodes))
        )


def _elementary_conditions(condition: Expression) -> Iterator[Expression]:
    """The comparisons and findings that the logic of a condition combines."""
    if condition.operation in LOGIC:
        for part in condition.arguments:
            yield from _elementary_conditions(part)
    else:
        yield condition


def _added_parts(formula: Expression) -> list[Expression]:
    """The terms that add up to the formula, with constant factors multiplied in."""
    operation, arguments, *_ = formula
    if operation == "+" and not formula.is_constant:
        return [part for argument in arguments for part in _added_parts(argument)]
    varying = [place for place, part in enumerate(arguments) if not part.is_constant]
    if len(varying) == 1 and (operation in ("-", "*") or (operation, varying) == ("/", [0])):
        (varying_place,) = varying
        parts = _added_parts(arguments[varying_place])
        return [
            formula.with_arguments(
                (*arguments[:varying_place], term, *arguments[varying_place + 1 :])
            )
            for term in parts
        ]
    return [formula]
