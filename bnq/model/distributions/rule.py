"""What gates and formulas share: they are text, and become tables where that is exact."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple, Self

from bnq.model.distributions import Distribution, Link
from bnq.model.factors import Scope
from bnq.model.formulas.expression import Expression


class CompiledRule(NamedTuple):
    """Links whose nodes are numbered from 0: the parents, and then the hidden nodes."""

    links: tuple[Link, ...]
    spread: tuple[str, ...] = ()  # the parents whose place within a range they depend on
    edges: tuple[str, ...] = ()

    def placed(self, parents: Scope, first_hidden: int) -> list[Link]:
        place = [*parents, *range(first_hidden, first_hidden + len(self.links))]
        return [(tuple([place[node] for node in scope]), table) for scope, table in self.links]


class Rule(Distribution):
    is_by_name = True
    tables: CompiledRule | None = None
    compiled_for: Any = None  # the domains that `tables`, or their lack, is right for

    @abstractmethod
    def as_formula(self) -> Expression:
        """The payoff of a utility that has this rule."""

    @property
    def has_links(self) -> bool:
        return self.tables is not None

    @property
    def spread(self) -> tuple[str, ...]:
        return self.tables.spread if self.tables else ()

    @property
    def edges(self) -> tuple[str, ...]:
        return self.tables.edges if self.tables else ()

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        assert self.tables is not None
        return self.tables.placed(parents, first_hidden)

    def renamed(self, names: Mapping[str, str]) -> Self:
        spread, edges = (tuple([names.get(n, n) for n in old]) for old in (self.spread, self.edges))
        return self.changed(tables=self.tables and self.tables._replace(spread=spread, edges=edges))

    def changed(self, **attributes: Any) -> Self:
        rule = copy(self)
        vars(rule).update(attributes)
        return rule
