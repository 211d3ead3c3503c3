"""A variable that is a formula of its parents and of random terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

from bnq.model.distributions import Family, TwoWorlds
from bnq.model.distributions.rule import Rule
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.linear import Linear, as_linear
from bnq.model.formulas.text import written


class Formula(Rule):
    """A number that is worked out from the parents and from random terms.

    A value outside the variable's ranges is kept, unless the formula `drops_outside`. A value
    outside its `bounds`, if it has any, rules out the whole case.
    """

    kind = title = "formula"
    gives_number = True
    formula: Expression

    def __init__(
        self,
        formula: Expression,
        drops_outside: bool = False,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        self.formula, self.drops_outside, self.bounds = formula, drops_outside, bounds
        self._analysed, self._linear = formula, as_linear(formula)

    @property
    def linear(self) -> Linear | None:
        # A copy made by `changed` may have another formula than the one that was analysed.
        if self._analysed is not self.formula:
            self._linear, self._analysed = as_linear(self.formula), self.formula
        return None if self.drops_outside else self._linear

    @property
    def text(self) -> str:  # type: ignore[override]
        return written(self.formula)

    def as_formula(self) -> Expression:
        return self.formula

    def with_formula(self, formula: Expression) -> Formula:
        return self.changed(formula=formula, tables=None, compiled_for=None)

    def renamed(self, names: Mapping[str, str]) -> Formula:
        return super().renamed(names).changed(formula=self.formula.renamed(names))

    def in_two_worlds(
        self,
        name: str,
        parents: tuple[str, ...],
        as_seen: Mapping[str, str],
        fresh: Callable[[str], str],
    ) -> TwoWorlds:
        """Each random term keeps its draw. Tables cannot say that, so they are dropped."""
        supposed = self
        if self.formula.is_random:
            formula = _numbered(self.formula, count())
            supposed = self.changed(formula=formula, tables=None, state_gives_value=False)
        seen_parents = tuple([as_seen.get(parent, parent) for parent in parents])
        actual = Family(as_seen[name], seen_parents, supposed.renamed(as_seen))
        return TwoWorlds(Family(name, parents, supposed), actual)

    def _definition(self) -> list[Any]:
        return [self.text, self.drops_outside, self.bounds]


def _numbered(formula: Expression, numbers: Iterator[int]) -> Expression:
    """A copy in which each part has its own position, by which the worlds match their terms."""
    parts = formula.with_arguments(_numbered(part, numbers) for part in formula.arguments)
    return parts._replace(position=next(numbers))
