"""What names mean at one place in a file, and numbers that are written as arithmetic."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Mapping, Sequence
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from bnq.formats.draft import BadLabel, shown
from bnq.formats.numbers import number_fault
from bnq.model.validation import hint
from bnq.query.parser import NotationError, Parser, Vocabulary


class Scope(NamedTuple):
    """What the names in one definition mean.

    At the top of a file there are only the parameters. Inside an instance of a template, the
    template's parts and inputs hide any variable of the same name that the top of the file has.
    """

    numbers: Mapping[str, float] = {}  # the parameters, and the inputs that are numbers
    prefix: str = ""  # of the names of the instance's parts, as in `Left.`
    parts: Collection[str] = ()  # the template's variables, decisions, utilities and instances
    inputs: Mapping[str, str] = {}  # the full name of each input that is no number
    template: str = ""
    by_folded_name: Mapping[str, str] = {}  # the template's parts and inputs, by `str.casefold`
    all_names: Container[str] = ()  # the full name of every part and instance in the file

    def name_of_part(self, name: str) -> str:
        """The full name of a template's part. The part `self` has the name of the instance."""
        return self.prefix[:-1] if self.prefix and name == "self" else self.prefix + name

    def full_name(self, typed: str) -> str:
        """The network's name for a name that is typed here, with any `@t-1` kept.

        A name that is spelt exactly wins. Otherwise letter case is ignored, and then too the
        template's names come before those at the top of the file.
        """
        if not self.prefix:
            return typed
        name = typed.partition("@")[0]
        heads = typed, name, name.partition(".")[0]
        for head in heads:
            if head in self.parts:
                return self.name_of_part(head) + typed[len(head) :]
            if head in self.inputs:
                return self.inputs[head] + typed[len(head) :]
        for head in heads:
            local = self.by_folded_name.get(head.casefold(), head)
            if local != head and head not in self.all_names and head not in self.numbers:
                return self.full_name(local + typed[len(head) :])
        return typed


TOP = Scope()


def decimal(value: object, numbers: Mapping[str, float] = {}) -> str:
    """The text of one number. Arithmetic is worked out, and the builder checks a plain number."""
    if not isinstance(value, str):
        raise BadLabel("Expected a number here, not a list or a mapping.")
    if _is_plain_number(value):
        return value
    numerator, _, denominator = map(str.strip, value.partition("/"))
    if not number_fault(numerator) and not number_fault(denominator):  # the commonest arithmetic
        quotient = float(numerator) / float(denominator) if float(denominator) else None
        if quotient is None or (float(numerator) and not quotient):
            raise BadLabel(f"{shown(value)} divides by zero or is out of range. Correct it.")
        return repr(quotient)
    operands = tuple(
        [(word, numbers[word]) for word in re.findall(r"\w+", value) if word in numbers]
    )
    try:
        return _remembered_result(value, operands)
    except BadLabel:  # With all the names at hand, the message can suggest one.
        return repr(_evaluated(value, numbers))


@lru_cache(4096)
def _remembered_result(text: str, operands: tuple[tuple[str, float], ...]) -> str:
    """The instances of a template repeat its arithmetic, and mostly on the same numbers."""
    return repr(_evaluated(text, dict(operands)))


def _is_plain_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return not text.lstrip("0123456789.eE+-")


def _evaluated(text: str, numbers: Mapping[str, float]) -> float:
    """The value of arithmetic on some named numbers."""

    def unknown(name: str) -> str:
        return f"{name} is no parameter. {hint(name, numbers)}"

    try:
        formula = Parser(text, Vocabulary(lambda _: None, unknown, (), numbers)).formula()
    except NotationError as error:
        if all(not number_fault(word) for word in text.split()) and " " in text:
            raise BadLabel(f"{number_fault(text)} Put commas between numbers.") from None
        if not numbers and not any(sign in text for sign in "+-*/^("):
            raise BadLabel(number_fault(text)) from None
        raise BadLabel(f"{shown(text)} is not a number. {error.cause}") from None
    if formula.is_random:
        raise BadLabel(f"{shown(text)} is random. Make it the `formula` of a variable.")
    value = formula.value
    if not formula.is_constant:  # It has a condition, which the parser does not work out.
        from bnq.model.programs.writing import Writer

        writer = Writer(dict[str, Any]().__getitem__)
        value = writer.constant(writer.expression(formula))
    if value is None or not isfinite(value):
        raise BadLabel(f"{shown(text)} comes to no number. Correct it.")
    return float(value)


def rejoined(items: Sequence[Any]) -> Sequence[Any]:
    """The items of a list, with each function call made whole again.

    YAML splits `[max(a, b), c]` at both commas, since it knows nothing of parentheses.
    """
    if not all(isinstance(item, str) for item in items) or "(" not in "".join(items):
        return items
    joined, depth = list[str](), 0
    for item in items:
        if depth > 0:
            joined[-1] += f", {item}"
        else:
            joined.append(item)
        depth += item.count("(") - item.count(")")
    return joined
