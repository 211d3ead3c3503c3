"""The one parser of queries, evidence, the labels of rows, and formulas.

It knows the declared names, and the longest one that fits always wins. So a state may be called
`black or white`, and a variable `A-B` or `not`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice, pairwise
from math import inf, isfinite
from typing import NamedTuple, NoReturn

from bnq.errors import QueryError, suggestion
from bnq.model.dates import ISO_DATE, WRITE_ISO, Date, days_of, read_date
from bnq.model.formulas.expression import COMPARISONS, FUNCTIONS, RANDOM_TERMS, Expression, applied
from bnq.model.formulas.text import written
from bnq.model.names import Names, readings
from bnq.model.scales import HasStates, find_state, no_such_state, number_in, scale_of
from bnq.query.notation import Term
from bnq.remedies import Spelling
from bnq.text import printable

MOST_CHARACTERS = 1_000_000
MOST_NESTING = 40

_QUOTED = r""" "((?:[^"]|"")*+)" | '((?:[^']|'')*+)' """
# An unquoted name may hold spaces and, after its first character, an apostrophe.
_VARIABLE = re.compile(
    rf"""{_QUOTED} | ((?!['"])(?:[^,|(){{}}"=~!\s]++ | !(?!=) | \s++(?!in\s*\{{))++)""",
    re.VERBOSE | re.IGNORECASE,
)
_STATE = re.compile(rf"""{_QUOTED} | ((?!['"])[^,|(){{}}"]++)""", re.VERBOSE)
_WEIGHTED_STATE = re.compile(rf"""{_QUOTED} | ((?!['"])[^,|(){{}}"]+)(?=:)""", re.VERBOSE)
_OPERATOR = re.compile(r"\s*(=|!=|~|in(?=\s*\{))", re.IGNORECASE)
_HEAD = re.compile(r"\s*(pr?|mpe|map|e|q)\s*\(", re.IGNORECASE)
_DO = re.compile(r"\s*(do|had)\s*\(", re.IGNORECASE)
_DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Most queries need none of these, so they are compiled when they are first used.
_AFTER_VARIABLE, _AFTER_STATE = (
    r"(?<=\S)(?=[-\s+*/^<>?:≤≥])",
    r"(?i)(?<=\S)\s++(?:and|or)\b|(?<=\S)\s*+\?",
)
_COMPARISON = r"\s*(<=|>=|<>|!=|==|[<>=≤≥])"
_SPELLINGS = {"<>": "!=", "==": "=", "≤": "<=", "≥": ">="}
_NAME_WINDOW, _MOST_WORDS = 400, 16  # how far to look for the end of a name inside a formula


class NotationError(QueryError):
    """Its text shows the `cause` above the part of the input that it is about."""

    def __init__(self, cause: str, source: str, position: int = 0) -> None:
        super().__init__(cause)
        self.source, self.position = source, position

    def text(self, spell: Spelling) -> str:
        return f"{self.cause}\n{self.caret()}"

    def caret(self) -> str:
        from unicodedata import east_asian_width

        start = max(0, self.position - 50)
        shown = printable(re.sub(r"\s", " ", self.source[start : start + 74]))
        width = sum(1 + (east_asian_width(c) in "WF") for c in shown[: self.position - start])
        return f"  {shown}\n  {' ' * width}^"


class CombinedQueryError(NotationError):
    """The text is arithmetic on queries, which only `Engine.query` takes."""

    def __init__(self, source: str, position: int) -> None:
        super().__init__("This takes one query, and no arithmetic on it.", source, position)


class Vocabulary(NamedTuple):
    find: Callable[[str], HasStates | None]
    unknown: Callable[[str], str]  # the message for a name that is not found
    every: Sequence[str] = ()  # the variables that `*=state` is about
    numbers: Mapping[str, float] = {}  # parameters, each of which stands for its value


class Sentence(NamedTuple):
    """A query as typed: "P", "E", "Q", "MPE" or "MAP", and what stands on each side of the bar."""

    head: str
    left: list[Term]  # for "E" and "Q", one term whose `condition` is the formula
    right: list[Term]
    level: float = 0.0  # of a quantile


