"""The largest difference between two tables, whose axes and states may differ."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.comparing.rounding import are_same_numbers, are_same_probabilities
from bnq.analysis.comparing.states import on_common_states, paired_states
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.variables import Potential

_MOST_ENTRIES = 1 << 24  # of a table over the parents of both
_ROUNDING = 1e-9


class LargestChange(NamedTuple):
    """The entry that differs most."""

    where: str
    old: float
    new: float
    is_same: bool  # Every entry is the same, but for rounding.

    @property
    def size(self) -> float:
        return abs(self.new - self.old)


class TablePairs:
    """Compares a table of the old network with one of the new, over the parents of both.

    Each method gives None if the tables share no case, or have too many to go through.
    """

    def __init__(self, old: Network, new: Network) -> None:
        self._old, self._new = old, new

    def probabilities(
        self, name: str, old: Potential, new: Potential, label: str = ""
    ) -> LargestChange | None:
        """The tables have a last axis for the states of `name`. A `label` names a lone row."""
        *rows, states = on_common_states(self._old[name], self._new[name], old.values, new.values)
        tables = Potential(old.variables, rows[0]), Potential(new.variables, rows[1])
        if not states or not (aligned := self._aligned(*tables)):
            return None
        old_rows, new_rows, cases = aligned
        is_same = are_same_probabilities(old_rows, new_rows)
        place = _place_of_largest_change(old_rows, new_rows)
        event, given = f"{name}={states[place[-1]]}", _case_text(cases, place) or label
        where = f"P({event} | {given})" if given else f"P({event})"
        return LargestChange(where, float(old_rows[place]), float(new_rows[place]), is_same)

    def values(self, old: Potential, new: Potential) -> LargestChange | None:
        """Compare payoffs or factors, which have an axis for each of their variables."""
        old, new = (table._replace(values=table.values[..., None]) for table in (old, new))
        if not (aligned := self._aligned(old, new)):
            return None
        old_values, new_values, cases = aligned
        differs = old_values != new_values
        is_same = are_same_numbers(old_values[differs], new_values[differs])
        place = _place_of_largest_change(old_values, new_values)
        where = _case_text(cases, place)
        return LargestChange(where, float(old_values[place]), float(new_values[place]), is_same)

    def _aligned(
        self, old: Potential, new: Potential
    ) -> tuple[Floats, Floats, list[list[str]]] | None:
        """Both tables with the same axes, and the findings that label each axis but the last.

        A table is repeated along the axis of a parent that only the other one has.
        """
        parents = list(dict.fromkeys([*old.variables, *new.variables]))
        old_places, new_places, cases = {}, {}, []
        for parent in parents:
            if parent in old.variables and parent in new.variables:
                pairs = paired_states(self._old[parent], self._new[parent])
                old_places[parent], new_places[parent] = pairs.old, pairs.new
                states: Sequence[str] = pairs.names
            else:
                states = (self._old if parent in old.variables else self._new)[parent].states
            cases.append([f"{parent}={state}" for state in states])
        entries = prod(map(len, cases)) * old.values.shape[-1]
        if not 0 < entries <= max(_MOST_ENTRIES, old.values.size):
            return None
        tables = []
        for (names, table), places in ((old, old_places), (new, new_places)):
            for parent, states_kept in places.items():
                table = table.take(states_kept, names.index(parent))
            order = [names.index(parent) for parent in parents if parent in names]
            lacking = [axis for axis, parent in enumerate(parents) if parent not in names]
            tables.append(np.expand_dims(table.transpose([*order, len(names)]), lacking))
        old_table, new_table = np.broadcast_arrays(*tables)
        return old_table, new_table, cases


def _case_text(findings_by_axis: list[list[str]], place: tuple[int, ...]) -> str:
    return ", ".join([findings[index] for findings, index in zip(findings_by_axis, place)])


def _place_of_largest_change(old: Floats, new: Floats) -> tuple[int, ...]:
    """Where the tables differ most. A tie, as in a row of two states, goes to the first entry."""
    differences = abs(old - new)
    first = np.argmax(differences >= differences.max() * (1 - _ROUNDING))
    return tuple(map(int, np.unravel_index(first, differences.shape)))
