"""What every answer has, whatever was asked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from bnq.presenting import data_frame, presented
from bnq.query.assumptions import assumed
from bnq.query.reading import Query

Interval = tuple[float, float]
Estimate = tuple[float, float]  # a number and its standard error, which is 0 if it is exact


class DataIntervals(NamedTuple):
    """An interval for each of an answer's `estimates`, or else the reason why there are none."""

    intervals: Sequence[Interval] = ()
    why_none: str = ""  # words that follow "because"


class Explanation(Protocol):
    """The work behind an answer."""

    def to_dict(self) -> dict[str, Any]:
        """The explanation as plain data, as it stands in the JSON."""


class Sampling(NamedTuple):
    """How far a sampled answer can be trusted.

    The answer rests on `samples` samples, which are worth `ess` independent ones. The same `seed`
    gives the same answer again. Rejection sampling also tells how many samples were `drawn` in
    all. Gibbs sampling tells its number of `chains`, and their `r_hat`, which is near 1 if they
    agree.
    """

    samples: int
    ess: float
    seed: int
    drawn: int | None = None
    r_hat: float | None = None
    chains: int | None = None

    @classmethod
    def combined(cls, runs: Sequence[Sampling], seed: int) -> Sampling:
        """The totals of several simulations that make up one result."""
        return cls(sum(run.samples for run in runs), sum(run.ess for run in runs), seed)

    @property
    def log_evidence_variance(self) -> float:
        """The variance of ln P(evidence) for independent samples. That of a lattice is smaller."""
        return max(1 / self.ess - 1 / self.samples, 0)

    def totals(self) -> dict[str, Any]:
        """The JSON fields of a result that rests on several simulations."""
        return {"method": "simulation", "samples": self.samples, "ess": self.ess, "seed": self.seed}


@presented
class Answer:
    """What `Engine.query` returns. Each kind of query has its own subclass.

    Printing an answer shows the table that the command would show. Every answer has:

    - `query`: the text of the query, with all its findings.
    - `kind`: the name of its kind, as in the JSON.
    - `method`: how it was worked out.
    - `sampling`: how far it can be trusted if it is an estimate, and None if it is exact.
    - `assumes`: a clause for each thing that it takes for granted, which you must judge.
    - `unusual`: on a fitted network, the variables whose findings lie far outside the cases.
    - `explanation`: the work behind it, if that was asked for.
    """

    kind: str
    sampling: Sampling | None = None
    explanation: Explanation | None = None
    unusual: Sequence[str] = ()
    is_from_tables = True  # False if it was worked out from the numbers themselves
    is_one_number = False
    holds_chances = True  # its numbers are probabilities
    interval_finder: Callable[[Answer], DataIntervals] | None = None  # set on a fitted network

    def __init__(
        self, query: Query, method: str, assumes: list[str] | None = None, **fields: Any
    ) -> None:
        # A caller that gives no `assumes` has worked the answer out from the network's tables.
        if assumes is None and query.network.nodes.has_numbers:
            assumes = assumed(query.network, query.asked(), query.evidence)
        self.query = query.text
        self.findings = query.evidence.terms
        self.method = method
        self.assumes = [*(assumes or ()), *query.assumes]
        self.network = query.network
        vars(self).update(fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.to_dict()})"

    @property
    def exact(self) -> bool:
        """True if the answer is right to rounding, and False if it is an estimate with an error."""
        return self.sampling is None

    @cached_property
    def data_interval(self) -> Any:
        """On a fitted network: where the answer would lie, 95 times in 100, with unlimited cases.

        It has the shape of the answer, with `(low, high)` in place of each number. It is worked
        out when it is first read, and is None if there is none.
        """
        intervals = self._data_intervals.intervals
        return self._shaped(iter(intervals)) if intervals else None

    @property
    def why_no_interval(self) -> str:
        """Why an answer from a fitted network has no `data_interval`. Otherwise it is empty."""
        return self._data_intervals.why_none

    @cached_property
    def _data_intervals(self) -> DataIntervals:
        return self.interval_finder(self) if self.interval_finder else DataIntervals()

    def __getstate__(self) -> dict[str, Any]:
        """The finder cannot be pickled, so a copy carries the intervals themselves."""
        return vars(self) | {"_data_intervals": self._data_intervals, "interval_finder": None}

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain data, with the keys that the command prints as JSON."""
        head = {"query": self.query, "kind": self.kind, "method": self.method, "exact": self.exact}
        fields = head | self._fields()
        if self.unusual:
            fields["unusual"] = list(self.unusual)
        if self.why_no_interval:
            fields["why_no_interval"] = self.why_no_interval
        if self.assumes:
            fields["assumes"] = self.assumes
        if self.sampling is not None:
            fields |= without_none(self.sampling._asdict())
        if self.explanation is not None:
            fields["explanation"] = self.explanation.to_dict()
        return fields

    def to_pandas(self) -> Any:
        """The answer as a pandas DataFrame. This needs pandas to be installed."""
        return data_frame(self)

    def estimates(self) -> list[Estimate]:
        """Each number that can have a `data_interval`, with its standard error, or 0 if exact."""
        return []

    def _shaped(self, intervals: Iterator[Interval]) -> Any:
        """The intervals of the `estimates`, arranged as the answer's own numbers are."""
        return next(intervals)

    def _fields(self) -> dict[str, Any]:
        """The JSON fields that belong to this kind of answer."""
        raise NotImplementedError


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
