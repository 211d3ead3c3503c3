"""From the text of a query, and any further evidence, to a `Query` in terms of nodes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bnq.errors import QueryError, listing
from bnq.model.factors import Scope
from bnq.model.formulas.expression import Expression
from bnq.model.graph import ancestors, connected
from bnq.model.network import Network
from bnq.model.scales import HasStates, Scale
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence, Given, given_terms, located, resolve, vocabulary
from bnq.query.gaps import implied_findings
from bnq.query.notation import Term
from bnq.query.parser import Parser, Sentence, Vocabulary
from bnq.query.typed_numbers import as_event, with_number_conditions, with_ranges_named

if TYPE_CHECKING:
    from bnq.model.programs.tabulating import Summand

_MOST_FORMS, _MOST_EXTENSIONS = 128, 16  # that a reader keeps
_KINDS = {"E": "expectation", "Q": "quantile", "MPE": "assignments", "MAP": "assignments"}


class Query(NamedTuple):
    """P(targets, event | conditions, evidence), or the best assignments of the targets."""

    text: str
    kind: str  # "probability", "marginals", "table", "assignments", "expectation" or "quantile"
    targets: Scope
    conditions: Scope  # variables right of the bar that were given no state
    event: list[Term]  # findings left of the bar
    evidence: Evidence
    everything: bool  # P(*) or MPE: the targets are all unobserved variables
    network: Network  # with a node for each condition
    summands: Sequence[Summand] = ()  # of an expectation, whose targets are their nodes
    assumes: Sequence[str] = ()  # about the noise, in a counterfactual
    formula: Expression | None = None  # of an expectation or a quantile
    level: float = 0.0  # of a quantile
    as_seen: Mapping[str, str] = {}  # in a counterfactual, the variables' copies

    def asked(self) -> list[int]:
        """The nodes that the query asks about, as opposed to those of its evidence."""
        return [*self.targets, *self.conditions, *resolve(self.network, self.event).nodes()]


# A form is a query that awaits the findings of a mapping: its text up to them, and the rest of it.
_Form = tuple[str, Query]
_Finding = tuple[int, int, Term, str]  # the node, its state, the term and its spelling


class QueryReader:
    """Reads the queries about one network.

    A program often asks the same text with one mapping of states after another. Parsing would take
    most of the time of a small query, so each text is kept as a form, and each finding as looked
    up.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._forms: dict[str, _Form] = {}
        self._findings: dict[tuple[str, str], _Finding] = {}

    @cached_property
    def _cached_extension(self) -> Callable[..., tuple[Network, list[Summand]]]:
        return lru_cache(_MOST_EXTENSIONS)(partial(_extension, self.network))

    def evidence(self, given: Given) -> tuple[Network, Evidence]:
        """The findings alone, and the network with the changes that they need."""
        terms = with_number_conditions(self.network, given_terms(self.network, given))
        terms = implied_findings(self.network, terms, ()) + terms
        require_one_world(terms)
        network, _ = self._randomised(terms)._extended(terms, None)
        return network, resolve(network, terms)

    def read(self, text: str, given: Given = None) -> Query:
        """The query of this text, with the `given` findings added to its own."""
        if type(given) is dict and given and type(text) is str:
            return self._from_form(text, given) or self._parsed(text, given)
        return self._parsed(text, given)

    def _from_form(self, text: str, given: dict[str, Any]) -> Query | None:
        """The query, or None unless each finding is plainly one state of a variable of its own."""
        observed, terms, spellings = {}, [], []
        known_findings = self._findings
        for item in given.items():
            if type(item[1]) is not str:
                return None
            if not (finding := known_findings.get(item) or self._new_finding(item)):
                return None
            node, state, term, spelling = finding
            observed[node] = state
            terms.append(term)
            spellings.append(spelling)
        if not (form := self._forms.get(text) or self._new_form(text, next(iter(given.items())))):
            return None
        opening, query = form
        _, kind, targets, conditions, event, evidence, everything = query[:7]
        if evidence.terms:
            observed, terms = evidence.observed | observed, evidence.terms + terms
        if len(observed) < len(terms):  # Some variable has two findings.
            return None
        evidence = Evidence(observed, [], evidence.forced, terms)
        if everything:
            targets = unobserved(self.network, evidence)
        text = f"{opening}{', '.join(spellings)})"
        # This is `query._replace(text=..., targets=..., evidence=...)`, which is slower.
        return Query._make((text, kind, targets, conditions, event, evidence, *query[6:]))

    def _new_finding(self, pair: tuple[str, str]) -> _Finding | None:
        """Look up and keep a variable's name and a state.

        The result is None for a number, which says more than a state, and for a name that is spelt
        loosely.
        """
        name, state = pair
        if (node := self.network.nodes.index.get(name)) is None:
            return None
        variable = self.network.variables[node]
        if state not in variable.states or self.network.decisions:
            return None
        term = Term(name, "=", (state,))
        if variable.scale and resolve(self.network, [term]).numbers:
            return None
        self._findings[pair] = finding = node, variable.states.index(state), term, str(term)
        return finding

    def _new_form(self, text: str, pair: tuple[str, str]) -> _Form | None:
        """Read the query with one more finding, take that out again, and keep the rest."""
        query = self._parsed(text, dict([pair]))
        observed, _, _, terms, numbers = query.evidence
        is_plain = query.network.variables is self.network.variables and not numbers
        if not is_plain or len(observed) != len(terms) or query.evidence.likelihoods:
            return None
        node, _, _, spelling = self._findings[pair]
        del observed[node], terms[-1]
        if len(self._forms) >= _MOST_FORMS:
            self._forms.clear()
        self._forms[text] = form = query.text.removesuffix(f"{spelling})"), query
        return form

    def _randomised(self, terms: list[Term]) -> QueryReader:
        """A reader for the network in which each do(X ~ {...}) has been carried out."""
        if all(term.operator != "do~" for term in terms):
            return self
        from bnq.query.what_if import randomised

        return QueryReader(randomised(self.network, terms))

    def _extended(self, terms: list[Term], mean_of: Term | None) -> tuple[Network, list[Summand]]:
        """The network with a node for each condition, and the summands of `mean_of`."""
        conditions = [term for term in terms if term.operator == "holds"]
        if not conditions and not mean_of:
            return self.network, []
        placeless = [_without_positions(term) for term in conditions]
        return self._cached_extension(tuple(placeless), mean_of and _without_positions(mean_of))

    def _parsed(self, text: str, given: Given) -> Query:
        """Parse `text`, add the `given` findings to its own, and look up every name."""
        sentence = parse_query(self.network, text)
        head, level = sentence.head, sentence.level
        left, right = _sides_of(sentence, text)
        added = given_terms(self.network, given)
        added = implied_findings(self.network, right + added, left) + added
        needs_new_text = bool(added)
        if self.network.nodes.has_numbers:
            right = with_number_conditions(self.network, right)
            added = with_ranges_named(self.network, with_number_conditions(self.network, added))
            as_typed = list(map(str, left + right))
            right = with_ranges_named(self.network, right)
            if head == "P":
                left = [as_event(self.network, term) for term in left]
            needs_new_text |= as_typed != list(map(str, left + right))

        # Some terms change the network: do(X ~ {...}), then had(), and then the conditions.
        reader, twins = self._randomised(right + added), None
        if any(term.operator == "had" for term in right + added):
            from bnq.query import what_if

            twins = what_if.counterfactual(reader.network, left, right + added)
            right = [what_if.in_actual_world(twins, term) for term in right]
            added = [what_if.in_actual_world(twins, term) for term in added]
            reader = QueryReader(twins.network)
        findings = [term for term in right if term.operator] + added
        bare_names = [term for term in right if not term.operator]
        formula_term = left[0] if head in ("E", "Q") else None
        network, summands = reader._extended(
            findings if formula_term else left + findings, formula_term if head == "E" else None
        )
        if twins:
            what_if.require_whole_ranges(twins.as_seen, network.nodes.extension.spread)

        evidence = resolve(network, findings, text)
        conditions = _bare_nodes(network, bare_names, text) if bare_names else ()
        everything = len(left) == 1 and left[0].operator == "*"
        event: list[Term] = []
        if everything:
            targets = unobserved(network, evidence, self.network)
        elif formula_term:
            targets = tuple(sorted({node for summand in summands for node in summand.scope}))
        else:
            targets, event = _bare_nodes(network, left, text), _event(network, left, text)

        if conditions:
            if everything or head not in ("P", "E"):
                resolve(network, right, text)  # This fails, and says which name lacks a state.
            if not formula_term and not set(targets).isdisjoint(conditions):
                raise QueryError("A variable stands on both sides of the bar. Keep one of them.")
            _require_states(network, conditions)
        is_one_target = len(targets) == 1 and not event and not conditions
        if not (formula_term or everything or is_one_target):
            _require_states(network, targets)
        if head != "P":
            if event:
                raise QueryError("MAP takes variables before the bar, and findings after it.")
            kind = _KINDS[head]
        elif everything or is_one_target:
            kind = "marginals"
        else:
            kind = "table" if targets or conditions else "probability"

        if needs_new_text:
            text = _text_of(Sentence(head, left, bare_names + evidence.terms, level))
        query = Query(
            text.strip(), kind, targets, conditions, event, evidence, everything, network, summands
        )
        if formula_term:
            query = query._replace(formula=formula_term.condition, level=level)
        if twins:
            query = query._replace(assumes=twins.assumes, as_seen=twins.as_seen)
        if network.decisions:
            weigh_evidence = everything or kind == "assignments"
            require_decisions(network, query.asked(), evidence, conditions, weigh_evidence)
        return query


