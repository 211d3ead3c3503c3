"""Checking and normalising the rows of all of a network's tables at once."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bnq.model.factors import Floats

# Limits on how far a row's sum is from 1. The 1e-9 keeps 0.333 * 3 and 0.33 * 3 inside theirs.
ROUNDING = 1e-14  # the row is kept as it is
QUIET = 0.001 + 1e-9  # it is normalised
TOLERATED = 0.01 + 1e-9  # it is normalised with a warning
RESIDUE = 1e-6  # how far below 0 a tool that subtracts in single precision can leave an entry
FAULTS_PER_TABLE = 50


class BadRow(NamedTuple):
    """A row that is refused or warned of, by the position of its table and its place in that."""

    table: int
    row: int
    complaint: str  # ends a sentence that starts "The probabilities"
    is_warning: bool


def normalised(tables: Sequence[Floats], weights: bool) -> tuple[list[Floats], list[BadRow]]:
    """Read-only copies whose rows sum to 1, and the bad rows. With `weights`, any sum above 0 will
    do.
    """
    if not tables:
        return [], []
    entries, bad_rows = joined(tables), []
    counts, starts, widths = _row_layout(tables)
    if entries[entries.argmin()] < 0:
        entries[(entries < 0) & (entries >= -RESIDUE)] = 0
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(entries, starts)
        misses = abs(sums - 1)
        worst = misses[misses.argmax()]  # quicker than `max` on a short array
        if not (worst <= QUIET and entries[entries.argmin()] >= 0):  # NaN comes here too
            lowest = np.minimum.reduceat(entries, starts)
            is_wrong, is_mild = ~(misses <= QUIET), misses <= TOLERATED
            if weights:
                # Weights that are all fractions were probably meant to sum to 1.
                are_fractions = (np.maximum.reduceat(entries, starts) <= 1) & (
                    np.add.reduceat(entries % 1, starts) > 0
                )
                is_usable = (sums > 0) & (sums < np.inf)
                is_wrong, is_mild = ~is_usable | (are_fractions & ~is_mild), is_usable
            bad_rows = list(
                _bad_rows(is_wrong | (lowest < 0), is_mild & (lowest >= 0), counts, sums, lowest)
            )
        if worst > ROUNDING:
            sums[misses <= ROUNDING] = 1
            entries /= sums.repeat(widths)
    return parted(entries, tables), bad_rows


def row_sums(tables: Sequence[Floats]) -> Floats:
    """The sum of each row of each table, one after another."""
    with np.errstate(all="ignore"):
        return np.add.reduceat(joined(tables), _row_layout(tables)[1])


def joined(arrays: Sequence[Floats]) -> Floats:
    """A copy of the entries of all the arrays, as one flat array."""
    entries = np.concatenate(arrays, axis=None)
    entries += 0.0  # -0.0 becomes 0.0
    return entries


def parted(entries: Floats, like: Sequence[Floats]) -> list[Floats]:
    """Read-only views of `entries`, shaped like the arrays that it was joined from."""
    entries.flags.writeable = False
    views, start = [], 0
    for array in like:
        views.append(entries[start : start + array.size].reshape(array.shape))
        start += array.size
    return views


def _row_layout(tables: Sequence[Floats]) -> tuple[list[int], Any, Any]:
    """Each table's number of rows, and each row's start and width among the joined entries."""
    sizes = [table.shape[-1] for table in tables]
    counts = [table.size // size for table, size in zip(tables, sizes)]
    widths = np.array(sizes).repeat(counts)
    return counts, widths.cumsum() - widths, widths


def _bad_rows(
    is_wrong: Any, is_mild: Any, counts: list[int], sums: Floats, lowest: Floats
) -> Iterator[BadRow]:
    """For each table, its first few errors, and one of the mild faults that only get a warning."""
    first_rows = list(accumulate(counts, initial=0))
    for table in np.logical_or.reduceat(is_wrong, first_rows[:-1]).nonzero()[0].tolist():
        span = slice(first_rows[table], first_rows[table + 1])
        for row in np.flatnonzero(is_wrong[span] & ~is_mild[span])[:FAULTS_PER_TABLE].tolist():
            yield BadRow(
                table, row, _complaint(sums[span][row], lowest[span][row]), is_warning=False
            )
        for row in np.flatnonzero(is_wrong[span] & is_mild[span])[:1].tolist():
            complaint = f"sum to {sums[span][row]:.6g}, so they were scaled to sum to 1."
            if abs(sums[span][row] - 1) > TOLERATED:
                complaint += " Is one of them a typo?"
            yield BadRow(table, row, complaint, is_warning=True)


def _complaint(total: float, lowest: float) -> str:
    if lowest < 0:
        return f"hold {lowest:g}. A probability cannot be negative."
    if np.isnan(total):
        return "hold NaN. Use numbers from 0 to 1."
    percent = " Write 0.25 for 25%." if abs(total - 100) <= 1 else ""
    return f"sum to {total:.6g}. Make them sum to 1.{percent}"
