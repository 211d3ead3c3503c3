"""The rows of a table that two networks answer differently."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnq.analysis.comparing.states import is_recut, on_common_states, paired_states
from bnq.api.review.beliefs import CLEAR_ERRORS
from bnq.data.results import posterior_title
from bnq.errors import QueryError
from bnq.model.factors import Floats
from bnq.model.variables import Variable

_TIE = 1e-12  # Probabilities that are this close are equally good.
_ROUNDING = 1e-9  # of a mean, relative to its size


class RowChange(NamedTuple):
    """One row's old and new answer: a best state with its probability, or a mean.

    An answer is None if the row is impossible in that network.
    """

    row: int  # counted from 1
    old: str | float | None
    new: str | float | None
    old_p: float | None = None
    new_p: float | None = None


class RowChanges(NamedTuple):
    """The rows whose answer for the target changes, and how far the answers of all rows move."""

    target: str
    rows: int
    answer: str  # "best" or "mean"
    changed: Sequence[RowChange]  # those that move most come first
    largest: float  # the largest change of a probability, or of the mean, in any row
    average: float
    exact: bool

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"changed": [row._asdict() for row in self.changed]}


class Scored(NamedTuple):
    """One network's target, and its answers as `score` gives them."""

    target: Variable
    table: pa.Table
    is_exact: bool

    def numbers(self, title: str) -> Floats:
        return np.asarray(self.table[title], float)

    def posteriors(self) -> Floats:
        name, states = self.target.name, self.target.states
        return np.column_stack([self.numbers(posterior_title(name, state)) for state in states])


def row_changes(old: Scored, new: Scored) -> RowChanges:
    """The rows whose best state changes or, for a number, whose mean does.

    Means are compared too if the target's ranges were cut anew, since no best range is then shared.
    """
    name = old.target.name
    has_states = bool(old.target.states and new.target.states)
    has_means = all(f"mean({name})" in side.table.column_names for side in (old, new))
    if has_means and (not has_states or is_recut(old.target, new.target)):
        answer, (changed, sizes) = "mean", _changed_means(old, new)
    elif has_states:
        answer, (changed, sizes) = "best", _changed_bests(old, new)
    else:
        raise QueryError(
            f"{name} is a number in only one of the networks, so its answers cannot be compared.",
            "Choose another {target}.",
        )
    changed.sort(key=lambda change: -np.nan_to_num(sizes[change.row - 1], nan=np.inf))
    known = sizes[~np.isnan(sizes)]
    largest, average = (float(known.max()), float(known.mean())) if known.size else (0.0, 0.0)
    is_exact = old.is_exact and new.is_exact
    return RowChanges(name, old.table.num_rows, answer, changed, largest, average, is_exact)


def _changed_bests(old: Scored, new: Scored) -> tuple[list[RowChange], Floats]:
    """The rows whose best state changes, and the largest change of a probability in each row."""
    before, after = old.posteriors(), new.posteriors()
    old_rows, new_rows, _ = on_common_states(old.target, new.target, before, after)
    old_places, new_places, _ = paired_states(old.target, new.target)
    # A tie that the order of the states breaks the other way is no change.
    is_old_best, is_new_best = (p >= p.max(1, keepdims=True) - _TIE for p in (before, after))
    is_kept = (is_old_best[:, old_places] & is_new_best[:, new_places]).any(1)
    is_kept |= np.isnan(before[:, 0]) & np.isnan(after[:, 0])

    def best(target: Variable, posterior: Floats) -> tuple[str | None, float | None]:
        if np.isnan(posterior[0]):
            return None, None
        return target.states[posterior.argmax()], float(posterior.max())

    changed = []
    for row in np.flatnonzero(~is_kept).tolist():
        old_best, old_p = best(old.target, before[row])
        new_best, new_p = best(new.target, after[row])
        changed.append(RowChange(row + 1, old_best, new_best, old_p, new_p))
    return changed, abs(old_rows - new_rows).max(1, initial=0)


def _changed_means(old: Scored, new: Scored) -> tuple[list[RowChange], Floats]:
    """The rows whose mean moves by more than rounding and chance, and the move in each row."""
    name = old.target.name
    before, after = old.numbers(f"mean({name})"), new.numbers(f"mean({name})")
    variance = sum(
        np.nan_to_num(side.numbers(f"stderr({name})")) ** 2
        for side in (old, new)
        if f"stderr({name})" in side.table.column_names
    )
    chance = CLEAR_ERRORS * np.sqrt(variance)
    is_kept = np.isclose(before, after, rtol=_ROUNDING, atol=chance, equal_nan=True)
    changed = [
        RowChange(row + 1, _none_for_nan(before[row]), _none_for_nan(after[row]))
        for row in np.flatnonzero(~is_kept).tolist()
    ]
    return changed, abs(after - before)


def _none_for_nan(number: float) -> float | None:
    return None if np.isnan(number) else float(number)
