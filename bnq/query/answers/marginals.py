"""The answer that holds a posterior for each of some variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.query.answers.base import Answer, Estimate, Interval, without_none

Distributions = dict[str, dict[str, float]]


class Summary(NamedTuple):
    """The `mean`, the standard deviation `sd` and some `quantiles` of a number's posterior.

    A mean or a deviation that does not exist is None. `quantiles` maps a level, such as 0.95, to
    its value. If these are estimates, `stderr` and `quantile_errors` hold the standard errors of
    the mean and of each quantile.
    """

    mean: float | None
    sd: float | None
    quantiles: dict[float, float]
    stderr: float | None = None
    quantile_errors: Mapping[float, float] = {}
    cuts: Sequence[float] = ()  # between the posterior's rows, if the variable has no states

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, as it stands in the JSON."""
        quantiles = [
            without_none(
                {"level": level, "value": value, "stderr": self.quantile_errors.get(level)}
            )
            for level, value in self.quantiles.items()
        ]
        fields = {"mean": self.mean, "sd": self.sd} | without_none({"stderr": self.stderr})
        return fields | {"quantiles": quantiles}


class Marginals(Answer):
    """The answer to a query such as `P(A | B=b)` or `P(* | B=b)`.

    `marginals[variable][state]` is a posterior probability. If those are estimates, `stderr` holds
    their standard errors in the same shape. `summaries` has a `Summary` for each formula whose
    states only sum up its number. `log_evidence` is ln P(evidence) where the method gives that,
    and otherwise None.
    """

    kind = "marginals"
    marginals: Distributions
    log_evidence: float | None = None
    stderr: Distributions | None = None
    summaries: Mapping[str, Summary] = {}

    @property
    def moments(self) -> dict[str, tuple[float, float]]:
        """The mean and the standard deviation of each numeric variable, where the answer has them.

        A table's ranges settle them, unless the findings could tell where in a range a value lies.
        """
        moments = {}
        told_within_ranges = self._told_within_ranges()
        for name, posterior in self.marginals.items():
            variable, summary = self.network[name], self.summaries.get(name)
            if summary and summary.mean is not None and summary.sd is not None:
                moments[name] = summary.mean, summary.sd
                continue
            keeps_prior_spread = not variable.gives_number and name not in told_within_ranges
            states_suffice = keeps_prior_spread or variable.state_gives_value
            scale = variable.scale
            if not (states_suffice and scale and scale.size):
                continue
            if from_states := scale.moments(np.array(list(posterior.values()))):
                moments[name] = from_states
        return moments

    def _told_within_ranges(self) -> set[str]:
        """The variables for which the findings could favour one part of a range over another."""
        names: set[str] = set()
        if not self.findings:
            return names
        for variable in self.network.variables:
            if variable.distribution and variable.distribution.is_by_name:
                names.update(variable.parents)
        for term in self.findings:
            if term.condition:
                names.update(term.condition.names())
            is_number = term.states and term.states[0] not in self.marginals.get(term.variable, ())
            if is_number:
                names.add(term.variable)
        return names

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
        return {"marginals": self.marginals} | without_none(optional)
