"""The `bnq` process: its streams, its signals, and the timer that ends a stalled command."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from bnq.cli.messages import report_error
from bnq.files import discard_unfinished

# Work gets this long to notice its deadline by itself, which gives a better message.
_GRACE_SECONDS = 1.3
_owns_process = False  # A program that only calls `main` must not be ended by the timer.


def take_over() -> None:
    """Sets the process up for one short command."""
    global _owns_process
    _owns_process = True
    # Large products run as tiles on our own threads, so BLAS need not start any.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Loading a network makes many objects and no cycles, so frequent collections only cost time.
    gc.set_threshold(200_000, 20, 20)
    if sys.stdout is not None:
        # An unbuffered stream, as under PYTHONUNBUFFERED, ignores a write that is cut short.
        sys.stdout = open(  # noqa: SIM115
            1, "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
        )
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: _end_now(128 + number))


@contextmanager
def time_limit(seconds: float | None, spent: float = 0.0) -> Iterator[None]:
    """A deadline that also holds for work that cannot look at the clock, such as a stalled read."""
    if seconds is None or not 0 < seconds < 1e6:
        yield
        return
    from threading import Timer

    from bnq.runtime.budget import Deadline

    def expire() -> None:
        report_error(error := deadline.error(), after_output=False)
        _end_now(error.exit_code)

    with Deadline(seconds, spent) as deadline:
        timer = Timer(seconds - spent + _GRACE_SECONDS, expire)
        if _owns_process:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _end_now(status: int) -> NoReturn:
    discard_unfinished()
    if os.isatty(2):
        os.write(2, b"\x1b[?25h")  # This shows the cursor, which a progress bar hides.
    os._exit(status)