def _sides_of(sentence: Sentence, text: str) -> tuple[list[Term], list[Term]]:
    """What is asked and what is given. `MPE(X=x)` is read as `MAP(* | X=x)`."""
    left, right = sentence.left, sentence.right
    if sentence.head == "MPE":
        if left and (right or not all(term.operator for term in left)):
            raise QueryError("MPE takes only findings. For some variables, ask MAP(A, B | X=x).")
        return [Term("*", "*")], left or right
    if not left:
        raise QueryError(f"{text.strip()} asks about nothing. Name a variable before the bar.")
    return left, right


def _text_of(sentence: Sentence) -> str:
    asked = ", ".join(map(str, sentence.left))
    known = ", ".join(map(str, sentence.right))
    if sentence.head == "MPE":
        return f"MPE({known})"
    if sentence.head == "Q":
        asked = f"{sentence.level}, {asked}"
    return f"{sentence.head}({asked} | {known})" if known else f"{sentence.head}({asked})"


def _require_states(network: Network, nodes: Scope) -> None:
    for node in nodes:
        variable = network.variables[node]
        if not variable.states:
            raise QueryError(
                f"{variable.name} is a number and has no states to list. Give it `ranges`, compare "
                f"it as in {Term(variable.name)}>5, or ask about it alone."
            )


