"""Answers to queries. `to_dict` gives the JSON form."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnq.presenting import data_frame, presented
from bnq.query.assumptions import assumed
from bnq.query.reading import Query

Distributions = dict[str, dict[str, float]]
Interval = tuple[float, float]
Estimate = tuple[float, float]  # a number and its standard error, which is 0 if it is exact


class DataIntervals(NamedTuple):
    """One for each of an answer's `estimates`, or else why there are none."""

    intervals: Sequence[Interval] = ()
    why_none: str = ""  # words that follow "because"


class Explanation(Protocol):
    """The work behind an answer."""

    def to_dict(self) -> dict[str, Any]: ...


class Sampling(NamedTuple):
    """How far a sampled answer can be trusted."""

    samples: int
    ess: float
    seed: int
    drawn: int | None = None  # rejection: the samples drawn to keep `samples`
    r_hat: float | None = None  # Gibbs
    chains: int | None = None

    @classmethod
    def combined(cls, runs: Sequence[Sampling], seed: int) -> Sampling:
        """Of several simulations that make up one result."""
        return cls(sum(run.samples for run in runs), sum(run.ess for run in runs), seed)

    @property
    def log_evidence_variance(self) -> float:
        """The relative variance of a mean of independent weights. A lattice does better."""
        return max(1 / self.ess - 1 / self.samples, 0)

    def totals(self) -> dict[str, Any]:
        """The JSON fields of a result that rests on several simulations."""
        return {"method": "simulation", "samples": self.samples, "ess": self.ess, "seed": self.seed}


class Row(NamedTuple):
    assignment: dict[str, str]
    p: float | None  # None where the row's conditions cannot occur
    stderr: float | None = None


class MeanRow(NamedTuple):
    assignment: dict[str, str]
    mean: float | None  # None where the row's conditions cannot occur
    sd: float | None
    stderr: float | None = None


class Summary(NamedTuple):
    """Of a number's posterior. A mean or a deviation that does not exist is None."""

    mean: float | None
    sd: float | None
    quantiles: dict[float, float]
    stderr: float | None = None  # of the mean
    quantile_errors: Mapping[float, float] = {}
    cuts: Sequence[float] = ()  # between the posterior's rows, if the variable has no states

    def to_dict(self) -> dict[str, Any]:
        quantiles = [
            {"level": level, "value": value} | _present({"stderr": self.quantile_errors.get(level)})
            for level, value in self.quantiles.items()
        ]
        fields = {"mean": self.mean, "sd": self.sd} | _present({"stderr": self.stderr})
        return fields | {"quantiles": quantiles}


class Assignment(Sequence[Any]):
    """It unpacks as `assignment, p, log_joint`.

    `p` needs P(evidence), which is worked out when first read. Past the budget it is None.
    """

    _fields = "assignment", "p", "log_joint"

    def __init__(
        self, assignment: dict[str, str], log_joint: float, log_evidence: Callable[[], float | None]
    ) -> None:
        self.assignment, self.log_joint, self._log_evidence = assignment, log_joint, log_evidence

    @property
    def log_p(self) -> float | None:
        """Where `p` is too small for a float, this still holds it."""
        log_evidence = self._log_evidence()
        return None if log_evidence is None else min(self.log_joint - log_evidence, 0.0)

    @property
    def p(self) -> float | None:
        return None if (log_p := self.log_p) is None else math.exp(log_p)

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, index: Any) -> Any:
        return (
            tuple(self)[index] if isinstance(index, slice) else getattr(self, self._fields[index])
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Assignment | tuple) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return "Assignment(assignment={!r}, p={!r}, log_joint={!r})".format(*self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Assignment, (self.assignment, self.log_joint, partial(_same, self._log_evidence()))

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))


def _same(log_evidence: float | None) -> float | None:
    return log_evidence


