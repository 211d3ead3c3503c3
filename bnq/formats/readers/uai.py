"""The UAI competitions' format for models and for evidence."""

import re
from collections.abc import Callable, Sequence
from math import prod
from typing import NoReturn

import numpy as np

from bnq.formats.draft import Draft, Node, shown
from bnq.formats.limits import MAX_ENTRIES, MAX_PARENTS
from bnq.formats.numbers import convert, word_faults, words
from bnq.formats.readers.scanner import line_finder
from bnq.model.factors import Floats
from bnq.model.normalising import TOLERATED, row_sums
from bnq.model.variables import Variable
from bnq.query.notation import Term

_COMMENT = r"(?m)(?:#|^[ \t]*+c(?!\S))[^\n]*+"


class _NumberCursor:
    """A cursor over a text of numbers. Places are positions among them."""

    def __init__(self, text: str, draft: Draft) -> None:
        converted = convert([text])
        if converted is None:
            offset, fault = next(word_faults(text))
            draft.fail(text.count("\n", 0, offset) + 1, fault)
        self.values = converted[0]
        self.position = 0
        self.draft = draft
        self._items = self.values.data
        draft.line_of = _number_lines(text)

    def integer(self, what: str, low: int, high: float) -> int:
        """The next number, which must be whole and within these bounds. `what` is for the
        message.
        """
        position = self.position
        try:
            value = self._items[position]
        except IndexError:
            self._cut_short(what)
        whole = int(value)
        if whole != value or not low <= whole <= high:
            wanted = f"{low:,}" if low == high else f"a whole number from {low} to {high:,}"
            self.draft.fail(position, f"Expected {what} here: {wanted}, not {value:g}.")
        self.position = position + 1
        return whole

    def array(self, shape: list[int]) -> Floats:
        size = prod(shape)
        self.integer("the size of the next table", size, size)
        self.position = end = self.position + size
        if end > len(self._items):
            self._cut_short("the rest of a table")
        return self.values[end - size : end].reshape(shape)

    def finish(self) -> None:
        if self.position < len(self.values):
            self.draft.fail(self.position, "These numbers are left over. Check the counts above.")

    def _cut_short(self, what: str) -> NoReturn:
        last = len(self.values) - 1 if len(self.values) else None
        self.draft.fail(last, f"The file ends before {what}. Is it cut short?")


def _number_lines(text: str) -> Callable[[int], int]:
    """From a number's position to its line. The text is searched only as far as is needed."""
    offsets: list[int] = []
    unseen, line_of = words(text), line_finder(text)

    def number_line(position: int) -> int:
        while len(offsets) <= position:
            offsets.append(next(unseen).start())
        return line_of(offsets[position])

    return number_line


def read(text: str, draft: Draft) -> None:
    bare = re.sub(_COMMENT, "", text) if "#" in text or "c" in text else text
    kind = re.match(r"\s*+(BAYES|MARKOV)\b", bare, re.I)
    if not kind:
        draft.fail(1, f"Expected BAYES or MARKOV, but found {shown(bare)}. Comments start with #.")
    numbers = _NumberCursor(bare.replace(kind[1], "", 1), draft)
    nodes = _read_variables(numbers, draft)
    factors = _read_factors(numbers, nodes)
    numbers.finish()
    if kind[1].upper() == "MARKOV":
        if "# nbr Factors" in text:
            _undo_agrum_markov_order(draft, factors, text.split("\n"))
        draft.factors = factors
        return
    if "#" in text:
        _undo_agrum_order(draft, factors, text.split("\n"))
    if _keep_as_factors(draft, factors):
        draft.factors = factors
        return
    for factor in factors:
        scope = factor.parents
        if node := draft.attach(scope[-1:] + scope[:-1], factor.parents_place, None):
            node.values, node.place = factor.values, factor.place


def _read_variables(numbers: _NumberCursor, draft: Draft) -> list[Node]:
    nodes = []
    states: dict[int, tuple[str, ...]] = {}
    for number in range(numbers.integer("the number of variables", 1, MAX_ENTRIES)):
        node = draft.add(str(number), numbers.position)
        size = numbers.integer("a number of states", 1, MAX_ENTRIES)
        draft.reserve_states(node.place, size)
        node.states = states.get(size) or states.setdefault(size, tuple(map(str, range(size))))
        nodes.append(node)
    return nodes


