"""Findings, resolved against a network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import fsum, isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bnq.errors import QueryError
from bnq.model.factors import Factor, Floats, indicator
from bnq.model.formulas.expression import LOGIC, Expression, nature_of
from bnq.model.names import Names
from bnq.model.network import Network, require_direction
from bnq.model.scales import Scale, find_state, named_points, number_in, spelt
from bnq.model.variables import Variable
from bnq.query.notation import Term
from bnq.query.parser import NotationError, Parser, Vocabulary

# Text in the notation, a mapping such as {"BP": "LOW"}, or a list of any of these.
Given = str | Mapping[str, Any] | Sequence[Any] | None


class Evidence(NamedTuple):
    """What is known. A node may be observed and have likelihoods too; all of them multiply."""

    observed: dict[int, int]  # node to state, from X=x and do(X=x)
    likelihoods: list[Factor]  # from X!=x, X in {...} and X ~ {...}, or over several nodes
    forced: frozenset[int]  # observed nodes whose own tables do not count: do(), and decisions
    terms: list[Term]  # the findings, spelt as the network spells them
    numbers: Mapping[int, float] = {}  # the values of observed nodes that were given one

    def __str__(self) -> str:
        return ", ".join(map(str, self.terms))

    @property
    def intervenes(self) -> bool:
        """Whether it holds a do() or a had()."""
        return any(term.operator in INTERVENTIONS for term in self.terms)

    def nodes(self) -> list[int]:
        """The nodes that are observed or have a likelihood."""
        return [*self.observed, *[node for factor in self.likelihoods for node in factor.scope]]

    def log_density(self, network: Network) -> float:
        """What the numbers add to ln P(evidence), for variables whose tables give only a range."""
        return fsum(
            float(scale.log_density(self.observed[node], number))
            for node, number in self.numbers.items()
            if node not in self.forced and (scale := network.variables[node].scale) and scale.ranges
        )

    def equations(self, network: Network) -> list[tuple[Term, Expression, float]]:
        """The findings such as `X + Y = 3`, which give a formula that is not discrete a value."""
        equations = []
        for term in self.terms:
            if term.condition and term.condition.operation == "=":
                formula, value = sorted(term.condition.arguments, key=lambda side: side.is_constant)
                if value.is_constant and _is_continuous(network, formula):
                    equations.append((term, formula, value.value))
        return equations

    def continuous_equalities(self, network: Network) -> list[Term]:
        """The conditions that ask anywhere for a continuous number to equal something exactly.

        They include the `equations`, and such as `X = Y` and `X=1 or X=2`.
        """
        return [
            term
            for term in self.terms
            if term.condition and _asks_for_equality(network, term.condition)
        ]

    def times(self, *factors: Factor) -> Evidence:
        """The same evidence with further likelihoods."""
        return self._replace(likelihoods=[*self.likelihoods, *factors])

    def with_axes(self, nodes: Iterable[int], sizes: Sequence[int]) -> Evidence:
        """The same, with what is observed of these nodes as likelihoods. They keep their axes."""
        observed = dict(self.observed)
        kept = [indicator(n, observed.pop(n), sizes[n]) for n in nodes if n in observed]
        return self._replace(observed=observed).times(*kept)


_EMPTY_VALUES = ("nan", "NaN", "<NA>", "NaT")  # as floats, decimals and pandas print them
_ONE_STATE_OPERATORS = ("=", "do", "had")
INTERVENTIONS = ("do", "do~", "had")
NO_EVIDENCE = Evidence({}, [], frozenset(), [])


def _is_continuous(network: Network, formula: Expression) -> bool:
    """Whether its values have a density, at least in part."""
    return nature_of(formula, lambda name: network[name].nature) != "discrete"


def _asks_for_equality(network: Network, condition: Expression, is_negated: bool = False) -> bool:
    operation, arguments, value, _ = condition
    if operation in LOGIC:
        parts_negated = is_negated != (operation == "not")
        return any(_asks_for_equality(network, part, parts_negated) for part in arguments)
    if operation == "finding":
        name, operator, _ = value
        # A variable with ranges takes a number for the range that holds it.
        is_number = not network[name].states and network[name].nature != "discrete"
        return is_number and (operator == "!=") == is_negated
    is_equality = operation == ("!=" if is_negated else "=")
    return is_equality and any(_is_continuous(network, side) for side in arguments)


def vocabulary(network: Network) -> Vocabulary:
    """What the names in a question about this network stand for."""
    values = {name: parameter.value for name, parameter in network.parameters.items()}
    return Vocabulary(network.nodes.meant_by, network.nodes.no_such_variable, (), values)


def given_terms(network: Network, given: Given) -> list[Term]:
    """The terms of evidence in any of the forms that a user may give it in."""
    if given is None:
        return []
    if isinstance(given, (dict, Mapping)):
        terms = [_mapped_term(network, str(name), value) for name, value in given.items()]
        return [term for term in terms if term]
    if isinstance(given, str):
        # A position would point into the wrong text once the terms have joined a query's own.
        return [term._replace(position=0) for term in Parser(given, vocabulary(network)).terms()]
    if isinstance(given, Term):
        return [given]
    if isinstance(given, list | tuple):
        return [term for part in given for term in given_terms(network, part)]
    raise QueryError(f'Evidence is text such as "X=x" or a mapping, not {type(given).__name__}.')


def _mapped_term(network: Network, name: str, value: object) -> Term | None:
    """The finding for one item of a mapping.

    It is None for an empty value, as in a row of a data frame. The name must be right even so.
    """
    if isinstance(value, str):
        return Term(name, "=", (value,))
    if isinstance(value, float) and isfinite(value) and not network.nodes.variable(name).states:
        return Term(name, "=", (spelt(value),))
    if isinstance(value, list | tuple | set | frozenset):
        return Term(name, "in", tuple(map(str, value)))
    if isinstance(value, Mapping):
        if not all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in value.values()):
            raise QueryError(f"The weights for {name} must be finite numbers, 0 or more.")
        return Term(name, "~", tuple(map(str, value)), tuple(map(float, value.values())))
    names, text = Names(network.nodes.variable(name).states), str(value)
    if value is None or text in _EMPTY_VALUES:
        return None
    if isinstance(value, float) and names.find(text) is None:
        text = spelt(value)
    return Term(name, "=", (names.truth(text) or text,))


def resolve(network: Network, terms: Iterable[Term], text: str = "") -> Evidence:
    """Look the names up. An error points into `text` if the term was read from there.

    The network must have been extended by the conditions, and changed by do(X ~ {...}) and had().
    """
    observed: dict[int, int] = {}
    likelihoods: list[Factor] = []
    forced: dict[int, int] = {}
    numbers: dict[int, float] = {}
    findings = []
    for term in terms:
        if term.operator == "holds":
            node = network.nodes.extension.conditions[term.about or term.variable]
            likelihoods.append(indicator(node, 1, 2))
            findings.append(term)
            continue
        try:
            node, states, number = _look_up(network, term)
        except QueryError as error:
            raise located(error, term, text) from None
        variable = network.variables[node]
        if number is not None and numbers.setdefault(node, number) != number:
            if term.operator != "=":
                raise QueryError(f"{term.variable} can be set to only one number.")
            # Two different numbers were seen, which makes the evidence impossible.
            likelihoods.append(Factor((node,), np.zeros(len(variable.states) or 1)))
        term = _respelt(term, variable, states, number)
        findings.append(term)
        if term.operator == "do~":  # The network's table already says it.
            continue
        is_one_state = term.operator in _ONE_STATE_OPERATORS
        if term.operator in ("do", "had") or variable.is_decision:
            require_direction(network, "had()" if term.operator == "had" else "do()")
            if not is_one_state or forced.setdefault(node, states[0]) != states[0]:
                raise QueryError(f"{term.variable} can be set to only one state, as in X=x.")
        # A second, different state for a node becomes a likelihood that rules the first one out.
        if not is_one_state or observed.setdefault(node, states[0]) != states[0]:
            likelihoods.append(Factor((node,), _likelihood(term, states, len(variable.states))))
    return Evidence(observed, likelihoods, frozenset(forced), findings, numbers)


def _respelt(term: Term, variable: Variable, states: list[int], number: float | None) -> Term:
    """The term, with its names and its number spelt as the network spells them."""
    scale = variable.scale
    if number is not None and scale is not None and number not in scale.values:
        names: tuple[str, ...] = (scale.spelt(number),)
    else:
        names = tuple([variable.states[state] for state in states])
    if names == term.states and variable.name == term.variable:
        return term
    return term._replace(variable=term.variable if term.about else variable.name, states=names)


def located(error: QueryError, term: Term, text: str) -> QueryError:
    """The error with a caret under the term, if the term was read from `text`."""
    return NotationError(error.cause, text, term.position) if text and term.position else error


def _look_up(network: Network, term: Term) -> tuple[int, list[int], float | None]:
    """The node, the states that the term names, and its number if it gives one."""
    if term.operator == "*":
        raise QueryError("* stands alone before the bar, as in P(* | X=x).")
    node = network.nodes.number(term.about or term.variable)
    variable = network.variables[node]
    if not term.operator:
        example = Term(term.variable, "=", variable.states[:1] or ("5",))
        raise QueryError(f"A finding needs a state, as in {example}.")
    if (
        variable.scale
        and term.operator in _ONE_STATE_OPERATORS
        and (seen := _seen_number(variable, term.states[0]))
    ):
        return node, [seen[0]], seen[1]
    states = [network.nodes.state(node, state) for state in term.states]
    if term.weights and len(set(states)) < len(states):
        raise QueryError(f"A state of {term.variable} has two weights. Keep one.")
    return node, states, None


def _seen_number(variable: Variable, typed: str) -> tuple[int, float] | None:
    """The state and the value that a finding gives, or None if it says no more than a state."""
    scale, number = variable.scale, number_in(variable, typed)
    assert scale is not None
    if number is None and typed in variable.states:
        number = named_points(variable).get(typed)
    if variable.gives_number:
        return _seen_result(variable, scale, typed, number)
    if number is None or not scale.ranges or (state := find_state(variable, typed)) is None:
        return None
    if scale.is_whole and number % 1:
        if scale.is_learnt:  # Its cases were whole, but a new one need not be.
            return None
        raise QueryError(f"{variable.name} is a whole number, and {typed} is not. Correct it.")
    return state, number


def _seen_result(
    variable: Variable, scale: Scale, typed: str, number: float | None
) -> tuple[int, float] | None:
    """The same for a formula, whose number counts as the nearest state if it lies in none."""
    if number is None:
        is_count = scale.values and variable.nature == "discrete"
        state = find_state(variable, typed) if is_count else None
        return None if state is None else (state, scale.values[state])
    if not variable.states:
        return 0, number
    cuts, states, _ = scale.cells()
    return int(states[cuts.searchsorted(number, "right")]), number


def _likelihood(term: Term, states: list[int], size: int) -> Floats:
    weights = np.zeros(size)
    weights[states] = term.weights if term.operator == "~" else 1
    return 1 - weights if term.operator == "!=" else weights
