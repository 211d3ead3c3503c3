"""What names mean at one place in a file, and numbers that are written as arithmetic."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from bnq.formats.draft import BadLabel, shown
from bnq.formats.numbers import number_fault
from bnq.model.validation import hint
from bnq.query.parser import NotationError, Parser, Vocabulary


class Scope(NamedTuple):
    """The top of a file has only its parameters. An instance of a template has the rest too."""

    numbers: Mapping[str, float] = {}  # the parameters, and the inputs that are numbers
    prefix: str = ""  # of the names of the instance's own parts, as in `Left.`
    own: Container[str] = ()  # the template's variables, decisions, utilities and instances
    inputs: Mapping[str, str] = {}  # the full name of each input that is no number
    template: str = ""

    def own_name(self, name: str) -> str:
        """The part of a template that is called `self` has the name of the instance."""
        return self.prefix[:-1] if self.prefix and name == "self" else self.prefix + name

    def full_name(self, typed: str) -> str:
        """A template's own names and its inputs hide any that the top of the file has."""
        if not self.prefix:
            return typed
        name = typed.partition("@")[0]
        for head in (typed, name, name.partition(".")[0]):
            if head in self.own:
                return self.own_name(head) + typed[len(head) :]
            if head in self.inputs:
                return self.inputs[head] + typed[len(head) :]
        return typed


TOP = Scope()


def decimal(value: object, numbers: Mapping[str, float] = {}) -> str:
    """The text of one number. Arithmetic is worked out, and the builder checks a plain one."""
    if not isinstance(value, str):
        raise BadLabel("Expected a number here, not a list or a mapping.")
    if _is_plain(value):
        return value
    above, _, below = map(str.strip, value.partition("/"))
    if not number_fault(above) and not number_fault(below):  # the commonest arithmetic
        if not float(below) or (float(above) and not float(above) / float(below)):
            raise BadLabel(f"{shown(value)} divides by zero or is out of range. Correct it.")
        return repr(float(above) / float(below))
    return repr(worked_out(value, numbers))


def _is_plain(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return not text.lstrip("0123456789.eE+-")


def worked_out(text: str, numbers: Mapping[str, float]) -> float:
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
    """YAML splits `[max(a, b), c]` at both commas, and this mends what brackets hold together."""
    if not all(isinstance(item, str) for item in items) or "(" not in "".join(items):
        return items
    whole, depth = list[str](), 0
    for item in items:
        if depth > 0:
            whole[-1] += f", {item}"
        else:
            whole.append(item)
        depth += item.count("(") - item.count(")")
    return whole
