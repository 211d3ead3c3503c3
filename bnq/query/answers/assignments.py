"""The answer to an MPE or a MAP query."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bnq.query.answers.base import Answer


class Assignment(Sequence[Any]):
    """A state for each variable that was asked about. It unpacks as `assignment, p, log_joint`.

    `assignment` maps each variable to its state. `log_joint` is ln P(assignment, evidence).
    """

    _fields = "assignment", "p", "log_joint"

    def __init__(
        self, assignment: dict[str, str], log_joint: float, log_evidence: Callable[[], float | None]
    ) -> None:
        self.assignment, self.log_joint, self._log_evidence = assignment, log_joint, log_evidence

    @property
    def log_p(self) -> float | None:
        """The natural logarithm of `p`. It still holds a probability too small for a float."""
        log_evidence = self._log_evidence()
        return None if log_evidence is None else min(self.log_joint - log_evidence, 0.0)

    @property
    def p(self) -> float | None:
        """P(assignment | evidence).

        It needs P(evidence), which is worked out when first read. It is None if that would take
        more than the budget allows.
        """
        return None if (log_p := self.log_p) is None else math.exp(log_p)

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        return getattr(self, self._fields[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Assignment | tuple) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return "Assignment(assignment={!r}, p={!r}, log_joint={!r})".format(*self)

    def __reduce__(self) -> tuple[Any, ...]:
        """The function that works out P(evidence) cannot be pickled, so a copy has its result."""
        log_evidence = partial(_identity, self._log_evidence())
        return Assignment, (self.assignment, self.log_joint, log_evidence)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))


def _identity(log_evidence: float | None) -> float | None:
    return log_evidence


class Assignments(Answer):
    """The answer to a query such as `MPE(B=b)` or `MAP(A, C | B=b)`.

    `assignments` lists the most probable ones, each an `Assignment`, with the best first.
    """

    kind = "assignments"
    assignments: list[Assignment]

    @property
    def log_evidence(self) -> float | None:
        """ln P(evidence). It is worked out when first read, and is None if that is over budget."""
        return self.assignments[0]._log_evidence()

    def _fields(self) -> dict[str, Any]:
        assignments = [assignment._asdict() for assignment in self.assignments]
        return {"assignments": assignments, "log_evidence": self.log_evidence}
