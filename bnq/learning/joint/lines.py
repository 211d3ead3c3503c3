"""The cases in memory, with a line of values for each variable.

A *position* is a case, or a step of a log. A *slot* is a place in a line. They are the same,
except that a static variable has one slot for all the steps of a sequence.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.data.cells import ColumnMap, UnknownCells
from bnq.data.dataset import Dataset
from bnq.data.weights import case_counts
from bnq.errors import FileError
from bnq.learning.variables.columns import weights_of
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget
from bnq.temporal.template import base_of

_MOST_ADDED_ROWS = 100_000  # by giving the cases of counted rows a row each

# The hidden variables that a family touches, as the template names them, and the logarithm of the
# family's chance for each combination of their states, at each position.
Likelihood = tuple[tuple[str, ...], Floats]
# From the likelihoods of all families to their posteriors, laid out alike, and to the logarithm
# of each position's chance given the earlier ones. Before the likelihoods, all states are equal.
Inference = Callable[[Sequence[Likelihood]], tuple[list[Floats], Floats]]


class VariableValues:
    """One variable's values: its numbers if it `is_numeric`, and otherwise its states."""

    def __init__(
        self, variable: Variable, states: Integers, numbers: Floats | None, slots: Integers
    ) -> None:
        """An empty cell's state is the number of states, and its number is NaN."""
        self.variable, self.slots, self.size = variable, slots, len(variable.states) or 1
        self.given_states, self.is_seen = states, states < self.size
        if numbers is not None and not np.isnan(numbers).all() and not variable.state_gives_value:
            self.is_numeric, self.values = True, numbers.copy()
        else:
            self.is_numeric = not variable.states
            self.values = np.where(self.is_seen, states, np.nan)
        self.is_known = ~np.isnan(self.values)
        # A value that is lost is never drawn, and the families that need it are left out there.
        self.is_lost = np.zeros(len(states), bool)
        self._sets: list[tuple[Sequence[int], Integers]] = []

    def add_set(self, states: Sequence[int], is_in_cell: Integers) -> None:
        """Some cells say only that the state is one of these."""
        self._sets.append((states, is_in_cell))
        self.is_seen = self.is_seen | is_in_cell

    def allows(self, slots: Integers, candidates: Floats) -> Any:
        """Whether each fits its slot's cell, which may name a range or a set of states."""
        if not self.is_seen[slots].any():
            return np.ones(candidates.shape, bool)
        states, cell_states = self.states_of(candidates), self.given_states[slots]
        is_allowed = (states == cell_states) | (cell_states == self.size)
        for members, is_in_cell in self._sets:
            is_allowed &= np.isin(states, members) | ~is_in_cell[slots]
        return is_allowed

    def set_numbers(self, slots: Integers, numbers: Floats) -> None:
        """For a formula with no column, where its parents settle its value."""
        self.is_numeric, self.values[slots] = True, numbers
        self.is_known[slots] = self.is_seen[slots] = True

    @property
    def is_hidden(self) -> bool:
        return not self.is_seen.any()

    def states_of(self, values: Floats) -> Integers:
        if not self.is_numeric:
            return values.astype(int)
        scale = self.variable.scale
        if scale is None or not scale.size:
            return np.zeros(values.shape, int)
        if not self.variable.gives_number:
            return scale.states_of(values)
        cuts, nearest, _ = scale.cells()
        return nearest[cuts.searchsorted(values, "right")]


class JointCases(NamedTuple):
    """All the variables' values, with what is needed to infer the hidden ones."""

    lines: dict[str, VariableValues]
    weights: Floats  # of each position
    served: Mapping[str, Integers]  # the positions of each variable of the template
    inference: Callable[[Sequence[str]], Inference]  # for the hidden variables that are named
    steps: Integers | None = None  # of each position, in a log

    def line_of(self, name: str) -> VariableValues:
        """For any variable of the template."""
        return self.lines[name if name in self.lines else base_of(name)]


