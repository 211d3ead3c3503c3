"""Finding and respelling the variables and states that a label, a formula or a query names."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bnq.formats.documents.trees import Enclosing, NewKey, Tree
from bnq.formats.readers.yaml.schema import is_definition
from bnq.formats.readers.yaml.scopes import Scope
from bnq.model.distributions import Distribution
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.model.scales import HasStates, find_state
from bnq.model.variables import Utility, Variable
from bnq.query import evidence
from bnq.query.notation import Term
from bnq.query.parser import NotationError, Parser, Vocabulary
from bnq.query.reading import with_utilities
from bnq.temporal.network import template_of

_QUERY = re.compile(r"(?i)(?<![\w.])(pr?|mpe|map|e|q)\s*\(")


def vocabulary_of(network: Network, parents: Sequence[str], scope: Scope) -> Vocabulary:
    """What the names mean in the definition of a part that has these parents."""
    names, variables = Names(parents), template_of(network)

    def find(typed: str) -> Variable | None:
        position = None if typed in scope.numbers else names.find(scope.full_name(typed))
        return None if position is None else variables[parents[position]]

    return Vocabulary(find, str, parents, scope.numbers)


def condition_in(label: str, vocabulary: Vocabulary) -> Expression | None:
    """None for `else`, for `leak`, and for a label that no longer makes sense."""
    try:
        return Parser(label, vocabulary).condition()
    except NotationError:
        return None


def formula_in(text: str, vocabulary: Vocabulary) -> Expression | None:
    """None for a formula that no longer makes sense."""
    try:
        return Parser(text, vocabulary).formula()
    except NotationError:
        return None


class Respelling(NamedTuple):
    """New names for variables and states, and how to apply them to the keys of a file.

    Each of the two functions returns its last argument for what is to stay as it is.
    """

    variable: Callable[[str, str], str]  # from a full name, and the name as it was typed
    state: Callable[[str, str], str]  # from a variable's full name, and one of its states

    def of_definition(
        self, entry: Tree, part: Variable | Utility, network: Network, scope: Scope
    ) -> Tree:
        """The keys of a part, or of one of its starts, with the new names."""
        vocabulary = vocabulary_of(network, part.parents, scope)

        def parent(typed: str) -> str:
            return self.variable(scope.full_name(typed), typed)

        changed: Tree = {}
        for key, value in entry.items():
            if key in ("parents", "knows"):
                changed[key] = parent(value) if isinstance(value, str) else list(map(parent, value))
            elif key == "found_again":
                changed[key] = {NewKey(parent(name), name): row for name, row in value.items()}
            elif key == "formula":
                changed[key] = self._of_text(value, vocabulary, Parser.formula)
            elif key == "absent":
                changed[key] = self._of_row(value, part)
            elif key == "states":
                changed[key] = [self.state(part.name, state) for state in value]
            elif key in ("p", "noisy_max") or (key == "values" and isinstance(part, Utility)):
                changed[key] = self._of_rows(value, part, vocabulary)
            elif key == "start":
                starts = [
                    self.of_definition(start, version, network, scope)
                    for start, version in zip(starts_in(value, part), part.timing.start)
                ]
                changed[key] = starts_like(value, starts, part)
        return entry | changed

    def of_expectation(self, text: str, network: Network) -> str:
        """The condition with the new names. A query that cannot be read is left for `check` to
        report.
        """
        parser = _Mentions(text, evidence.vocabulary(network), self)
        while query := _QUERY.search(text, parser.position):
            parser.position = query.start()
            try:
                parser.sentence(with_utilities(network))
            except NotationError:
                parser.position = query.end()
        return parser.respelt()

    def _of_text(self, text: str, vocabulary: Vocabulary, read: Callable[[Parser], object]) -> str:
        read(parser := _Mentions(text, vocabulary, self))
        return parser.respelt()

    def _of_rows(self, rows: Tree, part: Variable | Utility, vocabulary: Vocabulary) -> Tree:
        if not has_labels(rows, part):
            return self._of_row(rows, part)
        respelt = {}
        for label, row in rows.items():
            is_word = label in ("else", "leak")
            text = label if is_word else self._of_text(label, vocabulary, Parser.condition)
            respelt[NewKey(text, label)] = self._of_row(row, part)
        return respelt

    def _of_row(self, row: Tree, part: Variable | Utility) -> Tree:
        if isinstance(part, Utility) or isinstance(row, list):
            return row
        if isinstance(row, dict):
            return {NewKey(self._of_row(state, part), state): cell for state, cell in row.items()}
        return self.of_state(part, row)

    def of_state(self, variable: HasStates, typed: str) -> str:
        if (number := find_state(variable, typed)) is None:
            return typed
        state = variable.states[number]
        return typed if (new := self.state(variable.name, state)) == state else new


def has_labels(rows: Tree, part: Variable | Utility) -> bool:
    """Whether these are labelled rows, and not the one row of a root that names its states."""
    if not isinstance(rows, dict):
        return False
    return (
        bool(part.parents)
        or isinstance(part, Utility)
        or all(find_state(part, key) is None for key in rows)
    )


def rule_of(part: Variable | Utility) -> Distribution | None:
    return part.rule if isinstance(part, Utility) else part.distribution


def rows_key(part: Variable | Utility) -> str:
    """The key under which the part has its table."""
    return "values" if isinstance(part, Utility) else "p"


def starts_in(start: Tree, part: Variable | Utility) -> list[Tree]:
    """The value of the key `start`, as one definition for each step."""
    is_several = isinstance(start, list) and start and isinstance(start[0], dict)
    states = () if isinstance(part, Utility) else part.states
    return [
        version if is_definition(version, states) else {rows_key(part): version}
        for version in (start if is_several else [start])
    ]


def starts_like(start: Tree, versions: list[Tree], part: Variable | Utility) -> Tree:
    """The inverse of `starts_in`, in the form that `start` has as far as that can hold them."""
    if versions[1:] or (isinstance(start, list) and start and isinstance(start[0], dict)):
        return versions
    if starts_in(start, part)[0] is start or rows_key(part) not in versions[0]:
        return versions[0]
    definition = Enclosing(versions[0])
    definition.inner = rows_key(part)
    return definition if len(definition) > 1 else definition[definition.inner]


class _Mentions(Parser):
    """A parser that notes where each name stands that is to change.

    The expression that it returns would not do for that, since it keeps only where each part
    starts.
    """

    def __init__(self, text: str, vocabulary: Vocabulary, respelling: Respelling) -> None:
        super().__init__(text, vocabulary)
        self._respelling = respelling
        self._changes: dict[int, tuple[int, str]] = {}  # from a start to its end and its new text

    def respelt(self) -> str:
        text = self.text
        for start, (end, new) in sorted(self._changes.items(), reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def _variable(self) -> HasStates | None:
        start, variable = self._skip_spaces(), super()._variable()
        typed = self._typed_from(start)
        is_function = self.text[self.position :].lstrip().startswith("(")
        if variable and not is_function:
            new = self._respelling.variable(variable.name, _unquoted(typed))
            if new != _unquoted(typed):
                self._changes[start] = start + len(typed), written(Expression("variable", (), new))
        return variable

    def _state(self, variable: HasStates, pattern: re.Pattern[str], start: int) -> str | None:
        position, state = self._skip_spaces(), super()._state(variable, pattern, start)
        if state is not None:
            self._note_state(variable, position)
        return state

    def _ordinal_finding(self, variable: HasStates, start: int) -> Term | None:
        position, term = self._skip_spaces(), super()._ordinal_finding(variable, start)
        if term:
            after_sign = self.text[position:].lstrip("<>=≤≥").lstrip()
            self._note_state(variable, len(self.text) - len(after_sign))
        return term

    def _note_state(self, variable: HasStates, start: int) -> None:
        typed = self._typed_from(start)
        if (new := self._respelling.of_state(variable, _unquoted(typed))) != _unquoted(typed):
            finding = written(Expression("finding", (), ("X", "=", (new,))))
            self._changes[start] = start + len(typed), finding.removeprefix("X=")

    def _typed_from(self, start: int) -> str:
        return self.text[start : self.position].rstrip()


def _unquoted(typed: str) -> str:
    return typed[1:-1].replace(typed[0] * 2, typed[0]) if typed[:1] in ("'", '"') else typed
