"""Arithmetic on factors that hold logarithms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bnq.exact import FactorProduct
from bnq.model.factors import Factor, Floats, Scope, log

Sizes = Sequence[int] | Mapping[int, int]

_FEW_ENTRIES = 256  # up to which one call of `logaddexp` beats several quicker passes


def state_type(states: int) -> type[np.integer[Any]]:
    """The narrowest signed type, which Arrow takes as it is and in which -1 can mean undecided."""
    if states <= 1 << 7:
        return np.int8
    return np.int16 if states <= 1 << 15 else np.int32


def log_factors(problem: FactorProduct) -> list[Factor]:
    """The problem as one factor for each set of nodes. The first is the constant."""
    factors = map(Factor, problem.shape.scopes, map(log, problem.tables))
    return merged([Factor((), np.array(problem.log_constant())), *factors])


def merged(factors: Iterable[Factor]) -> list[Factor]:
    """The factors, with those over the same nodes multiplied together."""
    by_nodes: dict[frozenset[int], Factor] = {}
    for factor in factors:
        nodes = frozenset(factor.scope)
        if nodes in by_nodes:
            scope, logs, _ = by_nodes[nodes]
            factor = Factor(scope, logs + factor.arranged(scope).table)
        by_nodes[nodes] = factor
    return list(by_nodes.values())


def product(factors: Sequence[Factor], scope: Scope) -> Floats:
    """A new table over `scope`. Each factor's axes must already be in its order."""
    total: Floats | None = None
    for factor_scope, logs, _ in sorted(factors, key=lambda factor: factor.table.size):
        lengths = dict(zip(factor_scope, logs.shape))
        logs = logs.reshape([lengths.get(node, 1) for node in scope])
        total = logs if total is None else total + logs
    assert total is not None
    return total.copy() if len(factors) == 1 else total


def exponentiate(logs: Floats, axis: int | Scope = 0) -> Floats:
    """Turn `logs` in place into weights whose largest along `axis` is 1. Returns that scale."""
    top: Floats = logs.max(axis, keepdims=True)
    top[top == -np.inf] = 0
    logs -= top
    np.exp(logs, logs)
    return top


def log_total(logs: Floats, axis: int | Scope = 0) -> Floats:
    """The logarithm of the sum along `axis`, which stays with length 1. Overwrites `logs`."""
    if logs.size <= _FEW_ENTRIES:
        total: Floats = np.logaddexp.reduce(logs, axis, keepdims=True)
        return total
    total = exponentiate(logs, axis)
    total += log(logs.sum(axis, keepdims=True))
    return total