@presented
class Answer:
    """What every answer has. `sampling` is None when it is exact."""

    kind: str
    sampling: Sampling | None = None
    explanation: Explanation | None = None
    is_from_tables = True  # False if it was worked out from the numbers themselves
    is_one_number = False
    holds_chances = True  # its numbers are probabilities
    unusual: Sequence[str] = ()  # the variables whose findings lie far outside the cases
    interval_finder: Callable[[Answer], DataIntervals] | None = None

    def __init__(
        self, query: Query, method: str, assumes: list[str] | None = None, **fields: Any
    ) -> None:
        """Without `assumes`, the answer is taken to come from the network's tables."""
        self.query, self.findings, self.method = query.text, query.evidence.terms, method
        if assumes is None and query.network.nodes.has_numbers:
            assumes = assumed(query.network, query.asked(), query.evidence)
        self.assumes = [*(assumes or ()), *query.assumes]
        self.network = query.network
        vars(self).update(fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.to_dict()})"

    @property
    def exact(self) -> bool:
        return self.sampling is None

    @cached_property
    def data_interval(self) -> Any:
        """On a fitted network: where the answer would lie, 95 times in 100, with unlimited cases.

        It is worked out when it is first read.
        """
        intervals = self._data_intervals.intervals
        return self._shaped(iter(intervals)) if intervals else None

    @property
    def why_no_interval(self) -> str:
        return self._data_intervals.why_none

    @cached_property
    def _data_intervals(self) -> DataIntervals:
        return self.interval_finder(self) if self.interval_finder else DataIntervals()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_data_intervals": self._data_intervals, "interval_finder": None}

    def to_dict(self) -> dict[str, Any]:
        head = {"query": self.query, "kind": self.kind, "method": self.method, "exact": self.exact}
        fields = head | self._fields()
        if self.unusual:
            fields["unusual"] = list(self.unusual)
        if self.why_no_interval:
            fields["why_no_interval"] = self.why_no_interval
        if self.assumes:
            fields["assumes"] = self.assumes
        if self.sampling is not None:
            fields |= _present(self.sampling._asdict())
        if self.explanation is not None:
            fields["explanation"] = self.explanation.to_dict()
        return fields

    def to_pandas(self) -> Any:
        return data_frame(self)

    def estimates(self) -> list[Estimate]:
        """The numbers that can have a `data_interval`."""
        return []

    def _shaped(self, intervals: Iterator[Interval]) -> Any:
        return next(intervals)

    def _fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def _errors(self, stderr: float | None) -> dict[str, Any]:
        interval = self.data_interval and list(self.data_interval)
        return _present({"stderr": stderr, "data_interval": interval})


class Probability(Answer):
    """One number. Where `p` is too small for a float, `log_p` still holds it."""

    kind = "probability"
    p: float
    log_p: float
    stderr: float | None = None
    is_one_number = True

    def estimates(self) -> list[Estimate]:
        return [(self.p, self.stderr or 0.0)]

    def _fields(self) -> dict[str, Any]:
        log_p = self.log_p if self.log_p > -math.inf else None
        return {"p": self.p, "log_p": log_p} | self._errors(self.stderr)


class Marginals(Answer):
    """A posterior for each of some variables."""

    kind = "marginals"
    marginals: Distributions
    log_evidence: float | None = None
    stderr: Distributions | None = None

    summaries: Mapping[str, Summary] = {}  # of the numbers that their states only sum up

    @property
    def moments(self) -> dict[str, tuple[float, float]]:
        """The mean and the standard deviation of each numeric variable, where the answer has them.

        A table's ranges settle them, unless the findings could tell where in a range a value lies.
        """
        variables, moments = self.network.variables, {}
        told = {
            name
            for v in variables
            if v.distribution and v.distribution.is_by_name
            for name in v.parents
        }
        told |= {name for t in self.findings if t.condition for name in t.condition.names()}
        told |= {
            t.variable
            for t in self.findings
            if t.states and t.states[0] not in self.marginals.get(t.variable, ())
        }
        for name, posterior in self.marginals.items():
            variable, summary = self.network[name], self.summaries.get(name)
            is_even = not (variable.gives_number or (self.findings and name in told))
            if summary and summary.mean is not None and summary.sd is not None:
                moments[name] = summary.mean, summary.sd
                continue
            is_settled = is_even or variable.state_gives_value
            scale = (
                variable.scale if is_settled and variable.scale and variable.scale.size else None
            )
            if scale and (by_states := scale.moments(np.array([*posterior.values()]))):
                moments[name] = by_states
        return moments

    def estimates(self) -> list[Estimate]:
        return [
            (p, self.stderr[name][state] if self.stderr else 0.0)
            for name, posterior in self.marginals.items()
            for state, p in posterior.items()
        ]

    def _shaped(self, intervals: Iterator[Interval]) -> Any:
        return {name: dict(zip(posterior, intervals)) for name, posterior in self.marginals.items()}

    def _fields(self) -> dict[str, Any]:
        intervals = {
            name: {state: list(interval) for state, interval in by_state.items()}
            for name, by_state in (self.data_interval or {}).items()
        }
        summaries = {name: summary.to_dict() for name, summary in self.summaries.items()}
        optional = {
            "stderr": self.stderr,
            "data_interval": intervals or None,
            "summaries": summaries or None,
            "log_evidence": self.log_evidence,
        }
        return {"marginals": self.marginals} | _present(optional)


