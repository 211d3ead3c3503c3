"""Tables in place of the formulas, gates and noisy-MAX that a format cannot hold."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod

import numpy as np

from bnq.attachments import ATTACHED
from bnq.errors import FileError, listing, note
from bnq.formats.limits import MAX_EXPANDED, MAX_PARENTS
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.variables import Utility, Variable
from bnq.temporal.template import base_of, lag_of
from bnq.text import printable

_MOST_ESTIMATED_ROWS = 1 << 15

_Part = Variable | Utility


def as_tables(
    network: Network, format: str, fits: Callable[[Variable], bool] = lambda _: False
) -> tuple[list[Variable], list[Utility]]:
    """The variables and utilities, each with a full table unless the format `fits` it."""
    unfit = [
        v
        for v in network.variables
        if v.table is None and v.distribution and not fits(v) and not _is_earlier_number(v)
    ]
    with_rules = [utility for utility in network.utilities if utility.rule]
    if not unfit and not with_rules:
        return list(network.variables), list(network.utilities)
    by_name = {variable.name: variable for variable in network.variables}
    inexact: list[_Part] = [v for v in unfit if v.distribution and not v.distribution.has_links]
    inexact += [utility for utility in with_rules if not utility.payoffs()]
    _require_no_bounds(unfit, format)
    by_name |= _with_new_ranges([*unfit, *inexact], by_name, format)
    unfit = [by_name[variable.name] for variable in unfit]
    inexact = [by_name[part.name] if isinstance(part, Variable) else part for part in inexact]
    tables = _exact_tables(unfit, by_name, format) | _estimated_tables(inexact, by_name, format)
    if unfit:
        note(f"{_reason(unfit, format)}, so full tables were written for {_names(unfit)}.")
    if with_rules:
        note(f"{format} got a table in place of the rule of {_names(with_rules)}.")
    _note_lost_values(unfit, inexact, with_rules, by_name, format)
    variables = [v.with_table(tables[v.name]) if v.name in tables else v for v in by_name.values()]
    utilities = [
        utility._replace(values=tables[utility.name]) if utility.name in tables else utility
        for utility in network.utilities
    ]
    return variables, [
        Utility(f"{utility.name} part {number}", *term)
        if utility.terms
        else utility._replace(rule=None)
        for utility in utilities
        for number, term in enumerate(utility.payoffs(), 1)
    ]


def _is_earlier_number(variable: Variable) -> bool:
    """Whether it is a formula's value at an earlier step, which is only a parent and in no file."""
    rule = variable.distribution
    return rule is not None and rule.gives_number and rule.formula is None


def _names(parts: Sequence[_Part]) -> str:
    return printable(listing(dict.fromkeys(part.name for part in parts)))


def _reason(unfit: Sequence[Variable], format: str) -> str:
    kinds = sorted({v.distribution.title for v in unfit if v.distribution})
    return f"{format} cannot hold this {' or '.join(kinds)}"


def _require_no_bounds(variables: Sequence[Variable], format: str) -> None:
    if bounded := [v for v in variables if v.distribution and v.distribution.bounds]:
        raise FileError(
            f"{format} cannot hold the `bounds` of {_names(bounded)}, which rule out whole cases. "
            "Write yaml, or remove them."
        )


def _with_new_ranges(
    parts: Sequence[_Part], by_name: Mapping[str, Variable], format: str
) -> dict[str, Variable]:
    """The numbers without states among these and their parents, with ranges that suit them."""
    tabulated = [part.name for part in parts if isinstance(part, Variable)]
    needed = tabulated + [parent for part in parts for parent in part.parents]
    stateless = [name for name in dict.fromkeys(needed) if not by_name[name].states]
    if not stateless:
        return {}
    names = printable(listing(dict.fromkeys(map(base_of, stateless))))
    if any(lag_of(name)[1] for name in by_name):
        raise FileError(
            f"{format} can hold this network only with tables, which need states for {names}. "
            f"Give `ranges` to {names}, or write yaml."
        )
    estimator, drawable = ATTACHED.estimated_tables(), partial(_drawable, by_name, format)
    # A parent that stays an equation can have only intervals.
    ranged = {
        name: estimator.with_ranges(by_name[name], drawable, name in tabulated)
        for name in stateless
    }
    note(f"{format} needs states, so {names} got ranges. Give `ranges` to choose your own.")
    return ranged