def _without_positions(term: Term) -> Term:
    """A copy that is equal to the same condition wherever that stood in a query."""
    return term._replace(position=0, condition=term.condition and term.condition.placeless())


def _extension(
    network: Network, conditions: tuple[Term, ...], mean_of: Term | None
) -> tuple[Network, list[Summand]]:
    from bnq.query.extending import extended

    return extended(network, conditions, mean_of)


def every_posterior(network: Network, targets: Scope, evidence: Evidence) -> Query:
    """The query `P(* | evidence)`, for these targets."""
    text = f"P(* | {evidence})" if evidence.terms else "P(*)"
    return Query(text, "marginals", targets, (), [], evidence, True, network)


def parse_query(network: Network, text: str) -> Sentence:
    if not isinstance(text, str):
        raise QueryError(f'A query is text such as "P(A | B=b)", not {type(text).__name__}.')
    return Parser(text, vocabulary(network)).query(with_utilities(network))


def with_utilities(network: Network) -> Vocabulary:
    """The vocabulary for the formula of E or Q, in which a utility's name stands for its payoff."""
    usual = vocabulary(network)

    def find(name: str) -> HasStates | None:
        if (variable := usual.find(name)) and variable.name == name:
            return variable
        utility = network.nodes.utility_meant_by(name)
        return variable if utility is None else Variable(utility, (), scale=Scale())

    return usual._replace(find=find)


