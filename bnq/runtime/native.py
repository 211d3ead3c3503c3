"""Settings of the native libraries under NumPy."""

from threading import RLock
from typing import Any

import numpy as np


class _OneBlasThread:
    """Holds BLAS to one thread while any of our pools runs, so that the two do not compete."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._holders = 0
        self._controller: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneBlasThread()


def keep_freed_memory() -> None:
    """Make glibc reuse the memory of freed arrays, and not hand it back to the system.

    Otherwise page faults take a quarter to a half of the time, as arrays come and go. glibc keeps
    freed memory up to twice the largest block freed so far, if that is under 32 MiB. So it is
    enough to allocate and free one block just under that size.
    """
    np.empty(31 << 20, np.uint8)
