"""A query, resolved against a network."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bnq.errors import QueryError, listing
from bnq.model.factors import Scope
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.model.graph import ancestors, connected
from bnq.model.network import Network
from bnq.model.scales import HasStates, Scale, number_in
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence, Given, given_terms, located, resolve, vocabulary
from bnq.query.gaps import implied_findings
from bnq.query.notation import Term
from bnq.query.parser import Parser, Sentence, Vocabulary

if TYPE_CHECKING:
    from bnq.model.programs.tabulating import Summand

_MOST_FORMS, _MOST_EXTENSIONS = 128, 16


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
        return [*self.targets, *self.conditions, *resolve(self.network, self.event).nodes()]


_Form = tuple[str, Query]  # the text up to the findings of a mapping, and the query without them
_Finding = tuple[int, int, Term, str]  # the node, its state, the term and its spelling


class QueryReader:
    """Reads queries, and spares the parsing when only a mapping of states is new."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._forms: dict[str, _Form] = {}
        self._findings: dict[tuple[str, str], _Finding] = {}

    @cached_property
    def _extension(self) -> Callable[..., tuple[Network, list[Summand]]]:
        return lru_cache(_MOST_EXTENSIONS)(partial(_extension, self.network))

    def evidence(self, given: Given) -> tuple[Network, Evidence]:
        terms = _by_number(self.network, given_terms(self.network, given))
        terms = implied_findings(self.network, terms, ()) + terms
        require_one_world(terms)
        network, _ = self._randomised(terms)._extended(terms, None)
        return network, resolve(network, terms)

    def read(self, text: str, given: Given = None) -> Query:
        is_mapped = type(given) is dict and given and type(text) is str
        return (is_mapped and self._filled(text, given)) or self._parsed(text, given)  # type: ignore[arg-type]

    def _filled(self, text: str, given: dict[str, Any]) -> Query | None:
        """None unless each finding is plainly one state of a variable of its own."""
        observed, terms, spellings, findings = {}, [], [], self._findings
        for pair in given.items():
            if type(pair[1]) is not str or not (finding := findings.get(pair) or self._learn(pair)):
                return None
            node, state, term, spelling = finding
            observed[node] = state
            terms.append(term)
            spellings.append(spelling)
        if not (form := self._forms.get(text) or self._form(text, next(iter(given.items())))):
            return None
        opening, query = form
        _, kind, targets, conditions, event, evidence, everything = query[:7]
        if evidence.terms:
            observed, terms = evidence.observed | observed, evidence.terms + terms
        if len(observed) < len(terms):
            return None
        evidence = Evidence(observed, [], evidence.forced, terms)
        if everything:
            targets = unobserved(self.network, evidence)
        text = f"{opening}{', '.join(spellings)})"
        return Query._make((text, kind, targets, conditions, event, evidence, *query[6:]))

    def _learn(self, pair: tuple[str, str]) -> _Finding | None:
        """None for a number, which says more than a state, and for a name that is spelt loosely."""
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

    def _form(self, text: str, pair: tuple[str, str]) -> _Form | None:
        """The query as it is read with one more finding, which is then taken out again."""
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
        if all(term.operator != "do~" for term in terms):
            return self
        from bnq.query.what_if import randomised

        return QueryReader(randomised(self.network, terms))

    def _extended(self, terms: list[Term], mean_of: Term | None) -> tuple[Network, list[Summand]]:
        conditions = [term for term in terms if term.operator == "holds"]
        if not conditions and not mean_of:
            return self.network, []
        placeless = [_without_positions(term) for term in conditions]
        return self._extension(tuple(placeless), mean_of and _without_positions(mean_of))

    def _parsed(self, text: str, given: Given) -> Query:
        """Parse `text`, add the `given` findings to its own, and look up every name."""
        head, left, right, level = parse_query(self.network, text)
        if head == "MPE":
            if left and (right or not all(term.operator for term in left)):
                raise QueryError(
                    "MPE takes only findings. For some variables, ask MAP(A, B | X=x)."
                )
            left, right = [Term("*", "*")], left or right
        if not left:
            raise QueryError(f"{text.strip()} asks about nothing. Name a variable before the bar.")

        extra = given_terms(self.network, given)
        extra = implied_findings(self.network, right + extra, left) + extra
        is_respelt = False
        if self.network.nodes.has_numbers:
            right, extra = _by_number(self.network, right), _by_number(self.network, extra)
            typed = left + right
            right = [t if t.operator == "=" else _by_range(self.network, t) for t in right]
            extra = [t if t.operator == "=" else _by_range(self.network, t) for t in extra]
            if head == "P":
                left = [_by_range(self.network, _as_event(self.network, term)) for term in left]
            is_respelt = list(map(str, typed)) != list(map(str, left + right))
        reader, twins = self._randomised(right + extra), None
        if any(term.operator == "had" for term in right + extra):
            from bnq.query import what_if

            twins = what_if.counterfactual(reader.network, left, right + extra)
            right, extra = (
                [what_if.in_actual_world(twins, t) for t in its] for its in (right, extra)
            )
            reader = QueryReader(twins.network)
        findings = [term for term in right if term.operator]
        mean_of = left[0] if head in ("E", "Q") else None
        asked = [] if mean_of else left
        network, summands = reader._extended(
            asked + findings + extra, mean_of if head == "E" else None
        )
        if twins:
            what_if.require_whole_ranges(twins.as_seen, network.nodes.extension.spread)
        evidence = resolve(network, findings + extra, text)
        conditions = _nodes(network, right, text) if len(findings) < len(right) else ()
        everything = len(left) == 1 and left[0].operator == "*"
        if everything:
            targets, event = unobserved(network, evidence, self.network), list[Term]()
        elif mean_of:
            targets, event = tuple(sorted({n for part in summands for n in part.scope})), []
        else:
            targets, event = _nodes(network, left, text), _event(network, left, text)

        if conditions and (everything or head not in ("P", "E")):
            resolve(network, right, text)  # says which finding lacks its state
        if conditions and not mean_of and not set(targets).isdisjoint(conditions):
            raise QueryError("A variable stands on both sides of the bar. Keep one of them.")
        _require_states(network, conditions)
        if not (mean_of or everything) and (len(targets) > 1 or conditions or event):
            _require_states(network, targets)
        if head != "P":
            if event:
                raise QueryError("MAP takes variables before the bar, and findings after it.")
            kind = {"E": "expectation", "Q": "quantile"}.get(head, "assignments")
        elif everything or (len(targets) == 1 and not event and not conditions):
            kind = "marginals"
        else:
            kind = "table" if targets or conditions else "probability"

        if extra or is_respelt:
            known = ", ".join(
                map(str, [term for term in right if not term.operator] + evidence.terms)
            )
            asked_text = ", ".join(map(str, [level, *left] if head == "Q" else left))
            text = (
                f"{head}({' | '.join(filter(None, [asked_text if head != 'MPE' else '', known]))})"
            )
        query = Query(
            text.strip(), kind, targets, conditions, event, evidence, everything, network, summands
        )
        if mean_of:
            query = query._replace(formula=mean_of.condition, level=level)
        if twins:
            query = query._replace(assumes=twins.assumes, as_seen=twins.as_seen)
        if network.decisions:
            require_decisions(
                network, query.asked(), evidence, conditions, everything or kind == "assignments"
            )
        return query


