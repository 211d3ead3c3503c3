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
from bnq.model.programs.writing import Writer, settled_by_range, threshold_of
from bnq.model.scales import Scale, find_state, no_such_state, scale_of
from bnq.model.variables import Variable

_MOST_CASES = 1 << 16  # of the variables of one table
_STEP_CASES = 256  # of one step of a long sum, unless it has only two operands
_MOST_OUTCOMES = 1024  # states of a hidden node
_MOST_ENTRIES = 8_000_000  # of all the tables of one rule
_SEQUENCES = ("+", "*", "min", "max")


class Summand(NamedTuple):
    """A term of a sum, with its mean and its variance in each case of `scope`."""

    scope: Scope
    means: Floats
    variances: Floats


class Tabulator:
    """Nodes are numbered from 0: first the variables that are used, and then one for each link.

    `ranks` give the order in which the variables stand in their network.
    """

    def __init__(self, variables: Sequence[Variable], ranks: Sequence[int]) -> None:
        self.nodes, self._ranks = list(variables), list(ranks)
        self.links: list[Link] = []
        self._numbers = {variable.name: node for node, variable in enumerate(variables)}
        self._spread: dict[str, None] = {}
        self._edges: dict[str, None] = {}
        self._hidden: dict[str, Expression] = {}  # a node for each part that got one
        self._given, self._entries = len(variables), 0

    @property
    def sizes(self) -> list[int]:
        return [len(node.states) for node in self.nodes]

    def tables(self, *last: Link) -> CompiledRule:
        return CompiledRule((*self.links, *last), tuple(self._spread), tuple(self._edges))

    def tests(self, conditions: Sequence[Expression]) -> list[Test]:
        """Comparisons that share a variable are settled together, so they see one number."""
        conditions = [self._with_findings(condition, may_shrink=True) for condition in conditions]
        atoms = [atom for condition in conditions for atom in _atoms(condition)]
        compared_names = {n for atom in atoms if self._needs_numbers(atom) for n in atom.names()}
        joint = [
            atom
            for atom in atoms
            if self._needs_numbers(atom) or not compared_names.isdisjoint(atom.names())
        ]
        settled: dict[int, tuple[int, Integers]] = {}
        for group in self._linked(joint, lambda name: True):
            node, outcomes = self._node_of(group)
            settled |= {id(atom): (node, column > 0) for atom, column in zip(group, outcomes.T)}

        def test(part: Expression) -> Test | tuple[int, Integers]:
            if part.operation not in LOGIC:
                return settled.get(id(part)) or self._finding(part)
            needed = {"and": len(part.arguments), "atleast": part.value}.get(part.operation, 1)
            return Test(needed, tuple(map(test, part.arguments)), part.operation == "not")

        tests = map(test, conditions)
        return [each if isinstance(each, Test) else Test(1, (each,)) for each in tests]

    def chain(self, tests: Sequence[Test]) -> tuple[Automaton, Scope, Integers]:
        """The automaton, and its final state as a table over the last nodes that it reads."""
        automaton = Automaton(tests, self.sizes, self._ranks)
        *layers, last = automaton.layers()
        before: Scope = ()
        for nodes, moves, size in layers:
            before = (self._add(before + nodes, np.eye(size)[moves if before else moves[0]]),)
        return automaton, before + last.nodes, last.moves if before else last.moves[0]

    def truth(self, test: Test) -> int:
        """A node whose state is 1 where the test holds, and otherwise 0."""
        automaton, scope, final = self.chain([test])
        return self._add(scope, np.eye(2)[np.array(list(map(len, automaton.outcomes)))[final]])

    def outcomes(self, formulas: Sequence[Expression], most: int) -> tuple[Link, Floats]:
        """A table over the combinations of values that the formulas can have, and those values."""
        scope, cases = self.run(formulas)
        if any(np.any(form.random_parts()) for form in cases.outputs):
            raise NotExactError("")
        values = np.array([np.broadcast_to(f.constant, cases.groups.shape) for f in cases.outputs])
        distinct, picks = np.unique(values.T, axis=0, return_inverse=True)
        if len(distinct) > 4 * most:
            raise NotExactError("")
        # Values that differ only by rounding, as 0.1 + 0.2 and 0.3 do, are one.
        tidy = [[float(f"{value + 0:.15g}") for value in row] for row in distinct.tolist()]
        distinct, merged = np.unique(tidy, axis=0, return_inverse=True)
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
        scope = tuple([self._numbers[name] for name in names])
        if not 0 < prod(shape := self.shape(scope)) <= _MOST_CASES or len(scope) > 24:
            raise NotExactError("")
        writer = Writer(self._operand)
        for position, name in enumerate(names):
            writer.states[name] = writer.input(position)
        for part in [part for formula in formulas for part in formula.walk()]:
            if part.operation == "variable" or (
                part.operation == "finding" and self._needs_numbers(part)
            ):
                self._require_number(part.names()[0])
        registers = (
            [writer.truncated(formulas[0], owner)] if owner else map(writer.expression, formulas)
        )
        program = writer.program([writer.checked(register, "") for register in list(registers)])
        if not self._spread.keys().isdisjoint(writer.spread):
            raise NotExactError("")  # two tables would each draw their own place within a range
        self._spread |= writer.spread
        inputs = list(np.indices(shape, float).reshape(len(shape), -1)) if shape else []
        try:
            return scope, BranchCases(program, inputs, 8 * _MOST_CASES)
        except FormulaError as error:
            if writer.gap:  # a question may never reach the range that has no spread
                raise NotExactError("") from None
            states = np.unravel_index(error.row or 0, shape) if shape else ()
            case = self.case(dict(zip(scope, map(int, states))))
            message = error.message.strip().replace(".", f" when {case}." if case else ".", 1)
            raise FormulaError(message) from None

    def summands(self, formula: Expression, may_add_nodes: bool) -> list[Summand]:
        """Terms that are independent once their nodes' states are known."""
        parts = _added_parts(self._with_findings(formula))
        summands = []
        for group in self._linked(parts, self._has_spread):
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
        return self.shrunk(self._with_findings(formula))

    def shrunk(self, formula: Expression) -> Expression:
        """With hidden nodes in place of some parts, if it has too many cases for one table."""
        if self._cases(formula) <= _MOST_CASES // 16 or not formula.arguments:
            return formula
        if formula.operation in LOGIC:
            node = self.truth(self.tests([formula])[0])
            return Expression("finding", (), (self.nodes[node].name, "=", ("1",)))
        if formula.operation in ("sum", "table"):
            return formula
        parts = list(map(self.shrunk, formula.arguments))
        if formula.operation in _SEQUENCES:
            run: list[Expression] = []
            for part in parts:
                if run[1:] and self._cases(formula.with_arguments([*run, part])) > _STEP_CASES:
                    run = [self._apart(formula.with_arguments(run))]
                run.append(part)
            parts = run
        for position in sorted(range(len(parts)), key=lambda p: -self._cases(parts[p])):
            if self._cases(formula.with_arguments(parts)) > _MOST_CASES:
                parts[position] = self._apart(parts[position])
        return formula.with_arguments(parts)

    def shape(self, scope: Scope) -> list[int]:
        return [len(self.nodes[node].states) for node in scope]

    def case(self, states: States) -> str:
        """Words for these states of some nodes."""
        named = [
            f"{self.nodes[node].name}={self.nodes[node].states[state]}"
            for node, state in states.items()
            if node < self._given
        ]
        if len(named) < len(states):
            named.append("some values of its formulas")
        return listing(named, 30)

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
        if may_shrink and self._cases(formula) > _MOST_CASES // 16:
            sides = [self._apart(self.shrunk(side)) for side in sides]
        return self._by_states(formula.with_arguments(sides))

    def _by_states(self, comparison: Expression) -> Expression:
        """A finding in its place, if a variable's state settles it."""
        if (parts := threshold_of(comparison)) is None:
            return comparison
        name, operation, threshold = parts
        variable = self.nodes[self._numbers[name]]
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

    def _apart(self, part: Expression) -> Expression:
        """A hidden node that has the part's value."""
        if part.is_constant or not part.arguments:
            return part
        key = repr(part.placeless())
        if (
            part.is_random
            or any(p.operation in ("table", "index") for p in part.walk())
            or key not in self._hidden
        ):
            link, values = self.outcomes([part], _MOST_OUTCOMES)
            node = self._add(*link, Scale(values=tuple(values[:, 0].tolist())))
            self._hidden[key] = Expression("variable", (), self.nodes[node].name)
        return self._hidden[key]

    def _node_of(self, atoms: Sequence[Expression]) -> tuple[int, Floats]:
        link, outcomes = self.outcomes(atoms, _MOST_OUTCOMES)
        return self._add(*link), outcomes

    def _add(self, scope: Scope, table: Floats, scale: Scale | None = None) -> int:
        if scale:
            self._entries += table.size
            if self._entries > _MOST_ENTRIES:
                raise NotExactError("")
        node, states = len(self.nodes), tuple(map(str, range(table.shape[-1])))
        name = f"\0{node}"  # no variable can be called this
        self.nodes.append(Variable(name, scale.names() if scale else states, scale=scale))
        self._ranks.append(min([self._ranks[above] for above in scope], default=0))
        self._numbers[name] = node
        self.links.append((scope, table))
        return node

    def _operand(self, name: str) -> Variable:
        """As a variable that is known only by its state."""
        return self.nodes[self._numbers[name]]._replace(parents=(), distribution=_GIVEN)

    def _require_number(self, name: str) -> None:
        variable = self.nodes[self._numbers[name]]
        if variable.gives_number and not variable.state_gives_value:
            raise NotExactError(name)

    def _has_spread(self, name: str) -> bool:
        scale = self.nodes[self._numbers[name]].scale
        return bool(scale and scale.ranges)

    def _needs_numbers(self, atom: Expression) -> bool:
        if atom.operation != "finding":
            return True
        variable = self.nodes[self._numbers[atom.value[0]]]
        return any(variable.number_meant(text) is not None for text in atom.value[2])

    def _finding(self, finding: Expression) -> tuple[int, Integers]:
        """A node, and whether the finding holds in each of its states."""
        name, operator, typed = finding.value
        variable = self.nodes[self._numbers[name]]
        holds = np.zeros(len(variable.states), bool)
        for text in typed:
            if (state := find_state(variable, text)) is None:
                raise FormulaError(f"cannot be used: {no_such_state(variable, text)}")
            holds[state] = True
        return self._numbers[name], holds != (operator == "!=")

    def _cases(self, formula: Expression) -> int:
        return prod([len(self.nodes[self._numbers[name]].states) for name in formula.names()])

    def _linked(
        self, parts: Sequence[Expression], links_them: Callable[[str], bool]
    ) -> Iterator[list[Expression]]:
        """Groups of the parts, which are joined by the variables that they share."""
        # Each part has a node of its own here, so that one without any variable is a group too.
        part_nodes = range(len(self.nodes), len(self.nodes) + len(parts))
        scopes = [
            [node, *[self._numbers[name] for name in part.names() if links_them(name)]]
            for node, part in zip(part_nodes, parts)
        ]
        return (
            [parts[place] for place in sorted(group)]
            for group in list(components(scopes, part_nodes))
        )


_GIVEN = Table(np.ones(1))


def _atoms(condition: Expression) -> Iterator[Expression]:
    if condition.operation in LOGIC:
        for part in condition.arguments:
            yield from _atoms(part)
    else:
        yield condition


def _added_parts(formula: Expression) -> list[Expression]:
    operation, arguments, *_ = formula
    if operation == "+" and not formula.is_constant:
        return [part for argument in arguments for part in _added_parts(argument)]
    varying = [place for place, part in enumerate(arguments) if not part.is_constant]
    if len(varying) == 1 and (operation in ("-", "*") or (operation, varying) == ("/", [0])):
        (at,) = varying
        parts = _added_parts(arguments[at])
        return [formula.with_arguments((*arguments[:at], p, *arguments[at + 1 :])) for p in parts]
    return [formula]
