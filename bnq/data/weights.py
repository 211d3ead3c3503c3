"""How many cases each row stands for, and how to share those cases among folds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnq.data.cells import WEIGHT_COLUMNS
from bnq.data.coding import distinct, refuse_two_readings
from bnq.data.source import CellError, without_json
from bnq.errors import FileError, QueryError
from bnq.model.factors import Floats, Integers
from bnq.model.names import readings

_MOST_DEALT = 10**9 - 1  # cases that NumPy's hypergeometric sampler can draw from


class Weights(NamedTuple):
    """The column that weighs the rows.

    `_weight` and NumCases count cases. `_log_weight` is a sampler's, and has no scale of its own.
    """

    position: int
    is_logarithm: bool

    @staticmethod
    def in_columns(titles: list[str]) -> Weights | None:
        """The column of weights among these, if there is one."""
        folded = [title.strip().casefold() for title in titles]
        if "numcases" in folded and ("_weight" in folded or "_log_weight" in folded):
            raise FileError("The cases have both NumCases and a column of weights. Keep one.")
        for name in WEIGHT_COLUMNS:
            if name in folded:
                return Weights(folded.index(name), name == "_log_weight")
        return None

    def read(self, batch: pa.RecordBatch) -> Floats:
        """The batch's weights as they are written, so a logarithm stays one."""
        column, title = without_json(batch.column(self.position)), batch.schema.names[self.position]
        try:
            plain = pc.utf8_trim_whitespace(column) if column.type == pa.string() else column
            values = plain.cast(pa.float64(), safe=False).fill_null(self._if_empty).to_numpy()
        except pa.ArrowException:
            refuse_two_readings(column, title)
            texts, _, picks = distinct(column, title)
            values = np.array(list(map(self._number, texts)))[picks]
        wrong = np.flatnonzero(~((values < np.inf) & (self.is_logarithm | (values >= 0))))
        if len(wrong):
            wanted = "a logarithm" if self.is_logarithm else "a number such as 1.5, 0 or more"
            cell = column[wrong[0]].as_py()
            raise CellError(wrong[0], title, f"{cell!r} is no weight. Write {wanted}.")
        return values  # type: ignore[no-any-return]

    @property
    def _if_empty(self) -> float:
        return -np.inf if self.is_logarithm else np.nan  # the logarithm of zero is written as null

    def _number(self, text: str | None) -> float:
        if not text or not text.strip():
            return self._if_empty
        if self.is_logarithm and text.strip().lower() == "-inf":
            return -np.inf
        return numbers[0] if len(numbers := readings(text)) == 1 else np.nan


def case_counts(weights: Floats) -> Integers:
    """How many cases each row is dealt as."""
    cases = np.where(weights > 0, np.maximum(np.rint(weights), 1), 0)
    # A row of very many cases is dealt in equal bundles, to stay within the sampler's limit.
    most = (_MOST_DEALT - len(cases)) // max(int((cases > 1).sum()), 1)
    counts: Integers = np.minimum(cases, most).astype(np.int64)
    return counts


def fold_weights(weights: Floats, count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """For each of `count` folds, the part of each row's weight that the fold holds out.

    The cases that the rows stand for are dealt at random into folds of equal size, as if each had
    a row to itself. A row stands for its weight in cases, rounded, and they share that weight
    equally. So a row that weighs less than 1.5 stays whole. Memory does not grow with the weights.
    """
    cases = case_counts(weights)
    total = int(cases.sum())
    if count > total:
        raise QueryError(f"{total:,} cases cannot make {count:,} folds. Ask for fewer.")
    if cases.max() == 1:
        fold_of_row = np.full(len(cases), -1)
        fold_of_row[cases > 0] = rng.permutation(total) % count
        for fold in range(count):
            yield np.where(fold_of_row == fold, weights, 0)
        return
    undealt = cases.copy()
    for fold in range(count):
        dealt = rng.multivariate_hypergeometric(undealt, len(range(fold, total, count)))
        undealt -= dealt
        # A row that is dealt whole must leave exactly nothing to train on, despite rounding.
        yield np.where(dealt == cases, weights, dealt * (weights / np.maximum(cases, 1)))
