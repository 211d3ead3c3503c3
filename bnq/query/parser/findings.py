"""Reading the names of variables and states, and findings about one variable."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from math import inf
from typing import NamedTuple

from bnq.model.dates import read_date
from bnq.model.formulas.expression import COMPARISONS
from bnq.model.names import Names, readings
from bnq.model.scales import HasStates, find_state, no_such_state, number_in, scale_of
from bnq.query.notation import Term
from bnq.query.parser.scanner import DECIMAL, NotationError, QueryScanner

_QUOTED = r""" "((?:[^"]|"")*+)" | '((?:[^']|'')*+)' """
# An unquoted name may hold spaces and, after its first character, an apostrophe.
_VARIABLE = re.compile(
    rf"""{_QUOTED} | ((?!['"])(?:[^,|(){{}}"=~!\s]++ | !(?!=) | \s++(?!in\s*\{{))++)""",
    re.VERBOSE | re.IGNORECASE,
)
_STATE = re.compile(rf"""{_QUOTED} | ((?!['"])[^,|(){{}}"]++)""", re.VERBOSE)
_WEIGHTED_STATE = re.compile(rf"""{_QUOTED} | ((?!['"])[^,|(){{}}"]+)(?=:)""", re.VERBOSE)
_OPERATOR = re.compile(r"\s*(=|!=|~|in(?=\s*\{))", re.IGNORECASE)

# Most queries need none of the patterns below, so each is compiled when it is first used.
_AFTER_VARIABLE = r"(?<=\S)(?=[-\s+*/^<>?:≤≥])"  # a place where an unquoted name could end
_AFTER_STATE = r"(?i)(?<=\S)\s++(?:and|or)\b|(?<=\S)\s*+\?"
_FORMULA_START = r"\w*\(|[-+]|[0-9.]+\s*[-+*/^]"
COMPARISON_SIGN = r"\s*(<=|>=|<>|!=|==|[<>=≤≥])"
USUAL_SIGNS = {"<>": "!=", "==": "=", "≤": "<=", "≥": ">="}

# Inside a formula, the end of a name is sought within this many characters and words.
_NAME_WINDOW, _MOST_WORDS = 400, 16
_LOOKAHEAD = 4  # characters that a pattern must see after a name, as in " in{"


class Vocabulary(NamedTuple):
    """What the names in a text may stand for."""

    find: Callable[[str], HasStates | None]  # the variable that a name means
    unknown: Callable[[str], str]  # the message for a name that is not found
    every: Sequence[str] = ()  # the variables that `*=state` is about
    numbers: Mapping[str, float] = {}  # parameters, each of which stands for its value


