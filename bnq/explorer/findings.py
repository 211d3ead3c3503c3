"""What the user's findings mean, and how a click or a typed text changes the list of them.

The page keeps each finding as the text that the user gave, so that it outlives a change to the
file. It never reads that text itself: a click, the box and the address all come through here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from bnq.api.engine import Engine
from bnq.errors import BnqError, ImpossibleEvidenceError, QueryError
from bnq.explorer.lines import state_groups, state_line, value_line
from bnq.model.scales import find_state, number_in
from bnq.query.evidence import given_terms, resolve
from bnq.query.notation import Term

_MODES = {
    "=": "observed",
    "do": "set",
    "do~": "randomised",
    "~": "weighted",
    "in": "among",
    "!=": "excluded",
}
_SETTLING = ("observed", "decided", "set", "randomised")  # These leave no room for a second one.
_MOST_READINGS = 4096


class Finding(NamedTuple):
    """One chip in the page's list."""

    text: str  # as the user gave it
    shown: str  # in the list of findings
    mode: str = ""  # one of `_MODES`, "decided", or "limited" for any other condition
    variables: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()  # those that it marks, each known by the finding that observes it
    terms: tuple[str, ...] = ()  # as the engine spells them
    fault: str = ""  # why it does not fit the network, which then goes on without it

    def replaces(self, earlier: Finding) -> bool:
        """A variable has one value, one set of states and one set of weights. Limits add up."""
        if self.terms == earlier.terms:
            return True
        if len(self.variables) != 1 or self.variables != earlier.variables:
            return False
        if self.mode in _SETTLING or earlier.mode in _SETTLING:
            return True
        return self.mode == earlier.mode and self.mode in ("among", "weighted")


class FindingReader:
    """Reads findings against one version of the network. A text may hold several."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._network = engine, engine.network
        self._cached = lru_cache(_MOST_READINGS)(self._read)

    def read(self, texts: Iterable[str]) -> list[Finding]:
        return list(dict.fromkeys(finding for text in texts for finding in self._cached(text)))

    def fitting(self, texts: Iterable[str]) -> tuple[str, ...]:
        """The findings that fit the network."""
        return tuple([finding.text for finding in self.read(texts) if not finding.fault])

    def added(self, texts: Sequence[str], text: str) -> list[str]:
        """Findings that are given together all stay, even if they conflict."""
        self._engine.findings(text)  # This raises the error, if there is one.
        additions = self.read([text])
        kept = [old for old in self.read(texts) if not any(new.replaces(old) for new in additions)]
        return [finding.text for finding in kept + additions]

    def clicked(self, texts: Sequence[str], line: str, text: str) -> list[str]:
        """A click takes back the marks on a line. On a line that has none, it adds `text`."""
        findings = self.read(texts)
        kept = [finding.text for finding in findings if line not in finding.lines]
        if len(kept) < len(findings):
            return kept
        if not text:
            raise QueryError("This line has several values. Type do(X=x) for one of them.")
        return self.added(texts, text)

    def at_fault(self, texts: Sequence[str], error: BnqError) -> list[Finding]:
        conflict = set(error.conflict) if isinstance(error, ImpossibleEvidenceError) else set()
        return [finding for finding in self.read(texts) if conflict.intersection(finding.terms)]

    def _read(self, text: str) -> list[Finding]:
        try:
            terms = given_terms(self._network, text)
            # The two ends of a range are two terms, but one finding to the user.
            is_range = all(term.condition for term in terms) and len(_names(terms)) == 1
            if len(terms) != 1 and not is_range:
                return self.read(map(str, terms))
            # Any terms that the engine infers, such as that a cell is not empty, come first.
            resolved = self._engine.findings(text)[-len(terms) :]
        except QueryError as error:
            return [Finding(text, text, fault=error.cause)]
        finding = Finding(text, text, "limited", _names(terms), (text,), tuple(map(str, resolved)))
        if terms[0].condition:
            return [self._as_condition(finding, terms[0])]
        return [self._about_states(finding, terms[0], resolved[0])]

    def _as_condition(self, finding: Finding, term: Term) -> Finding:
        """A condition marks the line that has its text, or, if it is a denial, the lines denied."""
        assert term.condition is not None
        if term.condition.operation != "not":
            return finding
        (denied,) = term.condition.arguments
        if denied.operation == "finding" and denied.value[1] != "!=":
            return self._with_lines(finding._replace(mode="excluded"), Term(*denied.value))
        row = re.sub(r"^not \((.*)\)$", r"\1", finding.text)
        return finding._replace(mode="excluded", lines=(row,))

    def _about_states(self, finding: Finding, typed: Term, resolved: Term) -> Finding:
        """A number is shown as it was typed, and a state as the network spells it."""
        variable = self._network[typed.variable]
        has_number = any(number_in(variable, state) is not None for state in typed.states)
        finding = finding._replace(
            shown=str(typed if has_number else resolved),
            mode="decided" if variable.is_decision else _MODES[typed.operator],
        )
        return self._with_lines(finding, typed if resolved.condition else resolved)

    def _with_lines(self, finding: Finding, term: Term) -> Finding:
        """The finding with the lines that hold the term's states or numbers."""
        variable = self._network[term.variable]
        if not variable.states:
            values = [value_line(variable.name, value)["is"] for value in term.states]
            return finding._replace(lines=tuple(values))
        states = {find_state(variable, state) for state in term.states}
        if term.operator in ("=", "do"):  # A number beyond all ranges counts to the nearest.
            states = set(resolve(self._network, [term]).observed.values())
        groups = [group for group in state_groups(variable) if not states.isdisjoint(group)]
        lines = [state_line(variable, variable.name, group) for group in groups]
        if len(groups) == 1 and len(states) == len(groups[0]) > 1:
            negation = "not " if finding.mode == "excluded" else ""
            finding = finding._replace(shown=f"{variable.name}: {negation}{lines[0]['text']}")
        return finding._replace(lines=tuple([line["is"] for line in lines]))


def _names(terms: Iterable[Term]) -> tuple[str, ...]:
    named = [term.condition.names() if term.condition else [term.variable] for term in terms]
    return tuple(sorted({name for names in named for name in names}))
