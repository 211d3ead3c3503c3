"""A text file of cases, cut into parts of whole rows."""

import codecs
import os
import select
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from bnq.data.source import UnparsedPart
from bnq.errors import FileError
from bnq.files import READ_ERRORS, unreadable, unzipped

_FIRST_BYTES = 1 << 22
_LONGEST_ROW = 1 << 26
# Small parts share a small file among the threads. After these, parts are twice as large, so that
# the threads wait less.
_SMALL_PARTS = 6
# A pipe has paused after so many seconds: soon after a row or two, and later within a flood.
_TRICKLE_BYTES, _TRICKLE_SECONDS, _FLOOD_SECONDS = 1 << 14, 0.002, 0.5


class Text:
    """A file's bytes as UTF-8. If it `is_live`, a read ends early when the input pauses."""

    def __init__(self, file: Any, name: str, encoding: str | None, is_live: bool) -> None:
        self.name, self._file, self._encoding = name, file, encoding
        self.size = self._poll = None
        with suppress(OSError):  # it may have no descriptor
            self.size = (file.seekable() and os.fstat(file.fileno()).st_size) or None
            if is_live and not file.seekable() and hasattr(select, "poll"):
                self._poll = select.poll()
                self._poll.register(file, select.POLLIN)
        self._stream = unzipped(file)
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        self.is_paused = self._is_over = False
        self.start = self._read(_FIRST_BYTES).removeprefix(codecs.BOM_UTF8)

    def wait_until(self, is_enough: Callable[[bytes], object]) -> None:
        """Read more of a live stream into `start`, until that is enough or the stream ends."""
        while self.is_paused and len(self.start) < _FIRST_BYTES and not is_enough(self.start):
            self.start += self._read(_FIRST_BYTES)

    def parts(
        self, start: int, line: int, size: int, rows_end: Callable[[bytes], int]
    ) -> Iterator[UnparsedPart]:
        """Whole rows from that byte and line on, about `size` bytes at a time."""
        data, done = self.start[start:], 0
        for number in count():
            if number == _SMALL_PARTS:
                size *= 2
            if number or not self.is_paused:
                data += self._read(max(size - len(data), 1))
            end = len(data) if self._is_over else rows_end(data)
            if not end and len(data) > _LONGEST_ROW:
                raise FileError(
                    f"{self.name}, line {line}: This row goes on for over {_LONGEST_ROW >> 20} "
                    "MiB. Look for a quote that is never closed."
                )
            if end or self.is_paused:
                done = self._file.tell() if self.size else done + end
                yield UnparsedPart(data[:end], line, done, self.is_paused)
                line += line_ends(data[:end])
            if self._is_over:
                return self.close()
            data = data[end:]
            if not end:  # Not even one row fitted.
                size = max(size, 2 * len(data))

    def close(self) -> None:
        if self.name != "stdin":
            self._file.close()

    __del__ = close

    def _read(self, size: int) -> bytes:
        pieces, length = [], 0
        self.is_paused = False
        try:
            while length < size and not (self._is_over or self.is_paused):
                piece = self._stream.read1(size - length)
                length, self._is_over = length + len(piece), not piece
                pieces.append(
                    self._decoder.decode(piece, not piece).encode() if self._decoder else piece
                )
                patience = _TRICKLE_SECONDS if length < _TRICKLE_BYTES else _FLOOD_SECONDS
                self.is_paused = bool(piece and self._poll and not self._poll.poll(1000 * patience))
        except READ_ERRORS as error:
            raise unreadable(self.name, error, self._encoding) from None
        return b"".join(pieces)


def line_ends(data: bytes) -> int:
    """How many line feeds there are, or else how many carriage returns."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) or data.count(b"\r")