def unobserved(network: Network, evidence: Evidence, original: Network | None = None) -> Scope:
    """The chance variables without a state. With a twin network's `original`, no copy counts."""
    known = {*evidence.observed, *network.decisions}
    return tuple([n for n in range(len((original or network).variables)) if n not in known])


def require_one_world(terms: Iterable[Term]) -> None:
    """Refuse had(), for a command that cannot work on a twin network."""
    if any(term.operator == "had" for term in terms):
        raise QueryError("had() works only in `bnq query` and `bnq why`. Here, use do().")


def require_one_number(
    query: Query, purpose: str, kinds: Container[str] = ("probability",)
) -> None:
    """Refuse the query for this `purpose`, unless it is one number of one of these `kinds`."""
    if query.kind not in kinds or query.conditions:
        nodes = () if query.formula else (*query.targets, *query.conditions)[:1]
        variable = query.network.variables[min(nodes, default=0)]
        name, states = variable.name, variable.states
        example = Term(name, "=", states[:1]) if states else f"{Term(name)}>5"
        raise QueryError(
            f"{purpose} is for one probability, and {query.text} is not one. "
            f"Give each variable a state, as in P({example})."
        )


def require_decisions(
    network: Network,
    asked: Iterable[int],
    evidence: Evidence,
    conditions: Scope = (),
    weigh_evidence: bool = False,
) -> None:
    """Refuse a question whose answer depends on a decision that is not given.

    With `weigh_evidence` the answer includes P(evidence), so all that bears on it counts.
    """
    graph, known = network.graph, {*evidence.observed, *conditions}
    reached = set(asked) - known
    relevant = ancestors(graph.parents, [*reached, *known, *evidence.nodes()], evidence.forced)
    if weigh_evidence:
        reached = relevant - known
    scopes = [graph.scopes[node] for node in relevant - evidence.forced]
    reached = {node for factor in connected(scopes, reached, known) for node in scopes[factor]}
    missing = [network.variables[n] for n in network.decisions if n in reached and n not in known]
    if missing:
        raise open_decisions(missing)


def open_decisions(missing: Sequence[Variable]) -> QueryError:
    """The error for a question that depends on these decisions, which it does not give."""
    example = Term(missing[0].name, "=", missing[0].states[:1])
    return QueryError(
        f"The answer depends on a decision: {listing(v.name for v in missing)}. "
        f"Give it as evidence, as in {example}, or let `bnq decide` choose."
    )


def _bare_nodes(network: Network, terms: list[Term], text: str) -> Scope:
    """The nodes of the terms that are only a variable's name."""
    nodes: dict[int, None] = {}
    for term in terms:
        if not term.operator:
            try:
                node = network.nodes.number(term.about or term.variable)
                if node in nodes:
                    raise QueryError(f"{term.variable} is named twice. Keep one.")
            except QueryError as error:
                raise located(error, term, text) from None
            nodes[node] = None
    return tuple(nodes)


def _event(network: Network, terms: list[Term], text: str) -> list[Term]:
    """The findings among the terms before the bar, checked and spelt as the network does."""
    event = [term for term in terms if term.operator]
    if not event:
        return event
    resolved = resolve(network, event, text)
    if resolved.forced or any(term.operator == "do~" for term in event):
        raise QueryError("do(), had() and decisions belong after the bar, as in P(Y | do(X=x)).")
    if any(weight > 1 for term in event for weight in term.weights):
        raise QueryError("Before the bar, weights are probabilities. Keep each at most 1.")
    return resolved.terms
