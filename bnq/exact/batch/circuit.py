"""A plan for rows as an arithmetic circuit, without the products that are zero in every row.

Whole-array steps must multiply every entry. Where tables have many zeros most of that is wasted: on
pathfinder, one product in eight can be anything else. A circuit lists only those, for a compiled
loop. The steps at the bottom of the plan, which make tables, are still done once and as arrays.

A circuit does not rescale. In a Bayesian network all that multiplies a number later comes to at
most 1, so underflow takes less than 1e-300 from a result. That is nothing to a row whose likelihood
is above 1e-150. Any other row is not *sure*, and is left to the steps that do rescale.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bnq.exact.batch.row_passes import SharedTables, aligned, product
from bnq.exact.kernel.semirings import SUM
from bnq.loops.circuits import Evaluation
from bnq.model.factors import Floats, Integers, Scope, row_numbers

_LEAST_LIKELIHOOD = 1e-150
_TERM_SECONDS, _INPUT_SECONDS = 0.2e-9, 0.5e-9  # for each row


class _LookUp(NamedTuple):
    """A table from which each row copies inputs, at the place that its cells say."""

    array: int  # its number in the plan
    cell_axes: Scope
    support: Integers  # along the other axes: whether an entry is above zero for some cells
    entries: Floats  # by the cells, and by the node


class Circuit:
    """The circuit of a plan with no sparse variables. `cells` are as for a `RowRun`."""

    def __init__(self, tables: SharedTables) -> None:
        self._plan = plan = tables.plan
        self._tables = dict(enumerate(tables.leaves))
        self._look_ups: list[_LookUp] = []
        self._nodes: dict[int, Integers] = {}  # of each array's entries, with -1 for a zero
        self._node_count = 0
        steps = dict(enumerate(plan.steps, plan.leaf_count))
        self._table_steps = {n: step for n, step in steps.items() if n not in plan.completion_bytes}
        for array, step in self._table_steps.items():
            self._tables[array] = self._times_table(self._tables, step.left, step.right, array)
        row_steps = {array: steps[array] for array in plan.completion_bytes}
        for step in row_steps.values():
            for operand in (step.left, step.right):
                if operand not in row_steps:
                    self._add_look_up(operand)
        inputs = self._node_count
        terms = [self._terms_of(array, step.left, step.right) for array, step in row_steps.items()]
        self._terms = np.concatenate(terms)
        self._entries = np.concatenate([look_up.entries for look_up in self._look_ups], axis=None)
        self._entry_bounds = np.cumsum([0, *[look_up.entries.size for look_up in self._look_ups]])
        self._root = self._nodes[max(row_steps)].ravel()
        self.seconds_per_row = _TERM_SECONDS * len(self._terms) + _INPUT_SECONDS * inputs

    def joints(self, cells: Mapping[int, Integers], rows: int) -> tuple[Integers, list[Floats]]:
        """Which rows are sure; and for those, the root and then each witness's posterior."""
        arrays = [self._root, *[self._nodes[witness] for witness in self._plan.witnesses]]
        nodes = np.concatenate(arrays)
        wanted = nodes.astype(np.intp)
        wanted[len(self._root) :] += self._node_count  # A witness's posterior is its derivative.
        values = np.zeros((len(nodes), rows))
        values[nodes >= 0] = self._evaluation().run(self._starts(cells, rows), wanted[nodes >= 0])
        is_sure = values[: len(self._root)].sum(0) >= _LEAST_LIKELIHOOD
        return is_sure, np.split(values[:, is_sure], np.cumsum(list(map(len, arrays)))[:-1])

    def counts(
        self, cells: Mapping[int, Integers], weights: Floats
    ) -> tuple[Integers, Floats, list[Floats]]:
        """Which rows are sure; and for those, their likelihoods and each factor's counts."""
        plan, evaluation, starts = self._plan, self._evaluation(), self._starts(cells, len(weights))
        unit = max(
            weights.max(), _LEAST_LIKELIHOOD
        )  # A weight over a likelihood must not overflow.
        likelihoods = evaluation.run(starts, self._root[self._root >= 0], weights / unit).sum(0)
        slopes = {}
        by_look_up = np.split(np.asarray(evaluation.slopes), self._entry_bounds[1:-1])
        for (array, _, support, entries), entry_slopes in zip(self._look_ups, by_look_up):
            table = np.zeros((support.size, len(entries)))
            table[support.ravel()] = entry_slopes.reshape(entries.shape).T
            slopes[array] = table.reshape(self._tables[array].shape)
        # The derivatives go on down through the steps that made the tables.
        for array, step in reversed(self._table_steps.items()):
            for goal, other in ((step.left, step.right), (step.right, step.left)):
                slopes[goal] = self._times_table(slopes, array, other, goal)
        counts = []
        for leaf, scope in enumerate(plan.outline.scopes):
            axes = list(map(plan.scopes[leaf].index, scope))
            counts.append(np.transpose(self._tables[leaf] * slopes[leaf] * unit, axes))
        is_sure = likelihoods >= _LEAST_LIKELIHOOD
        return is_sure, likelihoods[is_sure], counts

    def _times_table(
        self, arrays: Mapping[int, Floats], array: int, table: int, goal: int
    ) -> Floats:
        """One of the `arrays` times one of the tables, summed to the axes of the `goal`."""
        axes = self._plan.scopes
        return np.asarray(
            product(arrays[array], axes[array], self._tables[table], axes[table], axes[goal], SUM)
        )

    def _add_look_up(self, array: int) -> None:
        table, (dense, rest) = self._tables[array], self._plan.split_axes(self._plan.scopes[array])
        by_cells = table.reshape(*table.shape[: len(dense)], -1)
        support = np.asarray(by_cells.any(-1))
        cell_axes = tuple([axis for axis in rest if axis >= 0])
        self._look_ups.append(_LookUp(array, cell_axes, support, by_cells[support].T))
        self._add_nodes(array, support)

    def _add_nodes(self, array: int, support: Integers) -> None:
        """Give the circuit a node for each entry of an array that can be above zero."""
        self._nodes[array] = nodes = np.full(support.shape, -1, np.intc)
        count = np.count_nonzero(support)
        nodes[support] = np.arange(self._node_count, self._node_count + count)
        self._node_count += int(count)

    def _terms_of(self, array: int, left: int, right: int) -> Integers:
        """A step's terms, each as the nodes of its sum and of its two factors.

        The summed axes change slowest, so that one term seldom has to wait for the one before.
        """
        axes = {n: self._plan.split_axes(self._plan.scopes[n])[0] for n in (array, left, right)}
        order = [*sorted({*axes[left], *axes[right]}.difference(axes[array])), *axes[array]]
        operands = [aligned(self._nodes[n], axes[n], order) for n in (left, right)]
        is_term = np.asarray((operands[0] >= 0) & (operands[1] >= 0))
        summed_axes = tuple(range(len(order) - len(axes[array])))
        self._add_nodes(array, np.asarray(is_term.any(summed_axes)))
        columns = np.broadcast_arrays(self._nodes[array], *operands)
        return np.stack([column[is_term] for column in columns], 1)

    def _evaluation(self) -> Evaluation:
        bounds = np.cumsum([0, *[look_up.entries.shape[1] for look_up in self._look_ups]])
        roots = self._root[self._root >= 0].astype(np.intp)
        return Evaluation(
            self._terms, self._entries, bounds, roots, self._node_count, _LEAST_LIKELIHOOD
        )

    def _starts(self, cells: Mapping[int, Integers], rows: int) -> Integers:
        """Where each row's entries start, for each look-up."""
        plan, starts = self._plan, np.empty((len(self._look_ups), rows), np.intp)
        for line, (_, axes, _, entries), first in zip(starts, self._look_ups, self._entry_bounds):
            lines = {axis: cells[axis % len(plan.sizes)] for axis in axes}
            line[:] = row_numbers(lines, axes, [plan.axis_sizes[axis] for axis in axes])
            line *= entries.shape[1]
            line += first
        return starts