class FindingParser(QueryScanner):
    """A method that returns None has read nothing, and has left the position where it was."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        super().__init__(text)
        self.vocabulary = vocabulary

    def _finding(self) -> Term | None:
        """`X=x`, `X!=x`, `X>=x`, `X in {...}` or `X ~ {...}`, if one of them comes next."""
        start = self._skip_spaces()
        return self._finding_about(self._variable(), start)

    def _finding_about(self, variable: HasStates | None, start: int) -> Term | None:
        """The rest of a finding that began at `start`, once its variable has been read."""
        if variable and (ordinal := self._ordinal_finding(variable, start)):
            return ordinal
        if not (variable and (sign := self._match(_OPERATOR))):
            self.position = start
            return None
        operator = sign[1].lower()
        if operator not in ("=", "!="):
            return self._listed_states(variable, operator, start)
        if self._peek() == "=" and not any(name.startswith("=") for name in variable.states):
            self.position += 1  # X==x is taken for X=x.
        if (state := self._state(variable, _STATE, start)) is None:
            self.position = start
            return None
        return Term(variable.name, operator, (state,), (), start)

    def _listed_states(self, variable: HasStates, operator: str, start: int) -> Term:
        """The braces of `X in {a, b}`, or those of `X ~ {a: 0.9, b: 0.1}`."""
        pattern = _STATE if operator == "in" else _WEIGHTED_STATE
        states: list[str] = []
        weights = []
        self.expect("{")
        while not states or self.take(","):
            if (state := self._state(variable, pattern, start)) is None:
                self._missing("a state")
            states.append(state)
            if operator == "~":
                self.expect(":")
                weights.append(self._weight())
        self.expect("}")
        return Term(variable.name, operator, tuple(states), tuple(weights), start)

    def _ordinal_finding(self, variable: HasStates, start: int) -> Term | None:
        """`H>=medium`, which compares named states by the order in which they are listed."""
        if self._peek() not in ("<", ">", "≤", "≥"):
            return None
        sign, scale = self._match(re.compile(COMPARISON_SIGN)), scale_of(variable)
        assert sign is not None
        for typed in self._candidates(_STATE, _AFTER_STATE):
            if scale and (readings(typed) or read_date(typed) or self.vocabulary.find(typed)):
                break  # This compares numbers, so it is read as a formula.
            if (bound := Names(variable.states).find(typed)) is None:
                continue
            if scale and any(a > b for a, b in pairwise(scale.ranges or scale.values)):
                cause = f"The states of {variable.name} are not listed by their numbers."
                self.fail(f"{cause} Compare it with a number, or name the states.", start)
            holds = COMPARISONS[USUAL_SIGNS.get(sign[1], sign[1])]
            states = [name for state, name in enumerate(variable.states) if holds(state, bound)]
            if not states:
                self.fail(f"No state of {variable.name} is {sign[1]} {typed}.", start)
            return Term(variable.name, "in", tuple(states), (), start)
        else:
            typed = next(self._candidates(_STATE, _AFTER_STATE), "")
            if not scale and typed[:1].isalpha() and not self.vocabulary.find(typed):
                self.fail(no_such_state(variable, typed), start)
        self.position = sign.start()
        return None

    def _variable(self) -> HasStates | None:
        """The variable with the longest name that comes next."""
        for name in self._candidates(_VARIABLE, _AFTER_VARIABLE):
            # A parameter comes first, since its name may differ from a variable's in case alone.
            if name in self.vocabulary.numbers:
                return None
            if variable := self.vocabulary.find(name):
                return variable
        return None

    def _unknown_name(self) -> str | None:
        """The longest text that could be a variable's name, for a message that says it is not."""
        return next(self._candidates(_VARIABLE, _AFTER_VARIABLE), None)

    def _parameter(self) -> float | None:
        """The value of the parameter that comes next, if one does."""
        if not self.vocabulary.numbers:
            return None
        word = re.compile(r"\w++(?![.@]|\s*\()").match(self.text, self._skip_spaces())
        if not word or word[0] not in self.vocabulary.numbers:
            return None
        self.position = word.end()
        return self.vocabulary.numbers[word[0]]

    def _state(self, variable: HasStates, pattern: re.Pattern[str], start: int) -> str | None:
        """A state or a number, as it was typed. None where a formula follows, as in `A = B + 1`."""
        # A formula's number may lie outside its ranges. A reader's draft of a variable has no
        # `gives_number`, so the labels in a file must still name states.
        takes_any_number = not variable.states or getattr(variable, "gives_number", False)
        typed = None
        for typed in self._candidates(pattern, _AFTER_STATE):
            if find_state(variable, typed) is not None:
                return typed
            if takes_any_number and number_in(variable, typed) is not None:
                return typed
        is_literal = readings(typed or "") or read_date(typed or "")
        if scale_of(variable) and not is_literal and self._starts_formula():
            return None
        if typed is None:
            self._missing("a state" if pattern is _STATE else "'state: weight'")
        raise NotationError(no_such_state(variable, typed), self.text, start)

    def _starts_formula(self) -> bool:
        if re.compile(_FORMULA_START).match(self.text, self.position):
            return True
        return self._parameter() is not None or self._variable() is not None

    def _weight(self) -> float:
        """A number that is not negative, or a fraction such as 1/3."""
        start = self._skip_spaces()
        fraction = self._match(re.compile(rf"\+?({DECIMAL})(?:\s*/\s*\+?({DECIMAL}))?"))
        weight = inf
        if fraction and (divisor := float(fraction[2] or 1)):
            weight = float(fraction[1]) / divisor
        has_underflowed = fraction and weight == 0 and re.match(r"[^eE]*[1-9]", fraction[1])
        if has_underflowed or not weight < inf:
            self.fail("Expected a weight here: 0, or a number between 1e-300 and 1e300.", start)
        return weight

    def _candidates(self, pattern: re.Pattern[str], boundary: str) -> Iterator[str]:
        """The names that could come next, longest first. An unquoted one may end at a `boundary`.

        While the caller holds a name, the position is just after it. So a caller accepts a name by
        leaving the loop. If it accepts none, the position goes back to the start.
        """
        start = self._skip_spaces()
        window_end = start + _NAME_WINDOW
        # The window keeps a long formula from being scanned to its end at each of its names.
        match = pattern.match(self.text, start, window_end)
        if match is None or (
            match.end() >= window_end - _LOOKAHEAD
            and not re.search(r"[-+*/<>=]", self.text[start:window_end])
        ):
            match = pattern.match(self.text, start)
        if match:
            in_double_quotes, in_single_quotes, bare = match.groups()
            self.position = match.end()
            if bare is not None:
                yield bare.rstrip()
                for end in reversed(list(islice(re.finditer(boundary, bare), _MOST_WORDS))):
                    self.position = start + end.start()
                    yield bare[: end.start()]
            elif in_double_quotes is not None:
                yield in_double_quotes.replace('""', '"')
            else:
                yield in_single_quotes.replace("''", "'")
        self.position = start
