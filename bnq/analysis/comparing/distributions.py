"""Comparing what two variables, or two utilities, make of their parents.

Tables decide wherever they hold the whole meaning, so a gate equals the table that it stands for.
A formula that no table holds is compared in its normal form, and any other distribution that is
too large for one table by the rows that are written for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bnq.analysis.comparing.formulas import NormalForm, NormalForms
from bnq.analysis.comparing.rounding import are_same_numbers
from bnq.analysis.comparing.tables import LargestChange, TablePairs
from bnq.model.distributions import Distribution
from bnq.model.factors import Floats
from bnq.model.formulas.expression import Expression
from bnq.model.network import Network
from bnq.model.variables import Potential, Utility, Variable

_MOST_ENTRIES = 1 << 21  # of a table that is worked out only to be compared
_MOST_PARENTS = 40


class Difference(NamedTuple):
    """The `entry` that differs most, and a `remark` on any difference that no entry shows."""

    entry: LargestChange | None = None
    remark: str = ""


class _LabelledRow(NamedTuple):
    """One row of a gate, with the normal form of the condition that labels it."""

    condition: NormalForm
    values: Floats
    label: str


class Comparer:
    """Compares the distributions and the payoffs of an old network with those of a new one."""

    def __init__(self, old: Network, new: Network) -> None:
        self._old, self._new, self._tables = old, new, TablePairs(old, new)
        self._old_forms = NormalForms(lambda name: old[name].states)
        self._new_forms = NormalForms(lambda name: new[name].states)

    def variables(self, old: Variable, new: Variable) -> Difference:
        """How the distributions of two variables differ. Both must have one."""
        assert old.distribution and new.distribution
        first, second = old.distribution, new.distribution
        if self._are_same_formulas(first, second):
            return Difference()
        old_table, new_table = (
            _table_to_compare(self._old, old, new),
            _table_to_compare(self._new, new, old),
        )
        entry = None
        if old_table and new_table:
            entry = self._tables.probabilities(old.name, old_table, new_table)
        cuts_differ = first.is_by_name and second.is_by_name and {*first.edges} != {*second.edges}
        # Tables that rest on different thresholds can agree, and yet mean different things.
        is_settled = (
            entry is not None
            and _is_all_in_its_table(first)
            and _is_all_in_its_table(second)
            and not cuts_differ
        )
        if first.gives_number or second.gives_number:
            if is_settled and entry and entry.is_same:
                return Difference(entry)
            return Difference(entry, _rewritten_remark(first, second))
        if is_settled:
            return Difference(entry)
        if first.kind == second.kind and (by_rows := self._by_written_rows(old, new)):
            return Difference(by_rows)
        if old_table and new_table and entry is None:
            return Difference(remark="Its tables share too few cases, or too many, to compare.")
        if first.kind != second.kind:
            remark = f"It was a {first.title}, and is now a {second.title}."
        else:
            remark = f"The {first.title} has other conditions or parents."
        if entry is None and first.has_links and second.has_links:
            remark += " It is too large to compare entry by entry."
        return Difference(entry, remark)

    def utilities(self, old: Utility, new: Utility) -> Difference:
        """How the payoffs of two utilities differ."""
        first, second, entry = old.rule, new.rule, None
        if first and second and self._are_same_formulas(first, second):
            return Difference()
        if old.values is not None and new.values is not None:
            entry = self._tables.values(*old.payoffs(), *new.payoffs())
        # A table of payoffs holds only the mean within each range of a parent that is a number.
        reads_numbers = any(
            not network[parent].state_gives_value
            for network, utility in ((self._old, old), (self._new, new))
            for parent in utility.parents
            if utility.rule and (utility.rule.formula or utility.rule.spread)
        )
        if entry and not reads_numbers and (entry.is_same or not (first and first.text)):
            return Difference(entry)
        if first and second and (rows := self._paired_rows(first, second)):
            entries = [
                LargestChange(
                    a.label, a.values[0], b.values[0], are_same_numbers(a.values, b.values)
                )
                for a, b in rows
            ]
            return Difference(_largest(entries))
        return Difference(entry, _rewritten_remark(first, second))

    def _are_same_formulas(self, old: Distribution, new: Distribution) -> bool:
        if old.formula is None or new.formula is None:
            return False
        return old.text == new.text or self._old_forms.of(old.formula).matches(
            self._new_forms.of(new.formula)
        )

    def _by_written_rows(self, old: Variable, new: Variable) -> LargestChange | None:
        """The largest change in a written row, or None unless the rows match one for one."""
        assert old.distribution and new.distribution
        if old.distribution.row_conditions:
            entries = [
                self._tables.probabilities(
                    old.name, Potential((), a.values), Potential((), b.values), a.label
                )
                for a, b in self._paired_rows(old.distribution, new.distribution)
            ]
            return _largest(entries)
        old_groups, new_groups = (
            {(group.kind, frozenset(group.parents)): group for group in variable.row_groups()}
            for variable in (old, new)
        )
        if old_groups.keys() != new_groups.keys() or _states_by_strength(
            old
        ) != _states_by_strength(new):
            return None
        entries = [
            self._tables.probabilities(
                old.name,
                Potential(group.parents, group.rows),
                Potential(new_groups[key].parents, new_groups[key].rows),
                group.label,
            )
            for key, group in old_groups.items()
        ]
        entry = _largest(entries)
        return entry and entry._replace(where=f"{entry.where}, from that row alone,")

    def _paired_rows(
        self, old: Distribution, new: Distribution
    ) -> list[tuple[_LabelledRow, _LabelledRow]]:
        """The rows of two gates, or none if their conditions differ."""
        old_rows, new_rows = (
            _labelled_rows(old, self._old_forms),
            _labelled_rows(new, self._new_forms),
        )
        pairs = list(zip(old_rows, new_rows))
        is_paired = all(a.condition.matches(b.condition) for a, b in pairs)
        return pairs if is_paired and len(old_rows) == len(new_rows) else []


def _labelled_rows(gate: Distribution, forms: NormalForms) -> list[_LabelledRow]:
    """A gate's rows, sorted by their conditions. That of `else` is spelt out."""
    listed = tuple([condition for condition in gate.row_conditions if condition is not None])
    otherwise = Expression("not", (Expression("or", listed),))
    rows = [
        _LabelledRow(
            forms.of(otherwise if condition is None else condition), group.rows, group.label
        )
        for condition, group in zip(gate.row_conditions, gate.written_rows(()))
    ]
    return sorted(rows, key=lambda row: row.condition)


