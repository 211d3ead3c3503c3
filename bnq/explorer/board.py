"""One version of a network as cards, and the beliefs that they show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import fsum
from typing import Any, NamedTuple, cast

import numpy as np

from bnq.api import time
from bnq.api.engine import Engine
from bnq.errors import BudgetError, QueryError, UnreliableError
from bnq.explorer.layout import laid_out
from bnq.explorer.lines import Line, histogram_lines, state_groups, state_line, value_line
from bnq.model.network import Network
from bnq.model.scales import Scale
from bnq.model.variables import Utility, Variable
from bnq.query.answers import Answer, Assignments, Expectation, Marginals, Summary
from bnq.query.evidence import Evidence
from bnq.query.notation import Term
from bnq.render.numbers import probability
from bnq.render.pictures.captions import error_lines, mean_and_deviation, moment_lines, number_text
from bnq.render.pictures.cards import caption_of, percent, picture_of, shown_evidence, visible
from bnq.render.results.prose import amount
from bnq.temporal.template import name_at
from bnq.text import quote_variable

USUAL_STEPS = 10
_WIDTH, _HEAD, _LINE, _FOOT = 208, 30, 20, 20
_SECOND_FOOT, _HISTOGRAM_WIDTH = 16, 236
_HISTOGRAM_LINES = 13  # the room on a card; more rows than these are drawn closer together
_UTILITY_DIGITS = 6
_REFUSALS = QueryError, BudgetError, UnreliableError

Findings = tuple[str, ...]


class Beliefs(NamedTuple):
    answer: Marginals
    ask: Callable[[str], Answer]  # under the same findings and strategy
    engine: Engine  # in which that strategy is followed
    evidence: Evidence
    notes: dict[str, list[str]]  # under some cards
    is_decided: bool


class Board:
    def __init__(self, network: Network, settings: dict[str, Any]) -> None:
        self.network = network
        self.steps = 0
        if not time.is_plain(time.with_steps(network, settings["steps"])):
            self.steps = settings["steps"] or time.over_time(network).steps or USUAL_STEPS
        settings = {**settings, "steps": None}
        self.engine = Engine(time.unrolled_to(network, self.steps), **settings)
        self._parts = network.parts
        self._groups = [state_groups(p) if isinstance(p, Variable) else [] for p in self._parts]
        cards, self._arrows = picture_of(network, None)
        self._kinds = [card.kind for card in cards]
        self._sizes = np.array(list(map(_size, self._parts, self._groups)), float)
        self._layout = laid_out(self._sizes, [card.position for card in cards], self._arrows)
        self.beliefs = lru_cache(16)(self._beliefs)

    def name_at(self, part: Variable | Utility, step: int) -> str:
        return name_at(part, min(step, self.steps - 1)) if self.steps else part.name

    def is_decided(self, *cases: Findings | None) -> bool:
        """Whether the best strategy makes some decision under any of these findings."""
        known = [findings for findings in cases if findings is not None and self.network.decisions]
        return any(self.beliefs(findings).is_decided for findings in known)

    def drawing(self, step: int) -> dict[str, Any]:
        """The lines of a histogram follow the posterior, and so they come with the bars."""
        cards = [
            {
                "name": part.name,
                "title": visible(part.label or part.name),
                "written": quote_variable(name := self.name_at(part, step)),
                "description": part.description,
                "kind": kind,
                "isNumeric": is_numeric(part),
                "histogramHeight": _LINE * _HISTOGRAM_LINES if _has_histogram(part) else 0,
                "box": [*centre, *size],
                "lines": [state_line(cast(Variable, part), name, group) for group in groups],
            }
            for part, kind, groups, centre, size in zip(
                self._parts, self._kinds, self._groups, self._layout.centres, self._sizes.tolist()
            )
        ]
        arrows = [its._asdict() | {"path": d} for its, d in zip(self._arrows, self._layout.paths)]
        can_decide = bool(self.network.utilities)
        return {"cards": cards, "arrows": arrows, "steps": self.steps, "canDecide": can_decide}

    def bars(self, findings: Findings, pinned: Findings | None, step: int) -> dict[str, Any]:
        now = self.beliefs(findings)
        answer, chances = now.answer, self._chances(now, step)
        histograms = self._histograms(now, step)
        terms = [term for term in answer.findings if term.operator not in ("=", "do", "do~")]
        named = {n for t in terms for n in (t.condition.names() if t.condition else [t.variable])}
        view: dict[str, Any] = {
            "limited": [n for n, p in enumerate(self._parts) if self.name_at(p, step) in named],
            "histograms": histograms,
            "chances": chances,
            "texts": [its and list(map(percent, its)) for its in chances],
            "priors": None,
            "notes": [now.notes.get(self.name_at(part, step), []) for part in self._parts],
            "status": self._status(now),
            "caption": caption_of(answer),
        }
        with suppress(*_REFUSALS):  # findings can make a network easier
            view["priors"] = self._comparable(self.beliefs(()), step, histograms)
        if pinned is not None:
            view["pinned"] = before = self._comparable(self.beliefs(pinned), step, histograms)
            view["changes"] = [
                a and b and list(map(_change, a, b)) for a, b in zip(chances, before)
            ]
            if not (pinned_answer := self.beliefs(pinned).answer).exact:
                view["status"].append(f"pinned: {error_lines(pinned_answer)[-1]}")
        return view

    def most_probable(self, findings: Findings, step: int) -> tuple[list[int | None], str]:
        """The line of each card in the most probable explanation, and how probable that is."""
        most = cast(Assignments, self.beliefs(findings).ask("MPE()"))
        best = most.assignments[0]
        lines = [
            self._line_of(card, best.assignment.get(self.name_at(part, step)))
            for card, part in enumerate(self._parts)
        ]
        if best.p is None or best.log_p is None:
            return lines, "★ is the most probable, but its probability is past the budget"
        return lines, f"★ has probability {probability(best.p, best.log_p)}"

    def places(self, findings: Sequence[str], step: int) -> dict[str, dict[str, Any]]:
        """The card of each finding that gives a variable one value, and whether it is set."""
        cards = {self.name_at(part, step): card for card, part in enumerate(self._parts)}
        modes, places = {"=": "is", "do": "do"}, {}
        for finding in findings:
            with suppress(QueryError):
                term, *others = self.engine.findings(finding) or [Term("")]
                if not others and term.operator in modes and term.variable in cards:
                    places[finding] = {"card": cards[term.variable], "mode": modes[term.operator]}
        return places

    def _status(self, beliefs: Beliefs) -> list[str]:
        answer = beliefs.answer
        first, *facts = error_lines(answer) or ["exact"]
        facts.insert(0, first[0].upper() + first[1:])
        if answer.findings and self.network.is_directed and answer.log_evidence is not None:
            variables, evidence = answer.network.variables, beliefs.evidence
            seen = [variables[node] for node in evidence.numbers if node not in evidence.forced]
            has_density = any(variable.nature != "discrete" for variable in seen)
            measure = "likelihood of the findings" if has_density else "P(findings)"
            facts.append(f"{measure} = {_evidence(answer.log_evidence)}")
        facts += ["open decisions follow the best strategy"] * beliefs.is_decided
        facts += [f"assumes {clause}" for clause in answer.assumes]
        return facts + [f"over {self.steps} steps"] * bool(self.steps)

    def _beliefs(self, findings: Findings) -> Beliefs:
        engine, notes = self.engine, dict[str, list[str]]()
        ask: Callable[[str], Answer] = partial(engine.query, evidence=findings)
        strategy, is_decided = None, False
        if engine.network.utilities:
            with suppress(*_REFUSALS):  # the page of decisions says why
                strategy = engine.decide(findings)
        if strategy:
            ask, engine = strategy.ask, Engine(strategy.followed, **engine.budget._asdict())
            is_decided = len(strategy.followed.decisions) < len(self.engine.network.decisions)
            is_exact = strategy.exact
            for name, (past, _, rules) in strategy.policies.items():
                if past:
                    notes[name] = [f"best by {', '.join(past)}"]
                elif not is_exact:  # Its worth needs an error bar, which the page of decisions has.
                    notes[name] = [f"best by estimate: {rules[0].choice}"]
                else:
                    worth = amount(rules[0].options[rules[0].choice], _UTILITY_DIGITS)
                    notes[name] = [f"best: {rules[0].choice}, worth {worth}"]
            answer = cast(Marginals, ask("P(*)"))
            answer.assumes = list(dict.fromkeys(answer.assumes + strategy.assumes))
        else:
            answer = cast(Marginals, engine.beliefs(findings))
        evidence = shown_evidence(answer.network, answer.findings)
        notes = _number_notes(answer, evidence, ask) | notes
        for utility in engine.network.utilities:
            if expectation := _expectation(utility.name, answer, ask):
                error = f" ± {amount(expectation.stderr, 2)}" if expectation.stderr else ""
                notes[utility.name] = [
                    f"expected {amount(expectation.mean, _UTILITY_DIGITS)}{error}"
                ]
        notes = {name: list(map(visible, lines)) for name, lines in notes.items()}
        return Beliefs(answer, ask, engine, evidence, notes, is_decided)

    def _chances(self, beliefs: Beliefs, step: int) -> list[list[float] | None]:
        """For each line of each card. A variable that waits on a decision has none."""
        answer, chances = beliefs.answer, list[list[float] | None]()
        variables = answer.network.variables
        seen = {variables[node].name: state for node, state in beliefs.evidence.observed.items()}
        for part, groups in zip(self._parts, self._groups):
            name, states = self.name_at(part, step), getattr(part, "states", ())
            row = [*answer.marginals.get(name, {}).values()]
            if name in seen:
                row = [float(state == seen[name]) for state in range(len(states) or 1)]
            if row and 0 < len(groups) < len(row):
                row = [min(fsum(row[group.start : group.stop]), 1) for group in groups]
            chances.append(row or None)
        return chances

    def _histograms(self, beliefs: Beliefs, step: int) -> list[list[Line] | None]:
        """The lines of each card that has no states. A seen number has one line."""
        answer, histograms = beliefs.answer, list[list[Line] | None]()
        seen = {t.variable: t.states[0] for t in answer.findings if t.operator in ("=", "do")}
        for part in self._parts:
            name = self.name_at(part, step)
            if not _has_histogram(part):
                histograms.append(None)
            elif name in seen:
                histograms.append([value_line(name, seen[name])])
            else:
                histograms.append(histogram_lines(name, list(answer.marginals.get(name, ()))))
        return histograms

    def _comparable(
        self, beliefs: Beliefs, step: int, histograms: list[list[Line] | None]
    ) -> list[list[float] | None]:
        """The chances under other findings, for the cards whose lines are the same there."""
        cards = zip(self._chances(beliefs, step), self._histograms(beliefs, step), histograms)
        return [chances if lines == shown else None for chances, lines, shown in cards]

    def _line_of(self, card: int, state: str | None) -> int | None:
        states: Sequence[str] = getattr(self._parts[card], "states", ())
        return (
            None
            if state is None or not states
            else states.index(state) // len(self._groups[card][0])
        )


def is_numeric(part: Variable | Utility) -> bool:
    return isinstance(part, Variable) and bool(not part.states or (part.scale and part.scale.size))


def _has_histogram(part: Variable | Utility) -> bool:
    return isinstance(part, Variable) and not part.states


def _size(part: Variable | Utility, groups: list[range]) -> tuple[int, int]:
    width, lines = _WIDTH, len(groups)
    if _has_histogram(part):
        width, lines = _HISTOGRAM_WIDTH, _HISTOGRAM_LINES
    if isinstance(part, Utility) or part.is_decision:
        foot = _FOOT
    else:
        foot = _FOOT + _SECOND_FOOT if is_numeric(part) else 0
    return width, _HEAD + _LINE * lines + foot + 6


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
    except _REFUSALS:
        return None
    answer.assumes = list(dict.fromkeys(answer.assumes + expectation.assumes))
    return expectation


def _change(now: float, before: float) -> str:
    points = round(100 * (now - before), 1)
    return f"{points:+.1f}" if points else ""


def _evidence(logarithm: float) -> str:
    return (
        probability(np.exp(logarithm), logarithm)
        if logarithm < 0
        else amount(np.exp(min(logarithm, 700)))
    )
