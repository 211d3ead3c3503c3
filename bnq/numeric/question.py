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
from bnq.model.programs.equations import UNSOLVED
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.instructions import Program
from bnq.model.programs.observing import Observer
from bnq.model.programs.writing import OpenDecisionError
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence
from bnq.query.reading import open_decisions
from bnq.query.what_if import require_whole_ranges

_MOST_JOINT = 1 << 14  # states of the discrete variables that are drawn together
_WIDEST_RANGE = 600.0  # between the logarithms in one table, beyond which some would underflow


class Written(NamedTuple):
    program: Program
    log_offset: float  # the part of ln P(evidence) that is not in the program's weights
    spread: Sequence[str]  # the variables whose place within a range matters
    gap: str  # why a number may be missing, if some range has no spread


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
        """Without `eliminates`, the program itself draws and weighs the discrete variables too."""
        self.solver, self.network, self.as_seen = solver, solver.network, as_seen
        network, count = self.network, len(solver.network)
        self.evidence, self._eliminates = evidence, eliminates
        self._conditions = [term for term in evidence.terms if term.condition]
        self._weights = [factor for factor in evidence.likelihoods if max(factor.scope) < count]
        self._cut = {*evidence.forced, *network.decisions}  # These are cut off from their parents.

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
        # A counterfactual needs the draws of what was seen, and a table of densities has none.
        apart = {*self._cut, *map(self.network.nodes.number, self.as_seen.values())}
        return {
            node: reading
            for node in self.evidence.numbers
            if self._discrete and node not in apart and (reading := self._reading(node))
        }

    def written(self, formulas: Sequence[Expression], subject: str, to_simulate: bool) -> Written:
        """`subject` stands for the formulas in a message."""
        with explained():
            asked = [name for formula in formulas for name in formula.names()]
            observer, log_offset = self.weighed(asked, to_simulate)
            outputs = [observer.checked(observer.expression(part), subject) for part in formulas]
        require_whole_ranges(self.as_seen, observer.spread)
        return Written(observer.program(outputs), log_offset, list(observer.spread), observer.gap)

    def weighed(
        self, asked: Sequence[str], to_simulate: bool = False, decides_at_random: bool = False
    ) -> tuple[Observer, float]:
        """An observer that has weighed the findings, and the rest of ln P(evidence).

        The caller may go on to ask it for the states and values of the `asked` variables.
        """
        observer = self.new_observer(to_simulate)
        for node in self.network.decisions if decides_at_random else ():
            decision = self.network.variables[node]
            options = len(decision.states)
            observer.states[decision.name] = observer.pick(np.full(options, 1 / options))
        done, log_offset = self._draw_discrete_part(observer, asked)
        self._weigh(observer, done)
        observer.owner = ""
        return observer, log_offset

    def above_findings(self) -> list[int]:
        """The variables of the findings and their ancestors, parents first."""
        named = map(self.network.nodes.number, self._named())
        weighted = [node for factor in self._weights for node in factor.scope]
        above = ancestors(self._parents, [*self.evidence.observed, *weighted, *named], self._cut)
        return [node for node in self._order if node in above]

    def on_tables(self, targets: Iterable[int]) -> tuple[Evidence, float] | None:
        """The same findings for variable elimination, with what ln P(evidence) then lacks.

        None unless the targets and all the findings lie in the discrete part or are readings of it.
        """
        findings = self._open_findings({*self._discrete, *self._readings})
        if findings or self._named() or not self._discrete.issuperset(targets):
            return None
        return self._discrete_evidence()

    def is_plainly_impossible(self) -> bool:
        """Whether the findings conflict in a way that an exact method can prove."""
        if any(not weights.any() for _, weights, _ in self._weights):
            return True
        with suppress(NotExactError):
            return bool(BranchCases(self.written([], "", False).program).log_evidence[0] == -inf)
        return self.solver.joint((), self._discrete_evidence()[0]).is_zero()

    def new_observer(self, to_simulate: bool) -> Observer:
        """One that has been given what was observed, and has weighed nothing yet."""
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
        """ln of the density of an observed formula, by the states of its discrete parents."""
        variable, known = self.network.variables[node], self.evidence.numbers
        if node in self._discrete or not variable.gives_number:
            return None
        parents = [(parent, self.network.variables[parent]) for parent in self._parents[node]]
        is_plain = all(p in known or p in self._discrete or p in self._cut for p, _ in parents)
        scope = tuple([p for p, _ in parents if p not in self.evidence.observed])
        shape = [self.network.graph.sizes[parent] for parent in scope]
        if not is_plain or not scope or prod(shape) > _MOST_JOINT or self._cut.intersection(scope):
            return None
        observer = Observer(self.network.__getitem__)
        observer.give_number(variable.name, observer.number(known[node]))
        for parent, above in parents:
            observer.set_to_range.add(above.name)
            if parent in known:
                observer.give_number(above.name, observer.number(known[parent]))
            elif parent in scope:
                observer.states[above.name] = observer.input(scope.index(parent))
            else:
                observer.states[above.name] = observer.number(self.evidence.observed[parent])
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
        """What lies outside the discrete part and is observed counts there as set."""
        evidence, readings = self.evidence, self._readings.values()
        likelihoods = [
            factor for factor in self._weights if self._discrete.issuperset(factor.scope)
        ]
        likelihoods += [Factor(scope, np.exp(logs - logs.max())) for scope, logs, _ in readings]
        forced = frozenset(evidence.observed.keys() - self._discrete)
        numbers = {node: value for node, value in evidence.numbers.items() if node not in forced}
        discrete = Evidence(evidence.observed, likelihoods, forced, evidence.terms, numbers)
        log_scale = sum(factor.highest() for factor in readings)
        return discrete, log_scale + discrete.log_density(self.network)

    def _named(self) -> list[str]:
        """The variables of the conditions, and those that have bounds."""
        names = [
            name for term in self._conditions if term.condition for name in term.condition.names()
        ]
        return names + [variable.name for variable in self.network.nodes.bounded]

    def _open_findings(self, done: set[int]) -> list[int]:
        weighted = [node for factor in self._weights for node in factor.scope]
        return [
            n
            for n in [*self.evidence.observed, *weighted]
            if n not in done and (n not in self._cut or n in weighted)
        ]

    def _draw_discrete_part(
        self, observer: Observer, asked: Sequence[str]
    ) -> tuple[set[int], float]:
        """Gives the nodes whose findings are thereby weighed, and their part of ln P(evidence)."""
        network, observed = self.network, self.evidence.observed
        done = {*self._discrete, *self._readings}
        named = [network.nodes.number(name) for name in [*asked, *self._named()]]
        named = [node for node in named if node not in self._readings]
        needed = ancestors(self._parents, named + self._open_findings(done), self._cut | done)
        border = tuple(sorted(node for node in needed & self._discrete if node not in observed))
        evidence, log_offset = self._discrete_evidence()
        has_findings = evidence.likelihoods or not self._discrete.isdisjoint(observed)
        is_whole = all(parent in needed for node in border for parent in self._parents[node])
        if prod(network.graph.sizes[node] for node in border) > _MOST_JOINT or (
            is_whole and not has_findings
        ):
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
        cells = np.flatnonzero(posterior)
        case = observer.pick(posterior.take(cells))
        for node, states in zip(border, np.unravel_index(cells, posterior.shape)):
            name = self.network.variables[node].name
            observer.give_state(name, observer.lookup(states, case))

    def _weigh(self, observer: Observer, done: set[int]) -> None:
        """A formula without noise comes first, while its parents are still free to be solved for.

        Thresholds come last, since a normal number that has bounds can no longer be conditioned.
        """
        evidence, variables = self.evidence, self.network.variables
        observed = [
            n
            for n in self._order
            if n in evidence.observed and n not in done and n not in self._cut
        ]
        equations = evidence.equations(self.network)
        for term, formula, value in equations:
            observer.weigh_equation(formula, value, str(term))
        for node in sorted(observed, key=self._turn):
            name = observer.owner = variables[node].name
            if node in evidence.numbers:
                observer.weigh_number(name)
            elif not variables[node].gives_number:
                observer.weigh_state(name)
            else:
                state = observer.state_of(
                    variables[node],
                    observer.formula(variables[node])
                    if node in self._discrete
                    else observer.value(name),
                )
                observer.require(
                    observer.apply("=", state, observer.number(evidence.observed[node]))
                )
        observer.owner = ""
        for scope, weights, _ in self._weights:
            if not done.issuperset(scope) or not self._discrete.issuperset(scope):
                observer.weigh_states(weights, [variables[node].name for node in scope])
        solved = [term for term, _, _ in equations]
        for term in self._conditions:
            if term.condition and term not in solved:
                observer.require(observer.expression(term.condition), str(term))
        for variable in self.network.nodes.bounded:
            if self.network.nodes.number(variable.name) not in self._cut:
                _require_bounds(observer, variable)

    def _turn(self, node: int) -> int:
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
