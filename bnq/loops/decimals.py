# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Reading decimal numbers from text, each rounded exactly as `float` rounds it.

Nearly every probability has few digits. Its digits as an integer are then exactly a float, as is
its power of ten, and so one division rounds it correctly (Clinger, 1990). The other numbers are
checked here, and copied out for NumPy to convert.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double

_MOST_DIGITS = cython.declare(cython.longlong, 2**53)  # as an integer that a float holds exactly
_POWERS_OF_TEN = cython.declare(double[::1], np.array([float(10**n) for n in range(23)]))


@cython.final
@cython.cclass
class _DecimalReader:
    """One pass over a text. A *hard* number is one that a single division cannot round."""

    text: cython.const[cython.uchar][::1]  # type: ignore[valid-type]
    position: Py_ssize_t
    values: double[::1]
    value_count: Py_ssize_t
    counts: cython.longlong[::1]  # of the values in each part of the text
    part: Py_ssize_t
    hard_text: cython.uchar[::1]  # the numbers that are left to NumPy, and their places
    hard_length: Py_ssize_t
    hard_places: cython.longlong[::1]
    hard_count: Py_ssize_t
    digits: cython.longlong  # those read so far as an integer, or else more than `_MOST_DIGITS`

    def __init__(self, text: bytes) -> None:
        # The last space ends every number, so that reading one need not watch for the end.
        self.text = memoryview(text + b" ")
        self.position = self.value_count = self.part = self.hard_length = self.hard_count = 0
        self.values = np.empty(len(text) // 2 + 1)
        self.hard_places = np.empty(len(text) // 2 + 1, np.longlong)
        self.counts = np.zeros(text.count(b"\0") + 1, np.longlong)
        self.hard_text = np.empty(len(text) + 1, np.uint8)

    def read(self) -> tuple[Any, list[int]] | None:
        is_sound: cython.bint
        with cython.nogil:
            is_sound = self._read_all()
        if not is_sound:
            return None
        values = np.array(self.values[: self.value_count])
        if self.hard_count:
            hard = np.fromstring(bytes(self.hard_text[: self.hard_length]), sep=" ")
            if not hard.all() or np.isinf(hard).any():
                return None
            values[np.asarray(self.hard_places[: self.hard_count])] = hard
        return values, np.asarray(self.counts).tolist()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_all(self) -> cython.bint:
        while self.position < self.text.shape[0]:
            if self.text[self.position] == 0:
                self.part += 1
            if _is_gap(self.text[self.position]):
                self.position += 1
            elif not self._read_number():
                return False
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_number(self) -> cython.bint:
        """Says whether the word at the position is a decimal."""
        start: Py_ssize_t = self.position
        sign: cython.int = self._read_sign()
        self.digits = 0
        whole_places: Py_ssize_t = self._read_digits()
        decimal_places: Py_ssize_t = self._read_digits() if self._takes(ord(".")) else 0
        digits: cython.longlong = self.digits
        power: cython.longlong = -decimal_places
        if self._takes(ord("e")) or self._takes(ord("E")):
            power_sign: cython.int = self._read_sign()
            self.digits = 0
            if not self._read_digits():
                return False
            power += power_sign * self.digits
        if not whole_places + decimal_places or not _is_gap(self.text[self.position]):
            return False
        if digits == 0:
            self.values[self.value_count] = sign * 0.0
        elif digits > _MOST_DIGITS or not -22 <= power <= 22:
            self._set_aside(start)
        elif power < 0:
            self.values[self.value_count] = sign * digits / _POWERS_OF_TEN[-power]
        else:
            self.values[self.value_count] = sign * digits * _POWERS_OF_TEN[power]
        self.value_count += 1
        self.counts[self.part] += 1
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_digits(self) -> Py_ssize_t:
        """Appends them to `digits`, and says how many there were."""
        start: Py_ssize_t = self.position
        end: Py_ssize_t = start
        digits: cython.longlong = self.digits
        while ord("0") <= self.text[end] <= ord("9"):
            if digits <= _MOST_DIGITS:
                digits = 10 * digits + self.text[end] - ord("0")
            end += 1
        self.position, self.digits = end, digits
        return end - start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_sign(self) -> cython.int:
        if self._takes(ord("-")):
            return -1
        self._takes(ord("+"))
        return 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _takes(self, character: cython.uchar) -> cython.bint:
        if self.text[self.position] != character:
            return False
        self.position += 1
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _set_aside(self, start: Py_ssize_t) -> cython.void:
        offset: Py_ssize_t
        length: Py_ssize_t = self.position - start
        first: Py_ssize_t = self.hard_length
        for offset in range(length):
            self.hard_text[first + offset] = self.text[start + offset]
        self.hard_text[first + length] = ord(" ")
        self.hard_length += length + 1
        self.hard_places[self.hard_count] = self.value_count
        self.hard_count += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_gap(character: cython.uchar) -> cython.bint:
    return character in b" ,;()\t\n\0"


def read_decimals(text: bytes) -> tuple[Any, list[int]] | None:
    """The numbers, and how many are in each of the parts that NULs divide the text into.

    None if a word is no decimal, or is too large or too small for a float.
    """
    return _DecimalReader(text).read()
