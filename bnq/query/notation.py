"""The notation's terms, and the way from them back to text."""

from __future__ import annotations

from typing import NamedTuple

from bnq.model.formulas.expression import Expression
from bnq.text import quote, quote_variable


class Term(NamedTuple):
    """One item of a query or of evidence: a variable alone, a finding about it, or a condition.

    `str` gives its text. The `operator` says which kind it is:

    | Operator | Text |
    |---|---|
    | "" | `X` |
    | "=", "!=" | `X=x`, `X!=x` |
    | "in" | `X in {a, b}` |
    | "~" | `X ~ {a: 0.9, b: 0.1}`, with one of the `weights` for each of the `states` |
    | "do", "do~", "had" | `do(X=x)`, `do(X ~ {a: 0.9, b: 0.1})`, `had(X=x)` |
    | "holds" | any other `condition`, such as `X + Y > 5`, whose text is in `variable` |
    | "*" | `*`, for every variable |
    """

    variable: str  # or the text of the condition
    operator: str = ""
    states: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    position: int = 0  # where it starts in the text that it was read from
    condition: Expression | None = None
    about: str = ""  # in a twin network, the copy that stands for `variable`

    def as_finding(self, position: int = 0) -> Expression:
        """A term with "=", "!=" or "in", as a part of a condition."""
        return Expression("finding", (), (self.variable, self.operator, self.states), position)

    def __str__(self) -> str:
        if self.operator == "=":
            return f"{quote_variable(self.variable)}={quote(self.states[0])}"
        if self.operator in ("*", "holds"):
            return self.variable
        name, states = quote_variable(self.variable), [quote(state) for state in self.states]
        if self.operator == "in":
            return f"{name} in {{{', '.join(states)}}}"
        if self.operator == "~":
            pairs = (f"{state}: {weight!r}" for state, weight in zip(states, self.weights))
            return f"{name} ~ {{{', '.join(pairs)}}}"
        if self.operator in ("do", "had"):
            return f"{self.operator}({name}={states[0]})"
        if self.operator == "do~":
            return f"do({self._replace(operator='~')})"
        return name + self.operator + "".join(states)
