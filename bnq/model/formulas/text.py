"""From a condition or a formula back to text."""

import re

from bnq.model.dates import Date, spelt_date
from bnq.model.formulas.expression import COMPARISONS, LOGIC, Expression
from bnq.model.scales import spelt
from bnq.text import in_quotes, quote

_BINDING = {"or": 1, "and": 2, "not": 3, "finding": 4, "+": 5, "*": 6, "/": 6, "-": 7, "^": 8}
_BINDING |= dict.fromkeys(COMPARISONS, 4)


def written(expression: Expression, binding: int = 0) -> str:
    """Text that reads back as the same, in brackets unless it binds at least this tightly."""
    operation, arguments, value, _ = expression
    own = _BINDING.get(operation, 9)
    if operation == "number" and isinstance(value, Date):
        text = spelt_date(value)
    elif operation == "number":
        text, own = spelt(value), 7 if value < 0 else 9
    elif operation == "variable":
        text = _operand(value)
    elif operation == "finding":
        states = [in_quotes(s) if re.search(r"(?i)\b(and|or)\b", s) else quote(s) for s in value[2]]
        listed = f" in {{{', '.join(states)}}}" if value[1] == "in" else value[1] + states[0]
        text = _operand(value[0]) + listed
    elif operation in ("not", "-"):
        text = ("not " if operation == "not" else "-") + written(arguments[0], own)
    elif operation == "+":
        signed = [
            f"- {written(p.arguments[0], 6)}" if p.operation == "-" else f"+ {written(p, 6)}"
            for p in arguments[1:]
        ]
        text = " ".join([written(arguments[0], own), *signed])
    elif operation in _BINDING:
        first = written(arguments[0], own + (operation == "^" or operation in COMPARISONS))
        if operation in ("=", "!=") and arguments[0].operation == "variable":
            first = f"({first})"  # or else it would be a finding
        sign = operation if operation in COMPARISONS else f" {operation} "
        text = sign.join([first, *[written(part, own + 1) for part in arguments[1:]]])
    else:
        listed = ", ".join([str(value)] * (operation == "atleast") + list(map(written, arguments)))
        text = f"{operation}({listed})"
    return text if own >= binding else f"({text})"


def _operand(name: str) -> str:
    is_plain = (
        re.fullmatch(r"[^\W\d]\w*(\.\w+)*(@(t-)?[0-9]+)?", name) and name.lower() not in LOGIC
    )
    return name if is_plain else in_quotes(name)
