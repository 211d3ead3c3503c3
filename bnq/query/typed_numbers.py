"""What a number means where a query gives one in place of a state, as in `X=3` or `X in {1, 2}`.

It may be that very number, which no set of states can say, so the term becomes a condition. Or it
may only pick the range that holds it, and then the answer's heading must name that range.
"""

from __future__ import annotations

from bnq.errors import QueryError
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.model.network import Network
from bnq.model.scales import number_in
from bnq.query.notation import Term

_FINDING_OPERATORS = ("=", "!=", "in")


def with_number_conditions(network: Network, findings: list[Term]) -> list[Term]:
    """The findings, with a condition in place of each `X!=3` or `X in {1, 2}` about numbers."""
    return [_as_condition(term) if _needs_condition(network, term) else term for term in findings]


def with_ranges_named(network: Network, findings: list[Term]) -> list[Term]:
    """The findings, with each number that stands for a range replaced by that range's name."""
    # After the bar, `X=3` always gives the number itself.
    return [term if term.operator == "=" else _by_range(network, term) for term in findings]


def as_event(network: Network, term: Term) -> Term:
    """A term before the bar. There a number is an event only if it can have a probability."""
    if term.operator in _FINDING_OPERATORS:
        variable = network[term.variable]
        if not variable.states and variable.nature == "smooth":
            raise QueryError(
                f"{variable.name} is continuous, so no one number has a probability. Ask for an "
                f"interval, as in P(4 < {Term(variable.name)} < 5)."
            )
        if _means_number(network, term):
            term = _as_condition(term)
    return _by_range(network, term)


def _needs_condition(network: Network, term: Term) -> bool:
    if term.operator not in ("!=", "in") or not _means_number(network, term):
        return False
    # A learnt variable whose cases were whole has no chance for a fraction, but has its range.
    variable = network[term.variable]
    is_learnt = variable.scale and variable.scale.is_learnt and not variable.gives_number
    return not (is_learnt and any((number_in(variable, typed) or 0) % 1 for typed in term.states))


def _means_number(network: Network, term: Term) -> bool:
    variable = network.nodes.meant_by(term.variable)
    return variable is not None and any(
        variable.number_meant(typed) is not None for typed in term.states
    )


def _as_condition(term: Term) -> Term:
    return Term(str(term), "holds", position=term.position, condition=term.as_finding())


def _by_range(network: Network, term: Term) -> Term:
    """The term, with the name of a range in place of each number that stands for one."""
    if term.condition:
        condition = _condition_by_range(network, term.condition)
        if condition == term.condition:
            return term
        return term._replace(variable=written(condition), condition=condition)
    if term.operator not in _FINDING_OPERATORS:
        return term
    variable = network.nodes.meant_by(term.variable)
    if not (variable and variable.scale and variable.scale.ranges) or _means_number(network, term):
        return term
    node, names = network.nodes.number(variable.name), []
    for typed in term.states:
        is_number = number_in(variable, typed) is not None
        names.append(variable.states[network.nodes.state(node, typed)] if is_number else typed)
    return term._replace(states=tuple(names))


def _condition_by_range(network: Network, condition: Expression) -> Expression:
    if condition.operation == "finding":
        return _by_range(network, Term(*condition.value)).as_finding(condition.position)
    return condition.with_arguments(
        _condition_by_range(network, part) for part in condition.arguments
    )
