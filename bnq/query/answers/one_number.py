"""Answers that are a single number."""

from __future__ import annotations

import math
from typing import Any

from bnq.query.answers.base import Answer, Estimate, without_none


class Probability(Answer):
    """The answer to a query such as `P(A=a | B=b)`.

    `p` is the probability. `log_p` is its natural logarithm, which still holds a probability that
    is too small for a float. `stderr` is the standard error of an estimate, and otherwise None.
    """

    kind = "probability"
    is_one_number = True
    p: float
    log_p: float
    stderr: float | None = None

    def estimates(self) -> list[Estimate]:
        return [(self.p, self.stderr or 0.0)]

    def _fields(self) -> dict[str, Any]:
        log_p = self.log_p if self.log_p > -math.inf else None
        return {"p": self.p, "log_p": log_p} | _error_fields(self, self.stderr)


class Expectation(Answer):
    """The answer to a query such as `E(Loss | B=b)`.

    `mean` and `sd` are the posterior mean and standard deviation of the formula. `sd` is None if
    the tail is so heavy that there is none. `stderr` is the standard error of an estimated mean,
    and otherwise None.
    """

    kind = "expectation"
    is_one_number = True
    holds_chances = False
    mean: float
    sd: float | None
    stderr: float | None = None

    def estimates(self) -> list[Estimate]:
        return [(self.mean, self.stderr or 0.0)]

    def _fields(self) -> dict[str, Any]:
        return {"mean": self.mean, "sd": self.sd} | _error_fields(self, self.stderr)


class Quantile(Answer):
    """The answer to a query such as `Q(0.95, Loss | B=b)`.

    `value` is the least number that the formula stays at or below with that probability. `stderr`
    is the standard error of an estimate, and otherwise None.
    """

    kind = "quantile"
    is_one_number = True
    holds_chances = False
    value: float
    stderr: float | None = None

    def estimates(self) -> list[Estimate]:
        return [(self.value, self.stderr or 0.0)]

    def _fields(self) -> dict[str, Any]:
        return {"value": self.value} | _error_fields(self, self.stderr)


class Arithmetic(Answer):
    """The answer to arithmetic on queries, such as `P(A=a | B=b) / P(A=a)`.

    `parts` are the answers to the queries in it. A formula has a `value`, and a `stderr` if any
    part is an estimate. A condition has `holds` instead, which is True or False, and a single
    comparison also has the numbers on its two `sides`. What does not apply is None.
    """

    kind = "arithmetic"
    holds_chances = False
    stderr: float | None = None
    sides: tuple[float, float] | None = None

    def __init__(
        self, text: str, parts: list[Answer], value: float | None, holds: bool | None
    ) -> None:
        self.query = text
        self.parts = parts
        self.value = value
        self.holds = holds
        self.method = next((part for part in parts if part.sampling), parts[0]).method
        self.is_from_tables = all(part.is_from_tables for part in parts)
        self.assumes = list(dict.fromkeys(clause for part in parts for clause in part.assumes))
        self.unusual = list(dict.fromkeys(name for part in parts for name in part.unusual))
        self.network = parts[0].network
        self.findings = []

    def _fields(self) -> dict[str, Any]:
        sides = list(self.sides) if self.sides else None
        fields = without_none({"value": self.value, "holds": self.holds, "sides": sides})
        parts = [part.to_dict() for part in self.parts]
        return fields | _error_fields(self, self.stderr) | {"parts": parts}


def _error_fields(answer: Answer, stderr: float | None) -> dict[str, Any]:
    interval = list(answer.data_interval) if answer.data_interval else None
    return without_none({"stderr": stderr, "data_interval": interval})
