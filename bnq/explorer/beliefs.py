"""Every posterior under some findings, with the words that go under the cards and the page."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import exp
from typing import TYPE_CHECKING, NamedTuple, cast

from bnq.api.engine import Engine
from bnq.errors import BudgetError, QueryError, UnreliableError
from bnq.model.scales import Scale
from bnq.model.variables import Utility, Variable
from bnq.query.answers import Answer, Expectation, Marginals, Summary
from bnq.query.evidence import INTERVENTIONS, Evidence
from bnq.render.numbers import probability
from bnq.render.pictures.captions import error_lines, mean_and_deviation, moment_lines, number_text
from bnq.render.pictures.cards import shown_evidence, visible
from bnq.render.results.prose import amount, assuming, with_error
from bnq.text import quote_variable

if TYPE_CHECKING:
    from bnq.analysis.decisions.strategy import Strategy

REFUSALS = QueryError, BudgetError, UnreliableError
_UTILITY_DIGITS = 6
_ROUNDING = 1e-12
_LARGEST_LOG = 700  # whose exponential is still a float

Findings = tuple[str, ...]


class Beliefs(NamedTuple):
    """If `is_decided`, the best strategy makes some decision that the user has left open."""

    answer: Marginals
    ask: Callable[[str], Answer]  # under the same findings and strategy
    engine: Engine  # in which that strategy is followed
    evidence: Evidence
    notes: dict[str, list[str]]  # under some cards
    is_decided: bool

    def status(self) -> list[str]:
        """The phrases for the foot of the page."""
        method, *facts = error_lines(self.answer) or ["exact"]
        facts = [method[0].upper() + method[1:], *facts, *self._chance_of_findings()]
        if self.is_decided:
            facts.append("open decisions follow the best strategy")
        return facts + assuming(self.answer.assumes)

    def _chance_of_findings(self) -> list[str]:
        """What was set or decided has no probability, so it stands after the bar."""
        network, logarithm = self.answer.network, self.answer.log_evidence
        decisions = {network.variables[node].name for node in network.decisions}
        seen = [
            term
            for term in self.answer.findings
            if term.operator not in INTERVENTIONS and term.variable not in decisions
        ]
        if not seen or not network.is_directed or logarithm is None:
            return []
        measured = [node for node in self.evidence.numbers if node not in self.evidence.forced]
        has_density = any(network.variables[node].nature != "discrete" for node in measured)
        if has_density or any(term.weights for term in seen):
            measure = "likelihood of the findings"
        elif len(seen) < len(self.answer.findings):
            measure = "P(what was seen | what was set)"
        else:
            measure = "P(findings)"
        if logarithm > -_ROUNDING:
            return [f"{measure} = {amount(exp(min(logarithm, _LARGEST_LOG)))}"]
        return [f"{measure} = {probability(exp(logarithm), logarithm)}".replace("= >", "> ")]


def beliefs_under(engine: Engine, findings: Findings) -> Beliefs:
    """Intervals from the data are left out, since the bars should not wait for them."""
    ask: Callable[[str], Answer] = partial(engine.query, evidence=findings, interval=False)
    strategy, is_decided = None, False
    if engine.network.utilities:
        with suppress(*REFUSALS):  # The page of decisions says why.
            strategy = engine.decide(findings)
    if strategy:
        is_decided = len(strategy.followed.decisions) < len(engine.network.decisions)
        ask, engine = strategy.ask, Engine(strategy.followed, **engine.budget._asdict())
        answer = cast(Marginals, ask("P(*)"))
        answer.assumes = list(dict.fromkeys(answer.assumes + strategy.assumes))
    else:
        answer = cast(Marginals, engine.beliefs(findings))
    evidence = shown_evidence(answer.network, answer.findings)
    notes = _number_notes(answer, evidence, ask) | (_decision_notes(strategy) if strategy else {})
    for utility in engine.network.utilities:
        if expectation := _expectation(utility.name, answer, ask):
            mean = with_error(amount(expectation.mean, _UTILITY_DIGITS), expectation.stderr)
            notes[utility.name] = [f"expected {mean}"]
    notes = {name: list(map(visible, lines)) for name, lines in notes.items()}
    return Beliefs(answer, ask, engine, evidence, notes, is_decided)


def is_numeric(part: Variable | Utility) -> bool:
    if not isinstance(part, Variable):
        return False
    return not part.states or bool(part.scale and part.scale.size)


def _decision_notes(strategy: Strategy) -> dict[str, list[str]]:
    notes = {}
    for name, (past, _, rules) in strategy.policies.items():
        if past:
            notes[name] = [f"best by {', '.join(past)}"]
        elif not strategy.exact:  # Its worth needs an error bar, which the page of decisions has.
            notes[name] = [f"best by estimate: {rules[0].choice}"]
        else:
            worth = amount(rules[0].options[rules[0].choice], _UTILITY_DIGITS)
            notes[name] = [f"best: {rules[0].choice}, worth {worth}"]
    return notes


def _number_notes(
    answer: Marginals, evidence: Evidence, ask: Callable[[str], Answer]
) -> dict[str, list[str]]:
    """The value of each seen number, and the mean and the deviation of the others."""
    network, notes = answer.network, moment_lines(answer)
    for name in [name for name in answer.marginals if name not in notes]:
        # The findings may tell where in a range the value lies, which the bars do not show.
        if is_numeric(network[name]) and (mean := _expectation(name, answer, ask)):
            summary = Summary(mean.mean, mean.sd, {}, mean.stderr)
            notes[name] = mean_and_deviation(summary, network[name].scale)
    for node, number in evidence.numbers.items():
        variable = network.variables[node]
        notes[variable.name] = [number_text(number, variable.scale or Scale())]
    return notes


def _expectation(name: str, answer: Marginals, ask: Callable[[str], Answer]) -> Expectation | None:
    """None if it is refused, and the card's panel then says why. `answer` gains its assumptions."""
    try:
        expectation = cast(Expectation, ask(f"E({quote_variable(name)})"))
    except REFUSALS:
        return None
    answer.assumes = list(dict.fromkeys(answer.assumes + expectation.assumes))
    return expectation
