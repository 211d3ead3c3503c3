"""A register's value in each case of an exact run: a linear form in independent random numbers.

Those are standard normal numbers, and *sources*. A source is a `RandomTerm` of any family, which a
threshold may have confined to an interval.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import compared
from bnq.model.laws.law import NORMAL, Law

_CANCELLED = 1e-13  # a difference that is this share of its operands is only their rounding


class NotExactError(Exception):
    """The program has no exact answer within reach. The argument names the variable at fault."""


class RandomTerm(NamedTuple):
    """A random number, which in each case is known to lie between `low` and `high`."""

    law: Law
    arguments: tuple[Any, ...]
    low: Any
    high: Any

    def rows(self, rows: Integers) -> RandomTerm:
        """The term in these cases."""
        arguments = tuple([taken(argument, rows) for argument in self.arguments])
        return RandomTerm(self.law, arguments, taken(self.low, rows), taken(self.high, rows))

    def log_share(self, low: Any, high: Any) -> Any:
        """ln of the chance that it lies between two further bounds."""
        if self.law.is_count:  # No threshold cuts a count, since it is listed where one is needed.
            return self.law.log_mass(np.ceil(low), np.ceil(high), *self.arguments)
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        whole = self.law.log_mass(self.low, self.high, *self.arguments)
        share = np.minimum(self.law.log_mass(low, high, *self.arguments) - whole, 0)
        # A sliver that rounding has cut from the end of an interval has no chance of its own.
        share = np.where((low < high) & ~compared("=", low, high), share, -np.inf)
        return np.where((low == self.low) & (high == self.high), 0, share)

    def moments(self) -> tuple[Any, Any]:
        """Its mean and its variance in each case, given its bounds there."""
        least, most = self.law.support(*self.arguments)
        mean, variance = self.law.moments(*self.arguments)
        is_cut = (self.low > least) | (self.high < most)
        if not np.any(is_cut):
            return mean, variance
        cut_mean, cut_variance = self.law.moments_between(self.low, self.high, *self.arguments)
        return np.where(is_cut, cut_mean, mean), np.where(is_cut, cut_variance, variance)


STANDARD_NORMAL = RandomTerm(NORMAL, (np.float64(0), np.float64(1)), -np.inf, np.inf)


class LinearForm(NamedTuple):
    """A constant, plus multiples of standard normal numbers, plus multiples of other sources.

    `normals` has a row for each case. The rest are arrays over the cases, or single numbers.
    """

    constant: Any
    normals: Floats | None = None
    terms: Mapping[int, Any] = {}  # the multiple of each source, by its number

    @property
    def is_known(self) -> bool:
        """Whether it is just its constant."""
        return self.normals is None and not self.terms

    def rows(self, rows: Integers) -> LinearForm:
        """The form in these cases."""
        normals = None if self.normals is None else self.normals[rows]
        terms = {source: taken(multiple, rows) for source, multiple in self.terms.items()}
        return LinearForm(taken(self.constant, rows), normals, terms)

    def plus(self, other: LinearForm) -> LinearForm:
        if other.is_known or self.is_known:
            random = self if other.is_known else other
            return LinearForm(self.constant + other.constant, random.normals, random.terms)
        normals = self.normals if other.normals is None else other.normals
        if self.normals is not None and other.normals is not None:
            normals = by_case(summed, self.normals, other.normals)
        terms = {**self.terms, **other.terms}
        for source in self.terms.keys() & other.terms.keys():
            terms[source] = summed(self.terms[source], other.terms[source])
        return LinearForm(self.constant + other.constant, normals, terms)

    def times(self, factor: Any) -> LinearForm:
        normals = None if self.normals is None else by_case(mul, self.normals, factor[..., None])
        terms = {source: multiple * factor for source, multiple in self.terms.items()}
        return LinearForm(self.constant * factor, normals, terms)

    def where(self, holds: Any, otherwise: LinearForm) -> LinearForm:
        """This form in the cases where `holds` is true, and the other form elsewhere."""
        normals = None
        if self.normals is not None or otherwise.normals is not None:
            first, second = (0 if f.normals is None else f.normals for f in (self, otherwise))
            normals = by_case(np.where, holds[..., None], first, second)
        terms = {
            source: np.where(holds, self.terms.get(source, 0.0), otherwise.terms.get(source, 0.0))
            for source in {**self.terms, **otherwise.terms}
        }
        constant = np.where(holds, self.constant, otherwise.constant)
        return LinearForm(constant, normals, terms).trimmed()

    def trimmed(self) -> LinearForm:
        """Without the parts that are 0 in every case."""
        normals = self.normals if self.normals is not None and compact(self.normals).any() else None
        terms = {source: multiple for source, multiple in self.terms.items() if np.any(multiple)}
        return LinearForm(self.constant, normals, terms)

    def normal_variance(self) -> Any:
        """The variance of its normal part in each case."""
        return 0.0 if self.normals is None else np.einsum("ij,ij->i", self.normals, self.normals)

    def random_parts(self) -> Any:
        """How many sources it has in each case. All its normal numbers count as one."""
        count = sum(np.asarray(multiple != 0, int) for multiple in self.terms.values())
        return count + (np.asarray(self.normal_variance()) > 0)


def compact(normals: Any) -> Any:
    """Only the first row if that is broadcast to all the cases, and otherwise every row."""
    return normals[:1] if np.ndim(normals) > 1 and not normals.strides[0] else normals


def by_case(operation: Callable[..., Any], *operands: Any) -> Floats:
    """The operation for each case. It is done only once if the operands are the same in all."""
    result: Floats = operation(*map(compact, operands))
    shape = np.broadcast(*operands).shape
    return result if result.shape == shape else np.broadcast_to(result, shape)


def summed(first: Any, second: Any) -> Any:
    """The sum, but exactly 0 where the two cancel, so that X - X is known for certain."""
    total = first + second
    return np.where(abs(total) <= _CANCELLED * abs(first), 0.0, total)


def taken(column: Any, rows: Integers) -> Any:
    """These rows of a column. A single number stands for all rows, and stays as it is."""
    return column[rows] if np.ndim(column) else column
