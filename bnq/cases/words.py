"""The commonest kind of table, short words without quotes, read without handling a string.

A cell of up to eight bytes is one integer, and its hash is a slot in its column's small table.
An *awkward* column, with long cells or colliding hashes, is cut out as text instead. This is
faster than pyarrow's reader, most of whose time goes on hashing each cell as text.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.cases.items import Integers

_BYTES_AT_ONCE = 1 << 19  # so that the arrays stay in the cache
_FIRST_BYTES = 1 << 14  # so that little is wasted on a table of another kind
_SLOTS = 256
_MIXER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(56)
_FREE = np.uint64(2**64 - 1)  # no UTF-8 text
_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], np.uint64)
_MOST_AWKWARD = 0.4  # the share of columns with long or many values, above which pyarrow is faster


def split_words(data: bytes, separator: str, is_coded: Sequence[bool]) -> list[pa.Array] | None:
    """The columns of these whole rows, or None if the rows are not of this kind."""
    width = len(is_coded)
    if width < 2 or b'"' in data or b"\0" in data or not _is_utf8(data):
        return None
    padded = data + b"\n" * (data[-1:] != b"\n") + bytes(8)
    codes, size = np.frombuffer(padded, np.uint8), len(padded) - 8
    words = np.ndarray(size, "<u8", padded, strides=(1,))  # the eight bytes from each position
    tables = np.full((width, _SLOTS), _FREE)
    is_awkward = ~np.array(is_coded)
    slots, chunks, start = [], [], 0
    while start < size:
        stop = padded.find(b"\n", start + min(_BYTES_AT_ONCE, _FIRST_BYTES + 8 * start)) + 1 or size
        bounds = _bounds(codes[start:stop], ord(separator), width)
        if bounds is None:
            return None
        starts, lengths = bounds
        keys = words[start:stop].take(starts, mode="wrap")
        keys &= _MASKS.take(lengths, mode="clip")
        is_awkward[np.flatnonzero(lengths > 8) % width] = True
        keys[:, is_awkward] = 0
        slots.append(_slots(keys, tables, is_awkward))
        if is_awkward.mean() > _MOST_AWKWARD:
            return None
        chunks.append((start, stop, _spans(bounds, start, is_awkward)))
        start = stop
    spans = [
        known
        if len(known) == is_awkward.sum()  # or else a column turned out awkward further down
        else _spans(_bounds(codes[start:stop], ord(separator), width), start, is_awkward)
        for start, stop, known in chunks
    ]
    texts = (_texts(padded, its) for its in np.concatenate(spans, 1))
    columns = []
    for column, its_slots in enumerate(np.concatenate(slots).T):
        if is_awkward[column]:
            columns.append(next(texts).dictionary_encode() if is_coded[column] else next(texts))
        else:
            columns.append(_coded(its_slots, tables[column]))
    return columns


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="replace").encode() == data


def _bounds(codes: Integers, separator: int, width: int) -> tuple[Integers, Integers] | None:
    """Each cell's start and length, if each line has `width` cells and ends in LF or CRLF."""
    is_feed = codes == ord("\n")
    rows = int(np.count_nonzero(is_feed))
    ends = np.flatnonzero(is_feed | (codes == separator))
    line_ends = ends[width - 1 :: width]
    if len(ends) != rows * width or not is_feed[line_ends].all():
        return None
    starts = np.empty_like(ends)
    starts[0] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    has_return = codes[line_ends - 1] == ord("\r")
    if np.count_nonzero(has_return) != np.count_nonzero(codes == ord("\r")):
        return None
    line_ends -= has_return
    ends -= starts
    return starts.reshape(rows, width), ends.reshape(rows, width)


def _slots(keys: Integers, tables: Integers, is_awkward: Integers) -> Integers:
    """Each key's slot. New keys enter `tables`, and a column where two collide becomes awkward."""
    slots = keys * _MIXER
    slots >>= _SHIFT
    small = slots.astype(np.uint8)
    places = slots.view(np.int64)
    places += np.arange(0, tables.size, _SLOTS)
    is_new = tables.take(places, mode="wrap") != keys
    if is_new.any():
        places, keys = places[is_new], keys[is_new]
        is_free = tables.take(places) == _FREE
        tables.put(places[is_free], keys[is_free])
        is_awkward[places[tables.take(places) != keys] // _SLOTS] = True
    return small


def _coded(slots: Integers, table: Integers) -> pa.Array:
    texts, places = _dictionary(table.tobytes())
    picks = pa.array(places.take(slots, mode="wrap"))
    return pa.DictionaryArray.from_arrays(picks, texts, safe=False)


@lru_cache(1024)
def _dictionary(table: bytes) -> tuple[pa.Array, Integers]:
    """The words in a column's table, and each slot's place among them."""
    is_used = np.frombuffer(table, np.uint64) != _FREE
    words = np.frombuffer(table, np.uint64)[is_used].astype("<u8").view("S8")
    return pa.array(words.tolist(), pa.string()), is_used.cumsum(dtype=np.int32) - 1


def _spans(bounds: Any, offset: int, is_awkward: Integers) -> Integers:
    """For each awkward column and each row, where the cell starts and ends in the data."""
    starts, lengths = (part.T[is_awkward] for part in bounds)
    return np.stack([starts + offset, starts + offset + lengths], -1).astype(np.int32)


def _texts(data: bytes, spans: Integers) -> pa.Array:
    """These stretches of the data. They are every other string of an array that copies nothing."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(spans)), pa.py_buffer(data)]
    every = pa.Array.from_buffers(pa.string(), spans.size - 1, buffers)
    return every.take(np.arange(0, spans.size, 2))
