"""What a picture says about each node and arrow, whatever its format."""

from collections.abc import Mapping, Sequence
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
    """A state, with its probability if the picture has bars."""

    state: str
    p: float | None


class Card(NamedTuple):
    """The box that stands for one variable, decision or utility."""

    name: str
    kind: str  # "chance", "decision" or "utility"
    finding: str  # "observed", "set", "soft evidence", or ""
    lines: list[CardLine]
    position: tuple[float, float] | None
    notes: Sequence[str] = ()  # under the lines: a number's mean and deviation, or its seen value


class Arrow(NamedTuple):
    """An edge between two cards, which are given by their places in the list of cards."""

    source: int
    target: int
    kind: str  # "cause", "knows", "cut" by do(), or "link" in a Markov network
    lag: int = 0  # how many steps back it reaches, in a network over time
    bootstrap_share: float | None = None  # of the resamples in which it was learnt again


def picture_of(network: Network, answer: Answer | None) -> tuple[list[Card], list[Arrow]]:
    """A card for each variable and then each utility. The evidence is read from the answer."""
    if answer is not None and not isinstance(answer, Marginals):
        raise QueryError('A picture takes the answer to a query such as "P(* | X=x)".')
    if answer and not set(network) <= set(answer.network):
        network = answer.network  # The network was unrolled, so its variables have other names.
    findings = answer.findings if answer else []
    evidence = shown_evidence(network, findings)
    marks = _finding_marks(network, findings, evidence)
    posteriors = answer.marginals if answer else {}
    moments = moment_lines(answer) if answer else {}
    cards = []
    for node, variable in enumerate(network.variables):
        states = variable.states if answer else ()
        posterior, notes = posteriors.get(variable.name), moments.get(variable.name, [])
        if node in evidence.observed:
            observed = evidence.observed[node]
            posterior = {state: float(place == observed) for place, state in enumerate(states)}
            notes = []
        if node in evidence.numbers:
            notes = [number_text(evidence.numbers[node], variable.scale or Scale())]
        kind = "decision" if variable.is_decision else "chance"
        lines, position = _card_lines(states, posterior), variable.notes.position
        cards.append(Card(variable.name, kind, marks.get(node, ""), lines, position, notes))
    cards += [
        Card(utility.name, "utility", "", [], utility.notes.position)
        for utility in network.utilities
    ]
    set_at_random = {node for node, mark in marks.items() if mark == "set at random"}
    return cards, _arrows(network, evidence.forced | set_at_random)


def _finding_marks(
    network: Network, findings: Sequence[Term], evidence: Evidence
) -> dict[int, str]:
    """For each node that has a finding, the words that its card shows."""
    marks = dict.fromkeys(evidence.nodes(), "soft evidence")
    for term in findings:
        if term.condition:
            names = [name for name in term.condition.names() if name in network]
            marks |= dict.fromkeys(map(network.nodes.number, names), "soft evidence")
    for term in findings:
        if term.operator == "do~" and not term.about:
            marks[network.nodes.number(term.variable)] = "set at random"
    for node in evidence.observed:
        marks[node] = "set" if node in evidence.forced else "observed"
    return marks


def _card_lines(states: Sequence[str], posterior: Mapping[str, float] | None) -> list[CardLine]:
    if not states:  # The rows of a histogram are few already, and make sense only together.
        return [CardLine(row, p) for row, p in (posterior or {}).items()]
    return _shortened([CardLine(name, posterior[name] if posterior else None) for name in states])


def shown_evidence(network: Network, findings: Sequence[Term]) -> Evidence:
    """The findings that a picture shows on single variables, which leaves out conditions.

    A counterfactual's picture is of the supposed world, so findings on the real one stay out too.
    """
    return resolve(network, [term for term in findings if not (term.condition or term.about)])


def caption_of(answer: Answer | None) -> list[str]:
    """The lines under a picture. Exact beliefs about a discrete network need none."""
    if not isinstance(answer, Marginals):
        return []
    assumptions = assuming(answer.assumes) if answer.network.nodes.has_numbers else []
    return [*error_lines(answer), *assumptions]


def percent(p: float) -> str:
    """A probability as a percentage, which reads 0% or 100% only if it is exactly so."""
    if p in (0, 1):
        return f"{p:.0%}"
    text = f"{p:.1%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text)


def visible(text: str) -> str:
    """The text, with each character that a picture cannot hold written as an escape code."""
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
    bootstrap_shares = {
        (parent, node): either_way
        for node, variable in enumerate(network.variables)
        for parent, (either_way, *_) in zip(variable.parents, variable.notes.learnt.found_again)
    }
    families = [variable.parents for variable in network.variables]
    families += [utility.parents for utility in network.utilities]
    arrows = []
    for node, parents in enumerate(families):
        for parent in parents:
            source, lag = network.nodes.arrow_from(parent)
            share = bootstrap_shares.get((parent, node))
            arrows.append(Arrow(source, node, kinds.get(node, "cause"), lag, share))
    return arrows
