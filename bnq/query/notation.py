"""The notation's terms, and the way from them back to text."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from bnq.text import quote, quote_variable

if TYPE_CHECKING:
    from bnq.model.formulas.expression import Expression


class Term(NamedTuple):
    """A variable alone, a finding about it, or a condition."""

    variable: str  # or the text of the condition
    operator: str = ""  # "", "=", "!=", "in", "~", "do", "do~", "had", "holds", or "*" for all
    states: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    position: int = 0
    condition: Expression | None = None
    about: str = ""  # in a twin network, what stands for `variable`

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
