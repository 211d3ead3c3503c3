"""One version of a network as cards, and the beliefs that they show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from math import ceil, floor, fsum
from typing import TYPE_CHECKING, Any, cast

from bnq.api import time
from bnq.api.engine import Engine
from bnq.errors import ImpossibleEvidenceError
from bnq.explorer.beliefs import REFUSALS, Beliefs, Findings, beliefs_under, is_numeric
from bnq.explorer.findings import FindingReader
from bnq.explorer.lines import Line, histogram_lines, state_groups, state_line, value_line
from bnq.model.network import Network
from bnq.model.variables import Utility, Variable
from bnq.query.answers import Assignments
from bnq.render.numbers import probability
from bnq.render.pictures.captions import error_lines
from bnq.render.pictures.cards import caption_of, percent, picture_of, visible
from bnq.render.pictures.drawing import layout_effort
from bnq.temporal.template import name_at
from bnq.text import quote_variable

if TYPE_CHECKING:
    from bnq.api.checking.expectations import Verdict

USUAL_STEPS = 10
_MOST_BELIEFS = 16  # that are kept, each for other findings

Whisker = tuple[float, float, str]  # the ends of an error bar or an interval, and its text


class Board:
    """Its lists have an item for each card, and within that an item for each line of the card."""

    def __init__(self, network: Network, settings: dict[str, Any]) -> None:
        self.network, self._settings = network, settings
        self.steps = 0
        if not time.is_plain(time.with_steps(network, settings["steps"])):
            self.steps = settings["steps"] or time.over_time(network).steps or USUAL_STEPS
        self.engine = Engine(time.unrolled_to(network, self.steps), **settings | {"steps": None})
        self.findings = FindingReader(self.engine)
        self.beliefs = lru_cache(_MOST_BELIEFS)(partial(beliefs_under, self.engine))
        self._parts, self.headings = network.parts, _headings(network.parts)
        self._groups = [
            state_groups(part) if isinstance(part, Variable) else [] for part in self._parts
        ]
        self.cards, self.arrows = picture_of(network, None)
        # This refuses a network that is too large to be drawn.
        self.effort = layout_effort(len(self.cards), [a for a in self.arrows if not a.lag])

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return Engine(self.network, **self._settings).expectations()

    def name_at(self, part: Variable | Utility, step: int) -> str:
        return name_at(part, min(step, self.steps - 1)) if self.steps else part.name

    def is_decided(self, *cases: Findings | None) -> bool:
        """Whether the best strategy makes some decision under any of these findings."""
        if not self.network.decisions:
            return False
        return any(self.beliefs(findings).is_decided for findings in cases if findings is not None)

    def drawing(self, step: int) -> dict[str, Any]:
        """The lines of a histogram follow the posterior, and so they come with the bars."""
        cards = [
            {
                "name": part.name,
                "title": self.headings[part.name],
                "variable": (name := self.name_at(part, step)),
                "written": quote_variable(name),
                "description": part.description,
                "kind": card.kind,
                "position": card.position,
                "isNumeric": is_numeric(part),
                "hasHistogram": _has_histogram(part),
                "lines": [state_line(cast(Variable, part), name, group) for group in groups],
            }
            for part, card, groups in zip(self._parts, self.cards, self._groups)
        ]
        return {
            "cards": cards,
            "arrows": [arrow._asdict() for arrow in self.arrows],
            "steps": self.steps,
            "canDecide": bool(self.network.utilities),
            "isFitted": bool(self.network.fitted),
        }

    def bars(self, findings: Findings, pinned: Findings | None, step: int) -> dict[str, Any]:
        beliefs = self.beliefs(findings)
        chances, histograms = self._chances(beliefs, step), self._histograms(beliefs, step)
        errors = {
            name: {row: _error_bar(p, beliefs.answer.stderr[name][row]) for row, p in rows.items()}
            for name, rows in beliefs.answer.marginals.items()
            if beliefs.answer.stderr
        }
        bars: dict[str, Any] = {
            "histograms": histograms,
            "chances": chances,
            "texts": [row and list(map(percent, row)) for row in chances],
            "whiskers": self._whiskers_by_line(errors, beliefs, step),
            "priors": None,
            "notes": [beliefs.notes.get(self.name_at(part, step), []) for part in self._parts],
            "status": beliefs.status(),
            "caption": caption_of(beliefs.answer),
        }
        if self.steps:
            bars["status"].append(f"over {self.steps} steps")
        if findings:
            # The prior may be out of reach although the posterior is not.
            with suppress(*REFUSALS, ImpossibleEvidenceError):
                bars["priors"] = self._chances_on_same_lines(self.beliefs(()), step, histograms)
        if pinned is not None:
            bars["pinned"] = before = self._chances_on_same_lines(
                self.beliefs(pinned), step, histograms
            )
            bars["changes"] = [
                list(map(_change, row, pinned_row)) if row and pinned_row else None
                for row, pinned_row in zip(chances, before)
            ]
            if not (pinned_answer := self.beliefs(pinned).answer).exact:
                bars["status"].append(f"pinned: {error_lines(pinned_answer)[-1]}")
        return bars

    def intervals(self, findings: Findings, step: int) -> dict[str, Any]:
        """How far the cases of a fitted network settle each bar."""
        beliefs = self.beliefs(findings)
        # The answer under a strategy has no intervals, but the network that follows it has.
        has_intervals = beliefs.answer.interval_finder is not None
        answer = beliefs.answer if has_intervals else beliefs.engine.beliefs(findings)
        if not answer.data_interval:
            reason = answer.why_no_interval
            return {"legend": reason and f"no intervals from the data, because {reason}"}
        intervals = {
            name: {row: _interval(*ends) for row, ends in rows.items()}
            for name, rows in answer.data_interval.items()
        }
        return {
            "whiskers": self._whiskers_by_line(intervals, beliefs, step),
            "legend": "whiskers and ranges are 95% intervals from the data",
        }

    def most_probable(self, findings: Findings, step: int) -> tuple[list[int | None], str]:
        """The line of each card in the most probable explanation, and how probable that is."""
        best = cast(Assignments, self.beliefs(findings).ask("MPE()")).assignments[0]
        lines = [
            self._line_of(card, best.assignment.get(self.name_at(part, step)))
            for card, part in enumerate(self._parts)
        ]
        if best.p is None or best.log_p is None:
            return lines, "★ is the most probable, but its probability is past the budget"
        return lines, f"★ has probability {probability(best.p, best.log_p)}"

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

    def _whiskers_by_line(
        self, whiskers: Mapping[str, Mapping[str, Whisker | None]], beliefs: Beliefs, step: int
    ) -> list[list[Whisker | None]]:
        """Errors do not add up as chances do, so a line that several states share has none."""
        by_card: list[list[Whisker | None]] = []
        for part, groups in zip(self._parts, self._groups):
            name = self.name_at(part, step)
            rows = beliefs.answer.marginals.get(name, {})
            has_whiskers = name in whiskers and len(groups) in (0, len(rows))
            by_card.append([whiskers[name].get(row) for row in rows] if has_whiskers else [])
        return by_card

    def _histograms(self, beliefs: Beliefs, step: int) -> list[list[Line] | None]:
        """The lines of each card that has no states. A seen number has one line."""
        answer, histograms = beliefs.answer, list[list[Line] | None]()
        seen = {
            term.variable: term.states[0]
            for term in answer.findings
            if term.operator in ("=", "do")
        }
        for part in self._parts:
            name = self.name_at(part, step)
            if not _has_histogram(part):
                histograms.append(None)
            elif name in seen:
                histograms.append([value_line(name, seen[name])])
            else:
                histograms.append(histogram_lines(name, list(answer.marginals.get(name, ()))))
        return histograms

    def _chances_on_same_lines(
        self, beliefs: Beliefs, step: int, histograms: list[list[Line] | None]
    ) -> list[list[float] | None]:
        """The chances under other findings, for the cards whose lines are the same there."""
        cards = zip(self._chances(beliefs, step), self._histograms(beliefs, step), histograms)
        return [chances if lines == shown else None for chances, lines, shown in cards]

    def _line_of(self, card: int, state: str | None) -> int | None:
        states: Sequence[str] = getattr(self._parts[card], "states", ())
        if state is None or not states:
            return None
        return states.index(state) // len(self._groups[card][0])


def label_of(part: Variable | Utility) -> str:
    return visible(part.label or part.name)


def _headings(parts: Sequence[Variable | Utility]) -> dict[str, str]:
    """By name. Cards that share a label show their names too, so that they can be told apart."""
    counts, headings = Counter(map(label_of, parts)), {}
    for part in parts:
        label, name = label_of(part), visible(part.name)
        headings[part.name] = f"{label} ({name})" if counts[label] > 1 and label != name else label
    return headings


def _has_histogram(part: Variable | Utility) -> bool:
    return isinstance(part, Variable) and not part.states


def _change(now: float, before: float) -> str:
    points = round(100 * (now - before), 1)
    return f"{points:+.1f}" if points else ""


def _error_bar(p: float, stderr: float) -> Whisker | None:
    """Its text is rounded up, so that an estimate never looks exact."""
    if not stderr:
        return None
    return max(p - stderr, 0), min(p + stderr, 1), f"±{ceil(1000 * stderr) / 10:.1f}"


def _interval(low: float, high: float) -> Whisker | None:
    """Its text is rounded outward, so that it holds the whole interval."""
    if low == high:
        return None
    steps = 10 if high - low < 0.1 else 1  # in each percentage point
    ends = floor(100 * steps * low) / steps, ceil(100 * steps * high) / steps
    return low, high, "{:g}\N{EN DASH}{:g}".format(*ends)