def _by_number(network: Network, findings: list[Term]) -> list[Term]:
    """With a condition in place of each `X!=3` or `X in {1, 2}` that no set of states can say."""
    return [
        _as_condition(term)
        if term.operator in ("!=", "in")
        and _has_number(network, term)
        and not _is_rough(network, term)
        else term
        for term in findings
    ]


def _is_rough(network: Network, term: Term) -> bool:
    """Whether it has a fraction for a learnt whole number, so that it tells only ranges."""
    variable = network[term.variable]
    is_learnt = variable.scale and variable.scale.is_learnt and not variable.gives_number
    return bool(is_learnt) and any((number_in(variable, t) or 0) % 1 for t in term.states)


def _has_number(network: Network, term: Term) -> bool:
    variable = network.nodes.meant_by(term.variable)
    return variable is not None and any(variable.number_meant(t) is not None for t in term.states)


def _as_condition(term: Term) -> Term:
    return Term(str(term), "holds", (), (), term.position, Expression("finding", (), term[:3]))


def _as_event(network: Network, term: Term) -> Term:
    """Before the bar, a number is an event only if it can have a probability of its own."""
    if term.operator not in ("=", "!=", "in"):
        return term
    variable = network[term.variable]
    if not variable.states and variable.nature == "smooth":
        raise QueryError(
            f"{variable.name} is continuous, so no one number has a probability. Ask for an "
            f"interval, as in P(4 < {Term(variable.name)} < 5)."
        )
    return _as_condition(term) if _has_number(network, term) else term


