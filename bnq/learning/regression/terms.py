"""The terms of a regression. Each is a product of factors, and the empty product is 1."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from bnq.model.factors import Floats
from bnq.model.scales import Scale

_LARGEST = 1e30
_BLOCK_CELLS = 1 << 23  # of the design matrix, which a long table never holds whole


class Parent(NamedTuple):
    """A parent's cell in each row: a number, or the place of one of its `states`."""

    name: str
    cells: Any
    states: tuple[str, ...] = ()
    scale: Scale | None = None  # of the parent's variable, if it has one


class ParentFeature(NamedTuple):
    """Whether a parent is in `state`, or else its number within two limits, less `origin`.

    With one limit at the origin it is a bend, such as max(X - 40, 0).
    """

    parent: int
    state: int | None = None
    origin: float = 0.0
    low: float = -inf
    high: float = inf
    is_logarithm: bool = False  # of the limited number over the origin

    @property
    def is_bend(self) -> bool:
        return self.origin in (self.low, self.high) and not self.is_logarithm

    def values(self, cells: Any) -> Floats:
        if self.state is not None:
            return np.asarray(cells == self.state, float)
        limited: Floats = np.clip(cells, self.low, self.high)
        return np.log(limited / self.origin) if self.is_logarithm else limited - self.origin


Term = tuple[ParentFeature, ...]


def is_plain(term: Term) -> bool:
    """Whether ordinary linear regression has it too."""
    return len(term) < 2 and not any(factor.is_bend or factor.is_logarithm for factor in term)


class CompleteCases(NamedTuple):
    """Rows without empty cells. A weight is a number of cases."""

    child: Floats
    parents: Sequence[Parent]
    weights: Floats

    def take(self, rows: Any) -> CompleteCases:
        parents = [parent._replace(cells=parent.cells[rows]) for parent in self.parents]
        return CompleteCases(self.child[rows], parents, self.weights[rows])

    def mean(self, values: Any) -> Any:
        return self.weights @ values / max(self.weights.sum(), 1e-300)

    def deviation(self, values: Floats) -> float:
        return float(np.sqrt(self.mean((values - self.mean(values)) ** 2)))

    def design(self, terms: Sequence[Term]) -> Floats:
        """A column for each term."""
        lines = np.ones((len(terms), len(self.child)))
        for line, term in zip(lines, terms):
            for factor in term:
                line *= factor.values(self.parents[factor.parent].cells)
        return lines.T

    def blocks(self, width: int) -> Iterator[CompleteCases]:
        """In parts whose design matrices of this width are small."""
        size = max(_BLOCK_CELLS // width, 1)
        for start in range(0, max(len(self.child), 1), size):
            yield self.take(slice(start, start + size))


def is_moderate(numbers: Floats) -> bool:
    """Whether a file's single precision can hold the standard errors of such numbers."""
    return bool(np.nanmax(abs(numbers), initial=0) < _LARGEST)
