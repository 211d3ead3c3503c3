"""Results for scripts: JSON Lines and CSV."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

from bnq.text import printable, spreadsheet_text

if TYPE_CHECKING:
    from bnq.render.blocks import TableBlock


def write_json(stream: IO[str], record: Mapping[str, Any]) -> None:
    stream.write(json.dumps(record, allow_nan=False) + "\n")


def write_csv(stream: IO[str], table: TableBlock, header: bool = True) -> None:
    """Write a table, with any text that a spreadsheet would run as a formula made harmless.

    Without the `header`, the rows continue an earlier table with the same columns.
    """
    import csv

    titles = [column.title for column in table.columns]
    rows = [titles, *table.rows] if header else table.rows
    clean = printable if stream.isatty() else str
    csv.writer(stream, lineterminator="\n").writerows(
        [clean(spreadsheet_text(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )
