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
    typed: str  # "" once its variables have other names
    condition: Expression | None  # None for `else`

    @property
    def text(self) -> str:
        return self.typed or (written(self.condition) if self.condition else "else")


class Gate(Rule):
    """Rows that overlap must agree, and then stay one row in learning: `ties` has the first.

    The last link of its tables holds, for each case, the number of its row.
    """

    kind = title = "gate"
    ties: tuple[int, ...] = ()
    is_untied = False  # otherwise a long gate also ties rows that are merely equal

    def __init__(self, labels: Sequence[Label], rows: Sequence[Floats]) -> None:
        self.labels, self.rows = tuple(labels), tuple(rows)

    def as_formula(self) -> Expression:
        """For a utility, whose rows are single numbers."""
        row, rows = self.row_formula()
        return Expression("index", (row,), rows[:, 0])

    @property
    def row_conditions(self) -> tuple[Expression | None, ...]:
        return tuple([label.condition for label in self.labels])

    def row_formula(self) -> tuple[Expression, Floats]:
        """It is no number where no label holds, or where rows that disagree do."""
        groups: dict[bytes, list[Expression]] = {}
        rows: dict[bytes, Floats] = {}
        default = number(nan)
        for (_, condition), row in zip(self.labels, self.rows):
            key = np.round(np.log(abs(row) + 1e-300), 11).tobytes() + np.sign(row).tobytes()
            rows.setdefault(key, row)
            if condition:
                groups.setdefault(key, []).append(condition)
            else:
                default = number(list(rows).index(key))
        # Each group that holds adds its place and a mark, so the sum shows which ones hold.
        mark = float(len(rows))
        claims = [
            applied("*", Expression("or", tuple(groups[key])), number(mark + place))
            for place, key in enumerate(rows)
            if key in groups
        ]
        table = np.array([default.value, *[nan] * (len(rows) - 1), *range(len(rows)), nan])
        return Expression("index", (applied("+", number(0), *claims),), table), np.array(
            [*rows.values()]
        )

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
            Label("" if its else text, its and its.renamed(names)) for text, its in self.labels
        ]
        return super().renamed(names).changed(labels=tuple(labels))

    def row_groups(self, parents: tuple[str, ...]) -> list[RowGroup]:
        rows = self.written_rows(parents)
        return [rows[row] for row in self.own_rows]

    def written_rows(self, parents: tuple[str, ...]) -> list[RowGroup]:
        return [
            RowGroup("row", (), row, label=label.text, written_row=number)
            for number, (label, row) in enumerate(zip(self.labels, self.rows))
        ]

    def with_rows(self, arrays: Iterator[Floats]) -> Gate:
        new_rows = {row: next(arrays) for row in self.own_rows}
        return self.changed(rows=tuple([new_rows[tie] for tie in self.ties or new_rows]))

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        *hidden, (scope, numbers) = super().links(parents, first_hidden)
        return [*hidden, (scope, np.array(self.rows)[numbers.astype(int)])]

    def backward(self, parents: Scope, by_link: list[Floats]) -> list[Floats]:
        if self.tables is None:
            return [np.zeros(len(self.rows[row])) for row in self.own_rows]
        numbers = self.tables.links[-1][1]
        return [by_link[-1][numbers == row].sum(0) for row in self.own_rows]

    def _definition(self) -> list[Any]:
        return [[label.text for label in self.labels], self.rows]

    @property
    def own_rows(self) -> list[int]:
        return [row for row, tie in enumerate(self.ties or range(len(self.rows))) if tie == row]
