"""Limits on memory, time and workers."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from bnq.errors import BudgetError, QueryError
from bnq.loops import advise_compiling

Item = TypeVar("Item")

DEFAULT_MEMORY = 2 << 30
DEFAULT_TIMEOUT = 300.0
_LONG_JOB_SECONDS = 5.0

# Called with what is being done, how much of it is finished, and the total if that is known.
Progress = Callable[[str, float, float | None], None]


class Budget(NamedTuple):
    """What one call may spend, where its work runs, and whom it tells of its progress."""

    memory: int = DEFAULT_MEMORY  # bytes of working arrays
    timeout: float | None = None  # None: DEFAULT_TIMEOUT for a query, no limit for a stream
    jobs: int | None = None  # None: every core
    scheduler: str | None = None  # a Dask scheduler's address, in place of threads
    progress: Progress | None = None

    @property
    def seconds(self) -> float:
        """The time limit of a query."""
        return DEFAULT_TIMEOUT if self.timeout is None else self.timeout

    @property
    def threads(self) -> int:
        """The number of threads to use: `jobs`, or else every core that this process may run on."""
        if self.jobs is not None:
            return self.jobs
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1

    def report(self, task: str, done: float, total: float | None) -> None:
        if self.progress is not None:
            self.progress(task, done, total)

    def require_memory(self, needed: float, what: str, remedy: str) -> None:
        """Refuse the work that is called `what` if it needs more bytes than the budget has."""
        if needed > self.memory:
            raise BudgetError(
                f"{what} needs {format_bytes(needed)} of memory, and the budget is "
                f"{format_bytes(self.memory)}.",
                remedy,
            )


def make_budget(
    memory: int | str | None,
    timeout: float | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
) -> Budget:
    """The budget for a caller's arguments, once they are checked."""
    if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
        raise QueryError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    return Budget(
        DEFAULT_MEMORY if memory is None else parse_bytes(memory),
        timeout,
        None if jobs is None else whole_number("jobs", jobs),
        scheduler,
        progress,
    )


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """The argument called `name` as an int. It must be whole, and at least `least`."""
    try:
        if int(value) == value and value >= least:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise QueryError(f"{name} must be a whole number, {least} or more, not {value!r}.")


class Deadline:
    """The moment at which a job has used up its time, of which `spent` is already gone.

    Inside `with deadline:`, `check_time` obeys it, and no new deadline falls later.
    """

    def __init__(self, seconds: float | None, spent: float = 0.0) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self._start = time.monotonic() - spent
        outer = _DEADLINE.get()
        # Nested deadlines share this list, so that cancelling one cancels them all.
        self._cancelled: list[bool] = outer._cancelled if outer else []
        if outer is not None and outer._start + outer.seconds < self._start + self.seconds:
            self.seconds, self._start = outer.seconds, outer._start

    def __enter__(self) -> Deadline:
        self._token = _DEADLINE.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _DEADLINE.reset(self._token)

    def over(self, items: Iterator[Item]) -> Iterator[Item]:
        """The items, each made under this deadline. The caller's own code is not under it."""
        while True:
            with self:
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item

    def spent(self) -> float:
        return time.monotonic() - self._start

    def remaining(self) -> float:
        return -1 if self._cancelled else self.seconds - self.spent()

    def cancel(self) -> None:
        """From any thread, end this deadline and all those that are nested with it."""
        self._cancelled.append(True)

    def check(self) -> None:
        """Raise `BudgetError` if the time is up. A long job without compiled loops gets a note."""
        if self.remaining() < 0:
            raise self.error()
        if self.spent() > _LONG_JOB_SECONDS:
            advise_compiling()

    def error(self) -> BudgetError:
        return BudgetError(
            f"The time budget of {format_seconds(self.seconds)} ran out.", "Raise {timeout}."
        )


_DEADLINE: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def current_deadline() -> Deadline:
    """The deadline that this code runs under, or one that never falls."""
    return _DEADLINE.get() or Deadline(None)


def check_time() -> None:
    current_deadline().check()


def parse_bytes(size: int | str) -> int:
    """A size such as "500MB", "4GiB" or "2g" (which is 2 GiB), in bytes."""
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *(?:([kmgt])(i?b?)|b?)", str(size).lower())
    if match:
        amount, prefix, ending = match.groups()
        base = 1000 if ending == "b" else 1024
        power = "kmgt".index(prefix) + 1 if prefix else 0
        if (count := int(float(amount) * base**power)) > 0:
            return count
    raise QueryError(f"{size!r} is not an amount of memory. Write it like 500MB or 4GiB.")


def format_bytes(count: float) -> str:
    return _in_units(count, (("bytes", 1024), ("KiB", 1024), ("MiB", 1024), ("GiB", 1024)), "TiB")


def format_seconds(seconds: float) -> str:
    return _in_units(seconds, (("s", 60), ("minutes", 60), ("hours", 24), ("days", 365)), "years")


def _in_units(amount: float, units: tuple[tuple[str, int], ...], largest_unit: str) -> str:
    """The amount in the first unit that keeps it short. Each comes with how many make the next."""
    if amount > 1e300:
        return f"more than 1e+280 {largest_unit}"
    for unit, per_next in units:
        if amount < min(2 * per_next, 1000):
            return f"{amount:.3g} {unit}"
        amount /= per_next
    return f"{amount:.3g} {largest_unit}"
