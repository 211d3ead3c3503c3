"""Refusing an intervention on a fitted network whose effect the cases cannot tell.

Such a network gives a number for any intervention. But where several networks fit the cases equally
well and disagree on it, that number says only which of them the fit happened to find.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import compress

from bnq.analysis.causes.effects import CausalEffect, seeing_is_doing
from bnq.analysis.causes.fitted_graph import FittedGraph
from bnq.analysis.causes.hidden import HiddenVariables, fewest_to_measure
from bnq.analysis.causes.omissions import biasing_arrows
from bnq.analysis.causes.overlap import share_without_overlap
from bnq.errors import QueryError, listing, note
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.query.evidence import INTERVENTIONS, resolve
from bnq.query.notation import Term
from bnq.query.reading import Query
from bnq.query.what_if import nodes_in


class Guard:
    """For some findings on a plain or unrolled network, as it was before they changed it.

    Each method raises a QueryError, or gives the clauses that the answer then `assumes`.
    """

    def __init__(self, network: Network, terms: Sequence[Term]) -> None:
        self._network, self._terms = network, terms
        self._graph = FittedGraph(network)
        self._fitted, self._parents = self._graph.fitted, self._graph.parents
        self._supposed, self._random = (
            self._nodes_with_operator("had"),
            self._nodes_with_operator("do~"),
        )
        self._treatments = self._nodes_with_operator("do") | self._supposed | self._random
        self._seen = frozenset(
            nodes_in(network, [t for t in terms if t.operator not in INTERVENTIONS])
        )

    def query(self, query: Query, weighs_findings: bool = False) -> Query:
        """With `weighs_findings`, the answer also holds the findings' own chances."""
        count = len(self._parents)
        event_terms = [Term("", "holds", condition=query.formula)] if query.formula else query.event
        asked = {*nodes_in(self._network, event_terms), *[n for n in query.targets if n < count]}
        conditions = {
            self._network.nodes.number(self._actual_name(query, n)) for n in query.conditions
        }
        if query.everything:
            asked = self._reported(asked)
        if weighs_findings:
            asked |= self._seen - self._graph.below(self._supposed)
        groups = [{node} for node in sorted(asked)] if query.kind == "marginals" else [asked]
        return query._replace(assumes=[*query.assumes, *self._check(groups, conditions)])

    def rows(self, nodes: Iterable[int] | None = None) -> None:
        """For rows that hold these variables together, or all. A note says what they assume."""
        asked = self._reported(range(len(self._parents))) if nodes is None else set(nodes)
        for clause in self._check([asked], is_noted=False):
            note(f"This assumes {clause}.")

    def ranking(self, target: int, candidates: Iterable[int] | None) -> list[str]:
        """For the value of each candidate finding, which needs its joint with the target."""
        others = self._reported(range(len(self._parents))) if candidates is None else candidates
        return self._check([{target, other} for other in sorted({target, *others})])

    def decisions(self) -> list[str]:
        """A strategy needs each utility's parents together with all that the decisions know."""
        network = self._network
        self._treatments |= set(network.decisions)
        known = {parent for node in network.decisions for parent in self._parents[node]}
        paid = [set(map(network.nodes.number, utility.parents)) for utility in network.utilities]
        return self._check([nodes | known for nodes in paid])

    def _check(
        self, groups: Sequence[Set[int]], conditions: Set[int] = frozenset(), is_noted: bool = True
    ) -> list[str]:
        """Each group is a set of variables whose joint distribution is asked for."""
        whole = self._effect({node for group in groups for node in group}, conditions)
        if not whole.outcomes:
            return []
        self._refuse_predictor(whole)
        # If the joint of all is settled, so is that of each group, and one check is enough.
        if refusal := self._refusal(whole):
            for group in groups if len(groups) > 1 else ():
                if refusal := self._refusal(self._effect(group, conditions)):
                    break
        if refusal:
            raise refusal
        self._refuse_without_path(whole)
        clauses = self._overlap_clauses(whole, is_noted)
        if self._fitted.arrows == "learnt" and self._set_columns(whole):
            clauses.insert(
                0, "that the learnt arrows are causes, and that there is no hidden cause"
            )
        return clauses

    def _effect(self, asked: Set[int], conditions: Set[int]) -> CausalEffect:
        """A finding that leaves a value open weighs the outcomes, and so counts as one of them.

        So does a finding below a variable that is set at random, since it tells how that fell.
        """
        treatments = self._treatments
        if self._supposed:
            return CausalEffect(frozenset(asked - treatments), treatments, frozenset(conditions))
        exact = (self._nodes_with_operator("=") | conditions) - self._graph.below(self._random)
        outcomes = (asked | (self._seen | conditions) - exact) - treatments
        return CausalEffect(
            frozenset(outcomes), treatments, frozenset(exact - treatments - outcomes)
        )

    def _refusal(self, effect: CausalEffect) -> QueryError | None:
        """The error to raise if hidden variables, or open or omitted arrows, leave it unsettled."""
        if not effect.outcomes:
            return None
        seen, outcomes = self._seen | effect.given, self._listed(effect.outcomes)
        subject = f"the effect of {self._listed(effect.treatments)} on {outcomes}"
        if self._supposed:
            effect, subject = effect._replace(given=frozenset()), f"what {outcomes} would have been"
        if self._graph.hidden and (refusal := self._refusal_for_hidden(effect, seen, subject)):
            return refusal
        if self._supposed:
            effect = effect._replace(outcomes=effect.outcomes | seen - effect.treatments)
        if self._fitted.open_arrows and (
            arrows := self._graph.partly_directed.deciding_arrows(effect)
        ):
            pairs = [(self._graph.names[a], self._graph.names[b]) for a, b in arrows]
            return _direction_refusal(subject, list(dict.fromkeys(pairs)))
        if omitted := self._graph.omitted_arrows:
            names = self._graph.names
            if arrows := biasing_arrows(self._parents, omitted, effect):
                return _omission_refusal(subject, [f"{names[a]} -> {names[b]}" for a, b in arrows])
        return None

    def _refuse_without_path(self, effect: CausalEffect) -> None:
        """Where a search found no path, the effect would be exactly 0, with no interval.

        That is right only for an outcome that comes before the treatments.
        """
        graph, treatments = self._graph, effect.treatments
        if self._fitted.arrows != "learnt" or self._network.decisions or graph.is_over_time:
            return
        if not treatments or treatments & effect.relevant(self._parents):
            return
        if not all(variable.notes.learnt.statistics for variable in self._network.variables):
            return  # The user has written a table since, and may have cut the path.
        if graph.partly_directed.deciding_arrows(effect._replace(given=frozenset())):
            return  # An equivalent graph has a path, and the findings block it.
        if unlinked := effect.outcomes - self._seen - ancestors(self._parents, treatments):
            causes, outcomes = self._listed(treatments), self._listed(unlinked)
            raise QueryError(
                f"The search found no path from {causes} to {outcomes}, so this network would "
                "put the effect at exactly 0, which no cases can show.",
                "To estimate it, learn the network again with {learn.require} for that arrow. If "
                "you know that there is no effect, ask without do().",
            )

    def _refusal_for_hidden(
        self, effect: CausalEffect, seen: Set[int], subject: str
    ) -> QueryError | None:
        graph = self._graph
        hidden = HiddenVariables(self._network, graph.parents, graph.hidden, graph.kept)
        obstacles = partial(hidden.obstacles, effect)
        if self._supposed:
            obstacles = partial(hidden.counterfactual_obstacles, effect, self._supposed, seen)
        if names := fewest_to_measure(graph.names, graph.hidden, obstacles):
            return _hidden_refusal(subject, names)
        lacking = graph.named(self._fitted.too_few_states) & hidden.at_issue(effect)
        relevant = effect.relevant(graph.parents)
        above_treatments = ancestors(graph.parents, effect.treatments & relevant)
        if lacking & relevant and lacking & above_treatments:
            return QueryError(
                f"The cases can tell {subject}, but this network cannot: it does not reproduce "
                f"them where the hidden {self._listed(lacking)} acts. Give that more states, "
                "or add an arrow that is missing there, and fit again."
            )
        return None

    def _refuse_predictor(self, effect: CausalEffect) -> None:
        """A predictor's arrows, and those that it lacks, were chosen for accuracy alone."""
        fitted = self._fitted
        if fitted.purpose == "prediction" and self._set_columns(effect):
            raise QueryError(
                f"This network was made only to predict {fitted.target}, so its arrows do not say "
                f"what setting {self._listed(effect.treatments)} would do.",
                "To predict, give the finding without do(). For an effect, learn the network again "
                "with {learn.tiers} for every column, causes first, or fit a structure of your "
                "own.",
            )

    def _set_columns(self, effect: CausalEffect) -> set[int]:
        """No column is learnt as a decision, so a decision counts by the columns that it sets."""
        decisions = effect.treatments & set(self._network.decisions)
        below = {
            node for node in effect.relevant(self._parents) if decisions & set(self._parents[node])
        }
        return below | effect.treatments - decisions

    def _overlap_clauses(self, effect: CausalEffect, is_noted: bool) -> list[str]:
        """A clause for each arm of a treatment that some kinds of case hardly ever have."""
        network, clauses = self._network, []
        findings = [term for term in self._terms if term.operator == "="]
        observed = {} if self._supposed else resolve(network, findings).observed
        for node, state in self._arms(effect):
            share = share_without_overlap(network, node, state, observed)
            # Without confounding, cases with other parents do just as well.
            if not share or seeing_is_doing(
                self._parents, node, effect._replace(given=frozenset())
            ):
                continue
            variable = network.variables[node]
            arm = Term(variable.name, "=", (variable.states[state],))
            clauses.append(
                f"that the effect carries over to the {share:.0%} of the cases that hardly ever "
                f"have {arm}"
            )
            if is_noted:
                note(
                    f"There is little overlap: given their {listing(variable.parents, 6)}, "
                    f"{share:.0%} of the cases hardly ever have {arm}. Few cases with {arm} "
                    "resemble them, so the effect on them is extrapolated."
                )
        return clauses

    def _arms(self, effect: CausalEffect) -> Iterator[tuple[int, int]]:
        """Each state that a treatment with a table may be set to, if it bears on the effect."""
        network, relevant = self._network, effect.relevant(self._parents)
        for term in [term for term in self._terms if term.operator in INTERVENTIONS]:
            node = network.nodes.number(term.variable)
            if node in relevant and network.variables[node].table is not None:
                for typed in compress(term.states, term.weights or [1]):
                    finding = resolve(network, [Term(term.variable, "=", (typed,))])
                    yield node, finding.observed[node]

    def _reported(self, nodes: Iterable[int]) -> set[int]:
        """Those of all the variables that need checking.

        A hidden one that no treatment changes is left out, since it is as it would be without do().
        """
        return set(nodes) - (self._graph.hidden - self._graph.below(self._treatments))

    def _actual_name(self, query: Query, node: int) -> str:
        """The name of a node, or of its original if it is a copy in a counterfactual world."""
        name = query.network.variables[node].name
        return next((actual for actual, copy in query.as_seen.items() if copy == name), name)

    def _nodes_with_operator(self, operator: str) -> frozenset[int]:
        return frozenset(
            nodes_in(self._network, [t for t in self._terms if t.operator == operator])
        )

    def _listed(self, nodes: Iterable[int]) -> str:
        return listing((self._network.variables[node].name for node in sorted(nodes)), 6)


