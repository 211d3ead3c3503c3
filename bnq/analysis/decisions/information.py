"""The value of perfect information: what it is worth to learn a variable before deciding."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, product
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.decisions.influence_diagram import START, InfluenceDiagram, Payoff
from bnq.analysis.decisions.no_forgetting import NoForgetting
from bnq.errors import BudgetError
from bnq.exact import Scaled
from bnq.model.factors import Factor, Floats, Scope
from bnq.query.evidence import Evidence
from bnq.runtime.budget import check_time, current_deadline

SOLVES_PER_PASS = 4  # A pass for every marginal costs about as much as this many solutions.
_ROUNDING = 1e-14  # a smaller share of a utility is no gain


class Information(NamedTuple):
    """How much the expected utility would rise if a variable were known before deciding."""

    variable: str
    value: float | None  # None for a number without ranges, or if the budget did not suffice


def candidates(diagram: InfluenceDiagram) -> list[int]:
    """The variables that no open decision affects, and that the first does not know."""
    if not diagram.decisions:
        return []
    known = {*diagram.observed, *diagram.known_first()}
    nodes = range(len(diagram.solver.network))
    return [node for node in nodes if diagram.last_decision[node] == START and node not in known]


def gain_over(informed: float, baseline: float) -> float:
    """The rise in expected utility, or 0 if it is only rounding."""
    gain = informed - baseline
    return gain if gain > _ROUNDING * abs(informed) else 0.0


def information_values(
    diagram: InfluenceDiagram, memory: NoForgetting, baseline: float, nodes: list[int]
) -> dict[int, float]:
    """The value of perfect information on each of the `nodes`, as far as the budget allows."""
    budget = diagram.solver.budget
    deadline, gains = current_deadline(), {}
    if len(diagram.decisions) == 1 and nodes:
        single = _SingleDecision(diagram, tuple(nodes))
        if single.passes() * SOLVES_PER_PASS < len(nodes):
            with suppress(BudgetError):
                gains = dict(zip(nodes, single.gains()))
    for done, node in enumerate([] if gains else nodes):
        if deadline.remaining() < 0:
            break
        budget.report("Valuing information", done, len(nodes))
        with suppress(BudgetError):
            informed, stages = diagram.solve((node,))
            if not memory.missing_arrows(stages, (node,)):
                gains[node] = gain_over(informed, baseline)
    budget.report("Valuing information", 1, 1)
    return gains


class _SingleDecision:
    """With one decision, one pass for marginals that are weighted by a utility values every
    variable at once.
    """

    def __init__(self, diagram: InfluenceDiagram, nodes: Scope) -> None:
        self._diagram, self._solver = diagram, diagram.solver
        self._nodes = nodes
        self._sizes = diagram.solver.network.graph.sizes
        self._known = diagram.known_first()
        self._payoffs = [payoff for payoff in diagram.payoffs if diagram.stage_of(payoff) != START]

    def passes(self) -> int:
        cases = prod(self._sizes[node] for node in self._known + self._diagram.decisions)
        return 2 * cases * len(self._payoffs)

    def gains(self) -> list[float]:
        evidence, (decision,) = self._diagram.evidence, self._diagram.decisions
        *starts, width = accumulate([self._sizes[node] for node in self._nodes], initial=0)
        likelihood, gains = self._solver.joint((), evidence), np.zeros(width)
        for states in product(*[range(self._sizes[node]) for node in self._known]):
            # A row for each option, and a column for each state of each variable.
            values = np.zeros((self._sizes[decision], width))
            for option, row in enumerate(values):
                observed = evidence.observed | dict(zip(self._known, states)) | {decision: option}
                case = evidence._replace(observed=observed, forced=evidence.forced | {decision})
                for payoff in self._payoffs:
                    row += sum(self._weighted(payoff, case, likelihood))
            uninformed = values[values[:, : self._sizes[self._nodes[0]]].sum(1).argmax()]
            regret = values.max(0) - uninformed
            gains += np.where(regret > _ROUNDING * abs(uninformed), regret, 0)
        totals: list[float] = np.add.reduceat(gains, starts).tolist()
        return totals

    def _weighted(self, payoff: Payoff, case: Evidence, likelihood: Scaled) -> Iterator[Floats]:
        """E[payoff, on each state of each variable and the case]: the gains, then the losses."""
        for sign in (1, -1):
            check_time()
            if (part := np.asarray(np.maximum(sign * payoff.table, 0))).any():
                posteriors, total = self._solver.marginals(
                    self._nodes, case.times(Factor(payoff.scope, part))
                )
                if not total.is_zero():
                    shares = np.array([p for node in self._nodes for p in posteriors[node]])
                    yield sign * float(total.over(likelihood)) * shares
