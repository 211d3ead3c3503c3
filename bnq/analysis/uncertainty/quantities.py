"""The numbers in an answer, each as a chance or a mean that can be worked out again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats
from bnq.query import answers
from bnq.query.answers import Answer
from bnq.query.evidence import resolve
from bnq.query.notation import Term
from bnq.query.reading import Query


class Quantities(NamedTuple):
    """A query without conditions, and the numbers of its answer in the order of `estimates`."""

    query: Query
    values: Floats
    stderrs: Floats


def quantities_of(query: Query, answer: Answer) -> Iterator[Quantities]:
    """A table has some for each case of its conditions that can occur."""
    values, stderrs = np.array(answer.estimates(), float).reshape(-1, 2).T
    if not query.conditions:
        yield Quantities(query, values, stderrs)
        return
    assert isinstance(answer, answers.JointTable | answers.MeanTable)
    cases = [
        tuple(row.assignment.items())[: answer.conditions]
        for row in answer.rows
        if row[1] is not None
    ]
    kind = query.kind if query.formula or query.targets else "probability"
    distinct = list(dict.fromkeys(cases))
    for case, *numbers in zip(
        distinct, values.reshape(len(distinct), -1), stderrs.reshape(len(distinct), -1)
    ):
        terms = [*query.evidence.terms, *[Term(name, "=", (state,)) for name, state in case]]
        part = query._replace(kind=kind, conditions=(), evidence=resolve(query.network, terms))
        yield Quantities(part, *numbers)


def asked_nodes(query: Query) -> list[int]:
    """The variables before the bar, those within its formulas and conditions included."""
    network = query.network
    formulas = [term.condition for term in query.event if term.condition]
    if query.formula:
        from bnq.query.extending import with_payoffs

        formulas.append(with_payoffs(network, query.formula))
    names = [name for formula in formulas for name in formula.names()]
    return [*query.asked(), *map(network.nodes.number, names)]
