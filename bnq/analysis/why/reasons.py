"""The result of `why`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import exp, inf, isnan
from typing import Any, NamedTuple

from bnq.presenting import data_frame, presented
from bnq.query.answers import Sampling
from bnq.query.assumptions import with_assumptions

# A finding is a surprise if it is less than this share as likely as its variable's best state.
SURPRISE = 0.05
_LARGEST_LOG = 709


class Reason(NamedTuple):
    finding: str
    without: float  # the answer if it is dropped
    alone: float  # the answer with it only
    expected: float  # its probability, given the others


class ReasonErrors(NamedTuple):
    """The standard errors of a simulated reason."""

    without: float
    alone: float
    expected: float
    push: float


def likelihood_ratio(log_odds: float, log_odds_without: float) -> float | None:
    """What a finding multiplies the odds by. None if the others have settled the matter."""
    change = log_odds - log_odds_without
    if isnan(change):
        return None
    return exp(change) if change < _LARGEST_LOG else inf


@presented
class Reasons(NamedTuple):
    """The result of `why`: an answer, and how far each finding moves it.

    `prior` is the answer with no findings. Each of `findings` has the answer without that finding
    and with it alone. `conflict` is Jensen's measure, ln of the product of the findings' separate
    probabilities over their joint one.
    """

    query: str
    value: float  # the probability, or the mean
    is_mean: bool
    prior: float
    conflict: float | None  # above 0, the findings pull apart; None where it has no meaning
    findings: list[Reason]  # the largest effect first
    surprises: list[str]
    held: list[str]  # interventions and decisions, which are never dropped
    assumes: Sequence[str] = ()
    tails: Sequence[str] = ()  # findings whose `expected` is the chance of a number so far out
    sampling: Sampling | None = None  # None, like the errors, if all is exact
    stderr: float | None = None
    prior_stderr: float | None = None
    conflict_stderr: float | None = None
    errors: Mapping[str, ReasonErrors] = {}  # by finding
    # For a probability: P(finding | event, others) / P(finding | not event, others), by finding.
    likelihood_ratios: Mapping[str, float | None] = {}
    ratio_errors: Mapping[str, float] = {}

    @property
    def exact(self) -> bool:
        return self.sampling is None

    @property
    def p(self) -> float:
        return self.value

    @property
    def mean(self) -> float:
        return self.value

    def to_dict(self) -> dict[str, Any]:
        fields = with_assumptions(self._asdict())
        name = "mean" if fields.pop("is_mean") else "p"
        fields["findings"] = [finding._asdict() for finding in self.findings]
        for key in ("sampling", "errors", "likelihood_ratios", "ratio_errors"):
            del fields[key]
        for finding in () if self.is_mean else fields["findings"]:
            ratio = self.likelihood_ratios.get(finding["finding"])
            finding["likelihood_ratio"] = None if ratio == inf else ratio  # JSON has no infinity.
        if not self.tails:
            del fields["tails"]
        if self.sampling:
            fields |= {"exact": False, **self.sampling.totals()}
            for finding in fields["findings"]:
                finding["stderr"] = self.errors[finding["finding"]]._asdict()
                if not self.is_mean:
                    finding["stderr"]["likelihood_ratio"] = self.ratio_errors.get(
                        finding["finding"]
                    )
        else:
            del fields["stderr"], fields["prior_stderr"], fields["conflict_stderr"]
        return {name if key == "value" else key: value for key, value in fields.items()}

    def to_pandas(self) -> Any:
        return data_frame(self)