def line_of(
    variable: Variable, states: Integers | None, numbers: Floats | None, slots: Integers
) -> VariableValues:
    """A variable with no column has no `states`."""
    if states is None:
        states = np.full(slots[-1] + 1, len(variable.states) or 1)
    return VariableValues(variable, states, numbers, slots)


def plain_cases(network: Network, data: Dataset, unknown: str, budget: Budget) -> JointCases:
    """For a network that is not over time, in which each row is a case."""
    weights, source = weights_of(data), data.as_source()
    weights = np.ones(len(data)) if weights is None else weights
    mapped = ColumnMap(network, source, UnknownCells(unknown), keeps_numbers=True)
    blocks = [block for block, _ in source.batches(mapped.findings, budget)]
    cells = np.hstack([block[0] for block in blocks])
    sizes = np.array([len(network.variables[node].states) or 1 for node in mapped.nodes])
    is_incomplete = (cells == sizes[:, None]).any(0) | (len(sizes) < len(network))
    copies = _copies(weights, is_incomplete)
    rows = np.arange(len(data)).repeat(copies)
    if not len(rows):
        raise FileError(f"{data.name} has no cases to learn from. Add rows below the header.")
    states = dict(zip(mapped.nodes, cells[:, rows]))
    numbers = {n: np.concatenate([block[2][n] for block in blocks])[rows] for n in mapped.numeric}
    positions = np.arange(len(rows))
    lines = {
        variable.name: line_of(variable, states.get(node), numbers.get(node), positions)
        for node, variable in enumerate(network.variables)
    }
    for key in sorted({key for _, sets, _ in blocks for key in sets}):
        is_in_cell = np.zeros(len(data), bool)
        for start, (_, sets, _) in zip(np.cumsum([0] + [b[0].shape[1] for b in blocks]), blocks):
            if key in sets:
                is_in_cell[start + np.flatnonzero(sets[key])] = True
        lines[network.variables[key.node].name].add_set(key.states, is_in_cell[rows])
    return JointCases(
        lines,
        weights[rows] / copies[rows],
        dict.fromkeys(lines, positions),
        lambda hidden: _CaseByCase({name: lines[name].size for name in hidden}, budget),
    )


def _copies(weights: Floats, is_incomplete: Any) -> Integers:
    """A row that counts many cases with a gap is split, so that each is drawn on its own."""
    added = np.where(is_incomplete, np.maximum(case_counts(weights) - 1, 0), 0)
    share = min(_MOST_ADDED_ROWS / max(added.sum(), 1), 1)
    return np.where(weights > 0, 1 + (added * share).astype(int), 0)


class _CaseByCase:
    """The posterior over all the hidden variables together, for cases that are independent."""

    def __init__(self, sizes: dict[str, int], budget: Budget) -> None:
        self.sizes, self.budget = sizes, budget

    def __call__(self, likelihoods: Sequence[Likelihood]) -> tuple[list[Floats], Floats]:
        shape = (*self.sizes.values(), likelihoods[0][1].shape[1])
        self.budget.require_memory(
            24 * np.prod(shape, dtype=float),
            "EM weighs each case for every combination of the hidden states. That",
            "Raise {memory}, or use fewer hidden variables.",
        )
        joint, summed_axes = np.zeros(shape), []
        for scope, logs in likelihoods:
            axes = [size if name in scope else 1 for name, size in self.sizes.items()]
            joint += logs.reshape(*axes, -1)
            summed_axes.append(tuple([n for n, name in enumerate(self.sizes) if name not in scope]))
        peaks = joint.reshape(-1, shape[-1]).max(0)
        joint = np.exp(joint - peaks)
        totals = joint.reshape(-1, shape[-1]).sum(0)
        joint /= totals
        posteriors = [joint.sum(axes).reshape(-1, shape[-1]) for axes in summed_axes]
        return posteriors, peaks + np.log(totals / np.prod(shape[:-1]))
