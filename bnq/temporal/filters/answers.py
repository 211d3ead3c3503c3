"""What every filter gives for some steps."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from bnq.errors import BnqError
from bnq.model.factors import Floats, Integers
from bnq.temporal.passes import Stretch


class Posterior(NamedTuple):
    """The posterior of one target. The last axis of each array is the step."""

    chances: Floats | None = None
    best: Integers | None = None
    mean: Floats | None = None
    sd: Floats | None = None
    errors: Floats | None = None  # of the chances, and then of the mean

    def at(self, steps: Integers | slice) -> Posterior:
        return Posterior._make(None if part is None else part[..., steps] for part in self)


class Tracked(NamedTuple):
    """The answers for a stretch of steps."""

    log_evidence: Floats  # of each step, given the earlier ones
    posteriors: list[Posterior]
    log_evidence_error: Floats | None = None


class Filter(Protocol):
    """A way to follow a log: by tables, by Kalman's filter or by particles."""

    @property
    def size(self) -> int:
        """About how many numbers it holds for each step."""

    def follow(self, stretch: Stretch, sequences: Integers) -> Tracked:
        """Each of the `sequences` goes on from where an earlier call left it."""


class StepError(Exception):
    """A step of a stretch has no answer.

    The `error` lacks only the place in the log. `before` holds the earlier steps' answers.
    """

    def __init__(self, step: int, error: BnqError, before: Tracked | None = None) -> None:
        self.step, self.error, self.before = step, error, before