class Expectation(Answer):
    """The mean and the standard deviation of a formula. `stderr` is that of a sampled mean."""

    kind = "expectation"
    mean: float
    sd: float | None  # None if the tail is so heavy that there is none
    stderr: float | None = None
    is_one_number, holds_chances = True, False

    def estimates(self) -> list[Estimate]:
        return [(self.mean, self.stderr or 0.0)]

    def _fields(self) -> dict[str, Any]:
        return {"mean": self.mean, "sd": self.sd} | self._errors(self.stderr)


class Quantile(Answer):
    """The least value that a formula stays at or below with a given probability."""

    kind = "quantile"
    value: float
    stderr: float | None = None
    is_one_number, holds_chances = True, False

    def estimates(self) -> list[Estimate]:
        return [(self.value, self.stderr or 0.0)]

    def _fields(self) -> dict[str, Any]:
        return {"value": self.value} | self._errors(self.stderr)


class Arithmetic(Answer):
    """A formula of other queries, whose answers are its `parts`.

    It has a `value` or, if it is a condition, it `holds` or not. A comparison has two `sides`.
    """

    kind = "arithmetic"
    stderr: float | None = None
    sides: tuple[float, float] | None = None
    holds_chances = False

    def __init__(
        self, text: str, parts: list[Answer], value: float | None, holds: bool | None
    ) -> None:
        self.query, self.parts, self.value, self.holds = text, parts, value, holds
        self.method = next((part for part in parts if part.sampling), parts[0]).method
        self.is_from_tables = all(part.is_from_tables for part in parts)
        self.assumes = list(dict.fromkeys(clause for part in parts for clause in part.assumes))
        self.unusual = list(dict.fromkeys(name for part in parts for name in part.unusual))
        self.network, self.findings = parts[0].network, []

    def _fields(self) -> dict[str, Any]:
        fields = {"value": self.value, "holds": self.holds, "sides": self.sides and [*self.sides]}
        parts = [part.to_dict() for part in self.parts]
        return _present(fields) | self._errors(self.stderr) | {"parts": parts}


class _TabularAnswer(Answer):
    """Its `data_interval` has one for each row, or None where the conditions cannot occur."""

    kind = "table"
    rows: list[Any]
    conditions: int

    def estimates(self) -> list[Estimate]:
        return [(row[1], row.stderr or 0.0) for row in self.rows if row[1] is not None]

    def _shaped(self, intervals: Iterator[Interval]) -> Any:
        return [None if row[1] is None else next(intervals) for row in self.rows]

    def _fields(self) -> dict[str, Any]:
        rows = [row._asdict() for row in self.rows]
        for row in rows if self.exact else ():
            del row["stderr"]
        for row, interval in zip(rows, self.data_interval or ()):
            row["data_interval"] = interval and list(interval)
        return {"rows": rows}


class MeanTable(_TabularAnswer):
    """The mean and the standard deviation of a formula, for each state of the conditions."""

    rows: list[MeanRow]
    holds_chances = False


class JointTable(_TabularAnswer):
    """A joint table for each state of the conditions, which come first in each row."""

    rows: list[Row]


class Assignments(Answer):
    """The most probable assignments, best first."""

    kind = "assignments"
    assignments: list[Assignment]

    @property
    def log_evidence(self) -> float | None:
        """It is worked out when first read, and is None if that is past the budget."""
        return self.assignments[0]._log_evidence()

    def _fields(self) -> dict[str, Any]:
        assignments = [assignment._asdict() for assignment in self.assignments]
        return {"assignments": assignments, "log_evidence": self.log_evidence}


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
