"""All that the reviewer of a network needs, worked out for one page."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from bnq.api import time
from bnq.api.engine import Engine
from bnq.api.review.features import Features, feature_effects, feature_names
from bnq.api.review.inputs import NetworkOrPath, each_note_once, opened, target_for_cases
from bnq.attachments import ATTACHED
from bnq.data.cells import ColumnMap, UnknownCells
from bnq.data.dataset import Dataset, as_dataset
from bnq.data.opening import on_sheet
from bnq.errors import BnqError, BudgetError, ImpossibleEvidenceError, UnreliableError
from bnq.files import atomic_write
from bnq.model.network import Network
from bnq.presenting import presented
from bnq.query.answers import Answer
from bnq.query.evidence import Given
from bnq.runtime.budget import Budget, Progress, make_budget

if TYPE_CHECKING:
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.why.reasons import Reasons
    from bnq.api.checking.expectations import Verdict
    from bnq.api.validation.measures import Validation

Result = TypeVar("Result")
_MOST_WITH_BARS = 40  # variables, in a picture that can still be read on paper
_MOST_ENTRIES = 10  # in the sensitivity of one query


class LeftOut(NamedTuple):
    """Stands in for a result that does not apply, or that is past the budget."""

    reason: str


class ReportedQuery(NamedTuple):
    """One query with its answer, the push of each finding, and its sensitivity."""

    query: str
    answer: Answer | LeftOut
    why: Reasons | LeftOut
    sensitivity: Sensitivity | LeftOut


class Judgement(NamedTuple):
    """The validation of the network on a table of cases."""

    cases: str  # their name
    validation: Validation
    are_fitted_cases: bool | None  # None if the network does not say which those were


@presented
class Report(NamedTuple):
    """All the parts of a report. `bnq.report` makes one. A part that does not apply is None."""

    network: Network
    given: list[str]
    beliefs: Answer | LeftOut | None  # for the picture's bars
    expectations: list[Verdict]
    questions: list[ReportedQuery]
    strategy: Strategy | LeftOut | None
    features: Features | LeftOut | None
    judgement: Judgement | None
    notes: list[str]

    def to_html(self) -> str:
        """One page, which has no script and loads nothing."""
        return str(ATTACHED.notebook().as_page(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page of `to_html` to a file."""
        page = self.to_html()
        with atomic_write(path) as file:
            file.write(page.encode())


def report(
    network: NetworkOrPath,
    queries: str | Sequence[str] = (),
    evidence: Given = None,
    *,
    cases: Any = None,
    target: str | None = None,
    steps: int | None = None,
    allow_absent: bool = False,
    unknown: str = "error",
    sheet: str | None = None,
    encoding: str | None = None,
    memory: int | str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """The network, its expectations, and each query with its reasons and its sensitivity.

    `evidence` adds to the picture, the queries and the decisions. With `cases`, the report has
    the validation of `target`, for which the options from `allow_absent` to `encoding` are as for
    `validate`. The rest are as for `Engine`, and each part has the whole budget.
    """
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    with each_note_once() as notes:
        engine = Engine(opened(network, encoding, "report"), **budget._asdict(), steps=steps)
        network = engine.network
        target = target_for_cases(network, cases is not None, target)
        given = list(map(str, engine.findings(evidence))) if evidence else []
        queries = [queries] if isinstance(queries, str) else queries
        questions = [_reported_query(engine, query, evidence) for query in queries]
        judgement = None
        if target is not None:
            data = as_dataset(on_sheet(cases, sheet), encoding, budget, network)
            judgement = _judgement(network, data, target, allow_absent, unknown, budget)
        beliefs = strategy = features = None
        if time.is_plain(network) and len(network) <= _MOST_WITH_BARS:
            beliefs = _if_it_applies(partial(engine.beliefs, evidence))
        if network.decisions and network.utilities:
            strategy = _if_it_applies(partial(_strategy, engine, evidence))
        if time.is_plain(network) and feature_names(network):
            features = _if_it_applies(partial(feature_effects, engine))
        verdicts = engine.expectations()
    causes = [note.cause for note in notes]
    return Report(
        network, given, beliefs, verdicts, questions, strategy, features, judgement, causes
    )


def _within_budget(work: Callable[[], Result]) -> Result | LeftOut:
    """The result, unless it is too costly or too uncertain to be given."""
    try:
        return work()
    except (BudgetError, UnreliableError) as error:
        return LeftOut(error.cause)


def _if_it_applies(work: Callable[[], Result]) -> Result | LeftOut:
    """The result, unless it is refused for any reason but impossible findings."""
    try:
        return work()
    except ImpossibleEvidenceError:
        raise
    except BnqError as error:
        return LeftOut(error.cause)


def _reported_query(engine: Engine, query: str, evidence: Given) -> ReportedQuery:
    """A mistake in the query is raised, since a page without its answer would hide that."""
    answer = _within_budget(partial(engine.query, query, evidence))
    if isinstance(answer, LeftOut):
        return ReportedQuery(query, answer, answer, answer)
    return ReportedQuery(
        query,
        answer,
        _if_it_applies(partial(engine.why, query, evidence)),
        _if_it_applies(partial(engine.sensitivity, query, evidence, top=_MOST_ENTRIES, brief=True)),
    )


def _strategy(engine: Engine, evidence: Given) -> Strategy:
    strategy = engine.decide(evidence)
    strategy.to_dict()  # Its rules are worked out on first use, which may pass the budget.
    return strategy


def _judgement(
    network: Network, data: Dataset, target: str, allow_absent: bool, unknown: str, budget: Budget
) -> Judgement:
    from bnq.api.validating import validate

    validation = validate(
        data, target, network, allow_absent=allow_absent, unknown=unknown, **budget._asdict()
    )
    return Judgement(data.name, validation, _are_fitted_cases(network, data, budget))


def _are_fitted_cases(network: Network, data: Dataset, budget: Budget) -> bool | None:
    """Whether the network was fitted to this very table, or None if that cannot be told."""
    from bnq.learning.provenance import Survey

    if not (network.fitted and network.fitted.rows):
        return None
    source, survey = data.as_source(), Survey()
    columns = ColumnMap(network, source, UnknownCells("missing"), keeps_numbers=True)
    for (cells, _, numbers), _ in source.batches(columns.findings, budget):
        survey.add_findings(network, columns.nodes, cells, numbers)
    if survey.digest == network.fitted.digest:
        return True
    # The same cases have another digest in another order, or as `learn` reads them.
    return None if survey.rows == network.fitted.rows else False
