"""What the commands that make rows share: where the rows go, and in which format."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from bnq.cli.options import format_options
from bnq.cli.output import binary_output, chosen_format, print_blocks, text_output, write_result

if TYPE_CHECKING:
    import pyarrow as pa

    from bnq.render.blocks import Blocks, Screen, TableBlock
    from bnq.runtime.budget import Budget

FIRST_ROWS = 10

row_format_options = format_options("table", "csv", "tsv", "json", "parquet")


def row_format(options: dict[str, Any]) -> str:
    """The format asked for; otherwise "table" at a terminal, and "csv" in a pipe or a file."""
    path = options["output"]
    at_terminal = path in (None, "-") and sys.stdout.isatty()
    format = chosen_format(options)
    if format == "parquet" and at_terminal:
        raise click.UsageError("Parquet is not text. Add -o FILE.parquet.")
    return format or ("table" if at_terminal else "csv")


def write_explanation(
    options: dict[str, Any],
    record: Callable[[], dict[str, Any]],
    sheet: Callable[[], TableBlock],
    blocks: Callable[[], Blocks],
) -> None:
    """What --explain gives in place of the rows. It is a table for people even in a pipe."""
    if (format := chosen_format(options)) in ("tsv", "parquet"):
        raise click.UsageError(f"--explain gives a table, JSON or CSV, and not {format}.")
    write_result(options, record, sheet, blocks)


def emit_rows(
    options: dict[str, Any],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    budget: Budget,
    *,
    heading: Callable[[Screen], Blocks],
    pinned: int = 0,
    task: str = "",
    total: int | None = None,
) -> int:
    """Send the rows where `row_format_options` say, and return how many there were.

    A file is replaced only once every batch has arrived. The "table" format runs through all the
    batches, asks `heading` for a title or a summary, and shows the first rows, keeping the
    last `pinned` columns in view. With a `task`, the progress bar counts rows up to `total`.
    """
    import pyarrow as pa

    from bnq.data.writing import write_rows

    format = row_format(options)
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in batches:
            count += batch.num_rows
            if task:
                budget.report(task, count, total)
            yield batch
        if task:
            budget.report(task, count, count)

    if format != "table":
        with binary_output(options["output"]) as stream:
            write_rows(stream, format, schema, counted(), budget.threads)
        return count
    head = []
    for batch in counted():
        if count - batch.num_rows < FIRST_ROWS:
            head.append(batch.slice(0, FIRST_ROWS))
    from bnq.render.results.rows import first_rows_blocks
    from bnq.render.terminal.console import screen_of

    head = [
        batch.select(schema.names) if batch.num_columns > len(schema) else batch for batch in head
    ]
    with text_output(options["output"]) as text:
        screen, first = screen_of(text), pa.Table.from_batches(head, schema)[:FIRST_ROWS]
        print_blocks(text, [*heading(screen), *first_rows_blocks(screen, first, count, pinned)])
    return count