def _read_factors(numbers: _NumberCursor, nodes: list[Node]) -> list[Node]:
    factors, shapes, last = [], [], len(nodes) - 1
    for _ in range(numbers.integer("the number of tables", 0, MAX_ENTRIES)):
        factor = Node("", numbers.position)
        names, shape = [], []
        for _ in range(numbers.integer("the length of a scope", 0, MAX_PARENTS + 1)):
            node = nodes[numbers.integer("a variable", 0, last)]
            names.append(node.name)
            shape.append(len(node.states))
        factor.parents, factor.parents_place = tuple(names), factor.place
        factors.append(factor)
        shapes.append(shape)
    for factor, shape in zip(factors, shapes):
        factor.place = numbers.position
        factor.values = numbers.array(shape)
    return factors


def _undo_agrum_order(draft: Draft, factors: list[Node], lines: list[str]) -> None:
    """pyAgrum puts the first parent fastest. The only sign is a name after every scope."""
    comments = [_comment(lines, draft.line_of(factor.parents_place)) for factor in factors]
    with_several_parents = [factor for factor in factors if len(factor.parents) > 2]
    if not with_several_parents or not all(comments):
        return
    if len(set(comments)) < len(comments) or any(re.search(r"[\s(|,]", name) for name in comments):
        draft.fail(
            with_several_parents[0].parents_place,
            "A comment after every scope is the mark of pyAgrum, which orders parents its own way, "
            "but these may not be its names. If the order is standard, remove the comments; "
            "otherwise save the network from pyAgrum as BIF.",
        )
    for factor in with_several_parents:
        assert factor.values is not None
        *shape, width = factor.values.shape
        factor.values = np.moveaxis(factor.values.reshape(*shape[::-1], width).T, 0, -1)
    draft.warn(
        with_several_parents[0].parents_place,
        "The name after each scope marks a file from pyAgrum, so the first parent was read as the "
        "fastest. If the order is the standard one, remove those comments.",
    )


def _undo_agrum_markov_order(draft: Draft, factors: list[Node], lines: list[str]) -> None:
    """pyAgrum shuffles each scope. A comment after the table's size has it, the fastest first."""
    for factor in factors:
        assert factor.values is not None
        scope = re.findall("[0-9]+", _comment(lines, draft.line_of(factor.place)))[::-1]
        if sorted(scope) != sorted(factor.parents):
            draft.fail(
                factor.place,
                "`# nbr Factors` marks a file from pyAgrum, but no comment here gives the order of "
                "this table. If the order is standard, remove that mark.",
            )
        factor.parents = tuple(scope)
        factor.values = factor.values.reshape([len(draft.nodes[name].states) for name in scope])
    draft.warn(None, "This file is from pyAgrum, so each table's order was read from its comment.")


def _comment(lines: list[str], line: int) -> str:
    return lines[line - 1].partition("#")[2].strip()


def _keep_as_factors(draft: Draft, factors: list[Node]) -> bool:
    """Whether findings are folded into the tables, so that they are no longer conditional ones.

    Tables whose rows sum to 1 only in pgmpy's order are transposed on the way.
    """
    tables = [factor.values for factor in factors if factor.values is not None]
    if not tables or not all(table.ndim for table in tables):
        return False
    sums = row_sums(tables)
    if abs(sums - 1).max() <= TOLERATED:
        return False
    transposed = [table.reshape(table.shape[::-1]).T for table in tables]
    if (abs(row_sums(transposed) - 1) <= TOLERATED).all():
        for factor, table in zip(factors, transposed):
            factor.values = table
        draft.warn(
            None, "The rows sum to 1 only in pgmpy's order, so they were read in that order."
        )
        return False
    if sums.max() > 1 + TOLERATED:
        return False  # no finding can do that, so validation reports the row
    short = next(
        factor for factor, table in zip(factors, tables) if table.sum(-1).min() < 1 - TOLERATED
    )
    draft.warn(
        short.place,
        "This table has rows that sum to less than 1, as when findings are folded in, "
        "so the file was read as plain factors.",
    )
    return True


def read_evidence(text: str, draft: Draft, variables: Sequence[Variable]) -> list[Term]:
    numbers = _NumberCursor(text, draft)
    if len(numbers.values) % 2 == 0:  # the 2010 form starts with a count of samples
        if numbers.values[0] != 1:
            message = "Expected a count, then that many pairs of variable and state."
            draft.fail(0, f"{message} Keep one set of findings in a file.")
        numbers.position = 1
    terms = []
    for _ in range(numbers.integer("the number of findings", 0, MAX_ENTRIES)):
        variable = variables[numbers.integer("a variable", 0, len(variables) - 1)]
        state = numbers.integer(f"a state of {variable.name}", 0, len(variable.states) - 1)
        terms.append(Term(variable.name, "=", (variable.states[state],)))
    numbers.finish()
    return terms
