"""From findings and formulas to a program.

The purely discrete part above the numbers goes to variable elimination, and enters the program as
one draw from its exact posterior. A *reading* is a formula whose number was seen. If its hidden
parents all lie in the discrete part, it goes with that part, as a table of densities.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from math import inf, prod
from typing import NamedTuple

import numpy as np

from bnq.errors import QueryError, UnreliableError
from bnq.exact import Solver
from bnq.model.factors import Factor, Floats, Scope
from bnq.model.formulas.expression import Expression, FormulaError
from bnq.model.graph import ancestors, topological_order
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.instructions import Program
from bnq.model.programs.observing import UNSOLVED, Observer
from bnq.model.programs.writing import OpenDecisionError
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence
from bnq.query.reading import open_decisions
from bnq.query.what_if import require_whole_ranges

_MOST_JOINT = 1 << 14  # states of the discrete variables that are drawn together
_WIDEST_RANGE = 600.0  # between the logarithms in one table, beyond which some would underflow


class Written(NamedTuple):
    """A question as a program, with what is needed to report on its results."""

    program: Program
    log_offset: float  # the part of ln P(evidence) that is not in the program's weights
    spread: Sequence[str]  # the variables whose place within a range matters
    missing_spread: str  # why a number may be missing, if some range has no spread


class Question:
    """The findings of one question, ready to be written with any formulas."""

    observer_type = Observer

    def __init__(
        self,
        solver: Solver,
        evidence: Evidence,
        as_seen: Mapping[str, str] = {},
        eliminates: bool = True,
    ) -> None:
        """Unless it `eliminates` them, the program draws and weighs the discrete variables too."""
        self.solver, self.network, self.as_seen = solver, solver.network, as_seen
        self.evidence, self._eliminates = evidence, eliminates
        self._conditions = [term for term in evidence.terms if term.condition]
        # The program tests each condition itself, so it needs no likelihood on a condition's node.
        count = len(self.network)
        self._likelihoods = [factor for factor in evidence.likelihoods if max(factor.scope) < count]
        self._cut = {*evidence.forced, *self.network.decisions}  # the nodes cut off from parents

    @cached_property
    def _parents(self) -> list[Scope]:
        return [self.network.nodes.parents_of(node) for node in range(len(self.network))]

    @cached_property
    def _order(self) -> Sequence[int]:
        return topological_order([() if n in self._cut else p for n, p in enumerate(self._parents)])

    @cached_property
    def _discrete(self) -> set[int]:
        return self._discrete_part() if self._eliminates else set()

    @cached_property
    def _readings(self) -> dict[int, Factor]:
        """A table of log densities for each reading that can go with the discrete part."""
        # A counterfactual needs the draws of what was seen, and a table of densities has none.
        excluded = {*self._cut, *map(self.network.nodes.number, self.as_seen.values())}
        return {
            node: reading
            for node in self.evidence.numbers
            if self._discrete and node not in excluded and (reading := self._reading(node))
        }

    def written(self, formulas: Sequence[Expression], subject: str, to_simulate: bool) -> Written:
        """A program with these formulas as its outputs. `subject` stands for them in a message."""
        with explained():
            asked = [name for formula in formulas for name in formula.names()]
            observer, log_offset = self.weighed(asked, to_simulate)
            outputs = [observer.checked(observer.expression(part), subject) for part in formulas]
        require_whole_ranges(self.as_seen, observer.spread)
        return Written(
            observer.program(outputs), log_offset, list(observer.spread), observer.missing_spread
        )

    def weighed(
        self, asked: Sequence[str], to_simulate: bool = False, decides_at_random: bool = False
    ) -> tuple[Observer, float]:
        """An observer that has weighed the findings, and the rest of ln P(evidence).

        The caller may go on to ask it for the states and values of the `asked` variables.
        """
        observer = self.new_observer(to_simulate)
        if decides_at_random:
            for node in self.network.decisions:
                decision = self.network.variables[node]
                options = len(decision.states)
                observer.states[decision.name] = observer.pick(np.full(options, 1 / options))
        done, log_offset = self._draw_discrete_part(observer, asked)
        self._weigh(observer, done)
        observer.owner = ""
        return observer, log_offset

    def above_findings(self) -> list[int]:
        """The variables of the findings and their ancestors, parents first."""
        named = map(self.network.nodes.number, self._constrained_names())
        weighted = [node for factor in self._likelihoods for node in factor.scope]
        above = ancestors(self._parents, [*self.evidence.observed, *weighted, *named], self._cut)
        return [node for node in self._order if node in above]

    def on_tables(self, targets: Iterable[int]) -> tuple[Evidence, float] | None:
        """The same findings for variable elimination, with what ln P(evidence) then lacks.

        None unless the targets and all the findings lie in the discrete part or are readings of it.
        """
        findings = self._open_findings({*self._discrete, *self._readings})
        if findings or self._constrained_names() or not self._discrete.issuperset(targets):
            return None
        return self._discrete_evidence()

    def is_plainly_impossible(self) -> bool:
        """Whether the findings conflict in a way that an exact method can prove."""
        if any(not weights.any() for _, weights, _ in self._likelihoods):
            return True
        with suppress(NotExactError):
            program = self.written([], "", to_simulate=False).program
            return bool(BranchCases(program).log_evidence[0] == -inf)
        return self.solver.joint((), self._discrete_evidence()[0]).is_zero()

    def new_observer(self, to_simulate: bool) -> Observer:
        """An observer that has been given what was observed, and has weighed nothing yet."""
        observer = self.observer_type(self.network.__getitem__, to_simulate)
        observer.twins = self.as_seen
        for node, state in self.evidence.observed.items():
            variable = self.network.variables[node]
            if node in self.evidence.numbers:
                observer.give_number(variable.name, observer.number(self.evidence.numbers[node]))
            elif not variable.gives_number or node in self._cut or node in self._discrete:
                observer.give_state(variable.name, observer.number(state))
        return observer

    def _discrete_part(self) -> set[int]:
        """The variables that tables settle, given only each other and what is observed."""
        part: set[int] = set()
        observed, numbers = self.evidence.observed, self.evidence.numbers
        for node in self._order:
            variable = self.network.variables[node]
            distribution = variable.distribution
            if node in self._cut or distribution is None:
                continue
            if variable.gives_number:
                scale = variable.scale
                is_listed = scale and (node not in numbers or numbers[node] in scale.values)
                if not (variable.state_gives_value and is_listed):
                    continue
            is_tabulated = distribution.has_links and not distribution.spread
            is_tabulated &= numbers.keys().isdisjoint(
                map(self.network.nodes.number, distribution.edges)
            )
            if is_tabulated and all(p in part or p in observed for p in self._parents[node]):
                part.add(node)
        return part

    def _reading(self, node: int) -> Factor | None:
        """ln of the density of an observed formula, by the states of its discrete parents.

        It is None unless that is exact, and fits in one table.
        """
        variable, seen_numbers = self.network.variables[node], self.evidence.numbers
        if node in self._discrete or not variable.gives_number:
            return None
        parents = [(parent, self.network.variables[parent]) for parent in self._parents[node]]
        is_plain = all(
            parent_node in seen_numbers or parent_node in self._discrete or parent_node in self._cut
            for parent_node, _ in parents
        )
        scope = tuple(
            [parent_node for parent_node, _ in parents if parent_node not in self.evidence.observed]
        )
        shape = [self.network.graph.sizes[parent] for parent in scope]
        if not is_plain or not scope or prod(shape) > _MOST_JOINT or self._cut.intersection(scope):
            return None
        observer = Observer(self.network.__getitem__)
        observer.give_number(variable.name, observer.number(seen_numbers[node]))
        for parent, parent_variable in parents:
            observer.set_to_range.add(parent_variable.name)
            if parent in seen_numbers:
                observer.give_number(parent_variable.name, observer.number(seen_numbers[parent]))
            elif parent in scope:
                observer.states[parent_variable.name] = observer.input(scope.index(parent))
            else:
                observer.states[parent_variable.name] = observer.number(
                    self.evidence.observed[parent]
                )
        with suppress(NotExactError, FormulaError):
            observer.weigh_number(variable.name)
            inputs = list(np.indices(shape, float).reshape(len(shape), -1))
            cases = BranchCases(observer.program([]), inputs)
            is_possible = cases.log_evidence > -inf
            logs, atoms = cases.log_evidence[is_possible], cases.atoms[is_possible]
            # One table cannot hold probabilities beside densities, which they outweigh.
            fits_a_table = len(logs) and np.ptp(logs) < _WIDEST_RANGE and not np.ptp(atoms)
            if fits_a_table and not observer.spread:
                return Factor(scope, cases.log_evidence.reshape(shape))
        return None

    def _discrete_evidence(self) -> tuple[Evidence, float]:
        """The evidence for the discrete part, and the part of ln P(evidence) that it leaves out.

        An observed variable outside that part counts as set, so that its own table plays no role.
        """
        evidence, readings = self.evidence, self._readings.values()
        likelihoods = [
            factor for factor in self._likelihoods if self._discrete.issuperset(factor.scope)
        ]
        likelihoods += [Factor(scope, np.exp(logs - logs.max())) for scope, logs, _ in readings]
        forced = frozenset(evidence.observed.keys() - self._discrete)
        numbers = {node: value for node, value in evidence.numbers.items() if node not in forced}
        discrete = Evidence(evidence.observed, likelihoods, forced, evidence.terms, numbers)
        log_scale = sum(factor.highest() for factor in readings)
        return discrete, log_scale + discrete.log_density(self.network)

    def _constrained_names(self) -> list[str]:
        """The variables that the conditions name, and those that have bounds."""
        names = [
            name for term in self._conditions if term.condition for name in term.condition.names()
        ]
        return names + [variable.name for variable in self.network.nodes.bounded]

    def _open_findings(self, done: set[int]) -> list[int]:
        """The nodes with a finding that is still to be weighed. Setting a node is no finding."""
        weighted = [node for factor in self._likelihoods for node in factor.scope]
        return [
            node
            for node in [*self.evidence.observed, *weighted]
            if node not in done and (node not in self._cut or node in weighted)
        ]

    def _draw_discrete_part(
        self, observer: Observer, asked: Sequence[str]
    ) -> tuple[set[int], float]:
        """Draw the discrete variables that the rest needs, from their exact joint posterior.

        Returns the nodes whose findings are thereby weighed, and their part of ln P(evidence).
        There are none if it is better that the program draws each variable from its own table.
        """
        network, observed = self.network, self.evidence.observed
        done = {*self._discrete, *self._readings}
        named = [network.nodes.number(name) for name in [*asked, *self._constrained_names()]]
        named = [node for node in named if node not in self._readings]
        needed = ancestors(self._parents, named + self._open_findings(done), self._cut | done)
        border = tuple(sorted(node for node in needed & self._discrete if node not in observed))
        evidence, log_offset = self._discrete_evidence()
        has_findings = evidence.likelihoods or not self._discrete.isdisjoint(observed)
        # Elimination gains nothing if it has no finding to weigh and no variable to sum out.
        sums_nothing = all(parent in needed for node in border for parent in self._parents[node])
        is_too_large = prod(network.graph.sizes[node] for node in border) > _MOST_JOINT
        if is_too_large or (sums_nothing and not has_findings):
            return set(), 0.0
        joint = self.solver.joint(border, evidence)
        if joint.is_zero():
            observer.weigh(observer.number(-inf))
            return done, 0.0
        total = joint.total(tuple(range(len(border))))
        if border:
            if np.ptp(joint.logs()[np.isfinite(joint.logs())]) > _WIDEST_RANGE:
                return set(), 0.0
            self._give_states(observer, border, joint.over(total))
        return done, log_offset + total.log_number()

    def _give_states(self, observer: Observer, border: Scope, posterior: Floats) -> None:
        """Write one draw from the joint posterior, and read each variable's state from that."""
        cells = np.flatnonzero(posterior)
        case = observer.pick(posterior.take(cells))
        for node, states in zip(border, np.unravel_index(cells, posterior.shape)):
            name = self.network.variables[node].name
            observer.give_state(name, observer.lookup(states, case))

    def _weigh(self, observer: Observer, done: set[int]) -> None:
        """Weigh all the findings but those on the nodes that are `done`.

        A formula without noise comes first, while its parents are still free to be solved for.
        Thresholds come last, since a normal number that has bounds can no longer be conditioned.
        """
        evidence, variables = self.evidence, self.network.variables
        equations = evidence.equations(self.network)
        for term, formula, value in equations:
            observer.weigh_equation(formula, value, str(term))
        unweighed = evidence.observed.keys() - done - self._cut
        for node in sorted([n for n in self._order if n in unweighed], key=self._weighing_rank):
            self._weigh_observed(observer, node)
        observer.owner = ""
        for scope, weights, _ in self._likelihoods:
            if not done.issuperset(scope) or not self._discrete.issuperset(scope):
                observer.weigh_states(weights, [variables[node].name for node in scope])
        solved = [term for term, _, _ in equations]
        for term in self._conditions:
            if term.condition and term not in solved:
                observer.require(observer.expression(term.condition), str(term))
        for variable in self.network.nodes.bounded:
            if self.network.nodes.number(variable.name) not in self._cut:
                _require_bounds(observer, variable)

    def _weigh_observed(self, observer: Observer, node: int) -> None:
        variable = self.network.variables[node]
        observer.owner = variable.name
        if node in self.evidence.numbers:
            observer.weigh_number(variable.name)
        elif not variable.gives_number:
            observer.weigh_state(variable.name)
        else:  # Only the state of a formula was seen, so its result must lie in that.
            if node in self._discrete:  # It was given its state, which `value` would merely read.
                result = observer.formula(variable)
            else:
                result = observer.value(variable.name)
            state = observer.state_of(variable, result)
            observer.require(
                observer.apply("=", state, observer.number(self.evidence.observed[node]))
            )

    def _weighing_rank(self, node: int) -> int:
        """0 for a formula without noise, 2 for what may be a threshold, and otherwise 1."""
        variables = self.network.variables
        distribution = variables[node].distribution
        assert distribution is not None
        if node in self.evidence.numbers and distribution.formula:
            return 1 if distribution.formula.is_random else 0
        has_numbers = any(variables[parent].gives_number for parent in self._parents[node])
        return 2 if has_numbers or distribution.gives_number or distribution.spread else 1


def _require_bounds(observer: Observer, variable: Variable) -> None:
    assert variable.distribution and variable.distribution.bounds
    for operation, bound in zip((">=", "<="), variable.distribution.bounds):
        if np.isfinite(bound):
            value = observer.value(variable.name)
            observer.require(
                observer.apply(operation, value, observer.number(bound)), variable.name
            )


@contextmanager
def explained() -> Iterator[None]:
    """Turns what is wrong with a program into an error for the user."""
    try:
        yield
    except FormulaError as error:
        kind = UnreliableError if error.message.endswith(UNSOLVED) else QueryError
        raise kind(error.message) from None
    except OpenDecisionError as error:
        raise open_decisions([error.decision]) from None