def _exact_tables(
    unfit: Sequence[Variable], by_name: Mapping[str, Variable], format: str
) -> dict[str, Floats]:
    shapes = [[len(by_name[name].states) for name in (*v.parents, v.name)] for v in unfit]
    refusal = f"{_reason(unfit, format)}, and full tables for {_names(unfit)} would have"
    if any(len(shape) > MAX_PARENTS for shape in shapes) or sum(map(prod, shapes)) > MAX_EXPANDED:
        raise FileError(f"{refusal} more than {MAX_EXPANDED:,} numbers. Write yaml.")
    try:
        with np.errstate(under="raise"):
            return {
                variable.name: variable.distribution.as_table(shape[:-1])
                for variable, shape in zip(unfit, shapes)
                if variable.distribution and variable.distribution.has_links
            }
    except FloatingPointError:
        raise FileError(f"{refusal} numbers too small for a float. Write yaml.") from None


def _estimated_tables(
    parts: Sequence[_Part], by_name: Mapping[str, Variable], format: str
) -> dict[str, Floats]:
    """A table by Monte Carlo for each part whose formula no table holds exactly."""
    if not parts:
        return {}
    rows = [prod(len(by_name[parent].states) for parent in part.parents) for part in parts]
    if large := [part for part, count in zip(parts, rows) if count > _MOST_ESTIMATED_ROWS]:
        raise FileError(
            f"{format} needs a table for {_names(large)}, and bnq estimates none of more than "
            f"{_MOST_ESTIMATED_ROWS:,} rows. Give the parents fewer ranges, or write yaml."
        )

    drawable = partial(_drawable, by_name, format)
    estimator = ATTACHED.estimated_tables()
    tables = {part.name: estimator.estimated_table(part, drawable) for part in parts}
    draws = estimator.draws_per_row(max(rows))
    note(
        f"No table holds {_names(parts)} exactly, so each row was estimated from at least "
        f"{draws:,} draws. Outcomes too rare for those were left out."
    )
    return tables


def _drawable(by_name: Mapping[str, Variable], format: str, name: str) -> Variable:
    """The variable as a distribution to draw parents from.

    A decision or an earlier step has none, so each of its states is taken to be as likely.
    """
    variable = by_name[name]
    if not (variable.is_decision or lag_of(name)[1]):
        return variable
    size = len(variable.states)
    if lag_of(name)[1] and not np.isfinite(variable.scale.ranges if variable.scale else 0).all():
        raise FileError(
            f"{format} needs tables, and the numbers of {printable(base_of(name))} within its "
            "open ranges differ from step to step.",
            "Write yaml, or unroll the network with {steps}.",
        )
    return variable._replace(parents=()).with_table(np.full(size, 1 / size))


def _note_lost_values(
    unfit: Sequence[Variable],
    inexact: Sequence[_Part],
    with_rules: Sequence[Utility],
    by_name: Mapping[str, Variable],
    format: str,
) -> None:
    """Tell of each number that the tables know only by its range."""
    rules = [*[v.distribution for v in unfit], *[utility.rule for utility in with_rules]]
    names = [v.name for v in unfit if v.gives_number and not v.state_gives_value]
    names += [name for rule in rules if rule for name in rule.spread]
    names += [p for part in inexact for p in part.parents if not by_name[p].state_gives_value]
    if names:
        listed = printable(listing(dict.fromkeys(map(base_of, names))))
        note(
            f"In {format}, children and means see only the range of {listed}, and no longer the "
            "number, so answers change. Write yaml to keep them."
        )
