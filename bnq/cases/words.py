"""The commonest kind of table, short words without quotes, read without handling a string.

A cell of up to eight bytes is one integer, and its hash is a slot in its column's small table.
This takes half the time of pyarrow's reader, most of which goes on hashing each cell as text.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from bnq.cases.items import Integers

_BYTES_AT_ONCE = 1 << 18  # so that the arrays stay in the cache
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
    chunks, start = [], 0
    while start < size:
        stop = padded.find(b"\n", start + _BYTES_AT_ONCE) + 1 or size
        bounds = _bounds(codes[start:stop], ord(separator), width)
        if bounds is None:
            return None
        starts, lengths = bounds
        keys = words[start:stop].take(starts, mode="wrap")
        keys &= _MASKS.take(lengths, mode="clip")
        is_awkward[np.flatnonzero(lengths > 8) % width] = True
        keys[:, is_awkward] = 0
        chunks.append((_slots(keys, tables, is_awkward), starts + start, lengths))
        if is_awkward.mean() > _MOST_AWKWARD:
            return None
        start = stop
    slots = np.concatenate([chunk[0] for chunk in chunks])
    columns = []
    for column in range(width):
        if is_awkward[column]:
            spans = (np.concatenate([chunk[i][:, column] for chunk in chunks]) for i in (1, 2))
            texts = _texts(padded, *spans)
            columns.append(texts.dictionary_encode() if is_coded[column] else texts)
        else:
            texts, places = _dictionary(tables[column].tobytes())
            picks = pa.array(places.take(slots[:, column], mode="wrap"))
            columns.append(pa.DictionaryArray.from_arrays(picks, texts, safe=False))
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


@lru_cache(1024)
def _dictionary(table: bytes) -> tuple[pa.Array, Integers]:
    """The words in a column's table, and each slot's place among them."""
    is_used = np.frombuffer(table, np.uint64) != _FREE
    words = np.frombuffer(table, np.uint64)[is_used].astype("<u8").view("S8")
    return pa.array(words.tolist(), pa.string()), is_used.cumsum(dtype=np.int32) - 1


def _texts(data: bytes, starts: Integers, lengths: Integers) -> pa.Array:
    """These stretches of the data. They are every other string of an array that copies nothing."""
    bounds = np.stack([starts, starts + lengths], 1).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    every = pa.Array.from_buffers(pa.string(), bounds.size - 1, buffers)
    return every.take(np.arange(0, bounds.size, 2))
