"""What to observe next: each variable's mutual information with a target."""

import math
from collections.abc import Sequence
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple

import numpy as np

from bnq.errors import QueryError
from bnq.exact import Solver
from bnq.model.factors import Floats
from bnq.presenting import data_frame, presented
from bnq.query.assumptions import assumed, with_assumptions
from bnq.query.evidence import Evidence
from bnq.query.reading import require_decisions, unobserved
from bnq.runtime.budget import check_time

_NEGLIGIBLE = 1e-300  # a state less likely than this adds nothing that a float could hold
_ROUNDING = 1e-11  # probabilities whose ratio is this near to 1 are the same


class Candidate(NamedTuple):
    variable: str
    bits: float


@presented
class Ranking(NamedTuple):
    target: str
    given: list[str]
    entropy: float  # of the target, in bits: the most that any observation could tell
    ranking: list[Candidate]
    assumes: Sequence[str] = ()

    def to_pandas(self) -> Any:
        return data_frame(self)

    def to_dict(self) -> dict[str, Any]:
        return with_assumptions(self._asdict()) | {
            "ranking": [candidate._asdict() for candidate in self.ranking]
        }


def rank(solver: Solver, evidence: Evidence, target: int, among: list[int] | None) -> Ranking:
    """I(target; X | evidence) for each unobserved X, from one pass per state of the target."""
    network = solver.network
    name, nodes = network.variables[target].name, unobserved(network, evidence)
    if target not in nodes:
        cause = "a decision" if target in network.decisions else "already known"
        raise QueryError(f"{name} is {cause}. Choose a target that is uncertain.")
    if among is not None:
        for node in set(among).intersection(network.decisions):
            raise QueryError(f"{network.variables[node].name} is a decision. Leave it out.")
        nodes = tuple(sorted({target, *among}.intersection(nodes)))
    if network.decisions:
        require_decisions(network, nodes, evidence)
    others = tuple([node for node in nodes if node != target])
    weights, posteriors = _given_each_state(solver, target, others, evidence)
    entropy = 0.0 - float(weights @ np.log2(weights))
    starts = [*accumulate([network.graph.sizes[node] for node in others], initial=0)][:-1]
    bits = np.add.reduceat(_information(weights, posteriors), starts).tolist() if others else []
    ranking = [Candidate(network.variables[node].name, b) for node, b in zip(others, bits)]
    ranking.sort(key=lambda candidate: -candidate.bits)
    return Ranking(
        name, list(map(str, evidence.terms)), entropy, ranking, assumed(network, nodes, evidence)
    )


def _given_each_state(
    solver: Solver, target: int, others: tuple[int, ...], evidence: Evidence
) -> tuple[Floats, Floats]:
    """Each possible state's probability, and a row of the others' posteriors given that state."""
    budget, sizes = solver.budget, solver.network.graph.sizes
    entries = sizes[target] * sum(sizes[node] for node in others)
    budget.require_memory(48 * entries, "The ranking", "Raise {memory}.")
    logs, rows = [], []
    for state in range(sizes[target]):
        check_time()
        supposed = evidence._replace(observed=evidence.observed | {target: state})
        found, total = solver.marginals(others, supposed)
        if (log_weight := total.log_number()) > -inf:
            logs.append(log_weight)
            rows.append(np.array([p for node in others for p in found[node]]))
    if not logs:
        raise solver.impossible(evidence)
    weights = np.exp(np.array(logs) - max(logs))
    weights /= weights.sum()
    likely = weights > _NEGLIGIBLE
    return weights[likely], np.array(rows)[likely]


def _information(weights: Floats, posteriors: Floats) -> Floats:
    """Each column's part of the mutual information, in bits.

    It sums p ln(p/q) - p + q, whose terms are never negative, so that a faint dependence is not
    lost among rounding errors.
    """
    mixture = weights @ posteriors
    with np.errstate(all="ignore"):
        change = (posteriors - mixture) / mixture
        terms = np.where(change > -1, posteriors * np.log1p(change), 0) - (posteriors - mixture)
    terms[~(abs(change) > _ROUNDING) | (mixture == 0)] = 0
    bits: Floats = weights @ terms / math.log(2)
    return bits
