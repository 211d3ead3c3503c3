"""From a condition or a formula back to text."""

import re
from functools import partial

from bnq.model.dates import Date, spelt_date
from bnq.model.formulas.expression import COMPARISONS, LOGIC, Expression
from bnq.model.scales import spelt
from bnq.text import in_quotes, quote

_BINDING = {"or": 1, "and": 2, "not": 3, "finding": 4, "+": 5, "*": 6, "/": 6, "-": 7, "^": 8}
_BINDING |= dict.fromkeys(COMPARISONS, 4)


def written(expression: Expression, binding: int = 0) -> str:
    """Text that reads back as the same, in brackets unless it binds at least this tightly."""
    numerals = {name for name in expression.names() if name.replace(".", "", 1).isdigit()}
    return _written(numerals, expression, binding)


def _written(numerals: set[str], expression: Expression, binding: int = 0) -> str:
    """A declared name always wins, so beside names such as 0 and 1 a number needs a decimal."""
    operation, arguments, value, _ = expression
    inner = partial(_written, numerals)
    own = _BINDING.get(operation, 9)
    if operation == "number" and isinstance(value, Date):
        text = spelt_date(value)
    elif operation == "number":
        text, own = spelt(value), 7 if value < 0 else 9
        while numerals and (text.isdigit() or text in numerals) and "e" not in text:
            text += "0" if "." in text else ".0"
    elif operation == "variable":
        text = _operand(value)
    elif operation == "finding":
        states = [in_quotes(s) if re.search(r"(?i)\b(and|or)\b", s) else quote(s) for s in value[2]]
        listed = f" in {{{', '.join(states)}}}" if value[1] == "in" else value[1] + states[0]
        text = _operand(value[0]) + listed
    elif operation in ("not", "-"):
        text = ("not " if operation == "not" else "-") + inner(arguments[0], own)
    elif operation == "+":
        signed = [
            f"- {inner(p.arguments[0], 6)}" if p.operation == "-" else f"+ {inner(p, 6)}"
            for p in arguments[1:]
        ]
        text = " ".join([inner(arguments[0], own), *signed])
    elif operation in _BINDING:
        first = inner(arguments[0], own + (operation == "^" or operation in COMPARISONS))
        if operation in ("=", "!=") and arguments[0].operation == "variable":
            first = f"({first})"  # or else it would be a finding
        sign = operation if operation in COMPARISONS else f" {operation} "
        text = sign.join([first, *[inner(part, own + 1) for part in arguments[1:]]])
    else:
        listed = ", ".join([str(value)] * (operation == "atleast") + list(map(inner, arguments)))
        text = f"{operation}({listed})"
    return text if own >= binding else f"({text})"


def _operand(name: str) -> str:
    is_plain = (
        re.fullmatch(r"[^\W\d]\w*(\.\w+)*(@(t-)?[0-9]+)?", name) and name.lower() not in LOGIC
    )
    return name if is_plain else in_quotes(name)
