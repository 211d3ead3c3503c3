"""From a condition or a formula back to text."""

import re
from collections.abc import Sequence
from functools import partial

from bnq.model.dates import Date, spelt_date
from bnq.model.formulas.expression import COMPARISONS, LOGIC, Expression
from bnq.model.scales import spelt
from bnq.text import in_quotes, quote

# How tightly each operator binds. "-" is the sign of one operand.
_BINDING = {"or": 1, "and": 2, "not": 3, "finding": 4, "+": 5, "*": 6, "/": 6, "-": 7, "^": 8}
_BINDING |= dict.fromkeys(COMPARISONS, _BINDING["finding"])
_TIGHTEST = 9  # a name, a number or a function's call


def written(expression: Expression, binding: int = 0) -> str:
    """Text that reads back as the same, in brackets unless it binds at least this tightly."""
    numerals = {name for name in expression.names() if name.replace(".", "", 1).isdigit()}
    return _written(numerals, expression, binding)


def _written(numerals: set[str], expression: Expression, binding: int = 0) -> str:
    """`numerals` are the names in the whole expression that look like numbers."""
    operation, arguments, value, _ = expression
    write = partial(_written, numerals)
    tightness = _BINDING.get(operation, _TIGHTEST)
    if operation == "number" and isinstance(value, Date):
        text = spelt_date(value)
    elif operation == "number":
        text = _number(value, numerals)
        if value < 0:
            tightness = _BINDING["-"]
    elif operation == "variable":
        text = _name(value)
    elif operation == "finding":
        text = _finding(*value)
    elif operation in ("not", "-"):
        text = ("not " if operation == "not" else "-") + write(arguments[0], tightness)
    elif operation == "+":
        text = write(arguments[0], tightness)
        for term in arguments[1:]:
            if term.operation == "-":
                text += f" - {write(term.arguments[0], tightness + 1)}"
            else:
                text += f" + {write(term, tightness + 1)}"
    elif operation in _BINDING:
        groups_leftward = operation != "^" and operation not in COMPARISONS
        first = write(arguments[0], tightness if groups_leftward else tightness + 1)
        if operation in ("=", "!=") and arguments[0].operation == "variable":
            first = f"({first})"  # Without the brackets it would be read as a finding.
        sign = operation if operation in COMPARISONS else f" {operation} "
        text = sign.join([first, *[write(part, tightness + 1) for part in arguments[1:]]])
    else:
        listed = list(map(write, arguments))
        if operation == "atleast":
            listed.insert(0, str(value))
        text = f"{operation}({', '.join(listed)})"
    return text if tightness >= binding else f"({text})"


def _number(value: float, numerals: set[str]) -> str:
    """A declared name always wins, so beside names such as 0 and 1 a number needs a decimal."""
    text = spelt(value)
    while numerals and (text.isdigit() or text in numerals) and "e" not in text:
        text += "0" if "." in text else ".0"
    return text


def _finding(name: str, operator: str, states: Sequence[str]) -> str:
    quoted = [
        in_quotes(state) if re.search(r"(?i)\b(and|or)\b", state) else quote(state)
        for state in states
    ]
    if operator == "in":
        return f"{_name(name)} in {{{', '.join(quoted)}}}"
    return _name(name) + operator + quoted[0]


def _name(name: str) -> str:
    """A variable's name, in quotes unless nothing in it could be taken for an operator."""
    is_plain = (
        re.fullmatch(r"[^\W\d]\w*(\.\w+)*(@(t-)?[0-9]+)?", name) and name.lower() not in LOGIC
    )
    return name if is_plain else in_quotes(name)
