"""Where a command's result goes, and in which format."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, cast

import click

from bnq.errors import listing
from bnq.files import atomic_write
from bnq.render.records import write_csv, write_json

if TYPE_CHECKING:
    from bnq.model.network import Network
    from bnq.render.blocks import Block, TableBlock

_SUFFIX_FORMATS = {"jsonl": "json", "ndjson": "json", "pq": "parquet", "htm": "html"}
# A file with one of these extensions is expected to be in that format. Any other name, such as
# answer.txt or run.3, promises nothing and gets the command's usual output.
_FORMAT_SUFFIXES = (
    "csv tsv tab json parquet arrow feather ipc orc avro h5 hdf5 npy npz pkl pickle "
    "db sqlite sqlite3 duckdb sql rds rda rdata mat sav dta arff "
    "html xhtml mhtml md markdown rst adoc tex latex typ ipynb pdf ps eps rtf epub "
    "doc docx odt ppt pptx odp png jpg jpeg gif bmp tif tiff webp svg dot gv mmd graphml gml "
    "yaml yml toml xml bif xmlbif bifxml net xdsl dne dsc uai"
)
_WORKBOOK_SUFFIXES = ("xlsx", "xlsm", "xlsb", "xls", "ods")
_ARCHIVE_SUFFIXES = ("zip", "bz2", "xz", "zst", "lz4", "7z", "rar", "tar", "tgz")


class Output:
    """A command's output stream, and the format that it is written in."""

    def __init__(self, stream: IO[str], format: str) -> None:
        self.stream = stream
        self.format = format
        self._page: list[Block] = []

    @property
    def shows_blocks(self) -> bool:
        return self.format in ("table", "html")

    def show(self, blocks: Iterable[Block]) -> None:
        """A terminal gets the blocks at once. A page gathers them until `finish`."""
        if self.format == "html":
            self._page += blocks
        else:
            print_blocks(self.stream, blocks)

    def finish(self) -> None:
        if self.format == "html":
            from bnq.render.blocks import Heading
            from bnq.render.html import page

            titles = [block.title for block in self._page if isinstance(block, Heading)]
            self.stream.write(page(titles[0] if titles else "bnq", self._page))


def print_blocks(stream: IO[str], blocks: Iterable[Block]) -> None:
    """All the blocks are worked out before any is written, so an error leaves no half a table."""
    from bnq.render.terminal import console

    console.print_blocks(stream, list(blocks))


def chosen_format(options: dict[str, Any]) -> str | None:
    """What --json, --format or the name after -o asks for, among the command's own formats.

    A name that promises some other format is refused, unless an option says what to put in it.
    """
    if options["as_json"] and options["format"] not in (None, "json"):
        raise click.UsageError(f"--json and --format {options['format']} disagree. Drop one.")
    suffix = os.path.splitext((options["output"] or "").lower().removesuffix(".gz"))[1][1:]
    if suffix in _ARCHIVE_SUFFIXES:
        raise click.UsageError(f"bnq cannot write a .{suffix} file. To compress, end with .gz.")
    if suffix in _WORKBOOK_SUFFIXES:
        raise click.UsageError(
            f"bnq cannot write a .{suffix} file: it reads workbooks, but does not write them. "
            "Choose another ending, such as .csv for a table, which Excel opens."
        )
    if options["as_json"] or options["format"]:
        return str(options["format"] or "json")
    command = click.get_current_context().command
    format_option: Any = next(option for option in command.params if option.name == "format")
    offered, implied = format_option.type.choices, _SUFFIX_FORMATS.get(suffix, suffix)
    if implied in offered:
        return implied
    if implied in _FORMAT_SUFFIXES.split():
        endings = [f".{format}" for format in offered if format != "table"]
        raise click.UsageError(
            f"bnq {command.name} cannot write a .{suffix} file. End the name after -o with one of "
            f"{listing([*endings, '.txt'])}, or choose with --format."
        )
    return None


@contextmanager
def binary_output(path: str | None) -> Iterator[IO[bytes]]:
    """Stdout, or a file that is replaced only if all goes well. A .gz file is compressed."""
    if path is None or path == "-":
        yield sys.stdout.buffer
        return
    with atomic_write(path) as file:
        if path.lower().endswith(".gz"):
            import gzip

            with gzip.GzipFile("", "wb", 1, file, mtime=0) as compressed:
                yield cast("IO[bytes]", compressed)
        else:
            yield file


@contextmanager
def text_output(path: str | None) -> Iterator[IO[str]]:
    if path in (None, "-"):
        yield sys.stdout
        return
    with binary_output(path) as file:
        stream = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        yield stream
        stream.detach()


@contextmanager
def open_output(options: dict[str, Any]) -> Iterator[Output]:
    format = chosen_format(options) or "table"
    with text_output(options["output"]) as stream:
        if (
            format in ("csv", "html")
            and isinstance(stream, io.TextIOWrapper)
            and not stream.isatty()
        ):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        output = Output(stream, format)
        yield output
        output.finish()


def write_result(
    options: dict[str, Any],
    record: Callable[[], dict[str, Any]],
    sheet: Callable[[], TableBlock],
    blocks: Callable[[], Iterable[Block]],
) -> None:
    """The record as JSON, the sheet as CSV, or the blocks. Only that one form is worked out."""
    with open_output(options) as output:
        if output.format == "json":
            write_json(output.stream, record())
        elif output.format == "csv":
            write_csv(output.stream, sheet())
        else:
            output.show(blocks())


def write_network(network: Network, path: str | None, format: str | None) -> None:
    from bnq.formats import dumps, save

    if path in (None, "-"):
        # As bytes, because a network file is UTF-8 in any locale.
        click.echo(dumps(network, format or "yaml").encode(), nl=False)
    else:
        save(network, str(path), format)