def _by_range(network: Network, term: Term) -> Term:
    """Where a number stands for the range that holds it, the heading must name that range."""
    if term.condition:
        condition = _condition_by_range(network, term.condition)
        if condition == term.condition:
            return term
        return term._replace(variable=written(condition), condition=condition)
    variable = network.nodes.meant_by(term.variable) if term.operator in ("=", "!=", "in") else None
    if not (variable and variable.scale and variable.scale.ranges) or _has_number(network, term):
        return term
    node = network.nodes.number(variable.name)
    states = [
        typed
        if number_in(variable, typed) is None
        else variable.states[network.nodes.state(node, typed)]
        for typed in term.states
    ]
    return term._replace(states=tuple(states))


def _condition_by_range(network: Network, condition: Expression) -> Expression:
    if condition.operation == "finding":
        return condition._replace(value=_by_range(network, Term(*condition.value))[:3])
    parts = [_condition_by_range(network, part) for part in condition.arguments]
    return condition._replace(arguments=tuple(parts))


def _require_states(network: Network, nodes: Scope) -> None:
    for variable in [
        network.variables[node] for node in nodes if not network.variables[node].states
    ]:
        raise QueryError(
            f"{variable.name} is a number and has no states to list. Give it `ranges`, compare it "
            f"as in {Term(variable.name)}>5, or ask about it alone."
        )


def _without_positions(term: Term) -> Term:
    """The same condition is then equal to itself wherever it stood in a query."""
    return term._replace(position=0, condition=term.condition and term.condition.placeless())


def _extension(
    network: Network, conditions: tuple[Term, ...], mean_of: Term | None
) -> tuple[Network, list[Summand]]:
    from bnq.query.extending import extended

    return extended(network, conditions, mean_of)


def every_posterior(network: Network, targets: Scope, evidence: Evidence) -> Query:
    text = f"P(* | {evidence})" if evidence.terms else "P(*)"
    return Query(text, "marginals", targets, (), [], evidence, True, network)


def parse_query(network: Network, text: str) -> Sentence:
    if not isinstance(text, str):
        raise QueryError(f'A query is text such as "P(A | B=b)", not {type(text).__name__}.')
    return Parser(text, vocabulary(network)).query(with_utilities(network))


def with_utilities(network: Network) -> Vocabulary:
    usual = vocabulary(network)

    def find(name: str) -> HasStates | None:
        if (variable := usual.find(name)) and variable.name == name:
            return variable
        utility = network.nodes.utility_meant_by(name)
        return variable if utility is None else Variable(utility, (), scale=Scale())

    return usual._replace(find=find)


def unobserved(network: Network, evidence: Evidence, original: Network | None = None) -> Scope:
    """With the `original` of a twin network, the copies are left out."""
    known = {*evidence.observed, *network.decisions}
    return tuple([n for n in range(len((original or network).variables)) if n not in known])


def require_one_world(terms: Iterable[Term]) -> None:
    if any(term.operator == "had" for term in terms):
        raise QueryError("had() works only in `bnq query` and `bnq why`. Here, use do().")


def require_one_number(
    query: Query, purpose: str, kinds: Container[str] = ("probability",)
) -> None:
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
    example = Term(missing[0].name, "=", missing[0].states[:1])
    return QueryError(
        f"The answer depends on a decision: {listing(v.name for v in missing)}. "
        f"Give it as evidence, as in {example}, or let `bnq decide` choose."
    )


def _nodes(network: Network, terms: list[Term], text: str) -> Scope:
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
    event = [term for term in terms if term.operator]
    if not event:
        return event
    resolved = resolve(network, event, text)
    if resolved.forced or any(term.operator == "do~" for term in event):
        raise QueryError("do(), had() and decisions belong after the bar, as in P(Y | do(X=x)).")
    if any(weight > 1 for term in event for weight in term.weights):
        raise QueryError("Before the bar, weights are probabilities. Keep each at most 1.")
    return resolved.terms
