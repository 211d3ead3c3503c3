"""Choosing how a query is answered: from tables, or from the numbers themselves."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from numbers import Real
from typing import NamedTuple

from bnq.errors import BeyondTablesError, BudgetError, QueryError
from bnq.exact import Solver, answer_exactly
from bnq.methods import METHODS, Settings
from bnq.query.answers import Answer
from bnq.query.assumptions import beyond_tables
from bnq.query.reading import Query
from bnq.runtime.budget import whole_number


class Request(NamedTuple):
    """The options of `Engine.query`."""

    method: str | None = None
    n: int | None = None
    seed: int | None = None
    precision: float | None = None
    top: int = 1
    explain: bool = False
    order: str | Sequence[str] | None = None


def answer(solver: Solver, query: Query, request: Request) -> Answer:
    """Answer from the tables where they are exact for this query, and otherwise from numbers."""
    network, untabulated = query.network, None
    if network.nodes.has_numbers or query.formula or not network.nodes.extension.is_tabulated:
        untabulated = beyond_tables(network, query.asked(), query.evidence)
    if untabulated or query.kind == "quantile" or request.method == "simulation":
        from bnq.numeric.answering import answer_with_numbers

        if request.explain or request.order is not None:
            raise BeyondTablesError(untabulated or "the question", "Drop {explain} and {order}.")
        return answer_with_numbers(solver, query, settings_of(request, query), request.top)
    if query.formula and query.conditions:
        from bnq.numeric.answering import for_each_condition

        return for_each_condition(solver, query, lambda part: answer(solver, part, request))
    try:
        return _from_tables(solver, query, request)
    except BudgetError:
        # No budget helps if the evidence is impossible, and that is often quick to see.
        if solver.is_ruled_out(query.evidence):
            raise solver.impossible(query.evidence) from None
        raise


def settings_of(request: Request, query: Query | None = None) -> Settings:
    """The checked options of an estimate. Of the method, they keep only whether it is exact."""
    method, n, seed, precision = request[:4]
    is_probability = query is not None and not query.formula
    limit = 1 if is_probability else inf
    if precision is not None and not (isinstance(precision, Real) and 0 < precision < limit):
        allowed = "between 0 and 1" if is_probability else "above 0"
        raise QueryError(
            f"The precision is a standard error {allowed}, such as 0.001, not {precision!r}."
        )
    return Settings(
        None if method is None else METHODS[method].is_exact,
        None if n is None else whole_number("n", n),
        None if seed is None else whole_number("seed", seed, least=0),
        precision,
    )


def _from_tables(solver: Solver, query: Query, request: Request) -> Answer:
    method, top = request.method or "exact", request.top
    if not METHODS[method].is_exact:
        from bnq.sampling.estimating import estimate

        _, n, seed, precision = settings_of(request, query)
        return estimate(solver, query, method, n, seed, precision, request.explain)
    if request.explain or request.order is not None:
        from bnq.analysis.explain.elimination import answer_step_by_step

        return answer_step_by_step(solver, query, method, top, request.order, request.explain)
    if method == "enumeration":
        from bnq.exact import Enumeration

        return answer_exactly(Enumeration(solver.network, solver.budget), query, top)
    return answer_exactly(solver, query, top)
