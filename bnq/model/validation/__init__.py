"""What makes the parts of a network valid.

The checks go on after a fault, so that a user sees all the faults of a file at once. `structure`
checks the names and the arrows, `rules` compiles the gates and formulas, and `arrays` checks the
shapes and the numbers. They share one `Check`, which holds the parts and the faults so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from bnq.model.factors import Floats
from bnq.model.validation.arrays import ArrayCheck
from bnq.model.validation.faults import Fault, hint, row_label, row_states
from bnq.model.validation.rules import compile_rules
from bnq.model.validation.structure import Check
from bnq.model.variables import Potential, Utility, Variable

__all__ = ["Check", "Fault", "Validated", "hint", "row_label", "row_states", "validate"]


class Validated(NamedTuple):
    """A network's own copy of its parts, of use only if every fault is a warning."""

    variables: tuple[Variable, ...]
    utilities: tuple[Utility, ...]
    potentials: tuple[Potential, ...] | None
    numbers: dict[str, int]  # each variable's position
    faults: list[Fault]


def validate(
    variables: Sequence[Variable],
    utilities: Sequence[Utility] = (),
    potentials: Sequence[Potential] | None = None,
    *,
    weights: bool = False,
    unread: Iterable[int] = (),
    check_order: Callable[[Check], None] | None = None,
) -> Validated:
    """Find every fault. With `weights`, rows may have any positive sum.

    The owners in `unread` are known to have no numbers, so only their structure is checked.
    `check_order` looks for cycles, and for what else the order of the parts forbids.
    """
    check = Check(variables, utilities, potentials, unread)
    check.names()
    check.arrows()
    (check_order or Check.cycles)(check)
    compile_rules(check)
    arrays = ArrayCheck(check)
    arrays.shapes()
    tables = arrays.normalised_tables(weights)
    payoffs = arrays.copied_payoffs()
    if check.unread or not all(fault.is_warning for fault in check.faults):
        return Validated((), (), None, check.index, check.faults)
    return _with_arrays(check, tables, payoffs)


def _with_arrays(check: Check, tables: list[Floats], payoffs: list[Floats]) -> Validated:
    """The parts, with read-only copies in place of arrays that the caller could still change."""
    next_tables, next_payoffs = iter(tables), iter(payoffs)
    variables = tuple([variable.with_rows(next_tables) for variable in check.variables])
    utilities = [
        utility if utility.values is None else utility._replace(values=next(next_payoffs))
        for utility in check.utilities
    ]
    potentials = None
    if check.potentials is not None:
        potentials = tuple(
            [Potential(tuple(factor.variables), next(next_payoffs)) for factor in check.potentials]
        )
    return Validated(variables, tuple(utilities), potentials, check.index, check.faults)