def _hidden_refusal(subject: str, names: Sequence[str]) -> QueryError:
    verb, it = ("is", "it") if len(names) == 1 else ("are", "them")
    return QueryError(
        f"The cases cannot tell {subject}, because {listing(names)} {verb} hidden: other numbers "
        f"for {it} would fit the cases as well, and give another answer. Measuring "
        f"{listing(names)} would settle it.",
        f"Otherwise write the tables that hold {it} yourself, and fit with {{fit.keep}}.",
    )


def _omission_refusal(subject: str, arrows: Sequence[str]) -> QueryError:
    return QueryError(
        f"This network cannot tell {subject}, because it lacks {listing(arrows, 6)}, which the "
        "cases support and which would change the answer.",
        "Learn it again with {learn.tiers} for every column, causes first, and without "
        "{learn.max_parents}. Or give {learn.require} for each such arrow that is a cause, and "
        "{learn.forbid} for the rest. If a table would be too large, lower {learn.bins}.",
    )


def _direction_refusal(subject: str, arrows: Sequence[tuple[str, str]]) -> QueryError:
    links = ", and between ".join(f"{parent} and {child}" for parent, child in arrows[:6])
    return QueryError(
        f"The cases cannot tell {subject}, because they leave open the direction of the arrow "
        f"between {links}.",
        "If you know which is the cause, learn the network again with {learn.require} for that "
        "arrow, or with {learn.tiers} and causes first.",
    )
