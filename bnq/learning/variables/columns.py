"""A column of cases as learning sees it, and the weights of a table's rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from bnq.data.dataset import Dataset
from bnq.data.weights import Weights, case_counts
from bnq.errors import FileError, suggestion
from bnq.learning.variables.refining import Refinement, refined
from bnq.model.factors import Floats, Integers, table_of_counts
from bnq.model.names import Names
from bnq.model.scales import Scale
from bnq.model.variables import Variable

FEW_NUMBERS = 10  # so many are states, and more are a measurement


class CaseColumn(NamedTuple):
    """A column with states has `codes`, in which an empty cell is the number of states.

    A measurement has only `numbers`, until it is cut into ranges.
    """

    name: str
    states: tuple[str, ...] = ()
    codes: Integers = np.empty(0, np.uint8)
    numbers: Floats | None = None  # NaN for an empty cell
    scale: Scale | None = None
    flaw: str = ""  # why it is left out
    has_dates: bool = False  # as its `numbers`
    set_rows: Integers = np.empty(0, int)  # these hold a set such as {a,b}, and are coded as empty
    finer: Refinement | None = None  # the ranges that a cut measurement gets once tables are learnt

    @property
    def size(self) -> int:
        return len(self.states)

    @property
    def is_empty(self) -> Integers:
        """For each row, whether its cell is empty."""
        return self.codes == self.size if self.numbers is None else np.isnan(self.numbers)

    def counts(self, weights: Floats | None) -> Floats:
        return table_of_counts(self.codes, weights, [self.size])

    def variable(self, parents: Sequence[str], table: Floats) -> Variable:
        return Variable(self.name, self.states, tuple(parents), table, scale=self.scale)


def with_finer_ranges(
    variables: Iterable[Variable], columns: Iterable[CaseColumn]
) -> list[Variable]:
    return refined(variables, {column.name: column.finer for column in columns if column.finer})


def column_named(cases: Dataset, name: str) -> int:
    """The position of the column with this name."""
    if (position := Names(cases.columns).find(str(name))) is None:
        raise FileError(
            f"{cases.name} has no column {name!r}. {suggestion(str(name), cases.columns)}"
        )
    return position


def weights_of(cases: Dataset) -> Floats | None:
    """How many cases each row stands for. A sampler's weights sum to their effective number."""
    if not len(cases):
        raise FileError(f"{cases.name} has no cases to learn from. Add rows below the header.")
    if not (column := Weights.in_columns(cases.columns)):
        return None
    weights = cases.read_weights(column)
    if column.is_logarithm and weights.max() > -inf:
        weights = np.exp(weights - weights.max())
        weights *= weights.sum() / (weights @ weights)
    if not 0 < weights.sum() < 1e300:
        raise FileError(f"The weights in {cases.name} sum to 0 or to no finite number. Check them.")
    return weights


def cases_per_row(cases: Dataset) -> Integers | None:
    """None if no row has a count. A row with a count of 0 still names states, so it is one case."""
    column = Weights.in_columns(cases.columns)
    if not column or column.is_logarithm or not len(cases):
        return None
    return np.maximum(case_counts(cases.read_weights(column)), 1)