def _largest(entries: Sequence[LargestChange | None]) -> LargestChange | None:
    """The largest real change, or None if any of the rows could not be compared."""
    known = [entry for entry in entries if entry]
    if not known or len(known) < len(entries):
        return None
    return max(known, key=lambda entry: (not entry.is_same, entry.size))


def _states_by_strength(variable: Variable) -> tuple[str, ...]:
    """Its states, from the one that no cause needs to bring about."""
    assert variable.distribution
    return variable.states[:: -1 if variable.distribution.implied(0) is None else 1]


def _is_all_in_its_table(distribution: Distribution) -> bool:
    """Whether its table says all that there is to say of it."""
    hides_number = distribution.gives_number and not distribution.state_gives_value
    return distribution.has_links and not distribution.spread and not hides_number


def _table_to_compare(
    network: Network, variable: Variable, counterpart: Variable
) -> Potential | None:
    """The variable's table, if it has one or if one can be worked out at a modest size."""
    distribution = variable.distribution
    if not (distribution and distribution.has_links and variable.states):
        return None
    sizes = [len(network[parent].states) for parent in variable.parents]
    most = max(_MOST_ENTRIES, np.size(counterpart.table))  # type: ignore[arg-type]
    is_small = 0 < prod(sizes) * len(variable.states) <= most and len(sizes) <= _MOST_PARENTS
    if distribution.table is None and not is_small:
        return None
    return Potential(variable.parents, distribution.as_table(sizes))


def _rewritten_remark(old: Distribution | None, new: Distribution | None) -> str:
    before, after = (rule.text or f"a {rule.title}" if rule else "a table" for rule in (old, new))
    if before == after:
        return f"It is {after} with other cases."
    return f"It was {before}, and is now {after}."
