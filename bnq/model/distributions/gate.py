"""A gate: rows of probabilities that are labelled by conditions, over any number of parents."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np

from bnq.model.distributions import Family, Link, RowGroup, TwoWorlds
from bnq.model.distributions.rule import Rule
from bnq.model.factors import Floats, Scope
from bnq.model.formulas.expression import Expression, applied, number
from bnq.model.formulas.text import written


class Label(NamedTuple):
    """The condition under which a row of a gate applies."""

    typed: str  # "" once its variables have other names
    condition: Expression | None  # None for `else`

    @property
    def text(self) -> str:
        return self.typed or (written(self.condition) if self.condition else "else")


class Gate(Rule):
    """Rows of probabilities, each of which applies where the condition in its label holds.

    Rows whose labels overlap must agree, and then stay one row in learning. For each row, `ties`
    has the first row that it is tied to. The last link of the gate's `tables` holds, for each case,
    the number of its row.
    """

    kind = title = "gate"
    ties: tuple[int, ...] = ()
    is_untied = False  # otherwise a long gate also ties rows that are merely equal

    def __init__(self, labels: Sequence[Label], rows: Sequence[Floats]) -> None:
        self.labels, self.rows = tuple(labels), tuple(rows)

    def as_formula(self) -> Expression:
        """The payoff of a utility, whose rows are single numbers."""
        row, rows = self.row_formula()
        return Expression("index", (row,), rows[:, 0])

    @property
    def row_conditions(self) -> tuple[Expression | None, ...]:
        return tuple([label.condition for label in self.labels])

    def row_formula(self) -> tuple[Expression, Floats]:
        """The formula is no number where no label holds, or where rows that disagree do."""
        rows: dict[bytes, Floats] = {}  # the distinct ones
        conditions: dict[bytes, list[Expression]] = {}  # of the labels of each distinct row
        default_place = nan
        for (_, condition), row in zip(self.labels, self.rows):
            key = _key_up_to_rounding(row)
            rows.setdefault(key, row)
            if condition:
                conditions.setdefault(key, []).append(condition)
            else:
                default_place = list(rows).index(key)
        # Each of the n distinct rows that applies adds n plus its place to a total. The total is
        # then 0 if none applies, from n to 2n - 1 if one does, and larger if several do.
        count = len(rows)
        claims = [
            applied("*", Expression("or", tuple(conditions[key])), number(count + place))
            for place, key in enumerate(rows)
            if key in conditions
        ]
        total = applied("+", number(0), *claims)
        place_by_total = np.array([default_place, *[nan] * (count - 1), *range(count), nan], float)
        return Expression("index", (total,), place_by_total), np.array(list(rows.values()))

    def untied(self) -> Gate:
        return self.changed(is_untied=True, compiled_for=None)

    def in_two_worlds(
        self,
        name: str,
        parents: tuple[str, ...],
        as_seen: Mapping[str, str],
        fresh: Callable[[str], str],
    ) -> TwoWorlds | None:
        """Only a gate without chance says what it would have done."""
        is_random = any(condition and condition.is_random for _, condition in self.labels)
        if is_random or any(row.max() < 1 for row in self.rows):
            return None
        seen_parents = tuple([as_seen.get(parent, parent) for parent in parents])
        actual = Family(as_seen[name], seen_parents, self.renamed(as_seen))
        return TwoWorlds(Family(name, parents, self), actual)

    def renamed(self, names: Mapping[str, str]) -> Gate:
        labels = [
            Label("", label.condition.renamed(names)) if label.condition else label
            for label in self.labels
        ]
        return super().renamed(names).changed(labels=tuple(labels))

    def row_groups(self, parents: tuple[str, ...]) -> list[RowGroup]:
        rows = self.written_rows(parents)
        return [rows[row] for row in self._free_rows]

    def written_rows(self, parents: tuple[str, ...]) -> list[RowGroup]:
        return [
            RowGroup("row", (), row, label=label.text, written_row=position)
            for position, (label, row) in enumerate(zip(self.labels, self.rows))
        ]

    def with_rows(self, arrays: Iterator[Floats]) -> Gate:
        new_rows = {row: next(arrays) for row in self._free_rows}
        return self.changed(rows=tuple([new_rows[tie] for tie in self.ties or new_rows]))

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        *hidden, (scope, row_numbers) = super().links(parents, first_hidden)
        return [*hidden, (scope, np.array(self.rows)[row_numbers.astype(int)])]

    def backward(self, parents: Scope, by_link: list[Floats]) -> list[Floats]:
        if self.tables is None:
            return [np.zeros(len(self.rows[row])) for row in self._free_rows]
        row_numbers = self.tables.links[-1][1]
        return [by_link[-1][row_numbers == row].sum(0) for row in self._free_rows]

    def _definition(self) -> list[Any]:
        return [[label.text for label in self.labels], self.rows]

    @property
    def _free_rows(self) -> list[int]:
        """The rows that are not tied to an earlier one."""
        return [row for row, tie in enumerate(self.ties or range(len(self.rows))) if tie == row]


def _key_up_to_rounding(row: Floats) -> bytes:
    """The same for rows whose numbers agree to about 11 significant digits."""
    return np.round(np.log(abs(row) + 1e-300), 11).tobytes() + np.sign(row).tobytes()
