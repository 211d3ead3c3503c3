"""Answers to queries. `to_dict` gives the JSON form."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnq.presenting import data_frame, presented
from bnq.query.assumptions import assumed
from bnq.query.reading import Query

Distributions = dict[str, dict[str, float]]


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
    def combined(cls, runs: Sequence["Sampling"], seed: int) -> "Sampling":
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

    def to_dict(self) -> dict[str, Any]:
        head = {"query": self.query, "kind": self.kind, "method": self.method, "exact": self.exact}
        fields = head | self._fields()
        if self.assumes:
            fields["assumes"] = self.assumes
        if self.sampling is not None:
            fields |= _present(self.sampling._asdict())
        if self.explanation is not None:
            fields["explanation"] = self.explanation.to_dict()
        return fields

    def to_pandas(self) -> Any:
        return data_frame(self)

    def _fields(self) -> dict[str, Any]:
        raise NotImplementedError


class Probability(Answer):
    """One number. Where `p` is too small for a float, `log_p` still holds it."""

    kind = "probability"
    p: float
    log_p: float
    stderr: float | None = None

    def _fields(self) -> dict[str, Any]:
        log_p = self.log_p if self.log_p > -math.inf else None
        return {"p": self.p, "log_p": log_p} | _present({"stderr": self.stderr})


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

    def _fields(self) -> dict[str, Any]:
        summaries = {name: summary.to_dict() for name, summary in self.summaries.items()}
        optional = {
            "stderr": self.stderr,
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

    def _fields(self) -> dict[str, Any]:
        return {"mean": self.mean, "sd": self.sd} | _present({"stderr": self.stderr})


class Quantile(Answer):
    """The least value that a formula stays at or below with a given probability."""

    kind = "quantile"
    value: float
    stderr: float | None = None

    def _fields(self) -> dict[str, Any]:
        return {"value": self.value} | _present({"stderr": self.stderr})


class MeanTable(Answer):
    """The mean and the standard deviation of a formula, for each state of the conditions."""

    kind = "table"
    rows: list[MeanRow]
    conditions: int

    def _fields(self) -> dict[str, Any]:
        fields = MeanRow._fields[: 3 if self.exact else 4]
        return {"rows": [dict(zip(fields, row)) for row in self.rows]}


class JointTable(Answer):
    """A joint table for each state of the conditions, which come first in each row."""

    kind = "table"
    rows: list[Row]
    conditions: int

    def _fields(self) -> dict[str, Any]:
        fields = Row._fields[: 2 if self.exact else 3]
        return {"rows": [dict(zip(fields, row)) for row in self.rows]}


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
