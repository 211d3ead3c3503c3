"""Formulas and the labels of rows, which are written in the query notation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from operator import attrgetter

import numpy as np

from bnq.errors import nearest
from bnq.formats.draft import UTILITY, Draft, DraftTable, Labelling, Node, Place, Selector
from bnq.formats.labelled_rows import arrange_by_spelling, cells_of
from bnq.formats.limits import MAX_ENTRIES, MAX_PARENTS
from bnq.model.formulas.expression import Expression
from bnq.model.names import Names
from bnq.model.normalising import FAULTS_PER_TABLE
from bnq.model.scales import HasStates, find_state
from bnq.model.validation import hint
from bnq.query.parser import NotationError, Parser, Vocabulary

_MOST_ROWS_OF_A_GATE = 32  # different ones; a larger table whose rows overlap is just faulty


class LabelReader:
    """Reads the texts of one node. If it lists no parents, those that they name are its parents."""

    def __init__(self, draft: Draft, node: Node) -> None:
        self._draft, self._node = draft, node
        self._names = Names(node.parents) if node.parents else draft.names
        self._vocabulary = Vocabulary(
            self._find, self._unknown_name_message, node.parents, node.scope.numbers
        )
        self._mentioned: dict[str, None] = {}
        self.faults = 0

    def read(self, text: str, place: Place, is_formula: bool = False) -> Expression | None:
        """A label as a condition, or a formula. None if it has a fault, which is then reported."""
        try:
            if self.faults >= FAULTS_PER_TABLE:
                return None
            parser = Parser(text, self._vocabulary)
            expression = parser.formula() if is_formula else parser.condition()
        except NotationError as error:
            self._draft.error(place, f"In {self._node.name}: {error.cause}", caret=error.caret())
            self.faults += 1
            return None
        self._mentioned |= dict.fromkeys(expression.names())
        return expression

    def finish(self) -> list[Node]:
        """The node's parents, which are now settled."""
        self._node.parents = self._node.parents or tuple(self._mentioned)
        return [self._draft.nodes[name] for name in self._node.parents]

    def _find(self, typed: str) -> Node | None:
        """The variable that a name means here, if it can be a parent."""
        if typed in self._node.scope.numbers:
            return None
        position = self._names.find(typed := self._node.scope.full_name(typed))
        node = None if position is None else self._draft.nodes[self._names.names[position]]
        if node is None and not self._node.parents:
            node = self._draft.earlier(typed)
        return node if node and node.kind != UTILITY else None

    def _unknown_name_message(self, typed: str) -> str:
        scope = self._node.scope
        typed = scope.full_name(typed)
        if typed in self._draft.nodes and self._draft.nodes[typed].kind == UTILITY:
            return f"{typed} is a utility, and nothing can depend on one. Make it a variable."
        for name in self._node.parents:
            if typed in self._draft.nodes[name].states:
                return f"A label names the parents, as in `{name}={typed}`."
        what = "among the parents" if self._node.parents else "a variable"
        local_name = nearest(typed, [*scope.parts, *scope.inputs])
        if local_name and scope.full_name(local_name) != typed:
            return f"{typed} is not {what}. Did you mean {local_name}?"
        return f"{typed} is not {what}. {hint(typed, [*self._names.names, *scope.numbers])}"


def read_formula(
    draft: Draft,
    node: Node,
    text: str,
    place: Place,
    drops_outside: bool,
    bounds: tuple[float, float] | None,
) -> None:
    from bnq.model.distributions.formula import Formula

    reader, node.rule_place = LabelReader(draft, node), place
    if formula := reader.read(text, place, is_formula=True):
        node.rule = Formula(formula, drops_outside, bounds)
        reader.finish()
    node.is_faulty = not formula


def read_labels(draft: Draft, node: Node, table: DraftTable) -> None:
    """Read the labels of a node's rows.

    Labels that each pick some states of some parents, and do not overlap, make a table. Any others
    make a gate, which is never spelt out case by case.
    """
    parents = [draft.nodes[name] for name in node.parents]
    rows = prod([len(parent.states) for parent in parents])
    # In a template, the labels do not spell the parents' full names.
    if not node.scope.prefix and arrange_by_spelling(draft, table, _SPELLING, parents, rows):
        return
    reader = LabelReader(draft, node)
    conditions = [
        None if row == table.default else reader.read(label, table.place_of(row))
        for row, label in enumerate(table.labels)
    ]
    parents = reader.finish()
    # A label at fault stands as `else` in a gate, so that the numbers are still checked.
    selectors = None if reader.faults else _selectors(draft, node, table, parents, conditions)
    if selectors is None:
        from bnq.model.distributions.gate import Gate, Label

        # The text that was typed may hold names that mean nothing outside the file.
        is_portable = not (node.scope.prefix or node.scope.numbers)
        texts = table.labels if is_portable else [""] * len(conditions)
        node.rule = Gate(tuple(map(Label, texts, conditions)), ())
        node.rule_place = table.place
    else:
        table.labelling = _SPELLING._replace(parse=lambda _, label: selectors[label])


def findings(
    condition: Expression, parents: Mapping[str, HasStates]
) -> dict[str, list[int]] | None:
    """For each parent that a condition names, the states that it covers.

    None unless the condition is just findings about different parents, joined by `and`.
    """
    covered_states = {}
    for part in condition.arguments if condition.operation == "and" else [condition]:
        if part.operation != "finding" or part.value[0] in covered_states:
            return None
        name, operator, typed = part.value
        states = {find_state(parents[name], state) for state in typed}
        covers_named = operator != "!="
        covered_states[name] = [
            state for state in range(len(parents[name].states)) if (state in states) == covers_named
        ]
    return covered_states


def _selectors(
    draft: Draft,
    node: Node,
    table: DraftTable,
    parents: list[Node],
    conditions: list[Expression | None],
) -> dict[str, Selector] | None:
    """The cases that each label covers, or None if the rows need a gate in place of a table."""
    shape = tuple([len(parent.states) for parent in parents])
    entries = prod(shape) * (len(node.states) or 1)
    if len(shape) > MAX_PARENTS or not 0 < entries <= MAX_ENTRIES:
        return None
    named = table.named or {}
    different_rows = {(text, str(named.get(row))) for row, text in enumerate(table.texts)}
    # Rows that overlap make a gate. Looking for that takes time in proportion to the table, and
    # is in vain once the tables are too large together, since the builder will refuse them.
    checks_overlap = (
        len(different_rows) <= _MOST_ROWS_OF_A_GATE and draft.labelled_entries <= MAX_ENTRIES
    )
    is_covered = np.zeros(shape if checks_overlap else (), bool)
    selectors: dict[str, Selector] = {}
    by_name = dict(zip(node.parents, parents))
    for label, condition in zip(table.labels, conditions):
        if condition is None:
            continue
        if (covered_states := findings(condition, by_name)) is None:
            return None
        selectors[label] = [
            states[0] if states and len(states) == 1 else states
            for states in map(covered_states.get, by_name)
        ]
        if checks_overlap:
            cells = cells_of(selectors[label], shape)
            if is_covered[cells].any():
                return None
            is_covered[cells] = True
    draft.labelled_entries += entries
    return selectors


def _spell(parents: Sequence[Node], _sample: str) -> Iterable[str]:
    terms = [[f"{parent.name}={state}" for state in parent.states] for parent in parents]
    return map(", ".join, product(*terms))


_SPELLING = Labelling(_spell, lambda parents, label: (), attrgetter("name"), "else")
