"""Whether a table fits the memory budget, and if not, what all of the learning would need."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

import pyarrow as pa

from bnq.data.dataset import Dataset, TableSize, as_dataset
from bnq.errors import BudgetError
from bnq.runtime.budget import Budget, format_bytes

_SCRATCH_BYTES = 64  # for each row, while one column is read or cut
# A classifier counts its own arrays once the columns are cut. These bound that count beforehand.
_CELL_BYTES, _ROW_BYTES, _COLUMN_BYTES, _FIXED_BYTES = 13, 48, 1 << 19, 16 << 20


def read_within_memory(
    cases: Any, target: str | None, encoding: str | None, budget: Budget
) -> Dataset:
    """Reading stops as soon as the table passes the budget."""
    refuse = partial(_refuse, target=target, budget=budget)
    return as_dataset(cases, encoding, budget, [target] if target else [], refuse)


def require_room(data: Dataset, is_our_copy: bool, target: str | None, budget: Budget) -> int:
    """The bytes that the cases will take. It refuses if the budget lacks them.

    A frame that belongs to the caller is not counted, since it is in memory already.
    """
    size = TableSize(data.table.schema, len(data), data.table.nbytes if is_our_copy else 0)
    if _held_bytes(size) + _SCRATCH_BYTES * size.rows > budget.memory:
        _refuse(size, target, budget)
    return _held_bytes(size)


def _held_bytes(size: TableSize) -> int:
    """Those of the table, and of its columns once they are read as states or numbers."""
    widths = [2 if pa.types.is_dictionary(kind) else 8 for kind in size.schema.types]
    return size.bytes + size.rows * sum(widths)


def _refuse(size: TableSize, target: str | None, budget: Budget) -> NoReturn:
    """The refusal names enough for the later stages too, so that one more try succeeds."""
    columns = len(size.schema)
    needed = _held_bytes(size) + _SCRATCH_BYTES * size.rows
    if target is not None:
        needed += size.rows * (_CELL_BYTES * columns + _ROW_BYTES)
        needed += _COLUMN_BYTES * columns + _FIXED_BYTES
    rows = "all rows" if size.is_whole else f"just the first {size.rows:,} rows"
    raise BudgetError(
        f"Learning from {rows} of these {columns:,} columns needs about "
        f"{format_bytes(1.1 * needed)} of memory, and the budget is {format_bytes(budget.memory)}.",
        "Raise {memory}, or use fewer rows or columns.",
    )
