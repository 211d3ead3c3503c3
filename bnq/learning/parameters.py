"""A network's learnable numbers as one vector, made of rows that each sum to 1."""

from collections.abc import Collection, Hashable, Mapping
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from bnq.analysis.uncertainty.numbers import fitted_numbers
from bnq.model.distributions.regressions import is_regression, is_unfitted
from bnq.model.factors import Floats
from bnq.model.network import Network, with_rows
from bnq.model.normalising import joined, parted
from bnq.model.validation import row_label
from bnq.model.variables import Variable


class Parameters:
    """The layout of that vector. `written` holds the numbers that the network has now.

    `widths`, `starts` and `owners` give each row's length, its first entry and its variable. The
    instances of a template share their rows, which belong to the first of them.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.first_instances = network, first_instances(network)
        groups = [
            (node, group)
            for node, variable in enumerate(network.variables)
            if self.first_instances[node] == node
            for group in variable.row_groups()
        ]
        arrays_of_node: dict[int, list[int]] = {}
        for place, (node, _) in enumerate(groups):
            arrays_of_node.setdefault(node, []).append(place)
        # For each group of rows of each variable, instances included, the array that holds it.
        self._array_of_group = [
            place for first in self.first_instances for place in arrays_of_node.get(first, ())
        ]
        self._arrays = [group.rows for _, group in groups]
        self.written = joined([np.empty(0), *self._arrays])
        row_counts = [array.size // array.shape[-1] for array in self._arrays]
        self.widths = np.repeat([array.shape[-1] for array in self._arrays], row_counts).astype(int)
        self.starts = self.widths.cumsum() - self.widths
        self.owners = np.repeat([node for node, _ in groups], row_counts).astype(int)  # of each row
        self.is_structural = np.zeros(len(self.owners), bool)  # rows that are never learnt
        for (_, group), end, count in zip(groups, accumulate(row_counts), row_counts):
            if group.is_structural:
                self.is_structural[end - count : end] = group.is_structural(group.rows).ravel()

    def row_sums(self, vector: Any) -> Floats:
        """From a value for each entry to the sum for each row."""
        return np.add.reduceat(vector, self.starts)

    def per_entry(self, by_row: Any) -> Any:
        """Each row's value, for each of its entries."""
        return by_row.repeat(self.widths)

    def per_variable(self, by_row: Any) -> Floats:
        """The sum over each variable's rows."""
        return np.bincount(self.owners, by_row, len(self.network.variables)).astype(float)

    @cached_property
    def is_written(self) -> Any:
        """The variables that have numbers of their own, which equal chances throughout are not."""
        unevenness = self.row_sums(abs(self.written - 1 / self.per_entry(self.widths)))
        return self.per_variable(unevenness > 1e-12) > 0

    @cached_property
    def spans(self) -> list[tuple[slice, slice]]:
        """Each variable's rows, and its entries."""
        rows = self.owners.searchsorted(np.arange(len(self.network.variables) + 1))
        entries = np.append(self.starts, len(self.written))[rows]
        return [
            (slice(*row_ends), slice(*entry_ends))
            for row_ends, entry_ends in zip(pairwise(rows.tolist()), pairwise(entries.tolist()))
        ]

    def normalised(self, counts: Floats, is_learnt: Any) -> Floats:
        """The counts over their row's sum, and the network's own numbers in the other rows."""
        sums = self.row_sums(counts)
        is_learnt = self.per_entry(is_learnt & (sums > 0))
        numbers = self.written.copy()
        np.divide(counts, self.per_entry(sums), numbers, where=is_learnt)
        return numbers

    def network_with(self, vector: Floats) -> Network:
        """The network with these numbers in place of its own."""
        arrays = list(parted(vector.copy(), self._arrays))
        return with_rows(self.network, map(arrays.__getitem__, self._array_of_group))

    def forgetting(self, kept: Collection[int] = ()) -> Network:
        """The network with equal chances in each learnable row, but for the variables `kept`."""
        is_forgotten = ~self.is_structural & ~np.isin(self.owners, list(kept))
        return self.network_with(self.normalised(np.ones(len(self.written)), is_forgotten))

    def observed_counts(self, counts: Mapping[int, Floats]) -> Floats:
        """As `counts_in`, for cases that were seen, which may fall where a number is 0."""
        return self.counts_in(self._without_zeros, counts)

    def counts_in(self, network: Network, counts: Mapping[int, Floats]) -> Floats:
        """From counts in the tables of a graph to counts of these numbers.

        The `network` is this one with other numbers. A number's count is that number times the
        derivative of the log-likelihood by it.
        """
        tables, arrays = network.graph.tables, list[Floats]()
        for node, variable in enumerate(network.variables):
            links, distribution = network.graph.links(node), variable.distribution
            if variable.table is not None and node in counts:
                arrays.append(counts[node])
            elif distribution is not None and node in counts:
                slopes = [counts[n] / np.where(tables[n] > 0, tables[n], 1) for n in links]
                by_block = distribution.backward(network.nodes.parents_of(node), slopes)
                arrays += [
                    block.rows * block_slopes
                    for block, block_slopes in zip(variable.row_groups(), by_block)
                ]
            else:
                arrays += [np.zeros(block.rows.shape) for block in variable.row_groups()]
        if len(arrays) > len(self._arrays):
            sums = [np.zeros(array.shape) for array in self._arrays]
            for place, array in zip(self._array_of_group, arrays):
                sums[place] += array
            arrays = sums
        return joined([np.empty(0), *arrays])

    @cached_property
    def _without_zeros(self) -> Network:
        """A network in which any case is possible, so that each count reaches its entry."""
        return self.network if self.written.all() else self.forgetting()

    def row_of(self, entry: int) -> int:
        return int(self.starts.searchsorted(entry, "right")) - 1

    def label(self, row: int, state: int | None = None) -> str:
        """A row or one of its entries, as in P(Wet=yes | Rain=no)."""
        variable = self.network.variables[self.owners[row]]
        subject = variable.name if state is None else f"{variable.name}={variable.states[state]}"
        row -= int(self.owners.searchsorted(self.owners[row]))
        for block in variable.row_groups():
            if row < (count := block.rows.size // block.rows.shape[-1]):
                break
            row -= count
        states = [self.network[parent].states for parent in block.parents]
        condition = row_label(block.parents, states, row) if block.parents else block.label
        return f"P({subject} | {condition})" if condition else f"P({subject})"


def first_instances(network: Network) -> list[int]:
    """For each variable, the first instance of the same template that shares its numbers."""
    firsts: dict[Hashable, int] = {}

    def key_of(variable: Variable) -> Hashable:
        # An input or a parameter can give one instance other rows than the next.
        domains = [network[name].domain for name in (*variable.parents, variable.name)]
        rows = [group.rows.tobytes() for group in variable.row_groups()]
        if is_regression(variable) and not is_unfitted(variable):
            return variable.notes.template, fitted_numbers(variable).tobytes()
        return (variable.notes.template, *domains, *rows) if rows else variable.name

    return [
        firsts.setdefault(key_of(variable), node) if variable.notes.template else node
        for node, variable in enumerate(network.variables)
    ]
