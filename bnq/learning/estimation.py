"""From statistics to a network's numbers, sparing what the cases do not speak against."""

from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.errors import FileError, counted, listing, note
from bnq.learning.counting import Tallies
from bnq.learning.em import Climb, Expects
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.validation import row_label
from bnq.runtime.budget import Budget

_UNSUPPORTED = 1e-3  # a row that is credited with less than this share of a case
_FLAT = 1e-11  # a smaller slope, for each case, is rounding
_LEEWAY = 1e-6  # lets a certain table be wrong, to find the ones that have to be


class Prior(NamedTuple):
    pseudo_count: float  # for each entry
    weight: float  # of each row of the network's own numbers, in cases


class Estimate:
    """Each row of each table in proportion to its counts plus the prior's.

    A table that is certain in every row is kept unless a case contradicts it. So is a row that no
    case supports.
    """

    def __init__(self, tallies: Tallies, prior: Prior, kept: list[int]) -> None:
        parameters, _, self._counts, self._direct, self._expect = tallies
        self._parameters, self._network = parameters, parameters.network
        self._prior = prior.pseudo_count + prior.weight * parameters.own
        parameters.is_structural |= np.isin(parameters.owners, kept)
        is_open = parameters.row_sums(1.0 * (parameters.own > 0)) > 1
        self._was_certain = parameters.per_variable(is_open) == 0
        self._was_certain[kept] = False
        self._is_kept = self._was_certain & (self._at_zeros(self._direct) == 0)

    def network(self, iterations: int, seed: int, budget: Budget) -> Network:
        parameters, counts = self._parameters, self._counts
        is_informed: Any = True
        if self._expect:
            counts, is_informed = self._by_em(
                self._expect, iterations, np.random.default_rng(seed), budget
            )
        elif not counts.any():
            raise FileError(
                "No case has both a value and a weight. There is nothing to learn from."
            )
        support, most = parameters.row_sums(counts) * is_informed, np.zeros(len(self._is_kept))
        np.maximum.at(most, parameters.owners, support)
        is_supported = support > _UNSUPPORTED * np.minimum(most, 1)[parameters.owners]
        self._report(self._is_open() & ~is_supported & (parameters.widths > 1))
        numbers = parameters.normalised(counts + self._prior, self._is_open() & is_supported)
        return parameters.network_with(numbers)

    def _is_open(self) -> Any:
        """The rows that may be learnt."""
        return ~self._is_kept[self._parameters.owners] & ~self._parameters.is_structural

    def _at_zeros(self, counts: Floats) -> Floats:
        """For each variable, the counts where its own numbers allow none."""
        parameters = self._parameters
        return parameters.per_variable(parameters.row_sums(counts * (parameters.own == 0)))

    def _by_em(
        self, expect: Expects, iterations: int, rng: Generator, budget: Budget
    ) -> tuple[Floats, Any]:
        """The expected counts, and the rows that the likelihood depends on."""
        parameters, start = self._parameters, self._starting_point(rng)
        while True:
            numbers = parameters.normalised(start, self._is_open())
            expected, logs = expect(numbers)
            if logs.min() > -inf:
                break
            self._release(expect.among(np.flatnonzero(logs == -inf)), numbers)
        # The start is random, so the likelihood is flat there only in rows that it never needs.
        size = parameters.row_sums(expected)
        slope = parameters.row_sums(abs(expected - parameters.spread(size) * numbers))
        direct = parameters.row_sums(self._direct)
        is_informed = (direct > 0) | (slope > _FLAT * size)
        sure, direct = self._counts + self._prior, direct + parameters.row_sums(self._prior)
        climb = Climb(expect, sure, direct, self._is_open() & is_informed)
        point = climb.point(numbers, expected, logs)
        steps = climb.steps(point)
        for done in range(1, iterations):
            if not climb.distance(point):
                break
            budget.report("EM iterations", done, None)
            point = next(steps)
        budget.report("EM iterations", 1, 1)
        if distance := climb.distance(point):
            note(
                f"EM stopped after {counted(iterations, 'iteration')}, while a probability could "
                f"still be off by {distance:.2g}.",
                "Raise {iterations} to let it settle.",
            )
        return np.maximum(point.counts - self._prior, 0), is_informed

    def _starting_point(self, rng: Generator) -> Floats:
        """Numbers without zeros, so that only a table that is kept can make a case impossible.

        The states of a hidden variable stay alike unless something sets them apart: the network's
        own numbers if it has any, which also keeps the states' meaning, or else chance.
        """
        parameters, own, every = self._parameters, self._parameters.own, True
        is_counted = parameters.per_variable(parameters.row_sums(self._direct)) > 0
        unevenness = parameters.row_sums(abs(own - 1 / parameters.spread(parameters.widths)))
        chance = np.where(
            is_counted, 0.01, np.where(parameters.per_variable(unevenness), 0.05, 0.8)
        )
        base = parameters.normalised(self._direct + 1, is_counted[parameters.owners])
        noise = parameters.normalised(rng.exponential(size=len(own)), every)
        shaken: Floats = base + parameters.spread(chance[parameters.owners]) * (noise - base)
        return shaken

    def _release(self, impossible: Expects, numbers: Floats) -> None:
        """Stop keeping the tables that these cases are likeliest to have broken."""
        parameters = self._parameters
        is_kept = self._is_kept[parameters.owners] & ~parameters.is_structural
        loose = parameters.normalised(numbers + _LEEWAY * parameters.spread(is_kept), True)
        broken = self._at_zeros(impossible(loose)[0]) * self._is_kept
        if not broken.any():
            raise FileError("A case is impossible in this network, whatever its numbers. Drop it.")
        self._is_kept &= broken < broken.max() / 2

    def _report(self, is_unsupported: Any) -> None:
        parameters, variables = self._parameters, self._network.variables
        has_choice = parameters.per_variable(parameters.widths > 1) > 0
        for chosen, text in (
            (
                self._is_kept,
                "Kept the table of {}: every row is certain, and no case contradicts it.",
            ),
            (~self._is_kept, "Some cases contradict the certain table of {}, so it was learnt."),
        ):
            if len(nodes := np.flatnonzero(chosen & self._was_certain & has_choice)):
                note(text.format(listing(variables[node].name for node in nodes)))
        rows = np.flatnonzero(is_unsupported)
        nodes, firsts, counts = np.unique(parameters.owners[rows], True, return_counts=True)
        lines = []
        for node, row, count in zip(nodes[:4], rows[firsts], counts):
            variable, label = variables[node], ""
            if variable.table is not None and variable.parents:
                states = [self._network[parent].states for parent in variable.parents]
                row -= parameters.owners.searchsorted(node)
                label = f" | {row_label(variable.parents, states, row)}"
            lines.append(
                f"\n  P({variable.name}{label})" + f" (and {count - 1:,} more)" * int(count > 1)
            )
        if len(nodes) > len(lines):
            lines.append(f"\n  and rows of {listing((variables[n].name for n in nodes[4:]), 6)}")
        if lines:
            note(
                f"No case supports {counted(len(rows), 'row')} of the tables. Kept the network's "
                f"own numbers there, or equal chances where it has none:{''.join(lines)}"
            )
