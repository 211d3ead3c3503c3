"""The three semirings that a tree can run in, and the guard against underflow.

Plain floats are fastest. Each array carries a *span*, a bound on |log2| of its non-zero entries,
so it is known beforehand whether a product could leave the range of a float. If it could, the
operands are rescaled by a power of two. If that is not enough, the job starts again in
logarithms. So no entry is ever rounded to zero, and a zero result means "impossible".
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bnq.loops import passes
from bnq.model.factors import Floats, Scope, log

Result = TypeVar("Result")

MAX_SPAN = passes.MAX_SPAN
TINY_MATRICES = 256  # multiplications, below which `matmul` is slow for a batch
LN2 = math.log(2)
_SMALL_PRODUCT = 2048  # terms, which are quickest to write out all at once
_CHUNK = 1 << 16  # entries of a temporary array
_SAFE_SUM = 1e-280  # a smaller sum of exponentials may have lost terms to underflow
_NEGLIGIBLE_LOG = -700.0  # `exp` is slow where it underflows


class OutOfRangeError(ArithmeticError):
    """The entries of one array lie too far apart for plain floats."""


class Semiring(NamedTuple):
    """How the entries of tables are multiplied and added."""

    logarithmic: bool
    times: np.ufunc
    plus: np.ufunc
    matmul: Callable[..., Floats]  # (B, M, K) with (B, K, N); a third argument takes the result


def rescaled(values: Floats, in_place: bool = False) -> tuple[Floats, int, float]:
    """The values over a power of two that centres them on 1, that power, and their span."""
    entries = values.ravel("K")
    high = float(entries.max())
    if high == 0:
        return values, 0, 0.0
    # Positive floats sort as their bits do, and subtracting 1 sends zeros to the far end.
    bits, one = entries.view(np.uint64), np.uint64(1)
    least = min((bits[start : start + _CHUNK] - one).min() for start in range(0, len(bits), _CHUNK))
    bottom, top = math.log2((least + one).view(np.float64)), math.log2(high)
    if top - bottom > 2 * MAX_SPAN - 2:
        raise OutOfRangeError
    power = round((bottom + top) / 2)
    centred = np.ldexp(values, -power, out=values if in_place else None)
    return centred, power, (top - bottom) / 2 + 1


def _max_matmul(left: Floats, right: Floats, out: Floats | None = None) -> Floats:
    """The max-plus product. NumPy is quick only along a long last axis, so one is put there."""
    batch, rows, inner = left.shape
    columns = right.shape[2]
    if inner == 1:
        return np.add(left, right, out)
    if left.size * columns <= _SMALL_PRODUCT:
        return _all_terms_at_once(np.maximum, left, right, out)
    if out is None:
        out = np.empty((batch, rows, columns))
    if out.strides[0] == out.itemsize and batch > 1:
        return _max_by_terms(left, right, out)
    if inner > 2 * max(rows, columns):
        left, flipped = np.ascontiguousarray(left), np.ascontiguousarray(right.mT)
        for row in range(rows):
            np.maximum.reduce(left[:, row, None] + flipped, 2, out=out[:, row])
    elif rows > columns:
        out[...] = _max_matmul(right.mT, left.mT).mT
    else:
        _max_by_terms(left, np.ascontiguousarray(right), out)
    return out


def _all_terms_at_once(plus: Any, left: Floats, right: Floats, out: Floats | None) -> Floats:
    total: Floats = plus.reduce(left[..., None] + right[:, None], 2, None, out)
    return total


def _max_by_terms(left: Floats, right: Floats, out: Floats) -> Floats:
    """The max-plus product, as a running maximum over the inner axis."""
    np.add(left[..., :1], right[:, :1], out)
    term = np.empty_like(out)
    for k in range(1, left.shape[2]):
        np.maximum(out, np.add(left[..., k : k + 1], right[:, k : k + 1], term), out=out)
    return out


def _log_matmul(left: Floats, right: Floats, out: Floats | None = None) -> Floats:
    """The product of matrices of logarithms, by shifting them and calling plain `matmul`."""
    inner, columns = right.shape[-2:]
    if inner == 1:
        return np.add(left, right, out)
    if left.size * columns <= _SMALL_PRODUCT // 4:
        return _all_terms_at_once(np.logaddexp, left, right, out)
    left_top, right_top = _finite_max(left, -1), _finite_max(right, -2)
    sums = np.exp(left - left_top) @ np.exp(right - right_top)
    total: Floats = np.add(log(sums), left_top + right_top, out)
    doubtful = sums < _SAFE_SUM
    if doubtful.any():
        # The largest terms of a row and a column need not meet, so these sums may have underflowed.
        doubtful &= np.isfinite(left).astype(float) @ np.isfinite(right).astype(float) > 0
        places = np.argwhere(doubtful)
        for part in np.array_split(places, 1 + len(places) * inner // _CHUNK):
            *batch, row, column = part.T
            terms = left[(*batch, row)] + right.swapaxes(-1, -2)[(*batch, column)]
            terms = np.ascontiguousarray(terms.T)
            top = terms.max(0)
            rest = np.exp(np.maximum(terms - top, _NEGLIGIBLE_LOG)).sum(0)
            total[(*batch, row, column)] = top + np.log(rest)
    return total


def _finite_max(values: Floats, axis: int | Scope | None) -> Floats:
    """The maxima along an axis, with 0 in place of minus infinity, so they can be subtracted."""
    top = values.max(axis, keepdims=True)
    return np.where(top > -np.inf, top, 0)


SUM = Semiring(False, np.multiply, np.add, np.matmul)
LOG_SUM = Semiring(True, np.add, np.logaddexp, _log_matmul)
LOG_MAX = Semiring(True, np.add, np.maximum, _max_matmul)


def without_underflow(work: Callable[[Semiring], Result]) -> Result:
    """Do `work` in plain floats or, if their range proves too narrow, in logarithms."""
    try:
        return work(SUM)
    except OutOfRangeError:
        pass  # Leaving the handler first frees the failed run's arrays.
    return work(LOG_SUM)


class Scaled(NamedTuple):
    """Numbers of any size: `values` (or their exponentials) times 2 ** `power`."""

    values: Floats
    power: int = 0
    logarithmic: bool = False

    def logs(self) -> Floats:
        return (self.values if self.logarithmic else log(self.values)) + self.power * LN2

    def log_number(self) -> float:
        """The logarithm of the only entry."""
        value: float = self.values.item()
        if self.logarithmic:
            return value + self.power * LN2
        mantissa, exponent = math.frexp(value)
        return math.log(2 * mantissa) + (self.power + exponent - 1) * LN2 if value else -math.inf

    def log_unit(self) -> float:
        """What derivatives are measured in: the logarithm of the only entry, or 0 for a zero."""
        return 0.0 if self.is_zero() else self.log_number()

    def is_zero(self) -> bool:
        if self.logarithmic:
            return bool(self.values.max() == -np.inf)
        return not (self.values.any() if self.values.ndim else self.values)

    def total(self, axes: Scope | None = None) -> Scaled:
        """The sums over `axes`, which stay with length 1."""
        plus = np.logaddexp if self.logarithmic else np.add
        return self._replace(values=plus.reduce(self.values, axes, keepdims=True))

    def over(self, divisor: Scaled) -> Floats:
        """The quotient as plain floats; NaN where both are zero."""
        with np.errstate(all="ignore"):
            if self.logarithmic or divisor.logarithmic:
                return np.exp(self.logs() - divisor.logs())
            numerator, numerator_power = np.frexp(self.values)
            denominator, denominator_power = np.frexp(divisor.values)
            power = numerator_power - denominator_power + (self.power - divisor.power)
            quotient: Floats = np.ldexp(numerator / denominator, power)
            return quotient

    def plus(self, other: Scaled) -> Scaled:
        return Scaled(np.logaddexp(self.logs(), other.logs()), 0, True)

    def shares(self) -> list[float] | None:
        """A vector's entries over their sum, or None if that is zero."""
        return shares(self.values, self.logarithmic) or None


def shares(weights: Floats, logarithmic: bool) -> list[float]:
    """A vector's entries over their sum; none if that is zero."""
    if logarithmic:
        weights = np.exp(weights - _finite_max(weights, None))
    entries = weights.tolist()
    total = sum(entries)
    return [entry / total for entry in entries] if total else []
