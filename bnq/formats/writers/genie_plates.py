"""A network over time in GeNIe's way: a table for step 0, and one for each order of its arcs."""

from __future__ import annotations

from collections.abc import Mapping

from bnq.errors import FileError, note
from bnq.model.factors import Factor, Floats, added
from bnq.model.network import Network
from bnq.model.variables import Utility, Variable
from bnq.temporal.template import Part, lag_of, lagged, version_at


def by_order(part: Part, sizes: Mapping[str, int]) -> dict[int, Part]:
    """A version of the part for each order of its arcs, where an arc's order is its lag.

    Each version's table spans the parents of the same step, and then all lags up to that order.
    """
    versions = (part, *part.timing.start)
    lags: dict[str, int] = {
        parent: lag_of(parent)[1] for version in versions for parent in version.parents
    }
    orders = sorted({0, *lags.values()})
    if any(
        step not in orders and _version(part, step) is not _version(part, step - 1)
        for step in range(1, len(part.timing.start) + 1)
    ):
        raise FileError(
            f"XDSL cannot hold the `start` of {part.name}.",
            "Write yaml, or unroll it with {steps}.",
        )
    if len(orders) > 2:
        note(
            f"{part.name} has arcs of several orders, written lowest first. Check its table in "
            "GeNIe."
        )
    widened: dict[int, Part] = {}
    for order in orders:
        parents = sorted([parent for parent in lags if lags[parent] <= order], key=lags.__getitem__)
        table = _table_over(_version(part, order), parents, sizes)
        version = part._replace(parents=tuple(parents))
        if isinstance(version, Utility):
            widened[order] = version._replace(values=table)
        else:
            widened[order] = version if table is None else version.with_table(table)
    return widened


def _table_over(version: Part, parents: list[str], sizes: Mapping[str, int]) -> Floats | None:
    """The version's table, repeated along each of the `parents` that it does not depend on."""
    table = version.values if isinstance(version, Utility) else version.table
    if table is None:
        return None
    shape = [sizes[lag_of(parent)[0]] for parent in parents]
    scope = list(map(parents.index, version.parents))
    if isinstance(version, Variable):  # The last axis is for its states.
        scope.append(len(shape))
        shape.append(table.shape[-1])
    return added([Factor(tuple(scope), table)], range(len(shape)), shape)


def with_order_of_decisions(variables: list[Variable], network: Network) -> list[Variable]:
    """Other tools need an arrow from each step's last decision to the next step's first."""
    in_each_step = [
        v.name for v in variables if v.is_decision and not (v.timing.static or v.timing.terminal)
    ]
    if network.ordered_by_arrows or not in_each_step:
        return variables
    last = lagged(in_each_step[-1], 1)
    return [
        v._replace(parents=(*v.parents, last))
        if v.name == in_each_step[0] and last not in v.parents
        else v
        for v in variables
    ]


def _version(part: Part, step: int) -> Part:
    """The definition that the part has at this step: one of its starts, or itself."""
    version = version_at(part, step)
    return part if version is None else part.timing.start[version]
