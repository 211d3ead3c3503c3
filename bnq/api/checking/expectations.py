"""Whether a network does what its file lists under `expect`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from bnq.errors import BnqError
from bnq.model.provenance.document import Expected
from bnq.query.answers import Answer, Arithmetic

_NO_CONDITION = "This is no condition. Compare it with something, as in P(X=x) > 0.5."


class Verdict(NamedTuple):
    """One expectation. One that cannot be answered does not hold, and `error` says why."""

    text: str
    line: int
    holds: bool
    answer: Arithmetic | None = None
    error: str = ""

    @property
    def numbers(self) -> str:
        """Each query's value, or else the error."""
        parts = self.answer.parts if self.answer else []
        values = [
            f"{part.query} is {value:.9g}" + (f" ± {stderr:.2g}" if stderr else "")
            for part in parts
            for value, stderr in part.estimates()
        ]
        return f"it has no answer. {self.error}" if self.error else f"{' and '.join(values)}."

    def to_dict(self) -> dict[str, Any]:
        fields = {"expect": self.text, "line": self.line, "holds": self.holds}
        return fields | (
            {"answer": self.answer.to_dict()} if self.answer else {"error": self.error}
        )


def verdict_on(expected: Expected, ask: Callable[[str], Answer]) -> Verdict:
    try:
        answer = ask(expected.text)
    except BnqError as error:
        return Verdict(*expected, False, error=error.cause)
    if not isinstance(answer, Arithmetic) or answer.holds is None:
        return Verdict(*expected, False, error=_NO_CONDITION)
    return Verdict(*expected, answer.holds, answer)
