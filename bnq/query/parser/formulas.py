"""Reading conditions and arithmetic.

There is a method for each level of precedence. From the loosest to the tightest, the levels are the
comma, `or`, `and`, `not`, comparisons, `+` and `-`, `*` and `/`, a sign, `^`, and an operand.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from math import inf, isfinite

from bnq.errors import suggestion
from bnq.model.dates import ISO_DATE, WRITE_ISO, Date, days_of
from bnq.model.formulas.expression import FUNCTIONS, RANDOM_TERMS, Expression, applied
from bnq.model.scales import scale_of
from bnq.query.notation import Term
from bnq.query.parser.findings import COMPARISON_SIGN, USUAL_SIGNS, FindingParser
from bnq.query.parser.scanner import DECIMAL, NotationError

_COMPARISON_STARTS = tuple("<>=!≤≥")
_AFTER_OPERAND = ("", *",|)<>+-*/^")
_EXAMPLE_ARGUMENTS = {"if": "condition, a, b", "sum": "n, formula"}
_COUNT_LIMIT = 1e9  # of the number in atleast()


class FormulaParser(FindingParser):
    """A subclass can read another dialect by overriding `disjunction`, `call` or `numeric`."""

    def condition(self) -> Expression:
        """The whole text as one condition."""
        condition = self._require_condition(self._comma_list())
        self.expect("")
        return condition

    def formula(self) -> Expression:
        """The whole text as one formula."""
        formula = self.numeric(self.disjunction())
        if not self.take(""):
            self.fail("Expected an operator here, or the end of the formula.")
        return formula

    def _comma_list(self) -> Expression:
        """A comma is an `and` that binds more loosely than `or`."""
        return self._joined("and", self.disjunction, ",")

    def disjunction(self) -> Expression:
        """Any condition or formula, up to the next comma or closing bracket."""
        with self.nested():
            return self._joined("or", self._conjunction, r"or\b")

    def _conjunction(self) -> Expression:
        return self._joined("and", self._negation, r"and\b")

    def _joined(self, operation: str, read: Callable[[], Expression], mark: str) -> Expression:
        """What `read` gives, or several such conditions with the pattern `mark` between them."""
        parts = [read()]
        while self._peek().lower() == mark[0] and self._match(re.compile(mark, re.IGNORECASE)):
            parts.append(read())
        if len(parts) == 1:
            return parts[0]
        operands: list[Expression] = []
        for part in map(self._require_condition, parts):
            if part.operation == operation:
                operands += part.arguments
            else:
                operands.append(part)
        return Expression(operation, tuple(operands), position=parts[0].position)

    def _negation(self) -> Expression:
        start = self._skip_spaces()
        if finding := self._finding():
            if finding.operator == "~":
                self.fail("Weights cannot be part of a condition. Give them after a comma.", start)
            return finding.as_finding(start)
        if self._take_not():
            with self.nested():
                negated = self._require_condition(self._negation())
            return Expression("not", (negated,), position=start)
        return self._comparison_chain(start)

    def _take_not(self) -> bool:
        """Step over `not`, unless it is a variable's name or the start of one."""
        start = self.position
        end = start + len("not")
        if self.text[start:end].lower() != "not":
            return False
        is_name = self._variable() and (self.position > end or self._peek() in _AFTER_OPERAND)
        self.position = start
        return not is_name and bool(self._match(re.compile(r"(?i)not(?=[\s(])")))

    def _comparison_chain(self, start: int) -> Expression:
        """A sum, or some that are compared. `a < b < c` means `a < b and b < c`."""
        left = self._sum()
        comparisons = []
        while self._peek() in _COMPARISON_STARTS and (
            sign := self._match(re.compile(COMPARISON_SIGN))
        ):
            left = self.numeric(left)
            right = self.numeric(self._sum())
            self._require_date(left, right)
            self._require_date(right, left)
            operation = USUAL_SIGNS.get(sign[1], sign[1])
            comparisons.append(Expression(operation, (left, right), position=start))
            left = right
        if len(comparisons) > 1:
            return Expression("and", tuple(comparisons), position=start)
        return comparisons[0] if comparisons else left

    def _require_date(self, side: Expression, other: Expression) -> None:
        """A date must be compared with a date, or `Day>03/14/2020` would mean a quotient."""
        variable = self.vocabulary.find(side.value) if side.operation == "variable" else None
        if not (variable and variable.scale and variable.scale.has_dates and other.is_constant):
            return
        if not any(isinstance(part.value, Date) for part in other.walk()):
            self.fail(f"{variable.name} holds dates. {WRITE_ISO}", other.position)

    def _sum(self) -> Expression:
        terms = [self._product()]
        while (sign := self._peek()) in ("+", "-"):
            self.position += 1
            term = self._product()
            terms.append(term if sign == "+" else self.applied("-", term))
        return self._combined("+", terms)

    def _product(self) -> Expression:
        """`a / b * c / d` becomes `(a * c) / (b * d)`."""
        factors = [self._signed()]
        divisors = []
        while (sign := self._peek()) in ("*", "/"):
            self.position += 1
            if sign == "*":
                factors.append(self._signed())
            else:
                divisors.append(self._signed())
        numerator = self._combined("*", factors)
        if not divisors:
            return numerator
        return self.applied("/", numerator, self._combined("*", divisors))

    def _combined(self, operation: str, operands: list[Expression]) -> Expression:
        return self.applied(operation, *operands) if len(operands) > 1 else operands[0]

    def _signed(self) -> Expression:
        start = self._skip_spaces()
        sign = self._peek()
        if sign in ("+", "-") and not self._variable():  # A name may start with a sign.
            self.position += 1
            with self.nested():
                operand = self.numeric(self._signed())
            return operand if sign == "+" else self.applied("-", operand)._replace(position=start)
        self.position = start
        return self._power()

    def _power(self) -> Expression:
        base = self._atom()
        if self._peek() == "^":
            self.position += 1
        elif self.text.startswith("**", self.position):
            self.position += 2
        else:
            return base
        with self.nested():
            return self.applied("^", base, self._signed())

    def _atom(self) -> Expression:
        """A variable, a parameter, something in brackets, a date, a number or a function's call."""
        start = self._skip_spaces()
        variable = self._variable()
        if variable and self._peek() != "(":
            return Expression("variable", (), variable.name, start)
        self.position = start
        if (value := self._parameter()) is not None:
            return Expression("number", (), value, start)
        if self.take("("):
            bracketed = self._comma_list()
            self.expect(")")
            return bracketed
        date = re.compile(rf"{ISO_DATE}(?![\w.])").match(self.text, start)
        if date and (days := days_of(date[0])) is not None:
            self.position = date.end()
            return Expression("number", (), Date(days), start)
        if numeral := self._match(re.compile(rf"{DECIMAL}(?![\w.])|inf\b")):
            if float(numeral[0]) == inf and numeral[0] != "inf":
                self.fail("This number is too large.", start)
            return Expression("number", (), float(numeral[0]), start)
        if function := self._match(re.compile(r"([^\W\d]\w*)\s*\(")):
            return self.call(function[1], start)
        typed = self._unknown_name()
        if typed is None or typed[:1] in tuple("*/^<>"):
            self.position = start
            self._missing("a variable")
        if self.text[start] not in "\"'":  # The message shows the name without what follows it.
            typed = re.split(r"(?i)[+*/^<>≤≥]| -| and | or ", typed)[0].rstrip()
        raise NotationError(self.vocabulary.unknown(typed), self.text, start)

    def call(self, typed: str, start: int) -> Expression:
        """The rest of a call, once the function's name and the opening bracket have been read."""
        name = typed.lower()
        if name == "atleast":
            return self._at_least(start)
        if name not in FUNCTIONS and name not in RANDOM_TERMS:
            known = [*FUNCTIONS, *RANDOM_TERMS, "atleast"]
            self.fail(f"There is no function {typed!r}. {suggestion(typed, known)}", start)
        return self.function(name, self.arguments(), start)

    def function(self, name: str, arguments: list[Expression], start: int) -> Expression:
        """A known function or random term, applied to arguments that are checked here."""
        if name in RANDOM_TERMS:
            example = RANDOM_TERMS[name]
            fits = len(arguments) == len(example.split(","))
        else:
            example = _EXAMPLE_ARGUMENTS.get(name, "x")
            fewest, most = FUNCTIONS.get(name, (1, 1))
            fits = fewest <= len(arguments) <= most
        if not fits:
            self.fail(f"This has the wrong number of arguments. Write {name}({example}).", start)
        if name == "if":
            self._require_condition(arguments[0])
        return self.applied(name, *arguments)._replace(position=start)

    def arguments(self) -> list[Expression]:
        """A call's arguments, and its closing bracket."""
        arguments = [self.disjunction()]
        while self.take(","):
            arguments.append(self.disjunction())
        self.expect(")")
        return arguments

    def _at_least(self, start: int) -> Expression:
        """The arguments of `atleast(2, A=a, B=b, C=c)`, or of `atleast(2, *=failed)`."""
        numeral = self._match(re.compile(r"\s*([0-9]{1,9})\s*(?=,)"))
        count = int(numeral[1]) if numeral else self._parameter()
        if count is None or count % 1 or not 0 <= count < _COUNT_LIMIT:
            self.fail("Expected a whole number here, as in atleast(2, A=a, B=b, C=c).")
        conditions = []
        while self.take(","):
            self._skip_spaces()
            if star := self._match(re.compile(r"\*(?=\s*(!?=|[<>≤≥]|in\s*\{))")):
                conditions += self._finding_for_each_parent(star)
            else:
                conditions.append(self._require_condition(self.disjunction()))
        self.expect(")")
        return Expression("atleast", tuple(conditions), int(count), start)

    def _finding_for_each_parent(self, star: re.Match[str]) -> list[Expression]:
        """The text after the star is read again for each parent, as if it stood for the star."""
        if not self.vocabulary.every:
            self.fail("* counts over the `parents` of a variable. List them there.", star.start())
        findings = []
        for name in self.vocabulary.every:
            self.position = star.end()
            finding = self._finding_about(self.vocabulary.find(name), star.start())
            if finding is None:
                self._missing("a state")
            findings.append(finding.as_finding(star.start()))
        return findings

    def applied(self, operation: str, *arguments: Expression) -> Expression:
        """An operation on numbers. If it is constant, it must come to a finite number."""
        first = arguments[0]
        result = applied(operation, *map(self.numeric, arguments), position=first.position)
        # The last test lets `-inf` through.
        if result.is_constant and not isfinite(result.value) and result.value != -first.value:
            self.fail("This comes to no number, or to one that is too large.", result.position)
        return result

    def numeric(self, part: Expression) -> Expression:
        """The same part, unless it is a variable whose states stand for no numbers."""
        variable = self.vocabulary.find(part.value) if part.operation == "variable" else None
        if variable and not scale_of(variable):
            example = Term(variable.name, "=", variable.states[:1] or ("x",))
            remedy = f"Give it `values` or `ranges`, or name a state, as in {example}."
            self.fail(f"The states of {variable.name} are no numbers. {remedy}", part.position)
        return part

    def _require_condition(self, part: Expression) -> Expression:
        if not part.is_condition:
            self.fail("Expected a condition here, such as X=x or X>5.", part.position)
        return part
