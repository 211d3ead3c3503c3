"""What to observe next: each variable's mutual information with a target."""

import math
from collections.abc import Sequence
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.relevance import Relevance
from bnq.errors import BudgetError, NoExactAnswerError, QueryError, listing
from bnq.exact import Solver
from bnq.methods import Settings
from bnq.model.factors import Floats
from bnq.presenting import data_frame, presented
from bnq.query.assumptions import (
    assumed,
    beyond_tables,
    spread_clauses,
    spread_needed,
    with_assumptions,
)
from bnq.query.evidence import Evidence, resolve
from bnq.query.reading import require_decisions, unobserved
from bnq.runtime.budget import check_time

_NEGLIGIBLE = 1e-300  # a state less likely than this adds nothing that a float could hold
_BYTES_PER_ENTRY = 48  # for the posteriors and the arrays that are made from them
_ROUNDING = 1e-11  # probabilities whose ratio is this near to 1 are the same


class Candidate(NamedTuple):
    variable: str
    bits: float


@presented
class Ranking(NamedTuple):
    """The result of `rank`: the unobserved variables, ordered by what each would tell of the
    target.

    Each candidate's `bits` is its mutual information with the target, given the findings.
    """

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
    if network.nodes.has_numbers or beyond_tables(network, nodes, evidence):
        entropy, bits, assumes = _information_with_numbers(solver, target, others, evidence)
    else:
        entropy, bits = _information_from_tables(solver, target, others, evidence)
        assumes = assumed(network, nodes, evidence)
    ranking = [Candidate(network.variables[node].name, bits[node]) for node in others]
    ranking.sort(key=lambda candidate: -candidate.bits)
    return Ranking(name, list(map(str, evidence.terms)), entropy, ranking, assumes)


def _information_from_tables(
    solver: Solver, target: int, others: tuple[int, ...], evidence: Evidence
) -> tuple[float, dict[int, float]]:
    """The target's entropy, and what each of the others tells of it."""
    weights, posteriors = _posteriors_given_each_state(solver, target, others, evidence)
    starts = [*accumulate([solver.network.graph.sizes[node] for node in others], initial=0)][:-1]
    bits = (
        np.add.reduceat(_mutual_information_terms(weights, posteriors), starts).tolist()
        if others
        else []
    )
    return _entropy(weights), dict(zip(others, bits))


def _entropy(chances: Floats) -> float:
    # Subtracting from 0.0 gives a certain variable the entropy 0.0, where negating gives -0.0.
    return 0.0 - float(chances @ np.log2(chances))


def _information_with_numbers(
    solver: Solver, target: int, others: tuple[int, ...], evidence: Evidence
) -> tuple[float, dict[int, float], list[str]]:
    """The same as from tables, with what is assumed. It refuses what has no exact answer."""
    network, relevance = solver.network, Relevance(solver.network, evidence)
    name = network.variables[target].name
    if not network.variables[target].states:
        raise BudgetError(
            f"{name} is a number, and information is measured between states. Give it `ranges`, or "
            f"see what each finding does to it with `bnq why`."
        )
    held_by_tables = tuple([n for n in others if not beyond_tables(network, (target, n), evidence)])
    spread: set[str] = set()
    if beyond_tables(network, [target], evidence):
        from bnq.numeric.question import Question
        from bnq.numeric.solving import solve

        solve(Question(solver, evidence), [], Settings(), name)  # refuses impossible findings
        chances = _exact_joint(solver, relevance, [target], evidence, spread)
        if chances is None:
            raise BudgetError(
                f"A ranking is exact, and here the probabilities of {name} can only be simulated. "
                "Compare what some findings would do as scenarios in `bnq query`."
            )
        entropy, bits = _entropy(chances[chances > 0]), dict[int, float]()
    else:
        entropy, bits = _information_from_tables(solver, target, held_by_tables, evidence)
        pairs = [(target,), *[(target, node) for node in held_by_tables]]
        spread.update(*[spread_needed(network, pair, evidence) for pair in pairs])
    related = [node for node in others if relevance.are_related([target], node)]
    bits |= dict.fromkeys(set(others).difference(related, bits), 0.0)
    for node in [node for node in related if node not in bits and network.variables[node].states]:
        joint = _exact_joint(solver, relevance, [target, node], evidence, spread)
        if joint is not None:
            joint = joint[joint.sum(1) > _NEGLIGIBLE]
            bits[node] = float(
                _mutual_information_terms(joint.sum(1), joint / joint.sum(1)[:, None]).sum()
            )
    if missing := [network.variables[node].name for node in others if node not in bits]:
        raise BudgetError(
            f"What {listing(missing)} would tell about {name} has no exact answer: that needs "
            "variables with states or `ranges`, whose joint probabilities need no simulation.",
            "Name only the other variables with {among}.",
        )
    range_clauses = relevance.range_clauses(related)
    return entropy, bits, spread_clauses(network, spread) + range_clauses


def _exact_joint(
    solver: Solver, relevance: Relevance, nodes: list[int], evidence: Evidence, spread: set[str]
) -> Floats | None:
    """The joint posterior of some variables, or None if it would have to be simulated.

    The variables whose spread within a range it assumes are added to `spread`.
    """
    from bnq.numeric.answering import state_index
    from bnq.numeric.goals import states_goal
    from bnq.numeric.question import Question
    from bnq.numeric.solving import solve

    check_time()
    network, reached = solver.network, relevance.reached(nodes)
    # A finding that is beside the point must not be what makes the answer inexact.
    terms = [term for term in evidence.terms if reached.intersection(relevance.nodes_of(term))]
    terms += [
        term
        for term in evidence.terms
        if term not in terms and evidence.forced.intersection(relevance.nodes_of(term))
    ]
    variables = [network.variables[node] for node in nodes]
    shape = [len(variable.states) for variable in variables]
    goal = states_goal(state_index(variables), math.prod(shape))
    question = Question(solver, resolve(network, terms))
    try:
        solution = solve(question, [goal], Settings(exact=True), variables[-1].name)
    except NoExactAnswerError:
        return None
    spread.update(solution.spread)
    return solution.results[0].values.reshape(shape)


def _posteriors_given_each_state(
    solver: Solver, target: int, others: tuple[int, ...], evidence: Evidence
) -> tuple[Floats, Floats]:
    """Each possible state's probability, and a row of the others' posteriors given that state."""
    budget, sizes = solver.budget, solver.network.graph.sizes
    entries = sizes[target] * sum(sizes[node] for node in others)
    budget.require_memory(_BYTES_PER_ENTRY * entries, "The ranking", "Raise {memory}.")
    log_weights, rows = [], []
    for state in range(sizes[target]):
        check_time()
        supposed = evidence._replace(observed=evidence.observed | {target: state})
        posteriors, total = solver.marginals(others, supposed)
        if (log_weight := total.log_number()) > -inf:
            log_weights.append(log_weight)
            rows.append(np.array([p for node in others for p in posteriors[node]]))
    if not log_weights:
        raise solver.impossible(evidence)
    weights = np.exp(np.array(log_weights) - max(log_weights))
    weights /= weights.sum()
    likely = weights > _NEGLIGIBLE
    return weights[likely], np.array(rows)[likely]


def _mutual_information_terms(weights: Floats, posteriors: Floats) -> Floats:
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
