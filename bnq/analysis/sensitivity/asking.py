"""One question about a network, asked again with a parameter at other values.

`named.vary` decides which values to try, and this module builds and asks the network for each.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from bnq.analysis.sensitivity.entries import HOW_TO_NAME, Sensitivity, read_spread
from bnq.analysis.sensitivity.named import StudiedValue, Study, vary
from bnq.analysis.sensitivity.turns import Rules, reached_rules
from bnq.errors import BeyondTablesError, BnqError, BnqWarning, BudgetError, QueryError
from bnq.model.network import Network
from bnq.query.answers import Answer, Arithmetic
from bnq.query.evidence import Given
from bnq.runtime.budget import Budget, check_time

if TYPE_CHECKING:
    from bnq.analysis.decisions.strategy import Strategy

Result = TypeVar("Result")
_SEED_STRIDE = 1 << 20  # between replicates; the parts of a query take the seeds that follow
_KEPT_NETWORKS = 6  # enough for the steps of one simulated derivative


class QueryEngine(Protocol):
    """What is needed here of an `Engine`, which lies in a higher layer."""

    network: Network
    budget: Budget

    def query(
        self, query: str, evidence: Given, *, n: int | None, seed: int | None, interval: bool
    ) -> Answer: ...

    def decide(self, evidence: Given, *, n: int | None, seed: int | None) -> Strategy: ...


class Asking(NamedTuple):
    """The arguments of `Engine.sensitivity`. With no `query`, it is about the best strategy."""

    query: str | None
    evidence: Given
    top: int | None
    spread: float | str | None
    brief: bool
    n: int | None
    seed: int | None


def sensitivity_of(
    engine: QueryEngine,
    engine_with: Callable[[Mapping[str, float]], QueryEngine],
    by_entries: Callable[[Mapping[str, list[Any]]], Sensitivity],
    asking: Asking,
) -> Sensitivity:
    """Vary the network's parameters and, for an exact probability, its tables' entries.

    `engine_with` gives an engine with some parameters at other values. `by_entries` varies the
    entries, and is told which of them come from parameters.
    """
    network, (_, factor) = engine.network, read_spread(asking.spread)
    if asking.query is None and not network.utilities:
        raise QueryError(
            "Say which answer to study, as in P(X=x). Only a network with utilities needs no query."
        )
    if not network.parameters:
        if asking.query is None:
            raise QueryError("The network has no parameters to vary.", HOW_TO_NAME)
        return by_entries({})
    if engine_with({}).network.parameters != network.parameters:
        # The network was changed in a way that left numbers where its parameters stood.
        return by_entries({})
    repeater = _Repeater(engine, engine_with, asking)
    result = repeater.result
    named = vary(repeater.study(), network.parameters, factor, asking.top)
    engine.budget.report("Varying", 1, 1)
    if result.kind == "probability" and result.sampling is None:
        # The query has been answered, so these errors say only that no tables hold it.
        with suppress(BeyondTablesError, QueryError):
            result = by_entries(repeater.named_entries)
    return result._replace(named=named, factor=factor)


class _Repeater:
    """Answers one question at the parameters' own values, and then at any other of one of them."""

    def __init__(
        self,
        engine: QueryEngine,
        engine_with: Callable[[Mapping[str, float]], QueryEngine],
        asking: Asking,
    ) -> None:
        self._engine, self._asking = engine, asking
        self._engine_at = lru_cache(_KEPT_NETWORKS)(lambda name, value: engine_with({name: value}))
        self._compared: set[str] = set()
        # For each variable and each group of its rows, this marks the entries that parameters set.
        self.named_entries: dict[str, list[Any]] = {}
        self.result, self._network = self._answer(engine, asking.n, asking.seed)

    def study(self) -> Study:
        engine, result = self._engine, self.result
        count = len(engine.network.parameters)
        rules = None
        if engine.network.utilities:
            rules = self._unless_refused(lambda: self._rules(engine))
        return Study(
            outcome=StudiedValue(result.p, result.stderr, result.sampling),
            is_chance=result.kind == "probability",
            outcome_at=self._outcome_at,
            replicate_at=self._replicate_at,
            rules_at=self._rules_at if rules else None,
            report=lambda done: engine.budget.report("Varying", done, count),
        )

    def _answer(
        self, engine: QueryEngine, n: int | None, seed: int | None
    ) -> tuple[Sensitivity, Network]:
        """The answer, and the plain network that it came from."""
        query, evidence = self._asking.query, self._asking.evidence
        if query is None:
            strategy = engine.decide(evidence, n=n, seed=seed)
            title = "Expected utility of the best strategy"
            if strategy.given:
                title += f" given {', '.join(strategy.given)}"
            result = Sensitivity(
                title,
                strategy.expected_utility,
                parameters=[],
                assumes=strategy.assumes,
                kind="strategy",
                stderr=strategy.stderr,
                sampling=strategy.sampling,
            )
            return result, engine.network
        answer = engine.query(query, evidence, n=n, seed=seed, interval=False)
        if isinstance(answer, Arithmetic) and answer.value is not None:
            value, stderr = answer.value, answer.stderr
        elif answer.is_one_number:
            ((value, stderr),) = answer.estimates()
        else:
            raise QueryError(
                f"Sensitivity is for one number, and {answer.query[:200]} is not one. Ask as in "
                "P(X=x), E(X) or Q(0.95, X)."
            )
        result = Sensitivity(
            answer.query,
            value,
            parameters=[],
            assumes=answer.assumes,
            kind=answer.kind,
            stderr=stderr if answer.sampling else None,
            sampling=answer.sampling,
        )
        return result, answer.network

    def _outcome(
        self, name: str, value: float, n: int | None, seed: int | None
    ) -> StudiedValue | None:
        asked = self._unless_refused(lambda: self._answer(self._engine_at(name, value), n, seed))
        if asked is None:
            return None
        result, network = asked
        if name not in self._compared and result.kind == "probability":
            self._mark_entries(name, network)
        return StudiedValue(result.p, result.stderr, result.sampling)

    def _outcome_at(self, name: str, value: float) -> StudiedValue | None:
        return self._outcome(name, value, self._asking.n, self._asking.seed)

    def _replicate_at(self, name: str, value: float, replicate: int) -> StudiedValue | None:
        """A short run with the replicate's seed.

        Its number of samples is fixed, so that it draws the same random numbers at every value.
        """
        usual = self.result.sampling.samples // 4 if self.result.sampling else 1
        seed = (self._asking.seed or 0) + _SEED_STRIDE * (replicate + 1)
        return self._outcome(name, value, self._asking.n or usual, seed)

    def _rules(self, engine: QueryEngine) -> Rules:
        asking = self._asking
        return reached_rules(engine.decide(asking.evidence, n=asking.n, seed=asking.seed))

    def _rules_at(self, name: str, value: float) -> Rules | None:
        return self._unless_refused(lambda: self._rules(self._engine_at(name, value)))

    def _mark_entries(self, name: str, network: Network) -> None:
        """Mark the entries that differ in `network`, which has another value for this parameter."""
        for old, new in zip(self._network.variables, network.variables):
            before, after = ([group.rows for group in v.row_groups()] for v in (old, new))
            masks = self.named_entries.setdefault(
                old.name, [np.zeros(rows.shape, bool) for rows in before]
            )
            is_alike = [rows.shape for rows in before] == [rows.shape for rows in after]
            for place, mask in enumerate(masks):
                mask |= before[place] != after[place] if is_alike else True
        self._compared.add(name)

    @staticmethod
    def _unless_refused(work: Callable[[], Result]) -> Result | None:
        """The result, or None if the model has no answer at this value.

        Notes are dropped, since they were given when the question was first asked.
        """
        check_time()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BnqWarning)
            try:
                return work()
            except BudgetError:
                raise
            except BnqError:
                return None
