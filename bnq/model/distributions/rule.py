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
    spread: tuple[str, ...] = ()  # see `Distribution.spread`
    edges: tuple[str, ...] = ()  # see `Distribution.edges`

    def placed(self, parents: Scope, first_hidden: int) -> list[Link]:
        """The links, with the numbers that their nodes have in a network's graph."""
        place = [*parents, *range(first_hidden, first_hidden + len(self.links))]
        return [(tuple([place[node] for node in scope]), table) for scope, table in self.links]


class Rule(Distribution):
    """A gate or a formula. It has `tables` once it is compiled, if any can hold it exactly."""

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
        if self.tables is None:
            return self
        spread = tuple([names.get(name, name) for name in self.spread])
        edges = tuple([names.get(name, name) for name in self.edges])
        return self.changed(tables=self.tables._replace(spread=spread, edges=edges))

    def changed(self, **attributes: Any) -> Self:
        """A copy with other values for these attributes."""
        rule = copy(self)
        vars(rule).update(attributes)
        return rule
