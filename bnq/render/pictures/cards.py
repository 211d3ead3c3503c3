"""What a picture says about each node and arrow, whatever its format."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import combinations
from typing import NamedTuple

from bnq.errors import QueryError
from bnq.model.network import Network
from bnq.model.scales import Scale
from bnq.query.answers import Answer, Marginals
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.render.pictures.captions import error_lines, moment_lines, number_text
from bnq.render.results.prose import assuming
from bnq.text import printable

_MOST_LINES = 12


class CardLine(NamedTuple):
    state: str
    p: float | None


class Card(NamedTuple):
    name: str
    kind: str  # "chance", "decision" or "utility"
    finding: str  # "observed", "set", "soft evidence", or ""
    lines: list[CardLine]
    position: tuple[float, float] | None
    notes: Sequence[str] = ()  # under the lines: a number's mean and deviation, or its seen value


class Arrow(NamedTuple):
    source: int
    target: int
    kind: str  # "cause", "knows", "cut" by do(), or "link" in a Markov network
    lag: int = 0
    sureness: float = -1  # the share of resamples that gave it, if that is known


def picture_of(network: Network, answer: Answer | None) -> tuple[list[Card], list[Arrow]]:
    """A card for each variable and then each utility. The evidence is read from the answer."""
    if answer is not None and not isinstance(answer, Marginals):
        raise QueryError('A picture takes the answer to a query such as "P(* | X=x)".')
    if answer and not set(network) <= set(answer.network):
        network = answer.network  # in which the variables have other names, once it is unrolled
    findings = answer.findings if answer else []
    evidence = shown_evidence(network, findings)
    findings = [term for term in findings if term.condition or not term.about]
    at_random = {network.nodes.number(term.variable) for term in findings if term.operator == "do~"}
    posteriors = answer.marginals if answer else {}
    moments = moment_lines(answer) if answer else {}
    named = [
        name
        for term in findings
        if term.condition
        for name in term.condition.names()
        if name in network
    ]
    soft = {*evidence.nodes(), *map(network.nodes.number, named)}
    cards = []
    for node, variable in enumerate(network.variables):
        posterior, finding = posteriors.get(variable.name), "soft evidence" * (node in soft)
        finding = "set at random" if node in at_random else finding
        states, notes = variable.states if answer else (), moments.get(variable.name, [])
        if node in evidence.observed:
            finding = "set" if node in evidence.forced else "observed"
            posterior = {s: float(at == evidence.observed[node]) for at, s in enumerate(states)}
            notes = []
        if node in evidence.numbers:
            notes = [number_text(evidence.numbers[node], variable.scale or Scale())]
        if states:
            lines = _shortened([CardLine(s, posterior[s] if posterior else None) for s in states])
        else:  # The rows of a histogram are few already, and make sense only together.
            lines = [CardLine(row, p) for row, p in (posterior or {}).items()]
        kind = "decision" if variable.is_decision else "chance"
        cards.append(Card(variable.name, kind, finding, lines, variable.notes.position, notes))
    cards += [
        Card(utility.name, "utility", "", [], utility.notes.position)
        for utility in network.utilities
    ]
    return cards, _arrows(network, evidence.forced | at_random)


def shown_evidence(network: Network, findings: Sequence[Term]) -> Evidence:
    """Conditions stay out, and so do the findings on a counterfactual's copies.

    A counterfactual's picture is of the supposed world.
    """
    return resolve(network, [term for term in findings if not (term.condition or term.about)])


def caption_of(answer: Answer | None) -> list[str]:
    """The lines under a picture. Exact beliefs about a discrete network need none."""
    if not isinstance(answer, Marginals):
        return []
    assumptions = assuming(answer.assumes) if answer.network.nodes.has_numbers else []
    return [*error_lines(answer), *assumptions]


def percent(p: float) -> str:
    """Never 0% or 100% unless it is so."""
    if p in (0, 1):
        return f"{p:.0%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text := f"{p:.1%}", text)


def visible(text: str) -> str:
    """With what a picture cannot hold, such as a control character, spelt out."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def _shortened(lines: list[CardLine]) -> list[CardLine]:
    """The likeliest states in their own order, and one line for all the rest."""
    if len(lines) <= _MOST_LINES:
        return lines
    kept = set(nlargest(_MOST_LINES - 1, lines, key=lambda line: line.p or 0))
    rest = [line.p or 0 for line in lines if line not in kept]
    others = CardLine(f"{len(rest):,} others", None if lines[0].p is None else min(sum(rest), 1))
    return [*[line for line in lines if line in kept], others]


def _arrows(network: Network, forced: frozenset[int]) -> list[Arrow]:
    if not network.is_directed:
        pairs = {pair for scope in network.graph.scopes for pair in combinations(sorted(scope), 2)}
        return [Arrow(*pair, "link") for pair in sorted(pairs)]
    kinds = dict.fromkeys(forced, "cut") | dict.fromkeys(network.decisions, "knows")
    families = [variable.parents for variable in network.variables]
    families += [utility.parents for utility in network.utilities]
    shares = {
        (p, n): shares[0]
        for n, v in enumerate(network.variables)
        for p, shares in zip(v.parents, v.notes.learnt.found_again)
    }
    return [
        Arrow(source, node, kinds.get(node, "cause"), lag, shares.get((parent, node), -1))
        for node, parents in enumerate(families)
        for parent in parents
        for source, lag in [network.nodes.arrow_from(parent)]
    ]
