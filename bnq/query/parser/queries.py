"""Reading whole queries, and the lists of terms that make up a query or some evidence."""

from __future__ import annotations

import re
from typing import NamedTuple

from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.query.notation import Term
from bnq.query.parser.findings import Vocabulary
from bnq.query.parser.formulas import FormulaParser
from bnq.query.parser.scanner import DECIMAL, NotationError

_HEAD = re.compile(r"\s*(pr?|mpe|map|e|q)\s*\(", re.IGNORECASE)
_INTERVENTION = re.compile(r"\s*(do|had)\s*\(", re.IGNORECASE)
_AFTER_TERM = ("", ",", "|", ")")
_ARITHMETIC_SIGNS = tuple("+-*/^<>=!≤≥")
# From the word around a finding, and the finding's operator, to the operator of the whole term.
_INTERVENTION_OPERATORS = {("do", "="): "do", ("do", "~"): "do~", ("had", "="): "had"}


class CombinedQueryError(NotationError):
    """The text is arithmetic on queries, which only `Engine.query` takes."""

    def __init__(self, source: str, position: int) -> None:
        super().__init__("This takes one query, and no arithmetic on it.", source, position)


class Sentence(NamedTuple):
    """A query as typed: "P", "E", "Q", "MPE" or "MAP", and what stands on each side of the bar."""

    head: str
    left: list[Term]  # for "E" and "Q", one term whose `condition` is the formula
    right: list[Term]
    level: float = 0.0  # of a quantile


class Parser(FormulaParser):
    """Reads one text, as a `query`, as `terms`, as a `condition` or as a `formula`."""

    def query(self, with_utilities: Vocabulary) -> Sentence:
        """The whole text as one query."""
        if not _HEAD.match(self.text) and re.search(rf"(?i)(?<!\w){_HEAD.pattern}", self.text):
            raise CombinedQueryError(self.text, self._skip_spaces())
        sentence = self.sentence(with_utilities)
        if self._peek() in _ARITHMETIC_SIGNS:
            raise CombinedQueryError(self.text, self._skip_spaces())
        if not self.take(""):
            self.fail("The query ended before this. Give each query as its own argument.")
        return sentence

    def sentence(self, with_utilities: Vocabulary) -> Sentence:
        """One query, up to its closing bracket. Only the formula of E or Q may name a utility."""
        if not (opening := self._match(_HEAD)):
            self.fail(
                'A query looks like "P(A | B=b)", "E(X)", "Q(0.95, X)", "MPE(B=b)" or "MAP(A)".'
            )
        head = opening[1].upper().removesuffix("R")  # Pr is another way to write P.
        level = self._quantile_level() if head == "Q" else 0.0
        if head in ("E", "Q"):
            without_utilities = self.vocabulary
            self.vocabulary = with_utilities
            formula = self.numeric(self.disjunction())
            self.vocabulary = without_utilities
            left = [Term(written(formula), "holds", condition=formula)]
        else:
            left = self._terms()
        right = self._terms(required=True) if self.take("|") else []
        self.expect(")")
        return Sentence(head, left, right, level)

    def terms(self) -> list[Term]:
        """The whole text as terms with commas between them, as in evidence."""
        terms = self._terms()
        self.expect("")
        return terms

    def _quantile_level(self) -> float:
        """A share such as 0.95 or 95%, and the comma after it."""
        start = self._skip_spaces()
        level = 0.0
        if typed := self._match(re.compile(rf"({DECIMAL})\s*(%?)\s*,")):
            level = float(typed[1]) / (100 if typed[2] else 1)
        if not 0 < level < 1:
            self.fail("A quantile starts with a share between 0 and 1, as in Q(0.95, Loss).", start)
        return level

    def _terms(self, required: bool = False) -> list[Term]:
        if not required and self._peek() in ("", ")", "|"):
            return []
        terms = self._term()
        while self.take(","):
            terms += self._term()
        return terms

    def _term(self) -> list[Term]:
        """What stands before the next comma. `A=a and B=b` and `do(A=a, B=b)` are two terms."""
        if intervention := self._match(_INTERVENTION):
            with self.nested():
                return self._interventions(intervention[1].lower())
        start = self._skip_spaces()
        if self._peek() == "*" and self.text[start + 1 :].lstrip()[:1] in _AFTER_TERM:
            self.position += 1
            return [Term("*", "*", position=start)]

        # Most terms are a name or a plain finding, which need none of the grammar of formulas.
        if (variable := self._variable()) and self._peek() in _AFTER_TERM:
            return [Term(variable.name, position=start)]
        finding = self._finding_about(variable, start)
        if finding and (finding.operator == "~" or self._peek() in _AFTER_TERM):
            return [finding]

        self.position = start
        expression = self.disjunction()
        if expression.operation == "variable":
            return [Term(expression.value, position=start)]
        self._require_condition(expression)
        conditions = expression.arguments if expression.operation == "and" else (expression,)
        return [_as_term(condition) for condition in conditions]

    def _interventions(self, word: str) -> list[Term]:
        """What stands inside `do(...)` or `had(...)`, and the closing bracket."""
        terms: list[Term] = []
        while not terms or self.take(","):
            start = self._skip_spaces()
            term, *others = self._term()
            operator = _INTERVENTION_OPERATORS.get((word, term.operator))
            if operator is None or others:
                self.fail(f"{word}() sets a variable to one state, as in {word}(X=x).", start)
            terms.append(term._replace(operator=operator))
        self.expect(")")
        return terms


def _as_term(condition: Expression) -> Term:
    if condition.operation == "finding":
        name, operator, states = condition.value
        return Term(name, operator, states, position=condition.position)
    return Term(written(condition), "holds", position=condition.position, condition=condition)
