"""Square roots of covariance matrices, which need not be held as matrices."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from bnq.model.factors import Floats

REACH = 1.959964  # standard errors on each side of a 95% interval


class Root(Protocol):
    """A matrix R with a column for each fitted number, such that their covariance is R'R.

    So the fitted numbers err by z R, where z is a row of independent standard normal numbers.
    """

    @property
    def size(self) -> int:
        """The number of rows of R, and so the length of z."""

    def shifts(self, normals: Floats) -> Floats:
        """z R, for each row z."""

    def influences(self, gradients: Floats) -> Floats:
        """g R', for each row g. From derivatives by the fitted numbers, it gives those by z."""


class Matrix(NamedTuple):
    """A root that is held as its matrix R."""

    matrix: Floats

    @property
    def size(self) -> int:
        return len(self.matrix)

    def shifts(self, normals: Floats) -> Floats:
        return normals @ self.matrix

    def influences(self, gradients: Floats) -> Floats:
        return gradients @ self.matrix.T


class Covariance(NamedTuple):
    """Of one variable's fitted numbers, as the sum of two parts.

    The `separate` part is independent of every other variable's. The `shared` parts of all the
    variables are driven by the same z.
    """

    separate: Root | None = None
    shared: Root | None = None