class Parser:
    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.text, self.vocabulary = text, vocabulary
        self.position = self._depth = 0
        if len(text) > MOST_CHARACTERS:
            self.fail(f"This is longer than {MOST_CHARACTERS:,} characters. Split it up.")

    def query(self, with_utilities: Vocabulary) -> Sentence:
        if not _HEAD.match(self.text) and re.search(rf"(?i)(?<!\w){_HEAD.pattern}", self.text):
            raise CombinedQueryError(self.text, self._next())
        sentence = self.sentence(with_utilities)
        if self._peek() in tuple("+-*/^<>=!≤≥"):
            raise CombinedQueryError(self.text, self._next())
        if not self.take(""):
            self.fail("The query ended before this. Give each query as its own argument.")
        return sentence

    def sentence(self, with_utilities: Vocabulary) -> Sentence:
        """One query, up to its closing bracket."""
        if not (head := self._match(_HEAD)):
            self.fail(
                'A query looks like "P(A | B=b)", "E(X)", "Q(0.95, X)", "MPE(B=b)" or "MAP(A)".'
            )
        name = head[1].upper().removesuffix("R")
        level = self._level() if name == "Q" else 0.0
        if name in ("E", "Q"):
            usual, self.vocabulary = self.vocabulary, with_utilities
            formula = self.numeric(self.either())
            left, self.vocabulary = [Term(written(formula), "holds", condition=formula)], usual
        else:
            left = self._terms()
        right = self._terms(required=True) if self.take("|") else []
        self.expect(")")
        return Sentence(name, left, right, level)

    def _level(self) -> float:
        start, typed = self._next(), self._match(re.compile(rf"({_DECIMAL})\s*(%?)\s*,"))
        level = float(typed[1]) / (100 if typed[2] else 1) if typed else 0
        if not 0 < level < 1:
            self.fail("A quantile starts with a share between 0 and 1, as in Q(0.95, Loss).", start)
        return level

    def terms(self) -> list[Term]:
        """Terms with commas between them, as in evidence."""
        terms = self._terms()
        self.expect("")
        return terms

    def condition(self) -> Expression:
        found = self._condition(self._all())
        self.expect("")
        return found

    def formula(self) -> Expression:
        found = self.numeric(self.either())
        if not self.take(""):
            self.fail("Expected an operator here, or the end of the formula.")
        return found

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        raise NotationError(message, self.text, self._next() if position is None else position)

    def _terms(self, required: bool = False) -> list[Term]:
        if not required and self._peek() in ("", ")", "|"):
            return []
        terms = self._term()
        while self.take(","):
            terms += self._term()
        return terms

    def _term(self) -> list[Term]:
        if found_word := self._match(_DO):
            with self.nested():
                return self._interventions(found_word[1].lower())
        start = self._next()
        if self._peek() == "*" and self.text[start + 1 :].lstrip()[:1] in ("", ",", "|", ")"):
            self.position += 1
            return [Term("*", "*", (), (), start)]
        if (variable := self._variable()) and self._peek() in ("", *",|)"):
            return [Term(variable.name, "", (), (), start)]
        simple = self._finding_about(variable, start)
        if simple and (simple.operator == "~" or self._peek() in ("", *",|)")):
            return [simple]
        self.position = start
        found = self.either()
        if found.operation == "variable":
            return [Term(found.value, "", (), (), start)]
        parts = found.arguments if self._condition(found).operation == "and" else (found,)
        return [
            Term(*part.value)._replace(position=part.position)
            if part.operation == "finding"
            else Term(written(part), "holds", (), (), part.position, part)
            for part in parts
        ]

    def _interventions(self, word: str) -> list[Term]:
        terms: list[Term] = []
        while not terms or self.take(","):
            start = self._next()
            term, *others = self._term()
            if word + term.operator not in ("do=", "do~", "had=") or others:
                self.fail(f"{word}() sets a variable to one state, as in {word}(X=x).", start)
            terms.append(term._replace(operator=word + term.operator.strip("=")))
        self.expect(")")
        return terms

    def _finding(self) -> Term | None:
        """`X=x` and its like, if that comes next."""
        start = self._next()
        return self._finding_about(self._variable(), start)

    def _finding_about(self, variable: HasStates | None, start: int) -> Term | None:
        if variable and (ordered := self._in_order(variable, start)):
            return ordered
        if not (variable and (found := self._match(_OPERATOR))):
            self.position = start
            return None
        operator, states, weights = found[1].lower(), list[str](), []
        if operator in ("=", "!="):
            if self._peek() == "=" and not any(s.startswith("=") for s in variable.states):
                self.position += 1  # as in X==x
            if (state := self._state(variable, _STATE, start)) is None:
                self.position = start
                return None
            return Term(variable.name, operator, (state,), (), start)
        self.expect("{")
        while not states or self.take(","):
            pattern = _STATE if operator == "in" else _WEIGHTED_STATE
            if (state := self._state(variable, pattern, start)) is None:
                self._missing("a state")
            states.append(state)
            if operator == "~":
                self.expect(":")
                weights.append(self._weight())
        self.expect("}")
        return Term(variable.name, operator, tuple(states), tuple(weights), start)

    def _in_order(self, variable: HasStates, start: int) -> Term | None:
        """`H>=medium`, which compares named states by the order in which they are listed."""
        if self._peek() not in ("<", ">", "≤", "≥"):
            return None
        sign, scale = self._match(re.compile(_COMPARISON)), scale_of(variable)
        assert sign is not None
        for typed in self._candidates(_STATE, _AFTER_STATE):
            if scale and (readings(typed) or read_date(typed) or self.vocabulary.find(typed)):
                break
            if (state := Names(variable.states).find(typed)) is None:
                continue
            if scale and any(a > b for a, b in pairwise(scale.ranges or scale.values)):
                cause = f"The states of {variable.name} are not listed by their numbers."
                self.fail(f"{cause} Compare it with a number, or name the states.", start)
            holds = COMPARISONS[_SPELLINGS.get(sign[1], sign[1])]
            states = tuple([name for n, name in enumerate(variable.states) if holds(n, state)])
            if not states:
                self.fail(f"No state of {variable.name} is {sign[1]} {typed}.", start)
            return Term(variable.name, "in", states, (), start)
        else:
            typed = next(self._candidates(_STATE, _AFTER_STATE), "")
            if not scale and typed[:1].isalpha() and not self.vocabulary.find(typed):
                raise NotationError(no_such_state(variable, typed), self.text, start)
        self.position = sign.start()
        return None

    def _variable(self) -> HasStates | None:
        for name in self._candidates(_VARIABLE, _AFTER_VARIABLE):
            if name in self.vocabulary.numbers:  # It may differ from a variable in case alone.
                return None
            if variable := self.vocabulary.find(name):
                return variable
        return None

    def _parameter(self) -> float | None:
        """The value of the parameter that comes next, if one does."""
        if not self.vocabulary.numbers:
            return None
        word = re.compile(r"\w++(?![.@]|\s*\()").match(self.text, self._next())
        if not word or word[0] not in self.vocabulary.numbers:
            return None
        self.position = word.end()
        return self.vocabulary.numbers[word[0]]

    def _state(self, variable: HasStates, pattern: re.Pattern[str], start: int) -> str | None:
        """None where a formula follows, as in `A = B + 1`."""
        # A formula's number may lie outside its ranges. In a file, labels still name states.
        typed, takes_any = None, not variable.states or getattr(variable, "gives_number", False)
        for typed in self._candidates(pattern, _AFTER_STATE):
            if find_state(variable, typed) is not None:
                return typed
            if takes_any and number_in(variable, typed) is not None:
                return typed
        starts_formula = re.compile(r"\w*\(|[-+]|[0-9.]+\s*[-+*/^]").match(self.text, self.position)
        if (
            scale_of(variable)
            and not (readings(typed or "") or read_date(typed or ""))
            and (starts_formula or self._parameter() is not None or self._variable())
        ):
            return None
        if typed is None:
            self._missing("a state" if pattern is _STATE else "'state: weight'")
        raise NotationError(no_such_state(variable, typed), self.text, start)

    def _candidates(self, pattern: re.Pattern[str], boundary: str) -> Iterator[str]:
        """The names that could come next, longest first. The position is after the latest one."""
        start = self._next()
        found = pattern.match(self.text, start, start + _NAME_WINDOW)
        if found is None or found.end() >= start + _NAME_WINDOW - 4:
            is_long_name = not re.search(r"[-+*/<>=]", self.text[start : start + _NAME_WINDOW])
            found = pattern.match(self.text, start) if found is None or is_long_name else found
        if found:
            (double, single, bare), self.position = found.groups(), found.end()
            if bare is None:
                yield single.replace("''", "'") if double is None else double.replace('""', '"')
            else:
                yield bare.rstrip()
                for end in reversed(list(islice(re.finditer(boundary, bare), _MOST_WORDS))):
                    self.position = start + end.start()
                    yield bare[: end.start()]
        self.position = start

    def _all(self) -> Expression:
        """A comma is an `and` that binds loosest."""
        return self._joined("and", self.either, ",")

    def either(self) -> Expression:
        with self.nested():
            return self._joined(
                "or", partial(self._joined, "and", self._negation, r"and\b"), r"or\b"
            )

    def _joined(self, operation: str, part: Callable[[], Expression], mark: str) -> Expression:
        parts = [part()]
        while self._peek().lower() == mark[0] and self._match(re.compile(mark, re.IGNORECASE)):
            parts.append(part())
        if len(parts) == 1:
            return parts[0]
        flat = [
            p
            for its in map(self._condition, parts)
            for p in (its.arguments if its.operation == operation else (its,))
        ]
        return Expression(operation, tuple(flat), None, parts[0].position)

    def _negation(self) -> Expression:
        start = self._next()
        if term := self._finding():
            if term.operator == "~":
                self.fail("Weights cannot be part of a condition. Give them after a comma.", start)
            return Expression("finding", (), term[:3], start)
        if self.text[start : start + 3].lower() == "not" and self._is_keyword():
            with self.nested():
                return Expression("not", (self._condition(self._negation()),), None, start)
        left, found = self._sum(), []
        while self._peek() in tuple("<>=!≤≥") and (sign := self._match(re.compile(_COMPARISON))):
            pair = self.numeric(left), self.numeric(left := self._sum())
            self._require_date(*pair)
            self._require_date(*pair[::-1])
            found.append(Expression(_SPELLINGS.get(sign[1], sign[1]), pair, None, start))
        return Expression("and", tuple(found), None, start) if found[1:] else (*found, left)[0]

    def _require_date(self, side: Expression, other: Expression) -> None:
        """Otherwise `Day>03/14/2020` would compare with a quotient."""
        variable = self.vocabulary.find(side.value) if side.operation == "variable" else None
        if not (variable and variable.scale and variable.scale.has_dates and other.is_constant):
            return
        if not any(isinstance(part.value, Date) for part in other.walk()):
            self.fail(f"{variable.name} holds dates. {WRITE_ISO}", other.position)

    def _is_keyword(self) -> bool:
        """Step over `not`, unless it is or starts a variable's name."""
        start, variable = self.position, self._variable()
        is_name = variable and (self.position > start + 3 or self._peek() in ("", *",|)<>+-*/^"))
        self.position = start
        return not is_name and bool(self._match(re.compile(r"...(?=[\s(])")))

    def _sum(self) -> Expression:
        terms = [self._product()]
        while (sign := self._peek()) in ("+", "-"):
            self.position += 1
            term = self._product()
            terms.append(term if sign == "+" else self.applied("-", term))
        return self.applied("+", *terms) if terms[1:] else terms[0]

    def _product(self) -> Expression:
        factors, divisors = [self._signed()], list[Expression]()
        while (sign := self._peek()) in ("*", "/"):
            self.position += 1
            (factors if sign == "*" else divisors).append(self._signed())
        top, *bottom = [
            self.applied("*", *its) if its[1:] else its[0] for its in (factors, divisors) if its
        ]
        return self.applied("/", top, *bottom) if bottom else top

    def _signed(self) -> Expression:
        start = self._next()
        sign = self._peek()
        if sign in ("+", "-") and not self._variable():
            self.position += 1
            with self.nested():
                inner = self.numeric(self._signed())
            return inner if sign == "+" else self.applied("-", inner)._replace(position=start)
        self.position = start
        base = self._atom()
        if not (self._peek() == "^" or self.text.startswith("**", self.position)):
            return base
        self.position += 1 + (self._peek() == "*")
        with self.nested():
            return self.applied("^", base, self._signed())

    def _atom(self) -> Expression:
        start, variable = self._next(), self._variable()
        if variable and self._peek() != "(":
            return Expression("variable", (), variable.name, start)
        self.position = start
        if (value := self._parameter()) is not None:
            return Expression("number", (), value, start)
        if self.take("("):
            inner = self._all()
            self.expect(")")
            return inner
        date = re.compile(rf"{ISO_DATE}(?![\w.])").match(self.text, start)
        if date and (days := days_of(date[0])) is not None:
            self.position = date.end()
            return Expression("number", (), Date(days), start)
        if found := self._match(re.compile(rf"{_DECIMAL}(?![\w.])|inf\b")):
            if float(found[0]) == inf and found[0] != "inf":
                self.fail("This number is too large.", start)
            return Expression("number", (), float(found[0]), start)
        if found := self._match(re.compile(r"([^\W\d]\w*)\s*\(")):
            return self.call(found[1], start)
        typed = next(self._candidates(_VARIABLE, _AFTER_VARIABLE), None)
        if typed is None or typed[:1] in tuple("*/^<>"):
            self.position = start
            self._missing("a variable")
        if self.text[start] not in "\"'":
            typed = re.split(r"(?i)[+*/^<>≤≥]| -| and | or ", typed)[0].rstrip()
        raise NotationError(self.vocabulary.unknown(typed), self.text, start)

    def call(self, typed: str, start: int) -> Expression:
        name = typed.lower()
        if name == "atleast":
            return self._at_least(start)
        if name not in FUNCTIONS and name not in RANDOM_TERMS:
            known = [*FUNCTIONS, *RANDOM_TERMS, "atleast"]
            self.fail(f"There is no function {typed!r}. {suggestion(typed, known)}", start)
        return self.function(name, self.arguments(), start)

    def function(self, name: str, arguments: list[Expression], start: int) -> Expression:
        wanted = RANDOM_TERMS.get(name, "")
        fewest, most = FUNCTIONS.get(name, (wanted.count(",") + 1,) * 2)
        if not fewest <= len(arguments) <= most:
            example = wanted or {"if": "condition, a, b", "sum": "n, formula"}.get(name, "x")
            self.fail(f"This has the wrong number of arguments. Write {name}({example}).", start)
        if name == "if":
            self._condition(arguments[0])
        return self.applied(name, *arguments)._replace(position=start)

    def arguments(self) -> list[Expression]:
        arguments = [self.either()]
        while self.take(","):
            arguments.append(self.either())
        self.expect(")")
        return arguments

    def _at_least(self, start: int) -> Expression:
        typed = self._match(re.compile(r"\s*([0-9]{1,9})\s*(?=,)"))
        count = int(typed[1]) if typed else self._parameter()
        if count is None or count % 1 or not 0 <= count < 1e9:
            self.fail("Expected a whole number here, as in atleast(2, A=a, B=b, C=c).")
        parts: list[Expression] = []
        while self.take(","):
            at = self._next()
            if not (star := self._match(re.compile(r"\*(?=\s*(!?=|[<>≤≥]|in\s*\{))"))):
                parts.append(self._condition(self.either()))
                continue
            if not self.vocabulary.every:
                self.fail("* counts over the `parents` of a variable. List them there.", at)
            for name in self.vocabulary.every:
                self.position = star.end()
                term = self._finding_about(self.vocabulary.find(name), at)
                parts.append(Expression("finding", (), (term or self._missing("a state"))[:3], at))
        self.expect(")")
        return Expression("atleast", tuple(parts), int(count), start)

    def applied(self, operation: str, *arguments: Expression) -> Expression:
        found = applied(operation, *map(self.numeric, arguments), position=arguments[0].position)
        if found.is_constant and not isfinite(found.value) and found.value != -arguments[0].value:
            self.fail("This comes to no number, or to one that is too large.", found.position)
        return found

    def numeric(self, part: Expression) -> Expression:
        variable = self.vocabulary.find(part.value) if part.operation == "variable" else None
        if variable and not scale_of(variable):
            example = Term(variable.name, "=", variable.states[:1] or ("x",))
            remedy = f"Give it `values` or `ranges`, or name a state, as in {example}."
            self.fail(f"The states of {variable.name} are no numbers. {remedy}", part.position)
        return part

    def _condition(self, part: Expression) -> Expression:
        if not part.is_condition:
            self.fail("Expected a condition here, such as X=x or X>5.", part.position)
        return part

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MOST_NESTING:
            self.fail(
                f"This is nested more than {MOST_NESTING} deep. Make a part of it a variable."
            )
        yield
        self._depth -= 1

    def _weight(self) -> float:
        start = self._next()
        found = self._match(re.compile(rf"\+?({_DECIMAL})(?:\s*/\s*\+?({_DECIMAL}))?"))
        divisor = float(found[2] or 1) if found else 0
        weight = float(found[1]) / divisor if found and divisor else math.nan
        has_vanished = found and weight == 0 and re.match(r"[^eE]*[1-9]", found[1])
        if has_vanished or not weight < inf:
            self.fail("Expected a weight here: 0, or a number between 1e-300 and 1e300.", start)
        return weight

    def _missing(self, wanted: str) -> NoReturn:
        self.fail(
            "This quote is never closed."
            if self._peek() in ('"', "'")
            else f"Expected {wanted} here."
        )

    def _next(self) -> int:
        while self.text[self.position : self.position + 1].isspace():
            self.position += 1
        return self.position

    def _peek(self) -> str:
        """The next character, or "" at the end of the text."""
        return self.text[self._next() : self.position + 1]

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def take(self, mark: str) -> bool:
        if is_next := self._peek() == mark:
            self.position += len(mark)
        return is_next

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            hint = " Quote a name that holds a comma, bracket, bar or quote." * bool(self._peek())
            self.fail(f"Expected {repr(mark) if mark else 'a comma'} here.{hint}")
