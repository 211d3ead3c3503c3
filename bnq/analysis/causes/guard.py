"""Refusing an intervention on a fitted network whose effect the cases cannot tell.

Such a network gives a number for any intervention. But where several networks fit the cases equally
well and disagree on it, that number says only which of them the fit happened to find.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence, Set
from functools import cached_property, partial

import numpy as np

from bnq.analysis.causes.directions import PartlyDirected
from bnq.analysis.causes.effects import Effect, seeing_is_doing
from bnq.analysis.causes.equivalence import settled_arrows
from bnq.analysis.causes.hidden import HiddenVariables, fewest_to_measure
from bnq.analysis.causes.overlap import share_without_overlap
from bnq.errors import QueryError, listing, note
from bnq.model.fitted import Provenance
from bnq.model.graph import ancestors, children_of, topological_order
from bnq.model.network import Network
from bnq.query.evidence import resolve
from bnq.query.notation import Term
from bnq.query.reading import Query
from bnq.query.what_if import nodes_in
from bnq.temporal.template import step_of


class Guard:
    """For some findings on a plain or unrolled network, as it was before they changed it.

    Each method raises a QueryError, or gives the clauses that the answer then `assumes`.
    """

    def __init__(self, network: Network, terms: Sequence[Term]) -> None:
        self._network, self._terms = network, terms
        self._fitted = network.fitted or Provenance()
        self._parents = list(map(network.nodes.parents_of, range(len(network.variables))))
        fitted = self._fitted
        recorded = {*fitted.hidden, *fitted.kept, *[n for pair in fitted.open_arrows for n in pair]}
        # The record names a variable once for all steps.
        self._names = [name if name in recorded else step_of(name)[0] for name in network]
        self._kept = self._named(fitted.kept)
        self._hidden = self._unmeasured()
        self._restore_hidden_arrows()
        self._supposed, self._random = self._nodes("had"), self._nodes("do~")
        self._treatments = self._nodes("do") | self._supposed | self._random
        self._seen = frozenset(
            nodes_in(network, [t for t in terms if t.operator not in ("do", "do~", "had")])
        )

    def query(self, query: Query, weighs_findings: bool = False) -> Query:
        """With `weighs_findings`, the answer also holds the findings' own chances."""
        count = len(self._parents)
        left = [Term("", "holds", condition=query.formula)] if query.formula else query.event
        asked = {*nodes_in(self._network, left), *[n for n in query.targets if n < count]}
        conditions = {self._network.nodes.number(self._actual(query, n)) for n in query.conditions}
        if query.everything:
            asked = self._shown(asked)
        if weighs_findings:
            asked |= self._seen - self._below(self._supposed)
        groups = [{node} for node in sorted(asked)] if query.kind == "marginals" else [asked]
        return query._replace(assumes=[*query.assumes, *self._check(groups, conditions)])

    def rows(self, nodes: Iterable[int] | None = None) -> None:
        """For rows that hold these variables together, or all. A note says what they assume."""
        asked = self._shown(range(len(self._parents))) if nodes is None else set(nodes)
        for clause in self._check([asked], is_noted=False):
            note(f"This assumes {clause}.")

    def ranking(self, target: int, among: Iterable[int] | None) -> list[str]:
        others = self._shown(range(len(self._parents))) if among is None else among
        return self._check([{target, other} for other in sorted({target, *others})])

    def decisions(self) -> list[str]:
        """A strategy needs each utility's parents together with all that the decisions know."""
        network = self._network
        self._treatments |= set(network.decisions)
        known = {parent for node in network.decisions for parent in self._parents[node]}
        paid = [set(map(network.nodes.number, utility.parents)) for utility in network.utilities]
        return self._check([nodes | known for nodes in paid])

    def _unmeasured(self) -> set[int]:
        """A variable without a column is as good as measured if measured ones define it."""
        network = self._network
        hidden = self._named(self._fitted.hidden) - set(network.decisions)
        for node in topological_order(self._parents) if hidden & self._kept else ():
            is_written = node in hidden and node in self._kept
            if is_written and hidden.isdisjoint(self._parents[node]):
                variable = network.variables[node]
                formula = variable.distribution and variable.distribution.formula
                is_certain = all(
                    np.isin(group.rows, (0, 1)).all() for group in variable.row_groups()
                )
                if is_certain and not (formula and formula.is_random):
                    hidden.remove(node)
        return hidden

    def _restore_hidden_arrows(self) -> None:
        """Cutting an arrow after the fit, as in making a variable a decision, undoes no bias."""
        variables, find = self._network.variables, self._network.nodes.index.get
        for cause, effect in self._fitted.hidden_arrows:
            for child in self._named([effect]):
                step = step_of(variables[child].name)[1]
                parent = find(cause, find(f"{cause}@{step}"))
                is_cut = parent is not None and parent not in self._parents[child]
                if parent is not None and is_cut and parent not in self._below([child]):
                    self._parents[child] += (parent,)
                    self._kept.discard(child)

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
        clauses = self._overlap_clauses(whole, is_noted)
        if self._fitted.arrows == "learnt" and self._set_columns(whole):
            clauses.insert(
                0, "that the learnt arrows are causes, and that there is no hidden cause"
            )
        return clauses

    def _effect(self, asked: Set[int], conditions: Set[int]) -> Effect:
        """A finding that leaves a value open weighs the outcomes, and so counts as one of them.

        So does a finding below a variable that is set at random, since it tells how that fell.
        """
        treatments = self._treatments
        if self._supposed:
            return Effect(frozenset(asked - treatments), treatments, frozenset(conditions))
        exact = (self._nodes("=") | conditions) - self._below(self._random)
        outcomes = (asked | (self._seen | conditions) - exact) - treatments
        return Effect(frozenset(outcomes), treatments, frozenset(exact - treatments - outcomes))

    def _refusal(self, effect: Effect) -> QueryError | None:
        if not effect.outcomes:
            return None
        seen = self._seen | effect.given
        if self._supposed:
            effect = effect._replace(given=frozenset())
        subject = (
            f"the effect of {self._listed(effect.treatments)} on {self._listed(effect.outcomes)}"
        )
        if self._hidden:
            hidden = HiddenVariables(self._network, self._parents, self._hidden, self._kept)
            obstacles = partial(hidden.obstacles, effect)
            if self._supposed:
                subject = f"what {self._listed(effect.outcomes)} would have been"
                obstacles = partial(hidden.counterfactual_obstacles, effect, self._supposed, seen)
            if names := fewest_to_measure(self._names, self._hidden, obstacles):
                return _hidden_refusal(subject, names)
            lacking = self._named(self._fitted.too_few_states) & hidden.at_issue(effect)
            relevant = effect.relevant(self._parents)
            if lacking & relevant and lacking & ancestors(
                self._parents, effect.treatments & relevant
            ):
                return QueryError(
                    f"The cases can tell {subject}, but this network cannot: it does not reproduce "
                    f"them where the hidden {self._listed(lacking)} acts. Give that more states, "
                    "or add an arrow that is missing there, and fit again."
                )
        if self._fitted.open_arrows:
            if self._supposed:
                effect = effect._replace(outcomes=effect.outcomes | seen - effect.treatments)
            if arrows := self._partly_directed.deciding_arrows(effect):
                pairs = [(self._names[parent], self._names[child]) for parent, child in arrows]
                return _direction_refusal(subject, list(dict.fromkeys(pairs)))
        return None

    @cached_property
    def _partly_directed(self) -> PartlyDirected:
        """An arrow that was added or turned since is the user's word, and may settle others."""
        recorded, names, variables = (
            set(self._fitted.open_arrows),
            self._names,
            self._network.variables,
        )

        def is_given(parent: int, child: int) -> bool:
            steps = {
                step_of(variables[node].name)[1]
                for node in (parent, child)
                if names[node] != variables[node].name
            }
            is_open = (names[parent], names[child]) in recorded and len(steps) < 2
            return not is_open or variables[parent].is_decision

        arrows = {(parent, child) for child, above in enumerate(self._parents) for parent in above}
        return PartlyDirected(self._parents, arrows - settled_arrows(self._parents, is_given))

    def _refuse_predictor(self, effect: Effect) -> None:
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

    def _set_columns(self, effect: Effect) -> set[int]:
        """No column is learnt as a decision, so a decision counts by the columns that it sets."""
        decisions = effect.treatments & set(self._network.decisions)
        below = {
            node for node in effect.relevant(self._parents) if decisions & set(self._parents[node])
        }
        return below | effect.treatments - decisions

    def _overlap_clauses(self, effect: Effect, is_noted: bool) -> list[str]:
        network, clauses = self._network, []
        findings = [term for term in self._terms if term.operator == "="]
        observed = {} if self._supposed else resolve(network, findings).observed
        for term in self._terms:
            if term.operator not in ("do", "do~", "had"):
                continue
            node = network.nodes.number(term.variable)
            if node not in effect.relevant(self._parents) or network.variables[node].table is None:
                continue
            for typed, weight in zip(term.states, term.weights or [1]):
                state = resolve(network, [Term(term.variable, "=", (typed,))]).observed[node]
                share = share_without_overlap(network, node, state, observed)
                # Without confounding, cases with other parents do just as well.
                if (
                    weight
                    and share
                    and not seeing_is_doing(self._parents, node, effect._replace(given=frozenset()))
                ):
                    arm = Term(term.variable, "=", (network.variables[node].states[state],))
                    causes = self._listed(self._parents[node])
                    clauses.append(
                        f"that the effect carries over to the {share:.0%} of the cases that "
                        f"hardly ever have {arm}"
                    )
                    if is_noted:
                        note(
                            f"There is little overlap: few cases with {arm} resemble {share:.0%} "
                            f"of the cases in {causes}. For those, the effect is extrapolated."
                        )
        return clauses

    def _shown(self, nodes: Iterable[int]) -> set[int]:
        """Of all variables at once. A hidden one that nothing changes is as it is without do()."""
        return set(nodes) - (self._hidden - self._below(self._treatments))

    def _below(self, nodes: Iterable[int]) -> set[int]:
        return ancestors(children_of(self._parents), nodes)

    def _actual(self, query: Query, node: int) -> str:
        name = query.network.variables[node].name
        return next((actual for actual, copy in query.as_seen.items() if copy == name), name)

    def _nodes(self, operator: str) -> frozenset[int]:
        return frozenset(
            nodes_in(self._network, [t for t in self._terms if t.operator == operator])
        )

    def _named(self, names: Collection[str]) -> set[int]:
        return {node for node, name in enumerate(self._names) if name in names}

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


def _direction_refusal(subject: str, arrows: Sequence[tuple[str, str]]) -> QueryError:
    links = ", and between ".join(f"{parent} and {child}" for parent, child in arrows[:6])
    return QueryError(
        f"The cases cannot tell {subject}, because they leave open the direction of the arrow "
        f"between {links}.",
        "If you know which is the cause, learn the network again with {learn.require} for that "
        "arrow, or with {learn.tiers} and causes first.",
    )
