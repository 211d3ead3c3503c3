"""Checking the shapes and the numbers of tables, utilities and potentials."""

from __future__ import annotations

from bisect import bisect_left

import numpy as np

from bnq.model.factors import Floats
from bnq.model.normalising import BadRow, joined, normalised, parted
from bnq.model.validation.faults import Fault, row_label
from bnq.model.validation.structure import Check

Shape = tuple[int, ...]


class ArrayCheck:
    """`shapes` collects the arrays, so that their numbers can then be checked all at once."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._tables: list[Floats] = []  # every array whose rows are distributions
        self._table_owners: list[int] = []
        self._payoffs: dict[int, Floats] = {}  # the arrays of utilities and potentials, by owner

    def shapes(self) -> None:
        check = self._check
        sizes = [len(variable.states) for variable in check.variables]
        size_of = sizes.__getitem__
        for owner, scope in enumerate(check.scopes):
            if scope is None or owner in check.unread:
                continue
            parent_sizes = tuple(map(size_of, scope))
            if owner >= len(sizes):
                self._collect_payoffs(owner, parent_sizes)
            elif sizes[owner]:
                self._collect_tables(owner, parent_sizes, sizes[owner])

    def _collect_payoffs(self, owner: int, shape: Shape) -> None:
        check = self._check
        position = owner - len(check.variables)
        if position < len(check.utilities):
            values = check.utilities[position].values
            if values is None and check.utilities[position].rule:
                return
        else:
            assert check.potentials is not None
            values = check.potentials[position - len(check.utilities)].values
        if (array := self._as_array(owner, values, shape)) is not None:
            self._payoffs[owner] = array

    def _collect_tables(self, owner: int, parent_sizes: Shape, size: int) -> None:
        check = self._check
        variable = check.variables[owner]
        name, distribution = variable.name, variable.distribution
        if variable.is_decision or check.potentials is not None:
            if distribution is not None:
                kind = "a decision" if variable.is_decision else "in a Markov network"
                check.fail(f"{name} is {kind} and can have no table. Remove it.", owner)
            if check.potentials is not None and (variable.parents or variable.is_decision):
                check.fail(f"{name} is in a Markov network, which has no arrows.", owner)
        elif distribution is None:
            check.fail(f"{name} needs either a table or noisy-MAX parameters. Give one.", owner)
        elif fault := distribution.fault(len(parent_sizes), size):
            check.fail(f"{name} {fault}", owner)
        elif not distribution.is_by_name and 0 in parent_sizes:
            parent = variable.parents[parent_sizes.index(0)]
            check.fail(f"{name} needs the states of {parent}. Give {parent} `ranges`.", owner)
        else:
            for group in distribution.row_groups(variable.parents):
                shape = parent_sizes
                if group.parents is not variable.parents:
                    shape = tuple([len(self._states_of(parent)) for parent in group.parents])
                array = self._as_array(owner, group.rows, (*shape, size))
                if array is not None and array.size:
                    self._tables.append(array)
                    self._table_owners.append(owner)

    def _states_of(self, name: str) -> tuple[str, ...]:
        return self._check.variables[self._check.index[name]].states

    def _as_array(self, owner: int, values: object, shape: Shape) -> Floats | None:
        """None, after a fault is reported, unless the values are numbers in this shape."""
        try:
            array = np.asarray(values, np.float64)
        except (TypeError, ValueError):
            problem = "is not an array of numbers"
        else:
            if array.shape == shape:
                return array
            problem = f"has shape {array.shape}, not {shape}"
        self._check.fail(f"The table of {self._check.title(owner)} {problem}.", owner)
        return None

    def normalised_tables(self, weights: bool) -> list[Floats]:
        """Copies whose rows sum to 1. Each row that is too far from that is reported."""
        tables, bad_rows = normalised(self._tables, weights)
        self._check.faults += map(self._fault_of, bad_rows)
        return tables

    def _fault_of(self, bad: BadRow) -> Fault:
        owner = self._table_owners[bad.table]
        variable = self._check.variables[owner]
        first_table = bisect_left(self._table_owners, owner)
        group = variable.row_groups()[bad.table - first_table]
        subject = f"The probabilities of {variable.name}"
        parent_states = [self._states_of(parent) for parent in group.parents]
        if label := row_label(group.parents, parent_states, bad.row) or group.label:
            subject += f" given {label}"
        row = group.written_row
        if row is None:  # The rows of a variable's groups are counted through.
            earlier = self._tables[first_table : bad.table]
            row = bad.row + sum(table.size // table.shape[-1] for table in earlier)
        return Fault(f"{subject} {bad.complaint}", owner, "table", row, bad.is_warning)

    def copied_payoffs(self) -> list[Floats]:
        """Copies of the arrays of the utilities and then the potentials, once they are checked."""
        if not self._payoffs:
            return []
        arrays = list(self._payoffs.values())
        entries = joined(arrays)
        if not np.isfinite(entries).all() or (self._check.potentials and (entries < 0).any()):
            for owner, array in self._payoffs.items():
                self._report_bad_payoff(owner, array)
        return parted(entries, arrays)

    def _report_bad_payoff(self, owner: int, array: Floats) -> None:
        check = self._check
        is_wrong, wanted = ~np.isfinite(array), "a finite number"
        is_potential = owner >= len(check.variables) + len(check.utilities)
        if is_potential:
            is_wrong, wanted = is_wrong | (array < 0), "a finite number that is not negative"
        if is_wrong.any():
            message = f"The table of {check.title(owner)} holds {array[is_wrong][0]:g}."
            check.fail(f"{message} Use {wanted}.", owner, "table")
