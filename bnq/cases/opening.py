"""From a path or stdin to a source of cases. The format is told from the content."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.cases.source import Source, batch_parts, memory_source, not_text, rows_per_batch
from bnq.errors import FileError
from bnq.model.network import Network

_FIRST_BYTES = 1 << 22
_LONGEST_ROW = 1 << 26
_SMALL_PIECES = 6  # share a small file among the threads; larger ones then make them wait less


class Text:
    """A file's bytes as UTF-8, with a count of how far into the file they reach."""

    def __init__(self, file: Any, name: str, encoding: str | None) -> None:
        self.name, self._file, self._encoding = name, file, encoding
        self.size = _size(file)
        self._stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            self._decoder = encoding and io.TextIOWrapper(self._stream, encoding, newline="")
        except LookupError:
            raise FileError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
        self.start = self._read(_FIRST_BYTES).removeprefix(codecs.BOM_UTF8)

    def pieces(
        self, start: bytes, line: int, size: int, rows_end: Callable[[bytes], int]
    ) -> Iterator[tuple[bytes, int, int]]:
        """Whole rows, about `size` bytes at a time, with their first line and the bytes read."""
        data, done = start, 0
        for number in count():
            if number == _SMALL_PIECES:
                size *= 2
            more = self._read(max(size - len(data), 1))
            data += more
            end = rows_end(data) if more else len(data)
            if not end and len(data) > _LONGEST_ROW:
                raise FileError(
                    f"{self.name}, line {line}: This row goes on for over {_LONGEST_ROW >> 20} "
                    "MiB. Look for a quote that is never closed."
                )
            if not end and more:
                size = 2 * len(data)
            if end:
                done = self._file.tell() if self.size else done + end
                yield data[:end], line, done
                feeds = int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord("\n")))
                line += feeds or data.count(b"\r", 0, end)
            data = data[end:]
            if not more:
                self.close()
                return

    def close(self) -> None:
        if self.name != "stdin":
            self._file.close()

    __del__ = close

    def _read(self, size: int) -> bytes:
        try:
            return self._decoder.read(size).encode() if self._decoder else self._stream.read(size)
        except UnicodeError:
            raise not_text(self.name, None, self._encoding) from None
        except (OSError, EOFError, zlib.error) as error:
            raise FileError(f"Cannot read {self.name}: {error}. Get a fresh copy.") from None


def open_source(cases: Any, is_known: Callable[[str], bool], encoding: str | None) -> Source:
    """`is_known` says whether a name is that of a wanted column, which locates the header."""
    if not isinstance(cases, str | os.PathLike):
        return memory_source(cases)
    path = os.fspath(cases)
    name = "stdin" if path == "-" else path
    try:
        file: Any = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        magic = file.peek(4)[:4]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(f"Cannot read {name}: {cause}. Check the path.") from None
    if magic == b"PAR1":
        return _parquet_source(file, name)
    text = Text(file, name, encoding)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise FileError(f"{name} is a workbook or a zip file. Save the table as CSV.")
    if b"\0" in text.start[:8]:
        raise not_text(name, 1, encoding)
    if not text.start.strip():
        raise FileError(f"{name} is empty. A table needs a header that names its columns.")
    if re.match(rb"\s*\[\s*\{", text.start):
        raise FileError(f"{name} is a JSON array. Write one object on each line: jq -c '.[]'.")
    if re.match(rb'\s*\{\s*["}]', text.start):
        from bnq.cases.jsonlines import JsonLines

        return JsonLines(text)
    from bnq.cases.delimited import Delimited

    return Delimited(text, is_known)


def load_beside_cases(load: Callable[..., Network], path: Any, encoding: str | None) -> Network:
    """An encoding is for text that is not UTF-8: often the cases, but not their network."""
    if encoding and path != "-":
        try:
            return load(path)
        except FileError as error:
            if "--encoding" not in str(error):
                raise
    return load(path, encoding=encoding)


def _size(file: Any) -> int | None:
    try:
        return os.fstat(file.fileno()).st_size or None if file.seekable() else None
    except OSError:
        return None


def _parquet_source(file: Any, name: str) -> Source:
    from pyarrow import parquet

    def damaged(error: Exception) -> FileError:
        return FileError(f"{name} is a damaged Parquet file ({error}). Get a fresh copy.")

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for group in range(reader.num_row_groups):
                for batch in reader.iter_batches(rows_per_batch(len(schema)), [group]):
                    yield batch.replace_schema_metadata()
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    # Parquet's index is at its end, so a pipe has to be read whole.
    data = name if name != "stdin" and file.seekable() else pa.BufferReader(file.read())
    if name != "stdin":
        file.close()
    try:
        reader = parquet.ParquetFile(pa.OSFile(data) if data is name else data)
        schema = reader.schema_arrow.remove_metadata()
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    return Source(name, schema, batch_parts(batches()), reader.metadata.num_rows)
